"""The calls behind the page."""

import itertools
import subprocess
import sys

import httpx
import numpy as np
import pytest
from scipy.stats import entropy

import unsmear
import unsmear_client
from service_support import HTTP
from unsmear import simulate
from unsmear_service import playground
from unsmear_service.trace import MAX_FRAMES, Trace


def totals_of(result):
    posteriors = result.posteriors.astype(float)
    return {
        "start": result.start,
        "unlocked": np.sum(~result.locked),
        "errors": np.sum(1 - posteriors.max(axis=1)),
        "entropy": entropy(posteriors, base=2, axis=1).sum(),
    }


def test_a_view_shows_the_stream_and_leaves_it_as_it_was(server):
    link = simulate.link("pam4", 4000, taps=(1, 0.5), snr_db=28)
    link.samples[2100] = np.nan
    local = unsmear.Equalizer(constellation="pam4")
    with (
        unsmear_client.connect(server.url, constellation="pam4", temporary=True) as remote,
        httpx.Client(base_url=server.url) as http,
    ):
        for equalizer in (local, remote):
            equalizer.process(link.samples[:2000], link.symbols[:500])
        path = f"/page/sessions/{remote.session_id}"
        expected, first = local.process(link.samples[2000:]), http.get(path).json()
        watched = remote.process(link.samples[2000:])
        while (view := http.get(path).json()) == first:  # a view is shared for a while
            pass
        assert first["received"] is None
        assert np.array_equal(watched.posteriors, expected.posteriors)
        assert view["received"] == {"re": [*link.samples[2000:2100], None, *link.samples[2101:]], "im": None}
        np.testing.assert_equal(
            np.array(view["equalized"]["re"], float), np.where(expected.locked, expected.equalized, np.nan)
        )
        assert view["totals"] == pytest.approx(totals_of(expected), rel=1e-4, abs=1e-4)
        assert view["filter"]["taps"]["re"] == local.taps.tolist()
        assert view["stats"] == local.stats().model_dump()
        assert np.array_equal(remote.flush().posteriors, local.flush().posteriors)


def test_only_the_files_are_public_and_sessions_are_their_owners(start_server):
    server = start_server(api_keys="lab=one,field=two")
    with (
        unsmear_client.connect(server.url, api_key="one", constellation="pam4") as remote,
        httpx.Client(base_url=server.url) as http,
    ):
        view = f"/page/sessions/{remote.session_id}"
        assert [http.get(path).status_code for path in ("/", "/static/unsmear.js")] == [200, 200]
        assert {http.get(path).status_code for path in (view, "/page/sessions", "/page/choices", "/page/link")} == {401}
        assert http.get("/static/%2e%2e/package.json").status_code == 404
        assert http.get(view, headers={"Authorization": "Bearer two"}).status_code == 404
        assert http.get("/page/sessions", headers={"Authorization": "Bearer two"}).json()["total"] == 0
        assert http.get(view, headers={"Authorization": "Bearer one"}).json()["connected"]


@pytest.mark.parametrize("query", ["channel=nowhere&snr_db=10", "channel=paper&snr_db=nan", "channel=paper&snr_db=99"])
def test_a_bad_link_is_refused(server, query):
    assert httpx.get(f"{server.url}/page/link?{query}").json()["code"] == "bad_input"


def test_flipping_negates_the_channel_and_nothing_else():
    plain, flipped = (playground.link_bytes("notch", 60, flipped) for flipped in (False, True))
    split = -2 * playground.SYMBOLS
    assert plain[split:] == flipped[split:]
    assert np.allclose(np.frombuffer(plain[:split], "<f4"), -np.frombuffer(flipped[:split], "<f4"), atol=0.02)


