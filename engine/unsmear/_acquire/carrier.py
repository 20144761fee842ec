"""The carrier offset under which samples match known values: near the one expected, or anywhere."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unsmear._acquire.fits import whitener

NEAR_CARRIER = 0.012  # cycles a symbol, either way
CARRIER_EVIDENCE = 6.0  # nats by which a new carrier offset must beat the one expected
FAR_LAGS, FAR_PLACES, FAR_LINE = (1, 2, 3), 3, 7.0  # symbols; places tried; a line over the mean, beyond chance
STILL_SHARE = 0.5  # of the spread, where the expected carrier offset fits
FINE_BINS = 16  # for each cycle over the values' span
RIVAL_EVIDENCE, RIVAL_SPACING, MAX_RIVALS = 15.0, 0.0012, 24  # nats behind the best, and cycles a symbol from any other


def likely_carriers(
    rows: NDArray[Any], values: NDArray[Any], times: NDArray[Any], expected: float
) -> tuple[float, float, list[float]]:
    """The carrier offset that a short equalizer likes best, its spread, and other offsets that fit nearly as well."""
    size = max(FINE_BINS << int(times[-1] - times[0]).bit_length(), 4096)
    bins = np.arange(-int(NEAR_CARRIER * size), int(NEAR_CARRIER * size) + 1)
    products = np.zeros((rows.shape[1], size), np.complex64)
    whitened = np.einsum("ij,kj->ik", whitener(rows), rows.conj())
    products[:, times - times[0]] = whitened * values * np.exp(2j * np.pi * expected * times)
    fitted = np.sum(np.abs(np.fft.ifft(products, norm="forward")[:, bins]) ** 2, axis=0)
    left = np.maximum(1 - fitted / np.sum(np.abs(values) ** 2), 1e-4)
    evidence = (len(times) - rows.shape[1]) * np.log(left.min() / left)
    offsets, centre = bins / size, len(bins) // 2
    best = float(offsets[centre if evidence[centre] > -CARRIER_EVIDENCE else evidence.argmax()])
    spread = math.sqrt(np.average((offsets - best) ** 2, weights=np.exp(evidence / 2)) + size**-2)
    if best == 0:  # a loop that chased this much noise would slip more often than a small real offset makes it
        spread *= STILL_SHARE
    likely = [best]
    for at in np.argsort(-evidence)[: np.count_nonzero(evidence > -RIVAL_EVIDENCE)]:
        if len(likely) < MAX_RIVALS and min(abs(offsets[at] - other) for other in likely) > RIVAL_SPACING:
            likely.append(float(offsets[at]))
    return expected + best, spread, [expected + offset for offset in likely[1:]]


def far_carriers(
    samples: NDArray[Any], rate: int, values: NDArray[Any], times: NDArray[Any], places: int
) -> list[tuple[int, float]]:
    """Places where the values may begin under any carrier offset, each with that offset.

    A product of two samples a fixed time apart does not turn, so such products can be correlated as they are.
    """
    size, known = 1 << (len(samples) - 1).bit_length(), np.zeros(times[-1] + 1, np.complex64)
    known[times] = values
    forms = np.array([known, known.conj()][: 1 + bool(known.imag.any())])  # I and Q may be swapped
    templates, products = (
        np.zeros((len(FAR_LAGS), len(forms), size), np.complex64),
        np.zeros((len(FAR_LAGS), size), np.complex64),
    )
    for template, product, lag in zip(templates, products, FAR_LAGS, strict=True):
        pairs = forms[:, lag:] * forms[:, :-lag].conj()
        pairs -= (pairs != 0) * pairs.sum(axis=1, keepdims=True) / max(np.count_nonzero(pairs[0]), 1)
        template[:, : pairs.shape[1] * rate : rate] = pairs
        product[: len(samples) - lag * rate] = samples[lag * rate :] * samples[: -lag * rate].conj()
    sums = np.fft.ifft(np.fft.fft(templates).conj() * np.fft.fft(products)[:, None])[..., :places]
    scores, found = (sums.real**2 + sums.imag**2).sum(axis=0), list[tuple[int, float]]()
    bins = 8 << int(times[-1]).bit_length()
    for _ in range(FAR_PLACES + places // (4 * len(known) * rate) * (places > 4096)):
        form, place = np.unravel_index(scores.argmax(), scores.shape)
        if not scores[form, place] > 0:
            break
        scores[:, max(place - 2 * rate, 0) : place + 2 * rate + 1] = 0
        turning = samples[place : place + len(known) * rate : rate] * forms[form].conj()
        powers = np.abs(np.fft.fft(turning, bins)) ** 2
        carrier = float(np.fft.fftfreq(bins)[powers.argmax()])
        is_line = powers.max() > min(FAR_LINE + math.log(places), 0.6 * len(times)) * powers.mean()
        if is_line and all(abs(carrier - other) > NEAR_CARRIER / 2 for _, other in found):
            found.append((int(place), _unaliased(carrier, samples[place : place + len(known) * rate], rate)))
    return found


def _unaliased(carrier: float, samples: NDArray[Any], rate: int) -> float:
    """Symbols cannot tell an offset from one a whole cycle away, but the samples between them can."""
    if rate == 1 or abs(carrier) < 0.45:
        return carrier
    return carrier + round(centre_of(samples, rate) - carrier)


def centre_of(samples: NDArray[Any], rate: int) -> float:
    """Of their spectrum, in cycles a symbol. Neither white noise nor a tilt pulls it much."""
    size = 32 * rate
    frames = np.resize(samples, (max(len(samples) // size, 1), size)) * np.hanning(size)
    powers = np.mean(np.abs(np.fft.fft(frames)) ** 2, axis=0)
    powers = np.minimum(powers, np.quantile(powers, 0.6))
    return float(np.angle(np.sum(powers * np.exp(2j * np.pi * np.arange(size) / size)))) / (2 * math.pi) * rate
