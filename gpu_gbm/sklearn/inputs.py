"""Applies scikit-learn's conventions to X and y, and leaves them where and what they are."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
from sklearn.utils import check_array, column_or_1d

from gpu_gbm.backend.records import Array, HostArray
from gpu_gbm.data.inputs import matrix as inputs
from gpu_gbm.data.targets import label_numbers, refuse_ragged
from gpu_gbm.errors import InputError


def features(X: Any) -> Any:
    """X itself if a Dataset can read it; else scikit-learn's conversion of it, or its error."""
    if isinstance(X, np.ndarray):
        readable = X.ndim == 2 and X.size > 0 and X.dtype.kind in "biuf"
    else:
        readable = has_columns(X) or hasattr(X, "tocsr") or hasattr(X, "__dlpack__")
    return X if readable else check_array(X, ensure_all_finite=False, input_name="X")


def has_columns(X: Any) -> bool:
    """The type is asked first, because an Arrow table would make an object for each column."""
    return inputs.is_frame(X) or hasattr(X, "columns")


def targets(y: Any) -> Array:
    """y as a NumPy or CuPy vector of any type; or if it has several targets, as numbers."""
    if y is None:
        raise InputError("The estimator requires y to be passed, but the target y is None.")
    if _has_several_targets(y):
        return label_numbers(y)[0]
    y = inputs.unwrapped(y)
    if isinstance(y, np.ma.MaskedArray) and (mask := np.ma.getmaskarray(y)).any():
        raise InputError(f"The label of row {mask.argmax()} is masked. Leave the row out.")
    if isinstance(y, np.ndarray) or inputs.is_series(y) or not hasattr(y, "__dlpack__"):
        return column_or_1d(np.asarray(y), warn=True)
    values, _ = inputs.as_numbers(y, "label")
    if values.ndim == 0 or values.size != len(values):
        raise InputError(f"y should be a 1d array, but its shape is {values.shape}.")
    return values.reshape(-1)


def _has_several_targets(y: Any) -> bool:
    try:
        shape = y.shape if hasattr(y, "shape") else np.asarray(y).shape
    except ValueError:
        refuse_ragged(y)
        raise
    return len(shape) == 2 and bool(shape[1] > 1)


def on_host(values: Array) -> HostArray:
    """A NumPy or CuPy array of any type, as a NumPy array."""
    return np.asarray(inputs.on_host(values, _gpu_of(values)))


def host_score(metric: Callable[..., float], y: Any, predicted: Array, weight: Any) -> float:
    """One of scikit-learn's metrics, which cannot read a GPU's memory."""
    weight = None if weight is None else inputs.on_host(*inputs.as_numbers(weight, "weight"))
    return metric(on_host(targets(y)), on_host(predicted), sample_weight=weight)


def beside(*arrays: Array) -> AbstractContextManager[Any]:
    """The array module of the first GPU that holds one of `arrays`, made current; else NumPy."""
    return inputs.array_module(next((gpu for gpu in map(_gpu_of, arrays) if gpu is not None), None))


def _gpu_of(values: Array) -> int | None:
    return None if isinstance(values, np.ndarray) else inputs.as_numbers(values, "data")[1]
