"""Takes each call whole and at once, so that no failure can lose it or apply a part of it."""

from collections import deque

from unsmear import InputError
from unsmear.protocol import binary
from unsmear.protocol.messages import CheckAnswer, Request
from unsmear_client.channel import Channel
from unsmear_client.pieces import Cutter

MAX_KEPT_BYTES = 256 * 2**20  # of requests that are not durable; past it the stream waits for a checkpoint


class Outbox:
    def __init__(self, channel: Channel, cutter: Cutter) -> None:
        self._channel, self._cutter = channel, cutter
        self._held: deque[Request] = deque()  # one that the server must check before it is cut, and any behind it
        self._ends: deque[int] = deque()  # the last request of each call in the ledger
        self._taken = self._earlier = 0

    def begin(self) -> None:
        """Whatever has been taken so far belongs to earlier calls."""
        self._earlier = self._taken

    def take(self, request: Request) -> None:
        """Never waits. The caller may reuse its arrays."""
        if self._held or self._cutter.needs_check(request):
            labels = None if request.training is None else request.training.copy()
            self._held.append(request._replace(samples=request.samples.copy(), training=labels))
        else:
            self._issue(request)
        self._taken += 1

    async def release(self) -> None:
        """Returns once everything taken is in the ledger."""
        while self._held:
            if self._cutter.needs_check(self._held[0]):
                await self._check(self._held[0])
            self._issue(self._held[0])
            self._held.popleft()

    async def advance(self, wait: bool = True) -> None:
        try:
            await self._channel.advance(wait)
        except InputError as refusal:
            self._withdraw(refusal)
            raise

    async def settle(self) -> None:
        """Waits until everything taken has its answer."""
        await self.release()
        await self._drain()

    async def limit_memory(self) -> None:
        if self._channel.ledger.kept_bytes > MAX_KEPT_BYTES:
            await self.settle()
            await self._channel.checkpoint()

    async def _drain(self) -> None:
        while not self._channel.settled:
            await self.advance()

    async def _check(self, request: Request) -> None:
        await self._drain()  # to learn where the stream stands, which places the labels
        try:
            for check in self._cutter.checks(request, self._channel.ledger.position):
                await self._channel.ask(CheckAnswer, binary.encode_request(check))
        except InputError as refusal:
            self._withdraw(refusal)
            raise

    def _issue(self, request: Request) -> None:
        ledger = self._channel.ledger
        ledger.add(self._cutter.cut(request, ledger.position), self._cutter.answer_bytes)
        while self._ends and self._ends[0] <= ledger.answered:
            self._ends.popleft()
        self._ends.append(ledger.issued)

    def _withdraw(self, refusal: InputError) -> None:
        """Drops the refused call and all behind it, so that the stream never runs past a gap."""
        count = len(self._held) + sum(end > self._channel.ledger.issued for end in self._ends)
        self._held.clear()
        self._ends.clear()
        self._taken -= count
        if self._taken < self._earlier:
            refusal.add_note(
                f"This is about a chunk from an earlier call. The last {count} chunks and flushes that you passed, "
                "from that one on, changed nothing."
            )
