"""Text frames: the same requests and answers in JSON. See docs/protocol.md."""

import math
import operator
import struct
from collections.abc import Callable
from functools import reduce
from typing import Annotated, Any, Literal

import numpy as np
import orjson
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, SkipValidation, ValidationError

from unsmear.constellation import UNKNOWN
from unsmear.errors import InputError
from unsmear.protocol.invalid import describe_invalid
from unsmear.protocol.messages import MAX_COUNTER, NO_SAMPLES, Decisions, FrameError, Request
from unsmear.result import OUTPUTS

Counter = Annotated[int, Field(ge=0, le=MAX_COUNTER)]
Output = Literal[OUTPUTS]  # type: ignore[valid-type]


class _Fields(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    type: Literal["samples", "flush", "check", "stats", "checkpoint"]
    samples: SkipValidation[Any] = None  # checked in bulk, many times faster
    training: SkipValidation[Any] = None
    training_start: Counter | None = None
    outputs: list[Output] | None = Field(None, max_length=len(OUTPUTS))
    seq: Counter = 0
    ack: Counter | None = None


DEFAULT_OUTPUTS = ("symbols", "posteriors", "locked")


def decode_request(text: str, channels: int = 1, streams: int = 1) -> Request:
    """For a session of these sizes: two real channels would look like one complex one."""
    try:
        document = orjson.loads(text)
    except orjson.JSONDecodeError as error:
        raise FrameError(f"a text frame must be JSON, with null for NaN: {error}") from None
    if not isinstance(document, dict) or len(document) > 100:
        raise FrameError('a text frame must be one request, such as {"type": "samples", "samples": [0.9, -1.1]}')
    try:
        fields = _Fields.model_validate(document)
    except ValidationError as error:
        raise FrameError(describe_invalid(error.errors(include_input=False))) from None
    if fields.type not in ("samples", "check") and (fields.samples is not None or fields.training is not None):
        raise FrameError(f"a {fields.type} request carries no samples and no training")
    return Request(
        fields.type,
        NO_SAMPLES if fields.samples is None else _rows(_samples, fields.samples, "samples", channels),
        None if fields.training is None else _rows(_labels, fields.training, "training", streams),
        fields.training_start,
        DEFAULT_OUTPUTS if fields.outputs is None else tuple(fields.outputs),
        fields.seq,
        max(fields.seq - 1, 0) if fields.ack is None else fields.ack,
    )


def _rows(read: Callable[[Any], NDArray[Any]], values: Any, name: str, columns: int) -> NDArray[Any]:
    if columns == 1 or not isinstance(values, list):
        return read(values)
    rows = [[None] * columns if row is None else row for row in values]
    for at, row in enumerate(rows):
        if not isinstance(row, list) or len(row) != columns:
            raise InputError(f"{name} must have shape (n, {columns}), but row {at} is not a list of {columns} values")
    return read(reduce(operator.iadd, rows, [])).reshape(-1, columns)


def _samples(values: Any) -> NDArray[Any]:
    """Numbers, or [re, im] pairs."""
    if not isinstance(values, list) or not isinstance(next((v for v in values if v is not None), None), list):
        return _numbers(values, "samples", math.nan)
    try:
        all_pairs = set(map(len, values)) == {2}
    except TypeError:  # a null or a number among them
        all_pairs = False
    if not all_pairs:
        values = [[None, None] if pair is None else pair for pair in values]
        for at, pair in enumerate(values):
            if not isinstance(pair, list) or len(pair) != 2:
                raise FrameError(f"samples must be all numbers or all [re, im] pairs, and sample {at} is no pair")
    return _numbers(reduce(operator.iadd, values, []), "the parts of samples", math.nan).view(complex)


def _labels(values: Any) -> NDArray[Any]:
    labels = _numbers(values, "training", UNKNOWN)
    if (odd := (labels < 0) | (labels > UNKNOWN) | (labels != np.floor(labels))).any():
        at = odd.argmax()
        raise InputError(f"training value {values[at]} at position {at} is not a symbol index; null marks an unknown")
    return labels.astype(np.uint16)


def _numbers(values: Any, name: str, missing: float) -> NDArray[np.float64]:
    if not isinstance(values, list):
        raise FrameError(f"{name} must be a list, not a {type(values).__name__}")
    # Faster than numpy.array, which would also take text and nested lists, and size its buffer by them.
    doubles = struct.Struct(f"{len(values)}d")
    try:
        return np.frombuffer(doubles.pack(*values))
    except struct.error:
        values = [missing if value is None else value for value in values]
    for at, value in enumerate(values):
        if not isinstance(value, int | float):
            raise FrameError(f"{name} must be numbers or null, not a {type(value).__name__} as at position {at}")
    return np.frombuffer(doubles.pack(*values))


def encode_decisions(answer: Decisions) -> str:
    document = {
        "type": "decisions",
        "seq": answer.seq,
        "durable": answer.durable,
        "start": answer.start,
        "count": answer.size,
        "position": answer.position,
        "bursts": [burst._asdict() for burst in answer.bursts],
        **{output: _plain(array) for output, array in answer.outputs.items()},
    }
    return orjson.dumps(document, option=orjson.OPT_SERIALIZE_NUMPY).decode()


def _plain(array: NDArray[Any]) -> NDArray[Any]:
    """Contiguous, with complex values as [re, im] pairs."""
    array = np.ascontiguousarray(array)
    return array.view(array.real.dtype).reshape(*array.shape, 2) if array.dtype.kind == "c" else array
