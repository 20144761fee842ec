"""The loops for carrier, timing, baseline and tone: Kalman filters on a value and its rate."""

import math
from typing import NamedTuple

from unsmear._kernels.records import ReceiverData
from unsmear._kernels.sizes import BLOCK
from unsmear._kernels.vector.jit import Record, inline, kernel
from unsmear._kernels.vector.maths import clamp

MAX_CLOCK_ERROR = 2e-3
CARRIER_WANDERS = (1e-11, 2e-4)  # turns² a symbol
TIMING_WANDERS = (1e-10, 1e-5)  # symbols² a symbol
BASELINE_WANDERS = (1e-7, 1e-1)  # of the noise, a symbol
BASELINE_MEMORY = 2048.0  # symbols: what lasts longer is left to the weights
TIMING_CURVATURE = 2.5  # a flat spectrum's slope, correlated with its difference over one symbol
ALARM, ALARM_GAIN = 2.5, 0.4  # a product that chance seldom gives raises it much faster
WANDER_GAIN = 0.06  # log change for a unit product of successive surprises
WANDER_DECAY = 0.008  # so that a still link comes to rest at the least wander
RATE_WANDER = 1e-6  # of the value's: a rate is remembered for about a thousand symbols


class Slopes(NamedTuple):
    """Of a step's squared error, against carrier phase, timing, tone and baseline."""

    phase: float
    timing: float
    tone: float
    baseline_re: float
    baseline_im: float
    rows: float  # labels that would tell as much
    phase_rows: float  # labels of unit power, of the phase
    timing_rows: float
    absorbed: float  # the share of any such error that the weights have already corrected


@inline
def no_slopes() -> Slopes:
    return Slopes(0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0)


@inline
def joined(first: Slopes, second: Slopes) -> Slopes:
    return Slopes(
        first.phase + second.phase,
        first.timing + second.timing,
        first.tone + second.tone,
        first.baseline_re + second.baseline_re,
        first.baseline_im + second.baseline_im,
        first.rows + second.rows,
        first.phase_rows + second.phase_rows,
        first.timing_rows + second.timing_rows,
        min(first.absorbed + second.absorbed, 1.0),
    )


@inline
def has_carrier(front_end: Record) -> bool:
    return bool(front_end.parts > 1)


@inline
def has_timing(front_end: Record) -> bool:
    return bool(front_end.rate > 1)


@kernel
def _correct(
    loop: Record, miss: float, variance: float, count: int, rows: float, absorbed: float, wanders: tuple[float, float]
) -> None:
    """One Kalman update of a value and its rate, from the mean miss over a step of `count` symbols.

    The process noise, `wander`, sets itself: a loop that is too slow is surprised the same way twice in a row.
    """
    p, middle, sureness = loop.covariance, count / 2, min(rows / count, 1.0)
    with_value, with_rate = p[0] + middle * p[1], p[1] + middle * p[2]
    precision = 1 / (max(with_value + middle * with_rate, 0.0) + variance)
    loop.value += (with_value * precision - absorbed) * miss
    loop.rate += with_rate * precision * miss
    p[0] -= with_value * with_value * precision
    p[1] -= with_value * with_rate * precision
    p[2] -= with_rate * with_rate * precision
    surprise = clamp(miss * math.sqrt(precision), -3.0, 3.0)
    agreement = surprise * loop.last_surprise * sureness  # unsure symbols agree too readily
    change = WANDER_GAIN * agreement + ALARM_GAIN * max(agreement - ALARM, 0.0) - WANDER_DECAY * sureness
    change = 1 + change * (1 + change * (1 / 2 + change * (1 / 6)))  # about its exponential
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
    for baseline in (sync.baseline.re, sync.baseline.im):
        baseline.value = clamp(baseline.value * (1 - count / BASELINE_MEMORY), -8.0, 8.0) + 1e-20
        baseline.covariance[0] += count * baseline.wander
    moved = float(count)
    if has_timing(front_end):
        timing.rate = clamp(timing.rate, -MAX_CLOCK_ERROR, MAX_CLOCK_ERROR)
        moved += count * timing.rate + clamp(timing.value, -count / (2 * BLOCK), count / (2 * BLOCK))
        timing.value = 0.0
        _predict(timing, count)
    if sync.tone.rate:
        sync.tone.rate = clamp(sync.tone.rate, -2.0, 2.0)
        turns = clamp(sync.tone.value + moved * sync.tone.rate, -1e3, 1e3)
        sync.tone.value = turns - math.floor(turns)
        _predict(sync.tone, count)
    sync.position += moved * front_end.period


@inline
def _quadrature_power(rx: ReceiverData) -> float:
    """A filter with a real output sees a small turn only by what it leaves on the other axis: at most about this."""
    power = 0.0
    for i in range(rx.shape.front):
        power += rx.weights[i] ** 2
    return max(power / 2, 0.05)


@kernel
def steer(rx: ReceiverData, count: int, slopes: Slopes, power: float) -> None:
    """Correct carrier and timing after a step of `count` symbols, whose filtered samples have this power."""
    shape, sync, rows = rx.shape, rx.state.sync, slopes.rows
    if not rows or not rx.state.noise.count:
        return
    noise, absorbed = rx.state.noise.power / shape.dims, slopes.absorbed
    doubt = noise / rows * count / min(rows, count)  # unsure symbols would shift along with the baseline
    wanders = BASELINE_WANDERS[0] * noise, BASELINE_WANDERS[1] * noise
    _correct(sync.baseline.re, slopes.baseline_re / rows, doubt, count, rows, 0.0, wanders)
    if shape.dims == 2:
        _correct(sync.baseline.im, slopes.baseline_im / rows, doubt, count, rows, 0.0, wanders)
    if shape.tone >= 0:
        strength = rx.weights[shape.tone] ** 2 + rx.weights[shape.tone + 1] ** 2 + noise
        scale = 2 / (rows * shape.dims * strength * 2 * math.pi)
        _correct(sync.tone, slopes.tone * scale, noise * scale / (2 * math.pi), count, rows, absorbed, CARRIER_WANDERS)
    if has_carrier(shape.front_end):
        curvature = slopes.phase_rows * (power if shape.dims == 2 else _quadrature_power(rx))
        if shape.leak >= 0:
            curvature += rows * (rx.weights[shape.leak] ** 2 + rx.weights[shape.leak + 1] ** 2)
        scale = 1 / (curvature * 2 * math.pi)
        variance = noise * scale / (2 * math.pi)
        _correct(sync.carrier, -slopes.phase * scale, variance, count, slopes.phase_rows, absorbed, CARRIER_WANDERS)
    if has_timing(shape.front_end):
        scale = 1 / (slopes.timing_rows * power * TIMING_CURVATURE)
        _correct(sync.timing, slopes.timing * scale, noise * scale, count, slopes.timing_rows, absorbed, TIMING_WANDERS)
