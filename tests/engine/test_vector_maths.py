"""The kernels' vector functions against NumPy."""

import numba
import numpy as np
import pytest

from unsmear import Constellation
from unsmear._kernels.vector import maths, simd
from unsmear._kernels.vector.simd import LANES, load, store
from unsmear._stream import segments

FUNCTIONS = ("exp2", "log2", "tanh", "cos_turns", "rint", "floor")


@numba.njit
def _apply_all(x, out):
    for at in range(0, len(x), LANES):
        values = load(x, at)
        store(out[0], at, maths.exp2(values))
        store(out[1], at, maths.log2(values))
        store(out[2], at, maths.tanh(values))
        store(out[3], at, maths.cos_turns(values))
        store(out[4], at, simd.rint(values))
        store(out[5], at, simd.floor(values))


@numba.njit
def _rearrange(square, indices, out):
    first = load(square, 0)
    store(out[0], 0, simd.row_totals(square, 0))
    store(out[1], 0, simd.narrowed(load(square, 0, simd.full_wide(0.0))))
    store(out[2], 0, simd.permute(first, load(indices, 0)))
    store(out[3], 0, maths.look_up(square, square.size, load(indices, 0)))
    store(out[4], 0, simd.tag_of(simd.tagged(simd.absolute(first), load(indices, 0))))
    return simd.total(first), simd.least(first)


def applied(function: str, x: np.ndarray) -> np.ndarray:
    out = np.empty((len(FUNCTIONS), len(x)), np.float32)
    _apply_all(x, out)
    return out[FUNCTIONS.index(function)]


@pytest.mark.parametrize(
    ("function", "x", "exact", "rtol", "atol"),
    [
        ("exp2", np.linspace(-120, 127, 4096), np.exp2, 5e-6, 0),
        ("log2", np.geomspace(1e-36, 1e37, 4096), np.log2, 2e-7, 1e-6),
        ("log2", np.linspace(0.5, 2, 4096), np.log2, 0, 1e-6),
        ("tanh", np.linspace(-30, 30, 4096), np.tanh, 0, 1e-4),
        ("tanh", np.linspace(-2, 2, 4096), np.tanh, 1e-6, 0),
        ("cos_turns", np.linspace(-3, 3, 4096), lambda x: np.cos(2 * np.pi * x), 0, 5e-6),
        ("rint", np.arange(-32, 32) / 4, np.rint, 0, 0),
        ("floor", np.arange(-32, 32) / 4, np.floor, 0, 0),
    ],
)
def test_functions_match_numpy(function, x, exact, rtol, atol):
    x = x.astype(np.float32)
    np.testing.assert_allclose(applied(function, x), exact(x.astype(float)), rtol=rtol, atol=atol)


def test_extremes_stay_in_range():
    extremes = np.resize(np.array([-np.inf, -1e30, -200, np.nan], np.float32), LANES)
    assert (applied("exp2", extremes) == 2.0**maths.LEAST_EXPONENT).all()
    assert (np.abs(applied("tanh", np.concatenate([extremes, -extremes]))) <= 1).all()


def test_sums_and_shuffles_match_numpy():
    random = np.random.default_rng(0)
    square, indices = random.integers(-99, 99, (LANES, LANES)), random.integers(LANES**2, size=LANES)
    out = np.empty((5, LANES), np.float32)
    total, least = _rearrange(square.astype(np.float32), indices.astype(np.uint16), out)
    assert (total, least) == (square[0].sum(), square[0].min())
    expected = [square.sum(axis=1), square[:4].sum(axis=0), square[0, indices % LANES], square.flat[indices], indices]
    np.testing.assert_array_equal(out, expected)


@pytest.mark.parametrize("name", ["pam2", "psk8", "qam256"])
@pytest.mark.parametrize("count", [0, 1, 37])
def test_llrs_are_log_ratios_of_summed_posteriors(name, count):
    constellation = Constellation(name)
    posteriors = np.random.default_rng(count).dirichlet(np.full(len(constellation), 0.5), count)
    expected = np.log(posteriors @ constellation.bits) - np.log(posteriors @ (1 - constellation.bits))
    np.testing.assert_allclose(segments.llrs(posteriors, constellation), expected, atol=1e-4)


def test_certain_posteriors_give_finite_llrs():
    constellation = Constellation("qam16")
    llrs = segments.llrs(np.eye(16), constellation)
    assert np.isfinite(llrs).all()
    np.testing.assert_array_equal(llrs > 0, constellation.bits)
