"""Limits, floods and fuzzing, against servers whose memory is capped."""

import hashlib
import json
import random
import resource
import socket as sockets
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import psutil
import pytest

import unsmear
from service_support import HTTP, LINK, LMS, ask, create, ending, eventually, feed, hear, metric, open_stream
from unsmear.protocol import binary, messages
from unsmear_service.local import temporary_server
from unsmear_service.ordered import OrderedEqualizer

SPARE_MEMORY = 2**30
FORGERIES = 40


@pytest.fixture(scope="module")
def capped():
    if not hasattr(resource, "prlimit"):
        pytest.skip("needs Linux, to cap the server's memory")
    with temporary_server() as server:
        cap = psutil.Process(server.process.pid).memory_info().data + SPARE_MEMORY
        resource.prlimit(server.process.pid, resource.RLIMIT_DATA, (cap, cap))
        yield server
        assert "Traceback" not in server.log_path.read_text()


def test_sessions_and_connections_are_limited(start_server):
    server = start_server(max_sessions=2, max_connections=1)
    first, second = create(server), create(server)
    assert HTTP.post(f"{server.url}/v1/sessions", json=LMS).status_code == 429
    with open_stream(first) as socket:
        hear(socket)
        with open_stream(second) as refused:
            assert ending(refused) == ("unavailable", 1013)
    eventually(lambda: metric(server, "unsmear_connections") == 0)
    with open_stream(second) as socket:
        assert hear(socket)["type"] == "ready"
    HTTP.delete(first)
    create(server)


def test_a_huge_model_is_refused(capped):
    huge = {"constellation": "qam256", "model": {"kind": "softmax", "hidden": 256, "optimizer": "newton"}}
    response = HTTP.post(f"{capped.url}/v1/sessions", json=huge)
    assert response.status_code == 422
    assert "too large" in response.json()["message"]


@contextmanager
def deaf_peer(server, url):
    """A socket that completes its handshake and never reads again."""
    with sockets.create_connection(("127.0.0.1", server.port)) as peer:
        peer.sendall(
            f"GET {url.removeprefix(server.url)}/stream HTTP/1.1\r\nHost: localhost\r\nUpgrade: websocket\r\n"
            f"Connection: Upgrade\r\nSec-WebSocket-Key: {'A' * 22}==\r\nSec-WebSocket-Version: 13\r\n\r\n".encode()
        )
        assert b" 101 " in peer.recv(20)
        peer.settimeout(1.5)
        yield peer


def test_a_client_that_never_reads_is_held_back_alone(capped):
    request = binary.encode_request(messages.Request("samples", np.tile(LINK.samples, 4), outputs=("posteriors",)))
    frame, url = b"\x82\xff" + len(request).to_bytes(8) + bytes(4) + request, create(capped)
    with deaf_peer(capped, url) as peer:
        with pytest.raises(TimeoutError):
            for _ in range(200):
                peer.sendall(frame)
        with open_stream(create(capped)) as neighbour:
            hear(neighbour)
            assert feed(neighbour, 0)["type"] == "decisions"
        with open_stream(url) as successor:  # though the older connection is stuck in a send
            assert hear(successor)["seq"] > 0


def test_pings_from_a_client_that_never_reads_do_not_pile_up(capped):
    process, pings = psutil.Process(capped.process.pid), (b"\x89\xfd" + bytes(129)) * 1000
    with deaf_peer(capped, create(capped)) as peer:
        peer.settimeout(60)
        before = process.memory_info().rss
        for _ in range(250):
            peer.sendall(pings)
        assert process.memory_info().rss - before < 15e6  # the pongs come to 32 MB


def test_a_message_of_endless_empty_fragments_is_cut_off(capped):
    with deaf_peer(capped, create(capped)) as peer, pytest.raises(ConnectionError):
        peer.settimeout(60)
        peer.sendall(b"\x02\x80" + bytes(4))
        for _ in range(500):
            peer.sendall((b"\x00\x80" + bytes(4)) * 10_000)


