"""A float32 vector type for Numba, with arithmetic operators.

Numba's own vectoriser leaves short loops scalar and may order a sum differently in a loop's tail. With explicit
vectors a kernel is fast at any tap count and rounds the same way for every chunking. LLVM maps them to whatever
the CPU has. Arrays are addressed by flat position, whatever their shape, and nothing checks bounds.
"""

import operator
from collections.abc import Callable, Iterator
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.typing.templates import AbstractTemplate, infer_global, signature
from numba.extending import intrinsic, lower_builtin, models, register_model

Vector = Any

LANES = 16
WIDE = 64  # a whole block in four registers, so that each weight is fetched once
TAG_BITS = 12

_FLOAT, _INT = ir.FloatType(), ir.IntType(32)
_PERMUTES = {"+avx512f": ("x86.avx512.permvar.sf.512", 16), "+avx2": ("x86.avx2.permps", 8)}  # with their lanes


class _VectorType(types.Type):  # type: ignore[misc]
    def __init__(self, lanes: int, element: Any = _FLOAT) -> None:
        self.lanes, self.llvm = lanes, ir.VectorType(element, lanes)
        super().__init__(f"Vector{lanes}x{element}")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: _VectorType) -> None:
        super().__init__(manager, vector, vector.llvm)


_NARROW, _WIDE = _VectorType(LANES), _VectorType(WIDE)


def _operation(result: Callable[..., Any]) -> Callable[[Callable[..., Any]], Any]:
    """Make `emit(builder, *arguments)` callable from kernels; `result` gives its type from the arguments' types."""

    def define(emit: Callable[..., Any]) -> Any:
        def lower(context: Any, builder: Any, call: Any, arguments: Any) -> Any:
            kinds, values = call.args[0], cgutils.unpack_tuple(builder, arguments[0])
            return emit(_Builder(context, builder, kinds), *values)

        def typer(_: Any, *arguments: Any) -> Any:
            kinds = [types.unliteral(kind) for kind in arguments]
            return result(*kinds)(types.StarArgTuple.from_types(kinds)), lower

        typer.__name__, typer.__doc__ = emit.__name__, emit.__doc__
        return intrinsic(typer)

    return define


def _widest(*kinds: Any) -> Any:
    lanes = [kind.lanes for kind in kinds if isinstance(kind, _VectorType)]
    return _VectorType(max(lanes, default=LANES))


def _constant(element: Any, values: Any) -> Any:
    values = list(values)
    return ir.Constant(ir.VectorType(element, len(values)), values)


def _filled(like: Any, whole_number: int) -> Any:
    return _constant(_INT, [whole_number] * like.type.count)


def _pairs(items: list[Any]) -> Iterator[tuple[Any, Any]]:
    return zip(items[::2], items[1::2], strict=True)


