"""The streaming equalizer."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from unsmear import _snapshot
from unsmear._receiver.plan import Plan, least_parts
from unsmear._stream import reviewing
from unsmear._stream.bundle import Bundle
from unsmear._stream.core import Stream
from unsmear._stream.figures import stats_of, together
from unsmear.config import Adapt, Config
from unsmear.constellation import Constellation
from unsmear.errors import InputError
from unsmear.inputs import as_labels, as_samples, check_training_start
from unsmear.result import Result
from unsmear.stats import Stats

STEADY_SYMBOLS = 2048


class Filter(NamedTuple):
    """What one stream's model has learned.

    >>> Equalizer(constellation="qpsk", channels=2, streams=2).filters[1].taps.shape
    (0,)
    """

    taps: NDArray[Any]
    feedback_taps: NDArray[Any]


class Equalizer:
    """Turns received samples, and any training, into decisions and posteriors. Use each from one thread at a time.

    The keyword arguments are the fields of `Config`.

    >>> from unsmear import Result, simulate
    >>> link = simulate.link("pam4", 5000, taps=[1, 0.5], delay=30, snr_db=25)
    >>> equalizer = Equalizer(constellation="pam4")
    >>> out = Result.join([equalizer.process(link.samples, training=link.symbols[:1000]), equalizer.flush()])
    >>> out.posteriors.shape, int((out.symbols[1000:5000] != link.symbols[1000:]).sum())
    ((5030, 4), 0)
    """

    def __init__(self, config: Config | None = None, /, **settings: Any) -> None:
        if config is not None and not isinstance(config, Config):
            raise TypeError(f"settings are keyword arguments: write Equalizer(constellation={config!r:.40})")
        self._start(config if config and not settings else Config(**{**dict(config or {}), **settings}))

    def _start(self, config: Config) -> None:
        self._bundle = Bundle.new(Plan(config, least_parts(config)))

    @property
    def config(self) -> Config:
        return self._bundle.first.plan.config

    @property
    def constellation(self) -> Constellation:
        return self._bundle.first.plan.constellation

    def process(
        self, samples: ArrayLike, training: ArrayLike | None = None, training_start: int | None = None
    ) -> Result:
        """Take any number of samples, and return the results that have become ready.

        `samples` is (n,) or (n, channels), real or complex. `training` is (k,) or (k, streams) symbol indices, or
        UNKNOWN. Its first has index `training_start`: by default, that of the first symbol in these samples if there
        were no delay. A call that raises `InputError` has changed nothing.
        """
        bundle, stream, config = self._bundle, self._bundle.first, self.config
        samples = as_samples(samples, config.channels)
        widens = samples.dtype.kind == "c" and stream.plan.parts == 1 and len(samples) > 0
        if widens and not stream.is_idle:
            if (imaginary := np.isfinite(samples) & (samples.imag != 0)).any():
                raise InputError(
                    f"sample {samples.flat[imaginary.argmax()]} is complex, but this burst began with real samples: "
                    "send complex ones from its start"
                )
            widens = False
        check_training_start(training_start, training is not None)
        if training is not None:
            first = self.next_label if training_start is None else int(training_start)
            bundle.add_labels(as_labels(training, len(self.constellation), config.streams), first, len(samples))
        if widens:
            bundle.widen()
        start = bundle.cursor
        bundle.feed(samples)
        return bundle.take(start)

    def flush(self) -> Result:
        """End the burst: return what is pending and drop queued labels. What was learned stays, and indices run on."""
        start = self._bundle.cursor
        self._bundle.flush()
        return self._bundle.take(start)

    def reset(self) -> None:
        """Forget the model and the stream."""
        self._start(self.config)

    def snapshot(self) -> bytes:
        """The whole state, for `restore`."""
        return _snapshot.write(self._bundle)

    def __reduce__(self) -> tuple[Any, ...]:
        """For `copy.deepcopy` and process pools."""
        return type(self).restore, (self.snapshot(),)

    @classmethod
    def restore(cls, data: bytes, *, fresh: bool = False, adapt: Adapt | None = None) -> Self:
        """Continue a snapshot's stream or, if `fresh`, start a new one from what it had learned.

        >>> equalizer = Equalizer(constellation="qpsk", samples_per_symbol=2)
        >>> _ = equalizer.process([1j, -1] * 50)
        >>> data = equalizer.snapshot()
        >>> Equalizer.restore(data).next_label, Equalizer.restore(data, fresh=True).next_label
        (50, 0)
        """
        streams = _snapshot.read(data).streams
        if adapt is not None and adapt != streams[0].plan.config.adapt:
            streams[0].plan.set_adapt(adapt)
            for stream in streams:
                stream.progress.taught_from = stream.progress.cursor
        equalizer = cls.__new__(cls)
        equalizer._bundle = Bundle([stream.afresh() for stream in streams] if fresh else streams)
        return equalizer

    @property
    def filters(self) -> list[Filter]:
        """Each stream's `taps` and `feedback_taps`."""
        none, receivers = np.zeros(0, np.float32), [stream.receiver for stream in self._bundle.streams]
        return [Filter(each.taps, each.feedback_taps) if each else Filter(none, none) for each in receivers]

    @property
    def taps(self) -> NDArray[Any]:
        """(taps,) or (taps, channels) weights on samples of unit power at the working rate, newest sample first.

        Empty before lock. With several streams, these are the first one's.
        """
        return self.filters[0].taps

    @property
    def feedback_taps(self) -> NDArray[Any]:
        """(feedback,) weights on past symbols, newest first. For a channel model, the channel's response."""
        return self.filters[0].feedback_taps

    @property
    def next_label(self) -> int:
        """The next call's default `training_start`."""
        return self._bundle.first.buffers.nominal()

    @property
    def steady(self) -> bool:
        """Whether the next 2,000 symbols should need no search and no choice of model."""
        return all(map(_is_steady, self._bundle.streams))

    def stats(self) -> Stats:
        """After a flush, lock and delay are those with which the burst ended."""
        each = [stats_of(stream) for stream in self._bundle.streams]
        return together(each) if len(each) > 1 else each[0]


def _is_steady(stream: Stream) -> bool:
    progress = stream.progress
    if progress.phase != "tracking" or not stream.receiver or stream.burst_end < progress.cursor + STEADY_SYMBOLS:
        return False
    return not reviewing.may_come(stream, stream.receiver, STEADY_SYMBOLS)
