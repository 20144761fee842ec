"""Oscilloscopes' binary files, put together from their makers' layouts."""

import struct
from pathlib import Path

import numpy as np
import pytest

from capture_support import IQ, REAL, picked, samples
from unsmear import InputError

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


CODES = (REAL * 8).astype("<i2")


def keysight(*channels):
    body = b""
    for number, volts in enumerate(channels, 1):
        sizes = struct.pack("<5If3d2I", 140, 1, 1, len(volts), 1, 0, 0, 5e-10, 0, 2, 1)
        body += sizes + struct.pack("<32x24s16sdI", b"DSO-X:1", b"%d" % number, 0, 0)
        body += struct.pack("<IHHI", 12, 1, 4, 4 * len(volts)) + volts.astype("<f4").tobytes()
    return b"AG10" + struct.pack("<II", 12 + len(body), len(channels)) + body


def lecroy(segments=1):
    descriptor = bytearray(346)
    struct.pack_into("<16s16sHHi", descriptor, 0, b"WAVEDESC", b"LECROY_2_3", 1, 1, 346)
    for at, form, value in [(60, "i", 80), (116, "i", 40), (144, "i", segments), (156, "f", 1 / 8), (176, "f", 5e-10)]:
        struct.pack_into(f"<{form}", descriptor, at, value)
    return b"#9000000426" + descriptor + CODES.tobytes()


def isf(coding=b"RI"):
    header = b":WFMPRE:BYT_NR 2;BN_FMT %s;BYT_OR LSB;NR_PT 40;PT_FMT Y;XINCR 5E-10;YMULT 0.125;YOFF 0;YZERO 0;" % coding
    return header + b":CURVE #280" + CODES.tobytes()


def tektronix(codes, frames=1, settings=()):
    """WFM#002, with the frames end to end."""
    size, extra = codes.nbytes // frames, frames - 1
    header = bytearray(822)
    struct.pack_into("<2s8sBiBi", header, 0, b"\x0f\x0f", b":WFM#002", 0, 0, 2, len(header) + 54 * extra)
    curve = struct.pack("<10x5I", 0, 0, size, size, size)
    for at, form, value in [
        (72, "I", extra),
        (78, "i", extra > 0),
        (142, "I", 1),
        (168, "d", 1 / 8),
        (480, "d", 5e-10),
    ]:
        struct.pack_into(f"<{form}", header, at, value)
    header[-30:] = curve
    meta = b"".join(struct.pack("<I", len(name)) + name + struct.pack("<Bd", 3, 1) for name in settings)
    trailer = bytes(8) + b"tekmeta!" + struct.pack("<I", len(settings)) + meta
    return header + bytes(24 * extra) + curve * extra + codes.tobytes() + trailer


def siglent():
    """Revision 1, which has no signature. A division is 25 codes, and a magnitude of 8 means no prefix."""
    header = bytearray(2048)
    struct.pack_into("<I12xdI", header, 0, 1, 25 / 8, 8)
    struct.pack_into("<IdI", header, 244, len(CODES), 2, 11)
    return header + (CODES + 128).astype("u1").tobytes()


FILES = {
    "a.bin": keysight(REAL),
    "siglent.bin": siglent(),
    "a.trc": lecroy(),
    "trace.000": lecroy(),
    "a.isf": isf(),
    "a.wfm": tektronix(CODES),
}


@pytest.mark.parametrize("name", FILES)
def test_volts_with_their_rate(name):
    Path(name).write_bytes(FILES[name])
    assert np.array_equal(samples(name), REAL) and picked(name).sample_rate == pytest.approx(2e9)


@pytest.mark.parametrize(
    ("data", "second"),
    [(keysight(REAL[:20], REAL[20:]), "CH 2"), (lecroy(2), "CH 1 segment 2"), (tektronix(CODES, 2), "CH 1 frame 2")],
    ids=["channels", "sequence", "FastFrame"],
)
def test_channels_and_separate_acquisitions_are_listed(data, second):
    Path("a.bin").write_bytes(data)
    with pytest.raises(InputError, match=rf"2 \({second}\): pick"):
        samples("a.bin")
    assert np.array_equal(samples("a.bin", "2"), REAL[20:])


def test_tektronix_i_and_q_have_half_the_rate_of_the_stored_values():
    Path("a.wfm").write_bytes(tektronix((IQ.view(float) * 8).astype("<i2"), settings=[b"IQ_span"]))
    assert np.array_equal(samples("a.wfm"), IQ) and picked("a.wfm").sample_rate == pytest.approx(1e9)


@pytest.mark.parametrize(
    ("name", "data", "words"),
    [
        ("a.bin", keysight(REAL)[:-9], "cannot be read as scope"),
        ("a.trc", lecroy()[:-9], "cannot be read as scope"),
        ("a.isf", isf(b"RP"), "BN_FMT RP"),
        ("a.Wfm.bin", bytes(99), r"needs a\.bin"),
    ],
    ids=["keysight", "lecroy", "unsigned", "alone"],
)
def test_a_refusal_never_advises_raw(name, data, words):
    Path(name).write_bytes(data)
    with pytest.raises(InputError, match=words) as refusal:
        samples(name)
    assert "raw" not in str(refusal.value)


def test_raw_values_that_begin_as_a_rigol_file_does_can_still_be_named():
    np.resize([1, -1, -1, -1], 9000).astype("i1").tofile("a.bin")
    with pytest.raises(InputError, match="name its own with --format"):
        samples("a.bin")
    assert picked("a.bin", form="ri8").length == 9000
