"""`unsmear equalize` on packets that open with 1010… and a sync word."""

import json
from pathlib import Path

import numpy as np
import pytest

from capture_support import packets

PAYLOAD = 400

openings = pytest.mark.parametrize(
    ("name", "rate", "clock", "sync"),
    [
        ("bpsk", 40, 16, 16), ("bpsk", 8, 32, 8), ("bpsk", 10, 64, 8), ("bpsk", 5, 128, 16), ("bpsk", 4, 128, 32),
        ("qpsk", 4, 16, 8), ("qpsk", 5, 32, 8), ("qpsk", 8, 64, 32), ("qpsk", 10, 128, 8), ("qpsk", 40, 128, 16),
    ],
)  # fmt: skip


def equalized(command, name, rate, samples, options):
    np.save("rx.npy", samples)
    report = command(
        f"equalize rx.npy --constellation {name} --samples-per-symbol {rate} -o out.npz --json", options
    ).report
    return report, np.load("out.npz")


@openings
def test_the_opening_as_training(command, name, rate, clock, sync):
    samples, sent, starts = packets(name, rate, clock, sync, PAYLOAD, gaps=[1500, 900])
    np.savetxt("tx.csv", sent[0, :-PAYLOAD], "%d")
    report, saved = equalized(command, name, rate, samples, "--training tx.csv --training-as indices")
    assert report["position"] == pytest.approx(starts[0], abs=rate / 2)
    assert np.array_equal(saved["symbols"][clock + sync :][:PAYLOAD], sent[0, -PAYLOAD:])


@openings
def test_the_opening_as_a_preamble(command, name, rate, clock, sync):
    samples, sent, starts = packets(name, rate, clock, sync, PAYLOAD, gaps=[1500, 900, 200])
    Path("frame.json").write_text(json.dumps({"preamble": sent[0, :-PAYLOAD].tolist(), "length": sent.shape[1]}))
    _, saved = equalized(command, name, rate, samples, "--frame @frame.json")
    assert saved["bursts"][:, 1].tolist() == pytest.approx(starts, abs=rate / 2)
    assert np.array_equal(saved["symbols"].reshape(sent.shape)[:, -PAYLOAD:], sent[:, -PAYLOAD:])
