"""The carrier and timing loops: Kalman filters on a value and its rate."""

import math
from typing import NamedTuple

from unsmear._kernels.records import ReceiverData
from unsmear._kernels.sizes import (
    BLOCK,
)
from unsmear._kernels.vector.jit import Record, inline, kernel
from unsmear._kernels.vector.maths import clamp

MAX_CLOCK_ERROR = 2e-3
CARRIER_WANDERS = (1e-11, 2e-4)  # turns² a symbol
TIMING_WANDERS = (1e-10, 1e-5)  # symbols² a symbol
TIMING_CURVATURE = 2.5  # a flat spectrum's slope, correlated with its difference over one symbol
ALARM, ALARM_GAIN = 2.5, 0.4  # a product that chance seldom gives raises it much faster
WANDER_GAIN = 0.06  # log change for a unit product of successive surprises
WANDER_DECAY = 0.008  # so that a still link comes to rest at the least wander
RATE_WANDER = 1e-6  # of the value's: a rate is remembered for about a thousand symbols


class Slopes(NamedTuple):
    """Of a step's squared error, against carrier phase and timing."""

    phase: float
    timing: float
    rows: float
    absorbed: float  # the share of either error that the weights have already corrected


@inline
def has_carrier(front_end: Record) -> bool:
    return bool(front_end.parts > 1)


@inline
def has_timing(front_end: Record) -> bool:
    return bool(front_end.rate > 1)


@kernel
def _correct(
    loop: Record, miss: float, variance: float, count: int, absorbed: float, wanders: tuple[float, float]
) -> None:
    """One Kalman update of a value and its rate, from the mean miss over a step of `count` symbols.

    The process noise, `wander`, sets itself: a loop that is too slow is surprised the same way twice in a row.
    """
    p, middle = loop.covariance, count / 2
    with_value, with_rate = p[0] + middle * p[1], p[1] + middle * p[2]
    spread = max(with_value + middle * with_rate, 0.0) + variance
    loop.value += (with_value / spread - absorbed) * miss
    loop.rate += with_rate / spread * miss
    p[0] -= with_value * with_value / spread
    p[1] -= with_value * with_rate / spread
    p[2] -= with_rate * with_rate / spread
    surprise = clamp(miss / math.sqrt(spread), -3.0, 3.0)
    agreement = surprise * loop.last_surprise
    change = math.exp(WANDER_GAIN * agreement + ALARM_GAIN * max(agreement - ALARM, 0.0) - WANDER_DECAY)
    loop.wander = clamp(loop.wander * change, wanders[0], wanders[1])
    loop.last_surprise = surprise


@inline
def _predict(loop: Record, count: int) -> None:
    p = loop.covariance
    p[0] += count * (2 * p[1] + count * p[2] + loop.wander)
    p[1] += count * p[2]
    p[2] += count * loop.wander * RATE_WANDER


@kernel
def coast(front_end: Record, sync: Record, count: int) -> None:
    """Move on by `count` symbols."""
    carrier, timing = sync.carrier, sync.timing
    if has_carrier(front_end):
        carrier.rate = clamp(carrier.rate, -0.5, 0.5)
        turns = clamp(carrier.value + count * carrier.rate, -1e3, 1e3)
        carrier.value = turns - math.floor(turns)
        _predict(carrier, count)
    moved = float(count)
    if has_timing(front_end):
        timing.rate = clamp(timing.rate, -MAX_CLOCK_ERROR, MAX_CLOCK_ERROR)
        moved += count * timing.rate + clamp(timing.value, -count / (2 * BLOCK), count / (2 * BLOCK))
        timing.value = 0.0
        _predict(timing, count)
    sync.position += moved * front_end.period


@kernel
def steer(rx: ReceiverData, count: int, slopes: Slopes, power: float) -> None:
    """Correct carrier and timing after a step of `count` symbols, whose filtered samples have this power."""
    shape, sync, rows = rx.shape, rx.state.sync, slopes.rows
    if not rows or not rx.state.noise.count:
        return
    if shape.leak >= 0:
        power += rx.weights[shape.leak] ** 2 + rx.weights[shape.leak + 1] ** 2
    variance = rx.state.noise.power / shape.dims / (rows * power)
    if shape.dims == 2:  # a filter with a real output sees no small turn, and follows by its weights
        miss = -slopes.phase / (rows * power) / (2 * math.pi)
        _correct(sync.carrier, miss, variance / (2 * math.pi) ** 2, count, slopes.absorbed, CARRIER_WANDERS)
    if has_timing(shape.front_end):
        miss = slopes.timing / (rows * power * TIMING_CURVATURE)
        _correct(sync.timing, miss, variance / TIMING_CURVATURE, count, slopes.absorbed, TIMING_WANDERS)
