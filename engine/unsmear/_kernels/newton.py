"""Recursive Newton's method, a step at a time: w += H⁻¹ · gradient, for any head.

The gradient is always exact, so an old or thinly sampled Hessian slows learning a little but never moves its goal.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from unsmear._kernels.sizes import MAX_UNITS, Floats, aligned_zeros, floats, padded, record
from unsmear._kernels.vector.handle import array_type, tuple_type
from unsmear._kernels.vector.jit import Record, kernel
from unsmear._kernels.vector.simd import (
    LANES,
    Vector,
    full,
    full_wide,
    lane_numbers,
    load,
    narrowed,
    row_totals,
    store,
    total,
    where,
)

LEAST_RIDGE = 3e-5  # float32 cannot invert a wider spread of eigenvalues
ROWS_PER_WEIGHT = 16  # enough to know each eigenvalue to about a quarter
LEAST_ROWS = 1024
CHEAP_SIZE = 40  # weights; a larger Hessian takes so few rows that it costs no more than this one
TINY = 1e-10  # keeps entries that should be zero from decaying into subnormal numbers, which are slow
STALE_PROMISE = 0.5  # of a step's squared error
STALE_SHARE = 1 / 8  # of the rows may be new before the Hessian is inverted again

# Complex weights are pairs of real ones, and a complex output is two real equations: one place and sign for each.
FEATURE = record(
    place=("i4", 2),
    sign=floats(2),
    ridge="f4",  # the prior's precision, in symbols' worth of data
    damping="f4",  # added to the Hessian's diagonal for good
    spin="f4",  # how many times the feature turns with the carrier
    later="i4",  # the same feature half a symbol later, or −1
    gap="i4",  # where its sample is marked as missing
)
COUNTS = record(seen="f8", weight="f8", rows="f8", stale="f8", credit="f8")
NEWTON_WORK = record(
    squares=floats(MAX_UNITS * LANES),
    gradient=floats(MAX_UNITS),
    whitened=floats(MAX_UNITS),
    update=floats(MAX_UNITS),
)


class Newton(NamedTuple):
    """Second-order statistics for one or more regressions on the same features."""

    features: NDArray[Any]
    counts: NDArray[Any]  # (regressions,) COUNTS
    gram: Floats  # (regressions, size, padded size): the upper triangle of the features' mean outer product
    whitener: Floats  # the same shape: W, with WᵀW the inverse of `gram`


NEWTON_TYPE = tuple_type(
    Newton,
    features=array_type(FEATURE),
    counts=array_type(COUNTS),
    gram=array_type("f4", 3),
    whitener=array_type("f4", 3),
)


def new_newton(features: NDArray[Any], size: int, regressions: int) -> Newton:
    square = (regressions, size, padded(size))
    return Newton(features, np.zeros(regressions, COUNTS), aligned_zeros(square), aligned_zeros(square))


@kernel
def _accumulate(
    newton: Newton, which: int, planes: Floats, dims: int, curvature: Vector, keep: float, work: Record
) -> None:
    """gram = keep · gram + Σ curvature · φφᵀ, in the upper triangle."""
    features, squares = newton.features, work.squares
    size, stride = newton.gram.shape[1], newton.gram.shape[2]
    for i in range(size):
        first = load(planes, features[i].place[0], curvature) * curvature * features[i].sign[0]
        second = load(planes, features[i].place[1], curvature) * curvature * features[i].sign[1]
        start = i - i % LANES
        for j in range(start, i):
            store(squares, j * LANES, 0.0)
        for j in range(i, size):
            other = features[j]
            products = narrowed(first * load(planes, other.place[0], first)) * other.sign[0]
            if dims == 2:
                products += narrowed(second * load(planes, other.place[1], first)) * other.sign[1]
            store(squares, j * LANES, products)
        for j in range(size, stride):
            store(squares, j * LANES, 0.0)
        for j in range(start, stride, LANES):
            at = (which * size + i) * stride + j
            store(newton.gram, at, keep * load(newton.gram, at) + TINY + row_totals(squares, j * LANES))


@kernel
def _invert(newton: Newton, which: int, work: Record) -> None:
    """Gaussian elimination in place. It leaves the inverse of the Cholesky factor in the lower triangle."""
    gram, matrix, pivot_row = newton.gram, newton.whitener, work.update
    size, stride = gram.shape[1], gram.shape[2]
    top = which * size * stride
    for i in range(size):
        for j in range(0, stride, LANES):
            store(matrix, top + i * stride + j, load(gram, top + i * stride + j))
        for j in range(i):
            matrix[which, i, j] = gram[which, j, i]
        feature = newton.features[i]
        matrix[which, i, i] += feature.ridge / newton.counts[which].weight + feature.damping + LEAST_RIDGE
    for k in range(size):
        pivot = max(matrix[which, k, k], LEAST_RIDGE / 2)
        matrix[which, k, k] = pivot + 1  # so that elimination leaves minus the multiplier in column k
        for j in range(0, stride, LANES):
            store(pivot_row, j, load(matrix, top + k * stride + j) * (1 / pivot))
        for i in range(k + 1, size):
            multiplier = matrix[which, k, i]
            for j in range(0, stride, LANES):
                at = top + i * stride + j
                store(matrix, at, load(matrix, at) - multiplier * load(pivot_row, j))
        matrix[which, k, k] = 1
        for j in range(k + 1, stride):
            matrix[which, k, j] = 0
        for j in range(0, k + 1, LANES):
            store(matrix, top + k * stride + j, load(matrix, top + k * stride + j) * (1 / math.sqrt(pivot)))


@kernel
def observe(
    newton: Newton,
    which: int,
    planes: Floats,
    dims: int,
    curvatures: Floats,
    rows: float,
    information: float,
    memory: float,
    work: Record,
) -> None:
    """Take a step's `rows` into the Hessian, as far as it needs them, and keep its inverse fresh enough."""
    counts = newton.counts[which]
    counts.weight = min(max(counts.weight, 0.0) + information, max(memory, information))
    size = newton.gram.shape[1]
    enough = max(LEAST_ROWS, ROWS_PER_WEIGHT * size)
    counts.seen += rows
    counts.credit += 1.0 if counts.seen <= enough else min(1.0, enough / counts.weight, (CHEAP_SIZE / size) ** 2)
    if counts.credit < 1:
        return
    counts.credit -= 1
    counts.rows = min(counts.rows + rows, max(counts.weight, rows), enough)
    curvature = load(curvatures, 0, full_wide(0.0)) * (1 / counts.rows)
    _accumulate(newton, which, planes, dims, curvature, 1 - rows / counts.rows, work)
    counts.stale += rows
    if counts.stale >= STALE_SHARE * counts.rows:
        counts.stale = 0
        _invert(newton, which, work)


