"""First decisions with no training: constant modulus, then carrier, then least squares on the decisions."""

import math
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from unsmear._acquire.carrier import gram_matrix
from unsmear._frontend.alignment import Alignment
from unsmear._frontend.chain import FrontEnd
from unsmear._frontend.level import level_of
from unsmear._frontend.samples import Samples
from unsmear._kernels.lock import OPEN_EYE
from unsmear._kernels.sizes import Labels
from unsmear._receiver.window import repetition
from unsmear.constellation import Constellation

REACH = 7  # symbols that the filter reads either way
MODULUS_ROUNDS, DECISION_ROUNDS = 24, 8
DAMPING = 0.6  # of the Newton step, which overshoots on a finite block
WEAKEST_MODE = 3e-4  # of the strongest: weaker directions hold only noise
BLIND_CARRIER = 0.02  # cycles a symbol
BLIND_CLOCK_ERROR = 1e-3
LINE_STRENGTH = 12.0  # a spectral line over the mean, which noise reaches once in 1e5 bins
CLEAR_LINE = 0.25  # square QAM's fourth power passes
PHASE_WINDOW = 64  # symbols
RANDOMNESS = 0.3  # the most that decisions may repeat: a tone or a clock also has constant modulus


def start_blind(
    samples: Samples, period: float, constellation: Constellation, position: float, count: int, cell: float
) -> tuple[Alignment, Labels] | None:
    """Decisions for `count` symbols from `position`, up to a symmetry, and their alignment; None for a shut eye."""
    level = level_of(samples.between(position, position + count * period))
    if level is None:
        return None
    front_end = FrontEnd(period, samples.parts)
    rate = front_end.rate
    alignment = Alignment(position - REACH * period, level)
    if rate > 1:
        alignment = alignment._replace(clock=_clock_error(samples, front_end, alignment, count))
    signal = front_end.run(samples, alignment, count + 2 * REACH + 1)
    taps = sliding_window_view(signal - signal.mean(), 2 * REACH * rate + 1)[::rate][:count]
    taps, times, carrier = taps.astype(np.result_type(taps, float)), np.arange(count), 0.0
    centre, rows = REACH * rate, taps
    if samples.parts > 1 and not constellation.is_complex:
        # Constant modulus would pair up two real symbols, so find their axis first and go on in real numbers.
        carrier, strength, angle = _line(taps[:, centre] ** 2, 2 * BLIND_CARRIER)
        carrier /= 2
        turned = taps * np.exp(-1j * (2 * np.pi * carrier * times + angle / 2))[:, None]
        rows = np.hstack([turned.real, turned.imag]) if strength > LINE_STRENGTH else taps.real

    white = _whitened(rows)
    output = _constant_modulus(white, rows[:, centre], float(np.mean(np.abs(constellation.unit) ** 4)))
    turn: Any = 1.0
    if constellation.is_complex:
        order = _telling_power(constellation.unit)
        powers = output**order / np.mean(constellation.unit**order)
        carrier = _line(powers, min(order * BLIND_CARRIER, 0.5))[0] / order
        smooth = _smoothed(
            powers * np.exp(-2j * np.pi * order * carrier * times), 2 * len(constellation) + PHASE_WINDOW * 2
        )
        turn = np.exp(1j * (2 * np.pi * carrier * times + np.unwrap(np.angle(smooth)) / order))
        turns = np.exp(2j * np.pi * np.arange(max(order // constellation.symmetry, 1)) / order)
        turn *= min(turns, key=lambda more: _misfit(constellation, (output / turn)[:256] / more))
    elif np.mean(output**3) * np.mean(constellation.unit.real**3) < -0.01:
        output = -output

    for _ in range(DECISION_ROUNDS):
        symbols = constellation.nearest(output / turn * constellation.scale + constellation.centre)
        values = constellation.unit[symbols] if constellation.is_complex else constellation.unit[symbols].real
        if constellation.is_complex:
            turn = turn * np.exp(1j * np.angle(_smoothed(output / turn * values.conj(), PHASE_WINDOW)))
        output = _projected(white, values * turn)
        error = float(np.mean(np.abs(output / turn - values) ** 2))
        output = output / math.sqrt(np.mean(np.abs(output) ** 2) + 1e-30)
    echo = repetition(symbols, len(constellation))[1]
    if not (error < OPEN_EYE * cell and echo < RANDOMNESS and np.var(values) > 0.7):
        return None
    sent = values * (turn if constellation.is_complex else np.exp(2j * np.pi * carrier * times))
    response = np.abs((taps * sent.conj()[:, None]).sum(axis=0))
    position += round((int(response.argmax()) - centre) / rate) * period
    return alignment._replace(position=position, carrier=carrier, carrier_spread=0.1 / count), symbols


def _telling_power(points: NDArray[Any]) -> int:
    """The lowest power of the points whose mean stands out enough to show the carrier, or else the clearest."""
    clarity = [abs(np.mean(points**k)) / math.sqrt(np.mean(np.abs(points) ** (2 * k))) for k in range(1, 17)]
    return int(np.argmax(np.minimum(clarity, CLEAR_LINE))) + 1


def _misfit(constellation: Constellation, output: NDArray[Any]) -> float:
    return float(np.abs(output[:, None] - constellation.unit).min(axis=1).mean())


def _line(signal: NDArray[Any], limit: float) -> tuple[float, float, float]:
    """The strongest spectral line within ±`limit` cycles: its frequency, power over the mean, and phase."""
    size = 16 << (len(signal) - 1).bit_length()
    spectrum, frequencies = np.fft.fft(signal, size), np.fft.fftfreq(size)
    best = int((np.abs(spectrum) * (np.abs(frequencies) <= limit)).argmax())
    strength = abs(spectrum[best]) ** 2 / (np.sum(np.abs(signal) ** 2) + 1e-30)
    return float(frequencies[best]), float(strength), float(np.angle(spectrum[best]))


def _clock_error(samples: Samples, front_end: FrontEnd, alignment: Alignment, count: int) -> float:
    """From the line that the signal's power has at the symbol rate, if it has one."""
    line = np.zeros(count, complex)
    for quarter, weight in ((0, 1), (1, -1j)):
        shifted = alignment._replace(position=alignment.position + quarter * front_end.period / 4)
        power = np.abs(front_end.run(samples, shifted, count)) ** 2
        line += weight * (power[::2] - power[1::2])
    frequency, strength, _ = _line(line, BLIND_CLOCK_ERROR)
    return -frequency if strength > LINE_STRENGTH / 2 else 0.0


def _whitened(rows: NDArray[Any]) -> NDArray[Any]:
    """(modes, symbols) uncorrelated signals of unit power that span the columns."""
    powers, modes = np.linalg.eigh(gram_matrix(rows) / len(rows))
    kept = powers > WEAKEST_MODE * powers[-1]
    return np.einsum("jm,jk->mk", modes[:, kept] / np.sqrt(powers[kept]), np.ascontiguousarray(rows.T))  # type: ignore[no-any-return]


def _projected(white: NDArray[Any], target: NDArray[Any]) -> NDArray[Any]:
    """The least-squares fit to `target`."""
    weights = np.einsum("mk,k->m", white, target.conj()).conj() / len(target)
    return np.einsum("mk,m->k", white, weights)  # type: ignore[no-any-return]


def _constant_modulus(white: NDArray[Any], output: NDArray[Any], kurtosis: float) -> NDArray[Any]:
    """Newton steps towards the unit-power output of least fourth moment: interference only makes it more Gaussian."""
    step = DAMPING / max((2 if np.iscomplexobj(white) else 3) - kurtosis, 0.3)
    for _ in range(MODULUS_ROUNDS):
        output = output / math.sqrt(np.mean(np.abs(output) ** 2) + 1e-30)
        power = np.abs(output) ** 2
        output = _projected(
            white, output - step * output * (np.minimum(power, 9) - np.mean(power * np.minimum(power, 9)))
        )
    return output / math.sqrt(np.mean(np.abs(output) ** 2) + 1e-30)  # type: ignore[no-any-return]


def _smoothed(signal: NDArray[Any], window: int) -> NDArray[Any]:
    sums, times = np.concatenate([[0], np.cumsum(signal)]), np.arange(len(signal))
    return sums[np.minimum(times + window // 2, len(signal))] - sums[np.maximum(times - window // 2, 0)]  # type: ignore[no-any-return]
