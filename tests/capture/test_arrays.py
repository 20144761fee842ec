"""NumPy, MATLAB and HDF5 files give back the values that went in, each with its own rate."""

from pathlib import Path

import h5py
import numpy as np
import pytest
import scipy.io

from capture_support import IQ, REAL, picked, samples
from unsmear import InputError
from unsmear.capture import readers

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.mark.parametrize("array", [IQ, IQ[:, None], IQ[None], IQ.astype(">c8")])
def test_npy_vectors_of_any_shape(array):
    np.save("a.npy", array)
    assert np.array_equal(samples("a.npy"), IQ)


@pytest.mark.parametrize("stack", [np.column_stack, np.vstack])
def test_a_matrix_lists_its_columns_until_told(stack):
    np.save("a.npy", stack([IQ.real, IQ.imag]))
    with pytest.raises(InputError, match=r"1 \(array:1\), 2 \(array:2\).*--column"):
        samples("a.npy")
    assert np.array_equal(samples("a.npy", "1,2"), IQ)
    assert np.array_equal(samples("a.npy", "array:2"), IQ.imag)


def test_npz_takes_usual_names_and_never_unpickles():
    np.savez("a.npz", symbols=np.zeros(40), samples=REAL, sps=2, fs=1e3, notes=np.array([{}]))
    contents = readers.read(Path("a.npz"))
    assert np.array_equal(samples("a.npz"), REAL)
    assert (contents.pick().samples_per_symbol, contents.pick().sample_rate) == (2, 1e3)
    assert "pickled notes" in contents.kind


def test_matlab_structs_with_a_time_vector():
    scipy.io.savemat("a.mat", {"t": np.arange(40) / 2e9, "scope": {"Data": IQ, "Name": "one"}, "note": "x"})
    assert np.array_equal(samples("a.mat"), IQ)
    assert picked("a.mat").sample_rate == pytest.approx(2e9)


def test_matlab_v73():
    pairs = np.rec.fromarrays([[IQ.real, REAL], [IQ.imag, REAL]], names="real,imag")
    with h5py.File("a.mat", "w", userblock_size=512) as file:
        for name, value, kind in [
            ("s/y", pairs, "double"),
            ("Fs", [[8e3]], "double"),
            ("name", [[104], [105]], "char"),
        ]:
            file.create_dataset(name, data=value).attrs["MATLAB_class"] = np.bytes_(kind)
    with Path("a.mat").open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")
    contents = readers.read(Path("a.mat"))
    assert ([series.name for series in contents.series], contents.pick("1").sample_rate) == (["s.y:1", "s.y:2"], 8e3)
    assert np.array_equal(samples("a.mat", "1"), IQ)


TX = {"Fs": 1e6, "sps": 1}
RX = {"Fs": 2e6, "sps": 2}


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    ("variables", "column"),
    [
        ({"rx": IQ, **RX, "tx": TX}, "rx"),
        ({"rx": IQ, **RX, "setup": TX}, "rx"),
        ({"rx": IQ, "setup": RX, "txParams": TX}, "rx"),
        ({"rx": IQ, "setup": {"rx": RX, "tx": TX}}, "rx"),
        ({"rx": IQ, "setup": RX, "reference": {"y": IQ[:20], **TX}}, "rx"),
        ({"scope": {"y": IQ, **RX}, **TX}, "scope.y"),
        ({"scope": {"y": IQ, "info": RX}, **TX}, "scope.y"),
        ({"scope": {"y": IQ}, **RX, "tx": TX}, "scope.y"),
        ({"rx": IQ, **RX, "tx": {"t": np.arange(40) / 1e6, "y": IQ}}, "rx"),
        ({"a": {"t": np.arange(40) / 1e6, "y": IQ}, "b": {"t": np.arange(40) / 2e6, "y": IQ}, "sps": 2}, "b.y"),
        ({"rx": IQ, "Fs_MHz": 2, "sps": 2}, "rx"),
        ({"rx": IQ, "XInc": 0.5, "XUnits": "us", "sps": 2}, "rx"),
    ],
)
def test_rates_come_from_beside_the_samples(variables, column, order):
    scipy.io.savemat("a.mat", dict(list(variables.items())[::order]))
    series = picked("a.mat", column)
    assert (series.sample_rate, series.samples_per_symbol) == (2e6, 2)


def test_the_transmitters_rate_is_not_the_captures():
    scipy.io.savemat("a.mat", {"rx": IQ, "tx": TX})
    assert (picked("a.mat").sample_rate, picked("a.mat").samples_per_symbol) == (None, None)


def test_rates_that_disagree_are_not_guessed():
    scipy.io.savemat("a.mat", {"rx": IQ, "one": {"Fs": 1e6}, "other": {"Fs": 2e6}})
    with pytest.warns(UserWarning, match=r"one\.Fs and other\.Fs disagree"):
        assert picked("a.mat").sample_rate is None


def test_whole_nanoseconds_since_1970():
    np.savez("a.npz", time_ns=1_700_000_000_000_000_000 + 5 * np.arange(40), y=REAL)
    assert picked("a.npz").sample_rate == 2e8


def test_hdf5_datasets_are_listed_like_columns():
    with h5py.File("a.h5", "w") as file:
        file.attrs["sample_rate"], file["note"] = 1e3, "text"
        file["run/slow"], file["run/empty"] = REAL, h5py.Empty("f4")
        file.create_dataset("run/fast", data=IQ).attrs["fs"] = 5e3
    with pytest.raises(InputError, match=r"1 \(run/fast\), 2 \(run/slow\)"):
        samples("a.h5")
    assert np.array_equal(samples("a.h5", "/run/fast"), IQ) and np.array_equal(samples("a.h5", "slow"), REAL)
    assert [picked("a.h5", column).sample_rate for column in "12"] == [5e3, 1e3]


@pytest.mark.parametrize("names", ["r,i", "real,imag", "I,Q", "re,im"])
def test_hdf5_pairs_with_times_that_have_attributes(names):
    with h5py.File("a.hdf5", "w") as file:
        file.create_dataset("y", data=np.rec.fromarrays([IQ.real, IQ.imag], names=names)).attrs["gain"] = 3
        file.create_dataset("time", data=np.arange(40) / 2).attrs["units"] = "us"
    assert np.array_equal(samples("a.hdf5"), IQ) and picked("a.hdf5").sample_rate == 2e6


@pytest.mark.parametrize("data", [(REAL * 8).astype("i2"), (REAL + 3).astype("f4")], ids=["codes", "volts"])
def test_keysight_hdf5_is_in_volts(data):
    with h5py.File("a.h5", "w") as file:
        file["FileType/KeysightH5FileType"] = np.bytes_("Keysight Waveform")
        channel = file.create_group("Waveforms/Channel 1")
        channel.attrs.update(XInc=5e-10, XUnits=np.bytes_("Second"), YInc=1 / 8, YOrg=3.0)
        channel.create_dataset("Channel 1Data", data=data).attrs["StartIndex"] = 0
    assert np.array_equal(samples("a.h5"), REAL + 3) and picked("a.h5").sample_rate == 2e9
