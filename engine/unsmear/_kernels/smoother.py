"""A phase for each symbol, where the carrier wanders too fast for a loop that moves once a step.

A vector holds the chances of a grid of phases, and a pass forward and a pass back carry them along. A symbol is then
turned by what the symbols on both sides say, and not by what it says itself.
"""

import math

import numpy as np

from unsmear._kernels import noise, regression
from unsmear._kernels.detectors.slicer import likeliest
from unsmear._kernels.records import ReceiverData
from unsmear._kernels.sizes import MAX_FEEDBACK, PLANE, ROW, Floats, Labels
from unsmear._kernels.vector.jit import Record, inline, kernel
from unsmear._kernels.vector.maths import LOG2E, clamp, cos_turns, exp2, look_up
from unsmear._kernels.vector.simd import LANES, WIDE, Vector, full_wide, lane_numbers, load, store, total
from unsmear.constellation import UNKNOWN

LAG = 16  # symbols that it looks beyond a step
BUDGET = 0.08  # of the noise: how far the carrier may wander within a step, and need no smoothing
OF_MEANS = 1.5  # the loop sees a walk's means, which differ by less than its ends
NEXT, NEXT_BUT_ONE = 0.17, 0.02  # the chances of a move to those phases: its variance is half the spacing's square
OUTLIER = 1e-4  # the likelihood, over a perfect fit's, of a symbol that says nothing
DOUBTS = (0.3, 100.0)  # the variance that a step starts from, in spacings squared
TURN = 2 * math.pi


@inline
def can_run(shape: Record) -> bool:
    return bool(shape.dims == 2 and not shape.generative)


@inline
def calm_symbols(rx: ReceiverData) -> float:
    """For how many the carrier stays near enough to the loop."""
    return float(BUDGET * max(rx.state.noise.power, rx.shape.cell / 8) / (2 * TURN**2 * rx.state.sync.carrier.wander))


@inline
def _spacing(rx: ReceiverData) -> float:
    """Of the grid, in turns."""
    return math.sqrt(2 * OF_MEANS * rx.state.sync.carrier.wander)


@inline
def _echo(rx: ReceiverData, t: int, scratch: Record) -> tuple[float, float]:
    re, im = np.float32(0), np.float32(0)
    for i in range(rx.shape.front, rx.shape.size):
        feature = rx.newton.features[i]
        re += scratch.planes[feature.place[0] + t] * rx.weights[i] * feature.sign[0]
        im += scratch.planes[feature.place[1] + t] * rx.weights[i] * feature.sign[1]
    return float(re), float(im)


@inline
def tell(labels: Labels, taught: Labels, at: int, count: int, may_know: bool, scratch: Record) -> None:
    """What it may know of the symbols. No result may depend on its own label or a later one."""
    for t in range(count):
        label = labels[at + t] if labels[at + t] != UNKNOWN else taught[MAX_FEEDBACK + at + t]
        scratch.smoother.told[t] = label if may_know else UNKNOWN


@inline
def _walked(chances: Vector, row: Floats) -> Vector:
    """A symbol later, at a total of about 1. `row` has a vector of zeros at each end."""
    store(row, LANES, chances * (np.float32(1) / total(chances)))
    near = load(row, LANES - 1, chances) + load(row, LANES + 1, chances)
    far = load(row, LANES - 2, chances) + load(row, LANES + 2, chances)
    return load(row, LANES, chances) * (1 - 2 * NEXT - 2 * NEXT_BUT_ONE) + near * NEXT + far * NEXT_BUT_ONE + 1e-12


@inline
def _weigh(rx: ReceiverData, t: int, chances: Vector, cos: Vector, sin: Vector, scratch: Record) -> Vector:
    """A symbol's likelihood at each phase, by its nearest point. Leaves its mean in the planes, to be fed back."""
    label, told, mean = scratch.observed.label[t], int(scratch.smoother.told[t]), rx.state.source.mean
    if rx.alphabet.count <= label < UNKNOWN or not scratch.observed.trust[t] > 0.5:
        regression.place_symbol(rx, int(label) if label >= rx.alphabet.count else UNKNOWN, t, scratch)
        return full_wide(1.0)
    gain, (echo_re, echo_im) = regression.gain(rx), _echo(rx, t, scratch)
    got_re, got_im = scratch.observed.filtered[0, t] / gain, scratch.observed.filtered[1, t] / gain
    re = cos * got_re + sin * got_im + ((echo_re - mean[0]) / gain + mean[0])
    im = cos * got_im - sin * got_re + ((echo_im - mean[1]) / gain + mean[1])
    if told < rx.alphabet.count:
        point_re, point_im = full_wide(rx.levels[0, told]), full_wide(rx.levels[1, told])
    else:
        symbol, point_re, point_im = likeliest(rx, re, im, 0.0)
        if rx.shape.detector.uneven:
            point_re = look_up(rx.levels[0], rx.alphabet.count, symbol)
            point_im = look_up(rx.levels[1], rx.alphabet.count, symbol)
    re, im = re - point_re, im - point_im
    unsteady = (rx.state.sync.baseline.re.wander + rx.state.sync.baseline.im.wander) * LANES
    # Seen more sharply than its spacing, the grid would favour whichever rotation happens to lie nearest to it.
    variance = max(regression.soft_noise(rx) + unsteady, (TURN * _spacing(rx)) ** 2)
    fit = exp2((re * re + im * im) * -noise.precision(rx, variance)) + OUTLIER
    if rx.shape.feedback:
        share = chances * fit * (np.float32(1) / total(chances * fit))
        scratch.planes[rx.shape.symbols + t] = total(share * point_re)
        scratch.planes[rx.shape.symbols + PLANE + t] = total(share * point_im)
    return fit


@kernel
def run(rx: ReceiverData, count: int, stop: int, scratch: Record) -> None:
    """From the filtered samples up to `stop`, each one's `turns` beyond the loop's. The step has `count` symbols."""
    work, fine, zero = scratch.smoother, rx.state.sync.fine, full_wide(0.0)
    spacing, places = _spacing(rx), lane_numbers(zero) - WIDE // 2
    first, doubt = (
        clamp(fine.value, -1.0, 1.0),
        clamp(fine.doubt / spacing**2 if fine.doubt else LAG, DOUBTS[0], DOUBTS[1]),
    )
    cos, sin = cos_turns(places * spacing + first), cos_turns(places * spacing + (first - 0.25))
    chances = exp2(places * places * (-LOG2E / 2 / doubt)) + 1e-12
    for t in range(stop):
        fit = _weigh(rx, t, chances, cos, sin, scratch)
        store(work.before, t * WIDE, chances)
        store(work.fits, t * WIDE, fit)
        chances = _walked(chances * fit, work.walk)
    later, fine.mean = full_wide(1.0), 0.0
    for t in range(stop - 1, -1, -1):
        chances = load(work.before, t * WIDE, zero) * later
        share = 1 / total(chances)
        place = total(chances * places) * share
        work.turns[ROW + t] = first + place * spacing
        fine.mean += (first + place * spacing) / count * (t < count)
        if t == min(count, stop - 1):
            fine.value = first + place * spacing
            fine.doubt = 2 * max(total(chances * places * places) * share - place * place, DOUBTS[0]) * spacing**2
        later = _walked(later * load(work.fits, t * WIDE, zero), work.walk)
    for t in range(ROW):  # the filter reads samples on both sides
        work.turns[t], work.turns[ROW + stop + t] = work.turns[ROW], work.turns[ROW + stop - 1]
