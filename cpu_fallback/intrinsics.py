"""The machine operations that numba has no words for."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic as untyped_intrinsic

intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = untyped_intrinsic


def _pointer(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """To the element that the first two arguments, a vector and an index, name."""
    kind = signature.args[0]
    array = context.make_array(kind)(context, builder, arguments[0])
    return cgutils.get_item_pointer(context, builder, kind, array, [arguments[1]])


def _atomic(operation: str, ordering: str) -> Callable[..., Any]:
    """Changes `array[index]` by an integer, safely among threads, and returns what was there."""

    def update(_: Any, array: Any, index: Any, value: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            target = _pointer(context, builder, signature, arguments)
            return builder.atomic_rmw(operation, target, arguments[2], ordering)

        return array.dtype(array, types.intp, array.dtype), generate

    return intrinsic(update)


atomic_add = _atomic("add", "monotonic")
atomic_max = _atomic("max", "monotonic")
# These also make what a thread wrote before them visible to one that sees their result.
synchronized_add, exchange = _atomic("add", "acq_rel"), _atomic("xchg", "acq_rel")


@intrinsic
def observe(_: Any, array: Any, index: Any) -> Any:
    """Read an int64 that other threads change."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load_atomic(_pointer(context, builder, signature, arguments), "acquire", 8)

    return types.int64(array, types.intp), generate


@intrinsic
def relax(_: Any) -> Any:
    """Tell the processor that this is a spinning wait, if it has a word for that."""

    def generate(_: Any, builder: Any, __: Any, ___: Any) -> None:
        if builder.module.triple.startswith("x86_64"):
            kind = ir.FunctionType(ir.VoidType(), [])
            builder.call(
                cgutils.get_or_insert_function(builder.module, kind, "llvm.x86.sse2.pause"), []
            )

    return types.void(), generate


@intrinsic
def add_two(_: Any, array: Any, index: Any, first: Any, second: Any) -> Any:
    """Add to the int64s at `index` and the next one, with one vector instruction."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vector = ir.VectorType(ir.IntType(64), 2)
        addend = ir.Constant(vector, None)
        for lane, value in enumerate(arguments[2:]):
            addend = builder.insert_element(addend, value, ir.IntType(32)(lane))
        element = _pointer(context, builder, signature, arguments)
        target = builder.bitcast(element, vector.as_pointer())
        builder.store(builder.add(builder.load(target, align=8), addend), target, align=8)

    return types.void(array, types.intp, types.int64, types.int64), generate


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start loading `array[index]`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        word = ir.IntType(32)
        address = cgutils.voidptr_t
        kind = ir.FunctionType(ir.VoidType(), [address, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        element = builder.bitcast(_pointer(context, builder, signature, arguments), address)
        builder.call(function, [element, word(0), word(3), word(1)])  # read, keep, data

    return types.void(array, types.intp), generate


@intrinsic
def lowest_bit(_: Any, word: Any) -> Any:
    """The number of the lowest set bit of an int64 that has one."""

    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], cgutils.true_bit)

    return types.int64(types.int64), generate


@intrinsic
def choose(_: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    """`if_true if condition else if_false`, without a branch."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(*arguments)

    return if_true(types.boolean, if_true, if_true), generate
