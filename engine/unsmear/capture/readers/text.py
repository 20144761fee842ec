"""Tables of numbers, as oscilloscopes, scripts and spreadsheets save them.

The first lines show the layout: the separator, which columns hold data, and where titles and headers end.
"""

import re
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unsmear import InputError
from unsmear.capture.contents import Contents
from unsmear.capture.facts import Fact
from unsmear.capture.names import plain
from unsmear.capture.readers.headings import doubt_about_heading, facts_in, names_and_units
from unsmear.capture.readers.notation import TYPICAL_ROWS, Notation, cell_at, is_comment
from unsmear.capture.readers.raw import read_bytes
from unsmear.capture.series import MAX_COLUMNS, Series, matrix_series

HEAD_LINES = 1000  # titles and headers must end within these
WRAPPED_LINES = 32
BLOCK_LINES = 16384
SHORTEST_SIDE_COLUMN = 16  # fewer numbers beside the data are settings, not a short column of training
BITS = re.compile(r"[01]{9,}(\s+[01]+)*")
OVER_RANGE = (9.9e37, 9.91e37)  # what SCPI instruments write for infinity, and for no number

# A table has too few letters to tell many code pages apart, and in these three µ is the same byte.
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1250", "cp1251", "cp1252"]
ENCODING_BYTES = 2**16


def read_text(path: Path, decimal_comma: bool = False) -> Contents:
    """Each column is a series, or each row if there are more columns than rows."""
    with path.open(encoding=_encoding(path), errors="replace") as file:
        head = _unwrapped(list(islice(file, HEAD_LINES)))
        if BITS.fullmatch("".join(head).strip()):
            return _bit_string(path, "".join(chain(head, file)))
        if any("\0" in line for line in head[-TYPICAL_ROWS:]):
            raise InputError(f"{path} is not text: name its format")
        notation = Notation.of(path, head, decimal_comma)
        rows = [notation.cells(line) for line in head]
        numeric = [set() if is_comment(head[at]) else notation.numeric_columns(row) for at, row in enumerate(rows)]
        first, columns = _layout(path, rows, numeric)
        table = np.concatenate(list(_blocks(path, chain(head[first:], file), first + 1, columns, notation)))
    names, units = names_and_units(rows[:first], columns, notation)
    if first and (doubt := doubt_about_heading(rows[first - 1], columns, notation)):
        warnings.warn(f"{path}, line {first}: {doubt}", stacklevel=1)
    if len(columns) > len(table) and (len(table) == 1 or not any(names) or len(columns) > MAX_COLUMNS):
        series = matrix_series("row", table.shape, _without_overloads(table).__getitem__)
        return Contents.timed(path, "text, in rows", series, facts_in(head[:first], first, notation))
    series = [
        Series.of(name, _without_overloads(_trimmed(values)), unit=unit)
        for name, unit, values in zip(names, units, table.T, strict=True)
    ]
    facts = facts_in(head, first, notation)
    contents = Contents.timed(path, f"text, data from line {first + 1}", series, facts, is_table=True)
    return _deinterleaved(contents) if any(map(_declares_i_and_q, facts)) else contents


def _encoding(path: Path) -> str:
    import chardet

    return chardet.detect(read_bytes(path, 0, ENCODING_BYTES), include_encodings=ENCODINGS)["encoding"] or "utf-8"


def _unwrapped(lines: list[str]) -> list[str]:
    """Joins a row whose quoted cells hold line breaks, as a spreadsheet's headings may. Line numbers stay."""
    for at in range(len(lines)):
        if lines[at].count('"') % 2 and re.search(r'(^|[,;\t])"[^"]*$', lines[at]):
            ends = (end for end in range(at + 1, min(at + WRAPPED_LINES, len(lines))) if lines[end].count('"') % 2)
            if end := next(ends, None):
                lines[at : end + 1] = ["\n"] * (end - at) + ["".join(lines[at:end]).replace("\n", " ") + lines[end]]
    return lines


