"""What a step learns from: labels or its own posteriors, their errors, and the corrections that follow."""

import numpy as np

from unsmear._kernels import lock, noise, prior, regression, traffic
from unsmear._kernels.detectors import contract
from unsmear._kernels.detectors.records import Reading
from unsmear._kernels.job import ALWAYS, NEVER, Job, Span
from unsmear._kernels.loops import Slopes, has_timing, no_slopes
from unsmear._kernels.noise import Squares
from unsmear._kernels.records import ReceiverData
from unsmear._kernels.sizes import BLOCK, MAX_FEEDBACK, PLANE, ROW, Floats, Labels
from unsmear._kernels.vector.jit import Record, inline, kernel
from unsmear._kernels.vector.maths import clamp
from unsmear._kernels.vector.simd import (
    LANES,
    Vector,
    any_lane,
    full,
    lane_numbers,
    load,
    minimum,
    row_totals,
    store,
    total,
    where,
)
from unsmear.constellation import UNKNOWN

LMS_NOISE_MEMORY = 4096.0  # symbols
KNOWN_ROWS = 64.0  # before which no error is an outlier
MOST_SURPRISE = 16.0  # times the noise: what one error counts for when models are ranked
LASTING = 256.0  # symbols, after which loud noise is the usual
LEAST_INSIGHT = 0.1
LEAST_VARIETY = 0.05  # of the points' power: even one symbol repeated shows the loops something
BLUR_MEMORY = 2048.0  # symbols
NO_CHANCE = 9.0  # bits below the tail's entry

# The sums over the symbols that a span learns from. MISS and VALUE have two parts.
ROWS, ERROR, CORE_ROWS, CORE, TAIL_ROWS, TAIL, WEIGHT, PULL, HIDDEN, WHOLE_TURN, SEEN_TURN, POWER = range(12)
MISS, VALUE = 12, 14


@kernel
def choose_lesson(span: Span, taught: Labels, use_hints: bool, doubts_labels: bool, scratch: Record) -> bool:
    """The label, else a hint left in `taught`, else the detector's path. Returns whether it needs explaining."""
    differs = False
    for t in range(span.start, span.stop, LANES):
        inside, label = lane_numbers(0.0) < span.stop - t, load(scratch.observed.label, t)
        if doubts_labels:
            label = where(load(scratch.lesson.wrong, t) > 0.5, UNKNOWN, label)
        earlier = load(taught, MAX_FEEDBACK + span.at + t)
        told = where(label < UNKNOWN, label, earlier) if use_hints else label
        path = load(scratch.detected.path, t)
        symbol = where(inside, where(told < UNKNOWN, told, path), 0.0)
        store(scratch.lesson.symbol, t, symbol)
        store(scratch.lesson.told, t, where(told < UNKNOWN, 1.0, 0.0))
        store(taught, MAX_FEEDBACK + span.at + t, where(inside, symbol, earlier))
        differs |= any_lane(where(inside, where(symbol == load(scratch.lesson.explained, t), 0.0, 1.0), 0.0) > 0.0)
    return differs


@inline
def _pair(rows: Floats, at: int, gap: int, used: Vector) -> tuple[Vector, Vector]:
    return where(used > 0.0, load(rows, at), 0.0), where(used > 0.0, load(rows, at + gap), 0.0)


@inline
def _square(re: Vector, im: Vector) -> Vector:
    return re * re + im * im


@inline
def _add(terms: Floats, row: int, values: Vector) -> None:
    store(terms, row * LANES, load(terms, row * LANES) + values)


