"""A receiver: a front end, a regression and a detector, with the arrays that hold their state."""

import math
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unsmear._frontend.alignment import Alignment
from unsmear._frontend.samples import Samples
from unsmear._kernels import lock, named, step
from unsmear._kernels.detectors.kinds import DETECTORS, Detector
from unsmear._kernels.job import FORM_CHANGED, SHARPNESS, SOFT, TABLE, TRIAL, Job, Outputs, Purpose
from unsmear._kernels.learning import LEAST_INSIGHT
from unsmear._kernels.loops import MAX_CARRIER, MAX_CLOCK_ERROR
from unsmear._kernels.newton import new_newton
from unsmear._kernels.noise import LEAST_NOISE
from unsmear._kernels.records import MARK_EVERY, MARKS, SHAPE, STATE, ReceiverData
from unsmear._kernels.scratch import scratch
from unsmear._kernels.sizes import BLOCK, MAX_FEEDBACK, Labels, aligned_zeros, new_record, padded
from unsmear._kernels.vector.handle import HANDLE_WORDS
from unsmear._kernels.vector.jit import Record
from unsmear._kernels.vector.simd import LANES
from unsmear._receiver import stored
from unsmear._receiver.alphabet import alphabet_of
from unsmear._receiver.plan import Plan
from unsmear._receiver.structure import Structure
from unsmear._receiver.tally import Tally
from unsmear._receiver.window import Window
from unsmear.config import Lms, Rls
from unsmear.constellation import UNKNOWN

LABEL_PADDING = 2 * BLOCK
NO_LIMIT = 2**62
LMS_MISADJUSTMENT = 0.01  # what the default step adds to the noise
LMS_BLOCK_STEP = 0.35  # step × symbols between updates: below this, blocks learn as single symbols would
LEAST_FIT_ROWS = 1.5  # for each weight
RECALLED_MEMORY = 2048.0  # symbols: the channel may have moved a little in between
CHANGED_ROWS = 4  # for each weight, if it has moved a lot
LOPSIDED = 0.25  # the symbols' mean, at unit power
SAME_TIME, SAME_CARRIER = 0.2, 5e-4  # symbols, and cycles a symbol
LOSS_SYMBOLS = 320  # that a loss of lock takes to show, at most
SAME_NOISE = 3.0  # standard errors
LEARNED_CALIBRATION = ("log_sharpness", "best_log_sharpness", "information")

_PADDING = np.full(LABEL_PADDING, UNKNOWN, np.uint16)
_NO_OUTPUTS = Outputs(np.empty(0, np.uint16), np.empty((0, 0), np.float32))


def with_padding(labels: Labels) -> Labels:
    return np.concatenate([labels, _PADDING])


