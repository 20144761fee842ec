"""`unsmear simulate`: a SigMF capture and its training, to try the equalizer on."""

import argparse
import hashlib
import inspect
import json
import shlex
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from unsmear import Config, InputError, simulate
from unsmear.capture import training
from unsmear.capture.readers.sigmf import SPS_KEY
from unsmear.config import MAX_LATENCY
from unsmear.prbs import PATTERNS
from unsmear_cli.destination import check_destinations, whole_file
from unsmear_cli.options import at_least, flag, positive_number, setting
from unsmear_cli.terminal import tabulate, tell

RECORDER = "unsmear simulate"
LINK_OPTIONS = {
    "constellation": "a name, or points such as -3,-1,1,3",
    "prior": "each point's probability, such as 0.6,0.25,0.1,0.05",
    "samples_per_symbol": "may be fractional",
    "snr_db": "signal over noise on each sample",
    "taps": "echo gains, such as 1,0.4+0.3j",
    "tap_spacing": "symbols between taps",
    "pulse": "raised_cosine or root_raised_cosine",
    "rolloff": "from 0 to 1",
    "square": "gain of the y² term",
    "cube": "gain of the y³ term",
    "delay": "in symbols",
    "clock_ppm": "the sample clock's error",
    "jitter": "symbols from peak to peak",
    "jitter_period": "in symbols (default: 10000)",
    "spread_ppm": "how far a spread-spectrum clock slows",
    "spread_period": "in symbols (default: 150000)",
    "dispersion": "symbols of group delay across one symbol rate",
    "carrier_offset": "cycles a symbol",
    "carrier_ramp": "what that gains each symbol",
    "carrier_step": "and what it gains at once",
    "carrier_step_at": "the symbol at which it does",
    "phase": "radians",
    "phase_noise": "radians a symbol",
    "change_at": "the symbol at which the taps change",
    "changed_taps": "the taps after that (default: their negatives)",
    "change_over": "symbols that the change takes",
    "impulse_share": "the share of samples on which the noise is stronger",
    "impulse_db": "how much stronger (default: 20)",
    "noise_burst_at": "the symbols at which bursts of noise start, such as 5000,12000",
    "noise_burst_length": "in symbols (default: 100)",
    "noise_burst_db": "a burst over the signal (default: 10)",
    "tone_frequency": "of an interfering tone, in cycles a symbol",
    "tone_db": "the tone over the signal (default: 0)",
    "neighbour_offset": "symbol rates to another signal",
    "neighbour_db": "how much stronger it is (default: 0)",
    "carrier": "cycles a sample",
    "passband": "real samples on that carrier",
    "gain": "applied last",
    "dc": "added last",
}
TRAINED = 2000
DEFAULT_PRESET = "multipath"
PLAIN_LINK = {"taps": (1, 0.4), "snr_db": 25}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "name", nargs="?", metavar="NAME", help="writes NAME.sigmf-meta, NAME.sigmf-data and NAME.training.csv"
    )
    parser.add_argument("-o", "--output", metavar="NAME", help="the same as NAME (default: capture)")
    parser.add_argument(
        "--preset",
        choices=simulate.PRESETS,
        help=f"the link to start from (default: {DEFAULT_PRESET}; with --constellation, one echo and 25 dB)",
    )
    parser.add_argument("--list", action="store_true", help="describe the presets and exit")
    parser.add_argument("--symbols", type=at_least(1), default=50_000, metavar="N", help="default: %(default)s")
    parser.add_argument("--pattern", type=str.lower, choices=PATTERNS, help="send this instead of random symbols")
    parser.add_argument("--seed", type=at_least(0), default=0)
    parser.add_argument("--symbol-rate", type=positive_number, default=1e6, metavar="HZ", help="default: 1e6")
    parser.add_argument("--force", action="store_true", help="replace files that this command did not write")
    group = parser.add_argument_group("link (each replaces the preset's value)")
    for name, meaning in LINK_OPTIONS.items():
        annotation = inspect.signature(simulate.link).parameters[name].annotation
        if annotation is bool:
            group.add_argument(flag(name), action="store_true", default=None, help=meaning)
            continue
        is_number = annotation in (float, int, int | None, float | None)
        kind = float if is_number else str if name == "pulse" else setting
        group.add_argument(flag(name), type=kind, metavar="VALUE", help=meaning)


