"""Oscilloscopes' own formats, through RigolWFM, which reads those of seven makers."""

import math
import re
from functools import lru_cache, partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unsmear import InputError
from unsmear.capture.contents import Contents
from unsmear.capture.readers.raw import read_bytes
from unsmear.capture.series import Series, Stretch, spread_out

# The formats that can be told without the library: Keysight and Rigol, LeCroy, Tektronix twice, Rohde & Schwarz.
SIGNATURE = (
    rb"AG(01|03|10)|RG0[13]|\xa5\xa5(\x38\0|\xa4\x01)|.{0,64}WAVEDESC|(\x0f\x0f|\xf0\xf0):WFM#|:WFMP|<\?xml.*<Database"
)
HEAD_BYTES = 8192
LECROY_SEGMENT_COUNTS = {b"LECROY_1_0": 108, b"LECROY_2_3": 144}  # bytes into the descriptor, by its template
# The library would read these as signed codes of one or two bytes.
UNSUPPORTED_ISF = re.compile(rb"BN_F(MT)? (RP|FP)|BYT_NR? [48]")


def is_installed() -> bool:
    """Whether the `scopes` extra is."""
    return find_spec("RigolWFM") is not None


def is_recognised(path: Path) -> bool:
    """Whether the library knows the file, as it does Siglent's, which have no signature."""
    from RigolWFM import wfm

    try:
        return bool(wfm.detect_model(str(path)))
    except wfm.Parse_WFM_Error:
        return False


def read_scope(path: Path) -> Contents:
    """Each channel in volts. Acquisitions that were triggered separately are separate series."""
    from RigolWFM import Wfm

    described = path
    if path.name.lower().endswith(".wfm.bin"):  # Rohde & Schwarz keep the samples apart from their description
        described = path.with_name(path.name[: -len(".wfm.bin")] + ".bin")
        if not described.exists():
            raise InputError(f"{path} needs {described}, which the oscilloscope saved with it")
    head = read_bytes(described, 0, HEAD_BYTES)
    if head.startswith(b":") and (coding := UNSUPPORTED_ISF.search(head.partition(b":CURV")[0])):
        raise InputError(f"{path} has samples coded as {coding[0].decode()}: save them as signed integers, or as CSV")

    @lru_cache(maxsize=1)
    def frame(number: int) -> Any:
        return Wfm.from_file(str(described), frame=number)

    def fetch(number: int, channel: int, start: int, stop: int) -> NDArray[Any]:
        return np.asarray(frame(number).channels[channel].volts[start:stop])

    first, series = frame(0), []
    for number in range(first.frame_count):
        for at, channel in enumerate(first.channels):
            name = channel.name + (f" frame {number + 1}" if first.frame_count > 1 else "")
            # Tektronix gives the interval between stored values, and I and Q take one each.
            rate = 1 / _interval(channel) / (2 if first.iq_info else 1)
            whole = Series(name, len(channel.volts), partial(fetch, number, at), sample_rate=rate)
            starts = range(0, whole.length, max(1, whole.length // _segment_count(head)))
            series += spread_out(whole, [Stretch(start, None) for start in starts])
    for name, levels in first.logic_channels.items() if not series else ():
        series.append(Series.of(name, levels, sample_rate=1 / first.logic_seconds_per_point))
    return Contents(path, f"oscilloscope, {first.header_name}", series, [described, described.with_suffix(".Wfm.bin")])


def _interval(channel: Any) -> float:
    """The file's interval, unless this channel's times show that it has its own."""
    stated = float(channel.seconds_per_point)
    own = float(channel.times[-1] - channel.times[0]) / max(len(channel.times) - 1, 1)
    return stated if not own or math.isclose(stated, own, rel_tol=0.01) else own


def _segment_count(head: bytes) -> int:
    """The library joins the segments of a LeCroy sequence."""
    descriptor = head[max(head.find(b"WAVEDESC"), 0) :]
    if not descriptor.startswith(b"WAVEDESC"):
        return 1
    at = LECROY_SEGMENT_COUNTS.get(descriptor[16:26], LECROY_SEGMENT_COUNTS[b"LECROY_2_3"])
    return max(1, int.from_bytes(descriptor[at : at + 4], "little" if descriptor[34] else "big", signed=True))
