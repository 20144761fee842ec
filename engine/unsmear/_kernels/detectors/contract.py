"""The one way into every detector.

In: `scratch.observed`, which has the filtered samples, and `rx.log_prior`. A span's labels are there too, but no
symbol's result may depend on its own or a later one.
Out: `scratch.detected`, which has log likelihoods with the prior added and a path to learn from, and a `Reading` that
says how to take them. The decisions are left in the planes, and their errors in the lesson.
"""

from typing import NamedTuple

from unsmear._kernels import regression
from unsmear._kernels.detectors import network, patterns, slicer, trellis
from unsmear._kernels.detectors.records import BITS, NETWORK, TRELLIS
from unsmear._kernels.job import Span
from unsmear._kernels.records import ReceiverData
from unsmear._kernels.sizes import PLANE, ROW, Floats
from unsmear._kernels.vector.jit import Record, inline, kernel
from unsmear._kernels.vector.maths import LOG2E
from unsmear._kernels.vector.simd import LANES, load, store, where

# Cells of noise above which a model's own decisions would mislead it. A drawn path is unbiased if the trellis is whole.
SLICER_TRUST, REDUCED_TRELLIS_TRUST, FULL_TRELLIS_TRUST = 1.35, 1.0, 1.6
YOUNG_TRUST, YOUNG_ROWS = 3.0, 48  # with so few rows for each weight, there is more to gain than to lose
MOST_OWN_ERRORS = 0.12  # long bursts of errors bias even a drawn path, and the noise alone does not show them


class Licence(NamedTuple):
    """What a detector that learns as it goes may learn from."""

    labels: bool
    decisions: bool
    wildest: float  # the squared distance beyond which a label is not believed


class Reading(NamedTuple):
    """A point's log2 odds are `precision` times its row of the table or, without one, its `closeness`."""

    precision: float
    gain: float  # by which the filter shrank the soft values, and which has been undone
    tabled: bool


@kernel
def explain(rx: ReceiverData, symbols: Floats, span: Span, scratch: Record) -> None:
    """The lesson's errors, if these symbols were sent."""
    regression.place_symbols(rx, symbols, span, scratch)
    regression.find_errors(rx, span, scratch)
    if rx.shape.detector.patterns:
        patterns.explain(rx, symbols, span.stop, False, scratch)


@inline
def _fill_soft(rx: ReceiverData, span: Span, gain: float, weighs_gaps: bool, scratch: Record) -> None:
    for t in range(span.start, span.stop, LANES):
        trust = load(scratch.observed.trust, t)
        store(scratch.detected.weight, t, where(trust > 0.0, 1.0, 0.0) if weighs_gaps else trust)
        for d in range(2):
            output = load(scratch.planes, rx.shape.symbols + d * PLANE + t) - load(scratch.lesson.error, d * ROW + t)
            store(scratch.detected.soft, d * ROW + t, output * (1 / gain))


@inline
def detect(rx: ReceiverData, span: Span, index: int, licence: Licence, scratch: Record) -> Reading:
    """`index` is that of the step's first symbol in its burst."""
    shape, detector, noise = rx.shape, rx.shape.detector, rx.state.noise.power
    gain = 1.0 if shape.generative else slicer.filter_gain(noise)
    precision, skewed = shape.dims / 2 * LOG2E * gain / noise, slicer.has_prior(rx)
    if detector.kind == TRELLIS:
        trellis.detect(rx, span, index, scratch)
        explain(rx, scratch.detected.decided, span, scratch)
    else:
        slicer.detect(rx, span, precision, skewed, scratch)
    _fill_soft(rx, span, gain, detector.kind == TRELLIS, scratch)
    if detector.kind == NETWORK:  # the slicer is its guide, and the regression goes on learning from that
        network.follow_guide(rx, span.stop, licence.labels, licence.decisions, licence.wildest, scratch)
        network.run(rx, span.stop, scratch)
        precision, gain = detector.outputs / 2 * LOG2E / rx.state.detector.head_noise.power, 1.0
    if skewed and detector.kind != TRELLIS:
        slicer.add_prior(rx, span, precision, scratch)
    tabled = detector.tabled or skewed
    return Reading(1.0 if tabled else precision, gain, tabled)


@inline
def restart(state: Record) -> None:
    """The next step must start from the symbols that were taught, and not from the detector's own beliefs."""
    state.detector.primed = 0


@inline
def learn(rx: ReceiverData, span: Span, scratch: Record) -> None:
    """Whenever the regression has learned a lesson."""
    if rx.shape.detector.patterns and rx.state.noise.count > 0:
        patterns.explain(rx, scratch.lesson.symbol, span.stop, True, scratch)
        if not rx.shape.generative:
            patterns.keep_scale(rx)


@inline
def learn_from_labels(rx: ReceiverData, count: int, scratch: Record) -> None:
    """After a step whose labels were predicted, and are believed."""
    if rx.shape.detector.kind == NETWORK and rx.shape.detector.head < BITS:
        network.learn_head_noise(rx, count, scratch)


@inline
def trusts_itself(rx: ReceiverData, error_rate: float) -> bool:
    """Whether the path is good enough to learn from. If not, the model holds what the labels taught."""
    shape, proven = rx.shape, rx.state.lock.proven_noise
    if shape.detector.kind == TRELLIS:
        cells = FULL_TRELLIS_TRUST if patterns.by_state(rx.alphabet) else REDUCED_TRELLIS_TRUST
        if rx.newton.counts[0].seen * shape.dims < YOUNG_ROWS * shape.size:
            cells = YOUNG_TRUST
        elif error_rate > MOST_OWN_ERRORS:
            return False
        return bool(min(proven, rx.state.noise.power) < cells * shape.cell)
    return bool(proven < SLICER_TRUST * shape.cell)