def _layout(path: Path, rows: list[list[str]], numeric: list[set[int]]) -> tuple[int, list[int]]:
    """The first row of data, and the columns that hold it."""
    typical = [columns for columns in numeric if columns][-TYPICAL_ROWS:]
    main = sorted(c for c in set().union(*typical) if 2 * sum(c in columns for columns in typical) > len(typical))
    starts = (
        at
        for at, row in enumerate(rows)
        if numeric[at] & set(main)
        and all(c in numeric[at] or not cell_at(row, c) for c in main)
        and row != ["", *map(str, range(len(row) - 1))]  # how pandas heads unnamed columns
    )
    first = next(starts, None)
    if first is None:
        raise InputError(f"{path} has no rows of numbers in its first {HEAD_LINES} lines")
    body = list(zip(rows[first:], numeric[first:], strict=True))
    short = [
        column
        for column in set().union(*numeric[first:]) - set(main)
        if sum(column in columns for _, columns in body) >= SHORTEST_SIDE_COLUMN
    ]
    return first, sorted(main + short)


def _blocks(path: Path, lines: Iterator[str], at: int, columns: list[int], notation: Notation) -> Iterable[Any]:
    """Arrays of rows. `at` is the first line's number."""
    footer = None  # text is allowed below the data, but not inside it
    while block := list(islice(lines, BLOCK_LINES)):
        if columns == [0] and (gap := _stray_blank_line(block)) is not None:
            warnings.warn(f"{path}, line {at + gap} is blank and was skipped; a missing value is NaN", stacklevel=1)
        if footer is None and (values := notation.table(block, columns)) is not None:
            yield values
        else:
            rows = []
            for number, line in enumerate(block, at):
                row = [] if is_comment(line) or not line.strip(" ,;\t\n") else notation.cells(line)
                cells = [cell_at(row, column) for column in columns]
                numbers = [notation.number(cell) for cell in cells]
                text = next((cell for cell, value in zip(cells, numbers, strict=True) if cell and value is None), None)
                if text:
                    footer = footer or f"{path}, line {number}: {text!r:.40} is not a number"
                if any(value is not None for value in numbers):
                    if footer:
                        raise InputError(f"{footer}; write a missing value as NaN")
                    rows.append([np.nan if value is None else value for value in numbers])
                elif line.strip() == '""':  # how CSV writes a missing value in a single column
                    rows.append([np.nan] * len(columns))
            yield np.array(rows).reshape(-1, len(columns))
        at += len(block)
    if footer:
        warnings.warn(f"{footer}, so the data ends there", stacklevel=1)


def _stray_blank_line(block: list[str]) -> int | None:
    """In a single column it may be a missing value, unless it ends the file or the file is double-spaced."""
    text = "".join(block).rstrip(" ,;\t\n")
    return block.index("\n") if 0 < text.count("\n\n") < text.count("\n") / 4 else None


def _trimmed(column: NDArray[Any]) -> NDArray[Any]:
    """Without the blanks below a column shorter than its neighbours, and real if it can be."""
    column = column[: len(column) - np.isnan(column[::-1]).argmin()]
    return column if column.imag.any() else column.real


def _without_overloads(values: NDArray[Any]) -> NDArray[Any]:
    """Makes missing samples, in place, of those that the instrument marked as beyond its range."""
    size = np.abs(values)
    values[np.isinf(size) | ((size >= OVER_RANGE[0] * (1 - 1e-6)) & (size <= OVER_RANGE[1] * (1 + 1e-6)))] = np.nan
    return values


def _declares_i_and_q(fact: Fact) -> bool:
    """Tektronix marks such a waveform only by its settings."""
    return fact.name.startswith("IQ_") or (plain(fact.name), fact.value) == ("waveformtype", "IQ")


def _deinterleaved(contents: Contents) -> Contents:
    """A lone column whose rows are I and Q in turn."""
    signals = [series for series in contents.series if not series.is_axis]
    if len(signals) != 1 or np.iscomplexobj(signals[0].read(0, 1)):
        return contents
    (rows,) = signals
    if rows.length % 2:
        raise InputError(f"{contents.path} holds I and Q in turn, but an odd number of values: {rows.length}")
    pairs = replace(
        rows,
        length=rows.length // 2,
        fetch=lambda start, stop: np.array(rows.fetch(2 * start, 2 * stop), float).view(complex),
        sample_rate=rows.sample_rate and rows.sample_rate / 2,
    )
    series = [pairs if one is rows else one for one in contents.series]
    return Contents(contents.path, f"{contents.kind}, I and Q in turn", series)


def _bit_string(path: Path, text: str) -> Contents:
    if stray := re.search(r"[^01\s]", text):
        raise InputError(f"{path}, line {text.count(chr(10), 0, stray.start()) + 1}: {stray[0]!r} is not a bit")
    bits = np.frombuffer("".join(text.split()).encode(), np.uint8) - ord("0")
    return Contents(path, "text, a string of bits", [Series.of("bits", bits)])
