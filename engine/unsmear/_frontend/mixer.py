"""The stage that turns complex samples back by the phase that the carrier loop gives."""

from unsmear._kernels.sizes import PLANE, Floats
from unsmear._kernels.vector.jit import Record, inline
from unsmear._kernels.vector.maths import cos_turns
from unsmear._kernels.vector.simd import LANES, lane_numbers, load, store


class Mixer:
    rate, delay = 1, 0


@inline
def apply(count: int, shape: Record, carrier: Record, planes: Floats) -> None:
    phasor, samples, end = shape.places.phasor, shape.places.samples, shape.places.missing
    for i in range(-shape.before, count - shape.before, LANES):
        turns = (lane_numbers(0.0) + i) * carrier.rate + carrier.value
        cos, sin = cos_turns(turns), cos_turns(turns - 0.25)
        store(planes, phasor + i, cos)
        store(planes, phasor + PLANE + i, 0.0 - sin)
        for at in range(samples + i, end + i, 2 * PLANE):
            re, im = load(planes, at), load(planes, at + PLANE)
            store(planes, at, re * cos + im * sin)
            store(planes, at + PLANE, im * cos - re * sin)
