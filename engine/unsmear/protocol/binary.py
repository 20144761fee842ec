"""Binary frames: a 48-byte header, then raw little-endian arrays. See docs/protocol.md."""

import struct
from functools import cache, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unsmear.protocol.messages import MAX_COUNTER, VERSION, Decisions, FrameError, Request
from unsmear.protocol.outputs import TABLE, Widths
from unsmear.result import OUTPUTS, Burst

SAMPLES, FLUSH, DECISIONS, CHECK = 1, 2, 3, 4
_TYPES = {"samples": SAMPLES, "flush": FLUSH, "check": CHECK}
DEFAULT_START = -1

# version, type, outputs, sample count, label count, channels, streams, sample format, seq, ack, training start
REQUEST_HEADER = struct.Struct("<BBBxIIBB2x8sQQq")
# version, type, outputs, values in `equalized`, symbols, points, bits, streams, bursts, seq, durable, start, position
ANSWER_HEADER = struct.Struct("<BBBBIHBBIQQQQ")
BURST = struct.Struct("<Qddd")

LABEL = np.dtype("<u2")
_NO_LABELS = np.empty(0, LABEL)
ARRAY_ORDER = sorted(TABLE, key=lambda output: -TABLE[output].element.itemsize)  # widest first, so all are aligned

_PARTS = {"f32_le": "<f4", "f64_le": "<f8", "i32_le": "<i4", "u32_le": "<u4"}
_PARTS |= {"i16_le": "<i2", "u16_le": "<u2", "i8": "i1", "u8": "u1"}
# SigMF's names. NumPy has no complex integers, so those are pairs.
FORMATS: dict[str, np.dtype[Any]] = {
    **{f"r{name}": np.dtype(part) for name, part in _PARTS.items()},
    **{f"c{name}": np.dtype((part, 2)) for name, part in _PARTS.items()},
    "cf32_le": np.dtype("<c8"),
    "cf64_le": np.dtype("<c16"),
}
_FORMAT_NAMES = {dtype: name.encode() for name, dtype in FORMATS.items()}


