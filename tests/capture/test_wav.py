"""WAV files, with headers that are right and headers that are not."""

import struct
import wave
from pathlib import Path

import numpy as np
import pytest
import soundfile

from capture_support import IQ, REAL, picked, samples

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.mark.parametrize("width", [2, 3])
@pytest.mark.parametrize("values", [REAL, IQ], ids=["mono", "iq"])
def test_wav(values, width):
    with wave.open("a.wav", "wb") as file:
        file.setparams((values.itemsize // 8, width, 48000, 0, "NONE", ""))
        file.writeframes(b"".join(int(part * 8).to_bytes(width, "little", signed=True) for part in values.view(float)))
    assert np.array_equal(samples("a.wav") * 2 ** (8 * width - 1), values * 8)
    assert picked("a.wav").sample_rate == 48000


CODES = (IQ.view(float) * 8).astype("<i2").tobytes()
LIST = b"LIST\4\0\0\0INFO"


@pytest.fixture(autouse=True)
def large_files_removed(tmp_path):
    yield
    (tmp_path / "a.wav").unlink()


def write_wav(declared, silence=0, trailer=b""):
    """16-bit I and Q. The silence before the samples is a hole in the file, and takes no room."""
    form = struct.pack("<4sIHHIIHH", b"fmt ", 16, 1, 2, 48000, 192000, 4, 16)
    with Path("a.wav").open("wb") as file:
        file.write(b"RIFF" + struct.pack("<I", (36 + declared + len(trailer)) % 2**32) + b"WAVE" + form)
        file.write(b"data" + struct.pack("<I", declared))
        file.seek(silence, 1)
        file.write(CODES + trailer)


@pytest.mark.parametrize("trailer", [b"", LIST])
@pytest.mark.parametrize("wraps", [0, 1, 2])
def test_sizes_that_wrapped_at_4_gib(wraps, trailer):
    write_wav(len(CODES), wraps * 2**32, trailer)
    series = picked("a.wav")
    assert series.length == wraps * 2**30 + len(IQ)
    assert np.array_equal(series.read(wraps * 2**30, series.length) * 2**12, IQ)


@pytest.mark.parametrize("silence", [0, 2**32 + 400])
@pytest.mark.parametrize("declared", [0, 40, 2**31 - 1, 2**32 - 1])
def test_sizes_that_the_recorder_never_finished(declared, silence):
    write_wav(declared, silence)
    series = picked("a.wav")
    assert np.array_equal(series.read(silence // 4, series.length) * 2**12, IQ)


def test_a_file_that_is_cut_short_says_so():
    write_wav(4000)
    with pytest.warns(UserWarning, match="cut short: it has 160 of 4,000 bytes"):
        assert len(samples("a.wav")) == len(IQ)


@pytest.mark.parametrize(
    "options", [{"format": "RF64"}, {"format": "W64"}, {"format": "WAVEX"}, {"format": "FLAC"}, {"endian": "BIG"}]
)
def test_relatives(options):
    soundfile.write("a.wav", IQ.view(float).reshape(-1, 2) / 16, 8000, "PCM_24", **options)
    assert np.array_equal(samples("a.wav") * 16, IQ)
