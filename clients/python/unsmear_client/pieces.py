"""Checks a call's arrays, and cuts large ones into frames."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from unsmear import UNKNOWN, Config, InputError
from unsmear.inputs import MAX_LABEL_LEAD, as_labels, as_samples, check_training_start
from unsmear.protocol.binary import sample_dtype
from unsmear.protocol.messages import Request
from unsmear.protocol.outputs import bytes_per_symbol

# Of a request and its answer together. Small enough that both stay in cache, and that the pieces of one call overlap.
PIECE_BYTES = 2**20
MAX_PIECE_LABELS = 2**20


class Cutter:
    def __init__(self, config: Config, outputs: tuple[str, ...]) -> None:
        constellation = config.build_constellation()
        self._points, self._rate, self._outputs = len(constellation), config.samples_per_symbol, outputs
        self._answer_bytes = bytes_per_symbol(outputs, constellation, config.streams) / self._rate
        self._channels, self._streams = config.channels, config.streams
        self._piece_labels = MAX_PIECE_LABELS // config.streams

    def request(self, samples: ArrayLike, training: ArrayLike | None, training_start: int | None) -> Request:
        check_training_start(training_start, training is not None)
        labels = None if training is None else as_labels(training, self._points, self._streams)
        if labels is not None and not len(labels):  # a frame cannot tell empty training from none
            labels = training_start = None
        return Request("samples", as_samples(samples, self._channels), labels, training_start, self._outputs)

    def answer_bytes(self, request: Request) -> int:
        return int(len(request.samples) * self._answer_bytes)

    def fits(self, request: Request) -> bool:
        few_labels = request.training is None or len(request.training) <= self._piece_labels
        return few_labels and len(request.samples) <= self._piece_samples(request)

    def needs_check(self, request: Request) -> bool:
        """Whether the server could take this request's first piece and refuse a later one."""
        if self.fits(request):
            return False
        return request.training is not None or _first_complex(request.samples) >= self._piece_samples(request)

    def checks(self, request: Request, position: int) -> Iterator[Request]:
        """The parts of a request that the server could refuse. `position` is the stream's now."""
        if (at := _first_complex(request.samples)) >= 0:
            yield Request("check", request.samples[at : at + 1])
        if (labels := request.training) is None:
            return
        first = _first_label(request, position)
        # Later labels can meet no queued one, and a check would refuse them for lack of their samples.
        near = labels[: max(position + MAX_LABEL_LEAD - first, 0)]
        reach = max(position + int(len(request.samples) / self._rate) + MAX_LABEL_LEAD - first, 0)
        if len(too_far := np.nonzero(labels[reach:] != UNKNOWN)[0]):
            raise InputError(
                f"the label for symbol {first + reach + too_far[-1]} is more than {MAX_LABEL_LEAD} symbols "
                "ahead of the samples"
            )
        for at in range(0, len(near), self._piece_labels):
            yield Request("check", training=near[at : at + self._piece_labels], training_start=first + at)

    def cut(self, request: Request, position: int) -> Iterable[Request]:
        """The request as frames. `position` matters only to one that `needs_check`."""
        return (request,) if self.fits(request) else self._pieces(request, position)

    def _pieces(self, request: Request, position: int) -> Iterator[Request]:
        """Each piece has the labels of its own symbols, and the last has the rest."""
        samples, step = request.samples, self._piece_samples(request)
        labels = np.empty(0, np.uint16) if request.training is None else request.training
        first = _first_label(request, position)
        begin = sent = 0
        while begin < len(samples) or sent < len(labels):
            end = begin + step
            # One to spare, since the piece may begin in the middle of a symbol.
            due = len(labels) if end >= len(samples) else position + math.ceil(end / self._rate) + 1 - first
            own = labels[sent : min(max(due, sent), sent + self._piece_labels)]
            training, start = (own, first + sent) if len(own) else (None, None)
            yield request._replace(samples=samples[begin:end], training=training, training_start=start)
            begin, sent = end, sent + len(own)

    def _piece_samples(self, request: Request) -> int:
        return int(PIECE_BYTES / (self._channels * sample_dtype(request.samples.dtype).itemsize + self._answer_bytes))


def _first_label(request: Request, position: int) -> int:
    return position if request.training_start is None else int(request.training_start)


def _first_complex(samples: NDArray[Any]) -> int:
    """The first sample that a burst of real ones would refuse, or -1."""
    if samples.dtype.kind == "c":
        for part in (samples[:64], samples):  # nearly always at the very start
            if (imaginary := np.isfinite(part) & (part.imag != 0)).any():
                return int(np.nonzero(imaginary)[0][0])
    return -1
