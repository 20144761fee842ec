"""How much watching slows a stream that runs flat out.

python benchmarks/page_watching.py [--rounds 50]

Two like sessions take turns for a second each, since a stream stays traced for a while after its last view. The
watcher of one asks for views as the page does, and draws nothing.
"""

import argparse
import itertools
import time
from functools import partial
from multiprocessing import Event, Process, synchronize

import httpx
import numpy as np
import psutil

import unsmear_client
from unsmear import simulate
from unsmear_service.local import LocalServer, temporary_server

POLL_SECONDS = 0.5
LEAD_IN_SECONDS = 0.2  # not timed: after a pause, a trace first spends the time that it has saved up
LINK = simulate.link("qam16", 2**18, taps=(1, 0.4j, -0.15), snr_db=24)


def watch(url: str, watching: synchronize.Event) -> None:
    with httpx.Client(trust_env=False, verify=False) as http:  # no TLS, so load no certificates
        while watching.wait():
            http.get(url).raise_for_status()
            time.sleep(POLL_SECONDS)


def second(server: LocalServer, equalizer: unsmear_client.RemoteEqualizer, size: int) -> tuple[float, float]:
    """Wall-clock and server CPU seconds for each symbol."""
    process, chunks = psutil.Process(server.process.pid), LINK.samples.astype(np.complex64).reshape(-1, size)
    cycle = itertools.cycle(chunks)

    def stream_for(seconds: float) -> int:
        end = time.perf_counter() + seconds
        return sum(map(len, equalizer.stream(itertools.takewhile(lambda _: time.perf_counter() < end, cycle))))

    stream_for(LEAD_IN_SECONDS)
    began, cpu = time.perf_counter(), sum(process.cpu_times()[:2])
    symbols = stream_for(1)
    return (time.perf_counter() - began) / symbols, (sum(process.cpu_times()[:2]) - cpu) / symbols


def compare(server: LocalServer, size: int, outputs: list[str], rounds: int) -> None:
    connect = partial(unsmear_client.connect, server.url, constellation="qam16", outputs=outputs, temporary=True)
    with connect() as unwatched, connect() as watched:
        for equalizer in (unwatched, watched):
            equalizer.process(LINK.samples, LINK.symbols[:2000])
        ratios, watching = [], Event()
        watcher = Process(target=watch, args=(f"{server.url}/page/sessions/{watched.session_id}", watching))
        watcher.start()
        for _ in range(rounds):
            alone = second(server, unwatched, size)
            watching.set()
            ratios.append(np.divide(second(server, watched, size), alone))
            watching.clear()
        watcher.terminate()
    means, errors = np.expm1(np.log(ratios).mean(axis=0)), np.log(ratios).std(axis=0, ddof=1) / rounds**0.5
    cells = [f"{mean:+.1%} ± {error:.1%}" for mean, error in zip(means, errors, strict=True)]
    print(f"| {size:,} | {', '.join(outputs)} |", " | ".join(cells), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rounds", type=int, default=50)
    rounds = parser.parse_args().rounds
    print("| Symbols a frame | Outputs | Time a symbol | Server CPU a symbol |\n|---|---|---|---|")
    with temporary_server() as server:
        for size, outputs in itertools.product((256, 16384), (["symbols", "posteriors", "locked"], ["symbols"])):
            compare(server, size, outputs, rounds)


if __name__ == "__main__":
    main()
