"""The service beside a bare FastAPI endpoint that moves the same bytes, in the same run, with checkpoints on.

    python benchmarks/service_speed.py [throughput] [latency] [neighbours] [cores] [json]

Both are reached through the same socket code, the blocking client's, except where a line says otherwise.
"""

import argparse
import multiprocessing
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import orjson
from websockets.sync.client import connect as threaded_connect

import unsmear
import unsmear_client
from unsmear import simulate
from unsmear.protocol import binary, messages, text
from unsmear.protocol.outputs import bytes_per_symbol
from unsmear_client.blocking_socket import BlockingSocket
from unsmear_client.core import DEFAULT_OUTPUTS
from unsmear_service.local import temporary_server

LARGE, SMALL, TRAINING = 16384, 256, 8192
LARGE_CHUNKS = 128
ROUNDS = 7  # the contestants take turns, and each one's best round counts
WINDOW = 32
HEADER = binary.REQUEST_HEADER.size


@cache
def signal(constellation: str) -> tuple[Any, Any]:
    link = simulate.link(constellation, LARGE * LARGE_CHUNKS, taps=(1, 0.35, -0.1), snr_db=24)
    return link.samples.astype(np.complex64 if link.samples.dtype.kind == "c" else np.float32), link.symbols


def trained(equalizer: Any) -> Any:
    """Fed the whole signal once, so that it is in its steady state when the signal is repeated."""
    samples, symbols = signal(equalizer.config.constellation)
    equalizer.process(samples, symbols[:TRAINING])
    assert equalizer.stats().locked
    return equalizer


def remote(url: str, constellation: str, model: str) -> Any:
    return unsmear_client.connect(url, constellation=constellation, model=model, temporary=True)


def answer_bytes(constellation: str, symbols: int) -> int:
    return HEADER + symbols * bytes_per_symbol(DEFAULT_OUTPUTS, unsmear.Constellation(constellation))


def in_library(equalizer: Any, chunks: Any) -> None:
    for chunk in chunks:
        result = equalizer.process(chunk)
        for output in DEFAULT_OUTPUTS:
            getattr(result, output)


def seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def best(*contestants: Callable[[], object]) -> list[float]:
    return list(np.min([[seconds(work) for work in contestants] for _ in range(ROUNDS)], axis=0))


@contextmanager
def opened(url: str) -> Iterator[BlockingSocket]:
    with closing(BlockingSocket(url.replace("http", "ws", 1))) as socket:
        socket.handshake({})
        yield socket


def exchange(socket: BlockingSocket, frame: str | bytes) -> Any:
    socket.send(frame)
    return socket.receive()


def pipelined(socket: BlockingSocket, frame: bytes, count: int) -> None:
    waiting = 0
    for _ in range(count):
        socket.send(frame)
        waiting += 1
        while waiting and socket.receive(wait=waiting >= WINDOW) is not None:
            waiting -= 1
    for _ in range(waiting):
        socket.receive()


def throughput(url: str, bare_url: str) -> None:
    print(f"Frames of {LARGE} symbols, pipelined, default outputs, in Msym/s (target: 80% of allowed)")
    for constellation in ("pam4", "qam16"):
        for model in ("lms", "auto"):
            compare_rates(url, bare_url, constellation, model)


def compare_rates(url: str, bare_url: str, constellation: str, model: str) -> None:
    chunks = signal(constellation)[0].reshape(-1, LARGE)
    local = trained(unsmear.Equalizer(constellation=constellation, model=model))
    with (
        remote(url, constellation, model) as served,
        opened(f"{bare_url}/{answer_bytes(constellation, LARGE)}") as bare,
    ):
        trained(served)
        engine, transport, service = best(
            lambda: in_library(local, chunks),
            lambda: pipelined(bare, bytes(HEADER + chunks[0].nbytes), len(chunks)),
            lambda: [len(result.symbols) for result in served.stream(chunks)],
        )
    millions = chunks.size / 1e6
    print(
        f"  {constellation:6} {model:5} engine {millions / engine:6.2f}  bare {millions / transport:6.2f}  "
        f"allowed {millions / (engine + transport):6.2f}  service {millions / service:6.2f}  "
        f"{(engine + transport) / service:.0%}"
    )


def round_trips(call: Callable[[Any], object], chunks: Any, pause: float = 0) -> list[float]:
    times = []
    for chunk in chunks:
        began = time.perf_counter()
        call(chunk)
        times.append(time.perf_counter() - began)
        if pause:
            time.sleep(pause)
    return times


def latency(url: str, bare_url: str) -> None:
    print(f"Median round trip of {SMALL} pam4 symbols with lms, in µs (target: 2× bare)")
    rounds = signal("pam4")[0].reshape(8, -1, SMALL)
    local = trained(unsmear.Equalizer(constellation="pam4", model="lms"))
    frame = binary.encode_request(messages.Request("samples", rounds[0, 0], outputs=DEFAULT_OUTPUTS))
    bare_url = f"{bare_url}/{answer_bytes('pam4', SMALL)}"
    with (
        remote(url, "pam4", "lms") as served,
        opened(bare_url) as bare,
        threaded_connect(bare_url.replace("http", "ws", 1), proxy=None) as threaded,
    ):
        calls = {
            "bare": lambda _: exchange(bare, frame),
            "bare, with the threaded client of websockets": lambda _: (threaded.send(frame), threaded.recv()),
            "service, with the Python client": trained(served).process,
            "engine alone": lambda chunk: in_library(local, [chunk]),
        }
        times = [[np.median(round_trips(call, chunks)) for call in calls.values()] for chunks in rounds]
    medians = 1e6 * np.median(times, axis=0)
    for name, median in zip(calls, medians, strict=True):
        print(f"  {name:46} {median:5.0f}  {median / medians[0]:.2f}×")


