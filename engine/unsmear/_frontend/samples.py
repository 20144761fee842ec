"""Input samples, as the front end takes them."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class Samples(NamedTuple):
    """A stretch of the stream from position `start`: float64 values, `parts` of them for each channel's sample."""

    values: NDArray[np.float64]
    start: int
    parts: int
    channels: int = 1

    @property
    def stop(self) -> int:
        return self.start + len(self.values) // (self.parts * self.channels)

    @property
    def columns(self) -> NDArray[Any]:
        """(n, channels), real or complex."""
        return self.values.view(complex if self.parts > 1 else float).reshape(-1, self.channels)

    def between(self, start: float, stop: float) -> "Samples":
        first, width = min(max(math.floor(start), self.start), self.stop), self.parts * self.channels
        last = max(math.ceil(stop), first)
        kept = self.values[(first - self.start) * width : (last - self.start) * width]
        return Samples(kept, first, self.parts, self.channels)

    def channel(self, number: int) -> "Samples":
        return self if self.channels == 1 else self.with_column(self.columns[:, number])

    def with_column(self, column: NDArray[Any]) -> "Samples":
        """One channel of these values, in the same place."""
        return Samples(np.ascontiguousarray(column).view(float), self.start, self.parts)
