"""The kernels' limits, and helpers for memory of their shapes."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from unsmear._kernels.vector.jit import Record
from unsmear._kernels.vector.simd import LANES, WIDE

Floats = NDArray[np.float32]
Labels = NDArray[np.uint16]

BLOCK = WIDE  # most symbols in a step
ROW = BLOCK + WIDE  # a step, a detector's look-ahead, and room for a wide vector at any place in them
MAX_FEEDBACK = 64
MAX_WEIGHTS = 1024  # the settings' limit on terms, each complex, with room for its rounding
MAX_UNITS = MAX_WEIGHTS + LANES
MAX_SPAN = 64 * 400  # input samples under one step's features

# A plane holds one real signal, a value a symbol, with the step's first symbol at ORIGIN. A feature is a place in
# a plane, so taps and past symbols are never copied. A complex signal is two planes in a row.
ORIGIN = 256
PLANE = 528  # not a power of two, so that planes do not compete for cache sets
MAX_PLANES = 768
ONES, ZEROS = ORIGIN, ORIGIN + PLANE  # the first two planes; a receiver's layout places the others

CACHE_LINE = 64


def record(**fields: Any) -> np.dtype[Any]:
    return np.dtype(list(fields.items()), align=True)


def floats(*shape: int) -> tuple[str, tuple[int, ...]]:
    return "f4", shape


def padded(count: int) -> int:
    """Rounded up to whole vectors."""
    return count + -count % LANES


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> NDArray[Any]:
    """Zeros that start on a cache line, where a vector loads twice as fast."""
    memory = np.zeros(math.prod(shape) * np.dtype(dtype).itemsize + CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % CACHE_LINE)


def new_record(dtype: DTypeLike, **fields: Any) -> Record:
    """Zero but for `fields`. Its `base` is the same record, boxed."""
    made = np.zeros(1, dtype)[0]
    for name, value in fields.items():
        made[name] = value
    return made
