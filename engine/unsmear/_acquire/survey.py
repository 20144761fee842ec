"""What samples say of their signal without any model: where it lies, its symbol rate, and its dispersion."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

LINE = 16.0  # times the spectrum's mean around it, which noise reaches once in 1e7 bins
AROUND = 64  # bins over which that mean is taken
OCCUPIED = 0.1  # of the band's height over the noise, at its edges
STANDS_OUT = 2.5
MOST_BANDS = 6
CLOCK_RANGE = 0.022
SPIKE = 12.0  # times the magnitude that a tenth of the samples pass


class Band(NamedTuple):
    """In cycles a sample."""

    centre: float
    width: float


def cleaned(samples: NDArray[Any]) -> NDArray[Any]:
    """At about unit scale and without DC, with zeros for gaps and spikes."""
    samples = np.where(np.isfinite(samples), samples, 0).astype(np.result_type(samples, float)) / 4
    samples = samples - (np.median(samples.real) + (1j * np.median(samples.imag) if np.iscomplexobj(samples) else 0))
    sizes = np.abs(samples)
    high = float(np.quantile(sizes, 0.9)) or float(sizes.max()) or 1
    samples = np.where(sizes / SPIKE <= high, samples, 0) / high
    return np.asarray(samples - samples.mean())


def liveliest(columns: NDArray[Any]) -> NDArray[Any]:
    """Of (n, channels) samples, the channel that is least like white noise."""
    if columns.shape[1] == 1 or len(columns) < 2:
        return columns[:, 0]

    def colour(column: NDArray[Any]) -> float:
        column = cleaned(column)
        return float(abs(np.sum(column[1:] * column[:-1].conj())) / (np.sum(np.abs(column) ** 2) + 1e-30))

    return np.asarray(max(columns.T, key=colour))


def _smoothed(powers: NDArray[Any], width: float) -> NDArray[np.float64]:
    """The mean of about `width` neighbours, around a circle."""
    half = min(max(round(width / 2), 1), len(powers) // 2)
    sums = np.cumsum(np.concatenate([[0], powers[-half:], powers, powers[:half]]))
    return np.asarray((sums[2 * half + 1 :] - sums[: -2 * half - 1]) / (2 * half + 1))


def strongest_line(signal: NDArray[Any], low: float, high: float) -> tuple[float, float]:
    """Between two frequencies in cycles a sample: the line that stands out most, and by how much."""
    size = 4 << (len(signal) - 1).bit_length()
    powers, rates = np.abs(np.fft.fft(signal - signal.mean(), size)) ** 2, np.fft.fftfreq(size)
    width = AROUND * size / len(signal)
    usual = _smoothed(np.minimum(powers, 3 * _smoothed(powers, width)), width) + 1e-9 * powers.max() + 1e-300
    strengths = powers / usual * ((rates - low) % 1 <= high - low)
    best = int(np.argmax(powers * (strengths > max(strengths.max() / 3, min(LINE, strengths.max() * 0.999)))))
    before, at, after = np.log(powers.take([best - 1, best, best + 1], mode="wrap") + 1e-300)
    shift = (before - after) / (2 * (before - 2 * at + after)) if at > max(before, after) else 0
    return float((rates[best] + shift / size - low) % 1 + low), float(strengths[best])


def occupied_band(samples: NDArray[Any]) -> Band | None:
    """Of the strongest signal; None if the spectrum is flat. A real signal that reaches down to DC is centred there."""
    size = min(1 << max(len(samples) // 24, 16).bit_length(), 2**15)
    if len(samples) < 2 * size:
        return None
    frames = samples[: len(samples) // size * size].reshape(-1, size) * np.hanning(size)
    powers = _smoothed(np.mean(np.abs(np.fft.fft(frames)) ** 2, axis=0), min(size / 128, 8))
    powers = np.median([np.roll(powers, shift) for shift in range(-12, 13, 4)], axis=0) if size > 512 else powers
    top = int(powers[: size if np.iscomplexobj(samples) else size // 2].argmax())
    floor = float(np.quantile(powers[powers > 1e-4 * powers[top]], 0.15))
    if not powers[top] > STANDS_OUT * floor:
        floor = float(powers.min())  # it may fill the band that is not empty
    if not powers[top] > STANDS_OUT * floor:
        return None
    around = np.roll(powers, size // 2 - top) - floor
    outside = np.flatnonzero(around < OCCUPIED * around[size // 2])
    low, high = outside[outside < size // 2].max(initial=-1) + 1, outside[outside > size // 2].min(initial=size)
    centre = (top - size // 2 + np.average(np.arange(low, high), weights=np.sqrt(around[low:high]))) / size
    width = (high - low) / size
    if not np.iscomplexobj(samples) and top - size // 2 + low <= size / 256:
        return Band(0.0, 2 * (top - size // 2 + high) / size)
    return Band(float((centre + 0.5) % 1 - 0.5), float(width))


def _within(samples: NDArray[Any], band: Band) -> tuple[NDArray[np.complex128], float]:
    """The band alone, with room for its power's spectrum; and the samples of that for each one given."""
    spectrum = np.fft.fft(samples, 1 << (len(samples) - 1).bit_length())
    half, middle = min(int(band.width / 2 * len(spectrum)) + 1, len(spectrum) // 2), round(band.centre * len(spectrum))
    size = 4 << half.bit_length()
    kept = np.zeros(size, complex)
    kept[np.arange(-half, half)] = spectrum.take(np.arange(middle - half, middle + half), mode="wrap")
    return np.fft.ifft(kept)[: max(len(samples) * size // len(spectrum), 2)], size / len(spectrum)


def symbol_rate(
    samples: NDArray[Any], band: Band | None, low: float = 0, high: float = 1
) -> tuple[float | None, float]:
    """In symbols a sample, from the line that a signal's power, or its slope's, has there; and its strength."""
    band = band or Band(0.0, 1.0)
    signal, scale = _within(samples, band._replace(width=min(1.3 * band.width, 1)))
    low, high = max(low, band.width / 12), min(high, 1.3 * band.width, 0.999)
    if low >= high:
        return None, 0
    powers = np.abs(signal) ** 2, np.abs(np.diff(signal)) ** 2
    lines = [strongest_line(power, low / scale, high / scale) for power in powers]
    rate, strength = max(lines, key=lambda line: line[1])
    return (rate * scale, strength) if strength > LINE + math.log((high - low) * len(samples) + 1) else (None, 0)


def find_carrier(samples: NDArray[Any], period: float) -> float | None:
    """The centre of the strongest signal that has this many samples a symbol."""
    samples = cleaned(samples)
    size = 1 << (len(samples) - 1).bit_length()
    spectrum, rates, rate = np.abs(np.fft.fft(samples, size)) ** 2, np.fft.fftfreq(size), size / period
    spectrum = np.minimum(spectrum, 8 * _smoothed(spectrum, rate / 16))  # tones
    powers = _smoothed(spectrum, rate) * (1 if np.iscomplexobj(samples) else rates > 0)
    for _ in range(MOST_BANDS):
        top = int(powers.argmax())
        if not powers[top]:
            break
        band = Band(float(rates[top]), min(1.2 / period, 1))
        inner, edges = (
            [
                spectrum.take(top + side * np.arange(int(near * rate), int(far * rate) + 1), mode="wrap").mean()
                for side in (-1, 1)
            ]
            for near, far in ((0.15, 0.35), (0.75, 0.85))
        )
        has_shape = min(inner) > 3 * max(edges)
        if has_shape or symbol_rate(samples, band, (1 - CLOCK_RANGE) / period, (1 + CLOCK_RANGE) / period)[0]:
            return band.centre
        powers[np.abs((rates - rates[top] + 0.5) % 1 - 0.5) < 0.75 / period] = 0
    return None


def find_dispersion(samples: NDArray[Any], period: float) -> float | None:
    """A signal's two band edges carry the same symbols, and dispersion is the delay between them."""
    samples = cleaned(samples)
    size = 1 << (len(samples) - 1).bit_length()
    rate, times = round(size / period), np.arange(len(samples))
    upper = np.fft.fft(samples, size)[:rate]
    lower = np.fft.fft(samples * np.exp(2j * np.pi * times / period), size)[:rate]
    powers = [_smoothed(np.abs(side) ** 2, rate / 32) for side in (upper, lower)]
    weak, strong = np.minimum(*powers), np.maximum(*powers) + 1e-300
    products = upper * lower.conj() / strong * (weak / strong) * np.maximum(1 - weak.min() / (weak + 1e-300), 0)
    fits = np.abs(np.fft.fft(products, 8 * rate)) ** 2
    if not fits.max() > LINE * fits.mean():
        return None
    return _least_peaky(samples, period, float(np.fft.fftfreq(8 * rate)[fits.argmax()] * size / period))


def _least_peaky(samples: NDArray[Any], period: float, guess: float) -> float:
    """Dispersion makes a signal more like noise, whose peaks are higher."""
    spectrum, rates = np.fft.fft(samples), np.fft.fftfreq(len(samples), 1 / period)
    guesses = guess + np.arange(-8, 9)
    undone = np.fft.ifft(spectrum * (np.abs(rates) < 0.75) * np.exp(-1j * np.pi * guesses[:, None] * rates**2))
    edge = min(round(abs(guess) * period / 2), len(samples) // 4)
    powers = np.abs(undone[:, edge : len(samples) - edge]) ** 2
    peaks = np.mean(powers**2, axis=1) / np.mean(powers, axis=1) ** 2
    return float(guesses[peaks.argmin()] if np.ptp(peaks) > 6 / math.sqrt(len(samples)) else guess)
