"""Gathers and sorts each feature's sample."""

import numpy as np

from gpu_gbm.backend.binning import readable_type
from gpu_gbm.backend.records import HostArray

from .jit import kernel

BATCH = 64  # rows gathered together: their cache lines stay put while the features go by


@kernel
def _gather(matrix: HostArray, rows: HostArray, sample: HostArray) -> None:
    for begin in range(0, len(rows), BATCH):
        batch = rows[begin : begin + BATCH]
        for feature in range(len(sample)):
            source, target = matrix[:, feature], sample[feature, begin:]
            for index in range(len(batch)):
                target[index] = source[np.uint64(batch[index])]


def sort_sample(matrix: HostArray, rows: HostArray, sample: HostArray) -> None:
    """Fill `sample[feature, :]` with the feature's values in `rows`, ascending, NaN last."""
    if matrix.dtype == readable_type(matrix.dtype):
        _gather(matrix, rows, sample)
    else:
        sample[:] = matrix[rows].T
    sample.sort()  # NumPy's sort is vectorised and releases the GIL
