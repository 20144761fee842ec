"""First decisions with no training: clock and carrier from their spectral lines, then least squares on decisions.

The first decisions come from a plain low-pass filter or, where echoes close that eye, by constant modulus.
"""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from unsmear._acquire.carrier import centre_of
from unsmear._acquire.fits import gram_matrix
from unsmear._acquire.lines import strongest, swept_line, telling_power
from unsmear._frontend.alignment import Alignment
from unsmear._frontend.chain import FrontEnd
from unsmear._frontend.samples import Samples
from unsmear._kernels.lock import OPEN_EYE
from unsmear._kernels.loops import MAX_CLOCK_ERROR
from unsmear._kernels.sizes import Labels
from unsmear._receiver.window import SHORTEST_PERIOD, repetition
from unsmear.constellation import Constellation

REACH = 7  # symbols that the filter reads either way
MOST_CHANNELS = 4
MODULUS_ROUNDS, DECISION_ROUNDS = 24, 8
DAMPING = 0.6  # of the Newton step, which overshoots on a finite block
WEAKEST_MODE = 3e-4  # of the strongest: weaker directions hold only noise
UNSAMPLED_CARRIER = 0.2  # of the offset that one sample a symbol cannot tell from none
USUAL_CLOCK_ERROR, OTHER_CLOCK = 1e-3, 0.25
EDGE = 0.125  # symbol rates either side of a band edge
LINE_STRENGTH = 12.0  # a spectral line over the mean, which noise reaches once in 1e5 bins
SURE_LINE, FAINT_EYE = 24.0, 1.25  # with such a carrier line, an eye may have this many cells of error
GAUSSIAN = 0.83  # the least peakiness that noise shows
CLEAR_EYE = 0.25  # cells
PHASE_WINDOW, LONG_WINDOW = 64, 1024  # symbols
RANDOMNESS = (
    0.3  # the most that decisions may repeat unless the eye is open as it is: a filter can make a tone of noise
)
LOW_PASS = np.array([0.017, -0.034, -0.135, 0.608, 1.096, 0.608, -0.135, -0.034, 0.017])  # near a matched filter


class _Guess(NamedTuple):
    error: float  # in cells
    symbols: Labels
    sent: NDArray[Any]  # their values, as the carrier turns them
    carrier: float
    ramp: float
    line: float  # the carrier's strength
    peakiness: float  # of the errors, over a Gaussian's


def start_blind(
    samples: Samples,
    front_end: FrontEnd,
    constellation: Constellation,
    position: float,
    count: int,
    cell: float,
    carrier: float = 0,
    source: int = 0,
) -> tuple[Alignment, Labels] | None:
    """Decisions for `count` symbols from `position`, up to a symmetry, and their alignment; None for a shut eye.

    Of several streams, `source` says which: those that are found before it are taken out of the samples.
    """
    period, rate = front_end.period, front_end.rate
    if not (levels := front_end.levels(samples.between(position, position + count * period))):
        return None
    alignment, clock_line = Alignment(position, levels, carrier * (rate == 1)), math.inf
    channels = _likeliest_channels(samples, front_end, alignment, count)
    alignment = alignment._replace(lead=channels[0])
    if rate > 1:
        if samples.parts > 1:
            alignment = alignment._replace(carrier=centre_of(front_end.run(samples, alignment, count), rate))
        alignment, clock_line = _timed(samples, front_end, alignment, count)
    early = alignment.moved(-REACH, period)
    signals = np.array([front_end.run(samples, early._replace(lead=c), count + 2 * REACH + 1) for c in channels])
    signals = signals.astype(np.result_type(signals, float))
    rows = sliding_window_view(signals - signals.mean(axis=1, keepdims=True), 2 * REACH * rate + 1, axis=1)
    taps = rows[:, ::rate][:, :count].transpose(1, 0, 2)  # (symbols, channels, taps)
    plains = np.array([each if rate == 1 else np.convolve(each, LOW_PASS, "same") for each in signals])
    plains, guess = plains[:, REACH * rate :: rate][:, :count].T, None
    for _ in range(source + 1):
        if guess:
            taps, plains = _without(guess, taps), _without(guess, plains)
            plains = plains[:, np.argsort(-np.var(plains, axis=0))]
        if not (guess := _best_guess(taps, plains[:, 0], constellation, cell, 0.5 if rate > 1 else UNSAMPLED_CARRIER)):
            return None
    assert guess
    # Under a wrong clock, the errors are those of rounding.
    is_doubtful = clock_line < 0 or (clock_line < LINE_STRENGTH and guess.peakiness < GAUSSIAN)
    if is_doubtful and guess.error > 2 * CLEAR_EYE:
        return None
    response = np.abs((taps * guess.sent.conj()[:, None, None]).sum(axis=0)).max(axis=0)
    shift = (
        round((int(response.argmax()) - REACH * rate) / rate) if response.max() > 1.2 * response[REACH * rate] else 0
    )
    found = alignment._replace(
        carrier=alignment.carrier + guess.carrier / (1 + alignment.clock), ramp=guess.ramp, carrier_spread=0.1 / count
    )
    return found.moved(shift, period), guess.symbols


