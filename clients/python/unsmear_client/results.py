"""Answers as the library's result type."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from unsmear import Constellation, Result
from unsmear.protocol.messages import Decisions


class _Received(NamedTuple):
    answers: Sequence[Decisions]
    constellation: Constellation

    def compute(self, output: str) -> NDArray[Any]:
        sent = self.answers[0].outputs
        if output in sent:
            # Also for a single answer: the copy is writable, as the library's arrays are.
            return np.concatenate([answer.outputs[output] for answer in self.answers])
        if output == "llrs" and "posteriors" in sent:
            from unsmear._stream.segments import llrs  # loads Numba, so only for those who ask

            return llrs(self.compute("posteriors"), self.constellation)
        raise AttributeError(f"this result has no {output}: name it in `outputs` when connecting")


def as_result(answers: Sequence[Decisions], constellation: Constellation) -> Result:
    """One result from one or more consecutive answers."""
    size = sum([answer.size for answer in answers])
    bursts = [burst for answer in answers for burst in answer.bursts]
    return Result(answers[0].start, size, constellation, bursts, _Received(answers, constellation))
