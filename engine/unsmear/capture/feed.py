"""Passes a capture's samples and labels through an equalizer."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unsmear import Config, Result, Stats
from unsmear.capture.backend import Backend
from unsmear.capture.training import Sent

CHUNK_VALUES = 2**19  # samples, or posteriors, in one call


def chunk_samples(config: Config) -> int:
    """How many samples to pass at once, so that neither they nor their posteriors take much memory.

    >>> chunk_samples(Config(constellation="qam256", samples_per_symbol=2))
    4096
    """
    posteriors = config.streams * len(config.build_constellation()) / config.samples_per_symbol
    return math.ceil(CHUNK_VALUES / max(config.channels, posteriors))


class Feed:
    """Labels the first `train` symbols, and gives one result for each symbol that was captured.

    >>> from unsmear import Equalizer, simulate
    >>> from unsmear.capture.training import from_pattern
    >>> equalizer = Equalizer(constellation="pam2")
    >>> sent = from_pattern("prbs9", equalizer.constellation)
    >>> feed = Feed(equalizer, sent, train=500)
    >>> results = feed.process(simulate.link("pam2", symbols=sent.read(0, 2000), snr_db=20).samples), feed.finish([])
    >>> sum(map(len, results)), feed.stats.trained
    (2000, 500)
    """

    def __init__(self, equalizer: Backend, sent: Sent | Sequence[Sent] | None, train: float) -> None:
        self.equalizer, self.config, self.train = equalizer, equalizer.config, train
        self._sent = [sent] if isinstance(sent, Sent) else sent  # for each stream
        self.samples = self.labelled = 0
        self.stats: Stats

    def process(self, samples: NDArray[Any]) -> Result:
        """Takes the next (n,) or (n, channels) samples, and returns the results that have become ready."""
        self.samples += len(samples)
        first, due = self.labelled, int(min(self.train, math.ceil(self.samples / self.config.samples_per_symbol) + 1))
        if not self._sent or due <= first:
            return self.equalizer.process(samples)
        self.labelled = due
        return self.equalizer.process(samples, np.stack([each.read(first, due) for each in self._sent], axis=1), first)

    def finish(self, outputs: Iterable[str]) -> Result:
        """The last results, with the named outputs. Sets `stats`."""
        tail = self.equalizer.flush()
        self.stats = self.equalizer.stats()
        # A flush runs on to the nominal position, past the capture's end by as much as the samples lag.
        count = len(tail)
        if self.stats.delay is not None and not (self.config.frame and self.config.frame.preamble):
            captured = math.ceil((self.samples - 0.5) / self.config.samples_per_symbol - self.stats.delay)
            count = min(count, max(0, captured - tail.start))
        arrays = {output: getattr(tail, output)[:count] for output in outputs}
        return Result(tail.start, count, tail.constellation, tail.bursts, None, **arrays)