def mutated(data, dice, within):
    data = bytearray(data)
    for _ in range(dice.randint(1, 3)):
        data[dice.randrange(min(within, len(data)))] = dice.choice([0, 1, 2, 255, ord("9"), dice.randrange(256)])
    return bytes(data[: dice.choice([None, None, None, dice.randrange(len(data))])])


@pytest.mark.parametrize("model", ["lms", "auto"])
def test_fuzzed_frames_each_get_one_answer(capped, model):
    dice = random.Random(model)
    raw = binary.encode_request(messages.Request("samples", LINK.samples[:40], LINK.symbols[:40], outputs=("llrs",)))
    text = json.dumps(
        {"type": "samples", "samples": [[1e38, -2], [0, 1e-300], None], "training": [1], "training_start": 10**6}
    )
    seen = set()
    with open_stream(create(capped, model=model)) as socket:
        hear(socket)
        for _ in range(500):
            for frame in (
                mutated(raw, dice, 48),
                mutated(raw, dice, 999),
                mutated(text.encode(), dice, 999).decode("latin-1"),
            ):
                socket.send(frame)
                answer = socket.recv(60)
                seen.add(json.loads(answer).get("code", "decisions") if isinstance(answer, str) else "decisions")
        assert ask(socket, type="flush")["type"] == "decisions"
    assert seen == {"decisions", "bad_frame", "bad_input", "out_of_sequence"}


def test_json_built_to_swell_is_refused(capped):
    with open_stream(create(capped)) as socket:
        hear(socket)
        for samples in (["x" * 2**20] + [0] * 2**20, [[]] * 2**19, [[[0] * 1000] * 2] * 500):
            assert ask(socket, type="samples", samples=samples)["code"] == "bad_frame"


def test_fuzzed_snapshots_are_refused(capped):
    dice, equalizer = random.Random(0), unsmear.Equalizer(**LMS)
    equalizer.process(LINK.samples, LINK.symbols)
    good = equalizer.snapshot()
    for bad in {b"", good + b"\0", *(mutated(good, dice, dice.choice([64, len(good)])) for _ in range(150))} - {good}:
        response = HTTP.post(f"{capped.url}/v1/sessions/import", content=bad)
        assert (response.status_code, response.json()["code"]) == (422, "bad_snapshot")


@pytest.mark.parametrize("model", ["lms", "auto", "lre"])
def test_a_forged_snapshot_is_refused_or_harmless(capped, model):
    """Anyone can recompute a checksum."""
    dice, equalizer = random.Random(model), unsmear.Equalizer(constellation="pam4", model=model)
    equalizer.process(LINK.samples[:5000], LINK.symbols[:5000])
    body, statuses = equalizer.snapshot()[:-32], set()
    for _ in range(FORGERIES):
        forged = mutated(body, dice, dice.choice([2000, len(body)]))
        forged += hashlib.sha256(forged).digest()
        response = HTTP.post(f"{capped.url}/v1/sessions/import", content=forged, params={"fresh": dice.random() < 0.3})
        statuses.add(response.status_code)
        if response.is_success:
            with open_stream(f"{capped.url}/v1/sessions/{response.json()['id']}") as socket:
                hear(socket), feed(socket, 5)
                assert ask(socket, type="flush")["type"] == "decisions"
    assert statuses == {201, 422}


def test_schemathesis_finds_no_fault(capped, tmp_path):
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{capped.url}/openapi.json", "--checks", checks]
    options = ["--seed=1", "--max-examples=15", "--phases=examples,fuzzing", "--suppress-health-check=all"]
    done = subprocess.run([*command, *options], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_frame_in_which_a_search_could_be_long_is_kept_off_the_event_loop():
    stream = OrderedEqualizer(unsmear.Equalizer(**LMS))
    stream.equalizer.process(LINK.samples, LINK.symbols[:3000])
    stream.last_work = 4000, 1e-5
    assert stream.likely_seconds(messages.Request("samples", LINK.samples[:256])) == 1e-5
    assert stream.likely_seconds(messages.Request("samples", LINK.samples[:4000])) == np.inf
