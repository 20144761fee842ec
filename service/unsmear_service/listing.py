"""The page's list of sessions: searched, counted, and with the live ones first."""

import math
import re
import time
from typing import Annotated

import sqlalchemy as sql
from pydantic import BaseModel, Field, StringConstraints

from unsmear.protocol.rest import Session
from unsmear_service.database import checkpoints, labels, sessions
from unsmear_service.sessions import Sessions
from unsmear_service.store import described

PAGE_SIZE = 50
LIVE_SECONDS = 4  # a stream that has paused for longer is no longer live

Condition = sql.ColumnElement[bool]
Text = Annotated[str, StringConstraints(max_length=400, pattern=r"^[^\x00]*$")]  # PostgreSQL cannot take NUL


class Search(BaseModel):
    search: Text = ""  # words, each found in the name, the id or a label, in any case
    label: Text = ""  # exactly: `key=value`, or `key` for any value
    page: int = Field(1, ge=1)


class Row(BaseModel):
    session: Session
    connected: bool
    streaming: bool
    idle_seconds: float  # by the server's clock, since the browser's may be wrong


class Listing(BaseModel):
    rows: list[Row]
    page: int  # the last, if a later one was asked for
    pages: int
    total: int
    found: int
    live: int  # of those found


class _Presence:
    """Which sessions are in use, as this process can tell now."""

    def __init__(self, service: Sessions) -> None:
        self._connected = [live.id for live in service.live.values() if live.connected]
        self._since = time.time() - LIVE_SECONDS - service.settings.checkpoint_seconds

    def conditions(self, connection: sql.Connection) -> tuple[Condition, Condition]:
        """Whether a session is known to be connected, and whether it is streaming."""
        recent = sessions.c.updated_at > self._since
        if connection.dialect.name == "sqlite":
            connected = sessions.c.id.in_(self._connected)
            return connected, connected & recent
        # There may be replicas, which must all give one answer, and so go by the store alone. A session that has just
        # been made or reset is recent too, but has had neither a client nor a request.
        advanced = sql.exists().where(checkpoints.c.session == sessions.c.id, checkpoints.c.seq > 0)
        streaming = recent & (sessions.c.client.is_not(None) | advanced)
        return streaming, streaming


async def find(service: Sessions, owner: str, wanted: Search) -> Listing:
    presence = _Presence(service)
    return await service.store.run(lambda connection: _find(connection, owner, wanted, presence))


async def is_streaming(service: Sessions, session_id: str) -> bool:
    presence = _Presence(service)

    def ask(connection: sql.Connection) -> bool:
        _, streaming = presence.conditions(connection)
        return bool(connection.scalar(sql.select(streaming).where(sessions.c.id == session_id)))

    return await service.store.run(ask)


def _find(connection: sql.Connection, owner: str, wanted: Search, presence: _Presence) -> Listing:
    connected, streaming = presence.conditions(connection)
    owned = sessions.c.owner == owner
    matches = sql.and_(owned, *map(_mentions, wanted.search.split()), _labelled(wanted.label))
    total = connection.execute(sql.select(sql.func.count()).where(owned)).scalar_one()
    counts = sql.select(sql.func.count(), sql.func.count(sql.case((streaming, 1)))).where(matches)
    found, live = connection.execute(counts).one()
    pages = max(1, math.ceil(found / PAGE_SIZE))
    page = min(wanted.page, pages)
    rank = sql.case((streaming, 0), (connected, 1), else_=2)
    # Live sessions keep the order of their creation, or they would swap places at every checkpoint.
    newness = sql.case((streaming, sessions.c.created_at), else_=sessions.c.updated_at * 1e6)
    query = sql.select(sessions, connected.label("connected"), streaming.label("streaming")).where(matches)
    query = query.order_by(rank, newness.desc(), sessions.c.id).limit(PAGE_SIZE).offset((page - 1) * PAGE_SIZE)
    stored, now = connection.execute(query).all(), time.time()
    rows = [
        Row(session=session, connected=row.connected, streaming=row.streaming, idle_seconds=now - row.updated_at)
        for row, session in zip(stored, described(connection, stored), strict=True)
    ]
    return Listing(rows=rows, page=page, pages=pages, total=total, found=found, live=live)


def _has_label(*conditions: Condition) -> Condition:
    return sql.exists().where(labels.c.session == sessions.c.id, *conditions)


def _labelled(label: str) -> Condition:
    key, equals, value = label.partition("=")
    return _has_label(labels.c.key == key, labels.c.value == value if equals else sql.true()) if label else sql.true()


def _mentions(word: str) -> Condition:
    """An id counts only for a session that is shown by it, or for a word too long to match by chance."""
    # Spelled out in both cases, since a database may fold only ASCII.
    cases = ({each, each.lower(), each.upper()} for each in word)
    pattern = "".join(f"(?:{'|'.join(map(re.escape, forms))})" for forms in cases)
    by_id = sessions.c.id.startswith(word, autoescape=True) & (sessions.c.name.is_(None) | (len(word) >= 8))
    in_label = _has_label((labels.c.key + "=" + labels.c.value).regexp_match(pattern))
    return sessions.c.name.regexp_match(pattern) | by_id | in_label
