"""Moves a stream on as far as its samples allow."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from unsmear._kernels.sizes import MAX_FEEDBACK
from unsmear._stream import acquiring, reviewing, tracking, waiting
from unsmear._stream.buffers import Buffers
from unsmear._stream.causes import likely_cause
from unsmear._stream.core import LOOK_BACK, Stream
from unsmear._stream.segments import Segment
from unsmear.constellation import UNKNOWN

SLICE = 1 << 15  # samples taken in at once, so that they stay in cache and memory stays flat
FILTER_SPAN = 320  # symbols: more than any model reads behind its own
CLOCK_SLACK = 1.05


def feed(stream: Stream, samples: NDArray[Any]) -> None:
    size = SLICE // stream.plan.channels
    for start in range(0, len(samples), size):
        piece = samples[start : start + size]
        if stream.plan.parts > 1 and not stream.progress.is_complex:
            stream.progress.is_complex = bool(np.iscomplexobj(piece) and (np.abs(piece.imag) > 0).any())
        stream.buffers.add_samples(piece)
        _drain(stream)
        _forget(stream)


def finish(stream: Stream) -> None:
    """Decide everything that is left."""
    progress = stream.progress
    if not stream.is_idle:
        stream.buffers.add_samples(np.empty(0), final=True)
        stream.final = True
        _drain(stream)
        stream.final = False
        progress.ended_locked, progress.ended_delay = stream.is_locked, delay(stream)
        if not stream.has_preamble and (uncaptured := stream.buffers.nominal() - progress.cursor) > 0:
            stream.emit(Segment(uncaptured))
        progress.ended_cause = "" if progress.ended_locked else likely_cause(stream)


def restart(stream: Stream) -> None:
    """Start a new burst, once this one is finished."""
    progress = stream.progress
    reason, resolved, received = progress.reason, progress.resolved, stream.buffers.received
    progress.flush_input, progress.compensating = progress.inputs, False
    progress.flush_index = progress.sealed = progress.label_end = progress.cursor
    progress.flush_position = progress.floor = received
    stream.buffers = Buffers(stream.plan, progress)
    stream.start_burst(received)
    progress.reason, progress.resolved = reason, resolved


def position(stream: Stream) -> float:
    """Where the next symbol is, or is expected, in the samples."""
    return (
        stream.receiver.position
        if stream.receiver and stream.progress.phase == "tracking"
        else stream.progress.position
    )


def delay(stream: Stream) -> float:
    """Symbols by which the samples lag the nominal position."""
    progress = stream.progress
    return (position(stream) - progress.flush_position) / stream.plan.period - (progress.cursor - progress.flush_index)


def _drain(stream: Stream) -> None:
    progress, more = stream.progress, True
    while more:
        if progress.phase == "tracking" and stream.receiver:
            more = tracking.track(stream, stream.receiver)
        else:
            more = waiting.find_preamble(stream) if progress.phase == "waiting" else acquiring.acquire(stream)


def _oldest_needed(stream: Stream) -> tuple[int, float]:
    """The first symbol and sample position that may yet be read."""
    progress = stream.progress
    if progress.phase != "tracking" or not stream.receiver:
        return acquiring.oldest_needed(stream)
    suspect = min(stream.receiver.streak, tracking.SUSPECT_LABELS)
    index = min(reviewing.oldest_needed(stream, stream.receiver), progress.cursor - suspect)
    back = max((progress.cursor - index) * CLOCK_SLACK, LOOK_BACK)
    return index, stream.receiver.position - back * stream.plan.period


def extend_history(stream: Stream) -> None:
    """A stored stream may have kept less than this release would. What it lacks is unknown."""
    index = max(_oldest_needed(stream)[0], stream.progress.flush_index)
    stream.buffers.labels.fill_back_to(index, UNKNOWN)
    stream.buffers.taught.fill_back_to(index - MAX_FEEDBACK, UNKNOWN)


def _forget(stream: Stream) -> None:
    """Drop what nothing will read, with a margin, so that no result depends on when this ran."""
    index, oldest = _oldest_needed(stream)
    stream.buffers.drop_before(index, oldest - (FILTER_SPAN + 2 * stream.plan.config.widest_skew) * stream.plan.period)
