"""What the engine's benchmarks share: a link to run, streaming it, timing and tables."""

import argparse
import platform
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

import unsmear
from unsmear import simulate

ROOT = Path(__file__).resolve().parents[1]
CHUNK = 16384  # symbols
TRAINING = 2000
EDGE = 32  # the last symbols lack their later samples, and are not scored
REPEATS = (3, 30)  # the fewest and the most runs of which the best counts
PATIENCE = 1.5  # seconds, after which the fewest runs will do


class Capture(NamedTuple):
    samples: NDArray[Any]
    symbols: NDArray[Any]  # sent
    labels: NDArray[np.uint16]  # told to the receiver
    points: NDArray[Any]
    sps: float = 1
    settings: Mapping[str, Any] = MappingProxyType({})  # anything else that the equalizer is told

    def first(self, count: int) -> "Capture":
        samples = self.samples[: round(count * self.sps)]
        return self._replace(samples=samples, symbols=self.symbols[:count], labels=self.labels[:count])

    def payload(self, start: int = 0) -> NDArray[np.intp]:
        """The symbols that are scored: those from `start` that have no label."""
        return start + np.flatnonzero(self.labels[start:-EDGE] == unsmear.UNKNOWN)

    def error_rate(self, decided: NDArray[Any], start: int = 0) -> float:
        payload = self.payload(start)
        return float(np.mean(decided[payload] != self.symbols[payload]))

    def chunks(self, size: int = CHUNK, start: int = 0) -> list[tuple[NDArray[Any], NDArray[np.uint16] | None]]:
        """Arguments for `process`."""
        edges = range(start, len(self.symbols), size)
        pieces = [
            (self.samples[round(k * self.sps) : round((k + size) * self.sps)], self.labels[k : k + size]) for k in edges
        ]
        return [(samples, labels if (labels != unsmear.UNKNOWN).any() else None) for samples, labels in pieces]

    def equalizer(self, **settings: Any) -> "unsmear.Equalizer":
        return unsmear.Equalizer(
            constellation=self.points, samples_per_symbol=self.sps, **{**self.settings, **settings}
        )


def captured(link: simulate.Link, training: int = TRAINING) -> Capture:
    """In single precision, as the peers take it."""
    labels = link.symbols.copy()
    labels[training:] = unsmear.UNKNOWN
    samples = link.samples.astype(np.complex64 if np.iscomplexobj(link.samples) else np.float32)
    return Capture(samples, link.symbols, labels, link.constellation.points, link.samples_per_symbol)


def feed(equalizer: "unsmear.Equalizer", chunks: Iterable[Any], output: str = "symbols") -> Iterator[NDArray[Any]]:
    """Each chunk's decisions. `output` is read too, since outputs are computed on first use."""
    for samples, labels in chunks:
        result = equalizer.process(samples, labels)
        getattr(result, output)
        yield result.symbols


def cpu_seconds(work: Callable[[], Any]) -> float:
    started = time.process_time()
    work()
    return time.process_time() - started


def repeated(measure: Callable[[], Any]) -> list[Any]:
    """Several measurements, to take the best of."""
    deadline, results = time.monotonic() + PATIENCE, []
    while len(results) < REPEATS[time.monotonic() < deadline]:
        results.append(measure())
    return results


class Run(NamedTuple):
    decided: NDArray[Any]
    start_seconds: float  # of CPU, up to `settled`
    steady_seconds: float  # from there on
    model: str


def run_ours(capture: Capture, output: str = "symbols", settled: int = CHUNK, **settings: Any) -> Run:
    """The best of several runs, each from a new equalizer."""
    parts = capture.first(settled).chunks(), capture.chunks(start=settled)

    def once() -> Run:
        equalizer, decided = capture.equalizer(**settings), []
        seconds = [cpu_seconds(lambda part=part: decided.extend(feed(equalizer, part, output))) for part in parts]
        model = equalizer.stats().model
        return Run(np.concatenate([*decided, equalizer.flush().symbols]), *seconds, model)

    decided, starts, steadies, models = zip(*repeated(once), strict=True)
    return Run(decided[0], min(starts), min(steadies), models[0])


def chosen(names: Iterable[str], description: str | None) -> list[str]:
    """The names that contain one of the command's arguments, or all if it has none."""
    names = list(names)
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("jobs", nargs="*", help=f"any part of: {', '.join(names)}")
    words = parser.parse_args().jobs
    for word in words:
        if not any(word in name for name in names):
            parser.error(f"no job's name contains {word!r}: {', '.join(names)}")
    return [name for name in names if not words or any(word in name for word in words)]


def prepare() -> None:
    """Load the kernels, keep BLAS to one core, and say what the machine is."""
    unsmear.warm_up()
    threadpool_limits(1)
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    processor = next((line.split(": ")[1] for line in lines if line.startswith("model name")), platform.machine())
    print(f"{processor}, Python {platform.python_version()}, NumPy {np.__version__}")


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_heading(*cells: str) -> None:
    print()
    print_row(*cells)
    print("|---" * len(cells) + "|")
