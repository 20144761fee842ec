"""What a snapshot of the present version holds."""

from typing import Annotated, Literal

from pydantic import Field

from unsmear._receiver.structure import Structure
from unsmear._snapshot.container import Entry
from unsmear._stream.progress import Progress
from unsmear.config import Config, Strict

VERSION = 2
Start = Annotated[int, Field(ge=-(2**20), le=2**55)]


class Held(Strict):
    """Results that wait for another stream's. Unless they are flat, their arrays are named `held.N.…`."""

    count: Annotated[int, Field(ge=1, le=2**53)]
    resolved: bool
    filtered: bool


class StreamHeader(Strict):
    """Its arrays are named `tape.…`, `tally.…`, `receiver.…` or `held.…`."""

    progress: Progress
    structure: Structure | None
    starts: dict[str, Start]  # the position of each tape's first value
    axes: dict[str, tuple[str, ...]]  # the names of the weights, and of a network's inputs
    held: tuple[Held, ...] = ()


class Header(StreamHeader):
    """It describes the first stream. The arrays of the `others` have their number in front, as in `1/tape.labels`."""

    config: Config
    parts: Literal[1, 2]  # real numbers in a sample
    others: tuple[StreamHeader, ...] = ()
    arrays: dict[str, Entry]  # in the order in which they follow
