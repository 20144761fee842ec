"""Where samples change their character, as when a signal begins or ends."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

CELL = 4  # symbols
LEAST_CELLS = 12  # on either side of a change
EVIDENCE = 30.0  # nats
SPREAD_VARIANCE = (2.9, 0.65)  # of a Gaussian's log power, for a known mean power: real and complex


def changes_in(signal: NDArray[Any], rate: int) -> list[int]:
    """In order, the symbols at which the level, the colour or the peakiness of working samples changes."""
    signal = signal[: (len(signal) - 1) // (CELL * rate) * CELL * rate + 1].astype(np.result_type(signal, float))
    if len(signal) <= 2 * LEAST_CELLS * CELL * rate:
        return []
    powers = np.abs(signal) ** 2
    powers += 1e-4 * powers.mean() + 1e-30
    terms = powers[1:], np.log(powers[1:]), signal[1:] * signal[:-1].conj()
    sums = [np.append(0, np.cumsum(term.reshape(-1, CELL * rate).sum(axis=1))) for term in terms]
    parts = 1 + np.iscomplexobj(signal)

    def moments(start: Any, stop: Any) -> tuple[Any, Any, Any]:
        """Its symbols, the cost of the best first-order Gaussian process, and the spread of its log power."""
        count = (stop - start) * CELL
        power, log, lagged = ((total[stop] - total[start]) / (count * rate) for total in sums)
        whiteness = np.maximum(1 - np.abs(lagged / power) ** 2, 0.02)
        return count, count * parts / 2 * np.log(power * whiteness), np.minimum(np.log(power) - log, 2)

    def split(start: int, stop: int) -> list[int]:
        places = np.arange(start + LEAST_CELLS, stop - LEAST_CELLS + 1)
        if not len(places):
            return []
        (count, cost, _), before, after = moments(start, stop), moments(start, places), moments(places, stop)
        gains = cost - before[1] - after[1]
        if rate == 1 and gains.max() <= EVIDENCE:  # two levels in one stretch would pass for peakiness
            gains += before[0] * after[0] / count * (before[2] - after[2]) ** 2 / (2 * SPREAD_VARIANCE[parts - 1])
        best = int(places[gains.argmax()])
        return [*split(start, best), best, *split(best, stop)] if gains.max() > EVIDENCE else []

    return [cell * CELL for cell in split(0, len(sums[0]) - 1)]
