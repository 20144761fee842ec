"""What every reader returns, and how one series is picked from it."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path

import numpy as np

from unsmear import InputError
from unsmear.capture.facts import Fact
from unsmear.capture.names import complex_part, plain
from unsmear.capture.series import Series, as_i_and_q
from unsmear.capture.timing import timed

MAX_CHOICES_SHOWN = 12

# A column with one of these names is picked unasked.
SAMPLE_NAMES = ("samples", "received", "rx")
TRAINING_NAMES = ("symbols", "training", "sent", "tx")
POLARISATION = re.compile(r"[XY](?![a-z])")


@dataclass
class Contents:
    """A file's series. Each can be picked by its name, or by its entry in `numbers`.

    >>> columns = [Series.of("Q", np.array([3, 1, 2])), Series.of("I", np.array([1, 0, 1]))]
    >>> contents = Contents(Path("a.csv"), "text", columns)
    >>> contents.pick().read(0, 3).tolist(), contents.pick("1").name
    ([(1+3j), 1j, (1+2j)], 'Q')
    """

    path: Path
    kind: str  # the format, in words
    series: list[Series]  # one with no name is named by its number
    companions: Sequence[Path] = ()  # other files that were read

    def __post_init__(self) -> None:
        if not any(series.length for series in self.series):
            raise InputError(f"{self.path} holds no vector or column of numbers")
        self.numbers = _numbers([series.name for series in self.series])
        self.series = [
            replace(series, name=series.name or str(number), sample_rate=_rounded(series.sample_rate))
            for series, number in zip(self.series, self.numbers, strict=True)
        ]

    @staticmethod
    def timed(path: Path, kind: str, series: list[Series], facts: Sequence[Fact], is_table: bool = False) -> "Contents":
        """For a format with no fixed place for the sample rate: takes it from times or from named values."""
        series, remarks = timed(path, series, facts, is_table)
        return Contents(path, ", ".join([kind, *remarks]), series)

    def pick(
        self,
        choice: str | None = None,
        option: str = "column",
        usual: Sequence[str] = SAMPLE_NAMES,
        taken: Sequence[str] = (),
    ) -> Series:
        """The series that `choice` names, or two as I and Q if it is "A,B"; or else the only likely one.

        Messages give `option` as the way to choose. `usual` are names that make a series likely, and `taken` are
        choices already used for something else.
        """
        if choice is not None:
            return self._joined(self._chosen(choice, option))
        free = _paired(self._free(taken))
        likely = [parts for name, parts in free if name in usual] or [parts for _, parts in free]
        if len(likely) == 1:
            return self._joined(likely[0])
        if not likely:
            held = self._choices() if taken else "only times"
            raise InputError(f"{self.path} has no other column of numbers: it holds {held}")
        raise InputError(
            f"{self.path} holds {self._choices()}: pick one with {option} NAME or NUMBER, "
            f"or two as I and Q with {option} A,B"
        )

    def pick_several(
        self,
        choices: Sequence[str],
        count: int,
        option: str = "column",
        usual: Sequence[str] = SAMPLE_NAMES,
        taken: Sequence[str] = (),
    ) -> list[Series]:
        """As `pick`, for channels or streams: those chosen, or else the only `count` that belong together."""
        if choices or count == 1:
            picked = [self.pick(choice, option, usual, taken) for choice in [*choices] or (None,)]
        else:
            free = self._free(taken)
            paired = _paired(free)
            groups = (
                [parts for name, parts in paired if name.startswith(tuple(usual))],
                [parts for _, parts in paired],
                [parts for _, parts in paired if POLARISATION.match(parts[0].name)],
                [[series] for series in free],
            )
            if not (group := next((group for group in groups if len(group) == count), None)):
                raise InputError(f"{self.path} holds {self._choices()}: pick {count}, with {option} for each")
            picked = [self._joined(parts) for parts in group]
        if len({series.sample_rate for series in picked}) > 1:
            raise InputError(f"{' and '.join(series.name for series in picked)} differ in their sample rates")
        return picked

    def _free(self, taken: Sequence[str]) -> list[Series]:
        used = [series for choice in taken for series in self._chosen(choice, "the column")]
        return [series for series in self.series if not series.is_axis and series not in used]

    def _chosen(self, choice: str, option: str) -> list[Series]:
        if choice.strip().isdecimal():
            if int(choice) in self.numbers:
                return [self.series[self.numbers.index(int(choice))]]
            if 1 <= int(choice) <= len(self.series):
                return [self.series[int(choice) - 1]]
        forms: list[Callable[[str], str]] = [str, str.casefold]
        if "," not in choice:
            forms += [plain, lambda name: plain(name.rpartition("/")[2])]
        for form in forms:
            named = [series for series in self.series if form(choice) and form(series.name) == form(choice)]
            if len(named) == 1:
                return named
        if choice.count(",") == 1:
            return [series for part in choice.split(",") for series in self._chosen(part, option)]
        raise InputError(f"{option} {choice!r} does not name one column of {self.path}, which holds {self._choices()}")

    def _joined(self, parts: list[Series]) -> Series:
        if len(parts) == 1:
            return parts[0]
        i, q = parts
        if not _can_join(i, q):
            raise InputError(f"{i.name} and {q.name} cannot be I and Q: they must be real, and of one length and rate")
        return as_i_and_q(f"{i.name} + j {q.name}", i, q)

    def _choices(self) -> str:
        names = [
            f"{number}" if series.name == str(number) else f"{number} ({series.name})"
            for number, series in zip(self.numbers, self.series, strict=True)
            if not series.is_axis
        ]
        more = f" and {len(names) - MAX_CHOICES_SHOWN} more" if len(names) > MAX_CHOICES_SHOWN else ""
        return f"column{'s' * (len(names) > 1)} {', '.join(names[:MAX_CHOICES_SHOWN])}{more}"


def _rounded(rate: float | None) -> float | None:
    """Without the last digits that dividing by an interval leaves."""
    return rate and float(f"{rate:.13g}")


def _numbers(names: list[str]) -> list[int]:
    """Positions from 1, except that a column headed by a number has that one, and any that it displaces a free one."""
    own = {int(name): at for at, name in reversed(list(enumerate(names))) if name.isdecimal()}
    numbers = {at: number for number, at in own.items()}
    spare = (number for number in count() if number not in own and not 1 <= number <= len(names))
    return [numbers[at] if at in numbers else next(spare) if at + 1 in own else at + 1 for at in range(len(names))]


def _can_join(i: Series, q: Series) -> bool:
    is_real = not any(np.iscomplexobj(part.read(0, 1)) for part in (i, q))
    return is_real and i.length == q.length and i.sample_rate == q.sample_rate


def _paired(columns: list[Series]) -> list[tuple[str, list[Series]]]:
    """Each signal's plain name, with its one column, or its two if they are named as I and Q."""
    parts: dict[tuple[str, str] | None, list[Series]] = {}
    for series in columns:
        parts.setdefault(complex_part(series.name), []).append(series)
    signals = [(plain(series.name), [series]) for series in parts.pop(None, [])]
    for stem in dict.fromkeys(key[1] for key in parts if key):
        i, q = parts.get(("I", stem), []), parts.get(("Q", stem), [])
        is_pair = len(i) == len(q) == 1
        signals += [(stem, i + q)] if is_pair else [(plain(series.name), [series]) for series in i + q]
    return signals
