"""Noise that is strong or not Gaussian, and noise alone."""

import numpy as np
import pytest
from accuracy_table import score
from harness import TRAINING
from links import fir, qam, rotated, shaped, white
from wide_links import noisy, send

from accuracy.judging import (
    assert_not_overconfident,
    assert_predicts_its_errors,
    assert_rides_through,
    lost,
    streamed,
    two_seeds,
)
from engine.harness import every_kind
from unsmear import simulate


@two_seeds
def test_qpsk_at_the_snr_of_a_coded_link(seed):
    rng = np.random.default_rng(seed)
    sent = rng.integers(4, size=16_000)
    samples = noisy(rng, rotated(shaped(qam(4)[sent], 2, 0.35), 5e-4, 0, 0), 2, 2)
    assert_rides_through(streamed(samples, sent[:1000], constellation="qpsk", samples_per_symbol=2), sent, 1000, 0.215)


@every_kind
def test_errors_from_impulses_are_predicted(model):
    capture = send(qam(4), lambda x: fir(x, [0.95, 0.3j]), 12, 0, impulses=(0.03, 20), length=30_000)
    assert_predicts_its_errors(score(capture, model=model), 0.03)


@pytest.mark.parametrize("length", [100, 3000])
@pytest.mark.parametrize(("name", "taps"), [("pam4", (0.1, 1, 0.4)), ("qam16", (0.1, 1, 0.4j))], ids=["pam4", "qam16"])
def test_a_burst_of_noise_costs_only_the_symbols_under_it(name, taps, length):
    burst = {"noise_burst_at": 6000, "noise_burst_length": length, "noise_burst_db": 10}
    link = simulate.link(name, 10_000 + length, taps=taps, snr_db=24, **burst)
    out = streamed(link.samples, link.symbols[:TRAINING], constellation=name)
    beside = int(lost(out, link.symbols)[np.r_[TRAINING:6000, 6000 + length : 9900 + length]].sum())
    assert beside <= 100
    assert_not_overconfident(out, link.symbols, TRAINING)


@two_seeds
def test_declared_pilots_are_not_found_in_noise(seed):
    rng = np.random.default_rng(seed)
    frames = [{"pilots": {"symbols": word.tolist(), "period": 64}} for word in rng.integers(16, size=(8, 8))]
    results = [streamed(white(rng, np.empty(6000, complex)), constellation="qam16", frame=frame) for frame in frames]
    assert [int(out.locked.sum()) for out in results] == [0] * 8
