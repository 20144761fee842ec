"""WAV and its relatives, read a piece at a time."""

import io
import re
import struct
import warnings
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from unsmear import InputError
from unsmear.capture.contents import Contents
from unsmear.capture.readers.raw import read_bytes
from unsmear.capture.series import Series

WRAP = 2**32  # a size in a RIFF header has 32 bits
SAMPLE_BYTES = {"PCM_U8": 1, "ULAW": 1, "ALAW": 1, "PCM_16": 2, "PCM_24": 3, "PCM_32": 4, "FLOAT": 4, "DOUBLE": 8}
BYTE_ORDERS = {b"RIFF": "<", b"RIFX": ">"}
TAG = re.compile(rb"ID3[\2-\4]\0|APETAGEX")  # appended by music programs, outside any chunk
OLD_TAG_BYTES = 128


class Extent(NamedTuple):
    """Where a file's samples are, in bytes."""

    start: int
    declared: int
    actual: int
    order: str


def read_wav(path: Path) -> Contents:
    """Two channels are I and Q. Where the header's size wrapped or was never filled in, the file's own size counts."""
    import soundfile

    header, extent = soundfile.info(path), _extent(path)
    precision = "float64" if header.subtype in ("DOUBLE", "PCM_32") else "float32"
    length, kind = header.frames, f"{header.format.removesuffix('EX')}, {header.subtype_info}"
    frame = SAMPLE_BYTES.get(header.subtype, 0) * header.channels
    beyond = extent if extent and extent.actual >= extent.declared + max(frame, 2) else None
    if beyond and not frame:
        raise InputError(f"{path} holds more than its header declares, which cannot be mended in {header.subtype_info}")
    if beyond:
        length, kind = beyond.actual // frame, f"{kind}, longer than its header declares"
    elif extent and extent.actual < extent.declared < WRAP // 2 - 2**16:  # larger ones stand for "not known"
        warnings.warn(f"{path} is cut short: it has {extent.actual:,} of {extent.declared:,} bytes", stacklevel=1)

    def fetch(channel: int, start: int, stop: int) -> NDArray[Any]:
        source: Any = path
        options: dict[str, Any] = {"start": start, "stop": stop}
        if beyond:
            source = io.BytesIO(read_bytes(path, beyond.start + start * frame, (stop - start) * frame))
            options = {name: getattr(header, name) for name in ("samplerate", "channels", "subtype")}
            options |= {"format": "RAW", "endian": "LITTLE" if beyond.order == "<" else "BIG"}
        return np.asarray(soundfile.read(source, dtype=precision, always_2d=True, **options)[0][:, channel])

    names = {1: ["samples"], 2: ["I", "Q"]}.get(header.channels, [f"channel {n + 1}" for n in range(header.channels)])
    rate = float(header.samplerate)
    return Contents(
        path, kind, [Series(name, length, partial(fetch, at), sample_rate=rate) for at, name in enumerate(names)]
    )


def _extent(path: Path) -> Extent | None:
    """None for the formats whose sizes have 64 bits."""
    order, size = BYTE_ORDERS.get(read_bytes(path, 0, 4)), path.stat().st_size
    position = 12
    while order and position + 8 <= size:
        name, declared = struct.unpack(f"{order}4sI", read_bytes(path, position, 8))
        position += 8
        if name == b"data":
            rest = size - position
            wrapped = declared + max(rest - declared, 0) // WRAP * WRAP
            ends_there = wrapped <= rest and any(
                _is_trailer(path, position + wrapped + padding, size, order) for padding in {0, wrapped % 2}
            )
            return Extent(position, declared, wrapped if ends_there else rest, order)
        position += declared + declared % 2
    return None


def _is_trailer(path: Path, position: int, size: int, order: str) -> bool:
    """Whether what follows is another chunk or a tag, rather than more samples."""
    head = read_bytes(path, position, 8)
    if len(head) < 8 or TAG.match(head) or (head.startswith(b"TAG") and size - position == OLD_TAG_BYTES):
        return True
    name, length = struct.unpack(f"{order}4sI", head)
    return bool(re.fullmatch(rb"[\w ]{4}", name)) and position + 8 + length <= size
