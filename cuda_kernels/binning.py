"""Binning on the GPU: launches sample.cu, edges.cu and encode.cu.

The survey takes a block of features at a time and encoding a chunk of rows, so the device never
holds more than a fraction of a large host matrix.
"""

import numpy as np

from gpu_gbm.backend.binned import STRIP, BinnedData, Layout
from gpu_gbm.backend.binning import (
    LEVEL,
    SUMMARY,
    ZERO,
    Codebook,
    Survey,
    most_edges,
    readable_type,
    real_type,
)
from gpu_gbm.backend.records import Array, HostArray, record

from .matrix import describe, type_macros
from .runtime import Gpu, Kernel
from .source import c_type, pointer, source
from .transfer import upload

THREADS, WARP = 256, 32
MIN_WORKING_BYTES, MAX_WORKING_BYTES = 32 * 2**20, 512 * 2**20

CODEBOOK = record(
    "DeviceCodebook",
    lookups=pointer("const ColumnLookup"),
    bounds=pointer("const void"),
    codes=pointer("const unsigned"),
)


class CudaBinning:
    """Implements `Binning`."""

    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu

    def survey(
        self, matrix: Array, rows: HostArray, requests: HostArray, min_data_in_bin: int
    ) -> Survey:
        gpu, size, features = self._gpu, len(rows), len(requests)
        asked = gpu.upload(requests).reshape(features, -1)
        summaries = gpu.xp.zeros((features, SUMMARY.itemsize), np.uint8)
        edges = gpu.xp.zeros((features, most_edges(requests, size)), np.float64)
        levels = [np.empty(0, LEVEL)]

        value_bytes = 2 * real_type(matrix.dtype).itemsize  # the sample, and the sort's spare
        value_bytes += LEVEL.itemsize * bool(requests["categorical"].any())
        width = max(1, _working_bytes(matrix) // (size * value_bytes))
        for first in range(0, features, width):
            block = slice(first, first + width)
            sample = self._sorted_sample(matrix[:, block], rows)
            self._edges_kernel(sample, "find_edges")(
                len(sample), 1,
                sample, np.int32(size), asked[block], np.int32(min_data_in_bin),
                summaries[block], edges[block], np.int32(edges.shape[1]),
            )  # fmt: skip
            if categorical := np.count_nonzero(requests["categorical"][block]):
                levels.append(self._levels(sample, asked[block], first, int(categorical)))
            del sample  # so that the next block can have its memory
        return Survey(
            gpu.download(summaries).view(SUMMARY)[:, 0], gpu.download(edges), np.concatenate(levels)
        )

    def encode(self, matrix: Array, codebook: Codebook, layout: Layout) -> BinnedData:
        gpu, rows = self._gpu, len(matrix)
        narrow = gpu.xp.empty((rows, layout.row_bytes), np.uint8)
        wide = gpu.xp.empty((layout.wide_columns, rows), layout.wide_type)
        data = BinnedData(layout, narrow, wide)
        parts = [gpu.upload(part) for part in (codebook.lookups, codebook.bounds, codebook.codes)]
        book = np.array([tuple(map(gpu.address, parts))], CODEBOOK)
        height = max(1, _working_bytes(matrix) // 2 * rows // matrix.nbytes)
        for first in range(0, rows, height):
            self._encode_chunk(self._readable(matrix[first : first + height]), book, data, first)
        return data

    def _readable(self, matrix: Array) -> Array:
        if isinstance(matrix, np.ndarray):
            return upload(self._gpu, matrix)
        return matrix.astype(readable_type(matrix.dtype), copy=False)

    def _sorted_sample(self, matrix: Array, rows: HostArray) -> Array:
        gpu, size, features = self._gpu, len(rows), matrix.shape[1]
        picked = None
        if size == len(matrix):
            matrix = self._readable(matrix)
        elif isinstance(matrix, np.ndarray):
            matrix = upload(gpu, matrix, rows)
        elif matrix.dtype == readable_type(matrix.dtype):
            picked = gpu.upload(rows)
        else:
            matrix = self._readable(matrix[gpu.upload(rows)])

        code = source("sample.cu", THREADS=THREADS, **type_macros(matrix))
        sample = gpu.xp.empty((features, size), real_type(matrix.dtype))
        gpu.kernel(code, "gather_sample")(
            _blocks(size, WARP) * _blocks(features, WARP), THREADS,
            describe(matrix), np.uint64(gpu.address(picked)), np.int32(size), np.int32(features),
            sample,
        )  # fmt: skip
        del matrix  # so that the spare can have its memory
        spare = gpu.xp.empty(sample.shape, sample.dtype)
        gpu.kernel(code, "sort_sample")(features, THREADS, sample, spare, np.int32(size))
        return sample

    def _edges_kernel(self, sample: Array, name: str) -> Kernel:
        return self._gpu.kernel(source("edges.cu", REAL=c_type(sample.dtype), ZERO=ZERO), name)

    def _levels(self, sample: Array, asked: Array, first: int, categorical: int) -> HostArray:
        gpu, (features, size) = self._gpu, sample.shape
        levels = gpu.xp.empty((categorical * size, LEVEL.itemsize), np.uint8)
        listed = gpu.xp.zeros(1, np.int32)
        self._edges_kernel(sample, "count_levels")(
            _blocks(sample.size, THREADS), THREADS,
            sample, np.int32(size), np.int32(features), asked, np.int32(first), levels, listed,
        )  # fmt: skip
        return gpu.download(levels[: int(gpu.download(listed)[0])]).reshape(-1).view(LEVEL)

    def _encode_chunk(self, chunk: Array, book: HostArray, data: BinnedData, first: int) -> None:
        layout, wide_type = data.layout, c_type(data.wide.dtype)
        code = source("encode.cu", STRIP=STRIP, WIDE=wide_type, **type_macros(chunk))
        row_blocks, strips = _blocks(len(chunk), THREADS), layout.row_bytes // STRIP
        shared = describe(chunk), book, np.int32(layout.narrow_columns)
        self._gpu.kernel(code, "encode_narrow")(
            row_blocks * strips, THREADS, *shared, np.int32(strips), data.narrow[first:]
        )
        if layout.wide_columns:
            self._gpu.kernel(code, "encode_wide")(
                row_blocks * layout.wide_columns, THREADS,
                *shared, np.int32(layout.wide_columns), data.wide[0, first:], np.int64(data.rows),
            )  # fmt: skip


def _working_bytes(matrix: Array) -> int:
    """Enough to keep the device and the bus busy, yet small beside the input."""
    return min(max(int(matrix.nbytes) // 4, MIN_WORKING_BYTES), MAX_WORKING_BYTES)


def _blocks(items: int, per_block: int) -> int:
    return -(-items // per_block)
