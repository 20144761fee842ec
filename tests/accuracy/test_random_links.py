"""Random links on which a model that teaches itself can go astray."""

import pytest
from random_links import judge

LINKS = {
    "nonlinear terms squeeze a blurred output": 89,
    "and a lopsided one": 97,
    "patterns shrink under a shaped prior": 72,
    "squares stand in for conjugate taps": 136,
    "a file of zeros is quieter than the signal": 144,
    "a shaped payload is too": 467,
    "a review falls in a file of zeros": 260,
    "a review's window has a burst of noise": 556,
    "a stale prior outlasts its traffic": 859,
    "impulses spread over many symbols": 494,
    "the clock is guessed from a few noisy labels": 215,
    "more labels are on their way": 896,
    "an impulse looks like a turn of the carrier": 804,
    "a burst of noise leaves a false turn behind": 217,
    "a blind start would forget the rotation after one": 903,
    "a file of zeros shows no clock": 40981,
    "wrong decisions hide impulses": 942,
    "a few labels leave the carrier offset open": 50423,
}


@pytest.mark.parametrize("seed", LINKS.values(), ids=LINKS)
def test_auto_keeps_up_with_every_fixed_kind_and_stays_honest(seed):
    kept_up, honest, *_ = judge(seed, verbose=False)
    assert kept_up
    assert honest
