"""Reads the commonest columns straight from pandas, Polars and Arrow.

Wrapping a column in narwhals takes longer than predicting a row, and a frame may have hundreds.
What is not read here is left to `frames`, which would give the same for these columns too.
"""

import sys
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from narwhals.dependencies import is_pandas_dataframe, is_polars_dataframe, is_pyarrow_table

from gpu_gbm.backend.binning import real_type
from gpu_gbm.backend.records import HostArray
from gpu_gbm.data.inputs.distinct import Column, factorize, from_distinct
from gpu_gbm.model.column_encoding import Kind

FEW_ROWS = 2048  # with no more, the cost of a call to the library outweighs that of the rows

# As Polars and Arrow call them. UInt64 is left out, because no type holds both it and Int64.
_NUMBERS = "Float32", "Float64", "Int8", "Int16", "Int32", "Int64", "UInt8", "UInt16", "UInt32"
_ARROW_TEXT = "string", "large_string", "string_view"


def column_names(frame: Any) -> list[Any] | None:
    """None for a frame of another library."""
    if is_pandas_dataframe(frame):
        return list(frame.columns.tolist())
    if is_polars_dataframe(frame):
        return list(frame.columns)
    return list(frame.schema.names) if is_pyarrow_table(frame) else None


def as_array(frame: Any) -> HostArray | None:
    """A few rows of nothing but numbers, which the library converts in one call; else None."""
    if not 0 < len(frame) <= FEW_ROWS:
        return None
    if is_polars_dataframe(frame):
        types = set(map(type, frame.dtypes)) - {sys.modules["polars"].Boolean}
        if types and types <= _polars_numbers():  # beside numbers, booleans become numbers too
            values: HostArray = frame.to_numpy()
            return values.astype(real_type(values.dtype), copy=False)
    elif is_pyarrow_table(frame):
        types, batches = {own.id for own in frame.schema.types}, frame.to_batches()
        if types and types <= _arrow_numbers() and len(batches) == 1:
            return np.asarray(batches[0].to_tensor(null_to_nan=True, row_major=False).to_numpy())
    return None


def read_columns(frame: Any, positions: Sequence[int], names: Sequence[Any]) -> list[Column | None]:
    """The columns at `positions`, with None for those that cannot be read here."""
    if len(frame) and is_pandas_dataframe(frame):
        arrays = _pandas_arrays(frame)
        return [_from_pandas(arrays[at], names[at]) for at in positions]
    if len(frame) and is_polars_dataframe(frame):
        columns = frame.get_columns()
        return [_from_polars(columns[at], names[at]) for at in positions]
    if len(frame) and is_pyarrow_table(frame):
        columns = frame.columns
        return [_from_arrow(columns[at], names[at]) for at in positions]
    return [None] * len(positions)


def _pandas_arrays(frame: Any) -> list[Any]:
    """pandas' private way makes no Series, and so is twenty times as fast as the public one."""
    if hasattr(frame, "_iter_column_arrays"):
        return list(frame._iter_column_arrays())
    return [series.values for _, series in frame.items()]


def _from_pandas(array: Any, name: object) -> Column | None:
    if isinstance(array, np.ndarray):
        return Column(array) if array.dtype.kind in "biuf" else None
    pd = sys.modules["pandas"]
    if isinstance(array, pd.Categorical):
        kind = Kind.ORDERED if array.ordered else Kind.CATEGORY
        return from_distinct(name, array.codes, array.categories.tolist(), kind, keeps_codes=True)
    if isinstance(array, pd.arrays.IntegerArray | pd.arrays.FloatingArray | pd.arrays.BooleanArray):
        own = array.dtype.numpy_dtype
        if array.isna().any():
            return Column(array.to_numpy(real_type(own), na_value=np.nan))
        return Column(array.to_numpy(own))
    if isinstance(array.dtype, pd.StringDtype):
        places, distinct = array.factorize()
        return from_distinct(name, places, distinct.tolist())
    return None


def _from_polars(series: Any, name: object) -> Column | None:
    pl = sys.modules["polars"]
    own = type(series.dtype)
    if own in _polars_numbers() or (own is pl.Boolean and not series.has_nulls()):
        return Column(series.to_numpy())
    if (own is pl.String or own is pl.Categorical) and len(series) <= FEW_ROWS:
        declared = None if own is pl.String else Kind.CATEGORY
        return from_distinct(name, *factorize(series.to_list()), declared)
    return None


def _from_arrow(column: Any, name: object) -> Column | None:
    pa = sys.modules["pyarrow"]
    own = column.type
    if own.id in _arrow_numbers() or (pa.types.is_boolean(own) and not column.null_count):
        return Column(column.to_numpy())
    declared = Kind.CATEGORY if pa.types.is_dictionary(own) and not own.ordered else None
    if str(own.value_type if declared else own) in _ARROW_TEXT and len(column) <= FEW_ROWS:
        return from_distinct(name, *factorize(column.to_pylist()), declared)
    return None


@cache
def _polars_numbers() -> set[Any]:
    return {getattr(sys.modules["polars"], name) for name in _NUMBERS}


@cache
def _arrow_numbers() -> set[Any]:
    """The types' ids, which are much quicker to compare."""
    return {getattr(sys.modules["pyarrow"], name.lower())().id for name in _NUMBERS}
