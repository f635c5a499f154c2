"""One feature's histogram by bin."""

from typing import Any, NamedTuple

import numpy as np

from gpu_gbm.backend.records import HostArray

from ..jit import helper
from .gain import Sums, minus


class Bins(NamedTuple):
    cells: HostArray  # int64 [cell, (g, h, n)], from the feature's first
    elided_bin: int  # past the last bin if there is none
    elided: Sums


@helper
def _cell(cells: HostArray, index: int) -> Sums:
    at = np.uint64(index)
    return cells[at, 0], cells[at, 1], cells[at, 2]


@helper
def bins_of(cells: HostArray, feature: Any, total: Sums) -> Bins:
    """The elided bin holds what the others leave of `total`."""
    if feature.elided_bin < 0:
        return Bins(cells, feature.bins + 0, (0, 0, 0))
    for index in range(feature.bins - 1):
        total = minus(total, _cell(cells, index))
    return Bins(cells, feature.elided_bin + 0, total)


@helper
def bin_at(bins: Bins, bin_: int) -> Sums:
    if bin_ == bins.elided_bin:
        return bins.elided
    return _cell(bins.cells, bin_ - (bin_ > bins.elided_bin))
