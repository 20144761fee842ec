"""State as named, unpadded arrays, so that what is stored does not depend on how the kernels lay it out."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from unsmear._kernels.newton import Newton

Arrays = Mapping[str, NDArray[Any]]
Axes = Mapping[str, Sequence[str]]  # the name of each entry along an axis

OVERDUE = 2.0**52  # rows


class Field(NamedTuple):
    """A view of state. Along an axis that has a name, entries are matched by theirs, and not by position."""

    view: NDArray[Any]
    axes: tuple[str | None, ...] = ()
    upper_triangle: bool = False  # only that is kept of a symmetric matrix, in the last two axes
    ordered: bool = False  # it is derived, and means nothing once the entries are in another order


def record_fields(name: str, records: NDArray[Any]) -> dict[str, Field]:
    """Each number or array in an array of records, by its path."""
    if not records.dtype.names:
        return {name: Field(records)}
    inner = (record_fields(f"{name}.{field}".lstrip("."), records[field]) for field in records.dtype.names)
    return {path: field for fields in inner for path, field in fields.items()}


def newton_fields(name: str, newton: Newton, axis: str | None) -> dict[str, Field]:
    if not len(newton.counts):
        return {}
    size, axes = newton.gram.shape[1], (None, axis, axis)
    return record_fields(name, newton.counts) | {
        f"{name}.gram": Field(newton.gram[:, :, :size], axes, upper_triangle=True),
        f"{name}.whitener": Field(newton.whitener[:, :, :size], axes, ordered=True),
    }


def renew_whitener(newton: Newton) -> None:
    """Where there is none, the next step makes one before it needs it."""
    for counts, whitener in zip(newton.counts, newton.whitener, strict=True):
        if counts["seen"] and not whitener.any():
            counts["credit"], counts["stale"] = 1, OVERDUE


def symmetric(upper: NDArray[Any]) -> NDArray[Any]:
    return np.where(np.tri(upper.shape[-1], dtype=bool), upper.swapaxes(-1, -2), upper)


def export(fields: Mapping[str, Field]) -> dict[str, NDArray[Any]]:
    return {name: symmetric(field.view) if field.upper_triangle else field.view for name, field in fields.items()}


def load(fields: Mapping[str, Field], own_axes: Axes, arrays: Arrays, axes: Axes) -> None:
    """A field or entry that `arrays` lack keeps its value. One that has no place raises ValueError."""
    places = {axis: _places(own, axes.get(axis, ())) for axis, own in own_axes.items()}
    for name, values in arrays.items():
        if name not in fields:
            raise ValueError(f"this model has no {name!r:.60}")
        view, named, _, ordered = fields[name]
        moves = [places.get(axis or "") for axis in named] or [None] * view.ndim
        shape = tuple(length if move is None else len(move) for length, move in zip(view.shape, moves, strict=True))
        if values.shape != shape or values.dtype.kind != view.dtype.kind:
            raise ValueError(f"{name} is {values.dtype} of shape {values.shape}, not {view.dtype} of shape {shape}")
        if all(move is None for move in moves):
            view[...] = values
        elif not ordered:
            view[np.ix_(*(range(n) if move is None else move for n, move in zip(shape, moves, strict=True)))] = values


def _places(own: Sequence[str], given: Sequence[str]) -> list[int] | None:
    """Where each given entry belongs; None if all are in place."""
    if list(own) == list(given):
        return None
    order = {name: at for at, name in enumerate(own)}
    if strange := [name for name in given if name not in order]:
        raise ValueError(f"this model has no {strange[0]!r:.60}")
    if len(set(given)) < len(given):
        raise ValueError("a weight is named twice")
    return [order[name] for name in given]
