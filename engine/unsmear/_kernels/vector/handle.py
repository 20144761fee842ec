"""A named tuple of arrays, passed as one pointer.

Numba passes a tuple by value, seven words to an array, and unpacks it afresh on every call from Python. For a
receiver's twenty arrays that costs more than filtering a block. A handle reads like the tuple that it points to.
"""

from typing import Any

import numpy as np
from numba import from_dtype
from numba.core import types
from numba.core.typing.templates import AttributeTemplate
from numba.extending import infer_getattr as attribute_typing
from numba.extending import intrinsic, lower_getattr_generic, models, register_model
from numpy.typing import DTypeLike

HANDLE_WORDS = 256  # room for a tuple: nine words to an array at most


class _HandleType(types.Type):  # type: ignore[misc]
    def __init__(self, target: Any) -> None:
        self.target = target
        super().__init__(f"Handle({target})")

    @property
    def mangling_args(self) -> tuple[str, tuple[()]]:
        return f"Handle{self.target.instance_class.__name__}", ()

    def field(self, name: str) -> Any:
        kind = self.target[self.target.fields.index(name)]
        return _HandleType(kind) if isinstance(kind, types.BaseNamedTuple) else kind


@register_model(_HandleType)
class _HandleModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, handle: _HandleType) -> None:
        super().__init__(manager, handle, manager.lookup(handle.target).get_value_type().as_pointer())


@attribute_typing
class _HandleAttributes(AttributeTemplate):  # type: ignore[misc]
    key = _HandleType

    def generic_resolve(self, handle: _HandleType, name: str) -> Any:
        return handle.field(name)


@lower_getattr_generic(_HandleType)  # type: ignore[untyped-decorator]
def _read_field(context: Any, builder: Any, handle: _HandleType, pointer: Any, name: str) -> Any:
    zero, index = (context.get_constant(types.int32, i) for i in (0, handle.target.fields.index(name)))
    place = builder.gep(pointer, [zero, index])
    return place if isinstance(handle.field(name), _HandleType) else builder.load(place)


def array_type(element: DTypeLike, dimensions: int = 1) -> Any:
    return types.Array(from_dtype(np.dtype(element)), dimensions, "C")


def tuple_type(named: Any, **fields: Any) -> Any:
    """Numba's type for a named tuple. A field is a record's dtype, an `array_type` or another `tuple_type`."""
    kinds = (fields[name] for name in named._fields)
    return types.NamedTuple([from_dtype(kind) if isinstance(kind, np.dtype) else kind for kind in kinds], named)


def handles(target: Any) -> tuple[Any, Any]:
    """For a `tuple_type`: `write(memory, value)`, and `read(memory)`, which gives the handle.

    The memory holds bare addresses, so its owner must keep the arrays alive.
    """
    handle = _HandleType(target)

    def pointer(context: Any, builder: Any, call: Any, arguments: Any) -> Any:
        memory = context.make_array(call.args[0])(context, builder, arguments[0])
        return builder.bitcast(memory.data, context.get_value_type(handle))

    def store(context: Any, builder: Any, call: Any, arguments: Any) -> Any:
        builder.store(arguments[1], pointer(context, builder, call, arguments))
        return context.get_dummy_value()

    def write(_: Any, memory: Any, value: Any) -> Any:
        return (types.void(memory, value), store) if value == target else None

    def read(_: Any, memory: Any) -> Any:
        return handle(memory), pointer

    return intrinsic(write), intrinsic(read)
