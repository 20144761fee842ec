"""Printing for people. Text from files passes through here, so that it stays text."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TextIO


def printable(text: str) -> str:
    """One line, with control characters spelled out."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def tell(line: str, file: TextIO | None = None) -> None:
    """Print one line, by default to standard error."""
    file = file or sys.stderr
    encoding = file.encoding or "utf-8"
    print(printable(line).encode(encoding, "backslashreplace").decode(encoding), file=file, flush=True)


def tabulate(rows: Iterable[Sequence[str]], file: TextIO | None = None) -> None:
    """Print aligned columns, by default to standard output. A row's last cell may be any length."""
    rows = [[printable(cell) for cell in row] for row in rows]
    widths = [max(len(row[at]) for row in rows if at < len(row) - 1) for at in range(max(map(len, rows)) - 1)]
    for row in rows:
        tell("  ".join([*map(str.ljust, row[:-1], widths), row[-1]]).rstrip(), file or sys.stdout)


@contextmanager
def compile_notice() -> Iterator[None]:
    """Says so if Numba starts compiling, which it does once after an install."""
    from numba.core import event

    class Notice(event.Listener):  # type: ignore[misc]
        given = False

        def on_start(self, _: object) -> None:
            if not self.given:
                self.given = True
                tell("Compiling for this machine. This happens once.")

        def on_end(self, _: object) -> None:
            pass

    with event.install_listener("numba:compile", Notice()):
        yield
