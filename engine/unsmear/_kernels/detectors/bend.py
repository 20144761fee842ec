"""A curve after a channel model's echoes, which is how the trellis models a nonlinearity of any span.

Each survivor bends its own prediction u, by a square and a cube from which what is constant or linear is taken out.
"""

from unsmear._kernels.job import Span
from unsmear._kernels.records import ReceiverData
from unsmear._kernels.sizes import ROW
from unsmear._kernels.vector.jit import Record, inline, kernel
from unsmear._kernels.vector.maths import clamp
from unsmear._kernels.vector.simd import LANES, Vector, full, load, minimum, store, total, where

KURTOSIS = (2.3, 1.5)  # of a few echoes of real and of complex points, at unit power
RECENCY = 2.0  # above 1, early errors fade: they were made under other weights
PRIOR = 16.0  # symbols' worth of belief that there is no bend
MOST_POWER, MOST_BEND = 16.0, 1.0


@inline
def _terms(rx: ReceiverData, re: Vector, im: Vector) -> tuple[Vector, Vector]:
    """The square, and the factor that makes u its cube."""
    power = minimum(re * re + im * im, MOST_POWER)
    return power - 1.0, power - (KURTOSIS[1] if rx.shape.dims == 2 else KURTOSIS[0])


@inline
def correction(rx: ReceiverData, re: Vector, im: Vector) -> tuple[Vector, Vector]:
    bend, (square, cube) = rx.state.detector.bend, _terms(rx, re, im)
    return square * bend.square + cube * (re * bend.cube[0] - im * bend.cube[1]), cube * (
        im * bend.cube[0] + re * bend.cube[1]
    )


@kernel
def explain(rx: ReceiverData, span: Span, scratch: Record) -> None:
    """Take the bend out of the lesson's errors."""
    error, filtered, straight = scratch.lesson.error, scratch.observed.filtered, scratch.trellis.straight
    for t in range(0, span.stop, LANES):
        re, im = 0.0 - load(error, t) - load(filtered, t), 0.0 - load(error, ROW + t) - load(filtered, ROW + t)
        store(straight, t, re)
        store(straight, ROW + t, im)
        re, im = correction(rx, re, im)
        store(error, t, load(error, t) - re)
        store(error, ROW + t, load(error, ROW + t) - im)


@kernel
def learn(rx: ReceiverData, span: Span, scratch: Record) -> None:
    """The terms are nearly orthogonal to each other and to the regression's, so each takes its own Newton step."""
    bend, lesson, straight = rx.state.detector.bend, scratch.lesson, scratch.trellis.straight
    rows = squares = cubes = along_square = along_re = along_im = full(0.0)
    for t in range(0, span.stop, LANES):
        weight = load(lesson.weight, t)
        re, im = where(weight > 0.0, load(straight, t), 0.0), where(weight > 0.0, load(straight, ROW + t), 0.0)
        miss_re, miss_im, (square, cube) = load(lesson.weighted, t), load(lesson.weighted, ROW + t), _terms(rx, re, im)
        rows, squares, cubes = (
            rows + weight,
            squares + weight * square * square,
            cubes + weight * cube * cube * (re * re + im * im),
        )
        along_square += miss_re * square
        along_re, along_im = (
            along_re + cube * (miss_re * re + miss_im * im),
            along_im + cube * (miss_im * re - miss_re * im),
        )
    keep = max(1 - RECENCY * total(rows) / (rx.newton.counts[0].weight + PRIOR), 0.0)
    bend.square_power = max(bend.square_power, 0.0) * keep + total(squares)
    bend.cube_power = max(bend.cube_power, 0.0) * keep + total(cubes)
    bend.square = clamp(bend.square + total(along_square) / (bend.square_power + PRIOR), -MOST_BEND, MOST_BEND)
    for part, along in enumerate((along_re, along_im)):
        bend.cube[part] = clamp(bend.cube[part] + total(along) / (bend.cube_power + PRIOR), -MOST_BEND, MOST_BEND)
