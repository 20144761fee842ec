"""The equalizer's methods over a channel, for either transport."""

from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator, Iterable, Mapping, Sequence
from contextlib import AsyncExitStack, suppress
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from unsmear import Config, Constellation, InputError, Result, Stats
from unsmear.protocol.messages import Request, StatsAnswer
from unsmear.protocol.rest import Session
from unsmear.result import OUTPUTS
from unsmear_client.api import Api
from unsmear_client.channel import Channel
from unsmear_client.errors import ServiceError
from unsmear_client.outbox import Outbox
from unsmear_client.pieces import Cutter
from unsmear_client.results import as_result

Chunk = ArrayLike | tuple[ArrayLike, ArrayLike | None]

DEFAULT_OUTPUTS = tuple(output for output in OUTPUTS if output != "llrs")  # those follow from the posteriors
RETRY_SECONDS = 120  # covers a restart that has to compile
TEMPORARY_SECONDS = 3600


class Core:
    session_id: str
    config: Config
    constellation: Constellation

    def __init__(
        self,
        api: Api,
        config: Config | None = None,
        /,
        *,
        session_id: str | None = None,
        name: str | None = None,
        temporary: bool = False,
        outputs: Sequence[str] = DEFAULT_OUTPUTS,
        **settings: Any,
    ) -> None:
        if isinstance(outputs, str) or not set(outputs) <= set(OUTPUTS):
            raise InputError(f"outputs must be a list of names from {', '.join(OUTPUTS)}, not {outputs!r}")
        if session_id is not None and name is not None:
            raise InputError("give session_id or name, not both")
        if not isinstance(config, Config | None):
            raise TypeError(f"settings are keyword arguments: write connect(url, constellation={config!r:.40})")
        self._api, self._temporary = api, temporary
        self._outputs = tuple(dict.fromkeys(outputs))
        self._wanted_id, self._name, self._settings = session_id, name, dict(config or {}) | settings
        self._closed = False

    async def open(self) -> None:
        """Finds or creates the session, and takes its stream."""
        if hasattr(self, "session_id"):  # awaited, and then entered
            return
        async with AsyncExitStack() as on_failure:
            on_failure.push_async_callback(self._api.transport.close)
            session = await self._find() or await self._create()
            if self._wanted_id is None and self._name is None:  # the caller could never find it
                on_failure.push_async_callback(self._discard_quietly)
            self.session_id, self.config = session.id, session.config
            self.constellation = session.config.build_constellation()
            self._cutter = Cutter(session.config, self._outputs)
            self._channel = Channel(self._api, session.id)
            await self._attach()
            self._api.patient = True
            on_failure.pop_all()

    async def _discard_quietly(self) -> None:
        with suppress(ServiceError):  # the first failure is the one to report
            await self._api.delete(self.session_id)

    async def _attach(self) -> None:
        self._outbox = Outbox(self._channel, self._cutter)
        await self._channel.attach()

    @property
    def next_label(self) -> int:
        """As `Equalizer.next_label`, as of the last answer."""
        return self._channel.ledger.position

    async def _find(self) -> Session | None:
        if self._wanted_id is not None:
            session = await self._api.get(self._wanted_id)
        elif self._name is not None and (found := await self._api.list(self._name)):
            session = found[0]
        elif self._name is not None and not self._settings:
            raise ServiceError("not_found", f"no session is named {self._name!r}; give a constellation to create it")
        else:
            return None
        _check_settings(session, self._settings)
        return session

    async def _create(self) -> Session:
        expiry = {"expire_after": TEMPORARY_SECONDS} if self._temporary else {}
        try:
            return await self._api.create(name=self._name, **expiry | self._settings)
        except ServiceError as error:
            if error.code == "name_taken" and (session := await self._find()):  # another client was quicker
                return session
            raise

    async def process(
        self, samples: ArrayLike, training: ArrayLike | None = None, training_start: int | None = None
    ) -> Result:
        """As `Equalizer.process`."""
        return await self._call(self._cutter.request(samples, training, training_start))

    async def flush(self) -> Result:
        """As `Equalizer.flush`."""
        return await self._call(Request("flush", outputs=self._outputs))

    async def stats(self) -> Stats:
        await self._settle()
        return (await self._channel.ask(StatsAnswer)).stats

    async def checkpoint(self) -> None:
        """Returns once everything sent so far is in the server's store."""
        await self._settle()
        await self._channel.checkpoint()

    async def snapshot(self) -> bytes:
        """As `Equalizer.snapshot`."""
        await self.checkpoint()
        await self._check_owner()
        return await self._api.snapshot(self.session_id)

    async def reset(self) -> None:
        """As `Equalizer.reset`."""
        self._check_open()
        await self._check_owner()
        await self._api.reset(self.session_id)
        await self._attach()

    async def close(self, clean: bool = True) -> None:
        """Makes the session durable, or deletes a temporary one. After an error (not `clean`), only lets go."""
        if self._closed:
            return
        try:
            if clean and self._temporary:
                await self._check_owner()
                await self._api.delete(self.session_id)
            elif clean:
                await self.checkpoint()
        except ServiceError as error:
            if error.code not in ("not_found", "superseded"):  # the session is no longer ours to save
                raise
        finally:
            self._closed = True
            await self._api.transport.close()

    async def pipeline(self, chunks: AsyncIterator[Chunk]) -> AsyncGenerator[Result]:
        """One result for each chunk, with later chunks sent while earlier ones are being worked on."""
        self._check_open()
        outbox, ledger = self._outbox, self._channel.ledger
        outbox.begin()
        ends: deque[int] = deque()  # the last request of each chunk whose result is still owed
        failure = None
        try:
            async for chunk in chunks:
                outbox.take(self._cutter.request(*_parts(chunk, self.config.channels), None))
                await outbox.release()
                ends.append(ledger.issued)
                await outbox.limit_memory()
                await outbox.advance(wait=False)
                while not ledger.has_room:
                    await outbox.advance()
                while ends and ends[0] <= ledger.answered:
                    yield self._collect(ends.popleft())
                    await outbox.advance(wait=False)
        except Exception as error:  # the chunks before a bad one still get their results
            failure = error
        while ends and ends[0] <= ledger.issued:
            if ends[0] <= ledger.answered:
                yield self._collect(ends.popleft())
            elif isinstance(failure, ServiceError):
                break
            else:
                await outbox.advance()
        if failure:
            raise failure

    async def _call(self, request: Request) -> Result:
        await self._settle(request)
        await self._outbox.limit_memory()
        return self._collect(self._channel.ledger.issued)

    async def _settle(self, request: Request | None = None) -> None:
        """Waits for the answers to all earlier calls, and to this request."""
        self._check_open()
        self._outbox.begin()
        if request is not None:
            self._outbox.take(request)
        await self._outbox.settle()

    def _collect(self, last: int) -> Result:
        """Everything up to request `last` that the caller has not had, as after an interrupted call."""
        waiting, answers = self._channel.answers, []
        while waiting and waiting[0].seq <= last:
            answers.append(waiting.popleft())
        if not answers:  # a call made inside a `stream` loop has taken them
            raise RuntimeError("do not call process or flush while iterating over stream")
        return as_result(answers, self.constellation)

    async def _check_owner(self) -> None:
        """REST knows no owners, so it would act on a session that another client has taken."""
        try:
            await self._channel.ask(StatsAnswer)
        except InputError:  # of a chunk that nobody waits for; only an owner gets that far
            return
        except ServiceError as error:
            if error.code not in ("cannot_resume", "failed"):  # a reset or a delete is the cure for those
                raise

    def _check_open(self) -> None:
        if self._closed:
            raise ServiceError("closed", "this connection has been closed")


async def each(chunks: Iterable[Chunk]) -> AsyncIterator[Chunk]:
    for chunk in chunks:
        yield chunk


def _parts(chunk: Any, channels: int) -> tuple[ArrayLike, ArrayLike | None]:
    if not (isinstance(chunk, tuple | list) and chunk and isinstance(chunk[0], Iterable)):
        return chunk, None
    if isinstance(chunk, tuple) and len(chunk) == 2:
        return chunk
    if len(chunk) in (2, 3) and np.size(np.asarray(chunk[0])) > channels:
        kind = type(chunk).__name__
        raise InputError(f"a chunk is an array or a (samples, training) tuple, not a {kind} of {len(chunk)} parts")
    return chunk, None


def _check_settings(session: Session, settings: Mapping[str, Any]) -> None:
    stored = dict(session.config)
    given = {field: value for field, value in settings.items() if field not in ("labels", "expire_after")}
    for field, value in Config(**stored | given):
        if value != stored[field]:
            raise InputError(f"session {session.id} has {field}={stored[field]!r:.200}, not {value!r:.200}")
