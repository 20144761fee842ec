"""Finding lock without labels: the old model again, or a blind start."""

import math

import numpy as np

from unsmear._acquire import relock
from unsmear._acquire.changes import changes_in
from unsmear._acquire.start import Lock, aligned_as, start_from_decisions
from unsmear._frontend.alignment import Alignment
from unsmear._frontend.samples import Samples
from unsmear._kernels.job import ALWAYS, NEVER
from unsmear._kernels.lock import SURE, USELESS_NOISE
from unsmear._receiver.receiver import NO_LIMIT, Receiver
from unsmear._receiver.window import Window
from unsmear._stream.core import Stream

RECALL_SYMBOLS, FAINT_SYMBOLS = 192, 1024
BLIND_SYMBOLS = (512, 6144)
RECALL_WAITS, BLIND_WAITS = (32, 2048), (512, 8192)  # symbols between tries, which grow with the wait so far
LONGEST_COAST = 2**16  # symbols
LEAST_AHEAD = 32  # symbols read beyond the search range
WATCHED = 2048  # symbols ahead, at most
SHORTEST_BURST = 96  # symbols
AS_SURE = 0.8  # of a fresh model's evidence, which was fitted to these very samples


def next_try(stream: Stream) -> int:
    """The index at which flat results must pause, so that a signal is met where it begins."""
    progress = stream.progress
    return progress.change_at if progress.change_at > progress.cursor else NO_LIMIT


