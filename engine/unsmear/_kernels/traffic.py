"""Watches what is sent: streaks of labels, and idle patterns."""

from unsmear._kernels.records import ReceiverData
from unsmear._kernels.sizes import MAX_FEEDBACK, Labels
from unsmear._kernels.vector.jit import Record, inline, kernel
from unsmear._kernels.vector.maths import clamp
from unsmear._kernels.vector.simd import LANES, any_lane, full_wide, lane_numbers, load, where
from unsmear.constellation import UNKNOWN

SHORTEST_STREAK = 8  # labels in a row that are worth learning before the symbols after them
REPEAT = 2 * LANES  # symbols in a row that must repeat earlier ones
IDLE_SYMBOLS = 64.0  # of repetition, before learning stops; a short sync word is harmless
IDLE_HOLD = 256.0  # so that a wrong decision does not end it


@kernel
def count_labels(traffic: Record, labels: Labels, at: int, count: int) -> tuple[int, int]:
    """The step's length, cut where a streak of labels ends, and how many labels it holds."""
    if not any_lane(where(lane_numbers(full_wide(0.0)) < count, load(labels, at, full_wide(0.0)), UNKNOWN) < UNKNOWN):
        traffic.streak = 0
        return count, 0
    known = 0
    for t in range(count):
        if labels[at + t] != UNKNOWN:
            traffic.streak += 1
            known += 1
        elif traffic.streak >= SHORTEST_STREAK and t:
            return t, known
        else:
            traffic.streak = 0
    return count, known


@inline
def is_idle(rx: ReceiverData) -> bool:
    """An idle or clock pattern predicts itself, so a model that learned from it would stop reading the samples."""
    return bool(rx.state.traffic.idle > IDLE_SYMBOLS)


@inline
def _same(taught: Labels, at: int, lag: int) -> bool:
    return not any_lane(where(load(taught, at) == load(taught, at - lag), 0.0, 1.0) > 0.0)


@kernel
def watch(traffic: Record, taught: Labels, at: int, count: int) -> bool:
    """Take in the step at `at`. Returns whether its last symbols repeat earlier ones."""
    last, repeats = MAX_FEEDBACK + at + count - LANES, False
    for lag in range(1, min(MAX_FEEDBACK, MAX_FEEDBACK + count - REPEAT) + 1):
        if _same(taught, last, lag) and _same(taught, last - LANES, lag):
            repeats = True
            break
    traffic.idle = clamp(traffic.idle + (count if repeats else -count), 0.0, IDLE_HOLD)
    return repeats
