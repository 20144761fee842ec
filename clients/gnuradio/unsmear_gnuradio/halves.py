"""The block's two halves: a sink that equalizes, and a source that hands on the results.

A single Python block is never told that its input has ended until it can no longer produce, and so would lose the last
symbols of a file. A sink is told, by `stop`, while its source still runs.
"""

from collections import deque
from collections.abc import Iterable, Sequence
from threading import Condition
from typing import Any, NamedTuple

import numpy as np
import pmt
from gnuradio import gr
from numpy.typing import NDArray

from unsmear import Result
from unsmear_gnuradio.feeder import Feeder, Mark

WAIT_SECONDS = 0.05  # the scheduler can stop a block only between calls
MAX_WAITING = 8  # batches; past that the sink waits for the source
DONE, PRODUCED = int(gr.WORK_DONE), int(gr.WORK_CALLED_PRODUCE)


class Port(NamedTuple):
    dtype: type[np.generic]
    width: int = 1  # items a symbol


class Tag(NamedTuple):
    symbol: int  # within its batch
    key: str
    value: Any


class Batch(NamedTuple):
    size: int
    arrays: list[NDArray[Any]]  # one for each port
    tags: list[list[Tag]]


class Handover:
    """What the halves share."""

    def __init__(self) -> None:
        self.changed = Condition()
        self.batches: deque[Batch] = deque()
        self.input_ended = self.output_ended = False


class Sink(gr.sync_block):  # type: ignore[misc]
    def __init__(
        self,
        dtypes: list[type[np.generic]],
        feeder: Feeder,
        tag_key: str,
        outputs: Sequence[str],
        streams: int,
        handover: Handover,
    ) -> None:
        super().__init__("unsmear_input", dtypes, None)
        self.error: Exception | None = None
        self.running = False
        self._feeder, self._tag_key, self._outputs, self._handover = feeder, tag_key, outputs, handover
        self._marks: deque[Mark] = deque()
        self._locked: list[bool | None] = [None] * streams

    def start(self) -> bool:
        self.running, self._handover.input_ended = True, False
        return True

    def work(self, inputs: list[NDArray[Any]], _: list[NDArray[Any]]) -> int:
        handover, samples = self._handover, np.stack(inputs, axis=1) if len(inputs) > 1 else inputs[0]
        with handover.changed:
            if not handover.changed.wait_for(lambda: len(handover.batches) < MAX_WAITING, WAIT_SECONDS):
                return DONE if handover.output_ended else 0
        tags = self.get_tags_in_window(0, 0, len(samples), pmt.intern(self._tag_key)) if self._tag_key else []
        first = self.nitems_read(0)
        self._hand_over(self._feeder.feed(samples, sorted(tag.offset - first for tag in tags)))
        return DONE if self.error else len(samples)

    def stop(self) -> bool:
        if not self.error:
            self._hand_over(self._feeder.flush())
        with self._handover.changed:
            self._handover.input_ended = True
            self._handover.changed.notify_all()
        self.running = False
        return True

    def _hand_over(self, events: Iterable[Result | Mark]) -> None:
        try:
            for event in events:
                if isinstance(event, Mark):
                    self._marks.append(event)
                elif len(event):
                    batch = self._batch(event)
                    with self._handover.changed:
                        self._handover.batches.append(batch)
                        self._handover.changed.notify_all()
        except Exception as error:  # raised into the scheduler, it would leave the flowgraph hanging
            self.error = error
            self.logger.error(f"the equalizer has stopped: {error}")

    def _batch(self, result: Result) -> Batch:
        streams, shared, tags = [result.stream(n) for n in range(len(self._locked))], self._tags(result), []
        for number, before in enumerate(self._locked):
            locked = streams[number].locked
            changes = np.flatnonzero(np.diff(locked, prepend=not locked[0] if before is None else before)).tolist()
            self._locked[number] = bool(locked[-1])
            tags.append(shared + [Tag(at, "locked", bool(locked[at])) for at in changes])
        arrays = [getattr(stream, output).ravel() for output in self._outputs for stream in streams]
        return Batch(len(result), arrays, tags * len(self._outputs))

    def _tags(self, result: Result) -> list[Tag]:
        tags = []
        while self._marks and (at := self._marks[0].symbol - result.start) < len(result):
            mark = self._marks.popleft()
            if at >= 0:
                tags.append(Tag(at, self._tag_key, mark.sample))
        return tags + [Tag(burst.index - result.start, "burst", burst._asdict()) for burst in result.bursts]


class Source(gr.basic_block):  # type: ignore[misc]
    def __init__(self, ports: Sequence[Port], handover: Handover) -> None:
        super().__init__("unsmear_output", None, [port.dtype for port in ports])
        self._widths, self._handover = [port.width for port in ports], handover
        self.running = False
        self._taken = 0  # symbols of the oldest batch
        self.set_output_multiple(max(self._widths))
        self.set_blkd_input_timer_value(1)  # ms of sleep after a call that produced nothing; it has waited already

    def start(self) -> bool:
        self.running, self._handover.output_ended = True, False
        return True

    def stop(self) -> bool:
        self.running, self._handover.output_ended = False, True
        return True

    def general_work(self, _: list[NDArray[Any]], outputs: list[NDArray[Any]]) -> int:
        handover = self._handover
        with handover.changed:
            # Waiting even when the input has ended gives a restarted sink time to say that it has begun again.
            if not handover.changed.wait_for(lambda: handover.batches, WAIT_SECONDS):
                return DONE if handover.input_ended else 0
            batch, start = handover.batches[0], self._taken
            stop = self._taken = min(batch.size, start + len(outputs[0]) // max(self._widths))
            if stop == batch.size:
                handover.batches.popleft()
                self._taken = 0
                handover.changed.notify_all()
        for port, (output, array, width) in enumerate(zip(outputs, batch.arrays, self._widths, strict=True)):
            output[: (stop - start) * width] = array[start * width : stop * width]
            for symbol, key, value in batch.tags[port]:
                if start <= symbol < stop:
                    offset = self.nitems_written(port) + (symbol - start) * width
                    self.add_item_tag(port, offset, pmt.intern(key), pmt.to_pmt(value))
            self.produce(port, (stop - start) * width)
        return PRODUCED
