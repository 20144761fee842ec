"""From an alignment and a window of symbols to a working receiver: a fresh one, or the old one put back in step."""

import math
from typing import NamedTuple

import numpy as np

from unsmear._acquire.blind import start_blind
from unsmear._acquire.channels import with_skews
from unsmear._acquire.correlation import Match
from unsmear._acquire.rehearsal import (
    FEW_LABELS,
    LEAST_AHEAD,
    is_faint,
    least_receiver,
    on_likeliest_carrier,
    with_surer_carrier,
)
from unsmear._acquire.relock import put_in_step
from unsmear._acquire.tones import with_tone
from unsmear._frontend.alignment import Alignment
from unsmear._frontend.level import Level
from unsmear._frontend.samples import Samples
from unsmear._kernels.job import ALWAYS, FIT, LIVE, NEVER, SCORE, TRIAL
from unsmear._kernels.lock import USELESS_NOISE
from unsmear._kernels.sizes import MAX_FEEDBACK, Labels
from unsmear._receiver.choice import choose
from unsmear._receiver.plan import Plan
from unsmear._receiver.receiver import Receiver
from unsmear._receiver.window import Window
from unsmear.constellation import UNKNOWN

LEVEL_SYMBOLS = 48
FRESH_MARGIN = 1.2  # the old model has learned from more
LEAST_ANCHOR = 16  # labels
NEAR_PEAK = 2  # symbols by which the old model's delay may differ from the correlation's


class Lock(NamedTuple):
    receiver: Receiver
    evidence: int | None  # symbols behind the choice of this model; None if the old choice still stands


def _levels(window: Window, position: float, plan: Plan) -> tuple[Level, ...]:
    span = max(len(window.labels), LEVEL_SYMBOLS) * plan.period
    return plan.front_end.levels(window.samples.between(position, position + span))


def aligned_to(match: Match, window: Window, plan: Plan) -> Alignment | None:
    """None if there is no signal there."""
    if not (levels := _levels(window, match.position, plan)):
        return None
    carrier = match.carrier_offset, match.carrier_spread
    return Alignment(match.position, levels, *carrier, mirrored=match.mirrored, lead=match.channel)


def aligned_as(old: Receiver, window: Window, position: float) -> Alignment | None:
    """With the old receiver's carrier and clock. None if there is no signal there."""
    levels = _levels(window, position, old.plan)
    return old.alignment()._replace(position=position, levels=levels, phase=0) if levels else None


def _unvouched(plan: Plan, window: Window) -> tuple[str, ...]:
    """The weights that would fit these symbols for the wrong reason: conjugates on one axis, feedback on a pattern."""
    conjugates = () if plan.shows_both_axes(window.told) else ("*",)
    return (*conjugates, "symbol") if window.is_mostly_periodic(len(plan.constellation)) else conjugates


def start_fresh(plan: Plan, window: Window, alignment: Alignment) -> Receiver:
    """A new receiver that has learned the window and stands at its end."""
    alignment = with_tone(plan, window, alignment)
    if plan.fixed is None:
        receiver = choose(plan, window, alignment)
    else:
        structure = plan.fixed._replace(tone=alignment.tone is not None)
        receiver = Receiver(plan, structure, starting=True, wary=_unvouched(plan, window))
        receiver.place(alignment)
        receiver.replay(FIT, window)
    if window.is_short and (noise := receiver.fitted_noise(window)) < 1:
        receiver.set_noise(noise, len(window.labels))
    return receiver.started() if plan.fixed else receiver


def start_from_decisions(
    plan: Plan, samples: Samples, position: float, first: int, count: int, carrier: float, source: int = 0
) -> Receiver | None:
    """A new receiver that has learned from blind decisions on `count` symbols; None if the eye stays shut."""
    found = start_blind(samples, plan.front_end, plan.constellation, position, count, plan.cell(1), carrier, source)
    if found is None:
        return None
    alignment, decisions = found
    window = Window.of(samples, first, decisions)
    receiver = start_fresh(plan, window, with_skews(plan, window, alignment))
    receiver.forget_calibration()  # its own decisions vouch for nothing
    return receiver


