"""How a text file separates its cells and spells its numbers."""

import csv
import re
import unicodedata
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from unsmear import InputError

TYPICAL_ROWS = 21  # the head's last rows, which are taken to be data
MISSING = re.compile(r"n/?a|null|#(N/A|DIV/0!|VALUE!|REF!|NUM!|NAME\?)|-?1\.#(IND|QNAN|INF)0*", re.IGNORECASE)
THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
# Meant as numbers, so their column is not one of labels to pass over: (0.5), 0.5- and 0.5 mV.
SIGNED_ODDLY = re.compile(r"\(\d[\d.,]*\)|\d[\d.,]*-")
WITH_UNIT = re.compile(r"[-+]?\d[\d.,]*([eE][-+]?\d+)? ?([mµμunk]?[VAW]|dBm?|%)")
SPACED_COMPLEX = re.compile(r" ([-+]) (?=[\d.,]+(?:[eE][-+]?\d+)?[ij]\b)")  # as MATLAB prints 1 + 2i


class Notation(NamedTuple):
    """A separator and a decimal mark.

    >>> notation = Notation(";", decimal_comma=True)
    >>> [notation.number(cell) for cell in notation.cells("1,5; −2 + 3i;volts")]
    [1.5, (-2+3j), None]
    """

    separator: str | None  # None for runs of spaces
    decimal_comma: bool

    @staticmethod
    def of(path: Path, lines: list[str], decimal_comma: bool) -> "Notation":
        """What a file's first lines show. `decimal_comma` is true if the user has said so."""
        typical = [line.strip(" \n") for line in lines if re.search(r"\d", line) and not is_comment(line)]
        typical = typical[-TYPICAL_ROWS:]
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

    def cells(self, line: str) -> list[str]:
        """A line's cells, without their quotes."""
        line = _tight(line.rstrip("\n")[is_comment(line) :])  # numpy.savetxt writes its header as a comment
        if self.separator is None and '"' not in line:
            return line.split()
        cells = next(csv.reader([line], delimiter=self.separator or " ", skipinitialspace=True), [])
        return [cell.strip() for cell in cells]

    def number(self, cell: str) -> float | complex | None:
        """A cell's value, or None if it is blank or text."""
        if MISSING.fullmatch(cell):
            return np.nan
        cell = self._as_python(unicodedata.normalize("NFKC", cell))
        try:
            return complex(re.sub(r"i\b", "j", cell).replace(" ", "")) if re.search(r"\d[ij]\b", cell) else float(cell)
        except ValueError:
            return None

    def numeric_columns(self, row: list[str]) -> set[int]:
        """The positions of a row's numbers, and of cells that are meant as numbers but cannot be read."""
        return {
            column
            for column, cell in enumerate(row)
            if self.number(cell) is not None or SIGNED_ODDLY.fullmatch(cell) or (column and WITH_UNIT.fullmatch(cell))
        }

    def table(self, lines: list[str], columns: list[int]) -> NDArray[Any] | None:
        """(rows, columns) at NumPy's speed, if the lines hold nothing but numbers and empty cells."""
        text = "".join(lines)
        if self == (",", True) or not text.strip(" ,;\t\n"):
            return None
        text, kind = self._as_python(text), "float64"
        if "j" in text or text.count("i") > text.count("inf"):
            text, kind = _tight(text).replace("i", "j").replace("jnf", "inf").replace("+-", "-"), "complex128"
        options: dict[str, Any] = {"delimiter": self.separator, "usecols": columns, "comments": None, "quotechar": '"'}
        for fill in (False, True) if self.separator else (False,):
            try:
                return np.loadtxt(self._filled(text) if fill else text.split("\n"), kind, ndmin=2, **options)
            except ValueError:
                continue
        return None

    def _filled(self, text: str) -> list[str]:
        """The lines, with NaN in each empty cell. Lines with no cell that is not empty are left out."""
        mark = self.separator or ""
        text = "\n".join(["", *(line for line in text.split("\n") if line.strip(" ,;\t")), ""])
        for before, after in ((mark, mark), (mark, mark), (mark, "\n"), ("\n", mark)):
            text = text.replace(before + after, f"{before}nan{after}")
        return text.split("\n")

    def _as_python(self, text: str) -> str:
        text = text.replace("−", "-").replace("∞", "inf")
        return text.replace(",", ".") if self.decimal_comma else text


def is_comment(line: str) -> bool:
    """As NumPy and MATLAB mark one."""
    return line.startswith(("#", "%")) and not MISSING.match(line)


def cell_at(row: list[str], column: int) -> str:
    """Blank beyond the row's end."""
    return row[column] if column < len(row) else ""


def _tight(text: str) -> str:
    return SPACED_COMPLEX.sub(r"\1", text) if " + " in text or " - " in text else text
