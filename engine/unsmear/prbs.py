"""The standard pseudo-random test patterns of ITU-T O.150 and IEEE 802.3.

>>> "".join(map(str, bits("prbs7", 20)))
'00000010000011000010'
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from unsmear.errors import InputError


class Register(NamedTuple):
    """A shift register: bit n is the exclusive or of the bits n − lag.

    >>> Register((2, 3), "111").run([1, 1, 1], 8).tolist()
    [0, 0, 1, 0, 1, 1, 1, 0]
    """

    lags: tuple[int, ...]  # the polynomial's exponents, ascending
    seed: str  # the bits before the first, oldest first
    inverted: bool = False  # whether the standard sends the register's bits inverted
    width: int | None = None  # bits a symbol, if the pattern is for only one

    @property
    def order(self) -> int:
        return self.lags[-1]

    @property
    def period(self) -> int:
        return (1 << self.order) - 1

    def run(self, state: ArrayLike, count: int) -> NDArray[np.uint8]:
        """(count,) the register's bits that follow `state`, which is (order,) bits, oldest first."""
        sequence = np.empty(self.order + count, np.uint8)
        sequence[: self.order] = state
        done = self.order
        while done < len(sequence):
            # Squaring a polynomial over GF(2) doubles its lags, so ever longer runs follow at once.
            stretch = 1 << (done // self.order).bit_length() - 1
            length = min(self.lags[0] * stretch, len(sequence) - done)
            sequence[done : done + length] = 0
            for lag in self.lags:
                sequence[done : done + length] ^= sequence[done - lag * stretch :][:length]
            done += length
        return sequence[self.order :]

    def jump(self, state: ArrayLike, steps: int) -> NDArray[np.uint8]:
        """(order,) the state `steps` bits later, or earlier if negative."""
        step = np.eye(self.order, k=1, dtype=np.uint8)
        step[-1, [-lag for lag in self.lags]] = 1
        # Powers overflow modulo 256, which keeps their parity.
        return np.asarray(np.linalg.matrix_power(step, steps % self.period) @ np.asarray(state, np.uint8) & 1)

    def sent(self, start: int, count: int, inverted: bool = False, state: ArrayLike | None = None) -> NDArray[np.uint8]:
        """(count,) the standard's bits from `start` on, or their complement. `state` replaces the seed."""
        before = [int(bit) for bit in self.seed] if state is None else state
        return self.run(self.jump(before, start), count) ^ np.uint8(inverted != self.inverted)


PATTERNS = {
    "prbs7": Register((6, 7), "1" * 7),
    "prbs9": Register((5, 9), "1" * 9),
    "prbs11": Register((9, 11), "1" * 11),
    "prbs13": Register((1, 2, 12, 13), "1101010100000"),
    "prbs15": Register((14, 15), "1" * 15, inverted=True),
    "prbs23": Register((18, 23), "1" * 23, inverted=True),
    "prbs31": Register((28, 31), "1" * 31, inverted=True),
}
# Bit pairs, Gray coded, are the PAM4 patterns.
PATTERNS |= {f"{name}q": PATTERNS[name]._replace(width=2) for name in ("prbs13", "prbs31")}


def bits(name: str, count: int, start: int = 0, inverted: bool = False) -> NDArray[np.uint8]:
    """(count,) bits of a pattern from `start` on, as its standard sends them, or `inverted`. It loops both ways.

    `Constellation.indices_from_bits` turns them into symbols.

    >>> bits("prbs15", 16).tolist(), bits("prbs15", 2, start=13, inverted=True).tolist()
    ([1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 0, 1], [0, 1])
    """
    if name.lower() not in PATTERNS:
        raise InputError(f"unknown pattern {name!r}: use {', '.join(PATTERNS)}")
    if count < 0:
        raise InputError(f"count must be 0 or more, not {count}")
    return PATTERNS[name.lower()].sent(start, count, bool(inverted))