def try_without_labels(stream: Stream) -> bool | None:
    """Try the old model, then a blind start, if their time has come. None if it has not, False if samples lack."""
    progress, plan = stream.progress, stream.plan
    may_start = progress.announced or not progress.had_labels
    if may_start and plan.adapt != ALWAYS and not progress.had_labels:
        progress.reason = "no training" if stream.receiver or plan.adapt != NEVER else "untrained"
    may_start &= plan.adapt == ALWAYS
    since = max(progress.search_from, progress.change_at * (progress.change_at <= progress.cursor))
    waited = progress.cursor - since
    blind = may_start and progress.cursor >= progress.blind_at
    # A new signal may have another carrier; but only the old model keeps a rotation that labels settled.
    is_new = blind and not progress.resolved and progress.cursor == progress.change_at > progress.search_from
    old = stream.receiver if progress.may_recall and progress.cursor >= progress.recall_at and not is_new else None
    if (
        progress.may_coast
        and stream.receiver
        and progress.cursor - progress.search_from < LONGEST_COAST
        and not (old or is_new)
    ):
        if not (samples := _waits_for(stream, RECALL_SYMBOLS)):
            return False
        if _coast(stream, stream.receiver, samples):
            return True
    watches = (may_start or (stream.receiver and progress.may_recall)) and progress.cursor >= progress.watch_at
    if not (old or blind or watches):
        return None
    ahead = min(RECALL_SYMBOLS if old else BLIND_SYMBOLS[1], plan.config.search_range + LEAST_AHEAD)
    if not (samples := _waits_for(stream, ahead)):
        return False
    ahead = min(ahead, stream.captured(progress.position) - progress.cursor)
    if old:
        progress.recall_at = progress.cursor + int(np.clip(waited // 4, *RECALL_WAITS))
        _recall(stream, old, samples, ahead)
        return True
    changes = _changes_ahead(stream, samples, min(ahead, WATCHED))
    if blind:
        progress.blind_at = progress.cursor + int(np.clip(waited // 2, *BLIND_WAITS))
        steady = next((change for change in changes if waited + change >= SHORTEST_BURST), ahead)
        _start_blind(stream, samples, min(waited, BLIND_SYMBOLS[1] - steady), steady)
    progress.watch_at = progress.cursor + max(min(ahead, WATCHED) // 2, LEAST_AHEAD)
    if changes and changes[0] < ahead - SHORTEST_BURST:
        progress.change_at = progress.watch_at = progress.cursor + changes[0]
        progress.recall_at, progress.blind_at = min(progress.recall_at, progress.change_at), progress.change_at
    return True


def _waits_for(stream: Stream, ahead: int) -> Samples | None:
    """The samples up to that many symbols ahead, once they have all arrived."""
    end = stream.progress.position + (ahead + stream.plan.reach) * stream.plan.period
    if not stream.has_arrived(end):
        return None
    stream.seal(stream.progress.cursor + 1)
    return stream.buffers.samples(end)


def _changes_ahead(stream: Stream, samples: Samples, ahead: int) -> list[int]:
    front_end, position = stream.plan.front_end, stream.progress.position
    if not (levels := front_end.levels(samples.between(position, position + ahead * stream.plan.period))):
        return []
    signals = (front_end.run(samples, Alignment(position, levels, lead=c), ahead) for c in range(len(levels)))
    return next(filter(None, (changes_in(signal, front_end.rate) for signal in signals)), [])


def _coasted(stream: Stream, old: Receiver) -> Alignment:
    alignment = old.alignment()
    elapsed = (stream.progress.position - old.position) / (stream.plan.period * (1 + alignment.clock))
    return alignment.moved(elapsed, stream.plan.period)


def _coasting(stream: Stream, old: Receiver) -> Receiver:
    twin = old.copy()
    twin.place(_coasted(stream, old))
    return twin


def _window(stream: Stream, samples: Samples, count: int) -> Window:
    return Window.of(samples, stream.progress.cursor - stream.progress.first, np.empty(0, np.uint16)).extended(count)


def _coast(stream: Stream, old: Receiver, samples: Samples) -> bool:
    """The cheapest try, which is made on every block: the old receiver just as it would stand by now."""
    window = _window(stream, samples, RECALL_SYMBOLS)
    if old.trial(window, _coasted(stream, old), relock.OPENING)["evidence"] <= 0:
        return False
    receiver = _coasting(stream, old)
    if not relock.is_open(receiver, window):
        return False
    stream.start_tracking(Lock(receiver, None), stream.progress.cursor, resolved=False)
    return True


def _recalled(stream: Stream, old: Receiver, window: Window) -> tuple[Receiver, float]:
    """Its twin, in step with the window, and that one's error."""
    progress = stream.progress
    if len(window.labels) < relock.OPENING or not (alignment := aligned_as(old, window, progress.position)):
        return _coasting(stream, old), math.inf
    # Of the rotations that fit equally, the one that the carrier would have coasted to is the best guess.
    known = _coasted(stream, old) if progress.announced else old.alignment()
    return relock.put_in_step(old, window, alignment, reach=0, phase=known.phase)


def _recall(stream: Stream, old: Receiver, samples: Samples, ahead: int) -> None:
    window = _window(stream, samples, min(ahead, RECALL_SYMBOLS))
    receiver, error = _recalled(stream, old, window)
    if error < USELESS_NOISE and relock.is_open(receiver, window):
        receiver.resume(error, len(window.labels))
        stream.start_tracking(Lock(receiver, None), stream.progress.cursor, resolved=False)


def _start_blind(stream: Stream, samples: Samples, behind: int, ahead: int) -> None:
    progress, plan = stream.progress, stream.plan
    if ahead + behind < min(BLIND_SYMBOLS[0], 32 * len(plan.constellation)):
        if progress.reason == "starting":
            progress.reason = "few labels"
        return
    position, index = stream.expected(progress.cursor - behind), progress.cursor - progress.first
    if not (progress.had_labels or progress.announced):
        progress.reason = "eye closed" if plan.front_end.levels(samples.between(position, samples.stop)) else "silence"
    learner = start_from_decisions(
        plan, samples, position, index - behind, ahead + behind, stream.known_carrier, progress.source
    )
    if learner is None:
        return
    alignment = learner.alignment_at(index, back=ahead)
    alignment = alignment.moved(round((progress.position - alignment.position) / plan.period), plan.period)
    window = _window(stream, samples, max(min(ahead, RECALL_SYMBOLS), relock.OPENING))
    receiver, _ = relock.put_in_step(learner, window, alignment, reach=0, phase=alignment.phase)
    later = _window(stream, samples, min(ahead, FAINT_SYMBOLS))
    if (evidence := relock.evidence_of(receiver, later)) <= SURE / 2:
        return
    lock = Lock(receiver, BLIND_SYMBOLS[0])
    if (old := stream.receiver) and progress.may_coast:  # the same signal may be back, and that knows its rotation
        recalled, error = _recalled(stream, old, window)
        if error < USELESS_NOISE:
            recalled.resume(error, len(window.labels))
        twins = _coasting(stream, old), recalled
        lock = next((Lock(twin, None) for twin in twins if relock.evidence_of(twin, later) > AS_SURE * evidence), lock)
    stream.start_tracking(lock, progress.cursor, resolved=False)
