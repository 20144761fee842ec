"""Forward-backward detection with per-survivor feedback. A vector has a lane for each state, however many there are.

A branch's likelihood is that of the regression's error. When the regression predicts the symbol, that is its
posterior under a Gaussian prior, so the prior is divided out; by the chain rule the product along a path is then the
sequence's posterior. The trellis never sees this step's labels.
"""

import numpy as np

from unsmear._kernels import noise
from unsmear._kernels.detectors import bend
from unsmear._kernels.detectors.draws import uniform
from unsmear._kernels.detectors.patterns import VARIANCE, by_state, state_before
from unsmear._kernels.detectors.records import FEW_STATES, MAX_STATES
from unsmear._kernels.job import Span
from unsmear._kernels.records import ReceiverData
from unsmear._kernels.regression import gain, soft_noise, symbol_features_end, weighted_sum
from unsmear._kernels.sizes import BLOCK, MAX_FEEDBACK, PLANE, ROW
from unsmear._kernels.traffic import error_rate
from unsmear._kernels.vector.jit import Record, inline, kernel
from unsmear._kernels.vector.maths import LOG2E, exp2, log2, look_up
from unsmear._kernels.vector.simd import (
    LANES,
    TAG_BITS,
    Vector,
    any_lane,
    floor,
    full,
    lane_count,
    lane_numbers,
    least,
    load,
    maximum,
    minimum,
    narrowed,
    permute,
    row_totals,
    store,
    swap_neighbours,
    swap_pairs,
    tag_of,
    tagged,
    total,
    where,
    zeros_maker,
)
from unsmear.constellation import UNKNOWN

RANGE = 60.0  # bits that α, γ and β each span: their product just fits float32
FLOOR = 2.0**-RANGE
INEXACT_SHARE = 0.7  # of the posterior's departures from the best path
BLURRED = 0.1  # the error rate from which its paths are more biased than telling
MATURE_ROWS = 20.0  # for each weight
USUAL_COST = 12.0  # bits; costs are measured from the least only when even that is higher
LEAST_VARIANCE = 0.05  # of the mean

_few, _many = zeros_maker(FEW_STATES), zeros_maker(MAX_STATES)


@kernel
def _describe_branches(rx: ReceiverData, zero: Vector, work: Record) -> None:
    """From the weights: `echo[lag]`, a symbol's 2×2 effect on the error, and each branch's mean, precision and cost."""
    shape, alphabet, echo, states = rx.shape, rx.alphabet, work.echo, lane_count(zero)
    for i in range(0, 4 * (shape.feedback + 1), LANES):
        store(echo, i, 0.0)
    for i in range(shape.front, symbol_features_end(shape)):
        feature = rx.newton.features[i]
        for d in range(shape.dims):
            part = int(feature.place[d] > rx.shape.symbols)
            echo[rx.shape.symbols + part * PLANE - feature.place[d], d, part] += rx.weights[i] * feature.sign[d]
    half_dims, centre, precision = shape.dims / 2, rx.state.source.mean, LOG2E / (gain(rx) * soft_noise(rx))
    spread = (1 - gain(rx)) * precision
    for m in range(alphabet.count):
        re, im = rx.levels[0, m], rx.levels[1, m]
        variance = full(1.0, zero)
        for d in range(2):
            mean = full(echo[0, d, 0] * re + echo[0, d, 1] * im, zero)
            if shape.detector.uneven and by_state(alphabet):
                mean += load(rx.detector.patterns[d], m * states, zero)
            store(work.means, (2 * m + d) * states, mean)
        if shape.detector.uneven:
            variance = (
                load(rx.detector.patterns[VARIANCE], m * states, zero)
                if by_state(alphabet)
                else full(rx.detector.patterns[VARIANCE, m], zero)
            )
            variance = maximum(variance, LEAST_VARIANCE)
        gaussian = ((re - centre[0]) ** 2 + (im - centre[1]) ** 2) * spread
        store(work.precisions, m * states, half_dims * precision / variance)
        store(work.penalties, m * states, half_dims * (log2(variance) - gaussian) - rx.log_prior[m])


