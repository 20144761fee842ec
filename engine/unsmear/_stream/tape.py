"""A sliding stretch of an endless array."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

SPARE = 1024  # values


class Tape:
    """Positions `start` to `stop` of a sequence, which grows at one end and is dropped at the other."""

    def __init__(self, dtype: DTypeLike, start: int) -> None:
        self._memory: NDArray[Any] = np.empty(0, dtype)
        self._origin = self.start = self.stop = start

    def restart(self, start: int, count: int) -> NDArray[Any]:
        """Drop everything, and make room for `count` values from `start`, for the caller to fill."""
        self._origin = self.start = self.stop = start
        return self.grow(count)

    def __len__(self) -> int:
        return self.stop - self.start

    def view(self, start: int, stop: int) -> NDArray[Any]:
        return self._memory[start - self._origin : stop - self._origin]

    @property
    def values(self) -> NDArray[Any]:
        return self.view(self.start, self.stop)

    def grow(self, count: int) -> NDArray[Any]:
        """Room for `count` more values, for the caller to fill."""
        if self.stop + count - self._origin > len(self._memory):
            self._move(len(self) * 5 // 4 + count + SPARE)
        self.stop += count
        return self.view(self.stop - count, self.stop)

    def fill_to(self, stop: int, value: int) -> None:
        if stop > self.stop:
            self.grow(stop - self.stop + SPARE // 4).fill(value)

    def fill_back_to(self, start: int, value: int) -> None:
        if start < self.start:
            values = np.concatenate([np.full(self.start - start, value, self._memory.dtype), self.values])
            self.restart(start, len(values))[:] = values

    def drop_before(self, position: int) -> None:
        if position > self.start:
            if position > self.stop:
                self._origin = self.stop = position
            self.start = position
            if len(self._memory) > 2 * (self.stop - self.start) + 4 * SPARE:
                self._move(len(self) + SPARE)

    def _move(self, capacity: int) -> None:
        memory = np.empty(capacity, self._memory.dtype)
        memory[: self.stop - self.start] = self._memory[self.start - self._origin : self.stop - self._origin]
        self._memory, self._origin = memory, self.start
