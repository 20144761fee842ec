"""The loops. Carrier and timing each have a bank of Kalman filters; baseline and tone, which matter less, have one."""

import math
from typing import NamedTuple

from unsmear._kernels import bank
from unsmear._kernels.records import MARK_EVERY, MARKS, ReceiverData
from unsmear._kernels.sizes import BLOCK
from unsmear._kernels.vector.jit import Record, inline, kernel
from unsmear._kernels.vector.maths import clamp

MAX_CLOCK_ERROR = 0.022
MAX_CARRIER = 0.75  # cycles a symbol
TONE_WANDERS = (1e-11, 2e-4)  # turns² a symbol
BASELINE_WANDERS = (1e-7, 1e-1)  # of the noise, a symbol
BASELINE_MEMORY = 2048.0  # symbols: what lasts longer is left to the weights
TIMING_CURVATURE = 2.5  # a flat spectrum's slope, correlated with its difference over one symbol
LAG_NOISE = 12.0  # for a miss of one symbol, were it in proportion; a large one seems half its size
DULL = 0.3  # the variety below which noise and wrong decisions make most of what seems a step between symbols
MOVING_CLOCK, YOUNG = 1e-7, 128  # symbols² a symbol; and symbols learned
HURRIED = 8192.0  # symbols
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


@inline
def owns_timing(rx: ReceiverData) -> bool:
    """Whether the weights must leave the timing to its loop: they would follow a clock, and run out of taps."""
    if not (has_timing(rx.shape.front_end) and rx.shape.newton and rx.state.noise.count > YOUNG):
        return False
    is_hurried = 4 * rx.state.memory < min(rx.state.noise.count, HURRIED) and not rx.shape.memory
    return bool(is_hurried or rx.state.sync.timing.wander > MOVING_CLOCK)  # hurried weights hide a clock from the loop


@kernel
def correct(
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


@inline
def _move_on(loop: Record, kind: int, count: int) -> None:
    if loop.scale:
        bank.predict(loop, kind, count)


@inline
def _follow(loop: Record, kind: int, miss: float, variance: float, count: int, rows: float) -> float:
    if not loop.scale:
        bank.prime(loop, kind)
    return bank.correct(loop, miss, variance, count, min(rows / count, 1.0))


@inline
def mark(state: Record, index: int) -> None:
    """Note where the loops stand, now and then, for a replay to start from."""
    if index % MARK_EVERY == 0:
        noted, sync = state.marks[index // MARK_EVERY % MARKS], state.sync
        noted.index, noted.position, noted.clock = index, sync.position, sync.timing.rate
        noted.carrier, noted.ramp = sync.carrier.rate, sync.carrier.ramp


@kernel
def coast(front_end: Record, sync: Record, count: int) -> None:
    """Move on by `count` symbols."""
    carrier, timing = sync.carrier, sync.timing
    for baseline in (sync.baseline.re, sync.baseline.im):
        baseline.value = clamp(baseline.value * (1 - count / BASELINE_MEMORY), -8.0, 8.0) + 1e-20
        baseline.covariance[0] += count * baseline.wander
    moved = float(count)
    if has_timing(front_end):
        drift = clamp(timing.rate + count / 2 * timing.ramp, -MAX_CLOCK_ERROR, MAX_CLOCK_ERROR)
        moved += count * drift + clamp(timing.value, -count / (2 * BLOCK), count / (2 * BLOCK))
        timing.value, timing.rate = 0.0, clamp(timing.rate + count * timing.ramp, -MAX_CLOCK_ERROR, MAX_CLOCK_ERROR)
        _move_on(timing, bank.CLOCK, count)
    if has_carrier(front_end):  # it turns with the samples, however the symbols drift among them
        turns = clamp(carrier.value + moved * (carrier.rate + count / 2 * carrier.ramp), -1e3, 1e3)
        carrier.value = turns - math.floor(turns)
        carrier.rate = clamp(carrier.rate + count * carrier.ramp, -MAX_CARRIER, MAX_CARRIER)
        _move_on(carrier, bank.CARRIER, count)
        for channel in range(front_end.channels * (front_end.channels > 1)):
            own = sync.skews[channel].carrier
            own.value = (own.value + count * own.rate) % 1.0
            _predict(own, count)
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
def steer(rx: ReceiverData, count: int, slopes: Slopes, loudness: float, power: float) -> None:
    """Correct carrier and timing after a step of `count` symbols, whose filtered samples have this power."""
    shape, sync, rows = rx.shape, rx.state.sync, slopes.rows
    if not rows or not rx.state.noise.count:
        return
    noise, absorbed = rx.state.noise.power * loudness / shape.dims, slopes.absorbed
    doubt = noise / rows * count / min(rows, count)  # unsure symbols would shift along with the baseline
    wanders = BASELINE_WANDERS[0] * noise, BASELINE_WANDERS[1] * noise
    correct(sync.baseline.re, slopes.baseline_re / rows, doubt, count, rows, 0.0, wanders)
    if shape.dims == 2:
        correct(sync.baseline.im, slopes.baseline_im / rows, doubt, count, rows, 0.0, wanders)
    if shape.tone >= 0:
        strength = rx.weights[shape.tone] ** 2 + rx.weights[shape.tone + 1] ** 2 + noise
        scale = 2 / (rows * shape.dims * strength * 2 * math.pi)
        correct(sync.tone, slopes.tone * scale, noise * scale / (2 * math.pi), count, rows, absorbed, TONE_WANDERS)
    if has_carrier(shape.front_end):
        curvature = slopes.phase_rows * (power if shape.dims == 2 else _quadrature_power(rx))
        if shape.leak >= 0:
            curvature += rows * (rx.weights[shape.leak] ** 2 + rx.weights[shape.leak + 1] ** 2)
        scale = 1 / (curvature * 2 * math.pi)
        miss, fine = -slopes.phase * scale, sync.fine
        shift = max((slopes.baseline_re**2 + slopes.baseline_im**2) / rows**2 - 4 * doubt, 0.0)  # it blurs the phase
        variance = (noise + shift) * scale / (2 * math.pi)
        moved = _follow(sync.carrier, bank.CARRIER, miss + fine.mean, variance, count, slopes.phase_rows)
        sync.carrier.value -= absorbed * miss
        if fine.doubt:
            fine.value += miss * min(slopes.phase_rows / count, 1.0) - moved
    if has_timing(shape.front_end):
        scale = 1 / (slopes.timing_rows * power * TIMING_CURVATURE)
        miss = slopes.timing * scale
        unexplained = max(noise - LAG_NOISE * miss * miss * power, noise / loudness)  # a lag is loud too
        unexplained *= max(DULL * rows / slopes.timing_rows, 1.0) ** 3
        _follow(sync.timing, bank.CLOCK, miss, unexplained * scale, count, slopes.timing_rows)
        sync.timing.value -= absorbed * miss * (not owns_timing(rx))