@kernel
def _prime(rx: ReceiverData, zero: Vector, scratch: Record) -> None:
    """Start every survivor from the past symbols in the planes."""
    survivors, work, states = rx.detector.survivors, scratch.trellis, lane_count(zero)
    store(survivors, 0, where(lane_numbers(zero) == state_before(rx, scratch), 1.0, FLOOR))
    for ahead in range(rx.shape.feedback):
        for d in range(2):
            pending = 0.0
            for lag in range(ahead + 1, rx.shape.feedback + 1):
                past = rx.shape.symbols + ahead - lag
                pending += work.echo[lag, d, 0] * scratch.planes[past]
                pending += work.echo[lag, d, 1] * scratch.planes[past + PLANE]
            store(survivors, (1 + 2 * ahead + d) * states, full(pending, zero))


@kernel
def _forward(rx: ReceiverData, count: int, stop: int, zero: Vector, scratch: Record) -> None:
    """α and γ up to `stop`. The survivors are kept as they stand after `count` symbols."""
    survivors, work, states = rx.detector.survivors, scratch.trellis, lane_count(zero)
    alphabet, echo, pending, gammas = rx.alphabet, work.echo, work.pending, work.gammas
    size, classes, feedback, two_dims = alphabet.count, alphabet.classes, rx.shape.feedback, rx.shape.dims == 2
    lanes, groups = lane_numbers(zero), states // classes
    oldest = lanes - floor(lanes * (1 / classes)) * classes
    newest = floor(lanes * (1 / groups))
    shifted = (lanes - newest * groups) * classes + newest
    alpha = load(survivors, 0, zero)
    for i in range(0, 2 * feedback * states, states):
        store(pending, i, load(survivors, states + i, zero))
    store(pending, 2 * feedback * states, zero)
    store(pending, (2 * feedback + 1) * states, zero)
    bent, filtered = rx.shape.detector.bent, scratch.observed.filtered
    tail, has_tail = noise.tail_of(rx), rx.state.detector.with_tail > 0
    for t in range(stop):
        store(work.alphas, t * states, alpha)
        re, im = (
            load(pending, 0, zero) + filtered[0, t],
            load(pending, states, zero) + filtered[1, t],
        )
        known_re, known_im = scratch.planes[rx.shape.symbols + t], scratch.planes[rx.shape.symbols + PLANE + t]
        foreign, trust, row = size <= scratch.observed.label[t] < UNKNOWN, scratch.observed.trust[t], t * size * states
        cheapest = full(1e30, zero)
        for m in range(size):
            if foreign:
                off_re = re + (echo[0, 0, 0] * known_re + echo[0, 0, 1] * known_im)
                off_im = im + (echo[0, 1, 0] * known_re + echo[0, 1, 1] * known_im)
                cost = (off_re * off_re + off_im * off_im) * (rx.shape.dims / 2 * LOG2E / rx.state.noise.power)
            else:
                off_re, off_im = re + load(work.means, 2 * m * states, zero), zero
                if two_dims:
                    off_im = im + load(work.means, (2 * m + 1) * states, zero)
                if bent:
                    more_re, more_im = bend.correction(rx, off_re - filtered[0, t], off_im - filtered[1, t])
                    off_re, off_im = off_re + more_re, off_im + more_im
                square = off_re * off_re + off_im * off_im
                cost = square * load(work.precisions, m * states, zero)
                if has_tail:
                    cost = noise.with_tail(cost, tail)
                cost += load(work.penalties, m * states, zero)
            store(gammas, row + m * states, cost)
            cheapest = minimum(cost, cheapest)
        best = np.float32(0) if any_lane(cheapest < USUAL_COST) else least(cheapest)  # the search is slow

        arriving, winner = zero, zero
        for c in range(classes):
            flow, strongest = zero, zero
            for i in range(np.uint64(alphabet.class_start[c]), np.uint64(alphabet.class_start[c + 1])):
                branch = alphabet.by_class[i] * states
                gamma = exp2(maximum((best - load(gammas, row + branch, zero)) * trust, -RANGE))
                store(gammas, row + branch, gamma)
                flow += gamma * alpha
                strongest = maximum(tagged(gamma * alpha, lanes + branch), strongest)
            flow, strongest = flow + swap_neighbours(flow), maximum(strongest, swap_neighbours(strongest))
            if classes == 4:
                flow, strongest = flow + swap_pairs(flow), maximum(strongest, swap_pairs(strongest))
            arriving, winner = where(oldest == c, flow, arriving), where(oldest == c, strongest, winner)
        arriving, winner = permute(arriving, shifted), permute(winner, shifted)
        store(work.arrivals, t * states, arriving)
        store(work.winners, t * states, winner)
        work.totals[t], work.offsets[t] = total(arriving), best
        alpha = maximum(arriving / work.totals[t], FLOOR)

        parent = tag_of(winner)
        symbol = floor(parent * (1 / states))
        sent_re = full(known_re, zero) if foreign else look_up(rx.levels[0], size, symbol)
        if two_dims:
            sent_im = full(known_im, zero) if foreign else look_up(rx.levels[1], size, symbol)
            for lag in range(np.uint64(1), np.uint64(feedback + 1)):
                for d in range(2):
                    at = (2 * np.int64(lag) + d) * states
                    inherited = permute(load(pending, at, zero), parent)
                    store(pending, at - 2 * states, inherited + echo[lag, d, 0] * sent_re + echo[lag, d, 1] * sent_im)
        else:
            for lag in range(np.uint64(1), np.uint64(feedback + 1)):
                at = 2 * np.int64(lag) * states
                store(pending, at - 2 * states, permute(load(pending, at, zero), parent) + echo[lag, 0, 0] * sent_re)
        if t == count - 1:
            store(survivors, 0, alpha)
            for i in range(0, 2 * feedback * states, states):
                store(survivors, states + i, load(pending, i, zero))
    store(work.alphas, stop * states, alpha)


