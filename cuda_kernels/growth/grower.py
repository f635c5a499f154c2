"""Grows trees on the GPU. Rounds run in CUDA graphs, and the host waits about once per batch."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gpu_gbm.backend.binned import NARROW_CODES, STRIP, TILE, BinnedData, padded_row_bytes
from gpu_gbm.backend.growth import Batch, BinTrees, GrownTrees, GrowthSettings
from gpu_gbm.backend.records import Array, HostArray
from gpu_gbm.backend.rounds import BUCKETS, EXPONENTS
from gpu_gbm.backend.workspace import Traits, Workspace, require_finite
from gpu_gbm.errors import DeviceError

from ..runtime import Gpu
from .argument import BUILD_THREADS, GROWTH, ROUTE_CHUNK, ROW_THREADS, SCAN_THREADS, growth_source
from .walk import CudaWalker

ROUNDS_PER_GRAPH = 4
STATIC_SHARED_BYTES = 3072  # the most that a kernel needs beside its tile
MAX_COPIED_COLUMNS = 256  # past this, histograms dwarf routing and a copy by column wins nothing
MIN_COMPACTED_CODES = 2**24  # with fewer, scheduling each tree costs more than it saves
RESULTS = ("states", "branches", "leaves", "sets")
SCHEDULE = ("tile_counts", "tiles", "tile_columns", "tile_features")


class _Graphs(NamedTuple):
    start: Callable[[], None]  # everything up to the end of the first rounds
    more: Callable[[], None]
    argument: HostArray


class CudaGrower:
    def __init__(self, gpu: Gpu, data: BinnedData, settings: GrowthSettings) -> None:
        self._gpu, self._data = gpu, data
        planes = 2 if settings.constant_hessian else 3
        fits = planes * 4 * NARROW_CODES * TILE + STATIC_SHARED_BYTES <= gpu.shared_bytes
        lanes = TILE if fits else STRIP
        self._tile_bytes = planes * 4 * NARROW_CODES * lanes
        has_categorical = bool(data.layout.features["categorical"].any())
        is_shaped = settings.feature_rules is not None
        self._source = growth_source(settings.constant_hessian, has_categorical, is_shaped, lanes)

        free = gpu.free_bytes()
        self._workspace = Workspace(
            data,
            settings,
            Traits(
                tile_cells=NARROW_CODES * lanes,
                cell_bytes=8 * planes - 4,
                parallel_chunks=2 * gpu.multiprocessors,
                direct_rows=4096,
                route_chunk=ROUTE_CHUNK,
                min_chunk=1024,
                max_chunk=2**15,
                spare_bytes=free // 2,
            ),
        )
        if self._workspace.bytes > free:
            raise DeviceError(
                f"Growing trees needs {self._workspace.bytes:,} bytes on {gpu.name}, which has "
                f"{free:,} free. Use fewer rows, bins or leaves, a smaller histogram_pool_size, "
                'or device_type="cpu".'
            )
        self.batch_size = self._workspace.batch_size
        self._argument = np.zeros(1, GROWTH)
        self._argument["rules"], self._argument["sizes"] = settings.rules, self._workspace.sizes
        self._arrays: dict[str, Array] = {}
        self._allocate(settings)
        self._load_data(settings, spare_bytes=(free - self._workspace.bytes) // 4)
        for name, array in self._arrays.items():
            self._argument[name] = gpu.address(array)
        self._graphs: dict[tuple[int, ...], _Graphs] = {}
        self._expected_rounds = 0

    def _allocate(self, settings: GrowthSettings) -> None:
        xp, trees, buffers = self._gpu.xp, self.batch_size, self._workspace.buffers
        # The results lie in one block, so that one copy fetches them with the trees' states.
        self._result_type = np.dtype(
            [(name, buffers[name].dtype, (trees, *buffers[name].shape)) for name in RESULTS]
        )
        self._results = xp.zeros(self._result_type.itemsize, np.uint8)
        start = 0
        for name, buffer in buffers.items():
            if name in RESULTS:
                self._arrays[name] = self._results[start : start + trees * buffer.bytes]
                start += trees * buffer.bytes
            else:
                allocate = xp.zeros if name in ("exponents", "marks") else xp.empty
                self._arrays[name] = allocate((trees, buffer.bytes), np.uint8)
        self._sets = self._arrays["sets"].view(np.int32).reshape(trees, *buffers["sets"].shape)
        self._outputs = self._arrays["outputs"].view(np.float64)
        self._row_leaves = self._arrays["pairs"].view(np.int32).ravel()  # reuses their memory
        self._arrays["queues"] = xp.zeros(2, np.int32)
        self._cutoffs = xp.zeros(settings.classes, np.float64)
        self._masks = xp.empty((trees, len(self._data.layout.features)), np.bool_)
        self._keys = xp.empty(trees, np.uint64)
        self._argument["slot_words"] = self._workspace.slot_bytes // 8

    def _load_data(self, settings: GrowthSettings, spare_bytes: int) -> None:
        """Make the copies of the data that pay and fit, and upload the schedule."""
        gpu, data, layout = self._gpu, self._data, self._data.layout
        by_column = layout.narrow_columns <= MAX_COPIED_COLUMNS and data.narrow.size <= spare_bytes
        self._walker = CudaWalker(gpu, data, by_column)
        self._argument["data"] = self._walker.record
        self._arrays["groups"] = gpu.upload(settings.groups)
        if settings.feature_rules is not None:
            self._arrays["feature_rules"] = gpu.upload(settings.feature_rules)

        scheduler = self._workspace.scheduler
        kept = min(settings.tree_features or layout.narrow_columns, layout.narrow_columns)
        row_bytes = padded_row_bytes(kept)
        worthwhile = (
            row_bytes <= 0.75 * layout.row_bytes and data.narrow.size >= MIN_COMPACTED_CODES
        )
        self._compacts = worthwhile and self.batch_size * data.rows * row_bytes <= spare_bytes
        trees = self.batch_size if self._compacts else 1
        for name, part in zip(SCHEDULE, scheduler.full, strict=True):
            self._arrays[name] = gpu.upload(np.repeat(part, trees, axis=0))
        self._arrays["tile_codes"] = data.narrow
        if self._compacts:
            self._arrays["tile_codes"] = gpu.xp.empty((trees, data.rows, row_bytes), np.uint8)
        self._argument["compacted"] = self._compacts
        self._argument["tile_row_bytes"] = self._arrays["tile_codes"].shape[-1]
        self._argument["scheduled_columns"] = scheduler.full.columns.shape[1]
        self._argument["scheduled_features"] = scheduler.full.features.shape[1]

    def grow(self, batch: Batch) -> tuple[GrownTrees, Array]:
        gpu, trees, rows = self._gpu, len(batch.classes), self._data.rows
        self._upload_draws(batch)
        graphs = self._graphs_for(batch)
        graphs.start()
        # Trees in a row take about as many rounds, and a round too many costs less than a wait.
        launched, wanted = ROUNDS_PER_GRAPH, self._expected_rounds
        while True:
            while launched < wanted:
                graphs.more()
                launched += ROUNDS_PER_GRAPH
            results = gpu.download(self._results).view(self._result_type)[0]
            states = results["states"][:trees]
            if states["done"].all():
                break
            wanted = launched + max(1, launched // 2)
        self._expected_rounds = int(states["rounds"].max()) + 1
        require_finite(states)

        self._launcher("assign_leaves", self._row_blocks(trees), ROW_THREADS, graphs.argument)()
        branches, leaves, sets = (results[name][:trees] for name in RESULTS[1:])
        on_device = BinTrees(self._arrays["branches"], self._sets[:trees])
        row_leaves = self._row_leaves[: trees * rows].reshape(trees, rows)
        if batch.rows:
            self._walker.fill(row_leaves, on_device, batch.rows)
        grown = GrownTrees(states["leaves"], branches, leaves, sets, on_device, self._outputs)
        return grown, row_leaves

    def _upload_draws(self, batch: Batch) -> None:
        if batch.keys is not None:
            self._gpu.write(self._keys, batch.keys)
        if batch.features is not None:
            self._gpu.write(self._masks, batch.features)
            if self._compacts:
                schedule = self._workspace.scheduler.sampled(batch.features)
                for name, part in zip(SCHEDULE, schedule, strict=True):
                    self._gpu.write(self._arrays[name], part)

    def _graphs_for(self, batch: Batch) -> _Graphs:
        """Graphs hold pointers, so there is a pair for each set of arrays that has come in."""
        address, first = self._gpu.address, batch.classes.start
        offset = first * self._data.rows * 4
        fields = {
            "trees": len(batch.classes),
            "gradients": address(batch.gradients) + offset,
            "hessians": 0 if batch.hessians is None else address(batch.hessians) + offset,
            "sample": address(batch.rows and batch.rows.order),
            "sample_size": address(batch.rows and batch.rows.size),
            "masks": 0 if batch.features is None else address(self._masks),
            "keys": 0 if batch.keys is None else address(self._keys),
            "last_cutoffs": address(self._cutoffs) + first * 8,
        }
        key = tuple(fields.values())
        if key not in self._graphs:
            argument = self._argument.copy()
            for name, value in fields.items():
                argument[name] = value
            self._graphs[key] = self._capture(argument, len(batch.classes))
        return self._graphs[key]

    def _capture(self, argument: HostArray, trees: int) -> _Graphs:
        def launcher(name: str, blocks: int, threads: int) -> Callable[[], None]:
            return self._launcher(name, blocks, threads, argument)

        row_blocks, processors = self._row_blocks(trees), self._gpu.multiprocessors
        prologue = [
            launcher("count_exponents", row_blocks, ROW_THREADS),
            launcher("choose_units", trees, EXPONENTS),
            launcher("quantize", row_blocks, ROW_THREADS),
            launcher("start_trees", trees, BUCKETS),
        ]
        one_round = [
            launcher("route", 4 * processors, ROW_THREADS),
            launcher("build_histograms", processors, BUILD_THREADS),
            launcher("scan", processors, SCAN_THREADS),
            launcher("plan", trees, BUCKETS),
        ]
        if self._compacts:
            prologue.append(launcher("compact_columns", row_blocks, ROW_THREADS))
        if self._data.sparse:
            one_round.insert(0, launcher("mark_rows", 2 * processors, ROW_THREADS))
        if argument["rules"]["node_features"][0]:
            one_round.insert(0, launcher("draw_features", 2 * processors, ROW_THREADS))
        rounds = one_round * ROUNDS_PER_GRAPH
        return _Graphs(self._gpu.capture(prologue + rounds), self._gpu.capture(rounds), argument)

    def _row_blocks(self, trees: int) -> int:
        """A grid for passes over all rows, with as many blocks for each tree."""
        enough = -(-4 * self._gpu.multiprocessors // trees)
        return trees * min(enough, -(-self._data.rows // ROW_THREADS))

    def _launcher(
        self, name: str, blocks: int, threads: int, argument: HostArray
    ) -> Callable[[], None]:
        shared_bytes = self._tile_bytes if name in ("build_histograms", "scan") else 0
        kernel = self._gpu.kernel(self._source, name, shared_bytes)
        return lambda: kernel(blocks, threads, argument)
