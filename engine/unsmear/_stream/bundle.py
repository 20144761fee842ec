"""The streams that one set of samples carries. Each finds and keeps its own lock, and their results go out together."""

from itertools import combinations
from typing import Any

from numpy.typing import NDArray

from unsmear._acquire.twins import COMPARED, are_twins
from unsmear._kernels.sizes import Labels
from unsmear._receiver.plan import Plan
from unsmear._stream import driver
from unsmear._stream.buffers import Buffers
from unsmear._stream.core import Stream
from unsmear._stream.segments import Segment, Segments, Stacked, split
from unsmear.result import Result

COMPARE_EVERY = 1024  # symbols


class Bundle:
    def __init__(self, streams: list[Stream]) -> None:
        self.streams, self.first = streams, streams[0]

    @classmethod
    def new(cls, plan: Plan) -> "Bundle":
        streams = [Stream(plan) for _ in range(plan.config.streams)]
        for number, stream in enumerate(streams):
            stream.progress.source = number
        return cls(streams)

    @property
    def cursor(self) -> int:
        """The first symbol that some stream has yet to decide."""
        return min([stream.progress.cursor for stream in self.streams])

    def add_labels(self, labels: Labels, start: int, sample_count: int) -> None:
        """Queue (k,) or (k, streams) labels, or refuse them and change nothing."""
        columns = list(zip(self.streams, labels.reshape(-1, len(self.streams)).T, strict=True))
        checked = [stream.buffers.checked_labels(column, start, sample_count) for stream, column in columns]
        for stream, (own, first) in zip(self.streams, checked, strict=True):
            stream.buffers.add_labels(own, first)

    def widen(self) -> None:
        """Change to complex samples, between bursts. A model of real ones does not carry over."""
        plan = Plan(self.first.plan.config, 2)
        for stream in self.streams:
            labels, stream.plan, stream.receiver = stream.buffers.labels, plan, None
            stream.buffers = Buffers(plan, stream.progress)
            stream.buffers.labels = labels

    def feed(self, samples: NDArray[Any]) -> None:
        if len(self.streams) == 1:
            driver.feed(self.first, samples)
            return
        every = round(COMPARE_EVERY * self.first.plan.config.samples_per_symbol)
        while len(samples):  # streams meet only at set samples, where each stands as it would under any chunking
            room = every - self.first.progress.inputs % every
            for stream in self.streams:
                driver.feed(stream, samples[:room])
            if len(samples) >= room:
                self._part_twins()
            samples = samples[room:]

    def _part_twins(self) -> None:
        """A blind start may have found a stream that another has already. It then looks for the next."""
        ready = [stream for stream in self.streams if _has_settled(stream)]
        for one, other in combinations(ready, 2):
            unsure = [each for each in (other, one) if not (each.progress.resolved or each.progress.distinct)]
            if (
                unsure
                and one.receiver
                and other.receiver
                and are_twins(one.receiver, other.receiver, one.buffers.samples(), other.buffers.samples())
            ):
                _start_over(unsure[0], len(self.streams))
        for stream in ready:
            stream.progress.distinct = stream.receiver is not None

    def flush(self) -> None:
        for stream in self.streams:
            driver.finish(stream)
        last = max(stream.progress.cursor for stream in self.streams)
        for stream in self.streams:
            stream.emit(Segment(last - stream.progress.cursor))
            driver.restart(stream)

    def take(self, start: int) -> Result:
        """The results from `start` that every stream has. The first stream's bursts stand for all."""
        count, constellation, bursts, sources = (
            self.cursor - start,
            self.first.plan.constellation,
            self.first.bursts,
            [],
        )
        for stream in self.streams:
            due, stream.segments = split(stream.segments, count)
            stream.bursts = []
            sources.append(Segments(constellation, due, count))
        return Result(start, count, constellation, bursts, Stacked(sources) if len(sources) > 1 else sources[0])


def _has_settled(stream: Stream) -> bool:
    return stream.is_locked and stream.progress.cursor - stream.progress.taught_from >= COMPARED


def _start_over(stream: Stream, sources: int) -> None:
    stream.start_acquiring(driver.position(stream), "twin", stream.progress.cursor, may_recall=False)
    stream.receiver, stream.progress.source = None, (stream.progress.source + 1) % sources
