"""Between bursts: looking for the declared preamble. Nothing found here gets an index until a burst is."""

import math

import numpy as np

from unsmear._acquire.correlation import MARGIN, Correlator, Match
from unsmear._acquire.start import aligned_to
from unsmear._frontend.samples import Samples
from unsmear._kernels.job import FIT, TRIAL
from unsmear._receiver.receiver import NO_LIMIT, Receiver
from unsmear._receiver.structure import Structure
from unsmear._receiver.window import Window
from unsmear._stream.core import Stream
from unsmear._stream.labelled import MOST_LABELS, NEAR, start_at
from unsmear._stream.segments import Segment
from unsmear.constellation import UNKNOWN

STRETCH = 704  # symbols searched at once for a preamble: with twice OPENING_LABELS they fill an FFT
OPENING_LABELS = 128  # the start of a longer preamble is enough to find it
FALSE_ALARMS = 1e-6
PAYLOAD_TRIAL = 96  # symbols


def _payload_error(stream: Stream, samples: Samples, match: Match) -> float:
    """How well a small receiver does on the symbols after the preamble, which settles what the preamble cannot."""
    plan, preamble = stream.plan, stream.plan.frame.preamble[:MOST_LABELS]
    count = min(len(preamble) + PAYLOAD_TRIAL, stream.length or NO_LIMIT)
    window = Window.of(samples, 0, np.concatenate([preamble, np.full(count - len(preamble), UNKNOWN, np.uint16)]))
    if not (alignment := aligned_to(match, window, plan)):
        return math.inf
    receiver = Receiver(plan.plain, Structure("slicer", 2 * plan.rate, plan.rate, 2))
    receiver.place(alignment._replace(carrier_spread=0))
    receiver.replay(FIT, window, stop=len(preamble))
    return receiver.replay(TRIAL, window, start=len(preamble))[0].mean_error()


def find_preamble(stream: Stream) -> bool:
    """Search the next stretch of samples for the preamble. Returns whether there may be more to do."""
    progress, plan = stream.progress, stream.plan
    preamble, period = plan.frame.preamble[:MOST_LABELS], plan.period
    end = (
        progress.position
        + (STRETCH + len(preamble) + min(len(preamble), OPENING_LABELS) + MARGIN + plan.reach) * period
    )
    if not stream.has_arrived(end) or progress.position >= stream.buffers.received:
        return False
    samples, start = stream.buffers.samples(end), progress.position
    values = plan.values_of(preamble)
    looked = Correlator(samples, period, values[:OPENING_LABELS], start, STRETCH + min(len(preamble), OPENING_LABELS))
    progress.position += STRETCH * period
    for match in looked.matches(FALSE_ALARMS):
        if match.position >= progress.position + MARGIN * period / 2:
            break
        if len(preamble) > OPENING_LABELS:
            closer = Correlator(samples, period, values, match.position - NEAR * period, 2 * NEAR + 1)
            if not (whole := next(closer.matches(FALSE_ALARMS), None)):
                continue
            match = whole
        if match.rivals:
            match = min((match, *match.rivals), key=lambda rival: _payload_error(stream, samples, rival))
        if lock := start_at(stream, Window.of(samples, 0, preamble), match):
            progress.first, progress.streak = progress.cursor, len(preamble)
            stream.emit(Segment(len(preamble)))
            progress.sealed = max(progress.sealed, progress.cursor)
            stream.start_tracking(lock, progress.first, resolved=True)
            break
    return True
