"""The simulator and the test patterns, against textbook formulas and plain loops."""

import numpy as np
import pytest
from scipy import signal, special

from unsmear import UNKNOWN, Constellation, InputError, prbs, simulate


def textbook_pulse(time, rolloff):
    time = time + 1e-7  # steps off the formula's 0 / 0
    return np.sinc(time) * np.cos(np.pi * rolloff * time) / (1 - (2 * rolloff * time) ** 2)


@pytest.mark.parametrize("seed", range(12))
def test_samples_are_the_sum_of_delayed_pulses(seed):
    random = np.random.default_rng(seed)
    rate, rolloff, spacing, delay, ppm = random.uniform([1, 0.2, 0.3, -20, -500], [7, 1, 1.5, 20, 500])
    taps = np.array([0.3j, 1, *random.uniform(-0.6, 0.6, 2)])
    link = simulate.link(
        "qam16", 120, seed=seed, samples_per_symbol=rate, rolloff=rolloff, taps=taps, tap_spacing=spacing,
        delay=delay, clock_ppm=ppm,
    )  # fmt: skip
    since = (np.arange(len(link.samples)) / rate / (1 + ppm / 1e6) - delay)[:, None] - np.arange(120)
    response = sum(tap * textbook_pulse(since - (at - 1) * spacing, rolloff) for at, tap in enumerate(taps))
    np.testing.assert_allclose(link.samples, response @ link.constellation.points[link.symbols], atol=6e-3)
    assert len(link.samples) == np.ceil((120 + delay) * rate * (1 + ppm / 1e6))


@pytest.mark.parametrize("rate", [1, 2, 3])
def test_symbol_instants_see_the_taps_about_the_strongest(rate):
    link = simulate.link("pam4", 200, taps=[0.2, 1, 0.5], samples_per_symbol=rate)
    expected = np.convolve(link.constellation.points[link.symbols], [0.2, 1, 0.5])[1:-1]
    np.testing.assert_allclose(link.samples[::rate], expected, atol=1e-12)
    assert link.samples.dtype == float


def test_two_root_pulses_leave_no_interference():
    impulse = simulate.link("pam2", values=np.eye(41)[20], pulse="root_raised_cosine", samples_per_symbol=8).samples
    matched = np.convolve(impulse, impulse) / 8
    np.testing.assert_allclose(matched, textbook_pulse(np.arange(len(matched)) / 8 - 40, 0.35), atol=2e-3)


@pytest.mark.parametrize(("name", "expected"), [("pam2", special.ndtr(-2)), ("qpsk", 1 - special.ndtr(2) ** 2)])
def test_error_rate_in_noise_is_the_closed_form(name, expected):
    link = simulate.link(name, 100_000, snr_db=10 * np.log10(4))
    assert np.mean(link.constellation.nearest(link.samples) != link.symbols) == pytest.approx(expected, rel=0.06)


def test_snr_is_of_the_received_signal():
    clean, noisy = (simulate.link([0, 5], 50_000, taps=[2, 1], snr_db=snr) for snr in (np.inf, 10))
    assert np.var(noisy.samples - clean.samples) == pytest.approx(np.var(clean.samples) / 10, rel=0.03)
    assert np.var(noisy.samples - clean.samples) == pytest.approx(noisy.noise_variance, rel=0.03)


def test_a_prior_sets_the_symbols_shares_and_the_snr_follows_their_variance():
    prior = [0.6, 0.3, 0.1, 0]
    clean, noisy = (simulate.link([0, 1, 2, 3], 100_000, prior=prior, taps=[2, 1], snr_db=snr) for snr in (np.inf, 10))
    np.testing.assert_allclose(np.bincount(noisy.symbols) / 100_000, prior[:3], atol=0.005)
    assert noisy.noise_variance == pytest.approx((0.7 - 0.5**2) * 5 / 10)
    assert np.var(noisy.samples - clean.samples) == pytest.approx(np.var(clean.samples) / 10, rel=0.03)


def test_error_rate_in_impulses_is_that_of_the_two_gaussians():
    link = simulate.link("pam2", 200_000, snr_db=10 * np.log10(9), impulse_share=0.05, impulse_db=20)
    expected = 0.95 * special.ndtr(-3) + 0.05 * special.ndtr(-0.3)
    assert np.mean(link.constellation.nearest(link.samples) != link.symbols) == pytest.approx(expected, rel=0.05)


def added_by(name, **trouble):
    """The channel's power is 5."""
    settings = {"taps": [2, 1], "samples_per_symbol": 2, "delay": 10, "snr_db": 10}
    return simulate.link(name, 9990, **settings, **trouble).samples - simulate.link(name, 9990, **settings).samples


