"""What the detectors keep. Outside this folder only the traits are read."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from unsmear._kernels.newton import NEWTON_TYPE, Newton
from unsmear._kernels.sizes import BLOCK, MAX_FEEDBACK, MAX_UNITS, Floats, floats, record
from unsmear._kernels.vector.handle import array_type, tuple_type
from unsmear._kernels.vector.simd import LANES, TAG_BITS
from unsmear.constellation import MAX_POINTS

SLICER, TRELLIS, NETWORK = range(3)
GAUSSIAN, SATURATING, BITS, SOFTMAX = range(4)

LAG = 16  # symbols that the trellis looks beyond a step
FEW_STATES, MAX_STATES = 16, 64  # the sizes of trellis that are compiled
MAX_BRANCHES = 1 << TAG_BITS  # states times points
MAX_CLASSES = 4

DETECTOR = record(
    # Traits, which say how to take a detector's output.
    look_ahead="i8",  # symbols
    tabled="?",  # it gives each point's likelihood, and not only a soft value with Gaussian noise
    decides_hard="?",  # what it offers to learn from hides part of the noise
    self_taught="?",  # its sharpness is learned like its weights, and does not follow from the regression's noise
    # The rest is the detectors' own.
    kind="i8",
    states="i8",
    patterns="?",
    head="i8",
    hidden="i8",
    outputs="i8",
    head_newton="?",
    output_step="f4",
    hidden_step="f4",
    update_every="i8",
)
DETECTOR_STATE = record(
    primed="f8",  # 1 if the survivors are up to date
    since_update="f8",
    head_noise=record(power="f8", count="f8"),
)

TRELLIS_WORK = record(
    echo=floats(MAX_FEEDBACK + 4, 2, 2),
    means=floats(2 * MAX_BRANCHES),
    precisions=floats(MAX_BRANCHES),
    penalties=floats(MAX_BRANCHES),
    pending=floats((MAX_FEEDBACK + 1) * 2 * MAX_STATES),
    alphas=floats((BLOCK + LAG + 1) * MAX_STATES),
    arrivals=floats((BLOCK + LAG) * MAX_STATES),
    winners=floats((BLOCK + LAG) * MAX_STATES),
    gammas=floats((BLOCK + LAG) * MAX_BRANCHES),
    joint=floats(MAX_POINTS, LANES, LANES),
)
NETWORK_WORK = record(
    paces=floats(BLOCK),  # the share of its step to take on each symbol
    units=floats(MAX_UNITS),
    logits=floats(MAX_POINTS),
    misses=floats(MAX_POINTS),
    curvatures=floats(MAX_POINTS),
    unit_rows=floats(MAX_UNITS, BLOCK),
    logit_rows=floats(MAX_POINTS, BLOCK),
    miss_rows=floats(MAX_POINTS, BLOCK),
    curvature_rows=floats(MAX_POINTS, BLOCK),
)


class DetectorMemory(NamedTuple):
    """A detector leaves the others' arrays empty."""

    patterns: Floats  # (4, patterns): mean (two rows), relative variance and count
    survivors: Floats  # a row of state probabilities, then each state's coming interference
    inputs: NDArray[np.int32]  # a network's, as places in the planes
    hidden: Floats  # (2, inputs, padded units): the weights in use, then those awaiting `update_every`
    output: Floats  # (2, outputs, padded units)
    newton: Newton


MEMORY_TYPE = tuple_type(
    DetectorMemory,
    inputs=array_type("i4"),
    newton=NEWTON_TYPE,
    **dict.fromkeys(("patterns", "survivors"), array_type("f4", 2)),
    **dict.fromkeys(("hidden", "output"), array_type("f4", 3)),
)
