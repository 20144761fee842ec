"""A loop with no bandwidth to set: a bank of Kalman filters, one in each lane, weighed by how well each predicts.

Each follows a value, its rate and the rate's ramp, and has its own idea of which of them wanders and how fast. The
lanes hold their differences from the loop, which follows their mean. Time is in blocks, to suit float32.
"""

import numpy as np

from unsmear._kernels.sizes import BLOCK
from unsmear._kernels.vector.jit import Record, inline, kernel
from unsmear._kernels.vector.maths import LOG2E, clamp, exp2, log2
from unsmear._kernels.vector.simd import LANES, Vector, full, least, load, maximum, minimum, store, total

VALUE, RATE, RAMP, VV, VR, VA, RR, RA, AA = range(9)  # a lane's state, then its covariance; A is the ramp
ROWS = 9

# Variances that each lane adds a symbol: to the value, the rate and the ramp. Then what it starts from: a factor on the
# rate's spread, the ramp's spread, and its chance.
_CARRIER_LANES = [
    (1e-11, 1e-17, 0, 1, 0, 0.4),  # still
    (2e-10, 1e-16, 0, 1, 0, 0.2),  # phase noise
    (4e-9, 1e-15, 0, 1, 0, 0.2),
    (3e-8, 1e-14, 0, 1, 0, 0.1),
    (2e-7, 1e-14, 0, 1, 0, 0.02),
    (1e-6, 1e-14, 0, 1, 0, 0.01),
    (4e-6, 1e-13, 0, 1, 0, 0.005),
    (1.6e-5, 1e-13, 0, 1, 0, 0.002),
    (6e-5, 1e-12, 0, 1, 0, 0.001),
    (1e-10, 2e-14, 0, 4, 0, 0.04),  # a rate that wanders, up to one that steps
    (1e-9, 1e-12, 0, 16, 0, 0.01),
    (1e-9, 3e-11, 0, 16, 0, 0.003),
    (1e-8, 1e-9, 0, 16, 0, 0.002),
    (1e-8, 3e-8, 0, 16, 0, 0.001),
    (1e-9, 1e-15, 1e-20, 2, 3e-7, 0.005),  # Doppler
    (1e-8, 1e-12, 1e-15, 8, 3e-5, 0.002),
]  # fmt: skip
_CLOCK_LANES = [
    (1e-11, 1e-17, 0, 1, 0, 0.45),  # still
    (2e-10, 1e-16, 0, 1, 0, 0.2),  # random jitter
    (4e-9, 1e-15, 0, 1, 0, 0.15),
    (1e-7, 1e-14, 0, 1, 0, 0.03),
    (3e-6, 1e-13, 0, 1, 0, 0.005),
    (6e-5, 1e-12, 0, 1, 0, 0.002),
    (1e-10, 2e-14, 0, 4, 0, 0.04),  # a rate that wanders
    (1e-9, 1e-12, 0, 16, 0, 0.02),
    (1e-9, 3e-11, 0, 16, 0, 0.01),
    (1e-8, 1e-9, 0, 16, 0, 0.02),
    (1e-8, 3e-8, 0, 16, 0, 0.02),
    (1e-8, 5e-9, 0, 16, 0, 0.01),
    (1e-9, 1e-15, 1e-20, 2, 3e-7, 0.005),  # a spread-spectrum clock, and sinusoidal jitter
    (1e-9, 1e-11, 1e-17, 8, 1e-6, 0.005),  # a wide eye hides most of a miss, so a quicker ramp would oscillate
    (1e-8, 1e-9, 3e-15, 16, 5e-6, 0.02),
    (1e-8, 1e-8, 5e-14, 16, 1e-5, 0.01),
]  # fmt: skip
_UNITS = np.array([BLOCK, BLOCK**3, BLOCK**5, BLOCK, BLOCK**2, 1.0])
_TABLE = (np.array([_CARRIER_LANES, _CLOCK_LANES]) * _UNITS).transpose(0, 2, 1).astype(np.float32).ravel()
CARRIER, CLOCK = 0, len(_UNITS)  # where each one's rows start
VALUE_WANDER, RATE_WANDER, RAMP_WANDER, RATE_SPREAD, RAMP_SPREAD, CHANCE = range(len(_UNITS))
STILL = np.eye(LANES, dtype=np.float32)[0]
FIRST_CHANCES = _TABLE[(CARRIER + CHANCE) * LANES :][:LANES]
KEEPS_RATE = _TABLE[(CARRIER + RATE_SPREAD) * LANES :][:LANES] == BLOCK

SWITCHING = 1e-4  # the chance, each block, that a lane's account begins to hold
LINEAR = 0.03  # turns or symbols: beyond this spread, unsure symbols cannot prove a lane wrong
SCALE, SCALE_MEMORY = (0.8, 4.0), 128.0  # of the misses' variance over what was claimed; updates
MOST_RAMP = 1e-3


@inline
def _row(loop: Record, row: int) -> Vector:
    return load(loop.lanes, row * LANES)


@inline
def _given(kind: int, row: int) -> Vector:
    return load(_TABLE, (kind + row) * LANES)


@inline
def _set(loop: Record, row: int, values: Vector) -> None:
    store(loop.lanes, row * LANES, values)


