"""Named values beside the data, such as the sample rate, and which series each one is about."""

import math
import re
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from unsmear.capture.names import HERTZ, SECONDS, bracketed, folded, plain, words
from unsmear.capture.series import Series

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
    scope: tuple[str, ...] = ()  # as for a series


class Figure(NamedTuple):
    """A value that a file gives for one quantity."""

    source: str  # its name in the file
    value: float
    scope: tuple[str, ...]
    rank: int = 0  # within a scope, the lowest is believed


def declared_time_unit(facts: Iterable[Fact], scope: tuple[str, ...]) -> str | None:
    """The unit that the file gives for all its times in a scope."""
    units = (fact for fact in facts if plain(fact.name) in TIME_UNIT_NAMES and scope[: len(fact.scope)] == fact.scope)
    return next((folded(fact.value) for fact in units if isinstance(fact.value, str) and fact.value.strip()), None)


def sample_rates(facts: Sequence[Fact]) -> list[Figure]:
    """In hertz, from rates and intervals whose units are understood.

    >>> [rate.value for rate in sample_rates([Fact("Fs_MHz", 2), Fact("Sample Interval", 0.5, "ms"), Fact("N", 9)])]
    [2000000.0, 2000.0]
    """
    rates = []
    for fact, value in _positive(facts):
        if (unit := _unit_if_named(fact, RATE_NAMES)) is not None and unit in HERTZ:
            rates.append(_figure(fact, value * HERTZ[unit], rank=1))
        elif (unit := _unit_if_named(fact, INTERVAL_NAMES)) is not None and (
            seconds := SECONDS.get(unit or declared_time_unit(facts, fact.scope) or "s")
        ):
            rates.append(_figure(fact, 1 / (value * seconds), rank=2))
    return rates


def samples_per_symbol(facts: Sequence[Fact]) -> list[Figure]:
    """Every figure that the facts give for it."""
    return [_figure(fact, value) for fact, value in _positive(facts) if plain(fact.name) in SPS_NAMES]


def figure_for(series: Series, figures: Sequence[Figure], others: Sequence[Series], path: Path) -> float | None:
    """The figure beside the series; failing that, one in a struct of settings beside it; then the same further out.

    >>> figures = [Figure("tx.Fs", 1e6, ("tx",)), Figure("setup.Fs", 2e6, ("setup",))]
    >>> figure_for(Series("rx", 100, None), figures, [], Path("a.mat"))
    2000000.0
    """
    for depth in range(len(series.scope), -1, -1):
        scope = series.scope[:depth]
        within = [figure for figure in figures if figure.scope[:depth] == scope]
        found = [figure for figure in within if figure.scope == scope] or [
            figure for figure in within if not _is_about_another(figure.scope, depth, series, others)
        ]
        if not found:
            continue
        best = min(found, key=lambda figure: figure.rank)
        for rival in found:
            if rival.rank == best.rank and not math.isclose(rival.value, best.value, rel_tol=AGREEMENT):
                warnings.warn(f"{path}: {best.source} and {rival.source} disagree, so neither is used", stacklevel=1)
                return None
        return best.value
    return None


def _is_about_another(scope: tuple[str, ...], depth: int, series: Series, others: Sequence[Series]) -> bool:
    if any(TRANSMITTER.match(word) for name in scope[depth:] for word in words(name)):
        return True
    holder = scope[: depth + 1]
    return any(other.scope[: depth + 1] == holder and other.length * SIGNAL_SHARE >= series.length for other in others)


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
