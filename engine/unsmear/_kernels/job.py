"""What a run of the receiver is asked to do, and what it gives back."""

from typing import NamedTuple

from unsmear._kernels.sizes import Floats, Labels, record

NEVER, FROM_LABELS, ALWAYS = range(3)

# Why a run stopped.
DONE, STREAK_ENDED, FORM_CHANGED, STAYS_LOUD, LABELS_DISAGREE, DECISIONS_FAIL, SIGNAL_GONE = range(7)

# The rows of `Outputs.values`. The soft value has two, and the table, if there is one, a row for each point.
SHARPNESS, SOFT, TABLE = 0, 1, 3


class Purpose(NamedTuple):
    scores: bool  # predict and assess every symbol, rather than only those that nothing was told of
    learns: bool
    judges: bool  # weigh the evidence for lock, and stop when it is lost
    steers: bool = True  # whether the loops learn too


LIVE = Purpose(scores=True, learns=True, judges=True)
SCORE = Purpose(scores=True, learns=True, judges=False)
FIT = Purpose(scores=False, learns=True, judges=False)
FIT_IN_PLACE = Purpose(scores=False, learns=True, judges=False, steers=False)
TRIAL = Purpose(scores=False, learns=False, judges=False)


class Job(NamedTuple):
    """It starts with a `Purpose`'s fields: Numba takes a nested tuple slowly."""

    scores: bool
    learns: bool
    judges: bool
    steers: bool
    adapt: int
    first: int  # the first symbol's index in its burst
    length: int  # symbols to decide, at most
    limit: int  # symbols left in the burst
    base: int  # stream position of the first raw sample
    wait: bool  # stop at a grid block whose samples have not all arrived
    pause_streak: int  # stop after this many labels in a row


class Span(NamedTuple):
    """The symbols of a step that are decided under one set of weights."""

    at: int  # the step's first symbol, in the job
    start: int  # in the step
    stop: int
    lag: int  # symbols beyond them that the detector may read


class Outputs(NamedTuple):
    """Rows are padded by a block, for whole vectors. A replay has none."""

    symbols: Labels
    values: Floats


TALLY = record(
    scored="f8",
    errors="f8",
    log_loss="f8",
    contested="f8",
    contest_loss="f8",
    evidence="f8",  # bits, for the signal
    rows="f8",
    squared_error="f8",
    told_rows="f8",
    told_error="f8",
)
