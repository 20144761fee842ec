"""A snapshot's meaning lies in its names, and not in any order or bound of the code that wrote it."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from engine.harness import FEW_ERRORS, VARIANTS, assert_identical, capture
from engine.test_snapshot import rewritten
from unsmear import Equalizer, Result, SnapshotError

TESTS = Path(__file__).parents[1]


def cut(model, link="complex_2"):
    """A snapshot after the training, and what a stream makes of the rest."""
    sent = capture(link, 5000, 2000)
    equalizer, middle = sent.equalizer(model), len(sent.samples) // 2
    before = equalizer.process(sent.samples[:middle], training=sent.labels)

    def go_on(data: bytes) -> Result:
        return Result.join([before, Equalizer.restore(data).process(sent.samples[middle:])])

    return sent, equalizer.snapshot(), go_on


def reverse_the_weights(header, arrays):
    for axis in header["axes"].values():
        axis.reverse()
    flipped = {"weights": 0, "velocity": 0, "trend": 0, "newton.gram": (1, 2), "newton.whitener": (1, 2)}
    for name, axes in (flipped | {"network.hidden": 0, "network.awaiting.hidden": 0}).items():
        if (path := f"receiver.{name}") in arrays:
            arrays[path] = np.flip(arrays[path], axes)


@pytest.mark.parametrize("model", ["auto", "lms", *map(VARIANTS.get, ("rls_feedback", "lre_batched"))], ids=str)
def test_weights_stored_in_another_order_are_put_in_place(model):
    sent, data, go_on = cut(model)
    other = rewritten(data, reverse_the_weights)
    np.testing.assert_array_equal(Equalizer.restore(other).taps, Equalizer.restore(data).taps)
    assert sent.error_rate(go_on(other), 2000, 4800) <= FEW_ERRORS
    np.testing.assert_allclose(go_on(other).equalized[2000:4800], go_on(data).equalized[2000:4800], atol=0.02)


def test_the_order_of_the_arrays_is_free():
    def reverse(_, arrays):
        for name in reversed([*arrays]):
            arrays[name] = arrays.pop(name)

    _, data, go_on = cut("auto")
    assert_identical(go_on(rewritten(data, reverse)), go_on(data))


@pytest.mark.parametrize("name", ["velocity", "newton.whitener", "levels", "calibration.modesty", "traffic.streak"])
def test_a_field_that_is_not_stored_gets_its_starting_value(name):
    sent, data, go_on = cut("auto")
    assert sent.error_rate(go_on(rewritten(data, lambda _, arrays: arrays.pop(f"receiver.{name}"))), 2000, 4800) == 0


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda header, _: header["axes"]["features"].__setitem__(0, "tap 0 -99 re"), "no 'tap 0 -99 re'"),
        (lambda header, _: header["axes"]["features"].__setitem__(0, "tap 0 0 re"), "named twice"),
        (lambda _, arrays: arrays.update({"receiver.luck": np.ones(1)}), "no 'luck'"),
        (lambda _, arrays: arrays.update({"receiver.weights": np.ones(3, "f4")}), "weights is float32 of shape"),
    ],
)
def test_what_has_no_place_is_refused_by_name(change, words):
    with pytest.raises(SnapshotError, match=words):
        Equalizer.restore(rewritten(cut("rls")[1], change))


def test_a_model_that_auto_would_not_choose_today_is_still_valid():
    beyond = {"kind": "trellis", "taps": 90, "cursor": 50, "feedback": 60, "volterra": (11, 4)}
    sent, data, go_on = cut(beyond, "real")
    as_auto = rewritten(data, lambda header, _: header["config"].update(model="auto"))
    assert Equalizer.restore(as_auto).stats().model.startswith("auto: trellis, 90 taps (50 ahead), 60 feedback")
    assert sent.error_rate(go_on(as_auto), 2000, 4800) <= FEW_ERRORS


def test_reversing_every_kernel_record_breaks_no_snapshot(tmp_path):
    _, data, go_on = cut("auto")
    (tmp_path / "now").write_bytes(data)
    program = f"""
import pathlib, sys
import numpy as np, pytest
from unsmear._kernels import sizes
sizes.record = lambda **fields: np.dtype([*fields.items()][::-1], align=True)
from unsmear._kernels.records import STATE
assert STATE.names[-1] == "sync"
sys.path.insert(0, {str(TESTS)!r})
from engine.test_named_state import cut
folder = pathlib.Path({str(tmp_path)!r})
np.save(folder / "posteriors", cut("auto")[2]((folder / "now").read_bytes()).posteriors)
sys.exit(pytest.main(["-q", "-p", "no:cacheprovider", {str(TESTS / "snapshots/test_released_snapshots.py")!r}]))
"""
    subprocess.run([sys.executable, "-c", program], check=True)
    np.testing.assert_array_equal(np.load(tmp_path / "posteriors.npy"), go_on(data).posteriors)
