"""The rows that a step's stages hand on, one set for each thread, so that an idle session holds none.

Lanes beyond a step hold stale numbers, which must never reach a result.
"""

import threading

from unsmear._kernels.detectors.records import NETWORK_WORK, TRELLIS_WORK
from unsmear._kernels.newton import NEWTON_WORK
from unsmear._kernels.sizes import BLOCK, MAX_PLANES, MAX_SPAN, PLANE, ROW, aligned_zeros, floats, record
from unsmear._kernels.vector.jit import Boxed
from unsmear._kernels.vector.simd import LANES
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
    weight=floats(ROW),  # the share of that evidence to keep where samples were missing
    path=floats(ROW),  # what it offers to learn from
)
LESSON = record(
    symbol=floats(ROW),
    told=floats(ROW),  # 1 for a label or a hint
    error=floats(2, ROW),  # the regression's, for the symbols now in the planes
    weight=floats(ROW),  # 1 where it is learned from
)
SCRATCH = record(
    planes=floats(MAX_PLANES * PLANE),
    observed=OBSERVED,
    detected=DETECTED,
    lesson=LESSON,
    # The rest is private to one stage each.
    front_end=record(levelled=floats(3, MAX_SPAN), products=floats(LANES * LANES)),
    newton=NEWTON_WORK,
    trellis=TRELLIS_WORK,
    network=NETWORK_WORK,
    posteriors=record(odds=floats(MAX_POINTS * LANES), llrs=floats(8 * LANES)),
)

_local = threading.local()


def scratch() -> Boxed:
    try:
        return _local.scratch
    except AttributeError:
        _local.scratch = aligned_zeros((1,), SCRATCH)
        _local.scratch["planes"][0, :PLANE] = 1
        return _local.scratch
