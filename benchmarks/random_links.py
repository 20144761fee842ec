"""Does `auto` generalise? It meets every fixed kind on random links, and its posteriors are checked on each.

Usage: python benchmarks/random_links.py [--links 200] [--first-seed 0] [--workers 1] [--show SEED ...]
"""

import argparse
import math
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from links import shaping
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

import unsmear
from unsmear import simulate

PAYLOAD = 30_000
EDGE = 16  # the last symbols lack their look-ahead
MARGIN = 1.2
CONSTELLATIONS = ("pam2", "pam4", "pam4", "pam8", "qpsk", "psk8", "qam16", "qam16", "qam64", (-1, 0, 1), (0, 1, 2.2, 3))
# The share of links with each trouble. Each is drawn alone, so about 38% of links have none and 23% have several.
TROUBLES = {"skewed": 0.15, "shaped": 0.15, "lopsided": 0.15, "impulses": 0.15, "noise bursts": 0.15, "low SNR": 0.15}
FIXED = {
    "lms": "lms",
    "rls": "rls",
    "lms feedback": {"kind": "lms", "feedback": 5},
    "rls feedback": {"kind": "rls", "feedback": 5},
    "rls volterra": {"kind": "rls", "feedback": 5, "volterra": (5, 3)},
    "lre": "lre",
    "softmax": "softmax",
    "mse": "mse",
    "trellis": "trellis",
}


class Outcome(NamedTuple):
    errors: int
    predicted: float
    sure: int  # locked, resolved results of 0.99 or more
    sure_errors: int
    model: str


def clear_snr_db(constellation: unsmear.Constellation, is_complex: bool, oversampling: float) -> float:
    """The SNR at which a link with no echoes has an SER near 1e-2."""
    return 10 * math.log10((14 if is_complex else 26) / constellation.spacing**2 / oversampling)


def draw_channel(seed: int) -> tuple[dict[str, Any], int]:
    """A link with uniform traffic and Gaussian noise, and its training length."""
    rng = np.random.default_rng(seed)
    name = CONSTELLATIONS[rng.integers(len(CONSTELLATIONS))]
    constellation = unsmear.Constellation(name)
    turns = constellation.is_complex or rng.random() < 0.1
    length = int(rng.choice([1, 2, 3, 3, 5, 8, 16]))
    main = int(rng.integers(min(length, 3)))
    taps = rng.normal(size=length) + 1j * turns * rng.normal(size=length)
    taps *= rng.uniform(0.1, 0.6) * rng.uniform(0.5, 0.9) ** np.abs(np.arange(length) - main)
    taps[main] = 1
    oversampling = float(rng.choice([1, 1, 1, 2, 2, 3.3]))
    bent = rng.random() < 0.3
    settings = {
        "constellation": name,
        "taps": np.round(taps, 3).tolist(),
        "samples_per_symbol": oversampling,
        "snr_db": round(clear_snr_db(constellation, turns, oversampling) + rng.uniform(0, 7), 1),
        "square": round(bent * (not turns) * rng.uniform(-0.1, 0.1) / constellation.scale, 3),
        "cube": round(bent * rng.uniform(-0.04, 0) / constellation.scale**2, 3),
        "carrier_offset": round(turns * (rng.random() < 0.4) * rng.uniform(-0.005, 0.005), 5),
        "phase": round(turns * rng.uniform(0, 6.28), 2),
        "gain": float(10.0 ** rng.integers(-6, 7)),
    }
    return settings, int(rng.choice([64, 200, 500, 2000, 2000, 5000]))


def draw_prior(troubles: list[str], points: NDArray[Any], rng: np.random.Generator) -> NDArray[np.float64]:
    prior = shaping(points, rng.uniform(0.5, 2.5) * ("shaped" in troubles))
    if "lopsided" in troubles:
        tilt = points.real if rng.random() < 0.5 else rng.normal(size=len(points))  # to one side, or any way
        prior *= np.exp(rng.uniform(0.4, 1.2) * rng.choice([-1, 1]) * (tilt - tilt.mean()) / tilt.std())
    return prior / prior.sum()


def skew(payload: NDArray[Any], point_count: int, rng: np.random.Generator) -> list[str]:
    """Lets one symbol dominate some stretches, as in an unscrambled file, and says where."""
    notes = []
    for _ in range(rng.integers(1, 4)):
        length, symbol, share = int(10 ** rng.uniform(2.3, 4.2)), rng.integers(point_count), rng.uniform(0.7, 0.99)
        start = rng.integers(len(payload) - length)
        payload[start : start + length][rng.random(length) < share] = symbol
        notes.append(f"symbol {symbol} on {share:.0%} of payload {start} to {start + length}")
    return notes


