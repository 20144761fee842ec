"""Links with real traffic and real noise, judged by log loss.

SNR here is Es/N0: a symbol's mean energy over the noise in one symbol rate.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from harness import TRAINING, Capture
from links import Link, Signal, fir, pam, qam, rotated, shaped, shaping, single, told, white
from numpy.typing import ArrayLike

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
) -> Capture:
    """`channel` gets values of unit power. `impulses=(share, dB)` makes that share of the noise so much stronger."""
    rng = np.random.default_rng(seed)
    symbols = rng.choice(len(points), length, p=prior)
    clean = channel(points[symbols] / np.sqrt(np.average(np.abs(points) ** 2, weights=prior)))
    noise = noisy(rng, np.zeros_like(clean), snr_db, sps)
    noise *= np.where(rng.random(len(clean)) < impulses[0], 10 ** (impulses[1] / 20), 1)
    return Capture(single(clean + noise), symbols, told(symbols, preamble, pilots), points, sps)


def shaped_qam64(seed: int) -> Capture:
    return send(qam(64), lambda x: dispersed(shaped(x, 2, 0.2), 2, 3), 16, seed, sps=2, prior=shaping(qam(64), 2.5))


def coded(points: Signal, snr_db: float, cycles_per_sample: float, seed: int) -> Capture:
    return send(
        points, lambda x: rotated(shaped(x, 2, 0.25), cycles_per_sample, 1e-3, seed), snr_db, seed, **CODED_FRAME
    )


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
    "qam16-tone": Wide(
        Link(33, lambda seed: send(qam(16), lambda x: with_tone(shaped(x, 2, 0.25), 0.11, 0), 15, seed, sps=2)), 0.084
    ),
}
