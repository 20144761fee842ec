"""Find known symbols in samples of unknown delay, gain, phase and carrier offset.

Correlation proposes places. A small least-squares equalizer then has to explain more of the known values than
chance allows, which is a test with an exact false-alarm rate and holds through a closed eye.
"""

import copy
import math
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import betainc

from unsmear._acquire.carrier import (
    MAX_RIVALS,
    NEAR_CARRIER,
    RIVAL_SPACING,
    far_carriers,
    likely_carriers,
)
from unsmear._acquire.fits import explained, overlapping_chances
from unsmear._acquire.lines import strongest
from unsmear._frontend.alignment import Alignment
from unsmear._frontend.chain import FrontEnd
from unsmear._frontend.level import level_of
from unsmear._frontend.samples import Samples
from unsmear.config import working_rate

MARGIN = 8  # symbols read beyond the places searched
TEST_SIZES = (1, 3, 5, 9, 17)  # taps of the equalizers tried
EQUAL_STRENGTH, SAME_SCORE = 0.7, 0.98  # of the best score
EQUAL_FIT = 1.4  # times the least error: a repeated word matched one period off leaves more
STRONG_TAP = 0.75  # of the strongest tap's amplitude: a tie, settled by the place expected
HOPEFUL_ALARMS = 10.0  # false alarms, at the coarse carrier offset
LEAST_CAPTURED = 0.4  # of the values: a capture may begin in the middle of them
LEAST_VALUES = 8
CACHED_TEMPLATES = 2**16  # values
MAX_WORK = 2e7  # places × span: holds a search's memory to about 100 MB
BEYOND_DOUBT = 1e-30  # a chance that no overlap of taps could bring near a false alarm
FAR_TRIALS = 0.5 / NEAR_CARRIER
MOST_TESTS = 5
MOSTLY_CAPTURED = 0.8
PEAK_MARGIN, SURE_PEAK = 10.0, 0.4  # beyond the best of many chance scores; and a score that is always tested

_SHIFTS = np.array(sorted(range(-8, 9), key=abs))


class Match(NamedTuple):
    """Where known values begin."""

    position: float  # of the first value, in samples
    carrier_offset: float  # cycles a symbol
    strength: float  # the share of the values' power that the samples explain
    carrier_spread: float = 0.0
    mirrored: bool = False  # I and Q are swapped
    rivals: tuple["Match", ...] = ()  # other carrier offsets and positions that the values cannot rule out
    channel: int = 0


