"""A receiver as the kernels see it.

`SHAPE`, `ALPHABET`, `FEATURE` and `PRODUCT` hold every number that is used as an index. They follow from the settings
and are never stored. What a snapshot stores is floating-point only, so no value in it can lead a kernel astray. It
stores `STATE` field by field, by name: their order is free, and a new one starts at zero.
"""

from typing import Any, NamedTuple

from numpy.typing import NDArray

from unsmear._kernels import bank
from unsmear._kernels.detectors.records import DETECTOR, DETECTOR_STATE, MAX_CLASSES, MEMORY_TYPE, DetectorMemory
from unsmear._kernels.newton import NEWTON_TYPE, Newton
from unsmear._kernels.sizes import Floats, floats, record
from unsmear._kernels.vector.handle import array_type, tuple_type
from unsmear._kernels.vector.jit import Record
from unsmear._kernels.vector.simd import LANES
from unsmear.config import MAX_CHANNELS
from unsmear.constellation import MAX_POINTS

# Where each kind of signal starts in the planes: see `_frontend/planes.py`.
PLACES = record(
    phasor="i8", tone="i8", symbols="i8", guide="i8", samples="i8", missing="i8", images="i8", products="i8"
)
FRONT_END = record(
    channels="i8",
    parts="i8",  # real numbers in a sample
    rate="i8",  # working samples a symbol
    period="f8",  # input samples a symbol, as declared
    before="i8",  # symbols of samples that the features read behind
    after="i8",  # and ahead
    places=PLACES,
)
SHAPE = record(
    front_end=FRONT_END,
    grid="i8",  # symbols that are due together
    reach="i8",  # symbols of samples that must have arrived beyond them
    open_ended="?",  # bursts have a preamble and no length, so a short gap must end one
    symbols="i8",  # the place of those that this receiver decides
    dims="i8",  # real numbers that the regression predicts for a symbol
    front="i8",  # features made from samples; those made from symbols follow
    size="i8",  # learned weights; the target is one more feature, of weight −1
    leak="i8",  # the first weight of a sent carrier, or −1
    tone="i8",  # and of a tone
    images="?",  # whether any feature reads those planes
    feedback="i8",
    generative="?",  # the target is a sample rather than the symbol
    newton="?",
    step="f8",
    update_every="i8",
    memory="f8",  # symbols, or 0 to set itself
    cell="f8",  # the squared error to which this many points can quantise noise
    prior_is_given="?",
    detector=DETECTOR,
)
ALPHABET = record(
    count="i8",
    log_count="f8",
    spacing="f8",
    points=floats(2, MAX_POINTS),
    is_grid="?",
    grid_size=floats(2),
    grid_corner=floats(2),
    grid_step=floats(2),
    grid_symbols=floats(MAX_POINTS),
    bit_labels=("i4", MAX_POINTS),
    by_bit_label=("i4", MAX_POINTS),
    classes="i8",  # sets of points that lie far apart
    class_of=("i4", MAX_POINTS),
    class_start=("i4", MAX_CLASSES + 1),
    by_class=("i4", MAX_POINTS),
)
PRODUCT = record(order="i4", factors=("i4", 3))  # places

