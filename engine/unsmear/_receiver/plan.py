"""What follows from the configuration, once it is known whether the samples are complex."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from unsmear._frontend import dispersion, tuner
from unsmear._frontend.chain import FrontEnd, delay_of
from unsmear._frontend.planes import Planes
from unsmear._kernels import smoother
from unsmear._kernels.detectors.kinds import DETECTORS
from unsmear._kernels.detectors.records import LAG
from unsmear._kernels.job import ALWAYS, FROM_LABELS, NEVER
from unsmear._kernels.sizes import BLOCK, Floats, Labels
from unsmear._receiver.layout import Layout, lay_out
from unsmear._receiver.structure import Structure, fixed_structure
from unsmear.config import Adapt, Config, Filtered, Rls, are_indices, as_complex
from unsmear.constellation import UNKNOWN
from unsmear.errors import InputError

MOST_PERIOD = 64  # samples a symbol that the kernels take
AUTO_AHEAD = 24  # symbols: the most that any of `auto`'s candidates looks ahead
LEAST_PRIOR = 1e-12  # keeps LLRs finite
ONE_AXIS = 0.7
ON_POINT = 0.01  # of the points' spacing
ADAPT = {"never": NEVER, "training": FROM_LABELS, "always": ALWAYS}


class FrameLabels(NamedTuple):
    preamble: Labels
    pilots: Labels
    values: NDArray[np.complex128]  # of every label, at unit scale; labels from M up are not points


def frame_labels(config: Config) -> FrameLabels:
    frame, constellation = config.frame, config.build_constellation()
    values, groups = constellation.unit, []
    for known in (frame and frame.preamble, frame and frame.pilots and frame.pilots.symbols):
        labels = np.array(known if known and are_indices(known) else [], np.uint16)
        if known and not len(labels):
            labels, unit = constellation.nearest(as_complex(known)), constellation.to_unit(as_complex(known))
            foreign = np.abs(unit - constellation.unit[labels]) > ON_POINT * constellation.spacing
            labels[foreign] = len(values) + np.arange(foreign.sum())
            values = np.concatenate([values, unit[foreign]])
        groups.append(labels)
    return FrameLabels(groups[0], groups[1], values)


def least_parts(config: Config) -> int:
    """Samples are complex from the start if the settings need them so."""
    return 2 if config.carrier or config.dispersion or np.abs(frame_labels(config).values.imag).max() > 1e-9 else 1


class Plan:
    """`parts` is 2 for complex samples and 1 for real ones."""

    def __init__(self, config: Config, parts: int) -> None:
        self.config, self.parts, self.channels = config, parts, config.channels
        self.width = parts * self.channels  # values at each sample position
        self.constellation = config.build_constellation()
        is_tuned = config.carrier or config.dispersion or config.samples_per_symbol > MOST_PERIOD
        self.decimators = tuner.decimators(config.samples_per_symbol) if is_tuned else ()
        self.decimation = math.prod(stage.factor for stage in self.decimators)
        self.front_end = FrontEnd(config.samples_per_symbol / self.decimation, parts)
        self.period, self.rate = self.front_end.period, self.front_end.rate
        self.planes = Planes(self.channels, streams=1, parts=parts, rate=self.rate)
        self.adapt, self.frame = ADAPT[config.adapt], frame_labels(config)
        self.prior = (
            None if config.prior is None else np.maximum(np.divide(config.prior, sum(config.prior)), LEAST_PRIOR)
        )
        self.fixed = fixed_structure(config, config.model) if isinstance(config.model, Filtered) else None
        self.reach = self.reach_of(self.fixed) if self.fixed else AUTO_AHEAD + LAG + self.front_end.reach
        self.grid, self.spare_wait = self._share_latency()
        self.most_dispersion = dispersion.most_within(self.spare_wait)

    def _share_latency(self) -> tuple[int, int]:
        """The symbols that are due together, and those that are left for undoing dispersion."""
        config = self.config
        fixed = self.reach + math.ceil(delay_of(self.decimators, config.samples_per_symbol)[1])
        least = dispersion.wait_for(0 if config.dispersion == "auto" else config.dispersion) * bool(config.dispersion)
        if config.latency < (needed := fixed + least + BLOCK // 4):
            raise InputError(f"these settings need a latency of {needed} symbols or more, not {config.latency}")
        room = config.latency - fixed - least
        if config.dispersion == "auto":  # most goes to the dispersion that may be found
            room = max(room // 6, BLOCK // 4)
        grid = next(size for size in (BLOCK, BLOCK // 2, BLOCK // 4) if size <= room)
        return grid, config.latency - fixed - grid

    def set_adapt(self, adapt: Adapt) -> None:
        self.config = Config(**{**dict(self.config), "adapt": adapt})
        self.adapt = ADAPT[adapt]

    @cached_property
    def plain(self) -> "Plan":
        """The same link, for a receiver of any structure that learns by least squares, and forgets nothing."""
        return Plan(
            self.config.model_copy(update={"model": Rls.model_validate({"forgetting": 1}), "adapt": "always"}),
            self.parts,
        )

    def layout(self, structure: Structure, wary: tuple[str, ...] = ()) -> Layout:
        return lay_out(structure, self.planes, self.constellation.is_complex, 0, wary)

    def reach_of(self, structure: Structure) -> int:
        """Symbols of samples that a receiver reads beyond those that it decides."""
        lag = max(DETECTORS[structure.detector].look_ahead, smoother.LAG * (self.parts > 1))
        return self.layout(structure).after + lag + self.front_end.reach

    def can_run(self, structure: Structure) -> bool:
        """Whether the kernels can run a structure, whoever chose it."""
        detector = DETECTORS.get(structure.detector)
        if not (detector and detector.can_run(structure, self.constellation, self.config.model)):
            return False
        if (structure.generative and self.channels > 1) or (structure.images and self.parts == 1):
            return False
        return structure.is_within_limits(self.rate) and self.layout(structure).fits

    def cell(self, dims: int) -> float:
        """The least squared error to which the points could quantise noise, by the rate-distortion bound."""
        count = len(self.constellation)
        return 1 / count if self.constellation.is_complex else dims / count**2

    @cached_property
    def foreign(self) -> Floats:
        values = self.frame.values[len(self.constellation) :]
        return np.array([values.real, values.imag], np.float32)

    def shows_both_axes(self, labels: Labels) -> bool:
        """Known values on one line, such as a BPSK preamble, cannot tell samples from their conjugates."""
        values = self.values_of(labels[labels != UNKNOWN])
        values = values - values.mean()
        return not self.constellation.is_complex or abs(np.sum(values**2)) < ONE_AXIS * np.sum(np.abs(values) ** 2)

    def values_of(self, labels: Labels) -> NDArray[np.complex128]:
        return np.where(labels == UNKNOWN, np.nan, self.frame.values.take(labels, mode="clip"))
