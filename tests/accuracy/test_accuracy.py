"""`auto` with its defaults, held to limits on errors, log loss and honesty.

Each limit is at least 14% above the worst of six or more seeds, and more where errors are few.
"""

import pytest
from accuracy_table import score
from links import SIMULATED

from accuracy.forms import FORMS
from accuracy.judging import assert_honest

# SER, and log loss in bits.
LINK_LIMITS = {
    "pam4-mild": (0.0045, 0.019),
    "pam4-backplane": (0.0004, 0.0015),
    "pam4-bent": (0.0075, 0.027),
    "imdd-lcd": (0.00095, 0.004),
    "imdd-ssmf": (0.0032, 0.013),
    "pam4-flips": (0.0002, 0.001),
    "bpsk-proakis-c": (0.0027, 0.0095),
    "qpsk-proakis-b": (0.0013, 0.0055),
    "qpsk-short-preamble": (0.01, 0.044),
    "qpsk-fading": (0.0006, 0.0026),
    "qam16-amplifier": (0.0011, 0.0045),
    "qam16-carrier-offset": (0.0006, 0.0025),
    "qam64-echoes": (0.002, 0.0085),
}
# Without its form, each of these links is over both limits.
FORM_LIMITS = {
    "trellis": (0.018, 0.07),
    "long": (0.009, 0.04),
    "conjugate": (0.006, 0.024),
    "second-order": (0.0045, 0.019),
    "third-order": (0.0095, 0.039),
    "patterns": (0.0135, 0.052),
    "channel-model": (0.01, 0.032),
    "bend": (0.0115, 0.039),
    "long-patterns": (0.0005, 0.002),
}


def check(got, most_ser, most_log_loss):
    assert got.ser <= most_ser, got
    assert got.log_loss <= most_log_loss, got
    assert_honest(got)


@pytest.mark.parametrize("name", SIMULATED)
def test_acceptance_link(name):
    check(score(SIMULATED[name]()), *LINK_LIMITS[name])


@pytest.mark.parametrize("form", FORM_LIMITS)
def test_link_that_needs_a_form(form):
    check(score(FORMS[form]()), *FORM_LIMITS[form])


def test_an_open_eye_gets_the_plain_slicer():
    """A trellis would make no more errors here, but it is several times slower."""
    got = score(FORMS["slicer"]())
    check(got, 0, 1e-4)
    assert got.model.startswith("auto: rls"), got
