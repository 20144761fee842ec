"""The paper's networks: an optional tanh layer under a Gaussian, bit or softmax head, learning symbol by symbol.

Each head gives a miss, target − output, and by the canonical link that is all its gradient needs. The last unit of
the layer under the head is a constant 1, for the bias.
"""

import numpy as np

from unsmear._kernels import newton, noise, prior
from unsmear._kernels.detectors.records import BITS, SATURATING, SOFTMAX, Licence, Reading
from unsmear._kernels.detectors.slicer import decide_from_table, likeliest
from unsmear._kernels.job import Span
from unsmear._kernels.posteriors import closeness
from unsmear._kernels.records import ReceiverData
from unsmear._kernels.sizes import BLOCK, PLANE, ROW
from unsmear._kernels.vector.jit import Record, inline, kernel
from unsmear._kernels.vector.maths import LOG2E, clamp, exp2, look_up, tanh
from unsmear._kernels.vector.simd import (
    LANES,
    Vector,
    first_lane,
    full,
    full_wide,
    lane_numbers,
    load,
    maximum,
    minimum,
    store,
    total,
    where,
)
from unsmear.constellation import UNKNOWN

HEADROOM = 2.0  # a saturating output spans this much of the unit-power scale, more than any named constellation
NEWTON_MEMORY = 2048.0  # symbols: short enough to forget the large curvature of an untrained head
MAX_MISS = 4.0  # bounds a Gaussian head's update, so that a large step cannot overflow
MAX_GUIDE = 8.0
OWN_PACE = 0.1  # the step on its own decisions, over the step on labels
MOST_OWN_ERRORS = 0.1  # the error rate above which they would mislead it
WILD_LABEL = 20.0  # times the noise: the label is wrong, or the channel has changed
RARE_PACE = 4.0  # the most by which a rare symbol's step grows
BLEND_INFORMATION = (4.0, 2000.0)
HEAD_NOISE_MEMORY = 1024.0  # symbols; a network's noise changes as it learns


@inline
def _bit_miss(logit: np.float32, bit: int) -> tuple[Vector, Vector]:
    """P(bit = 1) = (tanh(logit) + 1) / 2, against a target of ±1: `bit`, or if that is −1 the output's own sign."""
    output = tanh(full(logit))
    target = where(full(logit) > 0.0, 1.0, -1.0) if bit < 0 else full(2 * bit - 1)
    return target - output, 1.0 - output * output


@inline
def _softmax_head(rx: ReceiverData, target: int, work: Record) -> int:
    """The last symbol's logit is fixed at 0."""
    outputs = rx.shape.detector.outputs
    decided, largest = outputs, np.float32(0)
    for m in range(outputs):
        decided, largest = m if work.logits[m] > largest else decided, max(work.logits[m], largest)
    mass = full(0.0)
    for m in range(0, outputs + 1, LANES):
        symbols = lane_numbers(0.0) + m
        logits = where(symbols < outputs, load(work.logits, m), 0.0)
        odds = where(symbols > outputs, 0.0, exp2((logits - largest) * LOG2E))
        store(work.misses, m, odds)
        mass += odds
    for m in range(0, outputs + 1, LANES):
        chance = load(work.misses, m) / total(mass)
        store(work.misses, m, where(lane_numbers(0.0) + m == (decided if target < 0 else target), 1.0, 0.0) - chance)
        store(work.curvatures, m, 2.0 * chance * (1.0 - chance))  # twice the diagonal bounds the Hessian
    return int(decided)


@inline
def _gaussian_head(rx: ReceiverData, target: int, work: Record) -> int:
    """Leaves the outputs in `logits`. Through tanh the link is not canonical, and the miss keeps the derivative."""
    if rx.shape.detector.outputs == 1:
        work.logits[1] = 0
    for d in range(rx.shape.detector.outputs):
        work.curvatures[d] = 1
        if rx.shape.detector.head == SATURATING:
            squashed = first_lane(tanh(full(work.logits[d] / HEADROOM)))
            work.logits[d], work.curvatures[d] = HEADROOM * squashed, 1 - squashed * squashed
    decided = int(first_lane(likeliest(rx, full(work.logits[0]), full(work.logits[1]), 0.0)[0]))
    for d in range(rx.shape.detector.outputs):
        miss = rx.alphabet.points[d, decided if target < 0 else target] - work.logits[d]
        work.misses[d] = min(max(miss, -MAX_MISS), MAX_MISS) * work.curvatures[d]
    return decided


