"""The first stage: removes DC, scales to unit power, and marks spikes and silence as missing."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from unsmear._frontend.samples import Samples
from unsmear._kernels.sizes import MAX_SPAN
from unsmear._kernels.vector.jit import Record, kernel
from unsmear._kernels.vector.simd import (
    LANES,
    full,
    lane_numbers,
    load,
    load_scaled,
    load_scaled_alternate,
    store,
    total,
    where,
)

SPIKE_RATIO = 4.0  # of a high-ranking magnitude
OFFSET_SIGNIFICANCE = 4.0  # standard errors; a smaller mean is more likely the data's than the receiver's
SPIKE = 64.0  # times the mean power: Gaussian noise passes it once in 1e15 samples
MAX_POWER = 1e7  # beyond this growth the level is measured afresh, long before a cube overflows
POWER_MEMORY = 8  # steps
SILENCE = 1e-5  # of the mean power
SILENT_SAMPLES = 64  # fewer equal ones may be a run of one symbol
WHOLE, GAPPED, SILENT = range(3)
GAPS = 2  # the row of the stage's output that marks missing samples, after their parts


class Leveller:
    rate, delay = 1, 0


class Level(NamedTuple):
    offset: complex
    gain: float
    power: float = 1.0  # of all the samples at that gain, in the signal's band or not


def level_of(samples: Samples) -> Level | None:
    """DC and the gain for unit power, ignoring spikes and gaps. None if there is no signal."""
    values = samples.values.reshape(-1, samples.parts)
    values = values[np.isfinite(values).all(axis=1)] / 4  # so that differences cannot overflow
    if len(values) < 8:
        return None
    middle = np.median(values[:: 1 + len(values) // 256], axis=0)
    values -= middle
    sizes = np.maximum(np.abs(values[:, 0]), np.abs(values[:, -1]))
    rank = len(sizes) - 3 - len(sizes) // 512
    high = float(np.partition(sizes, rank)[rank])
    if high < 1e-300:
        return None
    kept = (values[sizes / SPIKE_RATIO <= high] / high).view(complex if samples.parts > 1 else float).ravel()
    spread, offset = float(kept.std()) * high, complex(*middle) + complex(kept.mean()) * high
    if abs(offset) * math.sqrt(min(len(kept), 1024) / 2) < OFFSET_SIGNIFICANCE * spread:
        offset = 0
    return Level(4 * offset, 0.25 / spread) if spread else None


@kernel
def apply(
    raw: NDArray[np.float64], start: int, count: int, channel: int, shape: Record, sync: Record, scratch: Record
) -> int:
    """Scale `count` of a channel's samples into the stage's output, zeroing those missing. Returns how they are."""
    out, offset, gain, usual = scratch.front_end.levelled, sync.offset[channel], sync.gain[channel], sync.power[channel]
    stride, limit = shape.channels * shape.parts, SPIKE * usual
    available = len(raw) // stride
    power, gaps, sum_re, sum_im = full(0.0), full(0.0), full(0.0), full(0.0)
    for i in range(0, count, LANES):
        at, im = start + i, full(0.0)
        if at < 0 or at + LANES >= available or shape.channels > 1:
            store(out, MAX_SPAN + i, 0.0)
            for part in range(shape.parts):
                for lane in range(LANES):
                    place = (at + lane) * stride + channel * shape.parts + part
                    value = raw[place] if 0 <= at + lane < available else np.nan
                    out[part, i + lane] = (value - offset[part]) * gain[part]
            re, im = load(out, i), load(out, MAX_SPAN + i)
        elif stride == 1:
            re = load_scaled(raw, at, offset[0], gain[0])
        else:
            re = load_scaled_alternate(raw, 2 * at, offset[0], gain[0])
            im = load_scaled_alternate(raw, 2 * at + 1, offset[1], gain[1])
        wanted = lane_numbers(re) < count - i
        good = where(wanted, re * re + im * im, limit) < limit
        re, im, gap = where(good, re, 0.0), where(good, im, 0.0), where(good, 0.0, where(wanted, 1.0, 0.0))
        store(out, i, re)
        store(out, MAX_SPAN + i, im)
        store(out, GAPS * MAX_SPAN + i, gap)
        power, gaps, sum_re, sum_im = power + re * re + im * im, gaps + gap, sum_re + re, sum_im + im
    present = count - total(gaps)
    variance = (total(power) - (total(sum_re) ** 2 + total(sum_im) ** 2) / max(present, 1.0)) / max(present, 1.0)
    if not present or (present >= SILENT_SAMPLES * 3 // 4 and variance < SILENCE * max(usual, total(power) / present)):
        for row in range(0 if shape.channels > 1 else GAPS, GAPS + 1):
            for i in range(0, count, LANES):
                store(out, row * MAX_SPAN + i, 0.0)
        return SILENT
    if present >= LANES:
        sync.power[channel] = min(usual + (max(total(power) / present, 1.0) - usual) / POWER_MEMORY, MAX_POWER)
    return GAPPED if present < count else WHOLE
