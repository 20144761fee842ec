"""An equalizer that may be local or on a server."""

from typing import Protocol

from numpy.typing import ArrayLike

from unsmear import Config, Result, Stats


class Backend(Protocol):
    """What `unsmear.Equalizer` and `unsmear_client.RemoteEqualizer` have in common.

    >>> from unsmear import Equalizer
    >>> equalizer: Backend = Equalizer(constellation="pam4")
    >>> len(equalizer.process([0.3, -1.3])), len(equalizer.flush())
    (0, 2)
    """

    @property
    def config(self) -> Config: ...
    def process(
        self, samples: ArrayLike, training: ArrayLike | None = None, training_start: int | None = None
    ) -> Result: ...
    def flush(self) -> Result: ...
    def stats(self) -> Stats: ...
    def snapshot(self) -> bytes: ...
