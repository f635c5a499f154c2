"""Grows trees on the CPU, in the same rounds as the GPU. Each step of a round uses all threads."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpu_gbm.backend.binned import BinnedData
from gpu_gbm.backend.growth import FEATURE_RULE, Batch, BinTrees, GrownTrees, GrowthSettings
from gpu_gbm.backend.records import HostArray
from gpu_gbm.backend.rounds import BUCKETS, EXPONENTS
from gpu_gbm.backend.schedule import Schedule
from gpu_gbm.backend.workspace import Traits, Workspace, require_finite

from ..threads import Threads
from .binned import codes_of, sparse_part
from .draws import draw_features
from .histogram import MAX_CHUNK, PACKED_WORDS, TILE_CELLS, Source
from .leaves import assign_leaves
from .plan import Planning, plan
from .quantize import COUNTER_COPIES, choose_units, count_exponents, quantize
from .replay import write_tree
from .route import ROUTE_CHUNK, mark_rows, route
from .scan import Scanning
from .tiles import CLEARED_PER_ITEM, Scratch, Tiles, clear_slots, work_on_tiles
from .tree import Rows, Trees
from .walk import find_leaves

SPARE_BYTES = 2**31
MAX_COPIED_COLUMNS = 256  # past this, histograms dwarf routing and a copy by column wins nothing
# Waking a thread pays for this much work, in nanoseconds.
EFFORT_PER_THREAD = 100_000
ROW_EFFORT, CODE_EFFORT, CELL_EFFORT = 2, 0.5, 3


class CpuGrower:
    def __init__(self, threads: Threads, data: BinnedData, settings: GrowthSettings) -> None:
        traits = Traits(
            tile_cells=TILE_CELLS,
            cell_bytes=24,
            parallel_chunks=threads.count,
            direct_rows=1024,
            route_chunk=ROUTE_CHUNK,
            min_chunk=8192,
            max_chunk=MAX_CHUNK,
            spare_bytes=SPARE_BYTES,
        )
        self._threads, self._data, self._settings = threads, data, settings
        self._workspace = workspace = Workspace(data, settings, traits)
        self.batch_size = workspace.batch_size
        self._arrays = {
            name: np.empty((self.batch_size, *buffer.shape), buffer.dtype)
            for name, buffer in workspace.buffers.items()
        }
        self._cutoffs = np.zeros(settings.classes)
        self._all_rows = np.arange(data.rows, dtype=np.int32)
        self._queue, self._tally = np.zeros(1, np.int64), np.zeros((BUCKETS, 2), np.int64)

        layout, sparse = data.layout, sparse_part(data)
        by_column = layout.narrow_columns <= MAX_COPIED_COLUMNS
        self._codes = codes_of(data, threads if by_column else None)
        self._source = Source(
            data.narrow.reshape(-1),
            data.wide,
            sparse.row_starts,
            sparse.codes,
            layout.row_bytes,
            layout.narrow_columns,
        )
        self._codes_per_row = layout.columns + len(sparse.codes) / data.rows
        self._full_schedule = Schedule(
            *(np.repeat(part, self.batch_size, axis=0) for part in workspace.scheduler.full)
        )
        ends = 2, int(workspace.sizes["set_size"][0]), 2
        self._route_scratch = np.empty((threads.count, 3, ROUTE_CHUNK + 1), np.int32)
        self._tile_scratch = [
            Scratch(
                np.zeros(PACKED_WORDS, np.int64),
                np.empty((TILE_CELLS, 3), np.int64),
                np.empty(ends),
            )
            for _ in range(threads.count)
        ]

    def grow(self, batch: Batch) -> tuple[GrownTrees, HostArray]:
        count, classes = len(batch.classes), slice(batch.classes.start, batch.classes.stop)
        arrays = {name: array[:count] for name, array in self._arrays.items()}
        order = batch.rows.order if batch.rows else self._all_rows
        size = int(batch.rows.size[0]) if batch.rows else len(order)
        rows = Rows(order[:size], arrays["row_lists"])
        floats = [batch.gradients[classes], np.empty((count, 0), np.float32)]
        if batch.hessians is not None:
            floats[1] = batch.hessians[classes]

        self._quantize(arrays, floats, rows.sample)
        self._run_rounds(arrays, floats, rows, batch)
        trees = self._results(arrays)

        leaves = arrays["pairs"].reshape(-1)[: count * len(order)].reshape(count, -1)  # now free
        grain = EFFORT_PER_THREAD // count
        self._threads.split(
            lambda begin, end: assign_leaves(arrays["nodes"], rows, begin, end, leaves), size, grain
        )
        if size < len(order):
            find_leaves(self._threads, self._codes, trees.on_device, order[size:], leaves)
        return trees, leaves

    def _quantize(
        self, arrays: dict[str, HostArray], floats: list[HostArray], rows: HostArray
    ) -> None:
        states, roots = arrays["states"], arrays["nodes"]["sums"][:, 0]
        states.fill(0)
        states["hessian_unit"], roots["h"] = 1, len(rows)
        planes = [("gradient_unit", "g"), ("hessian_unit", "h")][: arrays["pairs"].shape[2]]
        grain = EFFORT_PER_THREAD // (len(states) * len(planes))
        counted: list[HostArray] = []
        summed: list[HostArray] = []

        def count(begin: int, end: int) -> None:
            counts = np.zeros((len(planes), len(states), COUNTER_COPIES, EXPONENTS), np.int64)
            for plane, own in enumerate(counts):
                count_exponents(floats[plane].view(np.uint32), rows[begin:end], own)
            counted.append(counts.sum(axis=2))

        def convert(begin: int, end: int) -> None:
            totals = np.empty((len(planes), len(states)), np.int64)
            for plane, (unit, _) in enumerate(planes):
                pairs = arrays["pairs"][:, :, plane]
                quantize(floats[plane], rows[begin:end], states[unit], pairs, totals[plane])
            summed.append(totals)

        self._threads.split(count, len(rows), grain)
        shift = int(self._settings.rules["outlier_shift"][0])
        for (unit, _), counts in zip(planes, np.add.reduce(counted), strict=True):
            choose_units(counts, shift, states, states[unit])
        require_finite(states)
        self._threads.split(convert, len(rows), grain)
        for (_, field), totals in zip(planes, np.add.reduce(summed), strict=True):
            roots[field] = totals

    def _run_rounds(
        self, arrays: dict[str, HostArray], floats: list[HostArray], rows: Rows, batch: Batch
    ) -> None:
        count, sizes, features = len(batch.classes), self._workspace.sizes, self._codes.features
        masks, schedule = batch.features, self._full_schedule
        if masks is None:
            masks = np.ones((count, len(features)), np.bool_)
        else:
            schedule = self._workspace.scheduler.sampled(masks)
        keys = np.zeros(count, np.uint64) if batch.keys is None else batch.keys
        pool = arrays["pool"].reshape(count, int(sizes["slots"][0]), -1, 3)
        nodes, tasks, marks = arrays["nodes"], arrays["tasks"], arrays["marks"]
        found = arrays["candidates"], arrays["candidate_sets"]
        settings, no_rules = self._settings, np.empty(0, FEATURE_RULE)
        feature_rules = no_rules if settings.feature_rules is None else settings.feature_rules
        fixed = settings.rules, sizes, features, feature_rules, settings.groups, self._queue
        by_node = nodes, arrays["node_sets"], arrays["node_groups"]
        trees = Trees(*fixed, arrays["states"], *by_node, masks, arrays["jobs"], pool)
        cutoffs = self._cutoffs[batch.classes.start :]
        lists = arrays["heap"], tasks, arrays["free_slots"], cutoffs, keys
        planning = Planning(self._tally, schedule.counts, *found, *lists)
        routing = tasks, rows, self._codes, marks, nodes["rows"]
        tiles = Tiles(*schedule[:3], arrays["pairs"], *floats)
        tiling = tiles, rows, self._source, Scanning(schedule.features, *found)

        cells, sparse = pool.shape[2], self._data.sparse
        pieces = -(-cells // CLEARED_PER_ITEM)
        share = (self._settings.tree_features or len(features)) / len(features)
        items, effort = np.zeros((4, count), np.int64), np.zeros(5, np.int64)
        to_route, to_build, to_scan, jobs = items
        while plan(trees, planning, len(rows.sample), items, effort):
            routed, built, scanned, cleared, direct = effort.tolist()
            if sparse:
                mark_rows(trees, tasks, sparse.feature_starts, sparse.feature_rows, marks)
            if self._settings.rules["node_features"][0]:
                cost = scanned * len(features) * 20
                self._step(cost, lambda _: draw_features(trees, jobs))
            self._step(
                routed * ROW_EFFORT,
                lambda thread: route(trees, to_route, self._route_scratch[thread], *routing),
            )
            self._step(cleared * cells, lambda _: clear_slots(trees, jobs * pieces, pieces))
            scan_effort = cells * share * CELL_EFFORT
            row_effort = ROW_EFFORT + self._codes_per_row * share * CODE_EFFORT
            self._step(
                built * row_effort,
                lambda t: work_on_tiles(trees, to_build, self._tile_scratch[t], True, *tiling),
            )
            self._step(
                scanned * scan_effort + direct * row_effort,
                lambda t: work_on_tiles(trees, to_scan, self._tile_scratch[t], False, *tiling),
            )

    def _step(self, effort: float, work: Callable[[int], Any]) -> None:
        """Let as many threads as `effort` pays for take items from the queue."""
        if effort:
            self._queue[0] = 0
            self._threads.run(work, int(effort) // EFFORT_PER_THREAD)

    def _results(self, arrays: dict[str, HostArray]) -> GrownTrees:
        states, min_gain = arrays["states"], self._settings.rules["min_gain"][0]
        branches, leaves, sets = (np.zeros_like(arrays[n]) for n in ("branches", "leaves", "sets"))
        for tree, (unit, nodes) in enumerate(states[["hessian_unit", "nodes"]].tolist()):
            grown = arrays["nodes"][tree, :nodes], arrays["node_sets"][tree]
            write_tree(min_gain, unit, *grown, branches[tree], leaves[tree], sets[tree])
        counts, outputs = states["leaves"].copy(), leaves["output"].copy()
        return GrownTrees(counts, branches, leaves, sets, BinTrees(branches, sets), outputs)