class Receiver:
    """While `starting`, every kind learns by least squares, and a network leaves the decisions to its guide."""

    def __init__(
        self,
        plan: Plan,
        structure: Structure,
        starting: bool = False,
        detector: Detector | None = None,
        wary: tuple[str, ...] = (),
    ) -> None:
        self.plan, self.structure, self.layout = plan, structure, plan.layout(structure, wary)
        self.detector = detector or DETECTORS[structure.detector](
            structure, self.layout, plan.constellation, plan.config.model
        )
        count, size, alphabet = len(plan.constellation), self.layout.size, alphabet_of(plan.constellation)
        weights, levels = aligned_zeros((padded(size + 1),)), aligned_zeros((2, padded(count)))
        weights[size], levels[:] = -1, alphabet["points"][:, : padded(count)]
        shape, state = self._shape(starting), new_record(STATE, memory=BLOCK * size)
        state["noise"]["power"] = state["detector"]["head_noise"]["power"] = 1
        state["calibration"]["proven_noise"] = state["source"]["power"] = 1
        state["marks"]["index"] = -1
        log_prior = aligned_zeros((padded(count),))
        if plan.prior is not None:
            log_prior[:count] = np.log2(plan.prior * count)
            state["prior"]["gain"] = plan.prior @ log_prior[:count]
        self._rx = ReceiverData(
            shape=shape,
            alphabet=alphabet,
            state=state,
            interpolator=plan.front_end.resampler.table,
            products=self.layout.products,
            foreign=plan.foreign,
            log_prior=log_prior,
            counts=aligned_zeros((4, padded(count))),
            repeats=aligned_zeros((MAX_FEEDBACK,)),
            weights=weights,
            trend=aligned_zeros((padded(size),)),
            velocity=aligned_zeros((padded(size),)),
            newton=new_newton(self.layout.features, size, int(shape["newton"])),
            levels=levels,
            detector=self.detector.memory,
        )
        self._state, self._sync, self._traffic = state, state["sync"], state["traffic"]
        self._output = state["detector"]
        self._output["tabled"] = shape["detector"]["tabled"]
        self._handle = np.zeros(HANDLE_WORDS, np.uint64)
        step.make_handle(self._rx, self._handle)

    def _shape(self, starting: bool) -> Record:
        plan, structure, layout = self.plan, self.structure, self.layout
        model, frame = plan.config.model, plan.config.frame
        learning: dict[str, Any] = {"newton": True, "update_every": BLOCK}
        if isinstance(model, Lms) and not starting:
            size = model.step or 2 * LMS_MISADJUSTMENT * plan.parts / layout.size
            every = model.update_every or min(2 ** math.floor(math.log2(max(LMS_BLOCK_STEP / size, 1))), BLOCK)
            learning = {"step": size, "update_every": every}
        elif isinstance(model, Rls) and model.forgetting:
            learning["memory"] = 1 / max(1 - model.forgetting, 1e-15)
        return new_record(
            SHAPE,
            front_end=plan.front_end.record(layout.planes, layout.before, layout.after),
            grid=plan.grid,
            reach=max(plan.reach, plan.reach_of(structure)),
            open_ended=bool(frame and frame.preamble and not frame.length),
            symbols=layout.planes.symbols,
            dims=layout.dims,
            front=layout.front,
            size=layout.size,
            leak=layout.names.index("constant re") if "constant im" in layout.names else -1,
            tone=layout.names.index("tone re") if structure.tone else -1,
            images=structure.images,
            feedback=structure.feedback,
            generative=structure.generative,
            cell=self.cell,
            prior_is_given=plan.prior is not None,
            detector=self.detector.starting_record() if starting else self.detector.record(),
            **learning,
        )

    def __reduce__(self) -> Any:
        raise TypeError("a receiver's handle holds addresses: use Receiver.copy")

    # State

    @cached_property
    def _fields(self) -> dict[str, named.Field]:
        return stored.fields_of(self._rx, self.detector)

    @cached_property
    def axes(self) -> named.Axes:
        return {"features": self.layout.names, **self.detector.axes()}

    def export(self) -> dict[str, NDArray[Any]]:
        """Everything that changes as it runs, by name. The arrays may be views."""
        return named.export(self._fields)

    def load(self, arrays: named.Arrays, axes: named.Axes) -> None:
        """What `export` gave, or part of it. Raises ValueError for anything that does not belong."""
        named.load(self._fields, self.axes, arrays, axes)
        stored.check_ranges(self._fields)
        named.renew_whitener(self._rx.newton)
        named.renew_whitener(self._rx.detector.newton)

    def _arrays(self) -> list[NDArray[Any]]:
        rx, detector = self._rx, self._rx.detector
        learned = [
            rx.log_prior,
            rx.counts,
            rx.repeats,
            rx.weights,
            rx.trend,
            rx.velocity,
            rx.levels,
            *rx.newton[1:],
            *detector.newton[1:],
        ]
        return [rx.state.base, *learned, detector.patterns, detector.survivors, detector.hidden, detector.output]

    def copy(self) -> "Receiver":
        """A twin, which is no longer starting."""
        twin = Receiver(self.plan, self.structure)
        for ours, theirs in zip(self._arrays(), twin._arrays(), strict=True):
            if theirs.size:
                theirs[...] = ours
        return twin

    def started(self) -> "Receiver":
        """A twin that takes over from this one's start."""
        twin = self.copy()
        twin.detector.start(twin._rx)
        return twin

    @property
    def is_finite(self) -> bool:
        return all(np.isfinite(array).all() for array in self._arrays() if array.dtype == np.float32)

    # Running

    def place(self, alignment: Alignment) -> None:
        """Start again from here, keeping what was learned."""
        self._restart(alignment.as_sync())

    def _restart(self, sync: Record) -> None:
        state = self._state
        state["sync"] = sync
        state["detector"]["primed"] = self._traffic["idle"] = self.streak = 0
        lock.clear_doubts(self._rx)

    def run(self, job: Job, samples: Samples, labels: Labels, taught: Labels, tally: Tally) -> tuple[int, int, Outputs]:
        """How many symbols were decided, why the run stopped, and the results."""
        count, why = 0, FORM_CHANGED
        while why == FORM_CHANGED and not count:
            length, table = (
                padded(job.length) + BLOCK + LANES,
                len(self.plan.constellation) if self._output["tabled"] else 0,
            )
            out = Outputs(np.empty(length, np.uint16), np.empty((TABLE + table, length), np.float32))
            count, why = step.advance(self._handle, job, samples.values, labels, taught, out, tally.boxed, scratch())
        return count, why, out

    def replay(self, purpose: Purpose, window: Window, start: int = 0, stop: int | None = None) -> tuple[Tally, Labels]:
        """Run over part of a window, from the present position. Returns the tally and the symbols learned from."""
        count = len(window.labels[start:stop])
        job = Job(*purpose, self.plan.adapt, window.first + start, count, count, window.samples.start, False, NO_LIMIT)
        tally, taught = Tally(), with_padding(window.taught[start : start + MAX_FEEDBACK + count])
        labels = with_padding(window.labels[start:stop])
        step.advance(self._handle, job, window.samples.values, labels, taught, _NO_OUTPUTS, tally.boxed, scratch())
        return tally, taught[MAX_FEEDBACK : MAX_FEEDBACK + count]

    def soft_values(self, window: Window) -> NDArray[np.complex128]:
        """What it makes of a window as it is, at unit scale; zero where samples are missing."""
        count = len(window.labels)
        job = Job(*TRIAL, self.plan.adapt, window.first, count, count, window.samples.start, False, NO_LIMIT)
        unknown = np.full(MAX_FEEDBACK + count + LABEL_PADDING, UNKNOWN, np.uint16)
        values = self.run(job, window.samples, unknown, unknown.copy(), Tally())[2].values[:, :count]
        return np.where(values[SHARPNESS] > 0, values[SOFT] + 1j * values[SOFT + 1].astype(float), 0)

    def trial(self, window: Window, alignment: Alignment | None = None, stop: int | None = None) -> Tally:
        """Measure the error on a window, from `alignment` or from here, and come back."""
        here, streak = self._sync.copy(), self.streak
        if alignment:
            self.place(alignment)
        tally = self.replay(TRIAL, window, stop=stop)[0]
        self._restart(here)
        self.streak = streak
        return tally

    def fitted_noise(self, window: Window) -> float:
        """Akaike's final prediction error on a short window that was just learned; infinite if it is too short.

        Errors made while learning so few symbols would mostly measure the start.
        """
        tally = self.trial(window, self.alignment(back=len(window.labels)))
        rows, weights = tally["rows"], (self.layout.size + 2) / self.layout.dims
        error = max(tally.mean_error() - float(self._state["tail"]["power"]), tally.mean_error() / 4)  # the core's
        return error * (rows + weights) / (rows - weights) if rows > LEAST_FIT_ROWS * weights else math.inf

    # What it has learned

    def set_noise(self, noise: float, rows: int) -> None:
        self._state["noise"] = new_record(self._state["noise"].dtype, power=max(noise, LEAST_NOISE), count=rows)

    def resume(self, error: float, rows: int) -> None:
        """Tell a model that was put back in step how well it fits now."""
        chance = SAME_NOISE * math.sqrt(2 / (rows * self.layout.dims))
        error = max(error - float(self._state["tail"]["power"]), min(error, self.noise))  # the core's
        unchanged = abs(math.log(max(error, 1e-9) / self.noise)) < chance
        if not unchanged:
            self.set_noise(error, rows)
        memory = RECALLED_MEMORY if unchanged else CHANGED_ROWS * len(self.layout.features)
        for counts in self._rx.newton.counts:
            counts["seen"] *= unchanged
            counts["weight"] = min(counts["weight"], memory)

    def succeed(self, incumbent: "Receiver", same_form: bool, rows: float) -> None:
        """Take over what the stream taught another receiver, and a replay could not teach this one.

        The replay took the other's hints for labels, though all were worth only `rows` of them.
        """
        for loop in ("carrier", "timing"):
            value = self._sync[loop]["value"]
            self._sync[loop] = incumbent._sync[loop]
            self._sync[loop]["value"] = value
        for counts in self._rx.newton.counts:
            counts["weight"] = min(counts["weight"], rows)
        if incumbent._state["tail"]["share"] > self._state["tail"]["share"] and same_form:  # hints hide outliers
            self._state["tail"] = incumbent._state["tail"]
        ours, theirs = self._state["calibration"], incumbent._state["calibration"]
        if same_form and not ours["information"]:
            for name in LEARNED_CALIBRATION:
                ours[name] = theirs[name]
        self._traffic["unresolved"] = incumbent._traffic["unresolved"]
        self.streak, self._state["marks"] = incumbent.streak, incumbent._state["marks"]

    def recant(self, index: int) -> None:
        """After a loss at this index: what the loops made of its last symbols may be the cause, or an effect."""
        self._sync["fine"] = 0
        marked = (index - LOSS_SYMBOLS) // MARK_EVERY
        mark = self._state["marks"][marked % MARKS]
        if mark["index"] == marked * MARK_EVERY >= MARK_EVERY:
            carrier, timing = self._sync["carrier"], self._sync["timing"]
            rate = np.clip(mark["carrier"] + mark["ramp"] * (index - mark["index"]), -MAX_CARRIER, MAX_CARRIER)
            if abs(rate - carrier["rate"]) > SAME_CARRIER:
                carrier["rate"], carrier["ramp"] = rate, mark["ramp"]
            if abs(mark["clock"] - timing["rate"]) > SAME_CARRIER:
                timing["rate"] = mark["clock"]

    def forget_calibration(self) -> None:
        for name in LEARNED_CALIBRATION:
            self._state["calibration"][name] = 0

    def forget_statistics(self) -> None:
        self._state["recent"] = 0

    def set_resolved(self, resolved: bool) -> None:
        self._traffic["unresolved"] = not resolved

    def clear_doubts(self) -> None:
        lock.clear_doubts(self._rx)

    def is_as_before(self, error: float) -> bool:
        return lock.is_as_before(self._rx, error)

    @property
    def is_wavering(self) -> bool:
        return lock.is_wavering(self._rx)

    @property
    def is_absent(self) -> bool:
        return lock.is_absent(self._rx)

    @property
    def streak(self) -> int:
        """The labels in a row that it has just seen."""
        return int(self._traffic["streak"])

    @streak.setter
    def streak(self, labels: int) -> None:
        self._traffic["streak"] = labels

    @property
    def position(self) -> float:
        return float(self._sync["position"])

    @property
    def clock(self) -> float:
        return float(self._sync["timing"]["rate"])

    def alignment(self, back: int = 0) -> Alignment:
        return Alignment.of(self._sync, self.plan.period, self.plan.channels).moved(-back, self.plan.period)

    def alignment_at(self, index: int, back: int) -> Alignment:
        """Of the symbol `back` before its next, which has this index in its burst.

        The loops know better now than they did then, unless the carrier or the clock has moved since.
        """
        guess, marked = self.alignment(back), index + -index % MARK_EVERY
        mark = self._state["marks"][marked // MARK_EVERY % MARKS]
        if mark["index"] != marked or marked - index >= back:
            return guess
        position, clock, carrier, ramp = (float(mark[name]) for name in ("position", "clock", "carrier", "ramp"))
        then = guess._replace(position=position, clock=clock, carrier=carrier, ramp=ramp)
        then = then.moved(index - marked, self.plan.period)
        if SAME_TIME < abs(then.position - guess.position) / self.plan.period < 2 * MAX_CLOCK_ERROR * back:
            guess = guess._replace(position=then.position, clock=then.clock)
        if abs(then.carrier - guess.carrier) > SAME_CARRIER:
            guess = guess._replace(carrier=then.carrier, ramp=then.ramp)
        return guess

    @property
    def carrier_offset(self) -> float:
        """In the samples as they came."""
        alignment = self.alignment()
        return -alignment.carrier if alignment.mirrored else alignment.carrier

    @property
    def noise(self) -> float:
        return float(self._state["noise"]["power"])

    @property
    def memory(self) -> float:
        """Symbols that Newton's method remembers."""
        return float(self._state["memory"])

    @property
    def insight(self) -> float:
        """What one of its own symbols tells, over what a label would."""
        blur = self._state["blur"]
        return float(np.clip(1 - blur["hidden"] / (blur["whole"] + 1e-30), LEAST_INSIGHT, 1))

    @property
    def prior_gain(self) -> float:
        """Bits by which the prior's entropy is below a uniform one's."""
        return float(self._state["prior"]["gain"])

    @property
    def is_lopsided(self) -> bool:
        return bool(np.hypot(*self._state["source"]["mean"]) > LOPSIDED and self.prior_gain)

    @property
    def has_impulses(self) -> bool:
        return bool(self._state["tail"]["power"] > self.noise / 4)

    @property
    def cell(self) -> float:
        return self.plan.cell(self.layout.dims)

    @property
    def has_statistics(self) -> bool:
        return bool(self._state["recent"]["symbols"])

    def _recent(self, name: str) -> float:
        return float(self._state["recent"][name] / max(self._state["recent"]["symbols"], 1))

    @property
    def predicted_errors(self) -> float:
        return self._recent("errors")

    @property
    def information_rate(self) -> float:
        return max(math.log2(len(self.plan.constellation)) - self._recent("prior_gain") - self._recent("entropy"), 0.0)

    @property
    def snr_db(self) -> float:
        """The regression shrinks its output by its own error, so the signal is the rest of the symbols' variance."""
        source, tail, back = (
            self._state["source"],
            self._state["tail"],
            self._rx.weights[self.layout.front : self.layout.size],
        )
        variance = source["power"] - np.sum(source["mean"] ** 2)
        signal = variance * np.sum(back**2) if self.structure.generative else variance - self.noise
        return 10 * math.log10(max(1e-3, signal) / max(1e-9, self.noise * (1 - tail["share"]) + tail["power"]))

    def _weights(self, kind: str, lags: range, source: int = 0) -> NDArray[Any]:
        weights = self._rx.weights[self.layout.find(kind, source, lags)]
        return weights.view(np.complex64) if self.plan.parts > 1 else weights

    @property
    def taps(self) -> NDArray[Any]:
        each = [self._weights("tap", self.structure.taps[::-1], channel) for channel in range(self.plan.channels)]
        return np.stack(each, axis=1) if len(each) > 1 else each[0]

    @property
    def feedback_taps(self) -> NDArray[Any]:
        return self._weights("symbol", range(0 if self.structure.generative else -1, -self.structure.feedback - 1, -1))
