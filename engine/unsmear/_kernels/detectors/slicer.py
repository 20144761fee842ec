"""Symbol-by-symbol decisions, with or without feedback."""

from unsmear._kernels.job import Span
from unsmear._kernels.posteriors import closeness
from unsmear._kernels.records import ReceiverData
from unsmear._kernels.regression import is_foreign, weighted_sum
from unsmear._kernels.sizes import BLOCK, PLANE, ROW
from unsmear._kernels.vector.jit import Record, inline, kernel
from unsmear._kernels.vector.maths import look_up
from unsmear._kernels.vector.simd import (
    LANES,
    Vector,
    absolute,
    any_lane,
    full,
    load,
    maximum,
    minimum,
    rint,
    store,
    where,
)

MAX_SHRINKAGE = 0.9


@inline
def filter_gain(noise: float) -> float:
    """A least-squares filter shrinks its output by its own mean squared error."""
    return 1 - min(noise, MAX_SHRINKAGE)


@inline
def has_prior(rx: ReceiverData) -> bool:
    skew = full(0.0)
    for m in range(0, rx.alphabet.count, LANES):
        skew += absolute(load(rx.log_prior, m))
    return bool(any_lane(skew > 0.0))


@inline
def _nearest_rank(alphabet: Record, axis: int, values: Vector) -> Vector:
    rank = rint((values - alphabet.grid_corner[axis]) * (1 / alphabet.grid_step[axis]))
    return minimum(maximum(rank, 0.0), alphabet.grid_size[axis] - 1)


@inline
def likeliest(rx: ReceiverData, re: Vector, im: Vector, prior_weight: float) -> tuple[Vector, Vector, Vector]:
    """The best point's symbol, real part and imaginary part. A bit of prior is worth `prior_weight` of distance²."""
    alphabet = rx.alphabet
    if alphabet.is_grid and not prior_weight:
        column, row = _nearest_rank(alphabet, 0, re), _nearest_rank(alphabet, 1, im)
        return (
            look_up(alphabet.grid_symbols, alphabet.count, column * alphabet.grid_size[1] + row),
            alphabet.grid_corner[0] + column * alphabet.grid_step[0],
            alphabet.grid_corner[1] + row * alphabet.grid_step[1],
        )
    best, symbol = full(-1e30), full(0.0)
    for m in range(alphabet.count):
        score = closeness(alphabet.points, m, re, im) + prior_weight * rx.log_prior[m]
        symbol, best = where(score > best, m, symbol), maximum(score, best)
    return (
        symbol,
        look_up(alphabet.points[0], alphabet.count, symbol),
        look_up(alphabet.points[1], alphabet.count, symbol),
    )


@kernel
def detect(rx: ReceiverData, span: Span, precision: float, skewed: bool, scratch: Record) -> None:
    """With feedback a vector of symbols is decided again until nothing changes.

    Each pass settles at least one more, so this gives exactly the one-by-one result, usually in three or four passes.
    """
    shape, planes, filtered = rx.shape, scratch.planes, scratch.observed.filtered
    unbias, prior_weight = 1 / filter_gain(rx.state.noise.power), skewed / precision
    for t in range(span.start, span.stop, LANES):
        at, foreign = shape.symbols + t, is_foreign(rx, t, scratch)
        known_re, known_im = load(planes, at), load(planes, at + PLANE)
        re, im, symbol = load(filtered, t), load(filtered, ROW + t), full(-1.0)
        while True:
            earlier = symbol
            symbol, point_re, point_im = likeliest(rx, re * unbias, im * unbias, prior_weight)
            point_re, point_im = where(foreign, known_re, point_re), where(foreign, known_im, point_im)
            store(planes, at, point_re)
            store(planes, at + PLANE, point_im)
            first_pass = any_lane(earlier < 0.0)
            if not shape.feedback or not (first_pass or any_lane(where(symbol == earlier, 0.0, 1.0) > 0.0)):
                break
            echo_re, echo_im = weighted_sum(rx, shape.front, shape.size, t, full(0.0), scratch)
            re, im = load(filtered, t) + echo_re, load(filtered, ROW + t) + echo_im
        store(scratch.detected.decided, t, symbol)
        store(scratch.detected.path, t, symbol)
        store(scratch.lesson.error, t, point_re - re)
        store(scratch.lesson.error, ROW + t, point_im - im)


@kernel
def add_prior(rx: ReceiverData, span: Span, precision: float, scratch: Record) -> None:
    """Make a table of the soft values, if there is none, add the prior to it, and decide again."""
    detected = scratch.detected
    for t in range(span.start, span.stop, LANES):
        re, im, best, decided = load(detected.soft, t), load(detected.soft, ROW + t), full(-1e30), full(0.0)
        for m in range(rx.alphabet.count):
            at = m * BLOCK + t
            fit = (
                load(detected.table, at)
                if rx.shape.detector.tabled
                else closeness(rx.alphabet.points, m, re, im) * precision
            )
            fit += rx.log_prior[m]
            store(detected.table, at, fit)
            decided, best = where(fit > best, m, decided), maximum(fit, best)
        store(detected.decided, t, decided)