@kernel
def _newton_step(rx: ReceiverData, count: int, rows: float, scratch: Record) -> None:
    """IRLS on the output layer, each output with its own Hessian.

    A softmax's last symbol takes its step too, as the opposite step of all the others.
    """
    net, work, zero = rx.detector, scratch.network, full_wide(0.0)
    size, padded = net.newton.gram.shape[1], net.newton.gram.shape[2]
    outputs = rx.shape.detector.outputs
    inside = lane_numbers(zero) < count
    for at in range(0, size * BLOCK, BLOCK):
        store(work.unit_rows, at, where(inside, load(work.unit_rows, at, zero), 0.0))
    for output in range(len(net.newton.counts)):
        misses = where(inside, load(work.miss_rows, output * BLOCK, zero), 0.0)
        curvatures = work.curvature_rows[output]
        store(curvatures, 0, where(inside, load(curvatures, 0, zero), 0.0))
        units = work.unit_rows
        newton.correlate(net.newton, size, units, 0, 1, (misses, zero), scratch.newton)
        newton.observe(net.newton, output, units, 1, curvatures, rows, rows, NEWTON_MEMORY, scratch.newton)
        newton.solve(net.newton, output, scratch.newton)
        for row in range(output % outputs, min(output + 1, outputs)):
            for j in range(0, padded, LANES):
                updated = load(net.output, row * padded + j) + load(scratch.newton.update, j) * (
                    1 if output < outputs else -1
                )
                store(net.output, row * padded + j, updated)
                store(net.output, (outputs + row) * padded + j, updated)


@kernel
def _gather_evidence(rx: ReceiverData, count: int, scratch: Record) -> None:
    shape, alphabet, work = rx.shape.detector, rx.alphabet, scratch.network
    for t in range(0, count, LANES):
        if shape.head == BITS:
            for m in range(alphabet.count):
                evidence = full(0.0)
                for bit in range(shape.outputs):
                    sign = 2 * (alphabet.bit_labels[m] >> (shape.outputs - 1 - bit) & 1) - 1
                    evidence += load(work.logit_rows, bit * BLOCK + t) * (sign * LOG2E)
                store(scratch.detected.table, m * BLOCK + t, evidence)
        elif shape.head == SOFTMAX:
            for m in range(shape.outputs):
                store(scratch.detected.table, m * BLOCK + t, load(work.logit_rows, m * BLOCK + t) * LOG2E)
            store(scratch.detected.table, shape.outputs * BLOCK + t, 0.0)


@kernel
def _apply_delayed_updates(rx: ReceiverData) -> None:
    net = rx.detector
    rx.state.detector.since_update += 1
    if rx.state.detector.since_update >= rx.shape.detector.update_every:
        rx.state.detector.since_update = 0
        for layer in (net.hidden, net.output):
            for at in range(0, layer[0].size, LANES):
                store(layer, at, load(layer, layer[0].size + at))


