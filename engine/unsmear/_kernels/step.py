"""The loop that every model runs in: observe, detect, publish, learn and assess, a step at a time."""

import numpy as np
from numpy.typing import NDArray

from unsmear._frontend import chain, mixer, tone
from unsmear._kernels import calibration, channels, learning, lock, loops, regression, smoother, startle, traffic
from unsmear._kernels.detectors import contract
from unsmear._kernels.detectors.records import Licence, Reading
from unsmear._kernels.job import ALWAYS, DONE, FORM_CHANGED, NEVER, STREAK_ENDED, TABLE, Job, Outputs, Span
from unsmear._kernels.publish import publish
from unsmear._kernels.records import RECEIVER_TYPE, ReceiverData
from unsmear._kernels.sizes import BLOCK, MAX_FEEDBACK, PLANE, ROW, Labels
from unsmear._kernels.vector.handle import handles
from unsmear._kernels.vector.jit import Boxed, Record, entry, inline
from unsmear._kernels.vector.simd import LANES, load, store
from unsmear.constellation import UNKNOWN

WANDER_BUDGET = 0.08  # of the noise: how far the timing or the baseline may wander within a step
BASELINE_HASTE = 2.0  # it has no rate, so it lags more than the carrier
WARY_STEP = 16  # symbols: what seems loud noise may be a carrier that has stepped
MOST_RETAKES = 2  # of one step
SHORT_STEP = 32  # symbols; a step this short looks half as far ahead, or a detector would do little else

_write_handle, _read_handle = handles(RECEIVER_TYPE)


@inline
def _smooths(rx: ReceiverData) -> bool:
    return smoother.can_run(rx.shape) and rx.state.noise.count > 0 and smoother.calm_symbols(rx) < BLOCK / 2


@inline
def _pace(rx: ReceiverData) -> int:
    """Symbols in a step: fewer while the weights or the loops move fast."""
    shape, state = rx.shape, rx.state
    longest = float(BLOCK)
    if shape.newton:
        longest = max(rx.newton.counts[0].weight / 3, 8.0)
    if loops.has_carrier(shape.front_end) and not _smooths(rx):
        longest = min(longest, smoother.calm_symbols(rx))
    if loops.has_carrier(shape.front_end) and state.lock.loud:
        longest = min(longest, WARY_STEP)
    if loops.has_timing(shape.front_end):
        longest = min(longest, WANDER_BUDGET * state.noise.power / (loops.TIMING_CURVATURE * state.sync.timing.wander))
    wander = state.sync.baseline.re.wander + state.sync.baseline.im.wander
    longest = min(longest, WANDER_BUDGET * max(state.noise.power, shape.cell / 8) / (BASELINE_HASTE * wander + 1e-30))
    pace = 4
    while pace < BLOCK and 2 * pace <= longest:
        pace *= 2
    return pace


@inline
def _all_told(labels: Labels, taught: Labels, at: int, count: int) -> bool:
    told = True
    for t in range(at, at + count):
        told &= labels[t] != UNKNOWN or taught[MAX_FEEDBACK + t] != UNKNOWN
    return told


@inline
def _observe(
    rx: ReceiverData, job: Job, raw: NDArray[np.float64], labels: Labels, taught: Labels, step: Span, scratch: Record
) -> bool:
    """Lay out a step's samples, labels and past symbols. Returns whether any sample is missing."""
    at, smooths = step.at, _smooths(rx)
    count = step.stop + max(step.lag, min(smoother.LAG, job.limit - at - step.stop) * smooths)
    any_missing = chain.fill_planes(raw, job.base, count, rx.shape.front_end, rx.state.sync, rx.interpolator, scratch)
    if rx.shape.tone >= 0:
        tone.apply(count, rx.shape.front_end, rx.state.sync, scratch.planes)
    regression.multiply_samples(rx, count, scratch)
    regression.weigh_gaps(rx, count, any_missing, scratch)
    for t in range(0, count, LANES):
        store(scratch.observed.label, t, load(labels, at + t))
    store(scratch.observed.earlier, 0, load(taught, MAX_FEEDBACK + at - LANES))
    for t in range(-rx.shape.feedback, 0):
        regression.place_symbol(rx, taught[MAX_FEEDBACK + at + t], t, scratch)
    if smooths:
        regression.filter_samples(rx, 0, count, scratch)
        smoother.tell(labels, taught, at, count, not job.scores, scratch)
        smoother.run(rx, step.stop, count, scratch)
        mixer.refine(count, rx.shape.front_end, scratch.smoother.turns, scratch.planes)
        regression.multiply_samples(rx, count, scratch)
    else:
        rx.state.sync.fine.value = rx.state.sync.fine.doubt = rx.state.sync.fine.mean = 0.0
    return any_missing


@inline
def _licence(rx: ReceiverData, job: Job) -> Licence:
    from_labels = job.learns and job.adapt != NEVER and lock.labels_agree(rx) and not traffic.is_idle(rx)
    from_decisions = from_labels and job.adapt == ALWAYS and lock.samples_agree(rx)
    return Licence(job.learns, from_labels, from_decisions, lock.label_noise(rx))


@entry
def make_handle(rx: ReceiverData, handle: NDArray[np.uint64]) -> None:
    _write_handle(handle, rx)


