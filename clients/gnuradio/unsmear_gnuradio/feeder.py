"""Feeds an equalizer, and turns tags on samples into labels on symbols."""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from unsmear import InputError, Result
from unsmear.capture.backend import Backend
from unsmear_gnuradio.held import Held

SETTLE_SYMBOLS = 128  # after a training sequence and the latency; by then its lock shows
TRIAL_SYMBOLS = 32  # after those; by then a locked stream has given its results
MOST_WRONG = 0.25  # of a sequence that continues the stream; among bursts none may be, since some fit by chance
LEAD_GAIN = 0.25  # tags fall on whole samples, so one alone places the sequence only roughly
LATE_STEP = 8  # labels given up at a time when a tag comes late


class Mark(NamedTuple):
    """A training tag, and the symbol that it was taken to mean."""

    sample: int
    symbol: int


class _Trial(NamedTuple):
    """A sequence that was taken to continue the stream."""

    mark: Mark
    deadline: int  # the sample by which its results must have shown that


Events = Iterator[Result | Mark]


class Feeder:
    """Each tag says that `training` starts about there.

    With lock, the stream runs on and the labels go where the tracked symbol clock puts them. Without it, the tag
    starts a new burst, so that a gap of any length moves nothing.

    Lock outlasts a short gap, though, and the burst after it has its own phase and timing. So a sequence that runs on
    is on trial: if the equalizer did not predict it, its results are taken back and its samples start a new burst.
    That happens at a set sample, so the output does not depend on the size of the buffers.
    """

    def __init__(self, equalizer: Backend, training: NDArray[np.uint16]) -> None:
        self._equalizer, self._training = equalizer, training
        self._period = equalizer.config.samples_per_symbol
        waited = len(training) + equalizer.config.latency
        self._settling = round((waited + SETTLE_SYMBOLS) * self._period)
        self._trial_samples = round((waited + TRIAL_SYMBOLS) * self._period)
        leftover = equalizer.flush()  # what a named session still holds of an earlier run
        self._held = Held(leftover.start + len(leftover))
        self._samples: NDArray[Any] = np.empty(0, np.float32)  # the newest, from the oldest trial on
        self._received = self._at = 0  # samples taken in, and how far the equalizer has come
        self._tags: deque[int] = deque()  # not reached yet
        self._newest_tag = -math.inf
        self._trials: deque[_Trial] = deque()
        self._among_bursts = False  # whether the last trial failed
        self._start_burst()

    def _start_burst(self) -> None:
        self._origin = Mark(self._at, self._held.stop)
        self._trained = False
        self._first_locked = math.inf
        self._unmeasured: Mark | None = None
        self._lead: float | None = None  # symbols by which a sequence's true start follows its tag

    @property
    def _is_looking_ahead(self) -> bool:
        """Whether the equalizer still reads on, to make the most of the burst's first sequence."""
        return self._held.stop <= self._origin.symbol + len(self._training)

    def feed(self, samples: NDArray[Any], tags: Sequence[int]) -> Events:
        """`tags` are ascending positions in `samples`. A mark comes before the result that holds its symbol."""
        for tag in (self._received + tag for tag in tags):
            # A correlator may tag one sequence several times.
            if tag >= self._newest_tag + (len(self._training) - 0.5) * self._period:
                self._tags.append(tag)
                self._newest_tag = tag
        kept = self._samples_from(self._trials[0].mark.sample if self._trials else self._at)
        self._samples = np.concatenate(
            [kept.reshape(-1, *samples.shape[1:]), samples]
        )  # a copy, since the scheduler reuses its buffer
        self._received += len(samples)
        yield from self._catch_up()

    def flush(self) -> Events:
        yield from self._end_burst()
        while self._at < self._received:  # the last sequences failed their trial
            yield from self._catch_up()
            yield from self._end_burst()

    def _samples_from(self, sample: int) -> NDArray[Any]:
        return self._samples[len(self._samples) - (self._received - sample) :]

    def _catch_up(self) -> Events:
        while self._at < self._received:
            tag = self._tags[0] if self._tags else math.inf
            due = self._unmeasured.sample + self._settling if self._unmeasured else 0
            settled = due if due > self._at else math.inf
            deadline = self._trials[0].deadline if self._trials else math.inf
            if self._at == tag:
                yield from self._train()
            else:
                stop = int(min(self._received, tag, settled, deadline))
                self._take(self._equalizer.process(self._samples_from(self._at)[: stop - self._at]))
                self._at = stop
                if stop == settled:
                    self._measure_lead(self._delay())
            yield from self._judge()

    def _take(self, result: Result) -> None:
        self._held.add(result)
        if self._first_locked == math.inf and result.locked.any():
            self._first_locked = result.start + int(np.nonzero(result.locked)[0][0])

    def _end_burst(self) -> Events:
        self._take(self._equalizer.flush())
        yield from self._judge(flushed=True)
        self._start_burst()

    def _train(self) -> Events:
        delay = self._delay()
        self._measure_lead(delay)
        nominal = self._nominal(self._at)
        if delay is not None and self._lead is not None:
            symbol = round(nominal + self._lead - delay)
        elif self._trained and (self._is_looking_ahead or self._at < self._origin.sample + self._settling):
            symbol = round(nominal)  # frames so short that it is too soon to expect lock
        else:
            yield from self._end_burst()  # which may go back to an earlier tag
            symbol = self._origin.symbol
        mark = self._unmeasured = Mark(self._tags.popleft(), symbol)
        if self._trained:
            early = round(max(symbol - nominal, 0) * self._period)  # results also wait for their nominal position
            self._trials.append(_Trial(mark, mark.sample + self._trial_samples + early))
        else:
            yield self._renumbered(mark)
        self._trained = True
        for skipped in range(0, len(self._training), LATE_STEP):
            with suppress(InputError):  # these labels start among symbols that are already decided
                self._take(self._equalizer.process(np.empty(0), self._training[skipped:], symbol + skipped))
                return

    def _judge(self, flushed: bool = False) -> Events:
        """Settles the trials that can be settled, and gives out all results before the rest."""
        if self._trained and self._is_looking_ahead and not flushed:
            if self._trials and self._at == self._trials[0].deadline:
                later = self._at + round(TRIAL_SYMBOLS * self._period)
                self._trials = deque(_Trial(mark, max(deadline, later)) for mark, deadline in self._trials)
            return
        opening = self._trained and self._at < self._origin.sample + self._trial_samples
        if opening and self._first_locked == math.inf and not flushed:
            return  # a burst is reported once it has lock, but its tag belongs on its first symbol
        while self._trials:
            mark, deadline = self._trials[0]
            yield from self._held.release(mark.symbol)
            over = flushed or self._at >= deadline
            # A stream that never had lock may need several sequences to find it.
            if self._was_predicted(mark, flushed) or (over and self._first_locked > mark.symbol):
                self._trials.popleft()
                self._among_bursts = False
                yield self._renumbered(mark)
            elif over:
                yield from self._go_back(mark, flushed)
            else:
                return
        yield from self._held.release(self._held.stop)

    def _was_predicted(self, mark: Mark, flushed: bool) -> bool:
        start, stop = self._held.start, mark.symbol + len(self._training)
        if (self._held.stop < stop and not flushed) or min(stop, self._held.stop) <= max(start, mark.symbol):
            return False
        decided = self._held.read("symbols", stop)
        wrong = decided != self._training[start - mark.symbol :][: len(decided)]
        most_wrong = 0 if self._among_bursts else MOST_WRONG
        return bool(self._held.read("locked", stop).all() and wrong.mean() <= most_wrong)

    def _go_back(self, mark: Mark, flushed: bool) -> Events:
        if not flushed:
            self._take(self._equalizer.flush())
        yield from self._held.release(mark.symbol)
        self._held.take_back(self._at - mark.sample)
        self._tags.extendleft(trial.mark.sample for trial in reversed(self._trials))
        self._trials.clear()
        self._at, self._among_bursts = mark.sample, True
        self._start_burst()

    def _renumbered(self, mark: Mark) -> Mark:
        return mark._replace(symbol=mark.symbol - self._held.dropped)

    def _delay(self) -> float | None:
        stats = self._equalizer.stats()
        return stats.delay if stats.resolved else None

    def _measure_lead(self, delay: float | None) -> None:
        if (mark := self._unmeasured) and delay is not None:
            self._unmeasured = None
            lead = mark.symbol + delay - self._nominal(mark.sample)
            self._lead = lead if self._lead is None else self._lead + LEAD_GAIN * (lead - self._lead)

    def _nominal(self, sample: int) -> float:
        return self._origin.symbol + (sample - self._origin.sample) / self._period
