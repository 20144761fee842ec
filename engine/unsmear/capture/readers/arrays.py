"""NumPy, MATLAB and HDF5 files: named arrays, perhaps inside structs or groups."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unsmear.capture.contents import Contents
from unsmear.capture.facts import Fact, sample_rates, samples_per_symbol
from unsmear.capture.names import plain
from unsmear.capture.series import Series, matrix_series

NUMERIC = "fciub"
MATLAB_NUMERIC = (b"double", b"single", b"logical", b"int", b"uint")

Named = tuple[tuple[str, ...], Any]  # an array, with the names that lead to it


def read_npy(path: Path) -> Contents:
    """Mapped, not loaded."""
    array = np.lib.format.open_memmap(path, "r")
    return _contents(path, f"NumPy {array.dtype} array", _leaves(() if array.dtype.names else ("array",), array))


def read_npz(path: Path) -> Contents:
    """Pickled arrays are left out, since loading one runs its code."""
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
    return _contents(path, f"NumPy archive{skipped}", _leaves((), arrays))


def read_mat(path: Path) -> Contents:
    """Any version. From 7.3 on it is HDF5."""
    from scipy.io import matlab

    if matlab.matfile_version(path, appendmat=False)[0] < 2:
        return _contents(path, "MATLAB", _leaves((), matlab.loadmat(path, appendmat=False, simplify_cells=True)))
    arrays = [
        (names, node)
        for names, node in _nodes(path)
        if hasattr(node, "dtype")
        and np.bytes_(node.attrs.get("MATLAB_class", b"")).startswith(MATLAB_NUMERIC)
        and "MATLAB_empty" not in node.attrs
        and not names[0].startswith("#")
    ]
    return _contents(path, "MATLAB v7.3", arrays)


def read_hdf5(path: Path) -> Contents:
    """Each dataset is a series, and attributes are facts about what carries them."""
    series: list[Series] = []
    facts = []
    for names, node in _nodes(path):
        attributes = [fact for key in node.attrs for fact in _facts((*names, key), np.asarray(node.attrs[key]))]
        facts += attributes
        if getattr(node, "size", None) == 1:
            facts += [fact for leaf in _leaves(names, node[()]) for fact in _facts(*leaf)]
        elif getattr(node, "size", None):
            series += _dataset_series(names, node, attributes)
    return Contents.timed(path, "HDF5", series, facts)


def _dataset_series(names: tuple[str, ...], dataset: Any, attributes: list[Fact]) -> Iterator[Series]:
    # With a rate of its own it is a scope of its own. Otherwise it is beside its group's other datasets.
    scope = names if sample_rates(attributes) or samples_per_symbol(attributes) else names[:-1]
    unit = next((str(fact.value) for fact in attributes if plain(fact.name) in ("unit", "units")), "")
    for field in dataset.dtype.names if dataset.dtype.names and not _is_pairs(dataset) else [None]:
        array = dataset.fields(field) if field else dataset
        if _is_pairs(array) or array.dtype.kind in NUMERIC:
            name = "/".join(filter(None, (*names, field)))
            for series in matrix_series(name, dataset.shape, partial(_subscript, array), scope):
                yield replace(_in_volts(series, dataset), unit=unit)


def _in_volts(series: Series, dataset: Any) -> Series:
    """Keysight saves converter codes with their scale on the group. Its floats are volts already."""
    group = dataset.parent.attrs
    if dataset.dtype.kind not in "iu" or "YInc" not in group or "YOrg" not in group:
        return series
    scale, origin = (float(np.asarray(group[name]).item()) for name in ("YInc", "YOrg"))
    return replace(series, fetch=lambda start, stop: series.fetch(start, stop) * scale + origin)


def _nodes(path: Path) -> list[Named]:
    """Every group and dataset. The file stays open while they are in use."""
    import h5py

    file = h5py.File(path, "r")
    nodes: list[Named] = [((), file)]
    file.visititems(lambda name, node: nodes.append((tuple(name.split("/")), node)))
    return nodes


def _leaves(names: tuple[str, ...], value: Any) -> Iterator[Named]:
    """The arrays in a value, through structs, records and cells."""
    if isinstance(value, dict):
        for key, inner in value.items():
            if not key.startswith("__"):
                yield from _leaves((*names, key), inner)
    elif isinstance(value, list) or (array := np.asarray(value)).dtype == object:
        for number, inner in enumerate(value if isinstance(value, list) else array.flat if array.ndim else (), 1):
            yield from _leaves((*names[:-1], f"{''.join(names[-1:])}{{{number}}}"), inner)
    elif array.dtype.names:
        yield from _leaves(names, {key: array[key] for key in array.dtype.names})
    else:
        yield names, array


def _is_pairs(array: Any) -> bool:
    """How MATLAB stores complex numbers in HDF5."""
    return bool(array.dtype.names == ("real", "imag"))


def _subscript(array: Any, places: tuple[Any, ...]) -> NDArray[Any]:
    values = np.asarray(array[places])
    return values["real"] + 1j * values["imag"] if _is_pairs(values) else values


def _facts(names: tuple[str, ...], array: Any) -> list[Fact]:
    if array.size != 1 or array.dtype.kind not in "fiuSU":
        return []
    value = np.asarray(array).item()
    value = value.decode(errors="replace") if isinstance(value, bytes) else value
    return [Fact(names[-1], value, scope=names[:-1])]


def _contents(path: Path, kind: str, arrays: Iterable[Named]) -> Contents:
    series, facts = [], []
    for names, array in arrays:
        facts += _facts(names, array)
        if array.dtype.kind in NUMERIC or _is_pairs(array):
            series += matrix_series(".".join(names), array.shape, partial(_subscript, array), names[:-1])
    return Contents.timed(path, kind, series, facts)
