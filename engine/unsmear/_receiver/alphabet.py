"""A constellation, as the kernels need it."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from unsmear._kernels.detectors.records import MAX_CLASSES
from unsmear._kernels.records import ALPHABET
from unsmear._kernels.sizes import new_record
from unsmear._kernels.vector.jit import Record
from unsmear.constellation import SAME_PLACE, Constellation


@lru_cache(maxsize=128)
def alphabet_of(constellation: Constellation) -> Record:
    count = len(constellation)
    points = np.array([constellation.unit.real, constellation.unit.imag * constellation.is_complex])
    alphabet = new_record(
        ALPHABET,
        count=count,
        log_count=np.log2(count),
        spacing=constellation.spacing,
        classes=2 if count == 2 else MAX_CLASSES,
    )
    alphabet["points"][:, :count] = points
    _describe_grid(alphabet, constellation, points)
    if constellation.has_bits:
        alphabet["bit_labels"][:count] = constellation.bit_labels
        alphabet["by_bit_label"][:count] = np.argsort(constellation.bit_labels)
    classes = _partition(constellation)
    alphabet["class_of"][:count] = classes
    alphabet["by_class"][:count] = np.argsort(classes, kind="stable")
    alphabet["class_start"][1:] = np.cumsum(np.bincount(classes, minlength=MAX_CLASSES))
    return alphabet


def _describe_grid(alphabet: Record, constellation: Constellation, points: NDArray[np.float64]) -> None:
    """An evenly spaced grid is sliced by rounding."""
    if constellation.grid_ranks is None:
        return
    ranks = np.array(constellation.grid_ranks)
    size, corner = ranks.max(axis=1) + 1, points.min(axis=1)
    step = np.where(size > 1, np.ptp(points, axis=1) / np.maximum(size - 1, 1), 1)
    error = np.abs(corner[:, None] + step[:, None] * ranks - points).max()
    alphabet["is_grid"] = error < SAME_PLACE * constellation.spacing
    alphabet["grid_size"], alphabet["grid_corner"], alphabet["grid_step"] = size, corner, step
    alphabet["grid_symbols"][ranks[0] * size[1] + ranks[1]] = np.arange(len(constellation))


def _partition(constellation: Constellation) -> NDArray[np.intp]:
    """Classes whose members lie far apart, so that the paths a trellis state merges are rarely confused."""
    points, ranks = constellation.unit, constellation.grid_ranks
    if len(points) <= MAX_CLASSES:
        return np.arange(len(points))
    if ranks is not None:
        columns, rows = ranks
        return columns % 2 * 2 + rows % 2 if columns.any() and rows.any() else (columns + rows) % MAX_CLASSES
    classes = np.full(len(points), -1)
    for m in np.argsort(np.angle(points), kind="stable"):
        distances = np.abs(points - points[m])
        classes[m] = np.argmax([distances[classes == c].min(initial=np.inf) for c in range(MAX_CLASSES)])
    return classes
