"""Files written by other libraries, or typed as instruments write them, give back the values that went in."""

import io
import json
import tarfile
import wave
from pathlib import Path

import h5py
import numpy as np
import pytest
import scipy.io

from unsmear import InputError
from unsmear.capture import readers
from unsmear.capture.readers.raw import RawFormat, read_pipe

REAL = np.random.default_rng(0).integers(-120, 120, 40) / 8
IQ = REAL + 1j * REAL[::-1]


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def samples(name, column=None, form=None):
    series = readers.read(Path(name), form).pick(column, "--column", readers.SAMPLE_NAMES)
    return np.concatenate(list(series.pieces(size=7)))


@pytest.mark.parametrize(
    ("name", "form", "data", "expected"),
    [
        ("a.bin", "ri8", b"\x01\xff", [1, -1]),
        ("a.bin", "RI16_BE", b"\x01\x00\xff\xfe", [256, -2]),
        ("a.bin", "ci16", b"\x01\x00\xff\xff", [1 - 1j]),
        ("a.bin", "cf32_be", b"\x3f\x80\0\0\xc0\0\0\0", [1 - 2j]),
        ("a.bin", "cu32_le", b"\xff\xff\xff\xff\1\0\0\0", [2**32 - 1 + 1j]),
        ("a.CU8", None, b"\x00\xff\x80\x7f", [255j, 128 + 127j]),
        ("a.cfile", None, b"\0\0\x80\x3f\0\0\0\xc0", [1 - 2j]),
        ("a.cs8", None, b"\x01\xff", [1 - 1j]),
    ],
)
def test_raw_bytes(name, form, data, expected):
    Path(name).write_bytes(data)
    assert samples(name, form=form).tolist() == expected


def test_a_pipe_may_split_a_sample_between_reads():
    stream = io.BytesIO(IQ.astype("<c8").tobytes() + b"\0")
    with pytest.warns(UserWarning, match="1 bytes into"):
        pieces = list(read_pipe(lambda _: stream.read(5), RawFormat.named("cf32"), 100))
    assert np.array_equal(np.concatenate(pieces), IQ)


@pytest.mark.parametrize("name", ["a.sigmf-meta", "a.sigmf-data", "b.sigmf", "b.sigmf.gz"])
def test_sigmf_pairs_and_archives(name):
    fields = {"core:datatype": "ci16_be", "core:version": "1.0.0", "core:num_channels": 2, "core:sample_rate": 5e6}
    Path("a.sigmf-meta").write_text(json.dumps({"global": fields, "captures": [], "annotations": []}))
    (np.column_stack([REAL, REAL, IQ.real, IQ.imag]) * 8).astype(">i2").tofile("a.sigmf-data")
    if name.startswith("b"):
        with tarfile.open(name, "w:gz" if name.endswith("gz") else "w") as archive:
            for part in ("a.sigmf-meta", "a.sigmf-data"):
                archive.add(part, f"a/{part}")
    assert np.array_equal(samples(name, "2"), IQ * 8)
    assert readers.read(Path(name)).sample_rate == 5e6


