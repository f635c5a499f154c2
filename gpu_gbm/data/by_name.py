"""Turns the parameters that name columns into LightGBM's form, which goes by position."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from gpu_gbm.errors import InputError
from gpu_gbm.params import DECLARATIONS, Params
from gpu_gbm.params.hints import unknown

_FOR_EACH_FEATURE = [own for own in DECLARATIONS.values() if own.omitted is not None]


class ColumnFinder:
    """Knows columns by number, by the features' `names`, and by a frame's own `column_names`."""

    def __init__(self, names: Sequence[str], column_names: Sequence[str] = ()) -> None:
        self.count = len(names)
        self._spellings = column_names, names

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {name: number for names in self._spellings for number, name in enumerate(names)}

    def number(self, column: int | str, where: str) -> int:
        """Digits that name no column are a number. `where` is for the error."""
        if isinstance(column, str):
            if column in self._numbers:
                return self._numbers[column]
            if not column.isdecimal():
                raise InputError(f"{where}: {unknown('column', column, self._numbers)}")
        if not 0 <= int(column) < self.count:
            raise InputError(f"{where} has {column}, but the columns are 0 to {self.count - 1}.")
        return int(column)


def by_position(params: Params, columns: ColumnFinder) -> Params:
    """`params` with a full list in place of each dict by column, and numbers in place of names."""
    changes: dict[str, Any] = {}
    for declared in _FOR_EACH_FEATURE:
        name, omitted = declared.name, declared.omitted
        if isinstance(given := getattr(params, name), Mapping):
            entries = {columns.number(column, name): entry for column, entry in given.items()}
            if len(entries) < len(given):
                raise InputError(f"{name} has two entries for one column.")
            omitted = getattr(params, omitted) if isinstance(omitted, str) else omitted
            changes[name] = tuple(entries.get(at, omitted) for at in range(columns.count))
    name = "interaction_constraints"
    groups = getattr(params, name)
    if any(isinstance(column, str) for group in groups for column in group):
        changes[name] = tuple(tuple(columns.number(at, name) for at in group) for group in groups)
    return replace(params, **changes) if changes else params
