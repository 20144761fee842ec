"""The stage before the buffer that undoes a fibre's dispersion, a block at a time, by FFT."""

import math
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

EDGE = 0.75  # symbol rates from the carrier, beyond which the delay grows no further
TAIL = 6  # symbols of ringing beyond the latest delay
LEAST_HOP = 16  # symbols
SPIKE = 12.0  # times a block's median magnitude


def reach_of(dispersion: float) -> int:
    """Symbols that the filter reads either way."""
    return math.ceil(EDGE * abs(dispersion) + math.sqrt(abs(dispersion))) + TAIL


def wait_for(dispersion: float) -> int:
    """The fewest symbols that a sample must be able to wait."""
    return reach_of(dispersion) + LEAST_HOP


def most_within(wait: float) -> float:
    """The most dispersion that can be undone if a sample may wait this many symbols."""
    room = max(wait - LEAST_HOP - TAIL - 2, 0)
    return ((math.sqrt(1 + 4 * EDGE * room) - 1) / (2 * EDGE)) ** 2


class Compensator:
    """For `period` samples a symbol, of which none may wait more than `wait` symbols."""

    rate = 1

    def __init__(self, period: float, dispersion: float, wait: float) -> None:
        self.margin = math.ceil(reach_of(dispersion) * period)
        self.hop = max(min(int(wait * period) - self.margin, 6 * self.margin + 512), 1)
        self.delay = self.margin + self.hop
        self._size = 1 << (self.hop + 2 * self.margin - 1).bit_length()
        self._response = _response(self._size, period, dispersion)

    def run(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        """Every whole block whose inputs are all here. The first lies `margin` samples in."""
        samples, span = values.view(complex), self.hop + 2 * self.margin
        out = np.empty((max((len(samples) - 2 * self.margin) // self.hop, 0), self.hop), complex)
        for number, row in enumerate(out):  # one by one, so that every chunking rounds alike
            block = samples[number * self.hop :][:span]
            sizes = np.nan_to_num(np.abs(block), nan=np.inf)
            usual = np.median(sizes[(sizes > 0) & (sizes < np.inf)]) if ((sizes > 0) & (sizes < np.inf)).any() else 0
            spectrum = np.fft.fft(np.where(sizes / SPIKE <= usual, block, 0), self._size)
            row[:] = np.fft.ifft(spectrum * self._response)[self.margin : self.margin + self.hop]
        return out.ravel().view(float)


@lru_cache(maxsize=16)
def _response(size: int, period: float, dispersion: float) -> NDArray[np.complex128]:
    rates = np.abs(np.fft.fftfreq(size, 1 / period))
    inner = np.minimum(rates, EDGE)
    return np.asarray(np.exp(-1j * np.pi * dispersion * inner * (2 * rates - inner)))
