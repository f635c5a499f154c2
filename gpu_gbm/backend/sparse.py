"""Sparse matrices, as both back ends read them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from gpu_gbm.backend.records import Array


@dataclass(frozen=True)
class SparseMatrix:
    """CSR or CSC arrays, contiguous and all on the host or all on one device.

    A *line* is a row if `by_row`, and otherwise a column. Within a line the indices ascend without
    repeats, and all are in range. What is not stored is zero; what is may be zero or NaN too.
    """

    shape: tuple[int, int]  # rows and columns, within the limits
    by_row: bool
    starts: Array  # int64, from 0; line i owns the entries from starts[i] up to starts[i + 1]
    indices: Array  # int32: each entry's column if `by_row`, and otherwise its row
    values: Array  # of a `readable_type`

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def dtype(self) -> np.dtype[Any]:
        dtype: np.dtype[Any] = self.values.dtype
        return dtype

    def moved(self, move: Callable[[Array], Array]) -> Self:
        """The same matrix elsewhere; `move` is a back end's `to_device` or `to_host`."""
        starts, indices, values = map(move, (self.starts, self.indices, self.values))
        return replace(self, starts=starts, indices=indices, values=values)


def moved(values: Array | SparseMatrix, move: Callable[[Array], Array]) -> Any:
    """`move` for dense and sparse values alike."""
    return values.moved(move) if isinstance(values, SparseMatrix) else move(values)
