"""What a restored stream must satisfy before it may run."""

import math

from unsmear._kernels.sizes import MAX_FEEDBACK
from unsmear._snapshot.container import require
from unsmear._stream import driver
from unsmear._stream.bundle import Bundle
from unsmear._stream.core import Stream
from unsmear.constellation import UNKNOWN
from unsmear.inputs import MAX_LABEL_LEAD

MAX_DISTANCE = 4 * MAX_LABEL_LEAD  # symbols between the cursor and anything else in a stream


def check_bundle(bundle: Bundle) -> None:
    first = bundle.first.progress
    for stream in bundle.streams:
        progress, held = stream.progress, sum(segment.count for segment in stream.segments)
        require(progress.cursor - held == bundle.cursor, "its held results are miscounted")
        counts = [(each.inputs, each.flush_input, each.flush_index) for each in (progress, first)]
        require(counts[0] == counts[1], "its streams are out of step")


def check_stream(stream: Stream) -> None:
    """Anyone can recompute a checksum, so whatever sizes or places an array is checked for itself."""
    progress, buffers, plan = stream.progress, stream.buffers, stream.plan
    cursor, tracking = progress.cursor, progress.phase == "tracking"
    require(stream.receiver or not tracking, "it is locked without a model")
    require(progress.phase != ("acquiring" if stream.has_preamble else "waiting"), "its phase does not suit its frame")
    require(buffers.raw.start >= 0, "its samples are cut")
    require(
        progress.flush_position <= buffers.received and progress.floor <= buffers.received + MAX_DISTANCE,
        "its samples are misplaced",
    )
    waiting = (progress.inputs - progress.flush_input) / plan.decimation - (buffers.received - progress.flush_position)
    require(-2 < waiting <= sum(map(len, buffers.tapes.values())), "its samples are miscounted")
    for name, tape in buffers.tapes.items():
        require(tape.values.dtype == "u2" or tape.start % plan.width == len(tape) % plan.width == 0, f"{name} is cut")
    require(abs(progress.found_dispersion or 0) <= plan.most_dispersion, "its dispersion is out of range")
    require(
        progress.flush_index <= progress.first <= cursor <= min(progress.sealed, stream.burst_end),
        "its indices are out of order",
    )
    require(max(progress.search_from, progress.taught_from) <= cursor, "its indices are out of order")
    require(progress.label_end <= max(buffers.labels.stop, cursor), "its labels are cut")
    if stream.receiver:
        require(
            stream.receiver.streak <= cursor - progress.first or not tracking,
            "its streak of labels is too long",
        )
    require(
        0 <= buffers.labels.start <= cursor and -MAX_FEEDBACK <= buffers.taught.start <= cursor - MAX_FEEDBACK,
        "its labels are cut",
    )
    require(cursor - min(buffers.labels.stop, buffers.taught.stop) < MAX_DISTANCE, "its labels are misplaced")
    position = stream.receiver.position if stream.receiver and tracking else progress.position
    lead = (buffers.received - position) / plan.period
    require(
        lead < len(buffers.raw) + 2 * plan.config.search_range + 4096 and lead > -MAX_DISTANCE,
        "its position is misplaced",
    )
    require(stream.has_preamble or abs(buffers.nominal() - cursor) < MAX_DISTANCE, "its indices are misplaced")
    require(
        all(0 <= stream.tally[name] < math.inf for name in ("scored", "errors", "log_loss")),
        "its counts are not finite",
    )
    labels = buffers.labels.values
    require(((labels < len(plan.constellation)) | (labels == UNKNOWN)).all(), "a label is out of range")
    require(abs(driver.delay(stream)) < 2**53, "its position is out of range")
