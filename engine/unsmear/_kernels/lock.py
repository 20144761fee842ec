"""What counts as lock: the samples, and any labels, are likelier with the signal in them than without.

Evidence is in bits. Doubt adds up the evidence against the signal, and never falls below zero, so under a true model
it passes h about once in 2ʰ tries.
"""

import math

from unsmear._kernels import noise, prior
from unsmear._kernels.detectors.records import Reading
from unsmear._kernels.job import DECISIONS_FAIL, DONE, LABELS_DISAGREE, SIGNAL_GONE, STAYS_LOUD, Span
from unsmear._kernels.loops import MAX_CLOCK_ERROR
from unsmear._kernels.records import ReceiverData
from unsmear._kernels.regression import symbol_power
from unsmear._kernels.sizes import BLOCK, PLANE, ROW
from unsmear._kernels.traffic import error_rate
from unsmear._kernels.vector.jit import Record, inline, kernel
from unsmear._kernels.vector.maths import LOG2E, clamp, log2, look_up
from unsmear._kernels.vector.simd import (
    LANES,
    any_lane,
    full,
    lane_numbers,
    load,
    maximum,
    minimum,
    row_totals,
    store,
    total,
    where,
)
from unsmear.constellation import UNKNOWN

# Gaining lock.
USELESS_NOISE = 0.85  # of the symbols' power: labels that fit worse are not these samples'
OPEN_EYE = 0.85  # of a cell: the most squared error at which a blind start is worth a trial
CONFIRMING_CELLS = 1.6  # the most at which a few labels confirm a known model
AS_BEFORE, HARMLESS = 2.0, 0.2  # times the old noise, or cells: an error within either needs no rival

SURE = 28.0  # bits that gain lock, or end it
MOST_DOUBT = 1.5 * SURE  # so that a signal that returns is soon believed
LABELS_SURE, WORST_LABEL = 24.0, 8.0  # bits; one wrong label is no loss of lock
WORST_SYMBOL = 12.0  # bits, and nor is one spike
NEW_LEVEL = 8.0  # bits: the price of fitting the power of a stretch, whether of noise alone or of noise on the signal
LEEWAY = 0.4  # bits for each error: a blurred signal is so like noise that any flaw in its model would end lock
USUAL = 1.5  # a ratio of powers that chance often gives over a step
LONG_BURST = 160  # symbols of loud noise, after which it is asked whether the carrier has stepped
SHORTEST_GAP = 32.0  # symbols between open-ended bursts
LONGEST_GAP = 256.0  # symbols that the receiver coasts through
STRETCHES = BLOCK // LANES
FIT, POWER, FILTERED, RESIDUAL = (STRETCHES * row for row in range(4))


def is_as_before(rx: ReceiverData, error: float) -> bool:
    usual = rx.state["noise"]["power"] + rx.state["tail"]["power"]
    return bool(error < max(AS_BEFORE * usual, HARMLESS * rx.shape["cell"]))


def is_wavering(rx: ReceiverData) -> bool:
    """Whether the signal may just have ended."""
    return bool(rx.state["lock"]["doubt"] > SURE / 2 or rx.state["lock"]["absent"])


def is_absent(rx: ReceiverData) -> bool:
    """Whether it is coasting, with flat results."""
    return bool(rx.state["lock"]["doubt"] > SURE)


def clear_doubts(rx: ReceiverData) -> None:
    rx.state["lock"] = 0


@inline
def label_noise(rx: ReceiverData) -> float:
    """The error that labels may show without complaint."""
    return float(max(rx.state.noise.power, HARMLESS * rx.shape.cell))


@inline
def labels_agree(rx: ReceiverData) -> bool:
    return bool(rx.state.lock.label_doubt < WORST_LABEL / 2)


@inline
def samples_agree(rx: ReceiverData) -> bool:
    return bool(rx.state.lock.doubt == 0 and rx.state.lock.loud == 0)


@inline
def may_steer(rx: ReceiverData) -> bool:
    return bool(rx.state.lock.doubt < SURE and rx.state.lock.label_doubt < LABELS_SURE)


