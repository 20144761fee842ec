"""The frame codec, against literal bytes and against fuzzing."""

import json
import struct
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from unsmear import UNKNOWN, Burst
from unsmear.errors import InputError
from unsmear.protocol import binary, text
from unsmear.protocol.messages import Decisions, FrameError, Request

FRAMES = json.loads(Path(__file__).with_name("frames.json").read_text())
ALL_BYTES = [bytes.fromhex(case["hex"]) for case in FRAMES["requests"] + FRAMES["answers"]]
seeded = settings(max_examples=300, derandomize=True, deadline=None, database=None)


def plain(array):
    return (np.c_[array.real, array.imag] if array.dtype.kind == "c" else array).tolist()


@pytest.mark.parametrize("case", FRAMES["requests"], ids=lambda case: case["name"])
def test_literal_requests(case):
    frame = bytes.fromhex(case["hex"])
    request = binary.decode_request(frame)
    assert (request.type, request.seq, request.ack) == (case["type"], case["seq"], case["ack"])
    assert set(request.outputs) == set(case["outputs"])
    assert plain(request.samples) == case["samples"]
    assert (None if request.training is None else request.training.tolist()) == case["training"]
    assert request.training_start == case["training_start"]
    if case["format"] != "ci16_le":  # NumPy has no such type to send
        assert binary.encode_request(request) == frame


@pytest.mark.parametrize("case", FRAMES["answers"], ids=lambda case: case["name"])
def test_literal_answers(case):
    frame = bytes.fromhex(case["hex"])
    answer = binary.decode_decisions(frame)
    assert answer[:5] == tuple(case[field] for field in ("seq", "durable", "position", "start", "count"))
    assert answer.bursts == [Burst(**burst) for burst in case["bursts"]]
    assert {output: plain(array) for output, array in answer.outputs.items()} == case["outputs"]
    assert binary.encode_decisions(answer) == frame
    document = json.loads(text.encode_decisions(answer))
    assert document == {
        "type": "decisions",
        **{k: case[k] for k in case.keys() - {"name", "hex", "outputs"}},
        **case["outputs"],
    }


@pytest.mark.parametrize("dtype", [*"bBhHiIqQefdgFDG?", ">f4", ">i2", ">c16"])
def test_samples_of_any_type_keep_their_values(dtype):
    samples = np.arange(0, 126, 3).astype(dtype)[::2]
    request = binary.decode_request(binary.encode_request(Request("samples", samples)))
    np.testing.assert_array_equal(request.samples, samples)


@pytest.mark.parametrize(
    ("name", "code"), [("cu8", "B"), ("ci8", "b"), ("cu16_le", "H"), ("ci32_le", "i"), ("cu32_le", "I")]
)
def test_complex_integers_are_exact(name, code):
    low, high = int(np.iinfo(code).min), int(np.iinfo(code).max)
    header = struct.pack("<BBBxII4x8sQQq", 1, 1, 0, 1, 0, name.encode(), 0, 0, -1)
    assert binary.decode_request(header + struct.pack(f"<2{code}", high, low)).samples.tolist() == [high + 1j * low]


def test_json_keeps_every_bit_of_a_float32():
    values = np.random.default_rng(0).integers(0x7F000000, size=(5000, 4), dtype=np.uint32).view(np.float32)
    frame = text.encode_decisions(Decisions(1, 0, 0, 0, 5000, [], {"posteriors": values}))
    assert np.array(json.loads(frame)["posteriors"], np.float32).tobytes() == values.tobytes()


def test_json_nulls_are_missing_samples_and_unknown_labels():
    request = text.decode_request('{"type": "samples", "samples": [null, [1, 2.5]], "training": [null, 3]}')
    assert np.isnan(request.samples[0])
    assert request.samples[1] == 1 + 2.5j
    assert request.training.tolist() == [UNKNOWN, 3]


@pytest.mark.parametrize(
    ("frame", "cause"),
    [
        ("", "JSON"),
        ("[1, 2]", "one request"),
        ("[" * 100_000, "JSON"),
        ('{"type": "sample"}', "type"),
        ('{"type": "samples", "sampels": []}', "sampels"),
        ('{"type": "samples", "samples": [NaN]}', "null for NaN"),
        ('{"type": "samples", "samples": [1, "2"]}', "position 1"),
        ('{"type": "samples", "samples": [[1, 2], [3]]}', "sample 1"),
        ('{"type": "samples", "samples": [[1, 2], "ab"]}', "not a str"),
        ('{"type": "samples", "samples": 5}', "list"),
        ('{"type": "samples", "outputs": ["bits"]}', "outputs"),
        ('{"type": "samples", "training_start": -1}', "training_start"),
        ('{"type": "flush", "samples": [1]}', "no samples"),
    ],
    ids=lambda value: value[:50],
)
def test_bad_json_names_its_fault(frame, cause):
    with pytest.raises(FrameError, match=cause):
        text.decode_request(frame)


@pytest.mark.parametrize("frame", ALL_BYTES, ids=len)
def test_a_frame_of_any_other_length_is_refused(frame):
    decode = binary.decode_decisions if frame[1] == 3 else binary.decode_request
    for other in [frame[:length] for length in range(len(frame))] + [frame + b"\0"]:
        with pytest.raises(FrameError):
            decode(other)


@seeded
@given(st.sampled_from(ALL_BYTES), st.dictionaries(st.integers(0, 47), st.integers(0, 255), min_size=1, max_size=4))
def test_a_changed_header_is_decoded_or_refused(frame, changes):
    changed = bytes(changes.get(at, byte) for at, byte in enumerate(frame))
    with suppress(FrameError):
        assert binary.decode_request(changed).samples.nbytes <= 4 * len(frame)
    with suppress(FrameError):
        assert sum(array.nbytes for array in binary.decode_decisions(changed).outputs.values()) <= len(frame)


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3), st.lists, max_leaves=8
)


@seeded
@given(
    st.dictionaries(
        st.sampled_from(["samples", "training", "training_start", "outputs", "seq", "ack"]), VALUES, max_size=2
    )
)
def test_any_json_is_decoded_or_refused(fields):
    with suppress(InputError):  # a bad frame, or a label that is no symbol index
        assert text.decode_request(json.dumps({"type": "samples", **fields})).samples.ndim == 1
