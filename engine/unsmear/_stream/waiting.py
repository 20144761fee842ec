"""Between bursts: looking for the declared preamble. Nothing found here gets an index until a burst is."""

from functools import lru_cache

import numpy as np

from unsmear._acquire.carrier import NEAR_CARRIER
from unsmear._acquire.channels import Search
from unsmear._acquire.correlation import MARGIN, Match
from unsmear._acquire.rehearsal import evidence_for
from unsmear._acquire.start import aligned_to
from unsmear._receiver.receiver import NO_LIMIT
from unsmear._receiver.window import MOSTLY_PERIODIC, Window, repetition
from unsmear._stream.core import Stream
from unsmear._stream.labelled import MOST_LABELS, NEAR, start_at
from unsmear._stream.segments import Segment

STRETCH = 704  # symbols searched at once for a preamble: with twice OPENING_LABELS they fill an FFT
OPENING_LABELS = 128  # the start of a longer preamble is enough to find it
FALSE_ALARMS = 1e-6
PAYLOAD_TRIAL = 128  # symbols


@lru_cache(maxsize=16)
def _opening(preamble: bytes, point_count: int) -> int:
    """How much of it to look for: a clock pattern alone would match in many places."""
    labels = np.frombuffer(preamble, np.uint16)
    is_clock = repetition(labels[:OPENING_LABELS], point_count)[1] > MOSTLY_PERIODIC
    return len(labels) if is_clock else min(len(labels), OPENING_LABELS)


def _far_offset(match: Match) -> float:
    """In the samples as they came; 0 if the usual search covers it."""
    return (-1 if match.mirrored else 1) * match.carrier_offset * (abs(match.carrier_offset) > NEAR_CARRIER)


def find_preamble(stream: Stream) -> bool:
    """Search the next stretch of samples for the preamble. Returns whether there may be more to do."""
    progress, plan = stream.progress, stream.plan
    preamble, period = plan.frame.preamble[:MOST_LABELS], plan.period
    opening = _opening(preamble.tobytes(), len(plan.constellation))
    beyond = max(opening, PAYLOAD_TRIAL, plan.config.widest_skew) + MARGIN + plan.reach
    end = progress.position + (STRETCH + len(preamble) + beyond) * period
    if not stream.has_arrived(end) or progress.position >= stream.buffers.received:
        return False
    samples, start = stream.buffers.samples(end), progress.position
    values = plan.values_of(preamble)
    looked = Search(samples, period, values[:opening], start, STRETCH + opening)
    progress.position += STRETCH * period
    for match in looked.matches(FALSE_ALARMS):
        if match.position >= progress.position + MARGIN * period / 2:
            break
        if len(preamble) > opening:
            closer = Search(
                samples,
                period,
                values,
                match.position - NEAR * period,
                2 * NEAR + 1,
                _far_offset(match),
            )
            if not (whole := next(iter(closer.matches(FALSE_ALARMS)), None)):
                continue
            match = whole
        window = Window.of(samples, 0, preamble)
        if match.rivals:
            ahead = min(PAYLOAD_TRIAL, (stream.length or NO_LIMIT) - len(preamble))
            match = max(
                (match, *match.rivals),
                key=lambda rival: evidence_for(plan, window, aligned_to(rival, window, plan), ahead),
            )
        progress.streak = 0
        if lock := start_at(stream, window, match):
            progress.first, progress.streak = progress.cursor, len(preamble)
            stream.emit(Segment(len(preamble)))
            progress.sealed = max(progress.sealed, progress.cursor)
            stream.start_tracking(lock, progress.first, resolved=True)
            break
    return True
