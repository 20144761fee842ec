"""Keeps Python blocks alive for as long as a flowgraph can call them.

GNU Radio's C++ side holds no reference to a Python block, and crashes on one that has been collected. Nor does it say
when it lets go. But a hierarchical block's name stays in its registry for exactly as long as someone holds the block.
"""

import itertools
from collections.abc import Sequence
from threading import RLock
from typing import Protocol

from gnuradio import gr


class Part(Protocol):
    running: bool  # a block that was taken out of a flowgraph runs on until the flowgraph is unlocked


_serials = itertools.count()
_kept: dict[str, Sequence[Part]] = {}
_keeping = RLock()


def unique_name(stem: str) -> str:
    """GNU Radio would number the blocks itself, but it reuses its numbers."""
    return f"{stem}_{next(_serials)}_"


def keep(owner: gr.hier_block2, parts: Sequence[Part]) -> None:
    """Holds `parts` while `owner` exists, and lets go of those whose owners no longer do."""
    with _keeping:
        for name, older in list(_kept.items()):
            if not _is_registered(name) and not any(part.running for part in older):
                del _kept[name]
        _kept[owner.symbol_name()] = parts


def _is_registered(name: str) -> bool:
    no_ports = gr.io_signature(0, 0, 0)
    try:
        gr.hier_block2("unsmear_probe", no_ports, no_ports).set_block_alias(name)
    except RuntimeError:  # it is taken
        return True
    return False
