"""The stream's rules with several channels and streams."""

import numpy as np
import pytest

from engine.harness import every_kind
from unsmear import UNKNOWN, Equalizer, InputError, Result, SnapshotError, simulate
from unsmear._snapshot.container import seal, unseal
from unsmear.result import OUTPUTS

MIXED = [[[1, 0.2], [0.6j, 0.1]], [[0.6j, 0], [1, -0.2j]]]
CROSSTALK = [[[1, 0.3], [0.25, -0.1]], [[0.25, -0.1], [1, 0.3]]]


def dual(count=4000, seed=1, **changes):
    settings = {"samples_per_symbol": 2, "carrier_offset": 2e-3, "snr_db": 16, "delay": 3.3} | changes
    return simulate.several("qpsk", count, taps=MIXED, seed=seed, **settings)


def equalizer(link, **settings):
    sizes = {"channels": link.samples.shape[1], "streams": link.symbols.reshape(len(link.symbols), -1).shape[1]}
    return Equalizer(constellation=link.constellation, samples_per_symbol=link.samples_per_symbol, **sizes | settings)


def whole(link, training, **settings):
    eq = equalizer(link, **settings)
    return Result.join([eq.process(link.samples, training), eq.flush()])


def assert_same(one, other):
    assert (one.start, len(one), one.bursts) == (other.start, len(other), other.bursts)
    for output in OUTPUTS:
        assert np.array_equal(getattr(one, output), getattr(other, output)), output


@every_kind
@pytest.mark.parametrize("is_real", [False, True])
def test_every_kind_parts_two_streams(model, is_real):
    link = simulate.several("pam4", 4000, taps=CROSSTALK, snr_db=28) if is_real else dual()
    out = whole(link, link.symbols[:1500], model=model)
    assert out.posteriors.shape == (len(out), 2, 4)
    assert out.llrs.shape == (len(out), 2, 2)
    assert out.symbols.shape == out.equalized.shape == out.locked.shape == out.resolved.shape == (len(out), 2)
    assert np.mean(out.symbols[1500:3900] != link.symbols[1500:3900]) < 0.002
    assert np.array_equal(out.stream(1).posteriors, out.posteriors[:, 1])


def scenes():
    link = dual(6000)
    one_unlabelled, gapped = link.symbols[:1000].copy(), link.samples.copy()
    one_unlabelled[:, 1], gapped[5000:6200], gapped[8000:8100, 0] = UNKNOWN, 0, np.nan
    skews = [{}, {"delay": 90.5, "carrier_offset": -3e-3}, {"delay": 41}]
    array = simulate.several("qam16", 4000, taps=[[1], [0.8j], [-1]], channels=skews, samples_per_symbol=2, snr_db=15)
    tuned = dual(3000, samples_per_symbol=16, carrier=0.2, passband=True, snr_db=10)
    spread = dual(3000, dispersion=60)
    return {
        "labelled": (link, link.samples, link.symbols[:1000], {}),
        "blind": (link, link.samples, None, {}),
        "one stream blind": (link, link.samples, one_unlabelled, {}),
        "gaps": (link, gapped, link.symbols[:1000], {}),
        "skewed array": (array, array.samples, array.symbols[:600], {}),
        "passband": (tuned, tuned.samples, tuned.symbols[:800], {"carrier": "auto"}),
        "dispersed": (spread, spread.samples, spread.symbols[:800], {"dispersion": 60, "latency": 256}),
    }


@pytest.mark.parametrize("name", scenes())
def test_any_chunks_and_restores_give_the_same_bits(name):
    link, samples, training, settings = scenes()[name]
    eq, random = equalizer(link, **settings), np.random.default_rng(5)
    expected = Result.join([eq.process(samples, training), eq.flush()])
    assert expected.locked[-300:-100].all()
    eq = equalizer(link, **settings)
    results = [eq.process([], training)]
    for piece in np.split(samples, np.sort(random.integers(len(samples), size=40))):
        results.append(eq.process(piece))
        eq = Equalizer.restore(eq.snapshot()) if random.random() < 0.5 else eq
    assert_same(Result.join([*results, eq.flush()]), expected)


