"""Where the front end stands in the samples."""

import math
from typing import NamedTuple

from unsmear._frontend.level import Level
from unsmear._frontend.tone import Tone
from unsmear._kernels import bank
from unsmear._kernels.loops import MAX_CARRIER
from unsmear._kernels.records import SYNC
from unsmear._kernels.sizes import Floats, new_record
from unsmear._kernels.vector.jit import Record

CLOCK_SPREAD = 5e-5
PHASE_SPREAD, TIMING_SPREAD = 0.01, 0.01  # turns and symbols: the weights take up the rest
FIRST_WANDER = 2e-8
RAMP_REACH = 2048  # symbols


class Habit(NamedTuple):
    """How a loop has found its value to move."""

    chances: Floats | float = 0.0  # of each lane of its bank
    wander: float = FIRST_WANDER

    def stirred(self) -> "Habit":
        """After a loss, which a faster loop might have been spared."""
        return self._replace(chances=self.chances + bank.FIRST_CHANCES / 4 + 0.02)

    def calmed(self) -> "Habit":
        """For a new start: a rate that seemed to move before it was mostly the end of the signal."""
        kept = (self.chances * bank.KEEPS_RATE).sum()
        return (
            self._replace(chances=self.chances * bank.KEEPS_RATE + bank.FIRST_CHANCES / 10) if kept > 0.5 else Habit()
        )


STILL = Habit(bank.STILL, 1e-11)


class Alignment(NamedTuple):
    """Where a symbol is in the samples, and how they turn and drift."""

    position: float
    level: Level
    carrier: float = 0.0  # turns a symbol
    carrier_spread: float = 0.0
    clock: float = 0.0
    clock_spread: float = CLOCK_SPREAD
    mirrored: bool = False
    phase: float = 0.0  # turns
    ramp: float = 0.0  # of the carrier, a symbol
    carrier_habit: Habit = Habit()
    timing_habit: Habit = Habit()
    tone: Tone | None = None

    def as_sync(self) -> Record:
        offset, gain, power = self.level
        sync = new_record(SYNC, position=self.position, power=power)
        sync["offset"], sync["gain"] = (offset.real, offset.imag), (gain, -gain if self.mirrored else gain)
        _start(sync["carrier"], self.carrier, PHASE_SPREAD, self.carrier_spread, self.carrier_habit)
        _start(sync["timing"], self.clock, TIMING_SPREAD, self.clock_spread, self.timing_habit)
        sync["carrier"]["value"], sync["carrier"]["ramp"] = self.phase, self.ramp
        if self.tone:
            loop = sync["tone"]
            loop["value"], loop["rate"], loop["wander"] = (
                self.tone.phase_at(self.position),
                self.tone.rate,
                FIRST_WANDER,
            )
            loop["covariance"] = PHASE_SPREAD**2, 0, self.tone.spread**2
        return sync

    @staticmethod
    def of(sync: Record, period: float) -> "Alignment":
        """Where the loops put their next symbol."""
        carrier, timing, gain = sync["carrier"], sync["timing"], sync["gain"][0]
        hum, tone = sync["tone"], None
        if hum["rate"]:
            spread = math.sqrt(abs(hum["covariance"][2]))
            tone = Tone(float(hum["rate"]), spread, float(hum["value"]), float(sync["position"]), period)
        return Alignment(
            float(sync["position"]),
            Level(complex(*sync["offset"][0]), float(gain[0]), float(sync["power"][0])),
            float(carrier["rate"]),
            math.sqrt(abs(carrier["rate_variance"])),
            float(timing["rate"]),
            math.sqrt(abs(timing["rate_variance"])),
            bool((gain[0] < 0) != (gain[1] < 0)),
            float(carrier["value"] + sync["fine"]["value"]),
            float(carrier["ramp"]),
            Habit(carrier["chances"].copy(), float(carrier["wander"])),
            Habit(timing["chances"].copy(), float(timing["wander"])),
            tone,
        )

    def moved(self, symbols: float, period: float) -> "Alignment":
        """That many symbols later, or earlier. A ramp is not trusted for long."""
        ramped = math.copysign(min(abs(symbols), RAMP_REACH), symbols)
        return self._replace(
            position=self.position + symbols * period * (1 + self.clock),
            carrier=min(max(self.carrier + ramped * self.ramp, -MAX_CARRIER), MAX_CARRIER),
            phase=(self.phase + symbols * self.carrier * (1 + self.clock) + ramped * self.ramp * (symbols - ramped / 2))
            % 1,
        )


def _start(loop: Record, rate: float, spread: float, rate_spread: float, habit: Habit) -> None:
    loop["rate"], loop["variance"], loop["rate_variance"] = rate, spread**2, rate_spread**2
    loop["chances"], loop["wander"] = habit
