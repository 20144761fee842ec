"""What a capture's spectrum says of its signal."""

from typing import NamedTuple

from unsmear._acquire import survey
from unsmear.capture.series import Series

PIECES = (2**18, 2**15, 2**12)  # samples; a short one suits a burst
MOST_PIECES = 12  # of each size
LEAST_SAMPLES = 256


class Signal(NamedTuple):
    """In cycles, and symbols, a sample. A figure is None if nothing shows it."""

    carrier: float | None = None
    bandwidth: float | None = None
    symbol_rate: float | None = None


def likely_signal(capture: Series) -> Signal:
    """The strongest signal in a capture.

    >>> from unsmear import simulate
    >>> link = simulate.link("qpsk", 4000, samples_per_symbol=8, carrier=0.2, passband=True, snr_db=10)
    >>> found = likely_signal(Series.of("audio", link.samples))
    >>> round(found.carrier, 2), round(1 / found.symbol_rate, 2)
    (0.2, 8.0)
    """
    best, clearest = Signal(), 0.0
    for size in PIECES if capture.length >= LEAST_SAMPLES else ():
        count = min(-(-capture.length // size), MOST_PIECES)
        for number in range(count):
            start = max(capture.length - size, 0) * number // max(count - 1, 1)
            samples = survey.cleaned(capture.read(start, start + size))
            band = survey.occupied_band(samples)
            rate, strength = survey.symbol_rate(samples, band)
            if strength > clearest or best == Signal():
                best, clearest = Signal(band and band.centre, band and band.width, rate), strength
        if clearest > 4 * survey.LINE:
            break
    return best