@pytest.mark.parametrize("name", ["pam4", "qpsk"])
def test_bursts_of_noise_cover_their_symbols_and_no_others(name):
    added = added_by(name, noise_burst_at=[100, 1100, 8990], noise_burst_length=2000, noise_burst_db=10)
    assert np.array_equal(np.flatnonzero(added), np.r_[220:6220, 18_000:20_000])
    assert np.var(added[added != 0]) == pytest.approx(50, rel=0.05)


@pytest.mark.parametrize(("name", "lines"), [("pam4", [1100, -1100]), ("qpsk", [1100])])
def test_a_tone_has_its_frequency_and_power(name, lines):
    spectrum = np.abs(np.fft.fft(added_by(name, tone_frequency=0.11, tone_db=-10), norm="forward")) ** 2
    assert spectrum[lines].sum() == pytest.approx(0.5) == spectrum.sum()


def test_carrier_turns_and_wanders_by_the_symbol():
    link = simulate.link("qpsk", 40_000, samples_per_symbol=3, carrier_offset=0.01, phase_noise=0.02)
    turn = np.diff(np.unwrap(np.angle(link.samples[::3] / link.constellation.points[link.symbols])))
    assert turn.mean() == pytest.approx(2 * np.pi * 0.01, rel=0.01)
    assert turn.std() == pytest.approx(0.02, rel=0.03)


def test_nonlinearity_comes_before_gain_and_dc():
    link = simulate.link([-2, 1], symbols=[0, 1], square=0.1, cube=-0.05, gain=10, dc=100)
    np.testing.assert_allclose(link.samples, [88, 110.5])


def test_a_gradual_change_moves_between_the_channels():
    link = simulate.link("pam2", 9, symbols=[1], change_at=2, changed_taps=[3], change_over=4)
    np.testing.assert_allclose(link.samples, [1, 1, 1, 1.5, 2, 2.5, 3, 3, 3])


def test_the_paper_preset_is_the_printed_channel_at_eight_samples_a_symbol():
    link = simulate.preset("paper-flip", 6000, snr_db=np.inf)
    pulse = textbook_pulse(np.arange(-160, 161) / 8, 0.5)
    shaped = signal.upfirdn(pulse, link.symbols * 2.0 - 3, 8)
    linear = signal.lfilter([1, 0, 0, 0, 0, 0, 0.5], 1, shaped)[160::8][:6000] * np.repeat([1, -1], [5000, 1000])
    np.testing.assert_allclose(link.samples, linear - 0.02 * linear**2, atol=5e-3)
    assert simulate.preset("paper", 1).noise_variance == pytest.approx(5 / 100)


@pytest.mark.parametrize("name", simulate.PRESETS)
def test_presets_depend_on_the_seed_alone(name):
    first, again, other = (simulate.preset(name, 300, seed=seed).samples for seed in (1, 1, 2))
    assert np.array_equal(first, again) and not np.allclose(first, other)


def test_values_off_the_constellation_are_sent_and_marked_unknown():
    link = simulate.link([-1, 1], values=[1, 0, 0.9j, -1])
    np.testing.assert_allclose(link.samples, [1, 0, 0.9j, -1], atol=1e-12)
    assert link.symbols.tolist() == [1, UNKNOWN, UNKNOWN, 0]


@pytest.mark.parametrize(
    "bad",
    [
        {"rolloff": 2}, {"taps": []}, {"samples_per_symbol": 0}, {"delay": np.nan}, {"snr_db": np.nan}, {"seed": -1},
        {"prior": [1]}, {"prior": [0.5, 0.6]}, {"prior": [1.5, -0.5]}, {"prior": [1, 0]}, {"prior": "equal"},
        {"impulse_share": 2, "snr_db": 10}, {"impulse_share": 0.1}, {"noise_burst_at": [np.nan]},
        {"noise_burst_length": 0}, {"tone_frequency": np.inf},
    ],
)  # fmt: skip
def test_a_bad_setting_is_named(bad):
    with pytest.raises(InputError, match=next(iter(bad))):
        simulate.link("pam2", 10, **bad)


@pytest.mark.parametrize(("order", "tap"), [(7, 6), (9, 5), (11, 9), (15, 14), (23, 18), (31, 28)])
def test_patterns_are_what_the_shift_register_gives(order, tap):
    stages, expected = [1] * order, []
    for _ in range(3000):
        stages = [stages[tap - 1] ^ stages[order - 1], *stages[:-1]]
        expected.append(stages[0] ^ (order >= 15))  # ITU-T O.150 sends the longer ones inverted
    name = f"PRBS{order}"
    assert prbs.bits(name, 3000).tolist() == expected
    assert prbs.bits(name, 2000, start=1000).tolist() == expected[1000:]
    assert prbs.bits(name, 3100, start=-100)[100:].tolist() == expected
    assert (1 - prbs.bits(name, 3000, inverted=True)).tolist() == expected


