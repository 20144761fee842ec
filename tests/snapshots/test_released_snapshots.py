"""Snapshots written by the first release open, and go on as well as they did there."""

import pytest

import unsmear
from service_support import assert_same
from snapshots.cases import CASES, allowed, fresh_errors, records, stored

RECORDS = records()["cases"]
LAST_SYMBOLS = 2  # by which versions may differ on where the samples end


@pytest.mark.parametrize("name", CASES)
def test_it_goes_on_without_training(name):
    case, then, equalizer = CASES[name], RECORDS[name], unsmear.Equalizer.restore(stored(name))
    assert equalizer.config == case.equalizer().config
    assert equalizer.next_label == then["next_label"]
    stats = equalizer.stats()
    counts = {field: value for field, value in then["stats"].items() if field != "model"}
    assert stats.model_dump(include=set(counts)) == counts
    assert case.form in stats.model

    stored_again = unsmear.Equalizer.restore(equalizer.snapshot())
    result = case.go_on(equalizer)
    assert result.start == then["stats"]["symbols"]
    assert abs(result.start + len(result) - then["end"]) <= LAST_SYMBOLS
    assert [burst.index for burst in result.bursts] == then["bursts"]
    assert case.errors(result) <= allowed(then["errors"])
    assert_same(case.go_on(stored_again), result)


@pytest.mark.parametrize("name", [name for name in CASES if "fresh_errors" in RECORDS[name]])
def test_it_starts_a_new_stream(name):
    assert fresh_errors(CASES[name], stored(name)) <= allowed(RECORDS[name]["fresh_errors"])
