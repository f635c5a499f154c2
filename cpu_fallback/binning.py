"""Binning on the CPU: threads share the features to survey them, and the rows to encode them."""

import numpy as np

from gpu_gbm.backend.binned import BinnedData, Layout
from gpu_gbm.backend.binning import (
    LEVEL,
    SUMMARY,
    Codebook,
    Survey,
    most_edges,
    readable_type,
    real_type,
)
from gpu_gbm.backend.records import HostArray

from .edges import count_levels, find_edges
from .encode import BATCH, encode_rows
from .sample import sort_sample
from .threads import Threads

GRAIN = 2**16  # the fewest values worth a thread
CHUNK = 2**20  # values per kernel call, and so the most that are ever converted at once
CACHE_LINE = 64


class CpuBinning:
    """Implements `Binning`."""

    def __init__(self, threads: Threads) -> None:
        self._threads = threads

    def survey(
        self, matrix: HostArray, rows: HostArray, requests: HostArray, min_data_in_bin: int
    ) -> Survey:
        matrix, real = _read_only(matrix), real_type(matrix.dtype)
        summaries = np.zeros(len(requests), SUMMARY)
        edges = np.zeros((len(requests), most_edges(requests, len(rows))))
        levels = [np.empty(0, LEVEL)]
        width = max(CACHE_LINE // real.itemsize, CHUNK // len(rows))

        def survey_features(begin: int, end: int) -> None:
            buffer = np.empty((min(width, end - begin), len(rows)), real)
            for first in range(begin, end, width):
                block = slice(first, min(first + width, end))
                sample, asked = buffer[: end - first], requests[block]
                sort_sample(matrix[:, block], rows, sample)
                find_edges(sample, asked, min_data_in_bin, summaries[block], edges[block])
                if categorical := np.count_nonzero(asked["categorical"]):
                    room = np.empty(categorical * len(rows), LEVEL)
                    levels.append(room[: count_levels(sample, asked, first, room)].copy())

        self._threads.split(survey_features, len(requests), 1 + GRAIN // len(rows))
        return Survey(summaries, edges, np.concatenate(levels))

    def encode(self, matrix: HostArray, codebook: Codebook, layout: Layout) -> BinnedData:
        matrix, readable = _read_only(matrix), readable_type(matrix.dtype)
        rows, features = matrix.shape
        narrow = np.zeros((rows, layout.row_bytes), np.uint8)
        wide = np.empty((layout.wide_columns, rows), layout.wide_type)
        lookups = np.split(codebook.lookups, [layout.narrow_columns])
        height = max(BATCH, CHUNK // features)

        def encode_range(begin: int, end: int) -> None:
            scratch = np.empty(BATCH, codebook.bounds.dtype), np.empty(BATCH, np.uint32)
            for first in range(begin, end, height):
                block = slice(first, min(first + height, end))
                chunk = matrix[block].astype(readable, copy=False)
                for own, out in zip(lookups, (narrow[block], wide.T[block]), strict=True):
                    if len(own):
                        encode_rows(chunk, own, codebook.bounds, codebook.codes, out, *scratch)

        self._threads.split(encode_range, rows, 1 + GRAIN // features)
        return BinnedData(layout, narrow, wide)


def _read_only(matrix: HostArray) -> HostArray:
    """A view that cannot be written to, or numba would compile once for each kind."""
    view = matrix.view()
    view.flags.writeable = False
    return view
