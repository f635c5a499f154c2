"""Sizes the memory that growing trees needs: how many at once, and how many histograms each."""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from gpu_gbm import limits
from gpu_gbm.backend.binning.binned import BinnedData, Layout
from gpu_gbm.backend.records import HostArray
from gpu_gbm.backend.tree import state
from gpu_gbm.backend.tree.grower import GROWN_LEAF, GROWN_NODE, GrowthSettings
from gpu_gbm.backend.tree.tiles import Scheduler
from gpu_gbm.errors import InputError

ROW_BYTES = 12  # the least that a row takes in the buffers of one tree
MAX_GROUP_SIZE = 32
MIN_SLOTS = 2  # both children of one node
USEFUL_SLOTS = 32  # with fewer per tree, growing fewer trees at once is the better trade
# Past this, histograms dwarf partitioning and a copy by column wins nothing.
MAX_COPIED_COLUMNS = 256
MAX_VOTING_GAINS = 2**24  # in one expansion step of voting
ZEROED = ("exponents", "marks", "candidates", "local_sums")  # buffers that must start at zero
MAX_POOL_BYTES = 2**30  # unless the user asks for more

# What each buffer of the workspace holds. CUDA kernels get a pointer of the same name.
BUFFER_TYPES: dict[str, DTypeLike] = {
    "states": state.TREE_STATE,
    "internal_nodes": GROWN_NODE,
    "leaves": GROWN_LEAF,
    "sets": np.int32,
    "outputs": np.float64,
    "exponents": np.int32,
    "pairs": np.int32,
    "row_lists": np.int32,
    "marks": np.uint8,
    "nodes": state.NODE,
    "node_sets": np.int32,
    "node_groups": np.uint64,
    "heap": state.HEAP_ENTRY,
    "tasks": state.TASK,
    "jobs": state.JOB,
    "candidates": state.SPLIT,
    "candidate_sets": np.int32,
    "feature_gains": np.float64,
    "local_sums": state.SUMS,
    "unpaid_counts": np.int32,
    "free_slots": np.int32,
    "pool": np.int64,
}


@dataclass(frozen=True)
class Traits:
    """How a device likes its work cut."""

    tile_hist_bins: int  # that fit in a block's shared memory, or a core's cache
    hist_bin_bytes: int  # in the pool
    parallel_chunks: int  # how many keep the device busy
    speculation_factor: int  # 1 where an expansion step costs more than a wasted expansion
    direct_rows: int
    partition_chunk: int
    min_chunk: int
    max_chunk: int  # the most rows whose packed sums cannot overflow
    free_bytes: int  # the pool and the tree group shrink to leave half of what one tree leaves


class Buffer(NamedTuple):
    """One tree's share of an array."""

    dtype: DTypeLike
    shape: tuple[int, ...]

    @property
    def bytes(self) -> int:
        return np.dtype(self.dtype).itemsize * math.prod(self.shape)


