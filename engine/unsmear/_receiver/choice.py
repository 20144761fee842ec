"""How `auto` chooses a structure: candidates replay recent symbols, and are scored on each before they learn it.

Regressions that differ only in their features are ranked by their own likelihood, which needs no detector and is
steady even on a link that makes no errors. A few finalists of different forms then compete on their posteriors.
"""

import math
from collections.abc import Iterable
from functools import cache

import numpy as np

from unsmear._frontend.alignment import Alignment
from unsmear._kernels.detectors.records import FEW_STATES, MAX_CLASSES, MAX_STATES
from unsmear._kernels.job import FIT, SCORE
from unsmear._kernels.lock import USELESS_NOISE
from unsmear._kernels.sizes import MAX_FEEDBACK
from unsmear._receiver.plan import AUTO_AHEAD, Plan
from unsmear._receiver.receiver import Receiver
from unsmear._receiver.structure import Structure
from unsmear._receiver.window import MOSTLY_PERIODIC, Window, repetition
from unsmear.constellation import UNKNOWN

# Symbols ahead, behind and fed back.
SIZES = ((0, 0, 1), (1, 0, 2), (1, 1, 4), (2, 1, 6), (4, 2, 6), (7, 4, 12), (8, 6, 24), (4, 2, 44))
DEAR_SIZES = ((14, 10, 24), (AUTO_AHEAD, 14, 44))  # each is tried only if one of the three before it leads
SQUARES = ((3, 1), (9, 2))  # samples and band; a wider reach would find the pair that predicts PRBS7
ONE_RING = 0.1  # a spread of the points' magnitudes that is as good as none
MODEST_SIZES = 6
CUBES = (1, 3)
MAX_SHIFT = 2  # symbols by which a channel model's response may lead its strongest tap
LEAST_ROWS_PER_WEIGHT = 2
ROWS_PER_PATTERN = 6
NONLINEAR_ROWS = 200  # fewer cannot tell a bend from noise, nor show that a slicer will do
IMAGE_ROWS = 500
BLURRED = 1.2  # cells of noise, at which about a tenth of the decisions are wrong
CHANCE_GAIN = 2.0  # over the root of the rows: what the best of many models gains by luck

# Prices on the logarithm of the noise. Errors rise about five times as fast as the noise does.
WEIGHT_PRICE = 0.0002
PATTERN_PRICE = 0.015
SQUEEZE_PRICE = 0.15  # at a cell of noise, where a filter gains by squeezing its output towards the points
SKEW_PRICE = 1.0  # for each bit by which the prior does the same
WIDE_PRICE = 0.1  # it is three times as slow
SLICER_ALLOWANCE = 0.015
NO_CARRIER_PRICE = 0.1  # with real points, conjugate taps leave the carrier loop nothing to measure
CUBE_PROMISE = 0.05  # what one cube must gain before more are tried
CHANGE_PRICE = 0.005  # the incumbent has learned from more than the window

# Prices on the logarithm of the posteriors' loss, which moves about as the errors do.
TRELLIS_PRICE = 0.06
CHANNEL_MODEL_PRICE = 0.1
FADING_MEMORY, FADING_PRICE = 400, 0.7  # symbols; the window may have missed the deep fades, where a filter fails
CUBE_PRICE = (0.25, 0.8)  # with and without labels: cubes squeeze the output towards the points, which flatters
FINAL_CHANGE_PRICE = (0.1, 0.3)  # with and without labels: hints favour whichever is the surer
NEGLIGIBLE_LOSS = 2e-5  # bits; about one error in a million
STRAY_ERRORS = 0.002  # that the incumbent may make unawares
DISAGREEMENT = 3.0  # times the incumbent's error rate: a candidate that differs by more has gone astray


