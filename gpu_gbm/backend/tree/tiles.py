"""Groups a tree's columns into tiles, each of which one block or thread builds and searches."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gpu_gbm.backend.binning.binned import NARROW_BINS, UNSTORED, Layout
from gpu_gbm.backend.binning.bundling import starts_of
from gpu_gbm.backend.records import HostArray, record

FEW_BINS = 16  # a GPU searches such a feature with one thread, and others with a warp
FEATURES_PER_SEARCH = 2048  # splits up the search of a tile that is too large for the cache

NARROW, WIDE, SPARSE = 0, 1, 2

TILE_RECORD = record(
    "Tile",
    kind=np.int32,
    stride=np.int32,  # a power of two; bin index c of its i-th column is at place i * stride + c
    first_column=np.int32,  # in the schedule's lists
    columns=np.int32,
    first_feature=np.int32,
    features=np.int32,
    small_features=np.int32,  # the numerical ones with few bins, which come first
)
TILE_COLUMN = record("TileColumn", column=np.int32, first_hist_bin=np.int32, hist_bins=np.int32)
TILE_FEATURE = record("TileFeature", feature=np.int32, first_place=np.int32)
TILE_COUNTS = record("TileCounts", built=np.int32, searched=np.int32)  # the built ones come first


class Schedule(NamedTuple):
    """Arrays with one entry, or one row, per tree. Rows are padded to the full schedule's size."""

    counts: HostArray  # TILE_COUNTS
    tiles: HostArray  # TILE_RECORD
    columns: HostArray  # TILE_COLUMN
    features: HostArray  # TILE_FEATURE


@dataclass(frozen=True)
class _Chosen:
    """Columns in the order in which they are tiled."""

    columns: HostArray
    tile: HostArray
    first_place: HostArray
    stride: HostArray


class Scheduler:
    """Makes schedules for one layout, for a cache that holds `capacity` histogram bins.

    Every schedule has the `forced` features.
    """

    def __init__(
        self, layout: Layout, capacity: int, min_data_in_leaf: int, forced: HostArray
    ) -> None:
        self._forced = forced
        self._layout = layout
        self._capacity = capacity
        features = layout.features
        # Any split of a feature leaves one side without the most frequent bin.
        too_rare = (features["most_freq_bin"] >= 0) & (features["active_rows"] < min_data_in_leaf)
        too_rare[forced] = False
        self.useful = (features["column"] != UNSTORED) & ~too_rare
        self._is_large = (features["bins"] > FEW_BINS) | (features["categorical"] != 0)

        sparse = features[self.useful & (features["column"] == layout.columns)]
        self.hist_bins = int(
            np.max(
                sparse["first_hist_bin"] + sparse["bins"] - 1, initial=layout.column_hist_bins[-1]
            )
        )
        self._columns = np.zeros(layout.columns + 1, TILE_COLUMN)
        self._columns["column"] = np.arange(layout.columns + 1)
        self._columns["first_hist_bin"] = layout.column_hist_bins
        self._columns["hist_bins"] = np.diff(layout.column_hist_bins, append=self.hist_bins)
        at_least = np.maximum(self._columns["hist_bins"], NARROW_BINS)
        self._strides = 1 << np.frexp(at_least - 1)[1].astype(np.int64)
        wide = self._strides[layout.narrow_columns : layout.columns]
        if len(wide) * wide.max(initial=0) <= capacity:
            wide[:] = wide.max(initial=0)  # one tile, and so one pass over the rows, for them all

        every_column = np.arange(layout.columns + (len(sparse) > 0))
        self.full = Schedule(*(part[None] for part in self._schedule(self.useful, every_column)))
        self.has_overflow = bool(np.any(self.full.tiles["stride"] > capacity))

    def sampled(self, masks: HostArray) -> Schedule:
        """A schedule for each tree, of only the features in its row of `masks`."""
        result = Schedule(*(np.zeros((len(masks), *p.shape[1:]), p.dtype) for p in self.full))
        for tree, mask in enumerate(masks):
            wanted = self.useful & mask
            wanted[self._forced] = True
            columns = np.flatnonzero(np.bincount(self._layout.features["column"][wanted]))
            counts, *lists = self._schedule(wanted, columns)
            result.counts[tree] = counts
            for padded, entries in zip(result[1:], lists, strict=True):
                padded[tree, : len(entries)] = entries
        return result

    def _schedule(self, wanted: HostArray, columns: HostArray) -> Sequence[HostArray]:
        layout = self._layout
        features = np.flatnonzero(wanted)
        column_of = layout.features["column"][features]
        chosen = self._place(columns)
        position = np.searchsorted(chosen.columns, column_of)
        tile_of = chosen.tile[position]

        order = np.argsort(2 * tile_of + self._is_large[features], kind="stable")
        listed = np.empty(len(features), TILE_FEATURE)
        listed["feature"] = features[order]
        places = chosen.first_place[position] + layout.features["first_index"][features]
        listed["first_place"] = places[order]

        first_columns = np.flatnonzero(chosen.first_place == 0)
        leaders = chosen.columns[first_columns]
        tiles = np.empty(len(first_columns), TILE_RECORD)
        tiles["kind"] = np.searchsorted([layout.narrow_columns, layout.columns], leaders, "right")
        tiles["stride"] = chosen.stride[first_columns]
        tiles["first_column"] = first_columns
        tiles["columns"] = np.bincount(chosen.tile)
        tiles["features"] = np.bincount(tile_of, minlength=len(tiles))
        tiles["first_feature"] = starts_of(np, tiles["features"])[:-1]
        tiles["small_features"] = np.bincount(tile_of, ~self._is_large[features], len(tiles))

        built = len(tiles)
        if built and tiles[-1]["stride"] > self._capacity and tiles[-1]["features"]:
            tiles = np.concatenate([tiles[:-1], *_pieces(tiles[-1:])])
        counts = np.array((built, len(tiles)), TILE_COUNTS)
        return counts, tiles, self._columns[chosen.columns], listed

    def _place(self, columns: HostArray) -> _Chosen:
        """Fill tiles with runs of columns that are stored alike and have the same stride."""
        stride = self._strides[columns]
        family = 2 * stride + (columns == self._layout.columns)
        index = np.arange(len(columns))
        run_start = np.maximum.accumulate(index * (np.diff(family, prepend=0) != 0))
        lane = (index - run_start) % np.maximum(1, self._capacity // stride)
        return _Chosen(columns, np.cumsum(lane == 0) - 1, lane * stride, stride)


def _pieces(tile: HostArray) -> Iterator[HostArray]:
    """One tile as several that share out its features. Only the first has columns to build."""
    for start in range(0, tile["features"][0], FEATURES_PER_SEARCH):
        piece = tile.copy()
        piece["columns"] *= start == 0
        piece["first_feature"] += start
        for count in ("features", "small_features"):
            piece[count] = np.clip(piece[count] - start, 0, FEATURES_PER_SEARCH)
        yield piece
