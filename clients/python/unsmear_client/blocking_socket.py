"""A blocking WebSocket, on the I/O-free layer of websockets.

Its threaded client stops reading while it sends, so pipelined large frames can deadlock with the server's answers.
This one reads while it writes, and has no thread for each message to cross.
"""

import selectors
import socket
import ssl
import time
from collections import deque
from contextlib import suppress

from websockets.client import ClientProtocol
from websockets.frames import DATA_OPCODES, CloseCode, Frame, Opcode
from websockets.protocol import State
from websockets.uri import parse_uri

from unsmear_client.transport import CONNECT_SECONDS, PINGED_SILENCE_SECONDS, SILENCE_SECONDS, Dropped

_NOT_NOW = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)
_READ_BYTES = 2**20


class BlockingSocket:
    """Raises OSError or Dropped."""

    def __init__(self, url: str, tls: ssl.SSLContext | None = None) -> None:
        uri = parse_uri(url)
        self._protocol = ClientProtocol(uri, max_size=None)
        self._messages: deque[str | bytes] = deque()
        self._fragments: list[Frame] = []
        self._buffer = memoryview(bytearray(_READ_BYTES))
        self._first_frame: Opcode | None = None
        self._heard_at = time.monotonic()
        self._socket = socket.create_connection((uri.host, uri.port), CONNECT_SECONDS)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if tls:
            self._socket = tls.wrap_socket(self._socket, server_hostname=uri.host)
        self._socket.setblocking(False)
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._socket, selectors.EVENT_READ)

    def handshake(self, headers: dict[str, str]) -> None:
        request = self._protocol.connect()
        request.headers.update(headers)
        self._protocol.send_request(request)
        self._write()
        while self._protocol.state is State.CONNECTING and not self._protocol.handshake_exc:
            self._read(CONNECT_SECONDS)
        if error := self._protocol.handshake_exc:
            response = getattr(error, "response", None)
            raise Dropped(error, response.status_code, response.body) if response else Dropped(error)

    def send(self, frame: str | bytes) -> None:
        self._check_open()
        if isinstance(frame, str):
            self._protocol.send_text(frame.encode())
        else:
            self._protocol.send_binary(frame)
        self._write()

    def receive(self, wait: bool = True) -> str | bytes | None:
        """The next message; without `wait`, None if none has arrived."""
        while not self._messages:
            self._check_open()
            self._write()  # pongs
            self._read(self._patience if wait else 0)
            if not wait and not self._messages:
                return None
        return self._messages.popleft()

    def close(self) -> None:
        if self._protocol.state is State.OPEN:
            with suppress(OSError, Dropped):  # it is being closed anyway
                self._protocol.send_close(CloseCode.NORMAL_CLOSURE)
                self._write()
        self.abort()

    def abort(self) -> None:
        self._selector.close()
        self._socket.close()

    @property
    def _patience(self) -> float:
        return PINGED_SILENCE_SECONDS if self._first_frame is Opcode.PING else SILENCE_SECONDS

    def _check_open(self) -> None:
        if self._protocol.state is not State.OPEN:
            close = self._protocol.close_rcvd
            raise Dropped(close, close.code) if close else Dropped("the connection was cut")

    def _write(self) -> None:
        for data in self._protocol.data_to_send():
            rest = memoryview(data)
            while rest:
                try:
                    rest = rest[self._socket.send(rest) :]
                except _NOT_NOW:
                    self._selector.modify(self._socket, selectors.EVENT_READ | selectors.EVENT_WRITE)
                    self._read(self._patience)
                    self._selector.modify(self._socket, selectors.EVENT_READ)
                    self._check_open()

    def _read(self, timeout: float) -> None:
        """Takes in what has arrived, first waiting for the socket unless `timeout` is 0."""
        if timeout and not self._selector.select(timeout):
            raise TimeoutError(f"the server was silent for {timeout} s")
        try:
            size = self._socket.recv_into(self._buffer)
        except _NOT_NOW:
            # A pipeline with a slow source would not wait for an answer until its window was full.
            if self._first_frame is Opcode.PING and time.monotonic() - self._heard_at > self._patience:
                raise TimeoutError(f"the server was silent for {self._patience} s") from None
            return
        self._heard_at = time.monotonic()
        if size:
            self._protocol.receive_data(self._buffer[:size])  # type: ignore[arg-type]  # it copies any buffer
        else:
            self._protocol.receive_eof()
        for event in self._protocol.events_received():
            if not isinstance(event, Frame):
                continue
            if self._first_frame is None:
                self._first_frame = event.opcode
            if event.opcode in DATA_OPCODES:
                self._fragments.append(event)
                if event.fin:
                    self._assemble()

    def _assemble(self) -> None:
        fragments, self._fragments = self._fragments, []
        data = b"".join([fragment.data for fragment in fragments])
        self._messages.append(data.decode() if fragments[0].opcode is Opcode.TEXT else data)
