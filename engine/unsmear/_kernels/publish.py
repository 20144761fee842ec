"""A step's results, as the posteriors will be computed from them."""

import math

from unsmear._kernels import calibration, lock
from unsmear._kernels.detectors.contract import Reading
from unsmear._kernels.job import SHARPNESS, SOFT, TABLE, Outputs, Span
from unsmear._kernels.records import ReceiverData
from unsmear._kernels.regression import is_foreign
from unsmear._kernels.sizes import BLOCK, ROW
from unsmear._kernels.vector.jit import Record, inline, kernel
from unsmear._kernels.vector.simd import LANES, load, minimum, store, where

HARMLESS = 0.1  # cells of noise, which cause no errors
OUTLIER = 30.0  # times the noise: Gaussian noise gets there once in 2e7 symbols
BURST_OF_NOISE = 8.0  # over the root of a step's real values: a relative rise in error that chance does not give


@kernel
def publish(rx: ReceiverData, span: Span, reading: Reading, out: Outputs, scratch: Record) -> None:
    detected, row, sharpness = scratch.detected, out.values.shape[1], calibration.sharpness(rx) * reading.precision
    for t in range(span.start, span.stop, LANES):
        at, foreign = span.at + t, is_foreign(rx, t, scratch)
        store(out.values, SHARPNESS * row + at, where(foreign, 0.0, load(detected.weight, t) * sharpness))
        store(out.symbols, at, load(detected.decided, t))
        for d in range(2):
            store(out.values, (SOFT + d) * row + at, load(detected.soft, d * ROW + t))
        if reading.tabled:
            for m in range(rx.alphabet.count):
                store(out.values, (TABLE + m) * row + at, load(detected.table, m * BLOCK + t))


@inline
def soften(rx: ReceiverData, span: Span, own_error: float, out: Outputs, scratch: Record) -> None:
    """Widen the posteriors of an outlier, and of a step far noisier than the model believes; flatten those of noise."""
    noise, count, factor = max(rx.state.noise.power, HARMLESS * rx.shape.cell), span.stop - span.start, 1.0
    if not own_error < noise * (1 + BURST_OF_NOISE / math.sqrt(count * rx.shape.dims)):
        is_noise = count >= LANES and not own_error < lock.WILD_STEP * lock.decision_limit(rx)
        factor = 0.0 if is_noise else noise / own_error
    for t in range(span.start, span.stop, LANES):
        re, im = load(scratch.lesson.error, t), load(scratch.lesson.error, ROW + t)
        outlier = minimum(OUTLIER * noise / (re * re + im * im), 1.0)
        store(out.values, span.at + t, load(out.values, span.at + t) * outlier * outlier * factor)