def _without(guess: _Guess, signals: NDArray[Any]) -> NDArray[Any]:
    """What is left of (symbols, ...) signals once all that a guessed stream explains is gone."""
    echoes = _whitened(sliding_window_view(np.pad(guess.sent, 2 * REACH), 4 * REACH + 1).astype(signals.dtype))
    weights = np.einsum("mk,k...->m...", echoes.conj(), signals) / len(signals)
    return np.asarray(signals - np.einsum("mk,m...->k...", echoes, weights))


def _likeliest_channels(samples: Samples, front_end: FrontEnd, alignment: Alignment, count: int) -> list[int]:
    """The few that look least like noise, which has the higher peaks."""

    def peakiness(channel: int) -> float:
        powers = np.abs(front_end.run(samples, alignment._replace(lead=channel), count)) ** 2
        return float(np.mean(powers**2) / np.mean(powers) ** 2) if powers.any() else math.inf

    return sorted(range(samples.channels), key=peakiness)[:MOST_CHANNELS] if samples.channels > 1 else [0]


def _timed(samples: Samples, front_end: FrontEnd, alignment: Alignment, count: int) -> tuple[Alignment, float]:
    """At the clock and instant of the power's line at the symbol rate; and its strength, or −1 if out of range."""
    line = np.zeros(count, complex)
    for quarter, weight in ((0, 1), (1, -1j)):
        signal = front_end.run(samples, alignment.moved(quarter / 4, front_end.period), count)
        power = np.abs(np.convolve(signal, LOW_PASS, "same")) ** 2
        line += weight * (power[::2] - power[1::2])
        if not quarter:
            edges = _edge_product(signal)
    scale = len(edges) / count
    near, far = (
        max(strongest(line, limit), strongest(edges, limit, scale), key=lambda found: found[1])
        for limit in (USUAL_CLOCK_ERROR, MAX_CLOCK_ERROR)
    )
    beyond = strongest(line, OTHER_CLOCK)
    is_beyond = abs(beyond[0]) > MAX_CLOCK_ERROR and beyond[1] > max(LINE_STRENGTH + 4, 2 * far[1])
    frequency, strength, angle = far if far[1] > max(LINE_STRENGTH, near[1]) else near
    shown = -1 if is_beyond else strength
    if strength < LINE_STRENGTH / 3:
        return alignment, shown
    spread = 0.4 / (count * math.sqrt(strength))
    if abs(frequency) < 2 * spread and strength < LINE_STRENGTH:
        frequency, _, angle = strongest(line, 0)
    clock = min(max(1 / (1 + frequency) - 1, -MAX_CLOCK_ERROR), MAX_CLOCK_ERROR)
    timed = alignment.moved(-angle / (2 * math.pi), front_end.period)
    return timed._replace(clock=clock, clock_spread=max(spread * bool(frequency), alignment.clock_spread)), shown


def _edge_product(signal: NDArray[Any]) -> NDArray[Any]:
    """The part of the power that the band's two edges make, where the data hide the clock's line far less."""
    spectrum, count = np.fft.fft(signal), len(signal) // 2
    bins = np.fft.ifftshift(np.arange(2 * round(EDGE * count)) - round(EDGE * count)) + count // 2
    return np.asarray(np.fft.ifft(spectrum[bins]) * np.fft.ifft(spectrum[bins - count]).conj())


