"""What makes a large checkpoint due."""

import pytest

from unsmear_service import pacing
from unsmear_service.pacing import Pacing

LARGE = 8 * 2**20


def test_an_ordinary_snapshot_is_always_due():
    assert Pacing(200_000).due


@pytest.mark.parametrize("work", [{"frame_bytes": LARGE // 2}, {"cpu_seconds": 0.25}])
def test_work_pays_for_a_large_one(work):
    paced = Pacing(LARGE)
    paced.worked(**work)
    assert not paced.due
    paced.worked(**work)
    assert paced.due
    paced.stored(LARGE)
    assert not paced.due


def test_so_does_time(monkeypatch):
    paced, later = Pacing(LARGE), pacing.time.monotonic() + 32
    monkeypatch.setattr(pacing.time, "monotonic", lambda: later)
    assert paced.due
