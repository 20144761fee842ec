"""The acceptance links. They share no code with `unsmear.simulate`, so a fault there cannot hide one in the engine.

Sample `k * sps` is near the main cursor of symbol `k`. SNR is the received signal's variance over the noise's.
"""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from harness import ROOT, TRAINING, Capture
from numpy.typing import ArrayLike, NDArray

from unsmear import UNKNOWN

Signal = NDArray[Any]

LENGTH = 200_000
RECORDINGS = Path(os.environ.get("RECORDINGS", ROOT.parent / "shared/recordings"))
LIGHT_SPEED = 299_792_458

PROAKIS_A = [0.04, -0.05, 0.07, -0.21, -0.5, 0.72, 0.36, 0, 0.21, 0.03, 0.07]
PROAKIS_B = [0.407, 0.815, 0.407]
PROAKIS_C = [0.227, 0.460, 0.688, 0.460, 0.227]
BACKPLANE = np.r_[0.03, 0.3, 1, 0.62 * 0.6 ** np.arange(9), np.zeros(8), 0.07, -0.05, 0.02]
ECHOES = [0.1j, 0, 1, 0.3 - 0.2j, 0, -0.45j, 0, 0.2, 0.1 + 0.1j]


def pam(order: int) -> Signal:
    levels = np.arange(1 - order, order, 2.0)
    return levels / levels.std()


def qam(order: int) -> Signal:
    side = pam(round(order**0.5))
    return (side[:, None] + 1j * side).ravel() / 2**0.5


def shaping(points: Signal, steepness: float) -> Signal:
    """Maxwell-Boltzmann probabilities."""
    weights = np.exp(-steepness * np.abs(points) ** 2)
    return weights / weights.sum()


def fir(x: Signal, taps: ArrayLike) -> Signal:
    """The strongest tap stays at delay zero."""
    cursor = int(np.argmax(np.abs(taps)))
    return np.convolve(x, taps)[cursor : cursor + len(x)]


def root_raised_cosine(x: Signal, sps: int, rolloff: float) -> Signal:
    excess = (np.abs(np.fft.fftfreq(len(x), 1 / sps)) - (1 - rolloff) / 2) / rolloff
    y = np.fft.ifft(np.fft.fft(x) * np.cos(np.pi / 2 * np.clip(excess, 0, 1)))
    return y if np.iscomplexobj(x) else y.real


def shaped(x: Signal, sps: int, rolloff: float) -> Signal:
    return sps * root_raised_cosine(np.kron(x, np.eye(sps)[0]), sps, rolloff)


def rotated(y: Signal, cycles_per_sample: float, walk: float, seed: int) -> Signal:
    """With a carrier offset, and a phase that walks by `walk` radians a sample."""
    steps = 2 * np.pi * cycles_per_sample + np.random.default_rng(seed).normal(0, walk, len(y))
    return y * np.exp(1j * np.cumsum(steps))


def rician(x: Signal, fixed: Sequence[complex], scatter: float, doppler: float, seed: int) -> Signal:
    """Each of the `fixed` paths, plus Jakes scatter at `doppler` cycles a symbol."""
    rng, time, y = np.random.default_rng(seed), np.arange(len(x)), np.zeros(len(x), complex)
    for delay, gain in enumerate(fixed):
        rays = zip(np.cos(rng.uniform(0, np.pi, 16)), rng.uniform(0, 1, 16), strict=True)
        fade = sum(np.exp(2j * np.pi * (doppler * shift * time + phase)) for shift, phase in rays) / 4
        y += (gain + scatter * fade) * np.roll(x, delay)
    return y


def bent(y: Signal, square: float, cube: float) -> Signal:
    return y + square * y**2 + cube * y**3


def amplifier(x: Signal, limit: float, twist: float) -> Signal:
    """Rapp compression, and a phase that grows with the power."""
    return x / (1 + (np.abs(x) / limit) ** 4) ** 0.25 * np.exp(1j * twist * np.abs(x) ** 2)


