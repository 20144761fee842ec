"""The stage that turns complex samples back by the phase that the carrier loop gives.

Most of a far offset is removed before the resampler, which would otherwise cut the signal's outer edge.
"""

from unsmear._kernels.sizes import MAX_SPAN, PLANE, ROW, Floats
from unsmear._kernels.vector.jit import Record, inline, kernel
from unsmear._kernels.vector.maths import clamp, cos_turns
from unsmear._kernels.vector.simd import LANES, Vector, lane_numbers, load, store

NEAR = 0.05  # cycles a symbol, which the resampler passes whole


class Mixer:
    rate, delay = 1, 0


@inline
def _turn_back(planes: Floats, first: int, end: int, cos: Vector, sin: Vector) -> None:
    for at in range(first, end, 2 * PLANE):
        re, im = load(planes, at), load(planes, at + PLANE)
        store(planes, at, re * cos + im * sin)
        store(planes, at + PLANE, im * cos - re * sin)


@inline
def early_share(shape: Record, sync: Record) -> float:
    """Of the offset, in turns a symbol."""
    return float(sync.carrier.rate - clamp(sync.carrier.rate, -NEAR, NEAR)) if shape.rate > 1 else 0.0


@kernel
def apply_early(count: int, origin: float, rate: float, levelled: Floats) -> None:
    """Turn the levelled samples back by `rate` each, and the one at `origin` not at all."""
    for i in range(0, count, LANES):
        turns = lane_numbers(0.0) * rate + (i - origin) * rate % 1.0
        cos, sin, re, im = cos_turns(turns), cos_turns(turns - 0.25), load(levelled, i), load(levelled, MAX_SPAN + i)
        store(levelled, i, re * cos + im * sin)
        store(levelled, MAX_SPAN + i, im * cos - re * sin)


@kernel
def _apply_skews(count: int, place: int, times: float, shape: Record, sync: Record, planes: Floats) -> None:
    size = shape.rate * 2 * PLANE
    for channel in range(shape.channels):
        own, first = sync.skews[channel].carrier, place + channel * size
        for i in range(-shape.before, count - shape.before, LANES):
            turns = ((lane_numbers(0.0) + i) * own.rate + own.value) * times
            _turn_back(planes, first + i, first + size + i, cos_turns(turns), cos_turns(turns - 0.25))


@inline
def apply(count: int, shape: Record, sync: Record, planes: Floats) -> None:
    places, carrier, rate = shape.places, sync.carrier, sync.carrier.rate * (1 + sync.timing.rate)
    early = early_share(shape, sync) * (1 + sync.timing.rate)
    for i in range(-shape.before, count - shape.before, LANES):
        times = lane_numbers(0.0) + i
        turns = (times * (carrier.ramp / 2) + rate) * times + carrier.value
        cos, sin = cos_turns(turns), cos_turns(turns - 0.25)
        store(planes, places.phasor + i, cos)
        store(planes, places.phasor + PLANE + i, 0.0 - sin)
        if early:
            cos, sin = cos_turns(turns - times * early), cos_turns(turns - times * early - 0.25)
        _turn_back(planes, places.samples + i, places.missing + i, cos, sin)
    if shape.channels > 1:
        _apply_skews(count, places.samples, 1.0, shape, sync, planes)


@kernel
def make_images(count: int, shape: Record, sync: Record, planes: Floats) -> None:
    """A receiver's own I/Q imbalance mirrors the signal before the mixer, so its image turns twice as fast."""
    places = shape.places
    for i in range(-shape.before, count + shape.after, LANES):
        cos, sin = load(planes, places.phasor + i), load(planes, places.phasor + PLANE + i)
        for at in range(0, places.missing - places.samples, PLANE):
            store(planes, places.images + at + i, load(planes, places.samples + at + i))
        _turn_back(planes, places.images + i, places.products + i, cos * cos - sin * sin, 2.0 * cos * sin)
    if shape.channels > 1:
        _apply_skews(count + shape.before + shape.after, places.images, -2.0, shape, sync, planes)


@kernel
def refine(count: int, shape: Record, turns: Floats, planes: Floats) -> None:
    """Turn each symbol's samples and oscillators a little further. `turns` starts ROW symbols before the step."""
    places = shape.places
    for i in range(-shape.before, count + shape.after, LANES):
        more = load(turns, max(ROW + i, 0))
        cos, sin = cos_turns(more), cos_turns(more - 0.25)
        _turn_back(planes, places.phasor + i, places.symbols + i, cos, sin)
        _turn_back(planes, places.samples + i, places.missing + i, cos, sin)
