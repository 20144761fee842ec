"""A structure's features, and where they lie in the planes."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import combinations_with_replacement
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from unsmear._frontend.planes import Planes
from unsmear._kernels.newton import FEATURE
from unsmear._kernels.records import PRODUCT
from unsmear._kernels.sizes import MAX_PLANES, MAX_WEIGHTS, ONES, PLANE, ZEROS
from unsmear._receiver.structure import Structure

# The prior on each weight, in symbols' worth of data. It matters only while training is short.
TAP_RIDGE = 0.1  # times one more than the distance in symbols, since far taps are usually small
ECHO_RIDGE = 2.0  # an old sample and its symbol cancel, so without this both could be large, and errors would spread
OFFSET_RIDGE = 0.3
LEAK_RIDGE = 1.0  # a transmitter's DC is less likely than the receiver's
OFFSET_DAMPING = 0.03  # the two are one feature while the carrier stands still, and part when it moves
PRODUCT_RIDGE = 2.0
WARY_RIDGE = 1000.0

PART_NAMES = ("re", "im")


class Layout(NamedTuple):
    planes: Planes
    features: NDArray[Any]  # the learned ones, then the target
    names: tuple[str, ...]  # of the learned ones: kind, channel or stream, lags and part, as in "tap 0 -3 re"
    products: NDArray[Any]
    dims: int  # real numbers predicted for a symbol
    front: int  # features made from samples
    before: int  # symbols of samples that they read behind
    after: int  # and ahead

    @property
    def size(self) -> int:
        return len(self.names)

    @property
    def fits(self) -> bool:
        """Whether the kernels have room for it."""
        return self.size < MAX_WEIGHTS and self.planes.product(len(self.products)) <= MAX_PLANES * PLANE

    def find(self, kind: str, source: int, lags: range) -> list[int]:
        """The weights of one kind from one channel or stream, with each one's parts in a row."""
        parts = PART_NAMES[: self.planes.parts]
        return [self.names.index(f"{kind} {source} {lag} {part}") for lag in lags for part in parts]


class _Signal(NamedTuple):
    name: str
    place: int
    ridge: float
    spin: int = 0
    conjugate: bool = False
    gap: int = ZEROS
    later: str = ""  # the same signal a working sample later
    damping: float = 0


