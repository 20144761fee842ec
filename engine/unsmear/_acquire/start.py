"""From an alignment and a window of symbols to a working receiver: a fresh one, or the old one put back in step."""

import math
from typing import NamedTuple

from unsmear._acquire.blind import start_blind
from unsmear._acquire.correlation import Match
from unsmear._acquire.relock import put_in_step
from unsmear._frontend.alignment import Alignment
from unsmear._frontend.level import Level, level_of
from unsmear._frontend.samples import Samples
from unsmear._kernels.job import FIT, NEVER
from unsmear._kernels.lock import USELESS_NOISE
from unsmear._receiver.choice import choose
from unsmear._receiver.plan import Plan
from unsmear._receiver.receiver import Receiver
from unsmear._receiver.window import Window

LEVEL_SYMBOLS = 48
FRESH_MARGIN = 1.2  # the old model has learned from more
NEAR_PEAK = 2  # symbols by which the old model's delay may differ from the correlation's


class Lock(NamedTuple):
    receiver: Receiver
    evidence: int | None  # symbols behind the choice of this model; None if the old choice still stands


def _level(window: Window, position: float, plan: Plan) -> Level | None:
    span = max(len(window.labels), LEVEL_SYMBOLS) * plan.period
    return level_of(window.samples.between(position, position + span))


def aligned_to(match: Match, window: Window, plan: Plan) -> Alignment | None:
    """None if there is no signal there."""
    level = _level(window, match.position, plan)
    return level and Alignment(
        match.position, level, match.carrier_offset, match.carrier_spread, mirrored=match.mirrored
    )


def aligned_as(old: Receiver, window: Window, position: float) -> Alignment | None:
    """With the old receiver's carrier and clock. None if there is no signal there."""
    level = _level(window, position, old.plan)
    return level and old.alignment()._replace(position=position, level=level)


def start_fresh(plan: Plan, window: Window, alignment: Alignment) -> Receiver:
    """A new receiver that has learned the window and stands at its end."""
    if plan.fixed is None:
        receiver = choose(plan, window, alignment)
    else:
        receiver = Receiver(plan, plan.fixed, starting=True)
        receiver.place(alignment)
        receiver.replay(FIT, window)
    if window.is_short and (noise := receiver.fitted_noise(window)) < 1:
        receiver.set_noise(noise, len(window.labels))
    return receiver.started() if plan.fixed else receiver


def start_from_decisions(plan: Plan, samples: Samples, position: float, count: int) -> Receiver | None:
    """A new receiver that has learned from blind decisions on `count` symbols; None if the eye stays shut."""
    found = start_blind(samples, plan.period, plan.constellation, position, count, plan.cell(1))
    if found is None:
        return None
    alignment, decisions = found
    receiver = start_fresh(plan, Window.of(samples, 0, decisions), alignment)
    receiver.forget_calibration()  # its own decisions vouch for nothing
    return receiver


def lock_on(plan: Plan, old: Receiver | None, window: Window, alignment: Alignment) -> Lock | None:
    """The better of the old model and a fresh one for a labelled window, standing at its end; None if neither works."""
    recalled, error = put_in_step(old, window, alignment, NEAR_PEAK) if old else (None, math.inf)
    if plan.adapt != NEVER and not (old and old.is_as_before(error)):
        fresh = start_fresh(plan, window, alignment)
        if fresh.noise < min(error / FRESH_MARGIN, USELESS_NOISE):
            return Lock(fresh, window.label_count)
    return catch_up(recalled, error, window) if recalled and error < USELESS_NOISE else None


def catch_up(recalled: Receiver, error: float, window: Window) -> Lock:
    evidence = None if recalled.is_as_before(error) else window.label_count
    recalled.resume(error, window.label_count)
    recalled.replay(FIT, window)
    return Lock(recalled, evidence)
