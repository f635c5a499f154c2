"""How the CPU kernels are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile `function` to run without the GIL, and cache it on disk.

    Kernels work in arrays that their callers own and cannot allocate. That spares every slice and
    call the reference counting, and shortens compilation.
    """
    compiled = numba.njit(function, nogil=True, cache=True, error_model="numpy", _nrt=False)
    return cast(Function, compiled)


def helper(function: Function) -> Function:
    """Compile `function` into the kernels that call it; Python cannot call it."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "forceinline": True}
    return cast(Function, numba.njit(function, error_model="numpy", _nrt=False, **options))


def slicer(function: Function) -> Function:
    """A helper that returns views, which without reference counts only pasted-in code may do."""
    return cast(Function, numba.njit(function, inline="always"))


def pinned(compiled: Function) -> Function:
    """A kernel for a caller whose arguments keep the types that they first had.

    Finding the types of tuples of arrays takes numba longer than a small round's work.
    """
    entry_point = None

    def call(*arguments: Any) -> Any:
        nonlocal entry_point
        if entry_point is None:
            entry_point = cast(Any, compiled).compile(tuple(map(numba.typeof, arguments)))
        return entry_point(*arguments)

    return cast(Function, call)
