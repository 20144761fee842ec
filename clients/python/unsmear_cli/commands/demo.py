"""`unsmear demo`: a simulated link, streamed through a real server."""

import argparse
from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unsmear import Config, Result, simulate
from unsmear_cli.commands.simulate import suggested_training
from unsmear_cli.options import at_least, setting
from unsmear_cli.signals import tidy_termination
from unsmear_cli.terminal import tabulate, tell

CHUNK = 4096  # samples
SHOWN = 3  # of the surest symbols, and of the least sure
LIKELIEST = 4  # posteriors shown for a symbol
YARDSTICK_BLOCK = 100  # symbols over which the plain receiver's gain and phase are fitted


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--preset", choices=simulate.PRESETS, default="backplane", help="default: %(default)s")
    parser.add_argument("--model", type=setting, default="auto", help="a kind, or JSON (default: %(default)s)")
    parser.add_argument("--symbols", type=at_least(1000), default=20_000, metavar="N", help="default: 20000")
    parser.add_argument("--seed", type=at_least(0), default=0)
    parser.add_argument("--server", metavar="URL", help="use this server instead of starting one")


def run(args: argparse.Namespace) -> int:
    import unsmear_client
    from unsmear_service.local import temporary_server

    preset = simulate.PRESETS[args.preset]
    link = simulate.preset(args.preset, args.symbols, seed=args.seed)
    config = Config.model_validate({**preset.settings, "model": args.model}, extra="ignore")
    trained = suggested_training(preset.settings, args.symbols)
    print(f"{preset.description}.", flush=True)
    with ExitStack() as stack:
        stack.enter_context(tidy_termination())
        if not args.server:
            tell("Starting a server. The first time, it compiles for this machine, which takes about half a minute.")
        url = args.server or stack.enter_context(temporary_server()).url
        session = stack.enter_context(unsmear_client.connect(url, temporary=True, **dict(config)))
        print(f"Streaming {args.symbols:,} symbols through {url}; the first {trained:,} are training.\n", flush=True)
        first, *rest = np.split(link.samples, range(CHUNK, len(link.samples), CHUNK))
        results = list(session.stream([(first, link.symbols[:trained]), *rest]))
        stats = session.stats()
        result = Result.join([*results, session.flush()])

    scored = np.arange(trained, min(len(result), args.symbols))
    sent = link.symbols[scored]

    def errors(decided: NDArray[Any]) -> tuple[str, str]:
        count = np.count_nonzero(decided[scored] != sent)
        return f"{count:,} errors in {len(scored):,}", f"SER {count / len(scored):.2g}"

    tabulate(
        [
            ("Before", *errors(_unequalized(link, preset.settings))),
            ("After", *errors(result.symbols)),
            ("Model", stats.model),
            ("Lock", stats.status),
        ]
    )
    print("\nSome posteriors, ending with the least sure:")
    posteriors = result.posteriors
    rows = [("Index", "Sent", "Decided", "Likeliest symbols")]
    for index in [*scored[:SHOWN], *scored[np.argsort(-posteriors[scored].max(axis=1))[-SHOWN:]]]:
        likeliest = np.sort(np.argsort(-posteriors[index])[:LIKELIEST])
        chances = "  ".join(f"P({symbol}) = {posteriors[index, symbol]:.3f}" for symbol in likeliest)
        rows.append((str(index), str(link.symbols[index]), str(result.symbols[index]), chances))
    tabulate(rows)
    print("\nNext: `unsmear simulate` writes a capture to try `unsmear equalize` on.")
    return 0


def _unequalized(link: simulate.Link, settings: Mapping[str, Any]) -> NDArray[np.uint16]:
    """What a receiver with no equalizer decides, even when it is told the timing, gain and phase."""
    rate = link.samples_per_symbol * (1 + settings.get("clock_ppm", 0) * 1e-6)
    instants = (np.arange(len(link.symbols)) + settings.get("delay", 0)) * rate
    received = np.interp(instants, np.arange(len(link.samples)), link.samples)
    sent = link.constellation.points[link.symbols]
    blocks = np.arange(0, len(sent), YARDSTICK_BLOCK)
    gains = np.add.reduceat(received * sent.conj(), blocks) / np.add.reduceat(np.abs(sent) ** 2, blocks)
    return link.constellation.nearest(received / gains[np.arange(len(sent)) // YARDSTICK_BLOCK])
