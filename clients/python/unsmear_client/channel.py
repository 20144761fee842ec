"""A stream of requests and answers that outlasts its connections."""

import logging
import random
import secrets
import time
from collections import deque
from typing import TypeVar

import orjson

from unsmear.protocol import binary, messages
from unsmear.protocol.messages import (
    NOTICES,
    CheckAnswer,
    CheckpointAnswer,
    Decisions,
    Fault,
    Notice,
    Ready,
    StatsAnswer,
)
from unsmear_client.api import Api, http_error, session_path
from unsmear_client.errors import ServiceError, Unavailable, error_for
from unsmear_client.ledger import Ledger
from unsmear_client.transport import Dropped

log = logging.getLogger("unsmear.client")
Answer = TypeVar("Answer", StatsAnswer, CheckAnswer, CheckpointAnswer)

FIRST_PAUSE, LONGEST_PAUSE = 0.05, 2.0  # seconds between attempts
REQUEST_FAULTS = ("bad_frame", "bad_input", "too_large", "out_of_sequence")  # any other is about the session
CLOSE_FAULTS = {close.value: close.name.lower() for close in messages.Close}


class Channel:
    ledger: Ledger

    def __init__(self, api: Api, session_id: str) -> None:
        self.answers: deque[Decisions] = deque()  # new, in order, and not yet given to the caller
        self._api, self._transport = api, api.transport
        self._path = f"{session_path(session_id)}/stream"
        self._client, self._attempt = secrets.token_urlsafe(12), 0
        self._open = self._attached = False
        self._errors_to_skip = 0
        self._failing_since: float | None = None
        self._pause = FIRST_PAUSE

    async def attach(self) -> None:
        """Takes the session as it stands."""
        self.drop()
        self._attached = False
        self.answers.clear()
        while not self._open:
            await self.advance(wait=False)

    def drop(self) -> None:
        self._open = False
        self._transport.abort()

    async def advance(self, wait: bool = True) -> None:
        """Sends what may be sent, then takes one answer: without `wait`, only if it has arrived."""
        try:
            if not self._open:
                await self._connect()
            await self._send()
            if not self.ledger.settled and (message := await self._receive(wait)) is not None:
                self._take(message)
        except (Dropped, Unavailable) as error:
            await self._back_off(error)
        except _Refused as refused:
            raise error_for(refused.fault) from None
        except BaseException:  # an interrupt may have cut a frame in two; a resume puts that right
            self.drop()
            raise

    @property
    def settled(self) -> bool:
        """Whether there is a connection, and every request has its answer."""
        return self._open and self.ledger.settled

    async def ask(self, kind: type[Answer], frame: bytes | None = None) -> Answer:
        """A request that changes nothing, made after all the others. Without a `frame`, it is named as its answer."""
        while True:
            while not self.settled:
                await self.advance()
            try:
                answer = await self._exchange(kind, frame)
                break
            except (Dropped, Unavailable) as error:
                await self._back_off(error)
            except BaseException:
                self.drop()
                raise
        self._failing_since = None
        if isinstance(answer, Fault):
            raise error_for(answer)
        return _expect(kind, answer)

    async def checkpoint(self) -> None:
        """Waits until every request is durable."""
        if not self.ledger.settled or self.ledger.durable < self.ledger.issued:
            self.ledger.confirm((await self.ask(CheckpointAnswer)).durable)

    async def _send(self, last: int | None = None) -> None:
        while (frame := self.ledger.next_frame(last)) is not None:
            await self._transport.send(frame)

    async def _exchange(self, kind: type[Answer], frame: bytes | None = None) -> Decisions | Notice | None:
        request = {"type": kind.model_fields["type"].default, "ack": self.ledger.answered}
        await self._transport.send(frame or orjson.dumps(request).decode())
        return await self._receive(wait=True)

    async def _replay(self, seq: int) -> None:
        """Repeats what was answered after request `seq`, and has it stored, so that short connections get further."""
        ledger, durable = self.ledger, self.ledger.durable
        ledger.rewind(seq)
        if seq < ledger.answered:
            for _ in range(seq, ledger.answered):
                await self._send(ledger.answered)
                self._take(await self._receive(wait=True))
            ledger.confirm(_expect(CheckpointAnswer, await self._exchange(CheckpointAnswer)).durable)
        if ledger.durable > durable:
            self._failing_since = None

    async def _connect(self) -> None:
        self._attempt += 1
        query = {"client": self._client, "attempt": self._attempt}
        if self._attached:
            query["ack"] = self.ledger.answered
        await self._transport.open(self._api.address.socket_url(self._path, query), self._api.address.headers)
        self._errors_to_skip = 0
        ready = _expect(Ready, await self._receive(wait=True))
        if self._attached:
            await self._replay(ready.seq)
            log.info("resumed session %s at request %d", ready.session, ready.seq)
        else:
            self.ledger, self._failing_since = Ledger(ready), None
        self._open = self._attached = True

    async def _receive(self, wait: bool) -> Decisions | Notice | None:
        while (frame := await self._transport.receive(wait)) is not None:
            if not isinstance(frame, str):
                return binary.decode_decisions(frame)
            notice = NOTICES.validate_json(frame)
            if isinstance(notice, Fault) and notice.code not in REQUEST_FAULTS:
                raise error_for(notice)
            if not self._errors_to_skip:
                return notice
            self._errors_to_skip -= 1
        return None

    def _take(self, message: Decisions | Notice | None) -> None:
        if isinstance(message, Fault):
            self._errors_to_skip, self._failing_since = self.ledger.refuse(), None
            raise _Refused(message)
        before = self.ledger.answered
        if (answer := self.ledger.accept(_expect(Decisions, message))) is not None:
            self.answers.append(answer)
        if self.ledger.answered > before:  # a replay alone is no progress: the next request may fail again
            self._failing_since = None

    async def _back_off(self, error: Dropped | Unavailable) -> None:
        self.drop()
        if isinstance(error, Dropped):
            if error.code < 500:
                raise http_error(error.code, error.body) from None
            if not messages.worth_retrying(error.code):
                code = CLOSE_FAULTS.get(error.code, "closed")
                raise ServiceError(code, f"the server closed the connection: {error}") from None
        now = time.monotonic()
        if self._failing_since is None:
            self._failing_since, self._pause = now, FIRST_PAUSE
            log.info("connection lost: %s", error)
        if now - self._failing_since >= self._api.retry_for:
            self._failing_since = None
            raise Unavailable("unavailable", f"gave up after trying for {self._api.retry_for:g} s: {error}") from None
        await self._transport.sleep(self._pause * random.uniform(0.5, 1))  # so that clients do not return together
        self._pause = min(2 * self._pause, LONGEST_PAUSE)


class _Refused(Exception):
    """A request was refused, and the connection is still good."""

    def __init__(self, fault: Fault) -> None:
        self.fault = fault


Message = TypeVar("Message")


def _expect(kind: type[Message], message: object) -> Message:
    if not isinstance(message, kind):
        raise ServiceError("bad_answer", f"expected {kind.__name__} from the server, not {message!r:.200}")
    return message
