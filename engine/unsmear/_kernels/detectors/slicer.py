"""Symbol-by-symbol decisions, with or without feedback."""

import math

from unsmear._kernels import noise, prior, regression
from unsmear._kernels.detectors.draws import uniform
from unsmear._kernels.detectors.records import Reading
from unsmear._kernels.job import Span
from unsmear._kernels.posteriors import closeness
from unsmear._kernels.records import ReceiverData
from unsmear._kernels.regression import is_foreign, weighted_sum
from unsmear._kernels.sizes import BLOCK, PLANE, ROW
from unsmear._kernels.vector.jit import Record, inline, kernel
from unsmear._kernels.vector.maths import exp2, log2, look_up
from unsmear._kernels.vector.simd import LANES, Vector, any_lane, full, load, maximum, minimum, rint, store, where

# Within these, a decision is as good as its posterior's mean, and errors are nearly independent.
CLEAR_MARGIN = 3.0  # bits from a point to its boundary, where about 2% of values cross each one
STRONG_FEEDBACK = 0.33  # the chance that one error causes another
HYSTERESIS = 1.15  # each change of form is a trip to Python
BREADTH = 0.7  # bits by which a spoiled soft value favours its own point over the next
MOST_PROPAGATION = 0.6  # in longer bursts the soft values show the errors themselves
REVIEW = 256  # symbols between looks at that chance


@inline
def needs_table(rx: ReceiverData) -> bool:
    """Whether a Gaussian around each soft value is too simple an account."""
    margin = noise.precision(rx, regression.soft_noise(rx)) * rx.alphabet.spacing**2 / 4
    keenness = HYSTERESIS if rx.state.detector.weighs else 1.0
    errors = margin < CLEAR_MARGIN * keenness or rx.state.detector.propagation * keenness > STRONG_FEEDBACK
    return bool(errors or prior.is_skewed(rx) or rx.state.detector.with_tail > 0)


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
    best, symbol = full(-1e30, re), full(0.0, re)
    for m in range(alphabet.count):
        score = closeness(alphabet.points, m, re, im) + prior_weight * rx.log_prior[m]
        symbol, best = where(score > best, m, symbol), maximum(score, best)
    return (
        symbol,
        look_up(alphabet.points[0], alphabet.count, symbol),
        look_up(alphabet.points[1], alphabet.count, symbol),
    )


@kernel
def decide(rx: ReceiverData, span: Span, reading: Reading, scratch: Record) -> None:
    """With feedback a vector of symbols is decided again until nothing changes.

    Each pass settles at least one more, so this gives exactly the one-by-one result, usually in three or four passes.
    """
    shape, planes, filtered = rx.shape, scratch.planes, scratch.observed.filtered
    unbias, prior_weight = 1 / reading.gain, prior.is_skewed(rx) / noise.precision(rx, reading.noise)
    shift_re, shift_im = rx.state.source.mean[0] * (1 - unbias), rx.state.source.mean[1] * (1 - unbias)
    for t in range(span.start, span.stop, LANES):
        at, foreign = shape.symbols + t, is_foreign(rx, t, scratch)
        known_re, known_im = load(planes, at), load(planes, at + PLANE)
        re, im, symbol = load(filtered, t), load(filtered, ROW + t), full(-1.0)
        while True:
            earlier = symbol
            symbol, point_re, point_im = likeliest(rx, re * unbias + shift_re, im * unbias + shift_im, prior_weight)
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
        store(scratch.lesson.explained, t, symbol)
        store(scratch.lesson.error, t, point_re - re)
        store(scratch.lesson.error, ROW + t, point_im - im)


@inline
def _beyond(deviations: float) -> float:
    """A Gaussian's tail, by a logistic."""
    return 1 / (1 + math.exp(min(1.7 * deviations, 30.0)))


@kernel
def find_propagation(rx: ReceiverData, soft_noise: float) -> None:
    """The chance that a decision one point off pushes a later soft value over a boundary, unseen."""
    shape, parts = rx.shape, rx.shape.front_end.parts
    margin = rx.alphabet.spacing / math.sqrt(soft_noise / shape.dims)
    inner, spared = 1 - rx.alphabet.count ** (-1 / (1 + (rx.alphabet.grid_size[1] != 1))), 1.0
    seen = 0.0
    for i in range(shape.front, shape.size, parts):
        echo = math.sqrt(rx.weights[i] ** 2 + (parts - 1) * rx.weights[i + parts - 1] ** 2)
        if (echo - 0.5) * margin > -3:
            shown = _beyond(
                (0.5 - abs(echo - math.floor(echo + 0.5))) * margin / math.sqrt(2)
            )  # by landing near a boundary
            spared, seen = spared * (1 - inner * _beyond((0.5 - echo) * margin)), max(seen, shown * (echo > 0.5))
    rx.state.detector.propagation = min(1 - spared, MOST_PROPAGATION) - seen


