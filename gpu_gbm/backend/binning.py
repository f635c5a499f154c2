"""The two passes that turn raw values into codes: survey a sample, then encode every row.

The kernels know nothing of parameters or of what a bin means. `gpu_gbm.data` decides what to ask
of the survey, and turns its answer into the intervals that encoding looks up.
"""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from gpu_gbm.backend.binned import BinnedData, Layout
from gpu_gbm.backend.records import Array, HostArray, record

ZERO = float(np.float32(1e-35))  # a value no larger than this in size counts as zero

REQUEST = record(
    "SurveyRequest",
    categorical=np.int32,  # if so, count its categories; otherwise find its edges
    budget=np.int32,  # the most edges it may have
    budget_with_nan=np.int32,  # the same, should its sample hold a NaN
)
SUMMARY = record(
    "SampleSummary",
    lowest=np.float64,  # of the values other than NaN; 0 if there are none
    highest=np.float64,
    nans=np.int32,
    edges=np.int32,
)
LEVEL = record("CategoryLevel", category=np.float64, feature=np.int32, count=np.int32)
LOOKUP = record(
    "ColumnLookup",
    first=np.int64,  # where its intervals start in the codebook
    intervals=np.int32,
    source=np.int32,  # the input column
    nan_code=np.uint32,
)


@dataclass(frozen=True)
class Survey:
    """What a sample holds. Only `levels` says anything about categorical features."""

    summaries: HostArray  # SUMMARY, one per feature
    edges: HostArray  # float64 [feature, edge]; each row starts with LightGBM's edges, up to +inf
    levels: HostArray  # LEVEL, in any order; values truncated toward zero, negative ones left out


@dataclass(frozen=True)
class Codebook:
    """For each stored column, a division of the number line into intervals that each have a code.

    A value lies in the first interval whose bound is not below it. The last bound is +inf.
    """

    lookups: HostArray  # LOOKUP, one per stored column
    bounds: HostArray  # of the input's `real_type`
    codes: HostArray  # uint32


class Binning(Protocol):
    """A `matrix` is [row, feature], of any real type and strides, on the host or on this device."""

    def survey(
        self, matrix: Array, rows: HostArray, requests: HostArray, min_data_in_bin: int
    ) -> Survey:
        """Sort each feature's values in `rows` (int64), and answer its REQUEST."""

    def encode(self, matrix: Array, codebook: Codebook, layout: Layout) -> BinnedData:
        """Look up the code of every value."""


def real_type(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The type that values are compared in: float32 if that holds them exactly, else float64."""
    return np.dtype(np.float32 if np.can_cast(dtype, np.float32) else np.float64)


def readable_type(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The type that kernels read: `dtype` itself, unless neither numba nor plain C++ has it."""
    return real_type(dtype) if dtype.kind == "f" else dtype.newbyteorder("=")


def most_edges(requests: HostArray, sampled: int) -> int:
    """The width of `Survey.edges`. Every bin but zero's holds a sampled value."""
    return min(int(requests["budget"].max()), sampled + 1)