def lock_on(plan: Plan, old: Receiver | None, window: Window, alignment: Alignment, ahead: int) -> Lock | None:
    """The better of the old model and a fresh one for a labelled window, standing at its end; None if neither works.

    The samples of `ahead` symbols after the window may help.
    """
    recalled, error = put_in_step(old, window, alignment, NEAR_PEAK) if old else (None, math.inf)
    known = recalled if old and old.is_as_before(error) else None
    if ahead and (is_faint(plan, known.noise) if known else plan.parts > 1):
        alignment = with_surer_carrier(plan, known, window, alignment, ahead)
        if old:
            recalled, error = put_in_step(old, window, alignment, NEAR_PEAK)
    if plan.adapt != NEVER and not known:
        fresh = start_fresh(plan, window, alignment)
        is_hasty = old and window.label_count < LEAST_ANCHOR and fresh.noise > max(4 * old.noise, fresh.cell)
        if fresh.noise < min(error / FRESH_MARGIN, USELESS_NOISE) and not is_hasty:
            rehearsed = _rehearsed(fresh, window, alignment, ahead) if ahead and plan.adapt == ALWAYS else None
            if rehearsed and is_faint(plan, fresh.noise):  # its first guide may have slipped
                rehearsed = _rehearsed(rehearsed.receiver, window, alignment, ahead) or rehearsed
            return rehearsed or Lock(fresh, window.label_count)
    return catch_up(recalled, error, window) if recalled and error < USELESS_NOISE else None


def _decided_ahead(guide: Receiver, window: Window, ahead: int) -> Labels:
    """Its decisions after the window, for as long as it is sure of the signal."""
    count, whole = len(window.labels), window.extended(ahead)
    whole, sure, before = whole.hinted(whole.labels), count, guide.copy()
    for stop in [*range(count + LEAST_AHEAD, count + ahead, LEAST_AHEAD), count + ahead]:
        tally, hints = guide.replay(LIVE, whole, sure, stop)
        if (hints == UNKNOWN).any() or tally["evidence"] <= 0 or guide.is_wavering:
            break
        if not before.is_as_before(tally.mean_error()):  # another burst may have followed
            break
        whole.taught[MAX_FEEDBACK + sure : MAX_FEEDBACK + stop], sure = hints, stop
    return whole.told[count:sure]


def _rehearsed(fresh: Receiver, window: Window, alignment: Alignment, ahead: int) -> Lock | None:
    """Decide the symbols ahead, start again with them, and come back. None if they are too unsure to learn from."""
    plan, count = fresh.plan, len(window.labels)
    # A clock pattern would teach a larger model to predict the clock.
    guide = (
        least_receiver(plan, window, alignment) if window.is_mostly_periodic(len(plan.constellation)) else fresh.copy()
    )
    if guide.noise > guide.cell:
        return None
    if is_faint(plan, guide.noise):
        guide = on_likeliest_carrier(guide, window, ahead)
    hints = _decided_ahead(guide, window, ahead)
    whole, ahead = window.extended(len(hints)), len(hints)
    if not ahead:
        return None
    if not Window.of(window.samples, 0, whole.labels[count:]).hinted(hints).is_varied(len(plan.constellation)):
        return None
    later = guide.alignment()
    alignment = alignment._replace(carrier=later.carrier, carrier_spread=later.carrier_spread)
    clock = window.clock_length(len(plan.constellation))
    learner = start_fresh(plan, whole.hinted(hints).after(clock), alignment.moved(clock, plan.period))
    recalled, error = put_in_step(learner, window, alignment, 0)
    if not recalled.is_as_before(error):
        return None
    recalled.forget_statistics()
    _pass_over(recalled, window)
    return Lock(recalled, window.label_count + ahead - clock)


def anchored(receiver: Receiver, window: Window, alignment: Alignment) -> Receiver:
    """The receiver or, if it slipped while it was young, a twin that has come again from the window's opening labels.

    Both stand at the window's end. The twin's decisions replace the window's hints.
    """
    count = int(np.argmax(window.labels == UNKNOWN))
    if not LEAST_ANCHOR <= count == window.label_count < FEW_LABELS or len(window.labels) < count + 4 * LEAST_AHEAD:
        return receiver
    twin, error = put_in_step(receiver, Window.of(window.samples, window.first, window.labels[:count]), alignment, 0)
    if not receiver.is_as_before(error):
        return receiver
    decided = twin.replay(SCORE, Window.of(window.samples, window.first, window.labels))[1]
    if (
        np.mean(decided[-LEAST_AHEAD:] == window.told[-LEAST_AHEAD:]) > 0.5
        or twin.noise > FRESH_MARGIN * receiver.noise
    ):
        return receiver
    window.taught[MAX_FEEDBACK:] = decided
    return twin


def catch_up(recalled: Receiver, error: float, window: Window) -> Lock:
    evidence = None if recalled.is_as_before(error) else window.label_count
    recalled.resume(error, window.label_count)
    _pass_over(recalled, window)
    return Lock(recalled, evidence)


def _pass_over(receiver: Receiver, window: Window) -> None:
    """Bring a model that is known to the window's end. A clock pattern would only make it forget."""
    receiver.replay(TRIAL if window.clock_length(len(receiver.plan.constellation)) else FIT, window)
