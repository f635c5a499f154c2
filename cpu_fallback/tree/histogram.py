"""Builds histograms from rows. A thread takes one tile of one chunk of a node's rows at a time.

It sums in a tile of its own, where a histogram bin is two int64s that one vector instruction adds
to: the gradient, and the hessian above a count.
"""

from typing import Any, NamedTuple

import numpy as np

from gpu_gbm.backend.binning.binned import NARROW_BINS, TILE
from gpu_gbm.backend.records import HostArray
from gpu_gbm.backend.tree.tiles import NARROW, SPARSE, WIDE

from ..intrinsics import add_two, atomic_add, prefetch
from ..jit import helper, slicer
from .quantize import is_outlier, to_fixed

TILE_HIST_BINS = TILE * NARROW_BINS
COUNT_BITS = 20
MAX_CHUNK = 1 << COUNT_BITS - 1
PADDING = 4  # histogram bins after each narrow column, so that equal bin indices share no cache set
LANE_WORDS = 2 * (NARROW_BINS + PADDING)
PACKED_WORDS = TILE * LANE_WORDS
MIN_HALVED_ROWS = 2048  # fewer do not pay for widening the sums
ROWS_AHEAD = 16


class Source(NamedTuple):
    """What histograms are built from."""

    narrow: HostArray  # flat, by row
    wide: HostArray
    row_starts: HostArray
    sparse_bin_indices: HostArray
    row_bytes: int
    narrow_columns: int