def draw_noted(seed: int) -> tuple[dict[str, Any], int, list[str]]:
    """As `draw`, with the link's troubles in words."""
    settings, training = draw_channel(seed)
    rng = np.random.default_rng([seed, 1])  # a stream of its own leaves the channel as it is
    troubles = [name for name, share in TROUBLES.items() if rng.random() < share]
    constellation, count = unsmear.Constellation(settings["constellation"]), training + PAYLOAD
    if "low SNR" in troubles:  # down to 1.5 dB for QPSK and 8.4 dB for 16-QAM, as in coded links
        is_complex = constellation.is_complex or np.any(np.imag(settings["taps"])) or settings["phase"] != 0
        clear = clear_snr_db(constellation, is_complex, settings["samples_per_symbol"])
        settings["snr_db"] = round(clear - rng.uniform(2, 7), 1)
    if "impulses" in troubles:
        settings["impulse_share"] = round(10 ** rng.uniform(-3, -1.3), 4)
        settings["impulse_db"] = round(rng.uniform(10, 30), 1)
    if "noise bursts" in troubles:
        settings["noise_burst_at"] = sorted(rng.integers(training, count, rng.integers(1, 5)).tolist())
        settings["noise_burst_length"] = int(10 ** rng.uniform(1.3, 3.3))
        settings["noise_burst_db"] = round(rng.uniform(-10, 10), 1)
    if is_uneven := "shaped" in troubles or "lopsided" in troubles:
        settings["prior"] = prior = draw_prior(troubles, constellation.unit, rng)
        # The noise stays as strong against the points' spacing, or shaped links would make no errors.
        variance = prior @ np.abs(constellation.unit - prior @ constellation.unit) ** 2
        settings["snr_db"] = round(settings["snr_db"] + 10 * math.log10(variance), 1)
    if is_uneven or "skewed" in troubles:
        settings["symbols"] = symbols = rng.choice(len(constellation), count, p=settings.get("prior"))
        if is_uneven and rng.random() < 0.5:
            symbols[:training] = rng.integers(len(constellation), size=training)
            troubles.append("uniform training")
        if "skewed" in troubles:
            troubles += skew(symbols[training:], len(constellation), rng)
    return settings, training, troubles


def draw(seed: int) -> tuple[dict[str, Any], int]:
    """A link's arguments for `simulate.link`, and its training length."""
    return draw_noted(seed)[:2]


def run(link: simulate.Link, training: int, model: Any) -> Outcome:
    equalizer = unsmear.Equalizer(
        constellation=link.constellation, samples_per_symbol=link.samples_per_symbol, model=model
    )
    result = unsmear.Result.join([equalizer.process(link.samples, link.symbols[:training]), equalizer.flush()])
    payload = slice(training, len(link.symbols) - EDGE)
    wrong, confidence = result.symbols[payload] != link.symbols[payload], result.posteriors[payload].max(axis=1)
    sure = (confidence >= 0.99) & result.locked[payload] & result.resolved[payload]
    predicted = float(np.sum(1 - confidence, dtype=float))
    return Outcome(int(wrong.sum()), predicted, int(sure.sum()), int(wrong[sure].sum()), equalizer.stats().model)


def judge(seed: int, verbose: bool) -> tuple[bool, bool, float, float]:
    """Whether `auto` kept up, whether it was honest, its errors over the best rival's, and predicted over made."""
    settings, training, troubles = draw_noted(seed)
    link = simulate.link(count=training + PAYLOAD, seed=seed, **settings)
    auto = run(link, training, "auto")
    rivals = {name: run(link, training, m) for name, m in FIXED.items() if name != "lre" or link.constellation.has_bits}
    best = min(rivals, key=lambda name: rivals[name].errors)
    fewest = rivals[best].errors
    kept_up = auto.errors <= MARGIN * fewest + 3 * math.sqrt(2 * fewest + 4)  # errors come in pairs or more
    honest = auto.sure_errors <= 0.01 * auto.sure + 10
    if verbose or not (kept_up and honest):
        shown = {name: value for name, value in settings.items() if not isinstance(value, np.ndarray)}
        lines = [
            f"seed {seed}: {auto.errors} errors, {auto.predicted:.0f} predicted; {best} {fewest}; {auto.model}",
            f"{training} training symbols, {shown}",
            f"troubles: {', '.join(troubles) or 'none'}",
            f"{auto.sure_errors} wrong of {auto.sure} rated 0.99 or more" + ("" if honest else "  OVERCONFIDENT"),
        ]
        print("\n    ".join(lines), flush=True)
    calibration = auto.predicted / auto.errors if auto.errors >= 100 else np.nan
    return kept_up, honest, (auto.errors + 1) / (fewest + 1), calibration


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--links", type=int, default=200)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--workers", type=int, default=1, help="processes")
    parser.add_argument("--show", type=int, nargs="+", help="describe just these links")
    args = parser.parse_args()
    seeds = args.show or range(args.first_seed, args.first_seed + args.links)
    unsmear.warm_up()  # or each worker would compile the kernels
    with ProcessPoolExecutor(args.workers, initializer=threadpool_limits, initargs=(1,)) as pool:
        kept_up, honest, ratios, predicted = np.array(list(pool.map(partial(judge, verbose=bool(args.show)), seeds))).T
    print(f"within {MARGIN} times the best fixed kind: {kept_up.sum():.0f} of {len(seeds)}")
    print(f"errors over the best fixed kind's, geometric mean: {np.exp(np.log(ratios).mean()):.2f}")
    print(f"locked over confident wrong output: {len(seeds) - honest.sum():.0f}")
    print("predicted over made, 5th, 50th and 95th percentile:", np.nanpercentile(predicted, [5, 50, 95]).round(2))


if __name__ == "__main__":
    main()
