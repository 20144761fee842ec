"""Finds where the sent symbols are in a whole capture, even if it began in the middle of them."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from unsmear import UNKNOWN, Config
from unsmear.capture.progress import bar, progress_bar
from unsmear.capture.series import Series
from unsmear.capture.training import Sent

TEMPLATE = 256  # symbols sought at once; with complex samples the cost grows with it, by the carriers to try
CHECKS = (1, 2, 4, 8)  # templates further on, which tell the true start from a repeat of its first symbols
ABOUT_EQUAL = 0.8  # a later match wins only if this share of its strength still beats the earlier one
STRETCH = 2**15  # symbols of the capture searched at once
MOST_SAMPLES = 2**23  # of those
AUTO_SYMBOLS = 512  # around a search, in which to find a carrier or a dispersion
PROBE = 2**13  # symbols of the capture that are sought in the sequence, when its start was not captured
MOST_SHORT_PROBES = 1000  # the shorter the capture, the more steps through the sequence, and the less they show
SEQUENCE_PROBES = 4  # each costs a search of the whole sequence
FIRST_STRETCH = 2**11  # most captures begin near the training, so the first looks are short
DRIFT = 1e-3  # the largest clock error allowed for when predicting where a symbol is
SLACK = 32  # symbols more, for echoes and filters


class Place(NamedTuple):
    """Symbol 0 of `sent` is at sample `position`."""

    sent: Sent
    position: float
    strength: float
    confirmed: bool = True  # everything that was checked further on matched too


class Locator:
    """Searches one capture for sequences. Positions are in samples.

    >>> from unsmear import simulate
    >>> from unsmear.capture.training import from_series
    >>> link = simulate.link("pam4", 3000, snr_db=25)
    >>> sent = from_series(Series.of("sent", link.symbols), "the link", link.constellation)
    >>> place = Locator(Series.of("late", link.samples[1000:]), Config(constellation="pam4")).sequence(sent)
    >>> place.sent.offset - round(place.position)
    1000
    """

    def __init__(self, capture: Series, config: Config) -> None:
        self.capture = capture
        self.rate, self._config = config.samples_per_symbol, config
        self._stretch = min(STRETCH, int(MOST_SAMPLES / self.rate))
        self.unit = config.build_constellation().unit
        self.template = max(1, min(TEMPLATE, int(capture.length / self.rate / 3)))

    def sequence(self, sent: Sent) -> Place | None:
        """The first whole pass of the sequence or, failing that, as much of it as was captured."""
        place = self.start_of(sent)
        if place is None or not place.confirmed:
            inside = self.middle_of([sent], self.spread(SEQUENCE_PROBES))
            if inside and (place is None or inside.strength * ABOUT_EQUAL > place.strength):
                return self.rewound(inside)
        if place is None:
            return None
        is_cut_short = self._earliest_end(place) > self.capture.length
        if sent.loops or is_cut_short:
            earlier = self.rewound(place._replace(sent=replace(sent, loops=True)))
            if sent.loops or earlier.position < place.position - 4 * TEMPLATE * self.rate:
                return earlier
        return place

    def repeats(self, place: Place) -> bool:
        """Whether another pass follows the one at `place`."""
        left = place.sent.length - place.sent.offset
        again = self.near(replace(place.sent, offset=0), place.position + left * self.rate, left)
        if again is None:
            return False
        return again.strength > place.strength / 2 and again.position > place.position + left * self.rate / 2

    def start_of(self, sent: Sent) -> Place | None:
        """The earliest of the strongest places where the sequence begins."""
        best, start, span = None, 0.0, FIRST_STRETCH * self.rate
        with bar("Searching", self.capture.length, "samples") as shown:
            while start < self.capture.length:
                shown.update(start - shown.n)
                best = self.best(self._within(sent, start, span), best)
                start, span = start + span, min(2 * span, self._stretch * self.rate)
                if best and best.confirmed:
                    if best.strength >= ABOUT_EQUAL or sent.loops:
                        break
                    start = max(start, self._earliest_end(best))  # passes do not overlap
        return best

    def middle_of(self, candidates: list[Sent], starts: Iterable[int]) -> Place | None:
        """Any part of one of the sequences, in the first of the probes at `starts` that holds one."""
        for start in starts:
            # A probe holds at least one of a row of templates that lie this close together.
            stride = max(1, int(min(PROBE, (self.capture.length - start) / self.rate) * 0.9) - self.template)
            last = max(candidates[0].length - (1 if candidates[0].loops else self.template), 0)
            if stride < SLACK or (stride < PROBE / 4 and last / stride > MOST_SHORT_PROBES):
                continue
            offsets = [*range(0, last, stride), last]
            place = self.best(
                place
                for offset in progress_bar("Searching the pattern", last, "symbols", offsets, stride)
                for sent in candidates
                for place in self._within(sent.shifted(offset), start, PROBE * self.rate)
            )
            if place and place.confirmed:
                return place
        return None

    def spread(self, most: int) -> list[int]:
        """Where probes begin, evenly through the capture."""
        count = min(most, math.ceil(2 * self.capture.length / self.rate / PROBE))
        return [self.capture.length * number // count for number in range(count)]

    def best(self, places: Iterable[Place], best: Place | None = None) -> Place | None:
        """The first place, unless a later one is clearly stronger."""
        for place in places:
            to_beat = best.strength / ABOUT_EQUAL if best else 0
            if place.strength > to_beat and (place := self._checked(place)).strength > to_beat:
                best = place
                if best.confirmed and best.strength >= ABOUT_EQUAL:  # nothing can beat it
                    break
        return best

    def near(self, sent: Sent, position: float, distance: float) -> Place | None:
        """The match nearest to a position that was predicted from `distance` symbols away."""
        slack = (SLACK + DRIFT * distance) * self.rate
        places = list(self._within(sent, position - slack, 2 * slack))
        strongest = max((place.strength for place in places), default=0)
        strong = (place for place in places if place.strength >= ABOUT_EQUAL * strongest)
        return min(strong, key=lambda place: abs(place.position - position), default=None)

    def rewound(self, place: Place) -> Place:
        """Follows the sequence back to where it, the signal or the capture begins."""
        step = self._stretch
        while step >= SLACK:
            room = math.floor(place.position / self.rate)
            back = min(step, room if place.sent.loops else min(room, place.sent.offset))
            if back <= 0:
                break
            earlier = self.near(place.sent.shifted(-back), place.position - back * self.rate, back)
            moved = earlier is not None and earlier.position <= place.position - back * self.rate / 2
            if earlier and moved and earlier.strength >= ABOUT_EQUAL * place.strength:
                place = place._replace(sent=earlier.sent, position=earlier.position)
            else:
                step = back // 2
        return place

    def _earliest_end(self, place: Place) -> float:
        return place.position + (place.sent.length * (1 - DRIFT) - SLACK) * self.rate

    def _checked(self, place: Place) -> Place:
        """With the mean strength of its own template and of later ones. If it is periodic, a later one places it."""
        strengths, ambiguous = [place.strength], self._is_periodic(place.sent)
        distances = [check * self.template for check in CHECKS]
        to_last = place.sent.length - place.sent.offset - self.template
        if ambiguous and 0 < to_last < distances[-1]:  # only its last few symbols, a sync word, may break the pattern
            distances = sorted({*distances, to_last})
        for distance in distances:
            later, position = place.sent.shifted(distance), place.position + distance * self.rate
            if position + self.template * self.rate <= self.capture.length and UNKNOWN not in self._labels(later):
                match = self.near(later, position, distance)
                strengths.append(match.strength if match else 0)
                if ambiguous and match and not self._is_periodic(later):
                    place, ambiguous = place._replace(position=match.position - distance * self.rate), False
        return place._replace(strength=float(np.mean(strengths)), confirmed=min(strengths) > 0)

    def _is_periodic(self, sent: Sent, longest: int = SLACK) -> bool:
        """Whether the template would match as well some symbols off, as a clock pattern does."""
        labels = self._labels(sent)
        periods = range(1, min(longest, len(labels) // 2) + 1)
        return any(np.array_equal(labels[period:], labels[:-period]) for period in periods)

    def _labels(self, sent: Sent) -> np.ndarray:
        return sent.read(0, self.template)

    def _within(self, sent: Sent, start: float, span: float) -> Iterator[Place]:
        """Matches of the sequence's first symbols that begin in a span of samples."""
        from unsmear.search import find_training

        labels = self._labels(sent)
        known = labels != UNKNOWN
        if not known.any():
            return
        values = np.where(known, self.unit[labels * known], 0)[: np.flatnonzero(known)[-1] + 1]
        carrier, dispersion = self._config.carrier, self._config.dispersion
        slack = SLACK + (self._config.latency if dispersion else 0) + AUTO_SYMBOLS * ("auto" in (carrier, dispersion))
        first = max(0, math.floor(start - slack * self.rate))
        overlap = len(values) / 2 * self.rate
        samples = self.capture.read(first, math.ceil(start + span + overlap + (len(values) + slack) * self.rate))
        # Further on, a match would be of the first few values only.
        last = min(start + span + self.rate, self.capture.length - overlap)
        matches = (
            find_training(samples, values, self.rate, carrier=carrier, dispersion=dispersion) if len(samples) else []
        )
        if len(matches) > 1 and not self._is_periodic(sent, TEMPLATE):
            # 1010… and a sync word match nearly as well a few symbols off, but only one such place can be true.
            positions, strengths = np.array([(match.position, match.strength) for match in matches]).T
            lows, highs = positions.searchsorted([positions - overlap, positions + overlap])
            strongest = [strengths[low:high].max() for low, high in zip(lows, highs, strict=True)]
            matches = list(compress(matches, strengths == strongest))
        for match in matches:
            if start - (SLACK + self.template) * self.rate <= first + match.position <= last:
                yield Place(sent, first + match.position, match.strength)
