"""What a text file says above and beside its numbers: names, units and settings."""

import re
from collections.abc import Iterator
from itertools import zip_longest

from unsmear.capture.facts import Fact
from unsmear.capture.names import HERTZ, SECONDS, complex_part, folded, is_time
from unsmear.capture.readers.notation import THOUSANDS, TYPICAL_ROWS, Notation, cell_at

HEADER_ROWS = 3  # group names, column names and units
UNIT = re.compile(
    r"[(\[].*[)\]]|[mµμunpfk]?(s|sec|v|a|w)|(milli|micro|nano|pico)?(seconds?|volts?)|sequence"
    r"|-+|a\.?u\.?|arb\.?( units?)?|counts?|codes?|lsb|db[mv]?|%",
    re.IGNORECASE,
)
QUANTITY = re.compile(r"\s*([-+]?\.?\d[\d.,]*(?:[eE][-+]?\d+)?)\s*(.*?)[\s;]*")
NAME_AND_VALUE = re.compile(r"(.*?)(?:\s*[:=]\s*(.*)|\s+([-+]?\.?\d.*))?")


def names_and_units(above: list[list[str]], columns: list[int], notation: Notation) -> tuple[list[str], list[str]]:
    """The columns' names and units, blank where there are none.

    >>> names_and_units([["Model", "MSO"], ["Time", "CH1"], ["(ns)", "(V)"]], [0, 1], Notation(",", False))
    (['Time', 'CH1'], ['(ns)', '(V)'])
    """
    blank = [""] * len(columns)
    rows: list[list[str]] = []
    for row in reversed([row for row in above if any(row)][-HEADER_ROWS:]):
        if notation.separator is None:
            row = re.findall(r"\S+(?: [(\[]\S*[)\]])?", " ".join(row)) if len(row) > columns[-1] + 1 else row
            if len(row) != columns[-1] + 1:
                break
        cells = [cell_at(row, column) for column in columns]
        if not all(cells[1:]) and (rows or not all(UNIT.fullmatch(cell) for cell in cells if cell) or not any(cells)):
            break
        rows.append(cells)
    units = blank
    for cells, higher in zip_longest(rows, rows[1:], fillvalue=blank):
        is_unit = [bool(UNIT.fullmatch(cell)) or not cell for cell in cells]
        # Below the names of times, or of I and Q, even a unit that is not known is a unit.
        is_below_names = is_time(higher[0]) and not is_time(cells[0]) and any(is_unit)
        if not (all(is_unit) or is_below_names or (all(map(complex_part, higher)) and len(set(cells)) == 1)):
            return cells, units
        units = cells
    return units, units


def doubt_about_heading(row: list[str], columns: list[int], notation: Notation) -> str | None:
    """Why the row above the data may have been misread."""
    if notation.separator == "," and columns == [0, 1] and len(row) == 1:
        return "one heading is over two columns; if the commas mark decimals, give the format as csv-decimal-comma"
    cells = [cell_at(row, column) for column in columns]
    if all(re.search(r"\d", cell) for cell in cells) and notation.numeric_columns(cells):
        return f"{', '.join(cells)!r:.60} is not all numbers, so it was taken for a heading"
    return None


def facts_in(lines: list[str], first: int, notation: Notation) -> list[Fact]:
    """Named values in a file's first lines: after the name, right of it, or below it. The data starts at `first`.

    >>> facts_in(["; Sample rate: 100 MHz", "0.5"], 1, Notation(None, False))
    [Fact(name='Sample rate', value=100.0, unit='MHz', scope=())]
    """
    rows = [notation.cells(line) for line in lines[: first + TYPICAL_ROWS]]
    if notation.separator is None:
        rows[:first] = [re.split(r"[;\t]|,(?!\d)|(?<!\d),", line.strip()) for line in lines[:first]]
    facts: dict[tuple[str, bool], Fact] = {}  # a name's first number, and its first text
    for row, below in zip_longest(rows, rows[1:first], fillvalue=list[str]()):
        for column, cell in enumerate(row):
            if cell and notation.number(cell) is None:
                for fact in _readings(cell.strip("#%; "), row[column + 1 :], cell_at(below, column), notation):
                    facts.setdefault((fact.name, isinstance(fact.value, str)), fact)
    return list(facts.values())


def _readings(cell: str, right: list[str], below: str, notation: Notation) -> Iterator[Fact]:
    """What a cell of text may be saying, likeliest first."""
    parts = NAME_AND_VALUE.fullmatch(cell)
    name, inline = (parts[1], parts[2] or parts[3]) if parts else (cell, None)
    beside, further = cell_at(right, 0).strip(), cell_at(right, 1).strip()
    if inline and re.fullmatch(r"\d{1,3}", inline) and beside[:1].isdigit():
        return  # one number, cut at its comma
    has_unit = folded(further) in HERTZ | SECONDS or re.fullmatch(r"[(\[].*|\S{1,2}s", further)
    for text, unit in [(inline, "")] if inline else [(beside, further if has_unit else ""), (below, "")]:
        quantity = QUANTITY.fullmatch(text)
        if quantity and not THOUSANDS.fullmatch(quantity[1]) and isinstance(n := notation.number(quantity[1]), float):
            yield Fact(name, n, quantity[2] or unit)
        elif text:
            yield Fact(name, text)
