"""Posteriors from a model's evidence, and LLRs from posteriors."""

import numpy as np

from unsmear._kernels.job import SOFT, TABLE
from unsmear._kernels.sizes import Floats
from unsmear._kernels.vector.jit import Boxed, Record, entry, inline
from unsmear._kernels.vector.maths import LEAST_EXPONENT, LN2, exp2, log2
from unsmear._kernels.vector.simd import LANES, Vector, full, load, maximum, minimum, store, where

LEAST_CHANCE = 2.0**LEAST_EXPONENT
LEAST_LOG_ODDS = -110.0  # bits; leaves room to divide by 256 points' mass


@inline
def closeness(points: Record, m: int, re: Vector, im: Vector) -> Vector:
    off_re, off_im = re - points[0, m], im - points[1, m]
    return 0.0 - off_re * off_re - off_im * off_im


@entry
def fill_posteriors(values: Floats, alphabets: Boxed, out: Floats, means: Floats, memory: Boxed) -> None:
    """`out`, (n, M), and the posterior `means`, (2, padded n), from the rows that `advance` wrote."""
    alphabet, odds = alphabets[0], memory[0].posteriors.odds
    row, size, gaussian = values.shape[1], alphabet.count, len(values) == TABLE
    for t in range(0, len(out), LANES):
        sharp, re, im, best = (
            load(values, t),
            load(values, SOFT * row + t),
            load(values, (SOFT + 1) * row + t),
            full(-1e30),
        )
        for m in range(size):
            evidence = closeness(alphabet.points, m, re, im) if gaussian else load(values, (TABLE + m) * row + t)
            store(odds, m * LANES, evidence)
            best = maximum(evidence, best)
        mass = full(0.0)
        for m in range(size):
            log = minimum(maximum((load(odds, m * LANES) - best) * sharp, LEAST_LOG_ODDS), 0.0)
            chance = exp2(where(sharp > 0.0, log, 0.0))
            store(odds, m * LANES, chance)
            mass += chance
        scale, mean_re, mean_im = 1.0 / mass, full(0.0), full(0.0)
        for m in range(size):
            chance = load(odds, m * LANES) * scale
            store(odds, m * LANES, chance)
            mean_re, mean_im = mean_re + chance * alphabet.points[0, m], mean_im + chance * alphabet.points[1, m]
        store(means, t, mean_re)
        store(means, means.shape[1] + t, mean_im)
        for lane in range(np.uint64(min(LANES, len(out) - t))):
            for m in range(np.uint64(size)):
                out[np.uint64(t) + lane, m] = odds[m * np.uint64(LANES) + lane]


@entry
def fill_llrs(posteriors: Floats, alphabets: Boxed, out: Floats, memory: Boxed) -> None:
    """`out`, (n, bits): ln(P(bit = 1) / P(bit = 0)), most significant bit first."""
    bit_labels, work = alphabets[0].bit_labels, memory[0].posteriors
    size, bits, chances, ratios = posteriors.shape[1], out.shape[1], work.odds, work.llrs
    for t in range(0, len(out), LANES):
        count = np.uint64(min(LANES, len(out) - t))
        for lane in range(count):
            for m in range(np.uint64(size)):
                chances[m * np.uint64(LANES) + lane] = posteriors[np.uint64(t) + lane, m]
        for bit in range(bits):
            one, zero = full(LEAST_CHANCE), full(LEAST_CHANCE)
            for m in range(size):
                chance, is_one = load(chances, m * LANES), np.float32(bit_labels[m] >> (bits - 1 - bit) & 1)
                one, zero = one + chance * is_one, zero + chance * (np.float32(1) - is_one)
            store(ratios, bit * LANES, log2(one / zero) * LN2)
        for lane in range(count):
            for bit in range(np.uint64(bits)):
                out[np.uint64(t) + lane, bit] = ratios[bit * np.uint64(LANES) + lane]


@entry
def fill_equalized(rows: Floats, first: int, scale: float, centre: complex, out: Floats) -> None:
    """`out`, (n, 1 or 2 parts), at the points' scale, from two rows at unit scale. NaN gives the centre."""
    for part in range(out.shape[1]):
        offset, row = centre.imag if part else centre.real, rows[first + part]
        for t in range(np.uint64(len(out))):
            out[t, part] = offset + (scale * row[t] if abs(row[t]) < 1e30 else 0.0)
