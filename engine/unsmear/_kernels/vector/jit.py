"""How kernels are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core.registry import CPUDispatcher

from unsmear._kernels.vector.cache import keep_in_cache

Function = TypeVar("Function", bound=Callable[..., Any])
Record = Any  # a NumPy record: `record.field` in kernels, `record["field"]` in Python
Boxed = Any  # an array of one record, which Python passes far faster than the record itself

# Kernels never allocate, so they need no reference counts (`_nrt`), which cost more than a block's arithmetic.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def entry(function: Function) -> Function:
    """A kernel that Python calls."""
    compiled = numba.njit(function, **_OPTIONS)
    keep_in_cache(compiled)
    return cast(Function, compiled)


class _Inner(CPUDispatcher):  # type: ignore[misc]
    def get_call_template(self, arguments: Any, keywords: Any) -> Any:
        """Numba would compile the kernel again for each constant that it is called with."""
        return super().get_call_template(tuple(map(numba.types.unliteral, arguments)), keywords)


def kernel(function: Function, **options: bool) -> Function:
    """A kernel that only other kernels call."""
    compiled = numba.njit(function, no_cpython_wrapper=True, **options, **_OPTIONS)
    compiled.__class__ = _Inner
    return cast(Function, compiled)


def inline(function: Function) -> Function:
    """A small helper, merged into its callers."""
    return kernel(function, forceinline=True)