@inline
def may_learn(rx: ReceiverData) -> bool:
    """What argues against lock teaches nothing, so the model is whole when the signal returns."""
    return bool(rx.state.lock.doubt < SURE / 2 and rx.state.lock.label_doubt < LABELS_SURE / 2)


@inline
def _sum_stretches(span: Span, gain: float, floor: float, scratch: Record) -> bool:
    """Each stretch's sums, then their logarithms, and its rows. Returns whether the rows are all whole."""
    detected, observed, work, whole = scratch.detected, scratch.observed, scratch.lock, True
    for stretch in range(STRETCHES):
        t, fit, power, filtered, residual = span.start + stretch * LANES, full(0.0), full(0.0), full(0.0), full(0.0)
        if t < span.stop:
            inside = where(lane_numbers(0.0) < span.stop - t, load(detected.weight, t), 0.0)
            usable = where(inside > 0.0, load(observed.trust, t), 0.0) > 0.5
            re, im = load(observed.filtered, t), load(observed.filtered, ROW + t)
            fit = where(usable, maximum(load(detected.fit, t), floor), 0.0)
            power, residual = (
                where(usable, load(detected.power, t), 0.0),
                where(usable, load(detected.residual, t), 0.0),
            )
            filtered = where(usable, (re * re + im * im) * (1 / (gain * gain)), 0.0)
            work.rows[stretch] = LANES
            if any_lane(where(usable, 0.0, 1.0) > 0.0):
                work.rows[stretch], whole = total(where(usable, 1.0, 0.0)), False
        store(work.terms, (FIT + stretch) * LANES, fit)
        store(work.terms, (POWER + stretch) * LANES, power)
        store(work.terms, (FILTERED + stretch) * LANES, filtered)
        store(work.terms, (RESIDUAL + stretch) * LANES, residual)
    sums = row_totals(work.terms, 0)
    store(work.sums, 0, sums)
    store(work.logs, 0, log2(maximum(sums * (1 / LANES), noise.LEAST_NOISE)))
    return whole


@inline
def _plain_evidence(span: Span, reading: Reading, half: float, log_power: float, scratch: Record) -> float:
    """Of a span as a whole, or nothing if its levels are unusual enough to need a closer look."""
    detected, rows = scratch.detected, span.stop - span.start
    fit, power, residual, lightest = full(0.0), full(0.0), full(0.0), full(1.0)
    for t in range(span.start, span.stop, LANES):
        fit, power, residual = (
            fit + load(detected.fit, t),
            power + load(detected.power, t),
            residual + load(detected.residual, t),
        )
        lightest = minimum(load(detected.weight, t), lightest)
    level = total(power) / (rows * reading.power)
    if (
        rows % LANES
        or any_lane(lightest < 1.0)
        or not (total(residual) < USUAL * rows * reading.noise and level * USUAL > 1)
    ):
        return 0.0
    return float(total(fit) + half * rows * (log_power + LOG2E * level))


@inline
def _prior_fit(rx: ReceiverData, t: int, stop: int, scratch: Record) -> float:
    odds = look_up(rx.log_prior, rx.alphabet.count, load(scratch.detected.decided, t))
    return float(total(where(lane_numbers(0.0) < stop - t, odds, 0.0)))


