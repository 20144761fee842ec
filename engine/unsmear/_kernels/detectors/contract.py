"""The one way into every detector.

In: `scratch.observed`, which has the filtered samples, and `rx.log_prior`. A span's labels are there too, but no
symbol's result may depend on its own or a later one.
Out: `scratch.detected`, which has log likelihoods with the prior added and what to learn from, and a `Reading` that
says how to take them. The decisions are left in the planes, and their errors in the lesson.
"""

import math

from unsmear._kernels import noise, prior, regression, traffic
from unsmear._kernels.detectors import bend, network, patterns, slicer, trellis
from unsmear._kernels.detectors.records import BITS, NETWORK, SLICER, TRELLIS, Licence, Reading
from unsmear._kernels.job import Span
from unsmear._kernels.records import ReceiverData
from unsmear._kernels.sizes import BLOCK, PLANE, ROW, Floats
from unsmear._kernels.vector.jit import Record, inline, kernel
from unsmear._kernels.vector.maths import exp2, log2
from unsmear._kernels.vector.simd import LANES, any_lane, full, load, maximum, store, where

HEAVY_TAIL = 0.5  # of the core's power


@inline
def prepare(rx: ReceiverData, in_contest: bool) -> bool:
    """Settle the form of the next step's output. Returns whether it has a table."""
    state = rx.state.detector
    noise.settle_tail(rx)
    # Softened posteriors would magnify a slight tail, and hide which model has the better core.
    with_tail = noise.has_tail(rx, HEAVY_TAIL * in_contest)
    if with_tail and not state.with_tail:  # the tail now accounts for what had been put down to overconfidence
        rx.state.calibration.log_sharpness = rx.state.calibration.best_log_sharpness = 0.0
    state.with_tail = with_tail
    state.weighs = slicer.needs_table(rx)
    state.tabled = rx.shape.detector.tabled or state.weighs > 0
    return bool(state.tabled)


@kernel
def explain(rx: ReceiverData, symbols: Floats, span: Span, scratch: Record) -> None:
    """The lesson's errors, if these symbols were sent."""
    for t in range(span.start, span.stop, LANES):
        store(scratch.lesson.explained, t, load(symbols, t))
    regression.place_symbols(rx, symbols, span, scratch)
    regression.find_errors(rx, span, scratch)
    if rx.shape.detector.bent:
        bend.explain(rx, span, scratch)
    if rx.shape.detector.uneven:
        patterns.explain(rx, symbols, span.stop, False, scratch)


@inline
def _describe(rx: ReceiverData, span: Span, reading: Reading, knows_tail: bool, scratch: Record) -> None:
    """From the decisions and their errors: soft values, weights, and the fit of each symbol's samples."""
    detected, mean, is_trellis = scratch.detected, rx.state.source.mean, rx.shape.detector.kind == TRELLIS
    precision, tail = noise.precision(rx, reading.noise), noise.tail_of(rx)
    constant = -rx.shape.dims / 2 * math.log2(reading.noise) - rx.alphabet.log_count
    for t in range(span.start, span.stop, LANES):
        point_re, point_im = (
            load(scratch.planes, rx.shape.symbols + t),
            load(scratch.planes, rx.shape.symbols + PLANE + t),
        )
        re, im = load(scratch.lesson.error, t), load(scratch.lesson.error, ROW + t)
        store(detected.error, t, re)
        store(detected.error, ROW + t, im)
        re, im = (point_re - re - mean[0]) * (1 / reading.gain), (point_im - im - mean[1]) * (1 / reading.gain)
        power, re, im = re * re + im * im, re + mean[0], im + mean[1]
        store(detected.soft, t, re)
        store(detected.soft, ROW + t, im)
        residual = (re - point_re) * (re - point_re) + (im - point_im) * (im - point_im)
        if rx.shape.generative:
            re, im = load(scratch.observed.filtered, t), load(scratch.observed.filtered, ROW + t)
            power = re * re + im * im
        cost, weight = residual * precision, load(scratch.observed.trust, t)
        fit = constant - cost
        if is_trellis:  # it has weighed its gaps already
            fit, weight = constant + load(detected.fit, t), where(weight > 0.0, 1.0, 0.0)
            fit -= power * ((1 - reading.gain) * precision)  # it divided by the Gaussian density of these samples
        if not knows_tail and any_lane(cost > tail.entry / 2):
            weight *= where(cost > tail.entry / 2, noise.error_weight(cost, noise.tail_chance(cost, tail), tail), 1.0)
        store(detected.fit, t, fit)
        store(detected.power, t, power)
        store(detected.residual, t, residual)
        store(detected.weight, t, where(regression.is_foreign(rx, t, scratch), 0.0, weight))


