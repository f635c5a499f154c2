"""How the CPU kernels are compiled."""

import hashlib
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

import numba
from numba.core import event

from gpu_gbm import backend, log

from .disk_cache import DiskCache
from .pipeline import HelperCompiler, HelperDispatcher, KernelCompiler

_FOLDERS = Path(__file__).parent, Path(backend.__file__).parent
_SOURCES = sorted(file for folder in _FOLDERS for file in folder.rglob("*.py"))
_EDITION = hashlib.sha256(b"".join(file.read_bytes() for file in _SOURCES)).hexdigest()[:8]
_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


class _Announcer(event.Listener):  # type: ignore[misc]
    """Explains the long silence of a first run, to someone who waits at a terminal."""

    has_spoken = False

    def on_start(self, started: Any) -> None:
        is_ours = getattr(started.data["dispatcher"], "__qualname__", "").endswith(_EDITION)
        if is_ours and not self.has_spoken and log.is_terminal(sys.stdout):
            self.has_spoken = True
            log.info("Compiling kernels for the CPU. Later runs load them from a cache.")

    def on_end(self, ended: Any) -> None:
        """There is nothing to add."""


event.register("numba:compile", _Announcer())


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` to run without the GIL, and cache it on disk.

    Kernels work in arrays that their callers own and cannot allocate. That spares every slice and
    call the reference counting, and shortens compilation.
    """
    # The cache goes by name and by the function's own file, and would miss a change to a helper.
    function.__qualname__ += f"_{_EDITION}"
    compiled = numba.njit(function, nogil=True, pipeline_class=KernelCompiler, **_OPTIONS)
    with suppress(RuntimeError):  # no folder can be written to, as in some containers
        compiled._cache = DiskCache(function)  # what `cache=True` does, but with our class
    return cast(Function, compiled)


def helper[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` into the kernels that call it; Python cannot call it."""
    return _for_kernels(function, forceinline=True)


def subroutine[Function: Callable[..., Any]](function: Function) -> Function:
    """A helper so large that it is best left a function of its own."""
    return _for_kernels(function, forceinline=False)


def _for_kernels[Function: Callable[..., Any]](function: Function, forceinline: bool) -> Function:
    options = _OPTIONS | {"nopython": True, "no_cpython_wrapper": True, "forceinline": forceinline}
    compiled = HelperDispatcher(function, targetoptions=options, pipeline_class=HelperCompiler)
    return cast(Function, compiled)


def slicer[Function: Callable[..., Any]](function: Function) -> Function:
    """A helper that returns views, which without reference counts only pasted-in code may do."""
    return cast(Function, numba.njit(function, inline="always"))
