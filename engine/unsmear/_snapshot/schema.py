"""A stream to named arrays, and back."""

from typing import Any

import orjson
from numpy.typing import NDArray

from unsmear._kernels import named
from unsmear._receiver.plan import Plan, least_parts
from unsmear._receiver.receiver import Receiver
from unsmear._snapshot import version1
from unsmear._snapshot.checks import check_stream
from unsmear._snapshot.container import damaged, require, seal, unseal
from unsmear._snapshot.contents import VERSION, Header
from unsmear._stream import driver
from unsmear._stream.core import Stream
from unsmear.errors import InputError

MIGRATIONS = {1: version1.migrate}  # each gives the present version's contents


def write(stream: Stream) -> bytes:
    receiver, tapes = stream.receiver, stream.buffers.tapes
    groups = {
        "tally": named.export(stream.tally.fields()),
        "receiver": receiver.export() if receiver else {},
        "tape": {name: tape.values for name, tape in tapes.items()},
    }
    arrays = {f"{group}.{name}": array for group, members in groups.items() for name, array in members.items()}
    header = {
        "config": orjson.Fragment(stream.plan.config.model_dump_json()),
        "parts": stream.plan.parts,
        "progress": stream.progress,
        "structure": receiver and receiver.structure._asdict(),
        "starts": {name: tape.start for name, tape in tapes.items()},
        "axes": receiver.axes if receiver else {},
        "arrays": {name: (_DTYPES[array.itemsize], array.shape) for name, array in arrays.items()},
    }
    return seal(VERSION, orjson.dumps(header, option=orjson.OPT_SERIALIZE_NUMPY), arrays.values())


_DTYPES = {2: "<u2", 4: "<f4", 8: "<f8"}  # by size, since asking a dtype for its name is slow


def read(data: bytes) -> Stream:
    opened = unseal(data, VERSION)
    if opened.version == VERSION:
        header = opened.parse(Header)
        arrays = opened.arrays(header.arrays)
    else:
        header, arrays = MIGRATIONS[opened.version](opened)
    groups: dict[str, dict[str, NDArray[Any]]] = {"tally": {}, "tape": {}} | (
        {"receiver": {}} if header.structure else {}
    )
    for path, array in arrays.items():
        group, _, name = path.partition(".")
        require(group in groups, f"nothing is named {path!r:.60}")
        groups[group][name] = array

    require(header.parts >= least_parts(header.config), "its samples are real and its settings are not")
    try:
        plan = Plan(header.config, header.parts)
    except InputError as problem:
        raise damaged(problem) from None
    stream = Stream(plan, header.progress)
    if header.structure:
        allowed = header.structure._replace(tone=False) == plan.fixed if plan.fixed else plan.can_run(header.structure)
        require(allowed, "its model does not belong to its settings")
        stream.receiver = Receiver(plan, header.structure)
    try:
        _load(stream, header, groups)
    except ValueError as problem:
        raise damaged(problem) from None
    check_stream(stream)
    driver.extend_history(stream)
    return stream


def _load(stream: Stream, header: Header, groups: dict[str, dict[str, NDArray[Any]]]) -> None:
    tapes = {}
    for name, tape in stream.buffers.tapes.items():
        if name in groups["tape"] and name in header.starts:
            tapes[name] = named.Field(tape.restart(header.starts[name], groups["tape"][name].size))
    named.load(tapes, {}, groups["tape"], {})
    named.load(stream.tally.fields(), {}, groups["tally"], {})
    if stream.receiver:
        stream.receiver.load(groups["receiver"], header.axes)
