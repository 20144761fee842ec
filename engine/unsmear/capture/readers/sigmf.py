"""SigMF recordings: alone, in a collection or in an archive.

The reference package joins the samples across gaps and headers, and mixes up an archive's recordings, so the layout
is worked out here, from the specification.
"""

import hashlib
import json
import math
import re
import tarfile
import zipfile
from bisect import bisect_right
from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import datetime
from functools import cache, partial
from itertools import accumulate, pairwise
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from numpy.typing import NDArray

from unsmear import InputError
from unsmear.capture.contents import Contents
from unsmear.capture.progress import progress_bar
from unsmear.capture.readers.raw import RawFormat, read_bytes, warn_of_spare_bytes
from unsmear.capture.series import MAX_COLUMNS, Series, Stretch, spread_out

SPS_KEY = "unsmear:samples_per_symbol"
HASHED_AT_ONCE = 2**22  # bytes
# A capture's time comes from a computer's clock. It shows a break only if it is out by more than these.
CLOCK_JITTER = 0.05  # seconds
CLOCK_DRIFT = 1e-3

Fields = dict[str, Any]


class Member(NamedTuple):
    """A file, on disk or in an archive."""

    name: str  # for messages
    size: int
    read: Callable[[int, int], bytes]  # from a position, a number of bytes


def read_sigmf(path: Path) -> Contents:
    """A series for each channel of each recording. A checksum is verified before its samples are first read."""
    companions: list[Path] = []

    def on_disk(name: PurePosixPath) -> Member | None:
        companions.append(file := path.parent / name)
        return Member(str(file), file.stat().st_size, partial(read_bytes, file)) if file.is_file() else None

    find: Callable[[PurePosixPath], Member | None] = on_disk
    if path.suffix.lower() == ".sigmf-collection":
        streams = json.loads(path.read_bytes())["collection"]["core:streams"]
        stems = [stream["name"] if isinstance(stream, dict) else stream[0] for stream in streams]
        names = [PurePosixPath(f"{PurePosixPath(stem).name}.sigmf-meta") for stem in stems]
    elif path.suffix.lower() in (".sigmf-meta", ".sigmf-data"):
        names = [PurePosixPath(path.name if path.suffix.lower() == ".sigmf-meta" else f"{path.stem}.sigmf-meta")]
    else:
        members = dict(_zip_members(path) if path.suffix.lower() == ".zip" else _tar_members(path))
        # macOS packs a file's attributes as ._NAME.
        names = [name for name in members if name.suffix == ".sigmf-meta" and not name.name.startswith("._")]
        find = members.get

    series, datatypes = [], []
    for name in names:
        if (member := find(name)) is None:
            raise InputError(f"{path.parent / name} is missing, so the format of the samples in {path} must be named")
        metadata = json.loads(member.read(0, member.size))
        data_name = name.with_name(metadata["global"].get("core:dataset") or f"{name.stem}.sigmf-data")
        if (data := find(data_name)) is None:
            if len(names) > 1 and metadata["global"].get("core:metadata_only"):
                continue
            raise InputError(f"{member.name} describes samples, but {data_name} is missing")
        is_ambiguous = sum(other.stem == name.stem for other in names) > 1
        label = "" if len(names) == 1 else str(name.with_suffix("")) if is_ambiguous else name.stem
        series += _channels(label, metadata, data)
        datatypes.append(metadata["global"]["core:datatype"])
    return Contents(path, f"SigMF {', '.join(dict.fromkeys(datatypes))}", series, companions)


def _tar_members(path: Path) -> Iterator[tuple[PurePosixPath, Member]]:
    def unpack(entry: tarfile.TarInfo) -> bytes:
        with tarfile.open(path) as archive:
            file = archive.extractfile(entry)
            return file.read() if file else b""

    is_plain = path.suffix.lower() == ".sigmf" and read_bytes(path, 257, 5) == b"ustar"
    with tarfile.open(path) as archive:
        for entry in filter(tarfile.TarInfo.isfile, archive):
            in_place = partial(_read_from, path, entry.offset_data)
            read = in_place if is_plain and not entry.issparse() else _held(partial(unpack, entry))
            yield PurePosixPath(entry.name), Member(f"{entry.name} in {path}", entry.size, read)


def _zip_members(path: Path) -> Iterator[tuple[PurePosixPath, Member]]:
    def unpack(name: str) -> bytes:
        try:
            with zipfile.ZipFile(path) as archive:
                return archive.read(name)
        except Exception as error:  # each codec has its own; and this runs after the file was accepted
            raise InputError(f"{name} in {path} is damaged: {error}") from error

    with zipfile.ZipFile(path) as archive:
        for entry in archive.infolist():
            member = Member(f"{entry.filename} in {path}", entry.file_size, _held(partial(unpack, entry.filename)))
            yield PurePosixPath(entry.filename), member


def _read_from(path: Path, origin: int, position: int, count: int) -> bytes:
    return read_bytes(path, origin + position, count)


def _held(unpack: Callable[[], bytes]) -> Callable[[int, int], bytes]:
    """Compressed bytes cannot be read from the middle, so they are unpacked on first use, and kept."""
    whole = cache(unpack)
    return lambda position, count: whole()[position : position + count]


