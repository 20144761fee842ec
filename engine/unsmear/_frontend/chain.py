"""The stages in order: level, resampler, mixer."""

import math
from collections.abc import Iterable
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from unsmear._frontend import level, mixer, resampler
from unsmear._frontend.alignment import Alignment
from unsmear._frontend.planes import Planes
from unsmear._frontend.samples import Samples
from unsmear._kernels import loops
from unsmear._kernels.records import FRONT_END, PLACES
from unsmear._kernels.scratch import scratch
from unsmear._kernels.sizes import BLOCK, PLANE, Floats, new_record
from unsmear._kernels.vector.jit import Boxed, Record, entry, kernel

BURST_POWER = 16.0  # times the mean
CROWDED_PERIOD = 3  # samples a symbol that leave room for a neighbour
LEAST_SHARE, CROWDED = 1 / level.MAX_POWER, 0.2  # of the power
LEVEL_SYMBOLS = 1024


class Stage(Protocol):
    @property
    def rate(self) -> float:
        """Samples out for each sample in."""

    @property
    def delay(self) -> float:
        """Input samples that it must have beyond the one that it gives."""


def delay_of(stages: Iterable[Stage], period: float) -> tuple[float, float]:
    """The samples a symbol that stages give, and their delay in symbols."""
    delay = 0.0
    for stage in stages:
        period, delay = period * stage.rate, delay + stage.delay / period
    return period, delay


class FrontEnd:
    """For `channels` signals of `period` samples a symbol, each sample of `parts` real numbers."""

    def __init__(self, period: float, parts: int, channels: int = 1) -> None:
        self.period, self.parts, self.channels = period, parts, channels
        self.resampler = resampler.Resampler(period)
        self.stages: tuple[Stage, ...] = (level.Leveller(), self.resampler, mixer.Mixer())
        rate, delay = delay_of(self.stages, period)
        self.rate = round(rate)  # working samples a symbol
        self.reach = math.ceil(delay)  # symbols

    def record(self, planes: Planes, before: int = 0, after: int = 0) -> Record:
        """For the kernels, which fill `planes` from `before` symbols behind a step to `after` beyond it."""
        places = tuple(getattr(planes, name) for name in PLACES.names or ())
        sizes = {"channels": self.channels, "parts": self.parts, "rate": self.rate, "period": self.period}
        return new_record(FRONT_END, **sizes, before=before, after=after, places=places)

    def level(self, samples: Samples) -> level.Level | None:
        """For unit power or, where most of that lies outside the signal's band, for unit power within it."""
        found = level.level_of(samples)
        count = min(int((samples.stop - samples.start) / self.period), LEVEL_SYMBOLS)
        if found is None or self.period < CROWDED_PERIOD or count < 2 * self.reach + 8:
            return found
        inside = self.run(samples, Alignment(samples.start + self.reach * self.period, found), count - 2 * self.reach)
        share = float(np.mean(np.abs(inside) ** 2))
        return (
            found._replace(gain=found.gain / math.sqrt(share), power=1 / share)
            if LEAST_SHARE < share < CROWDED
            else found
        )

    def run(self, samples: Samples, alignment: Alignment, count: int) -> NDArray[Any]:
        """The first channel's working samples for `count` symbols from the alignment's position, zero in the gaps."""
        sync, out = alignment.as_sync(), np.empty((count, self.rate, self.parts), np.float32)
        sync["power"] *= BURST_POWER  # a short burst in long noise is no spike
        shape = self.record(Planes(self.channels, 1, self.parts, self.rate))
        _run(samples.values, samples.start, shape, sync, self.resampler.table, scratch(), out)
        return (out.view(np.complex64) if self.parts > 1 else out).ravel()


@kernel
def fill_planes(
    raw: NDArray[np.float64], base: int, count: int, shape: Record, sync: Record, table: Floats, scratch: Record
) -> bool:
    """Put the samples under `count` symbols in the planes. `raw` starts at sample `base`. Returns whether any lacks."""
    count += shape.before + shape.after
    period = shape.period * (1 + sync.timing.rate)
    first = sync.position - shape.before * period
    start, length = resampler.input_span(table, first, period, count)
    early, any_missing = max(level.SILENT_SAMPLES - length, 0), False
    for channel in range(shape.channels):
        missing = level.apply(raw, start - early - base, length + early, channel, shape, sync, scratch)
        any_missing |= missing
        if loops.has_carrier(shape) and mixer.early_share(shape, sync):
            origin, rate = sync.position - (start - early), mixer.early_share(shape, sync) / shape.period
            mixer.apply_early(length + early, origin, rate, scratch.front_end.levelled)
        marks = missing or shape.channels > 1
        resampler.apply(table, first - (start - early), period, count, channel, marks, shape, scratch)
    if loops.has_carrier(shape):
        mixer.apply(count, shape, sync, scratch.planes)
    return any_missing


@entry
def _run(
    raw: NDArray[np.float64], base: int, shape: Record, sync: Record, table: Floats, memory: Boxed, out: Floats
) -> None:
    power, scratch = sync.power[0], memory[0]
    for start in range(0, len(out), 2 * BLOCK):
        count = min(2 * BLOCK, len(out) - start)
        sync.power[0] = power
        fill_planes(raw, base, count, shape, sync, table, scratch)
        for phase in range(shape.rate):
            for part in range(shape.parts):
                plane = shape.places.samples + (phase * shape.parts + part) * PLANE
                for i in range(count):
                    out[start + i, phase, part] = scratch.planes[plane + i]
        loops.coast(shape, sync, count)
