"""Finding lock without labels: the old model again, or a blind start."""

import numpy as np

from unsmear._acquire import relock
from unsmear._acquire.start import Lock, aligned_as, start_from_decisions
from unsmear._frontend.level import level_of
from unsmear._kernels.job import ALWAYS, NEVER
from unsmear._receiver.receiver import Receiver
from unsmear._receiver.window import Window
from unsmear._stream.core import Stream
from unsmear.constellation import UNKNOWN

RECALL_SYMBOLS = 192
BLIND_SYMBOLS = (512, 6144)
RECALL_WAITS, BLIND_WAITS = (1, 2048), (1024, 8192)  # symbols between tries, which grow with the wait so far
LONGEST_COAST = 2**16  # symbols
LEAST_AHEAD = 32  # symbols read beyond the search range

_UNKNOWN = np.full(RECALL_SYMBOLS, UNKNOWN, np.uint16)


def try_without_labels(stream: Stream) -> bool | None:
    """Try the old model, then a blind start, if their time has come. None if it has not, False if samples lack."""
    progress, plan = stream.progress, stream.plan
    waited = progress.cursor - progress.search_from
    old = stream.receiver if progress.may_recall and progress.cursor >= progress.recall_at else None
    blind = not progress.had_labels and progress.cursor >= progress.blind_at
    if blind and plan.adapt != ALWAYS:
        blind, progress.reason = False, "no training" if stream.receiver or plan.adapt != NEVER else "untrained"
    if progress.may_coast and stream.receiver and waited < LONGEST_COAST and not old:
        if not stream.has_arrived(end := progress.position + (RECALL_SYMBOLS + plan.reach) * plan.period):
            return False
        stream.seal(progress.cursor + 1)
        if _coast(stream, stream.receiver, end):
            return True
    if not (old or blind):
        return None
    ahead = min(RECALL_SYMBOLS if old else BLIND_SYMBOLS[1], plan.config.search_range + LEAST_AHEAD)
    end = progress.position + (ahead + plan.reach) * plan.period
    if not stream.has_arrived(end):
        return False
    stream.seal(progress.cursor + 1)
    ahead = min(ahead, stream.captured(progress.position) - progress.cursor)
    if old:
        progress.recall_at = progress.cursor + int(np.clip(waited // 4, *RECALL_WAITS))
        _recall(stream, old, ahead, end, None)
    else:
        progress.blind_at = progress.cursor + int(np.clip(waited // 2, *BLIND_WAITS))
        _start_blind(stream, ahead, end)
    return True


def _coasted_phase(stream: Stream, old: Receiver) -> float:
    return (old.phase + (stream.progress.position - old.position) / stream.plan.period * old.alignment().carrier) % 1


def _coast(stream: Stream, old: Receiver, end: float) -> bool:
    """The cheapest try, which is made on every block: the old receiver just as it would stand by now."""
    progress = stream.progress
    window = Window.of(stream.buffers.samples(end), progress.cursor - progress.first, _UNKNOWN)
    drift = (progress.position - old.position) * old.alignment().clock
    alignment = old.alignment()._replace(position=progress.position + drift, phase=_coasted_phase(stream, old))
    if old.trial(window, alignment, relock.OPENING)["evidence"] <= 0:
        return False
    receiver = old.copy()
    receiver.place(alignment._replace(carrier_wander=old.carrier_wander))
    if not relock.is_open(receiver, window):
        return False
    stream.start_tracking(Lock(receiver, None), progress.cursor, resolved=False)
    return True


def _recall(stream: Stream, old: Receiver, ahead: int, end: float, evidence: int | None) -> None:
    progress, count = stream.progress, min(ahead, RECALL_SYMBOLS)
    window = Window.of(stream.buffers.samples(end), progress.cursor - progress.first, _UNKNOWN[:count])
    if count < relock.OPENING or not (alignment := aligned_as(old, window, progress.position)):
        return
    # Of the rotations that fit equally, the one that the carrier would have coasted to is the best guess.
    phase = _coasted_phase(stream, old) if progress.announced else old.phase
    receiver, error = relock.put_in_step(old, window, alignment, reach=0, phase=phase)
    if relock.is_open(receiver, window):
        receiver.resume(error, count)
        stream.start_tracking(Lock(receiver, evidence), progress.cursor, resolved=False)


def _start_blind(stream: Stream, ahead: int, end: float) -> None:
    progress, plan = stream.progress, stream.plan
    behind = min(progress.cursor - progress.search_from, BLIND_SYMBOLS[1] - ahead)
    if ahead + behind < min(BLIND_SYMBOLS[0], 32 * len(plan.constellation)):
        progress.reason = "few labels"
        return
    samples, position = stream.buffers.samples(end), stream.expected(progress.cursor - behind)
    progress.reason = "eye closed" if level_of(samples.between(position, end)) else "silence"
    if receiver := start_from_decisions(plan, samples, position, ahead + behind):
        _recall(stream, receiver, ahead, end, evidence=BLIND_SYMBOLS[0])
