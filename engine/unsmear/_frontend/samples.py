"""Input samples, as the front end takes them."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class Samples(NamedTuple):
    """A stretch of the stream from position `start`: float64 values, `parts` of them for each sample."""

    values: NDArray[np.float64]
    start: int
    parts: int

    @property
    def stop(self) -> int:
        return self.start + len(self.values) // self.parts

    def between(self, start: float, stop: float) -> "Samples":
        first = min(max(math.floor(start), self.start), self.stop)
        last = max(math.ceil(stop), first)
        kept = self.values[(first - self.start) * self.parts : (last - self.start) * self.parts]
        return Samples(kept, first, self.parts)
