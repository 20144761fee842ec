"""Signals as receivers deliver them: on a carrier, oversampled, crowded or dispersed."""

import re

import numpy as np
import pytest

from accuracy.judging import assert_rides_through, log_loss, streamed, two_seeds, wrong_steps
from engine.harness import every_kind
from unsmear import Equalizer, InputError, Result, simulate
from unsmear.search import find_training

SHAPED = {"pulse": "root_raised_cosine", "snr_of": "sent"}


def shaped(name, count, period, es_n0_db, **changes):
    snr_db = es_n0_db - 10 * np.log10(period / (1 + changes.get("passband", False)))
    return simulate.link(name, count, samples_per_symbol=period, snr_db=snr_db, **SHAPED, **changes)


def run(link, labels=1000, **settings):
    told = {"constellation": link.constellation, "samples_per_symbol": link.samples_per_symbol, **settings}
    return streamed(link.samples, link.symbols[:labels], **told)


@every_kind
@pytest.mark.parametrize("passband", [True, False])
def test_a_signal_on_a_carrier(model, passband):
    link = shaped("psk8", 5000, 20, 20, carrier=0.09, passband=passband, carrier_offset=0.11, delay=40.3)
    out = run(link, model=model, carrier=0.09)
    assert_rides_through(out, link.symbols, 1000, 1e-3)
    assert out.bursts[0].position == pytest.approx(40.3 * 20, abs=10)
    assert out.bursts[0].carrier_offset == pytest.approx(0.11, abs=1e-3)


@pytest.mark.parametrize("offset", [-0.47, -0.21, 0.04, 0.33])
@pytest.mark.parametrize("period", [1, 4])
def test_a_far_carrier_is_found_by_labels(offset, period):
    link = simulate.link(
        "qam16", 4000, samples_per_symbol=period, taps=[1, 0.3j], snr_db=22, carrier_offset=offset, delay=300
    )
    assert_rides_through(run(link, 500), link.symbols, 500, 2e-3)


@pytest.mark.parametrize("offset", [-0.4, 0.17])
def test_a_far_carrier_is_found_by_a_preamble(offset):
    points = simulate.link("qpsk", 0).constellation.points
    sent = np.random.default_rng(0).integers(4, size=400)
    link = shaped("qpsk", None, 4, 14, values=np.r_[np.zeros(1500), points[sent], np.zeros(200)], carrier_offset=offset)
    out = run(link, 0, frame={"preamble": sent[:48].tolist(), "length": 400})
    assert np.array_equal(out.symbols[48:], sent[48:])


