"""Where each signal lies in the planes, computed from a receiver's sizes."""

from typing import NamedTuple

from unsmear._kernels.sizes import PLANE, ZEROS

PAIR = 2 * PLANE  # symbols always have two parts: known values may be complex where the points are not


class Planes(NamedTuple):
    """A place is that of a signal's first part at the step's first symbol. Adding a lag moves it by whole symbols."""

    channels: int
    streams: int
    parts: int  # real numbers in a sample
    rate: int  # working samples a symbol; each phase has its own planes

    @property
    def phasor(self) -> int:
        """What the mixer multiplied the samples by."""
        return ZEROS + PLANE

    @property
    def tone(self) -> int:
        return self.phasor + PAIR

    @property
    def symbols(self) -> int:
        return self.tone + PAIR

    @property
    def guide(self) -> int:
        """A detector's own signal, for each stream."""
        return self.symbol(self.streams)

    @property
    def samples(self) -> int:
        return self.guide + self.streams * PAIR

    @property
    def missing(self) -> int:
        return self.sample(self.channels, 0)

    @property
    def images(self) -> int:
        """The samples as they would be had their conjugates been mixed, conjugated."""
        return self.gap(self.channels, 0)

    @property
    def products(self) -> int:
        return self.images + (self.missing - self.samples) * (self.parts > 1)

    def symbol(self, stream: int) -> int:
        return self.symbols + stream * PAIR

    def sample(self, channel: int, tap: int) -> int:
        """`tap` counts working samples."""
        lag, phase = divmod(tap, self.rate)
        return self.samples + (channel * self.rate + phase) * self.parts * PLANE + lag

    def gap(self, channel: int, tap: int) -> int:
        """How much of that sample is missing, from 0 to 1."""
        lag, phase = divmod(tap, self.rate)
        return self.missing + (channel * self.rate + phase) * PLANE + lag

    def product(self, term: int) -> int:
        return self.products + term * self.parts * PLANE
