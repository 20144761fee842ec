"""Training that misleads: wrong labels, and preambles unlike the payload."""

import numpy as np
import pytest
from accuracy_table import score
from harness import TRAINING
from links import fir, qam, send, shaped
from wide_links import noisy

from accuracy.judging import assert_honest, assert_rides_through, log_loss, streamed, two_seeds
from capture_support import packets
from engine.harness import FEW_ERRORS, every_kind
from unsmear import simulate
from unsmear.config import KINDS


def with_wrong_labels(rng, labels, point_count):
    return np.where(rng.random(len(labels)) < 0.02, rng.integers(point_count, size=len(labels)), labels)


@two_seeds
def test_a_few_wrong_labels(seed):
    rng, points = np.random.default_rng(seed), qam(64)
    sent = rng.integers(64, size=40_000)
    labels = with_wrong_labels(rng, sent[:TRAINING], 64)
    out = streamed(noisy(rng, fir(points[sent], [1, 0.3j]), 25), labels, constellation=points)
    assert_rides_through(out, sent, TRAINING, 2e-3)
    assert log_loss(out, sent, TRAINING) <= 0.005


@every_kind
def test_wrong_labels_cost_little_against_right_ones(model):
    capture = send(qam(16), lambda x: fir(x, [1, 0.3j]), 19, 0, length=15_000)
    labels = capture.labels.copy()
    labels[:TRAINING] = with_wrong_labels(np.random.default_rng(1), labels[:TRAINING], 16)
    right, wrong = score(capture, model=model), score(capture._replace(labels=labels), model=model)
    assert wrong.log_loss <= 1.25 * right.log_loss + 0.002
    assert_honest(wrong)


def burst_ser(rng, points, preamble, sps, snr_db, length, **settings):
    """The share of a burst's payload that is wrong or missing."""
    payload = rng.integers(len(points), size=length)
    values = np.r_[np.zeros(300), preamble, points[payload], np.zeros(100)] * np.exp(2j * np.pi * rng.random())
    samples = noisy(rng, shaped(values, sps, 0.5) if sps > 1 else values, snr_db, sps)
    frame = {"preamble": preamble + 0j, "length": len(preamble) + length}
    out = streamed(samples, constellation=points, samples_per_symbol=sps, frame=frame, **settings)
    got = out.symbols[len(preamble) :][:length]
    return 1 - int(np.sum(got == payload[: len(got)])) / length


def ser_after_bpsk(seed, **settings):
    rng = np.random.default_rng(seed)
    return burst_ser(rng, qam(16), rng.choice([-1.0, 1.0], 128), 1, 25, 2000, **settings)


@two_seeds
def test_a_bpsk_preamble_before_a_complex_payload(seed):
    assert ser_after_bpsk(seed) == 0


@pytest.mark.parametrize("conjugate", [False, True], ids=["plain", "conjugate"])
@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "auto"])
def test_a_bpsk_preamble_teaches_no_fixed_kind_that_the_payload_is_real(kind, conjugate):
    assert ser_after_bpsk(0, model={"kind": kind, "conjugate": conjugate}) <= FEW_ERRORS


@two_seeds
def test_a_clock_pattern_is_placed_by_its_sync_word(seed):
    rng, preamble = np.random.default_rng(seed), qam(4)[[3, 0] * 16 + [3, 2, 2, 3, 2, 1, 0, 0]]
    ruined = sum(burst_ser(rng, qam(4), preamble, 8, 8, 240) > 0.3 for _ in range(20))
    assert ruined <= 1


@pytest.mark.parametrize("name", ["bpsk", "qpsk"])
@pytest.mark.parametrize("clock", [32, 96, 128, 200])
@pytest.mark.parametrize("sync", [8, 12, 32])
def test_a_short_sync_word_after_a_long_clock_pattern_is_learned(name, clock, sync):
    samples, sent, _ = packets(name, 8, clock, sync, 400, gaps=[1500, 900, 200])
    frame = {"preamble": sent[0, :-400].tolist(), "length": sent.shape[1]}
    out = streamed(samples, constellation=name, samples_per_symbol=8, frame=frame)
    assert np.array_equal(out.symbols.reshape(sent.shape)[:, -400:], sent[:, -400:])


@pytest.mark.parametrize("clock", [480, 512, 600, 1000])
@pytest.mark.parametrize("delay", [0, 77])
def test_a_sync_word_places_a_clock_pattern_of_any_length(clock, delay):
    sent = np.r_[np.arange(clock) % 2, np.random.default_rng(clock).integers(2, size=2032)]
    link = simulate.link("pam2", symbols=sent, taps=[1, 0.4], snr_db=15, delay=delay, samples_per_symbol=4)
    out = streamed(link.samples, sent[: clock + 32], constellation="pam2", samples_per_symbol=4)
    assert_rides_through(out, sent, clock + 32, 1e-3)
