"""What a call returns, from the library and from the clients alike."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from unsmear.constellation import Constellation
from unsmear.errors import InputError
from unsmear.protocol.outputs import TABLE

OUTPUTS = tuple(TABLE)  # the names of a result's arrays


class Burst(NamedTuple):
    """Where a burst was found, as listed in `Result.bursts`.

    >>> import unsmear
    >>> link = unsmear.simulate.link("pam2", 1000, delay=40, snr_db=20)
    >>> (burst,) = unsmear.Equalizer(constellation="pam2", search_range=64).process(link.samples, link.symbols).bursts
    >>> burst.index, round(burst.position)
    (0, 40)
    """

    index: int  # type: ignore[assignment]  # of its first symbol
    position: float  # of that symbol, in samples since the stream began; negative if before the capture
    snr_db: float
    carrier_offset: float  # cycles a symbol


class Source(Protocol):
    """Computes an output on its first use."""

    def compute(self, output: str) -> NDArray[Any]: ...


Element = TypeVar("Element", bound=np.generic)


class _Output(Generic[Element]):
    """Computed on first use. Python 3.11's `cached_property` would make all threads take turns."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, result: "Result", owner: type | None = None) -> NDArray[Element]:
        if result is None:
            return self
        array = result.__dict__[self._name] = result._compute(self._name)
        return array


class Result:
    """Decisions and posteriors for n = `len(result)` symbols from index `start`, on M points.

    Attributes:
        symbols: (n,) uint16, indices into the constellation's points.
        posteriors: (n, M) float32; each row sums to 1.
        llrs: (n, log2 M) float32, ln(P(bit = 1) / P(bit = 0)), most significant bit first, always finite.
        equalized: (n,) soft values at the points' scale: float32, or complex64 if the points are complex.
        locked: (n,) bool, false where the posteriors are flat.
        resolved: (n,) bool, false while rotation or sign is unknown.
        bursts: those found in this call.

    With several streams, every array has an axis for them after the first.
    Each array is either passed in or computed from `source` on first use.

    >>> import unsmear
    >>> link = unsmear.simulate.link("pam4", 3000, taps=[1, 0.4], snr_db=30)
    >>> equalizer = unsmear.Equalizer(constellation="pam4")
    >>> out = Result.join([equalizer.process(link.samples, link.symbols[:1000]), equalizer.flush()])
    >>> out, out.posteriors.shape, out.llrs.shape
    (<Result of 3000 symbols from index 0>, (3000, 4), (3000, 2))
    >>> np.array_equal(out.symbols[1000:2990], link.symbols[1000:2990])
    True
    """

    symbols = _Output[np.uint16]()
    posteriors = _Output[np.float32]()
    llrs = _Output[np.float32]()
    equalized = _Output[Any]()
    locked = _Output[np.bool_]()
    resolved = _Output[np.bool_]()

    def __init__(
        self,
        start: int,
        count: int,
        constellation: Constellation,
        bursts: Sequence[Burst] = (),
        source: Source | None = None,
        **outputs: NDArray[Any],
    ) -> None:
        self.start = start
        self.constellation = constellation
        self.bursts = list(bursts)
        self._count = count
        self._source = source
        self.__dict__.update(outputs)

    def __len__(self) -> int:
        return self._count

    def __repr__(self) -> str:
        return f"<Result of {len(self)} symbols from index {self.start}>"

    def stream(self, number: int) -> "Result":
        """One of the streams, counted from 0, with the shapes of a lone one."""
        return Result(self.start, len(self), self.constellation, self.bursts, _Picked(self, number))

    @staticmethod
    def join(parts: Iterable["Result"]) -> "Result":
        """One result from one or more consecutive ones. A gap or an overlap raises `InputError`."""
        if not (results := tuple(parts)):
            raise InputError("there are no results to join")
        for before, after in pairwise(results):
            if after.start != before.start + len(before):
                raise InputError(f"{after} does not follow {before}")
        first, bursts = results[0], [burst for result in results for burst in result.bursts]
        return Result(first.start, sum(map(len, results)), first.constellation, bursts, _Joined(results))

    def _compute(self, output: str) -> NDArray[Any]:
        if output == "llrs":
            self.constellation.bits_per_symbol  # noqa: B018  (refuses a constellation without bits)
        if self._source is None:
            raise AttributeError(f"this result has no {output}: ask for it in `outputs` when connecting")
        return self._source.compute(output)


class _Picked(NamedTuple):
    result: Result
    stream: int

    def compute(self, output: str) -> NDArray[Any]:
        array: NDArray[Any] = getattr(self.result, output)
        return (array if TABLE[output].has_streams(array) else array[:, None])[:, self.stream]


class _Joined(NamedTuple):
    results: tuple[Result, ...]

    def compute(self, output: str) -> NDArray[Any]:
        return np.concatenate([getattr(result, output) for result in self.results])
