"""A gain that steps, and a baseline that wanders or jumps."""

import numpy as np
import pytest
from harness import TRAINING
from links import fir, qam
from scipy import signal
from wide_links import noisy

from accuracy.judging import TAIL, assert_not_overconfident, assert_rides_through, lost, streamed, two_seeds
from engine.harness import FEW_ERRORS, every_kind
from unsmear import Constellation, simulate


def after_a_gain_step(seed, factor, step_at, count, **settings):
    rng = np.random.default_rng(seed)
    sent = rng.integers(16, size=count)
    samples = noisy(rng, fir(qam(16)[sent], [0.15, 1, -0.3j]), 24) * np.where(np.arange(count) < step_at, 1, factor)
    return streamed(samples, sent[:TRAINING], constellation="qam16", **settings), sent


@two_seeds
def test_a_gain_step_of_30(seed):
    assert_rides_through(*after_a_gain_step(seed, 30, 10_000, 40_000), 10_500, 1e-3)


@every_kind
@pytest.mark.parametrize("factor", [30, 1 / 30], ids=["up", "down"])
def test_every_kind_rides_through_a_gain_step(model, factor):
    assert_rides_through(*after_a_gain_step(0, factor, 5000, 10_000, model=model), 5500, FEW_ERRORS)


@two_seeds
def test_baseline_wander(seed):
    """MLT-3 through a transformer, with an unbalanced stretch. A slicer that restores the baseline makes no errors."""
    rng = np.random.default_rng(seed)
    bits = rng.integers(2, size=30_000)
    for start in range(10_000, 13_000, 60):
        bits[start : start + 60] = 0
        bits[start : start + ((1 - bits[:start].sum()) % 4 or 4)] = 1
    sent = np.array([1, 2, 1, 0])[np.cumsum(bits) % 4]
    samples = noisy(rng, signal.lfilter(*signal.butter(1, 8e-4, "high"), sent - 1.0), 22)
    assert_rides_through(streamed(samples, sent[:TRAINING], constellation=[-1, 0, 1]), sent, TRAINING, 1e-3)


def jumping_baseline(rng, count, spacing):
    """As from an LED: a slow wobble, and every 4,000 symbols or so a jump that lasts about 600."""
    baseline = spacing / 15 * np.sin(2 * np.pi * np.arange(count) / 7000) * np.exp(2j * np.pi * rng.random())
    for start in np.arange(3000, count, 4000) + rng.integers(2000, size=len(range(3000, count, 4000))):
        baseline[start : start + rng.integers(500, 700)] += spacing / 3 * np.exp(2j * np.pi * rng.random())
    return baseline


@two_seeds
@pytest.mark.parametrize("labels", [500, 2000, 10_000])
def test_on_a_jumping_baseline_auto_is_no_worse_than_a_bare_slicer_or_lms(labels, seed):
    rng, qam64 = np.random.default_rng(seed), Constellation("qam64")
    sent = rng.integers(64, size=80_000)
    samples = noisy(rng, qam64.points[sent] + jumping_baseline(rng, len(sent), qam64.spacing), 28)
    auto, lms = (streamed(samples, sent[:labels], constellation=qam64, model=model) for model in ("auto", "lms"))
    wrong = lost(auto, sent), lost(lms, sent), qam64.nearest(samples) != sent
    errors, lms_errors, slicer_errors = (int(each[labels:-TAIL].sum()) for each in wrong)
    assert errors <= slicer_errors
    assert errors <= lms_errors + 2 * lms_errors**0.5  # counting noise
    assert_not_overconfident(auto, sent, labels)


@pytest.mark.parametrize(("name", "snr_db"), [("qam16", 21), ("qam64", 27)])
@pytest.mark.parametrize(
    ("jump", "taps", "period"),
    [
        *((jump, [1], 2) for jump in (0.15, 0.3, -0.45j, 0.5 + 0.35j)),
        *((jump, [1, 0.4, -0.15], 1) for jump in (0.3, 0.5 + 0.35j)),
    ],
)
def test_a_jump_of_a_row_or_more_leaves_no_false_lock(jump, name, snr_db, taps, period):
    link = simulate.link(name, 14_000, snr_db=snr_db, taps=taps, samples_per_symbol=period, seed=1)
    samples = link.samples + jump * (np.arange(len(link.samples)) >= 6000 * period)
    out = streamed(samples, link.symbols[:1000], constellation=name, samples_per_symbol=period)
    wrong = (out.symbols[6500:13_800] != link.symbols[6500:13_800]) & out.resolved[6500:13_800]
    assert np.mean(wrong & out.locked[6500:13_800]) < 0.01
    assert out.locked[9000:13_800].mean() > 0.99
