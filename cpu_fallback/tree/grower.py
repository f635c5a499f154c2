"""Grows trees on the CPU: quantizes the gradients, runs the expansion steps, and finds leaves."""

import numpy as np

from gpu_gbm.backend.binning.binned import BinnedData
from gpu_gbm.backend.pending import Pending
from gpu_gbm.backend.records import HostArray
from gpu_gbm.backend.tree.grower import (
    BinTrees,
    Grower,
    GrownTrees,
    GrowthSettings,
    QueuedTrees,
    TreeGroup,
)
from gpu_gbm.backend.tree.parallel import learner_for
from gpu_gbm.backend.tree.state import EXPONENTS
from gpu_gbm.backend.tree.tiles import Schedule
from gpu_gbm.backend.tree.workspace import (
    MAX_COPIED_COLUMNS,
    ROW_BYTES,
    ZEROED,
    Traits,
    Workspace,
    require_finite,
)

from ..threads import Threads
from .assign_leaves import assign_leaves
from .best_first import write_tree
from .binned import bin_matrix_of, sparse_part
from .expansion import ExpansionLoop, Fixtures
from .histogram import MAX_CHUNK, PACKED_WORDS, TILE_HIST_BINS, Source
from .leaf_lookup import find_leaves
from .partition import PARTITION_CHUNK
from .prefilter import PREFILTER_CHANNELS
from .quantize import COUNTER_COPIES, choose_scales, count_exponents, quantize
from .state import Rows, Scratch

ROWS_PER_THREAD = 50_000  # fewer do not pay for waking one
SPARE_BYTES = 2**32  # what the host is taken to have beside one tree and the pool asked for