@cache
def sample_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The dtype in which samples travel: their own where it has a format, else double precision."""
    little = dtype.newbyteorder("<")
    return little if little in _FORMAT_NAMES else FORMATS["cf64_le" if dtype.kind == "c" else "rf64_le"]


@lru_cache(maxsize=256)
def _mask(outputs: tuple[str, ...]) -> int:
    return sum(1 << bit for bit, output in enumerate(OUTPUTS) if output in outputs)


@cache
def _outputs(mask: int) -> tuple[str, ...]:
    if mask >> len(OUTPUTS):
        raise FrameError(f"outputs mask {mask:#x} has bits beyond the {len(OUTPUTS)} outputs")
    return tuple(output for output in ARRAY_ORDER if mask >> OUTPUTS.index(output) & 1)


def _header(layout: struct.Struct, frame: bytes) -> tuple[Any, ...]:
    if len(frame) < layout.size:
        raise FrameError(f"a binary frame starts with a header of {layout.size} bytes, and this one has {len(frame)}")
    if frame[0] != VERSION:
        raise FrameError(f"a binary frame's first byte is the protocol version, {VERSION}, not {frame[0]}")
    return layout.unpack_from(frame)[1:]


def _check_length(frame: bytes, expected: int) -> None:
    if len(frame) != expected:
        raise FrameError(f"the header's counts make a frame of {expected} bytes, but it has {len(frame)}")


def encode_request(request: Request) -> bytes:
    """A `samples`, `flush` or `check` request as a binary frame."""
    dtype = sample_dtype(request.samples.dtype)
    samples = np.ascontiguousarray(request.samples, dtype)
    labels = _NO_LABELS if request.training is None else np.ascontiguousarray(request.training, LABEL)
    header = REQUEST_HEADER.pack(
        VERSION,
        _TYPES[request.type],
        _mask(request.outputs),
        len(samples),
        len(labels),
        *(array.shape[1] if array.ndim > 1 else 0 for array in (samples, labels)),
        _FORMAT_NAMES[dtype],
        request.seq,
        request.ack,
        DEFAULT_START if request.training_start is None else request.training_start,
    )
    return b"".join((header, samples.ravel().data, bytes(samples.nbytes % 2), labels.ravel().data))


def decode_request(frame: bytes) -> Request:
    kind, mask, *counts, channels, streams, format_name, seq, ack, training_start = _header(REQUEST_HEADER, frame)
    sample_count, label_count = counts[0] * (channels or 1), counts[1] * (streams or 1)
    if max(seq, ack, training_start) > MAX_COUNTER or training_start < DEFAULT_START:
        raise FrameError(f"seq {seq}, ack {ack} and training_start {training_start} must be from 0 to {MAX_COUNTER}")
    if kind == FLUSH:
        if sample_count or label_count or len(frame) > REQUEST_HEADER.size:
            raise FrameError("a flush carries no samples and no training")
        return Request("flush", outputs=_outputs(mask), seq=seq, ack=ack)
    if kind not in (SAMPLES, CHECK):
        raise FrameError(
            f"unknown frame type {kind}: use {SAMPLES} for samples, {FLUSH} for flush or {CHECK} for check"
        )
    name = format_name.rstrip(b"\0").decode("latin-1")
    if (dtype := FORMATS.get(name)) is None:
        raise FrameError(f"unknown sample format {name!r}: use one of {', '.join(FORMATS)}")
    sample_bytes = sample_count * dtype.itemsize
    labels_at = REQUEST_HEADER.size + sample_bytes + sample_bytes % 2
    _check_length(frame, labels_at + label_count * LABEL.itemsize)
    samples = np.frombuffer(frame, dtype, sample_count, REQUEST_HEADER.size)
    return Request(
        "samples" if kind == SAMPLES else "check",
        _in_rows(_join_pairs(samples) if dtype.shape else samples, channels),
        _in_rows(np.frombuffer(frame, LABEL, label_count, labels_at), streams) if label_count else None,
        None if training_start == DEFAULT_START else training_start,
        _outputs(mask),
        seq,
        ack,
    )


def _in_rows(values: NDArray[Any], columns: int) -> NDArray[Any]:
    return values.reshape(-1, columns) if columns > 1 else values


def _join_pairs(pairs: NDArray[Any]) -> NDArray[Any]:
    """Integer I and Q as the narrowest complex type that holds them exactly."""
    exact = np.result_type(pairs.dtype, np.float32)
    return pairs.astype(exact).view(np.result_type(exact, np.complex64)).reshape(-1)


@lru_cache(maxsize=256)
def _rows(mask: int, parts: int, points: int, bits: int, streams: int) -> dict[str, np.dtype[Any]]:
    """One symbol's worth of each output in a frame, in the frame's order."""
    return {output: TABLE[output].row(Widths(points, bits, parts, streams)) for output in _outputs(mask)}


def encode_decisions(answer: Decisions) -> bytes:
    arrays = answer.outputs
    mask = _mask(tuple(arrays))
    parts = arrays["equalized"].itemsize // 4 if "equalized" in arrays else 0
    points = arrays["posteriors"].shape[-1] if "posteriors" in arrays else 0
    bits = arrays["llrs"].shape[-1] if "llrs" in arrays else 0
    streams = max([array.shape[1] for name, array in arrays.items() if TABLE[name].has_streams(array)], default=0)
    shape = (mask, parts, answer.size, points, bits, streams, len(answer.bursts))
    header = ANSWER_HEADER.pack(VERSION, DECISIONS, *shape, answer.seq, answer.durable, answer.start, answer.position)
    pieces: list[Any] = [header, *[BURST.pack(*burst) for burst in answer.bursts]]
    pieces += [
        np.ascontiguousarray(arrays[name], row.base) for name, row in _rows(mask, parts, points, bits, streams).items()
    ]
    return b"".join(pieces)


def decode_decisions(frame: bytes) -> Decisions:
    """The arrays are views of the frame."""
    kind, mask, parts, size, points, bits, streams, burst_count, *numbers = _header(ANSWER_HEADER, frame)
    seq, durable, start, position = numbers
    if kind != DECISIONS:
        raise FrameError(f"a binary answer has type {DECISIONS}, not {kind}")
    rows = _rows(mask, parts, points, bits, streams)
    offset = ANSWER_HEADER.size + burst_count * BURST.size
    _check_length(frame, offset + size * sum([row.itemsize for row in rows.values()]))
    bursts = [Burst(*fields) for fields in BURST.iter_unpack(frame[ANSWER_HEADER.size : offset])]
    arrays: dict[str, NDArray[Any]] = {}
    for output, row in rows.items():
        arrays[output] = np.ndarray(size, row, frame, offset)
        offset += size * row.itemsize
    return Decisions(seq, durable, position, start, size, bursts, arrays)