@entry
def advance(
    handle: NDArray[np.uint64],
    job: Job,
    raw: NDArray[np.float64],
    labels: Labels,
    taught: Labels,
    out: Outputs,
    tallies: Boxed,
    memory: Boxed,
) -> tuple[int, int]:
    """Decide up to `job.length` symbols. Returns how many, and why it stopped.

    `labels` starts at the first symbol and `taught` MAX_FEEDBACK before it; both run on for 2 · BLOCK past the last.
    """
    rx, tally, scratch = _read_handle(handle), tallies[0], memory[0]
    shape, state, front_end = rx.shape, rx.state, rx.shape.front_end
    arrived = job.base + len(raw) // (front_end.channels * front_end.parts)
    # Lanes beyond a step are only multiplied by zero, which another model's NaN would survive.
    for t in range(0, ROW, LANES):
        store(scratch.planes, shape.symbols + t, 0.0)
        store(scratch.planes, shape.symbols + PLANE + t, 0.0)
    at = retakes = 0
    while at < job.length:
        left_in_grid = shape.grid - (job.first + at & shape.grid - 1)
        if job.wait and (at == 0 or left_in_grid == shape.grid):
            needed = min(left_in_grid, job.limit - at) + shape.reach
            if not state.sync.position + needed * front_end.period * (1 + max(state.sync.timing.rate, 0.0)) <= arrived:
                break
        if state.traffic.streak >= job.pause_streak and labels[at] == UNKNOWN:
            return at, STREAK_ENDED
        if contract.prepare(rx, job.scores and not job.judges) != (len(out.values) > TABLE) and len(out.symbols):
            return at, FORM_CHANGED
        loops.mark(state, job.first + at)
        wanted = min(_pace(rx), left_in_grid, job.length - at)
        count, known = traffic.count_labels(state.traffic, labels, at, wanted)
        predicts = job.scores or not _all_told(labels, taught, at, count)
        lag = min(shape.detector.look_ahead >> (count <= SHORT_STEP), job.limit - at - count) if predicts else 0
        any_missing = _observe(rx, job, raw, labels, taught, Span(at, 0, count, lag), scratch)

        slopes, start, loudness = loops.no_slopes(), 0, 1.0
        while start < count:
            span = Span(at, start, min(start + shape.update_every, count), lag)
            if rx.foreign.shape[1]:
                for t in range(start, span.stop + lag):
                    regression.place_symbol(rx, labels[at + t], t, scratch)
            regression.filter_samples(rx, start, span.stop + lag, scratch)
            reading = Reading(0.0, 1.0, 1.0, 1.0, True, False, True)
            if predicts:
                reading = contract.detect(rx, span, job.first + at, _licence(rx, job), scratch)
                may_retake = job.learns and retakes < MOST_RETAKES and not (known or start)
                if may_retake and startle.is_startled(rx, span.stop, scratch):
                    break
                evidence, loudness = lock.weigh_samples(rx, span, reading, job.judges, scratch)
                tally.evidence += evidence
                sharpness = calibration.sharpness(rx) * reading.precision
                if len(out.symbols):
                    publish(rx, span, reading, sharpness, out, scratch)
                thorough = known > 0 or not job.judges
                share = 1 if thorough else calibration.sampled_share(rx, job.first + at)
                if job.scores and share:
                    calibration.assess(rx, span, reading, sharpness, thorough, share, tally, scratch)
            if learning.choose_lesson(span, taught, not job.scores, job.scores and known > 0, scratch) or not predicts:
                contract.explain(rx, scratch.lesson.symbol, span, scratch)
            if job.judges and known:
                lock.weigh_labels(rx, span, scratch)
            if not job.learns and shape.feedback and taught[MAX_FEEDBACK + at - 1] == UNKNOWN:
                scratch.observed.trust[0] = 0  # its error is mostly the unknown symbol's echo
            told = known if predicts else count
            if told == count and job.learns and traffic.is_idle(rx):
                traffic.wake(rx, taught, at + start, at + span.stop)
            slopes = loops.joined(slopes, learning.learn(rx, job, span, reading, loudness, told, tally, scratch))
            start = span.stop
        if not start:  # take the step again, with more care
            contract.restart(state)
            retakes += 1
            continue
        if job.scores and known and lock.labels_agree(rx):
            contract.learn_from_labels(rx, count, scratch)
        if not predicts or state.traffic.streak >= traffic.SHORTEST_STREAK:
            contract.restart(state)
        is_telling = known or state.traffic.idle > 0 or count < BLOCK or job.first + at & BLOCK
        if job.learns and is_telling and not any_missing:
            traffic.watch(rx, taught, at, count, known == count)
        if job.learns and job.steers:
            loops.steer(rx, count, slopes, loudness, regression.symbol_power(rx) - min(1 - regression.gain(rx), 0.5))
            if (
                front_end.channels > 1
                and loops.has_carrier(front_end)
                and slopes.rows
                and state.sync.skews[0].carrier.wander
            ):
                channels.steer(rx, count, slopes.rows, scratch)
        loops.coast(front_end, state.sync, count)
        at, retakes = at + count, 0
        why = lock.verdict(rx, count, count < wanted)
        if job.judges and why != DONE:
            return at, why
    return at, DONE
