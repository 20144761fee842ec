"""The block that users place: its settings, its ports, and where its equalizer runs."""

import weakref
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np
from gnuradio import digital, gr
from numpy.typing import ArrayLike, NDArray

import unsmear
import unsmear_client
from unsmear import Config, Constellation, InputError
from unsmear.capture.backend import Backend
from unsmear.config import Frame, are_indices, as_complex
from unsmear.inputs import as_labels
from unsmear_gnuradio import lifetime
from unsmear_gnuradio.feeder import Feeder
from unsmear_gnuradio.halves import Handover, Port, Sink, Source

INPUT_TYPES: dict[type, type[np.generic]] = {complex: np.complex64, float: np.float32}
OUTPUTS = ("symbols", "llrs", "equalized")


class Equalizer(gr.hier_block2):  # type: ignore[misc]
    """A port in for each channel; out, for each of `outputs` in turn, one for each stream.

    Args:
        constellation: a GNU Radio constellation object, a name or a list of points.
        input_type: `complex` or `float`.
        outputs: any of `symbols` (a byte each), `llrs` (a float for each bit) and `equalized` (of the input's type).
        training_sequence: point values, or symbol indices; (k, streams) for several.
            Without a tag it is a preamble, which the block finds.
        training_start_tag: the key of the tags that mark where the sequence starts.
        burst_length: symbols from a preamble's start to the end of its burst; 0 to run until lock is lost.
        url: a server to equalize on. Its key is read from UNSMEAR_API_KEY.
        session_name: a session to keep on that server, with what it learns. Without it, a temporary one.
        settings: others of `unsmear.Equalizer`, such as `model`, `adapt`, `prior`, `channels` and `streams`.
    """

    def __init__(
        self,
        constellation: Any,
        samples_per_symbol: float = 1,
        *,
        input_type: type = complex,
        outputs: Sequence[str] = ("symbols",),
        training_sequence: ArrayLike = (),
        training_start_tag: str = "",
        burst_length: int = 0,
        url: str = "",
        session_name: str = "",
        **settings: Any,
    ) -> None:
        if input_type not in INPUT_TYPES:
            raise InputError(f"input_type must be complex or float, not {input_type!r}")
        if training_start_tag and not np.size(training_sequence):
            raise InputError(f"the tag {training_start_tag!r} needs a training_sequence to mark the start of")
        if settings.get("streams", 1) != 1 and np.size(training_sequence) and not training_start_tag:
            raise InputError("with several streams, a training_sequence needs a training_start_tag")
        if burst_length and (training_start_tag or not np.size(training_sequence)):
            raise InputError("burst_length is for a preamble: give a training_sequence and no training_start_tag")
        if session_name and not url:
            raise InputError(f"the session {session_name!r} needs the url of a server")
        if np.size(training_sequence) and not training_start_tag:
            preamble = {"preamble": training_sequence, "length": burst_length or None}
            settings["frame"] = {**dict(settings.get("frame") or {}), **preamble}
        config = Config(**_points_and_bits(constellation) | settings, samples_per_symbol=samples_per_symbol)
        if training_start_tag and config.frame:
            raise InputError("give a frame or a training_start_tag, not both")
        points = config.build_constellation()
        if input_type is float and points.is_complex and not config.carrier:
            raise InputError("a complex constellation needs input_type=complex, or a carrier")
        kinds = _ports(outputs, points, np.complex64 if config.carrier else INPUT_TYPES[input_type])
        ports = [port for port in kinds.values() for _ in range(config.streams)]
        training = _indices(training_sequence if training_start_tag else (), points, config.streams)

        input_size = np.dtype(INPUT_TYPES[input_type]).itemsize
        sizes = [np.dtype(port.dtype).itemsize for port in ports]
        inputs = config.channels
        signatures = gr.io_signature(inputs, inputs, input_size), gr.io_signature.makev(len(sizes), len(sizes), sizes)
        super().__init__(lifetime.unique_name("unsmear"), *signatures)
        handover, session = Handover(), ExitStack()
        # Closed with the halves, not in `stop`, which also runs when a flowgraph is only being reconfigured.
        self.close = weakref.finalize(handover, session.close)
        equalizer: Backend
        if url:
            name, wanted = session_name or None, [*kinds, "locked", *(["symbols"] if training_start_tag else [])]
            remote = unsmear_client.connect(url, name=name, temporary=not name, outputs=wanted, **dict(config))
            equalizer = session.enter_context(remote)
        else:
            unsmear.warm_up()  # now, not while a radio is overflowing
            equalizer = unsmear.Equalizer(config)
        self._sink = Sink(
            [INPUT_TYPES[input_type]] * inputs,
            Feeder(equalizer, training),
            training_start_tag,
            outputs,
            config.streams,
            handover,
        )
        self._source = Source(ports, handover)
        lifetime.keep(self, (self._sink, self._source))
        for number in range(inputs):
            self.connect((self, number), (self._sink, number))
        for number in range(len(sizes)):
            self.connect((self._source, number), (self, number))

    @property
    def error(self) -> Exception | None:
        """Why the block ended its output early, such as a server that stayed away."""
        return self._sink.error


def _points_and_bits(constellation: Any) -> dict[str, Any]:
    """A GNU Radio constellation keeps its symbol numbers, and each point gets the bits that are sent as it."""
    if not isinstance(constellation, digital.constellation):
        return {"constellation": constellation}
    if constellation.dimensionality() != 1:
        raise InputError(f"a symbol must be one point, not the {constellation.dimensionality()} of this constellation")
    points = constellation.points()
    code = constellation.pre_diff_code() if constellation.apply_pre_diff_code() else range(len(points))
    if sorted(code) != list(range(len(points))):
        raise InputError(f"the constellation's symbol map must name each of its points once, not {list(code)}")
    # The modulator sends bits b as point code[b], so the labels are the code's inverse.
    return {"constellation": points, "bit_labels": np.argsort(code)}


def _ports(outputs: Sequence[str], points: Constellation, sample_type: type[np.generic]) -> dict[str, Port]:
    if not outputs or not set(outputs) <= set(OUTPUTS) or len(set(outputs)) < len(outputs):
        raise InputError(f"outputs must be a list of different names from {', '.join(OUTPUTS)}, not {outputs!r}")
    ports = {
        "symbols": Port(np.uint8),
        "llrs": Port(np.float32, points.bits_per_symbol if "llrs" in outputs else 0),
        "equalized": Port(sample_type),
    }
    return {output: ports[output] for output in outputs}


def _indices(sequence: Any, points: Constellation, streams: int = 1) -> NDArray[np.uint16]:
    """Reads a training sequence by the rules for a preamble."""
    if not np.size(sequence):
        return np.empty(0, np.uint16)
    if streams > 1:
        if np.shape(sequence)[1:] != (streams,):
            raise InputError(f"training_sequence must have shape (k, {streams}), not {np.shape(sequence)}")
        return np.stack([_indices(column, points) for column in np.transpose(sequence)], axis=1)
    known = Frame(preamble=sequence, length=None).preamble
    assert known
    return as_labels(known, len(points)) if are_indices(known) else points.indices_from_points(as_complex(known))
