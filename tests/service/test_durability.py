"""Checkpoints, restarts, a full disk, idleness and expiry."""

import resource
import signal
import sqlite3
import time
from contextlib import closing

import numpy as np
import psutil
import pytest

import unsmear
import unsmear_client
from service_support import (
    HTTP,
    LINK,
    LMS,
    ask,
    assert_same,
    create,
    ending,
    eventually,
    feed,
    hear,
    metric,
    open_stream,
)
from unsmear.protocol import binary
from unsmear.protocol.messages import Request
from unsmear_service.local import temporary_server


@pytest.fixture(scope="module")
def unhurried():
    """Makes no periodic checkpoints, so a test sees only those that it causes."""
    with temporary_server(checkpoint_seconds=3600) as server:
        yield server


def stored(server, query, *parameters):
    with closing(sqlite3.connect(server.settings["database_url"].removeprefix("sqlite:///"))) as database, database:
        return [row[0] for row in database.execute(query, parameters)]


def checkpoints(server, url):
    return stored(server, "SELECT seq FROM unsmear_checkpoints WHERE session = ? ORDER BY seq", url[-32:])


def test_a_disconnect_and_a_shutdown_store_the_stream(unhurried):
    left, connected = create(unhurried), create(unhurried)
    with open_stream(left) as socket:
        hear(socket), feed(socket, 0)
    eventually(lambda: checkpoints(unhurried, left) == [1])
    with open_stream(connected) as socket:
        hear(socket), feed(socket, 0), feed(socket, 1)
        assert checkpoints(unhurried, connected) == [0]
        unhurried.stop(signal.SIGTERM)
        assert ending(socket) == (None, 1012)
    unhurried.start()
    assert HTTP.get(connected).json()["stats"]["trained"] > 1000
    assert checkpoints(unhurried, connected) == [2]
    HTTP.delete(connected)
    assert checkpoints(unhurried, connected) == []


SLOW = {"kind": "softmax", "optimizer": "newton", "hidden": 240, "taps": 200}


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGINT])
def test_a_slow_frame_neither_holds_up_a_shutdown_nor_costs_earlier_ones(unhurried, how):
    url = create(unhurried, model=SLOW)
    minutes_of_work = np.tile((40 * LINK.samples).astype("i1"), 400)
    with open_stream(url) as socket:
        hear(socket)
        ask(socket, type="samples", samples=minutes_of_work[:1000].tolist(), training=LINK.symbols[:1000].tolist())
        socket.send(binary.encode_request(Request("samples", minutes_of_work)))
        eventually(lambda: checkpoints(unhurried, url) == [1], 20)
        unhurried.process.send_signal(how)
        try:
            unhurried.process.wait(12)
        finally:
            unhurried.stop(signal.SIGKILL)
            unhurried.start()
        assert ending(socket) == (None, 1012)
    assert checkpoints(unhurried, url) == [1]


@pytest.mark.skipif(
    not hasattr(psutil.Process, "io_counters"), reason="needs a count of the bytes that a process wrote"
)
def test_queued_labels_are_not_written_again_for_every_small_frame(start_server):
    server, labels = start_server(checkpoint_seconds=0.05), np.tile(LINK.symbols, 200)
    url, process = create(server), psutil.Process(server.process.pid)
    with open_stream(url) as socket:
        hear(socket)
        socket.send(binary.encode_request(Request("samples", LINK.samples[:1000], labels)))
        socket.recv(60)
        eventually(lambda: checkpoints(server, url) == [1])
        before = process.io_counters().write_chars
        for at in range(1000, 3000, 100):
            answer = ask(socket, type="samples", samples=LINK.samples[at : at + 100].tolist())
            assert HTTP.get(url).json()["stats"]["symbols"] == answer["start"] + answer["count"]
            time.sleep(0.05)
        assert process.io_counters().write_chars - before < 3 * labels.nbytes  # one checkpoint writes them twice
    eventually(lambda: checkpoints(server, url) == [21])


