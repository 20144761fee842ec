"""Feeds an equalizer, and turns tags on samples into labels on symbols."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from unsmear import InputError, Result
from unsmear.capture.backend import Backend

SETTLE_SYMBOLS = 256  # after a training sequence; by then its results are out
LEAD_GAIN = 0.25  # tags fall on whole samples, so one alone places the sequence only roughly
LATE_STEP = 8  # labels given up at a time when a tag comes late


class Mark(NamedTuple):
    """A training tag, and the symbol that it was taken to mean."""

    sample: int
    symbol: int


class Feeder:
    """Each tag says that `training` starts about there.

    With lock, the stream runs on and the labels go where the tracked symbol clock puts them. Without it, the tag
    starts a new burst, so that a gap of any length moves nothing.
    """

    def __init__(self, equalizer: Backend, training: NDArray[np.uint16]) -> None:
        self._equalizer, self._training = equalizer, training
        self._period = equalizer.config.samples_per_symbol
        self._settling = round((len(training) + SETTLE_SYMBOLS) * self._period)
        self._received = 0
        self._origin = Mark(0, 0)  # where the burst began
        self._last_tag = -math.inf
        self._unmeasured: Mark | None = None
        self._lead: float | None = None  # symbols by which a sequence's true start follows its tag
        list(self.flush())  # drops what a named session still holds of an earlier run

    def feed(self, samples: NDArray[Any], tags: Sequence[int]) -> Iterator[Result | Mark]:
        """`tags` are ascending positions in `samples`. A mark comes before the result that holds its symbol."""
        done = 0
        for tag in tags:
            # A correlator may tag one sequence several times.
            if self._received + tag - done >= self._last_tag + (len(self._training) - 0.5) * self._period:
                yield from self._advance(samples[done:tag])
                yield from self._train()
                done = tag
        yield from self._advance(samples[done:])

    def flush(self) -> Iterator[Result]:
        result = self._equalizer.flush()
        self._origin = Mark(self._received, result.start + len(result))
        self._unmeasured = self._lead = None
        yield result

    def _advance(self, samples: NDArray[Any]) -> Iterator[Result]:
        if self._unmeasured and (count := self._unmeasured.sample + self._settling - self._received) <= len(samples):
            yield self._process(samples[:count])
            self._measure_lead(self._delay())
            samples = samples[count:]
        if len(samples):
            yield self._process(samples)

    def _process(self, samples: NDArray[Any]) -> Result:
        self._received += len(samples)
        return self._equalizer.process(samples)

    def _train(self) -> Iterator[Result | Mark]:
        delay = self._delay()
        self._measure_lead(delay)
        if delay is not None and self._lead is not None:
            symbol = round(self._nominal(self._received) + self._lead - delay)
        elif self._last_tag >= self._origin.sample > self._received - self._settling:
            symbol = round(self._nominal(self._received))  # frames so short that it is too soon to expect lock
        else:
            yield from self.flush()
            symbol = self._origin.symbol
        self._last_tag = self._received
        yield (mark := Mark(self._received, symbol))
        self._unmeasured = mark
        for skipped in range(0, len(self._training), LATE_STEP):
            with suppress(InputError):  # these labels start among symbols that are already decided
                yield self._equalizer.process(np.empty(0), self._training[skipped:], symbol + skipped)
                return

    def _delay(self) -> float | None:
        stats = self._equalizer.stats()
        return stats.delay if stats.resolved else None

    def _measure_lead(self, delay: float | None) -> None:
        mark, self._unmeasured = self._unmeasured, None
        if mark and delay is not None:
            lead = mark.symbol + delay - self._nominal(mark.sample)
            self._lead = lead if self._lead is None else self._lead + LEAD_GAIN * (lead - self._lead)

    def _nominal(self, sample: int) -> float:
        return self._origin.symbol + (sample - self._origin.sample) / self._period
