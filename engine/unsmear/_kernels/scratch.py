"""The rows that a step's stages hand on, one set for each thread, so that an idle session holds none.

Lanes beyond a step hold stale numbers, which must never reach a result.
"""

import threading

from unsmear._kernels.detectors.records import NETWORK_WORK, TRELLIS_WORK
from unsmear._kernels.newton import NEWTON_WORK
from unsmear._kernels.sizes import BLOCK, MAX_PLANES, MAX_SPAN, PLANE, ROW, aligned_zeros, floats, record
from unsmear._kernels.vector.jit import Boxed
from unsmear._kernels.vector.simd import LANES, WIDE
from unsmear.config import MAX_CHANNELS
from unsmear.constellation import MAX_POINTS

OBSERVED = record(  # what a detector is given
    filtered=floats(2, ROW),  # the part of the regression's sum that the samples give
    trust=floats(ROW),  # the share of a symbol's error that is not due to missing samples
    label=floats(ROW),
    earlier=floats(LANES),  # the symbols last learned from
)
DETECTED = record(  # and what it gives back
    decided=floats(ROW),
    soft=floats(2, ROW),  # at unit scale
    table=floats(MAX_POINTS, BLOCK),  # log2 likelihood and prior, less any constant
    weight=floats(ROW),  # the power to which it is raised: less for missing samples, spikes and bursts of noise
    fit=floats(ROW),  # log2 of the density that the model gave to each symbol's samples
    power=floats(ROW),  # the square of the value whose density that is
    residual=floats(ROW),  # the soft value's squared distance from the decision
    path=floats(ROW),  # what it offers to learn from
    error=floats(2, ROW),  # the regression's, at the posterior's mean or else at the decision
    drawn_error=floats(2, ROW),  # and at a draw from the posterior
)
LESSON = record(
    symbol=floats(ROW),
    told=floats(ROW),  # 1 for a label or a hint
    wrong=floats(ROW),  # the chance that a label is wrong
    explained=floats(ROW),  # the symbols now in the planes
    error=floats(2, ROW),  # the regression's, for those
    spread=floats(ROW),  # an error's expected square over the usual, if that is more
    weight=floats(ROW),
    weighted=floats(2, ROW),  # the error that the gradient sees
    terms=floats(LANES * LANES),
    sums=floats(LANES),
)
SCRATCH = record(
    planes=floats(MAX_PLANES * PLANE),
    observed=OBSERVED,
    detected=DETECTED,
    lesson=LESSON,
    # The rest is private to one stage each.
    front_end=record(levelled=floats(3, MAX_SPAN), products=floats(LANES * LANES)),
    lock=record(terms=floats(LANES * LANES), sums=floats(LANES), logs=floats(LANES), rows=floats(LANES)),
    smoother=record(
        before=floats(ROW, WIDE),
        fits=floats(ROW, WIDE),
        walk=floats(WIDE + 2 * LANES),
        told=floats(ROW),
        turns=floats(3 * ROW),
    ),
    channels=record(turns=floats(MAX_CHANNELS), powers=floats(MAX_CHANNELS)),
    newton=NEWTON_WORK,
    trellis=TRELLIS_WORK,
    network=NETWORK_WORK,
    posteriors=record(odds=floats(MAX_POINTS * LANES), llrs=floats(8 * LANES), lanes=floats(LANES), missed=floats(ROW)),
)

_local = threading.local()


def scratch() -> Boxed:
    try:
        return _local.scratch
    except AttributeError:
        _local.scratch = aligned_zeros((1,), SCRATCH)
        _local.scratch["planes"][0, :PLANE] = 1
        return _local.scratch