@kernel
def hold_direction(newton: Newton, work: Record) -> None:
    """Take out of `work.gradient` all that a move of the weights along `work.update` would mend."""
    size, stride = newton.gram.shape[1], newton.gram.shape[2]
    direction, effect = work.update, work.whitened
    for j in range(0, stride, LANES):
        store(effect, j, 0.0)
    for i in range(size):
        products = full(0.0)
        for j in range(i - i % LANES, stride, LANES):
            row = where(lane_numbers(0.0) + j < i, 0.0, load(newton.gram, i * stride + j))
            products += row * load(direction, j)
            store(effect, j, load(effect, j) + row * direction[i])
        effect[i] += total(products) - newton.gram[0, i, i] * direction[i]
    slope, curvature = np.float32(0), np.float32(LEAST_RIDGE)
    for i in range(size):
        slope, curvature = slope + direction[i] * work.gradient[i], curvature + direction[i] * effect[i]
    for i in range(size):
        work.gradient[i] -= effect[i] * (slope / curvature)


@kernel
def solve(newton: Newton, which: int, work: Record) -> None:
    """From `work.gradient`: `whitened` = W · gradient, and `update` = H⁻¹ · gradient."""
    matrix, squares = newton.whitener, work.squares
    size, stride = matrix.shape[1], matrix.shape[2]
    top = which * size * stride
    for i in range(stride):
        products = full(0.0)
        for j in range(0, i + 1 if i < size else 0, LANES):
            products += load(matrix, top + i * stride + j) * load(work.gradient, j)
        store(squares, i * LANES, products)
    for j in range(0, stride, LANES):
        store(work.whitened, j, row_totals(squares, j * LANES))
    for j in range(0, stride, LANES):
        update = full(0.0)
        for i in range(j, size):
            update += load(matrix, top + i * stride + j) * work.whitened[i]
        store(work.update, j, update * (1 / newton.counts[which].weight))


@kernel
def solve_safely(newton: Newton, squared_error: float, work: Record) -> None:
    """As `solve`. A true Hessian never promises to remove more error than there is, but a stale one may."""
    counts, stride = newton.counts[0], newton.whitener.shape[2]
    while True:
        solve(newton, 0, work)
        promised = full(0.0)
        for j in range(0, stride, LANES):
            promised += load(work.whitened, j) * load(work.whitened, j)
        share = total(promised) / (counts.weight * squared_error + 1e-30)
        if not (share > STALE_PROMISE and counts.stale):
            break
        counts.stale = 0
        _invert(newton, 0, work)
    for j in range(0, stride * (share > 1), LANES):
        store(work.update, j, load(work.update, j) * (1 / share))


@kernel
def correlate(
    newton: Newton, size: int, planes: Floats, at: int, dims: int, errors: tuple[Vector, Vector], work: Record
) -> None:
    """`work.gradient` = Σ error · feature: the same for every head, by the canonical link."""
    squares, (first, second) = work.squares, errors
    for i in range(size):
        feature = newton.features[i]
        products = narrowed(first * load(planes, feature.place[0] + at, first)) * feature.sign[0]
        if dims == 2:
            products += narrowed(second * load(planes, feature.place[1] + at, first)) * feature.sign[1]
        store(squares, i * LANES, products)
    for i in range(size, size + -size % LANES):
        store(squares, i * LANES, 0.0)
    for i in range(0, size, LANES):
        store(work.gradient, i, row_totals(squares, i * LANES))
