"""Results that may yet be taken back, and their numbering once some have been."""

from collections import deque
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from unsmear import Burst, Result


class _Part(NamedTuple):
    whole: Result
    rows: slice

    def compute(self, output: str) -> NDArray[Any]:
        array: NDArray[Any] = getattr(self.whole, output)
        return array[self.rows]


class Held:
    """Takes indices as the equalizer counts them, and gives out results as if nothing had been equalized twice."""

    def __init__(self, start: int) -> None:
        self.start = self.stop = start
        self.dropped = 0  # symbols taken back so far
        self._repeated = 0  # samples
        self._results: deque[Result] = deque()
        self._bursts: list[Burst] = []

    def add(self, result: Result) -> None:
        self._bursts += result.bursts
        if len(result):
            self._results.append(result)
            self.stop += len(result)

    def read(self, output: str, stop: int) -> NDArray[Any]:
        """What is held before `stop`, which must be something."""
        first = self._results[0].start
        joined = np.concatenate([getattr(result, output) for result in self._results])
        return joined[self.start - first : stop - first]

    def release(self, stop: int) -> Iterator[Result]:
        while self.start < min(stop, self.stop):
            whole = self._results[0]
            start, self.start = self.start, min(stop, whole.start + len(whole))
            if self.start == whole.start + len(whole):
                self._results.popleft()
            bursts = [
                burst._replace(index=burst.index - self.dropped, position=burst.position - self._repeated)
                for burst in self._bursts
                if burst.index < self.start
            ]
            del self._bursts[: len(bursts)]
            part = _Part(whole, slice(start - whole.start, self.start - whole.start))
            yield Result(start - self.dropped, self.start - start, whole.constellation, bursts, part)

    def take_back(self, samples: int) -> None:
        """Drops all that is held, for so many samples to be equalized again."""
        self.dropped += self.stop - self.start
        self._repeated += samples
        self.start = self.stop
        self._results.clear()
        self._bursts.clear()
