"""The blocking client."""

from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from functools import wraps
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar, cast

from unsmear import Config, Result
from unsmear_client.api import Api
from unsmear_client.blocking_transport import BlockingTransport
from unsmear_client.core import DEFAULT_OUTPUTS, RETRY_SECONDS, Chunk, Core, each
from unsmear_client.transport import DEFAULT_URL, Address

Arguments = ParamSpec("Arguments")
Inner = TypeVar("Inner")
Value = TypeVar("Value")


def _finish(work: Awaitable[Value]) -> Value:
    """Runs a coroutine that never suspends, as none does over the blocking transport."""
    try:
        next(work.__await__())
    except StopIteration as done:
        return cast(Value, done.value)
    raise AssertionError("the blocking transport suspended")


class _Facade(Generic[Inner]):
    _inner: Inner


def _blocking(
    method: Callable[Concatenate[Inner, Arguments], Awaitable[Value]],
) -> Callable[Concatenate[_Facade[Inner], Arguments], Value]:
    @wraps(method)
    def call(self: _Facade[Inner], /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Value:
        return _finish(method(self._inner, *args, **kwargs))

    return call


def _api(url: str, api_key: str | None, retry_for: float) -> Api:
    address = Address(url, api_key)
    return Api(address, BlockingTransport(address), retry_for)


class Sessions(_Facade[Api]):
    """Manages a server's sessions."""

    def __init__(self, url: str = DEFAULT_URL, api_key: str | None = None, retry_for: float = RETRY_SECONDS) -> None:
        self._inner = _api(url, api_key, retry_for)

    create = _blocking(Api.create)
    get = _blocking(Api.get)
    list = _blocking(Api.list)
    delete = _blocking(Api.delete)
    reset = _blocking(Api.reset)
    snapshot = _blocking(Api.snapshot)
    restore = _blocking(Api.restore)

    def close(self) -> None:
        _finish(self._inner.transport.close())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class RemoteEqualizer(_Facade[Core]):
    """A session on a server, with the methods of `unsmear.Equalizer`. Use it from one thread at a time."""

    def __init__(self, core: Core) -> None:
        self._inner = core
        _finish(core.open())
        self.session_id, self.config, self.constellation = core.session_id, core.config, core.constellation

    @property
    def next_label(self) -> int:
        """As `Equalizer.next_label`, as of the last answer."""
        return self._inner.next_label

    process = _blocking(Core.process)
    flush = _blocking(Core.flush)
    stats = _blocking(Core.stats)
    checkpoint = _blocking(Core.checkpoint)
    snapshot = _blocking(Core.snapshot)
    reset = _blocking(Core.reset)
    close = _blocking(Core.close)

    def stream(self, chunks: Iterable[Chunk]) -> Iterator[Result]:
        """One result for each chunk, pipelined. A chunk is an array, or a (samples, training) pair."""
        results = self._inner.pipeline(each(chunks))
        try:
            while (result := _finish(anext(results, None))) is not None:
                yield result
        finally:
            _finish(results.aclose())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self.close(clean=kind is None)


def connect(
    url: str = DEFAULT_URL,
    config: Config | None = None,
    *,
    api_key: str | None = None,
    session_id: str | None = None,
    name: str | None = None,
    temporary: bool = False,
    outputs: Sequence[str] = DEFAULT_OUTPUTS,
    retry_for: float = RETRY_SECONDS,
    **settings: Any,
) -> RemoteEqualizer:
    """Creates a session with the settings of `unsmear.Equalizer`, or attaches to one.

    api_key: by default, the variable UNSMEAR_API_KEY.
    session_id: attach to this session. Any settings given must be the session's.
    name: attach to the session of this name, or create it.
    temporary: delete the session on a clean close, or after an hour unused. Otherwise it is kept.
    outputs: the fields of a result that the server sends; fewer are faster.
    retry_for: seconds to keep reconnecting, without progress, before raising Unavailable.
    settings: may also hold `labels` and `expire_after`, for a new session.

    >>> from unsmear_service.local import temporary_server
    >>> with temporary_server() as server, connect(server.url, constellation="pam4", temporary=True) as remote:
    ...     Result.join([remote.process([0.4, -1.3, 1.3]), remote.flush()]).posteriors.shape
    (3, 4)
    """
    api = _api(url, api_key, retry_for)
    return RemoteEqualizer(
        Core(api, config, session_id=session_id, name=name, temporary=temporary, outputs=outputs, **settings)
    )
