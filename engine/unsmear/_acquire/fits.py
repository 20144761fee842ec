"""Small least-squares equalizers, which judge a match: how much they explain, and whether chance would as much."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammaincc


def whitener(rows: NDArray[Any]) -> NDArray[Any]:
    """The inverse Cholesky factor of the columns' Gram matrix."""
    gram = gram_matrix(rows)
    return np.linalg.inv(np.linalg.cholesky(gram + np.eye(len(gram)) * (1e-7 * gram.trace().real + 1e-30)))


def gram_matrix(rows: NDArray[Any]) -> NDArray[Any]:
    """By einsum, as all long sums here: BLAS rounds by its thread count, and its threads stall on a busy machine."""
    columns = np.ascontiguousarray(rows.T)
    return np.einsum("ik,jk->ij", columns.conj(), columns)  # type: ignore[no-any-return]


def explained(rows: NDArray[Any], values: NDArray[Any]) -> NDArray[np.float64]:
    """The share of the values' variance that the first 1, 2, … columns explain."""
    rows, values = rows - rows.mean(axis=0), values - values.mean()
    shares = np.abs(whitener(rows) @ np.einsum("ki,k", rows.conj(), values)) ** 2
    return np.cumsum(shares) / max(np.sum(np.abs(values) ** 2), 1e-30)  # type: ignore[no-any-return]


def overlapping_chances(
    values: NDArray[Any],
    places: NDArray[Any],
    shifts: NDArray[Any],
    sizes: NDArray[Any],
    left: NDArray[Any],
    parts: int,
) -> NDArray[np.float64]:
    """The chance that noise leaves so little of the values, for equalizers on the first `sizes` of the `shifts`.

    Neighbouring taps read the same samples, so where the values resemble their own shifts, as a short word repeated
    does, lucky taps come together. This fits a gamma law to the first three moments of their sum.
    """
    spread = np.zeros(places[-1] - places[0] + 1 + np.ptp(shifts), complex)
    spread[places - places[0]] = values - values.mean()
    overlaps = np.array(
        [np.sum(spread[lag:] * spread[: len(spread) - lag].conj()) for lag in range(np.ptp(shifts) + 1)]
    )
    lags = shifts[:, None] - shifts
    likeness = np.where(lags < 0, overlaps[np.abs(lags)].conj(), overlaps[np.abs(lags)]) / (overlaps[0].real + 1e-30)
    modes = [np.linalg.eigvalsh(likeness[:size, :size]) for size in sizes]
    second, third = (np.array([np.sum(mode**power) for mode in modes]) for power in (2, 3))
    scale, shape = third / second, second**3 / third**2
    total = -(len(values) - 1 - sizes / 2) * np.log(left)
    return np.asarray(gammaincc(shape * parts / 2, np.maximum((total - sizes) / scale + shape, 0) * parts / 2))
