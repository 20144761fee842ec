"""Sudden changes that a step's errors show, and that its loops would be too slow for. The step is then taken again."""

import math

from unsmear._kernels import regression
from unsmear._kernels.detectors.slicer import likeliest
from unsmear._kernels.records import ReceiverData
from unsmear._kernels.sizes import ROW
from unsmear._kernels.vector.jit import Record, inline, kernel
from unsmear._kernels.vector.maths import cos_turns
from unsmear._kernels.vector.simd import LANES, Vector, lane_numbers, load, maximum, minimum, rint, total, where

TURN_SCORE, TURN_SHARE = 24.0, 0.15  # a squared standard score, and a share of the errors: louder noise is no turn
TURNING = (2e-5, 2e-4)  # turns² a symbol, for the first retake and the second
MOST_SAY = 2.0  # standard deviations, for one symbol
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
    if not is_shift or re_left + im_left > 2.5 * LANES * state.noise.power or squares > LANES * spacing**2:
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


@kernel
def _fits_turned(rx: ReceiverData, t: int, noise: float, scratch: Record) -> bool:
    """Whether a stretch's soft values lie much nearer to the points after a turn that its decisions did not survive."""
    re, im, best = load(scratch.detected.soft, t), load(scratch.detected.soft, ROW + t), 0.0
    for turns in (0.0, -0.09, -0.06, -0.035, 0.035, 0.06, 0.09):
        cos, sin = math.cos(2 * math.pi * turns), math.sin(2 * math.pi * turns)
        turned_re, turned_im = re * cos + im * sin, im * cos - re * sin
        _, point_re, point_im = likeliest(rx, turned_re, turned_im, 0.0)
        turned_re, turned_im = turned_re - point_re, turned_im - point_im
        squares = total(turned_re * turned_re + turned_im * turned_im)
        if squares < best:
            return True
        best = best or min(squares / 2, JUMP_POWER * LANES * max(noise, rx.shape.cell / 8))
    return False


@inline
def is_startled(rx: ReceiverData, count: int, scratch: Record) -> bool:
    """By a jump of the baseline, or by a turn of the carrier, which is then taken to wander more for this step."""
    state, error, turned = rx.state, scratch.detected.error, False
    noise, carrier = state.noise.power + state.tail.power, state.sync.carrier
    for t in range(0, count, LANES):
        rows, re, im = min(count - t, LANES), load(error, t), load(error, ROW + t)
        squares = total(where(lane_numbers(0.0) < rows, re * re + im * im, 0.0))
        if rows == LANES and not rx.shape.generative and squares > JUMP_POWER * LANES * noise:
            if _has_jumped(rx, t, count, squares, scratch):
                return True
            turned = turned or (rx.shape.dims == 2 and _fits_turned(rx, t, noise, scratch))
        if squares > TURN_SCORE / 2 * noise and squares > rows * noise and rx.shape.dims == 2:
            turned = turned or _is_turned(t, rows, squares, noise, scratch)
    if not turned or state.lock.doubt or carrier.wander >= TURNING[1] / 2:
        return False
    carrier.wander = TURNING[0] if carrier.wander < TURNING[0] / 2 else TURNING[1]
    return True
