"""Raw results, and the outputs that are computed from them on first use."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from unsmear._kernels.job import SHARPNESS, SOFT, Outputs
from unsmear._kernels.posteriors import fill_equalized, fill_llrs, fill_posteriors
from unsmear._kernels.scratch import scratch
from unsmear._kernels.sizes import Floats, Labels, padded
from unsmear._receiver.alphabet import alphabet_of
from unsmear.constellation import Constellation
from unsmear.errors import InputError


class Segment(NamedTuple):
    """Symbols decided by one receiver or, with no `outputs`, by none."""

    count: int  # type: ignore[assignment]
    outputs: Outputs | None = None
    resolved: bool = False
    filtered: bool = True  # whether the soft values are a filter's output

    @classmethod
    def of(cls, symbols: Labels, values: Floats, resolved: bool, filtered: bool) -> "Segment":
        """From a copy of unpadded outputs."""
        rows = np.zeros((len(values), padded(len(symbols))), np.float32)
        rows[:, : len(symbols)] = values
        return cls(len(symbols), Outputs(symbols.copy(), rows), resolved, filtered)

    def unpadded(self, start: int = 0) -> Outputs | None:
        kept = slice(start, self.count)
        return self.outputs and Outputs(self.outputs.symbols[kept], self.outputs.values[:, kept])


def split(segments: list[Segment], count: int) -> tuple[list[Segment], list[Segment]]:
    """After that many symbols."""
    for at, segment in enumerate(segments):
        if not count:
            return segments[:at], segments[at:]
        if segment.count > count:
            outputs = segment.unpadded(count)
            rest = Segment.of(*outputs, *segment[2:]) if outputs else Segment(segment.count - count)
            return [*segments[:at], segment._replace(count=count)], [rest, *segments[at + 1 :]]
        count -= segment.count
    return segments, []


class Segments:
    def __init__(self, constellation: Constellation, segments: list[Segment], count: int) -> None:
        self._constellation, self._segments, self._count = constellation, segments, count
        self._posteriors: NDArray[np.float32] | None = None

    def compute(self, output: str) -> NDArray[Any]:
        constellation = self._constellation
        if output == "llrs":
            return llrs(self.compute("posteriors"), constellation)
        if output == "posteriors":
            if self._posteriors is None:
                self._posteriors = self._joined(np.float32, self._fill_posteriors, len(constellation))
            return self._posteriors
        if output == "equalized":
            return self._joined(np.complex64 if constellation.points.dtype.kind == "c" else np.float32, self._fill_soft)
        if output == "symbols":
            return self._joined(np.uint16, self._fill_symbols)
        return self._joined(np.bool_, self._fill_locked if output == "locked" else self._fill_resolved)

    def _joined(self, dtype: Any, fill: Any, *columns: int) -> NDArray[Any]:
        joined, at = np.empty((self._count, *columns), dtype), 0
        for segment in self._segments:
            fill(segment, joined[at : at + segment.count])
            at += segment.count
        return joined

    def _fill_symbols(self, segment: Segment, out: NDArray[Any]) -> None:
        out[:] = segment.outputs.symbols[: len(out)] if segment.outputs else 0

    def _fill_locked(self, segment: Segment, out: NDArray[Any]) -> None:
        out[:] = segment.outputs.values[SHARPNESS, : len(out)] > 0 if segment.outputs else False

    def _fill_resolved(self, segment: Segment, out: NDArray[Any]) -> None:
        out[:] = segment.resolved

    def _fill_posteriors(self, segment: Segment, out: NDArray[Any]) -> NDArray[Any]:
        """Returns the posterior means."""
        means = np.empty((2, padded(len(out))), np.float32)
        if segment.outputs:
            fill_posteriors(segment.outputs.values, alphabet_of(self._constellation).base, out, means, scratch())
        else:
            out[:] = 1 / len(self._constellation)
        return means

    def _fill_soft(self, segment: Segment, out: NDArray[Any]) -> None:
        constellation, count = self._constellation, len(out)
        if segment.outputs is None:
            rows, first = np.zeros((2, count), np.float32), 0
        elif segment.filtered:
            rows, first = segment.outputs.values, SOFT
        else:
            rows, first = self._fill_posteriors(segment, np.empty((count, len(constellation)), np.float32)), 0
        parts = np.ndarray((count, out.itemsize // 4), np.float32, out)
        fill_equalized(rows, first, constellation.scale, constellation.centre, parts)


class Stacked(NamedTuple):
    """Several streams' outputs, with their axis after time."""

    streams: list[Segments]

    def compute(self, output: str) -> NDArray[Any]:
        return np.stack([stream.compute(output) for stream in self.streams], axis=1)


def llrs(posteriors: ArrayLike, constellation: Constellation) -> NDArray[np.float32]:
    """(n, bits) ln(P(bit=1) / P(bit=0)) for (n, M) posteriors, most significant bit first, within about ±76."""
    posteriors = np.require(posteriors, np.float32, ["C", "W", "A"])
    if posteriors.ndim == 3:  # with a streams axis
        flat = llrs(posteriors.reshape(-1, posteriors.shape[2]), constellation)
        return flat.reshape(*posteriors.shape[:2], flat.shape[1])
    if posteriors.ndim != 2 or posteriors.shape[1] != len(constellation):
        raise InputError(f"posteriors must have shape (n, {len(constellation)}), not {posteriors.shape}")
    out = np.empty((len(posteriors), constellation.bits_per_symbol), np.float32)
    fill_llrs(posteriors, alphabet_of(constellation).base, out, scratch())
    return out
