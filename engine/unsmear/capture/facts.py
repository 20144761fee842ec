"""Named values beside the data, such as the sample rate, and which series each one is about."""

import math
import re
import warnings
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from unsmear.capture.names import HERTZ, SECONDS, bracketed, folded, plain, words
from unsmear.capture.series import Scope, Series

# Names as `plain` leaves them.
RATE_NAMES = {"fs", "samplerate", "samplingrate", "samprate", "samplingfrequency", "samplefrequency"}
INTERVAL_NAMES = {"sampleinterval", "samplinginterval", "sampleperiod", "increment", "xinc", "xincrement", "tinterval"}
SPS_NAMES = {"sps", "samplespersymbol"}
TIME_UNIT_NAMES = {"horizontalunit", "horizontalunits", "xunit", "xunits", "timeunit", "timeunits"}

TRANSMITTER = re.compile(r"tx|sent|transmit|train|dac|awg")
SIGNAL_SHARE = 16  # a struct with a vector within this factor of a series' length describes that vector instead
AGREEMENT = 1e-4  # relative: figures in a header are rounded


class Fact(NamedTuple):
    """A named number or text."""

    name: str
    value: float | str
    unit: str = ""
    scope: Scope = ()


class Figure(NamedTuple):
    """A value that a file gives for one quantity."""

    source: str  # its name in the file
    value: float
    scope: Scope
    rank: int = 0  # within a scope, the lowest is believed


def time_units(facts: Iterable[Fact]) -> dict[Scope, str]:
    """The units that the file gives for all the times in a scope."""
    named = (fact for fact in facts if plain(fact.name) in TIME_UNIT_NAMES)
    return {fact.scope: folded(fact.value) for fact in named if isinstance(fact.value, str) and fact.value.strip()}


def outward(scope: Scope) -> list[Scope]:
    """A scope and those around it, innermost first.

    >>> outward(("run", "rx"))
    [('run', 'rx'), ('run',), ()]
    """
    return [scope[:depth] for depth in range(len(scope), -1, -1)]


def unit_in(scope: Scope, units: Mapping[Scope, str]) -> str | None:
    """The innermost of `units` that holds in a scope."""
    return next(filter(None, map(units.get, outward(scope))), None)


def sample_rates(facts: Sequence[Fact]) -> list[Figure]:
    """In hertz, from rates and intervals whose units are understood.

    >>> [rate.value for rate in sample_rates([Fact("Fs_MHz", 2), Fact("Sample Interval", 0.5, "ms"), Fact("N", 9)])]
    [2000000.0, 2000.0]
    """
    rates, units = [], time_units(facts)
    for fact, value in _positive(facts):
        if (unit := _unit_if_named(fact, RATE_NAMES)) is not None and unit in HERTZ:
            rates.append(_figure(fact, value * HERTZ[unit], rank=1))
        elif (unit := _unit_if_named(fact, INTERVAL_NAMES)) is not None and (
            seconds := SECONDS.get(unit or unit_in(fact.scope, units) or "s")
        ):
            rates.append(_figure(fact, 1 / (value * seconds), rank=2))
    return rates


def samples_per_symbol(facts: Sequence[Fact]) -> list[Figure]:
    """Every figure that the facts give for it."""
    return [_figure(fact, value) for fact, value in _positive(facts) if plain(fact.name) in SPS_NAMES]


class Figures:
    """A file's figures for one quantity, and which of them holds for each of its signals.

    >>> rx = Series("rx", 100, None)
    >>> rates = Figures([Figure("tx.Fs", 1e6, ("tx",)), Figure("setup.Fs", 2e6, ("setup",))], [rx], Path("a.mat"))
    >>> rates.of(rx)
    2000000.0
    """

    def __init__(self, figures: Iterable[Figure], signals: Iterable[Series], path: Path) -> None:
        self._path = path
        self._within = defaultdict[Scope, list[Figure]](list)
        self._longest = defaultdict[Scope, int](int)
        for figure in figures:
            for scope in outward(figure.scope):
                self._within[scope].append(figure)
        for signal in signals:
            for scope in outward(signal.scope):
                self._longest[scope] = max(self._longest[scope], signal.length)

    def of(self, series: Series, own: Sequence[Figure] = ()) -> float | None:
        """The figure beside the series; failing that, one in a struct of settings beside it; then the same further out.

        `own` are further figures, for this series alone.
        """
        for scope in outward(series.scope):
            found = [figure for figure in (*own, *self._within[scope]) if figure.scope == scope] or [
                figure for figure in self._within[scope] if not self._is_about_another(figure, len(scope), series)
            ]
            if found:
                return self._agreed(found)
        return None

    def _is_about_another(self, figure: Figure, depth: int, series: Series) -> bool:
        if self._longest[figure.scope[: depth + 1]] * SIGNAL_SHARE >= series.length:
            return True
        return any(TRANSMITTER.match(word) for name in figure.scope[depth:] for word in words(name))

    def _agreed(self, figures: list[Figure]) -> float | None:
        best = min(figures, key=lambda figure: figure.rank)
        for rival in figures:
            if rival.rank == best.rank and not math.isclose(rival.value, best.value, rel_tol=AGREEMENT):
                doubt = f"{best.source} and {rival.source} disagree, so neither is used"
                warnings.warn(f"{self._path}: {doubt}", stacklevel=1)
                return None
        return best.value


def _positive(facts: Iterable[Fact]) -> list[tuple[Fact, float]]:
    return [(fact, fact.value) for fact in facts if not isinstance(fact.value, str) and 0 < fact.value < math.inf]


def _figure(fact: Fact, value: float, rank: int = 0) -> Figure:
    return Figure(".".join([*fact.scope, fact.name.strip("#%; ")]), value, fact.scope, rank)


def _unit_if_named(fact: Fact, names: set[str]) -> str | None:
    """A fact's unit, which may be blank or be part of its name, if it has one of the names."""
    name = [plain(word) for word in words(fact.name) if word != "in"]
    if "".join(name) in names:
        return folded(fact.unit).strip("()[]") or "".join(bracketed(fact.name))
    if "".join(name[:-1]) in names and len(name[-1]) > 1 and name[-1] in HERTZ | SECONDS:
        return name[-1]
    return "hz" if "".join(name).removesuffix("hz") in names else None
