"""For the tests of the readers."""

import numpy as np

from unsmear.capture import readers

REAL = np.random.default_rng(0).integers(-120, 120, 40) / 8
IQ = REAL + 1j * REAL[::-1]


def picked(name, column=None, form=None):
    return readers.read(name, form, "--format").pick(column, "--column")


def samples(name, column=None, form=None):
    """In small pieces, so that every boundary is crossed."""
    return np.concatenate(list(picked(name, column, form).pieces(size=7)))
