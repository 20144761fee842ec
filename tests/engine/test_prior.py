"""The setting `prior`: each point's probability, where the user knows it."""

import numpy as np
import pytest

from accuracy.judging import log_loss
from engine.harness import FEW_ERRORS, assert_identical, assert_well_formed, capture, every_kind
from unsmear import Config, Equalizer, simulate

LOPSIDED = (0.1, 0.7, 0.05, 0.15)
TRAINING = 1000


def uneven(prior, count, seed=0, **changes):
    """The training is uniform, so it says nothing about the payload's prior."""
    symbols = simulate.link("pam4", count, prior=prior, seed=seed).symbols
    symbols[:TRAINING] = simulate.link("pam4", TRAINING, seed=seed).symbols
    return capture("real", count, TRAINING, symbols=symbols, seed=seed, **changes)


@every_kind
def test_a_given_prior_beats_a_uniform_one_from_the_first_symbols(model):
    links = [uneven(LOPSIDED, TRAINING + 300, seed, snr_db=10, taps=(1, 0.2)) for seed in range(24)]
    given, uniform = (
        sum(log_loss(sent.run(model, prior=prior), sent.symbols, TRAINING, TRAINING + 128) for sent in links)
        for prior in (LOPSIDED, (0.25,) * 4)
    )
    assert given < 0.9 * uniform


@pytest.mark.parametrize("prior", [[0.33, 0.33, 0.33], np.array([0.5, 0.25, 0.25]), (1 / 2, 0, 1 / 2)])
def test_a_prior_may_be_rounded_or_an_array(prior):
    assert Config(constellation=[-1, 0, 1], prior=prior).prior == pytest.approx(tuple(prior), abs=0.004)


@pytest.mark.parametrize(
    "prior", [[], [0.5, 0.5], [0.2] * 5, [0.24] * 4, [0.26] * 4, [0] * 4, [0.6, 0.6, -0.1, -0.1], [np.nan] * 4, "equal"]
)
def test_a_prior_that_does_not_fit_the_points_is_refused(prior):
    config = Config(constellation="pam4", prior=LOPSIDED)
    with pytest.raises(ValueError, match="prior"):
        Config(**dict(config) | {"prior": prior})


@every_kind
def test_a_prior_survives_a_snapshot(model):
    sent = uneven(LOPSIDED, 4000, snr_db=14)
    equalizer = sent.equalizer(model, prior=LOPSIDED)
    equalizer.process(sent.samples[:2500], sent.labels)
    restored = Equalizer.restore(equalizer.snapshot())
    assert restored.config.prior == pytest.approx(LOPSIDED)
    assert_identical(restored.process(sent.samples[2500:]), equalizer.process(sent.samples[2500:]))


@every_kind
def test_a_point_may_have_no_chance_and_llrs_stay_finite(model):
    prior = (0.5, 0.5, 0, 0)  # the first bit is always 0, though not in the training
    sent = uneven(prior, 4000)
    result = sent.run(model, prior=prior)
    assert np.isfinite(result.llrs).all()
    assert_well_formed(result)
    assert sent.error_rate(result, TRAINING) <= FEW_ERRORS
