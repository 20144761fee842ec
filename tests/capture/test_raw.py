"""Samples with no header, and files whose names do not tell their format."""

import gzip
import io
from pathlib import Path

import h5py
import numpy as np
import pytest
import scipy.io
import soundfile

from capture_support import IQ, REAL, picked, samples
from unsmear import InputError
from unsmear.capture.readers.raw import RawFormat, read_pipe

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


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
        ("a.complex", None, b"\0\0\x80\x3f\0\0\0\xc0", [1 - 2j]),
        ("a.c64", None, b"\0\0\x80\x3f\0\0\0\xc0", [1 - 2j]),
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


def write_hdf5(file):
    with h5py.File(file, "w") as inside:
        inside["y"] = REAL


WRITERS = {
    "npy": lambda file: np.save(file, REAL),
    "npz": lambda file: np.savez(file, y=REAL),
    "mat": lambda file: scipy.io.savemat(file, {"y": REAL}),
    "wav": lambda file: soundfile.write(file, REAL, 8000, "DOUBLE", format="WAV"),
    "hdf5": write_hdf5,
}


@pytest.mark.parametrize("name", ["a.bin", "a", "a.cf32", "a.csv"])
@pytest.mark.parametrize("kind", WRITERS)
def test_a_known_format_is_read_whatever_its_name(kind, name):
    with Path(name).open("w+b") as file:
        WRITERS[kind](file)
    assert np.array_equal(samples(name), REAL)
    with pytest.warns(UserWarning, match=f"is a {kind} file"):
        assert picked(name, form="ri8").length == Path(name).stat().st_size


def test_text_is_read_whatever_its_name():
    np.savetxt("a.dat", REAL, header="volts")
    assert np.array_equal(samples("a.dat"), REAL)


@pytest.mark.parametrize("name", ["a.csv.gz", "a.csv", "a.cf32"])
def test_a_known_format_that_cannot_be_read_is_not_taken_for_raw(name):
    Path(name).write_bytes(gzip.compress(REAL.tobytes()))
    with pytest.raises(InputError, match=r"compressed file or an archive: unpack it$"):
        samples(name)
