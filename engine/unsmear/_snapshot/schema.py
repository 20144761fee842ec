"""A stream to named arrays, and back."""

from typing import Any

import orjson
from numpy.typing import NDArray

from unsmear._kernels import named
from unsmear._kernels.job import TABLE
from unsmear._receiver.plan import Plan, least_parts
from unsmear._receiver.receiver import Receiver
from unsmear._snapshot import version1
from unsmear._snapshot.checks import check_bundle, check_stream
from unsmear._snapshot.container import damaged, require, seal, unseal
from unsmear._snapshot.contents import VERSION, Header, Held, StreamHeader
from unsmear._stream import driver
from unsmear._stream.bundle import Bundle
from unsmear._stream.core import Stream
from unsmear._stream.segments import Segment
from unsmear.errors import InputError

Groups = dict[str, dict[str, NDArray[Any]]]
GROUPS = ("tally", "tape", "receiver", "held")
MIGRATIONS = {1: version1.migrate}  # each gives the present version's contents


def write(bundle: Bundle) -> bytes:
    headers, arrays, plan = [], dict[str, NDArray[Any]](), bundle.first.plan
    for number, stream in enumerate(bundle.streams):
        header, groups = _contents(stream)
        headers.append(header)
        for group, members in groups.items():
            arrays |= {f"{_prefix(number)}{group}.{name}": array for name, array in members.items()}
    header = headers[0] | {
        "config": orjson.Fragment(plan.config.model_dump_json()),
        "parts": plan.parts,
        "others": headers[1:],
        "arrays": {name: (_DTYPES[array.itemsize], array.shape) for name, array in arrays.items()},
    }
    return seal(VERSION, orjson.dumps(header, option=orjson.OPT_SERIALIZE_NUMPY), arrays.values())


def _prefix(number: int) -> str:
    return f"{number}/" if number else ""


def _contents(stream: Stream) -> tuple[dict[str, Any], Groups]:
    receiver, tapes, held = stream.receiver, stream.buffers.tapes, dict[str, NDArray[Any]]()
    for at, segment in enumerate(stream.segments):
        if outputs := segment.unpadded():
            held |= {f"{at}.symbols": outputs.symbols, f"{at}.values": outputs.values}
    header = {
        "progress": stream.progress,
        "structure": receiver and receiver.structure._asdict(),
        "starts": {name: tape.start for name, tape in tapes.items()},
        "axes": receiver.axes if receiver else {},
        "held": [{name: getattr(segment, name) for name in Held.model_fields} for segment in stream.segments],
    }
    return header, {
        "tally": named.export(stream.tally.fields()),
        "receiver": receiver.export() if receiver else {},
        "tape": {name: tape.values for name, tape in tapes.items()},
        "held": held,
    }


_DTYPES = {2: "<u2", 4: "<f4", 8: "<f8"}  # by size, since asking a dtype for its name is slow


def read(data: bytes) -> Bundle:
    opened = unseal(data, VERSION)
    if opened.version == VERSION:
        header = opened.parse(Header)
        arrays = opened.arrays(header.arrays)
    else:
        header, arrays = MIGRATIONS[opened.version](opened)
    require(header.parts >= least_parts(header.config), "its samples are real and its settings are not")
    require(len(header.others) + 1 == header.config.streams, "it has more or fewer streams than its settings")
    try:
        plan = Plan(header.config, header.parts)
    except InputError as problem:
        raise damaged(problem) from None
    headers = header, *header.others
    grouped: list[Groups] = [{name: {} for name in GROUPS if name != "receiver" or each.structure} for each in headers]
    places = {_prefix(n) + name: members for n, groups in enumerate(grouped) for name, members in groups.items()}
    for path, array in arrays.items():
        group, _, name = path.partition(".")
        require(group in places, f"nothing is named {path!r:.60}")
        places[group][name] = array
    bundle = Bundle([_stream(plan, *contents) for contents in zip(headers, grouped, strict=True)])
    check_bundle(bundle)
    return bundle


def _stream(plan: Plan, header: StreamHeader, groups: Groups) -> Stream:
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


def _load(stream: Stream, header: StreamHeader, groups: Groups) -> None:
    tapes = {}
    for name, tape in stream.buffers.tapes.items():
        if name in groups["tape"] and name in header.starts:
            tapes[name] = named.Field(tape.restart(header.starts[name], groups["tape"][name].size))
    named.load(tapes, {}, groups["tape"], {})
    named.load(stream.tally.fields(), {}, groups["tally"], {})
    if stream.receiver:
        stream.receiver.load(groups["receiver"], header.axes)
    stream.segments = [
        _segment(held, groups["held"].get(f"{at}.symbols"), groups["held"].get(f"{at}.values"), stream.plan)
        for at, held in enumerate(header.held)
    ]


def _segment(held: Held, symbols: NDArray[Any] | None, values: NDArray[Any] | None, plan: Plan) -> Segment:
    if symbols is None or values is None:
        return Segment(held.count)
    points = len(plan.constellation)
    fit = symbols.shape == (held.count,) and values.shape in ((TABLE, held.count), (TABLE + points, held.count))
    if not (fit and symbols.dtype == "u2" and values.dtype == "f4" and symbols.max() < points):
        raise ValueError("its held results do not fit")
    return Segment.of(symbols, values, held.resolved, held.filtered)
