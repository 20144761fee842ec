"""The stages before the buffer that bring a signal down from its carrier, and to a few samples a symbol."""

import math
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from unsmear._kernels.vector.jit import entry

Values = NDArray[np.float64]  # a sample's parts in a row

LEAST_PERIOD = 4  # samples a symbol that decimation leaves, and fewer than twice as many
MOST_FACTOR = 8  # of one stage
KEPT = 1.35  # symbol rates either side of the carrier, onto which nothing may alias
REJECTION_DB = 85
ANCHOR = 256  # samples between exact phases, which lie at fixed places so that every chunking rounds alike


class Decimator:
    """Keeps one sample in `factor`, out of `period` a symbol. Output m lies at input m · factor."""

    def __init__(self, period: float, factor: int) -> None:
        transition = 1 / factor - 2 * KEPT / period  # cycles a sample
        self.factor, self.rate = factor, 1 / factor
        self.delay = math.ceil((REJECTION_DB - 8) / (2.285 * 2 * math.pi * transition) / 2)
        times = np.arange(-self.delay, self.delay + 1)
        taps = np.sinc(times / factor) * np.kaiser(len(times), 0.1102 * (REJECTION_DB - 8.7))
        self._taps = taps / taps.sum()

    def run(self, values: Values, parts: int) -> Values:
        """Every output whose inputs are all here. The first lies `delay` samples in."""
        count = max((len(values) // parts - len(self._taps)) // self.factor + 1, 0)
        out = np.empty(count * parts)
        _decimate(values, parts, self._taps, self.factor, out)
        return out


@lru_cache(maxsize=32)
def decimators(period: float) -> tuple[Decimator, ...]:
    stages = []
    while period >= 2 * LEAST_PERIOD:
        factor = min(2 ** int(math.log2(period / LEAST_PERIOD)), MOST_FACTOR)
        stages.append(Decimator(period, factor))
        period /= factor
    return tuple(stages)


def mixed_down(values: Values, parts: int, first: int, carrier: float) -> Values:
    """Complex samples, from real or complex ones that start `first` samples into their burst."""
    out = np.empty(len(values) // parts * 2)
    _mix(values, parts, first, carrier, _turning(carrier), out)
    return out


@lru_cache(maxsize=32)
def _turning(carrier: float) -> NDArray[np.complex128]:
    return np.asarray(np.exp(-2j * np.pi * carrier * np.arange(ANCHOR)))


@entry
def _mix(values: Values, parts: int, first: int, carrier: float, turning: NDArray[np.complex128], out: Values) -> None:
    anchor = 1 + 0j
    for i in range(len(out) // 2):
        since = (first + i) % ANCHOR
        if i == 0 or since == 0:
            angle = -2 * math.pi * (carrier * (first + i - since) % 1.0)
            anchor = complex(math.cos(angle), math.sin(angle))
        turned = complex(values[i * parts], values[i * parts + 1] if parts > 1 else 0.0) * (anchor * turning[since])
        out[2 * i], out[2 * i + 1] = turned.real, turned.imag


@entry
def _decimate(values: Values, parts: int, taps: Values, factor: int, out: Values) -> None:
    """A missing sample counts as zero, and leaves a gap only where it is the middle one."""
    half = len(taps) // 2
    for m in range(len(out) // parts):
        for part in range(parts):
            middle = (m * factor + half) * parts + part
            value = values[middle] * taps[half]
            for k in range(1, half + 1):
                pair = values[middle - k * parts] + values[middle + k * parts]
                value += pair * taps[half + k] if math.isfinite(pair) else 0.0
            out[m * parts + part] = value
