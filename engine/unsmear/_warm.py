"""Compile the kernels ahead of the first real call."""

import numpy as np

from unsmear.equalizer import Equalizer
from unsmear.result import OUTPUTS


def warm_up() -> None:
    """Load the kernels, compiling them on the first use of a release. Nothing compiles later, whatever the settings.

    >>> warm_up()
    """
    equalizer, symbols = Equalizer(constellation="pam2", model="lms"), np.random.default_rng(0).integers(0, 2, 256)
    result = equalizer.process(equalizer.constellation.points[symbols], training=symbols)
    Equalizer(constellation="pam2", samples_per_symbol=8, carrier=0.25).process(np.zeros(64))
    for output in OUTPUTS:
        getattr(result, output)
