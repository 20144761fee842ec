"""Calibration and statistics, for every kind of model."""

import math

from unsmear._kernels.detectors.contract import Reading
from unsmear._kernels.job import Outputs, Span
from unsmear._kernels.lock import labels_agree
from unsmear._kernels.posteriors import closeness
from unsmear._kernels.records import ReceiverData
from unsmear._kernels.sizes import (
    BLOCK,
    ROW,
)
from unsmear._kernels.traffic import is_idle
from unsmear._kernels.vector.jit import Record, inline, kernel
from unsmear._kernels.vector.maths import LN2, clamp, exp2, log2
from unsmear._kernels.vector.simd import (
    LANES,
    full,
    lane_numbers,
    load,
    maximum,
    minimum,
    store,
    total,
    where,
)

PRIOR_INFORMATION = 12.0  # two errors' worth
CHANCE_SIGNIFICANCE = 4.0  # a squared standard score that chance often gives, since errors come in bursts
LOG_SHARPNESS, MAX_CHANGE = (-4.0, 1.5), 0.3  # its range, and one step's share, since the likelihood is not quadratic
SHARPEST_REGRESSION = 0.08  # one that seems timid is still learning, and its noise estimate will catch up
MAX_INFORMATION = 4000.0
MAX_LOG_MISS = 12.0  # nats: one wild error must not flatten everything after it
RECENT = 65536.0  # symbols that the statistics remember
PROOF_MEMORY = 384.0  # labelled symbols
MODESTY_GAIN = 0.05  # log change in sharpness for each error that a network fails to predict
# A model that errs this often, with little information from labels, has been shaped by its own mistakes: soften it.
POOR_ERRORS, POOR_MODESTY, UNPROVEN = 0.18, 0.6, 150.0
CONTEST_TEMPERATURE = 3.0  # softened posteriors let near misses count, so that a clean link still ranks models
MAX_CONTEST_LOSS = 6.0  # bits


@inline
def error_rate(rx: ReceiverData) -> float:
    """As the recent posteriors predict it."""
    return float(rx.state.recent.errors / max(rx.state.recent.symbols, 1.0))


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
    change = math.exp(clamp(tail / rx.state.lock.proven_noise - tail / rx.state.noise.power, -20.0, 20.0))
    expected = min(calibration.proven_errors * change, 0.5) * count
    change = clamp(MODESTY_GAIN * (predicted_errors - expected), -MAX_CHANGE / 3, MAX_CHANGE / 3)
    calibration.modesty = clamp(calibration.modesty + change, LOG_SHARPNESS[0], LOG_SHARPNESS[1] / 3)


@kernel
def assess(
    rx: ReceiverData, step: Span, reading: Reading, out: Outputs, thorough: bool, tally: Record, scratch: Record
) -> None:
    """Score the posteriors of a step, and calibrate on those with labels.

    Unless `thorough`, the first vector stands for them all.
    """
    alphabet, calibration, recent, detector = rx.alphabet, rx.state.calibration, rx.state.recent, rx.shape.detector
    count, gain, gaussian = step.stop, reading.gain, not reading.tabled
    zero, logs = full(0.0), scratch.posteriors.odds
    seen, errors, entropy, excess, contest = zero, zero, zero, zero, zero
    scored, wrong, log_loss, slope, information = zero, zero, zero, zero, zero
    for t in range(0, count if thorough else 1, LANES):
        sharp, label = load(out.values, step.at + t), load(scratch.observed.label, t)
        re, im, best = load(scratch.detected.soft, t), load(scratch.detected.soft, ROW + t), full(-1e30)
        live = where(lane_numbers(zero) < count - t, sharp, 0.0) > 0.0
        for m in range(alphabet.count):
            evidence = (
                closeness(alphabet.points, m, re, im) if gaussian else load(scratch.detected.table, m * BLOCK + t)
            )
            store(logs, m * LANES, evidence)
            best = maximum(evidence, best)
        mass, mean, square, soft_mass, of_label, distance, nearest = zero, zero, zero, zero, zero, zero, zero
        for m in range(alphabet.count):
            log = maximum((load(logs, m * LANES) - best) * sharp, -100.0)
            odds = exp2(log)
            mass, mean = mass + odds, mean + odds * log
            if detector.decides_hard:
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
            contest += where(
                live, minimum(log2(soft_mass) - of_label * (1 / CONTEST_TEMPERATURE), MAX_CONTEST_LOSS), 0.0
            )
            known = where(live, label, alphabet.count) < alphabet.count
            surprise = where(known, maximum((of_label - mean) * LN2, -MAX_LOG_MISS), 0.0)
            scored += where(known, 1.0, 0.0)
            wrong += where(known, where(label == load(scratch.detected.decided, t), 0.0, 1.0), 0.0)
            log_loss += where(known, log_mass - of_label, 0.0)
            slope += surprise
            information += where(known, (square / mass - mean * mean) * LN2**2, 0.0) + surprise * surprise
    sampled, labels = total(seen), total(scored)
    if not sampled:
        return
    predicted, keep = clamp(total(errors) / sampled, 0.0, 1.0), 1 - count / RECENT
    recent.symbols = keep * recent.symbols + count
    recent.errors = keep * recent.errors + count * predicted
    recent.entropy = keep * recent.entropy + count * clamp(total(entropy) / sampled, 0.0, 8.0)
    if detector.decides_hard:
        calibration.excess += (clamp(total(excess) / sampled, -1.0, 1.0) - calibration.excess) * count / PROOF_MEMORY
    if not detector.self_taught:
        poor = min(error_rate(rx) / POOR_ERRORS, 1.0) ** 2
        calibration.modesty = -POOR_MODESTY * poor * UNPROVEN / (UNPROVEN + max(calibration.information, 0.0))
    tally.contested += sampled
    tally.contest_loss += total(contest)
    if labels:
        tally.scored += labels
        tally.errors += total(wrong)
        tally.log_loss += clamp(total(log_loss), 0.0, 200.0 * labels)
        if labels_agree(rx) and not is_idle(rx):  # else this is a slip or a change, not overconfidence
            sharpest = LOG_SHARPNESS[1] if detector.self_taught else SHARPEST_REGRESSION
            _calibrate(calibration, total(slope), total(information) / 2, sharpest)
            calibration.modesty *= 1 - labels / PROOF_MEMORY
            calibration.proven_errors += (predicted - calibration.proven_errors) * labels / PROOF_MEMORY
    elif detector.self_taught and not is_idle(rx):
        _stay_modest(rx, predicted * count, count)
