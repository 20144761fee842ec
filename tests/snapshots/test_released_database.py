"""A server opens a database that the first release wrote, and every session in it goes on."""

import sqlite3
from contextlib import closing

import numpy as np
import pytest

import unsmear
import unsmear_client
from service_support import ask, assert_same, hear, open_stream
from snapshots import cases
from snapshots.cases import ACKNOWLEDGED, CASES, CLIENT, RESUMED, SESSIONS, allowed, stored
from unsmear_service.local import temporary_server

RECORDS = cases.records()


@pytest.fixture(scope="module")
def upgraded(tmp_path_factory):
    path = tmp_path_factory.mktemp("released") / cases.DATABASE
    path.write_bytes(stored(cases.DATABASE))
    with temporary_server(database_url=f"sqlite:///{path}") as server:
        yield server


@pytest.mark.parametrize("name", SESSIONS)
def test_a_session_keeps_its_details_and_goes_on(upgraded, name):
    case, then = CASES[name], RECORDS["cases"][name]
    with unsmear_client.Sessions(upgraded.url) as sessions:
        (session,) = sessions.list(labels={"case": name})
        exported = unsmear.Equalizer.restore(sessions.snapshot(session.id))
    assert (session.name, session.labels) == (name, {"case": name, "bänk": "٣"})
    assert (session.expire_after, session.config) == (10 * 365 * 86400, case.equalizer().config)
    assert session.stats.model_dump(include=set(then["stats"])) == then["stats"]

    with unsmear_client.connect(upgraded.url, name=name) as remote:
        assert remote.next_label == then["next_label"]
        result = case.go_on(remote)
    assert result.start == then["stats"]["symbols"]
    assert case.errors(result) <= allowed(then["errors"])
    assert_same(result, case.go_on(exported))


def test_a_client_resumes_from_the_older_checkpoint(upgraded, tmp_path):
    session, then = RECORDS["resumed"]["id"], RECORDS["resumed"]["checkpoints"][str(ACKNOWLEDGED)]
    (tmp_path / "copy.db").write_bytes(stored(cases.DATABASE))
    with closing(sqlite3.connect(tmp_path / "copy.db")) as database:
        query = "SELECT snapshot FROM unsmear_checkpoints WHERE session = ? ORDER BY seq"
        older, _newer = (snapshot for (snapshot,) in database.execute(query, [session]))
    local, requests = unsmear.Equalizer.restore(older), cases.resumed_requests()[ACKNOWLEDGED:]
    expected = unsmear.Result.join([*(local.process(request["samples"]) for request in requests[:-1]), local.flush()])

    claim = f"?client={CLIENT}&attempt=2&ack={ACKNOWLEDGED + 1}"
    with open_stream(f"{upgraded.url}/v1/sessions/{session}", claim) as socket:
        ready = hear(socket)
        answers = [ask(socket, **request) for request in requests]
    assert (ready["seq"], ready["start"], ready["position"]) == (ACKNOWLEDGED, then["start"], then["position"])
    assert [answer["start"] for answer in answers] == list(
        np.cumsum([then["start"], *(a["count"] for a in answers[:-1])])
    )
    assert np.array_equal(np.float32([row for answer in answers for row in answer["posteriors"]]), expected.posteriors)
    assert CASES[RESUMED].errors(expected) <= allowed(RECORDS["resumed"]["errors"])
