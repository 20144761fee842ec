"""Finding a tone in the samples."""

import math

import numpy as np

from unsmear._frontend.alignment import Alignment
from unsmear._frontend.tone import Tone
from unsmear._receiver.plan import Plan
from unsmear._receiver.window import Window

LEAST_SYMBOLS = 256  # that are read, where the samples allow
LINE = 24.0  # times the spectrum's mean around it, which noise reaches once in 1e10 bins
NEIGHBOURS = 24  # bins either way
ZOOM = 16
LASTING = 0.4  # its amplitude in one half of the window, over that in the other


def with_tone(plan: Plan, window: Window, alignment: Alignment, known: Tone | None = None) -> Alignment:
    """With the strongest tone in the window if there is one, or with the phase that a `known` tone has there."""
    count = min(max(len(window.labels), LEAST_SYMBOLS), int((window.samples.stop - alignment.position) / plan.period))
    if count < NEIGHBOURS:
        return alignment._replace(tone=known)
    unmixed = alignment._replace(carrier=0, phase=0, clock=0)
    signal = plan.front_end.run(window.samples, unmixed, count).astype(complex)
    signal, times = signal - signal.mean(), np.arange(len(signal)) / plan.rate
    if known:
        rate, spread = known.rate, known.spread
    else:
        powers, rates = np.abs(np.fft.fft(signal)) ** 2, np.fft.fftfreq(len(signal), 1 / plan.rate)
        # The regression has features of its own for DC and for a sent carrier.
        peak = int((powers * (np.minimum(np.abs(rates), np.abs(rates - alignment.carrier)) > 2 / count)).argmax())
        around = powers.take(peak + np.arange(-NEIGHBOURS, NEIGHBOURS + 1), mode="wrap")
        strength = powers[peak] / (np.median(around) / math.log(2) + 1e-30)
        if strength < LINE or window.period(len(plan.constellation)):
            return alignment._replace(tone=None)
        near = rates[peak] + np.arange(-ZOOM, ZOOM + 1) / (ZOOM * count)
        rate = float(near[np.abs(np.einsum("rt,t", np.exp(-2j * np.pi * near[:, None] * times), signal)).argmax()])
        spread = (1 / ZOOM + strength**-0.5) / count
    halves = np.array([half.sum() for half in np.array_split(signal * np.exp(-2j * np.pi * rate * times), 2)])
    if not known and np.abs(halves).min() < LASTING * np.abs(halves).max():
        return alignment._replace(tone=None)  # as from a clock pattern
    phase = float(np.angle(halves.sum())) / (2 * np.pi)
    return alignment._replace(tone=Tone(rate, spread, phase, alignment.position, plan.period))
