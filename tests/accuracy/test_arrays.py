"""Several channels that hear one stream, and two that hear two."""

import numpy as np
import pytest

from accuracy.judging import assert_rides_through, streamed, two_seeds, wrong_steps
from engine.test_several import MIXED, whole
from unsmear import simulate


def snr_db(link, samples=None, training=1000):
    """From the soft values' spread around the sent points."""
    samples = link.samples if samples is None else samples
    sizes = {"channels": samples.shape[1], "samples_per_symbol": link.samples_per_symbol}
    out, part = streamed(samples, link.symbols[:training], constellation=link.constellation, **sizes), slice(3000, 7500)
    return -10 * np.log10(np.mean(np.abs(out.equalized[part] - link.constellation.points[link.symbols[part]]) ** 2))


@two_seeds
@pytest.mark.parametrize("count", [2, 4, 16])
@pytest.mark.parametrize("period", [1, 2])
def test_channels_with_their_own_gain_delay_and_carrier_add_up(seed, count, period):
    random = np.random.default_rng(seed)
    own = [
        {"gain": 10 ** random.uniform(-3, 3), "delay": random.integers(200), "carrier_offset": random.uniform(0, 0.01)}
        for _ in range(count)
    ]
    shape = {"samples_per_symbol": period, "pulse": "root_raised_cosine" if period > 1 else "raised_cosine"}
    taps = np.exp(2j * np.pi * random.random((count, 1)))
    link = simulate.several("qpsk", 8000, taps=taps, channels=own, snr_db=7, seed=seed, **shape)
    assert snr_db(link) > 7 + 10 * np.log10(count * period) - 0.7


SPOILED = {
    "dead": lambda y, random: 0 * y,
    "missing": lambda y, random: np.nan * y,
    "only noise": lambda y, random: random.normal(size=(len(y), 2)) @ [1, 1j],
    "clipped": lambda y, random: np.sign(y.real) + 1j * np.sign(y.imag),
    "dies": lambda y, random: y * (np.arange(len(y)) < 4000),
    "conjugated": lambda y, random: y.conj(),
}


@pytest.mark.parametrize("spoil", SPOILED)
@pytest.mark.parametrize("channel", [0, 2])
def test_a_spoiled_channel_does_no_harm(spoil, channel):
    link = simulate.several("qam16", 8000, taps=[[1], [1j], [-1]], samples_per_symbol=2, carrier_offset=1e-3, snr_db=14)
    samples = link.samples.copy()
    samples[:, channel] = SPOILED[spoil](samples[:, channel], np.random.default_rng(1))
    assert snr_db(link, samples) > snr_db(link, np.delete(link.samples, channel, axis=1)) - 0.3


@two_seeds
@pytest.mark.parametrize("jammer_db", [15, 35])
def test_a_jammer_is_nulled(seed, jammer_db):
    link = simulate.several("qpsk", 8000, taps=[[[1, 0.3j]], [[-1j, 0.25]]], snr_db=12, delay=20, seed=seed)
    jammer = np.random.default_rng(seed).normal(size=(len(link.samples), 2)) @ [1, 1j] * 10 ** (jammer_db / 20)
    out = streamed(link.samples + jammer[:, None] * [1, 1j], link.symbols[:2000], constellation="qpsk", channels=2)
    assert_rides_through(out, link.symbols, 2000, 1e-3)


def test_a_preamble_is_found_in_an_array():
    link = simulate.several("qpsk", 600, taps=[[0], [1], [1j]], channels=[{}, {"delay": 900}, {"delay": 930}], snr_db=8)
    frame = {"preamble": link.symbols[:128], "length": 600}
    out = streamed(link.samples, constellation="qpsk", channels=3, frame=frame)
    assert len(out) == 600
    assert np.array_equal(out.symbols[128:], link.symbols[128:])


def polarised(name, snr_db, seed, count=12_000, **changes):
    shape = {"samples_per_symbol": 2, "pulse": "root_raised_cosine", "carrier_offset": 0.02, "phase_noise": 0.004}
    return simulate.several(name, count, taps=MIXED, turn=2e-5, snr_db=snr_db, seed=seed, **shape | changes)


@two_seeds
@pytest.mark.parametrize("change", [lambda y: y, lambda y: y[:, ::-1], np.conj], ids=["plain", "swapped", "conjugated"])
def test_a_polarisation_that_turns(seed, change):
    link = polarised("qam16", 18, seed, count=40_000)
    out = streamed(
        change(link.samples), link.symbols[:2000], constellation="qam16", samples_per_symbol=2, channels=2, streams=2
    )
    for number in range(2):
        assert_rides_through(out.stream(number), link.symbols[:, number], 2000, 1e-3)


def test_streams_with_different_delays():
    link = polarised("qpsk", 12, 3)
    training = np.stack([link.symbols[:2000, 0], link.symbols[300:2300, 1]], axis=1)
    out = whole(link, training)
    assert_rides_through(out.stream(0), link.symbols[:11_000, 0], 2000, 1e-3)
    assert_rides_through(out.stream(1), link.symbols[300:11_000, 1], 2000, 1e-3)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("name", "snr_db"), [("qpsk", 12), ("qam16", 20)])
def test_a_blind_start_finds_each_stream_once(name, snr_db, seed):
    link = polarised(name, snr_db, seed)
    out = whole(link, None)
    wrong = [[wrong_steps(out.stream(n), sent, 7000, 11_000) for sent in link.symbols.T] for n in range(2)]
    assert sorted(np.argmin(wrong, axis=1)) == [0, 1]
    assert np.min(wrong, axis=1).max() < 0.002


def test_a_blind_stream_does_not_take_the_one_that_has_labels():
    link = polarised("qpsk", 12, 1)
    for labelled in range(2):  # one of them is the stream that the blind start tries first
        training = np.stack([link.symbols[:1000, labelled], np.full(1000, 65535)], axis=1)
        assert wrong_steps(whole(link, training).stream(1), link.symbols[:, 1 - labelled], 5000, 11_000) < 0.002


@two_seeds
def test_a_receivers_imbalance_under_a_carrier_offset(seed):
    link = simulate.link("qam64", 12_000, samples_per_symbol=2, carrier_offset=0.01, snr_db=24, seed=seed)
    skewed = link.samples.real + 1.1j * (link.samples * np.exp(0.1j)).imag
    assert_rides_through(
        streamed(skewed, link.symbols[:2000], constellation="qam64", samples_per_symbol=2), link.symbols, 2000, 1e-3
    )