@pytest.mark.parametrize(
    ("size", "share", "tolerance"), [(16384, np.inf, 1e-4), (777, np.inf, 1e-4), (777, 1e-12, 0.03)]
)
def test_a_trace_counts_every_symbol(monkeypatch, size, share, tolerance):
    """With no time for posteriors, lock is still counted exactly, and the newest frame is still shown."""
    monkeypatch.setattr("unsmear_service.trace.DETAIL_SHARE", share)
    link, equalizer = (
        simulate.link("pam4", 4 * 16384, taps=(1, 0.4), snr_db=20),
        unsmear.Equalizer(constellation="pam4"),
    )
    link.samples.reshape(4, -1)[:, 6000:12000] = np.random.default_rng(0).normal(0, link.samples.std(), (4, 6000))
    trace, results, gaps = Trace(equalizer.config, 0), [], []
    for at in range(0, len(link.samples), size):
        results.append(equalizer.process(link.samples[at : at + size], link.symbols[at : at + size]))
        trace.record(link.samples[at : at + size], results[-1])
        if len(results) == 2:
            gaps += trace.take(equalizer.stats()).gaps
    traffic, whole = trace.take(equalizer.stats()), unsmear.Result.join(results)
    assert traffic.results[-1] is [result for result in results if len(result)][-1]
    assert traffic.totals.model_dump() == pytest.approx(totals_of(whole), rel=tolerance)
    assert traffic.totals.errors / len(whole) == pytest.approx(
        np.mean(whole.symbols != link.symbols[: len(whole)]), abs=0.02
    )
    assert [at for gap in gaps + traffic.gaps for at in range(*gap)] == np.flatnonzero(~whole.locked).tolist()


def test_a_preamble_is_no_gap():
    random = np.random.default_rng(0)
    preamble, payloads = random.integers(0, 2, 128), random.integers(0, 2, (3, 372))
    bursts = [simulate.link("pam2", symbols=np.r_[preamble, payload], snr_db=20).samples for payload in payloads]
    samples = np.hstack([bursts, random.normal(0, 0.1, (3, 1500))])
    equalizer = unsmear.Equalizer(constellation="pam2", frame={"preamble": preamble, "length": 500})
    trace = Trace(equalizer.config, 0)
    for chunk in samples.reshape(-1, 50):
        trace.record(chunk, equalizer.process(chunk))
    traffic = trace.take(equalizer.stats())
    assert (equalizer.stats().symbols, traffic.totals.unlocked, traffic.gaps) == (1500, 0, [])
    assert traffic.totals.errors < 0.01


def test_a_trace_stays_small_and_stops_when_nobody_watches(monkeypatch):
    monkeypatch.setattr("unsmear_service.trace.DETAIL_SHARE", np.inf)
    equalizer = unsmear.Equalizer(constellation="pam2")
    trace, stats = Trace(equalizer.config, 0), equalizer.stats()
    outputs = {"locked": np.arange(10) % 2 > 0, "symbols": np.zeros(10, int), "posteriors": np.full((10, 2), 0.5)}
    flicker = (unsmear.Result(start, 10, equalizer.constellation, **outputs) for start in itertools.count(0, 10))
    for size, kept in ((1, MAX_FRAMES), (10**6, 1)):
        for _ in range(1000):
            trace.record(np.empty(size), next(flicker))
        traffic = trace.take(stats)
        assert (len(traffic.samples), len(traffic.results), traffic.gaps) == (kept, MAX_FRAMES, None)
    trace.watched_until = 0
    trace.record(np.empty(5), next(flicker))
    assert trace.take(stats).samples == []


def test_the_list_is_searched_in_any_case_and_script(server, sessions):
    def found(**query):
        return [row["session"]["name"] for row in HTTP.get(f"{server.url}/page/sessions", params=query).json()["rows"]]

    for name, labels in (("Straße 100%", {"site": "a=b"}), ("ÉCHO [x]", {"Ort": "Köln", "site": ""}), (None, {})):
        last = sessions.create(constellation="pam2", name=name, labels=labels)
    assert found() == found(page=9) == [None, "ÉCHO [x]", "Straße 100%"]
    assert found(search="%") == found(search="straße SITE=A") == found(label="site=a=b") == ["Straße 100%"]
    assert found(search="écho") == found(search="[") == found(search="KÖL") == found(label="site=") == ["ÉCHO [x]"]
    assert found(label="site") == ["ÉCHO [x]", "Straße 100%"]
    assert found(search=last.id[:6]) == [None]
    assert found(search=".") == found(search="_") == found(label="SITE") == []
    assert HTTP.get(f"{server.url}/page/sessions?search=%00").json()["code"] == "bad_input"


def test_files_have_their_types_whatever_the_host_says(tmp_path):
    (tmp_path / "mime.types").write_text("text/plain js css svg html")
    program = f"""
import mimetypes
mimetypes.init([{str(tmp_path / "mime.types")!r}])
from fastapi import FastAPI
from fastapi.testclient import TestClient
from unsmear_service import page
for path in ("/", "/static/page/main.js", "/static/page/page.css", "/static/page/icon.svg"):
    print(TestClient(FastAPI(routes=page.router.routes)).get(path).headers["content-type"].partition(";")[0])
"""
    types = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert types == ["text/html", "text/javascript", "text/css", "image/svg+xml"]
