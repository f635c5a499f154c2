"""A file's `offset_column` and `exposure_column`, which together make its rows' `init_score`.

A model's file names the columns that it was trained with, so prediction looks for them too.
"""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from gpu_gbm.backend.records import HostArray
from gpu_gbm.data.files.column_roles import BY_NAME, position_for
from gpu_gbm.data.files.features import OFFSET_PARAMETERS, Settings
from gpu_gbm.data.files.formats import LibSvm
from gpu_gbm.data.files.table import FileTable, is_text_type
from gpu_gbm.errors import InputError
from gpu_gbm.model.schema import Schema

_LOG_LINKS = ("poisson", "tweedie", "gamma", "custom")


def for_training(file: FileTable | LibSvm, settings: Settings) -> dict[str, HostArray]:
    """The field `init_score` of a file with labels, if the settings name a column for it."""
    objective = settings.get("objective")
    if settings.get("exposure_column") and objective not in (None, *_LOG_LINKS):
        raise InputError(
            f"An exposure needs objective poisson, tweedie or gamma, not {objective}. "
            "For others, use an offset."
        )
    added = _sum(file, settings, lambda table, name: position_for(table, settings, name))
    return {} if added is None else {"init_score": added}


def for_prediction(
    file: FileTable | LibSvm, settings: Settings, schema: Schema
) -> HostArray | None:
    """The same of a file that may lack the label. `schema` is the model's."""
    return _sum(file, settings, lambda table, name: _position(table, settings, name, schema))


def of_saved(path: Path, arguments: Mapping[str, Any], settings: Settings) -> HostArray | None:
    """The same of a saved Dataset, which holds those columns as its `init_score`."""
    for name in filter(settings.get, OFFSET_PARAMETERS):
        if "init_score" not in arguments:
            raise _lacking(path, settings, name)
        return np.asarray(arguments["init_score"])
    return None


def _sum(
    file: FileTable | LibSvm, settings: Settings, find: Callable[[FileTable, str], int | None]
) -> HostArray | None:
    total = None
    for name in filter(settings.get, OFFSET_PARAMETERS):
        if isinstance(file, LibSvm) or (position := find(file, name)) is None:
            raise _lacking(file.path, settings, name)
        values = _values(file, position, is_exposure=name == "exposure_column")
        total = values if total is None else total + values
    return total


def _position(file: FileTable, settings: Settings, name: str, schema: Schema) -> int | None:
    """A column that training knew by number is a feature that the model ignores."""
    choice = settings[name]
    column = choice.removeprefix(BY_NAME)
    if file.names is not None:
        if choice.isdecimal() and schema.named and int(choice) in schema.ignored:
            column = schema.names[int(choice)]
        return file.find(column) if file.has(column) else None
    feature = int(choice) if choice.isdecimal() else None
    if column != choice and column in schema.names:
        feature = schema.names.index(column)
    surplus = file.width - len(schema.names)  # one column too many is the label
    if feature is None or feature not in schema.ignored or surplus not in (0, 1):
        return None
    label = settings.get("label_column", "")
    return feature + (
        surplus and feature >= int(label if label.isdecimal() else schema.label_index or 0)
    )


def _values(file: FileTable, position: int, is_exposure: bool) -> HostArray:
    what = f"{file.describe(position)} is the {'exposure' if is_exposure else 'offset'}"
    pieces = list(file.numbers(position))
    if any(is_text_type(piece.type) or pa.types.is_temporal(piece.type) for piece in pieces):
        raise InputError(f"{what}, so it must hold numbers.")
    values = np.concatenate([piece.cast(pa.float64(), safe=False).to_numpy() for piece in pieces])
    with np.errstate(all="ignore"):
        added: HostArray = np.log(values) if is_exposure else values
    if not (is_good := np.isfinite(added)).all():
        row = int(is_good.argmin())
        rule = "finite and above 0" if is_exposure else "finite"
        raise InputError(f"{what}, so it must be {rule}, but row {row + 1} has {values[row]}.")
    return added


def _lacking(path: Path, settings: Settings, name: str) -> InputError:
    kind = name.removesuffix("_column")
    return InputError(
        f"The model's {kind} is the column {settings[name].removeprefix(BY_NAME)!r}, which {path} "
        f"lacks. Name another as {name}={BY_NAME}COLUMN, or go without by an empty {name}=."
    )
