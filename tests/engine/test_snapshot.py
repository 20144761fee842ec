"""Damaged snapshots are refused or harmless. That sound ones continue exactly is in test_chunk_blind.py."""

import copy
import hashlib
import json
import os
import signal
import struct
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pytest

from engine.harness import Capture, bursts, capture, zadoff_chu
from snapshots.cases import CASES, stored
from unsmear import Equalizer, SnapshotError
from unsmear._snapshot.container import DIGEST_SIZE, MAGIC, PREFIX, unseal
from unsmear._snapshot.contents import VERSION
from unsmear.result import OUTPUTS

STATES = {
    "tracking": ("auto", lambda: capture("complex_2", 1200, 500)),
    "trellis": ({"kind": "trellis", "patterns": True}, lambda: capture("real", 1200, 1000)),
    "network": ({"kind": "lre", "optimizer": "newton", "update_every": 3}, lambda: capture("real_2", 1200, 500)),
    "acquiring": ("rls", lambda: capture("real", 1200, 1200, delay=500)),
    "in_a_burst": ("lms", lambda: bursts("complex", zadoff_chu(32), 1500, [100])[0]),
    "waiting": ("rls", lambda: bursts("complex", zadoff_chu(32), 100, [50, 1500])[0]),
}
ODD_VALUES = (0, -1, 2**22, 2**40, 2**53, -1e15, 1e300, None, "tracking", "near")
ODD_FLOATS = (np.nan, np.inf, -np.inf, 0, -1, 1e30, -1e30, 1e-40)
HANG_SECONDS = 10  # of CPU time for one snapshot, which needs milliseconds


def halfway(state: str) -> tuple[bytes, Capture]:
    """A snapshot, and the rest of its capture."""
    model, make = STATES[state]
    sent = make()
    equalizer, middle = sent.equalizer(model), len(sent.samples) // 2
    equalizer.process(sent.samples[:middle], training=sent.labels)
    return equalizer.snapshot(), sent.with_samples(sent.samples[middle:])


def split(data: bytes) -> tuple[dict[str, Any], bytes]:
    end = PREFIX.size + PREFIX.unpack_from(data)[2]
    return json.loads(data[PREFIX.size : end]), data[end:-DIGEST_SIZE]


def sealed(header: Any, arrays: bytes, version: int = VERSION) -> bytes:
    text = json.dumps(header).encode()
    body = PREFIX.pack(MAGIC, version, len(text)) + text + arrays
    return body + hashlib.sha256(body).digest()


def rewritten(data: bytes, change) -> bytes:
    """After `change(header, arrays)`, where the arrays are by name."""
    header = split(data)[0]
    arrays = {name: array.copy() for name, array in unseal(data, VERSION).arrays(header["arrays"]).items()}
    change(header, arrays)
    header["arrays"] = {name: (array.dtype.str, array.shape) for name, array in arrays.items()}
    return sealed(header, b"".join(array.tobytes() for array in arrays.values()))


def version_of(data: bytes) -> int:
    return PREFIX.unpack_from(data)[1]


def leaves(tree: Any, path: tuple = ()) -> Iterator[tuple[tuple, Any]]:
    if isinstance(tree, dict | list):
        for key, branch in tree.items() if isinstance(tree, dict) else enumerate(tree[:12]):
            yield from leaves(branch, (*path, key))
    else:
        yield path, tree


def altered_headers(data: bytes) -> Iterator[tuple[str, bytes]]:
    """Each value outside the frame in turn becomes a few odd ones."""
    (header, arrays), random = split(data), np.random.default_rng(0)
    for path, value in leaves(header):
        if "frame" in path or ("arrays" in path and random.random() < 0.85):
            continue
        near = [value + 1, value - 700, value + 700] if type(value) in (int, float) else []
        choices = [not value] if isinstance(value, bool) else [*ODD_VALUES, *near]
        for choice in random.permutation(len(choices))[:4]:
            branch = altered = copy.deepcopy(header)
            for key in path[:-1]:
                branch = branch[key]
            branch[path[-1]] = choices[choice]
            yield f"{path} = {choices[choice]}", sealed(altered, arrays, version_of(data))