def flipped(y: Signal, period: int) -> Signal:
    return np.where(np.arange(len(y)) // period % 2, -y, y)


def white(rng: np.random.Generator, like: Signal) -> Signal:
    """Gaussian noise of unit power, as long as `like`, and complex if that is."""
    noise = rng.normal(size=len(like))
    return (noise + 1j * rng.normal(size=len(like))) / 2**0.5 if np.iscomplexobj(like) else noise


def single(samples: Signal) -> Signal:
    return samples.astype(np.complex64 if np.iscomplexobj(samples) else np.float32)


def told(symbols: Signal, preamble: int, pilots: tuple[int, int] = (0, 1)) -> NDArray[np.uint16]:
    """`pilots=(a, b)` labels the first `a` of every `b` symbols."""
    index = np.arange(len(symbols))
    return np.where((index < preamble) | (index % pilots[1] < pilots[0]), symbols, UNKNOWN).astype(np.uint16)


def send(
    points: Signal,
    channel: Callable[[Signal], Signal],
    snr_db: float,
    seed: int,
    *,
    sps: int = 1,
    preamble: int = TRAINING,
    pilots: tuple[int, int] = (0, 1),
    length: int = LENGTH,
) -> Capture:
    """Random symbols through a channel, with white noise."""
    rng = np.random.default_rng(seed)
    symbols = rng.integers(0, len(points), length)
    clean = channel(points[symbols])
    samples = clean + white(rng, clean) * clean.std() * 10 ** (-snr_db / 20)
    return Capture(single(samples), symbols, told(symbols, preamble, pilots), points, sps)


def fibre(
    levels: ArrayLike, baud: float, km: float, ps_nm_km: float, nm: float, bias: float, noise_db: float, seed: int
) -> Capture:
    """The IM/DD benchmark of Arnold et al. (arXiv 2302.14726), from its published parameters."""
    rng, points = np.random.default_rng(seed), np.array(levels, float)
    symbols = rng.integers(0, len(points), 2 * LENGTH)
    field = shaped(points[symbols], 3, 0.2) / 3 + bias
    field /= np.sqrt(np.mean(field**2))
    hertz = np.fft.fftfreq(len(field), 1 / (3 * baud))
    dispersion = np.pi * (nm * 1e-9) ** 2 / LIGHT_SPEED * ps_nm_km * 1e-3 * km
    current = np.abs(np.fft.ifft(np.fft.fft(field) * np.exp(1j * dispersion * hertz**2))) ** 2
    current += rng.normal(0, 10 ** (noise_db / 20), len(current))
    samples = 3 * root_raised_cosine(current, 3, 0.2)[::3]
    return Capture(samples.astype(np.float32), symbols, told(symbols, 10_000), points)


class Link(NamedTuple):
    """Call it for the capture behind the docs' figures, or use `draw` with another seed."""

    seed: int
    draw: Callable[[int], Capture]

    def __call__(self) -> Capture:
        return self.draw(self.seed)


SIMULATED = {
    "pam4-mild": Link(1, lambda seed: send(pam(4), lambda x: fir(x, [1, 0.2]), 16, seed)),
    "pam4-backplane": Link(2, lambda seed: send(pam(4), lambda x: fir(x, BACKPLANE), 22, seed)),
    "pam4-bent": Link(
        3, lambda seed: send(pam(4), lambda x: bent(fir(x, [0.3482, 0.8704, 0.3482]), 0.2, -0.1), 24, seed)
    ),
    "imdd-lcd": Link(4, lambda seed: fibre([-3, -1, 1, 3], 112e9, 4, -5, 1270, 2.25, -20, seed)),
    "imdd-ssmf": Link(13, lambda seed: fibre(np.sqrt([0, 1, 2, 3]), 50e9, 5, -17, 1550, 0.25, -20, seed)),
    "pam4-flips": Link(
        5, lambda seed: send(pam(4), lambda x: flipped(fir(x, [1, 0.4]), 5000), 20, seed, pilots=(32, 500))
    ),
    "bpsk-proakis-c": Link(6, lambda seed: send(pam(2), lambda x: fir(x, PROAKIS_C), 15, seed)),
    "qpsk-proakis-b": Link(7, lambda seed: send(qam(4), lambda x: fir(x, PROAKIS_B), 13, seed)),
    "qpsk-short-preamble": Link(
        8, lambda seed: send(qam(4), lambda x: fir(x, PROAKIS_A), 9, seed, preamble=64, length=20_000)
    ),
    "qpsk-fading": Link(
        9,
        lambda seed: send(
            qam(4), lambda x: rician(x, [1, 0.5j, 0], 0.4, 3e-4, seed), 16, seed, preamble=200, pilots=(16, 200)
        ),
    ),
    "qam16-amplifier": Link(
        10, lambda seed: send(qam(16), lambda x: fir(amplifier(x, 1.2, 0.15), [1, 0.4j, 0.2]), 20, seed)
    ),
    "qam16-carrier-offset": Link(
        11,
        lambda seed: send(
            qam(16), lambda x: rotated(fir(shaped(x, 2, 0.35), ECHOES), 5e-4, 3e-3, seed), 16, seed, sps=2
        ),
    ),
    "qam64-echoes": Link(12, lambda seed: send(qam(64), lambda x: fir(shaped(x, 2, 0.25), ECHOES), 21, seed, sps=2)),
}


class Recording(NamedTuple):
    file: str

    def __call__(self) -> Capture:
        with np.load(RECORDINGS / self.file) as data:
            symbols = data["symbols"].astype(int)
            return Capture(data["samples"], symbols, told(symbols, TRAINING), data["points"], int(data["sps"]))


RECORDED = {
    "real-pon-56g": Recording("pon_ook_56g_a.npz"),
    "real-radio-over-fibre": Recording("arof_16qam_10km.npz"),
    "real-satellite": Recording("sat_qpsk_75m_cfo.npz"),
    "real-10g-ethernet": Recording("serdes_10gbaser_nrz.npz"),
}


def available() -> dict[str, Callable[[], Capture]]:
    """The simulated links, and the recordings that this machine has. Those are not part of the repository."""
    if absent := [name for name, link in RECORDED.items() if not (RECORDINGS / link.file).exists()]:
        print(f"Left out, since {RECORDINGS} lacks them (set RECORDINGS to their folder): {', '.join(absent)}")
    return {name: link for name, link in (SIMULATED | RECORDED).items() if name not in absent}
