"""What the samples after a few labels can add to them: a surer carrier, and a better model."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import logsumexp

from unsmear._acquire.carrier import NEAR_CARRIER
from unsmear._acquire.lines import strongest
from unsmear._frontend.alignment import STILL, Alignment
from unsmear._kernels.job import FIT, FIT_IN_PLACE, SCORE, TRIAL
from unsmear._kernels.lock import SURE
from unsmear._receiver.plan import Plan
from unsmear._receiver.receiver import Receiver
from unsmear._receiver.structure import Structure
from unsmear._receiver.window import Window

LEAST_AHEAD, MOST_AHEAD = 96, 1024  # symbols
FEW_LABELS = 200
FAINT = 0.35  # cells of noise, from which a loop may slip before it has found the carrier offset
MOST_NOISE = 0.7
PHASES = 8  # at which a symbol's likelihood is taken, within one turn of the constellation's symmetry
OVERSAMPLING = 8
OTHER_BURST = 10.0  # nats: symbols whose carrier suits the labels so badly are not theirs
OFFSET_STEPS = (0, -1, 1, -2, 2, -3, 3)
CLEAR_LINE, LEAST_TURNS = 14.0, 2.0  # over the mean; and over the window


def is_faint(plan: Plan, noise: float) -> bool:
    return plan.parts > 1 and noise > FAINT * plan.cell(plan.constellation.parts)


def _scout(plan: Plan, window: Window, alignment: Alignment, reach: int) -> tuple[float, Receiver]:
    """The noise of a small receiver that has learned the window at just this carrier offset; and it, at the start."""
    receiver = Receiver(plan.plain, Structure("slicer", reach, reach, 0, offset=False))
    receiver.place(alignment._replace(carrier_habit=STILL))
    receiver.replay(FIT_IN_PLACE, window)
    noise = receiver.fitted_noise(window)
    receiver.set_noise(min(noise, MOST_NOISE), window.label_count)
    receiver.place(alignment)
    return noise, receiver


def _reaches(plan: Plan, window: Window) -> tuple[int, ...]:
    """Samples that a scout may read each way. On a clock pattern, more than its own would make it a narrow filter."""
    symbols = (1,) if window.is_mostly_periodic(len(plan.constellation)) else (1, 2, 3)
    return tuple(count * plan.rate - 1 for count in symbols)


def least_receiver(plan: Plan, window: Window, alignment: Alignment) -> Receiver:
    """One that reads each symbol's own samples alone, and stands at the window's end."""
    receiver = _scout(plan, window, alignment, plan.rate - 1)[1]
    receiver.replay(FIT, window)
    return receiver


def evidence_for(plan: Plan, window: Window, alignment: Alignment | None, ahead: int) -> float:
    """Bits, from the labels and from the symbols after them, for weighing rival places and carrier offsets."""
    if alignment is None:
        return -math.inf
    noise, receiver = _scout(plan, window, alignment, min(_reaches(plan, window)[-1], plan.rate + 1))
    if not noise < 1:
        return -math.inf
    receiver.replay(TRIAL, window)
    later = receiver.replay(TRIAL, window.extended(ahead), start=len(window.labels))[0]["evidence"]
    return later - window.label_count * receiver.layout.dims / 2 * math.log2(noise)


def _surest_carrier(receiver: Receiver, noise: float, window: Window, ahead: int) -> tuple[float, float] | None:
    """The carrier offset that makes the labels and the symbols after them likeliest, and its spread.

    The receiver stands at the window's start. None if the later symbols show no sign of a carrier.
    """
    plan, alignment, count = receiver.plan, receiver.alignment(), len(window.labels)
    soft, order = receiver.copy().soft_values(window.extended(ahead)), plan.constellation.symmetry
    noise = min(noise, MOST_NOISE)
    precision, size = (1 - noise) / noise, OVERSAMPLING * order << (count + ahead).bit_length()
    told = np.fft.fft(np.nan_to_num(soft[:count] * plan.values_of(window.labels).conj()), size) * 2 * precision
    harmonics = _phase_harmonic(plan, soft[count:], precision)
    own = np.fft.fft(np.append(np.zeros(count), harmonics), size)
    bins = np.arange(-size // (2 * count), size // (2 * count) + 1)
    turns = np.exp(-2j * np.pi * np.arange(PHASES * order) / (PHASES * order))
    told_fit = (told[bins, None] * turns).real
    fit = (told_fit + (own[bins * order % size, None] * turns**order).real).max(axis=1)
    by_chance = np.sum(np.abs(harmonics) ** 2) / 4  # the log of the mean likelihood of samples with no such pattern
    if not fit.max() > told_fit.max() + by_chance / 2 or told_fit[fit.argmax()].max() < told_fit.max() - OTHER_BURST:
        return None
    return alignment.carrier + float(bins[fit.argmax()]) / size, 1 / (2 * order * ahead)


def with_surer_carrier(
    plan: Plan, known: Receiver | None, window: Window, alignment: Alignment, ahead: int
) -> Alignment:
    """`known` is a model that fits the window, and stands at its start."""
    if known:
        found = _surest_carrier(known, known.noise, window, ahead)
    else:
        scouts = (_scout(plan, window, alignment, reach) for reach in _reaches(plan, window))
        noise, receiver = min(scouts, key=lambda scout: scout[0] * math.exp(scout[1].layout.size / window.label_count))
        found = _surest_carrier(receiver, noise, window, ahead)
    return alignment._replace(carrier=found[0], carrier_spread=found[1]) if found else alignment


def on_likeliest_carrier(guide: Receiver, window: Window, ahead: int) -> Receiver:
    """A twin at the offset, of those that so few labels leave open, under which the symbols after them are likeliest.

    Both stand at the window's end. On a wrong offset a faint signal's loop slips on and on, and is none the wiser.
    """
    count, here = len(window.labels), guide.alignment()
    step = math.sqrt(1.5 * guide.noise / count**3) / math.pi  # Cramér and Rao's bound

    def placed(steps: float) -> Receiver:
        twin = guide.copy()
        twin.place(here._replace(carrier=here.carrier + steps * step, carrier_spread=step / 2))
        return twin

    def evidence(steps: float) -> float:
        return placed(steps).replay(SCORE, window.extended(ahead), start=count)[0]["evidence"] - steps**2 / 2

    return placed(max(OFFSET_STEPS, key=evidence))


def truer_carrier(receiver: Receiver, window: Window, alignment: Alignment) -> float | None:
    """Another carrier offset that a faint window clearly has. Pilots agree with one that slips a turn between them."""
    plan, count, twin = receiver.plan, len(window.labels), receiver.copy()
    if not is_faint(plan, receiver.noise) or count < MOST_AHEAD or receiver.structure.feedback:
        return None
    twin.place(alignment._replace(carrier_habit=STILL))
    noise, order = min(receiver.noise, MOST_NOISE), plan.constellation.symmetry
    turning, strength, _ = strongest(
        _phase_harmonic(plan, twin.soft_values(window), 1 / noise - 1), order * NEAR_CARRIER
    )
    if strength < CLEAR_LINE or abs(turning) * count < LEAST_TURNS:
        return None

    unlabelled = Window.of(window.samples, window.first, window.labels[:0]).extended(count)

    def evidence(offset: float) -> float:
        twin = receiver.copy()
        twin.place(alignment._replace(carrier=alignment.carrier + offset, carrier_spread=1 / (order * count)))
        return twin.replay(SCORE, unlabelled)[0]["evidence"]

    return alignment.carrier + turning / order if evidence(turning / order) > evidence(0) + SURE / 4 else None


def _phase_harmonic(plan: Plan, soft: NDArray[Any], precision: float) -> NDArray[Any]:
    """c, such that a symbol's log likelihood under a turn of φ is about Re(c · exp(−jφ · symmetry))."""
    angles = 2 * math.pi * np.arange(PHASES) / PHASES
    turned = soft[:, None] * np.exp(-1j * angles / plan.constellation.symmetry)
    fits = logsumexp(-precision * np.abs(turned[..., None] - plan.constellation.unit) ** 2, axis=2)
    return np.asarray((fits * np.exp(1j * angles)).sum(axis=1) * 2 / PHASES)
