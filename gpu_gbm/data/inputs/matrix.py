"""Reads what users pass as an array of numbers, without copying it."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpu_gbm import devices
from gpu_gbm.backend import Backend
from gpu_gbm.backend.binning import real_type
from gpu_gbm.backend.records import Array, HostArray
from gpu_gbm.backend.sparse import SparseMatrix, moved
from gpu_gbm.data.column_names import index_columns
from gpu_gbm.data.inputs.columnar import Columns
from gpu_gbm.data.inputs.sparse import Unread, read_sparse, sparse_rows
from gpu_gbm.errors import InputError
from gpu_gbm.limits import check_shape
from gpu_gbm.model.column_encoding import ColumnEncodings, Kind
from gpu_gbm.model.schema import Schema
from gpu_gbm.params import Params

_NUMERIC = "biuf"  # the kinds of NumPy type that hold real numbers
_DLPACK_ON_GPU = (2, 13)  # CUDA memory, and CUDA managed memory


@dataclass(slots=True)
class Matrix:
    """A user's table of numbers."""

    values: Array  # [row, column]: NumPy or CuPy of any real type; SparseMatrix, Columns, Stream
    names: list[str] | None
    device_index: int | None  # the GPU that holds it
    encodings: ColumnEncodings | None = None  # of a frame; an array's numbers are used as they are


def is_frame(data: Any) -> bool:
    return hasattr(type(data), "columns")


def is_series(data: Any) -> bool:
    return hasattr(type(data), "to_numpy") and not is_frame(data)


def unwrapped(data: Any) -> Any:
    """A Series of numbers as an array. Anything else is returned as it is."""
    if not is_series(data):
        return data
    from gpu_gbm.data.inputs.frames import series_values

    return series_values(data)


def as_matrix(data: Any, schema: Schema | None = None) -> Matrix:
    """Accept arrays, sparse matrices, lists of rows and frames, of which `schema` picks columns."""
    if type(data) is np.ndarray and data.ndim == 2 and data.dtype.kind in _NUMERIC:
        check_shape(data.shape)
        return Matrix(data, None, None)
    if isinstance(data, Matrix):
        return data
    if hasattr(data, "tocsr"):
        return _from_sparse(data)
    if is_frame(data):
        return _from_frame(data, schema)
    if not (isinstance(data, list | tuple) or hasattr(data, "__dlpack__") or is_series(data)):
        raise InputError(
            "The data must be a NumPy, CuPy or DLPack array, a sparse matrix, a list of rows or a "
            f"data frame, not {type(data).__name__}. For batches of those, use gpu_gbm.Batches."
        )
    values, device_index = as_numbers(data, "data")
    check_shape(values.shape)
    return Matrix(values, None, device_index)


def as_raw_matrix(data: Any) -> Matrix:
    """`as_matrix` for a Dataset to keep, whose values may be `Unread`."""
    if not (unread := Unread.of(data)):
        return as_matrix(data)
    check_shape(data.shape)
    _check_type(data.dtype, "data")
    return Matrix(unread, None, None)


def dense(matrix: Matrix) -> Array:
    """The values, with a frame's columns copied into one array."""
    if not isinstance(matrix.values, Columns):
        return matrix.values
    with array_module(matrix.device_index) as xp:
        return matrix.values.stacked(xp)


def as_numbers(data: Any, what: str) -> tuple[Array, int | None]:
    """`data` as a NumPy or CuPy array of a real type, and the GPU that holds it."""
    values: Array
    device_index = None
    if is_frame(data):
        matrix = _plain(_from_frame(data, None), f"The {what}")
        return dense(matrix), matrix.device_index
    data = unwrapped(data)
    if isinstance(data, np.ndarray) or is_series(data) or not hasattr(data, "__dlpack__"):
        values = _from_host(data, what)
    elif (place := data.__dlpack_device__())[0] in _DLPACK_ON_GPU:
        device_index = int(place[1])
        with (gpu := holder(device_index)).active():
            values = gpu.to_device(data)
    else:
        values = np.from_dlpack(data)
    _check_type(values.dtype, what)
    return values, device_index


def holder(device_index: int) -> Backend:
    """The back end of the GPU that holds some input."""
    return devices.select(Params(device_type="cuda"), device_index).backend


@contextmanager
def array_module(device_index: int | None) -> Iterator[Any]:
    """NumPy for input on the host; otherwise CuPy, with the input's GPU made current."""
    if device_index is None:
        yield np
    else:
        with (gpu := holder(device_index)).active():
            yield gpu.xp


