"""The streaming equalizer."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from unsmear import _snapshot
from unsmear._receiver.plan import Plan, least_parts
from unsmear._receiver.receiver import Receiver
from unsmear._stream import driver, reviewing
from unsmear._stream.buffers import Buffers
from unsmear._stream.causes import likely_cause
from unsmear._stream.core import Stream
from unsmear._stream.segments import Segments
from unsmear.config import Adapt, Config
from unsmear.constellation import Constellation
from unsmear.errors import InputError
from unsmear.inputs import as_labels, as_samples, check_training_start
from unsmear.result import Result
from unsmear.stats import Stats

STEADY_SYMBOLS = 2048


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
        self._stream = Stream(Plan(config, least_parts(config)))

    @property
    def config(self) -> Config:
        return self._stream.plan.config

    @property
    def constellation(self) -> Constellation:
        return self._stream.plan.constellation

    def process(
        self, samples: ArrayLike, training: ArrayLike | None = None, training_start: int | None = None
    ) -> Result:
        """Take any number of samples, and return the results that have become ready.

        `samples` is (n,), real or complex. `training` is (k,) symbol indices, or UNKNOWN. Its first has index
        `training_start`: by default, that of the first symbol in these samples if there were no delay. A call that
        raises `InputError` has changed nothing.
        """
        stream, samples = self._stream, as_samples(samples)
        widens = samples.dtype.kind == "c" and stream.plan.parts == 1 and len(samples) > 0
        if widens and not stream.is_idle:
            if (imaginary := np.isfinite(samples) & (samples.imag != 0)).any():
                raise InputError(
                    f"sample {samples[imaginary.argmax()]} is complex, but this burst began with real samples: "
                    "send complex ones from its start"
                )
            widens = False
        check_training_start(training_start, training is not None)
        if training is not None:
            first = self.next_label if training_start is None else int(training_start)
            stream.buffers.add_labels(as_labels(training, len(self.constellation)), first, len(samples))
        if widens:
            self._widen()
        start = stream.progress.cursor
        driver.feed(stream, samples)
        return self._result(start)

    def _widen(self) -> None:
        """Change to complex samples, between bursts. A model of real ones does not carry over."""
        stream, labels = self._stream, self._stream.buffers.labels
        stream.plan, stream.receiver = Plan(self.config, 2), None
        stream.buffers = Buffers(stream.plan, stream.progress)
        stream.buffers.labels = labels

    def flush(self) -> Result:
        """End the burst: return what is pending and drop queued labels. What was learned stays, and indices run on."""
        start = self._stream.progress.cursor
        driver.flush(self._stream)
        return self._result(start)

    def _result(self, start: int) -> Result:
        stream = self._stream
        segments, bursts, stream.segments, stream.bursts = stream.segments, stream.bursts, [], []
        constellation, count = stream.plan.constellation, stream.progress.cursor - start
        return Result(start, count, constellation, bursts, Segments(constellation, segments, count))

    def reset(self) -> None:
        """Forget the model and the stream."""
        self._start(self.config)

    def snapshot(self) -> bytes:
        """The whole state, for `restore`."""
        return _snapshot.write(self._stream)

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
        stream = _snapshot.read(data)
        if adapt is not None and adapt != stream.plan.config.adapt:
            stream.plan.set_adapt(adapt)
            stream.progress.taught_from = stream.progress.cursor
        equalizer = cls.__new__(cls)
        equalizer._stream = stream.afresh() if fresh else stream
        return equalizer

    @property
    def taps(self) -> NDArray[Any]:
        """(taps,) weights on samples of unit power at the working rate, newest sample first. Empty before lock."""
        return self._stream.receiver.taps if self._stream.receiver else np.zeros(0, np.float32)

    @property
    def feedback_taps(self) -> NDArray[Any]:
        """(feedback,) weights on past symbols, newest first. For a channel model, the channel's response."""
        return self._stream.receiver.feedback_taps if self._stream.receiver else np.zeros(0, np.float32)

    @property
    def next_label(self) -> int:
        """The next call's default `training_start`."""
        return self._stream.buffers.nominal()

    @property
    def steady(self) -> bool:
        """Whether the next 2,000 symbols should need no search and no choice of model."""
        stream, progress = self._stream, self._stream.progress
        if progress.phase != "tracking" or not stream.receiver or stream.burst_end < progress.cursor + STEADY_SYMBOLS:
            return False
        return not reviewing.may_come(stream, stream.receiver, STEADY_SYMBOLS)

    def stats(self) -> Stats:
        """After a flush, lock and delay are those with which the burst ended."""
        stream, progress, receiver = self._stream, self._stream.progress, self._stream.receiver
        idle = stream.is_idle
        locked = progress.ended_locked if idle else stream.is_locked
        status = "locked" if progress.resolved else "locked, up to a rotation or sign that training would settle"
        scored, measured = stream.tally["scored"], receiver if receiver and receiver.has_statistics else None
        complex_link = receiver if stream.plan.parts > 1 else None
        return Stats(
            symbols=progress.cursor,
            trained=progress.trained,
            scored=int(scored),
            training_ser=stream.tally["errors"] / scored if scored else None,
            training_log_loss=stream.tally["log_loss"] / scored if scored else None,
            predicted_ser=measured.predicted_errors if measured else None,
            information_rate=measured.information_rate if measured else None,
            snr_db=receiver.snr_db if receiver else None,
            locked=locked,
            resolved=locked and progress.resolved,
            status=status if locked else f"not locked: {(idle and progress.ended_cause) or likely_cause(stream)}",
            model=self._describe(receiver),
            delay=(progress.ended_delay if idle else driver.delay(stream)) if locked else None,
            carrier_offset=stream.carrier_offset(complex_link) if complex_link else None,
            clock_error_ppm=receiver.clock * 1e6 if receiver and stream.plan.rate > 1 else None,
            bursts=progress.bursts,
        )

    def _describe(self, receiver: Receiver | None) -> str:
        kind, fixed = self.config.model.kind, self._stream.plan.fixed
        if fixed:
            return f"{kind}: {fixed.describe()}"
        if receiver is None:
            return "auto: not chosen yet"
        return f"auto: {receiver.detector.auto_name}, {receiver.structure.describe()}"
