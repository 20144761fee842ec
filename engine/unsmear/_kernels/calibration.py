"""Calibration and statistics, for every kind of model."""

import math

from unsmear._kernels import noise
from unsmear._kernels.detectors.records import Reading
from unsmear._kernels.job import Span
from unsmear._kernels.lock import labels_agree
from unsmear._kernels.posteriors import closeness
from unsmear._kernels.records import ReceiverData
from unsmear._kernels.sizes import BLOCK, ROW, Floats
from unsmear._kernels.traffic import is_idle
from unsmear._kernels.vector.jit import Record, inline, kernel
from unsmear._kernels.vector.maths import LN2, clamp, exp2, log2, look_up
from unsmear._kernels.vector.simd import LANES, Vector, full, lane_numbers, load, maximum, minimum, store, total, where

PRIOR_INFORMATION = 12.0  # two errors' worth
CHANCE_SIGNIFICANCE = 4.0  # a squared standard score that chance often gives, since errors come in bursts
LOG_SHARPNESS, MAX_CHANGE = (-4.0, 1.5), 0.3  # its range, and one step's share, since the likelihood is not quadratic
SHARPEST_REGRESSION = 0.08  # one that seems timid is still learning, and its noise estimate will catch up
MAX_INFORMATION = 4000.0
MAX_LOG_MISS = 12.0  # nats: one wild error must not flatten everything after it
RECENT = 65536.0  # symbols that the statistics remember
SAMPLED_STEPS = 4
PROOF_MEMORY = 384.0  # labelled symbols
MODESTY_GAIN = 0.05  # log change in sharpness for each error that a network fails to predict
WRONG_LABELS, LABEL_MEMORY = (1e-3, 0.1), 2048.0  # their share's range, and the labels that it rests on
LABEL_TEMPERATURE = 2.0  # the posteriors may be too sharp, so a near miss is seldom the label's fault
CONTEST_TEMPERATURE = 3.0  # softened posteriors let near misses count, so that a clean link still ranks models
MAX_CONTEST_LOSS = 6.0  # bits


@inline
def sharpness(rx: ReceiverData) -> float:
    """The power to which posteriors are raised."""
    return math.exp(clamp(rx.state.calibration.log_sharpness + rx.state.calibration.modesty, -8.0, 2.0))


@kernel
def _calibrate(calibration: Record, slope: float, information: float, sharpest: float) -> None:
    """A Newton step on the labels' likelihood, in the logarithm of the sharpness.

    A good model is calibrated as it is, and a few errors say little, so a correction counts as it grows significant.
    """
    calibration.information = min(max(calibration.information, 0.0) + information, MAX_INFORMATION)
    slope += information * (calibration.log_sharpness - calibration.best_log_sharpness)
    change = clamp(slope / (calibration.information + PRIOR_INFORMATION), -MAX_CHANGE, MAX_CHANGE)
    calibration.best_log_sharpness = clamp(calibration.best_log_sharpness + change, LOG_SHARPNESS[0], sharpest)
    significance = calibration.best_log_sharpness**2 * calibration.information
    calibration.log_sharpness = calibration.best_log_sharpness * significance / (significance + CHANCE_SIGNIFICANCE)


@kernel
def _stay_modest(rx: ReceiverData, predicted_errors: float, count: int) -> None:
    """A network that learns from its own decisions grows ever surer. Hold it to the error rate that labels proved,
    moved as a Gaussian tail would by any change in the regression's noise."""
    calibration = rx.state.calibration
    tail = rx.alphabet.spacing**2 * rx.shape.dims / 8
    change = math.exp(clamp(tail / calibration.proven_noise - tail / rx.state.noise.power, -20.0, 20.0))
    expected = min(calibration.proven_errors * change, 0.5) * count
    change = clamp(MODESTY_GAIN * (predicted_errors - expected), -MAX_CHANGE / 3, MAX_CHANGE / 3)
    calibration.modesty = clamp(calibration.modesty + change, LOG_SHARPNESS[0], LOG_SHARPNESS[1] / 3)


