"""For each form that `auto` can choose, a link that needs it."""

import numpy as np
from links import Link, amplifier, bent, fir, pam, qam, send, shaped

LENGTH = 60_000


def link(points, channel, snr_db, **options):
    return Link(100, lambda seed: send(points, channel, snr_db, seed, length=LENGTH, **options))


def skewed(y):
    """I/Q imbalance, with Q late by part of a sample."""
    return y.real + 1j * (0.8 * fir(y.imag, [1, 0.35]) + 0.25 * y.real)


def detected(field):
    """Dispersion, then a photodiode: the bend spans more symbols than a pattern does."""
    return np.abs(fir(2.5 + field, [0.25j, 0, -0.3j, 0, 1, 0, -0.3j, 0, 0.25j])) ** 2


FORMS = {
    "slicer": link(pam(4), lambda x: fir(x, [1, 0.1]), 30),
    "trellis": link(pam(2), lambda x: fir(shaped(x, 2, 0.35), [0.5, 0, 0.8, 0, 0.5]), 7.5, sps=2),
    "long": link(pam(4), lambda x: fir(x, [0.5, 0, 0, 0, 0, 1]), 17),
    "conjugate": link(qam(16), lambda x: skewed(fir(x, [1, 0.3j])), 17),
    "second-order": link(pam(4), detected, 21),
    "third-order": link(qam(64), lambda x: amplifier(fir(x, [1, 0.3j]), 2.5, 0.07), 23),
    "patterns": link(qam(16), lambda x: fir(amplifier(x, 1.1, 0.25), [1, 0.4j, 0.2]), 19),
    "channel-model": link(pam(4), lambda x: bent(fir(x, [0.3482, 0.8704, 0.3482]), 0.2, -0.1), 24),
    "bend": link(pam(8), lambda x: bent(fir(x, [0.9, 0.35, 0.2]), 0.15, -0.05), 28),
    "long-patterns": link(pam(4), lambda x: fir(x, [1, 0.3]) + 0.2 * x * np.roll(x, 3), 20),
}
