"""A streaming channel equalizer: samples in, symbol decisions and posterior probabilities out."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from unsmear.config import Config
from unsmear.constellation import UNKNOWN, Constellation
from unsmear.errors import InputError, SnapshotError
from unsmear.result import Burst, Result
from unsmear.stats import Stats

if TYPE_CHECKING:
    from unsmear._warm import warm_up
    from unsmear.equalizer import Equalizer

__all__ = [
    "UNKNOWN",
    "Burst",
    "Config",
    "Constellation",
    "Equalizer",
    "InputError",
    "Result",
    "SnapshotError",
    "Stats",
    "warm_up",
]

# These load Numba, which a client does not need.
_LAZY = {"Equalizer": "unsmear.equalizer", "warm_up": "unsmear._warm"}


def __getattr__(name: str) -> Any:
    if name in ("search", "simulate"):
        return import_module(f"unsmear.{name}")
    if name not in _LAZY:
        raise AttributeError(f"module 'unsmear' has no attribute {name!r}")
    return getattr(import_module(_LAZY[name]), name)
