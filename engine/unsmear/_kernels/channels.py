"""Each channel's own carrier, beside the one that all share.

The regression's error hardly shows a turn between channels. So each is correlated with the symbols by itself, and a
loop holds that response at the phase which it has had. Channels that share a carrier have no wander, and no loops.
"""

import math

from unsmear._kernels import loops
from unsmear._kernels.records import ReceiverData
from unsmear._kernels.sizes import PLANE
from unsmear._kernels.vector.jit import Record, inline, kernel
from unsmear._kernels.vector.maths import clamp
from unsmear._kernels.vector.simd import LANES, full, lane_numbers, load, total, where

MAX_SKEW_CARRIER = 0.05  # cycles a symbol
WANDERS = (1e-12, 1e-5)  # turns² a symbol
RESPONSE_MEMORY = 2048.0  # symbols


@inline
def _response(rx: ReceiverData, place: int, count: int, scratch: Record) -> tuple[float, float]:
    """The samples at a place, correlated with the step's symbols."""
    planes, symbols, re, im = scratch.planes, rx.shape.symbols, full(0.0), full(0.0)
    for t in range(0, count, LANES):
        used = where(lane_numbers(0.0) < count - t, load(scratch.observed.trust, t), 0.0) > 0.5
        got_re, got_im = load(planes, place + t), load(planes, place + PLANE + t)
        sent_re, sent_im = load(planes, symbols + t), load(planes, symbols + PLANE + t)
        re += where(used, got_re * sent_re + got_im * sent_im, 0.0)
        im += where(used, got_im * sent_re - got_re * sent_im, 0.0)
    return total(re) / count, total(im) / count


@inline
def _measure(rx: ReceiverData, channel: int, count: int, gain: float, scratch: Record) -> None:
    """Its turn from the usual response, weighed by that one's power; then move the usual by `gain`."""
    front_end, usual, work = rx.shape.front_end, rx.state.sync.skews[channel].response, scratch.channels
    along = across = power = 0.0
    for lag in range(-min(front_end.before, 1), min(front_end.after, 1) + 1):
        place = front_end.places.samples + channel * front_end.rate * 2 * PLANE + lag
        (re, im), old = _response(rx, place, count, scratch), usual[lag + 1]
        along, across = along + re * old[0] + im * old[1], across + im * old[0] - re * old[1]
        power += old[0] ** 2 + old[1] ** 2
        old[0], old[1] = old[0] + gain * (re - old[0]), old[1] + gain * (im - old[1])
    work.turns[channel], work.powers[channel] = math.atan2(across, along) / (2 * math.pi), min(power, 0.99)


@kernel
def steer(rx: ReceiverData, count: int, rows: float, scratch: Record) -> None:
    """After a step of `count` symbols, which are worth `rows` labels."""
    sync, work, shared, weight = rx.state.sync, scratch.channels, 0.0, 1e-12
    seen, sync.responded = max(sync.responded, 0.0), min(max(sync.responded, 0.0) + count, RESPONSE_MEMORY)
    gain = count / (seen + count)
    for channel in range(rx.shape.front_end.channels):
        _measure(rx, channel, count, gain, scratch)
        work.powers[channel] = max(work.powers[channel] - 3 / (seen + 1), 0.0)  # as much comes by chance
        work.powers[channel] /= 1 - work.powers[channel]
        shared, weight = shared + work.powers[channel] * work.turns[channel], weight + work.powers[channel]
    drift = 0.0
    for channel in range(rx.shape.front_end.channels):
        if work.powers[channel] * rows > 1:
            loop, variance = sync.skews[channel].carrier, 1 / (8 * math.pi**2 * rows * work.powers[channel])
            miss = work.turns[channel] - shared / weight
            loops.correct(loop, miss, variance * (1 + count / seen), count, rows, 0.0, WANDERS)
        drift += sync.skews[channel].carrier.rate * work.powers[channel] / weight
    for channel in range(rx.shape.front_end.channels):  # what they share is the common loop's
        loop = sync.skews[channel].carrier
        loop.rate = clamp(loop.rate - drift * gain, -MAX_SKEW_CARRIER, MAX_SKEW_CARRIER)
    sync.carrier.rate += drift * gain
