"""A stretch of a stream to replay."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from unsmear._frontend.samples import Samples
from unsmear._kernels.sizes import MAX_FEEDBACK, Labels
from unsmear._kernels.traffic import PREDICTABLE
from unsmear.constellation import UNKNOWN

LEAST_PAIRS = 24
CHANCE = 4.5  # standard deviations
MOSTLY_PERIODIC = 0.5
PERIODIC = 0.8  # a repetition that counts as exact, allowing for wrong decisions
SHORTEST_PERIOD = 7  # symbols; shorter patterns say too little about the channel
MOST_REPETITION = 0.25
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

    def is_mostly_periodic(self, point_count: int) -> bool:
        return repetition(self.told, point_count)[1] > MOSTLY_PERIODIC

    def clock_length(self, point_count: int) -> int:
        """How many of the first symbols are a pattern too short to learn from, if that is most of them."""
        period, share = repetition(self.told, point_count)
        if share <= MOSTLY_PERIODIC or period >= SHORTEST_PERIOD:
            return 0
        return period + int(np.argmax(np.append(self.told[period:] != self.told[:-period], True)))

    def after(self, count: int) -> "Window":
        """Without its first symbols, but for feedback."""
        earlier = np.append(self.taught[:MAX_FEEDBACK], self.told[:count])[-MAX_FEEDBACK:]
        return Window(
            self.samples,
            self.first + count,
            self.labels[count:],
            np.append(earlier, self.taught[MAX_FEEDBACK + count :]),
        )

    def novelty(self, period: int) -> int:
        """How many told symbols differ from the one a period before."""
        return int(np.count_nonzero(self.told[period:] != self.told[:-period]))

    def is_varied(self, point_count: int) -> bool:
        """Whether the told symbols are too random to favour a model that predicts them."""
        told = self.told[self.told < point_count]
        told = told[len(told) // 2 :]  # candidates are scored on these
        skew = (_coincidence(told) * point_count - 1) / (point_count - 1)
        unskewed = skew < PREDICTABLE or self.label_count == len(self.labels)
        return unskewed and repetition(self.told, point_count)[1] < MOST_REPETITION

    def extended(self, ahead: int) -> "Window":
        """With that many more symbols, of which nothing is known."""
        unknown = np.full(ahead, UNKNOWN, np.uint16)
        return self._replace(labels=np.append(self.labels, unknown), taught=np.append(self.taught, unknown))

    def hinted(self, hints: Labels) -> "Window":
        """With these for its last symbols."""
        return self._replace(taught=np.append(self.taught[: len(self.taught) - len(hints)], hints))

    @staticmethod
    def of(samples: Samples, first: int, labels: Labels) -> "Window":
        return Window(samples, first, labels, np.full(MAX_FEEDBACK + len(labels), UNKNOWN, np.uint16))


def _coincidence(symbols: Labels) -> float:
    """The chance that two of them, drawn at random, are the same."""
    return float(np.sum((np.bincount(symbols) / max(len(symbols), 1)) ** 2))


def repetition(symbols: Labels, point_count: int) -> tuple[int, float]:
    """The shortest period at which the known symbols most repeat, and how far beyond chance: 1 if always."""
    known, lags = symbols != UNKNOWN, min(MAX_FEEDBACK, len(symbols) - LEAST_PAIRS)
    if lags < 1:
        return 0, 0.0
    chance = _coincidence(symbols[known])
    if chance > PERIODIC:  # one symbol, over and over
        chance = 1 / point_count
    later = sliding_window_view(np.append(symbols[1:], np.full(lags, UNKNOWN, np.uint16)), len(symbols))
    pairs = (later != UNKNOWN) & known
    counts, same = (rows.sum(axis=1, dtype=np.int32) for rows in (pairs, pairs & (later == symbols)))
    excess = (same / np.maximum(counts, 1) - chance) / (1 - chance)
    period, best = 0, 0.0
    for at in np.flatnonzero((counts >= LEAST_PAIRS) & (excess**2 * counts > CHANCE**2 * chance / (1 - chance))):
        if excess[at] > best + 0.05:
            period, best = int(at) + 1, float(excess[at])
    return period, best
