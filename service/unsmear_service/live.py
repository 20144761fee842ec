"""A session that this process holds: it answers frames and stores checkpoints."""

import asyncio
import logging
import time
from collections.abc import Callable
from typing import NamedTuple

from unsmear import Stats
from unsmear.protocol import binary, text
from unsmear.protocol.messages import CheckAnswer, CheckpointAnswer, Decisions, Ready, Request, StatsAnswer
from unsmear_service.metrics import Metrics
from unsmear_service.ordered import OrderedEqualizer
from unsmear_service.pacing import Pacing
from unsmear_service.refusals import NotFound, Refusal, Superseded, Unavailable
from unsmear_service.store import Grant, Store
from unsmear_service.workers import Workers

log = logging.getLogger("unsmear")

INLINE_JSON_CHARACTERS = 16384
STORE_WAIT_SECONDS = 2  # for the checkpoint that goes with a request; a slow store must not hold back the results
LAST_FRAME_SECONDS = 2  # at shutdown; a frame that is still unanswered then is for its client to send again


class Resources(NamedTuple):
    store: Store
    workers: Workers
    metrics: Metrics


class LiveSession:
    def __init__(
        self, session_id: str, owner: str, grant: Grant, stream: OrderedEqualizer, resources: Resources
    ) -> None:
        self.id, self.owner, self.fence, self.expire_after = session_id, owner, grant.fence, grant.expire_after
        self.durable = self._stamped = grant.seq
        self.stream: OrderedEqualizer | None = stream  # None while idle
        self.stats: Stats = stream.stats()  # as last stored
        self.ready = Ready(
            session=session_id,
            config=stream.equalizer.config,
            seq=grant.seq,
            start=stream.start,
            position=stream.position,
        )
        self.connected = True
        self.ended: Refusal | None = None
        self.on_end: Callable[[], None] = lambda: None
        self.save_failed = False
        self.used_at = self.renewed_at = time.monotonic()
        self._store, self._workers, self._metrics = resources
        self._pacing = Pacing(len(grant.snapshot))
        self._answering = False
        self._saving = asyncio.Lock()
        self._background_save: asyncio.Task[None] | None = None

    @property
    def unsaved(self) -> bool:
        return self.stream is not None and self.stream.intact and self.stream.seq > self.durable

    def end(self, reason: Refusal) -> None:
        """Takes no more requests, and tells the connection why."""
        if self.ended is None:
            self.ended = reason
            self.on_end()

    def lose(self, reason: Refusal) -> None:
        """Ends a session that the store would no longer let this process write."""
        self.end(reason)
        self.stream = None

    def unload_if_idle(self, since: float) -> None:
        if self.used_at < since and not self._answering and not self.unsaved:
            self.stream = None

    async def answer(self, frame: str | bytes) -> str | bytes:
        if self.ended:
            raise self.ended
        self._answering = True
        self._pacing.worked(frame_bytes=len(frame))
        try:
            return await self._answer(frame, self.stream or await self._reload())
        finally:
            self._answering, self.used_at = False, time.monotonic()

    async def _answer(self, frame: str | bytes, stream: OrderedEqualizer) -> str | bytes:
        as_json, config = isinstance(frame, str), stream.equalizer.config
        if not isinstance(frame, str):
            request = binary.decode_request(frame)
        elif len(frame) <= INLINE_JSON_CHARACTERS:
            request = text.decode_request(frame, config.channels, config.streams)
        else:
            request = await self._workers.run(text.decode_request, frame, config.channels, config.streams)

        if request.type == "stats":
            return StatsAnswer(stats=await self._workers.run(stream.stats)).model_dump_json()
        if request.type == "check":
            await self._workers.run(stream.check, request)
            return CheckAnswer().model_dump_json()
        if request.type == "checkpoint":
            stream.ack = max(stream.ack, min(request.ack, stream.seq))
            try:
                await self.save()
            except Unavailable as error:
                return error.fault().model_dump_json()
            return CheckpointAnswer(durable=self.durable).model_dump_json()
        return await self._decide(request, stream, as_json)

    async def _decide(self, request: Request, stream: OrderedEqualizer, as_json: bool) -> str | bytes:
        encode: Callable[[Decisions], str | bytes]
        encode = text.encode_decisions if as_json else binary.encode_decisions

        def work() -> str | bytes:
            began = time.thread_time()
            encoded = encode(stream.advance(request, self.durable, as_json))
            seconds = time.thread_time() - began
            stream.last_work = len(request.samples), seconds
            self._pacing.worked(cpu_seconds=seconds)
            return encoded

        answer: str | bytes
        start = stream.start
        if request.type == "flush":
            decisions = await self._workers.run(stream.advance, request, self.durable, as_json)
            await self._save_briefly()
            answer = await self._workers.run(encode, decisions._replace(durable=self.durable))
        elif self._workers.may_skip(self.id, stream.likely_seconds(request)) and stream.lock.acquire(blocking=False):
            try:
                answer = work()
            finally:
                stream.lock.release()
        else:
            if self.unsaved and stream.may_be_slow(request):  # nothing can be stored while it runs, even at shutdown
                await self._save_briefly()
            answer = await self._workers.run(work)
        self._metrics.requests.inc()
        self._metrics.symbols.inc(stream.start - start)
        return answer

    async def _save_briefly(self) -> None:
        await asyncio.wait([self.save_soon(again=True)], timeout=STORE_WAIT_SECONDS)

    async def _reload(self) -> OrderedEqualizer:
        snapshot = await self._store.snapshot(self.owner, self.id, self.fence)
        self.stream = await self._workers.run(OrderedEqualizer.restore, snapshot, self.durable)
        return self.stream

    async def save(self, paced: bool = False) -> None:
        """Returns once every request applied so far is in the store, or raises why not.

        If `paced`, a snapshot that is not yet worth its size is put off, and only the statistics are stored.
        """
        async with self._saving:
            if self.stream is None and self.ended:
                raise self.ended
            if self.stream is None or not self.unsaved:
                return
            try:
                if paced and not (self._pacing.due or self.save_failed):
                    await self._store_stats(self.stream)
                else:
                    await self._store_checkpoint(self.stream)
            except (NotFound, Superseded) as reason:
                self.lose(reason)
                raise
            except Unavailable as error:
                self._metrics.store_failures.inc()
                if not self.save_failed:
                    log.error("session %s is not durable past request %d: %s", self.id, self.durable, error)
                self.save_failed = True
                raise

    async def _store_stats(self, stream: OrderedEqualizer) -> None:
        if (seq := stream.seq) > self._stamped:
            stats = await self._workers.run(stream.stats)
            await self._store.stamp(self.id, self.fence, stats)
            self._stamped, self.stats = seq, stats

    async def _store_checkpoint(self, stream: OrderedEqualizer) -> None:
        began = time.monotonic()
        checkpoint = await self._workers.run(stream.checkpoint)
        await self._store.save(self.id, self.fence, checkpoint)
        if self.save_failed:
            log.info("session %s is durable again", self.id)
        self.durable = self._stamped = checkpoint.seq
        self.stats, self.save_failed = checkpoint.stats, False
        self._pacing.stored(len(checkpoint.snapshot))
        self._metrics.checkpoints.observe(time.monotonic() - began)

    def save_soon(self, again: bool = False) -> asyncio.Task[None]:
        """A checkpoint in the background: a paced one, or with `again` one that covers every request so far."""
        running = self._background_save
        # While the store is failing, more checkpoints would only pile up.
        if running is None or running.done() or (again and not self.save_failed):
            running = self._background_save = asyncio.create_task(self._save_quietly(paced=not again))
        return running

    async def _save_quietly(self, paced: bool) -> None:
        try:
            await self.save(paced)
        except Refusal as reason:  # `save` has reported it, and the next tick tries again
            log.debug("session %s was not saved: %s", self.id, reason)

    async def save_at_shutdown(self) -> None:
        if self.stream and self.unsaved and not await self._workers.run(self.stream.pauses_within, LAST_FRAME_SECONDS):
            log.warning("session %s is busy with a frame, and is kept as of request %d", self.id, self.durable)
        elif self.unsaved:
            await self.save_soon(again=True)