class _Builder:
    """LLVM's builder, with the steps that the operations share."""

    def __init__(self, context: Any, builder: Any, kinds: Any) -> None:
        self.context, self.ir, self.kinds = context, builder, kinds

    def spread(self, value: Any, lanes: int) -> Any:
        single = self.ir.insert_element(ir.Constant(ir.VectorType(value.type, 1), None), value, _INT(0))
        return self.shuffle(single, [0] * lanes)

    def vector(self, value: Any, position: int) -> Any:
        """Argument `position` as a vector: a number fills every lane."""
        if isinstance(self.kinds[position], _VectorType):
            return value
        number = self.context.cast(self.ir, value, self.kinds[position], types.float32)
        return self.spread(number, _widest(*self.kinds).lanes)

    def shuffle(self, first: Any, order: Any, second: Any = None) -> Any:
        return self.ir.shuffle_vector(first, first if second is None else second, _constant(_INT, order))

    def split(self, values: Any, lanes: int) -> list[Any]:
        return [self.shuffle(values, range(at, at + lanes)) for at in range(0, values.type.count, lanes)]

    def address(self, array: Any, at: Any, lanes: int) -> Any:
        data = self.context.make_array(self.kinds[0])(self.context, self.ir, array).data
        start = self.ir.gep(data, [self.context.cast(self.ir, at, self.kinds[1], types.intp)])
        return self.ir.bitcast(
            start, ir.VectorType(self.context.get_data_type(self.kinds[0].dtype), lanes).as_pointer()
        )

    def load(self, array: Any, at: Any, lanes: int) -> Any:
        return self.ir.load(self.address(array, at, lanes), align=2)

    def floats(self, values: Any) -> Any:
        kind = ir.VectorType(_FLOAT, values.type.count)
        return self.ir.uitofp(values, kind) if isinstance(values.type.element, ir.IntType) else values

    def whole(self, values: Any) -> Any:
        return self.ir.fptosi(values, ir.VectorType(_INT, values.type.count))

    def bits(self, values: Any) -> Any:
        return self.ir.bitcast(values, ir.VectorType(_INT, values.type.count))

    def call(self, name: str, *arguments: Any) -> Any:
        kind = ir.FunctionType(arguments[0].type, [argument.type for argument in arguments])
        return self.ir.call(cgutils.get_or_insert_function(self.ir.module, kind, f"llvm.{name}"), arguments)

    def pick(self, comparison: str, first: Any, second: Any) -> Any:
        return self.ir.select(self.ir.fcmp_ordered(comparison, first, second), first, second)

    def fold(self, values: Any, combine: Callable[[Any, Any], Any], lanes: int) -> Any:
        while (count := values.type.count) > lanes:
            values = combine(self.shuffle(values, range(count // 2)), self.shuffle(values, range(count // 2, count)))
        return values if lanes > 1 else self.ir.extract_element(values, _INT(0))


def _define_operator(functions: tuple[Any, ...], emit: Callable[[Any, Any, Any], Any], element: Any = _FLOAT) -> None:
    class Typing(AbstractTemplate):  # type: ignore[misc]
        def generic(self, kinds: Any, _: Any) -> Any:
            if not any(isinstance(kind, _VectorType) for kind in kinds):
                return None
            return signature(_VectorType(_widest(*kinds).lanes, element), *map(types.unliteral, kinds))

    def lower(context: Any, builder: Any, call: Any, arguments: Any) -> Any:
        build = _Builder(context, builder, call.args)
        return emit(builder, build.vector(arguments[0], 0), build.vector(arguments[1], 1))

    for function in functions:
        infer_global(function)(type("Typing", (Typing,), {"key": function}))
        for pair in ((_VectorType, _VectorType), (_VectorType, types.Number), (types.Number, _VectorType)):
            lower_builtin(function, *pair)(lower)


_FUSE = ("contract",)  # a multiply and an add may become one instruction; nothing is reordered
_define_operator((operator.add, operator.iadd), lambda b, x, y: b.fadd(x, y, flags=_FUSE))
_define_operator((operator.sub, operator.isub), lambda b, x, y: b.fsub(x, y, flags=_FUSE))
_define_operator((operator.mul, operator.imul), lambda b, x, y: b.fmul(x, y, flags=_FUSE))
_define_operator((operator.truediv,), lambda b, x, y: b.fdiv(x, y))
_define_operator((operator.lt,), lambda b, x, y: b.fcmp_ordered("<", x, y), ir.IntType(1))
_define_operator((operator.gt,), lambda b, x, y: b.fcmp_ordered(">", x, y), ir.IntType(1))
_define_operator((operator.eq,), lambda b, x, y: b.fcmp_ordered("==", x, y), ir.IntType(1))


@_operation(_widest)
def full(build: _Builder, value: Any, *like: Any) -> Any:
    """A number in each of LANES lanes, or of as many as `like` has."""
    return build.vector(value, 0)


@_operation(lambda _: _WIDE)
def full_wide(build: _Builder, value: Any) -> Any:
    return build.spread(build.context.cast(build.ir, value, build.kinds[0], types.float32), WIDE)


def zeros_maker(lanes: int) -> Any:
    """A function for kernels that gives zero in this many lanes: LANES times a power of two."""

    def zeros(_: _Builder) -> Any:
        return _constant(_FLOAT, [0.0] * lanes)

    return _operation(lambda: _VectorType(lanes))(zeros)


@_operation(lambda _: types.intp)
def lane_count(build: _Builder, like: Any) -> Any:
    return build.context.get_constant(types.intp, like.type.count)


@_operation(_widest)
def lane_numbers(build: _Builder, like: Any) -> Any:
    """0, 1, 2, … in as many lanes as `like` has."""
    return _constant(_FLOAT, map(float, range(_widest(*build.kinds).lanes)))


@_operation(_widest)
def load(build: _Builder, array: Any, at: Any, *like: Any) -> Any:
    """LANES float32 or uint16 values from `at`, or as many as `like` has."""
    return build.floats(build.load(array, at, _widest(*build.kinds).lanes))


@_operation(lambda *_: types.void)
def store(build: _Builder, array: Any, at: Any, values: Any) -> Any:
    values = build.vector(values, 2)
    target = build.address(array, at, values.type.count)
    if isinstance(build.kinds[0].dtype, types.Integer):
        values = build.ir.trunc(build.whole(values), target.type.pointee)
    build.ir.store(values, target, align=2)
    return build.context.get_dummy_value()


@_operation(lambda *_: _NARROW)
def load_scaled(build: _Builder, array: Any, at: Any, offset: Any, gain: Any) -> Any:
    """(array[at : at + LANES] − offset) · gain, in float64 until the scale is right."""
    centred = build.ir.fsub(build.load(array, at, LANES), build.spread(offset, LANES))
    return build.ir.fptrunc(build.ir.fmul(centred, build.spread(gain, LANES)), _NARROW.llvm)


@_operation(lambda *_: _NARROW)
def load_scaled_alternate(build: _Builder, array: Any, at: Any, offset: Any, gain: Any) -> Any:
    """The same for every other value: one part of complex samples. Reads 2 · LANES values."""
    part = build.shuffle(build.load(array, at, 2 * LANES), range(0, 2 * LANES, 2))
    centred = build.ir.fsub(part, build.spread(offset, LANES))
    return build.ir.fptrunc(build.ir.fmul(centred, build.spread(gain, LANES)), _NARROW.llvm)


@_operation(_widest)
def where(build: _Builder, mask: Any, chosen: Any, otherwise: Any) -> Any:
    return build.ir.select(mask, build.vector(chosen, 1), build.vector(otherwise, 2))


@_operation(lambda _: types.boolean)
def any_lane(build: _Builder, mask: Any) -> Any:
    flags = ir.IntType(mask.type.count)
    return build.ir.icmp_unsigned("!=", build.ir.bitcast(mask, flags), flags(0))


@_operation(_widest)
def maximum(build: _Builder, values: Any, bound: Any) -> Any:
    """Lane by lane; NaN in `values` gives `bound`."""
    return build.pick(">", build.vector(values, 0), build.vector(bound, 1))


@_operation(_widest)
def minimum(build: _Builder, values: Any, bound: Any) -> Any:
    """Lane by lane; NaN in `values` gives `bound`."""
    return build.pick("<", build.vector(values, 0), build.vector(bound, 1))


@_operation(_widest)
def rint(build: _Builder, values: Any) -> Any:
    return build.call(f"rint.v{values.type.count}f32", values)


@_operation(_widest)
def floor(build: _Builder, values: Any) -> Any:
    return build.call(f"floor.v{values.type.count}f32", values)


@_operation(_widest)
def absolute(build: _Builder, values: Any) -> Any:
    return build.call(f"fabs.v{values.type.count}f32", values)


@_operation(lambda _: types.float32)
def total(build: _Builder, values: Any) -> Any:
    return build.fold(values, build.ir.fadd, 1)


@_operation(lambda _: types.float32)
def least(build: _Builder, values: Any) -> Any:
    return build.fold(values, lambda x, y: build.pick("<", x, y), 1)


@_operation(lambda _: types.float32)
def first_lane(build: _Builder, values: Any) -> Any:
    return build.ir.extract_element(values, _INT(0))


@_operation(lambda _: _NARROW)
def narrowed(build: _Builder, values: Any) -> Any:
    """LANES partial sums with the same total."""
    return build.fold(values, build.ir.fadd, LANES)


@_operation(lambda *_: _NARROW)
def row_totals(build: _Builder, array: Any, at: Any) -> Any:
    """The total of each of LANES vectors stored from `at`: a third of the work of LANES `total`s."""
    square = build.address(array, at, LANES)
    rows = [build.ir.load(build.ir.gep(square, [_INT(row)]), align=4) for row in range(LANES)]
    for span in (1, 2, 4, 8):
        kept = [lane + LANES * bool(lane & span) for lane in range(LANES)]
        crossed = [lane ^ span for lane in kept]
        rows = [build.ir.fadd(build.shuffle(x, kept, y), build.shuffle(x, crossed, y)) for x, y in _pairs(rows)]
    return rows[0]


@_operation(lambda _, sources: sources)
def permute(build: _Builder, values: Any, sources: Any) -> Any:
    """values[sources % lanes]. LLVM has no general instruction for this, so name the CPU's own where there is one."""
    picks, features = build.whole(sources), build.context.codegen().magic_tuple()[2].split(",")
    native = next((_PERMUTES[feature] for feature in _PERMUTES if feature in features), None)
    if native is None:
        picks, result = build.ir.and_(picks, _filled(picks, values.type.count - 1)), sources
        for lane in map(_INT, range(sources.type.count)):
            picked = build.ir.extract_element(values, build.ir.extract_element(picks, lane))
            result = build.ir.insert_element(result, picked, lane)
        return result
    name, lanes = native
    pieces = []
    for wanted in build.split(picks, lanes):
        options, bit = [build.call(name, register, wanted) for register in build.split(values, lanes)], lanes
        while len(options) > 1:
            is_low = build.ir.icmp_unsigned("==", build.ir.and_(wanted, _filled(wanted, bit)), _filled(wanted, 0))
            options, bit = [build.ir.select(is_low, *pair) for pair in _pairs(options)], 2 * bit
        pieces += options
    while len(pieces) > 1:
        pieces = [build.shuffle(low, range(2 * low.type.count), high) for low, high in _pairs(pieces)]
    return pieces[0]


@_operation(_widest)
def swap_neighbours(build: _Builder, values: Any) -> Any:
    return build.shuffle(values, [lane ^ 1 for lane in range(values.type.count)])


@_operation(_widest)
def swap_pairs(build: _Builder, values: Any) -> Any:
    return build.shuffle(values, [lane ^ 2 for lane in range(values.type.count)])


@_operation(_widest)
def tagged(build: _Builder, values: Any, tags: Any) -> Any:
    """Positive values with a small whole number in their last bits, so that a maximum says where it came from."""
    kept = build.ir.and_(build.bits(values), _filled(values, -(1 << TAG_BITS)))
    return build.ir.bitcast(build.ir.or_(kept, build.whole(tags)), values.type)


@_operation(_widest)
def tag_of(build: _Builder, values: Any) -> Any:
    return build.floats(build.ir.and_(build.bits(values), _filled(values, (1 << TAG_BITS) - 1)))


@_operation(_widest)
def power_of_two(build: _Builder, exponents: Any) -> Any:
    """2 ** exponents, for whole exponents from −126 to 127."""
    biased = build.ir.add(build.whole(exponents), _filled(exponents, 127))
    return build.ir.bitcast(build.ir.shl(biased, _filled(exponents, 23)), exponents.type)


@_operation(_widest)
def exponent_of(build: _Builder, values: Any) -> Any:
    """floor(log2(values)), for positive values."""
    biased = build.ir.lshr(build.bits(values), _filled(values, 23))
    return build.ir.sitofp(build.ir.sub(biased, _filled(values, 127)), values.type)
