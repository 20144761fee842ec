"""Find known symbols in a whole capture."""

import math
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from unsmear._acquire.correlation import LEAST_CAPTURED, MARGIN, Correlator, Match
from unsmear._frontend.samples import Samples
from unsmear._receiver.plan import Plan
from unsmear._stream.intake import Intake
from unsmear._stream.progress import Progress
from unsmear.config import MAX_LATENCY, Config
from unsmear.inputs import as_samples

__all__ = ["Match", "find_training"]

PIECE = 16384  # symbols that are searched at once
PIECE_FALSE_ALARMS = 1e-7


def find_training(
    samples: ArrayLike,
    values: ArrayLike,
    samples_per_symbol: float,
    *,
    carrier: float | Literal["auto"] = 0,
    dispersion: float | Literal["auto"] = 0,
) -> list[Match]:
    """Every place in `samples` where the sent `values` begin, in order. A few hundred values are enough.

    `samples` is (n,), real or complex, and `values` is (k,) point values at any scale, NaN where unknown. `carrier`
    and `dispersion` are as for an equalizer.

    >>> from unsmear import simulate
    >>> link = simulate.link("pam4", 3000, taps=[1, 0.4], delay=700, snr_db=20)
    >>> values = link.constellation.points[link.symbols[:200]]
    >>> [match.position for match in find_training(link.samples, values, 1)]
    [700.0]
    """
    samples, values = as_samples(samples), np.asarray(values, complex)
    parts = 2 if np.iscomplexobj(samples) or values.imag.any() or carrier or dispersion else 1
    settings = {"samples_per_symbol": samples_per_symbol, "carrier": carrier, "dispersion": dispersion}
    plan = Plan(Config.model_validate({"constellation": "pam2", "latency": MAX_LATENCY, **settings}), parts)
    if (intake := Intake(plan, Progress())).tapes:
        samples = intake.run(samples, final=True).view(complex if parts > 1 else float)
    period, found = plan.period, list[Match]()
    step, overlap = PIECE - 2 * len(values) - 2 * MARGIN if len(values) < PIECE // 4 else PIECE, len(values)
    for first in range(0, math.ceil(len(samples) / period), step):
        low = max(int((first - overlap - 2 * MARGIN) * period), 0)
        piece = samples[low : int((first + step + 2 * overlap + 2 * MARGIN) * period)]
        stretch = Samples(piece.astype(complex if parts > 1 else float).view(float), low, parts)
        correlator = Correlator(stretch, period, values, (first - overlap // 2) * period, step + overlap)
        low_edge = (first - 0.25) * period if first else -MARGIN * period
        matches = correlator.matches(PIECE_FALSE_ALARMS)
        high_edge = min((first + step - 0.25) * period, len(samples) - LEAST_CAPTURED * len(values) * period)
        found += [match for match in matches if low_edge <= match.position < high_edge]
    return [match._replace(position=match.position * plan.decimation) for match in found]