@kernel
def prime(loop: Record, kind: int) -> None:
    """Start from the loop's own variances, and from its chances if it has any."""
    for row in range(ROWS):
        _set(loop, row, full(0.0))
    if not total(load(loop.chances, 0)) > 0:
        store(loop.chances, 0, _given(kind, CHANCE))
    _set(loop, VV, full(loop.variance))
    _set(loop, RR, _given(kind, RATE_SPREAD) * _given(kind, RATE_SPREAD) * loop.rate_variance)
    _set(loop, AA, _given(kind, RAMP_SPREAD) * _given(kind, RAMP_SPREAD) + (loop.ramp * BLOCK**2 / 4) ** 2)
    loop.scale = 1.0


@kernel
def correct(loop: Record, miss: float, variance: float, count: int, sureness: float) -> float:
    """Take in the mean miss over `count` symbols. Returns how far that moves the value at their end."""
    span = count / BLOCK
    by_rate, by_ramp, noise = np.float32(span / 2), np.float32(span * span / 6), variance * loop.scale * (2 - sureness)
    with_value = _row(loop, VV) + _row(loop, VR) * by_rate + _row(loop, VA) * by_ramp
    with_rate = _row(loop, VR) + _row(loop, RR) * by_rate + _row(loop, RA) * by_ramp
    with_ramp = _row(loop, VA) + _row(loop, RA) * by_rate + _row(loop, AA) * by_ramp
    doubt = maximum(with_value + with_rate * by_rate + with_ramp * by_ramp, 0.0)
    precision = 1.0 / (doubt + (noise + 1e-12))
    surprise = miss - _row(loop, VALUE) - _row(loop, RATE) * by_rate - _row(loop, RAMP) * by_ramp
    square = minimum(surprise * surprise * precision, 60.0)

    cost = square * (LOG2E / 2) - log2(precision) * 0.5 + doubt * (span * (1 - sureness) / LINEAR**2)
    before = load(loop.chances, 0)
    chances = before * exp2(maximum(least(cost) - cost, -60.0))
    chances *= np.float32(1) / total(chances)
    loop.scale = clamp(loop.scale * (1 + (min(total(chances * square), 9.0) - 1) / SCALE_MEMORY), SCALE[0], SCALE[1])

    value = _row(loop, VALUE) + with_value * precision * surprise
    rate = _row(loop, RATE) + with_rate * precision * surprise
    ramp = _row(loop, RAMP) + with_ramp * precision * surprise
    moved, faster, steeper = total(chances * value), total(chances * rate), total(chances * ramp)
    value, rate, ramp = value - moved, rate - faster, ramp - steeper

    # A lane that has fallen behind starts again from the others, as unsure as it was wrong.
    switching = SWITCHING * span * sureness * sureness + 1e-12
    store(loop.chances, 0, chances + switching)
    fresh = switching / (chances + switching)
    fresh *= fresh  # a lane that leads keeps its own account, or it would learn a ramp that it rules out
    _set(loop, VALUE, value - value * fresh)
    _set(loop, RATE, rate - rate * fresh)
    _set(loop, RAMP, ramp - ramp * fresh)
    _set(loop, VV, maximum(_row(loop, VV) - with_value * with_value * precision, 0.0) + fresh * value * value)
    _set(loop, RR, maximum(_row(loop, RR) - with_rate * with_rate * precision, 0.0) + fresh * rate * rate)
    _set(loop, AA, maximum(_row(loop, AA) - with_ramp * with_ramp * precision, 1e-24) + fresh * ramp * ramp)
    _set(loop, VR, _row(loop, VR) - with_value * with_rate * precision)
    _set(loop, VA, _row(loop, VA) - with_value * with_ramp * precision)
    _set(loop, RA, _row(loop, RA) - with_rate * with_ramp * precision)

    loop.value += moved
    loop.rate += faster / BLOCK
    loop.ramp = clamp(loop.ramp + steeper / BLOCK**2, -MOST_RAMP, MOST_RAMP)
    loop.rate_variance = clamp(total(chances * _row(loop, RR)) / BLOCK**2, 0.0, 1.0)
    return float(moved + span * (faster + span / 2 * steeper))


@kernel
def predict(loop: Record, kind: int, count: int) -> None:
    """Move the lanes on by `count` symbols."""
    span = np.float32(count / BLOCK)
    half, sway = span * span / 2, _given(kind, RATE_WANDER) * span
    growth = _given(kind, VALUE_WANDER) + _given(kind, RATE_WANDER) * (1 / 3) + _row(loop, RR) + _row(loop, AA) * 0.25
    loop.wander = clamp(total(load(loop.chances, 0) * growth) / BLOCK, 1e-12, 1e-3)
    _set(loop, VALUE, _row(loop, VALUE) + _row(loop, RATE) * span + _row(loop, RAMP) * half)
    _set(loop, RATE, _row(loop, RATE) + _row(loop, RAMP) * span)
    vv = _row(loop, VV) + _row(loop, VR) * span + _row(loop, VA) * half
    vr = _row(loop, VR) + _row(loop, RR) * span + _row(loop, RA) * half
    va = _row(loop, VA) + _row(loop, RA) * span + _row(loop, AA) * half
    ra = _row(loop, RA) + _row(loop, AA) * span
    _set(loop, VV, vv + vr * span + va * half + _given(kind, VALUE_WANDER) * span + sway * (half * (2 / 3)))
    _set(loop, VR, vr + va * span + sway * (span / 2))
    _set(loop, RR, _row(loop, RR) + (_row(loop, RA) + ra) * span + sway)
    _set(loop, VA, va)
    _set(loop, RA, ra)
    _set(loop, AA, _row(loop, AA) + _given(kind, RAMP_WANDER) * span)