@kernel
def run(rx: ReceiverData, count: int, scratch: Record) -> None:
    """Predict each symbol, then learn from its label or else the decision, at `paces` times the step.

    Each symbol waits for the last one's update, so the first vector of units and its blame stay in registers.
    """
    work = scratch.network
    shape, alphabet, planes, units = rx.shape.detector, rx.alphabet, scratch.planes, work.units
    places, first_layer, second_layer = rx.detector.inputs, rx.detector.hidden, rx.detector.output
    inputs, outputs, hidden, head, padded = len(places), shape.outputs, shape.hidden, shape.head, second_layer.shape[2]
    delayed, lanes, rows = shape.update_every > 1, lane_numbers(0.0), 0.0
    first_copy, second_copy = delayed * first_layer[0].size, delayed * second_layer[0].size
    for t in range(count):
        label = int(scratch.observed.label[np.uint64(t)])
        target = label if label < alphabet.count else -1
        pace = work.paces[np.uint64(t)]
        output_step, hidden_step = pace * shape.output_step, pace * shape.hidden_step

        unit, j = full(0.0), padded
        if not hidden:
            store(units, padded - LANES, 0.0)
            for i in range(inputs):
                units[np.uint64(i)] = planes[np.uint64(places[np.uint64(i)] + t)]
            unit, j = load(units, 0), 0
        while j:
            j -= LANES
            drive, i = load(first_layer, (inputs - 1) * padded + j), 0
            while i < inputs - 1:
                drive += load(first_layer, i * padded + j) * planes[np.uint64(places[np.uint64(i)] + t)]
                i += 1
            unit = where(lanes == hidden - j, 1.0, tanh(drive))
            store(units, j, unit)

        blame, pattern, wanted = full(0.0), 0, alphabet.bit_labels[np.uint64(max(target, 0))]
        for output in range(outputs):
            weights = load(second_layer, output * padded)
            drive, j = weights * unit, LANES
            while j < padded:
                drive += load(second_layer, output * padded + j) * load(units, j)
                j += LANES
            logit, at = total(drive), np.uint64(output)
            work.logits[at] = work.logit_rows[at, np.uint64(t)] = logit
            if head == BITS:
                miss, curvature = _bit_miss(logit, wanted >> (outputs - 1 - output) & 1 if target >= 0 else -1)
                work.misses[at], work.curvatures[at] = first_lane(miss), first_lane(curvature)
                blame, pattern = blame + weights * miss, 2 * pattern + (logit > 0)
        if head == BITS:
            decided = int(alphabet.by_bit_label[np.uint64(pattern)])
        else:
            decided = _softmax_head(rx, target, work) if head == SOFTMAX else _gaussian_head(rx, target, work)
            for output in range(outputs):
                work.logit_rows[np.uint64(output), np.uint64(t)] = work.logits[np.uint64(output)]
        scratch.detected.decided[np.uint64(t)] = decided

        j = 0
        while j < padded:
            if j or head != BITS:
                unit, blame = load(units, j), full(0.0)
                for output in range(outputs):
                    blame += load(second_layer, output * padded + j) * work.misses[np.uint64(output)]
            blame, i = blame * ((1.0 - unit * unit) * hidden_step), 0 if hidden else inputs
            while i < inputs:
                row = first_copy + i * padded + j
                store(first_layer, row, load(first_layer, row) + blame * planes[np.uint64(places[np.uint64(i)] + t)])
                i += 1
            for output in range(outputs):
                row = second_copy + output * padded + j
                store(
                    second_layer,
                    row,
                    load(second_layer, row) + (unit * output_step) * work.misses[np.uint64(output)],
                )
            j += LANES
        if shape.head_newton:
            rows += pace > 0
            for j in range(rx.detector.newton.gram.shape[1]):
                work.unit_rows[j, t] = units[j]
            for output in range(len(rx.detector.newton.counts)):
                work.miss_rows[output, t] = work.misses[output] * pace
                work.curvature_rows[output, t] = work.curvatures[output] * (pace > 0)
        if delayed:
            _apply_delayed_updates(rx)
    if rows:
        _newton_step(rx, count, rows, scratch)
    _gather_evidence(rx, count, scratch)


@inline
def _follow_guide(rx: ReceiverData, count: int, licence: Licence, scratch: Record) -> None:
    """Take the slicer's soft values as an input, and set the pace at which to learn from each symbol.

    A rare symbol counts for more, so that the network learns likelihoods, to which any prior can be added.
    """
    alphabet, guide = rx.alphabet, rx.shape.front_end.places.guide
    alone = licence.decisions and rx.state.calibration.proven_errors < MOST_OWN_ERRORS
    for t in range(0, count, LANES):
        label, miss = load(scratch.observed.label, t), full(0.0)
        for d in range(2):
            output = load(scratch.detected.soft, d * ROW + t)
            store(scratch.planes, guide + d * PLANE + t, minimum(maximum(output, -MAX_GUIDE), MAX_GUIDE))
            output -= look_up(alphabet.points[d], alphabet.count, label)
            miss += output * output
        believable = where(label < alphabet.count, miss, 1e30) < WILD_LABEL * licence.label_noise
        pace = where(label < UNKNOWN, where(believable, 1.0 * licence.labels, 0.0), OWN_PACE * alone)
        if prior.is_skewed(rx):
            symbol = where(label < alphabet.count, label, load(scratch.detected.decided, t))
            pace *= minimum(exp2(0.0 - look_up(rx.counts[prior.LEARNED], alphabet.count, symbol)), RARE_PACE)
        store(scratch.network.paces, t, where(load(scratch.detected.weight, t) > 0.5, pace, 0.0))


@inline
def _blend(rx: ReceiverData, count: int, scratch: Record) -> None:
    """Squared error bends an output towards the points. With enough of the guide in it, its noise is Gaussian again."""
    detected, share, guide = scratch.detected, rx.state.detector.blend.share, rx.shape.front_end.places.guide
    for t in range(0, count, LANES):
        for d in range(2):
            output = full(0.0)
            if d < rx.shape.detector.outputs:
                output = load(scratch.network.logit_rows, d * BLOCK + t)
                output += (load(scratch.planes, guide + d * PLANE + t) - output) * share
            store(detected.soft, d * ROW + t, output)
        store(detected.decided, t, likeliest(rx, load(detected.soft, t), load(detected.soft, ROW + t), 0.0)[0])


