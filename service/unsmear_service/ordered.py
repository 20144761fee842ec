"""An equalizer with its count of requests: the part of a session that computes, on whichever thread calls it."""

import copy
import math
from threading import RLock

import unsmear
from unsmear.protocol import messages
from unsmear.protocol.messages import Decisions, Request
from unsmear.protocol.outputs import bytes_per_symbol
from unsmear_service.refusals import OutOfSequence, TooLarge
from unsmear_service.store import Checkpoint
from unsmear_service.trace import Part, Trace

MOST_INLINE_SYMBOLS = 512  # any frame may lose lock, and the search that follows grows with the frame
SLOW_SECONDS = 1
# Seconds a sample to reckon with, however quick the last frame was: any may lose lock, and some are sure to search.
STEADY_PACE, UNSTEADY_PACE = 1e-6, 1e-5
JSON_GROWTH = 3  # a float32 takes about 12 characters


class OrderedEqualizer:
    def __init__(self, equalizer: "unsmear.Equalizer", seq: int = 0) -> None:
        self.equalizer = equalizer
        self.seq = self.ack = seq
        self.lock = RLock()  # so that a checkpoint sees the equalizer and `seq` between requests
        self.intact = True
        self.traces: dict[Part, Trace] = {}  # of what somebody has watched
        self.start = equalizer.stats().symbols
        self._most_inline = MOST_INLINE_SYMBOLS * equalizer.config.samples_per_symbol / equalizer.config.channels
        self.last_work = 0, math.inf  # the last request's samples, and its CPU seconds

    @classmethod
    def restore(cls, snapshot: bytes, seq: int) -> "OrderedEqualizer":
        return cls(unsmear.Equalizer.restore(snapshot), seq)

    @property
    def position(self) -> int:
        """The index that the next request's first label has by default."""
        return self.equalizer.next_label

    def likely_seconds(self, request: Request) -> float:
        """From the last request; infinite if a search or a choice of model may be due."""
        count, (last_count, last_seconds) = len(request.samples), self.last_work
        if count > self._most_inline or not self.equalizer.steady:
            return math.inf
        return last_seconds * max(count / max(last_count, 1), 1)

    def may_be_slow(self, request: Request) -> bool:
        last_count, last_seconds = self.last_work
        last_pace = last_seconds / last_count if last_count > self._most_inline else 0  # else it is mostly overhead
        pace = max(last_pace, STEADY_PACE if self.equalizer.steady else UNSTEADY_PACE)
        return pace * request.samples.size > SLOW_SECONDS

    def pauses_within(self, seconds: float) -> bool:
        """Waits for the request under way, if any."""
        if paused := self.lock.acquire(timeout=seconds):
            self.lock.release()
        return paused

    def advance(self, request: Request, durable: int, as_json: bool) -> Decisions:
        """Applies a `samples` or `flush` request. A refused one changes nothing and uses up no number."""
        with self.lock:
            self._check_order(request)
            self._check_answer_size(request, JSON_GROWTH if as_json else 1)
            try:
                if request.type == "flush":
                    result = self.equalizer.flush()
                else:
                    result = self.equalizer.process(request.samples, request.training, request.training_start)
            except Exception as error:
                self.intact = isinstance(error, unsmear.InputError)
                raise
            for trace in self.traces.values():
                trace.record(request.samples, result)
            self.seq += 1
            self.ack = max(self.ack, request.ack) if request.seq else self.seq
            self.start = result.start + len(result)
            seq, position = self.seq, self.position
        outputs = {output: getattr(result, output) for output in request.outputs}
        return Decisions(seq, durable, position, result.start, len(result), result.bursts, outputs)

    def check(self, request: Request) -> None:
        """Raises what `advance` would for these samples and labels, and changes nothing."""
        with self.lock:
            trial = copy.deepcopy(self.equalizer)
        trial.process(request.samples, request.training, request.training_start)

    def stats(self) -> unsmear.Stats:
        with self.lock:
            return self.equalizer.stats()

    def checkpoint(self) -> Checkpoint:
        with self.lock:
            if not self.intact:
                raise RuntimeError("a request failed halfway, so this state must not be stored")
            return Checkpoint(self.seq, self.ack, self.equalizer.snapshot(), self.equalizer.stats())

    def _check_order(self, request: Request) -> None:
        if not request.seq:
            return
        if request.seq != self.seq + 1:
            raise OutOfSequence(f"the next request must have seq {self.seq + 1}, not {request.seq}")
        if not 0 < request.seq - request.ack <= messages.MAX_UNACKNOWLEDGED:
            raise OutOfSequence(
                f"ack {request.ack} must be 1 to {messages.MAX_UNACKNOWLEDGED} less than seq {request.seq}"
            )

    def _check_answer_size(self, request: Request, growth: int) -> None:
        each = growth * bytes_per_symbol(request.outputs, self.equalizer.constellation, self.equalizer.config.streams)
        per_sample = each / self.equalizer.config.samples_per_symbol
        if len(request.samples) * per_sample > messages.MAX_ANSWER_BYTES:
            raise TooLarge(
                f"the answer to {len(request.samples)} samples would pass {messages.MAX_ANSWER_BYTES} bytes: "
                f"send at most {int(messages.MAX_ANSWER_BYTES / per_sample)} a frame, or ask for fewer outputs"
            )
