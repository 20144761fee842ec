"""Every operation on sessions, and the upkeep of those that this process holds."""

import asyncio
import logging
import time
import unicodedata
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

import unsmear
from unsmear.protocol.rest import Details, Session
from unsmear_service.live import LiveSession, Resources
from unsmear_service.ordered import OrderedEqualizer
from unsmear_service.refusals import CannotResume, NotFound, Refusal, Superseded, Unavailable
from unsmear_service.settings import Settings
from unsmear_service.store import EXPIRY_GRACE, Checkpoint, Claim

log = logging.getLogger("unsmear")

WATCH_SECONDS = 1  # how soon a delete, reset or takeover on another replica is noticed here
RETURN_SECONDS = 30  # after an outage, for clients to reconnect before their sessions may expire
TURNS = 20  # checkpoints are spread over their period, so that they do not all want the interpreter at once

BLANK_LETTERS = "\u115f\u1160\u2800\u3164\uffa0"  # the Hangul fillers and the empty Braille cell


def _is_blank(name: str) -> bool:
    return all(each in BLANK_LETTERS or unicodedata.category(each) in ("Zs", "Zl", "Zp", "Cf", "Mn") for each in name)


def _first_checkpoint(build: Callable[[], "unsmear.Equalizer"]) -> tuple[unsmear.Config, Checkpoint]:
    equalizer = build()
    return equalizer.config, OrderedEqualizer(equalizer).checkpoint()


