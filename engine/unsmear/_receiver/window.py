"""A stretch of a stream to replay."""

import math
from typing import NamedTuple

import numpy as np

from unsmear._frontend.samples import Samples
from unsmear._kernels.sizes import MAX_FEEDBACK, Labels
from unsmear.constellation import UNKNOWN

LEAST_PAIRS = 24
CHANCE = 4.5  # standard deviations
PERIODIC = 0.8  # a repetition that counts as exact, allowing for wrong decisions
SHORT_WINDOW = 300  # symbols


class Window(NamedTuple):
    """Symbols to replay. `taught` holds hints, and starts MAX_FEEDBACK symbols before `labels`."""

    samples: Samples
    first: int  # the first symbol's index in its burst
    labels: Labels
    taught: Labels

    @property
    def is_short(self) -> bool:
        """Told throughout, and too short to spare half for scoring."""
        return len(self.labels) < SHORT_WINDOW and bool((self.told != UNKNOWN).all())

    @property
    def label_count(self) -> int:
        return int(np.count_nonzero(self.labels != UNKNOWN))

    @property
    def told(self) -> Labels:
        """Labels, else hints."""
        return np.where(self.labels != UNKNOWN, self.labels, self.taught[MAX_FEEDBACK:])

    def period(self, point_count: int) -> int:
        """The period of the told symbols, or 0 if they do not repeat."""
        period, excess = repetition(self.told, point_count)
        return period if excess > PERIODIC else 0

    @staticmethod
    def of(samples: Samples, first: int, labels: Labels) -> "Window":
        return Window(samples, first, labels, np.full(MAX_FEEDBACK + len(labels), UNKNOWN, np.uint16))


def repetition(symbols: Labels, point_count: int) -> tuple[int, float]:
    """The shortest period at which the known symbols most repeat, and how far beyond chance: 1 if always."""
    known, period, best = symbols != UNKNOWN, 0, 0.0
    for lag in range(1, min(MAX_FEEDBACK, len(symbols) - LEAST_PAIRS) + 1):
        pairs = known[lag:] & known[:-lag]
        if (count := np.count_nonzero(pairs)) >= LEAST_PAIRS:
            share = np.count_nonzero(pairs & (symbols[lag:] == symbols[:-lag])) / count
            excess = (share * point_count - 1) / (point_count - 1)
            if excess > max(best + 0.05, CHANCE / math.sqrt(count * (point_count - 1))):
                period, best = lag, excess
    return period, best
