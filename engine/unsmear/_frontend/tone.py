"""An oscillator that follows a tone in the band, so that the regression can subtract it rather than notch it."""

from typing import NamedTuple

from unsmear._kernels.sizes import PLANE, Floats
from unsmear._kernels.vector.jit import Record, inline
from unsmear._kernels.vector.maths import cos_turns
from unsmear._kernels.vector.simd import LANES, lane_numbers, store


class Tone(NamedTuple):
    rate: float  # turns a symbol, before the mixer
    spread: float
    phase: float  # turns, at `position`
    position: float
    period: float  # samples a symbol

    def phase_at(self, position: float) -> float:
        return (self.phase + self.rate * (position - self.position) / self.period) % 1


@inline
def apply(count: int, shape: Record, sync: Record, planes: Floats) -> None:
    """As the mixer leaves the tone."""
    rate, phase = (sync.tone.rate - sync.carrier.rate) * (1 + sync.timing.rate), sync.tone.value - sync.carrier.value
    for i in range(0, count, LANES):
        times = lane_numbers(0.0) + i
        turns = (rate - times * (sync.carrier.ramp / 2)) * times + phase
        store(planes, shape.places.tone + i, cos_turns(turns))
        store(planes, shape.places.tone + PLANE + i, cos_turns(turns - 0.25))
