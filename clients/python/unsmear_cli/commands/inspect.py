"""`unsmear inspect`: what a file is read as."""

import argparse
import json
from pathlib import Path
from typing import Any

import numpy as np

from unsmear import InputError
from unsmear.capture import readers
from unsmear.capture.series import Series
from unsmear.capture.signal import Signal, likely_signal
from unsmear_cli.options import add_file_options
from unsmear_cli.terminal import tabulate

VALUES_SHOWN = 4
FEW_LEVELS = 256  # up to this many distinct values are counted, which shows symbols and coarse converters


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE", help="a capture or training file")
    add_file_options(parser)
    parser.add_argument("--json", action="store_true", help="print JSON")


def run(args: argparse.Namespace) -> int:
    contents = readers.read(args.file, args.format, "--format")
    try:
        picked, doubt = contents.pick(next(iter(args.column), None), "--column"), None
    except InputError as error:
        if args.column:
            raise
        picked, doubt = None, str(error)
    shown = [contents.pick(column, "--column") for column in args.column] or contents.series
    numbers = dict(zip(contents.series, contents.numbers, strict=True))
    columns = [{"number": numbers.get(series), **describe(series)} for series in shown]
    signals = [picked] if picked else [series for series in contents.series if not series.is_axis]
    rates, per_symbol = {series.sample_rate for series in signals}, {series.samples_per_symbol for series in signals}
    rate, samples_per_symbol = (next(iter(found)) if len(found) == 1 else None for found in (rates, per_symbol))
    signal = likely_signal(picked) if picked else Signal()
    if args.json:
        report = {
            "file": str(args.file),
            "format": contents.kind,
            "sample_rate": rate,
            "samples_per_symbol": samples_per_symbol,
            "samples": picked and picked.name,
            "signal": {
                **signal._asdict(),
                **{
                    f"{name}_hz": value * rate if rate and value is not None else None
                    for name, value in signal._asdict().items()
                },
            },
            "columns": columns,
        }
        print(json.dumps(report, indent=2, default=lambda value: [value.real, value.imag]))
        return 0
    tabulate(
        [
            ("File", str(args.file)),
            ("Read as", contents.kind),
            ("Sample rate", f"{rate:.7g} Hz" if rate else "differs by column" if len(rates) > 1 else "not in the file"),
            *([("Samples a symbol", f"{samples_per_symbol:g}")] if samples_per_symbol else []),
            ("Samples", f"column {picked.name}, {picked.length:,} values" if picked else str(doubt)),
            *_signal_rows(signal, rate),
        ]
    )
    print()
    headings = ["number", "name", "type", "length", "missing", "levels", "min", "max", "mean", "std", "first"]
    headings[4:4] = ["sample_rate"] * (len(rates) > 1)
    tabulate([headings, *([_text(column[heading]) for heading in headings] for column in columns)])
    return 0


def _rounded(value: float, digits: int) -> str:
    return f"{float(f'{value:.{digits}g}'):g}"


def _signal_rows(signal: Signal, rate: float | None) -> list[tuple[str, str]]:
    scale, unit = (rate, "Hz") if rate else (1, "cycles a sample")
    rows = []
    if signal.carrier is not None and signal.bandwidth is not None:
        rows.append(
            ("Likely carrier", f"{_rounded(signal.carrier * scale, 4)} {unit}" if signal.carrier else "none: baseband")
        )
        rows.append(("Likely bandwidth", f"{_rounded(signal.bandwidth * scale, 3)} {unit}"))
    if signal.symbol_rate:
        in_baud = f"{signal.symbol_rate * rate:.6g} Bd, or " if rate else ""
        rows.append(("Likely symbol rate", f"{in_baud}{1 / signal.symbol_rate:.6g} samples a symbol"))
    return rows


def describe(series: Series) -> dict[str, Any]:
    """Figures over the finite values, a piece at a time. For complex values, min and max are over I and Q."""
    count, mean, spread, low, high, levels = 0, 0j, 0.0, np.inf, -np.inf, np.empty(0)
    for piece in series.pieces():
        values = piece[np.isfinite(piece)].astype(np.result_type(piece, float))
        if not len(values):
            continue
        share, shift = len(values) / (count + len(values)), values.mean() - mean
        with np.errstate(over="ignore"):
            spread += values.var() * len(values) + abs(shift) ** 2 * count * share
        count, mean = count + len(values), mean + shift * share
        low, high = min(low, values.view(float).min()), max(high, values.view(float).max())
        if len(levels) <= FEW_LEVELS:
            levels = np.union1d(levels, values[~np.isin(values, levels)])
    first = series.read(0, VALUES_SHOWN)
    is_complex = np.iscomplexobj(first)
    figures = {
        "min": low,
        "max": high,
        "mean": mean if is_complex else mean.real,
        "std": (spread / (count or 1)) ** 0.5,
    }
    return {
        "name": series.name,
        "type": "axis" if series.is_axis else "complex" if is_complex else "real",
        "length": series.length,
        "sample_rate": series.sample_rate,
        "missing": series.length - count,
        "levels": len(levels) if len(levels) <= FEW_LEVELS else None,
        **{name: value if count and np.isfinite(value) else None for name, value in figures.items()},
        "first": [value if np.isfinite(value) else None for value in first.tolist()],
    }


def _text(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(_text, value))
    if isinstance(value, float | complex):
        return f"{value:.6g}"
    return "-" if value is None else str(value)