@inline
def _measure(
    rx: ReceiverData,
    span: Span,
    reading: Reading,
    own_weight: float,
    own_say: float,
    variance: float,
    tally: Record,
    scratch: Record,
) -> None:
    """Weigh each error by how likely it is the core's, under this `variance`, and leave it weighted in the lesson."""
    lesson, detected, tail = scratch.lesson, scratch.detected, noise.tail_of(rx)
    precision, cap, zero = noise.precision(rx, variance), MOST_SURPRISE * variance, full(0.0)
    is_skewed, terms = prior.is_skewed(rx) and not rx.shape.generative, scratch.lesson.terms
    for row in range(LANES):
        store(terms, row * LANES, zero)
    for t in range(span.start, span.start + BLOCK, LANES):
        if t >= span.stop:
            store(lesson.weight, t, zero)
            continue
        is_told, own = load(lesson.told, t) > 0.0, where(load(detected.weight, t) > 0.0, 1.0 * (own_weight > 0), 0.0)
        trust = where(lane_numbers(0.0) < span.stop - t, load(scratch.observed.trust, t), 0.0)
        used = where(trust > 0.5, where(is_told, 1.0, own), 0.0)
        re, im = _pair(lesson.error, t, ROW, used)
        drawn_re, drawn_im = re, im
        if reading.tabled:
            mean_re, mean_im = _pair(detected.error, t, ROW, used)
            if reading.soft:
                drawn_re, drawn_im = _pair(detected.drawn_error, t, ROW, used)
                drawn_re, drawn_im = where(is_told, re, drawn_re), where(is_told, im, drawn_im)
                re, im = where(is_told, re, mean_re), where(is_told, im, mean_im)
                at_re, at_im = _pair(scratch.observed.filtered, t, ROW, used)
                turn = mean_im * at_re - mean_re * at_im
                _add(terms, SEEN_TURN, turn * turn)
                _add(terms, WHOLE_TURN, _square(drawn_re, drawn_im) * _square(at_re, at_im) * 0.5)
            _add(terms, HIDDEN, minimum(_square(drawn_re - mean_re, drawn_im - mean_im), cap))
        elif any_lane(is_told):
            mean_re, mean_im = _pair(detected.error, t, ROW, used)
            _add(terms, HIDDEN, minimum(_square(re - mean_re, im - mean_im), cap))
        square = _square(drawn_re, drawn_im)
        cost, weight, say = square * precision, used * where(is_told, 1.0, own_weight), where(is_told, 1.0, own_say)
        core = used
        if any_lane(cost > tail.entry - NO_CHANCE):
            if rx.shape.detector.uneven:
                cost = where(used > 0.0, cost / load(lesson.spread, t), 0.0)
            if is_skewed:  # a rare symbol that the filter failed to show is no outlier
                at_re, at_im = _pair(scratch.observed.filtered, t, ROW, used)
                shown = _square(at_re - rx.state.source.mean[0], at_im - rx.state.source.mean[1])
                cost = where(4.0 * shown > square, cost, 0.0)
            chance = noise.tail_chance(cost, tail) * used
            weight, core = weight * noise.error_weight(cost, chance, tail), used - chance
            _add(terms, TAIL_ROWS, chance)
            _add(terms, TAIL, chance * square)
        re, im = re * weight, im * weight
        store(lesson.weighted, t, re)
        store(lesson.weighted, ROW + t, im)
        store(lesson.weight, t, weight)
        _add(terms, ROWS, used)
        _add(terms, CORE_ROWS, core * say)
        _add(terms, CORE, core * say * square)
        _add(terms, WEIGHT, weight)
        _add(terms, PULL, _square(re, im))
        _add(terms, MISS, re)
        _add(terms, MISS + 1, im)
        _add(terms, ERROR, minimum(square, cap))
        re, im = _pair(scratch.planes, rx.shape.symbols + t, PLANE, used)
        _add(terms, VALUE, re)
        _add(terms, VALUE + 1, im)
        _add(terms, POWER, _square(re, im))
        if any_lane(is_told):
            tally.told_rows += total(where(is_told, used, 0.0))
            tally.told_error += total(where(is_told, minimum(square, cap), 0.0))
    store(scratch.lesson.sums, 0, row_totals(terms, 0))


@inline
def _learn_noise(rx: ReceiverData, sums: Floats, hidden: float, loudness: float, tells: bool) -> None:
    """Unless the lesson `tells`, its outliers may be the detector's own."""
    state, shape = rx.state, rx.shape
    squares = Squares(sums[ROWS], sums[CORE_ROWS], sums[CORE], sums[TAIL_ROWS], sums[TAIL])
    weight = rx.newton.counts[0].weight if shape.newton else LMS_NOISE_MEMORY
    settled = state.noise.count > 0 or not shape.newton or weight * shape.dims >= 2 * shape.size
    if state.lock.loud > LASTING:
        state.noise.count, state.lock.loud, loudness = 0.0, 0.0, 1.0
    core = squares.core + hidden
    if loudness > 1:  # a burst must leave the usual noise much as it was
        core = min(core, 2 * state.noise.power * squares.core_rows)
    elif tells:
        noise.update_tail(state, squares)
    if squares.core_rows > LEAST_INSIGHT**2:
        noise.update(state.noise, core, squares.core_rows, weight, settled)


@inline
def _learn_blur(blur: Record, sums: Floats, soft: bool) -> None:
    keep = 1 - sums[ROWS] / BLUR_MEMORY
    blur.whole, blur.hidden = blur.whole * keep + sums[ERROR], blur.hidden * keep + sums[HIDDEN] + 1e-30
    if soft:
        blur.whole_turn = blur.whole_turn * keep + sums[WHOLE_TURN]
        blur.seen_turn = blur.seen_turn * keep + sums[SEEN_TURN]


@inline
def _learn_weights(rx: ReceiverData, span: Span, information: float, any_own: bool, scratch: Record) -> float:
    """Returns the share of an error that they have corrected."""
    sums = scratch.lesson.sums
    if rx.shape.newton:
        own_errors = traffic.error_rate(rx) * any_own
        absorbed = regression.newton_step(
            rx, max(sums[PULL], sums[ERROR]), sums[WEIGHT], information, own_errors, scratch
        )
    else:
        absorbed = regression.descend(rx, sums[PULL], information, scratch)
    rate, each = min(absorbed * sums[WEIGHT] / information, sums[ROWS] / (sums[ROWS] + KNOWN_ROWS)), 1 / sums[ROWS]
    prior.follow(rx.state.source, sums[VALUE] * each, sums[VALUE + 1] * each, sums[POWER] * each, rate)
    contract.learn(rx, span, scratch)
    return absorbed