class Correlator:
    """Looks for `values`, NaN where unknown, starting anywhere in `count` symbols from sample position `start`."""

    def __init__(
        self, samples: Samples, period: float, values: NDArray[Any], start: float, count: int, carrier: float = 0.0
    ) -> None:
        self._period, self._start, self._carrier = period, start, carrier
        self._is_far = False
        self._rate, self._parts = working_rate(period), samples.parts
        if self._parts > 1:  # the carrier offsets to try grow with the values' span
            values = values[: max(int(MAX_WORK / (count * self._rate + len(values))), 128)]
        self._times = np.flatnonzero(~np.isnan(values))
        self._values = values[self._times] if self._parts > 1 else values[self._times].real
        # A clock pattern matches itself nearly as well a few symbols off, so only a near tie counts as one.
        self._tie = (1 + _self_likeness(values)) / 2
        self._places = count * self._rate
        first, span = start - MARGIN * period, count + len(values) + 2 * MARGIN
        level = level_of(samples.between(first, first + span * period))
        self.silent = level is None
        self._scores = np.zeros(0)
        if level is not None and len(self._times) >= LEAST_VALUES and (self._values != self._values[0]).any():
            self._samples = FrontEnd(period, samples.parts).run(samples, Alignment(first, (level,)), span)
            self._length = len(values)
            self._correlate()

    def nearest(self, expected: float, false_alarms: float) -> Match | None:
        """Among the strongest matches, the one nearest to the expected sample position."""
        match = self._nearest(expected, false_alarms)
        for far in self._retuned([match] if match and match.strength > SURE_PEAK else []):
            other = far._nearest(expected, false_alarms / FAR_TRIALS)
            if other and (not match or other.strength > match.strength):
                return other
        return match

    def matches(self, false_alarms: float, once: bool = False) -> list[Match]:
        """In order, every match that no much stronger one overlaps; with `once`, a clock pattern's best alone."""
        found = list(self._matches(false_alarms, once))
        for far in self._retuned(found):
            found += [
                match for match in far._matches(false_alarms / FAR_TRIALS, once) if self._is_new(match.position, found)
            ]
        return sorted(found)

    def _is_new(self, position: float, found: list[Match]) -> bool:
        return all(abs(position - match.position) > self._length * self._period / 2 for match in found)

    def _retuned(self, found: list[Match]) -> Iterator["Correlator"]:
        """This search again, at each far carrier offset that some place suggests where nothing was found."""
        if self._parts == 1 or not self._scores.size or (found and self._places < self._length * self._rate):
            return
        samples = self._samples[MARGIN * self._rate :]
        for place, carrier in far_carriers(samples, self._rate, self._values, self._times, self._places):
            position = self._start + place * self._period / self._rate
            if abs(carrier - self._carrier) > NEAR_CARRIER / 2 and self._is_new(position, found):
                far = copy.copy(self)
                far._carrier, far._is_far = carrier, True
                far._correlate()
                yield far

    def _nearest(self, expected: float, false_alarms: float) -> Match | None:
        peaks = self._peaks()
        strong = (
            peaks[self._scores[peaks] >= max(EQUAL_STRENGTH, self._tie**2) * self._scores[peaks].max()]
            if len(peaks)
            else peaks
        )
        aim = (expected - self._start) / self._period * self._rate
        nearest = sorted(strong, key=lambda peak: abs(peak - aim))
        tied = [peak for peak in nearest if self._scores[peak] >= SAME_SCORE * self._scores.max()]
        nearest = list(dict.fromkeys(nearest[:MOST_TESTS] + tied[:1]))
        matches = [match for peak in nearest if (match := self._test(peak, aim, false_alarms))]
        least_left = min((1 - match.strength for match in matches), default=0)
        return next((match for match in matches if 1 - match.strength <= EQUAL_FIT * least_left + 0.02), None)

    def _matches(self, false_alarms: float, once: bool) -> Iterator[Match]:
        reach = int(self._times[-1]) * self._rate if len(self._times) else 0
        for peak in self._peaks():
            rival = self._scores[max(peak - reach, 0) : peak + reach].max()
            if self._scores[peak] >= (rival if once and self._tie > STRONG_TAP else EQUAL_STRENGTH * rival) and (
                match := self._test(peak, -np.inf, false_alarms)
            ):
                yield match

    def _correlate(self) -> None:
        """For each place: the best score over carrier offsets and mirroring, and which hypothesis gave it."""
        rate, length, size = self._rate, self._length, 1 << (len(self._samples) - 1).bit_length()
        steps = math.ceil(2 * NEAR_CARRIER * length - 0.5) if self._parts > 1 else 0
        self._offsets = self._carrier + np.arange(-steps, steps + 1) / (2 * length)
        centred = (self._values - self._values.mean()).astype(complex)
        make = _templates if size * len(self._offsets) > CACHED_TEMPLATES else _cached_templates
        spectra = make(centred.tobytes(), (self._times * rate).tobytes(), (self._offsets / rate).tobytes(), size).copy()
        powers = np.abs(self._samples) ** 2
        spectra[:-2] *= np.fft.fft(self._samples, size)
        spectra[-2:] *= np.fft.fft([powers, (powers > 0).astype(np.float32)], size)
        sums = np.fft.ifft(spectra)[:, : self._places + 2 * MARGIN * rate]
        energy, captured = sums[-2].real, np.maximum(sums[-1].real / len(self._times), LEAST_CAPTURED)
        energy = np.maximum(energy, 1e-4 * energy.max() + 1e-12) * captured * np.sum(np.abs(centred) ** 2)
        self._taps = (sums[:-2].real ** 2 + sums[:-2].imag ** 2) / energy
        # An echoing channel spreads the match over neighbouring symbols. So would a clock pattern, were it alone.
        inner = slice(MARGIN * rate, MARGIN * rate + self._places)
        shifts = (0,) if self._tie > STRONG_TAP else (-rate, 0, rate)
        spread = sum(self._taps[:, inner.start + shift : inner.stop + shift] for shift in shifts)
        scores = (spread + self._taps[:, inner]) / 2
        scores[len(self._offsets) :] *= EQUAL_STRENGTH  # mirrored only where clearly better
        self._scores, self._hypotheses = scores.max(axis=0), scores

    def _peaks(self) -> NDArray[np.intp]:
        """Places that score best within a few symbols, and well enough that a test might pass."""
        if not self._scores.size:
            return np.zeros(0, np.intp)
        scores, reach = self._scores, 4 * self._rate
        chance = min((2 * math.log(self._hypotheses.size) + PEAK_MARGIN) / (self._parts * len(self._times)), SURE_PEAK)
        places = np.flatnonzero(scores > chance)
        around = np.clip(places[:, None] + np.arange(-reach, reach + 1), 0, len(scores) - 1)
        return places[around[np.arange(len(places)), scores[around].argmax(axis=1)] == places]  # type: ignore[no-any-return]

    def _rows(self, centres: NDArray[np.intp], shifts: NDArray[Any]) -> NDArray[Any]:
        return np.asarray(np.take(self._samples, centres[:, None] + shifts, mode="clip"), self._values.dtype)

    def _twins(self, place: int, hypothesis: int) -> list[int]:
        """Shifts at which another carrier offset matches about as well: a chirp delayed looks like a chirp turned."""
        shifts = np.array([1, -1, 2, -2, 3, -3, 4, -4, 5, -5, 6, -6]) * self._rate
        taps = self._taps[:, np.clip(place + MARGIN * self._rate + shifts, 0, self._taps.shape[1] - 1)]
        strong = taps.max(axis=0) > self._taps[hypothesis, place + MARGIN * self._rate] / 2
        return shifts[strong & (np.abs(taps.argmax(axis=0) - hypothesis) > 1)].tolist()  # type: ignore[no-any-return]

    def _test(self, peak: int, aim: float, false_alarms: float) -> Match | None:
        rate, hypothesis = self._rate, int(self._hypotheses[:, peak].argmax())
        mirrored, carrier = hypothesis >= len(self._offsets), float(self._offsets[hypothesis % len(self._offsets)])
        near = peak + np.arange(-2 * rate, 2 * rate + 1)
        place = int(near[self._taps[hypothesis, near + MARGIN * rate].argmax()])
        centres = place + (MARGIN + self._times) * rate
        present = self._samples[centres] != 0
        present |= present.mean() > MOSTLY_CAPTURED  # scattered zeros are values; long runs of them were not captured
        times, values = self._times[present], (self._values.conj() if mirrored else self._values)[present]
        sizes = np.array([size for size in TEST_SIZES if 2 * size + 4 <= len(times)], int)
        if not len(sizes):
            return None
        rows = self._rows(centres[present], _SHIFTS)

        def fit(carrier: float) -> tuple[float, float]:
            """The false alarms to expect from a fit this good, and its strength."""
            turned = rows * np.exp(-2j * np.pi * carrier * times)[:, None] if self._parts > 1 else rows
            left = np.clip(1 - explained(turned[:, : sizes[-1]], values)[sizes - 1], 1e-12, 1)
            chances = betainc((len(times) - 1 - sizes) * self._parts / 2, sizes * self._parts / 2, left)
            if BEYOND_DOUBT < chances.min() < false_alarms:
                chances = np.maximum(
                    chances, overlapping_chances(values, times * rate, _SHIFTS, sizes, left, self._parts)
                )
            trials = len(sizes) * self._hypotheses.size * self._parts
            return float(chances.min() * trials), float(np.max(1 - left * len(times) / (len(times) - sizes)))

        def match(carrier: float, spread: float, strength: float) -> Match:
            """At the strongest tap. Ties go to the place expected."""
            taps = np.abs((rows * (values.conj() * np.exp(-2j * np.pi * carrier * times))[:, None]).sum(axis=0))
            strong = place + _SHIFTS[taps >= max(STRONG_TAP, self._tie) * taps.max()]
            best = strong[np.abs(strong - aim).argmin()] if math.isfinite(aim) else place + _SHIFTS[taps.argmax()]
            position = float(self._start + best * self._period / rate)
            return Match(position, -carrier if mirrored else carrier, strength, spread, mirrored)

        (alarms, strength), spread, others = fit(carrier), 0.0, list[float]()
        if self._parts > 1 and alarms < HOPEFUL_ALARMS:
            shifts = _SHIFTS[: min(sizes[-1], 4 * rate + 1)]
            (carrier, spread, others), *twins = (
                likely_carriers(self._rows(centres[present] + twin, shifts), values, times, self._carrier)
                for twin in (0, *self._twins(place, hypothesis))
            )
            for twin_carrier, _, near_twin in twins:
                others += [twin_carrier, *near_twin]
            others = list({round(other / RIVAL_SPACING * 4): other for other in others}.values())[:MAX_RIVALS]
            alarms, strength = min(fit(carrier), (alarms, strength))
        if not alarms < false_alarms or (self._is_far and _is_tone_enough(values, times, strength)):
            return None
        rivals = tuple(match(other, RIVAL_SPACING, strength) for other in others)
        return match(carrier, spread, strength)._replace(rivals=rivals)


