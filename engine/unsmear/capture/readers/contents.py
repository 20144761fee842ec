"""What every reader returns, and how one series is picked from it."""

import re
import unicodedata
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unsmear import InputError

PIECE = 2**18  # values read at once
MAX_COLUMNS = 1024  # a wider matrix is an image or a batch, not a list of channels
MAX_CHOICES_SHOWN = 12

# Names as `plain` leaves them.
RATE_NAMES = {"fs", "samplerate", "samplingrate", "samprate", "sampleratehz", "samplingfrequency"}
INTERVAL_NAMES = {"sampleinterval", "samplinginterval", "sampleperiod", "increment", "xinc", "xincrement", "tinterval"}
SPS_NAMES = {"sps", "samplespersymbol"}
IQ_NAMES = {("i", "q"), ("re", "im"), ("real", "imag"), ("real", "imaginary")}
SECONDS = {"ms": 1e-3, "us": 1e-6, "μs": 1e-6, "ns": 1e-9, "ps": 1e-12}
TIME_NAME = re.compile(r"(t|time|seconds?|xaxis)([mμunp]?s|sec)?")


def plain(name: str) -> str:
    """A name without case, spaces or punctuation."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold())


@dataclass(frozen=True)
class Series:
    """A column, channel or vector, read on demand."""

    name: str
    length: int
    fetch: Callable[[int, int], NDArray[Any]]  # start < stop, both in range
    unit: str = ""
    is_axis: bool = False  # times or row numbers

    @staticmethod
    def of(name: str, values: NDArray[Any], unit: str = "") -> "Series":
        return Series(name, len(values), lambda start, stop: values[start:stop], unit)

    def read(self, start: int, stop: int) -> NDArray[Any]:
        """The part of [start, stop) that exists."""
        start, stop = max(start, 0), min(stop, self.length)
        return self.fetch(start, stop) if start < stop else np.empty(0)

    def pieces(self, start: int = 0, size: int = PIECE) -> Iterator[NDArray[Any]]:
        return (self.read(at, at + size) for at in range(start, self.length, size))


def matrix_series(name: str, shape: Sequence[int], index: Callable[[tuple[Any, ...]], NDArray[Any]]) -> list[Series]:
    """A vector, or each channel of a matrix, whose longer side is time. `index` subscripts the array."""
    long_axes = sorted((axis for axis, size in enumerate(shape) if size != 1), key=lambda axis: -shape[axis])
    if 0 in shape or len(long_axes) not in (1, 2):
        return []
    time, channels = long_axes[0], shape[long_axes[1]] if long_axes[1:] else 1

    def channel(number: int) -> Series:
        def fetch(start: int, stop: int) -> NDArray[Any]:
            places = (slice(start, stop) if axis == time else number % size for axis, size in enumerate(shape))
            return index(tuple(places))

        return Series(f"{name}:{number + 1}" if channels > 1 else name, shape[time], fetch)

    return [channel(number) for number in range(channels)] if channels <= MAX_COLUMNS else []


@dataclass
class Contents:
    """A file's series, numbered from 1 as they come."""

    path: Path
    kind: str  # the format, in words
    series: list[Series]
    facts: Mapping[str, float] = field(default_factory=dict)  # named numbers beside the data
    companions: Sequence[Path] = ()  # other files that were read
    sample_rate: float | None = None

    def __post_init__(self) -> None:
        if not any(series.length for series in self.series):
            raise InputError(f"{self.path} holds no vector or column of numbers")
        self.series = [self._marked_if_axis(series) for series in self.series]
        interval = self._fact(INTERVAL_NAMES)
        self.sample_rate = self.sample_rate or self._fact(RATE_NAMES) or (interval and 1 / interval)

    @property
    def samples_per_symbol(self) -> float | None:
        return self._fact(SPS_NAMES)

    def pick(self, choice: str | None, option: str, usual: Sequence[str], taken: str | None = None) -> Series:
        """The series that `choice` names, or else the only likely one.

        `usual` are names that make a series likely, and `taken` is a choice already used for something else.
        """
        if choice is not None:
            return self._joined(self._chosen(choice, option))
        used = self._chosen(taken, "the column") if taken else []
        free = [series for series in self.series if not series.is_axis and series not in used]
        likely = [series for series in free if plain(series.name) in usual] or free
        if len(likely) == 1 or tuple(plain(series.name) for series in likely) in IQ_NAMES:
            return self._joined(likely)
        if not likely:
            raise InputError(f"{self.path} has no other column: it holds {self._choices()}")
        raise InputError(
            f"{self.path} holds {self._choices()}: pick one with {option} NAME or NUMBER, "
            f"or two as I and Q with {option} A,B"
        )

    def _chosen(self, choice: str, option: str) -> list[Series]:
        for form in (str, str.casefold, plain):
            named = [series for series in self.series if form(choice) and form(series.name) == form(choice)]
            if len(named) == 1 and (form is not plain or "," not in choice):
                return named
        if choice.strip().isdecimal() and 1 <= int(choice) <= len(self.series):
            return [self.series[int(choice) - 1]]
        if choice.count(",") == 1:
            return [series for part in choice.split(",") for series in self._chosen(part, option)]
        raise InputError(f"{option} {choice!r} does not name one column of {self.path}, which holds {self._choices()}")

    def _joined(self, parts: list[Series]) -> Series:
        if len(parts) == 1:
            return parts[0]
        i, q = parts
        if i.length != q.length or any(np.iscomplexobj(part.read(0, 1)) for part in parts):
            raise InputError(f"{i.name} and {q.name} cannot be I and Q: they must be real and of one length")
        return Series(f"{i.name} + j {q.name}", i.length, lambda *span: i.fetch(*span) + 1j * q.fetch(*span))

    def _choices(self) -> str:
        names = [
            f"{number}" if series.name == str(number) else f"{number} ({series.name})"
            for number, series in enumerate(self.series, 1)
            if not series.is_axis
        ]
        more = f" and {len(names) - MAX_CHOICES_SHOWN} more" if len(names) > MAX_CHOICES_SHOWN else ""
        return f"column{'s' * (len(names) > 1)} {', '.join(names[:MAX_CHOICES_SHOWN])}{more}"

    def _fact(self, names: set[str]) -> float | None:
        return next((value for name, value in self.facts.items() if plain(name) in names and 0 < value < np.inf), None)

    def _marked_if_axis(self, series: Series) -> Series:
        """Recognises a column of times or row numbers, and takes the sample rate from times."""
        if sum(other.length == series.length for other in self.series) < 2 or not _rises(series.read(0, 4096)):
            return series
        times = series.read(0, series.length).astype(float)
        steps, step = np.diff(times), (times[-1] - times[0]) / (len(times) - 1)
        # Times printed with too few digits repeat, and then jump by their resolution.
        tolerance = steps.max() if 0 in steps else step * 0.45
        even = np.abs(times - np.linspace(times[0], times[-1], len(times))).max() <= tolerance
        is_time = bool(TIME_NAME.fullmatch(plain(series.name)) or TIME_NAME.fullmatch(plain(series.unit)))
        if not (even and 0 not in steps) and not is_time:
            return series
        if not even:
            at = int(np.nan_to_num(np.abs(steps - np.nanmedian(steps)), nan=np.inf).argmax())
            warnings.warn(
                f"{self.path}: times are not evenly spaced ({times[at]:g} is followed by {times[at + 1]:g}), "
                "but samples are read as if they were",
                stacklevel=1,
            )
        else:
            words = re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", f"{series.name} {series.unit}").casefold())
            unit = next((SECONDS[word] for word in words if word in SECONDS), None)
            if unit or (times != np.round(times)).any():  # whole numbers with no unit only count rows
                self.sample_rate = self.sample_rate or float(1 / (step * (unit or 1)))
        return replace(series, is_axis=True)


def _rises(values: NDArray[Any]) -> bool:
    return len(values) > 2 and values.dtype.kind in "fiu" and values[-1] > values[0] and all(values[1:] >= values[:-1])
