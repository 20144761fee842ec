"""A clock or a carrier that moves too fast for a loop to catch."""

import math
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from unsmear._acquire.fits import explained
from unsmear._acquire.lines import strongest, swept_line, telling_power
from unsmear._frontend.alignment import STILL, Alignment
from unsmear._kernels.loops import MAX_CLOCK_ERROR
from unsmear._receiver.plan import Plan
from unsmear._receiver.receiver import Receiver
from unsmear._receiver.window import Window

REACH = 4  # working samples that the trial equalizer reads either way
LEAST_LABELS = 28
STEP = 0.25  # symbols, over the window
PART, SLIDING, SLID_GAIN = 16, (96, 640), 1.4  # symbols; windows that are searched so; and over no slide
EVIDENCE = 7.0  # nats
SWEEP, SWEPT_LINE = 0.05, 0.3  # cycles a symbol either way; and the share of the power in the line
STRAY_LINE, STRAY_TURNS = 14.0, 0.75  # over the mean; and over the window


def _slid(plan: Plan, window: Window, alignment: Alignment, values: NDArray[Any]) -> Alignment:
    """Under a far clock only a part of the labels matches at any one place. Find the line on which all parts do."""
    count = len(values) // PART * PART
    margin, known = math.ceil(MAX_CLOCK_ERROR * count) + 1, np.nan_to_num(values[:count]).conj()
    signal = plan.front_end.run(window.samples, alignment.moved(-2 * margin, plan.period), count + 4 * margin + 1)
    rows = sliding_window_view(signal, 8 * margin + 1)[:: plan.rate][:count]
    powers = np.abs((rows * known[:, None]).reshape(-1, PART, rows.shape[1]).sum(axis=1)) ** 2
    slides = np.arange(-2 * margin, 2 * margin + 1)  # working samples: over the window, and at its start
    drifts = np.rint(slides[:, None] * (np.arange(len(powers)) + 0.5) / len(powers)).astype(int)
    scores = powers[np.arange(len(powers)), 4 * margin + drifts[:, None] + slides[:, None]].sum(axis=2)
    slide, start = (int(slides[at]) for at in np.unravel_index(scores.argmax(), scores.shape))
    if scores.max() < SLID_GAIN * scores[2 * margin - 1 : 2 * margin + 2].max():
        return alignment
    clock = min(max(alignment.clock + slide / (2 * count), -MAX_CLOCK_ERROR), MAX_CLOCK_ERROR)
    found = alignment._replace(position=alignment.position + start * plan.period / 2, clock=clock)
    if plan.parts > 1:  # so short a part placed the carrier only roughly
        offset = strongest(plan.front_end.run(window.samples, found, count)[:: plan.rate] * known, 0.5 / PART)[0]
        found = found._replace(carrier=found.carrier + offset, carrier_spread=0.2 / count)
    return found._replace(clock_spread=0.5 / count)


def with_clock(plan: Plan, window: Window, alignment: Alignment) -> Alignment:
    """With the clock under which a small equalizer fits the labels best, if that is clearly not its own."""
    values, count = plan.values_of(window.labels), len(window.labels)
    times = np.flatnonzero(~np.isnan(values))
    if plan.rate == 1 or len(times) < LEAST_LABELS or window.is_mostly_periodic(len(plan.constellation)):
        return alignment
    known, step = values[times] if plan.parts > 1 else values[times].real, STEP / count
    nats = (len(times) - 2 * REACH) * plan.parts / 2

    slid = _slid(plan, window, alignment, values) if SLIDING[0] <= len(times) <= count <= SLIDING[1] else alignment
    middle, alignment = slid.clock * (slid is not alignment), slid  # the clock that the position allows for

    def changed(steps: float) -> Alignment:
        """The match is best in the window's middle, so that stays."""
        clock = min(max(alignment.clock + steps * step, -MAX_CLOCK_ERROR), MAX_CLOCK_ERROR)
        return alignment._replace(position=alignment.position - (clock - middle) * count / 2 * plan.period, clock=clock)

    def cost(steps: int) -> float:
        signal = plan.front_end.run(window.samples, changed(steps).moved(-REACH / 2, plan.period), count + REACH + 1)
        rows = sliding_window_view(signal, 2 * REACH + 1)[:: plan.rate][times].astype(known.dtype)
        return nats * math.log(max(1 - explained(rows, known)[-1], 1e-6))

    costs = {steps: cost(steps) for steps in (0, -1, 1)}
    while len(missing := {(best := min(costs, key=costs.__getitem__)) - 1, best + 1} - costs.keys()):
        costs |= {steps: cost(steps) for steps in missing}
    curve = max(costs[best - 1] + costs[best + 1] - 2 * costs[best], 1e-9)
    shift = (costs[best - 1] - costs[best + 1]) / (2 * curve)
    if costs[0] - costs[best] + curve * shift**2 / 2 < EVIDENCE:
        return changed(0)
    return changed(best + shift)._replace(clock_spread=max(step * min(curve**-0.5, 1), alignment.clock_spread))


def with_ramp(plan: Plan, window: Window, alignment: Alignment) -> Alignment:
    """With the carrier's ramp, if a run of labels shows one."""
    count = len(window.labels)
    if plan.parts == 1 or not 2 * LEAST_LABELS <= window.label_count == count:
        return alignment
    own = plan.front_end.run(window.samples, alignment, count)[:: plan.rate]
    carrier, ramp, strength = swept_line(own * plan.values_of(window.labels).conj(), 1, SWEEP)
    if not ramp or strength < SWEPT_LINE * count or window.is_mostly_periodic(len(plan.constellation)):
        return alignment
    return alignment._replace(carrier=alignment.carrier + carrier, ramp=ramp, carrier_spread=0.2 / count)


def has_left(receiver: Receiver, window: Window) -> bool:
    """Whether the symbols that it has just decided show a carrier far from its own."""
    twin, points, count = receiver.copy(), receiver.plan.constellation.unit, len(window.labels)
    twin.place(receiver.alignment(back=count)._replace(carrier_habit=STILL))
    order = telling_power(points)
    frequency, strength, _ = strongest(twin.soft_values(window) ** order, 0.5)
    return strength > STRAY_LINE and abs(frequency) * count > STRAY_TURNS
