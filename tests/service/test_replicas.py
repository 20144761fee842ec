"""Two replicas on real PostgreSQL behind real nginx, and short runs of random faults."""

import asyncio
import shutil
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import numpy as np
import pytest
import service_cluster
import service_faults
import sqlalchemy as sql
from websockets.exceptions import ConnectionClosed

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


@pytest.fixture(scope="module")
def cluster():
    if not (service_cluster.NGINX and service_cluster.PG_CTL):
        pytest.skip("needs nginx and the PostgreSQL server programs")
    with service_cluster.replicated() as running:
        yield running


def on_each(cluster, url):
    return [url.replace(cluster.url, server.url) for server in cluster.servers]


def test_a_session_moves_to_the_replica_with_the_newest_connection(cluster):
    first, second = on_each(cluster, create(cluster))
    with open_stream(first) as older:
        hear(older), feed(older, 0), ask(older, type="checkpoint")
        with open_stream(second) as newer:
            assert hear(newer)["position"] == 1000
            # Unless it has noticed already, the older owner applies these, and then the fence refuses to store them.
            with suppress(ConnectionClosed):
                older.send('{"type": "samples", "samples": [1, 2, 3]}')
                older.send('{"type": "checkpoint"}')
            assert ending(older) == ("superseded", 4409)
    with open_stream(first) as socket:
        assert hear(socket)["position"] == 1000


@pytest.mark.parametrize(
    ("call", "expected"), [(("DELETE", ""), ("not_found", 4404)), (("POST", "/reset"), ("superseded", 4409))]
)
def test_delete_and_reset_reach_a_session_that_is_live_elsewhere(cluster, call, expected):
    first, second = on_each(cluster, create(cluster))
    with open_stream(first) as socket:
        hear(socket)
        assert HTTP.request(call[0], second + call[1]).is_success
        assert ending(socket) == expected


def test_names_labels_and_pages_work_on_postgresql(cluster):
    urls = [create(cluster, name=f"é{number}", labels={"bench": "b'1"}, expire_after=3 * 10**8) for number in range(3)]
    assert HTTP.post(f"{cluster.url}/v1/sessions", json=LMS | {"name": "é0"}).status_code == 409
    query = {"label": "bench=b'1", "limit": 2}
    query["after"] = HTTP.get(f"{cluster.url}/v1/sessions", params=query).json()["next"]
    assert [s["id"] for s in HTTP.get(f"{cluster.url}/v1/sessions", params=query).json()["sessions"]] == [urls[2][-32:]]
    with open_stream(urls[0], origin=cluster.url) as socket:
        assert hear(socket)["type"] == "ready"


def test_a_database_outage_is_reported_and_outlived(cluster):
    url = create(cluster)
    with open_stream(url) as socket:
        hear(socket)
        cluster.database.stop()
        try:
            feed(socket, 0)
            assert ask(socket, type="flush")["durable"] == 0
            assert HTTP.get(f"{cluster.url}/readyz").status_code == 503
            assert HTTP.get(url).json()["code"] == "unavailable"
            with open_stream(url) as refused:
                assert ending(refused) == ("unavailable", 1013)
        finally:
            cluster.database.start()
        eventually(lambda: ask(socket, type="samples")["durable"] >= 2)


def test_a_read_only_database_is_not_ready(cluster):
    def set_read_only(value):
        with engine.connect() as admin:
            admin.execute(sql.text(f"ALTER SYSTEM SET default_transaction_read_only = {value}"))
            admin.execute(sql.text("SELECT pg_reload_conf()"))

    url = cluster.database.url.replace("postgresql:", "postgresql+psycopg:")
    engine, ready = (
        sql.create_engine(url, isolation_level="AUTOCOMMIT", poolclass=sql.NullPool),
        f"{cluster.url}/readyz",
    )
    set_read_only("on")
    try:
        eventually(lambda: "read-only" in HTTP.get(ready).json().get("message", ""), 10)
    finally:
        set_read_only("off")
    eventually(lambda: all(HTTP.get(f"{server.url}/readyz").is_success for server in cluster.servers))


def test_the_longest_name_and_labels_pass_the_proxy(cluster):
    wide = "\N{SATELLITE ANTENNA}"
    details = {"name": wide * 128, "labels": {chr(ord(wide) + number) * 64: wide * 256 for number in range(32)}}
    with unsmear_client.Sessions(cluster.url) as sessions:
        session = sessions.restore(unsmear.Equalizer(**LMS).snapshot(), **details)
        assert session.labels == details["labels"]
        assert [found.id for found in sessions.list(**details)] == [session.id]


