"""Where a stream stands, apart from its buffers and its receiver."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import ConfigDict, Field

from unsmear.config import MAX_STREAMS

Count = Annotated[int, Field(ge=0, le=2**53)]
Dispersion = Annotated[float, Field(ge=-(2**16), le=2**16)]
Position = Annotated[float, Field(ge=-(2**53), le=2**53)]

REASONS = {
    "starting": "waiting for samples, or for enough of them to find the signal",
    "preamble": "waiting for a preamble",
    "silence": "the samples are constant or missing",
    "few labels": "there is too little training so far; give 32 or more symbols in a row",
    "no match": (
        "the training does not match the samples; check the constellation and its symbol order, "
        "samples_per_symbol, and that the delay is within search_range"
    ),
    "repetitive": "the training repeats too quickly to learn from; give a random or pseudo-random sequence",
    "poor fit": "the training was found, but this model cannot undo the channel; try auto or more training",
    "untrained": "nothing has been learned and adapt is 'never'",
    "no training": "there is no training, and adapt rules out a blind start",
    "eye closed": (
        "there is no training, and a blind start found no open eye; "
        "check the constellation and samples_per_symbol, or give training"
    ),
    "twin": "a blind start found a stream that another had already; give training",
    "labels disagree": "lock was lost: the training stopped matching, as after a slip or a change of channel",
    "decisions fail": "lock was lost: the signal faded, changed or gave way to noise",
    "signal gone": "lock was lost: the samples became constant, missing or far too large",
}


@dataclass
class Progress:
    """Indices count symbols, and positions buffered samples, from the start of the stream."""

    __pydantic_config__ = ConfigDict(extra="forbid", allow_inf_nan=False)

    phase: Literal["waiting", "acquiring", "tracking"] = "acquiring"  # waiting: for a preamble, between bursts
    reason: Literal[tuple(REASONS)] = "starting"  # type: ignore[valid-type]
    cursor: Count = 0  # the next symbol to decide
    sealed: Count = 0  # labels before this have been read, and can no longer be given
    label_end: Count = 0  # one past the last label given
    flush_index: Count = 0  # where the nominal position counts from
    flush_position: Count = 0
    flush_input: Count = 0  # the same in the samples as they came, before any decimation
    inputs: Count = 0  # of those, so far
    is_complex: bool = False  # whether any had an imaginary part
    found_carrier: Annotated[float, Field(ge=-0.5, le=0.5)] | None = None  # for settings that are "auto"
    found_dispersion: Dispersion | None = None
    excess_dispersion: Dispersion = 0.0  # found, but more than the latency allows
    compensating: bool = False
    floor: Count = 0  # samples before this are not read

    first: Count = 0  # the burst's first symbol
    announced: bool = False
    had_labels: bool = False
    resolved: bool = False

    position: Position = 0.0  # where the cursor is expected, while there is no lock
    search_from: Count = 0
    search_labels: Count = 0
    tried_labels: Count = 0  # how many there were at the last attempt
    wanted_labels: Count = 0  # to wait for, while they keep coming
    streak: Count = 0  # labels in a row
    attempts: Count = 0
    trained_at_lock: Count = 0
    false_starts: Count = 0  # locks in a row that the very next labels disproved
    attempt: Literal["", "near", "ahead", "far"] = ""  # one that waits for samples
    may_recall: bool = True
    may_coast: bool = False  # the samples alone ended lock, so the signal may come back just as it was
    source: Annotated[int, Field(ge=0, lt=MAX_STREAMS)] = 0  # of those that a blind start finds, the one to take
    distinct: bool = False  # whether this lock is known to follow another stream than the others do
    recall_at: Count = 0
    blind_at: Count = 0
    watch_at: Count = 0
    change_at: Count = 0  # where the samples last changed their character, or are about to

    taught_from: Count = 0  # decisions since here can be replayed
    review_at: Count = 0
    evidence: Count = 0  # symbols behind the present choice of model
    reviewed_noise: Annotated[float, Field(ge=0)] = 1.0

    trained: Count = 0
    bursts: Count = 0
    ended_locked: bool = False  # how the last flush left things, for the statistics
    ended_delay: Position = 0.0
    ended_cause: Annotated[str, Field(max_length=400)] = ""
