"""The live page: its files, which need no key, and the calls that only it makes, which do."""

import mimetypes
from importlib.resources import files
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from fastapi.staticfiles import StaticFiles

from unsmear.config import KINDS
from unsmear.constellation import NAMED
from unsmear_service import listing, playground, watching
from unsmear_service.dependencies import AllSessions, Owner, SessionId
from unsmear_service.trace import Part

HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",  # or an upgrade could mix old modules with new
}
MEDIA_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}

# The host's own table may be wrong, as Windows' registry often is, and a browser then refuses the file. Mending the
# table also serves the files of /docs.
for suffix, media_type in MEDIA_TYPES.items():
    mimetypes.add_type(media_type, suffix)

router = APIRouter(include_in_schema=False)
_files = StaticFiles(directory=str(files("unsmear_browser")))


@router.get("/")
async def index(request: Request) -> Response:
    return await static("index.html", request)


@router.get("/static/{path:path}")
async def static(path: str, request: Request) -> Response:
    response = await _files.get_response(path, request.scope)
    response.headers.update(HEADERS)
    return response


@router.get("/page/choices")
async def choices(sessions: AllSessions) -> dict[str, Any]:
    channels = await sessions.workers.run(playground.channels)
    return {"constellations": list(NAMED), "models": KINDS, "channels": channels}


@router.get("/page/sessions")
async def search(sessions: AllSessions, owner: Owner, wanted: Annotated[listing.Search, Query()]) -> listing.Listing:
    return await listing.find(sessions, owner, wanted)


@router.get("/page/sessions/{session_id}")
async def view(
    session_id: SessionId,
    sessions: AllSessions,
    owner: Owner,
    seen: int | None = None,
    stored: bool = True,
    stream: int = 0,
    channel: int = 0,
) -> Response:
    json = await watching.view_json(sessions, owner, session_id, Part(stream, channel), seen, stored)
    return Response(json or "null", media_type="application/json")


@router.get("/page/link")
async def link(
    sessions: AllSessions, channel: str, snr_db: Annotated[float, Query(ge=-10, le=60)], flipped: bool = False
) -> Response:
    body = await sessions.workers.run(playground.link_bytes, channel, snr_db, flipped)
    return Response(body, media_type="application/octet-stream")
