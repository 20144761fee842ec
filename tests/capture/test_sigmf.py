"""SigMF, by its specification: gaps, headers, archives and checksums."""

import hashlib
import json
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pytest

from capture_support import IQ, REAL, picked, samples
from unsmear import InputError

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.mark.parametrize("name", ["a.sigmf-meta", "a.sigmf-data", "b.sigmf", "b.sigmf.gz"])
def test_sigmf_pairs_and_archives(name):
    fields = {"core:datatype": "ci16_be", "core:version": "1.0.0", "core:num_channels": 2, "core:sample_rate": 5e6}
    Path("a.sigmf-meta").write_text(json.dumps({"global": fields, "captures": [], "annotations": []}))
    (np.column_stack([REAL, REAL, IQ.real, IQ.imag]) * 8).astype(">i2").tofile("a.sigmf-data")
    if name.startswith("b"):
        with tarfile.open(name, "w:gz" if name.endswith("gz") else "w") as archive:
            for part in ("a.sigmf-meta", "a.sigmf-data"):
                archive.add(part, f"a/{part}")
    assert np.array_equal(samples(name, "2"), IQ * 8)
    assert picked(name, "2").sample_rate == 5e6


def core(fields):
    return {f"core:{key}": value for key, value in fields.items()}


def record(*captures, name="a", data=IQ.astype("<c8").tobytes(), **fields):  # noqa: B008
    described = core({"datatype": "cf32_le", "version": "1.2.0", "sample_rate": 100} | fields)
    Path(f"{name}.sigmf-meta").write_text(json.dumps({"global": described, "captures": list(map(core, captures))}))
    Path(fields.get("dataset", f"{name}.sigmf-data")).write_bytes(data)
    return f"{name}.sigmf-meta"


def pack(archive, files):
    """`files` maps names in the archive to files."""
    mode = {".sigmf": "w", ".gz": "w:gz", ".xz": "w:xz"}.get(Path(archive).suffix)
    with tarfile.open(archive, mode) if mode else zipfile.ZipFile(archive, "w") as packed:
        for inside, file in files.items():
            (packed.add if mode else packed.write)(file, inside)


@pytest.mark.parametrize(("offset", "first_index"), [(0, 0), (0, 10**12), (500, 500)])
def test_lost_samples_keep_their_place(offset, first_index):
    captures = [{"sample_start": offset + at, "global_index": first_index + index} for at, index in [(0, 0), (9, 29)]]
    captures += [{"sample_start": offset + 20}, {"sample_start": offset + 30, "global_index": first_index + 51}]
    captures += [{"sample_start": offset + 90, "global_index": first_index + 200}]  # beyond the data
    expected = np.concatenate([IQ[:9], [np.nan] * 20, IQ[9:30], [np.nan], IQ[30:]])
    np.testing.assert_array_equal(samples(record(*captures, offset=offset)), expected)


def test_a_gap_in_whole_numbers_on_several_channels():
    data = np.arange(8, dtype="i1").tobytes()
    name = record({"sample_start": 3, "global_index": 5}, data=data, datatype="ri8", num_channels=2)
    np.testing.assert_array_equal(samples(name, "2"), [1, 3, 5, np.nan, np.nan, 7])


@pytest.mark.parametrize(
    "second", [{"global_index": 10**13}, {"global_index": 3}, {"datetime": "2024-05-01T12:00:09.00Z"}], ids=str
)
def test_captures_that_are_not_one_signal_are_listed(second):
    name = record({"sample_start": 0, "datetime": "2024-05-01T12:00:00.00Z"}, {"sample_start": 25, **second})
    with pytest.raises(InputError, match=r"1 \(samples segment 1\), 2 \(samples segment 2\)"):
        samples(name)
    assert np.array_equal(samples(name, "2"), IQ[25:])


def test_times_that_run_on_are_one_signal():
    times = {0: "2024-05-01T12:00:00.00Z", 25: "2024-05-01T12:00:00.26Z"}
    assert np.array_equal(samples(record(*({"sample_start": at, "datetime": t} for at, t in times.items()))), IQ)


@pytest.mark.parametrize("dataset", [{}, {"dataset": "a.dat"}])
def test_headers_and_trailers_are_not_samples(dataset):
    data = b"h" * 12 + IQ[:10].astype("<c8").tobytes() + b"h" * 5 + IQ[10:].astype("<c8").tobytes() + b"t" * 9
    captures = {"sample_start": 0, "header_bytes": 12}, {"sample_start": 10, "header_bytes": 5}
    assert np.array_equal(samples(record(*captures, data=data, trailing_bytes=9, **dataset)), IQ)


def test_a_dataset_of_another_name_points_to_its_metadata():
    record(dataset="a.dat")
    with pytest.raises(InputError, match=r"a\.sigmf-meta: give that file"):
        samples("a.dat")


@pytest.mark.parametrize("name", ["c.sigmf", "c.sigmf.gz", "c.sigmf.xz", "c.sigmf.zip", "c.sigmf-collection"])
def test_each_of_several_recordings_has_its_own_data_and_rate(name):
    record()
    record(name="b", data=b"\1\2\3", datatype="ri8", sample_rate=4e6)
    if name.endswith("collection"):
        Path(name).write_text(json.dumps({"collection": {"core:streams": [{"name": "a"}, {"name": "b"}]}}))
    else:
        files = ["a.sigmf-meta", "b.sigmf-data", "b.sigmf-meta", "a.sigmf-data"]
        pack(name, {f"c/{file}": file for file in files} | {"c/._a.sigmf-meta": "b.sigmf-data"})
    with pytest.raises(InputError, match=r"1 \(a\), 2 \(b\): pick"):
        samples(name)
    assert np.array_equal(samples(name, "a"), IQ) and samples(name, "b").tolist() == [1, 2, 3]
    assert [picked(name, column).sample_rate for column in "ab"] == [100, 4e6]


@pytest.mark.parametrize("name", ["a.sigmf-meta", "c.sigmf", "c.sigmf.zip"])
def test_a_checksum_is_verified(name):
    def saved_as(data):
        record(data=data, sha512=hashlib.sha512(b"\1\2\3").hexdigest().upper(), datatype="ri8")
        if name.startswith("c"):
            pack(name, {file: file for file in ("a.sigmf-meta", "a.sigmf-data")})
        return samples(name).tolist()

    assert saved_as(b"\1\2\3") == [1, 2, 3]
    with pytest.raises(InputError, match=r"a\.sigmf-data.* does not match its checksum"):
        saved_as(b"\1\2\4")


@pytest.mark.parametrize("bad", [{"datatype": "cf16"}, {"num_channels": 0}, {"trailing_bytes": -1}], ids=str)
def test_a_bad_field_is_named(bad):
    with pytest.raises(InputError, match=f"core:{next(iter(bad))}"):
        samples(record(**bad))
