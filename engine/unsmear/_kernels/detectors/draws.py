"""Random numbers that depend on a symbol's index alone, so that every chunking draws the same."""

import numpy as np

from unsmear._kernels.vector.jit import inline


@inline
def uniform(index: int) -> float:
    """A number in [0, 1) from a multiply-and-shift hash."""
    mixed = np.uint64(index) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ mixed >> np.uint64(32)) * np.uint64(0xD6E8FEB86659FD93)
    return np.int64(mixed >> np.uint64(40)) * 2.0**-24
