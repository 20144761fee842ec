"""A damaged or unwritable cache costs a compile, and nothing else."""

import os
import subprocess
import sys

import pytest

KERNEL = """
from unsmear._kernels.vector.jit import entry

@entry
def scaled(x):
    return x * 1234567

print(scaled(2), "loaded" if scaled.stats.cache_hits else "compiled")
"""


def flip_the_factor(data: bytes) -> bytes:
    assert (1234567).to_bytes(4, "little") in data
    return data.replace((1234567).to_bytes(4, "little"), (1234566).to_bytes(4, "little"))


@pytest.fixture
def run(tmp_path):
    (tmp_path / "kernel.py").write_text(KERNEL)
    environment = {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    return lambda: subprocess.check_output([sys.executable, tmp_path / "kernel.py"], env=environment, text=True).strip()


def test_damaged_files_are_replaced(run, tmp_path):
    assert run() == "2469134 compiled"
    for kind, damage in (("nbi", lambda _: b""), ("nbc", lambda data: data[:99]), ("nbc", flip_the_factor)):
        (path,) = tmp_path.rglob(f"*.{kind}")
        path.write_bytes(damage(path.read_bytes()))
        assert run() == "2469134 compiled"
    assert run() == "2469134 loaded"


def test_files_that_cannot_be_replaced(run, tmp_path):
    run()
    (path,) = tmp_path.rglob("*.nbi")
    path.unlink()
    path.mkdir()
    assert run() == "2469134 compiled"


def test_a_folder_that_cannot_be_made(run, tmp_path):
    (tmp_path / "cache").touch()
    assert run() == "2469134 compiled"
    assert not list(tmp_path.rglob("*.nbc"))
