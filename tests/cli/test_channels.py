"""The command on several channels and streams."""

import json
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import soundfile

from engine.test_several import dual
from unsmear import simulate

DUAL = "--constellation qpsk --samples-per-symbol 2 --training tx.npy --train 1500 --json"


@pytest.fixture
def link(command):
    link = dual(6000, delay=2500.4)
    np.save("tx.npy", link.symbols)
    scipy.io.savemat("rx.mat", {"X": link.samples[:, 0], "Y": link.samples[:, 1], "note": np.ones(9) * 1j})
    return link


@pytest.mark.parametrize("choice", ["--channels 2 --streams 2", "--column X --column Y --streams 2"])
def test_two_polarisations_in_a_mat_file(command, link, choice):
    report = command("equalize rx.mat", DUAL, choice, "-o out.npz --plot").report
    assert (report["scored"], report["errors"]) == (pytest.approx(9000, abs=4), 0)
    assert [each["errors"] for each in report["streams"]] == [0, 0]
    assert report["position"] == pytest.approx(5000.8, abs=1.5)
    saved = np.load("out.npz")
    assert saved["llrs"].shape[1:] == (2, 2)
    assert np.array_equal(saved["symbols"][1500:5990], link.symbols[1500:5990])
    assert Path("out-0.png").exists()
    assert Path("out-1.png").exists()


def test_a_csv_has_columns_for_each_stream(command, link):
    assert (
        command("equalize rx.mat", DUAL, "--channels 2 --streams 2 -o out.csv --outputs symbols,equalized").status == 0
    )
    table = np.genfromtxt("out.csv", delimiter=",", names=True)
    assert table.dtype.names[:5] == ("index", "symbol_0", "symbol_1", "equalized_0_i", "equalized_0_q")
    assert np.array_equal(table["symbol_1"][1500:5990], link.symbols[1500:5990, 1])


def test_the_summary_has_a_line_for_each_stream(command, link):
    out = command("equalize rx.mat", DUAL.removesuffix("--json"), "--channels 2 --streams 2").out
    assert [line.split()[:4] for line in out.splitlines() if line.startswith("Stream")] == [
        ["Stream", str(number), "SER", "0,"] for number in range(2)
    ]


def test_channels_of_a_sigmf_recording(command, link):
    link.samples.astype("<c8").tofile("rx.sigmf-data")
    fields = {"core:datatype": "cf32_le", "core:num_channels": 2, "core:version": "1.0.0"}
    Path("rx.sigmf-meta").write_text(json.dumps({"global": fields, "captures": [], "annotations": []}))
    assert command("equalize rx.sigmf-meta", DUAL, "--channels 2 --streams 2").report["errors"] == 0


@pytest.mark.parametrize("count", [2, 4])
def test_hydrophones_in_a_wav_file(command, count):
    own = [{"delay": 30.0 * number, "phase": number} for number in range(count)]
    passband = {"samples_per_symbol": 12, "carrier": 0.25, "passband": True, "snr_db": 5}
    link = simulate.several("qpsk", 3000, taps=np.ones((count, 1)), channels=own, **passband)
    soundfile.write("rx.wav", link.samples / 8, 48_000)
    np.save("tx.npy", link.symbols)
    options = "--constellation qpsk --symbol-rate 4000 --carrier-hz 12000 --training tx.npy --train 800 --json"
    report = command(f"equalize rx.wav --channels {count}", options).report
    assert report["errors"] == 0
    assert report["stats"]["snr_db"] > 5 + 10 * np.log10(6 * count) - 1.5


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--channels 4", "pick 4, with --column for each"),
        ("--channels 2 --column X", "--channels 2 needs --column that many times, not 1"),
        ("--channels 2 --streams 2 --training prbs7", "cannot tell 2 streams apart"),
        ("--column X --streams 2", "2 streams need as many channels"),
    ],
)
def test_counts_that_do_not_fit_are_refused(command, link, options, words):
    assert command("equalize rx.mat --constellation qpsk", options).refused(words)