def on_host(values: Array, device_index: int | None) -> Array:
    """What `as_numbers` or `as_matrix` returned, in NumPy arrays."""
    if isinstance(values, Columns):
        return values.moved(lambda column: on_host(column, device_index))
    if device_index is None:
        return moved(values, np.asarray)
    with (gpu := holder(device_index)).active():
        return moved(values, gpu.to_host)


def take_rows(values: Array, device_index: int | None, rows: HostArray) -> Array:
    """A copy of the ascending `rows` of an array or a SparseMatrix, where the original is."""
    with array_module(device_index) as xp:
        if isinstance(values, SparseMatrix):
            return sparse_rows(xp, values, xp.asarray(rows))
        return values[xp.asarray(rows)]


def _check_type(dtype: np.dtype[Any], what: str) -> None:
    if dtype.kind not in _NUMERIC:
        held = "text" if dtype.kind in "SUT" else dtype
        raise InputError(f"The {what} must hold real numbers, not {held}.")


def _plain(matrix: Matrix, what: str) -> Matrix:
    for column, encoding in (matrix.encodings or {}).items():
        name = matrix.names[column] if matrix.names else column
        raise InputError(f"{what} must hold numbers, but column {name!r} has {encoding.kind}.")
    return matrix


def _from_sparse(data: Any) -> Matrix:
    check_shape(data.shape)
    _check_type(data.dtype, "data")
    stored = getattr(data, "data", None)  # SciPy's DOK has none
    device_index = as_numbers(stored, "data")[1] if hasattr(stored, "get") else None
    with array_module(device_index) as xp:
        return Matrix(read_sparse(xp, data), None, device_index)


def _from_host(data: Any, what: str) -> HostArray:
    try:
        values = np.asarray(data)
        if values.dtype == object:  # numbers of mixed types, or None for a missing one
            values = values.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"The {what} cannot be read as an array of numbers: {error}") from error
    if np.ma.is_masked(data) and values.dtype.kind in _NUMERIC:
        return np.where(data.mask, real_type(values.dtype).type(np.nan), values)
    return values


def _from_frame(data: Any, schema: Schema | None) -> Matrix:
    from gpu_gbm.data.inputs import direct, frames

    if _is_one_array(data):
        return Matrix(data.to_numpy(), _names(data.columns.tolist(), schema), None, {})
    frame, given = frames.opened(data)
    positions, names = _needed_columns(frame, given, schema)
    # Matching a column with labels needs its own type, which one array would lose.
    if schema and not schema.encodings and (values := direct.as_array(frame)) is not None:
        return Matrix(values[:, positions], names, None, {})
    columns = frames.read_columns(frame, positions, given)
    elsewhere = (own.values for own in columns if not isinstance(own.values, np.ndarray))
    gpus = (as_numbers(values, "data")[1] for values in elsewhere)
    device_index = next((gpu for gpu in gpus if gpu is not None), None)
    with array_module(device_index) as xp:
        arrays = [
            xp.asarray(values) if table is None else xp.asarray(table)[xp.asarray(values)]
            for values, _, table in columns
        ]
    encodings = {
        at: own.encoding for at, own in enumerate(columns) if own.encoding.kind is not Kind.NUMBER
    }
    return Matrix(Columns(arrays), names, device_index, encodings)


def _needed_columns(
    frame: Any, given: list[Any], schema: Schema | None
) -> tuple[list[int], list[str] | None]:
    """Their positions and names. Other columns are not read, whatever they hold."""
    names = _names(given, schema)
    if schema and schema.named and names:
        positions, names = schema.locate(names, len(names)).tolist(), list(schema.names)
        for feature in sorted(schema.ignored, reverse=True):
            del positions[feature], names[feature]
        return positions, names
    index = index_columns(getattr(frame, "schema", None), given)
    positions = [at for at, name in enumerate(given) if name not in index]
    return positions, names and [names[at] for at in positions]


def _is_one_array(frame: Any) -> bool:
    """Whether it is a pandas frame of one type of number, which is likely to be just that."""
    pandas = sys.modules.get("pandas")  # nobody holds a frame without having imported pandas
    dtypes = frame.dtypes.tolist() if pandas and isinstance(frame, pandas.DataFrame) else []
    if not (dtypes and isinstance(dtypes[0], np.dtype) and dtypes[0].kind in _NUMERIC):
        return False
    return all(isinstance(own, np.dtype) and own == dtypes[0] for own in dtypes)


def _names(columns: list[Any], schema: Schema | None) -> list[str] | None:
    """Columns that merely count from 0 have no names, unless the model knows them by those."""
    names = list(map(str, columns))
    if columns != list(range(len(columns))):
        return names
    return names if schema and schema.named and set(schema.names) <= set(names) else None
