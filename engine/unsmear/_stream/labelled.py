"""Finding lock from labels."""

import numpy as np

from unsmear._acquire.channels import Search, with_skews
from unsmear._acquire.correlation import MARGIN, Match
from unsmear._acquire.drift import with_clock, with_ramp
from unsmear._acquire.rehearsal import FEW_LABELS, LEAST_AHEAD, MOST_AHEAD, is_faint
from unsmear._acquire.relock import put_in_step
from unsmear._acquire.start import NEAR_PEAK, Lock, aligned_as, aligned_to, catch_up, lock_on, start_from_decisions
from unsmear._kernels.job import ALWAYS, NEVER
from unsmear._kernels.lock import AS_BEFORE, CONFIRMING_CELLS
from unsmear._kernels.traffic import SHORTEST_STREAK
from unsmear._receiver.receiver import Receiver
from unsmear._receiver.window import MOSTLY_PERIODIC, SHORTEST_PERIOD, Window, repetition
from unsmear._stream.core import Stream
from unsmear._stream.unlabelled import BLIND_SYMBOLS
from unsmear.constellation import UNKNOWN

NEAR = 16  # symbols either way that are searched without waiting for the whole range
MOST_LABELS, LONGEST_WINDOW = 512, 2048  # what one attempt uses
RECENT_LABELS = 128  # tried as well, in case the older ones are from before a change
FAR_LABELS = 20  # fewer cannot stand out over the whole range
FALSE_ALARMS = 1e-4  # for the first attempt; the n-th gets an n-th of it
CARRIER_SPREADS = 4.0  # within which two offsets are the same
LEAST_NOVELTY = 2  # symbols that break such a pattern, as a sync word does
MOST_CLOCK = 64  # symbols of it that are used: more would outweigh the sync word that places them
SPARSE = 8  # symbols for each label


def attempt(stream: Stream) -> bool:
    """Look for the recent labels: first near where they are expected, then over the whole range."""
    progress, plan = stream.progress, stream.plan
    whole = _widest_reach(stream)
    reach = whole if progress.attempt == "far" else min(NEAR, whole)
    ahead = min(MOST_AHEAD, plan.config.search_range) if progress.attempt == "ahead" else 0
    end = progress.position + (max(reach, ahead, plan.config.widest_skew) + MARGIN + plan.reach) * plan.period
    if not stream.has_arrived(end):
        return False
    oldest = _oldest_label(stream)
    known = oldest + np.flatnonzero(stream.buffers.known(oldest, progress.cursor) != UNKNOWN)
    if not len(known):
        progress.attempt = ""
        return True
    breaks = known[1:][np.diff(known) > 1]
    starts = {int(known[-most:][0]) for most in (MOST_LABELS, RECENT_LABELS)} | set(breaks[-1:].tolist())
    progress.attempts += 1
    for start in sorted(starts)[: 1 if progress.false_starts > 1 else None]:
        window = stream.buffers.window(start, progress.cursor, end)
        if (clock := window.clock_length(len(plan.constellation))) > MOST_CLOCK:
            if progress.streak and len(window.labels) - clock < MOST_CLOCK:  # more of the sync word is on its way
                progress.reason, progress.tried_labels = "repetitive", max(progress.search_labels - SHORTEST_STREAK, 0)
                continue
            start += clock - MOST_CLOCK
            window = stream.buffers.window(start, progress.cursor, end)
        if _lock_on_labels(stream, window, start, reach):
            return True
    go_far = progress.attempt != "far" and whole > NEAR and len(known) >= FAR_LABELS
    progress.attempt = "far" if go_far else ""
    if len(known) >= FAR_LABELS:
        progress.may_recall = False
    return True


def _oldest_label(stream: Stream) -> int:
    return max(stream.progress.search_from, stream.progress.cursor - LONGEST_WINDOW)


