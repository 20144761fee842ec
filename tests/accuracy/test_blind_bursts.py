"""Packets among noise, with no training."""

import numpy as np
import pytest
from scipy import signal

from accuracy.judging import streamed, two_seeds, wrong_steps
from accuracy.test_front_end import run, shaped
from engine.harness import every_kind
from unsmear import Constellation, simulate

EDGE = 24  # symbols at a packet's ends that may be lost
SHOWS = 200  # and by which its end must show


def packets(name, spans, es_n0_db, seed=0, period=4, **changes):
    points = Constellation(name).points
    sent = np.random.default_rng(seed).integers(len(points), size=spans[-1][1] + 1500)
    on = np.any([(start <= np.arange(len(sent))) & (np.arange(len(sent)) < stop) for start, stop in spans], axis=0)
    return shaped(name, None, period, es_n0_db, values=points[sent] * on, seed=seed, **changes), sent, on


def assert_decoded(out, sent, on, spans):
    for start, stop in spans:
        assert wrong_steps(out, sent, start + EDGE, stop - EDGE) <= 2e-3, start
    near = np.convolve(on, np.r_[np.zeros(SHOWS - EDGE), np.ones(SHOWS + EDGE)], "same")[: len(out)] > 0
    assert not np.any(out.locked[: len(on)] & ~near)


@every_kind
def test_packets_are_decoded_from_their_first_symbols(model):
    spans = [(7000, 7600), (7900, 9500), (14_111, 14_511)]
    link, sent, on = packets("qpsk", spans, 15, carrier_offset=0.07)
    assert_decoded(run(link, 0, model=model), sent, on, spans)


@two_seeds
@pytest.mark.parametrize("name", ["bpsk", "pam4", "psk8", "qam16"])
def test_packets_of_other_points(name, seed):
    spans = [(2500, 4000), (5000, 6200)]
    link, sent, on = packets(name, spans, 24, seed, phase=1)
    assert_decoded(run(link, 0), sent, on, spans)


@two_seeds
def test_fm_audio_whose_noise_is_louder_than_the_packet(seed):
    spans = [(5000, 6000), (9000, 9700)]
    link, sent, on = packets("bpsk", spans, 20, seed, period=5, dc=0.3)
    hiss = signal.lfilter(*signal.butter(4, 0.3), np.random.default_rng(seed).normal(size=len(link.samples)))
    audio = link.samples + 2.5 * hiss / hiss.std() * ~np.repeat(on, 5)
    assert_decoded(streamed(audio, constellation="bpsk", samples_per_symbol=5), sent, on, spans)


@two_seeds
def test_qpsk_at_4_7_db(seed):
    link = shaped("qpsk", 16_000, 4, 4.7, carrier_offset=0.002, seed=seed)
    assert wrong_steps(run(link, 0), link.symbols, 100, 15_800) <= 0.19


@pytest.mark.parametrize("period", [1, 5])
def test_an_open_eye_that_is_mostly_an_idle_pattern(period):
    rng = np.random.default_rng(0)
    sent = np.resize([0, 0, 1, 1, 1, 1, 1, 0, 1, 0, 1, 0, 0, 1, 0, 0, 0, 1, 0, 1], 12_000)
    for start in (3000, 7000):
        sent[start : start + 400] = rng.integers(2, size=400)
    link = simulate.link("pam2", symbols=sent, samples_per_symbol=period, taps=[1, 0.2], snr_db=18)
    assert wrong_steps(run(link, 0), sent, 100, 11_800) == 0


@pytest.mark.parametrize("name", ["bpsk", "qpsk", "qam16"])
@pytest.mark.parametrize("period", [1, 4])
def test_noise_whose_level_and_colour_change_gives_no_lock(name, period):
    rng = np.random.default_rng(period)
    white = rng.normal(size=(20, 1000 * period, 2)) @ [1, 1j]
    noise = np.concatenate([rng.uniform(0.2, 5) * signal.lfilter(1, [1, rng.uniform(-0.9, 0.9)], row) for row in white])
    samples = noise.real if name == "bpsk" else noise
    assert not streamed(samples, constellation=name, samples_per_symbol=period).locked.any()


def test_a_quiet_gap_is_not_taken_for_a_jump_of_the_baseline():
    spans = [(1000, 2500), (3500, 5000)]
    link, sent, on = packets("bpsk", spans, 26, carrier_offset=0.01)
    assert_decoded(run(link, 0), sent, on, spans)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("name", "snr_db", "length"), [("bpsk", 12, 300), ("qpsk", 16, 400)])
def test_a_packet_at_one_sample_a_symbol(name, snr_db, length, seed):
    packet = simulate.link(name, length, seed=seed)
    values = np.r_[np.zeros(900 + 500 * seed), packet.samples, np.zeros(1500)]
    link = simulate.link(name, values=values, snr_db=snr_db, carrier_offset=0.01, taps=[1, 0.2], seed=seed)
    assert length - 20 < streamed(link.samples, constellation=name).locked.sum() < length + 40
