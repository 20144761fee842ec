"""A model's structure."""

from typing import NamedTuple

from unsmear._kernels.detectors.records import FEW_STATES
from unsmear._kernels.sizes import MAX_FEEDBACK
from unsmear.config import MAX_CUBES, MAX_LOOK_AHEAD, MAX_SQUARES, MAX_TAPS, Config, Filtered, Network, Trellis


class Structure(NamedTuple):
    """Taps count samples at the working rate, and everything else symbols."""

    detector: str  # a key of DETECTORS
    ahead: int  # if generative: the sample predicted, relative to the symbol's own, so zero or less
    behind: int
    feedback: int
    conjugate: bool = False
    squares: int = 0  # samples that form second-order products,
    band: int = 0  # each with those up to this far from it
    cubes: int = 0
    patterns: bool = False
    generative: bool = False
    offset: bool = True  # learn a constant too
    bent: bool = False  # a channel model's echoes pass through a learned curve
    tone: bool = False  # subtract one
    states: int = FEW_STATES  # of a trellis
    images: bool = False  # taps on the image that the receiver's own I/Q imbalance makes

    @property
    def taps(self) -> range:
        return range(self.ahead - self.behind, self.ahead) if self.generative else range(-self.behind, self.ahead + 1)

    def is_within_limits(self, rate: int) -> bool:
        """Those of the settings, which the kernels' buffers are sized for."""
        sizes = self.behind, self.feedback, self.squares, self.band, self.cubes
        bounds = MAX_TAPS - 1 - abs(self.ahead), MAX_FEEDBACK, MAX_SQUARES, MAX_SQUARES, MAX_CUBES
        placed = rate == 1 and self.ahead <= 0 if self.generative else 0 <= self.ahead <= MAX_LOOK_AHEAD * rate
        return placed and all(0 <= size <= bound for size, bound in zip(sizes, bounds, strict=True))

    def describe(self) -> str:
        words = [
            "channel model"
            if self.generative
            else f"{len(self.taps)} tap{'s' * (len(self.taps) > 1)} ({self.ahead} ahead)"
        ]
        extras = {
            f"{self.feedback} feedback": self.feedback,
            "conjugate taps": self.conjugate,
            "image taps": self.images,
            f"second-order terms over {self.squares}": self.squares,
            f"third-order terms over {self.cubes}": self.cubes,
            "learned patterns": self.patterns,
            "a learned bend": self.bent,
            "a tone removed": self.tone,
            f"{self.states} states": self.states != FEW_STATES,
        }
        return ", ".join(words + [extra for extra, present in extras.items() if present])


def fixed_structure(config: Config, model: Filtered) -> Structure:
    taps, cursor = config.span(model)
    squares, cubes = model.volterra
    return Structure(
        "trellis" if isinstance(model, Trellis) else "network" if isinstance(model, Network) else "slicer",
        ahead=cursor,
        behind=taps - 1 - cursor,
        feedback=model.feedback,
        conjugate=model.conjugate,
        squares=squares,
        band=squares,
        cubes=cubes,
        patterns=isinstance(model, Trellis) and model.patterns,
    )
