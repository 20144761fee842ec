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


class Skew(NamedTuple):
    """How one channel differs from what an alignment says of them all."""

    lag: float = 0.0  # samples, and never above zero: no channel is read later than the alignment's position
    carrier: float = 0.0  # turns a symbol
    spread: float = 0.0
    mirrored: bool = False
    phase: float = 0.0
    wander: float = 1e-11


class Alignment(NamedTuple):
    """Where a symbol is in the samples, and how they turn and drift."""

    position: float
    levels: tuple[Level, ...]  # of each channel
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
    skews: tuple[Skew, ...] = ()  # of each channel, if they differ
    lead: int = 0  # the channel that shows the signal best

    def as_sync(self) -> Record:
        sync = new_record(SYNC, position=self.position, lead=self.lead)
        for channel, (offset, gain, power) in enumerate(self.levels):
            sync["offset"][channel], sync["power"][channel] = (offset.real, offset.imag), power
            sync["gain"][channel] = gain, -gain if self.is_mirrored(channel) else gain
        for channel, skew in enumerate(self.skews):
            sync["skews"][channel]["lag"] = skew.lag
            sync["skews"][channel]["carrier"] = skew.phase, skew.carrier, (0, 0, skew.spread**2), skew.wander, 0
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
    def of(sync: Record, period: float, channels: int) -> "Alignment":
        """Where the loops put their next symbol."""
        carrier, timing, lead = sync["carrier"], sync["timing"], int(sync["lead"])
        offsets, gains, powers = (sync[name][:channels].tolist() for name in ("offset", "gain", "power"))
        mirrors = [(re < 0) != (im < 0) for re, im in gains]
        skews = sync["skews"][: channels * (channels > 1)]
        hum, tone = sync["tone"], None
        if hum["rate"]:
            spread = math.sqrt(abs(hum["covariance"][2]))
            tone = Tone(float(hum["rate"]), spread, float(hum["value"]), float(sync["position"]), period)
        return Alignment(
            float(sync["position"]),
            tuple(Level(complex(*offsets[c]), gains[c][0], powers[c]) for c in range(channels)),
            float(carrier["rate"]),
            math.sqrt(abs(carrier["rate_variance"])),
            float(timing["rate"]),
            math.sqrt(abs(timing["rate_variance"])),
            mirrors[lead],
            float(carrier["value"] + sync["fine"]["value"]),
            float(carrier["ramp"]),
            Habit(carrier["chances"].copy(), float(carrier["wander"])),
            Habit(timing["chances"].copy(), float(timing["wander"])),
            tone,
            tuple(_skew_of(skew, mirrors[c] != mirrors[lead]) for c, skew in enumerate(skews)),
            lead,
        )

    def is_mirrored(self, channel: int) -> bool:
        return self.mirrored != bool(self.skews and self.skews[channel].mirrored)

    def of_channel(self, channel: int) -> "Alignment":
        """For its samples alone."""
        skew = self.skews[channel] if self.skews else Skew()
        return self._replace(
            position=self.position + skew.lag,
            levels=(self.levels[channel],),
            carrier=self.carrier + skew.carrier,
            phase=self.phase + skew.phase,
            mirrored=self.is_mirrored(channel),
            skews=(),
            lead=0,
        )

    def moved(self, symbols: float, period: float) -> "Alignment":
        """That many symbols later, or earlier. A ramp is not trusted for long."""
        ramped = math.copysign(min(abs(symbols), RAMP_REACH), symbols)
        return self._replace(
            position=self.position + symbols * period * (1 + self.clock),
            carrier=min(max(self.carrier + ramped * self.ramp, -MAX_CARRIER), MAX_CARRIER),
            phase=(self.phase + symbols * self.carrier * (1 + self.clock) + ramped * self.ramp * (symbols - ramped / 2))
            % 1,
            skews=tuple(skew._replace(phase=(skew.phase + symbols * skew.carrier) % 1) for skew in self.skews),
        )


def _skew_of(skew: Record, mirrored: bool) -> Skew:
    loop = skew["carrier"]
    spread = math.sqrt(abs(loop["covariance"][2]))
    return Skew(float(skew["lag"]), float(loop["rate"]), spread, mirrored, float(loop["value"]), float(loop["wander"]))


def _start(loop: Record, rate: float, spread: float, rate_spread: float, habit: Habit) -> None:
    loop["rate"], loop["variance"], loop["rate_variance"] = rate, spread**2, rate_spread**2
    loop["chances"], loop["wander"] = habit