class CpuGrower:
    def __init__(self, threads: Threads, data: BinnedData, settings: GrowthSettings) -> None:
        traits = Traits(
            tile_hist_bins=TILE_HIST_BINS,
            hist_bin_bytes=24,
            parallel_chunks=threads.count,
            speculation_factor=2,
            direct_rows=1024,
            partition_chunk=PARTITION_CHUNK,
            min_chunk=4096,
            max_chunk=MAX_CHUNK,
            free_bytes=SPARE_BYTES + 2 * (settings.pool_bytes or 0) + ROW_BYTES * data.rows,
        )
        self._threads = threads
        self._settings = settings
        layout = data.layout
        workspace = Workspace(data, settings, traits)
        self.group_size, self._scheduler = workspace.group_size, workspace.scheduler
        self._learner = learner_for(layout, settings, workspace)
        self._arrays = {
            name: (np.zeros if name in ZEROED else np.empty)((self.group_size, *shape), dtype)
            for name, (dtype, shape) in workspace.buffers.items()
        }
        self._all_rows = np.arange(data.rows, dtype=np.int32)
        self._full_schedule = Schedule(
            *(np.repeat(part, self.group_size, axis=0) for part in workspace.scheduler.full)
        )

        matrix = bin_matrix_of(
            data, threads if layout.narrow_columns <= MAX_COPIED_COLUMNS else None
        )
        by_row = (
            data.narrow.reshape(-1),
            data.wide,
            matrix.row_starts,
            matrix.sparse_bin_indices,
        )
        ends = 2, int(workspace.sizes["set_size"][0]), 2
        most_bins = np.max(
            layout.features["bins"], where=layout.features["categorical"] == 0, initial=0
        )
        is_wide_or_sparse = layout.features["column"] >= layout.narrow_columns
        is_mixed = bool(is_wide_or_sparse.any() or layout.features["categorical"].any())
        self._fixtures = Fixtures(
            threads,
            settings,
            workspace.sizes,
            matrix,
            is_mixed,
            Source(*by_row, layout.row_bytes, layout.narrow_columns),
            sparse_part(data),
            cutoffs=np.zeros(settings.classes),
            scratch=[
                Scratch(
                    np.empty((3, PARTITION_CHUNK + 1), np.int32),
                    np.zeros(PACKED_WORDS, np.int64),
                    np.empty(ends),
                    np.empty((PREFILTER_CHANNELS, most_bins)),
                )
                for _ in range(threads.count)
            ],
        )

    def announce(self, group: TreeGroup, companions: list[Grower]) -> None:
        """On the CPU, fits gain more by running side by side."""

    def grow(self, group: TreeGroup) -> QueuedTrees:
        count = len(group.classes)
        classes = slice(group.classes.start, group.classes.stop)
        arrays = {name: array[:count] for name, array in self._arrays.items()}
        order = group.rows.order if group.rows else self._all_rows
        size = int(group.rows.size[0]) if group.rows else len(order)
        rows = Rows(order[:size], arrays["row_lists"])
        floats = [group.gradients[classes], np.empty((count, 0), np.float32)]
        if group.hessians is not None:
            floats[1] = group.hessians[classes]

        self._quantize(arrays, floats, rows.sample)
        masks = group.features
        schedule = self._full_schedule if masks is None else self._scheduler.sampled(masks)
        ExpansionLoop(self._fixtures, arrays, group, schedule, rows, floats).run(self._learner)
        trees = self._results(arrays)
        splits = BinTrees(trees.internal_nodes, trees.sets)

        leaves = arrays["pairs"].reshape(-1)[: count * len(order)].reshape(count, -1)  # now free
        grain = ROWS_PER_THREAD // count
        self._threads.split(
            lambda begin, end: assign_leaves(arrays["nodes"], rows, begin, end, leaves), size, grain
        )
        if size < len(order):
            find_leaves(self._threads, self._fixtures.matrix, splits, order[size:], leaves)
        outputs = trees.leaves["output"].copy()
        return QueuedTrees(splits, trees.leaf_counts, outputs, leaves, Pending.of(trees))

    def _quantize(
        self, arrays: dict[str, HostArray], floats: list[HostArray], rows: HostArray
    ) -> None:
        states, roots = arrays["states"], arrays["nodes"]["sums"][:, 0]
        states.view(np.uint8).fill(0)
        states["hessian_scale"] = 1
        row_comm = self._settings.row_comm
        channels = ["gradient_scale", "hessian_scale"][: arrays["pairs"].shape[2]]
        grain = ROWS_PER_THREAD // (len(states) * len(channels))
        counted: list[HostArray] = []
        summed: list[HostArray] = []

        def count(begin: int, end: int) -> None:
            counts = np.zeros((len(channels), len(states), COUNTER_COPIES, EXPONENTS), np.int64)
            for channel, own in enumerate(counts):
                count_exponents(floats[channel].view(np.uint32), rows[begin:end], own)
            counted.append(counts.sum(axis=2))

        def convert(begin: int, end: int) -> None:
            totals = np.full((3, len(states)), end - begin)  # a constant hessian is the count
            for channel, scale in enumerate(channels):
                pairs = arrays["pairs"][:, :, channel]
                quantize(floats[channel], rows[begin:end], states[scale], pairs, totals[channel])
            summed.append(totals)

        self._threads.split(count, len(rows), grain)
        shift = int(self._settings.params["outlier_shift"][0])
        row_comm.allreduce(counts := np.add.reduce(counted))
        for scale, own in zip(channels, counts, strict=True):
            choose_scales(own, shift, states, states[scale])
        require_finite(states)
        self._threads.split(convert, len(rows), grain)
        row_comm.allreduce(totals := np.add.reduce(summed))
        roots["g"], roots["h"], roots["n"] = totals

    def _results(self, arrays: dict[str, HostArray]) -> GrownTrees:
        states, min_gain_to_split = arrays["states"], self._settings.params["min_gain_to_split"][0]
        outputs = arrays["internal_nodes"], arrays["leaves"], arrays["sets"]
        internal_nodes, leaves, sets = (np.zeros(like.shape, like.dtype) for like in outputs)
        for tree, state in enumerate(states):
            scale, nodes = state["hessian_scale"], state["nodes"]
            grown = arrays["nodes"][tree, :nodes], arrays["node_sets"][tree]
            write_tree(
                min_gain_to_split, scale, *grown, internal_nodes[tree], leaves[tree], sets[tree]
            )
        return GrownTrees(states["leaves"].copy(), internal_nodes, leaves, sets)
