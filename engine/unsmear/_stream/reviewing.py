"""When `auto` reviews its choice: as its history grows, after long streaks of labels, and when the noise rises."""

import numpy as np

from unsmear._acquire.rehearsal import truer_carrier
from unsmear._acquire.start import anchored
from unsmear._acquire.tones import with_tone
from unsmear._frontend import dispersion
from unsmear._kernels.job import ALWAYS, NEVER
from unsmear._kernels.sizes import BLOCK
from unsmear._receiver.choice import choose
from unsmear._receiver.receiver import NO_LIMIT, Receiver
from unsmear._stream.core import Stream
from unsmear.constellation import UNKNOWN

REVIEW_VALUES = 16384  # float64 values of samples that a review replays: 128 KB
REVIEW_SYMBOLS = (3072, 8192)
YOUNG = 1024  # symbols, below which a model without labels is reviewed twice as often
CHECK_EVERY = 8192  # symbols between looks at whether the noise has risen
NEVER_AGAIN = 2**52
NOISE_RISE = 1.5
LEAST_STREAK = 48  # labels; a streak must also be a quarter of what the present choice rests on
SLIPPERY = 0.02  # an error rate
ENOUGH = 0.75  # of the symbols behind the present choice


def reviews(stream: Stream) -> bool:
    return stream.plan.fixed is None and stream.plan.adapt != NEVER


def _longest_review(stream: Stream) -> int:
    fitting = int(REVIEW_VALUES / (stream.plan.period * stream.plan.parts))
    return min(max(fitting, REVIEW_SYMBOLS[0]), REVIEW_SYMBOLS[1])


def oldest_needed(stream: Stream, receiver: Receiver) -> int:
    """The first symbol that a review might replay. It never moves back."""
    progress = stream.progress
    if not reviews(stream):
        return progress.cursor
    longest = _longest_review(stream)
    coming = min(progress.review_at - longest, progress.cursor - receiver.streak)
    # A capture that begins with the signal lacks part of its first symbols, which dispersion spread before it.
    spread = stream.dispersion and dispersion.reach_of(stream.dispersion)
    whole = progress.first + min(int(spread), (progress.cursor - progress.first) // 4)
    return max(progress.taught_from, progress.cursor - longest, coming, whole)


def next_pause(stream: Stream) -> int:
    """The index at which tracking next needs more than the kernel."""
    progress = stream.progress
    if not reviews(stream):
        return stream.burst_end
    check = progress.cursor + CHECK_EVERY - (progress.cursor - progress.first) % CHECK_EVERY
    return min(stream.block_end(progress.review_at - 1), check, stream.burst_end)


def streak_worth_a_pause(stream: Stream) -> int:
    return max(LEAST_STREAK, stream.progress.evidence // 4) if reviews(stream) else NO_LIMIT


def may_come(stream: Stream, receiver: Receiver, within: int) -> bool:
    progress = stream.progress
    in_training = receiver.streak > 0 or progress.label_end > progress.cursor
    return reviews(stream) and (in_training or progress.review_at < progress.cursor + within)


def after_streak(stream: Stream, receiver: Receiver) -> None:
    _review(stream, receiver).streak = 0


def at_pause(stream: Stream, receiver: Receiver) -> None:
    progress = stream.progress
    if progress.cursor >= progress.review_at:
        if receiver.is_wavering:
            progress.review_at = progress.cursor + BLOCK  # the signal may just have ended
        else:
            _review(stream, receiver)
    elif receiver.noise > NOISE_RISE * progress.reviewed_noise:
        progress.taught_from, progress.reviewed_noise = oldest_needed(stream, receiver), receiver.noise
        progress.review_at = min(progress.review_at, progress.cursor + _longest_review(stream))


def _review(stream: Stream, receiver: Receiver) -> Receiver:
    progress, plan = stream.progress, stream.plan
    start, age = oldest_needed(stream, receiver), progress.cursor - progress.taught_from
    end = receiver.position + (plan.reach - 2) * plan.period
    window = stream.buffers.window(start, progress.cursor, end, hints=plan.adapt == ALWAYS)
    told = int(np.count_nonzero(window.told != UNKNOWN))
    alignment = receiver.alignment_at(start - progress.first, back=progress.cursor - start)
    if (carrier := truer_carrier(receiver, window, alignment)) is not None:
        receiver.place(receiver.alignment()._replace(carrier=carrier, ramp=0))
        stream.start_acquiring(receiver.position, "decisions fail", progress.cursor, may_recall=True)
        return receiver
    levels = plan.front_end.levels(window.samples.between(alignment.position, receiver.position))
    varied = window.is_varied(len(plan.constellation))
    if levels and varied and told >= max(min(progress.evidence, _longest_review(stream)) * ENOUGH, BLOCK // 4):
        alignment = with_tone(plan, window, alignment._replace(levels=levels))
        stream.receiver = choose(plan, window, alignment, receiver)
        if plan.adapt == ALWAYS and receiver.predicted_errors > SLIPPERY:
            stream.receiver = anchored(stream.receiver, window, alignment)
        progress.evidence, progress.reviewed_noise = told, max(receiver.noise, stream.receiver.noise)
    if progress.cursor >= progress.review_at:
        growth = 2 if age < YOUNG and not receiver.streak else 4
        progress.review_at = progress.taught_from + growth * max(age, BLOCK)
        if age < _longest_review(stream):
            progress.review_at = min(progress.review_at, progress.taught_from + _longest_review(stream))
        elif progress.evidence >= _longest_review(stream) * ENOUGH:  # settled, until the noise rises
            progress.review_at = NEVER_AGAIN
    return stream.receiver or receiver
