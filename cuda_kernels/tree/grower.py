"""Grows trees on the GPU. Where it can, a CUDA graph repeats the expansion step by itself."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import batched, count
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from gpu_gbm.backend.binning.binned import NARROW_BINS, STRIP, TILE, BinnedData
from gpu_gbm.backend.records import HostArray
from gpu_gbm.backend.tree.grower import (
    MAX_FITS,
    BinTrees,
    Grower,
    GrownTrees,
    GrowthSettings,
    QueuedTrees,
    TreeGroup,
)
from gpu_gbm.backend.tree.parallel import PausedStep, learner_for
from gpu_gbm.backend.tree.state import BUCKETS, EXPONENTS
from gpu_gbm.backend.tree.workspace import Traits, Workspace, require_finite

from .. import while_graph
from ..runtime import Gpu
from .kernel_args import (
    BUILD_THREADS,
    GROWTH,
    PARTITION_CHUNK,
    ROW_THREADS,
    SEARCH_THREADS,
    growth_source,
)
from .memory import RESULTS, Memory

STATIC_SHARED_BYTES = 3072  # the most that a kernel needs beside its tile

type Launch = Callable[[], None]

_NUMBERS = count()  # tell growers apart, where an address might be used again


class _Announced(NamedTuple):
    group: TreeGroup  # keeps the arrays that `fields` point to
    fields: dict[str, int]
    companions: list[Grower]


class CudaGrower:
    def __init__(self, gpu: Gpu, data: BinnedData, settings: GrowthSettings) -> None:
        self._gpu = gpu
        self._data = data
        self._settings = settings
        channels = 2 if settings.constant_hessian else 3
        fits = channels * 4 * NARROW_BINS * TILE + STATIC_SHARED_BYTES <= gpu.shared_bytes
        lanes = TILE if fits else STRIP
        self._tile_bytes = channels * 4 * NARROW_BINS * lanes
        has_categorical = bool(data.layout.features["categorical"].any())
        self._counts_unpaid = settings.has_lazy_penalty
        pauses = settings.comm.count > 1 or self._counts_unpaid
        self._in_graph = not pauses and while_graph.is_supported()
        self._source_for = partial(growth_source, settings, has_categorical, lanes, self._in_graph)
        self._source = self._source_for(1)

        free = gpu.free_bytes()
        traits = Traits(
            tile_hist_bins=NARROW_BINS * lanes,
            hist_bin_bytes=8 * channels - 4,
            parallel_chunks=2 * gpu.multiprocessors,
            speculation_factor=1,
            direct_rows=4096,
            partition_chunk=PARTITION_CHUNK,
            min_chunk=1024,
            max_chunk=2**15,
            free_bytes=free,
        )
        workspace = Workspace(data, settings, traits)
        self.group_size = workspace.group_size
        self._memory = memory = Memory(gpu, data, settings, workspace, free)
        self._learner = learner_for(data.layout, settings, workspace)
        shape = self.group_size, *workspace.buffers["sets"].shape
        self._sets = memory.arrays["sets"].view(np.int32).reshape(shape)
        self._outputs = memory.view("outputs", np.float64)
        self._row_leaves = memory.arrays["pairs"].view(np.int32)  # reuses their memory

        # They hold pointers, so there is one for each set of arrays that has come in.
        self._programs: dict[tuple[int, ...], Sequence[Launch]] = {}
        self._shared_program: tuple[object, Sequence[Launch]] = None, ()  # of the latest companions
        self._number = next(_NUMBERS)
        self._announced: _Announced | None = None

    def announce(self, group: TreeGroup, companions: list[Grower]) -> None:
        if self._in_graph:
            self._announced = _Announced(group, self._memory.load(group), companions)
            companions.append(self)

    def grow(self, group: TreeGroup) -> QueuedTrees:
        memory = self._memory
        trees = len(group.classes)
        rows = self._data.rows
        if announced := self._announced:
            if self in announced.companions:
                _grow_together(announced.companions)
            self._announced = None
        elif self._in_graph:
            self._run_in_graph([_Fit(self, memory.load(group))])
        else:
            self._run_in_steps(memory.load(group))

        splits = BinTrees(memory.arrays["internal_nodes"], self._sets[:trees])
        row_leaves = self._row_leaves[: trees * rows].reshape(trees, rows)
        if group.rows:
            memory.leaf_lookup.fill(row_leaves, splits, group.rows)
        on_host = memory.results().then(partial(_grown_trees, trees))
        return QueuedTrees(splits, memory.arrays["leaf_counts"], self._outputs, row_leaves, on_host)

    @property
    def _optional_kernels(self) -> tuple[str, ...]:
        needs = {
            "compact_columns": self._memory.compacts,
            "mark_rows": self._data.sparse,
            "sample_features": self._settings.params["node_features"][0],
            "count_unpaid": self._counts_unpaid,
            "recut_jobs": self._settings.row_comm.count > 1,
        }
        return tuple(name for name, is_needed in needs.items() if is_needed)

    def _launches(self, fits: Sequence["_Fit"], condition: int = 0) -> dict[str, Launch]:
        """Each kernel's launch for `fits`, which are like this one; none that they do not need."""
        capacity = MAX_FITS if len(fits) > 1 else 1
        argument = np.zeros(capacity, GROWTH)
        for at, (grower, fields) in enumerate(fits):
            argument[at : at + 1] = grower._memory.argument(fields | {"condition": condition})
        trees = fits[0].fields["trees"]
        # Twice a fit's share, so that the last ones to finish still have much of the device.
        processors = min(self._gpu.multiprocessors, -(-2 * self._gpu.multiprocessors // len(fits)))
        blocks_per_tree = min(-(-4 * processors // trees), -(-self._data.rows // ROW_THREADS))
        over_rows = trees * blocks_per_tree, ROW_THREADS
        optional = {
            "compact_columns": over_rows,
            "mark_rows": (2 * processors, ROW_THREADS),
            "sample_features": (2 * processors, ROW_THREADS),
            "count_unpaid": over_rows,
            "recut_jobs": (trees, BUCKETS),
        }
        shapes = {
            "count_exponents": over_rows,
            "choose_scales": (trees, EXPONENTS),
            "quantize": over_rows,
            "start_trees": (trees, BUCKETS),
            "partition_rows": (4 * processors, ROW_THREADS),
            "build_histograms": (processors, BUILD_THREADS),
            "find_best_splits": (processors, SEARCH_THREADS),
            "plan": (trees, BUCKETS),
            "assign_leaves": over_rows,
        } | {name: optional[name] for name in self._optional_kernels}
        return {
            name: partial(self._kernel(name, capacity), (blocks, len(fits)), threads, argument)
            for name, (blocks, threads) in shapes.items()
        }

    def _kernel(self, name: str, capacity: int = 1) -> Callable[..., None]:
        shared_bytes = self._tile_bytes if name in ("build_histograms", "find_best_splits") else 0
        source = self._source if capacity == 1 else self._source_for(capacity)
        return self._gpu.kernel(source, name, shared_bytes)

    def _run_in_graph(self, fits: Sequence["_Fit"]) -> None:
        if len(fits) == 1:
            if (own := tuple(fits[0].fields.values())) not in self._programs:
                self._programs[own] = self._capture(fits)
            program = self._programs[own]
        else:
            key = [(grower._number, fields) for grower, fields in fits]
            if key != self._shared_program[0]:
                self._shared_program = key, self._capture(fits)
            program = self._shared_program[1]
        for launch in program:
            launch()

    def _capture(self, fits: Sequence["_Fit"]) -> Sequence[Launch]:
        """What comes before the expansion steps, their loop, and what comes after."""

        def expansion_step(condition: int) -> None:
            launches = self._launches(fits, condition)
            for launch in _among(launches, *_BUILDING, "find_best_splits", "plan"):
                launch()

        launches = self._launches(fits)
        start = _among(launches, "count_exponents", "choose_scales", "quantize", *_STARTING)
        loop = while_graph.WhileGraph(self._gpu, expansion_step)
        return self._gpu.capture(start), loop, launches["assign_leaves"]

    def _run_in_steps(self, fields: dict[str, int]) -> None:
        """The same kernels with a wait after each step: for workers, counts or an old driver."""
        memory = self._memory
        row_comm = self._settings.row_comm
        trees = fields["trees"]
        launches = self._launches([_Fit(self, fields)])
        launches["count_exponents"]()
        row_comm.allreduce(memory.view("exponents", np.int32))
        launches["choose_scales"]()
        launches["quantize"]()
        roots = memory.view("nodes", np.int64)[:trees, :3]
        row_comm.allreduce(totals := roots.copy())
        roots[...] = totals
        for launch in _among(launches, *_STARTING):
            launch()
        paused: PausedStep = _Paused(
            self._gpu, memory, self._kernel("find_best_splits"), memory.argument(fields)
        )
        while not (states := memory.results().read()["states"][:trees])["done"].all():
            for launch in _among(launches, *_BUILDING):
                launch()
            if self._counts_unpaid:
                counts = memory.arrays["unpaid_counts"].view(np.int32)
                counts.fill(0)
                launches["count_unpaid"]()
                row_comm.allreduce(
                    counts[: int(states["jobs"][0]) * len(self._data.layout.features)]
                )
            if self._learner:
                self._learner.search(paused, states["jobs"].tolist())
            else:
                launches["find_best_splits"]()
            launches["plan"]()
        launches["assign_leaves"]()


class _Fit(NamedTuple):
    grower: CudaGrower
    fields: dict[str, int]  # of its tree group, in the kernels' argument


def _grow_together(companions: list[Any]) -> None:
    """Launch once for all those that run the same kernels on as many trees."""
    alike: dict[object, list[_Fit]] = {}
    for grower in sorted(companions, key=attrgetter("_number")):
        fields = grower._announced.fields
        kind = grower._gpu, grower._source, grower._optional_kernels, fields["trees"]
        alike.setdefault(kind, []).append(_Fit(grower, fields))
    for fits in alike.values():
        for part in batched(fits, MAX_FITS):
            with part[0].grower._gpu.active():
                part[0].grower._run_in_graph(part)
    companions.clear()


def _grown_trees(trees: int, results: np.void) -> GrownTrees:
    states, internal_nodes, leaves, sets = (results[name][:trees] for name in RESULTS)
    require_finite(states)
    return GrownTrees(states["leaves"], internal_nodes, leaves, sets)


_STARTING = "start_trees", "compact_columns"
_BUILDING = "sample_features", "mark_rows", "partition_rows", "recut_jobs", "build_histograms"


def _among(launches: dict[str, Launch], *names: str) -> list[Launch]:
    return [launches[name] for name in names if name in launches]


class _Paused:
    def __init__(
        self, gpu: Gpu, memory: Memory, find_best_splits: Callable[..., None], argument: HostArray
    ) -> None:
        self._gpu = gpu
        self._queues = memory.arrays["queues"]
        self._find_best_splits = find_best_splits
        self._argument = argument
        self.xp = gpu.xp
        self.read = memory.read
        self.write = memory.write
        self.channels = memory.channels

    def find_best_splits(self, params: HostArray) -> None:
        self._argument["params"] = params
        self._queues.fill(0)
        self._find_best_splits(self._gpu.multiprocessors, SEARCH_THREADS, self._argument)
