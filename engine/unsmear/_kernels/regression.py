"""The linear regression inside every model: features × weights, its residual, and how it learns.

Usually it predicts the symbol from samples and past symbols, which gives the MMSE feedback equalizer. A generative
one predicts a sample from symbols and past samples. Either way the target is a last feature of weight −1, so the
error is −Σ weight · feature.
"""

import math

import numpy as np

from unsmear._frontend.mixer import make_images
from unsmear._kernels import newton, prior
from unsmear._kernels.job import Span
from unsmear._kernels.loops import has_carrier, has_timing, owns_timing
from unsmear._kernels.records import ReceiverData
from unsmear._kernels.sizes import PLANE, ROW, Floats
from unsmear._kernels.vector.jit import Record, inline, kernel
from unsmear._kernels.vector.maths import clamp, look_up
from unsmear._kernels.vector.simd import (
    LANES,
    WIDE,
    Vector,
    absolute,
    full,
    full_wide,
    lane_numbers,
    load,
    store,
    total,
    where,
)
from unsmear.constellation import UNKNOWN

SQUARE_SCALE, CUBE_SCALE = 0.5, 0.25  # bring products near the samples' power, for one step size to suit all
MAX_SHRINKAGE = 0.9
MEMORY_GAIN = 0.12  # log change for one standard deviation of agreement between successive gradients
MEMORY_DRIFT = 0.1  # agreement that is put down to chance
ERROR_DRIFT = 20.0  # and to wrong decisions, for each unit of their rate
TREND_STEPS = 32
DRIFT_GAIN = 0.4  # a little more than critical damping's 0.25
DRIFT_MEMORY = 6.0  # memories, after which a drift is forgotten
MAX_MEMORY = 2.0**17


@kernel
def multiply_samples(rx: ReceiverData, count: int, scratch: Record) -> None:
    """Images, and Volterra terms, each in its own planes: x·x* and x·x·x*."""
    planes, front_end = scratch.planes, rx.shape.front_end
    if rx.shape.images:
        make_images(count, front_end, rx.state.sync, planes)
    for term in range(len(rx.products)):
        factors, cubic = rx.products[term].factors, rx.products[term].order == 3
        centre = 1.0 if factors[0] == factors[1] and not cubic else 0.0
        scale = CUBE_SCALE if cubic else SQUARE_SCALE
        for t in range(0, count, LANES):
            a, b, c = factors[0] + t, factors[1] + t, factors[2] + t
            out = front_end.places.products + term * front_end.parts * PLANE + t
            re = load(planes, a) * load(planes, b) - centre
            if front_end.parts == 2:
                re += load(planes, a + PLANE) * load(planes, b + PLANE)
                im = load(planes, a + PLANE) * load(planes, b) - load(planes, a) * load(planes, b + PLANE)
                if cubic:
                    c_re, c_im = load(planes, c), load(planes, c + PLANE)
                    re, im = re * c_re - im * c_im, re * c_im + im * c_re
                store(planes, out + PLANE, im * scale)
            elif cubic:
                re *= load(planes, c)
            store(planes, out, re * scale)


@kernel
def weigh_gaps(rx: ReceiverData, count: int, any_missing: bool, scratch: Record) -> None:
    """A missing sample adds its weight's square to the noise, and a symbol's own leaves no trust at all."""
    noise, front_end = rx.state.noise.power, rx.shape.front_end
    for t in range(0, count, LANES):
        trust = full(1.0)
        if any_missing:
            extra = full(0.0)
            for i in range(rx.shape.size + 1):
                extra += load(scratch.planes, rx.newton.features[i].gap + t) * rx.weights[i] ** 2
            absent = full(1.0)
            for channel in range(front_end.channels):
                absent *= load(scratch.planes, front_end.places.missing + channel * front_end.rate * PLANE + t)
            trust = where(absent < 0.5, noise / (noise + extra), 0.0)
        store(scratch.observed.trust, t, trust)


@inline
def weighted_sum(
    rx: ReceiverData, first: int, last: int, at: int, zero: Vector, scratch: Record
) -> tuple[Vector, Vector]:
    """Σ weight · feature over features `first` to `last`, for as many symbols from `at` as `zero` has lanes."""
    re, im, planes = zero, zero, scratch.planes
    for i in range(np.uint64(first), np.uint64(last)):
        feature, weight = rx.newton.features[i], rx.weights[i]
        re += load(planes, feature.place[0] + at, zero) * (weight * feature.sign[0])
        if rx.shape.dims == 2:
            im += load(planes, feature.place[1] + at, zero) * (weight * feature.sign[1])
    return re, im


