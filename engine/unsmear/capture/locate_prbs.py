"""Finds which part of a standard pattern a capture holds.

A short pattern is simply searched through. A long one is read from the signal: any `order` correct bits in a row
give all the others, and a run of decisions that obeys the register's rule is likely to be correct. Each such guess
is then put to the same test as any other match.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

import unsmear
from unsmear import Config, Constellation, prbs
from unsmear.capture.locate import SLACK, STRETCH, Locator, Place
from unsmear.capture.readers import Series
from unsmear.capture.score import rotations
from unsmear.capture.training import from_pattern

SHORT_ORDER = 15  # up to this order, a search of the whole pattern is quick
SEARCHABLE_ORDER = 23  # and up to this, searching it takes seconds or minutes, not hours
PROBES = 8
RUNS_TRIED = 3
SHORTEST_RUN = 20  # bits that obey the rule; chance gives about 16 in a stretch


def locate_pattern(name: str, capture: Series, config: Config) -> Place | None:
    """Where a standard pattern's signal begins in the capture, with the pattern from there on.

    >>> from unsmear import simulate
    >>> link = simulate.link("pam2", symbols=prbs.bits("prbs9", 2000, start=300), snr_db=20)
    >>> place = locate_pattern("prbs9", Series.of("samples", link.samples), Config(constellation="pam2"))
    >>> place.sent.offset - round(place.position)
    300
    """
    locator, constellation = Locator(capture, config), config.build_constellation()
    order = prbs.PATTERNS[name].order
    # With two points, inverting the bits only changes the sign, which the search ignores.
    polarities = [from_pattern(name, constellation, inverted) for inverted in (False, True)[: len(constellation) - 1]]
    starts = locator.spread(PROBES)
    if order > SHORT_ORDER:
        for start in starts:
            samples = capture.read(start, int(start + STRETCH * locator.rate))
            for symbols, first in _decisions(samples, config):
                place = locator.best(_guesses(name, symbols, start + first, locator, constellation))
                if place and place.confirmed:
                    return locator.rewound(place)
        starts = starts[:1] if order <= SEARCHABLE_ORDER else []
    place = locator.middle_of(polarities, starts)
    if place is None:  # a burst between the probes
        place = locator.best(filter(None, map(locator.start_of, polarities)))
    return place and locator.rewound(place)


def _decisions(samples: NDArray[Any], config: Config) -> Iterator[tuple[NDArray[np.uint16], float]]:
    """Decisions made without training, and the position of the first: by plain slicing, then by a blind start."""
    constellation, rate = config.build_constellation(), config.samples_per_symbol
    finite = samples[np.isfinite(samples)]
    if len(finite) < 2 or not finite.std():
        return
    scaled = constellation.centre + constellation.scale * (samples - finite.mean()) / finite.std()
    for first in np.unique(np.arange(0, rate, rate / 3).astype(int)):
        yield constellation.nearest(scaled[np.arange(first, len(samples) - 1, rate).round().astype(int)]), first
    equalizer = unsmear.Equalizer(constellation=config.constellation, samples_per_symbol=rate)
    result = unsmear.Result.join([equalizer.process(samples), equalizer.flush()])
    if result.locked.any():
        yield result.symbols, 0


def _guesses(
    name: str, symbols: NDArray[np.uint16], position: float, locator: Locator, constellation: Constellation
) -> Iterator[Place]:
    """Matches for the states that the longest lawful runs of bits imply, under each rotation and polarity."""
    register, width = prbs.PATTERNS[name], constellation.bits_per_symbol
    readings = rotations(constellation)
    if constellation.is_complex:  # I and Q may be swapped
        mirrored = constellation.nearest(constellation.centre + constellation.scale * constellation.unit.conj())
        readings += [turned[mirrored] for turned in readings]
    for inverted in (False, True):
        for turned in readings:
            bits = constellation.bits[turned[symbols]].ravel() ^ np.uint8(inverted)
            if len(bits) <= register.order:
                return
            broken = bits[register.order :].copy()
            for lag in register.lags:
                broken ^= bits[register.order - lag : -lag]
            broken |= np.convolve(bits, np.ones(register.order), "valid")[1:] == 0  # silence obeys every rule
            breaks = np.flatnonzero(np.concatenate([[1], broken, [1]]))
            runs = np.diff(breaks) - 1
            for run in np.argsort(-runs)[:RUNS_TRIED]:
                if runs[run] < SHORTEST_RUN:
                    break
                at = int(breaks[run])
                # Start early enough that a whole template lies inside the decisions.
                symbol = max(0, min(at // width, len(symbols) - locator.template - SLACK))
                state = register.jump(bits[at : at + register.order], symbol * width - at - register.order)
                sent = from_pattern(name, constellation, inverted, state)
                if place := locator.near(sent, position + symbol * locator.rate, STRETCH):
                    yield place
