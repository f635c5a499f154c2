"""numba's compiler, less the work that kernels have no use for.

numba optimises each function twice, with all that it calls, and makes machine code of it. A helper
five calls deep pays for that at each level, though only the kernel's copy ever runs.
"""

import dis
import gc
from types import SimpleNamespace
from typing import Any, override

from numba import types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.registry import CPUDispatcher


class _KernelLibrary(JITCodeLibrary):  # type: ignore[misc]
    is_optimized = True

    @override
    def _optimize_functions(self, ll_module: Any) -> None:
        """numba would set up its passes for each mere declaration too."""
        ll_module.data_layout = self._codegen._data_layout
        for function in ll_module.functions:
            if not function.is_declaration:
                passes, builder = self._codegen._function_pass_manager()
                passes.run(function, builder)

    @override
    def _optimize_final_module(self) -> None:
        """numba's first round is for reference counts, and kernels have none."""
        if self.is_optimized:
            passes, builder = self._codegen._module_pass_manager()
            passes.run(self._final_module, builder)


class _HelperLibrary(_KernelLibrary):
    """LLVM code that is linked into its callers, and never becomes machine code of its own."""

    @override
    def _finalize_final_module(self) -> None:
        self._finalized = True

    @property
    @override
    def codegen(self) -> Any:
        """numba would store the function's Python objects in that machine code."""
        return SimpleNamespace(set_env=lambda *_: None)


class KernelCompiler(Compiler):  # type: ignore[misc]
    def _library(self, function: Any) -> _KernelLibrary:
        library = _KernelLibrary(self.state.targetctx.codegen(), function.__qualname__)
        library.enable_object_caching()
        return library

    @override
    def compile_extra(self, func: Any) -> Any:
        self.state.library = self._library(func)
        collects = gc.isenabled()
        gc.disable()  # it would walk the compiler's many live objects again and again
        try:
            return super().compile_extra(func)
        finally:
            if collects:
                gc.enable()


class HelperCompiler(KernelCompiler):
    @override
    def _library(self, function: Any) -> _KernelLibrary:
        library = _HelperLibrary(self.state.targetctx.codegen(), function.__qualname__)
        # A loop is optimised before it is inlined, as LLVM does less for one among many others.
        has_loop = any(step.opname == "JUMP_BACKWARD" for step in dis.get_instructions(function))
        library.is_optimized = has_loop and self.state.flags.forceinline
        return library


class HelperDispatcher(CPUDispatcher):  # type: ignore[misc]
    """Compiles a helper once for all constant arguments, and not once for each value."""

    @override
    def get_call_template(self, args: Any, kws: Any) -> Any:
        return super().get_call_template([types.unliteral(kind) for kind in args], kws)
