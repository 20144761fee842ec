"""Elementary functions on vectors, good to about six digits."""

import math
from typing import Any

from numpy.typing import NDArray

from unsmear._kernels.vector.jit import inline
from unsmear._kernels.vector.simd import (
    LANES,
    Vector,
    absolute,
    exponent_of,
    full,
    load,
    maximum,
    minimum,
    permute,
    power_of_two,
    rint,
    where,
)

LN2 = math.log(2)
LOG2E = 1 / LN2
LEAST_EXPONENT = -120.0  # keeps clear of subnormal numbers, which are slow


@inline
def clamp(value: float, low: float, high: float) -> float:
    """NaN gives `low`."""
    return min(value, high) if value > low else low


@inline
def exp2(x: Vector) -> Vector:
    """For x ≤ 127. The Taylor series about the nearest whole power."""
    x = maximum(x, LEAST_EXPONENT)
    whole = rint(x)
    r = (x - whole) * LN2
    r2 = r * r
    return (1.0 + r + r2 * (1 / 2 + r * (1 / 6) + r2 * (1 / 24 + r * (1 / 120)))) * power_of_two(whole)


@inline
def log2(x: Vector) -> Vector:
    """For positive x. The series of 2·atanh about the nearest whole power."""
    whole = exponent_of(x * math.sqrt(2))
    base = power_of_two(whole)
    r = (x - base) / (x + base)
    r2 = r * r
    return whole + r * (2 * LOG2E) * (1.0 + r2 * (1 / 3 + r2 * (1 / 5 + r2 * (1 / 7))))


@inline
def tanh(x: Vector) -> Vector:
    """Lambert's continued fraction to seven terms; it reaches 1 at the bound, within 1e-4 of tanh."""
    x = minimum(maximum(x, -4.97), 4.97)
    x2 = x * x
    x4 = x2 * x2
    return x * (135135.0 + 17325.0 * x2 + x4 * (378.0 + x2)) / (135135.0 + 62370.0 * x2 + x4 * (3150.0 + 28.0 * x2))


@inline
def cos_turns(turns: Vector) -> Vector:
    """cos(2π · turns), as the sine's Taylor series over a quarter turn either way."""
    r = (0.25 - absolute(turns - rint(turns))) * (2 * math.pi)
    r2 = r * r
    return r * (1.0 - r2 * (1 / 6 - r2 * (1 / 120 - r2 * (1 / 5040 - r2 * (1 / 362880)))))


@inline
def look_up(table: NDArray[Any], size: int, indices: Vector) -> Vector:
    """table[indices], for a table padded to whole vectors."""
    found = full(0.0, indices)
    for start in range(0, size, LANES):
        found = where(indices < start, found, permute(load(table, start), indices))
    return found
