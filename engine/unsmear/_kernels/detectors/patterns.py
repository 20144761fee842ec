"""A learned mean and variance for each symbol pattern, which is how the trellis models a nonlinear channel.

With up to four points a pattern is a symbol and the state before it. With more it is the symbol alone, and its mean
moves the symbol's level, so that a compressed constellation is also what gets fed back.
"""

from unsmear._kernels.detectors.records import MAX_CLASSES, MAX_STATES
from unsmear._kernels.records import ReceiverData
from unsmear._kernels.sizes import Floats
from unsmear._kernels.vector.jit import Record, inline, kernel
from unsmear._kernels.vector.simd import (
    LANES,
)

VARIANCE, COUNT = 2, 3  # rows of the patterns' table, after the mean's two parts
STATE_MEMORY = MAX_STATES.bit_length() - 1  # most symbols that a state remembers
MEAN_PRIOR, VARIANCE_PRIOR = 4.0, 40.0  # occurrences' worth of belief that a pattern is like any other
RECENCY = 1.5  # above 1, early errors fade: they were made under other weights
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
    for t in range(count):
        symbol = int(symbols[t])
        pattern = symbol * states + state if by_state(alphabet) else symbol
        state = _next_state(rx, state, symbol)
        if symbol >= alphabet.count:
            continue
        if not learn:
            for d in range(dims):
                scratch.lesson.error[d, t] -= table[d, pattern]
        elif scratch.lesson.weight[t]:
            seen, square = min(max(table[COUNT, pattern], 0.0) + 1, longest), 0.0
            table[COUNT, pattern] = seen
            for d in range(dims):
                square += scratch.lesson.error[d, t] ** 2
                change = scratch.lesson.error[d, t] * RECENCY / (seen + MEAN_PRIOR)
                if by_state(alphabet):
                    table[d, pattern] += change
                else:
                    rx.levels[d, symbol] -= change
            surprise = min(square / rx.state.noise.power, MAX_SURPRISE)
            table[VARIANCE, pattern] += (surprise - table[VARIANCE, pattern]) * RECENCY / (seen + VARIANCE_PRIOR)


@kernel
def keep_scale(rx: ReceiverData) -> None:
    """Remove what is linear in the symbol from the means, or they and the filter would shrink to nothing together."""
    alphabet, table, levels = rx.alphabet, rx.detector.patterns, rx.levels
    states = rx.shape.detector.states
    for d in range(rx.shape.dims):
        along_re, along_im = 0.0, 0.0
        for m in range(alphabet.count):
            shift = levels[d, m] - alphabet.points[d, m]
            if by_state(alphabet):
                for pattern in range(m * states, (m + 1) * states):
                    shift += table[d, pattern] / states
            along_re += alphabet.dual[0, m] * shift
            along_im += alphabet.dual[1, m] * shift
        for m in range(alphabet.count):
            linear = along_re * alphabet.points[0, m] + along_im * alphabet.points[1, m]
            if by_state(alphabet):
                for pattern in range(m * states, (m + 1) * states):
                    table[d, pattern] -= linear
            else:
                levels[d, m] -= linear
