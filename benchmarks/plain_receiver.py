"""The textbook receiver: a mixer, a matched filter, Gardner's clock recovery, a carrier loop and a slicer.

It is told the pulse and the dispersion, and where the carrier and the clock start.
"""

import math
from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray
from scipy import signal

RATE = 4  # samples a symbol, after the matched filter
BANDWIDTHS = (0.001, 0.003, 0.01, 0.03)  # of a loop, in symbol rates


def matched(
    samples: NDArray[Any], period: float, cycles_per_sample: float, rolloff: float, dispersion: float = 0
) -> NDArray[Any]:
    """At RATE samples for each `period`."""
    spectrum = np.fft.fft(samples * np.exp(-2j * np.pi * cycles_per_sample * np.arange(len(samples))))
    rates = np.fft.fftfreq(len(samples), 1 / period)
    edge = np.clip((np.abs(rates) - (1 - rolloff) / 2) / rolloff, 0, 1)
    spectrum *= np.cos(np.pi / 2 * edge) * np.exp(-1j * np.pi * dispersion * rates**2)
    return np.asarray(signal.resample(spectrum, round(len(samples) / period * RATE), domain="freq"))


@numba.njit
def _at(samples: NDArray[Any], place: float) -> complex:
    """By a cubic through four samples."""
    k, t = int(place), place % 1
    a, b, c, d = samples[k - 1], samples[k], samples[k + 1], samples[k + 2]
    return complex(b + t * (c - a / 3 - b / 2 - d / 6 + t * ((a + c) / 2 - b + t * ((d - a) / 6 + (b - c) / 2))))


@numba.njit
def decide(
    samples: NDArray[Any], points: NDArray[Any], first: float, count: int, clock_width: float, carrier_width: float
) -> NDArray[np.int64]:
    """`count` symbols from sample `first`, by second-order loops. A carrier loop of no width stands still."""
    samples = samples / math.sqrt(np.mean(np.abs(samples[int(first) : int(first) + RATE * count]) ** 2) / 0.92)
    decided, place, drift, phase, offset, last, gain = np.zeros(count, np.int64), first, 0.0, 0.0, 0.0, 0j, 1.0
    for k in range(count):
        if not 4 <= place < len(samples) - 3:
            place += RATE
            continue
        now = _at(samples, place)
        late = ((now - last) * np.conj(_at(samples, place - RATE / 2))).real
        turned = gain * now * complex(math.cos(phase), -math.sin(phase))
        decided[k] = np.argmin(np.abs(turned - points))
        fit = turned * np.conj(points[decided[k]])
        gain += 0.002 * (abs(points[decided[k]]) ** 2 - fit.real)
        drift -= 3.6 * clock_width**2 * late
        offset += 3.6 * carrier_width**2 * fit.imag
        place += RATE * (1 + drift - 2.7 * clock_width * late)
        phase, last = phase + offset + 2.7 * carrier_width * fit.imag, now
    return decided
