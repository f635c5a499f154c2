"""One feature's histogram by bin."""

from typing import Any, NamedTuple

import numpy as np

from gpu_gbm.backend.records import HostArray

from ..jit import helper
from .gain import Sums, minus


class Bins(NamedTuple):
    cells: HostArray  # int64: g, h and n of each cell, from the feature's first
    elided_bin: int  # past the last bin if there is none
    elided: Sums


@helper
def cell_at(cells: HostArray, index: int) -> Sums:
    return (
        cells[np.uint64(3 * index)],
        cells[np.uint64(3 * index + 1)],
        cells[np.uint64(3 * index + 2)],
    )


@helper
def bins_of(cells: HostArray, feature: Any, total: Sums) -> Bins:
    """The elided bin holds what the others leave of `total`."""
    if feature.elided_bin < 0:
        return Bins(cells, feature.bins + 0, (0, 0, 0))
    for index in range(feature.bins - 1):
        total = minus(total, cell_at(cells, index))
    return Bins(cells, feature.elided_bin + 0, total)


@helper
def bin_at(bins: Bins, bin_: int) -> Sums:
    if bin_ == bins.elided_bin:
        return bins.elided
    return cell_at(bins.cells, bin_ - (bin_ > bins.elided_bin))
