"""Column names, and finding columns by them."""

from collections import Counter
from collections.abc import Iterable, Sequence
from numbers import Integral

import numpy as np

from gpu_gbm.backend.records import HostArray
from gpu_gbm.errors import InputError


def default_names(columns: int) -> list[str]:
    return [f"Column_{index}" for index in range(columns)]


def checked_names(given: Iterable[object], columns: int) -> tuple[str, ...]:
    """One name per column, all different."""
    if isinstance(given, str):
        raise InputError(f"feature_name must be 'auto' or a list of names, not {given!r}.")
    names = tuple(map(str, given))
    if len(names) != columns:
        raise InputError(f"There are {len(names)} feature names for {columns} columns.")
    if len(set(names)) != columns:
        raise InputError(f"Feature name {Counter(names).most_common(1)[0][0]!r} is used twice.")
    return names


def categorical_mask(chosen: Iterable[object], names: Sequence[str]) -> HostArray:
    """Mark the columns that are `chosen`, each by number or by name."""
    if isinstance(chosen, str) or not isinstance(chosen, Iterable):
        raise InputError(f"categorical_feature must be 'auto' or a list, not {chosen!r}.")
    columns = len(names)
    mask = np.zeros(columns, bool)
    numbers = {name: number for number, name in enumerate(names)}
    for column in chosen:
        if isinstance(column, str):
            if column not in numbers:
                raise InputError(f"categorical_feature has {column!r}, which names no column.")
            mask[numbers[column]] = True
        elif isinstance(column, Integral) and not isinstance(column, bool):
            if not 0 <= int(column) < columns:
                raise InputError(
                    f"categorical_feature has {column}, but the columns are 0 to {columns - 1}."
                )
            mask[int(column)] = True
        else:
            raise InputError(f"categorical_feature takes column numbers or names, not {column!r}.")
    return mask
