"""Sudden changes that a step's errors show, and that its loops would be too slow for. The step is then taken again."""

import math

from unsmear._kernels import prior, regression, traffic
from unsmear._kernels.detectors.slicer import likeliest
from unsmear._kernels.records import ReceiverData
from unsmear._kernels.sizes import MAX_FEEDBACK, PLANE, ROW
from unsmear._kernels.vector.jit import Record, inline, kernel
from unsmear._kernels.vector.maths import cos_turns
from unsmear._kernels.vector.simd import (
    LANES,
    Vector,
    absolute,
    lane_numbers,
    load,
    maximum,
    minimum,
    rint,
    total,
    where,
)

TURN_SCORE, TURN_SHARE = 24.0, 0.15  # a squared standard score, and a share of the errors: louder noise is no turn
TURNING = (2e-5, 2e-4)  # turns² a symbol, for the first retake and the second
MOST_SAY = 2.0  # standard deviations, for one symbol
TRIAL_TURNS = (-0.09, -0.06, -0.035, 0.035, 0.06, 0.09)
SLIP_EVENTS, SLIP_SHARE, SLIP_VETO = 6.0, 0.3, 2.0  # values past an edge; of those expected; for each at the other
JUMP_LEFT = 2.5  # times the noise, that a shift may leave
LEAST_VARIANCE = 0.4
JUMP_POWER, JUMP_GAIN = 4.0, 3.5  # times the noise; and how many times quieter a shift must leave the errors


@inline
def _wrapped_mean(errors: Vector, spacing: float) -> tuple[float, float]:
    """Their mean, though wrong decisions fold them at half the points' spacing; and the squares that it leaves."""
    turns = errors * (1 / spacing)
    mean = math.atan2(total(cos_turns(turns - 0.25)), total(cos_turns(turns))) / (2 * math.pi)
    left = turns - mean - rint(turns - mean)
    return mean * spacing, float(total(left * left)) * spacing**2


@kernel
def _has_jumped(rx: ReceiverData, t: int, count: int, squares: float, scratch: Record) -> bool:
    """Whether the baseline has, in this stretch. It is moved once the stretch is a step of its own."""
    state, spacing = rx.state, rx.alphabet.spacing * regression.gain(rx)
    re, re_left = _wrapped_mean(load(scratch.detected.error, t), spacing)
    im, im_left = _wrapped_mean(load(scratch.detected.error, ROW + t), spacing)
    is_shift = squares > JUMP_GAIN * (re_left + im_left) and re * re + im * im > JUMP_POWER / 2 * state.noise.power
    if not is_shift or re_left + im_left > JUMP_LEFT * LANES * state.noise.power or squares > LANES * spacing**2:
        return False
    at_re, at_im = load(scratch.observed.filtered, t), load(scratch.observed.filtered, ROW + t)
    variance = (total(at_re * at_re + at_im * at_im) - (total(at_re) ** 2 + total(at_im) ** 2) / LANES) / LANES
    if variance < LEAST_VARIANCE:  # silence would pass for one symbol, repeated
        return False
    if count > LANES:
        state.lock.loud = max(state.lock.loud, 1.0)
    else:
        state.sync.baseline.re.value += re
        state.sync.baseline.im.value += im
    return True


@inline
def _is_turned(t: int, rows: int, squares: float, noise: float, scratch: Record) -> bool:
    """Whether a turn explains much of a stretch's errors, and not only the few under an impulse."""
    error, filtered, inside = scratch.detected.error, scratch.observed.filtered, lane_numbers(0.0) < rows
    re, im = where(inside, load(error, t), 0.0), where(inside, load(error, ROW + t), 0.0)
    at_re, at_im = where(inside, load(filtered, t), 0.0), where(inside, load(filtered, ROW + t), 0.0)
    re, im = re - total(re) / rows, im - total(im) / rows  # that is the baseline's
    turns, power = im * at_re - re * at_im, total(at_re * at_re + at_im * at_im) + 1e-9
    most = MOST_SAY * math.sqrt(noise * power / rows)
    agreed = total(minimum(maximum(turns, -most), most)) ** 2 / power
    return bool(agreed > TURN_SCORE / 2 * noise and total(turns) ** 2 / power * rows > TURN_SHARE * LANES * squares)


