"""What a snapshot of the present version holds."""

from typing import Annotated, Literal

from pydantic import Field

from unsmear._receiver.structure import Structure
from unsmear._snapshot.container import Entry
from unsmear._stream.progress import Progress
from unsmear.config import Config, Strict

VERSION = 2
Start = Annotated[int, Field(ge=-(2**20), le=2**55)]


class Header(Strict):
    """Arrays are named `tape.…`, `tally.…` or `receiver.…`."""

    config: Config
    parts: Literal[1, 2]  # real numbers in a sample
    progress: Progress
    structure: Structure | None
    starts: dict[str, Start]  # the position of each tape's first value
    axes: dict[str, tuple[str, ...]]  # the names of the weights, and of a network's inputs
    arrays: dict[str, Entry]  # in the order in which they follow
