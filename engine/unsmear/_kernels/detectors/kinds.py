"""Each detector's Python side: its traits, its memory, and the names under which that is stored."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from unsmear import config
from unsmear._kernels.detectors import network_start, patterns, records
from unsmear._kernels.detectors.records import DETECTOR, DetectorMemory
from unsmear._kernels.named import Field, newton_fields
from unsmear._kernels.newton import FEATURE, new_newton
from unsmear._kernels.records import ReceiverData
from unsmear._kernels.sizes import aligned_zeros, new_record
from unsmear._kernels.vector.jit import Record
from unsmear.constellation import Constellation

if TYPE_CHECKING:
    from unsmear._receiver.layout import Layout
    from unsmear._receiver.structure import Structure

_NO_MEMORY = DetectorMemory(
    patterns=aligned_zeros((4, 0)),
    survivors=aligned_zeros((0, 0)),
    inputs=np.zeros(0, np.int32),
    hidden=aligned_zeros((0, 0, 0)),
    output=aligned_zeros((0, 0, 0)),
    newton=new_newton(np.zeros(0, FEATURE), 0, 0),
)


class Detector:
    """The slicer, which the others extend."""

    look_ahead = 0  # symbols
    auto_name = "rls"

    def __init__(self, structure: "Structure", layout: "Layout", constellation: Constellation, model: Any) -> None:
        self.structure, self.layout, self.constellation, self.model = structure, layout, constellation, model
        self.memory = _NO_MEMORY

    @staticmethod
    def can_run(structure: "Structure", constellation: Constellation, model: Any) -> bool:
        return not (structure.generative or structure.patterns or structure.bent)

    @property
    def has_filter_output(self) -> bool:
        """Whether its soft values are a filter's output. If not, the posterior mean stands in for that."""
        return True

    def record(self) -> Record:
        return new_record(DETECTOR, kind=records.SLICER)

    def starting_record(self) -> Record:
        """While the regression learns the symbols that found the lock."""
        return self.record()

    def fields(self) -> dict[str, Field]:
        return {}

    def axes(self) -> dict[str, tuple[str, ...]]:
        return {}

    def start(self, rx: ReceiverData) -> None:
        """Once the regression has learned from the symbols that found the lock."""

    def unevenness(self) -> float:
        """The mean logarithm of the noise that it tells apart, less that of their mean."""
        return 0.0


class TrellisDetector(Detector):
    look_ahead = records.LAG
    auto_name = "trellis"

    def __init__(self, structure: "Structure", layout: "Layout", constellation: Constellation, model: Any) -> None:
        super().__init__(structure, layout, constellation, model)
        count = len(constellation)
        self._by_state = structure.states if count <= records.MAX_CLASSES else 1
        table = np.zeros((4, count * self._by_state * structure.patterns), np.float32)
        table[patterns.VARIANCE] = 1
        survivors = aligned_zeros((1 + 2 * structure.feedback, structure.states))
        self.memory = _NO_MEMORY._replace(patterns=table, survivors=survivors)

    @staticmethod
    def can_run(structure: "Structure", constellation: Constellation, model: Any) -> bool:
        compiled = structure.states in (records.FEW_STATES, records.MAX_STATES)
        bendable = structure.generative and not structure.patterns
        return (
            compiled
            and (bendable or not structure.bent)
            and structure.states * len(constellation) <= records.MAX_BRANCHES
        )

    @property
    def has_filter_output(self) -> bool:
        return not self.structure.generative

    def record(self) -> Record:
        sizes = {"states": self.structure.states, "uneven": self.structure.patterns, "bent": self.structure.bent}
        return new_record(DETECTOR, kind=records.TRELLIS, look_ahead=self.look_ahead, tabled=True, **sizes)

    def fields(self) -> dict[str, Field]:
        survivors, dims = self.memory.survivors, self.layout.dims
        fields = {
            "survivors.chance": Field(survivors[0]),
            "survivors.pending": Field(survivors[1:].reshape(-1, 2, self.structure.states)[:, :dims]),
        }
        if self.structure.patterns:
            table = self.memory.patterns.reshape(4, -1, self._by_state)  # by symbol, then the state before it
            fields["patterns.mean"] = Field(table[:dims])
            fields["patterns.variance"] = Field(table[patterns.VARIANCE])
            fields["patterns.count"] = Field(table[patterns.COUNT])
        return fields

    def unevenness(self) -> float:
        variances = self.memory.patterns[patterns.VARIANCE]
        return float(np.log(variances / variances.mean()).mean()) if variances.size else 0.0


class NetworkDetector(Detector):
    """With a `bare_seed` it is the paper's bare network: random weights, and no guide."""

    def __init__(
        self,
        structure: "Structure",
        layout: "Layout",
        constellation: Constellation,
        model: Any,
        bare_seed: int | None = None,
    ) -> None:
        super().__init__(structure, layout, constellation, model)
        self._inputs = network_start.inputs_of(layout, constellation.parts if bare_seed is None else 0)
        self._record = new_record(DETECTOR, **network_start.settings_of(model, constellation, len(self._inputs)))
        self.memory = network_start.with_layers(_NO_MEMORY, [*self._inputs.values()], self._record, bare_seed or 0)

    @staticmethod
    def can_run(structure: "Structure", constellation: Constellation, model: Any) -> bool:
        return isinstance(model, config.Network) and Detector.can_run(structure, constellation, model)

    @property
    def has_filter_output(self) -> bool:
        return not self._record["tabled"]

    def record(self) -> Record:
        return self._record

    def starting_record(self) -> Record:
        return super().record()

    def fields(self) -> dict[str, Field]:
        hidden, memory = int(self._record["hidden"]), self.memory
        units, axis = (hidden + 1, None) if hidden else (len(self._inputs), "inputs")
        fields = newton_fields("network.newton", memory.newton, axis)
        for copy, name in enumerate(("network", "network.awaiting")[: 1 + (self.model.update_every > 1)]):
            fields[f"{name}.output"] = Field(memory.output[copy, :, :units], (None, axis))
            if hidden:
                fields[f"{name}.hidden"] = Field(memory.hidden[copy, :, :hidden], ("inputs", None))
        return fields

    def axes(self) -> dict[str, tuple[str, ...]]:
        return {"inputs": tuple(self._inputs)}

    def start(self, rx: ReceiverData) -> None:
        """It begins as a slicer on the regression's output, so it takes over that one's noise and error rate."""
        noise, count, parts = float(rx.state["noise"]["power"]), len(self.constellation), self.constellation.parts
        variance = noise / max(1 - noise, network_start.LEAST_GAIN) / self.layout.dims
        network_start.follow_guide(self.memory, self._record, self.constellation, variance)
        neighbours = 2 * parts * (1 - count ** (-1 / parts))  # on a grid
        errors = neighbours / 2 * math.erfc(self.constellation.spacing / math.sqrt(8 * variance))
        rx.state["calibration"]["proven_errors"] = min(errors, 1)
        rx.state["calibration"]["proven_noise"] = noise
        head_noise = rx.state["detector"]["head_noise"]
        head_noise["power"], head_noise["count"] = variance * parts, 0


DETECTORS: dict[str, type[Detector]] = {"slicer": Detector, "trellis": TrellisDetector, "network": NetworkDetector}
