"""The arrays and settings of the paper's networks, and where their weights start.

From random weights a network needs thousands of labels. In a stream it therefore also reads the output of the linear
regression under it, its guide, and starts as a slicer on that output: one hidden unit for each decision boundary. The
guide is linear in the other inputs, so the network can express just what it could without it.
"""

from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from unsmear import config
from unsmear._kernels.detectors.network import HEADROOM
from unsmear._kernels.detectors.records import BITS, GAUSSIAN, NETWORK, SATURATING, SOFTMAX, DetectorMemory
from unsmear._kernels.newton import FEATURE, new_newton
from unsmear._kernels.sizes import BLOCK, ONES, PLANE, ZEROS, aligned_zeros, padded
from unsmear._kernels.vector.jit import Record
from unsmear.constellation import Constellation

if TYPE_CHECKING:
    from unsmear._receiver.layout import Layout

HEAD_RIDGE = 4.0  # a confident head has almost no curvature, and one error must not throw it
CLASS_STEP, VALUE_STEP, HIDDEN_STEP = 0.15, 0.03, 0.01  # over a layer's inputs; small, as the start is already good
HIDDEN_UNITS = (8, 63)  # the default's range
BIAS_SPREAD, INPUT_SPREAD, OUTPUT_SPREAD = 1.0, 0.3, 0.1  # of random weights
NEIGHBOURS = 1.2  # times a point's least distance: others this close share a decision boundary with it
SHARP_SLOPE, SOFT_SLOPE = 2.0, 0.7  # of a unit, over the points' spacing: for a classifier, and for a value
MAX_LOGIT = 10.0
LEAST_GAIN = 0.15  # of the guide
CLOUD = 1024  # noisy points


@lru_cache(maxsize=32)
def _boundaries(constellation: Constellation) -> NDArray[np.float64]:
    """Rows (x, y, c) of the lines x·re + y·im + c = 0 that part neighbouring points, the most used first."""
    points = constellation.unit
    gaps = np.abs(points[:, None] - points) + np.diag(np.full(len(points), np.inf))
    near = gaps < NEIGHBOURS * gaps.min(axis=1)
    if constellation.grid_ranks is not None:
        near = sum(np.abs(ranks[:, None] - ranks) for ranks in constellation.grid_ranks) == 1
    first, second = np.nonzero(near)
    normal = (points[first] - points[second]) / gaps[first, second]
    normal *= np.sign((normal * np.exp(-0.1j)).real)
    lines = np.stack([normal.real, normal.imag, -(normal.conj() * (points[first] + points[second]) / 2).real], axis=1)
    _, kept, uses = np.unique(lines.round(3) + 0.0, axis=0, return_index=True, return_counts=True)
    return lines[kept[np.argsort(-uses, kind="stable")]]


def hidden_units(model: config.Network, constellation: Constellation) -> int:
    if model.hidden is not None:
        return model.hidden
    wanted = len(_boundaries(constellation)) + 1 if constellation.grid_ranks else 4 * len(constellation) - 1
    return min(max(wanted, HIDDEN_UNITS[0]), HIDDEN_UNITS[1])


def settings_of(model: config.Network, constellation: Constellation, inputs: int) -> dict[str, Any]:
    """The fields of its DETECTOR record."""
    if isinstance(model, config.Lre):
        head, outputs = BITS, constellation.bits_per_symbol
    elif isinstance(model, config.Mse):
        head, outputs = SATURATING if model.saturating else GAUSSIAN, constellation.parts
    else:
        head, outputs = SOFTMAX, len(constellation) - 1
    hidden = hidden_units(model, constellation)
    # A layer's stable step falls with the number of things it reads, and fine constellations need finer steps.
    fineness = min(constellation.spacing, 1) ** 2
    step = model.step or (VALUE_STEP * fineness if head < BITS else CLASS_STEP) / (hidden or inputs)
    newton = model.optimizer == "newton"
    return {
        "kind": NETWORK,
        "tabled": head >= BITS,
        "self_taught": True,
        "head": head,
        "hidden": hidden,
        "outputs": outputs,
        "head_newton": newton,
        "output_step": 0 if newton else step,
        "hidden_step": model.hidden_step or model.step or HIDDEN_STEP / inputs,
        "update_every": model.update_every,
    }


def inputs_of(layout: "Layout", guide_parts: int) -> dict[str, int]:
    """By name, the place of every real signal that the features read, then the guide's output, then the bias."""
    names: dict[int, str] = {}
    for name, place in zip(layout.names, layout.features["place"][:-1, 0].tolist(), strict=True):
        names.setdefault(place, name)
    read = {name: place for place, name in names.items() if place not in (ONES, ZEROS)}
    guide = {
        name: layout.planes.guide + part * PLANE for part, name in enumerate(("guide re", "guide im")[:guide_parts])
    }
    return read | guide | {"bias": ONES}


