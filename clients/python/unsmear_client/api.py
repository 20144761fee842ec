"""The REST calls, over either transport."""

import time
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote, urlencode

import httpx
from pydantic import ValidationError

from unsmear.config import Adapt
from unsmear.protocol.messages import Fault
from unsmear.protocol.rest import Details, NewSession, Session, SessionPage
from unsmear_client.errors import ServiceError, Unavailable, error_for
from unsmear_client.transport import CONNECT_SECONDS, SILENCE_SECONDS, Address, Transport

_TIMEOUT = {"timeout": httpx.Timeout(SILENCE_SECONDS, connect=CONNECT_SECONDS).as_dict()}


def http_error(status: int, body: bytes) -> Exception:
    try:
        return error_for(Fault.model_validate_json(body))
    except ValidationError:  # from the body limit, a proxy, or something else altogether
        code = "unavailable" if status >= 500 else "too_large" if status == 413 else "bad_answer"
        return error_for(Fault(code=code, message=f"the server answered HTTP {status}: {bytes(body[:200])!r}"))


def session_path(session_id: str) -> str:
    if not session_id.strip("."):  # would name another resource
        raise ServiceError("not_found", f"{session_id!r} is not a session's id")
    return f"v1/sessions/{quote(session_id, safe='')}"


def _query(labels: Mapping[str, str] | None, **others: Any) -> str:
    given = [(name, value) for name, value in others.items() if value is not None]
    return urlencode(given + [("label", f"{key}={value}") for key, value in (labels or {}).items()])


class Api:
    def __init__(self, address: Address, transport: Transport, retry_for: float) -> None:
        self.address, self.transport, self.retry_for = address, transport, retry_for
        self.patient = False  # for a stream: its server is known to exist, and its calls are safe to repeat

    async def create(self, /, **settings: Any) -> Session:
        """Takes an equalizer's settings, and `name`, `labels` and `expire_after`."""
        body = NewSession(**settings).model_dump(mode="json")
        return Session.model_validate_json(await self._call("POST", "v1/sessions", json=body))

    async def get(self, session_id: str) -> Session:
        return Session.model_validate_json(await self._call("GET", session_path(session_id)))

    async def list(self, name: str | None = None, labels: Mapping[str, str] | None = None) -> list[Session]:
        """All the sessions with this name and these labels, oldest first."""
        sessions, after = [], None
        while True:
            body = await self._call("GET", "v1/sessions", _query(labels, name=name, after=after))
            page = SessionPage.model_validate_json(body)
            sessions += page.sessions
            if (after := page.next) is None:
                return sessions

    async def delete(self, session_id: str) -> None:
        await self._call("DELETE", session_path(session_id))

    async def reset(self, session_id: str) -> Session:
        return Session.model_validate_json(await self._call("POST", f"{session_path(session_id)}/reset"))

    async def snapshot(self, session_id: str) -> bytes:
        return await self._call("GET", f"{session_path(session_id)}/snapshot")

    async def restore(
        self, /, snapshot: bytes, fresh: bool = True, adapt: Adapt | None = None, **details: Any
    ) -> Session:
        """A new session from a snapshot. Also takes `name`, `labels` and `expire_after`."""
        query = _query(fresh=fresh, adapt=adapt, **Details.model_validate(details, extra="forbid").model_dump())
        return Session.model_validate_json(await self._call("POST", "v1/sessions/import", query, content=snapshot))

    async def _call(self, method: str, path: str, query: str = "", **content: Any) -> bytes:
        url = self.address.url.join(path)
        # Beside the URL, since httpx refuses one as long as the most labels make it.
        target = {"target": url.raw_path + b"?" + query.encode()} if query else {}
        request = httpx.Request(method, url, headers=self.address.headers, extensions=_TIMEOUT | target, **content)
        deadline = time.monotonic() + self.retry_for
        while True:
            try:
                response = await self.transport.request(request)
            except httpx.TransportError as error:
                failure: Exception = Unavailable("unavailable", f"cannot reach {url.netloc.decode()}: {error!r}")
                invited = False
            else:
                if response.is_success:
                    return response.content
                failure, invited = http_error(response.status_code, response.content), "retry-after" in response.headers
            # Unless the service itself says "try again", the call may have taken effect.
            if not (invited or (self.patient and isinstance(failure, Unavailable))) or time.monotonic() >= deadline:
                raise failure
            await self.transport.sleep(1)