@inline
def sampled_share(rx: ReceiverData, index: int) -> int:
    """How many spans without labels this one stands for in the statistics: most of them need no look."""
    if rx.state.recent.symbols < RECENT / 8 or rx.shape.detector.self_taught:
        return 1
    return SAMPLED_STEPS if index // BLOCK % SAMPLED_STEPS == 0 else 0


@inline
def _guide_odds(rx: ReceiverData, reading: Reading, t: int, scratch: Record) -> Vector:
    """Of each label that a network missed, by its soft value: the network itself has never seen one so far off."""
    detected, label = scratch.detected, load(scratch.observed.label, t)
    re = load(detected.soft, t) - look_up(rx.alphabet.points[0], rx.alphabet.count, label)
    im = load(detected.soft, ROW + t) - look_up(rx.alphabet.points[1], rx.alphabet.count, label)
    odds = (load(detected.residual, t) - re * re - im * im) * noise.precision(rx, reading.noise)
    return where(label == load(detected.decided, t), 0.0, odds)


@inline
def _mark_misses(rx: ReceiverData, span: Span, marks: Floats, scratch: Record) -> None:
    marks[span.start] = 0
    for t in range(span.start, span.stop + 1, LANES):
        label = where(lane_numbers(0.0) < span.stop - t, load(scratch.observed.label, t), rx.alphabet.count)
        store(
            marks,
            t + 1,
            where(label < rx.alphabet.count, where(label == load(scratch.detected.decided, t), 0.0, 1.0), 0.0),
        )


