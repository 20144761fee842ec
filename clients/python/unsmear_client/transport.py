"""What the protocol core needs from the outside world.

The core is written once, as coroutines, and does no I/O itself. The asyncio transport suspends in these methods.
The blocking one never does, so its coroutines run to their end in one step, without an event loop.
"""

import os
import ssl
from typing import Any, Protocol

import httpx

DEFAULT_URL = "http://127.0.0.1:8000"
CONNECT_SECONDS = 10
SILENCE_SECONDS = 60  # after which a server is taken to be gone
# The same, on a socket whose first frame was a ping: that server pings all the time, and no proxy swallows it.
PINGED_SILENCE_SECONDS = 5  # three pings


class Dropped(Exception):
    """The socket closed, or did not open. `code` is the close code, or the HTTP status of a refused handshake."""

    def __init__(self, cause: object, code: int = 1006, body: bytes = b"") -> None:
        super().__init__(str(cause) or type(cause).__name__)
        self.code, self.body = code, body


class Transport(Protocol):
    """One HTTP client, and one WebSocket at a time. The socket's methods raise Dropped."""

    async def request(self, request: httpx.Request) -> httpx.Response: ...

    async def open(self, url: str, headers: dict[str, str]) -> None: ...

    async def send(self, frame: str | bytes) -> None: ...

    async def receive(self, wait: bool) -> str | bytes | None:
        """The next message; without `wait`, None if none has arrived."""

    def abort(self) -> None:
        """Drops the socket at once, if there is one."""

    async def close(self) -> None:
        """Closes the socket politely, and the HTTP client."""

    async def sleep(self, seconds: float) -> None: ...


class Address:
    """Where a service is, and how to be let in."""

    def __init__(self, url: str, api_key: str | None) -> None:
        self.url = httpx.URL(url.rstrip("/") + "/")
        if self.url.scheme not in ("http", "https") or not self.url.host:
            raise ValueError(f"a server's URL looks like {DEFAULT_URL}, not {url!r}")
        key = (os.environ.get("UNSMEAR_API_KEY", "") if api_key is None else api_key).strip()
        if not (key.isascii() and key.isprintable()):
            raise ValueError("an API key must be printable ASCII")
        self.headers = {"Authorization": f"Bearer {key}"} if key else {}
        # Only if needed: loading certificates takes longer than a whole plain connection.
        self.tls = ssl.create_default_context() if self.url.scheme == "https" else None

    @property
    def http_options(self) -> dict[str, Any]:
        # Proxies are left out, as for the socket.
        return {"verify": self.tls or False, "trust_env": False}

    def socket_url(self, path: str, query: dict[str, Any]) -> str:
        return "ws" + str(self.url.join(path).copy_with(params=query)).removeprefix("http")
