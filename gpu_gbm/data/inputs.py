"""Reads what users pass as an array of numbers, without copying it."""

import os
import sys
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpu_gbm import devices
from gpu_gbm.backend import Backend
from gpu_gbm.backend.binning import real_type
from gpu_gbm.backend.records import Array, HostArray
from gpu_gbm.errors import InputError
from gpu_gbm.params import Params

_NUMERIC = "biuf"  # the kinds of NumPy type that hold real numbers
_DLPACK_ON_GPU = (2, 13)  # CUDA memory, and CUDA managed memory


@dataclass(slots=True)
class Matrix:
    """A user's table of numbers."""

    values: Array  # [row, column]; a NumPy or CuPy array of any real type and strides
    names: list[str] | None
    device_index: int | None  # the GPU that holds it


def as_matrix(data: Any) -> Matrix:
    """Accept NumPy, CuPy and DLPack arrays, lists of rows, and pandas frames of numbers."""
    if type(data) is np.ndarray and data.ndim == 2 and data.dtype.kind in _NUMERIC:
        return Matrix(data, None, None)
    if isinstance(data, str | os.PathLike):
        raise InputError(f"Data files are not supported yet. Load {data} and pass the array.")
    if hasattr(data, "tocsr"):
        raise InputError("Sparse matrices are not supported yet. Pass a dense array.")
    if not (isinstance(data, list | tuple) or hasattr(data, "__dlpack__") or _is_pandas(data)):
        raise InputError(
            "The data must be a NumPy, CuPy or DLPack array, a list of rows or a pandas frame, "
            f"not {type(data).__name__}."
        )
    values, device_index = as_numbers(data, "data")
    if values.ndim != 2:
        raise InputError(
            f"The data must have 2 dimensions, rows and columns, but its shape is {values.shape}."
        )
    # As in scikit-learn, a frame whose columns are merely numbered has no names.
    named = _is_pandas(data) and any(isinstance(name, str) for name in data.columns)
    return Matrix(values, [str(name) for name in data.columns] if named else None, device_index)


def as_numbers(data: Any, what: str) -> tuple[Array, int | None]:
    """`data` as a NumPy or CuPy array of a real type, and the GPU that holds it."""
    values: Array
    device_index = None
    if _is_pandas(data):
        values = _from_pandas(data, what)
    elif isinstance(data, np.ndarray) or not hasattr(data, "__dlpack__"):
        values = _from_host(data, what)
    elif (place := data.__dlpack_device__())[0] in _DLPACK_ON_GPU:
        device_index = int(place[1])
        with (gpu := holder(device_index)).active():
            values = gpu.to_device(data)
    else:
        values = np.from_dlpack(data)
    if values.dtype.kind not in _NUMERIC:
        held = "text" if values.dtype.kind in "SUT" else values.dtype
        raise InputError(f"The {what} must hold real numbers, not {held}.")
    return values, device_index


def holder(device_index: int) -> Backend:
    """The back end of the GPU that holds some input."""
    return devices.select(Params(device_type="cuda"), device_index).backend


def on_host(values: Array, device_index: int | None) -> HostArray:
    """What `as_numbers` returned, as a NumPy array."""
    if device_index is None:
        return np.asarray(values)
    with (gpu := holder(device_index)).active():
        return gpu.to_host(values)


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


def _is_pandas(data: Any) -> bool:
    pandas = sys.modules.get("pandas")  # nobody holds a frame without having imported pandas
    return pandas is not None and isinstance(data, pandas.DataFrame | pandas.Series)


def _from_pandas(data: Any, what: str) -> HostArray:
    if data.ndim == 1:
        plain = isinstance(data.dtype, np.dtype) or data.dtype.kind not in _NUMERIC
        return _from_host(data if plain else data.to_numpy(np.float64, na_value=np.nan), what)

    dtypes = set(data.dtypes)
    if any(dtype.kind not in _NUMERIC for dtype in dtypes):
        name, dtype = next(item for item in data.dtypes.items() if item[1].kind not in _NUMERIC)
        raise InputError(
            f"Column {name!r} of the {what} has type {dtype}, and only numeric columns are "
            "supported yet. Encode it as integers, and list it in categorical_feature."
        )
    if all(isinstance(dtype, np.dtype) for dtype in dtypes):
        return np.asarray(data.to_numpy(np.result_type(bool, *dtypes)))
    return np.asarray(data.to_numpy(np.float64, na_value=np.nan))  # nullable columns
