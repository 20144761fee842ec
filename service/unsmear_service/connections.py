"""What the service adds to uvicorn's HTTP and WebSocket protocols."""

import asyncio
import select
import sys

from uvicorn.protocols.http.h11_impl import H11Protocol
from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol
from websockets.frames import Frame

MAX_FRAGMENTS = 65536


class HttpProtocol(H11Protocol):
    """Drops a connection whose peer gave up before it was accepted.

    A process that was frozen finds the requests that a proxy has long since taken elsewhere. To carry out a reset or a
    claim now would end the stream that followed it.
    """

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        if sys.platform == "linux":  # only there can a hang-up be seen behind unread data
            hang_up = select.poll()
            hang_up.register(transport.get_extra_info("socket"), select.POLLRDHUP)
            if hang_up.poll(0):
                transport.abort()


class SocketProtocol(WebSocketsSansIOProtocol):
    """Pings from the start, and closes two ways in which a peer could fill buffers without sending a message."""

    def start_keepalive(self) -> None:
        self.send_keepalive_ping()  # one before the first message tells a client that it may count on more

    def handle_ping(self) -> None:
        if self.writable.is_set():
            super().handle_ping()
        else:
            self.conn.data_to_send()  # drops the pong

    def handle_cont(self, event: Frame) -> None:
        if len(self.frames) < MAX_FRAGMENTS:
            super().handle_cont(event)
        else:
            self.transport.abort()
