"""Sessions and their checkpoints in the database. Each call is one transaction, run off the event loop."""

import asyncio
import secrets
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Concatenate, NamedTuple, ParamSpec, Self, TypeVar

import sqlalchemy as sql
from pydantic import BaseModel, ConfigDict, Field, model_validator

from unsmear import Config, Stats
from unsmear.protocol.messages import MAX_COUNTER
from unsmear.protocol.rest import Details, Session, SessionPage
from unsmear_service.database import CONNECTIONS, checkpoints, labels, open_database, sessions
from unsmear_service.refusals import CannotResume, NameTaken, NotFound, Superseded, TooManySessions, Unavailable

Arguments = ParamSpec("Arguments")
Value = TypeVar("Value")

EXPIRY_GRACE = 0.25  # of a lifetime; it lets a connected session be renewed now and then, not every second
CURSOR_PATTERN = r"^[0-9]{1,18}\.[0-9a-f]{32}$"


class Checkpoint(NamedTuple):
    seq: int  # the last request applied
    ack: int  # the last answer that the client is known to have
    snapshot: bytes
    stats: Stats


class Claim(BaseModel):
    """A connection's query parameters. With `ack` it resumes; without, it takes the session as it stands."""

    model_config = ConfigDict(extra="forbid")

    client: str | None = Field(None, pattern=r"^[A-Za-z0-9_-]{1,64}$")
    attempt: int | None = Field(None, ge=0, le=MAX_COUNTER)
    ack: int | None = Field(None, ge=0, le=MAX_COUNTER)

    @model_validator(mode="after")
    def _resume_names_its_client(self) -> Self:
        if self.ack is not None and self.client is None:
            raise ValueError("ack resumes a stream, so it needs the `client` of the earlier connection")
        return self


class Grant(NamedTuple):
    """The right to advance a session, and the state to go on from."""

    fence: int
    seq: int
    snapshot: bytes
    expire_after: int | None