@inline
def _misfit(rx: ReceiverData, re: Vector, im: Vector, turns: float) -> float:
    cos, sin = math.cos(2 * math.pi * turns), math.sin(2 * math.pi * turns)
    re, im = re * cos + im * sin, im * cos - re * sin
    _, point_re, point_im = likeliest(rx, re, im, 0.0)
    return float(total((re - point_re) * (re - point_re) + (im - point_im) * (im - point_im)))


@kernel
def _fits_turned(rx: ReceiverData, t: int, noise: float, scratch: Record) -> bool:
    """Whether a stretch's soft values lie much nearer to the points after a turn that its decisions did not survive."""
    re, im, best = load(scratch.detected.soft, t), load(scratch.detected.soft, ROW + t), 1e30
    for turns in TRIAL_TURNS:
        best = min(_misfit(rx, re, im, turns), best)
    return best < min(_misfit(rx, re, im, 0.0) / 2, JUMP_POWER * LANES * max(noise, rx.shape.cell / 8))


@inline
def _move_symbols(rx: ReceiverData, part: int, distance: float) -> None:
    """Move the baseline so that every decision moves this far, with what is fed back of them."""
    baseline, place = rx.state.sync.baseline, rx.shape.symbols + part * PLANE
    re, im = distance * (1 - part), distance * part
    for i in range(rx.shape.front, rx.shape.size):
        feature, echo = rx.newton.features[i], rx.weights[i] * distance
        re -= echo * feature.sign[0] * (0 < place - feature.place[0] <= MAX_FEEDBACK)
        im -= echo * feature.sign[1] * (0 < place - feature.place[1] <= MAX_FEEDBACK)
    baseline.re.value += re
    baseline.im.value += im * (rx.shape.dims == 2)


@kernel
def _has_slipped(rx: ReceiverData, count: int, scratch: Record) -> bool:
    """Whether the baseline has settled a whole row off a grid: values then lie past one edge, and none at the other."""
    alphabet, slips = rx.alphabet, rx.state.lock.slips
    for part in range(rx.shape.dims):
        last = alphabet.grid_size[part] - 1
        for side in range(2 * (last > 1)):
            beyond = opposite = 0.0
            for t in range(0, count, LANES):
                rank = (load(scratch.detected.soft, part * ROW + t) - alphabet.grid_corner[part]) / alphabet.grid_step[
                    part
                ]
                rank = where(lane_numbers(0.0) < count - t, last - rank if side else rank, last / 2)
                beyond += total(where(absolute(rank + 1.0) < 0.4, 1.0, 0.0))
                opposite += total(where(rank > last - 0.5, 1.0, 0.0))
            expected = count / (last + 1)
            slips[part, side] = max(slips[part, side] + beyond - SLIP_SHARE * expected - SLIP_VETO * opposite, 0.0)
            if slips[part, side] > SLIP_EVENTS:
                slips[part, side] = 0.0
                _move_symbols(rx, part, alphabet.grid_step[part] * (1 - 2 * side))
                prior.forget(rx)
                return True
    return False


@inline
def is_startled(rx: ReceiverData, count: int, scratch: Record) -> bool:
    """By a jump of the baseline, or by a turn of the carrier, which is then taken to wander more for this step."""
    state, error, turned = rx.state, scratch.detected.error, False
    is_loud = False
    noise, carrier = state.noise.power + state.tail.power, state.sync.carrier
    for t in range(0, count, LANES):
        rows, re, im = min(count - t, LANES), load(error, t), load(error, ROW + t)
        squares = total(where(lane_numbers(0.0) < rows, re * re + im * im, 0.0))
        is_loud |= squares > rx.alphabet.spacing**2 / 2
        if rows == LANES and not rx.shape.generative and squares > JUMP_POWER * LANES * noise:
            if _has_jumped(rx, t, count, squares, scratch):
                return True
            turned = turned or (rx.shape.dims == 2 and _fits_turned(rx, t, noise, scratch))
        if squares > TURN_SCORE / 2 * noise and squares > rows * noise and rx.shape.dims == 2:
            turned = turned or _is_turned(t, rows, squares, noise, scratch)
    may_slip = is_loud and rx.alphabet.is_grid and not (rx.shape.generative or traffic.is_idle(rx))
    if may_slip and 8 * state.noise.power < rx.alphabet.spacing**2 and _has_slipped(rx, count, scratch):
        return True
    if not turned or state.lock.doubt or carrier.wander >= TURNING[1] / 2:
        return False
    carrier.wander = TURNING[0] if carrier.wander < TURNING[0] / 2 else TURNING[1]
    return True
