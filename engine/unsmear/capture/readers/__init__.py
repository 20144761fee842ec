"""Reads a capture or training file, by its extension or by a named format."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from unsmear import InputError
from unsmear.capture.readers.arrays import read_mat, read_npy, read_npz
from unsmear.capture.readers.contents import Contents, Series
from unsmear.capture.readers.raw import RawFormat, read_raw
from unsmear.capture.readers.recordings import read_sigmf, read_wav
from unsmear.capture.readers.text import read_text

__all__ = ["FORMATS", "SAMPLE_NAMES", "TRAINING_NAMES", "Contents", "Series", "read"]

READERS: dict[str, Callable[[Path], Contents]] = {
    **dict.fromkeys(["sigmf", "sigmf-meta", "sigmf-data", "sigmf.gz", "sigmf.xz", "sigmf.zip"], read_sigmf),
    **dict.fromkeys(["csv", "tsv", "txt"], read_text),
    "csv-decimal-comma": partial(read_text, decimal_comma=True),
    "mat": read_mat,
    "npy": read_npy,
    "npz": read_npz,
    "wav": read_wav,
}
FORMATS = (
    "a raw format named as in SigMF (ri8, ri16_le, rf32_le, cu8, ci16_le, cf32_le, ...), csv, mat, npy, npz or wav"
)

# A column with one of these names is picked unasked.
SAMPLE_NAMES = ("samples", "received", "rx")
TRAINING_NAMES = ("symbols", "training", "sent", "tx")


def read(path: Path, format_name: str | None = None, option: str = "format") -> Contents:
    """`option` is how the user can name the format."""
    if path.is_dir():
        raise InputError(f"{path} is a folder, not a file")
    if not path.stat().st_size:
        raise InputError(f"{path} is empty" if path.is_file() else f"{path} must be a regular file")
    extension = next((name for name in READERS if path.name.lower().endswith(f".{name}")), path.suffix[1:])
    name = (format_name or extension).lower()
    if form := RawFormat.named(name):
        return read_raw(path, form)
    if name not in READERS:
        fault = f"{format_name!r} is not a format" if format_name else f"the name of {path} does not tell its format"
        raise InputError(f"{fault}: give {option} with {FORMATS}")
    try:
        return READERS[name](path)
    except (InputError, ImportError, MemoryError, PermissionError):
        raise
    except Exception as error:  # each library has its own ways to refuse a damaged file
        reason = str(error).partition("\n")[0] or type(error).__name__
        raise InputError(f"{path} cannot be read as {name}: {reason}") from error