def test_a_result_does_not_depend_on_any_streams_label_at_or_after_it():
    link = dual()
    changed = link.symbols[:2000].copy()
    changed[1500:] = (changed[1500:] + 1) % 4
    one, other = whole(link, link.symbols[:2000]), whole(link, changed)
    assert np.array_equal(one.posteriors[:1501], other.posteriors[:1501])


def test_results_are_prompt_once_all_streams_are_locked():
    link, given = dual(delay=0), 0
    eq = equalizer(link)
    eq.process([], link.symbols[:1000])
    for at in range(0, len(link.samples), 100):
        given += len(eq.process(link.samples[at : at + 100]))
        assert at < 3000 or (at + 100) / 2 - given <= eq.config.latency


def test_a_label_refused_for_one_stream_is_queued_for_none():
    link = dual()
    eq, labels = equalizer(link), np.full((100, 2), UNKNOWN)
    labels[:, 1] = link.symbols[:100, 1]
    eq.process([], labels)
    before = eq.snapshot()
    with pytest.raises(InputError, match="contradicts"):
        eq.process(link.samples, (link.symbols[:100] + np.arange(2)) % 4)
    assert eq.snapshot() == before


@pytest.mark.parametrize(
    ("samples", "training", "words"),
    [
        (np.zeros(10), None, r"samples must have shape \(n, 2\) for 2 channels, not \(10,\)"),
        (np.zeros((2, 10)), None, r"not \(2, 10\); transpose it"),
        (np.zeros((10, 2, 1)), None, r"shape \(n, 2\)"),
        (np.zeros((10, 2)), np.zeros(10, int), r"training must have shape \(n, 2\) for 2 streams"),
    ],
)
def test_a_wrong_shape_is_refused_with_the_right_one(samples, training, words):
    with pytest.raises(InputError, match=words):
        Equalizer(constellation="qpsk", channels=2, streams=2).process(samples, training)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"channels": 17}, "16"),
        ({"channels": 8, "streams": 5}, "4"),
        ({"streams": 2}, "2 streams need as many channels"),
        ({"channels": 2, "streams": 2, "frame": {"preamble": [0, 1, 3] * 9}}, "cannot tell them apart"),
        ({"channels": 16, "model": {"kind": "rls", "taps": 40}}, "about 640 terms"),
    ],
)
def test_sizes_past_the_limits_are_refused(settings, words):
    with pytest.raises(ValueError, match=words):
        Equalizer(constellation="qpsk", **settings)


def test_statistics_are_given_for_each_stream():
    link = simulate.several("pam4", 6000, taps=[[1, 0], [0, 0.5]], snr_db=26)
    eq = equalizer(link)
    eq.process(link.samples, link.symbols[:1000])
    stats = eq.stats()
    assert [each.snr_db for each in stats.streams] == pytest.approx([28, 22], abs=0.6)
    assert (stats.snr_db, stats.trained, stats.locked) == (stats.streams[1].snr_db, 2000, True)
    assert [each.taps.shape[1] for each in eq.filters] == [2, 2]


def test_a_stream_that_is_not_sent_leaves_the_other_whole():
    link = simulate.several("qpsk", 4000, taps=[[1, 0], [0.5j, 0]], snr_db=15)
    eq = equalizer(link)
    out = Result.join([eq.process(link.samples, link.symbols[:1000]), eq.flush()])
    assert np.array_equal(out.symbols[1000:4000, 0], link.symbols[1000:, 0])
    assert not out.locked[:, 1].any()
    assert eq.stats().status.endswith("(stream 1)")


def test_a_snapshot_with_damaged_held_results_is_refused():
    link, _, training, _ = scenes()["one stream blind"]
    eq = equalizer(link)
    eq.process(link.samples[:1800], training)
    opened = unseal(eq.snapshot(), 2)
    assert b'"held":[{"count":' in opened.header
    for old, new in ((b'"held":[{"count":', b'"held":[{"count":1'), (b'"streams":2', b'"streams":1')):
        with pytest.raises(SnapshotError, match="damaged"):
            Equalizer.restore(seal(2, opened.header.replace(old, new), [np.frombuffer(opened.body, np.uint8)]))
