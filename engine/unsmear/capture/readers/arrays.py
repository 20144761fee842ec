"""NumPy and MATLAB files: named arrays, perhaps inside structs."""

from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unsmear.capture.readers.contents import Contents, matrix_series

NUMERIC = "fciub"
MATLAB_NUMERIC = (b"double", b"single", b"logical", b"int", b"uint")


def _leaves(name: str, value: Any) -> Iterator[tuple[str, NDArray[Any]]]:
    """The numeric arrays in a value, through structs, records and cells."""
    if isinstance(value, dict):
        for key, inner in value.items():
            if not key.startswith("__"):
                yield from _leaves(f"{name}.{key}" if name else key, inner)
    elif isinstance(value, list) or (array := np.asarray(value)).dtype == object:
        for number, inner in enumerate(value if isinstance(value, list) else array.flat if array.ndim else (), 1):
            yield from _leaves(f"{name}{{{number}}}", inner)
    elif array.dtype.names:
        yield from _leaves(name, {key: array[key] for key in array.dtype.names})
    elif array.dtype.kind in NUMERIC:
        yield name, array


def _subscript(array: Any, places: tuple[Any, ...]) -> NDArray[Any]:
    values = np.asarray(array[places])
    return values["real"] + 1j * values["imag"] if values.dtype.names else values  # how v7.3 stores complex numbers


def _contents(path: Path, kind: str, arrays: Iterable[tuple[str, Any]]) -> Contents:
    series, facts = [], {}
    for name, array in arrays:
        if array.size == 1 and array.dtype.kind in "fiu":
            facts[name.rpartition(".")[2]] = float(np.asarray(array).item())
        series += matrix_series(name, array.shape, partial(_subscript, array))
    return Contents(path, kind, series, facts)


def read_npy(path: Path) -> Contents:
    array = np.lib.format.open_memmap(path, "r")
    return _contents(path, f"NumPy {array.dtype} array", _leaves("" if array.dtype.names else "array", array))


def read_npz(path: Path) -> Contents:
    arrays, pickled = {}, []
    with np.lib.npyio.NpzFile(path.open("rb"), own_fid=True) as archive:
        for name in archive:
            try:
                arrays[name] = archive[name]
            except ValueError as error:
                if "pickle" not in str(error):
                    raise
                pickled.append(name)
    skipped = f" (without the pickled {', '.join(pickled)})" if pickled else ""
    return _contents(path, f"NumPy archive{skipped}", _leaves("", arrays))


def read_mat(path: Path) -> Contents:
    from scipy.io import matlab

    if matlab.matfile_version(path, appendmat=False)[0] < 2:
        return _contents(path, "MATLAB", _leaves("", matlab.loadmat(path, appendmat=False, simplify_cells=True)))
    import h5py

    datasets = []

    def collect(name: str, node: Any) -> None:
        is_numeric = np.bytes_(node.attrs.get("MATLAB_class", b"")).startswith(MATLAB_NUMERIC)
        if isinstance(node, h5py.Dataset) and is_numeric and "MATLAB_empty" not in node.attrs and name[0] != "#":
            datasets.append((name.replace("/", "."), node))

    h5py.File(path, "r").visititems(collect)  # the file stays open while its datasets are in use
    return _contents(path, "MATLAB v7.3", datasets)
