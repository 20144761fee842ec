"""Links with real traffic and real noise, judged by log loss.

SNR here is Es/N0: a symbol's mean energy over the noise in one symbol rate.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from harness import TRAINING, Capture
from links import Link, Signal, fir, pam, qam, rotated, shaped, shaping, single, told, white
from numpy.typing import ArrayLike

from unsmear import Constellation

LENGTH = 100_000
LOPSIDED = (0.6, 0.25, 0.1, 0.05)
CODED_FRAME = {"sps": 2, "preamble": 90, "pilots": (36, 1476)}  # as in DVB-S2


def noisy(rng: np.random.Generator, clean: Signal, snr_db: float, sps: int = 1) -> Signal:
    """For symbols of unit energy."""
    return clean + white(rng, clean) * np.sqrt(sps * 10 ** (-snr_db / 10))


def dispersed(y: Signal, sps: int, spread: float) -> Signal:
    """Group delay changes by `spread` symbols across one symbol rate."""
    return np.fft.ifft(np.fft.fft(y) * np.exp(1j * np.pi * spread * np.fft.fftfreq(len(y), 1 / sps) ** 2))


def with_tone(y: Signal, cycles_per_sample: float, db: float) -> Signal:
    return y + 10 ** (db / 20) * np.exp(2j * np.pi * cycles_per_sample * np.arange(len(y)))


def gliding(y: Signal, first: float, last: float) -> Signal:
    """On a carrier that moves between two frequencies, in cycles a sample."""
    return y * np.exp(2j * np.pi * np.cumsum(np.linspace(first, last, len(y))))


def between_neighbours(y: Signal, sps: int, spacing: float, db: float, seed: int) -> Signal:
    """With stronger QPSK on both sides, `spacing` symbol rates away."""
    rng = np.random.default_rng([seed, 1])
    for centre in (-spacing / sps, spacing / sps):
        other = np.roll(shaped(rng.choice(qam(4), len(y) // sps), sps, 0.25), rng.integers(sps))
        y = y + 10 ** (db / 20) * gliding(other, centre, centre)
    return y


def send(
    points: Signal,
    channel: Callable[[Signal], Signal],
    snr_db: float,
    seed: int,
    *,
    sps: int = 1,
    prior: ArrayLike | None = None,
    impulses: tuple[float, float] = (0, 0),
    preamble: int = TRAINING,
    pilots: tuple[int, int] = (0, 1),
    length: int = LENGTH,
    **settings: Any,
) -> Capture:
    """`channel` gets values of unit power. `impulses=(share, dB)` makes that share of the noise so much stronger."""
    rng = np.random.default_rng(seed)
    symbols = rng.choice(len(points), length, p=prior)
    clean = channel(points[symbols] / np.sqrt(np.average(np.abs(points) ** 2, weights=prior)))
    noise = noisy(rng, np.zeros_like(clean), snr_db, sps)
    noise *= np.where(rng.random(len(clean)) < impulses[0], 10 ** (impulses[1] / 20), 1)
    return Capture(single(clean + noise), symbols, told(symbols, preamble, pilots), points, sps, settings)


def shaped_qam64(seed: int) -> Capture:
    return send(qam(64), lambda x: dispersed(shaped(x, 2, 0.2), 2, 3), 16, seed, sps=2, prior=shaping(qam(64), 2.5))


def coded(points: Signal, snr_db: float, cycles_per_sample: float, seed: int) -> Capture:
    return send(
        points, lambda x: rotated(shaped(x, 2, 0.25), cycles_per_sample, 1e-3, seed), snr_db, seed, **CODED_FRAME
    )


def far_carrier(seed: int) -> Capture:
    return send(qam(4), lambda x: gliding(shaped(x, 4, 0.35), 0.05, 0.045), 8, seed, sps=4)


def crowded(seed: int) -> Capture:
    return send(qam(16), lambda x: between_neighbours(shaped(x, 8, 0.25), 8, 1.3, 20, seed), 15, seed, sps=8)


def audio(seed: int) -> Capture:
    """A modem at 2,400 Bd and 48 kHz, 30 Hz off its carrier."""

    def channel(x: Signal) -> Signal:
        return 2 * gliding(shaped(x, 20, 0.35), 1830 / 48_000, 1830 / 48_000).real

    return send(Constellation("psk8").points, channel, 13, seed, sps=20, length=40_000, carrier=1800 / 48_000)


def long_haul(seed: int) -> Capture:
    """1,000 km of fibre at 32 GBd."""

    def channel(x: Signal) -> Signal:
        return rotated(dispersed(shaped(x, 2, 0.1), 2, 139), 2e-3, 0, seed)

    return send(qam(16), channel, 15, seed, sps=2, dispersion="auto", latency=512)


class Wide(NamedTuple):
    link: Link
    target: float  # log loss in bits: that of a receiver that is told everything, with 0.2 to 0.5 dB less SNR


WIDE = {
    "qam64-shaped": Wide(Link(21, shaped_qam64), 0.2),
    "pam4-lopsided": Wide(
        Link(22, lambda seed: send(pam(4), lambda x: fir(x, [1, 0.5]), 13, seed, prior=LOPSIDED)), 0.176
    ),
    "qpsk-impulses": Wide(
        Link(23, lambda seed: send(qam(4), lambda x: fir(x, [0.9, 0.44j]), 12, seed, impulses=(0.02, 20))), 0.0194
    ),
    "qpsk-1db": Wide(Link(24, lambda seed: coded(qam(4), 1, 4e-4, seed)), 0.905),
    "qam16-9db": Wide(Link(25, lambda seed: coded(qam(16), 9, -3e-4, seed)), 1.144),
    "qam64-laser": Wide(
        Link(26, lambda seed: send(qam(64), lambda x: rotated(x, 2e-3, 0.014, seed), 23, seed, pilots=(1, 32))), 0.026
    ),
    "qam16-tone": Wide(
        Link(33, lambda seed: send(qam(16), lambda x: with_tone(shaped(x, 2, 0.25), 0.11, 0), 15, seed, sps=2)), 0.084
    ),
    "qpsk-far-carrier": Wide(Link(31, far_carrier), 0.0568),
    "qam16-neighbours": Wide(Link(32, crowded), 0.078),
    "psk8-audio": Wide(Link(34, audio), 0.0721),
    "qam16-1000km": Wide(Link(35, long_haul), 0.084),
}