@kernel
def _backward(alphabet: Record, count: int, stop: int, zero: Vector, scratch: Record) -> None:
    """β from `stop`, and from it the table and the decisions for the first `count` symbols."""
    work, states = scratch.trellis, lane_count(zero)
    size, groups = alphabet.count, states // alphabet.classes
    remembered = floor(lane_numbers(zero) * (1 / alphabet.classes))
    beta = full(1.0, zero)
    for t in range(stop - 1, -1, -1):
        alpha, earlier, lane = load(work.alphas, t * states, zero), zero, t % LANES
        for c in range(alphabet.classes):
            onward = permute(beta, remembered + c * groups)
            for i in range(np.uint64(alphabet.class_start[c]), np.uint64(alphabet.class_start[c + 1])):
                m = alphabet.by_class[i]
                through = load(work.gammas, (t * size + m) * states, zero) * onward
                earlier += through
                store(work.joint, (m * LANES + lane) * LANES, narrowed(through * alpha))
        beta = maximum(earlier * (np.float32(1 / FLOOR) / total(earlier)), 1.0)
        if lane == 0 and t < count:
            best, decided = full(0.0), full(0.0)
            for m in range(size):
                chance = maximum(row_totals(work.joint, m * LANES * LANES), FLOOR * FLOOR)
                store(scratch.detected.table, m * BLOCK + t, log2(chance))
                decided, best = where(chance > best, m, decided), maximum(chance, best)
            store(scratch.detected.decided, t, decided)


