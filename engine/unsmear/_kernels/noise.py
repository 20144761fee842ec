"""The regression's noise: a Gaussian core and a heavy tail, whose share is learned and may be nothing."""

import math
from typing import NamedTuple

from unsmear._kernels.records import ReceiverData
from unsmear._kernels.vector.jit import Record, inline, kernel
from unsmear._kernels.vector.maths import LOG2E, clamp, exp2
from unsmear._kernels.vector.simd import Vector, absolute, maximum, minimum

LEAST_NOISE, MOST_NOISE = 1e-7, 4.0  # the first is float32 rounding
MEMORY = (256.0, 8192.0)  # symbols: follows the weights' memory, within these
TAIL_MEMORY = 32768.0  # symbols
TAIL_SHARE = (1e-5, 0.5)  # there is always room for a surprise; and what happens more often is the core
TAIL_WIDTH = 8.0  # times the core's variance, at least: a narrower tail could not be told from it
TAIL_EVENTS = 6.0  # remembered outliers that are worth a detector's time


class Tail(NamedTuple):
    """An error that costs c bits in the core costs `entry` + c · `ratio` in the tail."""

    ratio: float
    entry: float


class Squares(NamedTuple):
    """A lesson's errors, shared out between the core and the tail."""

    rows: float
    core_rows: float
    core: float
    tail_rows: float
    tail: float


@inline
def tail_of(rx: ReceiverData) -> Tail:
    return Tail(rx.state.tail.ratio, rx.state.tail.entry)


@inline
def settle_tail(rx: ReceiverData) -> None:
    """For the next step."""
    noise, tail = rx.state.noise, rx.state.tail
    share = clamp(tail.share, TAIL_SHARE[0], TAIL_SHARE[1])
    width = clamp(tail.power / (share * noise.power), TAIL_WIDTH, 1e9)
    tail.ratio = 1 / width
    tail.entry = math.log2((1 / share - 1) * (width if rx.shape.dims == 2 else math.sqrt(width)))


@inline
def has_tail(rx: ReceiverData, least_power: float) -> bool:
    """Whether outliers are more than chance, and have at least this share of the core's power."""
    is_heavy = rx.state.tail.power >= least_power * rx.state.noise.power
    return is_heavy and bool(rx.state.tail.share * min(rx.state.noise.count, TAIL_MEMORY) > TAIL_EVENTS)


@inline
def precision(rx: ReceiverData, variance: float) -> float:
    """Bits for each unit of squared error."""
    return float(rx.shape.dims / 2 * LOG2E / variance)


@inline
def with_tail(cost: Vector, tail: Tail) -> Vector:
    """The mixture's cost, from the core's."""
    return either(cost, cost * tail.ratio + tail.entry)


@inline
def either(cost: Vector, other: Vector) -> Vector:
    """The cost in bits of one thing or the other, within 0.06."""
    overlap = maximum(1.0 - absolute(cost - other) * 0.22, 0.0)
    return minimum(cost, other) - overlap * overlap


@inline
def tail_chance(cost: Vector, tail: Tail) -> Vector:
    return 1.0 / (1.0 + exp2(minimum(tail.entry - cost * (1 - tail.ratio), 60.0)))


@inline
def error_weight(cost: Vector, chance: Vector, tail: Tail) -> Vector:
    """The expected precision of an error, over the core's. One beyond even the tail is its own measure."""
    return 1.0 - chance + chance * minimum(1.0 / cost, tail.ratio)


@inline
def _gain(count: float, rows: float, memory: float) -> float:
    """Of a running mean that weighs recent errors more, since early ones measure the model and not the noise."""
    return max(3 * rows / (max(count, 0.0) + 3 * rows), rows / memory)


@kernel
def update(noise: Record, squared_error: float, rows: float, memory: float, settled: bool) -> None:
    gain = _gain(noise.count, rows, clamp(memory, MEMORY[0], MEMORY[1]))
    noise.power = clamp(noise.power + gain * (squared_error / rows - noise.power), LEAST_NOISE, MOST_NOISE)
    if settled:
        noise.count += rows


@inline
def update_tail(state: Record, squares: Squares) -> None:
    tail, rows = state.tail, squares.rows
    gain = _gain(state.noise.count, rows, TAIL_MEMORY) / rows
    tail.share = clamp(tail.share + gain * (squares.tail_rows - rows * tail.share), 0.0, 1.0)
    tail.power = clamp(tail.power + gain * (squares.tail - rows * tail.power), 0.0, MOST_NOISE)
    if tail.share > TAIL_SHARE[1]:
        state.noise.power = min(state.noise.power * (1 - tail.share) + tail.power + LEAST_NOISE, MOST_NOISE)
        tail.share = tail.power = 0.0
