"""Checks on the arrays that users pass, shared by the library and the clients."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from unsmear.constellation import UNKNOWN
from unsmear.errors import InputError

MAX_LABEL_LEAD = 2**22  # symbols by which labels may lead their samples
MAX_INDEX = 2**53
CONVERTERS = "convert point values with constellation.indices_from_points, and bits with indices_from_bits"


def _array(values: ArrayLike, name: str, missing: Any) -> NDArray[Any]:
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise InputError(f"{name} must be a flat list of numbers, or rows of one length: {error}") from None
    if hasattr(values, "mask") and isinstance(values, np.ma.MaskedArray):  # np.ma is slow to import
        return np.where(np.ma.getmaskarray(values), missing, array)
    return array


def _shaped(array: NDArray[Any], name: str, setting: str, columns: int) -> NDArray[Any]:
    """(n,) for one column, and else (n, columns)."""
    if columns > 1:
        if array.size and array.shape[1:] != (columns,):
            hint = "; transpose it" if array.shape[:1] == (columns,) and array.ndim == 2 else ""
            raise InputError(f"{name} must have shape (n, {columns}) for {columns} {setting}, not {array.shape}{hint}")
        return array.reshape(-1, columns)
    if array.ndim == 1:
        return array
    if array.size and array.size != max(array.shape, default=1):
        raise InputError(
            f"{name} must be one-dimensional, not of shape {array.shape}; join I and Q as I + 1j * Q, or set {setting}"
        )
    return array.reshape(-1)


def as_samples(samples: ArrayLike, channels: int = 1) -> NDArray[Any]:
    """A numeric array, (n,) or (n, channels), in the dtype it came in."""
    array = _shaped(_array(samples, "samples", np.nan), "samples", "channels", channels)
    if array.dtype.kind not in "fciub":
        raise InputError(f"samples must be numbers, not {array.dtype} values such as {array[:1].tolist()!r:.60}")
    return array


def as_labels(training: ArrayLike, point_count: int, streams: int = 1) -> NDArray[np.uint16]:
    """Symbol indices as uint16, (k,) or (k, streams), with UNKNOWN for None."""
    array = _shaped(_array(training, "training", np.uint16(UNKNOWN)), "training", "streams", streams)
    return _indices(array.reshape(-1), point_count).reshape(array.shape)


def _indices(array: NDArray[Any], point_count: int) -> NDArray[np.uint16]:
    if array.dtype == object:
        array = _array([UNKNOWN if label is None else label for label in array], "training", np.uint16(UNKNOWN))
    if not len(array):
        return np.empty(0, np.uint16)
    if array.dtype.kind not in "fiub":
        raise InputError(f"training must be symbol indices, not values such as {array[0]!s:.60}: {CONVERTERS}")
    if array.dtype.itemsize == 1 and point_count == 256:
        raise InputError(f"{array.dtype} training cannot tell symbol 255 from UNKNOWN with 256 points: use uint16")
    if array.dtype.kind in "fi" and (odd := ~(array >= 0) | (array != np.floor(array))).any():
        raise InputError(
            f"training value {array[odd.argmax()]} at position {odd.argmax()} is not a symbol index: "
            f"{CONVERTERS}; mark unknown symbols with unsmear.UNKNOWN"
        )
    if (beyond := (array >= point_count) & (array != np.uint16(UNKNOWN))).any():
        raise InputError(
            f"training index {array[beyond.argmax()]} at position {beyond.argmax()} is out of range "
            f"for {point_count} points"
        )
    return array.astype(np.uint16, copy=False)


def check_training_start(training_start: Any, has_training: bool) -> None:
    if training_start is None:
        return
    if not isinstance(training_start, int | np.integer) or not 0 <= training_start < MAX_INDEX:
        raise InputError(f"training_start must be a symbol index, not {training_start!r:.40}")
    if not has_training:
        raise InputError(f"training_start is {training_start}, but there is no training")
