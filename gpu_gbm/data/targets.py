"""Labels with a column for each of several targets, as users give them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpu_gbm.backend.records import Array
from gpu_gbm.data.inputs.matrix import as_numbers, is_frame, is_series
from gpu_gbm.errors import InputError


@dataclass(frozen=True)
class NamedTargets:
    """A label with the names of its columns, if they have any. It stands in for a data frame."""

    values: Any
    names: Sequence[str]


def target_names(label: Any) -> tuple[str, ...]:
    """Of several targets. Columns that merely count from 0 have none."""
    columns: list[object]
    if isinstance(label, NamedTargets):
        columns = list(label.names)
    elif hasattr(type(label), "column_names"):  # Arrow, whose `columns` are the values
        columns = list(label.column_names)
    else:
        columns = list(label.columns) if is_frame(label) else []
    if len(columns) < 2 or columns == list(range(len(columns))):
        return ()
    names = tuple(map(str, columns))
    if len(set(names)) < len(names):
        raise InputError(f"Target name {Counter(names).most_common(1)[0][0]!r} is used twice.")
    return names


def label_numbers(label: Any) -> tuple[Array, int | None]:
    """`as_numbers` for a label, which may also be a sparse matrix."""
    label = label.values if isinstance(label, NamedTargets) else label
    if hasattr(label, "tocsr"):
        label = label.toarray()
    try:
        return as_numbers(label, "label")
    except InputError:
        refuse_ragged(label)
        raise


def refuse_ragged(label: Any) -> None:
    """Name the first row that has another number of labels than the first."""
    rows = label.to_numpy() if is_series(label) else label
    if not isinstance(rows, list | tuple) and getattr(rows, "ndim", 0) != 1:
        return
    widths = [len(row) if isinstance(row, list | tuple) else np.size(row) for row in rows]
    for row, width in enumerate(widths):
        if width != widths[0]:
            raise InputError(
                f"The label of row {row} has {width} values, but that of row 0 has {widths[0]}. "
                "Write NaN for a missing one."
            )