@inline
def _head_precision(rx: ReceiverData) -> float:
    return float(rx.shape.detector.outputs / 2 * LOG2E / rx.state.detector.head_noise.power)


@inline
def _complete_table(rx: ReceiverData, count: int, reading: Reading, scratch: Record) -> None:
    """Add the prior, and the noise's tail around the guide: a network sees too few impulses to learn them."""
    detected, points, guide = scratch.detected, rx.alphabet.points, rx.shape.front_end.places.guide
    precision, tail, has_tail = noise.precision(rx, reading.noise), noise.tail_of(rx), rx.state.detector.with_tail > 0
    for t in range(0, count, LANES):
        re, im, best = load(detected.soft, t), load(detected.soft, ROW + t), full(-1e30)
        for m in range(rx.alphabet.count):
            if rx.shape.detector.head < BITS:
                store(detected.table, m * BLOCK + t, closeness(points, m, re, im) * _head_precision(rx))
            best = maximum(load(detected.table, m * BLOCK + t), best)
        re, im = load(scratch.planes, guide + t), load(scratch.planes, guide + PLANE + t)
        for m in range(rx.alphabet.count):
            cost = best - load(detected.table, m * BLOCK + t)
            if has_tail:
                wide = tail.entry - closeness(points, m, re, im) * (precision * tail.ratio)
                cost = noise.either(cost + load(detected.residual, t) * precision, wide)
            store(detected.table, m * BLOCK + t, rx.log_prior[m] - cost)


@kernel
def detect(rx: ReceiverData, span: Span, reading: Reading, licence: Licence, scratch: Record) -> float:
    """For a whole step that the slicer has decided. Returns the precision of a `Reading`."""
    is_gaussian = rx.shape.detector.head < BITS
    _follow_guide(rx, span.stop, licence, scratch)
    run(rx, span.stop, scratch)
    if is_gaussian:
        _blend(rx, span.stop, scratch)
    if not reading.tabled:
        return _head_precision(rx)
    if is_gaussian or prior.is_skewed(rx) or rx.state.detector.with_tail > 0:
        _complete_table(rx, span.stop, reading, scratch)
        decide_from_table(rx, span, scratch)
    return 1.0


@kernel
def learn_blend(rx: ReceiverData, count: int, scratch: Record) -> None:
    """A Gaussian head's noise, and a Newton step on the labels' likelihood in the guide's share.

    Only labels count: a network can pull its output onto its own decisions.
    """
    detected, points, blend, guide = (
        scratch.detected,
        rx.alphabet.points,
        rx.state.detector.blend,
        rx.shape.front_end.places.guide,
    )
    rows, squared_error, slope, information, precision = full(0.0), full(0.0), full(0.0), full(0.0), _head_precision(rx)
    for t in range(0, count, LANES):
        label = where(lane_numbers(0.0) < count - t, load(scratch.observed.label, t), UNKNOWN)
        used = where(load(scratch.network.paces, t) > 0.0, label, UNKNOWN) < rx.alphabet.count
        re, im, mass, mean_re, mean_im = (
            load(detected.soft, t),
            load(detected.soft, ROW + t),
            full(0.0),
            full(0.0),
            full(0.0),
        )
        for m in range(rx.alphabet.count):
            chance = exp2(closeness(points, m, re, im) * precision + rx.log_prior[m])
            mass, mean_re, mean_im = mass + chance, mean_re + chance * points[0, m], mean_im + chance * points[1, m]
        score = full(0.0)
        for d in range(rx.shape.detector.outputs):
            value, mean = look_up(points[d], rx.alphabet.count, label), (mean_im if d else mean_re) / mass
            towards = load(scratch.planes, guide + d * PLANE + t) - load(scratch.network.logit_rows, d * BLOCK + t)
            miss = value - load(detected.soft, d * ROW + t)
            score += where(used, (value - mean) * towards * (2 * precision / LOG2E), 0.0)
            squared_error += where(used, miss * miss, 0.0)
        rows, slope, information = rows + where(used, 1.0, 0.0), slope + score, information + score * score
    if total(rows):
        blend.information = clamp(blend.information + total(information), BLEND_INFORMATION[0], BLEND_INFORMATION[1])
        blend.share = clamp(blend.share + total(slope) / blend.information, 0.0, 1.0)
        noise.update(rx.state.detector.head_noise, total(squared_error), total(rows), HEAD_NOISE_MEMORY, True)
