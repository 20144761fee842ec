"""Put a model that is already known back in step, by trying delays, phases, gains and offsets."""

import math
from typing import NamedTuple

import numpy as np

from unsmear._acquire.tones import with_tone
from unsmear._frontend.alignment import Alignment
from unsmear._frontend.level import Level, level_of
from unsmear._kernels.job import SCORE, TRIAL
from unsmear._kernels.lock import SURE
from unsmear._receiver.receiver import Receiver
from unsmear._receiver.window import Window

SAME_GAIN, SAME_OFFSET = 1.3, 6.0  # a ratio, and standard errors: a short window cannot measure the level better
LEVEL_STEP = 0.05
LEVEL_TRIAL_SYMBOLS, LEVEL_TRIAL_NOISE = 128, 1.6  # with fewer and less, gain and DC would only fit the noise
LABELLED_TRIALS, BLIND_TRIALS = (2, 4), (8, 8)  # delays in a symbol, and phases: decisions fit only near the truth
BETTER = 0.999  # the first of equals stays
OPENING = 32  # symbols


class _Nudge(NamedTuple):
    symbols: float = 0
    turns: float = 0
    log_gain: float = 0
    dc_real: float = 0
    dc_imaginary: float = 0


class _Trials:
    """Measures the old model's error on a window, for one nudge of the alignment after another."""

    def __init__(self, receiver: Receiver, window: Window, alignment: Alignment) -> None:
        self._receiver, self._window, self._base = receiver, window, alignment
        self.best, self.error = _Nudge(), math.inf

    def nudged(self, nudge: _Nudge) -> Alignment:
        base, plan = self._base, self._receiver.plan
        sign = -1 if plan.parts == 1 and nudge.turns else 1
        if sign < 0:
            base = base._replace(tone=base.tone and base.tone._replace(phase=base.tone.phase + 0.5))
        dc = complex(nudge.dc_real, -nudge.dc_imaginary if base.mirrored else nudge.dc_imaginary)
        growth = sign * math.exp(nudge.log_gain)
        return base._replace(
            position=base.position + nudge.symbols * plan.period,
            phase=base.phase + nudge.turns * (plan.parts > 1),
            levels=tuple(Level(at + dc / (sign * gain), gain * growth, power) for at, gain, power in base.levels),
        )

    def measure(self, nudge: _Nudge) -> float:
        self._receiver.place(self.nudged(nudge))
        tally, labels = self._receiver.replay(TRIAL, self._window)[0], self._window.label_count
        error = tally.mean_error(max((labels or len(self._window.labels)) / 2, 1), told_only=labels > 0)
        if error < self.error * BETTER:
            self.best, self.error = nudge, error
        return error

    def refine(self, field: str, step: float) -> None:
        """Try a step either way, then the bottom of the parabola through the three errors."""
        centre, middle = self.best, self.error

        def moved(steps: float) -> float:
            return self.measure(centre._replace(**{field: getattr(centre, field) + steps * step}))

        low, high = moved(-1), moved(1)
        if 0 < (curve := low + high - 2 * middle) < math.inf:
            moved(min(max((low - high) / (2 * curve), -3), 3))


def put_in_step(
    old: Receiver, window: Window, alignment: Alignment, reach: int, phase: float = 0.0
) -> tuple[Receiver, float]:
    """A twin of `old` at the window's start, at its best within `reach` symbols of the alignment; and its error."""
    plan, receiver, labelled = old.plan, old.copy(), window.label_count > 0
    known = old.alignment()
    levels = tuple(_steadied(*pair, len(window.labels)) for pair in zip(known.levels, alignment.levels, strict=True))
    skews = known.moved((alignment.position - known.position) / plan.period, plan.period).skews
    alignment = alignment._replace(levels=levels, phase=phase, carrier_habit=known.carrier_habit.calmed(), skews=skews)
    if old.structure.tone:
        alignment = with_tone(plan, window, alignment, known.tone)
    if plan.channels > 1:
        alignment = _at_full_strength(receiver, window, alignment)
    trials, (delays, phases) = _Trials(receiver, window, alignment), LABELLED_TRIALS if labelled else BLIND_TRIALS
    symmetry = 1 if labelled else plan.constellation.symmetry
    if plan.rate == 1:
        delays = 1
    if plan.parts == 1:  # only the sign can differ
        phases = 2 // symmetry
    shifts = range(-reach * delays, reach * delays + 1) if reach else range(-(delays // 2), delays - delays // 2)
    for shift in sorted(shifts, key=abs):
        for turn in sorted(range(-(phases // 2), phases - phases // 2), key=abs):
            trials.measure(_Nudge(shift / delays, turn / phases / symmetry))
        if labelled and old.is_as_before(trials.error):
            break

    steps = {"turns": 0.5 / phases / symmetry} if plan.parts > 1 else {}
    steps |= {"symbols": 0.5 / delays} if plan.rate > 1 else {}
    level_steps = dict.fromkeys(("log_gain", "dc_real", "dc_imaginary")[: 1 + plan.parts], LEVEL_STEP)
    for scale in (1, 1 / 4) if math.isfinite(trials.error) else ():
        for field, step in (steps | level_steps).items():
            if (
                field in steps
                or trials.error > LEVEL_TRIAL_NOISE * old.noise
                or len(window.labels) > LEVEL_TRIAL_SYMBOLS
            ):
                trials.refine(field, step * scale)
    best = trials.best
    if plan.parts > 1:  # of the rotations that fit equally, the nearest
        best = best._replace(turns=math.remainder(best.turns, 1 / symmetry))
    receiver.place(trials.nudged(best))
    return receiver, trials.error


def _at_full_strength(receiver: Receiver, window: Window, alignment: Alignment) -> Alignment:
    """If a channel has fallen silent, the others must make up for it."""
    silent = [
        level_of(window.samples.between(alignment.position, window.samples.stop).channel(c)) is None
        for c in range(len(alignment.levels))
    ]
    receiver.place(alignment)
    if not (any(silent) and (spread := float(np.std(receiver.soft_values(window))))):
        return alignment
    return alignment._replace(levels=tuple(level._replace(gain=level.gain / spread) for level in alignment.levels))


def _steadied(old: Level, new: Level, count: int) -> Level:
    """The old level, where the new measurement agrees with it: the weights were learned under that one."""
    same_offset = abs(new.offset - old.offset) * new.gain * math.sqrt(count) < SAME_OFFSET
    gain = math.copysign(new.gain, old.gain)
    same_gain = 1 / SAME_GAIN < gain / old.gain < SAME_GAIN
    return Level(old.offset if same_offset else new.offset, old.gain if same_gain else gain, new.power)


def evidence_of(receiver: Receiver, window: Window) -> float:
    """For the signal, as a twin finds that runs on through the window."""
    return receiver.copy().replay(SCORE, window)[0]["evidence"]


def is_open(receiver: Receiver, window: Window) -> bool:
    """Whether the samples have the signal in them; also the first, as it may come later."""
    return receiver.trial(window)["evidence"] > SURE and receiver.trial(window, stop=OPENING)["evidence"] > 0
