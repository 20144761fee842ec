"""What a step learns from: labels or its own decisions, their errors, and the corrections that follow."""

import math

from unsmear._kernels import lock, regression, traffic
from unsmear._kernels.calibration import error_rate
from unsmear._kernels.detectors import contract
from unsmear._kernels.job import ALWAYS, FROM_LABELS, Job, Span
from unsmear._kernels.lock import Errors
from unsmear._kernels.loops import Slopes
from unsmear._kernels.records import ReceiverData
from unsmear._kernels.sizes import BLOCK, MAX_FEEDBACK, ROW, Labels
from unsmear._kernels.vector.jit import Record, kernel
from unsmear._kernels.vector.simd import LANES, any_lane, full, lane_numbers, load, minimum, store, total, where
from unsmear.constellation import UNKNOWN

LMS_NOISE_MEMORY = 4096.0  # symbols


@kernel
def choose_lesson(span: Span, taught: Labels, use_hints: bool, scratch: Record) -> bool:
    """The label, else a hint left in `taught`, else the detector's path. Returns whether it is not the decisions."""
    differs = False
    for t in range(span.start, span.stop, LANES):
        inside, label = lane_numbers(0.0) < span.stop - t, load(scratch.observed.label, t)
        earlier = load(taught, MAX_FEEDBACK + span.at + t)
        told = where(label < UNKNOWN, label, earlier) if use_hints else label
        path = load(scratch.detected.path, t)
        symbol = where(inside, where(told < UNKNOWN, told, path), 0.0)
        store(scratch.lesson.symbol, t, symbol)
        store(scratch.lesson.told, t, where(told < UNKNOWN, 1.0, 0.0))
        store(taught, MAX_FEEDBACK + span.at + t, where(inside, symbol, earlier))
        changed = where(symbol == load(scratch.detected.decided, t), where(symbol == path, 0.0, 1.0), 1.0)
        differs |= any_lane(where(inside, changed, 0.0) > 0.0)
    return differs


@kernel
def _measure(rx: ReceiverData, span: Span, with_own: bool, scratch: Record) -> tuple[Errors, Errors]:
    """The told symbols' errors, then the others'. Sets the lesson's weights."""
    lesson, trust = scratch.lesson, scratch.observed.trust
    told_cap, own_cap = lock.MAX_EXCESS * lock.label_limit(rx), lock.MAX_EXCESS * lock.decision_limit(rx)
    told_rows = told_squared = told_capped = own_rows = own_squared = own_capped = full(0.0)
    for t in range(span.start, span.start + BLOCK, LANES):
        weight = full(0.0)
        if t < span.stop:
            usable = where(where(lane_numbers(0.0) < span.stop - t, load(trust, t), 0.0) > 0.5, 1.0, 0.0)
            re, im = load(lesson.error, t), load(lesson.error, ROW + t)
            square, told = where(usable > 0.0, re * re + im * im, 0.0), usable * load(lesson.told, t)
            own = usable - told
            told_rows, told_squared = told_rows + told, told_squared + told * square
            own_rows, own_squared = own_rows + own, own_squared + own * square
            told_capped += told * minimum(square, told_cap)
            own_capped += own * minimum(square, own_cap)
            weight = usable if with_own else told
        store(lesson.weight, t, weight)
    return (
        Errors(total(told_rows), total(told_squared), total(told_capped)),
        Errors(total(own_rows), total(own_squared), total(own_capped)),
    )


@kernel
def learn(
    rx: ReceiverData, job: Job, span: Span, known: int, slopes: Slopes, tally: Record, scratch: Record
) -> tuple[float, Slopes]:
    """Weigh the errors for lock, then learn from them.

    Returns the typical squared error of the model's decisions, and the step's `slopes` with this span's added.
    """
    shape, noise, excess = rx.shape, rx.state.noise, rx.state.calibration.excess
    trusted = contract.trusts_itself(rx, error_rate(rx))
    with_own = (trusted and job.adapt == ALWAYS) or not known
    told, own = _measure(rx, span, with_own, scratch)
    rows, squared_error = told.rows + with_own * own.rows, told.squared + with_own * own.squared
    tally.rows += rows
    tally.squared_error += squared_error
    tally.told_rows += told.rows
    tally.told_error += told.squared
    if not job.learns or not rows:
        return 0.0, slopes
    own_error, faded = own.capped / max(own.rows, 1.0) + excess, False
    if job.judges:
        most_usual = regression.symbol_power(rx) if shape.generative else math.inf  # a channel model knows of its fades
        believable, faded, quiet = lock.weigh(rx, span, told, own, with_own, most_usual, scratch)
        if not believable:
            return math.inf if quiet else float(own_error), slopes

    phase, timing = regression.find_gradient(rx, span, scratch)
    absorbed = slopes.absorbed
    if (told.rows or trusted) and not (faded or traffic.is_idle(rx)):
        if job.adapt == ALWAYS or (job.adapt == FROM_LABELS and told.rows):
            if shape.newton:
                absorbed = regression.newton_step(rx, rows, 0.0 if told.rows == rows else error_rate(rx), scratch)
            else:
                absorbed = min(absorbed + regression.descend(rx, squared_error, rows, scratch), 1.0)
            contract.learn(rx, span, scratch)
        weight = rx.newton.counts[0].weight if shape.newton else LMS_NOISE_MEMORY
        settled = noise.count > 0 or not shape.newton or weight * shape.dims >= 2 * shape.size
        regression.update_noise(noise, squared_error + with_own * own.rows * excess, rows, weight, settled)
        if told.rows:
            rx.state.lock.proven_noise = noise.power
    return float(own_error), Slopes(slopes.phase + phase, slopes.timing + timing, slopes.rows + rows, absorbed)