@inline
def _spread_errors(rx: ReceiverData, t: int, count: int, sure: Vector, scratch: Record) -> None:
    """Mix the table's posteriors with the chance that a wrong decision, fed back, has moved each soft value."""
    detected, state, chances = scratch.detected, rx.state.detector, scratch.posteriors.lanes
    store(chances, 0, sure)
    for lane in range(count):
        spoiled = min(state.propagation * state.last_doubt, 0.9)
        state.last_doubt, chances[lane] = 1 - chances[lane] * (1 - spoiled), spoiled
    spoiled, re, im, mass = load(chances, 0), load(detected.soft, t), load(detected.soft, ROW + t), full(1e-30)
    breadth, nearest = BREADTH / rx.alphabet.spacing**2, full(0.0)
    for m in range(rx.alphabet.count):
        odds = exp2(maximum(closeness(rx.alphabet.points, m, re, im) * breadth, -90.0))
        store(scratch.posteriors.odds, m * LANES, odds)
        mass, nearest = mass + odds, maximum(odds, nearest)
    share = minimum(spoiled * mass / (mass - nearest + 1e-30), 0.999)
    for m in range(rx.alphabet.count):
        chance = exp2(load(detected.table, m * BLOCK + t)) * (1.0 - share)
        store(detected.table, m * BLOCK + t, log2(chance + load(scratch.posteriors.odds, m * LANES) * (share / mass)))


@kernel
def weigh(rx: ReceiverData, span: Span, reading: Reading, index: int, draws: bool, scratch: Record) -> None:
    """The table, with the prior and the noise's tail; and each posterior's mean, and a draw from it."""
    detected, points, size, odds = scratch.detected, rx.alphabet.points, rx.alphabet.count, scratch.posteriors.odds
    precision, tail, has_tail = noise.precision(rx, reading.noise), noise.tail_of(rx), rx.state.detector.with_tail > 0
    for t in range(span.start, span.stop, LANES):
        re, im, best, decided = load(detected.soft, t), load(detected.soft, ROW + t), full(-1e30), full(0.0)
        for m in range(size):
            cost = closeness(points, m, re, im) * -precision
            fit = rx.log_prior[m] - (noise.with_tail(cost, tail) if has_tail else cost)
            store(detected.table, m * BLOCK + t, fit)
            decided, best = where(fit > best, m, decided), maximum(fit, best)
        mass, mean_re, mean_im = full(0.0), full(0.0), full(0.0)
        for m in range(size):
            chance = exp2(load(detected.table, m * BLOCK + t) - best)
            mass, mean_re, mean_im = mass + chance, mean_re + chance * points[0, m], mean_im + chance * points[1, m]
            store(odds, m * LANES, mass)
        for lane in range(LANES):
            scratch.posteriors.lanes[lane] = uniform(index + t + lane)
        log_mass, bar, drawn = best + log2(mass), load(scratch.posteriors.lanes, 0) * mass, full(0.0)
        for m in range(size):
            drawn = where(load(odds, m * LANES) < bar, min(m + 1, size - 1), drawn)
            store(detected.table, m * BLOCK + t, load(detected.table, m * BLOCK + t) - log_mass)
        for d, mean in enumerate((mean_re, mean_im)):
            output = load(scratch.planes, rx.shape.symbols + d * PLANE + t) - load(detected.error, d * ROW + t)
            store(detected.error, d * ROW + t, mean / mass - output)
            store(detected.drawn_error, d * ROW + t, look_up(points[d], size, drawn if draws else decided) - output)
        store(detected.fit, t, load(detected.fit, t) + load(detected.residual, t) * precision + log_mass)
        if draws and not rx.shape.feedback:  # a draw must not be fed back
            store(detected.path, t, drawn)
        if rx.state.detector.propagation > STRONG_FEEDBACK * 0.75:
            _spread_errors(rx, t, min(span.stop - t, LANES), 1.0 / mass, scratch)
    decide_from_table(rx, span, scratch)


@kernel
def decide_from_table(rx: ReceiverData, span: Span, scratch: Record) -> None:
    for t in range(span.start, span.stop, LANES):
        best, decided = full(-1e30), full(0.0)
        for m in range(rx.alphabet.count):
            fit = load(scratch.detected.table, m * BLOCK + t)
            decided, best = where(fit > best, m, decided), maximum(fit, best)
        store(scratch.detected.decided, t, decided)