def _channels(label: str, metadata: Fields, data: Member) -> list[Series]:
    fields = metadata["global"]
    form, channels = RawFormat.named(fields["core:datatype"]), int(fields.get("core:num_channels", 1))
    if form is None:
        raise ValueError(f"core:datatype {fields['core:datatype']!r} is not a SigMF format")
    if not 1 <= channels <= MAX_COLUMNS:
        raise ValueError(f"core:num_channels must be from 1 to {MAX_COLUMNS}, not {channels}")
    frame, rate = form.size * channels, _positive(fields, "core:sample_rate")
    end = data.size - _count(fields, "core:trailing_bytes")
    starts, captures = _captures(metadata)
    headers = accumulate(_count(capture, "core:header_bytes") for capture in captures)
    positions = [start * frame + before for start, before in zip(starts, headers, strict=True)]
    real = max(1, bisect_right(positions, end - frame))  # captures of samples that do not exist are ignored
    length, spare = divmod(max(0, end - positions[real - 1]), frame)
    length = min([starts[real - 1] + length, *starts[real:]])
    starts, captures = starts[:real], captures[:real]
    warn_of_spare_bytes(data.name, spare, form)
    verify = cache(partial(_verify, data, fields.get("core:sha512")))

    def fetch(channel: int, start: int, stop: int) -> NDArray[Any]:
        verify()
        chunks = []
        for at in range(bisect_right(starts, start) - 1, bisect_right(starts, stop - 1)):
            first, last = max(start, starts[at]), min([stop, *starts[at + 1 : at + 2]])
            chunks.append(data.read(positions[at] + (first - starts[at]) * frame, (last - first) * frame))
        return form.decode(b"".join(chunks))[channel::channels]

    stretches, series = _stretches(starts, captures, rate), []
    for channel in range(channels):
        name = f"{label} channel {channel + 1}".strip() if channels > 1 else label or "samples"
        recorded = Series(name, length, partial(fetch, channel), sample_rate=rate)
        series += spread_out(replace(recorded, samples_per_symbol=_positive(fields, SPS_KEY)), stretches)
    return series


def _captures(metadata: Fields) -> tuple[list[int], list[Fields]]:
    """The captures in order, and where each starts among the file's samples. The first starts at 0."""
    listed: list[Fields] = metadata.get("captures") or [{}]
    captures = sorted(listed, key=lambda capture: _count(capture, "core:sample_start"))
    starts = [_count(capture, "core:sample_start") for capture in captures]
    offset = _count(metadata["global"], "core:offset")
    if starts[0] >= offset:  # indices count from the first of several files; some writers count from this one
        starts = [start - offset for start in starts]
    return ([0, *starts], [{"core:sample_start": offset}, *captures]) if starts[0] else (starts, captures)


def _stretches(starts: list[int], captures: list[Fields], rate: float | None) -> list[Stretch]:
    """`core:global_index` tells how many samples were lost before a capture. Its time tells only that some were."""
    lead = _count(captures[0], "core:global_index", _count(captures[0], "core:sample_start"))
    stretches = [Stretch(0, lead)]
    for (earlier, before), (start, capture) in pairwise(zip(starts, captures, strict=True)):
        if "core:global_index" in capture:
            if (index := _count(capture, "core:global_index")) != start + lead:
                stretches.append(Stretch(start, index))
            lead = index - start
        elif rate and _time_jumps(before, capture, (start - earlier) / rate):
            stretches.append(Stretch(start, None))
    return stretches


def _time_jumps(before: Fields, after: Fields, seconds: float) -> bool:
    stamps = before.get("core:datetime", ""), after.get("core:datetime", "")
    try:
        elapsed = (datetime.fromisoformat(stamps[1]) - datetime.fromisoformat(stamps[0])).total_seconds()
    except (ValueError, TypeError):
        return False
    resolution = 0 if all(re.search(r"\.\d\d", stamp) for stamp in stamps) else 1
    return elapsed - seconds > resolution + CLOCK_JITTER + CLOCK_DRIFT * seconds


def _verify(data: Member, expected: str | None) -> None:
    if not expected:
        return
    digest = hashlib.sha512()
    for position in progress_bar("Verifying", data.size, "bytes", range(0, data.size, HASHED_AT_ONCE), HASHED_AT_ONCE):
        digest.update(data.read(position, min(HASHED_AT_ONCE, data.size - position)))
    if digest.hexdigest() != str(expected).lower():
        raise InputError(
            f"{data.name} does not match its checksum: it is damaged, cut short or edited. "
            "To read it as it is, remove core:sha512 from the metadata"
        )


def _count(fields: Fields, key: str, default: int = 0) -> int:
    value = fields.get(key, default)
    if not isinstance(value, int | float) or value < 0 or value % 1:
        raise ValueError(f"{key} must be a whole number of 0 or more, not {value!r}")
    return int(value)


def _positive(fields: Fields, key: str) -> float | None:
    value = float(fields.get(key) or 0)
    return value if 0 < value < math.inf else None
