"""Jitter tolerance: the most sinusoidal jitter under which PAM4 keeps an SER below 1e-3, by the jitter's period."""

from collections.abc import Callable

import numpy as np
import plain_receiver
from harness import prepare, print_heading, print_row
from matplotlib.figure import Figure
from plots import save

import unsmear
from unsmear import simulate

PERIODS = (100, 300, 1000, 3000, 10_000, 30_000)  # symbols
SWINGS = 0.02 * 2 ** (np.arange(48) / 4)  # symbols from peak to peak
COUNT, TRAINING, MOST_SER = 60_000, 2000, 1e-3
LINK = {"samples_per_symbol": 4, "pulse": "root_raised_cosine", "rolloff": 0.35, "snr_db": 15, "snr_of": "sent"}
WIDTHS = (0.0003, *plain_receiver.BANDWIDTHS)


def holds(decided: np.ndarray, link: simulate.Link) -> bool:
    scored = slice(TRAINING, COUNT - 200)
    return len(decided) >= scored.stop and np.mean(decided[scored] != link.symbols[scored]) < MOST_SER


def ours(link: simulate.Link) -> bool:
    equalizer = unsmear.Equalizer(constellation="pam4", samples_per_symbol=4)
    return holds(
        unsmear.Result.join([equalizer.process(link.samples, link.symbols[:TRAINING]), equalizer.flush()]).symbols, link
    )


def plain(link: simulate.Link) -> bool:
    filtered, points = plain_receiver.matched(link.samples, 4, 0, LINK["rolloff"]), link.constellation.points + 0j
    return any(holds(plain_receiver.decide(filtered, points, 0.0, COUNT, width, 0.0), link) for width in WIDTHS)


def tolerance(receiver: Callable[[simulate.Link], bool], period: float) -> float:
    """By bisection among the swings."""
    low, high = 0, len(SWINGS)
    while high - low > 1:
        middle = (low + high) // 2
        link = simulate.link("pam4", COUNT, jitter=SWINGS[middle], jitter_period=period, **LINK)
        low, high = (middle, high) if receiver(link) else (low, middle)
    return float(SWINGS[low])


def main() -> None:
    prepare()
    receivers = {"unsmear auto": ours, "Gardner loop, best width at each point": plain}
    curves = {name: [tolerance(receiver, period) for period in PERIODS] for name, receiver in receivers.items()}
    print_heading("Jitter period, symbols", *curves)
    for period, *swings in zip(PERIODS, *curves.values(), strict=True):
        print_row(f"{period:,}", *(f"{swing:.2g}" for swing in swings))
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.add_subplot(xlabel="Jitter frequency over the symbol rate", ylabel="Tolerance, symbols peak to peak")
    for name, swings in curves.items():
        axes.loglog(1 / np.array(PERIODS), swings, "o-", label=name)
    axes.legend()
    save(figure, "jitter-tolerance")


if __name__ == "__main__":
    main()
