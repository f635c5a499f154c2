"""A file in which several columns are targets."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from gpu_gbm.backend.records import HostArray
from gpu_gbm.cli.target import encode, target_column
from gpu_gbm.data.files.column_roles import BY_NAME
from gpu_gbm.data.files.formats import LibSvm
from gpu_gbm.data.files.table import FileTable
from gpu_gbm.data.targets import NamedTargets
from gpu_gbm.errors import InputError
from gpu_gbm.params.outputs import check_targets


def header_words(options: Sequence[str]) -> list[str]:
    """All that the values of --target may name. Any in a file's first row makes that a header."""
    return [*options, *(name for option in options for name in option.split(","))]


def chosen(file: FileTable | LibSvm, options: Sequence[str]) -> list[str]:
    """The columns that the values of --target list. A column's own name may have a comma."""
    return [
        name
        for option in options
        for name in (
            [option] if isinstance(file, FileTable) and file.has(option) else option.split(",")
        )
    ]


def read(file: FileTable | LibSvm, names: Sequence[str]) -> NamedTargets:
    """Those columns as numbers [row, target], NaN where missing."""
    if isinstance(file, LibSvm) or file.names is None:
        raise InputError(f"Several targets need columns with names, which {file.path} lacks.")
    columns = []
    for name in names:
        column, where = target_column(file, {"label_column": BY_NAME + name}, ())
        if column.type == pa.string():
            raise InputError(
                f"{where} holds text. Several targets must be numbers, or true and false."
            )
        columns.append(encode(column, where, ()))
    return NamedTargets(np.column_stack(columns), [file.names[file.find(name)] for name in names])


def objective_for(labels: HostArray, given: Any) -> str:
    """Columns of 0 and 1 are labels that a row may have, and any others are amounts."""
    if given:
        check_targets(given, ())
    return str(
        given or ("binary" if np.isin(labels[~np.isnan(labels)], (0, 1)).all() else "regression")
    )
