"""The engine's network kernel on its own: no search, lock gate, rehearsal, calibration or change detector."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from unsmear import Config
from unsmear._kernels.detectors import network
from unsmear._kernels.detectors.kinds import NetworkDetector
from unsmear._kernels.records import ReceiverData
from unsmear._kernels.scratch import scratch
from unsmear._kernels.sizes import BLOCK, Floats, Labels
from unsmear._kernels.vector.jit import Record, entry
from unsmear._receiver.plan import Plan
from unsmear._receiver.receiver import Receiver


class Predictions(NamedTuple):
    """Each made before its symbol's label was learned."""

    decided: Labels
    evidence: Floats  # (n, M) log2 posteriors, less a constant; a Gaussian head has none

    @property
    def posteriors(self) -> NDArray[np.float64]:
        return softmax(self.evidence.astype(float) * np.log(2), axis=1)


@entry
def _learn(rx: ReceiverData, padded_samples: Floats, labels: Labels, out: Predictions, scratch: Record) -> None:
    front_end = rx.shape.front_end
    for at in range(0, len(labels), BLOCK):
        count = min(BLOCK, len(labels) - at)
        for t in range(-front_end.before, count + front_end.after):
            scratch.planes[front_end.places.samples + t] = padded_samples[front_end.before + at + t]
        for t in range(count):
            scratch.observed.label[t], scratch.network.paces[t] = labels[at + t], 1
        network.run(rx, count, scratch)
        for t in range(count):
            out.decided[at + t] = scratch.detected.decided[t]
            for m in range(out.evidence.shape[1]):
                out.evidence[at + t, m] = scratch.detected.table[m, t]


def bare_receiver(plan: Plan, seed: int) -> Receiver:
    """With the paper's network: random first weights, and no guide."""
    detector = NetworkDetector(
        plan.fixed, plan.layout(plan.fixed), plan.constellation, plan.config.model, bare_seed=seed
    )
    return Receiver(plan, plan.fixed, detector=detector)


def learn(config: Config, samples: NDArray[Any], labels: Labels, seed: int) -> Predictions:
    """Train a new network on real, symbol-spaced samples, scaled to unit power."""
    receiver = bare_receiver(Plan(config, parts=1), seed)
    padded = np.pad(samples / samples.std(), (receiver.layout.before, receiver.layout.after)).astype(np.float32)
    columns = 0 if config.model.kind == "mse" else len(receiver.plan.constellation)
    out = Predictions(np.empty_like(labels), np.empty((len(labels), columns), np.float32))
    _learn(receiver._rx, padded, labels, out, scratch()[0])
    return out