@kernel
def assess(
    rx: ReceiverData,
    span: Span,
    reading: Reading,
    scale: float,
    thorough: bool,
    share: int,
    tally: Record,
    scratch: Record,
) -> None:
    """Score a span's posteriors, whose sharpness is `scale`; calibrate on those with labels, and doubt the labels.

    Unless `thorough`, the first vector stands for `share` spans.
    """
    alphabet, calibration, recent, detected = rx.alphabet, rx.state.calibration, rx.state.recent, scratch.detected
    count, gain, self_taught = share * (span.stop - span.start), reading.gain, rx.shape.detector.self_taught
    zero, logs, wrong_share = full(0.0), scratch.posteriors.odds, max(calibration.wrong_labels, WRONG_LABELS[0])
    seen, errors, entropy, excess, contest = zero, zero, zero, zero, zero
    scored, missed, log_loss, slope, information, wrong, typical = zero, zero, zero, zero, zero, zero, zero
    missed_near = scratch.posteriors.missed  # from the symbol before
    if thorough:
        _mark_misses(rx, span, missed_near, scratch)
    stray = zero
    for t in range(span.start, span.stop if thorough else span.start + 1, LANES):
        sharp, label = load(detected.weight, t) * scale, load(scratch.observed.label, t)
        re, im, best = load(detected.soft, t), load(detected.soft, ROW + t), full(-1e30)
        live = where(lane_numbers(zero) < span.stop - t, sharp, 0.0) > 0.0
        for m in range(alphabet.count):
            evidence = load(detected.table, m * BLOCK + t) if reading.tabled else closeness(alphabet.points, m, re, im)
            store(logs, m * LANES, evidence)
            best = maximum(evidence, best)
        mass, mean, square, soft_mass, of_label, distance, nearest = zero, zero, zero, zero, zero, zero, zero
        for m in range(alphabet.count):
            log = maximum((load(logs, m * LANES) - best) * sharp, -100.0)
            odds = exp2(log)
            mass, mean = mass + odds, mean + odds * log
            if not (reading.tabled or self_taught):
                shrunk = closeness(alphabet.points, m, re * gain, im * gain)
                distance, nearest = distance + odds * shrunk, where(log == 0.0, shrunk, nearest)
            if thorough:
                square, of_label = square + odds * log * log, where(label == m, log, of_label)
                soft_mass += exp2(log * (1 / CONTEST_TEMPERATURE))
        mean, log_mass = mean / mass, log2(mass)
        seen += where(live, 1.0, 0.0)
        errors += where(live, 1.0 - 1.0 / mass, 0.0)
        entropy += where(live, log_mass - mean, 0.0)
        excess += where(live, nearest - distance / mass, 0.0)
        if thorough:
            known = where(live, label, alphabet.count) < alphabet.count
            usual = where(known, look_up(rx.log_prior, alphabet.count, label), 0.0)
            typical += usual
            vouched = of_label - usual
            if self_taught and not rx.state.detector.with_tail:
                vouched = minimum(vouched, _guide_odds(rx, reading, t, scratch))
            right = exp2(vouched * (1 / LABEL_TEMPERATURE)) * (alphabet.count / wrong_share) / mass
            alone = load(missed_near, t) + load(missed_near, t + 2) == 0.0  # a burst of errors is the detector's own
            doubt = where(known, where(alone, 1.0 / (1.0 + right), 0.0), 0.0)
            store(scratch.lesson.wrong, t, doubt)
            stray += where(known, 1.0 / (1.0 + right), 0.0)
            belief, loss = where(known, 1.0 - doubt, 0.0), log2(soft_mass) - of_label * (1 / CONTEST_TEMPERATURE)
            contest += where(live, minimum(loss, MAX_CONTEST_LOSS), 0.0)
            surprise = belief * maximum((of_label - mean) * LN2, -MAX_LOG_MISS)
            scored, wrong = scored + where(known, 1.0, 0.0), wrong + doubt
            missed += where(known, where(label == load(detected.decided, t), 0.0, 1.0), 0.0)
            log_loss += where(known, log_mass - of_label, 0.0)
            slope += where(known, surprise, 0.0)
            information += where(known, (square / mass - mean * mean) * LN2**2 + surprise * surprise, 0.0)
    sampled = total(seen)
    if not sampled:
        return
    predicted, keep = clamp(total(errors) / sampled, 0.0, 1.0), 1 - count / RECENT
    recent.symbols = keep * recent.symbols + count
    recent.errors = keep * recent.errors + count * predicted
    recent.entropy = keep * recent.entropy + count * clamp(total(entropy) / sampled, 0.0, 8.0)
    recent.prior_gain = keep * recent.prior_gain + count * rx.state.prior.gain
    calibration.excess += (clamp(total(excess) / sampled, -1.0, 1.0) - calibration.excess) * count / PROOF_MEMORY
    labels = 0.0
    if thorough:
        labels = total(scored)
        tally.contested += sampled
        tally.contest_loss += total(contest)
    if labels:
        tally.scored += labels
        tally.errors += total(missed)
        tally.log_loss += clamp(total(log_loss), 0.0, 200.0 * labels)
        # Else this is a slip or a change, and neither overconfidence nor a stray label.
        if labels_agree(rx) and not is_idle(rx) and total(stray) < 1 + 2 * WRONG_LABELS[1] * labels:
            if total(typical) >= 0:  # else they are no sample of the traffic, and the prior misleads on them
                _calibrate(
                    calibration,
                    total(slope),
                    total(information) / 2,
                    LOG_SHARPNESS[1] if self_taught else SHARPEST_REGRESSION,
                )
            calibration.labels = min(max(calibration.labels, BLOCK) + labels, LABEL_MEMORY)
            change = (total(wrong) - labels * calibration.wrong_labels) * 2 / calibration.labels
            calibration.wrong_labels = clamp(calibration.wrong_labels + change, 0.0, WRONG_LABELS[1])
            calibration.modesty *= 1 - labels / PROOF_MEMORY
            if not rx.state.detector.with_tail:
                calibration.proven_errors += (predicted - calibration.proven_errors) * labels / PROOF_MEMORY
            calibration.proven_noise = rx.state.noise.power
    elif self_taught and not (is_idle(rx) or rx.state.detector.with_tail):
        _stay_modest(rx, predicted * count, count)
