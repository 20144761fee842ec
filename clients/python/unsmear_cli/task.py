"""Turns the options of `unsmear equalize` into settings, samples and training that are lined up."""

import argparse
import math
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import unsmear
from unsmear import Config, InputError, prbs
from unsmear.capture import readers, training
from unsmear.capture.contents import SAMPLE_NAMES, TRAINING_NAMES, Contents
from unsmear.capture.feed import chunk_samples
from unsmear.capture.line_up import line_up_all
from unsmear.capture.readers.raw import RawFormat, read_pipe
from unsmear.capture.series import Series, side_by_side
from unsmear.capture.signal import likely_signal
from unsmear.capture.training import Sent
from unsmear.config import MAX_PERIOD
from unsmear_cli.options import flag, given_settings
from unsmear_cli.signals import until_stopped

PIPE_HEAD = 4096  # symbols of a pipe in which a pattern's phase is sought


@dataclass
class Task:
    args: argparse.Namespace
    config: Config
    model: bytes | None
    capture: Series | RawFormat  # a file's samples, or a pipe's format
    inputs: list[Path]
    channels: list[Series]  # a file's, one by one
    streams: list[Sent]  # what each sent, if that is known
    position: float | None = None  # of the first symbol, if the search placed it
    first_sample: int = 0
    inverted: bool | None = None  # whether a standard pattern matched so
    notes: list[str] = field(default_factory=list)

    @property
    def sent(self) -> Sent | None:
        """Of the first stream."""
        return self.streams[0] if self.streams else None

    @property
    def train(self) -> float:
        """How many symbols get their label."""
        known = max((math.inf if sent.loops else sent.length - sent.offset for sent in self.streams), default=0)
        return known if self.args.train is None else min(int(self.args.train), known)

    @property
    def is_framed(self) -> bool:
        return self.config.frame is not None

    def samples(self, stack: ExitStack) -> Iterator[NDArray[Any]]:
        """Finds the training, and returns the capture from there on."""
        size = chunk_samples(self.config)
        if isinstance(self.capture, Series):
            self._line_up(self.channels)
            return self.capture.pieces(self.first_sample, size)
        path: Path = self.args.capture
        source: Any = sys.stdin.buffer if str(path) == "-" else stack.enter_context(path.open("rb"))
        pieces = read_pipe(stack.enter_context(until_stopped(source.read1)), self.capture, size)
        head = next(pieces, None)
        if head is None:
            raise InputError("the pipe ended before any samples came")
        if self.sent and self.sent.loops:
            gathered, count = [head], len(head)
            while count < PIPE_HEAD * self.config.samples_per_symbol and (piece := next(pieces, None)) is not None:
                gathered.append(piece)
                count += len(piece)
            head = np.concatenate(gathered)
            self._line_up([Series.of("pipe", head)])
        return chain([head[self.first_sample :]], pieces)

    def _line_up(self, channels: list[Series]) -> None:
        if self.sent is None or self.is_framed or not self.config.search_range:
            return
        starts = line_up_all(channels, self.streams, self.config, self.args.train)
        for number in (number for number, start in enumerate(starts) if not start):
            whose = f" of stream {number}" * (len(starts) > 1)
            self.notes.append(f"The search found the training{whose} nowhere in the capture.")
        if not (start := next(filter(None, starts), None)):
            return
        if start.passes_unused:
            self.notes.append("The sequence repeats in the capture, and one pass was used; --loop uses all.")
        if start.sent.inverted:
            self.notes.append(f"The capture matched {start.sent.pattern} with every bit inverted, as are the results.")
        elif start.inverted:
            self.notes.append(
                f"The capture matched {start.sent.pattern} inverted, by the source or the link. "
                "The results are turned back to the standard's bits."
            )
        self.streams = [own.sent if own else sent for own, sent in zip(starts, self.streams, strict=True)]
        self.position, self.first_sample, self.inverted = start.position, start.first_sample, start.inverted


def prepare(args: argparse.Namespace) -> Task:
    """Opens the inputs and checks the settings. Nothing slow happens here."""
    path: Path = args.capture
    contents, capture = None, _pipe_format(args) if str(path) == "-" or path.is_fifo() else None
    inputs = [Path("/dev/stdin") if str(path) == "-" else path]
    shares_file = args.training is None or (path.is_file() and _is_file(args.training, path))
    if capture is None:
        contents = readers.read(path, args.format, "--format")
        inputs += contents.companions
    model = args.load_model and args.load_model.read_bytes()
    if model == b"":
        raise InputError(f"{args.load_model} is empty")
    inputs += [args.load_model] if model else []
    saved, taken = _saved_config(args, model), args.training_column * shares_file
    count = _count(args, "channels", "--column", args.column, saved)
    _count(args, "streams", "--training-column", args.training_column, saved)
    if capture and count > 1:
        raise InputError("a pipe carries one channel of raw samples: for several, give a file")
    channels = [] if capture else _contents(contents).pick_several(args.column, count, "--column", SAMPLE_NAMES, taken)
    samples = capture or side_by_side(channels)
    config = _config(args, channels[0] if channels else None, saved)
    constellation = config.build_constellation()
    if (
        isinstance(samples, Series)
        and constellation.is_complex
        and not config.carrier
        and not np.iscomplexobj(samples.read(0, 1))
    ):
        raise InputError(
            f"the constellation is complex, but column {samples.name} of {path} is real: join I and Q with "
            "--column A,B, or name a complex --format; for a signal on a carrier, give --carrier-hz or --carrier auto"
        )

    streams, pattern = [], str(args.training).lower().replace("-", "")
    if pattern in prbs.PATTERNS:
        if config.streams > 1:
            raise InputError(f"{pattern} cannot tell {config.streams} streams apart: give a column for each")
        streams = [training.from_pattern(pattern, constellation)]
    elif args.training or args.training_column:
        if pattern.startswith("prbs") and not Path(args.training).exists():
            raise InputError(f"{args.training} is neither a file nor one of {', '.join(prbs.PATTERNS)}")
        if shares_file:
            source, taken = _contents(contents), args.column
        else:
            source, taken = readers.read(Path(args.training), args.training_format, "--training-format"), []
            inputs += [source.path, *source.companions]
        for column in source.pick_several(
            args.training_column, config.streams, "--training-column", TRAINING_NAMES, taken
        ):
            if column in channels:
                raise InputError(f"column {column.name} of {path} cannot be both the samples and the training")
            name = f"{source.path}, column {column.name}" if len(source.series) > 1 else str(source.path)
            sent = training.from_series(column, name, constellation, args.training_as, "--training-as")
            streams.append(replace(sent, loops=args.loop))
    else:
        for option in ("train", "training_as", "training_format", "loop"):
            if getattr(args, option) is not None and getattr(args, option) is not False:
                raise InputError(f"{flag(option)} needs --training or --training-column")
    return Task(args, config, model, samples, inputs, channels, streams)