@inline
def _baseline_slopes(rx: ReceiverData, sums: Floats) -> tuple[float, float]:
    re, im = np.float64(sums[MISS]), np.float64(sums[MISS + 1])
    if traffic.is_idle(rx) or prior.is_skewed(rx):
        # The filter shrinks each symbol towards their usual mean, which is no shift of the baseline.
        shrink = (1 - regression.gain(rx)) * sums[WEIGHT]
        re -= shrink * (sums[VALUE] / sums[ROWS] - rx.state.source.mean[0])
        im -= shrink * (sums[VALUE + 1] / sums[ROWS] - rx.state.source.mean[1])
    return re, im


@inline
def _variety(rx: ReceiverData, span: Span, scratch: Record) -> float:
    """Half the mean square of the steps between symbols, which are all that shows their timing."""
    squares, planes = full(0.0), scratch.planes
    for t in range(span.start, span.stop, LANES):
        at, times = rx.shape.symbols + t, lane_numbers(0.0) + t
        re, im = load(planes, at + 1) - load(planes, at), load(planes, at + PLANE + 1) - load(planes, at + PLANE)
        squares += where(times < span.stop - 1, _square(re, im), 0.0)
    return float(total(squares) + 2) / (2 * (span.stop - span.start)) + LEAST_VARIETY


@kernel
def learn(
    rx: ReceiverData,
    job: Job,
    span: Span,
    reading: Reading,
    loudness: float,
    known: int,
    tally: Record,
    scratch: Record,
) -> Slopes:
    """Learn from a span's lesson. `loudness` is its noise over the usual, and `known` counts the step's labels."""
    state, blur, sums, told_before = rx.state, rx.state.blur, scratch.lesson.sums, tally.told_rows
    variance = state.noise.power * loudness if job.learns and state.noise.count > KNOWN_ROWS else noise.MOST_NOISE
    # Own symbols tell less than labels, by the share of an error that is hidden in a posterior's variance. Its mean
    # is quieter by the same share, but a draw from it is not, and so must count for less.
    insight = clamp(1 - blur.hidden / (blur.whole + 1e-30), LEAST_INSIGHT, 1.0)
    own_weight = (1.0 if reading.soft else insight) if job.adapt == ALWAYS or not known else 0.0
    _measure(rx, span, reading, own_weight, insight if reading.teaches else insight**2, variance, tally, scratch)
    tally.rows += sums[ROWS]
    tally.squared_error += sums[ERROR]
    if not (job.learns and sums[WEIGHT] > LEAST_INSIGHT / 2 and lock.may_steer(rx)):
        return no_slopes()

    told_rows = tally.told_rows - told_before
    own_rows = sums[ROWS] - told_rows
    told_share = told_rows / (told_rows + own_weight * own_rows)
    worth = told_share + (1 - told_share) * insight
    turn_insight = clamp(blur.seen_turn / (blur.whole_turn + 1e-30), insight / 2, 1.0) if reading.soft else insight
    turn_insight *= (1 + turn_insight) / 2  # a young model takes its own flaws for insight
    information, absorbed = sums[WEIGHT] * worth, 0.0
    phase, timing, tone = regression.find_gradient(rx, span, scratch)
    if lock.may_learn(rx):
        if reading.precision:  # else nothing was predicted
            _learn_blur(blur, sums, reading.soft)
        # While every symbol is sure and as likely as any other, a sample of them will show a change.
        sampled = span.stop if reading.tabled or known else min(span.stop, LANES * (not job.first + span.at & BLOCK))
        prior.learn(rx, scratch.lesson.symbol, scratch.lesson.weight, span.start, sampled, worth)
        if not traffic.is_idle(rx):
            if job.adapt != NEVER and (told_rows > 0 or (job.adapt == ALWAYS and reading.teaches)):
                absorbed = _learn_weights(rx, span, information, own_rows > 0, scratch)
            hidden = 0.0 if reading.tabled else own_rows * insight * state.calibration.excess
            before = state.noise.power
            _learn_noise(rx, sums, hidden, loudness, reading.teaches or not own_rows)
            state.noise.unlearned += -absorbed * state.noise.unlearned if absorbed else state.noise.power - before
    re, im = _baseline_slopes(rx, sums)
    power = max(sums[POWER] / sums[ROWS], LEAST_VARIETY)
    variety = _variety(rx, span, scratch) if has_timing(rx.shape.front_end) else 1.0
    turning = sums[WEIGHT] * (told_share + (1 - told_share) * turn_insight) * power
    return Slopes(phase, timing, tone, re, im, information, turning, information * variety, absorbed)