@pytest.mark.parametrize("width", [2, 3])
@pytest.mark.parametrize("values", [REAL, IQ], ids=["mono", "iq"])
def test_wav(values, width):
    with wave.open("a.wav", "wb") as file:
        file.setparams((values.itemsize // 8, width, 48000, 0, "NONE", ""))
        file.writeframes(b"".join(int(part * 8).to_bytes(width, "little", signed=True) for part in values.view(float)))
    assert np.array_equal(samples("a.wav") * 2 ** (8 * width - 1), values * 8)
    assert readers.read(Path("a.wav")).sample_rate == 48000


@pytest.mark.parametrize("array", [IQ, IQ[:, None], IQ[None], IQ.astype(">c8")])
def test_npy_vectors_of_any_shape(array):
    np.save("a.npy", array)
    assert np.array_equal(samples("a.npy"), IQ)


@pytest.mark.parametrize("stack", [np.column_stack, np.vstack])
def test_a_matrix_lists_its_columns_until_told(stack):
    np.save("a.npy", stack([IQ.real, IQ.imag]))
    with pytest.raises(InputError, match=r"1 \(array:1\), 2 \(array:2\).*--column"):
        samples("a.npy")
    assert np.array_equal(samples("a.npy", "1,2"), IQ)
    assert np.array_equal(samples("a.npy", "array:2"), IQ.imag)


def test_npz_takes_usual_names_and_never_unpickles():
    np.savez("a.npz", symbols=np.zeros(40), samples=REAL, sps=2, fs=1e3, notes=np.array([{}]))
    contents = readers.read(Path("a.npz"))
    assert np.array_equal(samples("a.npz"), REAL)
    assert (contents.samples_per_symbol, contents.sample_rate) == (2, 1e3)
    assert "pickled notes" in contents.kind


def test_matlab_structs_with_a_time_vector():
    scipy.io.savemat("a.mat", {"t": np.arange(40) / 2e9, "scope": {"Data": IQ, "Name": "one"}, "note": "x"})
    assert np.array_equal(samples("a.mat"), IQ)
    assert readers.read(Path("a.mat")).sample_rate == pytest.approx(2e9)


def test_matlab_v73():
    pairs = np.rec.fromarrays([[IQ.real, REAL], [IQ.imag, REAL]], names="real,imag")
    with h5py.File("a.mat", "w", userblock_size=512) as file:
        for name, value, kind in [
            ("s/y", pairs, "double"),
            ("Fs", [[8e3]], "double"),
            ("name", [[104], [105]], "char"),
        ]:
            file.create_dataset(name, data=value).attrs["MATLAB_class"] = np.bytes_(kind)
    with Path("a.mat").open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")
    contents = readers.read(Path("a.mat"))
    assert ([series.name for series in contents.series], contents.sample_rate) == (["s.y:1", "s.y:2"], 8e3)
    assert np.array_equal(samples("a.mat", "1"), IQ)


def rows(form, start=0):
    return "".join(form.format(n=n, t=(n - 5) * 4e-9, ns=4 * n, v=v) for n, v in list(enumerate(REAL))[start:])


TEXTS = {
    "bare": (rows("{v}\n"), None),
    "one row": (rows("{v},"), None),
    "savetxt": ("# time volts\n" + rows("{t:.18e} {v:.18e}\n"), 2.5e8),
    "pandas": (",0\n" + rows("{n},{v}\n"), None),
    "byte-order mark": ("\ufeff" + rows("{v}\r\n") + "\r\n,,\r\n", None),
    "increment": ("X,CH1,Start,Increment,\nSequence,Volt,-2e-8,4e-9\n" + rows("{n},{v},\n"), 2.5e8),
    "signed exponents": ("x-axis,1\nsecond,Volt\n" + rows("{t:+.6E},{v:+.4E}\n"), 2.5e8),
    "title rows": ("Model,MSO\nRecord Length,40\n\nSegment,Trig\n#1,3 May,0\nTime,Ampl\n" + rows("{t},{v}\n"), 2.5e8),
    "interval only": ("Sample Interval: 4e-9\nCH1\n" + rows("{v}\n"), 2.5e8),
    "beside": (
        f'"Record Length",40,Points,-2e-8,{REAL[0]}\nSource,CH1,,-1.6e-8,{REAL[1]}\n' + rows(",,,{t},{v},\n", 2),
        2.5e8,
    ),
    "units": ("Time;Channel A\n(ns);(V)\n\n" + rows("{ns};{v}\n").replace(".", ","), 2.5e8),
    "quoted commas": (rows('"{t}","{v}"\n').replace(".", ","), 2.5e8),
    "typeset": (rows("{v}\n").replace("-", "−"), None),
    "timestamps": ("when\trx\n" + rows("12:00:{n:02}\t{v}\n"), None),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("text", "rate"), TEXTS.values(), ids=TEXTS)
def test_text_layouts(text, rate):
    Path("a.csv").write_bytes(text.encode())
    assert np.array_equal(samples("a.csv"), REAL)
    assert readers.read(Path("a.csv")).sample_rate == pytest.approx(rate)


@pytest.mark.parametrize("form", ["({0.real}{0.imag:+}j)\n", "{0.real}{0.imag:+}i\n", "{0.real},{0.imag}\n"])
def test_complex_text(form):
    Path("a.txt").write_text("I,Q\n" * ("," in form) + "".join(map(form.format, IQ)))
    assert np.array_equal(samples("a.txt"), IQ)


def test_missing_values_keep_their_place_and_a_short_column_its_length():
    cells = ["#N/A", "", "NaN", *map(str, REAL[3:])]
    Path("a.csv").write_text("".join(f"{cell},{n % 3 if n < 20 else ''}\n" for n, cell in enumerate(cells)))
    np.testing.assert_array_equal(samples("a.csv", "1"), [np.nan] * 3 + list(REAL[3:]))
    assert samples("a.csv", "2").tolist() == [n % 3 for n in range(20)]


def test_a_blank_line_in_a_single_column_is_pointed_out():
    Path("a.csv").write_text("1\n2\n\n" + rows("{v}\n"))
    with pytest.warns(UserWarning, match="line 3 is blank"):
        assert len(samples("a.csv")) == 42


def test_a_string_of_bits():
    Path("a.txt").write_text("0010110100\n011\n")
    assert samples("a.txt").tolist() == [0, 0, 1, 0, 1, 1, 0, 1, 0, 0, 0, 1, 1]


def test_decimal_commas_in_one_column_are_not_guessed():
    Path("a.csv").write_text(rows("{v}\n").replace(".", ","))
    with pytest.raises(InputError, match="--column"):
        samples("a.csv")
    assert np.array_equal(samples("a.csv", form="csv-decimal-comma"), REAL)


def test_a_gap_in_time_is_pointed_out():
    Path("a.csv").write_text("time,v\n" + "".join(f"{(n + 9 * (n > 20)) / 10},{v}\n" for n, v in enumerate(REAL)))
    with pytest.warns(UserWarning, match="2 is followed by 3"):
        assert readers.read(Path("a.csv")).sample_rate is None


@pytest.mark.parametrize(
    ("name", "data", "words"),
    [
        ("a.csv", b"1\n" * 20_000 + b"1.2.3\n4\n", ["line 20001", "1.2.3"]),
        ("a.csv", b"1,234\t5\n987\t6\n", ["thousands"]),
        ("a.csv", "1\n2\n".encode("utf-16"), ["UTF-8"]),
        ("a.csv", b"time,volts\n", ["no rows"]),
        ("a.csv", b"", ["empty"]),
        ("a.bin", b"1234", ["--format"]),
        ("a.sigmf-data", b"1234", ["a.sigmf-meta is missing"]),
        *((f"a.{kind}", b"damaged" * 40, ["cannot be read as"]) for kind in ("npy", "npz", "mat", "wav", "sigmf")),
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
