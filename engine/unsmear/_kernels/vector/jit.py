"""How kernels are compiled."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, TypeVar, cast

import numba
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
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


class _Unbuilt(JITCodeLibrary):  # type: ignore[misc]
    """Code that is only ever linked into a caller, which optimises it and makes the machine code, once."""

    @property
    def codegen(self) -> Any:
        """Numba would store the function's environment at its address, and it has none."""
        return SimpleNamespace(set_env=lambda *_: None)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _InnerCompiler(Compiler):  # type: ignore[misc]
    def compile_extra(self, function: Any) -> Any:
        self.state.library = _Unbuilt(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)


class _Inner(CPUDispatcher):  # type: ignore[misc]
    def get_call_template(self, arguments: Any, keywords: Any) -> Any:
        """Numba would compile the kernel again for each constant that it is called with."""
        return super().get_call_template(tuple(map(numba.types.unliteral, arguments)), keywords)


def kernel(function: Function, **options: bool) -> Function:
    """A kernel that only other kernels call."""
    compiled = numba.njit(function, no_cpython_wrapper=True, pipeline_class=_InnerCompiler, **options, **_OPTIONS)
    compiled.__class__ = _Inner
    return cast(Function, compiled)


def inline(function: Function) -> Function:
    """A small helper, merged into its callers."""
    return kernel(function, forceinline=True)