@kernel
def filter_samples(rx: ReceiverData, start: int, stop: int, scratch: Record) -> None:
    """The part of the sum that the samples give."""
    shape, filtered, t = rx.shape, scratch.observed.filtered, start
    baseline = rx.state.sync.baseline
    while stop - t > LANES:
        wide_re, wide_im = weighted_sum(rx, 0, shape.front, t, full_wide(0.0), scratch)
        store(filtered, t, wide_re + baseline.re.value)
        store(filtered, ROW + t, wide_im + baseline.im.value)
        t += WIDE
    if t < stop:
        re, im = weighted_sum(rx, 0, shape.front, t, full(0.0), scratch)
        store(filtered, t, re + baseline.re.value)
        store(filtered, ROW + t, im + baseline.im.value)
    if shape.generative:
        for d in range(shape.dims):
            target = rx.newton.features[shape.size].place[d]
            for t in range(start, stop, LANES):
                store(filtered, d * ROW + t, load(filtered, d * ROW + t) - load(scratch.planes, target + t))


@inline
def symbol_features_end(shape: Record) -> int:
    return int(shape.size if shape.generative else shape.size + 1)


@inline
def symbol_power(rx: ReceiverData) -> float:
    """The power of the regression's symbol side, and so of the filtered samples that it balances."""
    power = 1e-3
    for i in range(rx.shape.front, symbol_features_end(rx.shape)):
        power += rx.weights[i] ** 2
    return power


@inline
def _unlearned(rx: ReceiverData) -> float:
    return clamp(rx.state.noise.unlearned, -rx.state.noise.power / 2, rx.state.noise.power * 0.9)


@inline
def gain(rx: ReceiverData) -> float:
    """A least-squares filter shrinks the symbols towards their mean, by its error's share of their variance."""
    learned = rx.state.noise.power - _unlearned(rx)
    return 1.0 if rx.shape.generative else 1 - min(learned / prior.variance(rx.state.source), MAX_SHRINKAGE)


@inline
def soft_noise(rx: ReceiverData) -> float:
    """Around a point, once that shrinking is undone."""
    shrunk = gain(rx)
    return float(max(rx.state.noise.power + _unlearned(rx) * (1 / shrunk - 1), rx.state.noise.power / 2) / shrunk)


@inline
def is_foreign(rx: ReceiverData, t: int, scratch: Record) -> Vector:
    """Which of the symbols from `t` are known values outside the constellation."""
    label = load(scratch.observed.label, t)
    return where(label < UNKNOWN, label, 0.0) > rx.alphabet.count - 1


@inline
def place_symbol(rx: ReceiverData, symbol: int, t: int, scratch: Record) -> None:
    size = rx.alphabet.count
    for d in range(2):
        value = 0.0
        if symbol < size:
            value = rx.levels[d, symbol]
        elif symbol - size < rx.foreign.shape[1]:
            value = rx.foreign[d, symbol - size]
        scratch.planes[rx.shape.symbols + d * PLANE + t] = value


@kernel
def place_symbols(rx: ReceiverData, symbols: Floats, span: Span, scratch: Record) -> None:
    """Put the symbols' levels in the planes, around any known values outside the constellation."""
    for t in range(span.start, span.stop, LANES):
        foreign = is_foreign(rx, t, scratch)
        for d in range(2):
            at, level = rx.shape.symbols + d * PLANE + t, look_up(rx.levels[d], rx.alphabet.count, load(symbols, t))
            store(scratch.planes, at, where(foreign, load(scratch.planes, at), level))


@kernel
def find_errors(rx: ReceiverData, span: Span, scratch: Record) -> None:
    """The lesson's errors, for the symbols now in the planes."""
    for t in range(span.start, span.stop, LANES):
        re, im = weighted_sum(rx, rx.shape.front, symbol_features_end(rx.shape), t, full(0.0), scratch)
        store(scratch.lesson.error, t, 0.0 - load(scratch.observed.filtered, t) - re)
        store(scratch.lesson.error, ROW + t, 0.0 - load(scratch.observed.filtered, ROW + t) - im)


@inline
def _correlate(rx: ReceiverData, start: int, count: int, zero: Vector, scratch: Record) -> None:
    wanted, weighted = lane_numbers(zero) < count, scratch.lesson.weighted
    errors = where(wanted, load(weighted, start, zero), 0.0), where(wanted, load(weighted, ROW + start, zero), 0.0)
    newton.correlate(rx.newton, rx.shape.size, scratch.planes, start, rx.shape.dims, errors, scratch.newton)


