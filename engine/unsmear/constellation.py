"""Constellation points, their bit labels, and conversions to symbol indices."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from unsmear.errors import InputError

UNKNOWN = 65535
MAX_POINTS = 256
SAME_PLACE = 1e-3  # of the smallest spacing: allows for points typed with four digits
NEAR_POINT = 0.25  # of the smallest spacing: a value further from every point is no symbol


def _line(count: int) -> NDArray[np.float64]:
    levels = np.arange(1 - count, count, 2.0)
    return levels / np.sqrt(np.mean(levels**2))  # type: ignore[no-any-return]


def _square(side: int) -> NDArray[Any]:
    return (_line(side)[:, None] + 1j * _line(side)).ravel() / 2**0.5


NAMED: dict[str, NDArray[Any]] = {
    "pam2": _line(2),
    "bpsk": _line(2),
    "nrz": _line(2),
    "pam4": _line(4),
    "pam8": _line(8),
    "qpsk": _square(2),
    "psk8": np.exp(2j * np.pi * np.arange(8) / 8),
    "qam16": _square(4),
    "qam64": _square(8),
    "qam256": _square(16),
}


def _not_a_point(values: NDArray[Any], at: int) -> str:
    return f"value {values[at]} at position {at} is not a point of the constellation: give both at the same scale"


def _gray(rank: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(rank ^ (rank >> 1))


class Constellation:
    """The values a transmitter can send. A symbol is a position in `points`.

    Args:
        points: a name such as pam4, (M,) real or complex values at any scale, or (M, 2) [re, im] pairs.
        bit_labels: (M,) each symbol's bits as a number. By default, Gray.

    Attributes:
        points: (M,) as given; real if they can be.
        unit: (M,) complex, with zero mean and unit power: points = centre + scale · unit.
        spacing: the least distance between two of `unit`.

    >>> Constellation("pam4").bit_labels.tolist()
    [0, 1, 3, 2]
    """

    def __init__(self, points: str | ArrayLike, bit_labels: Sequence[int] | None = None) -> None:
        if isinstance(points, str):
            if points.lower() not in NAMED:
                raise InputError(f"unknown constellation {points!r}: use {', '.join(NAMED)}, or a list of points")
            points = NAMED[points.lower()]
        values = np.array(points, complex)
        if values.ndim == 2 and values.shape[1] == 2 and not values.imag.any():  # [re, im] pairs, as in JSON
            values = values[:, 0] + 1j * values[:, 1]
        if values.ndim != 1 or not 2 <= len(values) <= MAX_POINTS:
            raise InputError(f"a constellation has 2 to {MAX_POINTS} points, not an array of shape {values.shape}")
        if not np.isfinite(values).all() or not values.any():
            raise InputError("constellation points must be finite and distinct")
        self.points: NDArray[Any] = values if values.imag.any() else values.real.copy()
        self.points.flags.writeable = False
        peak = np.abs(values.view(float)).max()  # dividing by it first keeps extreme scales in range
        values = (values.view(float) / peak).view(complex)
        gaps = np.abs(values[:, None] - values) + np.diag(np.full(len(values), np.inf))
        if gaps.min() < 1e-6:
            raise InputError(f"constellation point {self.points[gaps.min(axis=1).argmin()]} appears twice")
        self.unit: NDArray[np.complex128] = (values - values.mean()) / values.std()
        self.centre = complex(values.mean() * peak)
        self.scale = float(values.std() * peak)
        self.spacing = float(gaps.min() / values.std())
        self.is_complex = bool(np.abs(self.unit.imag).max() > 1e-9)
        self.parts = 1 + self.is_complex  # real numbers in a point
        self.own_labels = None if bit_labels is None else self._checked(bit_labels)

    def __len__(self) -> int:
        return len(self.points)

    def __repr__(self) -> str:
        return f"Constellation({self.points.tolist()})"

    @property
    def has_bits(self) -> bool:
        """Whether the number of points is a power of two."""
        return len(self).bit_count() == 1

    @property
    def bits_per_symbol(self) -> int:
        """log₂ M. Raises `InputError` if that is not whole."""
        if not self.has_bits:
            raise InputError(f"bits and LLRs need a power of two of points, and this constellation has {len(self)}")
        return len(self).bit_length() - 1

    @cached_property
    def grid_ranks(self) -> tuple[NDArray[np.intp], NDArray[np.intp]] | None:
        """(M,) each point's column and (M,) its row, if the points fill a rectangle; a line is one row."""
        ranks = []
        for axis in (self.unit.real, self.unit.imag):
            order = np.argsort(axis)
            rank = np.zeros(len(axis), np.intp)
            rank[order[1:]] = np.cumsum(np.diff(axis[order]) > SAME_PLACE * self.spacing)
            ranks.append(rank)
        columns, rows = ranks
        return (columns, rows) if (columns.max() + 1) * (rows.max() + 1) == len(self) else None

    @cached_property
    def bit_labels(self) -> NDArray[np.intp]:
        """(M,) each symbol's bits as a number: as given, or Gray for a line, grid or ring, or else its index."""
        if self.own_labels is not None:
            return self.own_labels
        if self.grid_ranks is not None:
            columns, rows = self.grid_ranks
            return _gray(columns) * (rows.max() + 1) + _gray(rows)  # type: ignore[no-any-return]
        tolerance = SAME_PLACE * self.spacing
        far = self.unit[np.abs(self.unit).argmax()]
        along = self.unit * (far.conjugate() if far.real > 0 else -far.conjugate())
        if np.abs(along.imag).max() < tolerance:
            return _gray(along.real.argsort().argsort())
        if np.ptp(np.abs(self.unit)) < tolerance:
            return _gray(((np.angle(self.unit) + tolerance) % (2 * np.pi)).argsort().argsort())
        return np.arange(len(self))

    @cached_property
    def bits(self) -> NDArray[np.uint8]:
        """(M, bits) zeros and ones, most significant bit first.

        >>> Constellation("pam4").bits.tolist()
        [[0, 0], [0, 1], [1, 1], [1, 0]]
        """
        return (self.bit_labels[:, None] >> np.arange(self.bits_per_symbol)[::-1] & 1).astype(np.uint8)

    @cached_property
    def symmetry(self) -> int:
        """How many rotations about the centre, the identity included, map the points onto themselves.

        >>> [Constellation(name).symmetry for name in ("pam4", "qam16", "psk8")]
        [2, 4, 8]
        """
        for order in range(len(self), 1, -1):
            if len(self) % order <= 1:
                turned = self.unit * np.exp(2j * np.pi / order)
                if np.abs(turned[:, None] - self.unit).min(axis=1).max() < NEAR_POINT * self.spacing:
                    return order
        return 1

    def to_unit(self, values: ArrayLike) -> NDArray[np.complex128]:
        """Values of any shape at the scale of `points`, moved to the scale of `unit`.

        >>> Constellation([0, 10]).to_unit([0, 5, 20]).real.tolist()
        [-1.0, 0.0, 3.0]
        """
        return np.asarray((np.asarray(values, complex) - self.centre) / self.scale)

    def nearest(self, values: ArrayLike) -> NDArray[np.uint16]:
        """(n,) the symbol closest to each of n values at the scale of `points`.

        >>> Constellation([-3, -1, 1, 3]).nearest([-9, 0.2, 2.1]).tolist()
        [0, 2, 3]
        """
        unit = self.to_unit(values).ravel()
        pieces = np.array_split(unit, 1 + len(unit) * len(self) // 2**18)
        return np.concatenate([np.abs(p[:, None] - self.unit).argmin(axis=1) for p in pieces]).astype(np.uint16)

    def indices_from_points(self, values: ArrayLike) -> NDArray[np.uint16]:
        """(n,) symbol indices for n point values at the scale of `points`. NaN becomes UNKNOWN.

        >>> Constellation([-3, -1, 1, 3]).indices_from_points([3, -1, np.nan]).tolist()
        [3, 1, 65535]
        """
        values = np.ravel(values)
        if np.isinf(values).any():
            raise InputError(_not_a_point(values, int(np.isinf(values).argmax())))
        symbols = self.nearest(values)
        stray = np.abs(self.to_unit(values) - self.unit[symbols]) > NEAR_POINT * self.spacing
        if stray.any():
            raise InputError(_not_a_point(values, int(stray.argmax())))
        symbols[np.isnan(values)] = UNKNOWN
        return symbols

    def indices_from_bits(self, bits: ArrayLike) -> NDArray[np.uint16]:
        """(n,) symbol indices for n · bits zeros and ones, most significant bit of each symbol first.

        >>> Constellation("pam4").indices_from_bits([1, 0, 0, 1]).tolist()
        [3, 1]
        """
        bits, width = np.ravel(bits), self.bits_per_symbol
        if (stray := (bits != 0) & (bits != 1)).any():
            raise InputError(f"bit {bits[stray.argmax()]} at position {stray.argmax()} is not 0 or 1")
        if len(bits) % width:
            raise InputError(f"{len(bits)} bits do not fill whole symbols of {width} bits")
        labels = bits.reshape(-1, width).astype(np.intp) @ (1 << np.arange(width)[::-1])
        return np.argsort(self.bit_labels).astype(np.uint16)[labels]

    def _checked(self, bit_labels: Sequence[int]) -> NDArray[np.intp]:
        if sorted(bit_labels) != list(range(len(self))):
            raise InputError(f"bit_labels must hold each of 0 to {len(self) - 1} once, not {list(bit_labels)}")
        return np.array(bit_labels, np.intp)
