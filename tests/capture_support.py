"""For the tests of the readers and of the search."""

import numpy as np

from unsmear import Constellation, simulate
from unsmear.capture import readers

REAL = np.random.default_rng(0).integers(-120, 120, 40) / 8
IQ = REAL + 1j * REAL[::-1]


def picked(name, column=None, form=None):
    return readers.read(name, form, "--format").pick(column, "--column")


def samples(name, column=None, form=None):
    """In small pieces, so that every boundary is crossed."""
    return np.concatenate(list(picked(name, column, form).pieces(size=7)))


def packets(name, rate, clock, sync, payload, gaps):
    """After each gap of noise, a clean packet: alternating symbols, a sync word and a payload.

    Returns the samples, the symbols with a row for each packet, and the samples at which the packets start.
    """
    points, random = Constellation(name).points, np.random.default_rng([rate, clock, sync])
    sent = random.integers(len(points), size=(len(gaps), clock + sync + payload))
    sent[:, :clock], sent[:, clock:-payload] = np.resize([len(points) - 1, 0], clock), sent[0, clock:-payload]
    values = np.concatenate([np.r_[np.zeros(gap), points[row]] for gap, row in zip(gaps, sent, strict=True)])
    carrier = {"phase": 1, "carrier_offset": 1e-3} if np.iscomplexobj(points) else {}
    link = simulate.link(
        name,
        values=np.r_[values, np.zeros(30)],
        samples_per_symbol=rate,
        rolloff=0.5,
        taps=[1, 0.15],
        snr_db=22,
        **carrier,
    )
    return link.samples, sent, (np.cumsum(gaps) + sent.shape[1] * np.arange(len(gaps))) * rate
