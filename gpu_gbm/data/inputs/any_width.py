"""`predict_disable_shape_check`: surplus columns are left out, and lacking ones are zero.

The input is read by a schema that has just its columns, and then takes the model's width.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gpu_gbm.backend.binning.bundling import starts_of
from gpu_gbm.backend.records import Array, HostArray
from gpu_gbm.backend.sparse import SparseMatrix
from gpu_gbm.data.inputs.align import for_model, has_named_rows, is_named_row
from gpu_gbm.data.inputs.matrix import Matrix, array_module, dense, is_frame
from gpu_gbm.data.inputs.sparse import as_csr
from gpu_gbm.model.column_encoding import IGNORED
from gpu_gbm.model.schema import ABSENT, DefaultNames, Schema, plain_name


def for_model_of_any_width(data: Any, schema: Schema) -> Matrix:
    """`for_model`, for an input that may lack features or have more."""
    names, width = _columns_of(data)
    own, features = fitted(schema, names, width)
    matrix = for_model(data, own)
    if own is schema:
        return matrix
    values = dense(matrix)
    positions = own.locate(matrix.names, values.shape[1])[: len(features)]
    read = positions != ABSENT
    with array_module(matrix.device_index) as xp:
        values = _placed(xp, values, positions[read], features[read], len(schema.names))
    return Matrix(values, None, matrix.device_index)


def fitted(schema: Schema, names: Sequence[str] | None, width: int) -> tuple[Schema, HostArray]:
    """The schema of an input with those columns, and the model's numbers of its first features.

    Names of which the model knows none are more likely a mistake, which `schema` then reports.
    """
    count = len(schema.names)
    by_name = names is not None and schema.named
    if by_name:
        given = {spelling for name in names or () for spelling in (name, plain_name(name))}
        spellings = zip(schema.names, schema.column_names or schema.names, strict=True)
        features = [at for at, own in enumerate(spellings) if not given.isdisjoint(own)]
        is_as_trained = len(features) in (0, count)
    else:
        features = list(range(min(width, count)))
        is_as_trained = width in (count, count - len(schema.ignored))
    if is_as_trained:
        return schema, np.arange(count)

    def picked(items: Sequence[str]) -> tuple[str, ...]:
        return tuple(items[feature] for feature in features) if items else ()

    known = schema.encodings
    encodings = {at: known[feature] for at, feature in enumerate(features) if feature in known}
    own = replace(schema, ranges=picked(list(schema.ranges)), encodings=encodings)
    if by_name:
        own = replace(own, names=picked(schema.names), column_names=picked(schema.column_names))
    else:
        encodings |= dict.fromkeys(range(count, width), IGNORED)
        own = replace(own, names=DefaultNames(width), named=False, column_names=())
    return own, np.array(features, np.int64)


def _columns_of(data: Any) -> tuple[Sequence[str] | None, int]:
    """Their names, if they have any, and their number."""
    if isinstance(data, Matrix):
        return data.names, data.values.shape[1]
    if is_frame(data):
        from gpu_gbm.data.inputs import frames

        columns = frames.opened(data)[1]
        return None if columns == list(range(len(columns))) else [*map(str, columns)], len(columns)
    if has_named_rows(data):
        row: Mapping[Any, Any] = data if is_named_row(data) else data[0]
        return [str(name) for name, _ in row.items()], len(row)
    if isinstance(data, list | tuple) and data and isinstance(data[0], list | tuple):
        return None, len(data[0])
    return None, (getattr(data, "shape", None) or np.shape(data) or (0,))[-1]


def _placed(xp: Any, values: Any, columns: HostArray, features: HostArray, width: int) -> Array:
    """Zeros, but for the `columns` of `values`, which become the ascending `features`."""
    if not isinstance(values, SparseMatrix):
        placed = xp.zeros((len(values), width), values.dtype)
        placed[:, xp.asarray(features)] = values[:, xp.asarray(columns)]
        return placed
    values = as_csr(xp, values)
    feature_of = np.full(values.shape[1], ABSENT, np.int32)
    feature_of[columns] = features
    indices = xp.asarray(feature_of)[values.indices]
    kept = indices != ABSENT
    starts = starts_of(xp, kept.astype(np.int64))[values.starts]
    return SparseMatrix((len(values), width), True, starts, indices[kept], values.values[kept])
