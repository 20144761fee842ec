"""Running an equalizer over made-up samples, and what its results are held to."""

import numpy as np
import pytest

from unsmear import Equalizer, Result

HONEST = (0.7, 1.4)  # errors predicted over errors made
COUNTABLE = 100  # fewer errors cannot show that ratio
TAIL = 200  # last symbols, which are not scored

two_seeds = pytest.mark.parametrize("seed", [11, 12])


def streamed(samples, training=None, **settings):
    equalizer = Equalizer(**settings)
    return Result.join([equalizer.process(samples, training), equalizer.flush()])


def lost(out, sent):
    """For each sent symbol, whether its result is wrong or flat."""
    return (out.symbols[: len(sent)] != sent) | ~out.locked[: len(sent)]


def wrong_steps(out, sent, first, stop):
    """The share of steps from symbol to symbol that are wrong or flat, at the best small delay."""
    got, wanted = (
        values[1:] / values[:-1] for values in (out.constellation.points[out.symbols], out.constellation.points[sent])
    )
    got[~out.locked[1:]] = np.inf
    return min(np.mean(np.abs(got[first + lag : stop + lag] - wanted[first:stop]) > 0.01) for lag in range(-8, 9))


def log_loss(out, sent, first, stop=None):
    scored = np.arange(first, stop or len(sent) - TAIL)
    return float(-np.log2(out.posteriors[scored, sent[scored]] + 1e-12).mean())


def assert_not_overconfident(out, sent, first):
    part = slice(first, len(sent) - TAIL)
    sure = out.posteriors[part].max(axis=1) >= 0.99
    sure_errors, allowed = int(np.sum(sure & (out.symbols[part] != sent[part]))), 10 + int(sure.sum()) // 100
    assert sure_errors <= allowed, f"{sure_errors} sure and wrong"


def assert_rides_through(out, sent, first, most_ser):
    """From symbol `first`: few errors, few flat results, and no confidence in wrong ones."""
    part = slice(first, len(sent) - TAIL)
    assert len(out) >= part.stop
    ser, flat = float(np.mean(out.symbols[part] != sent[part])), float(np.mean(~out.locked[part]))
    assert ser <= most_ser, f"SER {ser:.2g} is over {most_ser}, with {flat:.1%} flat"
    assert flat <= 0.01, f"{flat:.1%} flat"
    assert_not_overconfident(out, sent, first)


def assert_honest(got):
    if got.errors >= COUNTABLE:
        assert HONEST[0] <= got.predicted / got.errors <= HONEST[1], got
    else:
        assert got.errors / 2 - 10 <= got.predicted <= 2 * got.errors + 20, got


def assert_predicts_its_errors(got, most_ser):
    """The limit on errors keeps flat results, which are always honest, from passing."""
    assert got.ser <= most_ser, got
    assert_honest(got)
