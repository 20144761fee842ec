"""Views of a session for the live page. Taking one never connects to the session or changes it."""

import asyncio
import math
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Self
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

import unsmear
from unsmear_service import listing
from unsmear_service.ordered import OrderedEqualizer
from unsmear_service.refusals import Refusal
from unsmear_service.sessions import Sessions
from unsmear_service.trace import SHOWN, Part, Totals, Trace, is_oversized

LEAST_PERIOD_SECONDS = 0.4
CPU_SHARE = 0.01  # the most that one stream's views may take; costly ones come less often
PATIENCE_SECONDS = 5  # a stream whose next view is this long overdue has no watcher, and is traced no more


class Signal(BaseModel):
    """A value that is missing, or has no lock, is NaN here and null in JSON."""

    re: list[float]
    im: list[float] | None

    @classmethod
    def of(cls, values: NDArray[Any]) -> Self:
        return cls.model_construct(
            re=values.real.tolist(), im=values.imag.tolist() if np.iscomplexobj(values) else None
        )


class Filter(BaseModel):
    """A channel model has no `taps`, and its `feedback` is the channel's response."""

    taps: Signal
    feedback: Signal
    working_rate: int

    @classmethod
    def of(cls, equalizer: "unsmear.Equalizer", part: Part) -> Self:
        taps, feedback = equalizer.filters[part.stream]
        taps = taps[:, part.channel] if taps.ndim > 1 else taps
        return cls(taps=Signal.of(taps), feedback=Signal.of(feedback), working_rate=equalizer.config.working_rate)


class View(BaseModel):
    taken_at: float
    connected: bool  # to this replica
    stats: unsmear.Stats
    points: Signal
    filter: Filter | None = None  # None if the watcher has it already
    idle_seconds: float  # since the last request, or the last checkpoint
    streaming: bool  # to any replica
    # The rest needs a client that streams to this replica. All but `totals` are of the symbols from `since`.
    totals: Totals | None = None
    since: int | None = None
    gaps: list[tuple[int, int]] | None = None
    received: Signal | None = None
    equalized: Signal | None = None
    oversized: bool = False  # whether `equalized` was left out for that reason


@dataclass
class _Shared:
    """One stream's newest view, which serves all who watch it."""

    json: str = ""
    next_at: float = 0
    taking: asyncio.Lock = field(default_factory=asyncio.Lock)


_shared: WeakKeyDictionary[OrderedEqualizer, dict[Part, _Shared]] = WeakKeyDictionary()


async def view_json(
    sessions: Sessions, owner: str, session_id: str, part: Part, seen: int | None, stored: bool
) -> str | None:
    """`seen` is the count of symbols in the watcher's last view. None if there is no client here, unless `stored`."""
    live = sessions.live.get(session_id)
    if not (live and live.owner == owner and live.connected):
        return (await _stored_view(sessions, owner, session_id, part, seen)).model_dump_json() if stored else None
    if not (stream := live.stream):  # an idle connection's model is in the store
        view = await _stored_view(sessions, owner, session_id, part, seen)
        view.connected = True
        return view.model_dump_json()
    _check(part, stream.equalizer.config)
    shared = _shared.setdefault(stream, {}).setdefault(part, _Shared())
    async with shared.taking:
        if (now := time.monotonic()) >= shared.next_at:
            shared.json, shared.next_at = await sessions.workers.run(_live_view, stream, part, now - live.used_at)
    return shared.json


def _check(part: Part, config: unsmear.Config) -> None:
    if not (0 <= part.stream < config.streams and 0 <= part.channel < config.channels):
        raise Refusal(f"this session has no stream {part.stream} on channel {part.channel}")


def _stats_of(part: Part, stats: unsmear.Stats) -> unsmear.Stats:
    """One stream may have decided symbols that wait for another's."""
    return stats.streams[part.stream].model_copy(update={"symbols": stats.symbols}) if stats.streams else stats


async def _stored_view(sessions: Sessions, owner: str, session_id: str, part: Part, seen: int | None) -> View:
    session, now = await sessions.get(owner, session_id), time.time()
    _check(part, session.config)
    view = View(
        taken_at=now,
        connected=False,
        stats=_stats_of(part, session.stats),
        points=Signal.of(session.config.build_constellation().points),
        idle_seconds=now - session.updated_at.timestamp(),
        streaming=await listing.is_streaming(sessions, session_id),
    )
    if session.stats.symbols != seen:
        await sessions.workers.wait_until_warm()
        snapshot = await sessions.store.snapshot(owner, session_id)
        view.filter = await sessions.workers.run(lambda: Filter.of(unsmear.Equalizer.restore(snapshot), part))
    return view


def _live_view(stream: OrderedEqualizer, part: Part, idle_seconds: float) -> tuple[str, float]:
    """The view as JSON, and when the next may be taken."""
    began, equalizer = time.thread_time(), stream.equalizer
    with stream.lock:
        stats, learned, trace = _stats_of(part, equalizer.stats()), Filter.of(equalizer, part), stream.traces.get(part)
        if trace is None or trace.watched_until < time.monotonic():
            trace = stream.traces[part] = Trace(equalizer.config, stats.symbols, part)
        traffic, trace.watched_until = trace.take(stats), math.inf
    view = View(
        taken_at=time.time(),
        connected=True,
        stats=stats,
        points=Signal.of(equalizer.constellation.points),
        filter=learned,
        idle_seconds=idle_seconds,
        streaming=idle_seconds < listing.LIVE_SECONDS,
        totals=traffic.totals,
        since=traffic.since,
        gaps=traffic.gaps,
        oversized=any(map(is_oversized, traffic.results)),
    )
    if traffic.samples:
        view.received = _newest(traffic.samples)
    if traffic.results and not view.oversized:
        view.equalized = _newest(np.where(r.locked[-SHOWN:], r.equalized[-SHOWN:], np.nan) for r in traffic.results)
    json = view.model_dump_json()
    next_at = time.monotonic() + max(LEAST_PERIOD_SECONDS, (time.thread_time() - began) / CPU_SHARE)
    trace.watched_until = next_at + PATIENCE_SECONDS
    return json, next_at


def _newest(parts: Iterable[NDArray[Any]]) -> Signal:
    return Signal.of(np.concatenate([part[-SHOWN:] for part in parts])[-SHOWN:])
