"""Gives each series its sample rate, and makes its samples evenly spaced if a column of times says they are not."""

import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from unsmear.capture.facts import Fact, Figure, Figures, outward, sample_rates, samples_per_symbol, time_units, unit_in
from unsmear.capture.names import SECONDS, is_time, time_unit
from unsmear.capture.series import Scope, Series, Stretch, spread_out

HEAD = 4096  # values that show whether a series could be times
NEARLY_ALL = 0.9
SLIGHT = 0.05  # of a step: times this close to even are even
ROUNDED = 0.45  # of a step: so are these, if they look like even ones printed with few digits
FEW_STEPS = 16  # sizes of step that such rounding gives
ON_GRID = 0.25  # of a step: how far from a whole number of steps a gap may be
MOST_GROWTH = 8  # resampling multiplies the samples by no more than this
SURELY_TIMES = 32  # a first column that rises for this long, at any pace, is no signal
RESAMPLED = "resampled to even steps"

Times = NDArray[np.float64]


class Spacing(NamedTuple):
    """How a column of times is spaced."""

    step: float  # in its own unit
    evened: Callable[[Series], list[Series]]  # what a series beside it becomes
    remark: str = ""  # what that does, unless it is nothing


class Axis(NamedTuple):
    series: Series
    spacing: Spacing
    rate: float | None  # in hertz


def timed(
    path: Path, series: Sequence[Series], facts: Sequence[Fact], is_table: bool = False
) -> tuple[list[Series], list[str]]:
    """The series with their rates and with axes marked, and remarks on what was done to any.

    In a table all columns share their rows. Elsewhere, times belong to series of their own length.

    >>> times, volts = Series.of("Time (ms)", np.array([0, 1, 2, 5, 6])), Series.of("v", np.ones(5))
    >>> (_, volts), remarks = timed(Path("a.csv"), [times, volts], [])
    >>> volts.sample_rate, volts.read(0, 7).tolist(), remarks
    (1000.0, [1.0, 1.0, 1.0, nan, nan, 1.0, 1.0], ['with gaps in time'])
    """
    axes: dict[Scope, dict[int, Axis]] = {one.scope: {} for one in series}
    lengths, units = Counter(one.length for one in series), time_units(facts)
    for at, one in enumerate(series):
        has_company = (len(series) > 1 or is_time(one.name, one.unit)) if is_table else lengths[one.length] > 1
        if has_company and (axis := _axis(one, units, is_first=not at if is_table else one.name.endswith(":1"))):
            axes[one.scope][at] = axis
    signals = [one for at, one in enumerate(series) if at not in axes[one.scope]]
    rates, per_symbol = (Figures(given(facts), signals, path) for given in (sample_rates, samples_per_symbol))
    done, remarks = [], []
    for at, one in enumerate(series):
        if at in axes[one.scope]:
            done.append(replace(one, is_axis=True))
            continue
        axis = _axis_for(one, at, axes, is_table)
        if axis and axis.spacing.remark == RESAMPLED:  # a stated rate is not that of these values
            rate = axis.rate
        else:
            rate = rates.of(one, [Figure(axis.series.name, axis.rate, axis.series.scope)] if axis and axis.rate else [])
        if axis and not rate and is_time(axis.series.name) and (unit := time_unit(axis.series.name, axis.series.unit)):
            warnings.warn(f"{path}: times in {unit!r} give no sample rate: the unit is not known", stacklevel=1)
        one = replace(one, sample_rate=rate, samples_per_symbol=per_symbol.of(one))
        done += axis.spacing.evened(one) if axis else [one]
        remarks += [axis.spacing.remark] if axis and axis.spacing.remark else []
    return done, list(dict.fromkeys(remarks))


def _axis_for(series: Series, at: int, axes: dict[Scope, dict[int, Axis]], is_table: bool) -> Axis | None:
    """Of the axes beside or around a series, the innermost; then times before row numbers; then the nearest before."""
    for scope in outward(series.scope):
        fitting = {
            (bool(axis.rate), place < at, -abs(place - at)): axis
            for place, axis in axes.get(scope, {}).items()
            if is_table or axis.series.length == series.length
        }
        if fitting:
            return fitting[max(fitting)]
    return None


