"""A throwaway server on loopback, for demonstrations and tests."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread

import httpx


class LocalServer:
    """A server in a child process, which can be stopped and started again on the same port and database.

    `settings` are the service's, in lower case and without the prefix: `api_key="…"`, `max_sessions=3`.
    """

    def __init__(self, folder: Path, **settings: object) -> None:
        self.log_path = folder / "server.log"
        self.settings = {"database_url": f"sqlite:///{folder / 'sessions.db'}", **settings}
        self.port = 0
        self.process: subprocess.Popen[str]

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    def start(self, wait: bool = True) -> None:
        """Returns once the server listens and, with `wait`, is ready. The first start after an install compiles."""
        environment = {name: value for name, value in os.environ.items() if not name.startswith("UNSMEAR_")}
        environment |= {f"UNSMEAR_{name.upper()}": str(value) for name, value in self.settings.items()}
        with self.log_path.open("a") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", "unsmear_service.local", str(self.port)],
                env=environment,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )
        assert self.process.stdout
        if not (announcement := self.process.stdout.readline()):
            raise self._failure()
        self.port = int(announcement.rpartition(":")[2])
        if wait:
            self.wait_until_ready()

    def wait_until_ready(self, timeout: float = 600) -> None:
        deadline = time.monotonic() + timeout
        with httpx.Client(trust_env=False, verify=False, timeout=timeout) as http:  # no TLS, so load no certificates
            try:
                while http.get(f"{self.url}/readyz").is_error:
                    if time.monotonic() > deadline or "did not compile" in self.log_path.read_text():
                        raise self._failure()
                    time.sleep(0.05)
            except httpx.TransportError:
                raise self._failure() from None

    def stop(self, how: signal.Signals = signal.SIGTERM) -> None:
        self.process.send_signal(how)
        self.process.wait()
        for pipe in (self.process.stdin, self.process.stdout):
            assert pipe
            pipe.close()

    def _failure(self) -> RuntimeError:
        self.stop()
        return RuntimeError(f"the server did not start:\n{self.log_path.read_text()[-4000:]}")


@contextmanager
def temporary_server(**settings: object) -> Iterator[LocalServer]:
    """A ready server on a free port, with a database that is deleted afterwards.

    >>> with temporary_server() as server:
    ...     httpx.get(f"{server.url}/readyz", trust_env=False).json()
    {'status': 'ready'}
    """
    with TemporaryDirectory(prefix="unsmear-") as folder:
        server = LocalServer(Path(folder), **settings)
        server.start(wait=False)
        try:
            server.wait_until_ready()
            yield server
        finally:
            server.stop()


def _take_standard_input() -> int:
    """Moves the parent's pipe to a descriptor of its own.

    On Windows, loading NumPy or SciPy queries standard input, and hangs if another thread is reading it.
    """
    pipe = os.dup(sys.stdin.fileno())
    with Path(os.devnull).open() as nothing:
        os.dup2(nothing.fileno(), sys.stdin.fileno())
    return pipe


def _stop_with_parent(pipe: int) -> None:
    os.read(pipe, 1)  # returns when the parent is gone, however it went
    signal.raise_signal(signal.SIGTERM)  # on Windows, os.kill would skip the last checkpoints


if __name__ == "__main__":
    from unsmear_service.server import CannotStart, serve

    Thread(target=_stop_with_parent, args=(_take_standard_input(),), daemon=True).start()
    try:
        serve("127.0.0.1", int(sys.argv[1]))
    except CannotStart as error:
        sys.exit(str(error))
