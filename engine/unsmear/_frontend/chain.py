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
from unsmear._kernels.vector.simd import LANES, store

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
    """For signals of `period` samples a symbol, each sample of `parts` real numbers."""

    def __init__(self, period: float, parts: int) -> None:
        self.period, self.parts = period, parts
        self.resampler = resampler.Resampler(period)
        self.stages: tuple[Stage, ...] = (level.Leveller(), self.resampler, mixer.Mixer())
        rate, delay = delay_of(self.stages, period)
        self.rate = round(rate)  # working samples a symbol
        self.reach = math.ceil(delay)  # symbols

    def record(self, planes: Planes, before: int = 0, after: int = 0) -> Record:
        """For the kernels, which fill `planes` from `before` symbols behind a step to `after` beyond it."""
        places = tuple(getattr(planes, name) for name in PLACES.names or ())
        sizes = {"channels": planes.channels, "parts": self.parts, "rate": self.rate, "period": self.period}
        return new_record(FRONT_END, **sizes, before=before, after=after, places=places)

    def levels(self, samples: Samples) -> tuple[level.Level, ...]:
        """Of each channel; none if all are silent. A silent one gets the gain that it may need if it wakes."""
        found = [self._level(samples.channel(channel)) for channel in range(samples.channels)]
        gains = [each.gain for each in found if each]
        return tuple(each or level.Level(0, min(gains)) for each in found) if gains else ()

    def _level(self, samples: Samples) -> level.Level | None:
        """For unit power or, where most of that lies outside the signal's band, for unit power within it."""
        found = level.level_of(samples)
        count = min(int((samples.stop - samples.start) / self.period), LEVEL_SYMBOLS)
        if found is None or self.period < CROWDED_PERIOD or count < 2 * self.reach + 8:
            return found
        inner = Alignment(samples.start + self.reach * self.period, (found,))
        share = float(np.mean(np.abs(self.run(samples, inner, count - 2 * self.reach)) ** 2))
        is_crowded = LEAST_SHARE < share < CROWDED
        return found._replace(gain=found.gain / math.sqrt(share), power=1 / share) if is_crowded else found

    def run(self, samples: Samples, alignment: Alignment, count: int) -> NDArray[Any]:
        """The lead channel's working samples for `count` symbols from the alignment's position, zero in the gaps."""
        if samples.channels > 1:
            lead, alignment = alignment.lead, alignment.of_channel(alignment.lead)
            margin = (self.reach + count * loops.MAX_CLOCK_ERROR + BLOCK) * self.period
            samples = samples.between(alignment.position - margin, alignment.position + count * self.period + margin)
            samples = samples.channel(lead)
        sync, out = alignment.as_sync(), np.empty((count, self.rate, self.parts), np.float32)
        sync["power"] *= BURST_POWER  # a short burst in long noise is no spike
        shape = self.record(Planes(1, 1, self.parts, self.rate))
        _run(samples.values, samples.start, shape, sync, self.resampler.table, scratch(), out)
        return (out.view(np.complex64) if self.parts > 1 else out).ravel()


@kernel
def fill_planes(
    raw: NDArray[np.float64], base: int, count: int, shape: Record, sync: Record, table: Floats, scratch: Record
) -> bool:
    """Put the samples under `count` symbols in the planes. `raw` starts at sample `base`. Returns whether any lacks."""
    count += shape.before + shape.after
    period = shape.period * (1 + sync.timing.rate)
    any_missing, awake = False, shape.channels
    for channel in range(shape.channels):
        position = sync.position + sync.skews[channel].lag
        first = position - shape.before * period
        start, length = resampler.input_span(table, first, period, count)
        early = max(level.SILENT_SAMPLES - length, 0)
        found = level.apply(raw, start - early - base, length + early, channel, shape, sync, scratch)
        awake -= found == level.SILENT
        any_missing |= found == level.GAPPED
        if loops.has_carrier(shape) and mixer.early_share(shape, sync):
            origin, rate = position - (start - early), mixer.early_share(shape, sync) / shape.period
            mixer.apply_early(length + early, origin, rate, scratch.front_end.levelled)
        marks = found != level.WHOLE or shape.channels > 1
        resampler.apply(table, first - (start - early), period, count, channel, marks, shape, scratch)
    if not awake:  # a channel that falls silent among others is no gap: the weights must learn to do without it
        any_missing = True
        for plane in range(shape.places.missing, shape.places.images, PLANE):
            for i in range(0, count, LANES):
                store(scratch.planes, plane - shape.before + i, 1.0)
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