@kernel
def _new_traffic_gain(rx: ReceiverData, t: int, stop: int, scratch: Record) -> float:
    """Bits that a stretch gains under a prior of its own: uniform, shaped, or mostly one symbol."""
    alphabet, rows, decided = rx.alphabet, min(stop - t, LANES), load(scratch.detected.decided, t)
    inside, most, common = lane_numbers(0.0) < rows, 0.0, 0
    for lane in range(min(rows, 3)):
        same = total(where(where(inside, decided, -1.0) == scratch.detected.decided[t + lane], 1.0, 0.0))
        most, common = max(most, same), int(scratch.detected.decided[t + lane]) if same > most else common
    share, bits, axes = (most + 0.5) / (rows + 1), alphabet.log_count, 1 + (alphabet.grid_size[1] != 1)
    repeated = most * (bits + math.log2(share)) + (rows - most) * math.log2(1 - share) - bits
    if alphabet.points[0, common] ** 2 + alphabet.points[1, common] ** 2 < alphabet.spacing**2 / 16:
        repeated -= NEW_LEVEL  # a point at zero looks like no signal, which is the likelier
    re, im = look_up(alphabet.points[0], alphabet.count, decided), look_up(alphabet.points[1], alphabet.count, decided)
    power = total(where(inside, re * re + im * im, 0.0)) / rows + 1e-9
    shaped = rows * min(-axes / 2 * math.log2(power), bits - axes)
    price = NEW_LEVEL / (8 if rx.state.lock.doubt else 2)
    return max(max(repeated, shaped, 0.0) - _prior_fit(rx, t, stop, scratch) - price, 0.0)


@kernel
def _loudness(rx: ReceiverData, t: int, stop: int, rows: float, usual: float, scratch: Record) -> float:
    """A loud stretch's noise over the usual. Decisions hide more of it, the nearer it comes to filling their cells."""
    spacing = rx.alphabet.spacing**2
    residuals = where(lane_numbers(0.0) < stop - t, minimum(load(scratch.detected.residual, t), spacing), 0.0)
    seen = total(residuals) / rows
    return max(seen / max(1 - (seen / (spacing * rx.shape.dims / 10)) ** 3, 0.25) / usual, 1.0)