def altered_arrays(data: bytes) -> Iterator[tuple[str, bytes]]:
    """Each of the first numbers, which steer the loops, then random ones among the weights and samples."""
    (header, arrays), random = split(data), np.random.default_rng(0)
    places = [("d", at) for at in range(0, min(560, len(arrays) - 7), 8)] + [
        ("f", 4 * at) for at in random.integers(len(arrays) // 4, size=20)
    ]
    for kind, at in places:
        for value in random.choice(ODD_FLOATS, 2, replace=False):
            altered = bytearray(arrays)
            struct.pack_into(f"<{kind}", altered, at, value)
            yield f"{kind} at byte {at} = {value}", sealed(header, bytes(altered), version_of(data))


def altered_directories(data: bytes) -> Iterator[tuple[str, bytes]]:
    """Each array in turn is left out, or takes another shape or type with the same bytes."""
    changes = {
        "dropped": lambda arrays, name: arrays.pop(name),
        "reshaped": lambda arrays, name: arrays.update({name: arrays[name].reshape(-1, 1)}),
        "retyped": lambda arrays, name: arrays.update({name: arrays[name].ravel().view("u2")}),
    }
    for name in split(data)[0]["arrays"]:
        for way, change in changes.items():
            yield f"{name} {way}", rewritten(data, lambda _, arrays, change=change, name=name: change(arrays, name))


def originals() -> Iterator[tuple[str, bytes, Capture]]:
    yield from ((state, *halfway(state)) for state in STATES)
    for name in [*CASES][:: len(CASES) // 4]:
        yield f"released {name}", stored(name), capture("real", 600)


def use(data: bytes, rest: Capture) -> None:
    try:
        equalizer = Equalizer.restore(data)
    except SnapshotError:
        return
    equalizer.stats()
    samples = np.repeat(rest.samples[:, None], equalizer.config.channels, axis=1)
    for result in (equalizer.process(samples), equalizer.flush()):
        if len(result) < 10**6:  # a claimed backlog of flat results is cheap until it is read
            for output in OUTPUTS:
                getattr(result, output)
    with suppress(SnapshotError):
        Equalizer.restore(data, fresh=True).process(samples[:300])


def try_alterations() -> None:
    """Runs in a process of its own, so that a crash or a hang is reported with the alteration that caused it."""
    for state, data, rest in originals():
        directories = altered_directories(data) if version_of(data) == VERSION else ()
        for name, altered in (*altered_headers(data), *altered_arrays(data), *directories):
            print(f"trying {state}: {name}", flush=True)
            signal.setitimer(signal.ITIMER_VIRTUAL, HANG_SECONDS)
            try:
                use(altered, rest)
            except Exception as error:
                print(f"raised {state}: {name}: {error!r:.100}", flush=True)


def test_altered_snapshots_with_a_valid_checksum_are_refused_or_run():
    worker = subprocess.run(
        [sys.executable, "-W", "ignore", "-c", "from engine.test_snapshot import try_alterations; try_alterations()"],
        env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
        stdout=subprocess.PIPE,
        text=True,
    )
    lines = worker.stdout.splitlines()
    raised = "\n".join(line for line in lines if line.startswith("raised"))
    assert worker.returncode == 0, f"crashed or hung while {lines[-1:]}\n{raised}"
    assert len(lines) > 1000
    assert not raised, raised


@pytest.mark.parametrize("state", STATES)
def test_a_resealed_snapshot_restores_to_the_same_bytes(state):
    data, _ = halfway(state)
    assert Equalizer.restore(sealed(*split(data))).snapshot() == data


def test_cut_extended_and_flipped_snapshots_are_refused():
    data, _ = halfway("tracking")
    for at in [*range(40), *np.random.default_rng(0).integers(len(data), size=100)]:
        flipped = bytearray(data)
        flipped[at] ^= 1 << at % 8
        for damaged in (data[:at], data + data[: at + 1], flipped):
            with pytest.raises(SnapshotError):
                Equalizer.restore(damaged)


@pytest.mark.parametrize("header", [None, [], {}, {"config": {"constellation": "pam4"}}])
def test_a_header_of_the_wrong_shape_is_refused(header):
    with pytest.raises(SnapshotError, match="damaged"):
        Equalizer.restore(sealed(header, b""))


def test_another_version_is_refused_by_number():
    with pytest.raises(SnapshotError, match="version 99"):
        Equalizer.restore(sealed(*split(halfway("tracking")[0]), version=99))
