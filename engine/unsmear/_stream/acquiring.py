"""The stream without lock: results are flat, while labels, the old model or a blind start get their chances."""

from unsmear._acquire.rehearsal import FEW_LABELS
from unsmear._kernels.traffic import SHORTEST_STREAK
from unsmear._stream.core import Stream
from unsmear._stream.labelled import LONGEST_WINDOW, MOST_LABELS, attempt
from unsmear._stream.segments import Segment
from unsmear._stream.unlabelled import BLIND_SYMBOLS, next_try, try_without_labels
from unsmear.constellation import UNKNOWN

LABELS_PER_WEIGHT = 3
PATIENCE = 40  # more labels to wait for, after each false start but the first


def oldest_needed(stream: Stream) -> tuple[int, float]:
    """The first symbol and sample position that a search might read."""
    progress, plan = stream.progress, stream.plan
    if progress.phase == "waiting":
        return progress.cursor, progress.position - MOST_LABELS * plan.period
    back = LONGEST_WINDOW if progress.had_labels and not progress.announced else BLIND_SYMBOLS[1]
    index = max(progress.search_from, progress.cursor - back)
    return index, stream.expected(index) - plan.config.search_range * plan.period


def acquire(stream: Stream) -> bool:
    """Take one step. Returns whether there may be more to do."""
    progress = stream.progress
    if progress.attempt:
        return attempt(stream)
    stop = min(stream.due(), stream.block_end(progress.cursor), next_try(stream))
    if stop <= progress.cursor:
        return False
    known = stream.buffers.known(progress.cursor, stop) != UNKNOWN
    count, streak_ended = len(known), False
    if known.all():
        progress.streak += count
    elif known.any() or progress.streak:
        for at, is_known in enumerate(known.tolist()):
            streak_ended, progress.streak = (
                not is_known and progress.streak >= SHORTEST_STREAK,
                (progress.streak + 1) * is_known,
            )
            if streak_ended:
                count = at
                break
    elif (tried := try_without_labels(stream)) is not None:
        return tried
    stream.seal(stop)
    stream.emit(Segment(count))
    progress.position += count * stream.period
    progress.search_labels += int(known[:count].sum())
    if progress.reason == "starting" and progress.had_labels:
        progress.reason = "few labels"
    fresh = progress.search_labels - progress.tried_labels
    wanted = max(_labels_wanted(stream), progress.wanted_labels)
    enough = progress.search_labels >= wanted and fresh >= min(progress.tried_labels, MOST_LABELS // 2)
    # A group of pilots cannot tell a carrier that slips once a period. Several groups together can.
    patient = progress.search_labels >= min(PATIENCE * (progress.false_starts - 1), MOST_LABELS)
    if fresh >= SHORTEST_STREAK and (streak_ended or enough) and patient:
        stream.plan_attempt()
    return True


def _labels_wanted(stream: Stream) -> int:
    """While labels keep coming, a fixed model waits for as many as it needs."""
    structure = stream.plan.fixed
    if structure is None or stream.receiver:
        return FEW_LABELS * (stream.plan.channels > 1 and not stream.receiver)  # a weak channel needs many to show
    if stream.plan.parts > 1 and abs(stream.plan.constellation.centre) > stream.plan.constellation.scale / 4:
        return MOST_LABELS  # points with a mean send a carrier, which takes long to tell from DC
    layout = stream.plan.layout(structure)
    wanted = LABELS_PER_WEIGHT * len(layout.features) // layout.dims
    return min(max(wanted, FEW_LABELS * (stream.plan.parts > 1)), MOST_LABELS)  # a carrier offset needs many
