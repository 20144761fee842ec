"""Tables of numbers, as oscilloscopes, scripts and spreadsheets save them.

The first lines show the layout: the separator, which columns hold data, and where titles and headers end.
"""

import csv
import re
import unicodedata
import warnings
from collections.abc import Iterable, Iterator
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from unsmear import InputError
from unsmear.capture.readers.contents import MAX_COLUMNS, Contents, Series, matrix_series

HEAD_LINES = 1000  # titles and headers must end within these
BLOCK_LINES = 16384
TYPICAL_ROWS = 21  # the head's last rows, which are taken to be data
HEADER_ROWS = 3  # group names, column names and units
SHORTEST_SIDE_COLUMN = 16  # fewer numbers beside the data are settings, not a short column of training
BITS = re.compile(r"[01]{9,}(\s+[01]+)*")
UNIT = re.compile(r"[(\[].*[)\]]|[mµμunp]?[sv]|seconds?|volts?|sequence", re.IGNORECASE)
MISSING = re.compile(r"n/?a|null|#(N/A|DIV/0!|VALUE!|REF!|NUM!|NAME\?)", re.IGNORECASE)
THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


class Notation(NamedTuple):
    """How cells are separated and numbers spelled."""

    separator: str | None  # None for runs of spaces
    decimal_comma: bool

    def cells(self, line: str) -> list[str]:
        line = line.rstrip("\n")[_is_comment(line) :]  # numpy.savetxt writes its header as a comment
        if self.separator is None and '"' not in line:
            return line.split()
        cells = next(csv.reader([line], delimiter=self.separator or " ", skipinitialspace=True), [])
        return [cell.strip() for cell in cells]

    def number(self, cell: str) -> float | complex | None:
        """A cell's value, or None if it is blank or text."""
        if MISSING.fullmatch(cell):
            return np.nan
        cell = unicodedata.normalize("NFKC", cell).replace("−", "-").replace(",", "." if self.decimal_comma else ",")
        try:
            return complex(re.sub(r"i\b", "j", cell).replace(" ", "")) if re.search(r"\d[ij]\b", cell) else float(cell)
        except ValueError:
            return None

    def numeric_columns(self, row: list[str]) -> set[int]:
        return {column for column, cell in enumerate(row) if self.number(cell) is not None}


def _cell(row: list[str], column: int) -> str:
    return row[column] if column < len(row) else ""


def _is_comment(line: str) -> bool:
    return line.startswith(("#", "%")) and not MISSING.match(line)


def _notation(path: Path, lines: list[str], decimal_comma: bool) -> Notation:
    typical = [line.strip(" \n") for line in lines if re.search(r"\d", line) and not _is_comment(line)][-TYPICAL_ROWS:]
    unquoted = [re.sub(r'"[^"]*"', "", line) for line in typical]
    marks = ";\t|" if decimal_comma else ";\t|,"
    separator = next((mark for mark in marks if 2 * sum(mark in line for line in unquoted) > len(typical)), None)
    notation = Notation(separator, decimal_comma=True)
    cells = (cell for line in typical for cell in notation.cells(line))
    with_comma = [cell for cell in cells if "," in cell and notation.number(cell) is not None]
    if with_comma and not decimal_comma and all(map(THOUSANDS.fullmatch, with_comma)):
        raise InputError(
            f"{path}: the comma in {with_comma[0]} may mark thousands or decimals: "
            "save it without thousands marks, or give the format as csv-decimal-comma"
        )
    return Notation(separator, decimal_comma or bool(with_comma))


def _layout(path: Path, rows: list[list[str]], numeric: list[set[int]]) -> tuple[int, list[int]]:
    """The first row of data, and the columns that hold it."""
    typical = [columns for columns in numeric if columns][-TYPICAL_ROWS:]
    main = sorted(c for c in set().union(*typical) if 2 * sum(c in columns for columns in typical) > len(typical))
    starts = (
        at
        for at, row in enumerate(rows)
        if numeric[at] & set(main)
        and all(c in numeric[at] or not _cell(row, c) for c in main)
        and row != ["", *map(str, range(len(row) - 1))]  # how pandas heads unnamed columns
    )
    first = next(starts, None)
    if first is None:
        raise InputError(
            f"{path} has no rows of numbers in its first {HEAD_LINES} lines. Text must be ASCII or UTF-8; "
            "for a binary file, name its format"
        )
    body = list(zip(rows[first:], numeric[first:], strict=True))
    short = [
        column
        for column in set().union(*numeric[first:]) - set(main)
        if sum(column in columns for _, columns in body) >= SHORTEST_SIDE_COLUMN
    ]
    return first, sorted(main + short)


def _headings(above: list[list[str]], columns: list[int], notation: Notation) -> tuple[list[str], list[str]]:
    """The columns' names and units, blank where there are none."""
    names = units = [""] * len(columns)
    for row in reversed([row for row in above if any(row)][-HEADER_ROWS:]):
        cells = [_cell(row, column) for column in columns]
        if not all(cells[1:]) or (notation.separator is None and len(row) != columns[-1] + 1):
            break
        if not all(map(UNIT.fullmatch, cells)):
            return cells, units
        names = units = cells
    return names, units


