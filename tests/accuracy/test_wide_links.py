"""`auto` with its defaults, near the log loss of a receiver that is told everything."""

import pytest
from accuracy_table import score
from wide_links import WIDE


@pytest.mark.parametrize("name", WIDE)
def test_wide_link(name):
    link, target = WIDE[name]
    got = score(link())
    assert got.log_loss <= target, got
    assert 0.75 * got.errors - 20 <= got.predicted <= 1.33 * got.errors + 20, got
