"""`auto`'s errors, log loss and honesty on the acceptance links and the wide links: see docs/accuracy.md."""

from typing import Any, NamedTuple

import links
import numpy as np
from harness import Capture, chosen, print_heading, print_row
from wide_links import WIDE

import unsmear

CHUNK = 4096  # symbols
LEAST_POSTERIOR = 1e-12  # keeps the log loss finite
FEWEST_TO_COMPARE = 20  # errors


class Score(NamedTuple):
    """Over the symbols that had no label."""

    symbols: int
    errors: int
    predicted: float  # errors, by the posteriors
    log_loss: float  # bits a symbol
    model: str

    @property
    def ser(self) -> float:
        return self.errors / self.symbols


def score(capture: Capture, **settings: Any) -> Score:
    equalizer = capture.equalizer(**settings)
    out = unsmear.Result.join([*(equalizer.process(*chunk) for chunk in capture.chunks(CHUNK)), equalizer.flush()])
    payload = capture.payload()
    sent, posteriors = capture.symbols[payload], out.posteriors[payload].astype(float)
    return Score(
        len(payload),
        int(np.sum(out.symbols[payload] != sent)),
        float(np.sum(1 - posteriors.max(axis=1))),
        float(-np.log2(np.maximum(posteriors[np.arange(len(sent)), sent], LEAST_POSTERIOR)).mean()),
        equalizer.stats().model,
    )


def main() -> None:
    makers = links.available() | {name: wide.link for name, wide in WIDE.items()}
    names = chosen(makers, __doc__)
    print_heading("Link", "`auto` SER", "Errors predicted / made", "Log loss, bits", "Target", "Model")
    for name in names:
        got = score(makers[name]())
        honesty = f"{got.predicted / got.errors:.2f}" if got.errors >= FEWEST_TO_COMPARE else "–"
        target = WIDE[name].target if name in WIDE else "–"
        print_row(name, f"{got.ser:.5f}", honesty, f"{got.log_loss:.5f}", target, got.model.removeprefix("auto: "))


if __name__ == "__main__":
    main()