def _widest_reach(stream: Stream) -> int:
    """Declared pilots look the same a period away, so alone they can only place the stream within half of one."""
    progress, config = stream.progress, stream.plan.config
    oldest = _oldest_label(stream)
    if config.frame and config.frame.pilots and not stream.buffers.any_given(oldest, progress.cursor):
        return min(config.search_range, (config.frame.pilots.period - 1) // 2)
    return config.search_range


def _lock_on_labels(stream: Stream, window: Window, start: int, reach: int) -> bool:
    """Returns whether that ends this attempt."""
    progress, plan, old = stream.progress, stream.plan, stream.receiver
    expected, period = stream.expected(start), plan.period
    rows = window.label_count
    if rows < SHORTEST_STREAK:
        return False
    repeats, share = repetition(window.labels, len(plan.constellation))
    if rows == len(window.labels) and share > MOSTLY_PERIODIC:
        if (
            repeats <= max(plan.fixed.feedback if plan.fixed else 0, SHORTEST_PERIOD - 1)
            and window.novelty(repeats) < LEAST_NOVELTY
        ):
            progress.reason = "repetitive"
            return False
        if reach < _widest_reach(stream) and not progress.announced:
            return False  # a near match may be a later word, taken for the first
    lock = None
    if old and reach <= NEAR and progress.false_starts < 2:
        lock = _confirmed(old, window, expected, min(NEAR_PEAK * (1 if progress.resolved else 2), reach))
    is_known = lock and lock.evidence is None and not is_faint(plan, lock.receiver.noise)
    if not (is_known and progress.announced):  # as after a slip: no need to search
        values = plan.values_of(window.labels)
        looked = Search(window.samples, period, values, expected - reach * period, 2 * reach + 1, stream.known_carrier)
        if match := looked.nearest(expected, FALSE_ALARMS / progress.attempts):
            if progress.attempt == "near" and not is_known and _wants_more(stream, window, match):
                progress.attempt = "ahead"
                if progress.streak and rows < FEW_LABELS:
                    progress.attempt, progress.tried_labels, progress.wanted_labels = "", 0, FEW_LABELS
                return True
            lock = start_at(stream, window, match) or lock
        elif progress.attempts > 2 or not progress.announced:  # until then, the cause of the loss says more
            progress.reason = "silence" if looked.silent else "no match" if rows >= FAR_LABELS else "few labels"
        if not lock and reach <= NEAR and len(window.labels) >= max(SPARSE * rows, BLIND_SYMBOLS[0]):
            lock = _confirmed_blind(stream, window, expected, reach)
    if lock:
        stream.start_tracking(lock, start, resolved=True)
    return lock is not None


def _confirmed(known: Receiver, window: Window, expected: float, reach: int) -> Lock | None:
    """Too few labels to stand out alone can still confirm a model that is already known."""
    if not (alignment := aligned_as(known, window, expected)):
        return None
    recalled, error = put_in_step(known, window, alignment, reach)
    values = window.label_count * known.layout.dims
    if (
        error < min(max(CONFIRMING_CELLS * known.cell, AS_BEFORE * known.noise), 1)
        and error ** (values / 2 - 2) < FALSE_ALARMS
    ):
        return catch_up(recalled, error, window)
    return None


def _confirmed_blind(stream: Stream, window: Window, expected: float, reach: int) -> Lock | None:
    """Lone pilots that are all alike cannot train a filter, but they can place one found from the payload."""
    if stream.plan.adapt != ALWAYS:
        return None
    guess = start_from_decisions(
        stream.plan,
        window.samples,
        expected,
        window.first,
        len(window.labels),
        stream.known_carrier,
        stream.progress.source,
    )
    lock = _confirmed(guess, window, expected, reach) if guess else None
    return lock._replace(evidence=window.label_count) if lock else None


def _wants_more(stream: Stream, window: Window, match: Match) -> bool:
    """Whether the labels are few, and either no more are coming or a faint carrier could slip before they do."""
    is_last = stream.progress.streak == 0
    is_few = window.label_count < FEW_LABELS or window.is_mostly_periodic(len(stream.plan.constellation))
    return is_few and (is_last or is_faint(stream.plan, 1 - match.strength))


def start_at(stream: Stream, window: Window, match: Match) -> Lock | None:
    plan, lock = stream.plan, None
    captured = int((window.samples.stop - match.position) / plan.period) - plan.reach
    ahead = min(min(captured, stream.length or captured) - len(window.labels), MOST_AHEAD)
    ahead = min(ahead, captured - len(window.labels) - plan.config.widest_skew)
    if ahead < LEAST_AHEAD or not _wants_more(stream, window, match):
        ahead = 0
    if alignment := aligned_to(match, window, plan):
        alignment = with_skews(plan, window, alignment)
        alignment = with_clock(plan, window, alignment._replace(clock=stream.period / plan.period - 1))
        alignment = with_ramp(plan, window, alignment)
        old = stream.receiver.alignment() if stream.receiver and stream.progress.announced else None
        if old:
            alignment = alignment._replace(timing_habit=old.timing_habit.stirred())
        if (
            old
            and not (stream.progress.false_starts or alignment.ramp)
            and abs(old.carrier - match.carrier_offset) < CARRIER_SPREADS * match.carrier_spread
        ):
            alignment = alignment._replace(
                carrier=old.carrier, carrier_spread=min(match.carrier_spread, CARRIER_SPREADS * old.carrier_spread)
            )
        lock = lock_on(plan, stream.receiver, window, alignment, ahead)
    if lock is None:
        stream.progress.reason = "poor fit" if stream.receiver or stream.plan.adapt != NEVER else "untrained"
    return lock
