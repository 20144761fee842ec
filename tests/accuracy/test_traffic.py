"""Symbols that are not equally likely: unscrambled data, and shaped or lopsided constellations."""

import numpy as np
import pytest
from harness import TRAINING
from links import fir, pam, qam, shaping
from wide_links import LOPSIDED, noisy

from accuracy.judging import assert_rides_through, lost, streamed, two_seeds
from engine.harness import FEW_ERRORS, every_kind
from unsmear import Equalizer

SKEWED = {"qpsk": (qam(4), [0.2j, 1, 0.4], 12, 0.95), "pam4": (pam(4), [0.2, 1, 0.5, 0.2], 20, 0.96)}


def skewed(rng, points, count, start, stop, share):
    """For a while most symbols are the same one, as in a file full of zeros."""
    sent = rng.integers(len(points), size=count)
    sent[start:stop][rng.random(stop - start) < share] = 0
    return sent


def after_uniform_training(rng, prior, count):
    sent = rng.choice(len(prior), count, p=prior)
    sent[:TRAINING] = rng.integers(len(prior), size=TRAINING)
    return sent


@two_seeds
@pytest.mark.parametrize("name", SKEWED)
def test_unscrambled_data(name, seed):
    rng, (points, taps, snr_db, share) = np.random.default_rng(seed), SKEWED[name]
    sent = skewed(rng, points, 100_000, 5000, 40_000, share)
    samples = noisy(rng, fir(points[sent], taps) / np.linalg.norm(taps), snr_db)
    assert_rides_through(streamed(samples, sent[:TRAINING], constellation=points), sent, TRAINING, 1e-3)


@every_kind
@pytest.mark.parametrize("name", SKEWED)
@pytest.mark.parametrize("after", [0, 3000], ids=["then noise", "then random symbols and noise"])
def test_skewed_traffic_leaves_the_model_whole_and_lock_ends_with_the_signal(model, name, after):
    rng, (points, taps, snr_db, share) = np.random.default_rng(0), SKEWED[name]
    sent = skewed(rng, points, 20_000 + after, 3000, 20_000, share)
    samples = noisy(rng, fir(np.append(points[sent], np.zeros(2000)), taps) / np.linalg.norm(taps), snr_db + 3)
    out = streamed(samples, sent[:TRAINING], constellation=points, model=model)
    assert_rides_through(out, sent, TRAINING, FEW_ERRORS)
    assert lost(out, sent)[-3000:-64].mean() <= FEW_ERRORS
    assert not out.locked[len(sent) + 256 :].any()


@two_seeds
def test_a_shaped_payload_after_uniform_training(seed):
    rng, points = np.random.default_rng(seed), qam(64)
    sent = after_uniform_training(rng, shaping(points, 2.5), 30_000)
    samples = noisy(rng, fir(points[sent], [0.1j, 1, 0.3]), 30)
    assert_rides_through(streamed(samples, sent[:TRAINING], constellation=points), sent, TRAINING, 1e-3)


@every_kind
@pytest.mark.parametrize(
    ("points", "prior"), [(qam(16), shaping(qam(16), 3)), (pam(4), LOPSIDED)], ids=["shaped", "lopsided"]
)
def test_uneven_traffic_keeps_lock(model, points, prior):
    rng = np.random.default_rng(0)
    sent = after_uniform_training(rng, prior, 12_000)
    samples = noisy(rng, fir(points[sent], [0.1, 1, 0.3]), 28)
    out = streamed(samples, sent[:TRAINING], constellation=points, model=model)
    assert out.locked[TRAINING : len(sent) - 16].all()
    assert_rides_through(out, sent, TRAINING, FEW_ERRORS)


@two_seeds
def test_the_statistics_of_a_shaped_source(seed):
    rng, points = np.random.default_rng(seed), qam(64)
    prior, equalizer = shaping(points, 2), Equalizer(constellation=points)
    sent = rng.choice(64, 60_000, p=prior)
    out = equalizer.process(noisy(rng, points[sent] / np.sqrt(prior @ np.abs(points) ** 2), 17), sent[:TRAINING])
    scored, stats = np.arange(TRAINING, len(out)), equalizer.stats()
    rate = np.log2(out.posteriors[scored, sent[scored]]).mean() - prior @ np.log2(prior)
    assert stats.information_rate == pytest.approx(rate, abs=0.05)
    assert stats.snr_db == pytest.approx(17, abs=0.3)
