"""Turns bins into stored columns: their layout, and the intervals that map values to codes.

Every rule by which prediction reads a raw value becomes the position of a bound here, so the
kernels do one search for any kind of feature, and in the input's own precision.
"""

from typing import Any

import numpy as np

from gpu_gbm.backend.binned import BinnedData, Layout
from gpu_gbm.backend.binning import LOOKUP, ZERO, Binning, Codebook, real_type
from gpu_gbm.backend.records import Array, HostArray
from gpu_gbm.data.layout import plan_layout
from gpu_gbm.data.table import Bins
from gpu_gbm.model.forest import MISSING_NAN, MISSING_ZERO


def encode(binning: Binning, matrix: Array, bins: Bins, sources: HostArray) -> BinnedData:
    """Bin every row. `sources` has the column of `matrix` that holds each feature."""
    sizes = np.diff(bins.starts)
    nan_bin = (bins.missing_type == MISSING_NAN) & ~bins.categorical
    zero_bin = np.add.reduceat(bins.values < 0, bins.starts[:-1], dtype=np.int64)
    nan_code = np.select([bins.categorical, nan_bin], [0, sizes], zero_bin)
    missing_bin = np.where(nan_bin | (bins.missing_type == MISSING_ZERO), nan_code, -1)
    layout = plan_layout(sizes + nan_bin, missing_bin, bins.categorical)
    codebook = _codebook(bins, layout, sources, nan_code, real_type(matrix.dtype))
    return binning.encode(matrix, codebook, layout)


def _codebook(
    bins: Bins, layout: Layout, sources: HostArray, nan_code: HostArray, real: np.dtype[Any]
) -> Codebook:
    first, intervals = bins.starts[:-1], np.diff(bins.starts)
    codes = (np.arange(len(bins.values)) - np.repeat(first, intervals)).astype(np.uint32)
    bounds = np.where(bins.values == -ZERO, _below(-ZERO), bins.values)  # -ZERO is a zero too

    # Categories need intervals of another shape, which follow those of the numerical features.
    if bins.categorical.any():
        chosen = np.repeat(bins.categorical, intervals)
        owners = np.repeat(np.flatnonzero(bins.categorical), intervals[bins.categorical])
        owners, more_bounds, more_codes = _category_intervals(owners, bounds[chosen], codes[chosen])
        counts = np.bincount(owners, minlength=len(first))
        first = np.where(bins.categorical, len(bounds) + np.cumsum(counts) - counts, first)
        intervals = np.where(bins.categorical, counts, intervals)
        bounds, codes = np.concatenate([bounds, more_bounds]), np.concatenate([codes, more_codes])

    stored = np.argsort(layout.features["column"])[len(first) - layout.columns :]
    lookups = np.zeros(layout.columns, LOOKUP)
    lookups["first"], lookups["intervals"] = first[stored], intervals[stored]
    lookups["source"], lookups["nan_code"] = sources[stored], nan_code[stored]
    return Codebook(lookups, _round_down(bounds, real), codes)


def _category_intervals(
    owners: HostArray, categories: HostArray, codes: HostArray
) -> tuple[HostArray, HostArray, HostArray]:
    """Each category takes the values that truncate to it, and bin 0 takes the gaps between."""
    categories = np.where(codes == 0, np.inf, categories)  # bin 0 also takes what lies beyond
    order = np.lexsort((categories, owners))
    categories, codes = categories[order], codes[order]
    gap_end = np.where(categories == 0, -1, _below(categories))
    own_end = np.maximum(categories, _below(categories + 1))  # 2**53 + 1 rounds to 2**53

    bounds = np.column_stack([gap_end, own_end]).ravel()
    codes = np.column_stack([np.zeros_like(codes), codes]).ravel()
    occupied = np.concatenate([[True], bounds[1:] != bounds[:-1]])
    return np.repeat(owners, 2)[occupied], bounds[occupied], codes[occupied]


def _below(values: HostArray | float) -> Any:
    return np.nextafter(values, -np.inf)


def _round_down(bounds: HostArray, real: np.dtype[Any]) -> HostArray:
    """A float32 is at most a bound exactly when it is at most that bound rounded down."""
    if bounds.dtype == real:
        return bounds
    with np.errstate(over="ignore"):
        nearest = bounds.astype(real)
        return np.where(nearest > bounds, _below(nearest), nearest)
