"""Binned data: where each feature's bins are stored, and where they land in a histogram.

A *bin* belongs to a feature, a *code* is what a stored column holds, and a *cell* is one entry of
a histogram. A column's codes map one to one onto a run of cells.
"""

from dataclasses import dataclass

import numpy as np

from gpu_gbm.backend.records import Array, HostArray, record

NARROW_CODES = 256  # the most that a one-byte column holds
STRIP = 16  # one-byte columns that a thread loads at once
TILE = 32  # one-byte columns whose histograms are built together

FEATURE = record(
    "Feature",
    column=np.int32,  # narrow columns are numbered before wide ones; -1: not stored, never split
    bins=np.int32,
    missing_bin=np.int32,  # where NaN (or zero, if that counts as missing) goes; -1: nowhere
    categorical=np.int32,  # if so, bin 0 takes every value without a bin of its own
    first_cell=np.int32,
)


@dataclass(frozen=True)
class Layout:
    """How one table's features are stored."""

    features: HostArray  # FEATURE, one per input column
    column_cells: HostArray  # int32; column c owns cells column_cells[c] to column_cells[c + 1]
    narrow_columns: int

    @property
    def columns(self) -> int:
        return len(self.column_cells) - 1

    @property
    def wide_columns(self) -> int:
        return self.columns - self.narrow_columns

    @property
    def cells(self) -> int:
        return int(self.column_cells[-1])

    @property
    def row_bytes(self) -> int:
        """Rows are padded to one strip, or else to whole tiles."""
        return STRIP if self.narrow_columns <= STRIP else -(-self.narrow_columns // TILE) * TILE

    @property
    def wide_type(self) -> type[np.uint16 | np.uint32]:
        return np.uint16 if np.diff(self.column_cells).max(initial=0) <= 2**16 else np.uint32


@dataclass(frozen=True)
class BinnedData:
    """A table's codes, in the back end's memory."""

    layout: Layout
    narrow: Array  # uint8 [row, layout.row_bytes]; the padding is zero
    wide: Array  # layout.wide_type [wide column, row]

    @property
    def rows(self) -> int:
        return len(self.narrow)
