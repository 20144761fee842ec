"""The locked stream: run the receiver, and act on why it stopped."""

import numpy as np

from unsmear._acquire.drift import has_left
from unsmear._kernels.job import (
    DECISIONS_FAIL,
    FORM_CHANGED,
    LABELS_DISAGREE,
    LIVE,
    SIGNAL_GONE,
    STAYS_LOUD,
    STREAK_ENDED,
    Job,
)
from unsmear._kernels.lock import LONG_BURST
from unsmear._kernels.sizes import BLOCK
from unsmear._kernels.traffic import SHORTEST_STREAK
from unsmear._receiver.receiver import LABEL_PADDING, Receiver
from unsmear._receiver.window import Window
from unsmear._stream import reviewing
from unsmear._stream.core import LOOK_BACK, Stream
from unsmear._stream.segments import Segment
from unsmear.constellation import UNKNOWN

SUSPECT_LABELS = 64  # a streak of pilots this short came wholly after the change that it revealed
LOSSES = {
    LABELS_DISAGREE: "labels disagree",
    DECISIONS_FAIL: "decisions fail",
    SIGNAL_GONE: "signal gone",
}


def track(stream: Stream, receiver: Receiver) -> bool:
    """Decide what is due. Returns whether there may be more to do."""
    progress, buffers, plan = stream.progress, stream.buffers, stream.plan
    cursor, pause = progress.cursor, max(reviewing.next_pause(stream), progress.cursor)
    stop = min(stream.captured(receiver.position) if stream.final else stream.due(), pause)
    labelled = cursor < progress.label_end or plan.config.frame is not None
    if stop <= cursor < pause:
        return False
    labels = buffers.known(cursor, stop + LABEL_PADDING)
    interrupted = False
    if labelled and not progress.resolved and (known := np.flatnonzero(labels[: stop - cursor] != UNKNOWN)).size:
        stop, interrupted = max(stream.block_start(cursor + int(known[0])), cursor), True

    pause_streak = reviewing.streak_worth_a_pause(stream)
    samples, index = buffers.samples(), cursor - progress.first
    limit = stream.burst_end - cursor
    job = Job(*LIVE, plan.adapt, index, stop - cursor, limit, samples.start, not stream.final, pause_streak)
    count, why, outputs = receiver.run(job, samples, labels, buffers.lessons(cursor, stop), stream.tally)
    stream.emit(Segment(count, outputs, progress.resolved, receiver.detector.has_filter_output), labelled)
    stream.seal(progress.cursor + (why == STREAK_ENDED))

    if progress.cursor == stream.burst_end:
        stream.start_burst(receiver.position - 2 * plan.period)
    elif why in LOSSES:
        _lose_lock(stream, receiver, why)
    elif why == STAYS_LOUD:
        end = receiver.position + (plan.reach - 2) * plan.period
        if has_left(receiver, Window.of(buffers.samples(end), 0, np.full(LONG_BURST, UNKNOWN, np.uint16))):
            _lose_lock(stream, receiver, DECISIONS_FAIL)
            progress.may_recall = False
    elif why == STREAK_ENDED:
        reviewing.after_streak(stream, receiver)
    elif progress.cursor < stop:
        return why == FORM_CHANGED
    elif interrupted:  # the labels that follow will settle rotation and delay
        stream.seal(progress.cursor + 1)
        stream.start_acquiring(receiver.position, "few labels", progress.cursor, may_recall=True)
    elif progress.cursor < pause:
        return stream.final
    else:
        reviewing.at_pause(stream, receiver)
    return True


def _lose_lock(stream: Stream, receiver: Receiver, why: int) -> None:
    progress, period = stream.progress, stream.plan.period
    receiver.recant(progress.cursor - progress.first)
    if not receiver.is_finite:
        stream.receiver = None
    if stream.has_preamble:  # the next burst may have begun before the loss showed
        back = min(LOOK_BACK - BLOCK, progress.cursor - progress.first - len(stream.plan.frame.preamble))
        stream.start_burst(receiver.position - max(back, 0) * period)
        return
    streak = receiver.streak
    in_training = streak > SUSPECT_LABELS
    soon = 2 * SUSPECT_LABELS if in_training else max(streak, SHORTEST_STREAK) + SHORTEST_STREAK
    disproved = why == LABELS_DISAGREE and progress.trained - progress.trained_at_lock <= soon
    progress.false_starts = progress.false_starts + 1 if disproved else 0
    hasty = in_training and progress.false_starts < 2  # training goes on, so that costs nothing
    since = progress.cursor - (SUSPECT_LABELS // 4 if hasty else min(streak, SUSPECT_LABELS))
    stream.start_acquiring(receiver.position, LOSSES[why], since, may_recall=why != LABELS_DISAGREE)
    progress.may_coast = receiver.is_wavering
    if hasty:
        stream.plan_attempt()
