"""Traces an elementwise formula into a straight-line program, for a back end to compile."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from gpu_gbm.backend.expression import Kind, Value
from gpu_gbm.backend.records import Array, HostArray

Formula: TypeAlias = Callable[..., Value | tuple[Value, ...]]
Fold: TypeAlias = Literal["sum", "max"]  # over the classes, in their order
Loop: TypeAlias = Callable[[int, int, HostArray, Sequence[Any]], None]
"""A compiled program: (classes, rows, constants, the arguments and then the outputs)."""


class Parameter(NamedTuple):
    dtype: str
    ndim: int  # 0: a scalar; 1: [row]; 2: [class, row]


class Step(NamedTuple):
    operation: str
    kind: Kind
    operands: tuple[int, ...]  # earlier steps
    literal: int  # an integer, or which parameter or constant to read


@dataclass(frozen=True)
class Program:
    """Floats are not part of it but passed in, so a changed hyperparameter compiles nothing."""

    parameters: tuple[Parameter, ...]  # the arguments, then the outputs
    constants: int
    steps: tuple[Step, ...]
    results: tuple[int, ...]  # the step that each output takes
    fold: Fold | None

    @property
    def stores(self) -> list[tuple[int, int]]:
        """Each output's parameter, with its step."""
        return list(enumerate(self.results, len(self.parameters) - len(self.results)))

    def statements(
        self, syntax: Mapping[str, str], element: Callable[[int, str], str]
    ) -> Iterator[tuple[Kind, str, str]]:
        """Each step's kind, variable and expression, in a back end's language.

        `syntax` has a template per operation, which an entry "operation int64" overrides for
        integers. `element(parameter, index)` is the text that reads a parameter.
        """
        for number, (operation, kind, operands, literal) in enumerate(self.steps):
            names = [f"v{operand}" for operand in operands]
            if operation in ("load", "take"):
                expression = element(literal, names[0] if names else "row")
            else:
                template = syntax.get(f"{operation} {kind.value}") or syntax[operation]
                expression = template.format(*names, literal=literal)
            yield kind, f"v{number}", expression


def _describe(argument: Any) -> Parameter | None:
    if argument is None:
        return None
    if isinstance(argument, int | float):
        return Parameter("int64" if isinstance(argument, int) else "float64", 0)
    return Parameter(argument.dtype.char, argument.ndim)


def _trace(
    formula: Formula, signature: Sequence[Parameter | None], outputs: int, fold: Fold | None
) -> tuple[Program, HostArray]:
    parameters: list[Parameter] = []
    leaves: list[Value | None] = []
    for parameter in signature:
        if parameter is None:
            leaves.append(None)
            continue
        dtype = np.dtype(parameter.dtype)
        kind = {"f": Kind.FLOAT, "b": Kind.BOOL}.get(dtype.kind, Kind.INT)
        leaves.append(Value("load", kind, literal=len(parameters)))
        parameters.append(Parameter(dtype.name, parameter.ndim))

    steps: dict[Value, Step] = {}
    numbers: dict[Value, int] = {}
    constants: list[float] = []

    def visit(value: Value) -> int:
        if value not in numbers:
            operands = tuple(map(visit, value.operands))
            literal = value.literal
            if value.operation == "constant":
                constants.append(literal)
                literal = len(constants) - 1
            numbers[value] = len(steps)
            steps[value] = Step(value.operation, value.kind, operands, int(literal))
        return numbers[value]

    returned = formula(*leaves[:-outputs])
    results = tuple(map(visit, returned if isinstance(returned, tuple) else (returned,)))
    program = Program(tuple(parameters), len(constants), tuple(steps.values()), results, fold)
    return program, np.array(constants, np.float64)


class Fused:
    """A formula that runs as one pass over memory.

    Arguments are contiguous arrays, [row] or [class, row], Python scalars, or None, which reaches
    the formula as it is. Outputs are arrays too, and may be among the arguments. With a fold, the
    one output is [row].
    """

    def __init__(
        self, formula: Formula, fold: Fold | None, compile_program: Callable[[Program], Loop]
    ) -> None:
        self._formula, self._fold, self._compile = formula, fold, compile_program
        self._loops: dict[tuple[Parameter | None, ...], tuple[Loop, HostArray]] = {}

    def __call__(self, *arguments: Any, out: Array | tuple[Array, ...]) -> Array:
        """Fill `out`, and return it."""
        outputs = out if isinstance(out, tuple) else (out,)
        everything = (*arguments, *outputs)
        signature = tuple(map(_describe, everything))
        if signature not in self._loops:
            program, constants = _trace(self._formula, signature, len(outputs), self._fold)
            self._loops[signature] = self._compile(program), constants
        loop, constants = self._loops[signature]

        passed = [item for item in everything if item is not None]
        shape = outputs[0].shape
        if self._fold:
            classes = next(len(item) for item in passed if getattr(item, "ndim", 0) == 2)
        else:
            classes = shape[0] if len(shape) == 2 else 1
        if shape[-1]:
            loop(classes, shape[-1], constants, passed)
        return out


@lru_cache(maxsize=256)
def fuse(formula: Formula, fold: Fold | None, compile_program: Callable[[Program], Loop]) -> Fused:
    """Remembers recent formulas, so callers need not. A formula must hold no arrays."""
    return Fused(formula, fold, compile_program)
