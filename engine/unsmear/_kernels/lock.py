"""What counts as lock: the fit that a new one needs, and the evidence on which one is lost."""

from typing import NamedTuple

from unsmear._kernels.job import DECISIONS_FAIL, DONE, LABELS_DISAGREE, SIGNAL_GONE, Span
from unsmear._kernels.records import ReceiverData
from unsmear._kernels.sizes import PLANE, ROW
from unsmear._kernels.traffic import is_idle
from unsmear._kernels.vector.jit import Record, inline, kernel
from unsmear._kernels.vector.maths import clamp
from unsmear._kernels.vector.simd import LANES, full, lane_numbers, load, total, where

# Gaining lock.
USELESS_NOISE = 0.85  # of the symbols' power: labels that fit worse are not these samples'
OPEN_EYE = 0.85  # of a cell: the most squared error at which decisions alone count as a lock
CONFIRMING_CELLS = 1.6  # the most at which a few labels confirm a known model
AS_BEFORE, HARMLESS_CELLS = 2.0, 0.25  # times the old noise, or cells: an error within either needs no rival

# Noise as strong as the signal leaves a detector at least `cell` of squared error; a link that works leaves less.
DECISION_LIMIT, DECISION_RISE = 0.75, 1.4  # cells beyond the proven noise, or times it if that is more
DRAWN_SHARE = 0.9  # of the noise, which a drawn path adds to its error on any input
LABEL_LIMIT, LABEL_RISE = 0.5, 2.5  # lower, since labels that reveal a change can also teach it
WILD_STEP = 1.3  # limits of mean error, beyond which a step is taken for noise
WILD_LABEL = 8.0  # label limits: the channel has changed, and lock is about to be lost
MAX_EXCESS = 6.0  # limits: the most that one symbol counts for
SPARE_ROWS = 6  # a short step's mean error is uncertain
MAX_DOUBT, MAX_LABEL_DOUBT = 60.0, 24.0  # real values' worth of error beyond the limit

# A faint or absent signal, which the errors hardly show.
STRAIN, QUIET_DOUBT = 1.5, 2.5  # times the noise, and doubt for each symbol
POWER_MEMORY = 8192.0  # symbols
FRONT_MEMORY, QUIET = 1024.0, 0.25  # symbols, and a share of the usual power
SILENT = 0.5  # of that; PAM4's inner points alone stay above it
FAINT, FAINT_GAIN = 0.55, 3.0  # a share of the usual power, and the doubt for each unit below it
SHORTEST_GAP = 32.0  # symbols between open-ended bursts
LONGEST_GAP = 256  # symbols that phase and timing are trusted to coast through


class Errors(NamedTuple):
    rows: float
    squared: float
    capped: float  # with no symbol counting for more than a few limits, so that one spike is no loss of lock


def is_as_before(rx: ReceiverData, error: float) -> bool:
    return bool(error < max(AS_BEFORE * rx.state["lock"]["proven_noise"], HARMLESS_CELLS * rx.shape["cell"]))


def is_wavering(rx: ReceiverData) -> bool:
    """Whether the signal may just have ended."""
    return bool(rx.state["lock"]["faded"] or rx.state["lock"]["decision_doubt"] > MAX_DOUBT / 4)


def clear_doubts(rx: ReceiverData) -> None:
    for name in ("label_doubt", "decision_doubt", "faint_doubt", "gap"):
        rx.state["lock"][name] = 0


@inline
def decision_limit(rx: ReceiverData) -> float:
    proven = rx.state.lock.proven_noise
    return float(max(DECISION_LIMIT * rx.shape.cell + DRAWN_SHARE * proven, DECISION_RISE * proven))


@inline
def label_limit(rx: ReceiverData) -> float:
    limit = max(LABEL_LIMIT * rx.shape.cell, LABEL_RISE * rx.state.lock.proven_noise)
    return float(min(limit, USELESS_NOISE))


@inline
def wildest_label(rx: ReceiverData) -> float:
    return WILD_LABEL * label_limit(rx)


@inline
def labels_agree(rx: ReceiverData) -> bool:
    return bool(rx.state.lock.label_doubt == 0)


@inline
def decisions_agree(rx: ReceiverData) -> bool:
    return bool(rx.state.lock.decision_doubt == 0)


