"""The asyncio client."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Generator, Iterable
from typing import Any, Self

import httpx
from websockets.asyncio.client import ClientConnection
from websockets.asyncio.client import connect as open_websocket
from websockets.exceptions import ConnectionClosed, InvalidHandshake, InvalidStatus
from websockets.frames import Frame, Opcode
from websockets.protocol import Event

from unsmear import Config, Result
from unsmear_client.api import Api
from unsmear_client.core import RETRY_SECONDS, Chunk, Core, each
from unsmear_client.transport import (
    CONNECT_SECONDS,
    DEFAULT_URL,
    PINGED_SILENCE_SECONDS,
    SILENCE_SECONDS,
    Address,
    Dropped,
)


class _WatchedConnection(ClientConnection):
    """Cuts itself when a server that pings has fallen silent."""

    _began = False
    _quiet_seconds = 0  # counted, not read from a clock: while the loop is kept busy, nothing is read

    def data_received(self, data: bytes) -> None:
        self._quiet_seconds = 0
        super().data_received(data)

    def process_event(self, event: Event) -> None:
        if isinstance(event, Frame) and not self._began:
            self._began = True
            if event.opcode is Opcode.PING:
                self._watch()
        super().process_event(event)

    def _watch(self) -> None:
        if self._quiet_seconds >= PINGED_SILENCE_SECONDS:
            self.transport.abort()
        elif not self.transport.is_closing():
            self._quiet_seconds += 1
            self.loop.call_later(1, self._watch)


class AsyncTransport:
    def __init__(self, address: Address) -> None:
        self._http = httpx.AsyncClient(**address.http_options)
        self._tls = address.tls
        self._socket: ClientConnection | None = None

    async def request(self, request: httpx.Request) -> httpx.Response:
        return await self._http.send(request)

    async def open(self, url: str, headers: dict[str, str]) -> None:
        try:
            self._socket = await open_websocket(
                url,
                additional_headers=headers,
                ssl=self._tls,
                create_connection=_WatchedConnection,
                proxy=None,
                compression=None,
                open_timeout=CONNECT_SECONDS,
                ping_timeout=SILENCE_SECONDS,
                close_timeout=1,
                max_size=None,
                max_queue=None,  # the window bounds it; pausing here while a send is blocked would deadlock
            )
        except InvalidStatus as error:
            raise Dropped(error, error.response.status_code, bytes(error.response.body)) from None
        except (OSError, InvalidHandshake) as error:
            raise Dropped(error) from None

    async def send(self, frame: str | bytes) -> None:
        assert self._socket
        try:
            async with asyncio.timeout(SILENCE_SECONDS):  # the keepalive's own ping would wait behind this frame
                await self._socket.send(frame)
        except (ConnectionClosed, TimeoutError) as error:
            raise _dropped(error) from None

    async def receive(self, wait: bool) -> str | bytes | None:
        assert self._socket
        try:
            if wait:
                return await self._socket.recv()
            async with asyncio.timeout(0):
                return await self._socket.recv()
        except TimeoutError:
            return None
        except ConnectionClosed as error:
            raise _dropped(error) from None

    def abort(self) -> None:
        if self._socket:
            self._socket.transport.abort()
            self._socket = None

    async def close(self) -> None:
        if self._socket:
            await self._socket.close()
        await self._http.aclose()

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)


def _dropped(error: Exception) -> Dropped:
    code = error.rcvd.code if isinstance(error, ConnectionClosed) and error.rcvd else 1006
    return Dropped(error, code)


class AsyncSessions(Api):
    """Manages a server's sessions."""

    def __init__(self, url: str = DEFAULT_URL, api_key: str | None = None, retry_for: float = RETRY_SECONDS) -> None:
        address = Address(url, api_key)
        super().__init__(address, AsyncTransport(address), retry_for)

    async def close(self) -> None:
        await self.transport.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


class AsyncRemoteEqualizer(Core):
    """A session on a server, with the methods of `unsmear.Equalizer`. Use it from one task at a time."""

    def stream(self, chunks: Iterable[Chunk] | AsyncIterable[Chunk]) -> AsyncGenerator[Result]:
        """One result for each chunk, pipelined. A chunk is an array, or a (samples, training) pair."""
        source: AsyncIterator[Chunk] = aiter(chunks) if isinstance(chunks, AsyncIterable) else each(chunks)
        return self.pipeline(source)

    def __await__(self) -> Generator[Any, None, Self]:
        return self.__aenter__().__await__()

    async def __aenter__(self) -> Self:
        await self.open()
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        await self.close(clean=kind is None)


def connect_async(
    url: str = DEFAULT_URL,
    config: Config | None = None,
    *,
    api_key: str | None = None,
    retry_for: float = RETRY_SECONDS,
    **options: Any,
) -> AsyncRemoteEqualizer:
    """As `connect`, for `async with` or `await`."""
    return AsyncRemoteEqualizer(AsyncSessions(url, api_key, retry_for), config, **options)
