"""A stream's samples and labels."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unsmear._frontend.samples import Samples
from unsmear._kernels.sizes import MAX_FEEDBACK, Labels
from unsmear._receiver.plan import Plan
from unsmear._receiver.receiver import LABEL_PADDING
from unsmear._receiver.window import Window
from unsmear._stream.intake import Intake
from unsmear._stream.progress import Progress
from unsmear._stream.tape import Tape
from unsmear.constellation import UNKNOWN
from unsmear.errors import InputError
from unsmear.inputs import MAX_LABEL_LEAD

_NONE_KNOWN = np.full(2**16, UNKNOWN, np.uint16)


class Buffers:
    """`labels` are the user's. `taught` is what the model learned from: a label, or else its own decision."""

    def __init__(self, plan: Plan, progress: Progress) -> None:
        self.plan, self._progress = plan, progress
        self.raw = Tape(np.float64, progress.flush_position * plan.width)
        self.labels = Tape(np.uint16, progress.cursor)
        self.taught = Tape(np.uint16, progress.cursor - MAX_FEEDBACK)
        self._intake = Intake(plan, progress)

    @property
    def tapes(self) -> dict[str, Tape]:
        return {"samples": self.raw, "labels": self.labels, "taught": self.taught, **self._intake.tapes}

    @property
    def received(self) -> int:
        return self.raw.stop // self.plan.width

    def nominal(self, more: int = 0) -> int:
        """The index that the samples so far, and `more`, would reach with no delay and an exact clock."""
        progress, period = self._progress, self.plan.config.samples_per_symbol
        return progress.flush_index + math.ceil((progress.inputs + more - progress.flush_input) / period)

    def samples(self, stop: float | None = None) -> Samples:
        """What may be read, up to position `stop`."""
        kept = Samples(self.raw.values, self.raw.start // self.plan.width, self.plan.parts, self.plan.channels)
        if stop is None and kept.start >= self._progress.floor:
            return kept
        return kept.between(self._progress.floor, kept.stop if stop is None else stop)

    def input_position(self, position: float) -> float:
        """Among the samples as they came."""
        return self._progress.flush_input + (position - self._progress.flush_position) * self.plan.decimation

    def add_samples(self, samples: NDArray[Any], final: bool = False) -> None:
        self._progress.inputs += len(samples)
        if self._intake.tapes:
            values = self._intake.run(samples, final)
            self.raw.grow(len(values))[:] = values
            return
        room = self.raw.grow(len(samples) * self.plan.width)
        if self.plan.parts > 1:
            room.view(np.complex128)[:] = samples.ravel()
        else:
            room[:] = samples.real.ravel()

    def checked_labels(self, labels: Labels, start: int, sample_count: int) -> tuple[Labels, int]:
        """Refuse labels that come with `sample_count` samples, or give them from the first known to the last."""
        known = labels != UNKNOWN
        if not known.any():
            return labels[:0], start
        first, last = int(known.argmax()), len(known) - int(known[::-1].argmax())
        labels, known, start, stop = labels[first:last], known[first:last], start + first, start + last
        if start < self._progress.sealed:
            raise InputError(
                f"the label for symbol {start} comes too late: "
                f"symbols before {self._progress.sealed} are already decided"
            )
        if stop > self.nominal(sample_count) + MAX_LABEL_LEAD:
            raise InputError(
                f"the label for symbol {stop - 1} is more than {MAX_LABEL_LEAD} symbols ahead of the samples"
            )
        frame = self.plan.config.frame
        placed = frame is not None and frame.preamble is None  # where a preamble's bursts lie is not known yet
        if placed or start < self._progress.label_end:
            queued = self.known(start, stop) if placed else self.labels.view(start, min(stop, self._progress.label_end))
            clash = (queued != labels[: len(queued)]) & (queued != UNKNOWN) & known[: len(queued)]
            if clash.any():
                at = int(clash.argmax())
                raise InputError(
                    f"label {labels[at]} for symbol {start + at} contradicts the pilot or queued label {queued[at]}"
                )
        return labels, start

    def add_labels(self, labels: Labels, start: int) -> None:
        """What `checked_labels` gave."""
        if not len(labels):
            return
        stop = start + len(labels)
        self.labels.fill_to(stop, UNKNOWN)
        place = self.labels.view(start, stop)
        np.minimum(place, labels, out=place)
        self._progress.label_end = max(self._progress.label_end, stop)

    def known(self, start: int, stop: int) -> Labels:
        """The labels of a range of symbols, the frame's included. Not to be changed."""
        frame = self.plan.config.frame
        if frame is None:
            if start >= self._progress.label_end and stop - start <= len(_NONE_KNOWN):
                return _NONE_KNOWN[: stop - start]
            self.labels.fill_to(stop, UNKNOWN)
            return self.labels.view(start, stop)
        (preamble, pilots, _), given = (
            self.plan.frame,
            self.labels.view(start, max(min(stop, self.labels.stop), start)),
        )
        labels = np.full(stop - start, UNKNOWN, np.uint16)
        labels[: len(given)] = given
        start -= self._progress.first
        if frame.pilots:
            here, which = frame.place_pilots(np.arange(start, start + len(labels)))
            labels[here] = pilots[which]
        opening = preamble[start : start + len(labels)]
        labels[: len(opening)] = opening
        return labels

    def any_given(self, start: int, stop: int) -> bool:
        """Whether the user, rather than the frame, labelled any of these symbols."""
        return bool((self.labels.view(start, max(min(stop, self.labels.stop), start)) != UNKNOWN).any())

    def lessons(self, start: int, stop: int) -> Labels:
        """`taught` as the kernel takes it for a range of symbols."""
        self.taught.fill_to(stop + LABEL_PADDING, UNKNOWN)
        return self.taught.view(start - MAX_FEEDBACK, stop + LABEL_PADDING)

    def trust_labels(self, start: int, stop: int) -> None:
        """Put back the labels that an earlier receiver overruled."""
        labels, taught = self.known(start, stop), self.lessons(start, stop)[MAX_FEEDBACK:-LABEL_PADDING]
        taught[labels != UNKNOWN] = labels[labels != UNKNOWN]

    def window(self, start: int, stop: int, sample_stop: float, hints: bool = False) -> Window:
        window = Window.of(self.samples(sample_stop), start - self._progress.first, self.known(start, stop))
        return window._replace(taught=self.lessons(start, stop)[:-LABEL_PADDING]) if hints else window

    def drop_before(self, index: int, position: float) -> None:
        self.taught.fill_to(index, UNKNOWN)
        self.labels.drop_before(index)
        self.taught.drop_before(index - MAX_FEEDBACK)
        self.raw.drop_before(min(math.floor(position) * self.plan.width, self.raw.stop))
