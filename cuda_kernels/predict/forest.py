"""Predicts from raw values: launches forest.cu on as many rows as fit a bounded scratch space."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gpu_gbm.backend.binning import ZERO, readable_type
from gpu_gbm.backend.predict import forest as prediction
from gpu_gbm.backend.predict.forest import EarlyStop, PackedForest
from gpu_gbm.backend.records import Array, HostArray, record
from gpu_gbm.backend.sparse import SparseMatrix

from ..runtime import Gpu, Kernel
from ..source import c_type, pointer, source
from ..transfer import upload

THREADS = 256
COLUMNS_PER_THREAD = 16
CHUNK_BYTES = 2**28  # for a chunk's keys, and as much again for its values if they are copied
STAGING_STEP = 16 * 1024  # shared memory comes in these steps, so that forests share kernels
ALWAYS_STAGED = 48 * 1024

_ARRAYS = {
    "columns": "KeyColumn",
    "cuts": "double",
    "roots": "TreeRoot",
    "internal_nodes": "InternalNode",
    "category_words": "unsigned",
    "leaf_values": "double",
    "zero_keys": "void",
}
DEVICE_FOREST = record(
    "DeviceForest",
    **{name: pointer(f"const {element}") for name, element in _ARRAYS.items()},
    column_count=np.int32,
    classes=np.int32,
)
KEYED_ROWS = record("KeyedRows", count=np.int64, keys=pointer("const void"))  # [column, row]
SPARSE_ROWS = record(
    "SparseRows",
    count=np.int64,
    starts=pointer("const long long"),
    features=pointer("const int"),
    values=pointer("const void"),
)

# Each chunk's first row, its number of rows, and its KeyedRows or SparseRows.
Chunks = Iterator[tuple[int, int, HostArray]]


class ForestPredictor:
    """Implements `StoppingPredictor`."""

    def __init__(self, gpu: Gpu, forest: PackedForest) -> None:
        self._gpu = gpu
        self._classes = forest.classes
        self._columns = len(forest.columns)
        self._key_type: np.dtype[Any] = np.dtype(forest.key_type)
        self._arrays = [gpu.upload(getattr(forest, name)) for name in _ARRAYS]
        fields = (*map(gpu.address, self._arrays), self._columns, self._classes)
        self._forest = np.array([fields], DEVICE_FOREST)
        gpu.mark().synchronize()  # other threads will use it on streams of their own

        # Keys are staged if that leaves room for two blocks on a multiprocessor.
        staged = -(-THREADS * self._columns * self._key_type.itemsize // STAGING_STEP)
        fits = staged * STAGING_STEP <= max(ALWAYS_STAGED, gpu.shared_bytes // 2)
        self._staged_bytes = staged * STAGING_STEP if fits else 0

    def scores(self, values: Any, positions: HostArray, first: int, last: int) -> Array:
        scores = self._gpu.xp.empty((self._classes, len(values)), np.float64)
        trees = np.int32(first), np.int32(last)
        flat = scores.reshape(-1)
        for begin, count, rows in self.chunks(values, positions):
            self._kernel("sum_leaves", values, self._staged_bytes)(
                *(_blocks(count) * self._classes, THREADS),
                *(self._forest, rows, *trees, flat[begin:], len(values)),
            )
        return scores

    def early_scores(
        self, values: Any, positions: HostArray, first: int, last: int, stop: EarlyStop
    ) -> Array:
        scores = self._gpu.xp.zeros((self._classes, len(values)), np.float64)
        trees = np.int32(first), np.int32(last)
        rule = np.int32(stop.period), np.float64(stop.margin)
        flat = scores.reshape(-1)
        for begin, count, rows in self.chunks(values, positions):
            self._kernel("sum_leaves_until_clear", values, self._staged_bytes)(
                _blocks(count),
                THREADS,
                self._forest,
                rows,
                *trees,
                *rule,
                flat[begin:],
                len(values),
            )
        return scores

    def leaves(self, values: Any, positions: HostArray, first: int, last: int) -> Array:
        leaves = self._gpu.xp.empty((len(values), last - first), np.int32)
        trees = np.int32(first), np.int32(last)
        for begin, count, rows in self.chunks(values, positions):
            self._kernel("list_leaves", values, self._staged_bytes)(
                _blocks(count), THREADS, self._forest, rows, *trees, leaves[begin:]
            )
        return leaves

    def chunks(self, values: Any, positions: HostArray) -> Chunks:
        if isinstance(values, SparseMatrix):
            return self._sparse_chunks(values)
        return self._dense_chunks(values, positions)

    def _sparse_chunks(self, matrix: SparseMatrix) -> Chunks:
        """A matrix on the device is one chunk."""
        begin = 0
        entries = CHUNK_BYTES // (matrix.indices.itemsize + matrix.values.itemsize)
        while begin < len(matrix):
            end = len(matrix)
            arrays = [matrix.starts, matrix.indices, matrix.values]
            if isinstance(matrix.starts, np.ndarray):
                first = matrix.starts[begin]
                end = min(end, int(np.searchsorted(matrix.starts, first + entries)))
                own = slice(first, matrix.starts[end])
                starts = matrix.starts[begin : end + 1] - first
                parts = starts, matrix.indices[own], matrix.values[own]
                arrays = [upload(self._gpu, part) for part in parts]
            fields = (end - begin, *map(self._gpu.address, arrays))
            yield begin, end - begin, np.array([fields], SPARSE_ROWS)
            begin = end

    def _dense_chunks(self, values: Any, positions: HostArray) -> Chunks:
        dtype = readable_type(values.dtype)
        on_host = isinstance(values, np.ndarray)
        copied = values.shape[1] * dtype.itemsize if on_host or dtype != values.dtype else 0
        row_bytes = max(1, copied, self._columns * self._key_type.itemsize)
        height = max(1, min(len(values), CHUNK_BYTES // row_bytes))
        keys = self._gpu.xp.empty(self._columns * height, self._key_type)
        for begin in range(0, len(values), height):
            chunk = values[begin : begin + height]
            if self._columns:
                chunk = upload(self._gpu, chunk) if on_host else chunk.astype(dtype, copy=False)
                self._make_keys(chunk, positions, keys)
            yield begin, len(chunk), np.array([(len(chunk), self._gpu.address(keys))], KEYED_ROWS)

    def _make_keys(self, chunk: Array, positions: HostArray, keys: Array) -> None:
        row_stride, column_stride = (stride // chunk.itemsize for stride in chunk.strides)
        offsets = self._gpu.upload(positions * column_stride)
        address = np.uint64(self._gpu.address(chunk))
        self._kernel("make_keys", chunk)(
            *(_blocks(len(chunk)) * -(-self._columns // COLUMNS_PER_THREAD), THREADS),
            *(self._forest, address, row_stride, offsets, len(chunk), keys),
        )

    def _kernel(self, name: str, values: Any, shared_bytes: int = 0) -> Kernel:
        text = source(
            "predict/forest.cu",
            VALUE=c_type(readable_type(values.dtype)),
            KEY=c_type(self._key_type),
            SPARSE=int(isinstance(values, SparseMatrix)),
            THREADS=THREADS,
            COLUMNS_PER_THREAD=COLUMNS_PER_THREAD,
            STAGED_BYTES=self._staged_bytes,
            ZERO=ZERO,
            MATCHED=prediction.MATCHED,
            RANKED_UNLESS_ZERO=prediction.RANKED_UNLESS_ZERO,
            MISSING_RIGHT=prediction.MISSING_RIGHT,
            BY_CATEGORY=prediction.BY_CATEGORY,
            COLUMN_SHIFT=prediction.COLUMN_SHIFT,
        )
        return self._gpu.kernel(text, name, shared_bytes)


def _blocks(rows: int) -> int:
    return -(-rows // THREADS)
