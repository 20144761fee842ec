"""The WebSocket endpoint: one answer for each frame, in order."""

import asyncio
import logging
from contextlib import suppress

from fastapi import APIRouter, WebSocket, WebSocketDisconnect
from pydantic import ValidationError
from starlette.types import Message

from unsmear import InputError
from unsmear.protocol.invalid import describe_invalid
from unsmear.protocol.messages import SUBPROTOCOL, Fault, FrameError
from unsmear_service.dependencies import AllSessions, Owner, checked_id
from unsmear_service.live import LiveSession
from unsmear_service.metrics import Metrics
from unsmear_service.refusals import Failed, OutOfSequence, Refusal, TooLarge
from unsmear_service.store import Claim

log = logging.getLogger("unsmear")
router = APIRouter()

GOODBYE_SECONDS = 2  # the peer may not be reading


@router.websocket("/v1/sessions/{session_id}/stream")
async def stream(socket: WebSocket, session_id: str, sessions: AllSessions, owner: Owner) -> None:
    # Accepted before anything is looked up, because a browser can read a close code but not an HTTP status.
    await socket.accept(SUBPROTOCOL if SUBPROTOCOL in socket.scope["subprotocols"] else None)
    try:
        async with sessions.attach(owner, checked_id(session_id), _claim(socket)) as live:
            log.info("session %s connected at request %d", live.id, live.ready.seq)
            await _converse_until_ended(socket, live, sessions.metrics)
    except WebSocketDisconnect:
        log.info("session %s disconnected", session_id)
    except asyncio.CancelledError:  # by a shutdown that has waited long enough; this is the top of the task
        log.info("connection to session %.40r dropped by shutdown", session_id)
    except Refusal as reason:
        log.info("connection to session %.40r closed: %s", session_id, reason.code)
        await _say_goodbye(socket, reason, sessions.metrics)
    except Exception:
        log.exception("session %s failed", session_id)
        await _say_goodbye(
            socket, Failed("the server failed; the session is kept as of its last checkpoint"), sessions.metrics
        )


def _claim(socket: WebSocket) -> Claim:
    try:
        return Claim.model_validate(dict(socket.query_params))
    except ValidationError as error:
        raise Refusal(describe_invalid(error.errors())) from None


async def _converse_until_ended(socket: WebSocket, live: LiveSession, metrics: Metrics) -> None:
    try:
        # A timeout with no deadline is a scope that `end` can interrupt, even while a send is blocked.
        async with asyncio.timeout(None) as scope:
            live.on_end = lambda: scope.reschedule(0)
            await _converse(socket, live, metrics)
    except TimeoutError as error:
        raise live.ended or error from None
    finally:
        live.on_end = lambda: None


async def _converse(socket: WebSocket, live: LiveSession, metrics: Metrics) -> None:
    await socket.send_text(live.ready.model_dump_json())
    while True:
        await _send(socket, await _answer(await socket.receive(), live, metrics))
        await asyncio.sleep(0)  # neither `receive` nor `send` yields while frames are queued


async def _answer(message: Message, live: LiveSession, metrics: Metrics) -> str | bytes:
    if message["type"] == "websocket.disconnect":
        raise WebSocketDisconnect(message["code"])
    try:
        return await live.answer(message["text"] if message.get("bytes") is None else message["bytes"])
    except (OutOfSequence, TooLarge) as refusal:
        return _counted(refusal.fault(), metrics)
    except InputError as error:
        code = "bad_frame" if isinstance(error, FrameError) else "bad_input"
        return _counted(Fault(code=code, message=str(error)), metrics)


async def _send(socket: WebSocket, answer: str | bytes) -> None:
    with suppress(WebSocketDisconnect, RuntimeError):  # the socket has closed, which `receive` will report
        await socket.send({"type": "websocket.send", "text" if isinstance(answer, str) else "bytes": answer})


def _counted(fault: Fault, metrics: Metrics) -> str:
    metrics.faults.labels(fault.code).inc()
    return fault.model_dump_json()


async def _say_goodbye(socket: WebSocket, reason: Refusal, metrics: Metrics) -> None:
    with suppress(TimeoutError, WebSocketDisconnect, RuntimeError):  # the last if the socket has closed meanwhile
        async with asyncio.timeout(GOODBYE_SECONDS):
            await socket.send_text(_counted(reason.fault(), metrics))
            await socket.close(reason.close, reason.code)