@pytest.mark.parametrize(("group", "period"), [(16, 200), (1, 24)])
def test_a_far_carrier_is_found_by_pilots(group, period):
    sent = np.random.default_rng(0).integers(4, size=(12_000 // period, period))
    sent[:, :group] = sent[0, :group]
    link = shaped("qpsk", None, 4, 15, symbols=sent.ravel(), carrier_offset=-0.23, delay=3)
    out = run(link, 0, frame={"pilots": {"symbols": sent[0, :group].tolist(), "period": period}})
    assert_rides_through(out, link.symbols, 4000, 1e-3)


@two_seeds
@pytest.mark.parametrize(("name", "offset"), [("bpsk", 0.45), ("qpsk", -0.26), ("psk8", 0.38), ("qam16", 0.13)])
def test_a_far_carrier_is_found_blind_and_not_a_fraction_of_a_turn_off(name, offset, seed):
    link = shaped(name, 6000, 4, 22, carrier_offset=offset, taps=[1, 0.2j], seed=seed)
    out = run(link, 0)
    assert wrong_steps(out, link.symbols, 100, 5800) <= 1e-3
    assert out.bursts[0].carrier_offset == pytest.approx(offset, abs=1e-3)


@pytest.mark.parametrize("passband", [True, False])
def test_the_carrier_is_found_among_signals_of_other_rates(passband):
    link = shaped("qpsk", 4000, 40, 16, carrier=0.31, passband=passband)
    wider = shaped("qpsk", 16_000, 10, 60, carrier=0.11, passband=passband, seed=1).samples
    equalizer = Equalizer(constellation="qpsk", samples_per_symbol=40, carrier="auto")
    out = Result.join([equalizer.process(link.samples + 4 * wider, link.symbols[:500]), equalizer.flush()])
    assert_rides_through(out, link.symbols, 500, 1e-3)
    assert equalizer.stats().carrier_offset == pytest.approx(0.31 * 40, abs=0.01)


@pytest.mark.parametrize("period", [6, 8, 50, 333.3, 4096])
@pytest.mark.parametrize("side", [-2, 2])
def test_a_neighbour_40_db_stronger_does_no_harm(period, side):
    count = 600 if period > 1000 else 3000
    alone, crowded = (
        shaped("qam16", count, period, 22, delay=30, **more)
        for more in ({}, {"neighbour_offset": side, "neighbour_db": 40})
    )
    errors = [
        np.mean(
            np.abs(run(link, 300).equalized[300 : count - 50] - link.constellation.points[link.symbols[300:-50]]) ** 2
        )
        for link in (alone, crowded)
    ]
    assert errors[1] < 1.15 * errors[0] < 0.012


@pytest.mark.parametrize(("dispersion", "latency"), [(139, 512), (-30, 128), (-900, 2048)])
@pytest.mark.parametrize("given", [True, False])
def test_dispersion_costs_nothing(dispersion, latency, given):
    plain, dispersed = (
        shaped("qam16", 30_000, 2, 15, rolloff=0.1, carrier_offset=2e-3, dispersion=spread)
        for spread in (0, dispersion)
    )
    out = run(dispersed, 2000, dispersion=dispersion if given else "auto", latency=latency)
    assert log_loss(out, plain.symbols, 2000, 29_000) < 1.15 * log_loss(run(plain, 2000), plain.symbols, 2000, 29_000)


def test_a_setting_that_needs_more_latency_is_refused_with_the_figure():
    with pytest.raises(InputError, match=r"latency of (\d+) symbols or more, not 128") as refusal:
        Equalizer(constellation="qpsk", samples_per_symbol=2, dispersion=500)
    needed = int(refusal.value.args[0].split()[6])
    assert Equalizer(constellation="qpsk", samples_per_symbol=2, dispersion=500, latency=needed)


@pytest.mark.parametrize(
    ("sent", "told", "words"),
    [
        ({"carrier": 0.2, "passband": True}, {}, "give its carrier"),
        ({"carrier": 0.3}, {}, r"near 0.(299|3)\d* cycles a sample"),
        ({"clock_ppm": 100_000}, {}, "samples_per_symbol 8.8"),
        ({"dispersion": 200}, {}, "dispersion of about (19[5-9]|20[0-5])"),
        ({"dispersion": 200}, {"dispersion": "auto"}, "needs a latency of 2"),
    ],
)
@pytest.mark.parametrize("labels", [0, 1000])
def test_status_names_the_cause_and_its_figure(sent, told, words, labels):
    link = shaped("qam16", 5000, 8, 25, **sent)
    equalizer = Equalizer(constellation="qam16", samples_per_symbol=8, **told)
    assert not equalizer.process(link.samples, link.symbols[:labels]).locked.any()
    before = equalizer.stats().status
    equalizer.flush()
    for status in (before, equalizer.stats().status):
        assert re.search(words, status), status


def test_training_is_found_on_a_carrier():
    link = shaped("qpsk", 2000, 100, 15, carrier=0.2, passband=True, carrier_offset=0.3, delay=700)
    (match,) = find_training(link.samples, link.constellation.points[link.symbols[:200]], 100, carrier=0.2)
    assert (match.position, match.carrier_offset) == (pytest.approx(70_000, abs=50), pytest.approx(0.3, abs=1e-3))


def test_a_dispersion_beyond_the_latency_is_still_named_after_a_flush():
    link = shaped("qam16", 20_000, 2, 18, dispersion=139)
    equalizer = Equalizer(constellation="qam16", samples_per_symbol=2, dispersion="auto")
    equalizer.process(link.samples, link.symbols[:2000])
    equalizer.flush()
    assert "needs a latency of" in equalizer.stats().status


def test_a_carrier_in_hertz_is_refused_with_the_unit():
    with pytest.raises(ValueError, match="cycles a sample: divide hertz"):
        Equalizer(constellation="qpsk", carrier=1800)