LOOP = record(value="f8", rate="f8", covariance=("f8", 3), wander="f8", last_surprise="f8")
BANK = record(
    value="f8",
    rate="f8",
    ramp="f8",
    variance="f8",  # of the value, at the start
    rate_variance="f8",
    wander="f8",  # the variance that the value gains a symbol, over a step
    scale="f8",  # of the misses' variance; 0 until the lanes have started
    chances=floats(LANES),
    lanes=floats(bank.ROWS, LANES),
)
MARKS, MARK_EVERY = 40, 256  # they reach further back than any review
MARK = record(index="f8", position="f8", clock="f8", carrier="f8", ramp="f8")
SKEW = record(lag="f8", carrier=LOOP, response=("f8", (3, 2)))  # samples; turns; and to the nearest symbols
SYNC = record(
    offset=("f8", (MAX_CHANNELS, 2)),
    gain=("f8", (MAX_CHANNELS, 2)),  # the second is negative where I and Q are swapped
    power=("f8", (MAX_CHANNELS,)),
    skews=(SKEW, (MAX_CHANNELS,)),
    responded="f8",  # symbols behind their responses
    lead="f8",  # the channel that showed the signal best
    carrier=BANK,  # in turns
    fine=record(value="f8", doubt="f8", mean="f8"),  # the smoother's turns beyond those; no doubt while it rests
    timing=BANK,  # in symbols; `value` only holds a correction until it has moved `position`
    baseline=record(re=LOOP, im=LOOP),  # added to the filtered samples
    tone=LOOP,  # in turns
    position="f8",  # of the next symbol, in input samples
)
LOCK = record(
    doubt="f8",  # bits
    label_doubt="f8",
    strain="f8",  # bits for labels having four times the noise
    loud="f8",  # symbols in a row under louder noise than usual
    slips=("f8", (2, 2)),  # values seen past each edge of a grid, less those that rule out a slip
    absent="f8",  # symbols without the signal, less those with it since
)
CALIBRATION = record(
    log_sharpness="f8",  # posteriors are raised to the power exp(log_sharpness + modesty)
    best_log_sharpness="f8",  # on the labels alone, before any doubt
    information="f8",
    modesty="f8",
    proven_noise="f8",  # the noise and the predicted error rate when labels last vouched for them
    proven_errors="f8",
    wrong_labels="f8",  # their share
    labels="f8",  # behind that share
    excess="f8",  # what hard decisions hide of the noise
)
BLUR = record(  # decaying sums of squared errors
    whole="f8",
    hidden="f8",  # the part that a posterior leaves open
    whole_turn="f8",  # the same for the part that a turn of the carrier would cause
    seen_turn="f8",  # and how much of that a posterior's mean shows
)
PRIOR = record(
    settled="f8",  # symbols in each row of the counts
    recent="f8",
    fresh="f8",
    skew="f8",  # bits by which the settled counts beat a uniform prior
    change="f8",  # and the recent ones beat those
    gain="f8",  # bits a symbol by which the prior's entropy is below a uniform one's
)
STATE = record(
    sync=SYNC,
    marks=(MARK, (MARKS,)),  # where the loops have been
    noise=record(power="f8", count="f8", unlearned="f8"),  # the last has come since the weights last learned
    tail=record(share="f8", power="f8", ratio="f8", entry="f8"),  # its power is over all symbols
    source=record(mean=("f8", (2,)), power="f8"),  # of the symbols that the weights were learned on
    blur=BLUR,
    prior=PRIOR,
    memory="f8",  # symbols that Newton's method remembers
    lock=LOCK,
    calibration=CALIBRATION,
    recent=record(symbols="f8", errors="f8", entropy="f8", prior_gain="f8"),  # decaying sums
    traffic=record(idle="f8", streak="f8", alone="f8", unresolved="f8"),  # the first three count symbols
    detector=DETECTOR_STATE,
)


class ReceiverData(NamedTuple):
    """One receiver's records and arrays. Kernels call it `rx`."""

    shape: Record
    alphabet: Record
    state: Record
    interpolator: Floats
    products: NDArray[Any]
    foreign: Floats  # (2, n): known values outside the constellation, for labels from M up
    log_prior: Floats  # (M,): log2 of each point's probability over 1 / M
    counts: Floats  # (4, padded M): how often each was sent
    repeats: Floats  # how often a symbol equals each of the MAX_FEEDBACK before it, oldest first
    weights: Floats
    trend: Floats  # recent whitened gradients
    velocity: Floats  # the weights' drift a symbol, on a fading channel
    newton: Newton
    levels: Floats  # (2, padded M): each symbol's value as the receiver sees it
    detector: DetectorMemory


RECEIVER_TYPE = tuple_type(
    ReceiverData,
    shape=SHAPE,
    alphabet=ALPHABET,
    state=STATE,
    products=array_type(PRODUCT),
    newton=NEWTON_TYPE,
    detector=MEMORY_TYPE,
    **dict.fromkeys(("log_prior", "repeats", "weights", "trend", "velocity"), array_type("f4")),
    **dict.fromkeys(("interpolator", "foreign", "counts", "levels"), array_type("f4", 2)),
)