def _saved_config(args: argparse.Namespace, model: bytes | None) -> Config | None:
    try:
        return unsmear.Equalizer.restore(model, fresh=True).config if model else None
    except InputError as error:
        raise InputError(f"{args.load_model}: {error}") from None


def _count(args: argparse.Namespace, setting: str, option: str, columns: list[str], saved: Config | None) -> int:
    """Of the channels or the streams. Naming several columns sets it."""
    given = getattr(args, setting)
    if columns and given not in (None, len(columns)):
        raise InputError(f"{flag(setting)} {given} needs {option} that many times, not {len(columns)}")
    if len(columns) > 1:
        setattr(args, setting, len(columns))
    count = getattr(args, setting) or (getattr(saved, setting) if saved else 1)
    return count if isinstance(count, int) else 1  # the settings' own check will refuse it


def _is_file(name: str, path: Path) -> bool:
    return Path(name).exists() and Path(name).samefile(path)


def _contents(contents: Contents | None) -> Contents:
    if contents is None:
        raise InputError("a pipe has no columns: give the training in a file of its own, with --training")
    return contents


def _pipe_format(args: argparse.Namespace) -> RawFormat:
    form = RawFormat.named((args.format or args.capture.suffix[1:]).lower())
    if form is None or args.column:
        raise InputError("a pipe carries one channel of raw samples: give --format, such as ri16_le, cu8 or cf32_le")
    return form


def _carrier(hertz: float, sample_rate: float | None, path: Path) -> float:
    if not sample_rate:
        raise InputError(f"a carrier in hertz needs the sample rate, which {path} lacks: give --sample-rate")
    if not abs(hertz) <= sample_rate / 2:
        raise InputError(f"a carrier of {hertz:g} Hz is beyond half the sample rate, {sample_rate / 2:g} Hz")
    return hertz / sample_rate


def _period(symbol_rate: float, sample_rate: float | None, path: Path) -> float:
    if not sample_rate:
        raise InputError(f"--symbol-rate needs the sample rate, which {path} lacks: give --sample-rate")
    period = sample_rate / symbol_rate
    # A rate taken from printed times is a little off, and exactly 1 is a different job from nearly 1.
    period = round(period) if math.isclose(period, round(period), rel_tol=1e-6) else period
    if not 1 <= period <= MAX_PERIOD:
        raise InputError(
            f"{sample_rate:g} samples and {symbol_rate:g} symbols a second make {period:.7g} samples a symbol, "
            f"which must be from 1 to {MAX_PERIOD}"
        )
    return period


def _estimated_period(samples: Series | None) -> float:
    if samples is None:
        raise InputError("--symbol-rate auto needs a file, not a pipe")
    rate = likely_signal(samples).symbol_rate
    if rate is None:
        raise InputError(f"column {samples.name} shows no symbol rate: give it, or --samples-per-symbol")
    return 1 / rate


def _config(args: argparse.Namespace, samples: Series | None, saved: Config | None) -> Config:
    settings = given_settings(args)
    sample_rate = args.sample_rate or (samples.sample_rate if samples else None)
    is_hertz = isinstance(carrier := settings.get("carrier"), int | float) and abs(carrier) > 0.5
    if args.carrier_hz is not None and "carrier" in settings:
        raise InputError("give --carrier or --carrier-hz, not both")
    if (hertz := carrier if is_hertz else args.carrier_hz) is not None:
        settings["carrier"] = _carrier(hertz, sample_rate, args.capture)
    if args.symbol_rate:
        if "samples_per_symbol" in settings:
            raise InputError("give --symbol-rate or --samples-per-symbol, not both")
        settings["samples_per_symbol"] = (
            _estimated_period(samples)
            if args.symbol_rate == "auto"
            else _period(args.symbol_rate, sample_rate, args.capture)
        )
    elif args.sample_rate and hertz is None:
        raise InputError("--sample-rate needs --symbol-rate or --carrier-hz")
    elif samples and samples.samples_per_symbol:
        settings.setdefault("samples_per_symbol", samples.samples_per_symbol)
    if not saved:
        if "constellation" not in settings:
            raise InputError("say what was sent with --constellation, such as pam4 or qam16, or give --load-model")
        return Config(**settings)
    config = Config(**{**dict(saved), **settings})
    for name in settings.keys() - {"adapt"}:
        if getattr(config, name) != getattr(saved, name):
            raise InputError(f"{args.load_model} was made with {flag(name)} {getattr(saved, name)!s:.80}")
    return config
