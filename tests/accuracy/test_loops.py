"""Carriers and clocks that move."""

import numpy as np
import pytest
from random_signals import judge

from accuracy.judging import assert_rides_through, two_seeds, wrong_steps
from accuracy.test_front_end import run, shaped
from engine.harness import every_kind
from unsmear import simulate


@two_seeds
@pytest.mark.parametrize(
    ("name", "snr_db", "step"), [("bpsk", 8, 2 / 1200), ("qpsk", 12, 10 / 2400), ("qpsk", 12, -0.03)]
)
def test_a_carrier_that_steps(name, snr_db, step, seed):
    link = simulate.link(name, 16_000, snr_db=snr_db, phase=1, carrier_step=step, carrier_step_at=8000, seed=seed)
    assert wrong_steps(run(link), link.symbols, 8500, 15_800) <= 2e-3


@every_kind
@pytest.mark.parametrize("hertz_a_second", [-100, 30])
def test_doppler_at_1200_baud(model, hertz_a_second):
    link = shaped("qpsk", 5000, 4, 15, carrier_ramp=hertz_a_second / 1200**2)
    assert_rides_through(run(link, 500, model=model), link.symbols, 500, 1e-3)


@every_kind
@pytest.mark.parametrize("ppm", [-19_000, 3100, 10_500])
def test_a_clock_that_is_far_off(model, ppm):
    link = shaped("pam4", 8000, 4, 22, clock_ppm=ppm, delay=20)
    assert_rides_through(run(link, model=model), link.symbols[:7700], 1000, 1e-3)


@pytest.mark.parametrize("seed", range(11, 16))
@pytest.mark.parametrize(
    "clock",
    [
        {"jitter": 1, "jitter_period": 6640},
        {"jitter": 0.3, "jitter_period": 1667},
        {"jitter": 5, "jitter_period": 20_000},
        {"spread_ppm": 5000, "spread_period": 50_000},
    ],
    ids=["slow jitter", "fast jitter", "wide jitter", "spread spectrum"],
)
def test_a_clock_that_moves(clock, seed):
    link = shaped("pam4", 60_000, 4, 20, seed=seed, **clock)
    assert_rides_through(run(link, 2000), link.symbols[:59_000], 2000, 1e-4)


@pytest.mark.parametrize("seed", [0, 1, 5, 6, 10])
@pytest.mark.parametrize(("name", "es_n0_db"), [("bpsk", 8), ("qam16", 18)])
def test_labels_are_found_under_a_clock_that_slides_several_symbols_over_them(name, es_n0_db, seed):
    link = shaped(name, 3000, 3, es_n0_db, phase=1.2, carrier_offset=0.013, clock_ppm=(-1) ** seed * 19_000, seed=seed)
    assert_rides_through(run(link, 500), link.symbols, 500, 0.01)


@two_seeds
def test_a_blind_start_does_not_take_rounding_for_an_open_eye(seed):
    link = shaped("pam4", 7000, 3, 17.5, phase=1.2, clock_ppm=-12_600, dispersion=4, seed=seed)  # it hides the clock
    (burst,) = run(link, 0).bursts
    assert burst.snr_db > 16


@pytest.mark.parametrize("labels", [0, 1000])
def test_a_clock_past_the_limit_gives_no_lock_or_a_true_one(labels):
    link = shaped("qpsk", 8000, 4, 20, clock_ppm=40_000)
    out = run(link, labels)
    assert np.sum(out.posteriors.max(axis=1) >= 0.99) < 500


def test_a_trained_stream_starts_blind_on_a_channel_that_is_new():
    link = simulate.link("qam16", 12_000, taps=[1, 0.3j], change_at=5000, changed_taps=[0.6j, -0.25], snr_db=28)
    out = run(link)
    assert wrong_steps(out, link.symbols, 5600, 11_800) <= 1e-3
    assert not out.resolved[5600:].any()


@pytest.mark.parametrize("seed", range(8))
def test_a_random_mix_keeps_up_with_a_tuned_plain_receiver(seed):
    assert judge(seed, verbose=False)[:2] == (True, True)
