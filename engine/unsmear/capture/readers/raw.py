"""Samples with no header, from a file or a live pipe."""

import re
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from unsmear.capture.contents import Contents
from unsmear.capture.series import Series

# What GNU Radio, UHD, SoapySDR, SoX, NumPy and Universal Radio Hacker call the SigMF formats.
ALIASES = {
    "cfile": "cf32", "fc32": "cf32", "fc64": "cf64", "cs32": "ci32", "sc32": "ci32", "cs16": "ci16", "sc16": "ci16",
    "cs8": "ci8", "sc8": "ci8", "f32": "rf32", "f64": "rf64", "s32": "ri32", "s16": "ri16", "s8": "ri8", "u16": "ru16",
    "u8": "ru8", "complex": "cf32", "c64": "cf32", "complex64": "cf32", "c128": "cf64", "complex128": "cf64",
    "complex16s": "ci8", "complex16u": "cu8", "complex32s": "ci16", "complex32u": "cu16",
}  # fmt: skip


class RawFormat(NamedTuple):
    """How a sample is stored.

    >>> form = RawFormat.named("cs8")
    >>> form.name, form.size, form.decode(bytes([1, 255])).tolist()
    ('ci8', 2, [(1-1j)])
    """

    name: str
    part: np.dtype[Any]  # of a real sample, or of I and of Q
    is_complex: bool

    @staticmethod
    def named(name: str) -> "RawFormat | None":
        """From a SigMF name, little-endian unless it says otherwise, or from a usual extension."""
        match = re.fullmatch(r"([rc])(f32|f64|[iu](?:8|16|32))(_[lb]e)?", ALIASES.get(name, name))
        if match is None:
            return None
        kind, number, order = match.groups("_le")
        part = np.dtype(f"{'>' if order == '_be' else '<'}{number[0]}{int(number[1:]) // 8}")
        return RawFormat(kind + number + order * (part.itemsize > 1), part, kind == "c")

    @property
    def size(self) -> int:
        """Bytes a sample."""
        return self.part.itemsize * (1 + self.is_complex)

    def decode(self, data: bytes) -> NDArray[Any]:
        """(n,) samples from n · size bytes."""
        parts = np.frombuffer(data, self.part)
        if not self.is_complex:
            return parts
        return parts.astype(np.result_type(parts, np.float32), copy=False).view(np.result_type(parts, np.complex64))


def read_bytes(path: Path, position: int, count: int) -> bytes:
    """Fewer, at the end of the file."""
    with path.open("rb") as file:
        file.seek(position)
        return file.read(count)


def warn_of_spare_bytes(source: object, count: int, form: RawFormat) -> None:
    """Bytes left over after the last whole sample suggest the wrong format."""
    if count:
        warnings.warn(f"{source} ends {count} bytes into a {form.name} sample: is that its format?", stacklevel=1)


def read_raw(path: Path, form: RawFormat) -> Contents:
    """One series, read from the file on demand."""

    def fetch(start: int, stop: int) -> NDArray[Any]:
        return form.decode(read_bytes(path, start * form.size, (stop - start) * form.size))

    length, spare = divmod(path.stat().st_size, form.size)
    warn_of_spare_bytes(path, spare, form)
    return Contents(path, f"raw {form.name}", [Series("samples", length, fetch)])


def read_pipe(read: Callable[[int], bytes], form: RawFormat, most: int) -> Iterator[NDArray[Any]]:
    """Samples as soon as they come. `read` returns what has arrived, and nothing at the end."""
    spare = b""
    while data := read(most * form.size):
        data = spare + data
        whole = len(data) - len(data) % form.size
        spare = data[whole:]
        if whole:
            yield form.decode(data[:whole])
    warn_of_spare_bytes("the pipe", len(spare), form)
