"""Which requests have been sent, answered and made durable: the bookkeeping of exact resume."""

from collections import deque
from collections.abc import Callable, Iterable
from typing import NamedTuple

from unsmear.protocol import binary
from unsmear.protocol.messages import Decisions, Ready, Request
from unsmear_client.errors import ServiceError

# In flight at once: enough to keep the server busy across a slow network, and few enough to bound memory.
WINDOW_REQUESTS = 32
WINDOW_BYTES = 8 * 2**20


class Entry(NamedTuple):
    seq: int
    frame: bytes
    weight: int  # bytes of the request and its likely answer


class Ledger:
    def __init__(self, ready: Ready) -> None:
        self.issued = self.answered = self.durable = ready.seq
        self.next_symbol, self.position = ready.start, ready.position
        self.kept_bytes = 0
        self._kept: deque[Entry] = deque()  # everything not durable
        self._unsent: deque[Entry] = deque()  # these two are about the present connection
        self._in_flight: deque[Entry] = deque()
        self._load = 0

    @property
    def settled(self) -> bool:
        return not self._unsent and not self._in_flight

    @property
    def has_room(self) -> bool:
        """Whether a new request could go out now."""
        return not self._unsent and self._window_open

    @property
    def _window_open(self) -> bool:
        return len(self._in_flight) < WINDOW_REQUESTS and self._load < WINDOW_BYTES

    def add(self, requests: Iterable[Request], answer_bytes: Callable[[Request], int]) -> None:
        """Encodes the requests now, so the caller may reuse its arrays. An interrupt meanwhile adds none."""
        entries, size = [], 0
        for seq, request in enumerate(requests, self.issued + 1):
            ack = max(self.answered, seq - WINDOW_REQUESTS)  # the window holds it back until that answer is in
            frame = binary.encode_request(request._replace(seq=seq, ack=ack))
            entries.append(Entry(seq, frame, len(frame) + answer_bytes(request)))
            size += len(frame)
        self.issued += len(entries)
        self._kept += entries
        self._unsent += entries
        self.kept_bytes += size

    def next_frame(self, last: int | None = None) -> bytes | None:
        """The next frame to send, if there is one up to request `last` and the window allows it."""
        if not self._unsent or not self._window_open or (last is not None and self._unsent[0].seq > last):
            return None
        entry = self._unsent.popleft()
        self._in_flight.append(entry)
        self._load += entry.weight
        return entry.frame

    def accept(self, answer: Decisions) -> Decisions | None:
        """The part of an answer that the caller has not had; None for one that only repeats a replayed request's."""
        entry = self._land()
        if answer.seq != entry.seq or answer.start > self.next_symbol:
            raise ServiceError("bad_answer", f"answer {answer.seq} at symbol {answer.start} is out of order")
        replayed = answer.seq <= self.answered
        self.answered, self.position = max(self.answered, answer.seq), answer.position
        self.confirm(answer.durable)
        # By symbol and not by request: another release or CPU may replay the same symbols in other answers.
        if answer.start < self.next_symbol:
            answer = _from_symbol(answer, self.next_symbol)
        self.next_symbol += answer.size
        return None if replayed and not answer.size else answer

    def refuse(self) -> int:
        """The oldest request in flight was refused, so all later ones will be. Returns how many errors are to come."""
        refused = self._land().seq
        if refused <= self.answered:
            raise ServiceError("cannot_resume", f"request {refused} was accepted once, and refused when replayed")
        while self._kept and self._kept[-1].seq >= refused:
            self.kept_bytes -= len(self._kept.pop().frame)
        self.issued, followers = refused - 1, len(self._in_flight)
        self._unsent, self._in_flight, self._load = deque(), deque(), 0
        return followers

    def confirm(self, durable: int) -> None:
        self.durable = max(self.durable, durable)
        while self._kept and self._kept[0].seq <= durable:
            self.kept_bytes -= len(self._kept.popleft().frame)

    def rewind(self, seq: int) -> None:
        """A new connection goes on from request `seq`: everything after it is to be sent again."""
        if not self.durable <= seq <= self.answered:
            message = f"the server is at request {seq}, but had stored {self.durable}: was a backup restored?"
            raise ServiceError("cannot_resume", message)
        self.confirm(seq)
        self._unsent, self._in_flight, self._load = self._kept.copy(), deque(), 0

    def _land(self) -> Entry:
        if not self._in_flight:
            raise ServiceError("bad_answer", "the server answered a request that was not made")
        entry = self._in_flight.popleft()
        self._load -= entry.weight
        return entry


def _from_symbol(answer: Decisions, start: int) -> Decisions:
    skipped = min(start - answer.start, answer.size)
    return answer._replace(
        start=start,
        size=answer.size - skipped,
        bursts=[burst for burst in answer.bursts if burst.index >= start],
        outputs={output: array[skipped:] for output, array in answer.outputs.items()},
    )