@kernel
def find_gradient(rx: ReceiverData, span: Span, scratch: Record) -> tuple[float, float, float]:
    """The gradient, for `descend` or `newton_step`. Returns the error's slopes against carrier, timing and tone.

    Turning or delaying the samples is the same as a certain change of the weights, so these slopes cost no more
    filtering, and they vanish exactly where the weights are at rest: loops and weights never push each other along.
    """
    count = span.stop - span.start
    if count > LANES:
        _correlate(rx, span.start, count, full_wide(0.0), scratch)
    else:
        _correlate(rx, span.start, count, full(0.0), scratch)
    shape, features, weights, gradient = rx.shape, rx.newton.features, rx.weights, scratch.newton.gradient
    phase, timing = np.float32(0), np.float32(0)
    if has_carrier(shape.front_end):
        for i in range(0, shape.size, 2):
            phase += features[i].spin * (weights[i] * gradient[i + 1] - weights[i + 1] * gradient[i])
    if has_timing(shape.front_end):
        for i in range(shape.front):
            later = features[i].later
            if later >= 0:
                timing += weights[i] * gradient[later] - weights[later] * gradient[i]
    tone = 0.0
    if shape.tone >= 0:
        tone = weights[shape.tone] * gradient[shape.tone + 1] - weights[shape.tone + 1] * gradient[shape.tone]
    return np.float64(phase), np.float64(timing), tone if has_carrier(shape.front_end) else -tone


@kernel
def descend(rx: ReceiverData, squared_error: float, rows: float, scratch: Record) -> float:
    """LMS. Returns the share of an error in phase or timing that it has corrected.

    The step is cut to |e|² / |gradient|² where it would overshoot, so no step size diverges.
    """
    length = full(0.0)
    for i in range(0, rx.shape.size, LANES):
        length += load(scratch.newton.gradient, i) * load(scratch.newton.gradient, i)
    step = min(rx.shape.step, squared_error / (total(length) + 1e-30))
    for i in range(0, rx.shape.size, LANES):
        store(rx.weights, i, load(rx.weights, i) + load(scratch.newton.gradient, i) * step)
    return float(step * rows)


@inline
def _delay_direction(rx: ReceiverData, direction: Floats) -> None:
    """The change of the weights that delays their output."""
    for i in range(0, rx.shape.size, LANES):
        store(direction, i, 0.0)
    for i in range(rx.shape.front):
        later = rx.newton.features[i].later
        if later >= 0:
            direction[later] += rx.weights[i]
            direction[i] -= rx.weights[later]


@kernel
def newton_step(
    rx: ReceiverData, squared_error: float, rows: float, information: float, own_errors: float, scratch: Record
) -> float:
    """RLS on `rows` symbols, which are worth `information` labels. Returns the same share as `descend`.

    Its memory sets itself: while the channel outruns the weights, successive gradients agree.
    """
    shape, state = rx.shape, rx.state
    memory = shape.memory if shape.memory else state.memory
    newton.observe(
        rx.newton, 0, scratch.planes, shape.dims, scratch.lesson.weight, rows, information, memory, scratch.newton
    )
    if owns_timing(rx):
        _delay_direction(rx, scratch.newton.update)
        newton.hold_direction(rx.newton, scratch.newton)
    newton.solve_safely(rx.newton, squared_error, scratch.newton)
    weight, rows = rx.newton.counts[0].weight, information
    keep, scale = 1 - max(rows / weight, 1 / TREND_STEPS), math.sqrt(shape.dims / (rows * state.noise.power))
    # Once the memory limits it, the channel is moving: follow its drift too, as a second-order loop would.
    fading = weight >= memory and not shape.memory and state.noise.count > DRIFT_MEMORY * weight
    coasting, acceleration = max(1 - rows / (DRIFT_MEMORY * weight), 0.0), fading * DRIFT_GAIN / weight
    agreement, length = full(0.0), full(0.0)
    for i in range(0, shape.size, LANES):
        velocity = load(rx.velocity, i) * coasting + load(scratch.newton.update, i) * acceleration
        store(rx.velocity, i, where(absolute(velocity) > newton.TINY**2, velocity, 0.0))
        store(rx.weights, i, load(rx.weights, i) + load(scratch.newton.update, i) + velocity * rows)
        surprise, trend = load(scratch.newton.whitened, i) * scale, load(rx.trend, i)
        agreement, length = agreement + surprise * trend, length + trend * trend
        store(rx.trend, i, keep * trend + surprise if state.noise.count > 0 else full(0.0))
    score = clamp(total(agreement) / math.sqrt(total(length) + 1e-9), -4.0, 16.0)
    memory = (state.memory + 2 * rows * (weight < state.memory - rows)) * math.exp(
        MEMORY_GAIN * (MEMORY_DRIFT + ERROR_DRIFT * own_errors - score)
    )
    shortest = max(32.0, 4.0 * shape.size / shape.dims)
    state.memory = clamp(memory, shortest, min(max(4 * weight, 4 * shortest), MAX_MEMORY))
    return float(rows / weight)
