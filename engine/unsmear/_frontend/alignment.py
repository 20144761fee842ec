"""Where the front end stands in the samples."""

import math
from typing import NamedTuple

from unsmear._frontend.level import Level
from unsmear._frontend.tone import Tone
from unsmear._kernels.records import SYNC
from unsmear._kernels.sizes import new_record
from unsmear._kernels.vector.jit import Record

CLOCK_SPREAD = 5e-5
PHASE_SPREAD, TIMING_SPREAD = 0.01, 0.01  # turns and symbols: the weights take up the rest
FIRST_CARRIER_WANDER, FIRST_TIMING_WANDER = 2e-8, 1e-8  # where the loops' process noise starts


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
    carrier_wander: float = FIRST_CARRIER_WANDER
    tone: Tone | None = None

    def as_sync(self) -> Record:
        offset, gain = self.level
        sync = new_record(SYNC, position=self.position, power=1)
        sync["offset"], sync["gain"] = (offset.real, offset.imag), (gain, -gain if self.mirrored else gain)
        _start(sync["carrier"], self.phase, self.carrier, PHASE_SPREAD, self.carrier_spread, self.carrier_wander)
        _start(sync["timing"], 0, self.clock, TIMING_SPREAD, self.clock_spread, FIRST_TIMING_WANDER)
        if self.tone:
            phase = self.tone.phase_at(self.position)
            _start(sync["tone"], phase, self.tone.rate, PHASE_SPREAD, self.tone.spread, FIRST_CARRIER_WANDER)
        return sync

    @staticmethod
    def of(sync: Record, period: float, back: int) -> "Alignment":
        """Where the loops put the symbol `back` before their next, with its phase left to be learned."""
        carrier, timing, gain = sync["carrier"], sync["timing"], sync["gain"][0]
        hum, tone = sync["tone"], None
        if hum["rate"]:
            spread = math.sqrt(abs(hum["covariance"][2]))
            tone = Tone(float(hum["rate"]), spread, float(hum["value"]), float(sync["position"]), period)
        return Alignment(
            float(sync["position"]) - back * period * (1 + float(timing["rate"])),
            Level(complex(*sync["offset"][0]), float(gain[0])),
            float(carrier["rate"]),
            math.sqrt(abs(carrier["covariance"][2])),
            float(timing["rate"]),
            math.sqrt(abs(timing["covariance"][2])),
            bool((gain[0] < 0) != (gain[1] < 0)),
            tone=tone,
        )


def _start(loop: Record, value: float, rate: float, spread: float, rate_spread: float, wander: float) -> None:
    loop["value"], loop["rate"], loop["wander"] = value, rate, wander
    loop["covariance"] = spread**2, 0, rate_spread**2
