"""Finding known symbols in several channels, each of which may have its own delay and carrier."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unsmear._acquire.correlation import MARGIN, Correlator, Match
from unsmear._acquire.survey import cleaned
from unsmear._frontend.alignment import Alignment, Skew
from unsmear._frontend.samples import Samples
from unsmear._kernels.channels import MAX_SKEW_CARRIER
from unsmear._receiver.plan import Plan
from unsmear._receiver.window import Window

SAME_PLACE, CARRIER_SPREADS = 1.6, 1.5  # symbols, which the taps cover; and spreads
LEAST_SPREAD = 2e-4  # cycles a symbol
OWN_OSCILLATOR = 4.0  # spreads
JAMMED = 3.0  # the strongest direction's power over the next
MOST_BEAMS = 3
FALSE_ALARMS = 1e-3
MOST_VALUES = 512


def _beams(samples: Samples) -> Iterator[Samples]:
    """Mixtures of the channels that null their strongest direction, if that may be a jammer's."""
    if samples.stop - samples.start < 2 * samples.channels:
        return
    columns = np.stack([cleaned(column) for column in samples.columns.T])
    powers, directions = np.linalg.eigh(np.einsum("ik,jk->ij", columns, columns.conj()))
    if powers[-1] > JAMMED * powers[-2]:
        for direction in directions.T[-2::-1][:MOST_BEAMS]:
            yield samples.with_column(np.einsum("i,ik", direction.conj(), columns))


class Search:
    """A `Correlator` on each channel and, where none of them matches, on mixtures of them."""

    def __init__(
        self, samples: Samples, period: float, values: NDArray[Any], start: float, count: int, carrier: float = 0.0
    ) -> None:
        margin, self._place = 4 * MARGIN + count + len(values), (period, values, start, count, carrier)
        self._samples = samples.between(start - 4 * MARGIN * period, start + margin * period)
        self._channels = [Correlator(self._samples.channel(c), *self._place) for c in range(samples.channels)]
        self._overlap = len(values) * period / 2
        self.silent = all(each.silent for each in self._channels)

    @cached_property
    def _mixtures(self) -> list[Correlator]:
        return [Correlator(beam, *self._place) for beam in _beams(self._samples)] if len(self._channels) > 1 else []

    def nearest(self, expected: float, false_alarms: float) -> Match | None:
        false_alarms /= len(self._channels)
        found = [
            _from(channel, match)
            for channel, each in enumerate(self._channels)
            if (match := each.nearest(expected, false_alarms))
        ]
        if not found:
            found = [match for each in self._mixtures if (match := each.nearest(expected, false_alarms))]
        return max(found, key=lambda match: match.strength, default=None)

    def matches(self, false_alarms: float) -> list[Match]:
        """In order. Of those that overlap in different channels, the strongest."""
        false_alarms /= len(self._channels)
        lists = [[_from(c, m) for m in each.matches(false_alarms, once=True)] for c, each in enumerate(self._channels)]
        if not any(lists):
            lists = [each.matches(false_alarms, once=True) for each in self._mixtures]
        return sorted(
            match
            for own in lists
            for match in own
            if not any(self._beats(other, match) for others in lists if others is not own for other in others)
        )

    def _beats(self, other: Match, match: Match) -> bool:
        return abs(other.position - match.position) < self._overlap and other.strength > match.strength


def _from(channel: int, match: Match) -> Match:
    return match._replace(channel=channel, rivals=tuple(rival._replace(channel=channel) for rival in match.rivals))


def with_skews(plan: Plan, window: Window, alignment: Alignment) -> Alignment:
    """From the lead channel's alignment, that of them all. One in which the labels do not show goes with the lead."""
    if plan.channels == 1:
        return alignment
    values, period, widest = plan.values_of(window.labels[:MOST_VALUES]), plan.period, plan.config.widest_skew
    room = int((window.samples.stop - alignment.position) / period) - len(window.labels) - plan.reach
    start, count = alignment.position - widest * period, widest + min(max(room, 0), widest) + 1
    samples = window.samples.between(start - 4 * MARGIN * period, start + (count + len(values) + 4 * MARGIN) * period)
    carrier, skews = -alignment.carrier if alignment.mirrored else alignment.carrier, []
    for channel in range(plan.channels):
        match = None
        if channel != alignment.lead:
            looked = Correlator(samples.channel(channel), period, values, start, count, carrier)
            match = looked.nearest(alignment.position, FALSE_ALARMS / plan.channels)
        skews.append(_skew(match, alignment, period) if match else Skew())
    skews[alignment.lead] = Skew(spread=max(skew.spread for skew in skews))
    if plan.config.streams > 1 and all(abs(skew.carrier) <= OWN_OSCILLATOR * skew.spread for skew in skews):
        # A stream shows only faintly the phase of a channel that it needs for nulling another, so assume one carrier.
        skews = [skew._replace(carrier=0, spread=0, wander=0) for skew in skews]
    latest = max(skew.lag for skew in skews)
    skews = [skew._replace(lag=skew.lag - latest) for skew in skews]
    return alignment._replace(position=alignment.position + latest, skews=tuple(skews))


def _skew(match: Match, alignment: Alignment, period: float) -> Skew:
    lag, carrier = match.position - alignment.position, match.carrier_offset - alignment.carrier
    spread = max(match.carrier_spread + alignment.carrier_spread, LEAST_SPREAD)
    carrier *= CARRIER_SPREADS * spread < abs(carrier) < MAX_SKEW_CARRIER
    return Skew(lag * (abs(lag) > SAME_PLACE * period), carrier, spread, match.mirrored != alignment.mirrored)
