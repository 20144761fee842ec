"""What happens to samples before they are buffered: a carrier is removed, the rate is cut, dispersion is undone.

A setting that is "auto" is looked for in one block after another, each held back meanwhile, until one shows it.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unsmear._acquire import survey
from unsmear._frontend import dispersion, tuner
from unsmear._frontend.samples import Samples
from unsmear._receiver.plan import Plan
from unsmear._stream.progress import Progress
from unsmear._stream.tape import Tape

CARRIER_SYMBOLS, CARRIER_SAMPLES = 512, 2**20  # of a block, at most
DISPERSION_SYMBOLS = 16384
LEAST_SYMBOLS = 64


class Intake:
    """Each stage has a tape of the inputs that it has yet to finish with, counted from the burst's start."""

    def __init__(self, plan: Plan, progress: Progress) -> None:
        self._plan, self._progress = plan, progress
        self.tapes = {"carrier": Tape(np.float64, 0)} if plan.config.carrier else {}
        for number, stage in enumerate(plan.decimators):
            self.tapes[f"decimator {number}"] = self._silence(stage.delay)
        if plan.config.dispersion:
            self.tapes["dispersion"] = self._silence(0)

    def _silence(self, count: int) -> Tape:
        tape = Tape(np.float64, -count * self._plan.width)
        tape.grow(count * self._plan.width).fill(0)
        return tape

    def run(self, samples: NDArray[Any], final: bool = False) -> tuner.Values:
        """What these samples let through; if they are `final`, all that is left."""
        plan = self._plan
        typed = np.ascontiguousarray(*(samples, complex) if plan.parts > 1 else (samples.real, float))
        values = typed.reshape(-1).view(float)
        if plan.config.carrier:
            values = self._mix(values, final)
        for number, stage in enumerate(plan.decimators):
            tape = _extended(self.tapes[f"decimator {number}"], values, final * stage.delay * plan.width)
            values = stage.run(tape.values, plan.width)
            tape.drop_before(tape.start + len(values) * stage.factor)
        return self._compensate(values, final) if plan.config.dispersion else values

    def _liveliest(self, values: tuner.Values) -> NDArray[Any]:
        return survey.liveliest(Samples(values, 0, 2, self._plan.channels).columns)

    def _each(self, values: tuner.Values, stage: Callable[[tuner.Values], tuner.Values]) -> tuner.Values:
        """Complex samples through a stage, a channel at a time."""
        samples = Samples(values, 0, 2, self._plan.channels)
        columns = [stage(samples.channel(channel).values).view(complex) for channel in range(samples.channels)]
        return np.stack(columns, axis=1).reshape(-1).view(float)

    def _mix(self, values: tuner.Values, final: bool) -> tuner.Values:
        config, progress, tape = self._plan.config, self._progress, _extended(self.tapes["carrier"], values)
        period, start = config.samples_per_symbol, tape.start
        size = min(round(min(CARRIER_SYMBOLS, config.search_range + LEAST_SYMBOLS) * period), CARRIER_SAMPLES)
        passed, width = start, self._plan.width
        while config.carrier == "auto" and progress.found_carrier is None:
            block = self._liveliest(tape.view(passed, min(passed + width * size, tape.stop)))
            if len(block) < (LEAST_SYMBOLS * period if final else size):
                break
            progress.found_carrier = survey.find_carrier(block if block.imag.any() else block.real, period)
            passed += width * len(block) * (progress.found_carrier is None)
        carrier = progress.found_carrier if config.carrier == "auto" else config.carrier
        stop = tape.stop if final or carrier is not None else passed
        out = np.concatenate(
            [
                tape.view(start, passed),
                self._each(
                    tape.view(passed, stop), lambda own: tuner.mixed_down(own, 2, passed // width, carrier or 0.0)
                ),
            ]
        )
        tape.drop_before(stop)
        return out

    def _compensate(self, values: tuner.Values, final: bool) -> tuner.Values:
        plan, progress, tape = self._plan, self._progress, _extended(self.tapes["dispersion"], values)
        size = plan.width * round(min(plan.config.search_range + plan.spare_wait, DISPERSION_SYMBOLS) * plan.period)
        out: list[tuner.Values] = []
        while plan.config.dispersion == "auto" and progress.found_dispersion is None:
            block = tape.view(tape.start, min(tape.start + size, tape.stop))
            if len(block) < size and not (final and len(block)):
                return np.concatenate([np.empty(0), *out])
            found = (
                survey.find_dispersion(self._liveliest(block), plan.period)
                if len(block) > 4 * plan.width * LEAST_SYMBOLS
                else None
            )
            if found is not None:
                progress.excess_dispersion = found * (abs(found) > plan.most_dispersion)
            if found is None or progress.excess_dispersion:
                out.append(block.copy())
                tape.drop_before(tape.start + len(block))
            else:
                progress.found_dispersion, progress.compensating = found, False
        given = progress.found_dispersion if plan.config.dispersion == "auto" else plan.config.dispersion
        stage = dispersion.Compensator(plan.period, given or 0.0, plan.spare_wait)
        if not progress.compensating:
            progress.compensating = True
            tape.fill_back_to(tape.start - plan.width * stage.margin, 0)
        left = len(tape) - plan.width * stage.margin
        done = self._each(_extended(tape, np.empty(0), final * plan.width * stage.delay).values, stage.run)[
            : max(left, 0)
        ]
        tape.drop_before(tape.start + len(done))
        return np.concatenate([*out, done])


def _extended(tape: Tape, values: tuner.Values, zeros: int = 0) -> Tape:
    tape.grow(len(values))[:] = values
    tape.grow(zeros).fill(0)
    return tape