@pytest.mark.parametrize("name", ["prbs7", "prbs9", "prbs11", "prbs13", "prbs15"])
def test_a_period_holds_every_word_but_zero_once(name):
    order = prbs.PATTERNS[name].order
    words = np.convolve(prbs.bits(name, 2**order + order - 2, inverted=order >= 15), 1 << np.arange(order), "valid")
    assert np.array_equal(np.sort(words), np.arange(1, 2**order))


@pytest.mark.parametrize(
    ("name", "printed"),
    [
        ("prbs13q", "1031320220111130103121231210012102121023131112"),
        ("prbs31q", "22222222222222012222222222220002222222222201201222"),
    ],
)
def test_pam4_patterns_start_as_ieee_802_3_prints_them(name, printed):
    symbols = Constellation("pam4").indices_from_bits(prbs.bits(name, 2 * len(printed)))
    assert "".join(map(str, symbols)) == printed


def test_the_carrier_ramps_and_steps_by_the_figures_given():
    step = {"carrier_step": -0.004, "carrier_step_at": 2000}
    link = simulate.link("bpsk", 3000, symbols=[1], carrier_offset=0.01, carrier_ramp=1e-5, **step)
    times = np.arange(2999) + 0.5
    offsets = np.angle(link.samples[1:] / link.samples[:-1]) / (2 * np.pi)
    np.testing.assert_allclose(offsets, 0.01 + 1e-5 * times - 0.004 * (times > 2000), atol=1e-6)


@pytest.mark.parametrize("clock", [{"jitter": 3, "jitter_period": 500}, {"spread_ppm": 5000, "spread_period": 1000}])
def test_a_moving_clock_samples_the_same_waveform(clock):
    """A slow sine, sent as values, shows each sample's time."""
    link = simulate.link("pam2", values=np.sin(np.arange(2100) / 20), samples_per_symbol=2, **clock)
    times = np.arange(4000) / 2
    slowing = clock.get("spread_ppm", 0) * 1e-6 * (1 - np.abs(signal.sawtooth(2 * np.pi * times / 1000)))
    moved = times + clock.get("jitter", 0) / 2 * np.sin(2 * np.pi * times / 500) - np.cumsum(slowing) / 2
    np.testing.assert_allclose(link.samples[100:4000], np.sin(moved[100:] / 20), atol=0.01)


def test_dispersion_delays_each_frequency_in_proportion():
    times = np.arange(1000)
    pulses = (np.exp(-(((times - 500) / 30) ** 2) + 2j * np.pi * rate * times) for rate in (-0.25, 0.25))
    links = (simulate.link("qpsk", values=pulse, samples_per_symbol=2, dispersion=200) for pulse in pulses)
    low, high = (np.abs(link.samples).argmax() / 2 for link in links)
    assert low - high == pytest.approx(100, abs=1)


def test_a_passband_signal_and_its_neighbour_lie_where_they_are_put():
    link = simulate.link(
        "qpsk", 4000, samples_per_symbol=20, carrier=0.1, passband=True, neighbour_offset=3, neighbour_db=20
    )
    rates, density = signal.welch(link.samples)
    own, other = (density[np.abs(rates - centre) < 0.04].sum() for centre in (0.1, 0.25))
    assert np.isrealobj(link.samples)
    assert other / own == pytest.approx(100, rel=0.1)
    assert own + other == pytest.approx(density.sum(), rel=0.01)


def test_several_is_a_matrix_of_convolutions():
    taps = np.random.default_rng(1).normal(size=(3, 2, 4))
    taps[0, 0, 1] = 5  # the strongest sets the delay
    link = simulate.several("pam4", 200, taps=taps)
    sent = link.constellation.points[link.symbols]
    wanted = [sum(np.convolve(sent[:, s], taps[c, s])[1:191] for s in range(2)) for c in range(3)]
    assert link.samples[:190] == pytest.approx(np.transpose(wanted), abs=1e-6)


def test_several_turns_and_adds_noise_as_stated():
    clean, noisy = (simulate.several("qpsk", 20_000, taps=np.eye(2), turn=1e-3, snr_db=snr) for snr in (np.inf, 10))
    x, y = clean.constellation.points[clean.symbols].T
    angles = 1e-3 * np.arange(20_000)
    assert clean.samples[:, 0] == pytest.approx(x * np.cos(angles) + y * np.sin(angles), abs=1e-6)
    assert np.var(noisy.samples - clean.samples) == pytest.approx(0.1, rel=0.03)
    with pytest.raises(InputError, match="not square"):
        simulate.several("qpsk", 10, taps=np.eye(2), square=0.1)