def _axis(series: Series, units: dict[Scope, str], is_first: bool) -> Axis | None:
    """A series as times or row numbers, if that is what it is."""
    head, is_named = series.read(0, HEAD), is_time(series.name, series.unit)
    if head.dtype.kind not in "fiu" or not _rises(head := head[np.isfinite(head)], NEARLY_ALL if is_named else 1):
        return None
    times, is_whole = _counted_from_first(series.read(0, series.length)), bool((head == np.round(head)).all())
    repeats = np.mean(head[1:] == head[:-1])
    spacing = _even(times) if is_named or not repeats else None
    if spacing is None:
        is_sure = is_first and not is_whole and len(head) >= SURELY_TIMES and repeats < 1 - NEARLY_ALL
        if not (is_named or (is_sure and _rises(times, 1))):
            return None
        spacing = _even(times) or _uneven(times)
    unit = time_unit(series.name, series.unit) or unit_in(series.scope, units)
    seconds = SECONDS.get(unit) if unit else None if is_whole else 1  # whole numbers with no unit only count rows
    return Axis(series, spacing, float(1 / (spacing.step * seconds)) if seconds else None)


def _counted_from_first(values: NDArray[Any]) -> Times:
    """Subtracts before converting, since whole nanoseconds since 1970 have more digits than a float."""
    if values.dtype.kind == "f":
        return np.asarray(values, float)
    return np.asarray(values.astype(np.int64) - int(values[0]), float)


def _rises(values: NDArray[Any], share: float) -> bool:
    """Whether this share of the values' changes are upward."""
    rises, falls = (np.count_nonzero(way(values[1:], values[:-1])) for way in (np.greater, np.less))
    return bool(len(values) > 2 and rises > 0 and rises >= share * (rises + falls))


def _even(times: Times) -> Spacing | None:
    """A blank among even times is only a blank: its row keeps its place."""
    rows = np.flatnonzero(np.isfinite(times))
    known = times[rows] if len(rows) < len(times) else times
    step = float(known[-1] - known[0]) / (rows[-1] - rows[0])
    if not step > 0:
        return None
    error = np.abs((known - known[0]) / step - (rows - rows[0])).max()
    if error > SLIGHT:
        steps = np.diff(known) / np.diff(rows) / step
        # Times printed with too few digits repeat, and then jump by their resolution.
        if steps.min() < 0 or error > (ROUNDED if steps.all() else steps.max() + SLIGHT) or not _are_few(steps):
            return None
    return Spacing(step, lambda series: [series])


def _are_few(steps: Times) -> bool:
    """Whether steps, relative to the true one, differ only as rounding would make them."""
    return len(np.unique(np.round(steps, 2))) <= FEW_STEPS


def _uneven(times: Times) -> Spacing:
    rows = np.flatnonzero(np.isfinite(times))
    if len(rows) < len(times):
        times = np.interp(np.arange(len(times)), rows, times[rows])
    steps = np.diff(times)
    usual = float(np.median(steps[steps > 0]))
    (breaks,) = (np.abs(steps / usual - 1) > ON_GRID).nonzero()
    if len(breaks) > max(1, (1 - NEARLY_ALL) * len(steps)) or not len(breaks):
        return _resampling(times, usual)
    regular = np.delete(steps, breaks)
    step = float(regular.mean())
    jumps = steps[breaks] / step
    if ((jumps >= 0) & (jumps < 1)).any() or not _are_few(regular / step):
        return _resampling(times, usual)
    is_one_signal = (jumps > 0).all() and (np.abs(jumps - np.round(jumps)) <= ON_GRID).all()
    lost = np.cumsum(np.round(jumps) - 1)
    stretches = [Stretch(0, 0)] + [
        Stretch(int(row), int(row + before) if is_one_signal else None)
        for row, before in zip(breaks + 1, lost, strict=True)
    ]
    return Spacing(step, partial(spread_out, stretches=stretches), "with gaps in time")


def _resampling(times: Times, usual_step: float) -> Spacing:
    """Straight lines between the points, as a circuit simulator draws them. Where time starts again, so does a run."""
    runs = np.split(times, np.flatnonzero(np.diff(times) < 0) + 1)
    mean_step = sum(float(run[-1] - run[0]) for run in runs) / (len(times) - len(runs))
    step = min(max(usual_step, mean_step / MOST_GROWTH), mean_step)
    starts = np.cumsum([0, *map(len, runs[:-1])])

    def resampled(series: Series, times: Times) -> Series:
        times = times[: series.length]

        def fetch(start: int, stop: int) -> NDArray[Any]:
            wanted = times[0] + np.arange(start, stop) * step
            first = max(int(times.searchsorted(wanted[0])) - 1, 0)
            last = min(int(times.searchsorted(wanted[-1], "right")) + 1, len(times))
            return np.asarray(np.interp(wanted, times[first:last], series.fetch(first, last)))

        return replace(series, length=int(round((times[-1] - times[0]) / step, 6)) + 1, fetch=fetch)

    def evened(series: Series) -> list[Series]:
        parts = spread_out(series, [Stretch(int(start), None) for start in starts])
        return [resampled(part, run) for part, run in zip(parts, runs, strict=False)]

    return Spacing(step, evened, RESAMPLED)
