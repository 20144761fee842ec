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
from unsmear._kernels.job import TABLE, TRIAL, Job, Outputs, Purpose
from unsmear._kernels.newton import new_newton
from unsmear._kernels.records import SHAPE, STATE, ReceiverData
from unsmear._kernels.regression import LEAST_NOISE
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
SAME_NOISE = 3.0  # standard errors
LEARNED_CALIBRATION = ("log_sharpness", "best_log_sharpness", "information")

_PADDING = np.full(LABEL_PADDING, UNKNOWN, np.uint16)


def with_padding(labels: Labels) -> Labels:
    return np.concatenate([labels, _PADDING])


class Receiver:
    """While `starting`, every kind learns by least squares, and a network leaves the decisions to its guide."""

    def __init__(
        self, plan: Plan, structure: Structure, starting: bool = False, detector: Detector | None = None
    ) -> None:
        self.plan, self.structure, self.layout = plan, structure, plan.layout(structure)
        self.detector = detector or DETECTORS[structure.detector](
            structure, self.layout, plan.constellation, plan.config.model
        )
        count, size, alphabet = len(plan.constellation), self.layout.size, alphabet_of(plan.constellation)
        weights, levels = aligned_zeros((padded(size + 1),)), aligned_zeros((2, padded(count)))
        weights[size], levels[:] = -1, alphabet["points"][:, : padded(count)]
        shape, state = self._shape(starting), new_record(STATE, memory=BLOCK * size)
        state["noise"]["power"] = state["detector"]["head_noise"]["power"] = 1
        state["lock"]["proven_noise"] = state["lock"]["symbol_power"] = 1
        self._rx = ReceiverData(
            shape=shape,
            alphabet=alphabet,
            state=state,
            interpolator=plan.front_end.resampler.table,
            products=self.layout.products,
            foreign=plan.foreign,
            log_prior=np.zeros(padded(count), np.float32),
            weights=weights,
            trend=aligned_zeros((padded(size),)),
            velocity=aligned_zeros((padded(size),)),
            newton=new_newton(self.layout.features, size, int(shape["newton"])),
            levels=levels,
            detector=self.detector.memory,
        )
        self._state, self._sync, self._traffic = state, state["sync"], state["traffic"]
        self._tabled = bool(shape["detector"]["tabled"])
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
            feedback=structure.feedback,
            generative=structure.generative,
            cell=self.cell,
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
        self._tabled |= bool(self._rx.log_prior.any())

    def _arrays(self) -> list[NDArray[Any]]:
        rx, detector = self._rx, self._rx.detector
        learned = [rx.log_prior, rx.weights, rx.trend, rx.velocity, rx.levels, *rx.newton[1:], *detector.newton[1:]]
        return [rx.state.base, *learned, detector.patterns, detector.survivors, detector.hidden, detector.output]

    def copy(self) -> "Receiver":
        """A twin, which is no longer starting."""
        twin = Receiver(self.plan, self.structure)
        for ours, theirs in zip(self._arrays(), twin._arrays(), strict=True):
            if theirs.size:
                theirs[...] = ours
        twin._tabled |= bool(self._rx.log_prior.any())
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
        state["detector"]["primed"] = state["lock"]["silence"] = self._traffic["idle"] = self.streak = 0
        lock.clear_doubts(self._rx)

    def run(self, job: Job, samples: Samples, labels: Labels, taught: Labels, tally: Tally) -> tuple[int, int, Outputs]:
        """How many symbols were decided, why the run stopped, and the results."""
        length, rows = padded(job.length) + BLOCK + LANES, TABLE + self._tabled * len(self.plan.constellation)
        out = Outputs(np.empty(length, np.uint16), np.empty((rows, length), np.float32))
        return *step.advance(self._handle, job, samples.values, labels, taught, out, tally.boxed, scratch()), out

    def replay(self, purpose: Purpose, window: Window, start: int = 0, stop: int | None = None) -> tuple[Tally, Labels]:
        """Run over part of a window, from the present position. Returns the tally and the symbols learned from."""
        count = len(window.labels[start:stop])
        job = Job(*purpose, self.plan.adapt, window.first + start, count, count, window.samples.start, False, NO_LIMIT)
        tally, taught = Tally(), with_padding(window.taught[start : start + MAX_FEEDBACK + count])
        self.run(job, window.samples, with_padding(window.labels[start:stop]), taught, tally)
        return tally, taught[MAX_FEEDBACK : MAX_FEEDBACK + count]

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
        count = len(window.labels)
        start = self.alignment(back=count)
        tally = self.trial(window, start._replace(phase=(self.phase - count * start.carrier) % 1))
        rows, weights = tally["rows"], (self.layout.size + 2) / self.layout.dims
        return tally.mean_error() * (rows + weights) / (rows - weights) if rows > LEAST_FIT_ROWS * weights else math.inf

    # What it has learned

    def set_noise(self, noise: float, rows: int) -> None:
        self._state["noise"]["power"], self._state["noise"]["count"] = max(noise, LEAST_NOISE), rows
        self._state["lock"]["proven_noise"] = self.noise

    def resume(self, error: float, rows: int) -> None:
        """Tell a model that was put back in step how well it fits now."""
        chance = SAME_NOISE * math.sqrt(2 / (rows * self.layout.dims))
        unchanged = abs(math.log(max(error, 1e-9) / self.noise)) < chance
        if not unchanged:
            self.set_noise(error, rows)
        memory = RECALLED_MEMORY if unchanged else CHANGED_ROWS * len(self.layout.features)
        for counts in self._rx.newton.counts:
            counts["seen"] *= unchanged
            counts["weight"] = min(counts["weight"], memory)

    def succeed(self, incumbent: "Receiver", same_form: bool) -> None:
        """Take over what the stream taught another receiver, and a replay could not teach this one."""
        ours, theirs = self._state["calibration"], incumbent._state["calibration"]
        if same_form and not ours["information"]:
            for name in LEARNED_CALIBRATION:
                ours[name] = theirs[name]
        self.streak, self._state["lock"]["front_power"] = incumbent.streak, incumbent._state["lock"]["front_power"]

    def forget_calibration(self) -> None:
        for name in LEARNED_CALIBRATION:
            self._state["calibration"][name] = 0

    def forget_statistics(self) -> None:
        self._state["recent"] = 0

    def clear_doubts(self) -> None:
        lock.clear_doubts(self._rx)

    def is_as_before(self, error: float) -> bool:
        return lock.is_as_before(self._rx, error)

    @property
    def is_wavering(self) -> bool:
        return lock.is_wavering(self._rx)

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
    def phase(self) -> float:
        return float(self._sync["carrier"]["value"])

    @property
    def carrier_wander(self) -> float:
        return float(self._sync["carrier"]["wander"])

    def alignment(self, back: int = 0) -> Alignment:
        return Alignment.of(self._sync, self.plan.period, back)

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
        return max(math.log2(len(self.plan.constellation)) - self._recent("entropy"), 0.0)

    @property
    def snr_db(self) -> float:
        """The regression shrinks its output by its own error, so the signal is what remains of unit power."""
        return 10 * math.log10(max(1 - self.noise, 1e-3) / max(self.noise, 1e-9))

    def _weights(self, kind: str, lags: range) -> NDArray[Any]:
        weights = self._rx.weights[self.layout.find(kind, 0, lags)]
        return weights.view(np.complex64) if self.plan.parts > 1 else weights

    @property
    def taps(self) -> NDArray[Any]:
        return self._weights("tap", self.structure.taps[::-1])

    @property
    def feedback_taps(self) -> NDArray[Any]:
        return self._weights("symbol", range(0 if self.structure.generative else -1, -self.structure.feedback - 1, -1))
