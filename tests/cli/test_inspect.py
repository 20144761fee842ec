"""`unsmear inspect`, and what the command says about files that it cannot read."""

import re
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.io

from capture_support import REAL


def rows(form):
    return "".join(form.format(n=n, v=v) for n, v in enumerate(REAL))


@pytest.mark.parametrize(
    ("name", "data", "words"),
    [
        ("a.csv", b"1\n" * 20_000 + b"1.2.3\n4\n", ["line 20001", "1.2.3"]),
        ("a.csv", b"1,234\t5\n987\t6\n", ["thousands"]),
        ("a.csv", REAL.tobytes(), ["not text"]),
        ("a.csv", b"time,volts\n", ["no rows"]),
        ("a.csv", b"", ["empty"]),
        ("a.bin", b"1234", ["--format"]),
        ("a.sigmf-data", b"1234", ["a.sigmf-meta is missing"]),
        *(
            (f"a.{kind}", b"damaged" * 40, ["cannot be read as"])
            for kind in ("npy", "npz", "mat", "wav", "sigmf", "h5", "trc")
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files_get_one_line_with_the_cause(command, name, data, words):
    Path(name).write_bytes(data)
    assert command("inspect", name).refused(name, *words)


def test_inspect_gives_numpys_figures_across_pieces(command):
    values = np.random.default_rng(1).normal(1e6, 1, 600_000) + np.linspace(0, 9, 600_000)
    values[1] = np.nan
    np.save("a.npy", values)
    (column,) = command("inspect a.npy --json").report["columns"]
    assert (column["length"], column["missing"], column["first"][:2]) == (600_000, 1, [values[0], None])
    for name in ("min", "max", "mean", "std"):
        assert column[name] == pytest.approx(getattr(np, f"nan{name}")(values), rel=1e-9)


def test_a_files_text_cannot_steer_the_terminal(command):
    Path("a.csv").write_text("\x1b[2Jvolts\n" + rows("{v}\n"))
    shown = command("inspect a.csv").out
    assert "\\x1b[2Jvolts" in shown and "\x1b" not in shown


@pytest.mark.parametrize("heading", ["x-axis,1,2", "x-axis,2,1", "t,3,a", "t,a,2", ",0,1", "t,1550,1310", "t,2,2"])
def test_the_numbers_that_are_listed_are_those_that_pick(command, heading):
    Path("a.csv").write_text(f"{heading}\n" + "".join(f"{n},{v},{v + 100}\n" for n, v in enumerate(REAL)))
    report = command("inspect a.csv --json").report
    offered = re.search("holds columns (.*): pick", command("inspect a.csv").out)[1].split(", ")
    assert len({column["number"] for column in report["columns"]}) == 3
    for column, offer, first in zip(report["columns"][1:], offered, (REAL[0], REAL[0] + 100), strict=True):
        assert offer.split()[0] == str(column["number"]) and column["first"][0] == first
        assert command(f"inspect a.csv --json --column {column['number']}").report["columns"] == [column]


def test_each_column_shows_its_own_rate(command):
    scipy.io.savemat("a.mat", {"a": {"y": REAL, "Fs": 1e3}, "b": {"y": REAL, "Fs": 2e3}})
    assert "differs by column" in command("inspect a.mat").out
    assert [column["sample_rate"] for column in command("inspect a.mat --json").report["columns"]] == [1e3, 2e3]
    assert command("inspect a.mat --json --column b.y").report["sample_rate"] == 2e3


def test_without_the_extra_a_scopes_file_is_not_called_raw(command, monkeypatch):
    monkeypatch.setitem(sys.modules, "RigolWFM", None)
    Path("a.bin").write_bytes(b"AG10" + bytes(300))
    outcome = command("inspect a.bin")
    assert outcome.refused("[scopes]") and "raw" not in outcome.err