@kernel
def _draw_path(alphabet: Record, index: int, stop: int, share: float, zero: Vector, scratch: Record) -> None:
    """Draw the path from the posterior.

    Learning from the best path would hide every error and shrink the noise estimate. A drawn path errs as often as the
    posterior says, which is stochastic EM; but where the model is inexact that drifts away, so it departs less often.
    """
    work, states = scratch.trellis, lane_count(zero)
    size, classes, shift = alphabet.count, alphabet.classes, alphabet.classes >> 1
    left, state = uniform(-1 - index), 0
    while state < states - 1 and left >= work.alphas[stop * states + state]:
        left -= work.alphas[stop * states + state]
        state += 1
    for t in range(stop - 1, -1, -1):
        winner = work.winners[t * states + state]
        branch = int(np.float32(winner).view(np.int32)) & (1 << TAG_BITS) - 1
        arriving = work.arrivals[t * states + state]
        left = (arriving - winner) - uniform(index + t) * arriving / share
        if left > 0:
            newest, parents, strongest = (state << shift) // states, (state << shift) % states, branch
            for i in range(alphabet.class_start[newest] * classes, alphabet.class_start[newest + 1] * classes):
                parent = parents + (i & classes - 1)
                other = alphabet.by_class[i >> shift] * states + parent
                if other != strongest and left > 0:
                    left -= work.alphas[t * states + parent] * work.gammas[t * size * states + other]
                    branch = other if left <= 0 else strongest
        scratch.detected.path[t], state = branch // states, branch % states


@inline
def _detect(rx: ReceiverData, span: Span, index: int, soft: bool, zero: Vector, scratch: Record) -> None:
    count, stop = span.stop, span.stop + span.lag
    _describe_branches(rx, zero, scratch.trellis)
    if not rx.state.detector.primed:
        _prime(rx, zero, scratch)
    rx.state.detector.primed = 1
    _forward(rx, count, stop, zero, scratch)
    _backward(rx.alphabet, count, stop, zero, scratch)
    for t in range(0, count, LANES):
        store(scratch.detected.fit, t, log2(load(scratch.trellis.totals, t)) - load(scratch.trellis.offsets, t))
    exact = soft or rx.state.detector.with_tail > 0 or (rx.shape.generative and by_state(rx.alphabet))
    _draw_path(rx.alphabet, index, stop, 1.0 if exact else INEXACT_SHARE, zero, scratch)


@kernel
def detect(rx: ReceiverData, span: Span, index: int, soft: bool, scratch: Record) -> None:
    """For a whole step, whose first symbol has this index."""
    if rx.shape.detector.states == FEW_STATES:
        _detect(rx, span, index, soft, _few(), scratch)
    else:
        _detect(rx, span, index, soft, _many(), scratch)


@inline
def is_blurred(rx: ReceiverData) -> bool:
    """Whether its own symbols would lead the weights astray. The loops can still follow the posteriors' means."""
    is_mature = rx.newton.counts[0].weight * rx.shape.dims > MATURE_ROWS * rx.shape.size
    return is_mature and error_rate(rx) > BLURRED


@kernel
def soften_errors(rx: ReceiverData, count: int, scratch: Record) -> None:
    """Move the errors from the decisions, which are in the planes, to the posteriors' means."""
    detected, planes, symbols, gaps = (
        scratch.detected,
        scratch.planes,
        rx.shape.symbols,
        rx.shape.front_end.places.guide,
    )
    for t in range(-MAX_FEEDBACK, 0, LANES):
        store(planes, gaps + t, 0.0)
        store(planes, gaps + PLANE + t, 0.0)
    for t in range(0, count, LANES):
        best, mass, re, im = full(-1e30), full(0.0), full(0.0), full(0.0)
        for m in range(rx.alphabet.count):
            best = maximum(load(detected.table, m * BLOCK + t), best)
        for m in range(rx.alphabet.count):
            chance = exp2(load(detected.table, m * BLOCK + t) - best)
            mass, re, im = mass + chance, re + chance * rx.levels[0, m], im + chance * rx.levels[1, m]
        unsure = load(detected.weight, t) > 0.0
        store(planes, gaps + t, where(unsure, load(planes, symbols + t) - re / mass, 0.0))
        store(planes, gaps + PLANE + t, where(unsure, load(planes, symbols + PLANE + t) - im / mass, 0.0))
        re, im = weighted_sum(rx, rx.shape.front, symbol_features_end(rx.shape), gaps - symbols + t, full(0.0), scratch)
        store(detected.error, t, load(detected.error, t) + re)
        store(detected.error, ROW + t, load(detected.error, ROW + t) + im)