def _best_guess(
    taps: NDArray[Any], plain: NDArray[Any], constellation: Constellation, cell: float, carrier_range: float
) -> _Guess | None:
    count, axis, rows = len(constellation), None, taps.reshape(len(taps), -1)
    if np.iscomplexobj(taps) and not constellation.is_complex:
        # Constant modulus would pair up two real symbols, so find their axis first and go on in real numbers.
        axis = _carrier(plain**2, 2, carrier_range, PHASE_WINDOW)
        if axis[3] < LINE_STRENGTH:
            return None
        rows, plain = rows / axis[0][:, None], (plain / axis[0]).real
        rows = np.hstack([rows.real, rows.imag])
    guess = _decide(None, plain, constellation, cell, carrier_range)
    period, repeated = repetition(guess.symbols, count)
    if repeated > RANDOMNESS:  # an idle pattern, but not a tone or a clock
        is_signal = period >= SHORTEST_PERIOD or repeated < 0.9
        if not (guess.error < 2 * CLEAR_EYE and is_signal and np.var(guess.sent) > 0.3):
            return None
    elif guess.error > CLEAR_EYE or np.var(guess.sent) < 0.7:
        # A denser constellation looks much like a noisy one, but its errors have no tail.
        has_tail, white = guess.peakiness > GAUSSIAN, _whitened(rows)
        decide = partial(
            _decide, white, constellation=constellation, cell=cell, carrier_range=carrier_range, channels=taps.shape[1]
        )
        guess = decide(plain)
        if guess.error > CLEAR_EYE:
            opened = _constant_modulus(white, plain, float(np.mean(np.abs(constellation.unit) ** 4)))
            guess = min(guess, decide(opened), key=lambda each: each.error)
        is_ring = count <= 4 and np.ptp(np.abs(constellation.unit)) < 0.1
        is_faint = (axis[3] if axis else guess.line) > SURE_LINE and is_ring and has_tail
        is_open = guess.error < (FAINT_EYE if is_faint else OPEN_EYE)
        if not (is_open and repetition(guess.symbols, count)[1] < RANDOMNESS and np.var(guess.sent) > 0.7):
            return None
    return guess._replace(sent=guess.sent * axis[0], carrier=axis[1], ramp=axis[2]) if axis else guess


def _decide(
    white: NDArray[Any] | None,
    output: NDArray[Any],
    constellation: Constellation,
    cell: float,
    carrier_range: float,
    channels: int = 1,
) -> _Guess:
    """From a filter's output, which is fitted to its own decisions again and again if there are `white` inputs."""
    points, output = constellation.unit, _normalised(output)
    turn: Any = 1.0
    carrier = ramp = line = 0.0
    if constellation.is_complex:
        order = telling_power(points)
        powers = output**order / np.mean(points**order)
        turn, carrier, ramp, line = _carrier(powers, order, carrier_range, 2 * len(points) + 2 * PHASE_WINDOW)
        turns = np.exp(2j * np.pi * np.arange(max(order // constellation.symmetry, 1)) / order)
        turn *= min(turns, key=lambda more: _misfit(constellation, (output / turn)[:256] / more))
    elif np.mean(output**3) * np.mean(points.real**3) < -0.01:
        output = -output
    for _ in range(2 if white is None else DECISION_ROUNDS):
        output = _normalised(output)
        symbols = constellation.nearest(output / turn * constellation.scale + constellation.centre)
        values = points[symbols] if constellation.is_complex else points[symbols].real
        if constellation.is_complex:
            turn = turn * np.exp(1j * np.angle(_smoothed(output / turn * values.conj(), PHASE_WINDOW)))
        output = output if white is None else _projected(white, values * turn)
    errors = np.abs(output / turn - values) ** 2 + 1e-30
    if white is not None and len(output) < LONG_WINDOW * channels:  # a filter fits its own decisions, if they are few
        usual = len(white) / channels / LONG_WINDOW
        errors *= (1 - math.sqrt(usual)) / max(1 - math.sqrt(len(white) / len(output)), 0.1)
    peakiness = np.mean(errors**2) / np.mean(errors) ** 2 / (2 if constellation.is_complex else 3)
    return _Guess(float(errors.mean()) / cell, symbols, values * turn, carrier, ramp, line, float(peakiness))


def _carrier(
    powers: NDArray[Any], order: int, within: float, window: int
) -> tuple[NDArray[np.complex128], float, float, float]:
    """From symbols to the power that leaves only their carrier: its phasors, first offset, ramp and strength."""
    times, (carrier, ramp, strength) = np.arange(len(powers)), swept_line(powers, order, within)
    angles = 2 * np.pi * (carrier + ramp * times / 2) * times
    window = max(window, int(LINE_STRENGTH * len(powers) / (strength + 1e-9)))
    wander = np.unwrap(np.angle(_smoothed(powers * np.exp(-1j * order * angles), window))) / order
    return np.exp(1j * (angles + wander)), carrier, ramp, strength


def _normalised(output: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(output / math.sqrt(np.mean(np.abs(output) ** 2) + 1e-30))


def _misfit(constellation: Constellation, output: NDArray[Any]) -> float:
    return float(np.abs(output[:, None] - constellation.unit).min(axis=1).mean())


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
        output = _normalised(output)
        power = np.abs(output) ** 2
        output = _projected(
            white, output - step * output * (np.minimum(power, 9) - np.mean(power * np.minimum(power, 9)))
        )
    return _normalised(output)


def _smoothed(signal: NDArray[Any], window: int) -> NDArray[Any]:
    sums, times = np.concatenate([[0], np.cumsum(signal)]), np.arange(len(signal))
    return sums[np.minimum(times + window // 2, len(signal))] - sums[np.maximum(times - window // 2, 0)]  # type: ignore[no-any-return]
