"""A carrier as a spectral line, once the symbols are known or raised to a power."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

SEARCHED_RAMP = 2e-4  # cycles a symbol, a symbol
CLEAR_LINE = 0.25  # square QAM's fourth power passes
RAMP_GAIN = 1.3  # by which a ramp must make the line stronger


def telling_power(points: NDArray[Any]) -> int:
    """The lowest power of the points whose mean stands out enough to show the carrier, or else the clearest."""
    clarity = [abs(np.mean(points**k)) / math.sqrt(np.mean(np.abs(points) ** (2 * k))) for k in range(1, 17)]
    return int(np.argmax(np.minimum(clarity, CLEAR_LINE))) + 1


def strongest(signal: NDArray[Any], limit: float, rate: float = 1) -> tuple[float, float, float]:
    """The strongest line within ±`limit` cycles in `rate` values: its frequency, power over the mean, and phase."""
    size = 16 << (len(signal) - 1).bit_length()
    spectrum, frequencies = np.fft.fft(signal, size), np.fft.fftfreq(size, 1 / rate)
    best = int((np.abs(spectrum) * (np.abs(frequencies) <= limit)).argmax())
    strength = abs(spectrum[best]) ** 2 / (np.sum(np.abs(signal) ** 2) + 1e-30)
    return float(frequencies[best]), float(strength), float(np.angle(spectrum[best]))


def swept_line(powers: NDArray[Any], order: int, within: float) -> tuple[float, float, float]:
    """The first offset, the ramp and the strength of a carrier that turns `order` times in these."""
    times, lag = np.arange(len(powers)), min(len(powers) // 3, int(0.5 / (order * SEARCHED_RAMP)))
    powers = powers / np.maximum(np.abs(powers) / (2 * np.abs(powers).mean() + 1e-30), 1)
    ramp = strongest(powers[lag:] * powers[:-lag].conj(), SEARCHED_RAMP * order * lag)[0] / (lag * order)
    sweep = np.exp(1j * np.pi * order * ramp * times * (times - len(powers)))
    still, swept = strongest(powers, within), strongest(powers / sweep, within)
    if swept[1] < RAMP_GAIN * still[1]:
        swept, ramp = still, 0.0
    return swept[0] / order - ramp * len(powers) / 2, ramp, swept[1]