class Sessions:
    def __init__(self, settings: Settings, resources: Resources) -> None:
        self.store, self.workers, self.metrics = self._resources = resources
        self.live: dict[str, LiveSession] = {}
        self.settings = settings
        self._connections = 0
        self.metrics.connections.set_function(lambda: self._connections)
        self._gauge(self.metrics.in_memory.set_function, lambda live: live.stream is not None)
        self._gauge(self.metrics.unsaved.set_function, lambda live: live.save_failed)
        self._gauge(
            self.metrics.sessions.labels("locked").set_function, lambda live: live.connected and live.stats.locked
        )
        self._gauge(
            self.metrics.sessions.labels("unlocked").set_function, lambda live: live.connected and not live.stats.locked
        )

    def _gauge(self, bind: Callable[[Callable[[], float]], None], counts: Callable[[LiveSession], bool]) -> None:
        bind(lambda: sum(map(counts, self.live.values())))

    async def create(self, owner: str, details: Details, build: Callable[[], "unsmear.Equalizer"]) -> Session:
        if details.name is not None and _is_blank(details.name):
            raise unsmear.InputError("the name is blank: give one with a visible character, or none")
        await self.workers.wait_until_warm()
        config, first = await self.workers.run(_first_checkpoint, build)
        session = await self.store.create(owner, details, config, first, self.settings.max_sessions)
        log.info("session %s created by %s", session.id, owner)
        return session

    async def get(self, owner: str, session_id: str) -> Session:
        with suppress(Unavailable):  # on a full disk, the last checkpoint can still be read
            await self._save_if_live(owner, session_id, paced=True)
        return await self.store.get(owner, session_id)

    async def export(self, owner: str, session_id: str) -> bytes:
        await self._save_if_live(owner, session_id)
        return await self.store.snapshot(owner, session_id)

    async def delete(self, owner: str, session_id: str) -> None:
        await self.store.delete(owner, session_id)
        if live := self.live.get(session_id):
            self._drop(live, NotFound())
        log.info("session %s deleted by %s", session_id, owner)

    async def reset(self, owner: str, session_id: str) -> Session:
        config = (await self.store.get(owner, session_id)).config
        await self.workers.wait_until_warm()
        _, first = await self.workers.run(_first_checkpoint, lambda: unsmear.Equalizer(config))
        live = self.live.get(session_id)
        session = await self.store.reset(owner, session_id, first)
        if live:
            self._drop(live, Superseded())
        log.info("session %s reset by %s", session_id, owner)
        return session

    @asynccontextmanager
    async def attach(self, owner: str, session_id: str, claim: Claim) -> AsyncIterator[LiveSession]:
        """Holds a session for one connection, taking it from any older one."""
        if self._connections >= self.settings.max_connections:
            raise Unavailable(f"this server has {self._connections} connections, the limit (UNSMEAR_MAX_CONNECTIONS)")
        self._connections += 1
        try:
            live = await self._take(owner, session_id, claim)
            try:
                yield live
            finally:
                live.connected = False
                live.save_soon(again=True).add_done_callback(lambda _: self._forget_if_saved(live))
        finally:
            self._connections -= 1

    async def _take(self, owner: str, session_id: str, claim: Claim) -> LiveSession:
        await self.workers.wait_until_warm()
        if older := self.live.get(session_id):
            await self.store.check_claim(owner, session_id, claim)
            older.end(Superseded())
            await self._save_if_live(owner, session_id)
        grant = await self.store.claim(owner, session_id, claim)
        try:
            stream = await self.workers.run(OrderedEqualizer.restore, grant.snapshot, grant.seq)
        except unsmear.SnapshotError as error:
            raise CannotResume(f"the stored model cannot be used, so reset the session: {error}") from None
        if rival := self.live.get(session_id):
            if rival.fence > grant.fence:
                raise Superseded
            self._drop(rival, Superseded())
        live = self.live[session_id] = LiveSession(session_id, owner, grant, stream, self._resources)
        if claim.ack is not None:
            self.metrics.resumes.inc()
        return live

    async def _save_if_live(self, owner: str, session_id: str, paced: bool = False) -> None:
        if (live := self.live.get(session_id)) and live.owner == owner:
            with suppress(NotFound, Superseded):  # then the store has the truth
                await live.save(paced)

    def _drop(self, live: LiveSession, reason: Refusal) -> None:
        live.lose(reason)
        self._forget_if_saved(live)

    def _forget_if_saved(self, live: LiveSession) -> None:
        if self.live.get(live.id) is live and not live.unsaved:
            del self.live[live.id]

    async def check_ready(self) -> None:
        if not self.workers.is_warm:
            raise Unavailable("the kernels are not compiled yet")
        await self.store.ping()
        if any(live.save_failed for live in self.live.values()):
            raise Unavailable("the session store is refusing checkpoints")

    async def keep_saving(self) -> None:
        while True:
            for turn in range(TURNS):
                await asyncio.sleep(self.settings.checkpoint_seconds / TURNS)
                for live in self.live.values():
                    if hash(live.id) % TURNS == turn and live.unsaved:
                        live.save_soon()

    async def keep_watching(self) -> None:
        was_down = True
        while True:
            for live in list(self.live.values()):
                live.unload_if_idle(time.monotonic() - self.settings.idle_seconds)
                if not live.connected:
                    self._forget_if_saved(live)
            try:
                if was_down or not self.workers.is_warm:
                    await self.store.postpone_expiry(RETURN_SECONDS)
                await self._drop_fenced()
                await self._expire()
                was_down = False
            except Unavailable as error:
                log.warning("%s", error)
                was_down = True
            await asyncio.sleep(WATCH_SECONDS)

    async def _drop_fenced(self) -> None:
        if held := list(self.live.values()):
            fences = await self.store.fences([live.id for live in held])
            for live in held:
                if fences.get(live.id) != live.fence:
                    self._drop(live, Superseded() if live.id in fences else NotFound())

    async def _expire(self) -> None:
        now = time.monotonic()
        expiring = ((live, live.expire_after) for live in self.live.values() if live.expire_after)
        due = [live for live, lifetime in expiring if now - live.renewed_at > lifetime * EXPIRY_GRACE / 2]
        for session_id in await self.store.expire([live.id for live in due]):
            log.info("session %s expired", session_id)
        for live in due:
            live.renewed_at = now

    async def save_all(self) -> None:
        await asyncio.gather(*(live.save_at_shutdown() for live in self.live.values()))