class Workspace:
    """The arrays to allocate, each with a leading axis of `group_size` trees."""

    def __init__(self, data: BinnedData, settings: GrowthSettings, traits: Traits) -> None:
        params = settings.params[0]
        forced = settings.forced_splits["feature"]
        self.scheduler = Scheduler(
            data.layout, traits.tile_hist_bins, int(params["min_data_in_leaf"]), forced
        )
        self.sizes = np.zeros(1, state.SIZES)
        sizes = self.sizes[0]
        sizes["rows"] = data.rows
        sizes["hist_bins"] = self.scheduler.hist_bins
        sizes["tiles"] = self.scheduler.full.tiles.shape[1]
        sizes["always_adds"] = self.scheduler.has_overflow or settings.row_comm.count > 1
        sizes["speculation_factor"] = traits.speculation_factor if settings.comm.count == 1 else 1
        sizes["max_nodes"] = 2 * state.EXPANSIONS_PER_LEAF * params["num_leaves"] + 1
        sizes["max_tasks"] = min(state.MAX_TASKS, params["num_leaves"])
        if params["is_intermediate"]:
            sizes["max_tasks"] = 1  # any split may change the next one's bounds
        voting_features = len(data.layout.features) if settings.learner == "voting" else 0
        sizes["max_tasks"] = min(
            sizes["max_tasks"], MAX_VOTING_GAINS // max(1, 2 * voting_features) + 1
        )
        self.shares = self._share_hist_bins(data.layout, settings)
        sizes["group_words"] = settings.interaction_groups.shape[1]
        features = data.layout.features
        most_categories = np.max(features["bins"], where=features["categorical"] != 0, initial=0)
        sizes["set_size"] = min(params["max_cat_threshold"], most_categories // 2)
        limits.SET_SIZE.check(int(sizes["set_size"]))
        for name in ("partition_chunk", "min_chunk", "max_chunk"):
            sizes[name] = getattr(traits, name)

        self.buffers: dict[str, Buffer] = {}
        shapes = _shapes(self.sizes, int(params["num_leaves"]), settings.constant_hessian)
        for name, shape in shapes.items():
            self._add(name, shape)
        self._add("marks", (data.rows if data.sparse else 0,))
        jobs = 2 * int(sizes["max_tasks"])
        # A feature whose gain is negative is not searched.
        self._add("feature_gains", (jobs, voting_features))
        self._add("local_sums", (jobs if voting_features else 0,))
        lazy_features = len(features) if settings.has_lazy_penalty else 0
        self._add("unpaid_counts", (jobs, lazy_features))
        self.slot_bytes = -(-max(1, self.scheduler.hist_bins) * traits.hist_bin_bytes // 8) * 8
        self.group_size = self._share_memory(settings, traits)
        self._add("free_slots", (int(sizes["slots"]),))
        self._add("pool", (int(sizes["slots"]), self.slot_bytes // 8))

    @property
    def bytes(self) -> int:
        return self.group_size * sum(buffer.bytes for buffer in self.buffers.values())

    def _add(self, name: str, shape: tuple[int, ...]) -> None:
        self.buffers[name] = Buffer(BUFFER_TYPES[name], shape)

    def _share_hist_bins(self, layout: Layout, settings: GrowthSettings) -> list[slice]:
        """Give each worker about as many histogram bins, in whole features."""
        hist_bins = self.scheduler.hist_bins
        comm = settings.comm
        sizes = self.sizes[0]
        starts = np.sort(
            np.append(layout.features["first_hist_bin"][self.scheduler.useful], hist_bins)
        )
        even = np.arange(comm.count + 1) * hist_bins // comm.count
        shares = [slice(*ends) for ends in pairwise(starts[np.searchsorted(starts, even)].tolist())]
        own = shares[comm.rank].start, shares[comm.rank].stop
        whole = 0, hist_bins
        sizes["first_built"], sizes["end_built"] = own if settings.learner == "feature" else whole
        sizes["first_searched"], sizes["end_searched"] = (
            whole if settings.learner == "voting" else own
        )
        return shares

    def _share_memory(self, settings: GrowthSettings, traits: Traits) -> int:
        sizes = self.sizes[0]
        tree_bytes = sum(buffer.bytes for buffer in self.buffers.values())
        spare = max(0, traits.free_bytes - tree_bytes)
        pool_bytes = min(settings.pool_bytes or min(MAX_POOL_BYTES, spare // 4), spare // 2)
        slots = pool_bytes // self.slot_bytes
        fitting = min(MAX_GROUP_SIZE, slots // USEFUL_SLOTS, 1 + spare // 4 // tree_bytes)
        if settings.has_feature_penalties:
            fitting = 1
        # Workers must make the same plans, so they go by the least memory and the most rows.
        offers = settings.comm.allgather((fitting, slots, int(sizes["rows"])))
        fitting, slots, rows = (
            how(own) for how, own in zip((min, min, max), zip(*offers, strict=True), strict=True)
        )
        group_size = math.ceil(settings.classes / math.ceil(settings.classes / max(1, fitting)))

        parallel_tiles = group_size * max(1, int(self.scheduler.full.counts["built"][0]))
        sizes["chunks_in_flight"] = max(1, traits.parallel_chunks // parallel_tiles)
        # With few tiles, the largest direct node would keep the rest of the device waiting.
        direct_rows = min(traits.direct_rows, traits.min_chunk * parallel_tiles)
        sizes["direct_rows"] = (
            0 if sizes["always_adds"] or settings.learner != "serial" else direct_rows
        )

        # Nodes that wait to be expanded hold disjoint rows, which bounds how many are large.
        enough = int(sizes["max_nodes"]) // 2 + 1 + MIN_SLOTS
        wanted = max(USEFUL_SLOTS, 2 * rows // max(1, int(sizes["direct_rows"])))
        sizes["slots"] = max(MIN_SLOTS, min(slots // group_size, wanted, enough))
        sizes["kept_slots"] = 2**31 - 1 if sizes["slots"] == enough else sizes["slots"] - MIN_SLOTS
        return group_size


def _shapes(sizes: HostArray, leaves: int, constant_hessian: bool) -> dict[str, tuple[int, ...]]:
    rows, tiles, nodes, tasks, set_size = (
        int(sizes[name][0]) for name in ("rows", "tiles", "max_nodes", "max_tasks", "set_size")
    )
    return {
        "states": (),
        "internal_nodes": (leaves - 1,),
        "leaves": (leaves,),
        "sets": (leaves - 1, set_size),
        "outputs": (leaves,),
        "exponents": (2, state.EXPONENTS),
        "pairs": (rows, 1 if constant_hessian else 2),
        "row_lists": (2, rows),  # nodes use the one of their depth's parity
        "nodes": (nodes,),
        "node_sets": (nodes, set_size),
        "node_groups": (nodes, int(sizes["group_words"][0])),
        "heap": (leaves,),
        "tasks": (tasks,),
        "jobs": (2 * tasks,),
        "candidates": (2 * tasks, tiles),
        "candidate_sets": (2 * tasks, tiles, set_size),
    }


def require_finite(states: HostArray) -> None:
    """Raise if a tree group could not be grown."""
    if states["not_finite"].any():
        raise InputError(
            "A gradient or hessian is NaN or beyond float32's range (3.4e38). "
            "Scale the labels or weights down, or lower the learning rate."
        )
