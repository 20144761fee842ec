"""Real PostgreSQL, nginx and replicas on loopback, and a relay that can cut connections. The tests use these too."""

import os
import re
import shutil
import socket
import socketserver
import struct
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread
from typing import NamedTuple

from unsmear_service.local import LocalServer, temporary_server

NGINX = shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin")
PG_CTL = shutil.which("pg_ctl") or max(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"), default=None)
NGINX_CONF = Path(__file__).parents[1] / "docker" / "nginx.conf"


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


class Postgres:
    def __init__(self, folder: str) -> None:
        self._folder, self._port = folder, free_port()
        self._user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
        self.url = f"postgresql://unsmear@127.0.0.1:{self._port}/postgres"
        if self._user:
            shutil.chown(folder, self._user)
        self._control("initdb", "-o", "--username=unsmear --auth=trust --encoding=UTF8 --no-locale --no-sync")

    def start(self) -> None:
        self._control("start", "-l", "log", "-o", f"-p {self._port} -h 127.0.0.1 -k {self._folder}")

    def stop(self) -> None:
        self._control("stop", "--mode=immediate")

    def _control(self, *arguments: str) -> None:
        command = [str(PG_CTL), "-D", "data", *arguments]
        subprocess.run(command, user=self._user, cwd=self._folder, check=True, stdout=subprocess.DEVNULL)


@contextmanager
def postgres() -> Iterator[Postgres]:
    with TemporaryDirectory() as folder:
        database = Postgres(folder)
        database.start()
        try:
            yield database
        finally:
            database.stop()


@contextmanager
def nginx(ports: Sequence[int], listen: str = "") -> Iterator[int]:
    """The shipped configuration, with only its addresses, folders and number of workers changed."""
    port = free_port()
    with TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)  # its workers may run as another user
        text = re.sub(r"replica(\d):8000", lambda m: f"127.0.0.1:{ports[int(m[1]) - 1]}", NGINX_CONF.read_text())
        text = text.replace("listen 8000", f"listen 127.0.0.1:{port} {listen}")
        scratch = "".join(f"{use}_temp_path {use};" for use in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
        Path(folder, "nginx.conf").write_text(text.replace("http {", "http {" + scratch).replace(" auto;", " 1;"))
        options = ["-p", folder, "-c", "nginx.conf", "-e", "log", "-g", "daemon off; pid pid;"]
        with subprocess.Popen([str(NGINX), *options]) as process:
            try:
                while not Path(folder, "pid").exists():  # written once it listens
                    assert process.poll() is None, Path(folder, "log").read_text()
                    time.sleep(0.02)
                yield port
            finally:
                process.terminate()


class Cluster(NamedTuple):
    port: int
    servers: list[LocalServer]
    database: Postgres | None

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"


@contextmanager
def single(**settings: object) -> Iterator[Cluster]:
    """One server on SQLite."""
    with temporary_server(**settings) as server:
        yield Cluster(server.port, [server], None)


@contextmanager
def replicated(**settings: object) -> Iterator[Cluster]:
    """Two replicas, started together, on PostgreSQL and behind nginx."""
    with ExitStack() as stack:
        database = stack.enter_context(postgres())
        folders = [Path(stack.enter_context(TemporaryDirectory())) for _ in range(2)]
        servers = [LocalServer(folder, database_url=database.url, **settings) for folder in folders]
        for server in servers:
            server.start(wait=False)
            stack.callback(server.stop)
        for server in servers:
            server.wait_until_ready()
        yield Cluster(stack.enter_context(nginx([server.port for server in servers])), servers, database)


class Relay(socketserver.ThreadingTCPServer):
    """Passes connections on to a port, until `cut` ends them wherever they are in a frame."""

    daemon_threads = True
    request_queue_size = 128

    def __init__(self, port: int) -> None:
        super().__init__(("127.0.0.1", 0), socketserver.BaseRequestHandler)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.losing_answers = False
        self._port = port
        self._open: set[socket.socket] = set()
        Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def finish_request(self, near: socket.socket, _: object) -> None:
        with suppress(OSError), socket.create_connection(("127.0.0.1", self._port)) as far:
            for end in (near, far):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            far.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))  # close with a reset
            self._open.add(near)
            answers = Thread(target=self._pump, args=(far, near, True), daemon=True)
            answers.start()
            self._pump(near, far, False)
            answers.join()
        self._open.discard(near)

    def _pump(self, source: socket.socket, sink: socket.socket, carries_answers: bool) -> None:
        with suppress(OSError):
            while data := source.recv(65536):
                if not (carries_answers and self.losing_answers):
                    sink.sendall(data)
        _shut(sink)

    def cut(self) -> None:
        for near in list(self._open):
            _shut(near)
        self.losing_answers = False

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.cut()
        self.server_close()


def _shut(end: socket.socket) -> None:
    with suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)
