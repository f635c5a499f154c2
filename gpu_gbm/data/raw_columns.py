"""Copies the values that linear leaves are fitted to, from any form of input to the device."""

from collections.abc import Iterator

import numpy as np

from gpu_gbm.backend import Backend
from gpu_gbm.backend.binning import real_type
from gpu_gbm.backend.records import Array, HostArray
from gpu_gbm.backend.sparse import SparseMatrix
from gpu_gbm.data.binning.layout import bin_counts
from gpu_gbm.data.binning.sources import Dense, InParts, Source
from gpu_gbm.data.inputs.sparse import dense_rows
from gpu_gbm.data.table import Bins

CHUNK_VALUES = 2**20


def linear_features(bins: Bins) -> HostArray:
    """Those that a training table has columns for: the numerical ones that can be split."""
    return np.flatnonzero((bin_counts(bins) > 1) & ~bins.categorical)


def raw_columns(backend: Backend, source: Source, positions: HostArray) -> Array:
    """Those columns as [column, row], in float32 if that holds their type exactly."""
    shape = len(positions), len(source)
    columns = backend.xp.empty((len(positions), 0), np.float32)
    first = 0
    for chunk in _chunks(backend, source, positions):
        if not first or chunk.itemsize > columns.itemsize:  # batches may differ in type
            backend.require_memory(shape[0] * shape[1] * chunk.itemsize, "linear_tree")
            earlier, columns = columns, backend.xp.empty(shape, chunk.dtype)
            columns[:, :first] = earlier[:, :first]
            del earlier
        columns[:, first : first + len(chunk)] = chunk.T
        first += len(chunk)
    return columns


def _chunks(backend: Backend, source: Source, positions: HostArray) -> Iterator[Array]:
    """Runs of rows, as [row, column] on the device."""
    if isinstance(source, InParts):
        for part in source.parts():
            yield from _chunks(backend, part, positions)
        return
    height = 1 + CHUNK_VALUES // (1 + len(positions))
    for first in range(0, len(source), height):
        rows = slice(first, min(first + height, len(source)))
        if isinstance(source, Dense):
            on_host = isinstance(source.values, np.ndarray)
            chunk = source.values[rows][:, positions if on_host else backend.to_device(positions)]
        else:
            places = np.full(source.width, -1)
            places[positions] = np.arange(len(positions))
            matrix = SparseMatrix((len(source), source.width), True, *source.entries)
            chunk = dense_rows(backend.xp, matrix, rows, places)
        yield backend.to_device(chunk.astype(real_type(chunk.dtype), copy=False))