def test_a_killed_server_is_given_everything_again(unhurried):
    library = unsmear.Equalizer(**LMS)
    with unsmear_client.connect(unhurried.url, **LMS) as remote:
        for equalizer in (library, remote):
            equalizer.process(LINK.samples[:3000], LINK.symbols[:3000])
            equalizer.process([], LINK.symbols[3000:5000])
        unhurried.stop(signal.SIGKILL)
        unhurried.start(wait=False)
        assert_same(remote.process(LINK.samples[3000:]), library.process(LINK.samples[3000:]))
        assert remote.stats() == library.stats()


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux, to limit the server's file size")
def test_on_a_full_disk_results_flow_and_nothing_is_called_durable(unhurried):
    url, pid = create(unhurried), unhurried.process.pid
    before = resource.prlimit(pid, resource.RLIMIT_FSIZE)
    with open_stream(url) as socket:
        hear(socket), feed(socket, 0)
        unhurried.log_path.write_text("")  # the log must still fit
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (4096, before[1]))
        answer = ask(socket, type="flush")
        assert (answer["seq"], answer["durable"], answer["start"] + answer["count"] >= 1000) == (2, 0, True)
        assert ask(socket, type="checkpoint")["code"] == "unavailable"
        assert HTTP.post(f"{unhurried.url}/v1/sessions", json=LMS).status_code == 503
        assert HTTP.get(f"{unhurried.url}/readyz").status_code == 503
    assert metric(unhurried, "unsmear_sessions_unsaved") == 1
    assert "is not durable past request 0" in unhurried.log_path.read_text()
    resource.prlimit(pid, resource.RLIMIT_FSIZE, before)
    with open_stream(url) as socket:  # the state waited in memory
        assert hear(socket)["seq"] == 2
    assert HTTP.get(f"{unhurried.url}/readyz").status_code == 200


def test_a_damaged_checkpoint_is_refused_until_a_reset(unhurried):
    url = create(unhurried)
    stored(unhurried, "UPDATE unsmear_checkpoints SET snapshot = substr(snapshot, 1, 99) WHERE session = ?", url[-32:])
    with open_stream(url) as socket:
        assert ending(socket) == ("cannot_resume", 4410)
    HTTP.post(f"{url}/reset")
    with open_stream(url) as socket:
        assert hear(socket)["type"] == "ready"


def test_idle_sessions_leave_memory_and_only_unused_ones_expire(start_server):
    server, library = start_server(idle_seconds=1.5), unsmear.Equalizer(**LMS)
    kept = create(server)
    with unsmear_client.connect(server.url, **LMS, expire_after=5) as remote:
        unused = create(server, expire_after=5)
        for equalizer in (library, remote):
            equalizer.process(LINK.samples[:5000], LINK.symbols[:5000])
        eventually(lambda: metric(server, "unsmear_sessions", lock="locked") == 1)  # by a periodic checkpoint
        eventually(lambda: metric(server, "unsmear_sessions_in_memory") == 0)
        eventually(lambda: HTTP.get(unused).status_code == 404)
        assert_same(remote.process(LINK.samples[5000:]), library.process(LINK.samples[5000:]))
        assert HTTP.get(f"{server.url}/v1/sessions/{remote.session_id}").status_code == 200
        assert metric(server, "unsmear_resumes_total") == 0
    assert HTTP.get(kept).status_code == 200


def test_a_session_does_not_expire_before_its_client_could_return(start_server, tmp_path):
    server = start_server(database_url=f"sqlite:///{tmp_path / 'sessions.db'}")
    waiting = create(server, expire_after=5)
    server.stop()
    with closing(sqlite3.connect(tmp_path / "sessions.db")) as database, database:
        database.execute("UPDATE unsmear_sessions SET expires_at = expires_at - 3600")  # a long outage
    server.start()
    unused = create(server, expire_after=5)
    eventually(lambda: HTTP.get(unused).status_code == 404)
    assert HTTP.get(waiting).status_code == 200


def test_only_its_owner_can_read_a_new_database(start_server, tmp_path):
    create(start_server(database_url=f"sqlite:///{tmp_path / 'sessions.db'}"))
    assert {file.stat().st_mode & 0o777 for file in tmp_path.glob("sessions.db*")} == {0o600}