def _is_tone_enough(values: NDArray[Any], times: NDArray[Any], strength: float) -> bool:
    """Whether any tone would match as well: under the right carrier offset, it is a clock pattern."""
    spread = np.zeros(times[-1] + 1, complex)
    spread[times] = values
    share = strongest(spread, 0.5)[1] / len(times)
    return share > 0.5 and 1 - strength > STRONG_TAP * (1 - share)


def _self_likeness(values: NDArray[Any]) -> float:
    """The values' greatest correlation with themselves a few symbols later, from 0 to 1."""
    values = np.nan_to_num(values)
    overlaps = [abs(np.vdot(values[lag:], values[:-lag])) for lag in range(1, min(MARGIN, len(values)))]
    return float(max(overlaps, default=0) / (np.vdot(values, values).real + 1e-30))


def _templates(values: bytes, places: bytes, offsets: bytes, size: int) -> NDArray[Any]:
    """Conjugate spectra: the values at each carrier offset, again mirrored if complex, then their mask twice."""
    known, at = np.frombuffer(values, complex), np.frombuffer(places, np.intp)
    turning = np.exp(2j * np.pi * np.frombuffer(offsets)[:, None] * at)
    rows = [known * turning, *[known.conj() * turning] * bool(known.imag.any()), np.ones((2, len(at)))]
    templates = np.zeros((sum(map(len, rows)), size), np.complex64)
    templates[:, at] = np.concatenate(rows)
    return np.fft.fft(templates).conj()


_cached_templates = lru_cache(maxsize=16)(_templates)  # a preamble is searched for over and over
