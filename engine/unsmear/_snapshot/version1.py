"""Reads format 1, which release 0.1.0 wrote: its kernels' memory, in order and unnamed.

This file describes that release's layout, and must not follow later changes to the kernels.
"""

import json
from itertools import combinations_with_replacement
from typing import Any, Literal, NamedTuple

from numpy.typing import NDArray
from pydantic import Field

from unsmear._kernels.detectors.network_start import hidden_units
from unsmear._kernels.named import symmetric
from unsmear._snapshot.container import Opened, require
from unsmear._snapshot.contents import Header, Start
from unsmear._stream.progress import Count
from unsmear.config import Config, Lms, Lre, Mse, Network, Softmax, Strict

Arrays = dict[str, NDArray[Any]]

_LOOP = {"value": 1, "rate": 1, "covariance": 3, "wander": 1, "last_surprise": 1}
_STATE = {  # doubles
    "sync.offset": 2, "sync.gain": 2, "sync.power": 1,
    **{f"sync.{loop}.{name}": size for loop in ("carrier", "timing") for name, size in _LOOP.items()},
    **dict.fromkeys([
        "sync.position", "noise.power", "noise.count", "detector.head_noise.power", "detector.head_noise.count",
        "calibration.log_sharpness", "calibration.best_log_sharpness", "calibration.information",
        "calibration.modesty", "lock.proven_noise", "calibration.proven_errors", "calibration.excess",
        "recent.symbols", "recent.errors", "recent.entropy", "lock.label_doubt", "lock.decision_doubt",
        "lock.faint_doubt", "lock.symbol_power", "lock.power_count", "lock.front_power", "lock.faded", "lock.silence",
        "traffic.idle", "lock.gap", "traffic.streak", "memory", "detector.primed", "detector.since_update",
    ], 1),
}  # fmt: skip
_COUNTS = ("seen", "weight", "rows", "stale", "credit")
_TAPES = {"samples": "<f8", "labels": "<u2", "taught": "<u2"}
_PHASES = {"hunting": "waiting", "searching": "acquiring"}
_STATES = 16


class _Structure(NamedTuple):
    detector: Literal["slicer", "trellis", "network"]
    ahead: int
    behind: int
    feedback: int
    conjugate: bool
    squares: int
    band: int
    cubes: int
    patterns: bool
    generative: bool
    offset: bool


class _Header(Strict):
    config: Config
    width: Literal[1, 2]
    progress: dict[str, Any] = Field(max_length=64)
    structure: _Structure | None
    tapes: tuple[tuple[Start, Count], tuple[Start, Count], tuple[Start, Count]]


def _padded(count: int) -> int:
    return count + -count % 16


