"""`unsmear equalize`: a capture in; decisions, posteriors and true error rates out."""

import argparse
import json
import math
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from unsmear import Burst, Result, prbs
from unsmear.capture import progress
from unsmear.capture.feed import Feed
from unsmear.capture.score import Score, pooled
from unsmear.capture.series import Series
from unsmear.capture.training import FORMS
from unsmear.protocol.outputs import row_types
from unsmear.result import OUTPUTS
from unsmear_cli import writers
from unsmear_cli.backend import open_backend
from unsmear_cli.destination import check_destinations, whole_file
from unsmear_cli.options import add_config_options, add_file_options, at_least, positive_number
from unsmear_cli.signals import tidy_termination
from unsmear_cli.summary import summary_rows
from unsmear_cli.task import Task, prepare
from unsmear_cli.terminal import compile_notice, tabulate, tell

if TYPE_CHECKING:
    from unsmear_cli.plot import Plot

NO_LOCK = 3  # exit status
SURPRISING_SER = 0.01  # beyond what the posteriors predict


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s CAPTURE --constellation NAME [--training FILE [--train N]] [--output FILE] [options]"
    group = parser.add_argument_group("capture")
    group.add_argument("capture", type=Path, metavar="CAPTURE", help="a file, or - for raw samples on standard input")
    add_file_options(group)
    group.add_argument(
        "--symbol-rate",
        type=_symbol_rate,
        metavar="HZ",
        help="instead of --samples-per-symbol; auto estimates it from a file",
    )
    group.add_argument("--carrier-hz", type=float, metavar="HZ", help="instead of --carrier")
    group.add_argument("--sample-rate", type=positive_number, metavar="HZ", help="default: from the file")

    group = parser.add_argument_group("training (with none, the start is blind)")
    group.add_argument("--training", metavar="FILE", help=f"the sent symbols, or one of {', '.join(prbs.PATTERNS)}")
    group.add_argument(
        "--training-column",
        "--training-variable",
        action="append",
        default=[],
        metavar="NAME",
        help="their column in that file or, without --training, in the capture; once for each stream",
    )
    group.add_argument("--training-format", metavar="FORMAT", help="as --format, for the training file")
    group.add_argument("--training-as", choices=FORMS, help="what its values are, if more than one reading fits")
    group.add_argument("--train", type=at_least(0), metavar="N", help="learn from N symbols and score the rest")
    group.add_argument("--loop", action="store_true", help="the sequence repeats: use all of the capture")

    group = parser.add_argument_group("results")
    group.add_argument(
        "-o", "--output", type=Path, metavar="FILE", help=".npz, .mat, .csv, .llr; - for standard output"
    )
    group.add_argument("--output-format", choices=sorted(set(writers.EXTENSIONS.values())), help="default for -: llrs")
    group.add_argument("--outputs", type=_outputs, metavar="A,B", help=f"write only these of {', '.join(OUTPUTS)}")
    group.add_argument("--plot", type=Path, nargs="?", const=True, metavar="FILE", help="default: beside the output")
    group.add_argument("--json", action="store_true", help="print the summary as JSON")
    group.add_argument("--save-model", type=Path, metavar="FILE", help="keep what was learned")
    group.add_argument("--load-model", type=Path, metavar="FILE", help="start from a saved model, with its settings")
    group.add_argument("--server", metavar="URL", help="equalize there; the key is read from UNSMEAR_API_KEY")
    add_config_options(parser)


def _symbol_rate(text: str) -> float | str:
    return "auto" if text.lower() == "auto" else positive_number(text)


def _outputs(text: str) -> list[str]:
    names = [name.strip() for name in text.split(",")]
    if unknown := set(names) - set(OUTPUTS):
        raise argparse.ArgumentTypeError(f"{unknown.pop()!r} is not one of {', '.join(OUTPUTS)}")
    return [name for name in OUTPUTS if name in names]


def run(args: argparse.Namespace) -> int:
    form = writers.output_format(args.output, args.output_format)
    to_stdout = str(args.output) == "-"
    output = None if to_stdout else args.output
    plot_path = (output or Path("unsmear")).with_suffix(".png") if args.plot is True else args.plot
    task = prepare(args)
    streams, plot_paths = range(task.config.streams), _plot_paths(plot_path, task.config.streams)
    destinations = {"--output": output, **plot_paths, "--save-model": args.save_model}
    check_destinations(destinations, task.inputs)
    constellation = task.config.build_constellation()
    every = [name for name in OUTPUTS if name != "llrs" or constellation.has_bits]
    rows = row_types(
        ["llrs"] if form == "llrs" else args.outputs or (every if form else []), constellation, len(streams)
    )
    if form == "mat" and isinstance(task.capture, Series):
        writers.check_fits_mat(task.capture.length / task.config.samples_per_symbol, rows)
    plots = [_plot(path, task) for path in plot_paths.values()]
    used = ["locked", "symbols", "posteriors", "equalized"][: 4 if plots else 3 if args.train is not None else 1]
    needed = list(dict.fromkeys([*rows, *used]))

    with ExitStack() as stack:
        stack.enter_context(tidy_termination())
        writer = stack.enter_context(writers.open_writer(args.output, form, rows))
        stack.enter_context(compile_notice())
        equalizer = stack.enter_context(open_backend(task.config, task.model, args.server, needed))
        samples = task.samples(stack)
        feed = Feed(equalizer, task.streams, task.train)
        scored = task.streams if args.train is not None else []
        scores = [Score(sent, int(task.train), constellation, task.config.frame) for sent in scored]
        tally = Tally()
        for result in _results(task, feed, samples, plots, needed):
            writer.add(result)
            tally.add(result)
            for number in streams:
                own = result.stream(number)
                if scores:
                    scores[number].add(own)
                if plots:
                    sent = task.streams[number].read(own.start, own.start + len(own)) if task.streams else None
                    plots[number].add(own, scores[number].expected(own) if scores else sent)
        if args.save_model and not tally.locked:
            task.notes.append("Nothing was learned, so no model was saved.")
            destinations["--save-model"] = None
        report = _report(task, feed, tally, scores)
        report["files"] = [str(path) for path in destinations.values() if path]
        writer.finish(_extras(task, tally, report))
        model = equalizer.snapshot() if destinations["--save-model"] else None
    if model:
        with whole_file(args.save_model) as file:
            file.write(model)
    for plot in plots:
        plot.save(args.capture.name, report["trained"])

    screen = sys.stderr if to_stdout else sys.stdout
    if args.json:
        print(json.dumps(report, indent=2), file=screen)
    else:
        tabulate(summary_rows(report), screen)
    if not tally.locked:
        # On a terminal the Lock line has just given the reason; a script that reads only errors has not seen it.
        shown = not args.json and (screen is sys.stderr or screen.isatty())
        tell("unsmear: nothing was equalized" + ("" if shown else f": {feed.stats.status}"))
    return 0 if tally.locked else NO_LOCK


