"""What acquiring and tracking share: the stream's state, and the moves between them."""

import math

import numpy as np

from unsmear._acquire.start import Lock
from unsmear._kernels.sizes import MAX_FEEDBACK
from unsmear._receiver.plan import Plan
from unsmear._receiver.receiver import NO_LIMIT, Receiver
from unsmear._receiver.tally import Tally
from unsmear._stream.buffers import Buffers
from unsmear._stream.progress import Progress
from unsmear._stream.segments import Segment
from unsmear.constellation import UNKNOWN
from unsmear.result import Burst

LOOK_BACK = 384  # symbols kept behind the cursor, for a search after loss of lock
LAST_SYMBOL = 0.75  # of a period: a symbol nearer than this to the end of the samples was not captured


class Stream:
    """Every decision made on a stream depends on indices and on samples up to a stated position, never on how much
    more has arrived. That is what makes the results the same for every chunking."""

    def __init__(self, plan: Plan, progress: Progress | None = None) -> None:
        self.plan = plan
        frame = plan.config.frame
        self.has_preamble = bool(frame and frame.preamble)
        self.length = frame.length if frame else None
        self.progress = progress or (Progress(phase="waiting", reason="preamble") if self.has_preamble else Progress())
        self.buffers = Buffers(plan, self.progress)
        self.receiver: Receiver | None = None
        self.tally = Tally()
        self.final = False  # no more samples will come in this burst
        self.segments: list[Segment] = []
        self.bursts: list[Burst] = []

    @property
    def burst_end(self) -> int:
        return self.progress.first + self.length if self.length else NO_LIMIT

    @property
    def period(self) -> float:
        """Samples a symbol, by the clock that this burst was found to have."""
        return self.plan.period * (1 + (self.receiver.clock if self.receiver and self.progress.announced else 0))

    @property
    def known_carrier(self) -> float:
        """The offset that this burst was found to have."""
        return self.receiver.carrier_offset if self.receiver and self.progress.announced else 0.0

    @property
    def dispersion(self) -> float:
        given = self.plan.config.dispersion
        return self.progress.found_dispersion or 0.0 if given == "auto" else given

    @property
    def is_locked(self) -> bool:
        return self.progress.phase == "tracking" and not (self.receiver and self.receiver.is_absent)

    @property
    def is_idle(self) -> bool:
        """Whether no samples have come since the last flush."""
        return self.progress.inputs == self.progress.flush_input

    def carrier_offset(self, receiver: Receiver) -> float:
        """From `carrier` or, if that was found, from zero."""
        return receiver.carrier_offset + (self.progress.found_carrier or 0) * self.plan.config.samples_per_symbol

    def afresh(self) -> "Stream":
        """A new stream that knows what this one has learned."""
        stream = Stream(self.plan)
        stream.progress.evidence, stream.progress.reviewed_noise = self.progress.evidence, self.progress.reviewed_noise
        stream.progress.source = self.progress.source
        stream.progress.found_dispersion, stream.receiver = self.progress.found_dispersion, self.receiver
        if stream.receiver:
            stream.receiver.forget_statistics()
        return stream

    def block_start(self, index: int) -> int:
        """The first symbol of the grid block that holds this one."""
        return index - (index - self.progress.first) % self.plan.grid

    def block_end(self, index: int) -> int:
        return self.block_start(index) + self.plan.grid

    def due(self) -> int:
        """The index up to which labels have had their chance to come."""
        nominal = self.buffers.nominal()
        if self.final or nominal >= self.burst_end:
            return min(nominal, self.burst_end)
        return self.block_start(nominal)

    def captured(self, position: float) -> int:
        """The index up to which there are samples, with the cursor at `position`."""
        left = (self.buffers.received - position) / self.period
        return self.progress.cursor + max(math.floor(left - LAST_SYMBOL) + 1, 0)

    def expected(self, index: int) -> float:
        """Where a symbol should be in the samples, while there is no lock."""
        return self.progress.position + (index - self.progress.cursor) * self.period

    def has_arrived(self, position: float) -> bool:
        return self.final or position <= self.buffers.received

    def seal(self, index: int) -> None:
        """The labels before `index` have been read, and so have the others of their grid block."""
        self.progress.sealed = max(self.progress.sealed, min(self.block_end(index - 1), self.burst_end))

    def emit(self, segment: Segment, labelled: bool = True) -> None:
        progress = self.progress
        if labelled:
            labels = self.buffers.known(progress.cursor, progress.cursor + segment.count)
            count = int(np.count_nonzero(labels != UNKNOWN))
            progress.trained += count
            progress.had_labels |= count > 0
            if segment.outputs is None:
                self.buffers.taught.fill_to(progress.cursor + segment.count, UNKNOWN)
                self.buffers.taught.view(progress.cursor, progress.cursor + segment.count)[:] = labels
        if segment.outputs is None and self.segments and self.segments[-1].outputs is None:
            self.segments[-1] = Segment(self.segments[-1].count + segment.count)
        elif segment.count:
            self.segments.append(segment)
        progress.cursor += segment.count

    def start_tracking(self, lock: Lock, since: int, resolved: bool) -> None:
        receiver, evidence = lock
        progress, self.receiver = self.progress, receiver
        progress.phase, progress.attempt, progress.resolved, progress.taught_from = "tracking", "", resolved, since
        receiver.clear_doubts()
        self.buffers.trust_labels(max(since, progress.cursor - MAX_FEEDBACK), progress.cursor)
        receiver.streak = progress.streak
        receiver.set_resolved(resolved)
        progress.trained_at_lock, progress.distinct = progress.trained, False
        if evidence is not None:
            progress.evidence, progress.reviewed_noise = evidence, receiver.noise
        progress.review_at = since + max(2 * progress.evidence, 2 * (progress.cursor - since))
        if not progress.announced:
            progress.announced = True
            progress.bursts += 1
            start = receiver.alignment(back=progress.cursor - progress.first)
            self.bursts.append(
                Burst(
                    progress.first,
                    self.buffers.input_position(start.position),
                    receiver.snr_db,
                    self.carrier_offset(receiver),
                )
            )

    def start_acquiring(self, position: float, reason: str, since: int, may_recall: bool) -> None:
        """With the cursor expected at `position`, and the labels `since` that index still good."""
        progress = self.progress
        progress.phase, progress.reason, progress.position = "acquiring", reason, position
        progress.floor = max(
            progress.floor, math.floor(position - (LOOK_BACK + self.plan.config.widest_skew) * self.plan.period)
        )
        progress.search_from, progress.attempt, progress.attempts, progress.tried_labels = since, "", 0, 0
        progress.may_coast, progress.wanted_labels = False, 0
        progress.search_labels = progress.streak = progress.cursor - since
        progress.recall_at = progress.blind_at = progress.watch_at = progress.change_at = progress.cursor
        progress.may_recall = may_recall

    def plan_attempt(self) -> None:
        """Look next for the labels gathered so far, starting near where they are expected."""
        self.progress.attempt, self.progress.tried_labels = "near", self.progress.search_labels

    def start_burst(self, position: float) -> None:
        progress = self.progress
        progress.first, progress.announced, progress.had_labels = progress.cursor, False, False
        progress.false_starts = 0
        self.start_acquiring(position, "starting", progress.cursor, may_recall=True)
        if self.has_preamble:
            progress.phase, progress.reason = "waiting", "preamble"
