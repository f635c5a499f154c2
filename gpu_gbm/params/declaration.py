"""How a parameter is declared: as a dataclass field that says what becomes of its value."""

import operator
from collections.abc import Collection
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, TypedDict, Unpack

from gpu_gbm.errors import InputError
from gpu_gbm.params.choices import Choices
from gpu_gbm.params.values import READERS, UNREADABLE, by_column

INT_MAX = 2**31 - 1
_COMPARISONS = {">": operator.gt, ">=": operator.ge, "<": operator.lt, "<=": operator.le}


class Role(Enum):
    SUPPORTED = "supported"  # shapes the model, and is listed in its file
    RUNS = "runs"  # says how to run; the model is the same at any value
    COMMAND = "command"  # acts in LightGBM's form of the command line, and nowhere else
    IGNORED = "ignored"  # cannot change the result here
    NOT_IMPLEMENTED = "refused"  # would act, so any value but the default is an error


class Options(TypedDict, total=False):
    aliases: str  # separated by spaces
    range: str  # such as "> 0, <= 1"
    choices: Choices
    instead: str  # of a refused one: what to use
    # Of a list with an entry for each feature, which may then be given as a dict by column: the
    # entry of a column that the dict omits, or the parameter that has it.
    omitted: float | str


@dataclass(frozen=True)
class Declaration:
    name: str
    type: object
    default: Any
    role: Role
    doc: str
    aliases: str = ""
    range: str = ""
    choices: Choices | None = None
    instead: str = ""
    omitted: float | str | None = None

    def is_unset_by(self, value: object) -> bool:
        """None does that, and so does its text unless that could be a name, as of a metric."""
        if not isinstance(value, str) or self.type in (str, tuple[str, ...]):
            return value is None
        text = value.strip().lower()
        return text == "none" or not (text or isinstance(self.default, tuple))

    def read(self, value: object, unsuited: Collection[str] = ()) -> Any:
        """`value` in the declared type and range, with names made canonical.

        A dict by column stays one until the columns are known: see `gpu_gbm.data.by_name`.
        """
        reader, kind = READERS[self.type]
        if self.omitted is not None:
            kind += ", or a dict of them by column"
        try:
            if self.omitted is not None and (entries := by_column(value)) is not None:
                return dict(zip(entries, reader(list(entries.values())), strict=True)) or ()
            typed = reader(value)
        except UNREADABLE:
            raise InputError(f"Parameter {self.name} must be {kind}, not {value!r}.") from None
        for limit in filter(None, self.range.split(",")):
            comparison, bound = limit.split()
            for one in typed if isinstance(typed, tuple) else [typed]:
                if not _COMPARISONS[comparison](one, float(bound)):
                    raise InputError(f"Parameter {self.name} must be {limit.strip()}, not {one}.")
        if self.type is int and abs(typed) > INT_MAX:
            raise InputError(f"Parameter {self.name} must fit 32 bits, not be {typed}.")
        if self.choices is None:
            return typed
        if isinstance(typed, str):
            return self.choices.canonical(self.name, typed)
        names = (self.choices.canonical(self.name, name, unsuited) for name in typed)
        return tuple(dict.fromkeys(names))

    def require_built(self, value: Any) -> None:
        if self.role is Role.NOT_IMPLEMENTED and value != self.default:
            ending = f". Use {self.instead}." if self.instead else " yet."
            raise InputError(f"Parameter {self.name}={value!r} is not supported{ending}")
        if self.choices is not None:
            for name in [value] if isinstance(value, str) else value:
                if name in self.choices.not_implemented:
                    built = ", ".join(self.choices.built)
                    raise InputError(f"{self.name}={name!r} is not supported yet. Use: {built}.")


@dataclass(frozen=True)
class _Declarer:
    role: Role

    def __call__[T](self, default: T, doc: str, **options: Unpack[Options]) -> T:
        return field(default=default, metadata={"role": self.role, "doc": doc, **options})


supported, runs, command, ignored, not_implemented = map(_Declarer, Role)