def with_layers(memory: DetectorMemory, inputs: list[int], shape: Record, seed: int) -> DetectorMemory:
    """Of small random weights."""
    hidden, outputs = int(shape["hidden"]), int(shape["outputs"])
    units = hidden + 1 if hidden else len(inputs)
    first = aligned_zeros((2, len(inputs) if hidden else 0, padded(units)))
    second = aligned_zeros((2, outputs, padded(units)))
    if hidden:
        rng = np.random.default_rng(seed)
        first[:, :, :hidden] = rng.normal(0, INPUT_SPREAD / np.sqrt(len(inputs)), (len(inputs), hidden))
        first[:, -1, :hidden] = rng.normal(0, BIAS_SPREAD, hidden)
        second[:, :, :hidden] = rng.normal(0, OUTPUT_SPREAD, (outputs, hidden))
    memory = memory._replace(inputs=np.array(inputs, np.int32), hidden=first, output=second)
    if not shape["head_newton"]:
        return memory
    rows = np.zeros(units, FEATURE)
    rows["place"], rows["sign"], rows["ridge"] = BLOCK * np.arange(units)[:, None], 1, HEAD_RIDGE
    return memory._replace(newton=new_newton(rows, units, outputs + (shape["head"] == SOFTMAX)))


def follow_guide(network: DetectorMemory, shape: Record, constellation: Constellation, variance: float) -> None:
    """Set the weights to slice the guide's output, whose noise has `variance` in each part."""
    points, spacing, head, hidden = constellation.unit, constellation.spacing, shape["head"], int(shape["hidden"])
    parts = constellation.parts
    logit = min(spacing**2 / (4 * variance), MAX_LOGIT)  # half the log odds between neighbours, at a point
    places = points if head >= BITS else np.add.outer(points, np.multiply([0, 1, -1, 1j, -1j], spacing / 2)).ravel()
    # Off a grid, a bit is no sum of boundaries: it takes every unit, fitted over the whole plane.
    scattered, rng = head == BITS and hidden > 0 and not constellation.grid_ranks, np.random.default_rng(0)
    if scattered:
        places = np.resize(points, CLOUD) + rng.normal(0, spacing / 3, (CLOUD, 2)).view(complex).ravel()
    guide = np.column_stack([*(places.real, places.imag)[:parts], np.ones(len(places))])
    network.output[:] = 0
    if hidden:
        lines = _boundaries(constellation)
        if scattered:
            angles = rng.uniform(0, np.pi, hidden)
            lines = np.vstack(
                [lines[: hidden // 2], np.column_stack([np.cos(angles), np.sin(angles), rng.uniform(-1, 1, hidden)])]
            )
        lines = lines[:hidden, [0, 1, 2] if parts == 2 else [0, 2]].T
        lines = lines * (SHARP_SLOPE if head >= BITS else SOFT_SLOPE) / spacing
        used = lines.shape[1]
        network.hidden[:, :, :used] = 0
        network.hidden[:, -parts - 1 :, :used] = lines
        units, columns = np.column_stack([np.tanh(guide @ lines), guide[:, -1]]), [*range(used), hidden]
    else:
        units, columns = guide, list(range(len(network.inputs) - parts - 1, len(network.inputs)))

    if head == SOFTMAX:  # a symbol's logit falls with its squared distance, as the units measure it
        seen = units[:, :-1]
        scale = 4 * logit / np.sort(((seen[:, None] - seen) ** 2).sum(axis=2), axis=1)[:, 1].mean().clip(0.01)
        weights = np.column_stack([seen, -(seen**2).sum(axis=1) / 2]) * scale
        weights = weights[:-1] - weights[-1]
    else:
        targets = guide[:, :-1]
        if head == BITS:
            distances = np.abs(places[:, None, None] - points[:, None]) ** 2
            to_zero, to_one = (np.where(constellation.bits == bit, distances, np.inf).min(axis=1) for bit in (0, 1))
            targets = logit * np.clip((to_zero - to_one) / spacing**2, -1, 1)
        if head == SATURATING:
            targets = HEADROOM * np.arctanh(np.clip(targets / HEADROOM, -0.95, 0.95))
        ridge = 1e-4 * len(units) * np.eye(units.shape[1])
        weights = np.linalg.solve(np.einsum("ki,kj", units, units) + ridge, np.einsum("ki,kj", units, targets)).T
    network.output[:, :, columns] = weights
