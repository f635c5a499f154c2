"""Describes raw values on the device to the kernels that include matrix.cuh."""

import numpy as np

from gpu_gbm.backend.binning import real_type
from gpu_gbm.backend.records import Array, HostArray, record

from .runtime import Gpu
from .source import c_type, pointer

RAW_MATRIX = record(
    "RawMatrix",
    data=pointer("const char"),
    rows=np.int64,
    row_stride=np.int64,  # in bytes
    column_stride=np.int64,
)


def describe(matrix: Array) -> HostArray:
    """The RawMatrix of a device array, which the caller keeps alive."""
    return np.array([(Gpu.address(matrix), len(matrix), *matrix.strides)], RAW_MATRIX)


def type_macros(matrix: Array) -> dict[str, str]:
    return {"VALUE": c_type(matrix.dtype), "REAL": c_type(real_type(matrix.dtype))}
