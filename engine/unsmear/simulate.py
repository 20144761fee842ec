"""A link simulator: symbols, pulse, echoes, nonlinearity, carrier, noise and interference, in that order."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike, NDArray

from unsmear.constellation import UNKNOWN, Constellation
from unsmear.errors import InputError
from unsmear.inputs import as_labels, as_samples

Pulse = Literal["raised_cosine", "root_raised_cosine"]

PHASES = 4096  # tabulated instants a symbol; rounding to the nearest errs by about −78 dB
BLOCK = 4096  # samples shaped at once, so that the work stays in the cache
ON_POINT = 1e-6  # of the points' spacing: a given value this close to a point is that symbol
PRIOR_SLACK = 0.02  # of the sum: allows for probabilities typed with two digits


@dataclass(frozen=True)
class Link:
    """What was sent and what was received.

    >>> sent = link([-1, 1], symbols=[1, 0, 0], taps=[1, 0.5])
    >>> sent.symbols.tolist(), sent.samples.round(3).tolist()
    ([1, 0, 0], [1.0, -0.5, -1.5])
    """

    samples: NDArray[Any]  # (samples,) float64, or complex128 if the points, the taps or the carrier make them so
    symbols: NDArray[np.uint16]  # (count,) UNKNOWN where a given value is no point of the constellation
    constellation: Constellation
    samples_per_symbol: float  # as declared: the clock error is not in it
    noise_variance: float  # of one sample before `gain`, without impulses or bursts; if complex, both parts together


def link(
    constellation: str | ArrayLike | Constellation,
    count: int | None = None,
    *,
    seed: int | None = 0,
    symbols: ArrayLike | None = None,
    values: ArrayLike | None = None,
    prior: ArrayLike | None = None,
    samples_per_symbol: float = 1,
    pulse: Pulse = "raised_cosine",
    rolloff: float = 0.35,
    taps: ArrayLike = (1,),
    tap_spacing: float = 1,
    change_at: int | None = None,
    changed_taps: ArrayLike | None = None,
    change_over: int = 0,
    square: float = 0,
    cube: float = 0,
    delay: float = 0,
    clock_ppm: float = 0,
    jitter: float = 0,
    jitter_period: float = 10_000,
    spread_ppm: float = 0,
    spread_period: float = 150_000,
    dispersion: float = 0,
    carrier_offset: float = 0,
    carrier_ramp: float = 0,
    carrier_step: float = 0,
    carrier_step_at: float = 0,
    phase: float = 0,
    phase_noise: float = 0,
    neighbour_offset: float | None = None,
    neighbour_db: float = 0,
    snr_db: float = math.inf,
    snr_of: Literal["received", "sent"] = "received",
    impulse_share: float = 0,
    impulse_db: float = 20,
    noise_burst_at: ArrayLike = (),
    noise_burst_length: float = 100,
    noise_burst_db: float = 10,
    tone_frequency: float | None = None,
    tone_db: float = 0,
    carrier: float = 0,
    passband: bool = False,
    gain: float = 1,
    dc: complex = 0,
) -> Link:
    """Send `count` random symbols, or the given `symbols` or `values`, through a channel.

    Symbol k arrives by the strongest tap at sample (k + delay) · samples_per_symbol · (1 + clock_ppm / 1e6).
    The capture ends where symbol `count` would arrive.

    Args:
        symbols: (n,) indices to send, looped or cut to `count` if that is given.
        values: as `symbols`, but any values at the scale of the points, such as a preamble or silence.
        prior: (M,) each point's probability. Random symbols are drawn by it, and it sets the signal's variance.
        taps: (echoes,) the echoes' gains, `tap_spacing` symbols apart.
        change_at: the symbol at which `taps` become `changed_taps` (by default their negatives), at once or
            gradually over `change_over` symbols.
        square, cube: y becomes y + square · y² + cube · y · |y|².
        delay: in symbols; a negative one cuts off the first symbols.
        jitter: symbols from peak to peak by which the sample times swing, once in `jitter_period` symbols.
        spread_ppm: how far a spread-spectrum clock slows, along a triangle of `spread_period` symbols.
        dispersion: symbols by which group delay changes across one symbol rate, as the equalizer takes it.
        carrier_offset: cycles a symbol, starting from `phase` radians at sample 0. It grows by `carrier_ramp` each
            symbol, and by `carrier_step` at symbol `carrier_step_at`.
        neighbour_offset: symbol rates to another signal like this one, which is `neighbour_db` stronger.
        phase_noise: standard deviation of the phase's random walk over one symbol, in radians.
        snr_db: the signal's variance at the symbol instants, after `taps` (or as sent, by `snr_of`), over the
            variance of the white noise on each sample.
        impulse_share, impulse_db: on this share of the samples, the white noise is so many dB stronger.
        noise_burst_at: (bursts,) symbols at which more noise starts. It lasts `noise_burst_length` symbols, and is
            `noise_burst_db` over the signal.
        tone_frequency: in cycles a symbol, of a tone that is `tone_db` over the signal.
        carrier: in cycles a sample. With `passband` the samples are real, as in audio or at an IF.
        gain, dc: applied last, as by an amplifier and a converter.

    >>> sent = link("pam4", 1000, taps=[1, 0.5], snr_db=20, samples_per_symbol=2)
    >>> sent.samples.shape, sent.symbols.shape
    ((2000,), (1000,))
    """
    if not isinstance(constellation, Constellation):
        constellation = Constellation(constellation)
    _require(0 < samples_per_symbol < math.inf, "samples_per_symbol must be positive", samples_per_symbol)
    _require(0 <= rolloff <= 1, "rolloff must be from 0 to 1", rolloff)
    _require(pulse in _PULSES, f"pulse must be {' or '.join(_PULSES)}", pulse)
    _require(0 < tap_spacing < math.inf, "tap_spacing must be positive", tap_spacing)
    _require(abs(clock_ppm) < 1e6, "clock_ppm must be within a million", clock_ppm)
    _require(snr_db > -math.inf, "snr_db must be a number", snr_db)
    _require(snr_of in ("received", "sent"), "snr_of must be received or sent", snr_of)
    _require(change_over >= 0, "change_over must be 0 or more", change_over)
    _require(change_at is not None or changed_taps is None, "change_at must say when the taps change", change_at)
    _require(seed is None or seed >= 0, "seed must be 0 or more", seed)
    _require(0 <= impulse_share <= 1, "impulse_share must be from 0 to 1", impulse_share)
    _require(not impulse_share or snr_db < math.inf, "impulse_share needs noise: snr_db must be finite", snr_db)
    _require(noise_burst_length > 0, "noise_burst_length must be positive", noise_burst_length)
    _require(jitter_period > 0, "jitter_period must be positive", jitter_period)
    _require(spread_period > 0, "spread_period must be positive", spread_period)
    _require(abs(carrier) <= 0.5, "carrier must be within ±0.5 cycles a sample", carrier)
    _require(bool(carrier) or not passband, "passband needs a carrier", carrier)
    burst_starts = _reals(noise_burst_at, "noise_burst_at")
    chances = None if prior is None else _chances(prior, len(constellation))
    for name, number in {
        "square": square, "cube": cube, "delay": delay, "carrier_offset": carrier_offset, "phase": phase,
        "phase_noise": phase_noise, "impulse_db": impulse_db, "noise_burst_db": noise_burst_db,
        "tone_frequency": tone_frequency or 0, "tone_db": tone_db, "gain": gain, "dc": dc,
        "jitter": jitter, "spread_ppm": spread_ppm, "dispersion": dispersion, "carrier_ramp": carrier_ramp,
        "carrier_step": carrier_step, "carrier_step_at": carrier_step_at, "neighbour_offset": neighbour_offset or 0,
        "neighbour_db": neighbour_db,
    }.items():  # fmt: skip
        _require(bool(np.isfinite(number)), f"{name} must be finite", number)

    # Separate streams, so that changing one impairment leaves the other draws as they were.
    symbol_random, phase_random, noise_random, impulse_random, burst_random, other_random = np.random.default_rng(
        seed
    ).spawn(6)
    sent, labels = _sent(constellation, count, symbols, values, chances, symbol_random)
    rate = samples_per_symbol * (1 + clock_ppm * 1e-6)
    times = np.arange(max(0, math.ceil(round((len(sent) + delay) * rate, 6)))) / rate - delay  # in symbols

    steady = times
    if jitter or spread_ppm:
        slowing = spread_ppm * 1e-6 * (1 - np.abs(2 * (times / spread_period % 1) - 1))
        times = times + jitter / 2 * np.sin(2 * np.pi * times / jitter_period) - np.cumsum(slowing) / rate
    taps = _gains(taps, "taps")
    cursor = int(np.abs(taps).argmax())
    response = _response(taps, cursor, tap_spacing, pulse, rolloff)
    samples = _shaped(sent, times, response)
    if change_at is not None:
        changed = -taps if changed_taps is None else _gains(changed_taps, "changed_taps")
        since = np.round(times - change_at, 6)
        share = np.clip(since / change_over, 0, 1) if change_over else since >= 0
        after = _shaped(sent, times, _response(changed, cursor, tap_spacing, pulse, rolloff))
        samples = np.where(share, samples + share * (after - samples), samples)
    if square or cube:
        samples = samples + square * samples**2 + cube * samples * np.abs(samples) ** 2
    if dispersion:
        samples = _dispersed(samples, rate, dispersion)
    if carrier_offset or carrier_ramp or carrier_step or phase or phase_noise or carrier:
        walk = np.cumsum(phase_random.standard_normal(len(times))) * phase_noise / rate**0.5 if phase_noise else 0
        angles = phase + 2 * np.pi * carrier_offset * (steady + delay) + walk
        sweep = carrier_ramp / 2 * (steady + delay) ** 2 + carrier_step * np.maximum(steady - carrier_step_at, 0)
        samples = samples * np.exp(1j * (angles + 2 * np.pi * sweep))

    channel_gain = float(np.sum(np.abs(response[0]) ** 2)) if snr_of == "received" else 1
    power = _variance(constellation, chances) * channel_gain
    if neighbour_offset is not None:
        values = other_random.choice(constellation.points - constellation.centre, len(sent))
        other = _shaped(values, steady + other_random.random(), response) * 10 ** (neighbour_db / 20)
        samples = samples + other * np.exp(2j * np.pi * neighbour_offset * steady)
    if carrier:
        samples = samples * np.exp(2j * np.pi * carrier * np.arange(len(samples)))
        samples = samples.real * math.sqrt(2) if passband else samples
    noise_variance = power * 10 ** (-snr_db / 10)
    if noise_variance:
        noise = _noise(samples, noise_variance, noise_random)
        if impulse_share:
            noise[impulse_random.random(len(noise)) < impulse_share] *= 10 ** (impulse_db / 20)
        samples += noise
    if len(burst_starts):
        under = np.zeros(len(samples), bool)
        edges = np.searchsorted(np.round(times, 6), [burst_starts, burst_starts + noise_burst_length])
        for first, end in edges.T:
            under[first:end] = True
        samples[under] += _noise(samples[under], power * 10 ** (noise_burst_db / 10), burst_random)
    if tone_frequency is not None:
        tone = np.exp(2j * np.pi * (tone_frequency * (times + delay) + carrier * np.arange(len(times)))) * math.sqrt(
            power * 10 ** (tone_db / 10)
        )
        samples += tone if np.iscomplexobj(samples) else tone.real * math.sqrt(2)
    return Link(samples * gain + dc, labels, constellation, samples_per_symbol, noise_variance)


def several(
    constellation: str | ArrayLike | Constellation,
    count: int,
    *,
    taps: ArrayLike,
    seed: int | None = 0,
    turn: float = 0,
    snr_db: float = math.inf,
    channels: Sequence[Mapping[str, Any]] | None = None,
    **settings: Any,
) -> Link:
    """Send random streams to several channels. Samples are (n, channels), and symbols (count, streams) if several.

    Args:
        taps: (channels, streams) gains, or (channels, streams, echoes), from each stream to each channel.
        turn: radians a symbol by which two channels rotate into each other, as a polarisation does.
        snr_db: the channels' mean variance, over that of the white noise on each sample.
        channels: for each, `settings` of its own, such as a `delay`, a `carrier_offset` or a `gain`.
        settings: arguments of `link` that make the signal, and that all channels share.

    >>> sent = several("qpsk", 1000, taps=[[1, 0.5j], [0.5j, 1]], samples_per_symbol=2, snr_db=20)
    >>> sent.samples.shape, sent.symbols.shape
    ((2000, 2), (1000, 2))
    """
    paths = np.atleast_3d(np.asarray(taps, complex))
    _require(
        np.ndim(taps) in (2, 3) and bool(paths.any()), "taps must be (channels, streams[, echoes])", np.shape(taps)
    )
    _require(channels is None or len(channels) == len(paths), f"channels must list {len(paths)}", len(channels or ()))
    _require(not turn or len(paths) == 2, "turn needs two channels", len(paths))
    _require(snr_db > -math.inf, "snr_db must be a number", snr_db)
    if foreign := [name for each in (settings, *(channels or ())) for name in each if name not in _SHARED]:
        raise InputError(f"several takes {', '.join(_SHARED)}, but not {foreign[0]}")
    random, cursor = np.random.default_rng(seed), int(np.abs(paths).max(axis=(0, 1)).argmax())
    common, *seeds = random.integers(2**62, size=1 + paths.shape[1]).tolist()  # one oscillator serves all streams
    sent = [link(constellation, count, seed=each, prior=settings.get("prior")) for each in seeds]
    columns, gains = [], []
    for row, own in zip(paths, channels or [{}] * len(paths), strict=True):
        own = {**settings, **own}
        gains.append(own.pop("gain", 1))
        delay, spacing = own.pop("delay", 0), own.get("tap_spacing", 1)
        heard = [
            link(constellation, symbols=each.symbols, seed=common, taps=path, delay=delay + late * spacing, **own)
            for each, path, late in zip(sent, row, np.abs(row).argmax(axis=1) - cursor, strict=True)
        ]
        columns.append(_side_by_side([each.samples for each in heard]).sum(axis=1))
    samples, period = _side_by_side(columns), settings.get("samples_per_symbol", 1)
    if turn:
        angles = turn / period * np.arange(len(samples))[:, None]
        samples = samples * np.cos(angles) + samples[:, ::-1] * np.sin(angles) * [1, -1]
    variance = float(samples.var(axis=0).mean()) * 10 ** (-snr_db / 10) if len(samples) else 0.0
    samples = (samples + _noise(samples.ravel(), variance, random).reshape(samples.shape)) * gains
    symbols = np.stack([each.symbols for each in sent], axis=1) if len(sent) > 1 else sent[0].symbols
    return Link(samples, symbols, sent[0].constellation, period, variance)


_SHARED = (
    "prior", "samples_per_symbol", "pulse", "rolloff", "tap_spacing", "delay", "clock_ppm", "jitter", "jitter_period",
    "spread_ppm", "spread_period", "dispersion", "carrier_offset", "carrier_ramp", "carrier_step", "carrier_step_at",
    "phase", "phase_noise", "carrier", "passband", "gain",
)  # fmt: skip


def _side_by_side(columns: list[NDArray[Any]]) -> NDArray[Any]:
    """With silence after the shorter ones."""
    longest = max(map(len, columns))
    return np.stack([np.pad(column, (0, longest - len(column))) for column in columns], axis=1)


def _require(holds: bool, rule: str, value: object) -> None:
    if not holds:
        raise InputError(f"{rule}, not {value!r}")


def _gains(taps: ArrayLike, name: str) -> NDArray[Any]:
    gains = np.asarray(taps, complex)
    _require(gains.ndim == 1 and len(gains) > 0 and bool(np.isfinite(gains).all()), f"{name} must be numbers", taps)
    return gains if gains.imag.any() else gains.real


def _reals(values: ArrayLike, name: str) -> NDArray[np.float64]:
    numbers = np.atleast_1d(values)
    are_real = numbers.ndim == 1 and numbers.dtype.kind in "fiu" and bool(np.isfinite(numbers).all())
    _require(are_real, f"{name} must be real numbers", values)
    return numbers.astype(float)


def _chances(prior: ArrayLike, point_count: int) -> NDArray[np.float64]:
    chances = _reals(prior, "prior")
    _require(len(chances) == point_count, f"prior must have {point_count} values, one for each point", len(chances))
    _require(chances.min() >= 0, "prior's values must be 0 or more", float(chances.min()))
    _require(round(abs(math.fsum(chances) - 1), 9) <= PRIOR_SLACK, "prior must sum to 1", math.fsum(chances))
    _require(int(np.count_nonzero(chances)) > 1, "prior must allow two points or more", prior)
    return np.asarray(chances / chances.sum())


def _variance(constellation: Constellation, chances: NDArray[np.float64] | None) -> float:
    if chances is None:
        return constellation.scale**2
    return float(chances @ np.abs(constellation.points - chances @ constellation.points) ** 2)


def _dispersed(samples: NDArray[Any], rate: float, dispersion: float) -> NDArray[np.complex128]:
    size = len(samples) + math.ceil(abs(dispersion) * rate) + 1  # so that nothing wraps around
    response = np.exp(1j * np.pi * dispersion * np.fft.fftfreq(size, 1 / rate) ** 2)
    return np.fft.ifft(np.fft.fft(samples, size) * response)[: len(samples)]


def _noise(like: NDArray[Any], variance: float, random: np.random.Generator) -> NDArray[Any]:
    """White and Gaussian, with the length and type of `like`."""
    parts = 1 + np.iscomplexobj(like)
    return random.normal(0, math.sqrt(variance / parts), parts * len(like)).view(like.dtype)


def _sent(
    constellation: Constellation,
    count: int | None,
    symbols: ArrayLike | None,
    values: ArrayLike | None,
    chances: NDArray[np.float64] | None,
    random: np.random.Generator,
) -> tuple[NDArray[Any], NDArray[np.uint16]]:
    """The values to send, and their symbols."""
    _require(count is None or count >= 0, "count must be 0 or more", count)
    if symbols is not None and values is not None:
        raise InputError("give symbols or values, not both")
    if values is not None:
        sent = as_samples(values) * 1.0
        labels = constellation.nearest(sent)
        gaps = np.abs(sent - constellation.points[labels])
        labels[~(gaps <= ON_POINT * constellation.spacing * constellation.scale)] = UNKNOWN
    else:
        if symbols is not None:
            labels = as_labels(symbols, len(constellation))
        elif count is None:
            raise InputError("give a count of symbols, or the symbols or values to send")
        elif chances is None:
            labels = random.integers(len(constellation), size=count, dtype=np.uint16)
        else:
            labels = random.choice(len(constellation), count, p=chances).astype(np.uint16)
        if (labels == UNKNOWN).any():
            raise InputError(f"symbol {(labels == UNKNOWN).argmax()} is UNKNOWN, which cannot be sent")
        sent = constellation.points[labels]
    if count is None or count == len(labels):
        return sent, labels
    _require(len(labels) > 0, "there must be symbols to repeat", [])
    return np.resize(sent, count), np.resize(labels, count)


def _raised_cosine(time: NDArray[Any], rolloff: float) -> NDArray[Any]:
    # cos(πx) / (1 − 4x²) as two sincs, which has no 0 / 0.
    taper = np.pi / 4 * (np.sinc(rolloff * time + 0.5) + np.sinc(rolloff * time - 0.5))
    return np.asarray(np.sinc(time) * taper)


def _root_raised_cosine(time: NDArray[Any], rolloff: float) -> NDArray[Any]:
    # The spectrum's flat middle and its two cosine edges, transformed one by one.
    edges = sum(np.cos(np.pi * (time + side)) * np.sinc(rolloff * time + side) for side in (0.25, -0.25))
    return np.asarray((1 - rolloff) * np.sinc((1 - rolloff) * time) + rolloff * edges)


_PULSES = {"raised_cosine": _raised_cosine, "root_raised_cosine": _root_raised_cosine}


def _response(taps: NDArray[Any], cursor: int, spacing: float, pulse: Pulse, rolloff: float) -> NDArray[Any]:
    """(PHASES, 2 · reach + 1): row p weighs symbols k − reach to k + reach for the instant k + p / PHASES."""
    tail = math.ceil(4 / max(rolloff, 1 / 16))  # symbols; from a roll-off of 1/16 up, the rest is below −50 dB
    arrivals = (np.arange(len(taps)) - cursor) * spacing
    reach = tail + math.ceil(np.abs(arrivals).max())
    shape = _PULSES[pulse](np.arange(-tail * PHASES, tail * PHASES + 1) / PHASES, rolloff)
    response = np.zeros((2 * reach + 1) * PHASES, taps.dtype)
    for tap, arrival in zip(taps, arrivals, strict=True):
        first = round((reach - tail + arrival) * PHASES)
        response[first : first + len(shape)] += tap * shape
    return np.ascontiguousarray(response.reshape(-1, PHASES)[::-1].T)


def _shaped(values: NDArray[Any], times: NDArray[Any], response: NDArray[Any]) -> NDArray[Any]:
    """Σ_k values[k] · response(t − k) at each of the times."""
    width = response.shape[1]
    windows = sliding_window_view(np.pad(values, width), width)
    samples = np.empty(len(times), np.result_type(values, response))
    response = response.astype(samples.dtype)
    for first in range(0, len(times), BLOCK):
        symbol, row = np.divmod(np.rint(times[first : first + BLOCK] * PHASES).astype(np.int64), PHASES)
        window = np.clip(symbol + width - width // 2, 0, len(windows) - 1)  # the outermost windows are silence
        samples[first : first + BLOCK] = np.einsum("ij,ij->i", windows[window], response[row])
    return samples


class Preset(NamedTuple):
    """A named link: `settings` are keyword arguments of `link`.

    >>> PRESETS["notch"].settings["taps"]
    (0.407, 0.815, 0.407)
    """

    description: str
    settings: Mapping[str, Any]


# 1 + 0.5 z⁻⁶ at 8 samples a symbol is an echo three quarters of a symbol late.
_PAPER = {
    "constellation": (-3, -1, 1, 3), "taps": (1, 0.5), "tap_spacing": 0.75, "rolloff": 0.5, "square": -0.02,
    "snr_db": 20, "snr_of": "sent",
}  # fmt: skip

PRESETS: Mapping[str, Preset] = {
    "multipath": Preset(
        "16-QAM by radio: echoes, an unknown delay, carrier offset and clock error",
        {
            "constellation": "qam16", "samples_per_symbol": 2, "taps": (0.2j, 1, 0.45 + 0.3j, -0.2), "snr_db": 22,
            "delay": 37.4, "carrier_offset": 1e-3, "phase": 1, "clock_ppm": 30,
        },
    ),
    "backplane": Preset(
        "PAM4 down a lossy trace, with a closed eye",
        {"constellation": "pam4", "taps": (0.15, 1, 0.55, 0.25, 0.1), "snr_db": 19},
    ),
    "optical": Preset(
        "PAM4 through a slow, compressing modulator, on an oscilloscope",
        {
            "constellation": "pam4", "samples_per_symbol": 2.5, "taps": (0.25, 1, 0.4, 0.1), "square": 0.04,
            "cube": -0.02, "snr_db": 24, "delay": 112.3, "clock_ppm": -80,
        },
    ),
    "satellite": Preset(
        "QPSK with carrier offset, phase noise and a low SNR",
        {
            "constellation": "qpsk", "samples_per_symbol": 4, "pulse": "root_raised_cosine", "taps": (1, 0.2j),
            "snr_db": 7, "carrier_offset": -2e-3, "phase_noise": 0.01, "delay": 5.6,
        },
    ),
    "notch": Preset(
        "PAM2 through a spectral null, which defeats a linear filter",
        {"constellation": "pam2", "taps": (0.407, 0.815, 0.407), "snr_db": 14},
    ),
    "paper": Preset("Adalı, Ni and Wang's PAM4 channel: one echo and a square term", _PAPER),
    "paper-flip": Preset("The same channel, changing sign at symbol 5000", {**_PAPER, "change_at": 5000}),
}  # fmt: skip


def preset(name: str, count: int | None = None, **changes: Any) -> Link:
    """One of `PRESETS`; `changes` are arguments of `link` that replace its own.

    >>> preset("backplane", 500, snr_db=16).samples.shape
    (500,)
    """
    _require(name in PRESETS, f"the preset must be one of {', '.join(PRESETS)}", name)
    return link(count=count, **{**PRESETS[name].settings, **changes})
