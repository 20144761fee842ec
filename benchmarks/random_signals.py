"""Signals as receivers deliver them: `auto` beside a plain receiver that is tuned with hindsight, on open eyes.

Errors are counted on the steps from symbol to symbol, at the best small delay, which forgives a rotation.

Usage: python benchmarks/random_signals.py [--signals 300] [--first-seed 0] [--workers 1] [--show SEED ...]
"""

import argparse
import math
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import plain_receiver
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

import unsmear
from unsmear import simulate

LENGTH, TAIL = 12_000, 600  # symbols of signal, and of noise after it
LABELS, SETTLING, EDGE = 500, 100, 64  # symbols that are not scored: labelled, a blind start's first, and the last
LAGS = range(-8, 9)
MARGIN = 1.1
ES_N0_DB = {"bpsk": 8, "pam4": 16, "qpsk": 11, "psk8": 16, "qam16": 18}  # for an SER near 1e-3


class Draw(NamedTuple):
    link: dict[str, Any]  # arguments of `simulate.link`
    told: dict[str, Any]  # and of the equalizer
    lead: int  # symbols of noise before the signal
    labels: int


def draw(seed: int) -> Draw:
    rng = np.random.default_rng(seed)

    def often(share: float) -> bool:
        return bool(rng.random() < share)

    def spread(low: float, high: float) -> float:
        return float(rng.choice([-1, 1]) * np.exp(rng.uniform(np.log(low), np.log(high))))

    name = str(rng.choice(list(ES_N0_DB)))
    period = float(rng.choice([2, 3, 4, 5, 6.67, 10, 20, 40, 150]))
    turns = unsmear.Constellation(name).is_complex or often(0.6)
    link: dict[str, Any] = {"rolloff": float(rng.choice([0.2, 0.35, 0.5])), "delay": rng.uniform(0, 1)}
    told: dict[str, Any] = {"constellation": name, "samples_per_symbol": period}
    if turns:
        link["phase"] = rng.uniform(0.1, 6.2)
        link["carrier_offset"] = spread(0.003, min(0.48, period / 2 - 0.8)) * often(0.8)
        link["carrier_ramp"] = spread(1e-7, 2e-5) * often(0.25)  # it sweeps up to a quarter of the symbol rate
        link["carrier_ramp"] = -math.copysign(link["carrier_ramp"], link["carrier_offset"])
        link["carrier_step"], link["carrier_step_at"] = spread(2e-4, 4e-3) * often(0.2), int(rng.integers(3000, 9000))
        link["phase_noise"] = abs(spread(1e-3, 0.015)) * often(0.3)
        if period >= 5 and often(0.6):
            link["passband"] = often(0.6)
            told["carrier"] = link["carrier"] = rng.uniform(1.25, min(period / 2 - 1.25, 8)) / period
        elif period >= 6 and often(0.5):
            link["neighbour_offset"], link["neighbour_db"] = 2.1 + abs(link["carrier_offset"]), rng.uniform(10, 40)
        elif period <= 3 and often(0.4):
            told["dispersion"], told["latency"] = spread(10, 300), 512
            link["dispersion"] = told["dispersion"]
            for key in ("carrier_offset", "carrier_step"):  # under dispersion they move the symbols in time too
                link[key] = link.get(key, 0) / 25
    link["clock_ppm"] = spread(30, 19_000) * often(0.7)
    if often(0.25):
        link["jitter_period"] = abs(spread(1000, 10_000))
        link["jitter"] = rng.uniform(0.2, 1) * link["jitter_period"] / 6000
    elif often(0.15) and abs(link["clock_ppm"]) < 14_000:
        link["spread_ppm"], link["spread_period"] = 5000, abs(spread(80_000, 300_000))
    halved = 2 if link.get("passband") else 1
    link["snr_db"] = ES_N0_DB[name] + rng.uniform(0, 6) - 10 * math.log10(period / halved / (1 if turns else 2))
    labels = LABELS * often(0.5)
    return Draw(link, told, int(rng.integers(500, 4000)) * (not labels and often(0.6)), labels)


def _wrong_steps(
    points: NDArray[Any], decided: NDArray[Any], sent: NDArray[Any], first: int
) -> tuple[NDArray[np.bool_], int]:
    """Of the scored symbols, and the delay of the decisions that makes them fewest."""
    wanted = points[sent[first + 1 : -EDGE]] / points[sent[first : -EDGE - 1]]
    padded = points[np.pad(decided, (EDGE, max(len(sent) - len(decided), 0)))]
    steps = padded[1:] / padded[:-1]
    wrong = {lag: np.abs(steps[EDGE + first + lag :][: len(wanted)] - wanted) > 0.01 for lag in LAGS}
    lag = min(wrong, key=lambda lag: wrong[lag].sum())
    return wrong[lag], lag