def _transaction(
    work: Callable[Concatenate[sql.Connection, Arguments], Value],
) -> Callable[Concatenate["Store", Arguments], Awaitable[Value]]:
    """Turns a function of a connection into an awaitable method of the store."""

    def method(store: "Store", /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Awaitable[Value]:
        return store.run(lambda connection: work(connection, *args, **kwargs))

    return method


def _owned(owner: str, session_id: str) -> sql.ColumnElement[bool]:
    return (sessions.c.id == session_id) & (sessions.c.owner == owner)


def _expiry(now: float | sql.ColumnElement[float]) -> sql.ColumnElement[float]:
    return sql.cast(sessions.c.expire_after, sql.Double) * (1 + EXPIRY_GRACE) + now


def _newest(session_id: str, up_to: int = MAX_COUNTER) -> sql.Select[Any, Any]:
    wanted = (checkpoints.c.session == session_id) & (checkpoints.c.seq <= up_to)
    return (
        sql.select(checkpoints.c.seq, checkpoints.c.snapshot).where(wanted).order_by(checkpoints.c.seq.desc()).limit(1)
    )


def described(connection: sql.Connection, rows: Sequence[Any]) -> list[Session]:
    found: dict[str, dict[str, str]] = defaultdict(dict)
    for label in connection.execute(labels.select().where(labels.c.session.in_([row.id for row in rows]))):
        found[label.session][label.key] = label.value
    return [
        Session(
            id=row.id,
            name=row.name,
            labels=found[row.id],
            expire_after=row.expire_after,
            config=Config.model_validate_json(row.config),
            created_at=row.created_at / 1e6,
            updated_at=row.updated_at,
            stats=Stats.model_validate_json(row.stats),
        )
        for row in rows
    ]


def _row(connection: sql.Connection, owner: str, session_id: str) -> Any:
    row = connection.execute(sessions.select().where(_owned(owner, session_id))).first()
    if row is None:
        raise NotFound
    return row


def _get(connection: sql.Connection, owner: str, session_id: str) -> Session:
    return described(connection, [_row(connection, owner, session_id)])[0]


def _create(
    connection: sql.Connection, owner: str, details: Details, config: Config, first: Checkpoint, most: int
) -> Session:
    if connection.execute(sql.select(sql.func.count()).where(sessions.c.owner == owner)).scalar_one() >= most:
        raise TooManySessions(f"you have {most} sessions, the limit: delete some, or raise UNSMEAR_MAX_SESSIONS")
    session_id, now = secrets.token_hex(16), time.time()
    row = {
        "id": session_id,
        "owner": owner,
        "name": details.name,
        "created_at": int(now * 1e6),
        "updated_at": now,
        "expire_after": details.expire_after,
        "expires_at": details.expire_after and now + details.expire_after * (1 + EXPIRY_GRACE),
        "fence": 0,
        "stats": first.stats.model_dump_json(),
        "config": config.model_dump_json(),
    }
    try:
        connection.execute(sessions.insert(), row)
    except sql.exc.IntegrityError:
        raise NameTaken(f"a session named {details.name!r} already exists") from None
    for key, value in details.labels.items():
        connection.execute(labels.insert(), {"session": session_id, "key": key, "value": value})
    connection.execute(checkpoints.insert(), {"session": session_id, "seq": 0, "snapshot": first.snapshot})
    return _get(connection, owner, session_id)


def _page(
    connection: sql.Connection, owner: str, name: str | None, wanted: dict[str, str], after: str | None, limit: int
) -> SessionPage:
    order = (sessions.c.created_at, sessions.c.id)
    query = sessions.select().where(sessions.c.owner == owner).order_by(*order).limit(limit + 1)
    if name is not None:
        query = query.where(sessions.c.name == name)
    for key, value in wanted.items():
        query = query.where(
            sql.exists().where(labels.c.session == sessions.c.id, labels.c.key == key, labels.c.value == value)
        )
    if after is not None:
        created_at, session_id = after.split(".")
        query = query.where(sql.tuple_(*order) > (int(created_at), session_id))
    rows = connection.execute(query).all()
    cursor = f"{rows[limit - 1].created_at}.{rows[limit - 1].id}" if len(rows) > limit else None
    return SessionPage(sessions=described(connection, rows[:limit]), next=cursor)


def _delete(connection: sql.Connection, owner: str, session_id: str) -> None:
    if not connection.execute(sessions.delete().where(_owned(owner, session_id))).rowcount:
        raise NotFound


def _raise_fence(connection: sql.Connection, owner: str, session_id: str) -> Any:
    """Shuts out the session's present writer, and locks its row for the rest of the transaction."""
    changes = {"fence": sessions.c.fence + 1, "expires_at": _expiry(time.time())}
    connection.execute(sessions.update().where(_owned(owner, session_id)).values(changes))
    return _row(connection, owner, session_id)  # not by RETURNING, which SQLite lacks before 3.35


def _reset(connection: sql.Connection, owner: str, session_id: str, first: Checkpoint) -> Session:
    fence = _raise_fence(connection, owner, session_id).fence
    connection.execute(sessions.update().where(sessions.c.id == session_id).values(client=None, attempt=None))
    _save(connection, session_id, fence, first)
    return _get(connection, owner, session_id)


def _admit(row: Any, claim: Claim) -> None:
    same_client = claim.client is not None and claim.client == row.client
    if claim.ack is not None and not same_client:
        raise Superseded
    if same_client and claim.attempt is not None and row.attempt is not None:
        if claim.attempt < row.attempt:  # the client gave up on it, and its next one has succeeded
            raise Superseded
        if claim.attempt == row.attempt:  # a proxy passed it to two replicas, and may be waiting for either
            raise Unavailable(f"attempt {claim.attempt} has connected already: try again with a higher one")


def _check_claim(connection: sql.Connection, owner: str, session_id: str, claim: Claim) -> None:
    _admit(_row(connection, owner, session_id), claim)


def _claim(connection: sql.Connection, owner: str, session_id: str, claim: Claim) -> Grant:
    row = _raise_fence(connection, owner, session_id)
    _admit(row, claim)
    found = connection.execute(_newest(session_id, MAX_COUNTER if claim.ack is None else claim.ack)).first()
    if found is None:
        raise CannotResume(f"no checkpoint is as old as answer {claim.ack}: later answers were acknowledged")
    connection.execute(checkpoints.delete().where(checkpoints.c.session == session_id, checkpoints.c.seq > found.seq))
    holder = {"client": claim.client, "attempt": claim.attempt}
    connection.execute(sessions.update().where(sessions.c.id == session_id).values(holder))
    return Grant(row.fence, found.seq, found.snapshot, row.expire_after)


# Built once, because every streaming session runs them each second.
_NOW = sql.bindparam("now", type_=sql.Double)
_STAMP = (
    sessions.update()
    .where(sessions.c.id == sql.bindparam("session"), sessions.c.fence == sql.bindparam("held"))
    .values(stats=sql.bindparam("figures"), updated_at=_NOW, expires_at=_expiry(_NOW))
)
_kept = checkpoints.alias()
_RESUME_POINT = sql.select(sql.func.max(_kept.c.seq)).where(
    _kept.c.session == sql.bindparam("session"), _kept.c.seq <= sql.bindparam("ack")
)
_OWN = checkpoints.c.session == sql.bindparam("session")
_DROP_LATER = checkpoints.delete().where(_OWN, checkpoints.c.seq >= sql.bindparam("seq"))
_DROP_EARLIER = checkpoints.delete().where(_OWN, checkpoints.c.seq < _RESUME_POINT.scalar_subquery())
_INSERT = checkpoints.insert()


def _stamp(connection: sql.Connection, session_id: str, fence: int, stats: Stats) -> None:
    stamp = {"session": session_id, "held": fence, "figures": stats.model_dump_json(), "now": time.time()}
    if not connection.execute(_STAMP, stamp).rowcount:
        raise Superseded if _fences(connection, [session_id]) else NotFound


def _save(connection: sql.Connection, session_id: str, fence: int, checkpoint: Checkpoint) -> None:
    """Keeps the newest checkpoint that the client has acknowledged, and all after it: it may resume from any."""
    _stamp(connection, session_id, fence, checkpoint.stats)
    connection.execute(_DROP_LATER, {"session": session_id, "seq": checkpoint.seq})
    connection.execute(_INSERT, {"session": session_id, "seq": checkpoint.seq, "snapshot": checkpoint.snapshot})
    connection.execute(_DROP_EARLIER, {"session": session_id, "ack": checkpoint.ack})


def _snapshot(connection: sql.Connection, owner: str, session_id: str, fence: int | None = None) -> bytes:
    """The newest snapshot. With `fence`, only if the session is still that holder's."""
    query = _newest(session_id).add_columns(sessions.c.fence).join(sessions).where(sessions.c.owner == owner)
    found = connection.execute(query).first()
    if found is None:
        raise NotFound
    if fence not in (None, found.fence):
        raise Superseded
    return bytes(found.snapshot)


def _fences(connection: sql.Connection, session_ids: Collection[str]) -> dict[str, int]:
    rows = connection.execute(sql.select(sessions.c.id, sessions.c.fence).where(sessions.c.id.in_(session_ids)))
    return {row.id: row.fence for row in rows}


def _postpone_expiry(connection: sql.Connection, seconds: float) -> None:
    earliest = time.time() + seconds
    connection.execute(sessions.update().where(sessions.c.expires_at < earliest).values(expires_at=earliest))


def _expire(connection: sql.Connection, in_use: Collection[str]) -> Sequence[str]:
    """Renews the sessions in use, then deletes those whose time is up."""
    now = time.time()
    if in_use:
        connection.execute(sessions.update().where(sessions.c.id.in_(in_use)).values(expires_at=_expiry(now)))
    overdue = sessions.c.expires_at < now
    expired = connection.scalars(sql.select(sessions.c.id).where(overdue)).all()
    if expired:
        connection.execute(sessions.delete().where(overdue))
    return expired


def _ping(connection: sql.Connection) -> None:
    """Every kind of write that sessions need, on no rows: a read-only database or a missing privilege refuses them."""
    for table in (sessions, labels, checkpoints):
        connection.execute(table.insert().from_select(table.c.keys(), table.select().where(sql.false())))
    for table in (sessions, checkpoints):
        connection.execute(table.delete().where(sql.false()))
    connection.execute(sessions.update().where(sql.false()).values(fence=0))


class Store:
    def __init__(self, url: str) -> None:
        self._engine = open_database(url)
        self._threads = ThreadPoolExecutor(CONNECTIONS, "store")

    async def run(self, work: Callable[[sql.Connection], Value]) -> Value:
        def transact() -> Value:
            with self._engine.begin() as connection:
                return work(connection)

        try:
            return await asyncio.get_running_loop().run_in_executor(self._threads, transact)
        except (sql.exc.DBAPIError, sql.exc.TimeoutError) as error:
            cause = str(getattr(error, "orig", error)).partition("\n")[0]
            raise Unavailable(f"the session store failed: {cause}") from None

    def close(self) -> None:
        self._threads.shutdown()
        self._engine.dispose()

    create = _transaction(_create)
    get = _transaction(_get)
    page = _transaction(_page)
    delete = _transaction(_delete)
    reset = _transaction(_reset)
    check_claim = _transaction(_check_claim)
    claim = _transaction(_claim)
    stamp = _transaction(_stamp)
    save = _transaction(_save)
    snapshot = _transaction(_snapshot)
    fences = _transaction(_fences)
    postpone_expiry = _transaction(_postpone_expiry)
    expire = _transaction(_expire)
    ping = _transaction(_ping)
