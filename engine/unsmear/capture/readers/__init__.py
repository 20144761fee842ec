"""Reads a capture or training file, by its extension, by how it begins, or by a named format."""

import re
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

from unsmear import InputError
from unsmear.capture.contents import Contents
from unsmear.capture.readers import scopes
from unsmear.capture.readers.arrays import read_hdf5, read_mat, read_npy, read_npz
from unsmear.capture.readers.raw import RawFormat, read_raw
from unsmear.capture.readers.sigmf import read_sigmf
from unsmear.capture.readers.text import read_text
from unsmear.capture.readers.wav import read_wav

READERS: dict[str, Callable[[Path], Contents]] = {
    **dict.fromkeys(["sigmf", "sigmf-meta", "sigmf-data", "sigmf-collection"], read_sigmf),
    **dict.fromkeys(["sigmf.gz", "sigmf.xz", "sigmf.zip"], read_sigmf),
    **dict.fromkeys(["csv", "tsv", "txt"], read_text),
    **dict.fromkeys(["hdf5", "h5"], read_hdf5),
    **dict.fromkeys(["scope", "trc", "wfm", "isf", "wfm.bin"], scopes.read_scope),
    **dict.fromkeys(["wav", "flac"], read_wav),
    "csv-decimal-comma": partial(read_text, decimal_comma=True),
    "mat": read_mat,
    "npy": read_npy,
    "npz": read_npz,
}
FORMATS = (
    "a raw format named as in SigMF (ri8, ri16_le, rf32_le, cu8, ci16_le, cf32_le, ...), "
    "csv, hdf5, mat, npy, npz, scope or wav"
)

HEAD_BYTES = 512
# How files begin. Each is long enough that raw samples do not begin so by chance.
SIGNATURES = {
    "wav": rb"(RIFF|RIFX|RF64)....WAVE|riff\x2e\x91\xcf\x11|fLaC[\0\x80]",
    "npy": rb"\x93NUMPY",
    "npz": rb"PK\x03\x04.{26}[ -~]+\.npy",
    "mat": rb"MATLAB \d\.\d MAT-file",
    "hdf5": rb"\x89HDF\r\n",
    "scope": scopes.SIGNATURE,
}
UNREADABLE = {
    "a compressed file or an archive: unpack it": (
        rb"\x1f\x8b\x08[\0-\x1f]|\xfd7zXZ|BZh\d1AY|7z\xbc\xaf|\x28\xb5\x2f\xfd|.{257}ustar"
    ),
    "a zip archive or a workbook: unpack it, or save it as CSV": rb"PK\x03\x04|\xd0\xcf\x11\xe0",
    "a TDMS, Parquet or SPICE raw file: export it as CSV": rb"TDSm|PAR1|T\0?i\0?t\0?l\0?e\0?:.*P\0?l\0?o\0?t\0?n",
    "a MIDAS BLUE file: convert it to SigMF": rb"BLUE(EEEI|IEEE)",
    "audio: convert it to WAV": rb"OggS\0|ID3[\x02-\x04]\0|FORM....AIF",
    "a picture or a document": rb"\x89PNG|\xff\xd8\xff[\xe0\xe1]..(JFIF|Exif)|%PDF-",
}
LINES_OF_NUMBERS = rb"(?=.*\d\r?\n)[\t\r\n -~]*\Z"


def read(path: str | Path, format_name: str | None = None, option: str = "format_name") -> Contents:
    """What a file holds. Large formats are only opened here, and read as their series are.

    Messages give `option` as the way to name the format.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = Path(folder, "scope.csv").write_text("Time (ms),CH1\\n0,0.5\\n1,-0.5\\n2,0.25\\n")
    ...     samples = read(Path(folder, "scope.csv")).pick()
    >>> samples.name, samples.sample_rate, samples.read(0, samples.length).tolist()
    ('CH1', 1000.0, [0.5, -0.5, 0.25])
    """
    path = Path(path)
    if path.is_dir():
        raise InputError(f"{path} is a folder, not a file")
    if not path.stat().st_size:
        raise InputError(f"{path} is empty" if path.is_file() else f"{path} must be a regular file")
    with path.open("rb") as file:
        head = file.read(HEAD_BYTES)
    shown, fault = _matching(SIGNATURES, head), _matching(UNREADABLE, head)
    extension = next((name for name in READERS if path.name.lower().endswith(f".{name}")), path.suffix[1:].lower())
    name = (format_name or extension).lower()
    if format_name and name not in READERS and not RawFormat.named(name):
        raise InputError(f"{format_name!r} is not a format: give {option} with {FORMATS}")
    if shown and not format_name and not name.startswith("sigmf"):
        name = shown
    if fault and not shown and not format_name and READERS.get(name, read_text) is read_text:
        raise InputError(f"{path} is {fault}")
    if form := RawFormat.named(name):
        if shown:
            warnings.warn(f"{path} is a {shown} file, and {option} {name} reads its header as samples", stacklevel=1)
        return read_raw(path, form)
    if is_guessed := name not in READERS:
        name = _likely_format(path, head, option)
    try:
        return READERS[name](path)
    except (InputError, ImportError, MemoryError, PermissionError):
        raise
    except Exception as error:  # each library has its own ways to refuse a damaged file
        reason = str(error).partition("\n")[0] or type(error).__name__
        doubt = f". If it only looks like that format, name its own with {option}" * is_guessed
        raise InputError(f"{path} cannot be read as {name}: {reason}{doubt}") from error


def _matching(signatures: dict[str, bytes], head: bytes) -> str | None:
    return next((name for name, signature in signatures.items() if re.match(signature, head, re.DOTALL)), None)


def _likely_format(path: Path, head: bytes, option: str) -> str:
    """For a file that neither its name nor a signature places."""
    if (metadata := path.with_suffix(".sigmf-meta")).exists():
        raise InputError(f"{path} seems to be described by {metadata}: give that file instead")
    if re.match(LINES_OF_NUMBERS, head, re.DOTALL):
        return "txt"
    if scopes.is_installed() and scopes.is_recognised(path):
        return "scope"
    hint = "" if scopes.is_installed() else "; if an oscilloscope saved it, install unsmear's [scopes] extra instead"
    raise InputError(f"the name of {path} does not tell its format: give {option} with {FORMATS}{hint}")
