"""Writes results as .npz, CSV or raw LLRs, in constant memory, or as .mat."""

import math
import shutil
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import product
from pathlib import Path
from typing import IO, Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from unsmear import InputError, Result
from unsmear_cli.destination import whole_file

EXTENSIONS = {".npz": "npz", ".mat": "mat", ".csv": "csv", ".llr": "llrs", ".llrs": "llrs", ".f32": "llrs"}
MAT_LIMIT = 2**31  # bytes in one variable
CSV_ROWS = 4096  # formatted at once


class Writer:
    """Writes nothing."""

    def add(self, result: Result) -> None:
        pass

    def finish(self, extras: dict[str, Any]) -> None:
        """`extras` are small arrays and texts, for the formats that have room for them."""


class LlrWriter(Writer):
    def __init__(self, file: BinaryIO) -> None:
        self.file = file

    def add(self, result: Result) -> None:
        self.file.write(result.llrs.astype("<f4", copy=False).tobytes())
        self.file.flush()


class CsvWriter(Writer):
    def __init__(self, file: BinaryIO, rows: dict[str, np.dtype[Any]]) -> None:
        self.file, self.outputs = file, list(rows)
        headings, forms = ["index"], ["%d"]
        for output, row in rows.items():
            stem = output.removesuffix("s")
            axes = [*map(range, row.shape), *[("i", "q")] * (row.base.kind == "c")]
            names = ["_".join(map(str, (stem, *place))) for place in product(*axes)]
            headings += names
            forms += ["%d" if row.base.kind in "ub" else "%.7g"] * len(names)
        self.line = ",".join(forms) + "\n"
        file.write(",".join(headings).encode() + b"\n")

    def add(self, result: Result) -> None:
        columns: list[NDArray[Any]] = [np.arange(result.start, result.start + len(result))]
        for values in (getattr(result, output) for output in self.outputs):
            values = np.stack([values.real, values.imag], axis=-1) if np.iscomplexobj(values) else values
            columns.append(values.reshape(len(values), math.prod(values.shape[1:])))
        for first in range(0, len(result), CSV_ROWS):
            table = np.column_stack([column[first : first + CSV_ROWS] for column in columns])
            self.file.write((self.line * len(table) % tuple(table.ravel().tolist())).encode())
        self.file.flush()


class ArrayWriter(Writer):
    """These formats hold one array after another, so each waits in a file of its own until the end."""

    def __init__(self, file: BinaryIO, rows: dict[str, np.dtype[Any]], spools: dict[str, IO[bytes]]) -> None:
        self.file, self.rows, self.spools = file, rows, spools
        self.count = 0

    def add(self, result: Result) -> None:
        self.count += len(result)
        for output, row in self.rows.items():
            self.spools[output].write(np.ascontiguousarray(getattr(result, output), row.base).ravel().data)


class NpzWriter(ArrayWriter):
    def finish(self, extras: dict[str, Any]) -> None:
        with zipfile.ZipFile(self.file, "w") as archive:
            for output, row in self.rows.items():
                with archive.open(f"{output}.npy", "w", force_zip64=True) as member, self.spools[output] as spool:
                    header = {"descr": row.base.str, "fortran_order": False, "shape": (self.count, *row.shape)}
                    np.lib.format.write_array_header_1_0(member, header)
                    spool.seek(0)
                    shutil.copyfileobj(spool, member, 2**20)
            for name, value in extras.items():
                with archive.open(f"{name}.npy", "w") as member:
                    np.lib.format.write_array(member, np.asarray(value), allow_pickle=False)


class MatWriter(ArrayWriter):
    def add(self, result: Result) -> None:
        check_fits_mat(self.count + len(result), self.rows)
        super().add(result)

    def finish(self, extras: dict[str, Any]) -> None:
        from scipy.io import savemat

        savemat(self.file, {**{output: self._whole(output) for output in self.rows}, **extras}, oned_as="column")

    def _whole(self, output: str) -> NDArray[Any]:
        self.spools[output].seek(0)
        return np.frombuffer(self.spools[output].read(), self.rows[output])


def check_fits_mat(count: float, rows: dict[str, np.dtype[Any]]) -> None:
    for output, row in rows.items():
        if count * row.itemsize >= MAT_LIMIT:
            raise InputError(f"{output} would pass the 2 GB that a .mat variable holds: use .npz, or fewer --outputs")


def output_format(path: Path | None, named: str | None) -> str | None:
    if path is None:
        if named:
            raise InputError("--output-format needs --output FILE, or --output - for standard output")
        return None
    if str(path) == "-":
        if sys.stdout.isatty() and named != "csv":
            raise InputError("--output - is binary: pipe it to a program, or add --output-format csv")
        named = named or "llrs"
    if not (named or path.suffix.lower() in EXTENSIONS):
        raise InputError(f"--output {path}: end its name in {', '.join(EXTENSIONS)}, or give --output-format")
    form = named or EXTENSIONS[path.suffix.lower()]
    if form in ("npz", "mat") and (str(path) == "-" or path.is_fifo() or path.is_char_device()):
        raise InputError(f"{form} needs a regular file: only csv and llrs can be streamed")
    return form


@contextmanager
def open_writer(path: Path | None, form: str | None, rows: dict[str, np.dtype[Any]]) -> Iterator[Writer]:
    if path is None:
        yield Writer()
        return
    with ExitStack() as stack:
        file = sys.stdout.buffer if str(path) == "-" else stack.enter_context(whole_file(path))
        if form == "llrs":
            yield LlrWriter(file)
        elif form == "csv":
            yield CsvWriter(file, rows)
        else:
            # Beside the output, because the usual temporary folder is often held in memory.
            spools: dict[str, IO[bytes]] = {
                output: stack.enter_context(tempfile.TemporaryFile(dir=path.resolve().parent)) for output in rows
            }
            yield (MatWriter if form == "mat" else NpzWriter)(file, rows, spools)