def run(args: argparse.Namespace) -> int:
    if args.list:
        tabulate((name, preset.description) for name, preset in simulate.PRESETS.items())
        return 0
    stem = args.name or args.output or "capture"
    for ending in (".sigmf-meta", ".sigmf-data", ".sigmf"):
        stem = stem.removesuffix(ending)
    meta, data, sent = paths = [Path(stem + ending) for ending in (".sigmf-meta", ".sigmf-data", ".training.csv")]
    check_destinations(dict(zip(("the metadata", "the samples", "the training"), paths, strict=True)), [])
    if not args.force and not _is_simulated(meta) and (existing := [path for path in paths if path.exists()]):
        raise InputError(f"{existing[0]} exists and is not a simulation: choose another name, or add --force")

    if args.pattern and args.prior is not None:
        raise InputError("--prior draws random symbols, so it cannot go with --pattern")
    settings = _link_settings(args)
    config = Config.model_validate(settings, extra="ignore")
    constellation = config.build_constellation()
    symbols = training.from_pattern(args.pattern, constellation).read(0, args.symbols) if args.pattern else None
    link = simulate.link(count=args.symbols, seed=args.seed, symbols=symbols, **settings)
    samples = link.samples.astype("<c8" if np.iscomplexobj(link.samples) else "<f4")
    if not len(samples):
        raise InputError(f"a delay of {settings['delay']:g} symbols leaves no samples")
    with whole_file(meta) as meta_file, whole_file(data) as data_file, whole_file(sent) as sent_file:
        data_file.write(samples.data)
        sent_file.write("".join(map("{}\n".format, link.symbols.tolist())).encode())
        meta_file.write(_metadata(samples, config.samples_per_symbol, args.symbol_rate, settings).encode())

    points = settings["constellation"]
    points = points if isinstance(points, str) else ",".join(str(point).strip("()") for point in points)
    command = ["unsmear", "equalize", _word(meta), "--constellation", points, "--training", _word(sent)]
    command += [] if isinstance(settings["constellation"], str) else ["--training-as", "indices"]
    command += [f"{flag(name)}={value:.9g}" for name in ("carrier", "dispersion") if (value := settings.get(name))]
    command += (
        ["--latency", str(min(256 + 2 * int(abs(config.dispersion)), MAX_LATENCY))]
        if isinstance(config.dispersion, float) and config.dispersion
        else []
    )
    command += ["--train", str(suggested_training(settings, args.symbols)), "--output", _word(Path(f"{stem}.npz"))]
    print(f"Wrote {len(samples):,} samples and the {args.symbols:,} symbols sent. To equalize them:")
    tell(f"  {shlex.join(command)}", sys.stdout)
    return 0


def suggested_training(settings: Mapping[str, Any], count: int) -> int:
    """It runs past any change of the channel, since only labels can show a change of sign."""
    return min(TRAINED + int(settings.get("change_at", 0)), count // 2)


def _word(path: Path) -> str:
    """A path that cannot be taken for an option."""
    return f"./{path}" if str(path).startswith("-") else str(path)


def _link_settings(args: argparse.Namespace) -> dict[str, Any]:
    given = {name: value for name in LINK_OPTIONS if (value := getattr(args, name)) is not None}
    for name in ("taps", "changed_taps", "dc"):
        if name in given:
            values = given[name] if isinstance(given[name], list) else [given[name]]
            if not all(isinstance(value, int | float | complex) for value in values):
                raise InputError(f"{flag(name)} takes numbers, such as 0.5 or 0.4+0.3j, not {given[name]!r}")
            given[name] = values[0] if name == "dc" else values
    is_plain = "constellation" in given and not args.preset
    return {**(PLAIN_LINK if is_plain else simulate.PRESETS[args.preset or DEFAULT_PRESET].settings), **given}


def _is_simulated(meta: Path) -> bool:
    try:
        return bool(json.loads(meta.read_bytes())["global"]["core:recorder"] == RECORDER)
    except (OSError, ValueError, LookupError, TypeError):
        return False


def _metadata(samples: np.ndarray, samples_per_symbol: float, symbol_rate: float, settings: dict[str, Any]) -> str:
    import sigmf

    recording = sigmf.SigMFFile(
        global_info={
            "core:datatype": "cf32_le" if np.iscomplexobj(samples) else "rf32_le",
            "core:sample_rate": symbol_rate * samples_per_symbol,
            "core:sha512": hashlib.sha512(samples.data).hexdigest(),
            "core:recorder": RECORDER,
            "core:description": ", ".join(f"{name} = {value}" for name, value in settings.items()),
            "core:extensions": [{"name": "unsmear", "version": "1.0.0", "optional": True}],
            SPS_KEY: samples_per_symbol,
        }
    )
    recording.add_capture(0)
    return f"{recording.dumps()}\n"
