"""A step's results, as the posteriors will be computed from them."""

from unsmear._kernels.detectors.records import Reading
from unsmear._kernels.job import SHARPNESS, SOFT, TABLE, Outputs, Span
from unsmear._kernels.records import ReceiverData
from unsmear._kernels.sizes import BLOCK, ROW
from unsmear._kernels.vector.jit import Record, inline
from unsmear._kernels.vector.simd import LANES, load, store


@inline
def publish(rx: ReceiverData, span: Span, reading: Reading, sharpness: float, out: Outputs, scratch: Record) -> None:
    detected, row = scratch.detected, out.values.shape[1]
    for t in range(span.start, span.stop, LANES):
        at = span.at + t
        store(out.values, SHARPNESS * row + at, load(detected.weight, t) * sharpness)
        store(out.symbols, at, load(detected.decided, t))
        for d in range(2):
            store(out.values, (SOFT + d) * row + at, load(detected.soft, d * ROW + t))
        if reading.tabled:
            for m in range(rx.alphabet.count):
                store(out.values, (TABLE + m) * row + at, load(detected.table, m * BLOCK + t))
