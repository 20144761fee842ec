"""Channels that a model fits badly, or that change at once."""

import numpy as np
import pytest
from accuracy_table import score
from links import PROAKIS_B, bent, fir, pam, qam, send, told
from wide_links import noisy

from accuracy.judging import assert_predicts_its_errors, lost, streamed


@pytest.mark.parametrize("kind", ["lms", "rls"])
@pytest.mark.parametrize(("points", "snr_db"), [(pam(2), 12), (qam(4), 13), (pam(4), 23)], ids=["pam2", "qpsk", "pam4"])
def test_feedback_through_a_spectral_null_predicts_its_errors(kind, points, snr_db):
    capture = send(points, lambda x: fir(x, PROAKIS_B), snr_db, 0, length=60_000)
    assert_predicts_its_errors(score(capture, model={"kind": kind, "feedback": 4}), 0.1)


@pytest.mark.parametrize("taps", [(0.2, 0.3, 0.85, 0.3), (0.15, 0.25, 0.85, 0.3, 0.2)], ids=len)
def test_a_wide_nonlinearity_is_honest(taps):
    capture = send(pam(4), lambda x: bent(fir(x, taps), 0.15, -0.05), 24, 0, length=60_000)
    assert_predicts_its_errors(score(capture), 0.02)


def test_a_strong_early_echo_is_honest():
    capture = send(pam(4), lambda x: fir(x, [0.7, 0, 0, 1]), 19, 0, length=150_000)
    assert_predicts_its_errors(score(capture), 0.01)


def random_response(rng, is_complex):
    echoes = rng.uniform(0.15, [0.25, 0.5, 0.3]) * (
        np.exp(2j * np.pi * rng.random(3)) if is_complex else rng.choice([-1, 1], 3)
    )
    taps = np.insert(echoes, 1, 1) * (np.exp(2j * np.pi * rng.random()) if is_complex else rng.choice([-1, 1]))
    return taps / np.linalg.norm(taps)


@pytest.mark.parametrize("points", [pam(4), qam(16)], ids=["pam4", "qam16"])
def test_the_first_pilots_after_an_abrupt_change_restore_the_link(points):
    """Each response comes 250 symbols before a group of 32 pilots, and lasts for eight groups."""
    rng, responses, lasts = np.random.default_rng(0), 13, 4000
    sent = rng.integers(len(points), size=responses * lasts + 250)
    which = np.maximum(np.arange(len(sent)) - 250, 0) // lasts
    received = [fir(points[sent], random_response(rng, np.iscomplexobj(points))) for _ in range(responses)]
    samples = noisy(rng, np.choose(which, received), 19)
    out = streamed(samples, told(sent, 2000, (32, 500)), constellation=points)
    wrong = lost(out, sent)[250 + lasts :].reshape(-1, 8, 500)[:, :, 250 + 32 :]  # by response and group
    just_after, settled = float(wrong[:, 0].mean()), float(wrong[:, 4:7].mean())
    assert settled <= 0.005
    assert just_after <= 2 * settled + 0.005