def _plot_paths(path: Path | None, streams: int) -> dict[str, Path]:
    """By the option to blame for each."""
    if path and streams > 1:
        return {f"--plot, for stream {n},": path.with_stem(f"{path.stem}-{n}") for n in range(streams)}
    return {"--plot": path} if path else {}


def _plot(path: Path, task: Task) -> "Plot":
    from unsmear_cli.plot import Plot

    return Plot(path, task.config)


class Tally:
    def __init__(self) -> None:
        self.symbols = self.locked = 0
        self.bursts: list[Burst] = []

    def add(self, result: Result) -> None:
        self.symbols += len(result)
        self.locked += int(np.count_nonzero(result.locked.any(axis=1) if result.locked.ndim > 1 else result.locked))
        self.bursts += result.bursts


def _results(
    task: Task, feed: Feed, samples: Iterator[NDArray[Any]], plots: list["Plot"], needed: list[str]
) -> Iterator[Result]:
    total = task.capture.length - task.first_sample if isinstance(task.capture, Series) else None
    with progress.bar("Equalizing", total, "samples") as bar:
        for piece in samples:
            for number, plot in enumerate(plots):
                plot.add_samples(piece[:, number] if piece.ndim > 1 else piece)
            yield feed.process(piece)
            bar.update(len(piece))
    yield feed.finish(needed)


def _report(task: Task, feed: Feed, tally: Tally, scores: list[Score]) -> dict[str, Any]:
    figures = pooled([score.figures() for score in scores])
    position = task.position
    if position is None and tally.bursts and (task.sent or task.is_framed):
        position = task.first_sample + tally.bursts[0].position
    notes = task.notes
    if scores and not figures["scored"]:
        notes.append(f"Nothing was scored: --train {task.args.train} covers all the sent symbols that were captured.")
    if figures["scored"] and figures["errors"] > 3 * figures["errors_predicted"] + SURPRISING_SER * figures["scored"]:
        notes.append(
            f"The posteriors predicted only {figures['errors_predicted']:,.0f} errors. Either the sequence is not what "
            "was sent, or the signal slipped in sign, rotation or delay after the training, which only labels reveal."
        )
    if repeats := figures.get("scored_repeats"):
        share = repeats / figures["scored"]
        caution = ", so the scores flatter a model that can memorise them" if share > 0.01 else ""
        notes.append(f"About {repeats:,} of the scored symbols ({share:.1%}) repeat the trained ones{caution}.")
    if figures.get("shift") or figures.get("rotation_degrees"):
        notes.append(
            f"With nothing trained, result k was scored against sent symbol k{figures['shift']:+d}, "
            f"turned by {figures['rotation_degrees']:g} degrees."
        )
    if (
        not (tally.locked or task.args.samples_per_symbol or task.args.symbol_rate)
        and task.config.samples_per_symbol == 1
    ):
        notes.append("One sample a symbol was assumed; if there are more, give --samples-per-symbol or --symbol-rate.")
    return {
        "capture": str(task.args.capture),
        "column": task.capture.name,
        "samples": task.first_sample + feed.samples,
        "samples_per_symbol": task.config.samples_per_symbol,
        "training": "; ".join(sent.description for sent in task.streams) + ", inverted" * bool(task.inverted) or None,
        "inverted": task.inverted,
        "position": position,
        "training_offset": task.sent.offset if task.sent and not task.sent.pattern else None,
        "symbols": tally.symbols,
        "trained": int(min(task.train, tally.symbols)),
        "locked": tally.locked,
        **dict.fromkeys(("ser", "ber", "information_rate")),
        **figures,
        "stats": feed.stats.model_dump(mode="json"),
        "notes": notes,
    }


def _extras(task: Task, tally: Tally, report: dict[str, Any]) -> dict[str, Any]:
    constellation = task.config.build_constellation()
    bursts = [burst._replace(position=task.first_sample + burst.position) for burst in tally.bursts]
    return {
        "points": constellation.points,
        "bit_labels": constellation.bit_labels,
        "position": math.nan if report["position"] is None else report["position"],
        "bursts": np.array(bursts, float).reshape(-1, len(Burst._fields)),
        "statistics": json.dumps(report),
        "settings": task.config.model_dump_json(),
    }
