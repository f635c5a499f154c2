"""Reads a column by its distinct values, which alone meet Python and decide what it holds."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from gpu_gbm.backend.records import Array, HostArray
from gpu_gbm.data.inputs.columnar import code_type
from gpu_gbm.errors import InputError
from gpu_gbm.model.column_encoding import (
    NUMBERS,
    ColumnEncoding,
    Kind,
    as_label,
    is_missing,
    label_order,
    measure,
)


class Column(NamedTuple):
    """A column's numbers are `values`, or `table[values]` if there is a table."""

    values: Array  # on a GPU only for cuDF
    encoding: ColumnEncoding = NUMBERS
    table: HostArray | None = None


def factorize(values: Iterable[Any]) -> tuple[HostArray, list[Any]]:
    """Each value's place in the list of distinct ones, and that list."""
    places: dict[Any, int] = {}
    return np.array([places.setdefault(value, len(places)) for value in values], int), list(places)


def from_distinct(
    name: object,
    places: Array,
    distinct: list[Any],
    declared: Kind | None = None,
    keeps_codes: bool = False,
) -> Column:
    """The column whose rows are `distinct[places]`, and null where the place is -1.

    `declared` is the kind of a categorical type. If it `keeps_codes`, its order is the user's.
    """
    if declared and not keeps_codes:
        used = np.zeros(len(distinct) + 1, bool)
        used[places] = True
        distinct = [value if kept else None for value, kept in zip(distinct, used, strict=False)]
    present = [
        at for at, value in enumerate(distinct) if type(value) is str or not is_missing(value)
    ]
    values = [distinct[at] for at in present]

    kind = declared or _kind_of(name, values)
    if declared or kind is Kind.CATEGORY:
        encoding, numbers = _categories(kind, values, keeps_codes, inferred=not declared)
        real = code_type(len(encoding.labels))
    else:
        encoding, numbers = ColumnEncoding(kind), np.array([measure(one)[1] for one in values])
        real = np.dtype(np.float64)
    table = np.full(len(distinct) + 1, np.nan, real)  # a null's place is -1, the last
    table[present] = numbers
    return Column(places, encoding, table)


def unsupported(name: object, problem: str) -> InputError:
    return InputError(
        f"Column {name!r} {problem}. A column must hold numbers, booleans, text, "
        "categories, dates, times or durations: convert it or drop it."
    )


def _kind_of(name: object, values: Sequence[Any]) -> Kind:
    """Text makes a column of categories. Without any, the values must be of one kind."""
    if any(isinstance(value, str | bytes) for value in values):
        return Kind.CATEGORY
    kinds = {measure(value)[0]: value for value in values}
    if Kind.CATEGORY in kinds:
        raise unsupported(name, f"holds objects of type {type(kinds[Kind.CATEGORY]).__name__}")
    if len(kinds) > 1:
        raise unsupported(name, f"mixes {' with '.join(sorted(kinds))}")
    return next(iter(kinds), Kind.NUMBER)


def _categories(
    kind: Kind, values: list[Any], keeps_codes: bool, inferred: bool
) -> tuple[ColumnEncoding, HostArray]:
    """Also each value's code. Labels without codes are sorted, so the rows' order is no matter."""
    types = set(map(type, values))  # mostly just text, and there may be very many
    given = values if types == {str} else list(map(as_label, values))
    labels: list[Any] = list(dict.fromkeys(given))  # an Arrow dictionary may repeat a value
    if not keeps_codes:
        labels.sort(key=None if types == {str} else label_order)
    codes = {label: code for code, label in enumerate(labels)}
    plain = not keeps_codes and any(issubclass(own, str | bytes) for own in types)
    encoding = ColumnEncoding(kind, tuple(labels), given != values, plain, inferred)
    return encoding, np.fromiter(map(codes.__getitem__, given), np.int64, len(given))
