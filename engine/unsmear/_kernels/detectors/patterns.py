"""A learned mean and variance for each symbol pattern, which is how the trellis models a nonlinear channel.

With up to four points a pattern is a symbol and the state before it. With more it is the symbol alone, and its mean
moves the symbol's level, so that a compressed constellation is also what gets fed back.
"""

from unsmear._kernels.detectors.records import MAX_CLASSES, MAX_STATES
from unsmear._kernels.records import ReceiverData
from unsmear._kernels.sizes import Floats
from unsmear._kernels.traffic import error_rate
from unsmear._kernels.vector.jit import Record, inline, kernel
from unsmear._kernels.vector.maths import exp2
from unsmear._kernels.vector.simd import LANES, load, store

VARIANCE, COUNT = 2, 3  # rows of the patterns' table, after the mean's two parts
STATE_MEMORY = MAX_STATES.bit_length() - 1  # most symbols that a state remembers
MEAN_PRIOR, VARIANCE_PRIOR = 4.0, 40.0  # occurrences' worth of belief that a pattern is like any other
RECENCY = 1.5  # above 1, early errors fade: they were made under other weights
MOST_OWN_ERRORS = 0.02  # above this rate, patterns would follow their own mistakes
MAX_SURPRISE = 12.0  # one outlier must not widen its pattern for long


@inline
def by_state(alphabet: Record) -> bool:
    return bool(alphabet.count <= MAX_CLASSES)


@inline
def _next_state(rx: ReceiverData, state: int, symbol: int) -> int:
    """A state's digits are the recent symbols' classes, newest first."""
    newest = rx.alphabet.class_of[symbol] if symbol < rx.alphabet.count else 0
    return int(newest * rx.shape.detector.states + state) >> (rx.alphabet.classes >> 1)  # type: ignore[no-any-return]


@inline
def state_before(rx: ReceiverData, scratch: Record) -> int:
    """The state that the symbols taught before this step lead to."""
    state = 0
    for k in range(LANES - STATE_MEMORY, LANES):
        state = _next_state(rx, state, int(scratch.observed.earlier[k]))
    return state


@kernel
def explain(rx: ReceiverData, symbols: Floats, count: int, learn: bool, scratch: Record) -> None:
    """Take each pattern's mean out of the lesson's errors or, with `learn`, move the patterns towards what is left."""
    alphabet, table, dims = rx.alphabet, rx.detector.patterns, rx.shape.dims
    state, states = state_before(rx, scratch), rx.shape.detector.states
    longest = rx.newton.counts[0].weight / table.shape[1] + VARIANCE_PRIOR
    is_clear = error_rate(rx) < MOST_OWN_ERRORS
    for t in range(count):
        symbol = int(symbols[t])
        pattern = symbol * states + state if by_state(alphabet) else symbol
        state = _next_state(rx, state, symbol)
        if symbol >= alphabet.count:
            scratch.lesson.spread[t] = 1
        elif not learn:
            scratch.lesson.spread[t] = max(table[VARIANCE, pattern], 1.0)
            for d in range(dims):
                scratch.lesson.error[d, t] -= table[d, pattern]
        elif scratch.lesson.weight[t] and (is_clear or scratch.lesson.told[t]):
            seen, square = min(max(table[COUNT, pattern], 0.0) + 1, longest), 0.0
            table[COUNT, pattern] = seen
            # Until a pattern is known, a large error is more likely its own than the tail's.
            belief = min(scratch.lesson.weight[t] + VARIANCE_PRIOR / seen, 1.0)
            for d in range(dims):
                square += scratch.lesson.error[d, t] ** 2
                change = scratch.lesson.error[d, t] * belief * RECENCY / (seen + MEAN_PRIOR)
                if by_state(alphabet):
                    table[d, pattern] += change
                else:
                    rx.levels[d, symbol] -= change
            surprise = min(square / rx.state.noise.power, MAX_SURPRISE)
            table[VARIANCE, pattern] += (surprise - table[VARIANCE, pattern]) * RECENCY / (seen + VARIANCE_PRIOR)


@inline
def _mean_shift(rx: ReceiverData, d: int, symbol: int) -> float:
    """How far a symbol's patterns move it, weighed by how often each comes."""
    if not by_state(rx.alphabet):
        return float(rx.levels[d, symbol] - rx.alphabet.points[d, symbol])
    table, states, shift, seen = rx.detector.patterns, rx.shape.detector.states, 0.0, 1e-9
    for pattern in range(symbol * states, (symbol + 1) * states):
        shift, seen = shift + table[d, pattern] * table[COUNT, pattern], seen + table[COUNT, pattern]
    return shift / seen


@kernel
def keep_scale(rx: ReceiverData, scratch: Record) -> None:
    """Remove what is linear in the symbol from the means, or they and the filter would shrink to nothing together.

    The common symbols set the scale: rare ones could make up for it by passing as outliers.
    """
    points, count, states = rx.alphabet.points, rx.alphabet.count, rx.shape.detector.states
    chances, mass, mean_re, mean_im = scratch.posteriors.odds, 0.0, 0.0, 0.0
    for m in range(0, count, LANES):
        store(chances, m, exp2(load(rx.log_prior, m) * 3.0))
    for m in range(count):
        mass, mean_re = mass + chances[m], mean_re + chances[m] * points[0, m]
        mean_im += chances[m] * points[1, m]
    mean_re, mean_im = mean_re / mass, mean_im / mass
    for d in range(rx.shape.dims):
        along_re, along_im, power_re, power_im = 0.0, 0.0, 1e-9, 1e-9
        for m in range(count):
            re, im, shift = points[0, m] - mean_re, points[1, m] - mean_im, _mean_shift(rx, d, m) * chances[m]
            along_re, along_im = along_re + re * shift, along_im + im * shift
            power_re, power_im = power_re + chances[m] * re * re, power_im + chances[m] * im * im
        for m in range(count):
            linear = along_re / power_re * (points[0, m] - mean_re) + along_im / power_im * (points[1, m] - mean_im)
            if by_state(rx.alphabet):
                for pattern in range(m * states, (m + 1) * states):
                    rx.detector.patterns[d, pattern] -= linear
            else:
                rx.levels[d, m] -= linear
