"""Gives an input's values the numbers that they had in training."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import starmap
from typing import Any

import numpy as np

from gpu_gbm.backend.records import Array, HostArray
from gpu_gbm.data.by_column import Columns, code_type
from gpu_gbm.data.inputs import (
    Matrix,
    array_module,
    as_matrix,
    as_numbers,
    dense,
    is_series,
    on_host,
)
from gpu_gbm.errors import InputError
from gpu_gbm.model.coding import NUMBERS, Coding, Codings, Kind, as_number
from gpu_gbm.model.schema import Schema

LABELS_TO_JUDGE = 1000  # enough to tell whether text is mostly numbers


def for_model(data: Any, schema: Schema) -> Matrix:
    """What a user asks predictions for, as an array or a sparse matrix that `schema` can locate."""
    if type(data) is not np.ndarray or data.ndim != 2 or data.dtype == object:
        data = _from_rows(data, schema)
    matrix = as_matrix(data, schema)
    if matrix.codings is None and not schema.codings:
        return matrix
    positions = schema.locate(matrix.names, matrix.values.shape[1])
    matrix = recoded(matrix, codings_for(matrix, schema), positions)
    return Matrix(dense(matrix), matrix.names, matrix.device_index)


def is_named_row(data: Any) -> bool:
    """Whether it is a dict, or a pandas Series with names for an index."""
    if isinstance(data, dict):
        return not hasattr(data, "tocsr")  # SciPy's DOK is a dict
    return is_series(data) and isinstance(next(iter(getattr(data, "keys", tuple)()), None), str)


def codings_for(matrix: Matrix, schema: Schema) -> Codings:
    """The model's codings. LightGBM's file does not say whose its labels are, but a frame may."""
    if matrix.codings is None or not schema.loose_labels:
        return schema.codings
    positions = schema.locate(matrix.names, matrix.values.shape[1]).tolist()
    own = (matrix.codings.get(position, NUMBERS) for position in positions)
    return schema.codings_with([feature for feature, one in enumerate(own) if one.has_labels])


def training_codings(
    own: Codings, earlier: Codings | None, declared: HostArray, names: Sequence[str]
) -> tuple[Codings, HostArray]:
    """The codings to train with, and which columns are categorical: these and the `declared`.

    A table has its `own`, but the categories of an `earlier` model must keep their codes.
    """
    if earlier is None:
        _check_text(own, declared, names)
        codings = own
    else:
        codings = {at: old.extended(own.get(at, NUMBERS), names[at]) for at, old in earlier.items()}
    categorical = declared.copy()
    categorical[[at for at, coding in codings.items() if coding.kind is Kind.CATEGORY]] = True
    return codings, categorical


def recoded(matrix: Matrix, codings: Codings, positions: HostArray) -> Matrix:
    """With the column at `positions[f]` in the coding of feature f. An array holds codes."""
    if matrix.codings is None:
        _check_codes(matrix.values, codings, positions)
        return matrix
    if not (codings or matrix.codings):
        return matrix
    values, changed = matrix.values, False
    with array_module(matrix.device_index):
        arrays = list(values.arrays if isinstance(values, Columns) else values.T)
    for feature, position in enumerate(positions.tolist()):
        own, wanted = matrix.codings.get(position, NUMBERS), codings.get(feature, NUMBERS)
        if own != wanted:
            name = matrix.names[position] if matrix.names else f"Column_{position}"
            arrays[position] = _recode(arrays[position], own, wanted, name, matrix.device_index)
            changed = True
    return replace(matrix, values=Columns(arrays), codings=None) if changed else matrix


def _check_text(codings: Codings, declared: HostArray, names: Sequence[str]) -> None:
    """Refuse to make categories of text that is mostly numbers, unless they were `declared`."""
    for column, coding in codings.items():
        if not coding.inferred or declared[column]:
            continue
        labels = coding.labels[:: 1 + len(coding.labels) // LABELS_TO_JUDGE]
        if 2 * sum(as_number(label) is not None for label in labels) > len(labels):
            word = next((label for label in coding.labels if as_number(label) is None), None)
            held = "numbers as text" if word is None else f"numbers, but also {word!r}"
            raise InputError(
                f"Column {names[column]!r} holds {held}. Convert it to numbers, or if they are "
                "categories, list it in categorical_feature."
            )


def _check_codes(values: Array, codings: Codings, positions: HostArray) -> None:
    """Catch the likely mistake, which is to pass `frame.to_numpy()`."""
    for feature, coding in codings.items():
        if coding.is_renumbered and isinstance(values, np.ndarray) and len(values):
            highest = np.fmax.reduce(values[:, positions[feature]])
            if highest >= len(coding.labels):
                raise InputError(
                    f"Column {positions[feature]} has {highest}, but an array must hold its "
                    f"categories as codes from 0 to {len(coding.labels) - 1}. To use their "
                    "labels, pass a data frame or a dict."
                )


def _recode(values: Array, own: Coding, wanted: Coding, name: str, gpu: int | None) -> Array:
    with array_module(gpu) as xp:
        present = values == values
        if not present.any():  # a column of nothing but nulls may have any type
            return values
        if own.has_labels and wanted.has_labels:
            distinct, places = own.labels, xp.where(present, values, -1).astype(np.int32)
        elif own.kind is Kind.NUMBER and wanted.has_labels:
            found, places = np.unique(on_host(values, gpu), return_inverse=True)
            distinct = _exact(found, name)
        else:
            example = f" such as {own.labels[0]!r}" if own.labels else ""
            raise wanted.changed(name, f"{own.kind}{example}")
        codes = [*(wanted.read(value, name) for value in distinct), np.nan]
        return xp.asarray(np.array(codes, code_type(len(wanted.labels))))[xp.asarray(places)]


def _exact(numbers: HostArray, name: str) -> Any:
    if numbers.dtype.kind == "f" and (abs(numbers) >= 2**53).any():
        raise InputError(
            f"Column {name!r} has floats or nulls, and numbers too large to match its categories "
            "exactly. Pass it as a categorical column."
        )
    return numbers.tolist()


def _from_rows(data: Any, schema: Schema) -> Any:
    """A table from one row, or from rows of Python values. Other input is returned as it is."""
    if is_named_row(data):
        return _read_rows([_in_order(dict(data.items()), schema)], schema)
    if is_series(data):
        return _read_rows([np.asarray(data, object).tolist()], schema)
    if isinstance(data, list | tuple) and data:
        if all(isinstance(row, Mapping) for row in data):
            return _read_rows([_in_order(row, schema) for row in data], schema)
        if isinstance(data[0], str) or not hasattr(data[0], "__len__"):
            data = [data]
        if isinstance(data[0], list | tuple) and schema.codings:
            return _read_rows(data, schema)
    elif getattr(data, "ndim", None) == 1 and hasattr(data, "__dlpack__"):
        data = (data if isinstance(data, np.ndarray) else as_numbers(data, "data")[0])[None]
    if isinstance(data, np.ndarray) and data.ndim == 2 and data.dtype.kind in "OU":
        return _read_rows(data.tolist(), schema) if schema.codings else data
    return data


def _in_order(row: Mapping[Any, Any], schema: Schema) -> list[Any]:
    try:
        return [row[name] for name in schema.names]
    except KeyError:
        if not schema.named:
            raise InputError(
                "The model was trained without column names, so pass the row as a list."
            ) from None
    values = list(row.values())
    return [values[position] for position in schema.locate(list(map(str, row)), len(row))]


def _read_rows(rows: Sequence[Sequence[Any]], schema: Schema) -> HostArray:
    codings = schema.codings or schema.codings_with(())
    readers = [codings.get(feature, NUMBERS) for feature in range(len(schema.names))]
    table = np.empty((len(rows), len(readers)))
    for number, row in enumerate(rows):
        schema.locate(None, len(row))
        table[number] = list(starmap(Coding.read, zip(readers, row, schema.names, strict=True)))
    return table
