"""The sent symbols, from a column of indices, point values or bits, or from a standard pattern."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from unsmear import UNKNOWN, Constellation, InputError, prbs
from unsmear.capture.series import Series
from unsmear.inputs import as_labels

Labels = NDArray[np.uint16]

FORMS = ("indices", "indices-from-1", "points", "bits")
HEAD = 2**16  # values that decide the form
SURELY_BITS = 32  # this many zeros and ones in a row are not indices into more than two points


@dataclass(frozen=True)
class Sent:
    """A sequence of symbols, converted as it is read.

    >>> sent = from_series(Series.of("sent", np.array([0, 3, 2])), "a list", Constellation("pam4"))
    >>> sent.read(1, 4).tolist(), replace(sent, loops=True).shifted(1).read(0, 4).tolist()
    ([3, 2, 65535], [3, 2, 0, 3])
    """

    description: str
    length: int  # of one pass
    fetch: Callable[[int, int], Labels]  # within one pass
    loops: bool = False
    offset: int = 0  # where in the pass symbol 0 is
    pattern: str | None = None  # the name, if it is a standard pattern
    inverted: bool = False  # that pattern's bits are the complement of the standard's

    def read(self, start: int, stop: int) -> Labels:
        """(stop − start,) symbols `start` to `stop`, with UNKNOWN outside a sequence that does not loop."""
        start, stop = start + self.offset, stop + self.offset
        if self.loops:
            first, count = start % self.length, stop - start
            once = min(count, self.length)
            labels = self.fetch(first, min(first + once, self.length))
            if len(labels) < once:
                labels = np.concatenate([labels, self.fetch(0, once - len(labels))])
            return np.tile(labels, -(-count // max(once, 1)))[:count]
        labels = np.full(stop - start, UNKNOWN, np.uint16)
        low, high = max(start, 0), min(stop, self.length)
        if low < high:
            labels[low - start : high - start] = self.fetch(low, high)
        return labels

    def shifted(self, by: int) -> "Sent":
        """The same sequence, with symbol `by` as its symbol 0."""
        return replace(self, offset=(self.offset + by) % self.length if self.loops else self.offset + by)


def from_pattern(
    name: str, constellation: Constellation, inverted: bool = False, state: ArrayLike | None = None
) -> Sent:
    """A PRBS, a symbol's worth of bits at a time, from its standard seed or from the bits in `state`.

    >>> from_pattern("prbs13q", Constellation("pam4")).read(0, 7).tolist()
    [1, 0, 3, 1, 3, 2, 0]
    """
    register, width = prbs.PATTERNS[name], constellation.bits_per_symbol
    if register.width and width != register.width:
        raise InputError(f"{name} is a pattern for {2**register.width} points, not {len(constellation)}")

    def fetch(start: int, stop: int) -> Labels:
        return constellation.indices_from_bits(register.sent(start * width, (stop - start) * width, inverted, state))

    return Sent(name, register.period, fetch, loops=True, pattern=name, inverted=inverted)


class _Form(NamedTuple):
    name: str
    convert: Callable[[NDArray[Any]], Labels]
    width: int = 1  # values a symbol


def from_series(
    series: Series, source: str, constellation: Constellation, form_name: str | None = None, option: str = "form_name"
) -> Sent:
    """Reads (n,) values in one of `FORMS`: the named one, or the only one that makes sense.

    Messages call the values `source`, and give `option` as the way to name the form.

    >>> sent = from_series(Series.of("tx", np.array([-3, 3, 1, -1])), "tx", Constellation("pam4"))
    >>> sent.description, sent.read(0, 4).tolist()
    ('tx, as points at another scale', [0, 3, 2, 1])
    """
    form = _form(series.read(0, HEAD), source, constellation, form_name, option)
    length, spare = divmod(series.length, form.width)
    if spare:
        raise InputError(f"{source}: {series.length} bits do not fill whole symbols of {form.width} bits")

    def fetch(start: int, stop: int) -> Labels:
        try:
            return form.convert(series.read(start * form.width, stop * form.width))
        except InputError as error:
            raise InputError(f"{source}, as {form.name}, counting from value {start * form.width}: {error}") from None

    return Sent(f"{source}, as {form.name}", length, fetch)


def _form(head: NDArray[Any], source: str, constellation: Constellation, wanted: str | None, option: str) -> _Form:
    def indices(values: NDArray[Any], first: int = 0) -> Labels:
        values = np.real_if_close(values) * 1.0
        return as_labels(np.where(np.isnan(values), UNKNOWN, values - first), len(constellation))

    def bits(values: NDArray[Any]) -> Labels:
        return constellation.indices_from_bits(np.real_if_close(values))

    def labels(form: _Form) -> Labels:
        return form.convert(head[: len(head) - len(head) % form.width])

    def fitting(forms: list[_Form]) -> list[_Form]:
        found = []
        for form in forms:
            with suppress(InputError):
                if len(labels(form)):
                    found.append(form)
        return found

    levels = np.unique(head[np.isfinite(head)]).astype(complex)
    if not len(levels):
        raise InputError(f"{source} starts with no known symbols")
    forms = {
        "indices": _Form("indices", indices),
        "indices-from-1": _Form("indices-from-1", lambda values: indices(values, 1)),
        "points": _Form("points", constellation.indices_from_points),
    }
    if constellation.has_bits or wanted == "bits":
        forms["bits"] = _Form("bits", bits, constellation.bits_per_symbol)
    if wanted:
        exact = [forms[wanted]]
    elif len(constellation) > 2 and len(head) >= SURELY_BITS and set(levels) == {0, 1} and "bits" in forms:
        exact = [forms["bits"]]
    else:  # counting from 1 shows only when the last index appears
        exact = [form for name, form in forms.items() if name != "indices-from-1" or len(constellation) in levels]
    found = fitting(exact)
    if not found and wanted in (None, "points"):
        found = fitting(_rescalings(levels, constellation))[:1]
    if not found:
        shown = ", ".join(f"{level:.4g}" for level in np.real_if_close(levels[:8])) + ", ..." * (len(levels) > 8)
        raise InputError(
            f"{source} holds {len(levels)} different values ({shown}), which are not "
            f"{wanted or 'indices, bits or points'} for this constellation of {len(constellation)} points"
        )
    if not all(np.array_equal(labels(form), labels(found[0])) for form in found):
        raise InputError(f"{source} could be {' or '.join(form.name for form in found)}: say which with {option}")
    return found[0]


def _rescalings(levels: NDArray[Any], constellation: Constellation) -> list[_Form]:
    """Ways to read points at another scale, such as ±1, ±3 or converter codes."""

    def rescaled(centre: complex, scale: float) -> _Form:
        def convert(values: NDArray[Any]) -> Labels:
            unit = (values - centre) / scale
            return constellation.indices_from_points(constellation.centre + constellation.scale * unit)

        return _Form("points at another scale", convert)

    # Whole numbers that fall short of the constellation are more likely indices for a different one.
    if len(levels) == len(constellation):
        return [rescaled(levels.mean(), levels.std())]
    if len(levels) < 2 or (levels.real >= 0).all():
        return []
    on_odd_integers = rescaled(0, 2 / constellation.spacing)
    by_peak = rescaled(0, np.abs(levels).max() / np.abs(constellation.unit).max())
    return [on_odd_integers, by_peak]
