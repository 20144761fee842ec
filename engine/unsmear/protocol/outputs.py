"""The one table of a result's arrays: their names, types and shapes, in memory, in frames and in files."""

from collections.abc import Collection
from functools import lru_cache
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from unsmear.constellation import Constellation


class Widths(NamedTuple):
    """The sizes that depend on the settings."""

    points: int
    bits: int
    parts: int  # of a value: 1 if real, 2 if complex
    streams: int = 1


class Output(NamedTuple):
    element: np.dtype[Any]
    width: Literal["points", "bits", "parts"] | None = None  # elements for each symbol, if not one

    def has_streams(self, array: NDArray[Any]) -> bool:
        """Whether an array of this output has an axis for several streams."""
        return array.ndim > 1 + (self.width in ("points", "bits"))

    def row(self, widths: Widths) -> np.dtype[Any]:
        """One symbol's worth."""
        element = np.dtype("<c8") if self.width == "parts" and widths.parts == 2 else self.element
        columns = (getattr(widths, self.width),) if self.width in ("points", "bits") else ()
        return np.dtype((element, (widths.streams,) * (widths.streams > 1) + columns))


# An output's place here is its bit in a binary frame's mask, so add new ones at the end.
TABLE = {
    "symbols": Output(np.dtype("<u2")),
    "posteriors": Output(np.dtype("<f4"), "points"),
    "llrs": Output(np.dtype("<f4"), "bits"),
    "equalized": Output(np.dtype("<f4"), "parts"),
    "locked": Output(np.dtype("?")),
    "resolved": Output(np.dtype("?")),
}


def row_types(outputs: Collection[str], constellation: Constellation, streams: int = 1) -> dict[str, np.dtype[Any]]:
    """One symbol's worth of each output. Refuses LLRs for a constellation without bits.

    >>> row_types(["symbols", "llrs", "equalized"], Constellation("qam16"))
    {'symbols': dtype('uint16'), 'llrs': dtype(('<f4', (4,))), 'equalized': dtype('complex64')}
    """
    bits = constellation.bits_per_symbol if "llrs" in outputs else 0
    widths = Widths(len(constellation), bits, 2 if np.iscomplexobj(constellation.points) else 1, streams)
    return {output: TABLE[output].row(widths) for output in outputs}


@lru_cache(maxsize=256)
def bytes_per_symbol(outputs: tuple[str, ...], constellation: Constellation, streams: int = 1) -> int:
    """What one symbol adds to a binary answer."""
    rows = row_types(outputs, constellation, streams)
    return sum(rows[output].itemsize for output in outputs)
