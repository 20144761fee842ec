"""Watches what is sent: streaks of labels, and traffic that is too predictable to learn from."""

from unsmear._kernels.records import ReceiverData
from unsmear._kernels.sizes import MAX_FEEDBACK, Labels
from unsmear._kernels.vector.jit import Record, inline, kernel
from unsmear._kernels.vector.maths import clamp
from unsmear._kernels.vector.simd import LANES, any_lane, full_wide, lane_numbers, load, store, total, where
from unsmear.constellation import UNKNOWN

SHORTEST_STREAK = 8  # labels in a row that are worth learning before the symbols after them
GLANCE = 5  # symbols that are enough, if they repeat nothing
REPEAT_MEMORY = 128.0  # comparisons
PREDICTABLE, PERIODIC = 0.5, 0.9  # repetition beyond chance, from 0 to 1; labels may be all that there is to learn from
IDLE_SYMBOLS = 64.0  # of repetition, before learning stops; a short sync word is harmless
DRIFT_RISK, SAFE_ERRORS, DRIFT_SYMBOLS = 0.2, 0.06, 4096.0  # for each unit of error rate above the safe one
BREAKS = 3  # one wrong label makes two
IDLE_HOLD = 256.0  # so that a wrong decision does not end it


@kernel
def count_labels(traffic: Record, labels: Labels, at: int, count: int) -> tuple[int, int]:
    """The step's length, cut where a streak of labels ends, and how many labels it holds."""
    if not any_lane(where(lane_numbers(full_wide(0.0)) < count, load(labels, at, full_wide(0.0)), UNKNOWN) < UNKNOWN):
        traffic.streak, traffic.alone = 0, traffic.alone + count
        return count, 0
    known = traffic.alone = 0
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
def error_rate(rx: ReceiverData) -> float:
    """As the recent posteriors predict it."""
    return float(rx.state.recent.errors / max(rx.state.recent.symbols, 1.0))


@inline
def risk_of_drift(rx: ReceiverData) -> float:
    """The chance that a model which errs often has wandered off unawares, since labels last held it."""
    return DRIFT_RISK * max(error_rate(rx) - SAFE_ERRORS, 0.0) * min(rx.state.traffic.alone / DRIFT_SYMBOLS, 1.0) ** 2


@inline
def is_idle(rx: ReceiverData) -> bool:
    """An idle pattern or a file of zeros predicts itself, so a model that learned from it would stop listening."""
    return bool(rx.state.traffic.idle > IDLE_SYMBOLS)


@kernel
def wake(rx: ReceiverData, taught: Labels, start: int, stop: int) -> None:
    """Symbols that were told are sure, so a few that break a pattern end it: a sync word has the most to teach."""
    period, broken = 1, 0
    for lag in range(2, MAX_FEEDBACK + 1):
        period = lag if rx.repeats[MAX_FEEDBACK - lag] > rx.repeats[MAX_FEEDBACK - period] + PREDICTABLE / 2 else period
    for t in range(MAX_FEEDBACK + start, MAX_FEEDBACK + stop):
        broken += taught[t] != taught[t - period]
    if period > 1 and broken >= BREAKS:
        rx.state.traffic.idle = 0
        store(rx.repeats, 0, full_wide(0.0))


@kernel
def watch(rx: ReceiverData, taught: Labels, at: int, count: int, labelled: bool) -> None:
    """Take in the step at `at`, by comparing its last symbols with those before them."""
    zero, traffic, chance = full_wide(0.0), rx.state.traffic, 1 / rx.alphabet.count
    same, compared, usual = zero, 0, load(rx.repeats, 0, zero)
    is_suspect = labelled or any_lane(usual > PREDICTABLE / 2)
    while compared < min(count, LANES):
        compared += 1
        t = at + count - compared
        same += where(load(taught, t, zero) == taught[MAX_FEEDBACK + t], 1.0, 0.0)
        if compared == GLANCE and not (is_suspect or any_lane(same == GLANCE)):
            break
    now = (same * (1 / compared) - chance) * (1 / (1 - chance))
    usual += (now - usual) * (compared / REPEAT_MEMORY)
    store(rx.repeats, 0, usual)
    repeats = any_lane(usual > (PERIODIC if labelled else PREDICTABLE))
    repeats |= compared * rx.alphabet.log_count >= LANES and any_lane(now > PERIODIC)  # chance gives few such
    if not labelled and compared == LANES and total(now) > PREDICTABLE * MAX_FEEDBACK:  # one symbol has taken over
        traffic.idle = max(traffic.idle, 2 * IDLE_SYMBOLS)
    traffic.idle = clamp(traffic.idle + (count if repeats else -count), 0.0, IDLE_HOLD)
