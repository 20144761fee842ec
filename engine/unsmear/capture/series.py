"""A run of numbers that is read on demand, whatever file it is in."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

PIECE = 2**18  # values read at once
MAX_COLUMNS = 1024  # a wider matrix is an image or a batch, not a list of channels
# Gaps may add up to the larger of these. Beyond that, the stretches are separate captures.
LONGEST_GAPS = 2**20  # values
LONGEST_GAPS_SHARE = 10  # times the values that were recorded

Scope = tuple[str, ...]  # the structs or groups that hold something, outermost first


@dataclass(frozen=True)
class Series:
    """A column, channel or vector. A value that is not finite is a missing sample.

    >>> series = Series.of("volts", np.arange(5.0))
    >>> series.read(3, 9).tolist(), [len(piece) for piece in series.pieces(size=2)]
    ([3.0, 4.0], [2, 2, 1])
    """

    name: str
    length: int
    fetch: Callable[[int, int], NDArray[Any]]  # start < stop, both in range
    unit: str = ""
    scope: Scope = ()
    is_axis: bool = False  # times or row numbers
    sample_rate: float | None = None  # in hertz
    samples_per_symbol: float | None = None

    @staticmethod
    def of(name: str, values: NDArray[Any], **fields: Any) -> "Series":
        """From (n,) values in memory."""
        return Series(name, len(values), lambda start, stop: values[start:stop], **fields)

    def read(self, start: int, stop: int) -> NDArray[Any]:
        """(n,) the part of [start, stop) that exists."""
        start, stop = max(start, 0), min(stop, self.length)
        return self.fetch(start, stop) if start < stop else np.empty(0)

    def pieces(self, start: int = 0, size: int = PIECE) -> Iterator[NDArray[Any]]:
        """All the values from `start` on, `size` at a time."""
        return (self.read(at, at + size) for at in range(start, self.length, size))

    def part(self, start: int, stop: int) -> "Series":
        """Values `start` to `stop`, as a series."""
        length = max(0, min(stop, self.length) - start)
        return replace(self, length=length, fetch=lambda first, last: self.fetch(start + first, start + last))


def matrix_series(
    name: str, shape: Sequence[int], index: Callable[[tuple[Any, ...]], NDArray[Any]], scope: Scope = ()
) -> list[Series]:
    """A vector, or each channel of a matrix, whose longer side is time. `index` subscripts the array.

    >>> matrix = np.zeros((2, 100))
    >>> [(series.name, series.length) for series in matrix_series("y", matrix.shape, matrix.__getitem__)]
    [('y:1', 100), ('y:2', 100)]
    """
    long_axes = sorted((axis for axis, size in enumerate(shape) if size != 1), key=lambda axis: -shape[axis])
    if 0 in shape or len(long_axes) not in (1, 2):
        return []
    time, channels = long_axes[0], shape[long_axes[1]] if long_axes[1:] else 1

    def channel(number: int) -> Series:
        def fetch(start: int, stop: int) -> NDArray[Any]:
            places = (slice(start, stop) if axis == time else number % size for axis, size in enumerate(shape))
            return index(tuple(places))

        return Series(f"{name}:{number + 1}" if channels > 1 else name, shape[time], fetch, scope=scope)

    return [channel(number) for number in range(channels)] if channels <= MAX_COLUMNS else []


def as_i_and_q(name: str, i: Series, q: Series) -> Series:
    """One complex series from two real ones.

    >>> as_i_and_q("y", Series.of("I", np.ones(2)), Series.of("Q", np.array([2, np.nan]))).read(0, 1).tolist()
    [(1+2j)]
    """

    def fetch(start: int, stop: int) -> NDArray[Any]:
        real, imaginary = i.fetch(start, stop), q.fetch(start, stop)
        values = real.astype(np.result_type(real, imaginary, np.complex64))
        values.imag = imaginary
        return values

    return replace(i, name=name, fetch=fetch)


def side_by_side(channels: Sequence[Series]) -> Series:
    """One series of (n, channels) values, as long as the shortest. A lone channel stays as it is.

    >>> side_by_side([Series.of("X", np.zeros(3)), Series.of("Y", np.ones(2))]).read(0, 9).tolist()
    [[0.0, 1.0], [0.0, 1.0]]
    """

    def fetch(start: int, stop: int) -> NDArray[Any]:
        return np.stack([channel.fetch(start, stop) for channel in channels], axis=1)

    name, length = ", ".join(each.name for each in channels), min(each.length for each in channels)
    return replace(channels[0], name=name, length=length, fetch=fetch) if len(channels) > 1 else channels[0]


class Stretch(NamedTuple):
    """Values that were recorded without a break."""

    start: int  # among the recorded values; it lasts until the next stretch starts
    place: int | None  # of its first value in the signal; None if an unknown time has passed


def spread_out(recorded: Series, stretches: Sequence[Stretch]) -> list[Series]:
    """The signal, with NaN in its gaps. If the stretches do not make one signal, a series for each.

    >>> recorded = Series.of("y", np.array([1.0, 2.0, 3.0]))
    >>> [series.read(0, 9).tolist() for series in spread_out(recorded, [Stretch(0, 10), Stretch(2, 13)])]
    [[1.0, 2.0, nan, 3.0]]
    >>> [series.name for series in spread_out(recorded, [Stretch(0, 0), Stretch(2, None)])]
    ['y segment 1', 'y segment 2']
    """
    kept = [stretch for stretch in stretches if stretch.start < recorded.length]
    starts = [*(stretch.start for stretch in kept), recorded.length]
    if len(kept) < 2:
        return [recorded]
    lost = [stretch.place - stretch.start - (kept[0].place or 0) for stretch in kept if stretch.place is not None]
    if (
        len(lost) < len(kept)
        or lost != sorted(lost)
        or lost[-1] > max(LONGEST_GAPS, LONGEST_GAPS_SHARE * recorded.length)
    ):
        return [
            replace(recorded.part(*span), name=f"{recorded.name} segment {number}".strip())
            for number, span in enumerate(pairwise(starts), 1)
        ]
    if not lost[-1]:
        return [recorded]
    indices = [start + before for start, before in zip(starts, lost, strict=False)]

    def fetch(start: int, stop: int) -> NDArray[Any]:
        values = np.full(stop - start, np.nan, np.result_type(recorded.fetch(0, 1), np.float32))
        for at in range(bisect_right(indices, start) - 1, bisect_right(indices, stop - 1)):
            first = max(start, indices[at])
            found = recorded.read(first - lost[at], min(stop - lost[at], starts[at + 1]))
            values[first - start : first - start + len(found)] = found
        return values

    return [replace(recorded, length=recorded.length + lost[-1], fetch=fetch)]