def _feature_names(structure: _Structure, width: int, complex_points: bool) -> list[str]:
    _, ahead, behind, feedback, conjugate, squares, band, cubes, _, generative, offset = structure
    require(
        0 <= min(behind, feedback, squares, cubes) <= max(abs(ahead), behind, feedback) <= 256, "its model is too large"
    )
    require(squares <= 15 and cubes <= 7, "its model is too large")
    mirrors = ("", "*") if conjugate and complex_points else ("",)
    taps = range(ahead - behind, ahead) if generative else range(-behind, ahead + 1)
    pairs, triples = (range(-(count // 2), count - count // 2) for count in (squares, cubes))
    signals = [f"tap{mirror} 0 {tap}" for mirror in mirrors for tap in taps]
    signals += [f"product 0 {i},{j}" for i, j in combinations_with_replacement(pairs, 2) if j - i <= band]
    for i, k in combinations_with_replacement(triples, 2):
        signals += [f"product 0 {i},{j},{k}" for j in triples if width == 2 or i <= j <= k]
    signals += ["constant", "dc"][:width] * offset
    signals += [f"symbol{mirror} 0 {-lag}" for mirror in mirrors for lag in range(not generative, feedback + 1)]
    return [f"{signal} {part}" for signal in signals for part in ("re", "im")[:width]]


class _Model:
    """A stored receiver's sizes."""

    def __init__(self, header: _Header, structure: _Structure) -> None:
        constellation, model = header.config.build_constellation(), header.config.model
        self.structure, self.width, self.points = structure, header.width, len(constellation)
        self.dims = 1 if structure.conjugate and not constellation.is_complex else header.width
        self.features = _feature_names(structure, header.width, constellation.is_complex)
        self.regressions = int(not isinstance(model, Lms))
        self.inputs: list[str] = []
        self.hidden = self.units = self.outputs = self.heads = self.copies = 0
        if isinstance(model, Network):
            read = [name for name in self.features if "*" not in name and not name.startswith("constant")]
            self.inputs = [*read, *("guide re", "guide im")[: constellation.parts], "bias"]
            self.hidden = hidden_units(model, constellation)
            self.units = self.hidden + 1 if self.hidden else len(self.inputs)
            self.outputs = constellation.parts if isinstance(model, Mse) else self.points - 1
            if isinstance(model, Lre):
                self.outputs = constellation.bits_per_symbol
            self.heads = (self.outputs + isinstance(model, Softmax)) * (model.optimizer == "newton")
            self.copies = 1 + (model.update_every > 1)

    def directory(self) -> dict[str, tuple[str, tuple[int, ...]]]:
        size, structure = len(self.features), self.structure
        patterns = self.points * (_STATES if self.points <= 4 else 1) * structure.patterns
        survivors = (1 + 2 * structure.feedback) * (structure.detector == "trellis")

        def newton(name: str, count: int, size: int) -> dict[str, tuple[str, tuple[int, ...]]]:
            square = "<f4", (count, size, _padded(size))
            return {name: ("<f8", (count, len(_COUNTS))), f"{name}.gram": square, f"{name}.whitener": square}

        return {
            **{name: ("<f8", (count,) if count > 1 else ()) for name, count in _STATE.items()},
            "weights": ("<f4", (_padded(size + 1),)),
            "trend": ("<f4", (_padded(size),)),
            "velocity": ("<f4", (_padded(size),)),
            "levels": ("<f4", (2, _padded(self.points))),
            "patterns": ("<f4", (4, patterns)),
            "survivors": ("<f4", (survivors, _STATES)),
            **newton("newton", self.regressions, size),
            "hidden": ("<f4", (2, len(self.inputs) * (self.hidden > 0), _padded(self.units))),
            "output": ("<f4", (2, self.outputs, _padded(self.units))),
            **newton("network.newton", self.heads, self.units),
        }

    def named(self, raw: Arrays) -> Arrays:
        size, dims = len(self.features), self.dims
        arrays = {name: raw[name] for name in _STATE if not name.startswith("lock.")}  # doubts start again
        for loop in ("sync.carrier", "sync.timing"):  # their banks start again from these
            covariance = arrays.pop(f"{loop}.covariance")
            arrays |= {f"{loop}.variance": covariance[0, ...], f"{loop}.rate_variance": covariance[2, ...]}
            del arrays[f"{loop}.last_surprise"]
        arrays |= {"calibration.proven_noise": raw["lock.proven_noise"], "source.power": raw["lock.symbol_power"]}
        arrays |= {name: raw[name][None, : self.width] for name in ("sync.offset", "sync.gain")}
        arrays |= {"sync.power": raw["sync.power"][None], "levels": raw["levels"][:, : self.points]}
        arrays |= {name: raw[name][:size] for name in ("weights", "trend", "velocity")}
        if self.structure.detector == "trellis":
            arrays["survivors.chance"] = raw["survivors"][0]
            arrays["survivors.pending"] = raw["survivors"][1:].reshape(-1, 2, _STATES)[:, :dims]
        if self.structure.patterns:
            table = raw["patterns"].reshape(4, self.points, -1)
            arrays |= {"patterns.mean": table[:dims], "patterns.variance": table[2], "patterns.count": table[3]}
        for copy, name in enumerate(("network", "network.awaiting")[: self.copies]):
            arrays[f"{name}.output"] = raw["output"][copy, :, : self.units]
            if self.hidden:
                arrays[f"{name}.hidden"] = raw["hidden"][copy, :, : self.hidden]
        for name, weights in (("newton", size), ("network.newton", self.units)):
            if len(raw[name]):
                arrays |= {f"{name}.{count}": raw[name][:, at] for at, count in enumerate(_COUNTS)}
                arrays[f"{name}.gram"] = symmetric(raw[f"{name}.gram"][:, :, :weights])
                arrays[f"{name}.whitener"] = raw[f"{name}.whitener"][:, :, :weights]
        return arrays


def migrate(opened: Opened) -> tuple[Header, Arrays]:
    old = opened.parse(_Header)
    model = _Model(old, old.structure) if old.structure else None
    extents = dict(zip(_TAPES, old.tapes, strict=True))
    tapes = {f"tape.{name}": (dtype, (extents[name][1],)) for name, dtype in _TAPES.items()}
    raw = opened.arrays({"tally": ("<f8", (9,)), **(model.directory() if model else {}), **tapes})

    arrays = {name: raw[name] for name in tapes}
    arrays |= {f"tally.{name}": raw["tally"][at, ...] for at, name in enumerate(("scored", "errors", "log_loss"))}
    arrays |= {f"receiver.{name}": array for name, array in (model.named(raw) if model else {}).items()}
    progress = {"streak" if name == "run" else name: value for name, value in old.progress.items()}
    progress["phase"] = _PHASES.get(str(progress.get("phase")), progress.get("phase"))
    progress |= {"flush_input": progress.get("flush_position", 0), "inputs": sum(extents["samples"]) // old.width}
    progress["is_complex"] = old.width > 1
    header = {
        "config": old.config.model_dump(mode="json"),
        "parts": old.width,
        "progress": progress,
        "structure": old.structure and old.structure._asdict(),
        "starts": {name: start for name, (start, _) in extents.items()},
        "axes": {"features": model.features, "inputs": model.inputs} if model else {},
        "arrays": {},
    }
    return opened._replace(header=json.dumps(header).encode()).parse(Header), arrays