def _centred(count: int) -> range:
    return range(-(count // 2), count - count // 2)


def _product_lags(structure: Structure, parts: int) -> Iterator[tuple[int, ...]]:
    """The kernel conjugates the second factor, which for real samples makes its place in the order immaterial."""
    for i, j in combinations_with_replacement(_centred(structure.squares), 2):
        if j - i <= structure.band:
            yield i, j
    for i, k in combinations_with_replacement(_centred(structure.cubes), 2):
        yield from ((i, j, k) for j in _centred(structure.cubes) if parts > 1 or i <= j <= k)


def _tap(planes: Planes, channel: int, tap: int, mirror: bool = False, fed_back: bool = False) -> _Signal:
    kind = f"tap{'*' * mirror} {channel}"
    ridge = TAP_RIDGE * (1 + abs(tap // planes.rate)) + ECHO_RIDGE * (fed_back and tap <= -planes.rate)
    place, gap = planes.sample(channel, tap), planes.gap(channel, tap)
    return _Signal(f"{kind} {tap}", place, ridge, -1 if mirror else 1, mirror, gap, f"{kind} {tap + 1}")


def _image(planes: Planes, channel: int, tap: int, fed_back: bool) -> _Signal:
    mirror = _tap(planes, channel, tap, True, fed_back)
    name, later = (each.replace("tap*", "image") for each in (mirror.name, mirror.later))
    return mirror._replace(name=name, later=later, place=mirror.place + planes.images - planes.samples, spin=1)


def _offsets(planes: Planes) -> list[_Signal]:
    """What is left of the receiver's DC turns once the carrier is removed."""
    if planes.parts == 1:
        return [_Signal("constant", ONES, OFFSET_RIDGE)]
    return [
        _Signal("constant", ONES, LEAK_RIDGE, damping=OFFSET_DAMPING),
        _Signal("dc", planes.phasor, OFFSET_RIDGE, 1, damping=OFFSET_DAMPING),
    ]


def _tone(planes: Planes) -> list[_Signal]:
    """Two weights in a row either way."""
    if planes.parts == 1:
        return [_Signal("tone", planes.tone, TAP_RIDGE), _Signal("tone late", planes.tone + PLANE, TAP_RIDGE)]
    return [_Signal("tone", planes.tone, TAP_RIDGE, 1)]


@lru_cache(maxsize=1024)
def lay_out(
    structure: Structure, planes: Planes, complex_points: bool, stream: int = 0, wary: tuple[str, ...] = ()
) -> Layout:
    """The regression for one stream. It reads every channel, and every stream's past symbols.

    Weights whose names hold any of `wary` stay near zero unless many symbols call for them.
    """
    # With real points, conjugate taps amount to predicting the real part alone.
    dims = 1 if structure.conjugate and not complex_points else planes.parts
    mirrors = (False, True) if structure.conjugate and complex_points else (False,)
    channels, fed_back = range(planes.channels), structure.feedback > 0 and not structure.generative
    front: list[_Signal] = []
    for channel in channels:
        front += [_tap(planes, channel, tap, mirror, fed_back) for mirror in mirrors for tap in structure.taps]
        front += [_image(planes, channel, tap, fed_back) for tap in structure.taps if structure.images]
    products = [(channel, lags) for channel in channels for lags in _product_lags(structure, planes.parts)]
    front += [
        _Signal(f"product {channel} {','.join(map(str, lags))}", planes.product(term), PRODUCT_RIDGE, len(lags) - 2)
        for term, (channel, lags) in enumerate(products)
    ]
    front += _offsets(planes) * structure.offset + _tone(planes) * structure.tone
    back = [
        _Signal(f"symbol{'*' * mirror} {source} {-lag}", planes.symbol(source) - lag, TAP_RIDGE * (1 + lag), 0, mirror)
        for source in range(planes.streams)
        for mirror in mirrors
        for lag in range(0 if structure.generative else 1, structure.feedback + 1)
    ]
    target = _Signal("target", planes.symbol(stream), 0)
    if structure.generative:  # turning every sample forward is the same as turning the symbols back
        front, back = [s._replace(spin=0) for s in front], [s._replace(spin=-1) for s in back]
        target = _tap(planes, stream, structure.ahead)

    parts = PART_NAMES[: planes.parts]
    learned = [
        signal._replace(ridge=WARY_RIDGE) if any(word in signal.name for word in wary) else signal
        for signal in front + back
    ]
    names = {f"{signal.name} {part}": signal for signal in learned for part in parts}
    order = {name: at for at, name in enumerate(names)}
    rows = [_feature(signal, name[-2:], planes.parts, order) for name, signal in names.items()]
    factors = [[planes.sample(channel, lag * planes.rate) for lag in (*lags, 0)[:3]] for channel, lags in products]
    half_products = max(structure.squares, structure.cubes) // 2
    return Layout(
        planes,
        _table(FEATURE, [*rows, _feature(target, "re", planes.parts, {})]),
        tuple(names),
        _table(PRODUCT, [{"order": len(lags), "factors": at} for (_, lags), at in zip(products, factors, strict=True)]),
        dims,
        front=len(front) * planes.parts,
        before=max(-(min(structure.taps.start, structure.ahead) // planes.rate), half_products),
        after=max(structure.ahead // planes.rate, half_products),
    )


def _feature(signal: _Signal, part: str, parts: int, order: dict[str, int]) -> dict[str, Any]:
    """What one part of a signal's weight multiplies, in each part of the output."""
    re, im, flip = signal.place, signal.place + PLANE if parts > 1 else ZEROS, -1 if signal.conjugate else 1
    place, sign = ((re, im), (1, flip)) if part == "re" else ((im, re), (-flip, 1))
    return signal._asdict() | {"place": place, "sign": sign, "later": order.get(f"{signal.later} {part}", -1)}


def _table(dtype: np.dtype[Any], rows: list[dict[str, Any]]) -> NDArray[Any]:
    return np.array([tuple(row[field] for field in dtype.names or ()) for row in rows], dtype)
