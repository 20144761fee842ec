"""Session management over HTTP."""

import json
import secrets

import numpy as np
import pytest

import unsmear
from service_support import HTTP, LINK, LMS, ask, create, ending, feed, hear, open_stream

JSON = {"content-type": "application/json"}


def test_a_session_is_created_read_and_deleted(server):
    name = "'; DROP TABLE unsmear_sessions; -- <b>%_é"
    url = create(server, name=name, labels={"a b": "x=y&z"}, constellation=[[1, 0], [0, 1], -1])
    session = HTTP.get(url).json()
    assert (session["name"], session["labels"]) == (name, {"a b": "x=y&z"})
    assert session["config"]["constellation"] == [[1, 0], [0, 1], -1]
    assert HTTP.get(f"{server.url}/v1/sessions", params={"name": name}).json()["sessions"] == [session]
    assert HTTP.post(f"{server.url}/v1/sessions", json=LMS | {"name": name}).json()["code"] == "name_taken"
    assert HTTP.delete(url).status_code == 204
    for response in (HTTP.get(url), HTTP.delete(url), HTTP.post(f"{url}/reset"), HTTP.get(f"{url}/snapshot")):
        assert (response.status_code, response.json()["code"]) == (404, "not_found")


def test_pages_cover_the_matching_sessions_once_and_in_order(server):
    run = secrets.token_hex(4)
    urls = [create(server, labels={"run": run, "odd": str(number % 2)}) for number in range(7)]
    query, seen = {"label": [f"run={run}", "odd=0"], "limit": 3}, []
    for expected in (3, 1):
        page = HTTP.get(f"{server.url}/v1/sessions", params=query).json()
        assert len(page["sessions"]) == expected
        seen += [session["id"] for session in page["sessions"]]
        HTTP.delete(urls[4])  # the cursor's own session may go
        query["after"] = page["next"]
    assert page["next"] is None
    assert seen == [url[-32:] for url in urls[::2]]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("{}", "constellation"),
        ('{"constellation": "pam5"}', "pam5"),
        ('{"constellation": [NaN, 1]}', "constellation"),
        ('{"constellation": "\\ud800"}', "constellation"),
        ('{"constellation": "pam4", "tapz": 3}', "tapz"),
        ('{"constellation": "pam4", "model": {"kind": "lms", "taps": 100000}}', "taps"),
        ('{"constellation": "pam4", "name": "a\\u001b[2J"}', "name"),
        ('{"constellation": "pam4", "name": "a\\n"}', "name"),
        ('{"constellation": "pam4", "labels": {"a": "\\u0000"}}', "labels"),
        ('{"constellation": "qpsk", "samples_per_symbol": 2, "dispersion": 900}', "latency of"),
        ('{"constellation": ', "JSON"),
        ("[" * 100_000, "body"),
    ],
    ids=lambda value: value[:60],
)
def test_a_bad_body_is_refused_with_its_cause(server, body, cause):
    response = HTTP.post(f"{server.url}/v1/sessions", content=body, headers=JSON)
    assert response.status_code in (400, 422)
    assert cause in response.json()["message"]


def test_a_large_body_is_refused(server):
    body = json.dumps(LMS) + " " * 2**21
    response = HTTP.post(f"{server.url}/v1/sessions", content=body, headers=JSON)
    assert response.status_code == 413


def test_a_snapshot_moves_from_the_service_to_the_library_and_back(server):
    url, library = create(server), unsmear.Equalizer(**LMS)
    with open_stream(url) as socket:
        hear(socket)
        for number in range(4):
            feed(socket, number)
        exported = HTTP.get(f"{url}/snapshot").content  # while it is live
    library.process(LINK.samples[:4000], LINK.symbols[:4000])
    samples = LINK.samples[4000:6000]
    continued = library.process(samples)
    np.testing.assert_array_equal(unsmear.Equalizer.restore(exported).process(samples).posteriors, continued.posteriors)

    afresh = unsmear.Equalizer.restore(exported, fresh=True, adapt="never").process(samples)
    for query, expected in (({"fresh": False}, continued), ({"adapt": "never"}, afresh)):
        copy = HTTP.post(f"{server.url}/v1/sessions/import", content=exported, params=query).json()
        with open_stream(f"{server.url}/v1/sessions/{copy['id']}") as socket:
            assert hear(socket)["start"] == expected.start
            answer = ask(socket, type="samples", samples=samples.tolist())
        assert np.array(answer["posteriors"], np.float32).tobytes() == expected.posteriors.tobytes()


def test_reset_and_delete_close_the_socket(server):
    url = create(server)
    with open_stream(url, "?client=me&attempt=1") as socket:
        hear(socket)
        feed(socket, 0), ask(socket, type="flush")
        assert HTTP.get(url).json()["stats"]["symbols"] >= 1000
        assert HTTP.post(f"{url}/reset").json()["stats"]["symbols"] == 0
        assert ending(socket) == ("superseded", 4409)
    with open_stream(url, "?client=me&attempt=2&ack=2") as socket:
        assert ending(socket) == ("superseded", 4409)
    with open_stream(url) as socket:
        assert hear(socket)["start"] == 0
        HTTP.delete(url)
        assert ending(socket) == ("not_found", 4404)


@pytest.mark.parametrize(
    ("path", "body", "message"),
    [
        ("?labels=a=b", None, "unknown query parameter 'labels': this call takes label, name, after, limit"),
        ("/import?frsh=false", {"content": b""}, "unknown query parameter 'frsh'"),
        ("?label=a", None, "query.label.0: should be key=value"),
        ("", {"data": {'{"constellation": "pam4"}': ""}}, "send the body as JSON, with `Content-Type"),
        ("", {"content": "{,", "headers": JSON}, "the body is not valid JSON"),
        ("", {"json": LMS | {"name": "a\nb"}}, r"name: should have no control characters, not 'a\nb'"),
        ("", {"json": LMS | {"expire_after": 1}}, "expire_after: Input should be greater than or equal to 5, not 1"),
    ],
)
def test_a_mistake_is_refused_in_plain_words(server, path, body, message):
    response = HTTP.request("POST" if body else "GET", f"{server.url}/v1/sessions{path}", **body or {})
    assert response.status_code == 422
    assert response.json()["message"].startswith(message)
