"""A stream's traffic, counted and sampled for those who watch it."""

import math
import time
from collections import deque
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from unsmear import Config, Result, Stats

SHOWN = 2048  # the newest samples, and symbols, in one view
MAX_FRAMES = 64
MAX_GAPS = 64  # in one view; a chart could not tell more apart
MAX_POSTERIORS = 2**23  # of one frame: 32 MiB
DETAIL_SHARE = 0.005  # of a core, for keeping frames and reading their posteriors, which can cost more than equalizing
DETAIL_CREDIT_SECONDS = 4  # unused time that may be saved up, for a stream that comes in spurts

Piece = TypeVar("Piece")


class Part(NamedTuple):
    """What one view shows of a session."""

    stream: int = 0
    channel: int = 0


FIRST_PART = Part()


class Totals(BaseModel):
    """Sums over every symbol from index `start`. Watchers subtract them, so one that skips a view misses nothing."""

    start: int
    unlocked: int = 0
    errors: float = 0  # as the posteriors predict them
    entropy: float = 0  # of the posteriors, in bits: the log loss that they predict


class Traffic(NamedTuple):
    """What has passed since the last `take`, which ended at symbol `since`."""

    since: int
    totals: Totals
    gaps: list[tuple[int, int]] | None  # the ranges of symbols without lock; None if there are too many
    samples: list[NDArray[Any]]  # the newest frames'
    results: list[Result]


def is_oversized(result: Result) -> bool:
    """Whether its posteriors, which some soft values need too, would take too much memory."""
    return len(result) * len(result.constellation) > MAX_POSTERIORS


class _Newest(Generic[Piece]):
    """The fewest parts that hold the last SHOWN values, uncopied."""

    def __init__(self) -> None:
        self._parts: deque[tuple[int, Piece]] = deque(maxlen=MAX_FRAMES)  # each with the count of values up to its end
        self._count = 0

    def add(self, part: Piece, size: int) -> None:
        if size:
            self._count += size
            self._parts.append((self._count, part))
            while self._count - self._parts[0][0] >= SHOWN:
                self._parts.popleft()

    def parts(self) -> list[Piece]:
        return [part for _, part in self._parts]


class Trace:
    """Counts lock for every symbol. Every frame is shown and rated, or as many as DETAIL_SHARE pays for."""

    def __init__(self, config: Config, start: int, part: Part = FIRST_PART) -> None:
        self._part, self._has_streams = part, config.streams > 1
        self.watched_until = math.inf  # on the monotonic clock; after it, frames are ignored
        self._points = len(config.build_constellation())
        self._preamble = len(config.frame.preamble or ()) if config.frame else 0
        self._burst = -self._preamble  # where the last one began
        self._totals = Totals(start=start)
        self._paid_until = -math.inf
        self._passed: tuple[NDArray[Any], Result] | None = None  # the newest frame, if there was no time for it
        self._begin(start)

    def _begin(self, since: int) -> None:
        self._since, self._gaps = since, list[tuple[int, int]]()
        self._samples, self._results = _Newest[NDArray[Any]](), _Newest[Result]()
        self._unlocked = self._rated = 0
        self._errors = self._entropy = 0.0  # of the rated symbols, which are all locked

    def record(self, samples: NDArray[Any], result: Result) -> None:
        if (now := time.monotonic()) > self.watched_until:
            return
        samples = samples[:, self._part.channel] if samples.ndim > 1 else samples
        result = result.stream(self._part.stream) if self._has_streams else result
        flags = result.locked
        if (locked := np.count_nonzero(flags)) < flags.size:
            self._note_gaps(result)
        if result.bursts:
            self._burst = result.bursts[-1].index
        if now < self._paid_until:
            self._passed = samples, result
            return
        began = time.thread_time()
        self._show(samples, result)
        if locked and not is_oversized(result):
            self._rate(result, int(locked))
        cost = (time.thread_time() - began) / DETAIL_SHARE
        self._paid_until = max(self._paid_until, now - DETAIL_CREDIT_SECONDS) + cost

    def _show(self, samples: NDArray[Any], result: Result) -> None:
        self._samples.add(samples, len(samples))
        self._results.add(result, len(result))
        self._passed = None

    def _note_gaps(self, result: Result) -> None:
        """A preamble is no gap, though it has no lock: it is known, and finding it is what gives lock."""
        gaps = ~result.locked
        for first in (self._burst, *(burst.index for burst in result.bursts)):
            gaps[max(first - result.start, 0) : max(first + self._preamble - result.start, 0)] = False
        self._unlocked += int(np.count_nonzero(gaps))
        if len(self._gaps) > MAX_GAPS:
            return
        edges = result.start + np.flatnonzero(np.diff(gaps, prepend=False, append=False))
        for start, stop in edges.reshape(-1, 2)[: MAX_GAPS + 1].tolist():
            continues = self._gaps and self._gaps[-1][1] == start
            self._gaps.append((self._gaps.pop()[0] if continues else start, stop))

    def _rate(self, result: Result, locked: int) -> None:
        rows = np.flatnonzero(result.locked)
        posteriors = result.posteriors if locked == len(result) else result.posteriors[rows]
        self._rated += locked
        self._errors += float((1 - result.posteriors[rows, result.symbols[rows]]).sum())
        self._entropy -= float(np.einsum("ij,ij", posteriors, np.log2(posteriors + 1e-30)))

    def take(self, stats: Stats) -> Traffic:
        """`stats` are the stream's now."""
        if self._passed:
            self._show(*self._passed)
        bits, totals = math.log2(self._points), self._totals
        if self._rated:
            errors, entropy = self._errors / self._rated, self._entropy / self._rated
        else:
            errors, entropy = stats.predicted_ser or 0, bits - (stats.information_rate or bits)
        locked = stats.symbols - self._since - self._unlocked
        # Without lock the posteriors are flat.
        self._totals = Totals(
            start=totals.start,
            unlocked=totals.unlocked + self._unlocked,
            errors=totals.errors + locked * errors + self._unlocked * (1 - 1 / self._points),
            entropy=totals.entropy + locked * entropy + self._unlocked * bits,
        )
        gaps = self._gaps if len(self._gaps) <= MAX_GAPS else None
        traffic = Traffic(self._since, self._totals, gaps, self._samples.parts(), self._results.parts())
        self._begin(stats.symbols)
        return traffic
