"""The REST calls that manage sessions."""

from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.security import HTTPBearer

import unsmear
from unsmear.config import Adapt
from unsmear.protocol.messages import Fault
from unsmear.protocol.rest import MAX_LABELS, Details, LabelPair, Lifetime, Name, NewSession, Session, SessionPage
from unsmear_service.dependencies import AllSessions, Owner, SessionId, refuse_unknown_parameters
from unsmear_service.store import CURSOR_PATTERN

MAX_JSON_BYTES = 2 * 2**20  # holds the longest preamble and pilots
MAX_SNAPSHOT_BYTES = 64 * 2**20  # holds the largest model, with queued training and samples

_MEANINGS = {
    400: "The request cannot be read",
    401: "The API key is missing or wrong",
    403: "The Origin or Host is not allowed",
    404: "No such session",
    409: "The name is taken",
    422: "A value is not valid",
    429: "Too many sessions",
    503: "The store is failing, or the server is starting; try again",
}
_SNAPSHOT = {"content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}}

Labels = Annotated[list[LabelPair], Query(default_factory=list, max_length=MAX_LABELS, description="`key=value`.")]


def _faults(*statuses: int) -> dict[int | str, dict[str, Any]]:
    return {status: {"model": Fault, "description": _MEANINGS[status]} for status in statuses}


_CREATION_FAULTS = _faults(409, 429) | {413: {"description": "The body is too large", "content": {"text/plain": {}}}}


def _as_dict(pairs: list[str]) -> dict[str, str]:
    return dict(pair.partition("=")[::2] for pair in pairs)


router = APIRouter(
    prefix="/v1/sessions",
    tags=["sessions"],
    responses=_faults(400, 401, 403, 422, 503),
    dependencies=[
        Depends(HTTPBearer(auto_error=False)),  # for the schema alone: the guard checks the key
        Depends(refuse_unknown_parameters),
    ],
)


@router.post("", status_code=201, responses=_CREATION_FAULTS, max_body_size=MAX_JSON_BYTES)
async def create_session(body: NewSession, sessions: AllSessions, owner: Owner) -> Session:
    """Creates a session. It is stored before this answers. Stream to it at `/v1/sessions/{id}/stream`."""
    return await sessions.create(owner, body, lambda: unsmear.Equalizer(body.config()))


@router.get("")
async def list_sessions(
    sessions: AllSessions,
    owner: Owner,
    label: Labels,
    name: Name | None = None,
    after: Annotated[str | None, Query(pattern=CURSOR_PATTERN, description="The last page's `next`.")] = None,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
) -> SessionPage:
    """Your sessions, oldest first: those with the name and all the labels given."""
    return await sessions.store.page(owner, name, _as_dict(label), after, limit)


@router.post(
    "/import",
    status_code=201,
    responses=_CREATION_FAULTS,
    openapi_extra={"requestBody": {"required": True, **_SNAPSHOT}},
    max_body_size=MAX_SNAPSHOT_BYTES,
)
async def import_session(
    request: Request,
    sessions: AllSessions,
    owner: Owner,
    label: Labels,
    name: Name | None = None,
    expire_after: Lifetime | None = None,
    fresh: Annotated[bool, Query(description="Keep only what was learned, and start at index 0.")] = True,
    adapt: Adapt | None = None,
) -> Session:
    """Creates a session from a snapshot, made by the library or exported from a session."""
    snapshot = await request.body()
    details = Details(name=name, labels=_as_dict(label), expire_after=expire_after)
    return await sessions.create(owner, details, lambda: unsmear.Equalizer.restore(snapshot, fresh=fresh, adapt=adapt))


@router.get("/{session_id}", responses=_faults(404))
async def get_session(session_id: SessionId, sessions: AllSessions, owner: Owner) -> Session:
    """A session's settings and statistics."""
    return await sessions.get(owner, session_id)


@router.delete("/{session_id}", status_code=204, responses=_faults(404))
async def delete_session(session_id: SessionId, sessions: AllSessions, owner: Owner) -> None:
    """Deletes a session and its model, and closes its socket."""
    await sessions.delete(owner, session_id)


@router.post("/{session_id}/reset", responses=_faults(404))
async def reset_session(session_id: SessionId, sessions: AllSessions, owner: Owner) -> Session:
    """Forgets the model and the stream, keeps the settings, and closes the session's socket."""
    return await sessions.reset(owner, session_id)


@router.get("/{session_id}/snapshot", response_class=Response, responses={200: _SNAPSHOT, **_faults(404)})
async def export_session(session_id: SessionId, sessions: AllSessions, owner: Owner) -> Response:
    """The session's snapshot, for `Equalizer.restore` or for import."""
    return Response(await sessions.export(owner, session_id), media_type="application/octet-stream")
