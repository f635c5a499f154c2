"""Reads the columns of pandas, Polars, Arrow and cuDF frames. Imported only when one comes."""

from collections.abc import Sequence
from typing import Any

import narwhals as nw
import numpy as np
from narwhals.exceptions import DuplicateError

from gpu_gbm.backend.records import Array, HostArray
from gpu_gbm.data.inputs import direct
from gpu_gbm.data.inputs.distinct import Column, factorize, from_distinct, unsupported
from gpu_gbm.errors import InputError
from gpu_gbm.model.column_encoding import ColumnEncoding, Kind, seconds

_ONE_BY_ONE = (nw.String, nw.Categorical, nw.Enum, nw.Object, nw.Binary, nw.Time)


def opened(data: Any) -> tuple[Any, list[Any]]:
    """As a frame of a library that narwhals knows, and its columns' names."""
    names = direct.column_names(data)
    if names is not None and len(set(names)) == len(names):
        return data, names
    try:
        frame = nw.from_native(data, pass_through=True)
        if frame is data and hasattr(data, "__arrow_c_stream__"):
            frame = nw.from_arrow(data, backend="pyarrow")
    except DuplicateError as error:
        raise InputError(f"The data has more than one column of the same name. {error}") from error
    if not isinstance(frame, nw.DataFrame):
        raise InputError(
            f"The data is a {type(data).__name__}. Collect it into a pandas, Polars, Arrow or "
            "cuDF frame."
        )
    return frame.to_native(), frame.columns


def read_columns(frame: Any, positions: Sequence[int], names: Sequence[Any]) -> list[Column]:
    """Of a `frame` and its `names` as they were `opened`."""
    columns = direct.read_columns(frame, positions, names)
    wrapped: Any = None if all(columns) else nw.from_native(frame)
    return [
        column or read(wrapped.get_column(names[at]))
        for at, column in zip(positions, columns, strict=True)
    ]


def rows_of(data: Any, rows: HostArray) -> Any:
    """A frame of the same library."""
    return nw.from_native(data)[rows].to_native()


def series_values(data: Any) -> Any:
    series = nw.from_native(data, series_only=True, pass_through=True)
    if series is data or not _is_number(series.dtype):
        return data
    return read(series).values


def read(series: Any) -> Column:
    dtype = series.dtype
    native = series.to_native()
    own_type = native.type if series.implementation.is_pyarrow() else native.dtype
    if series.implementation.is_cudf():  # numbers and text stay on the GPU
        if _is_number(dtype) and dtype != nw.Decimal:
            return Column(
                native.astype(float).to_cupy(na_value=np.nan)
                if native.hasnans
                else native.to_cupy()
            )
        if dtype in (nw.Categorical, nw.Enum):  # its codes are its dtype's, as in pandas
            return read(nw.from_native(native.to_pandas(), series_only=True))
        series = series if dtype == nw.String else _in_arrow(series)
    elif hasattr(own_type, "pyarrow_dtype"):
        series = _in_arrow(series)
    elif hasattr(own_type, "fill_value") and hasattr(native, "sparse"):
        return read(nw.from_native(native.sparse.to_dense(), series_only=True))

    if _is_number(dtype):
        return Column(_numbers(series))
    if str(own_type).startswith("date64"):  # Arrow's other date, which narwhals does not know
        dtype = nw.Date
    if dtype in (nw.Date, nw.Datetime, nw.Duration):
        return _times(series.cast(nw.Datetime("ms")) if dtype == nw.Date else series)
    if dtype in _ONE_BY_ONE:
        return _by_distinct_value(series)
    if series.null_count() == len(series):  # Arrow and Polars have a type for that
        return Column(np.full(len(series), np.nan, np.float32))
    raise unsupported(series.name, f"has type {own_type}")


def _in_arrow(series: Any) -> Any:
    import pyarrow as pa

    return nw.from_native(pa.table([series.to_arrow()], [str(series.name)]))[:, 0]


def _is_number(dtype: Any) -> bool:
    return bool(dtype.is_numeric() or dtype == nw.Boolean)


def _numbers(series: Any) -> HostArray:
    """Not a copy, if the column is in one piece and has no nulls."""
    if series.dtype == nw.Decimal:  # by way of text, because direct casts round differently
        series = series.cast(nw.String).cast(nw.Float64)
    elif series.dtype == nw.Boolean and series.null_count():
        series = series.cast(nw.Float32)
    elif series.dtype in (nw.Int128, nw.UInt128):
        series = series.cast(nw.Float64)
    return np.asarray(series.to_numpy())


def _times(series: Any) -> Column:
    kind = Kind.DURATION if series.dtype == nw.Duration else Kind.DATE
    if getattr(series.dtype, "time_zone", None):
        kind = Kind.INSTANT
        series = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    return Column(seconds(series.to_numpy()), ColumnEncoding(kind))


def _by_distinct_value(series: Any) -> Column:
    try:
        places, distinct = _factorize(series)
    except TypeError as error:
        raise unsupported(series.name, f"cannot be read ({error})") from error
    if series.dtype not in (nw.Categorical, nw.Enum):
        return from_distinct(series.name, places, distinct)
    is_ordered = nw.is_ordered_categorical(series)
    # Other dictionaries list what the process happened to meet, in that order.
    keeps_codes = is_ordered or series.implementation.is_pandas_like()
    kind = Kind.ORDERED if is_ordered else Kind.CATEGORY
    return from_distinct(series.name, places, distinct, kind, keeps_codes)


def _factorize(series: Any) -> tuple[Array, list[Any]]:
    """Each row's place in a list of values, and that list. narwhals has no such operation."""
    native = series.to_native()
    library = series.implementation
    if not len(series):
        return np.empty(0, int), []
    if library.is_cudf():
        places, distinct = native.factorize()
        return places, distinct.to_arrow().to_pylist()
    if library.is_polars():
        if series.dtype not in (nw.String, nw.Categorical, nw.Enum):
            return factorize(series.to_list())
        if series.dtype != nw.Enum:
            series = series.cast(nw.Enum(series.unique().drop_nulls().to_list()))
        places = series.to_native().to_physical().cast(int).fill_null(-1)
        return places.to_numpy(), list(series.dtype.categories)
    if library.is_pyarrow():
        encoded = native.dictionary_encode().combine_chunks()
        return encoded.indices.cast("int32").fill_null(
            -1
        ).to_numpy(), encoded.dictionary.to_pylist()
    if series.dtype in (nw.Categorical, nw.Enum):
        return native.cat.codes.to_numpy(), native.cat.categories.tolist()
    places, distinct = native.factorize()
    return places, distinct.tolist()