@kernel
def _hedge(rx: ReceiverData, span: Span, risk: float, scratch: Record) -> None:
    """Mix the table's posteriors with this much of a flat one."""
    table, count = scratch.detected.table, rx.alphabet.count
    for t in range(span.start, span.stop, LANES):
        best, mass = full(-1e30), full(0.0)
        for m in range(count):
            best = maximum(load(table, m * BLOCK + t), best)
        for m in range(count):
            chance = exp2(load(table, m * BLOCK + t) - best)
            store(table, m * BLOCK + t, chance)
            mass += chance
        for m in range(count):
            store(table, m * BLOCK + t, log2(load(table, m * BLOCK + t) + mass * (risk / count)))


@inline
def detect(rx: ReceiverData, span: Span, index: int, licence: Licence, scratch: Record) -> Reading:
    """`index` is that of the step's first symbol in its burst."""
    kind, gain, variance = rx.shape.detector.kind, regression.gain(rx), prior.variance(rx.state.source)
    soft_noise = regression.soft_noise(rx)
    power = soft_noise + variance * (regression.symbol_power(rx) if rx.shape.generative else 1.0)
    tabled = rx.state.detector.tabled > 0
    soft = trellis.is_blurred(rx) if kind == TRELLIS else rx.state.detector.weighs > 0
    teaches = not (soft and kind == TRELLIS)
    precision = 1.0 if tabled else noise.precision(rx, soft_noise)
    reading = Reading(precision, gain, soft_noise, power, tabled, soft, teaches)
    if kind == TRELLIS:
        trellis.detect(rx, span, index, soft, scratch)
        if soft:
            explain(rx, scratch.detected.path, span, scratch)
            for t in range(0, 2 * ROW, LANES):
                store(scratch.detected.drawn_error, t, load(scratch.lesson.error, t))
        explain(rx, scratch.detected.decided, span, scratch)
    else:
        slicer.decide(rx, span, reading, scratch)
    _describe(rx, span, reading, rx.state.detector.with_tail > 0, scratch)
    if soft and kind == TRELLIS:
        trellis.soften_errors(rx, span.stop, scratch)
    elif soft:
        slicer.weigh(rx, span, reading, index, licence.draws, scratch)
    if kind == SLICER and rx.shape.feedback and (index + span.start) % slicer.REVIEW < span.stop - span.start:
        slicer.find_propagation(rx, soft_noise)
    if kind == NETWORK:  # the slicer is its guide, and the regression goes on learning from that
        precision = network.detect(rx, span, reading, licence, scratch)
        reading = Reading(precision, gain, soft_noise, power, tabled, soft, teaches)
    risk = traffic.risk_of_drift(rx)
    if tabled and risk > 0:
        _hedge(rx, span, risk, scratch)
    return reading


@inline
def restart(state: Record) -> None:
    """The next step must start from the symbols that were taught, and not from the detector's own beliefs."""
    state.detector.primed = 0


@inline
def learn(rx: ReceiverData, span: Span, scratch: Record) -> None:
    """Whenever the regression has learned a lesson."""
    if rx.shape.detector.bent and rx.state.noise.count > 0:
        bend.learn(rx, span, scratch)
    if rx.shape.detector.uneven and rx.state.noise.count > 0:
        patterns.explain(rx, scratch.lesson.symbol, span.stop, True, scratch)
        if not rx.shape.generative:
            patterns.keep_scale(rx, scratch)


@inline
def learn_from_labels(rx: ReceiverData, count: int, scratch: Record) -> None:
    """After a step whose labels were predicted, and are believed."""
    if rx.shape.detector.kind == NETWORK and rx.shape.detector.head < BITS:
        network.learn_blend(rx, count, scratch)
