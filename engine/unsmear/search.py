"""Find known symbols in a whole capture."""

import math

import numpy as np
from numpy.typing import ArrayLike

from unsmear._acquire.correlation import LEAST_CAPTURED, MARGIN, Correlator, Match
from unsmear._frontend.samples import Samples
from unsmear.inputs import as_samples

__all__ = ["Match", "find_training"]

PIECE = 16384  # symbols that are searched at once
PIECE_FALSE_ALARMS = 1e-7


def find_training(samples: ArrayLike, values: ArrayLike, samples_per_symbol: float) -> list[Match]:
    """Every place in `samples` where the sent `values` begin, in order. A few hundred values are enough.

    `samples` is (n,), real or complex, and `values` is (k,) point values at any scale, NaN where unknown.

    >>> from unsmear import simulate
    >>> link = simulate.link("pam4", 3000, taps=[1, 0.4], delay=700, snr_db=20)
    >>> values = link.constellation.points[link.symbols[:200]]
    >>> [match.position for match in find_training(link.samples, values, 1)]
    [700.0]
    """
    samples, values = as_samples(samples), np.asarray(values, complex)
    parts = 2 if np.iscomplexobj(samples) or values.imag.any() else 1
    period, found = float(samples_per_symbol), list[Match]()
    step, overlap = PIECE - 2 * len(values) - 2 * MARGIN if len(values) < PIECE // 4 else PIECE, len(values)
    for first in range(0, math.ceil(len(samples) / period), step):
        low = max(int((first - overlap - 2 * MARGIN) * period), 0)
        piece = samples[low : int((first + step + 2 * overlap + 2 * MARGIN) * period)]
        stretch = Samples(piece.astype(complex if parts > 1 else float).view(float), low, parts)
        correlator = Correlator(stretch, period, values, (first - overlap // 2) * period, step + overlap)
        low_edge = (first - 0.25) * period if first else -MARGIN * period
        matches = correlator.matches(PIECE_FALSE_ALARMS)
        high_edge = min((first + step - 0.25) * period, len(samples) - LEAST_CAPTURED * len(values) * period)
        found += [match for match in matches if low_edge <= match.position < high_edge]
    return found