@helper
def word_of(tile: Any, place: int) -> int:
    """Where a place of the tile begins among the packed words."""
    return 2 * (place + (place // NARROW_BINS * PADDING if tile.kind == NARROW else 0))


@helper
def unpacked(packed: HostArray, hist_bin: int) -> tuple[int, int, int]:
    both = packed[np.uint64(2 * hist_bin + 1)]
    return packed[np.uint64(2 * hist_bin)], both >> COUNT_BITS, both & (1 << COUNT_BITS) - 1


@helper
def _packed_pair(pairs: HostArray, row: int) -> tuple[int, int]:
    at = np.uint64(row)
    hessian = pairs[at, 1] if pairs.shape[1] == 2 else 1
    return pairs[at, 0] + 0, (hessian << COUNT_BITS) + 1


@helper
def add_narrow(
    packed: HostArray, source: Source, columns: HostArray, rows: HostArray, pairs: HostArray
) -> None:
    count = len(columns)
    first = columns[0].column
    last = columns[-1].column
    is_contiguous = last - first < count  # or else it is a sample of the columns
    # With a constant hessian, gradient and count fit one word, which is quicker to add to.
    is_halved = is_contiguous and pairs.shape[1] == 1 and len(rows) >= MIN_HALVED_ROWS
    for at in range(len(rows)):
        ahead = rows[min(at + ROWS_AHEAD, len(rows) - 1)]
        prefetch(source.narrow, ahead * source.row_bytes + first)
        prefetch(source.narrow, ahead * source.row_bytes + last)
        prefetch(pairs[:, 0], ahead)
        start = rows[at] * source.row_bytes
        g, h = _packed_pair(pairs, rows[at])
        if is_halved:
            for lane in range(count):
                bin_index = source.narrow[np.uint64(start + first + lane)]
                packed[np.uint64(lane * LANE_WORDS + bin_index)] += (g << COUNT_BITS) + 1
        elif is_contiguous:
            for lane in range(count):
                bin_index = source.narrow[np.uint64(start + first + lane)]
                add_two(packed, lane * LANE_WORDS + 2 * bin_index, g, h)
        else:
            for lane in range(count):
                bin_index = source.narrow[np.uint64(start + columns[lane].column)]
                add_two(packed, lane * LANE_WORDS + 2 * bin_index, g, h)
    for lane in range(count if is_halved else 0):
        _widen(packed[lane * LANE_WORDS :])


@helper
def _widen(words: HostArray) -> None:
    """Turn a column's histogram bins of one word into the usual two, from the back."""
    for bin_index in range(NARROW_BINS - 1, -1, -1):
        both = words[np.uint64(bin_index)]
        count = both & (1 << COUNT_BITS) - 1
        words[np.uint64(2 * bin_index)] = both >> COUNT_BITS
        words[np.uint64(2 * bin_index + 1)] = (count << COUNT_BITS) + count


@helper
def _add_to_hist_bin(hist_bin: HostArray, g: int, h: int, n: int, is_shared: bool) -> None:
    if is_shared:
        atomic_add(hist_bin, 0, g)
        atomic_add(hist_bin, 1, h)
        atomic_add(hist_bin, 2, n)
    else:
        hist_bin[0], hist_bin[1], hist_bin[2] = hist_bin[0] + g, hist_bin[1] + h, hist_bin[2] + n


@helper
def _entries(source: Source, tile: Any, row: int) -> range:
    if tile.kind == SPARSE:
        return range(source.row_starts[row], source.row_starts[row + 1])
    return range(tile.columns + 0)


@helper
def _entry(source: Source, tile: Any, columns: HostArray, row: int, at: int) -> tuple[int, int]:
    """One of a row's `_entries`, as a column of the tile and a bin index."""
    if tile.kind == NARROW:
        return at, source.narrow[row * source.row_bytes + columns[at].column] + 0
    if tile.kind == WIDE:
        return at, source.wide[columns[at].column - source.narrow_columns, row] + 0
    return 0, source.sparse_bin_indices[at] + 0


@helper
def _add_bin_index(
    packed: HostArray, hist_bins: HostArray, bin_index: int, pair: tuple[int, int], is_shared: bool
) -> None:
    if bin_index < TILE_HIST_BINS:
        add_two(packed, 2 * bin_index, pair[0], pair[1])
    else:
        _add_to_hist_bin(hist_bins[3 * bin_index :], pair[0], pair[1] >> COUNT_BITS, 1, is_shared)


@helper
def add_scattered(
    packed: HostArray,
    source: Source,
    tile: Any,
    columns: HostArray,
    rows: HostArray,
    pairs: HostArray,
    slot: HostArray,
    is_shared: bool,
) -> None:
    """Wide and sparse tiles. Bin indices past the cache are the rarer ones, and go to the pool."""
    for lane in range(len(columns)):
        column, cached = columns[lane], packed[2 * lane * tile.stride :]
        hist_bins = slot[3 * column.first_hist_bin :]
        if tile.kind == WIDE:
            bin_indices = source.wide[column.column - source.narrow_columns]
            for at in range(len(rows)):
                ahead = rows[min(at + ROWS_AHEAD, len(rows) - 1)]
                prefetch(bin_indices, ahead)
                prefetch(pairs[:, 0], ahead)
                pair = _packed_pair(pairs, rows[at])
                _add_bin_index(
                    cached, hist_bins, bin_indices[np.uint64(rows[at])] + 0, pair, is_shared
                )
            continue
        for at in range(len(rows)):
            pair = _packed_pair(pairs, rows[at])
            for entry in _entries(source, tile, rows[at]):
                bin_index = source.sparse_bin_indices[np.uint64(entry)] + 0
                if bin_index >= column.hist_bins:
                    break  # features too rare to split
                _add_bin_index(cached, hist_bins, bin_index, pair, is_shared)


@helper
def _fixed_pair(floats: tuple[HostArray, HostArray], state: Any, row: int) -> tuple[int, int]:
    gradients, hessians = floats
    hessian = to_fixed(hessians[row], 1 / state.hessian_scale) if len(hessians) else 1
    return to_fixed(gradients[row], 1 / state.gradient_scale), hessian


@helper
def add_totals(
    rows: HostArray, floats: tuple[HostArray, HostArray], state: Any, sums: HostArray
) -> None:
    total_g = total_h = 0
    for index in range(len(rows)):
        g, h = _fixed_pair(floats, state, rows[index])
        total_g, total_h = total_g + g, total_h + h
    _add_to_hist_bin(sums, total_g, total_h, len(rows), True)


@helper
def add_outliers(
    source: Source,
    tile: Any,
    columns: HostArray,
    rows: HostArray,
    floats: tuple[HostArray, HostArray],
    state: Any,
    slot: HostArray,
) -> None:
    """Add the few values that were too large for their pairs. Their rows are already counted."""
    for index in range(len(rows)):
        row = rows[index]
        g, h = _fixed_pair(floats, state, row)
        g, h = g * is_outlier(g), h * is_outlier(h)
        if g or h:
            for at in _entries(source, tile, row):
                lane, bin_index = _entry(source, tile, columns, row, at)
                if bin_index < columns[lane].hist_bins:
                    _add_to_hist_bin(
                        slot[3 * (columns[lane].first_hist_bin + bin_index) :], g, h, 0, True
                    )


@helper
def flush(packed: HostArray, hist_bins: HostArray, adds: bool, is_shared: bool) -> None:
    """Move one column's sums to `hist_bins`."""
    if adds:
        for bin_index in range(len(packed) // 2):
            g, h, n = unpacked(packed, bin_index)
            _add_to_hist_bin(hist_bins[3 * bin_index :], g, h, n, is_shared)
    else:
        for bin_index in range(len(packed) // 2):
            hist_bins[3 * bin_index], hist_bins[3 * bin_index + 1], hist_bins[3 * bin_index + 2] = (
                unpacked(packed, bin_index)
            )


@slicer
def words_of(packed: HostArray, tile: Any, lane: int, column: Any) -> HostArray:
    first = word_of(tile, lane * tile.stride)
    return packed[first : first + 2 * min(column.hist_bins, TILE_HIST_BINS)]


@helper
def clear(words: HostArray) -> None:
    for word in range(len(words)):
        words[word] = 0
