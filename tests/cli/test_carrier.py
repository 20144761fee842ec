"""The command on audio: carriers and rates in hertz, given or found."""

import numpy as np
import pytest
import soundfile

from unsmear import simulate

RATE, BAUD, CARRIER = 48_000, 1200, 1500


@pytest.fixture
def link(command):
    """A sound card whose clock is 3,000 ppm off, and a signal 200 Hz from its carrier."""
    sent = simulate.link(
        "bpsk", 4000, samples_per_symbol=RATE / BAUD, pulse="root_raised_cosine", clock_ppm=3000, snr_db=3,
        carrier=(CARRIER + 200) / RATE, passband=True, gain=0.1,
    )  # fmt: skip
    soundfile.write("rx.wav", sent.samples, RATE)
    np.savetxt("tx.csv", sent.symbols, "%d")
    return sent


@pytest.mark.parametrize(
    "options",
    ["--symbol-rate 1200 --carrier-hz 1500", "--symbol-rate 1200 --carrier 1500", "--symbol-rate auto --carrier auto"],
)
@pytest.mark.parametrize("train", [0, 500])
def test_audio_decodes_as_saved(command, link, options, train):
    report = command(f"equalize rx.wav --constellation bpsk --training tx.csv --train {train} --json", options).report
    assert report["scored"] > 3400
    assert report["errors"] <= 5


def test_inspect_gives_the_carrier_bandwidth_and_rate(command, link):
    found = command("inspect rx.wav --json").report["signal"]
    assert found["carrier_hz"] == pytest.approx(CARRIER + 200, abs=60)
    assert found["bandwidth_hz"] == pytest.approx(1.2 * BAUD, rel=0.2)
    assert found["symbol_rate_hz"] == pytest.approx(BAUD / 1.003, rel=2e-4)
    assert "Likely symbol rate" in command("inspect rx.wav").out


def test_what_cannot_be_meant_is_refused(command, link):
    start = "equalize rx.wav --symbol-rate 1200 --constellation"
    assert command(start, "bpsk --carrier-hz 30000").refused("half the sample rate")
    assert command(start, "qpsk").refused("--carrier-hz")
    np.save("noise.npy", np.random.default_rng(0).normal(size=50_000))
    assert command("equalize noise.npy --constellation bpsk --symbol-rate auto").refused("no symbol rate")
    assert command("equalize noise.npy --constellation bpsk --carrier-hz 1500").refused("--sample-rate")
