"""Finds which part of a standard pattern a capture holds.

A short pattern is simply searched through. A long one is read from the signal: any `order` correct bits in a row
give all the others, and a run of decisions that obeys the register's rule is likely to be nearly correct. Such a
guess is mended against the decisions around it, and then put to the same test as any other match.
"""

from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

import unsmear
from unsmear import Config, Constellation, prbs
from unsmear.capture.locate import SLACK, STRETCH, Locator, Place
from unsmear.capture.score import rotations
from unsmear.capture.series import Series
from unsmear.capture.training import from_pattern

Bits = NDArray[np.uint8]

SHORT_ORDER = 15  # up to this order, a search of the whole pattern is quick
SEARCHABLE_ORDER = 23  # and up to this, searching it takes seconds or minutes, not hours
SIGNAL_SETTINGS = {"constellation", "samples_per_symbol", "carrier", "dispersion", "latency"}
PROBES = 8
RUNS_TRIED = 8
MENDING_REACH = 4096  # bits either side of a run
SHORTEST_RUN = 20  # bits that obey the rule; chance gives about 16 in a stretch
SIGN_SYMBOLS = 512  # enough to show the pulse's sign, and too few for the clock to drift
CURSOR_REACH = 3  # symbols either side of a match in which the pulse peaks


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
    polarities = [from_pattern(name, constellation, inverted) for inverted in _polarities(constellation)]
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


def is_inverted(place: Place, capture: Series, config: Config) -> bool | None:
    """Whether the capture holds the complement of the standard pattern found at `place`, or that pattern upside down.

    None if the two cannot be told apart, because a carrier's unknown phase would turn one into the other.

    >>> from unsmear import simulate
    >>> config, bits = Config(constellation="pam2"), prbs.bits("prbs7", 2000, inverted=True)
    >>> capture = Series.of("samples", simulate.link("pam2", symbols=bits, snr_db=20).samples)
    >>> is_inverted(locate_pattern("prbs7", capture, config), capture, config)
    True
    """
    constellation, rate = config.build_constellation(), config.samples_per_symbol
    if place.sent.inverted:
        return True
    if config.carrier or np.iscomplexobj(capture.read(0, 1)):
        return False if len(_polarities(constellation)) > 1 else None
    first = max(0, round(place.position - CURSOR_REACH * rate))
    samples = capture.read(first, round(place.position + (SIGN_SYMBOLS + CURSOR_REACH) * rate)).astype(float)
    samples = np.nan_to_num(samples - samples[np.isfinite(samples)].mean(), posinf=0, neginf=0)
    values = constellation.unit[place.sent.read(0, SIGN_SYMBOLS)].real
    instants = place.position - first + np.arange(SIGN_SYMBOLS) * rate
    lags = np.arange(-CURSOR_REACH, CURSOR_REACH + 0.5, 0.5) * rate
    pulse = np.interp(instants + lags[:, None], np.arange(len(samples)), samples, 0, 0) @ (values - values.mean())
    return bool(pulse[np.abs(pulse).argmax()] < 0)


def _polarities(constellation: Constellation) -> tuple[bool, ...]:
    """Inverted bits need no search of their own if they only turn the points, since the search ignores phase."""
    complements = constellation.indices_from_bits(1 - constellation.bits)
    is_turn = any(np.array_equal(complements, turned) for turned in rotations(constellation))
    return (False,) if is_turn else (False, True)


def _decisions(samples: NDArray[Any], config: Config) -> Iterator[tuple[NDArray[np.uint16], float]]:
    """Decisions made without training, and the position of the first: by plain slicing, then by a blind start."""
    constellation, rate = config.build_constellation(), config.samples_per_symbol
    finite = samples[np.isfinite(samples)]
    if len(finite) < 2 or not finite.std():
        return
    scaled = constellation.centre + constellation.scale * (samples - finite.mean()) / finite.std()
    for first in np.unique(np.arange(0, rate, rate / 3).astype(int)):
        yield constellation.nearest(scaled[np.arange(first, len(samples) - 1, rate).round().astype(int)]), first
    equalizer = unsmear.Equalizer(**config.model_dump(include=SIGNAL_SETTINGS))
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
    for inverted in _polarities(constellation):
        for turned in readings:
            bits = constellation.bits[turned[symbols]].ravel() ^ np.uint8(inverted != register.inverted)
            if len(bits) <= register.order:
                return
            broken = bits[register.order :].copy()
            for lag in register.lags:
                broken ^= bits[register.order - lag : -lag]
            broken |= np.convolve(bits, np.ones(register.order), "valid")[1:] == 0  # silence obeys every rule
            breaks = np.flatnonzero(np.concatenate([[1], broken, [1]]))
            runs = np.diff(breaks) - 1
            longest = [int(breaks[run]) for run in np.argsort(-runs)[:RUNS_TRIED] if runs[run] >= SHORTEST_RUN]
            if not longest:
                continue
            _, at, state = max((_mended(register, bits, at) for at in longest), key=lambda guess: guess[0])
            # Start early enough that a whole template lies inside the decisions.
            symbol = max(0, min(at // width, len(symbols) - locator.template - SLACK))
            state = register.jump(state, symbol * width - at - register.order)
            sent = from_pattern(name, constellation, inverted, state)
            if place := locator.near(sent, position + symbol * locator.rate, STRETCH):
                yield place


def _mended(register: prbs.Register, bits: Bits, at: int) -> tuple[float, int, Bits]:
    """The state near `bits[at:]` that best explains the bits around it: its net agreement with them, `at`, and it.

    A wrong bit in a state spoils few of the next thousands, so the search would accept it.
    """
    first, stop = max(0, at - MENDING_REACH), min(len(bits), at + MENDING_REACH)
    effects = _effects(register)[:, first - at + MENDING_REACH : stop - at + MENDING_REACH]
    state = bits[at : at + register.order].copy()
    agreement = (1 - 2 * bits[first:stop].astype(np.float32)) * effects[:-1][state == 1].prod(axis=0)
    while True:
        scores = (effects * agreement) @ effects.T  # with any two bits changed, or one, or none
        one, other = np.unravel_index(scores.argmax(), scores.shape)
        if scores[one, other] <= scores[-1, -1]:
            return float(scores[-1, -1]), at, state
        agreement *= effects[one] * effects[other]
        state[[bit for bit in (one, other) if bit < register.order]] ^= 1


@cache
def _effects(register: prbs.Register) -> NDArray[np.float32]:
    """(order + 1, 2 · MENDING_REACH): −1 where changing each of a state's bits changes the pattern; then all ones."""
    states = np.eye(register.order + 1, register.order, dtype=np.uint8)
    earlier = register.jump(states.T, -MENDING_REACH - register.order).T
    return 1 - 2 * np.array([register.run(state, 2 * MENDING_REACH) for state in earlier], np.float32)
