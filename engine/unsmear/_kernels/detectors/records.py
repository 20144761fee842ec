"""What the detectors keep. Outside this folder only the traits are read."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from unsmear._kernels.newton import NEWTON_TYPE, Newton
from unsmear._kernels.sizes import BLOCK, MAX_FEEDBACK, MAX_UNITS, ROW, Floats, floats, record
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
    tabled="?",  # it always gives each point's likelihood, and not only a soft value with Gaussian noise
    self_taught="?",  # its sharpness is learned like its weights, and does not follow from the regression's noise
    uneven="?",  # it expects more noise of some symbols than of others, and gives the lesson's `spread`
    # The rest is the detectors' own.
    kind="i8",
    states="i8",
    bent="?",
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
    tabled="f8",  # 1 while it gives a table
    with_tail="f8",  # 1 while that allows for the noise's tail
    weighs="f8",  # 1 while the slicer makes one
    last_doubt="f8",  # the chance that the symbol last fed back was wrong
    propagation="f8",  # the chance that a wrong one spoils the next
    bend=record(square="f8", cube=("f8", (2,)), square_power="f8", cube_power="f8"),
    since_update="f8",
    blend=record(share="f8", information="f8"),  # of the guide in a Gaussian head's soft value
    head_noise=record(power="f8", count="f8"),
)


class Licence(NamedTuple):
    """What a detector may learn from, or offer to learn from."""

    draws: bool  # its path may be drawn from its posteriors
    labels: bool
    decisions: bool
    label_noise: float  # the squared error that labels may show


class Reading(NamedTuple):
    """A point's log2 odds are `precision` times its row of the table or, without one, its `closeness`."""

    precision: float
    gain: float  # by which the filter shrank the soft values, and which has been undone
    noise: float  # the usual `residual`
    power: float  # and the usual `power`
    tabled: bool
    soft: bool  # whether it gives the errors at each posterior's mean and at a draw, to learn from in the path's place
    teaches: bool  # whether the weights may learn from its own symbols, and not only the loops


TRELLIS_WORK = record(
    echo=floats(MAX_FEEDBACK + 4, 2, 2),
    means=floats(2 * MAX_BRANCHES),
    precisions=floats(MAX_BRANCHES),
    penalties=floats(MAX_BRANCHES),
    pending=floats((MAX_FEEDBACK + 1) * 2 * MAX_STATES),
    alphas=floats((BLOCK + LAG + 1) * MAX_STATES),
    arrivals=floats((BLOCK + LAG) * MAX_STATES),
    straight=floats(2, ROW),
    totals=floats(BLOCK + LAG),
    offsets=floats(BLOCK + LAG),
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