def session_on(server, cluster):
    """The id of a new session that the proxy's hash sends to this replica."""
    while True:
        url, before = create(cluster), metric(server, "unsmear_requests_total")
        with open_stream(url) as socket:
            hear(socket), ask(socket, type="samples")
        if metric(server, "unsmear_requests_total") > before:
            return url[-32:]


def test_clients_leave_a_frozen_replica_and_its_thaw_disturbs_nothing(cluster):
    frozen = cluster.servers[0]
    streamed, awaited, reset = (session_on(frozen, cluster) for _ in range(3))
    chunks = [(LINK.samples[:2000], LINK.symbols[:2000]), *LINK.samples[2000:].reshape(-1, 1000)]
    library = unsmear.Equalizer(**LMS)
    expected = [library.process(*chunks[0]), *map(library.process, chunks[1:])]

    def slowly(chunks):  # it never fills the window, and its frames keep the proxy from timing out
        for chunk in chunks:
            yield chunk
            time.sleep(0.5)

    def stream(remote):
        results = remote.stream(slowly(chunks[1:-1]))
        first, recovered = next(results), time.monotonic()
        return [first, *results], recovered

    def reset_and_go_on():
        assert HTTP.post(f"{cluster.url}/v1/sessions/{reset}/reset").is_success
        on_the_other = sockets.enter_context(open_stream(f"{cluster.servers[1].url}/v1/sessions/{reset}"))
        hear(on_the_other), feed(on_the_other, 0)
        return on_the_other

    async def scenario(threads, blocking):
        async with unsmear_client.connect_async(cluster.url, session_id=awaited) as remote:
            assert_same(await remote.process(*chunks[0]), expected[0])
            assert_same(blocking.process(*chunks[0]), expected[0])
            frozen.process.send_signal(signal.SIGSTOP)
            try:
                began = time.monotonic()
                streaming, resetting = threads.submit(stream, blocking), threads.submit(reset_and_go_on)
                created = [threads.submit(create, cluster) for _ in range(6)]
                assert_same(await remote.process(chunks[1]), expected[1])
                assert time.monotonic() - began < 15
                results, recovered = await asyncio.wrap_future(streaming)
                assert recovered - began < 15
                assert len({url.result() for url in created}) == 6
                socket = resetting.result()
            finally:
                frozen.process.send_signal(signal.SIGCONT)
            eventually(lambda: metric(frozen, "unsmear_connections") == 0)
            time.sleep(1)  # for the requests that the proxy had sent it before it turned to the other
            assert ask(socket, type="checkpoint")["durable"] == 1
            assert_same(await remote.process(chunks[2]), expected[2])
            assert_same(
                unsmear.Result.join([*results, blocking.process(chunks[-1])]), unsmear.Result.join(expected[1:])
            )

    with ThreadPoolExecutor(8) as threads, ExitStack() as sockets:
        blocking = sockets.enter_context(unsmear_client.connect(cluster.url, session_id=streamed))
        asyncio.run(scenario(threads, blocking))


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl, to make a certificate")
def test_both_clients_stream_through_tls_at_the_proxy(cluster, tmp_path, monkeypatch):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    make = [
        "openssl",
        "req",
        "-x509",
        "-newkey",
        "ed25519",
        "-nodes",
        "-subj",
        "/CN=test",
        "-addext",
        "subjectAltName=IP:127.0.0.1",
    ]
    subprocess.run([*make, "-keyout", key, "-out", certificate], check=True, capture_output=True)
    tls = f"ssl; ssl_certificate {certificate}; ssl_certificate_key {key}"
    samples, expected = np.tile(LINK.samples, 20), unsmear.Equalizer(**LMS)
    expected = expected.process(samples, LINK.symbols[:2000])

    async def with_asyncio(url):
        async with unsmear_client.connect_async(url, **LMS) as remote:
            return await remote.process(samples, LINK.symbols[:2000])

    with service_cluster.nginx([server.port for server in cluster.servers], tls) as port:
        url = f"https://127.0.0.1:{port}"
        with pytest.raises(unsmear_client.Unavailable, match="CERTIFICATE_VERIFY_FAILED"):
            unsmear_client.connect(url, **LMS)
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        with unsmear_client.connect(url, **LMS) as remote:
            assert_same(remote.process(samples, LINK.symbols[:2000]), expected)
        assert_same(asyncio.run(with_asyncio(url)), expected)


def test_faults_on_two_replicas_change_no_result(cluster):
    report = service_faults.run(cluster, streams=4, faults=5, seed=1, calm_seconds=1)
    assert report["resumes"] >= 4
    assert report["fewest"] > 0


def test_faults_on_sqlite_change_no_result():
    with service_cluster.single(checkpoint_seconds=0.1) as single:
        report = service_faults.run(single, streams=4, faults=6, seed=2, calm_seconds=1)
    assert report["resumes"] >= 4
    assert report["fewest"] > 0