@kernel
def _loudness(rx: ReceiverData, most_usual: float, span: Span, scratch: Record) -> tuple[bool, bool]:
    """Whether any stretch of the filtered samples is far weaker than usual, and whether they are as a whole.

    When a transmitter stops, feedback can keep a pattern going on no input, and would soon learn to do so perfectly.
    """
    lock, filtered = rx.state.lock, scratch.observed.filtered
    floor, power, faded = QUIET * min(lock.front_power, most_usual), 0.0, False
    for t in range(span.start, span.stop, LANES):
        re, im, count = load(filtered, t), load(filtered, ROW + t), min(span.stop - t, LANES)
        stretch = total(where(lane_numbers(0.0) < count, re * re + im * im, 0.0))
        power, faded = power + stretch, faded or (count >= LANES // 2 and stretch < floor * count)
        if lock.silence < SHORTEST_GAP:
            lock.silence = lock.silence + count if stretch < floor * SILENT * count else 0.0
    count = span.stop - span.start
    power = clamp(power / count, 0.0, 1e6)
    if not is_idle(rx):
        lock.front_power += (power - lock.front_power) * (count / FRONT_MEMORY if lock.front_power else 1.0)
    lock.faded = faded
    return faded, faded and power < floor * SILENT


class Judgement(NamedTuple):
    believable: bool  # a step that argues against lock teaches nothing, so the model is whole when the signal returns
    faded: bool
    quiet: bool


@inline
def weigh(
    rx: ReceiverData, span: Span, told: Errors, own: Errors, with_own: bool, most_usual: float, scratch: Record
) -> Judgement:
    """Add a span's evidence against lock."""
    lock, dims, excess = rx.state.lock, rx.shape.dims, rx.state.calibration.excess
    faded, quiet = _loudness(rx, most_usual, span, scratch)
    strained = own.rows > 0 and own.capped / max(own.rows, 1.0) + excess > STRAIN * rx.state.noise.power
    quiet = quiet and strained
    most_told, most_own = label_limit(rx), decision_limit(rx)
    lock.label_doubt = max(lock.label_doubt + dims * (told.capped / most_told - told.rows), 0.0)
    own_excess = (own.capped + own.rows * excess) / most_own - own.rows
    lock.decision_doubt = max(lock.decision_doubt + (QUIET_DOUBT * own.rows if quiet else dims * own_excess), 0.0)
    allowed = (told.rows + SPARE_ROWS) * most_told + with_own * (own.rows + SPARE_ROWS) * most_own
    fits = told.squared + with_own * own.squared < WILD_STEP * allowed
    faded = faded and own.rows > 0 and (strained or not rx.shape.generative)
    return Judgement(fits and not quiet and lock.faint_doubt < MAX_DOUBT / 4, faded, quiet)


@kernel
def watch_power(rx: ReceiverData, count: int, repeats: bool, labelled: bool, scratch: Record) -> None:
    """After a drop in gain, the inner points fit the whole signal well, and only their power gives it away."""
    lock, powers = rx.state.lock, full(0.0)
    for t in range(0, count, LANES):
        re, im = load(scratch.planes, rx.shape.symbols + t), load(scratch.planes, rx.shape.symbols + PLANE + t)
        powers += where(lane_numbers(0.0) < count - t, re * re + im * im, 0.0)
    if labelled or repeats or is_idle(rx):
        lock.faint_doubt = 0
    else:
        shortfall = FAINT * count - total(powers) / lock.symbol_power
        lock.faint_doubt = clamp(lock.faint_doubt + FAINT_GAIN * shortfall, 0.0, 1e6)
    if not (repeats or lock.faint_doubt):
        lock.power_count = min(lock.power_count + count, POWER_MEMORY)
        change = (total(powers) - count * lock.symbol_power) / max(lock.power_count, count)
        lock.symbol_power = clamp(lock.symbol_power + change, 0.01, 4.0)


@inline
def verdict(rx: ReceiverData, count: int, absent: bool, last_chance: bool) -> int:
    """Why lock is lost after a step, or DONE. It is the `last_chance` if a streak of labels has just ended."""
    lock = rx.state.lock
    lock.gap = lock.gap + count if absent else 0.0
    if lock.label_doubt > MAX_LABEL_DOUBT / (3 if last_chance else 1):
        return LABELS_DISAGREE
    if max(lock.decision_doubt, lock.faint_doubt) > MAX_DOUBT:
        return DECISIONS_FAIL
    if lock.gap > LONGEST_GAP or (rx.shape.open_ended and max(lock.silence, lock.gap) >= SHORTEST_GAP):
        return SIGNAL_GONE
    return DONE
