"""True error rates and information rate, on sent symbols that the equalizer was not told."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unsmear import UNKNOWN, Constellation, Result
from unsmear.capture.training import Sent
from unsmear.config import Frame

SMALLEST_POSTERIOR = 2.0**-40  # so that one sure error costs 40 bits, not infinity
SKEW = 16  # bits of evidence that the symbols are not equally likely
RUN = 64  # symbols; a run this long does not recur by chance
RUNS_REMEMBERED = 2**20
SYMBOLS_TO_ALIGN = 256
COUNTS = ("scored_unlocked", "scored_repeats", "errors", "errors_predicted", "bit_errors")
RATES = ("ser", "ber", "information_rate")
SHIFTS = 32  # symbols either way by which a blind start may be off


def rotations(constellation: Constellation) -> list[NDArray[np.uint16]]:
    """For each rotation that maps the points onto themselves, (M,) what each symbol becomes.

    >>> [turned.tolist() for turned in rotations(Constellation("pam4"))]
    [[0, 1, 2, 3], [3, 2, 1, 0]]
    """
    turns = np.exp(2j * np.pi * np.arange(constellation.symmetry) / constellation.symmetry)
    centre, scale = constellation.centre, constellation.scale
    return [constellation.nearest(centre + scale * constellation.unit * turn) for turn in turns]


def pooled(streams: list[dict[str, Any]]) -> dict[str, Any]:
    """From each stream's figures, those of all their symbols. Several keep their own under `streams`.

    >>> pooled([{"scored": 10, "errors": 1, "ser": 0.1}, {"scored": 30, "errors": 0, "ser": 0.0}])["ser"]
    0.025
    """
    if len(streams) < 2:
        return streams[0] if streams else {"scored": 0}
    scored = [each for each in streams if each["scored"]]
    figures: dict[str, Any] = {"scored": sum(each["scored"] for each in scored)}
    for name in (name for name in COUNTS + RATES if scored and name in scored[0]):
        shares = [each["scored"] / figures["scored"] if name in RATES else 1 for each in scored]
        is_known = scored[0][name] is not None
        figures[name] = (
            sum(each[name] * share for each, share in zip(scored, shares, strict=True)) if is_known else None
        )
    return figures | {"streams": streams}


class Score:
    """Counts from symbol `trained` on. Unlocked symbols count like any other.

    With nothing trained, rotation and delay are unknown, so they are fitted once, on the first locked symbols.

    >>> from unsmear.capture.training import from_pattern
    >>> pam2 = Constellation("pam2")
    >>> score = Score(from_pattern("prbs7", pam2), 1, pam2)  # it begins with six zeros
    >>> decided = np.array([1, 0, 0, 1, 0])
    >>> score.add(Result(0, 5, pam2, symbols=decided, posteriors=np.eye(2)[decided], locked=np.ones(5, bool)))
    >>> score.figures()["scored"], score.figures()["ser"]
    (4, 0.25)
    """

    def __init__(self, sent: Sent, trained: int, constellation: Constellation, frame: Frame | None = None) -> None:
        self.sent, self.trained, self.constellation, self.frame = sent, trained, constellation, frame
        self._burst_start = 0
        self.turned = np.arange(len(constellation), dtype=np.uint16)  # what the sent symbols come out as
        self.shift, self.degrees = 0, 0.0
        self._unaligned: list[Result] | None = None if trained or frame else []
        self._pairs = np.zeros((len(constellation),) * 2, np.int64)  # sent by decided
        self._log_posterior = self._doubt = 0.0
        self._unlocked = self._repeated = 0
        self._weights = np.random.default_rng(0).integers(2**64, size=RUN, dtype=np.uint64)
        taught = sent.read(0, min(trained, RUNS_REMEMBERED)).astype(np.uint64)
        self._trained_runs = np.unique(np.correlate(taught, self._weights)) if len(taught) >= RUN else None
        self._partial_run = np.empty(0, np.uint16)

    def add(self, result: Result) -> None:
        """Takes the next result, which needs `symbols`, `posteriors` and `locked`."""
        if self._unaligned is None or not (self._unaligned or result.locked.any()):
            self._count(result)
            return
        self._unaligned.append(result)
        joined = Result.join(self._unaligned)
        if joined.locked.sum() >= SYMBOLS_TO_ALIGN or len(joined) >= SYMBOLS_TO_ALIGN**2:
            self._align()

    def expected(self, result: Result) -> NDArray[np.uint16]:
        """(n,) what a result's symbols should be."""
        labels = self.sent.read(result.start + self.shift, result.start + self.shift + len(result))
        return np.where(labels == UNKNOWN, labels, self.turned.take(labels, mode="clip"))

    def figures(self) -> dict[str, Any]:
        """The scores so far, by the names that the command's JSON gives them."""
        if self._unaligned:
            self._align()
        count = int(self._pairs.sum())
        if not count:
            return {"scored": 0}
        pairs = self._pairs[np.ix_(self.turned, self.turned)]
        errors = count - int(pairs.trace())
        bit_errors = ber = None
        if self.constellation.has_bits:
            bits = self.constellation.bits
            bit_errors = int(np.sum(pairs * (bits[:, None] != bits).sum(axis=2)))
            ber = bit_errors / count / bits.shape[1]
        shares = (sent := pairs.sum(axis=1))[sent > 0] / count
        entropy, uniform = float(-shares @ np.log2(shares)), math.log2(len(self.constellation))
        if (uniform - entropy) * count < len(self.constellation) + SKEW:  # chance gives as much
            entropy = uniform
        return {
            "scored": count,
            "scored_unlocked": self._unlocked,
            "scored_repeats": self._repeated,
            "errors": errors,
            "errors_predicted": self._doubt,
            "ser": errors / count,
            "bit_errors": bit_errors,
            "ber": ber,
            "information_rate": max(0.0, entropy + self._log_posterior / count),
            **({} if self.trained else {"rotation_degrees": self.degrees, "shift": self.shift}),
        }

    def _align(self) -> None:
        result, self._unaligned = Result.join(self._unaligned or []), None
        locked = np.flatnonzero(result.locked)[: 4 * SYMBOLS_TO_ALIGN]
        labels = self.sent.read(result.start - SHIFTS, result.start + len(result) + SHIFTS)
        options = rotations(self.constellation)

        def agreement(option: tuple[int, int]) -> int:
            sent = labels[locked + SHIFTS + option[0]]
            return int(
                np.sum((options[option[1]].take(sent, mode="clip") == result.symbols[locked]) & (sent != UNKNOWN))
            )

        shifts = sorted(range(-SHIFTS, SHIFTS + 1), key=abs)
        self.shift, turn = max(((shift, turn) for shift in shifts for turn in range(len(options))), key=agreement)
        self.turned, self.degrees = options[turn], 360 * turn / len(options)
        self._count(result)

    def _declared(self, result: Result, frame: Frame) -> NDArray[np.bool_]:
        """The preambles and pilots, which the equalizer knows."""
        starts = np.array([self._burst_start, *(burst.index for burst in result.bursts if frame.preamble)])
        self._burst_start = int(starts[-1])
        indices = np.arange(result.start, result.start + len(result))
        in_burst = indices - starts[starts.searchsorted(indices, "right") - 1]
        declared: NDArray[np.bool_] = in_burst < len(frame.preamble or ())
        declared[frame.place_pilots(in_burst)[0]] = True
        return declared

    def _count(self, result: Result) -> None:
        expected = self.expected(result)
        expected[: max(0, self.trained - result.start)] = UNKNOWN
        if self.frame:
            expected[self._declared(result, self.frame)] = UNKNOWN
        rows = np.flatnonzero(expected != UNKNOWN)
        if not len(rows):
            return
        expected, decided, size = expected[rows], result.symbols[rows], len(self.constellation)
        pairs = expected.astype(np.intp) * size + decided
        self._doubt += len(rows) - float(result.posteriors[rows, decided].sum(dtype=float))
        self._pairs += np.bincount(pairs, minlength=size**2).reshape(size, size)
        posteriors = np.maximum(result.posteriors[rows, expected], SMALLEST_POSTERIOR)
        self._log_posterior += float(np.log2(posteriors).sum(dtype=float))
        self._unlocked += len(rows) - int(np.count_nonzero(result.locked[rows]))
        if self._trained_runs is not None:
            labels = np.concatenate([self._partial_run, expected])
            whole, self._partial_run = np.split(labels, [len(labels) - len(labels) % RUN])
            runs = whole.reshape(-1, RUN) @ self._weights
            found = self._trained_runs.take(self._trained_runs.searchsorted(runs), mode="clip")
            self._repeated += RUN * int(np.count_nonzero(found == runs))