def flood(url: str, started: Any) -> None:
    with remote(url, "qam16", "auto") as served:
        trained(served)
        started.set()
        while True:
            for _ in served.stream(signal("qam16")[0].reshape(-1, 16 * LARGE)):
                pass


def choose_models(url: str, started: Any) -> None:
    samples, symbols = signal("qam16")
    with remote(url, "qam16", "auto") as served:
        while True:
            served.process(samples[:LARGE], symbols[:LARGE])
            served.reset()
            started.set()


def neighbours(url: str, _: str) -> None:
    print(f"Round trip of {SMALL} symbols with lms, one every 2 ms, beside a neighbour, in ms (target: p99 10)")
    context = multiprocessing.get_context("spawn")
    for name, work in {"floods large frames": flood, "keeps choosing a model": choose_models}.items():
        started = context.Event()
        neighbour = context.Process(target=work, args=(url, started), daemon=True)
        neighbour.start()
        with remote(url, "pam4", "lms") as served:
            assert started.wait(120)
            times = round_trips(trained(served).process, signal("pam4")[0].reshape(-1, SMALL)[:2000], pause=0.002)
        assert neighbour.is_alive()
        neighbour.kill()
        neighbour.join()
        median, p99, worst = 1e3 * np.percentile(times, [50, 99, 100])
        print(f"  {name:24} median {median:.2f}  p99 {p99:.2f}  worst {worst:.2f}")


def cores(url: str, _: str) -> None:
    print("Two busy sessions against one, qam16 (target: 1.7× in the library)")
    for model in ("lms", "auto"):
        compare_pairs(url, model)


def compare_pairs(url: str, model: str) -> None:
    chunks = signal("qam16")[0].reshape(-1, LARGE)
    local = [trained(unsmear.Equalizer(constellation="qam16", model=model)) for _ in range(2)]
    with remote(url, "qam16", model) as first, remote(url, "qam16", model) as second, ThreadPoolExecutor(2) as threads:
        served = [trained(first), trained(second)]
        one, two, one_served, two_served = best(
            lambda: in_library(local[0], chunks),
            lambda: list(threads.map(in_library, local, [chunks] * 2)),
            lambda: sum(map(len, first.stream(chunks))),
            lambda: list(threads.map(lambda equalizer: sum(map(len, equalizer.stream(chunks))), served)),
        )
    served_gain = 2 * one_served / two_served
    print(f"  {model:5} library {2 * one / two:.2f}×  service, sharing cores with clients {served_gain:.2f}×")


def json_cost(url: str, bare_url: str) -> None:
    print("JSON frames with lms, in µs a frame (target: 1.5× orjson)")
    for constellation in ("pam4", "qam16"):
        for size in (SMALL, 4096):
            compare_json(url, bare_url, constellation, size)


def compare_json(url: str, bare_url: str, constellation: str, size: int) -> None:
    """orjson parses the request and writes the answer's arrays. The codec also checks and converts them."""
    chunks = signal(constellation)[0][: 2**17].reshape(-1, size)
    plain = chunks.view(np.float32).reshape(len(chunks), size, 2) if chunks.dtype.kind == "c" else chunks
    texts = [
        orjson.dumps({"type": "samples", "samples": chunk}, option=orjson.OPT_SERIALIZE_NUMPY).decode()
        for chunk in plain
    ]
    local = trained(unsmear.Equalizer(constellation=constellation, model="lms"))
    result = local.process(chunks[0])
    arrays = {output: getattr(result, output) for output in text.DEFAULT_OUTPUTS}
    answer = messages.Decisions(1, 0, 0, 0, len(result), [], arrays)

    def with_orjson() -> None:
        for frame in texts:
            orjson.loads(frame)
            orjson.dumps(arrays, option=orjson.OPT_SERIALIZE_NUMPY)

    def with_codec() -> None:
        for frame in texts:
            text.decode_request(frame)
            text.encode_decisions(answer)

    with remote(url, constellation, "lms") as served:
        trained(served)
        with (
            opened(f"{url}/v1/sessions/{served.session_id}/stream") as socket,
            opened(f"{bare_url}/text/{len(text.encode_decisions(answer))}") as bare,
        ):
            socket.receive()
            times = best(
                with_orjson,
                with_codec,
                lambda: in_library(local, chunks),
                lambda: [len(exchange(bare, frame)) for frame in texts],
                lambda: [len(exchange(socket, frame)) for frame in texts],
            )
    yardstick, codec, engine, transport, service = 1e6 * np.array(times) / len(texts)
    print(
        f"  {constellation:6} {size:5}  orjson {yardstick:5.0f}  codec {codec:5.0f}  {codec / yardstick:.2f}×   "
        f"round trip {service:5.0f}, {service / (yardstick + engine + transport):.2f}× orjson, engine and bare together"
    )


JOBS = {"throughput": throughput, "latency": latency, "neighbours": neighbours, "cores": cores, "json": json_cost}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("jobs", nargs="*", help=f"from {', '.join(JOBS)}; default: all")
    jobs = [JOBS[name] for name in parser.parse_args().jobs or JOBS]
    command = [sys.executable, str(Path(__file__).with_name("service_bare.py"))]
    with temporary_server() as server, subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as bare:
        try:
            bare_url = bare.stdout.readline().strip()
            for job in jobs:
                job(server.url, bare_url)
        finally:
            bare.terminate()


if __name__ == "__main__":
    main()
