"""The search of a whole capture, on links whose delay and place in the pattern are known."""

import numpy as np
import pytest

from capture_support import packets
from unsmear import Config, Constellation, prbs, simulate
from unsmear.capture.locate import Locator
from unsmear.capture.locate_prbs import locate_pattern
from unsmear.capture.series import Series
from unsmear.capture.training import from_series

CLOSED_EYE = {"taps": [0.3, 1, 0.6, 0.2], "snr_db": 22}
PAM4 = Constellation("pam4")
PATTERN = np.random.default_rng(0).integers(4, size=60_000)


def found(sequence, transmitted, rate=1, **link):
    samples = simulate.link(PAM4, symbols=transmitted, samples_per_symbol=rate, **CLOSED_EYE | link).samples
    sent = from_series(Series.of("", sequence), "", PAM4, "indices")
    return Locator(Series.of("", samples), Config(constellation="pam4", samples_per_symbol=rate)).sequence(sent)


@pytest.mark.parametrize(("delay", "rate"), [(0, 1), (32_600, 1), (32_768, 1.5), (70_001.3, 2.5)])
def test_the_start_is_found_wherever_it_is(delay, rate):
    place = found(PATTERN[:3000], PATTERN[:3000], rate, delay=delay, gain=-40, dc=100)
    assert (place.sent.offset, place.position) == (0, pytest.approx(delay * rate, abs=rate))


def test_of_equal_passes_the_earliest_wins_and_not_a_copy_of_its_first_symbols():
    frame = np.concatenate([PATTERN[:5000], PATTERN[:600]])
    place = found(frame, np.tile(frame, 3)[1000:])
    assert (place.sent.offset, place.position) == (0, pytest.approx(4600, abs=1))


@pytest.mark.parametrize(("first", "count", "loops"), [(20_000, 5000, False), (55_000, 9000, True), (700, 900, False)])
def test_a_capture_may_begin_in_the_middle(first, count, loops):
    place = found(PATTERN, np.roll(PATTERN, -first)[:count], 2, clock_ppm=150)
    assert place.position < 100
    assert (place.sent.offset - place.position / 2, place.sent.loops) == (pytest.approx(first, abs=1), loops)


@pytest.mark.parametrize("seed", range(4))
def test_an_opening_clock_pattern_is_placed_by_what_follows_it(seed):
    sequence = np.concatenate([np.resize([0, 3], 600), PATTERN[:5000]])
    place = found(sequence, sequence, delay=400, seed=seed)
    assert (place.sent.offset, place.position) == (0, pytest.approx(400, abs=1))


@pytest.mark.parametrize("name", ["bpsk", "qpsk"])
@pytest.mark.parametrize(("clock", "sync"), [(16, 8), (64, 8), (128, 8), (128, 32), (300, 16)])
@pytest.mark.parametrize(
    ("rate", "payload", "gaps"),
    [(4, 40, [50]), (10, 60, [70, 40, 40]), (5, 400, [2040, 900])],
    ids=["one", "close", "far"],
)
def test_a_packet_s_clock_pattern_is_placed_by_its_sync_word(name, clock, sync, rate, payload, gaps):
    samples, sent, starts = packets(name, rate, clock, sync, payload, gaps)
    opening = from_series(Series.of("", sent[0, :-payload]), "", Constellation(name), "indices")
    place = Locator(Series.of("", samples), Config(constellation=name, samples_per_symbol=rate)).sequence(opening)
    assert (place.sent.offset, place.position) == (0, pytest.approx(starts[0], abs=rate / 2))


def test_unrelated_training_is_not_found():
    assert found(PATTERN[:20_000], PATTERN[20_000:30_000]) is None


def test_a_long_pattern_is_found_with_i_and_q_swapped():
    qpsk = Constellation("qpsk")
    symbols = qpsk.indices_from_bits(prbs.bits("prbs31", 6000, 10**9))
    samples = simulate.link(qpsk, symbols=symbols, snr_db=15).samples
    place = locate_pattern("prbs31", Series.of("", samples.imag + 1j * samples.real), Config(constellation="qpsk"))
    assert abs(np.mean(qpsk.unit[place.sent.read(0, 3000)] / qpsk.unit[symbols])) == pytest.approx(1)


@pytest.mark.parametrize("count", [2, 300])
def test_a_scrap_of_noise_is_not_sought_through_a_long_pattern(count):
    noise = Series.of("", np.random.default_rng(0).normal(size=count))
    assert locate_pattern("prbs23", noise, Config(constellation="pam4")) is None


@pytest.mark.parametrize(
    ("name", "points", "inverted", "link"),
    [
        ("prbs7", "pam2", False, {}),
        ("prbs9", "qam16", True, {"carrier_offset": 0.004}),
        ("prbs13q", "pam4", False, {"gain": -1}),
        ("prbs15", "pam4", True, {"delay": 40_000}),
        ("prbs23", "pam2", True, {}),
        ("prbs31", "pam2", True, {"delay": 3000}),
        ("prbs31", "pam4", False, {"taps": [1, 0.45], "snr_db": 26, "gain": -1}),
        ("prbs31", "qpsk", False, {"taps": [1, 0.4j], "carrier_offset": 0.002}),
    ],
)
def test_a_standard_pattern_is_found_at_any_phase(name, points, inverted, link):
    constellation = Constellation(points)
    bits = prbs.bits(name, 12_000 * constellation.bits_per_symbol, 1_234_567_891, inverted)
    symbols = constellation.indices_from_bits(bits)
    samples = simulate.link(constellation, symbols=symbols, samples_per_symbol=2, **CLOSED_EYE | link).samples
    place = locate_pattern(name, Series.of("", samples), Config(constellation=points, samples_per_symbol=2))
    first = round(place.position / 2) - link.get("delay", 0)
    assert -200 < first < 200
    guessed, true = (
        constellation.unit[place.sent.read(200 - first, 9000 - first)],
        constellation.unit[symbols[200:9000]],
    )
    assert np.ptp(np.abs(guessed / true - guessed[0] / true[0])) < 1e-9  # the same, up to one rotation


@pytest.mark.parametrize("seed", range(12))
def test_a_long_pattern_read_with_a_wrong_bit_is_mended(seed):
    bits = prbs.bits("prbs31", 6000, 10**8 * (seed + 1))
    samples = simulate.link("pam2", symbols=bits, seed=seed, taps=[0.3, 1, 0.6, 0.2], snr_db=22).samples
    place = locate_pattern("prbs31", Series.of("", samples), Config(constellation="pam2"))
    first = round(place.position)
    assert np.array_equal(place.sent.read(500 - first, 6000 - first), bits[500:])
