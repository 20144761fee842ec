"""Each way of writing the sent symbols gives the same ones, and the scores are those of a plain count."""

from dataclasses import replace

import numpy as np
import pytest

from unsmear import UNKNOWN, Constellation, InputError, Result, prbs
from unsmear.capture.score import Score
from unsmear.capture.series import Series
from unsmear.capture.training import from_pattern, from_series


def sent_from(values, constellation, form=None):
    return from_series(Series.of("", np.asarray(values)), "the file", constellation, form)


@pytest.mark.parametrize("name", ["pam2", "pam4", "qpsk", "psk8", "qam16", "qam256"])
def test_every_form_gives_the_same_symbols(name):
    constellation = Constellation(name)
    symbols = np.random.default_rng(0).integers(len(constellation), size=4000)
    points = constellation.points[symbols]
    for values in (symbols, symbols + 1.0, points.round(4), points * 31 + 7, constellation.bits[symbols].ravel()):
        assert np.array_equal(sent_from(values, constellation).read(0, 4000), symbols)


def test_points_on_odd_integers_need_not_all_appear():
    assert sent_from([-1 - 1j, 1 + 3j, 1 - 1j], Constellation("qam16")).read(0, 3).tolist() == [5, 11, 9]


def test_values_that_fit_two_forms_are_not_guessed():
    descending, values = Constellation([3, 2, 1, 0]), [0, 1, 2, 3]
    with pytest.raises(InputError, match=r"indices or points: say which"):
        sent_from(values, descending)
    assert sent_from(values, descending, "points").read(0, 4).tolist() == [3, 2, 1, 0]


@pytest.mark.parametrize("values", [np.arange(16), np.linspace(-1, 1, 50), [0, 1, 5, 6]])
def test_values_for_another_constellation_are_refused(values):
    with pytest.raises(InputError, match="not indices, bits or points"):
        sent_from(values, Constellation("pam4"))


def test_unknown_symbols_and_the_ends():
    sent = sent_from([2, np.nan, 3], Constellation("pam4"))
    assert sent.read(-1, 4).tolist() == [UNKNOWN, 2, UNKNOWN, 3, UNKNOWN]


@pytest.mark.parametrize("seed", range(20))
def test_a_looping_pattern_reads_the_same_from_anywhere(seed):
    shift, start, count = map(int, np.random.default_rng(seed).integers([-300, -300, 0], 400))
    pam4 = Constellation("pam4")
    expected = pam4.indices_from_bits(prbs.bits("prbs7", 2 * count, 2 * (shift + start)))
    assert np.array_equal(from_pattern("prbs7", pam4).shifted(shift).read(start, start + count), expected)


def scored(score, symbols, posteriors, size=700):
    for at in range(0, len(symbols), size):
        part = {"symbols": symbols[at : at + size], "posteriors": posteriors[at : at + size]}
        count = len(part["symbols"])
        score.add(Result(at, count, score.constellation, locked=np.arange(at, at + count) >= 150, **part))
    return score.figures()


def test_scores_are_a_plain_count():
    random, pam4 = np.random.default_rng(0), Constellation("pam4")
    sent, posteriors = random.integers(4, size=3000), random.dirichlet(np.ones(4), 3200)
    posteriors[np.arange(3000), sent] += 0.4
    posteriors /= posteriors.sum(axis=1, keepdims=True)
    decided = posteriors.argmax(axis=1)
    figures = scored(Score(sent_from(sent, pam4), 100, pam4), decided, posteriors)
    gray = ["00", "01", "11", "10"]
    wrong_bits = sum(gray[sent[k]][b] != gray[decided[k]][b] for k in range(100, 3000) for b in (0, 1))
    assert (figures["scored"], figures["scored_unlocked"], figures["scored_repeats"]) == (2900, 50, 0)
    assert figures["ser"] == np.mean(decided[100:3000] != sent[100:]) > 0.05
    assert figures["ber"] == wrong_bits / 5800
    assert figures["information_rate"] == pytest.approx(2 + np.log2(posteriors[range(100, 3000), sent[100:]]).mean())


def test_a_blind_run_is_scored_up_to_rotation_and_delay():
    qam16, symbols = Constellation("qam16"), np.random.default_rng(0).integers(16, size=2000)
    decided = qam16.nearest(qam16.points[symbols[3:]] * 1j)
    figures = scored(Score(sent_from(symbols, qam16), 0, qam16), decided, np.eye(16)[decided], size=50)
    assert (figures["shift"], figures["rotation_degrees"], figures["scored"]) == (3, 90, 1997)
    assert figures["errors"] <= 150  # those before lock were counted as they came


def test_repeats_of_the_trained_symbols_are_noticed():
    pam2 = Constellation("pam2")
    sent = replace(sent_from(np.random.default_rng(0).integers(2, size=4000), pam2), loops=True)
    decided = sent.read(0, 41_000)
    figures = scored(Score(sent, 1000, pam2), decided, np.eye(2)[decided])
    assert figures["scored_repeats"] == pytest.approx(10_000, rel=0.1)
