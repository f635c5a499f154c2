"""Decides which stored column holds each feature."""

import numpy as np

from gpu_gbm.backend.binned import FEATURE, NARROW_CODES, UNSTORED, Layout
from gpu_gbm.backend.records import HostArray


def plan_layout(bins: HostArray, missing_bin: HostArray, categorical: HostArray) -> Layout:
    """Give a column to every feature that has at least two bins.

    Columns go in order of size, so narrow ones come first and a tile holds columns of a kind.
    """
    stored = np.flatnonzero(bins > 1)
    stored = stored[np.argsort(bins[stored], kind="stable")]
    column_cells = np.concatenate([[0], np.cumsum(bins[stored])]).astype(np.int32)

    features = np.zeros(len(bins), FEATURE)
    features["bins"] = bins
    features["missing_bin"] = missing_bin
    features["categorical"] = categorical
    features["column"] = UNSTORED
    features["elided_bin"] = -1
    features["column"][stored] = np.arange(len(stored))
    features["first_cell"][stored] = column_cells[:-1]
    return Layout(features, column_cells, int(np.sum(bins[stored] <= NARROW_CODES)))
