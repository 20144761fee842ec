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


def test_a_carrier_that_slips_a_turn_between_pilots_is_found_out():
    link = WIDE["qpsk-1db"].link.draw(42).first(30_000)
    out = link.equalizer().process(link.samples, link.labels)
    assert (out.symbols[6000:29_000] != link.symbols[6000:29_000]).mean() < 0.27
