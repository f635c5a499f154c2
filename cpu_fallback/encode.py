"""Looks up each value's code."""

import numpy as np

from gpu_gbm.backend.records import HostArray

from .jit import helper, kernel

BATCH = 128  # rows looked up together: their cache lines stay put while the columns go by


@helper
def locate(bounds: HostArray, values: HostArray, found: HostArray) -> None:
    """Find each value's interval. All the binary searches advance together, without a branch."""
    for row in range(len(values)):
        found[row] = 0
    left = np.uint32(len(bounds))
    while left > 1:
        half = np.uint32(left // 2)
        ahead = bounds[half - 1 :]
        for row in range(len(values)):
            found[row] += half * np.uint32(ahead[found[row]] < values[row])
        left = np.uint32(left - half)


@kernel
def encode_rows(
    matrix: HostArray,
    lookups: HostArray,
    bounds: HostArray,
    codes: HostArray,
    out: HostArray,
    values: HostArray,
    found: HostArray,
) -> None:
    """Fill `out[row, column]`. `values` (like `bounds`) and `found` (uint32) hold one batch."""
    for begin in range(0, len(matrix), BATCH):
        rows = min(BATCH, len(matrix) - begin)
        for column in range(len(lookups)):
            lookup = lookups[column]
            source = matrix[begin:, lookup.source]
            for row in range(rows):
                values[row] = source[row]
            locate(bounds[lookup.first : lookup.first + lookup.intervals], values[:rows], found)
            own_codes, target = codes[lookup.first :], out[begin:, column]
            for row in range(rows):
                code = own_codes[found[row]]
                target[row] = code if values[row] == values[row] else lookup.nan_code