@kernel
def weigh_samples(rx: ReceiverData, span: Span, reading: Reading, judges: bool, scratch: Record) -> tuple[float, float]:
    """Weigh three accounts of each stretch: the model's, the signal under louder noise, and noise alone.

    The posteriors' weights follow: less under loud noise, and none without the signal. Returns the evidence for the
    signal, and the noise of the loudest stretch over the usual.
    """
    lock, work, half = rx.state.lock, scratch.lock, rx.shape.dims / 2
    log_power, log_count = math.log2(reading.power), rx.alphabet.log_count
    if judges and not (lock.doubt or lock.loud or lock.absent):
        evidence = _plain_evidence(span, reading, half, log_power, scratch)
        if evidence > NEW_LEVEL:
            return evidence, 1.0
    whole = _sum_stretches(span, reading.gain, -half * log_power - WORST_SYMBOL, scratch)
    evidence, loudest, stale, leeway = 0.0, 1.0, 0.0, LEEWAY * error_rate(rx) * judges
    for stretch in range((span.stop - span.start + LANES - 1) // LANES):
        t, rows, loudness = span.start + stretch * LANES, float(work.rows[stretch]), 1.0
        if rows:
            # The best fit of a Gaussian to values whose mean square is 2ˢ is −half · (s + log2 e) each.
            fitted = LOG2E if whole else LOG2E + math.log2(LANES / rows)
            expected = -half * (rows * log_power + LOG2E * work.sums[POWER + stretch] / reading.power)
            quietest = min(work.logs[POWER + stretch], work.logs[FILTERED + stretch])
            alone = max(expected, -half * rows * (quietest + fitted) - NEW_LEVEL / (1 + (lock.doubt > 0)))
            louder = -rows * (half * (work.logs[RESIDUAL + stretch] + fitted) + log_count)
            louder -= NEW_LEVEL / 2 if lock.loud else NEW_LEVEL
            usual = work.sums[FIT + stretch]
            if usual < max(alone, louder):
                usual += _new_traffic_gain(rx, t, span.stop, scratch)
                stale += min(_prior_fit(rx, t, span.stop, scratch), 0.0)
            if louder > usual and work.sums[RESIDUAL + stretch] > rows * reading.noise:
                loudness = _loudness(rx, t, span.stop, rows, reading.noise, scratch)
            gained = max(usual, louder) - alone + rows * leeway
            evidence, loudest = evidence + gained, max(loudest, loudness)
            lock.doubt = clamp(lock.doubt - gained, 0.0, MOST_DOUBT) if judges else 0.0
            lock.loud = lock.loud + rows if loudness > 1 else 0.0
        absent = lock.doubt > SURE
        if lock.absent < _longest_absence(rx):
            lock.absent = max(lock.absent + min(span.stop - t, LANES) * (1 if absent or not rows else -1), 0.0)
        if absent or loudness > 1:
            store(scratch.detected.weight, t, load(scratch.detected.weight, t) * (0.0 if absent else 1 / loudness))
    if judges and stale < -NEW_LEVEL and lock.doubt > SURE / 2:
        prior.forget(rx)  # doubt would keep it from ever learning better
    return evidence, loudest


@kernel
def weigh_labels(rx: ReceiverData, span: Span, scratch: Record) -> None:
    """Weigh the labels' errors against labels that have nothing to do with the samples, or four times the noise."""
    lock, lesson, source, half = rx.state.lock, scratch.lesson, rx.state.source, rx.shape.dims / 2
    variance, unrelated = label_noise(rx), prior.variance(source)
    if rx.shape.generative:
        unrelated = unrelated * symbol_power(rx) + variance
    tail, odds = noise.tail_of(rx), half * math.log2(unrelated / variance)
    doubts, stray = scratch.lock.terms, min(-math.log2(max(rx.state.calibration.wrong_labels, 1e-9)), WORST_LABEL)
    for t in range(span.start, span.stop, LANES):
        re, im = load(lesson.error, t), load(lesson.error, ROW + t)
        cost = noise.with_tail((re * re + im * im) * noise.precision(rx, variance), tail)
        if rx.shape.generative:
            re, im = load(scratch.observed.filtered, t), load(scratch.observed.filtered, ROW + t)
        else:
            re = load(scratch.planes, rx.shape.symbols + t) - source.mean[0]
            im = load(scratch.planes, rx.shape.symbols + PLANE + t) - source.mean[1]
        doubt = minimum(cost - odds - (re * re + im * im) * noise.precision(rx, unrelated), WORST_LABEL)
        overruled = load(lesson.wrong, t) > 0.5
        store(doubts, 0, where(overruled, stray, doubt))
        store(doubts, LANES, where(overruled, 0.0, minimum(cost * 0.75 - 2 * half, WORST_LABEL / 2)))
        for lane in range(min(span.stop - t, LANES)):
            if scratch.observed.label[t + lane] < UNKNOWN and scratch.observed.trust[t + lane] > 0.5:
                lock.label_doubt = clamp(lock.label_doubt + doubts[lane], 0.0, 4 * LABELS_SURE)
                lock.strain = clamp(lock.strain + doubts[LANES + lane], 0.0, 4 * LABELS_SURE)
                if lock.label_doubt == 0:
                    lock.doubt = max(lock.doubt + doubts[lane], 0.0)


@inline
def _longest_absence(rx: ReceiverData) -> float:
    """Coasting keeps a rotation that labels settled. Without one it would only miss the next burst's start."""
    return SHORTEST_GAP if rx.shape.open_ended or rx.state.traffic.unresolved else LONGEST_GAP


@inline
def verdict(rx: ReceiverData, count: int, last_chance: bool) -> int:
    """Why lock is lost after a step, or DONE. It is the `last_chance` if a streak of labels has just ended."""
    lock = rx.state.lock
    if max(lock.label_doubt, lock.strain / 1.5) > (LABELS_SURE / 2 if last_chance else LABELS_SURE):
        return LABELS_DISAGREE
    if lock.absent >= _longest_absence(rx):
        return DECISIONS_FAIL if lock.doubt > SURE / 2 else SIGNAL_GONE
    useless = not rx.shape.generative and rx.state.noise.power > USELESS_NOISE * prior.variance(rx.state.source)
    if useless or abs(rx.state.sync.timing.rate) >= MAX_CLOCK_ERROR:
        return DECISIONS_FAIL
    return STAYS_LOUD if rx.shape.dims == 2 and lock.loud - count < LONG_BURST <= lock.loud else DONE