def _doubt_about_heading(row: list[str], columns: list[int], notation: Notation) -> str | None:
    if notation.separator == "," and columns == [0, 1] and len(row) == 1:
        return "one heading is over two columns; if the commas mark decimals, give the format as csv-decimal-comma"
    cells = [_cell(row, column) for column in columns]
    if all(re.search(r"\d", cell) for cell in cells) and notation.numeric_columns(cells):
        return f"{', '.join(cells)!r:.60} is not all numbers, so it was taken for a heading"
    return None


def _facts(rows: list[list[str]], first: int, notation: Notation) -> dict[str, float]:
    """Named numbers such as the sample interval: after a colon, right of the name, or below it."""
    facts: dict[str, float] = {}
    for row, below in zip_longest(rows[: first + TYPICAL_ROWS], rows[1:first], fillvalue=list[str]()):
        for column, cell in enumerate(row):
            if cell and notation.number(cell) is None:
                name, _, inline = cell.replace("=", ":").partition(":")
                for value in map(notation.number, (inline, _cell(row, column + 1), _cell(below, column))):
                    if isinstance(value, float):
                        facts.setdefault(name, value)
    return facts


def _blocks(path: Path, lines: Iterator[str], at: int, columns: list[int], notation: Notation) -> Iterable[Any]:
    """Arrays of rows. `at` is the first line's number."""
    footer = None  # text is allowed below the data, but not inside it
    while block := list(islice(lines, BLOCK_LINES)):
        if columns == [0] and (gap := _stray_blank_line(block)) is not None:
            warnings.warn(f"{path}, line {at + gap} is blank and was skipped; a missing value is NaN", stacklevel=1)
        if footer is None and (values := _regular(block, columns, notation)) is not None:
            yield values
        else:
            rows = []
            for number, line in enumerate(block, at):
                row = [] if _is_comment(line) or not line.strip(" ,;\t\n") else notation.cells(line)
                cells = [_cell(row, column) for column in columns]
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


def _regular(block: list[str], columns: list[int], notation: Notation) -> NDArray[Any] | None:
    """A block of nothing but real numbers, read at NumPy's speed."""
    lines = [line.replace(",", ".") for line in block] if notation.decimal_comma else block
    if notation == (",", True) or not any(map(str.strip, block)):
        return None
    try:
        return np.loadtxt(lines, delimiter=notation.separator, usecols=columns, ndmin=2, comments=None, quotechar='"')
    except ValueError:
        return None


def read_text(path: Path, decimal_comma: bool = False) -> Contents:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        head = list(islice(file, HEAD_LINES))
        if BITS.fullmatch("".join(head).strip()):
            return _bit_string(path, "".join(chain(head, file)))
        if any("\0" in line for line in head[-TYPICAL_ROWS:]):
            raise InputError(f"{path} is not ASCII or UTF-8 text: save it as that or, if it is binary, name its format")
        notation = _notation(path, head, decimal_comma)
        rows = [notation.cells(line) for line in head]
        numeric = [set() if _is_comment(head[at]) else notation.numeric_columns(row) for at, row in enumerate(rows)]
        first, columns = _layout(path, rows, numeric)
        table = np.concatenate(list(_blocks(path, chain(head[first:], file), first + 1, columns, notation)))
    names, units = _headings(rows[:first], columns, notation)
    if first and (doubt := _doubt_about_heading(rows[first - 1], columns, notation)):
        warnings.warn(f"{path}, line {first}: {doubt}", stacklevel=1)
    if len(columns) > len(table) and (len(table) == 1 or not any(names) or len(columns) > MAX_COLUMNS):
        return Contents(path, "text, in rows", matrix_series("row", table.shape, table.__getitem__))
    series = [
        Series.of(name or str(number), _trimmed(values), unit)
        for number, (name, unit, values) in enumerate(zip(names, units, table.T, strict=True), 1)
    ]
    titles = rows[:first] if notation.separator else [re.split("[,;\t]", line) for line in head[:first]]
    facts = _facts(titles + rows[first:], first, notation)
    return Contents(path, f"text, data from line {first + 1}", series, facts)


def _trimmed(column: NDArray[Any]) -> NDArray[Any]:
    """Without the blanks below a column shorter than its neighbours, and real if it can be."""
    column = column[: len(column) - np.isnan(column[::-1]).argmin()]
    return column if column.imag.any() else column.real


def _bit_string(path: Path, text: str) -> Contents:
    if stray := re.search(r"[^01\s]", text):
        raise InputError(f"{path}, line {text.count(chr(10), 0, stray.start()) + 1}: {stray[0]!r} is not a bit")
    bits = np.frombuffer("".join(text.split()).encode(), np.uint8) - ord("0")
    return Contents(path, "text, a string of bits", [Series.of("bits", bits)])
