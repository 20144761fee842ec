"""What differs from host to host: the database's version and rights, proxy variables, and standard input."""

import asyncio
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import sqlalchemy as sql
from service_cluster import free_port

import unsmear
from service_support import LMS
from unsmear.protocol.rest import Details
from unsmear_service.ordered import OrderedEqualizer
from unsmear_service.refusals import Unavailable
from unsmear_service.store import Claim, Store

DOCKERFILE = Path(__file__).parents[2] / "docker/Dockerfile"


def test_the_store_needs_nothing_that_old_sqlite_lacks(tmp_path):
    def refuse_returning(_connection, _cursor, statement, *_):
        assert "RETURNING" not in statement  # since SQLite 3.35

    async def use(store):
        equalizer = unsmear.Equalizer(**LMS)
        first = OrderedEqualizer(equalizer).checkpoint()
        await store.ping()
        session = await store.create("me", Details(expire_after=5), equalizer.config, first, 1)
        await store.reset("me", session.id, first)
        grant = await store.claim("me", session.id, Claim())
        await store.save(session.id, grant.fence, first)
        await store.run(lambda connection: connection.exec_driver_sql("UPDATE unsmear_sessions SET expires_at = 0"))
        assert (grant.fence, await store.expire([]), await store.fences([session.id])) == (2, [session.id], {})

    sql.event.listen(sql.Engine, "before_cursor_execute", refuse_returning)
    store = Store(f"sqlite:///{tmp_path / 'sessions.db'}")
    try:
        asyncio.run(use(store))
    finally:
        store.close()
        sql.event.remove(sql.Engine, "before_cursor_execute", refuse_returning)


def test_a_read_only_sqlite_file_is_not_ready(tmp_path):
    Store(f"sqlite:///{tmp_path / 'sessions.db'}").close()
    store = Store(f"sqlite:///file:{tmp_path / 'sessions.db'}?mode=ro&uri=true")
    with pytest.raises(Unavailable, match="readonly"):
        asyncio.run(store.ping())
    store.close()


def test_docker_s_health_check_ignores_proxy_variables(server):
    program = json.loads(re.search(r"HEALTHCHECK .*\n +CMD (.*)", DOCKERFILE.read_text())[1])[1:]
    closed = free_port()
    environment = {name: value for name, value in os.environ.items() if name.lower() != "no_proxy"}

    def passes(port):
        command = [sys.executable, *(part.replace(":8000", f":{port}") for part in program)]
        done = subprocess.run(
            command, env=environment | {"http_proxy": f"http://127.0.0.1:{closed}"}, capture_output=True
        )
        return done.returncode == 0

    assert passes(server.port)
    assert not passes(closed)


@pytest.mark.skipif(sys.platform != "linux", reason="reads the server's descriptors in /proc")
def test_a_temporary_server_watches_its_parent_off_standard_input(start_server):
    server = start_server()
    assert Path(f"/proc/{server.process.pid}/fd/0").resolve() == Path(os.devnull)
    server.process.stdin.close()  # as when the parent dies
    server.process.wait(30)
    assert "stopped" in server.log_path.read_text()