def plain_errors(drawn: Draw, samples: NDArray[Any], points: NDArray[Any], sent: NDArray[Any], first: int) -> int:
    link = drawn.link
    period = drawn.told["samples_per_symbol"] * (1 + link["clock_ppm"] / 1e6)
    offset = link.get("carrier_offset", 0) + link.get("carrier_ramp", 0) * drawn.lead
    mixer = link.get("carrier", 0) + offset / period
    filtered = plain_receiver.matched(samples, period, mixer, link["rolloff"], link.get("dispersion", 0))
    start = (drawn.lead + link["delay"]) * plain_receiver.RATE
    widths = product(plain_receiver.BANDWIDTHS, plain_receiver.BANDWIDTHS if "phase" in link else (0.0,))
    runs = (plain_receiver.decide(filtered, points + 0j, start, LENGTH, *each) for each in widths)
    return min(int(_wrong_steps(points, decided, sent, first)[0].sum()) for decided in runs)


def simulated(drawn: Draw, seed: int) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
    """The samples, the points and the sent symbols."""
    points = unsmear.Constellation(drawn.told["constellation"]).points
    sent = np.random.default_rng([seed, 1]).integers(len(points), size=LENGTH)
    values = np.concatenate([np.zeros(drawn.lead), points[sent], np.zeros(TAIL)])
    shape = {"samples_per_symbol": drawn.told["samples_per_symbol"], "pulse": "root_raised_cosine", "snr_of": "sent"}
    return simulate.link(points, values=values, seed=seed, **shape, **drawn.link).samples, points, sent


def judge(seed: int, verbose: bool) -> tuple[bool, bool, float]:
    """Whether `auto` kept up, whether it was honest, and its errors over the plain receiver's."""
    drawn = draw(seed)
    samples, points, sent = simulated(drawn, seed)
    equalizer, first = unsmear.Equalizer(**drawn.told), drawn.labels or SETTLING
    out = unsmear.Result.join([equalizer.process(samples, sent[: drawn.labels]), equalizer.flush()])
    period = drawn.told["samples_per_symbol"] * (1 + drawn.link["clock_ppm"] / 1e6)
    # Until the first lock, indices count the samples at the declared rate.
    begun = round(drawn.lead * period / drawn.told["samples_per_symbol"])
    wrong, lag = _wrong_steps(points, out.symbols[begun:], sent, first)
    confidence = np.pad(out.posteriors[begun:].max(axis=1), (0, LENGTH))[first + lag :][: len(wrong) + 1]
    sure = np.minimum(confidence[1:], confidence[:-1]) >= 0.99
    errors, plain = int(wrong.sum()), plain_errors(drawn, samples, points, sent, first)
    kept_up = errors <= MARGIN * plain + 3 * math.sqrt(4 * plain + 8)  # an error spoils two steps
    honest = np.sum(wrong & sure) <= 0.02 * sure.sum() + 10
    if verbose or not (kept_up and honest):
        shown = {name: float(f"{value:.3g}") for name, value in drawn.link.items() if value}
        verdict = "" if honest else f", {np.sum(wrong & sure)} SURE AND WRONG"
        setting = f"{drawn.labels} labels, lead {drawn.lead}, {drawn.told}, {shown}"
        print(f"seed {seed}: {errors} errors, plain {plain}{verdict}; {setting}", flush=True)
    return kept_up, bool(honest), (errors + 2) / (plain + 2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--signals", type=int, default=300)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--workers", type=int, default=1, help="processes")
    parser.add_argument("--show", type=int, nargs="+", help="describe just these signals")
    args = parser.parse_args()
    seeds = args.show or range(args.first_seed, args.first_seed + args.signals)
    unsmear.warm_up()  # or each worker would compile the kernels
    with ProcessPoolExecutor(args.workers, initializer=threadpool_limits, initargs=(1,)) as pool:
        kept_up, honest, ratios = np.array(list(pool.map(partial(judge, verbose=bool(args.show)), seeds))).T
    print(f"within {MARGIN} times the plain receiver's errors: {kept_up.sum():.0f} of {len(seeds)}")
    print(f"errors over the plain receiver's, median: {np.median(ratios):.2f}")
    print(f"sure and wrong: {len(seeds) - honest.sum():.0f}")


if __name__ == "__main__":
    main()