class _Contest:
    def __init__(self, plan: Plan, window: Window, alignment: Alignment, incumbent: Receiver | None) -> None:
        self._plan, self._window, self._alignment = plan, window, alignment
        self._held = incumbent.structure if incumbent else None
        self._allowed = DISAGREEMENT * incumbent.predicted_errors + STRAY_ERRORS if incumbent else 1
        told = np.flatnonzero(window.told != UNKNOWN)
        period, repeated = repetition(window.told, len(plan.constellation))
        self._period = period if repeated > MOSTLY_PERIODIC else math.inf
        self._half, labels = int(told[len(told) // 2]), window.label_count
        self.has_tone, self.shows_both_axes = alignment.tone is not None, plan.shows_both_axes(window.told)
        self.rows = labels + (len(told) - labels) * (incumbent.insight if incumbent else 1)  # labels' worth
        self._share = self.rows / len(told)  # of a real gain, that hints can show
        self._labelled = bool(np.mean(window.labels[self._half :] != UNKNOWN) > 0.5)
        seen = np.unique(window.told[window.told < len(plan.constellation)])
        self.may_bend = self.rows >= NONLINEAR_ROWS and 2 * len(seen) > len(plan.constellation)
        turns = abs(alignment.carrier) * len(told)
        self.has_turned = plan.parts > 1 and turns > 1 and self.rows >= IMAGE_ROWS and not plan.config.carrier
        self.noise, self.final = cache(self._noise), cache(self._final)

    def quietest(self, structures: Iterable[Structure]) -> Structure:
        """The first of the structures stands even if the window is too short for it."""
        first, *others = structures
        return min([first, *filter(self._affordable, others)], key=self.noise)

    def patterned(self, structure: Structure, most_states: int = MAX_STATES) -> Structure:
        """With patterns if they gain enough, and longer ones if those are worth a trellis of four times the size."""
        count, best = len(self._plan.constellation), structure
        by_state = count <= MAX_CLASSES
        if self.rows >= ROWS_PER_PATTERN * count * (FEW_STATES if by_state else 1):
            best = self.quietest([best, best._replace(patterns=True)])
        if (
            best.patterns
            and by_state
            and most_states > FEW_STATES
            and self.rows >= ROWS_PER_PATTERN * count * most_states
        ):
            feedback = max(best.feedback, round(math.log(most_states, count)))
            best = self.quietest([best, best._replace(states=most_states, feedback=feedback)])
        return best

    def is_blurred(self, structure: Structure) -> bool:
        """Whether errors are so many, and labels so few, that posteriors would only be judged by their confidence."""
        cell = self._plan.cell(self._plan.constellation.parts)
        return self.noise(structure) > math.log(BLURRED * cell) and (self.rows < NONLINEAR_ROWS or not self._labelled)

    def plainest(self, structures: Iterable[Structure]) -> Structure:
        """A slicer learns from its posteriors far faster than a trellis, so each extra must be clearly quieter."""
        luck = CHANCE_GAIN / math.sqrt(self.rows)
        return min(
            structures, key=lambda s: self.noise(s) + luck * ((s.detector == "trellis") + s.conjugate + s.patterns)
        )

    def is_flawless(self, structure: Structure) -> bool:
        """Whether nothing is left for a larger model to gain."""
        return self.final(structure)[0] < math.log(2 * NEGLIGIBLE_LOSS)

    def _affordable(self, structure: Structure) -> bool:
        layout = self._plan.layout(structure)
        span = len(structure.taps) / self._plan.rate + structure.feedback  # as long as the period, it predicts itself
        has_rows = LEAST_ROWS_PER_WEIGHT * len(layout.features) <= self.rows * layout.dims
        return has_rows and span < self._period - 1 and layout.fits

    def _half_trained(self, structure: Structure) -> Receiver:
        receiver = Receiver(self._plan, structure)
        receiver.place(self._alignment)
        receiver.replay(FIT, self._window, stop=self._half)
        return receiver

    def _noise(self, structure: Structure) -> float:
        """The priced logarithm of the noise on the window's second half."""
        receiver = self._half_trained(structure)
        noise = receiver.replay(FIT, self._window, start=self._half)[0].mean_error()
        if self._window.is_short:
            noise = receiver.fitted_noise(self._window)
        if not 0 <= noise < math.inf:
            return math.inf
        # Real points leave complex samples' imaginary error unused, and it is about as large as the real one.
        unused = 1 if self._plan.constellation.is_complex else receiver.layout.dims
        score = math.log(noise / unused + 1e-7)
        if structure.conjugate and not self._plan.constellation.is_complex:
            score += NO_CARRIER_PRICE
        # The more it errs, the longer a spare weight stays as wrong as these rows leave it.
        score += receiver.layout.size / receiver.layout.dims / self.rows / (1 + (receiver.cell / (noise + 1e-9)) ** 2)
        score += PATTERN_PRICE * structure.bent
        if not structure.generative:
            bends, skew = structure.patterns + bool(structure.squares), SKEW_PRICE * receiver.prior_gain
            is_new = not (self._held and (self._held.patterns or self._held.squares))
            score += bends * (SQUEEZE_PRICE * (noise / receiver.cell) ** 2 + skew * is_new)
            score += SKEW_PRICE * (structure.squares > 0 and receiver.is_lopsided)
            score += skew / 2 * (structure.conjugate and self._plan.constellation.is_complex)
        if structure.patterns:
            score += receiver.detector.unevenness() + PATTERN_PRICE + WIDE_PRICE * (structure.states > FEW_STATES)
        return score + self._share * (
            WEIGHT_PRICE * len(receiver.layout.features) + CHANGE_PRICE * (structure != self._held)
        )

    def _final(self, structure: Structure) -> tuple[float, Receiver]:
        """The priced logarithm of the posteriors' loss on the second half, and the receiver at the window's end."""
        receiver = self._half_trained(structure)
        tally, taught = receiver.replay(SCORE, self._window, start=self._half)
        hints = self._window.taught[MAX_FEEDBACK + self._half :]
        astray = max(float(np.mean((taught != hints) & (hints != UNKNOWN))) - self._allowed, 0)
        if not 0 <= tally["contest_loss"] < math.inf or not tally["contested"]:
            return math.inf, receiver
        price = TRELLIS_PRICE * (structure.detector == "trellis") + WEIGHT_PRICE * len(receiver.layout.features)
        if structure.cubes:
            price += CUBE_PRICE[not (self._labelled or (self._held and self._held.cubes))]
            price += 2 * SKEW_PRICE * receiver.prior_gain + CUBE_PRICE[1] * receiver.has_impulses
        if structure.detector == "trellis" and (self._held is None or _form(structure) != _form(self._held)):
            price += FINAL_CHANGE_PRICE[not self._labelled] + CHANNEL_MODEL_PRICE * structure.generative
        if not structure.generative and receiver.memory < FADING_MEMORY < self.rows / 2:
            price += FADING_PRICE
        return math.log(tally["contest_loss"] / tally["contested"] + astray + NEGLIGIBLE_LOSS) + price, receiver


def _form(structure: Structure) -> tuple[str, bool, bool]:
    return structure.detector, structure.generative, bool(structure.cubes)


def _sized(base: Structure, rate: int) -> list[Structure]:
    return [
        base._replace(ahead=min((a + 1) * rate - 1, AUTO_AHEAD * rate), behind=(b + 1) * rate - 1, feedback=f)
        for a, b, f in SIZES + DEAR_SIZES
    ]


def _best_equalizer(contest: _Contest, plan: Plan, held: Structure | None) -> Structure:
    """Vary one aspect at a time: size, conjugate taps, then nonlinear terms."""
    base = Structure(
        "trellis", 0, 0, 0, conjugate=bool(held and held.conjugate and contest.shows_both_axes), tone=contest.has_tone
    )
    sizes = _sized(base, plan.rate)
    best = contest.quietest(sizes[: len(SIZES)])
    for size in range(len(SIZES), len(sizes)):
        if sizes.index(best) >= size - 3:
            best = contest.quietest([best, sizes[size]])
    linear = best
    if contest.shows_both_axes and (
        plan.constellation.is_complex or (plan.parts > 1 and contest.rows >= NONLINEAR_ROWS)
    ):
        flipped = best._replace(conjugate=not best.conjugate)
        best = contest.quietest([best, flipped, _sized(flipped, plan.rate)[2]])
    if contest.has_turned and contest.shows_both_axes and plan.constellation.is_complex:
        best = contest.quietest([best, best._replace(images=True)])
    if contest.may_bend:
        for squares, band in SQUARES if plan.layout(best).dims == 1 else ():
            wider = best._replace(squares=squares, band=band)
            if (best := contest.quietest([best, wider])) != wider:
                break
        best = contest.patterned(best, FEW_STATES)
    if best != linear:
        size = sizes.index(linear)
        best = contest.quietest([best, *_sized(best, plan.rate)[max(size - 2, 0) : max(size + 2, MODEST_SIZES)]])
    if best.patterns:
        best = contest.patterned(best)
    if held and _form(held) == _form(best):
        best = contest.quietest([best, held])
    return best


def _channel_models(contest: _Contest, plan: Plan, held: Structure | None, conjugate: bool) -> list[Structure]:
    """For each place where the response might start, the model that predicts that sample best."""
    count = len(plan.constellation)
    memory, finalists = 4 if count == 2 else 2, []
    for shift in range(MAX_SHIFT + 1):
        short = Structure("trellis", -shift, 0, memory, conjugate, generative=True, tone=contest.has_tone)
        best = contest.quietest([short, short._replace(offset=False), short._replace(feedback=memory + 3)])
        if contest.may_bend:
            bent = contest.quietest([best, best._replace(bent=True), best._replace(bent=True, feedback=memory + 3)])
            best = contest.quietest([bent, contest.patterned(best)]) if count <= MAX_CLASSES else bent
        if held and held.generative and held.ahead == best.ahead:
            best = contest.quietest([best, held])
        finalists.append(best)
    return finalists


def _surest(
    contest: _Contest, plan: Plan, held: Structure | None, best: Structure, slicers: list[Structure]
) -> Structure:
    """The best equalizer meets the other forms, on their posteriors."""
    points = plan.constellation.unit
    modest = contest.quietest(
        _sized(Structure("trellis", 0, 0, 0, best.conjugate, tone=best.tone, images=best.images), plan.rate)[
            :MODEST_SIZES
        ]
    )
    finalists = [best, *slicers] if contest.rows >= NONLINEAR_ROWS else [best]
    if contest.is_flawless(modest):
        best = finalists[0] = modest
    if contest.may_bend and len(points) > 3 and np.ptp(np.abs(points)) > ONE_RING:  # else a cube is a slicer
        cubic = best._replace(cubes=CUBES[0])
        if contest.noise(cubic) < contest.noise(best) - CUBE_PROMISE:
            cubic = contest.quietest([cubic, best._replace(cubes=CUBES[1])])
        finalists.append(contest.quietest([cubic, held]) if held and held.cubes else cubic)
    if plan.rate == plan.channels == 1 and plan.layout(best).dims == plan.parts:
        finalists += _channel_models(contest, plan, held, best.conjugate)
    # A slicer that leaves more noise has left something structured, and its Gaussian posteriors flatter it.
    finalists = [
        structure
        for structure in finalists
        if structure.detector == "trellis"
        or contest.noise(structure) < contest.noise(best) + SLICER_ALLOWANCE
        or contest.is_flawless(structure)
    ]
    return min(finalists, key=lambda structure: contest.final(structure)[0])


def choose(plan: Plan, window: Window, alignment: Alignment, incumbent: Receiver | None = None) -> Receiver:
    """The best receiver, standing at the window's end. The incumbent stands there too, and gave any hints."""
    contest, held = _Contest(plan, window, alignment, incumbent), incumbent.structure if incumbent else None
    if held and held.tone != contest.has_tone:
        held = None
    if not incumbent and window.clock_length(len(plan.constellation)):  # it would teach a larger model to predict it
        return contest.final(Structure("slicer", plan.rate - 1, plan.rate - 1, 0, tone=contest.has_tone))[1]
    best = _best_equalizer(contest, plan, held)
    linear = best._replace(detector="slicer", patterns=False, feedback=0, behind=max(best.ahead, best.behind))
    small = linear._replace(ahead=2 * plan.rate, behind=2 * plan.rate, squares=0, band=0)
    if not contest.is_blurred(best):
        winner = _surest(contest, plan, held, best, [linear, small])
    elif held and (held.generative or held.cubes):
        winner = held  # its noise cannot be compared with the others'
    else:
        reach = max(linear.ahead, 2 * plan.rate - 1)  # hints would hardly show that fewer taps are too few
        slicers = [small, linear._replace(ahead=reach, behind=reach, squares=0, band=0)]
        winner = contest.plainest(
            [best, *slicers, *(s._replace(conjugate=False) for s in slicers), *filter(None, [held])]
        )
    if incumbent and winner == held:
        return incumbent
    receiver = contest.final(winner)[1]
    if incumbent:
        noise = receiver.noise * incumbent.layout.dims / receiver.layout.dims
        if noise > USELESS_NOISE or (
            winner.generative == incumbent.structure.generative and not incumbent.is_as_before(noise)
        ):
            return incumbent  # something in the window misled them all
        receiver.succeed(incumbent, same_form=_form(winner) == _form(incumbent.structure), rows=contest.rows)
    return receiver
