"""The stage that brings samples to the working rate, at the times that the timing loop gives."""

import math
from functools import lru_cache

import numpy as np

from unsmear._frontend.level import GAPS
from unsmear._kernels.sizes import MAX_SPAN, PLANE, Floats, aligned_zeros, padded
from unsmear._kernels.vector.jit import Record, inline, kernel
from unsmear._kernels.vector.simd import LANES, absolute, load, minimum, row_totals, store
from unsmear.config import working_rate

# Working samples, and Kaiser's beta. A neighbour two symbol rates away is 75 dB down, if the samples have room for one.
OPEN_KERNEL, CROWDED_KERNEL = (10, 5.0), (16, 7.5)
PHASE_BITS = 8  # 256 phases: timing errors near −55 dB
FRACTION_BITS = 32


class Resampler:
    def __init__(self, period: float) -> None:
        self.table, self.rate = _table(period), working_rate(period) / period
        # A symbol more leaves room for a step's timing corrections.
        self.delay = self.table.shape[1] / 2 + 3 + period if self.table.size else 0


@lru_cache(maxsize=32)
def _table(period: float) -> Floats:
    """(phases, taps) windowed sincs that cut off at the lower of the input's and the working rate's band edge."""
    if period == 1:
        return aligned_zeros((0, 0))
    stride = max(period / 2, 1)
    span, beta = CROWDED_KERNEL if period > 3 else OPEN_KERNEL
    length, phases = padded(math.ceil(span * stride)), 1 << PHASE_BITS
    times = np.arange(length) - (length // 2 - 1) - np.arange(phases)[:, None] / phases
    taps = np.sinc(times / stride) * np.i0(beta * np.sqrt(1 - (2 * times / length) ** 2))
    table = aligned_zeros(taps.shape)
    table[:] = taps / taps.sum(axis=1, keepdims=True)
    return table


@inline
def input_span(table: Floats, first: float, period: float, count: int) -> tuple[int, int]:
    """The first sample that `count` symbols from position `first` need, and how many."""
    if not table.size:
        return math.floor(first), count
    return math.floor(first) - (table.shape[1] // 2 - 1), int(count * period) + table.shape[1] + 2


@kernel
def _interpolate(
    table: Floats, first: float, spacing: float, count: int, row: int, target: int, scratch: Record
) -> None:
    """Filter one row of the levelled samples at `count` evenly spaced places, into a plane."""
    length, samples, sums = table.shape[1], scratch.front_end.levelled, scratch.front_end.products
    place = int((first - (length // 2 - 1) + row * MAX_SPAN) * 2.0**FRACTION_BITS)
    place += 1 << (FRACTION_BITS - PHASE_BITS - 1)
    advance = int(spacing * 2.0**FRACTION_BITS)
    for i in range(0, count, LANES):
        for lane in range(LANES):
            whole = place >> FRACTION_BITS
            taps = (place >> (FRACTION_BITS - PHASE_BITS) & (1 << PHASE_BITS) - 1) * length
            products = load(table, taps) * load(samples, whole)
            tap = LANES
            while tap < length:
                products += load(table, taps + tap) * load(samples, whole + tap)
                tap += LANES
            store(sums, lane * LANES, products)
            place += advance
        store(scratch.planes, target + i, row_totals(sums, 0))


@inline
def _resample(table: Floats, first: float, period: float, count: int, row: int, target: int, scratch: Record) -> None:
    if table.size:
        _interpolate(table, first, period, count, row, target, scratch)
    else:
        source = row * MAX_SPAN + int(first)
        for i in range(0, count, LANES):
            store(scratch.planes, target + i, load(scratch.front_end.levelled, source + i))


@inline
def apply(
    table: Floats, first: float, period: float, count: int, channel: int, marks: bool, shape: Record, scratch: Record
) -> None:
    """From the levelled samples, at `first` among them, to a channel's planes; with `marks`, those of its gaps too."""
    for phase in range(shape.rate):
        place, signal = first + phase * period / shape.rate, channel * shape.rate + phase
        for part in range(shape.parts):
            target = shape.places.samples + (signal * shape.parts + part) * PLANE - shape.before
            _resample(table, place, period, count, part, target, scratch)
        if marks:
            target = shape.places.missing + signal * PLANE - shape.before
            _resample(table, place, period, count, GAPS, target, scratch)
            for i in range(target, target + count, LANES):
                store(scratch.planes, i, minimum(absolute(load(scratch.planes, i)), 1.0))
