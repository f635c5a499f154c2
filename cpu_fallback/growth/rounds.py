"""Runs one batch's rounds, each step on as many threads as its work pays for."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from gpu_gbm.backend.binned import SparseCodes
from gpu_gbm.backend.growth import FEATURE_RULE, Batch, GrowthSettings
from gpu_gbm.backend.learners import FeatureParallel
from gpu_gbm.backend.records import HostArray
from gpu_gbm.backend.rounds import BUCKETS
from gpu_gbm.backend.schedule import Schedule

from ..jit import pinned
from ..threads import Threads
from .binned import Codes
from .draws import draw_features
from .histogram import Source
from .plan import Planning, plan
from .route import mark_rows, route
from .scan import Scanning
from .tiles import CLEARED_PER_ITEM, Tiles, clear_slots, work_on_tiles
from .tree import Rows, Scratch, Trees

# Rough costs in nanoseconds. Waking a thread pays for the first.
EFFORT_PER_THREAD = 100_000
ROW_EFFORT, CODE_EFFORT, CELL_EFFORT, CLEAR_EFFORT, DRAW_EFFORT = 2, 0.5, 2.5, 0.3, 20


class Kernels:
    """Those that run in every round. One fit always passes them the same types."""

    def __init__(self) -> None:
        self.plan, self.route = pinned(plan), pinned(route)
        self.clear_slots, self.work_on_tiles = pinned(clear_slots), pinned(work_on_tiles)


class Fixtures(NamedTuple):
    """What all batches of a fit share."""

    threads: Threads
    kernels: Kernels
    settings: GrowthSettings
    sizes: HostArray
    codes: Codes
    source: Source
    sparse: SparseCodes | None
    cutoffs: HostArray  # [class]
    route_scratch: HostArray  # [thread]
    tile_scratch: Sequence[Scratch]


class Rounds:
    """`arrays` is the workspace, cut to the batch's trees. It is also a learner's paused Round."""

    xp: Any = np

    def __init__(
        self,
        fixtures: Fixtures,
        arrays: dict[str, HostArray],
        batch: Batch,
        schedule: Schedule,
        rows: Rows,
        floats: Sequence[HostArray],
    ) -> None:
        self._fixtures, self._arrays, self._rows = fixtures, arrays, rows
        self._kernels = fixtures.kernels
        settings, features, count = fixtures.settings, fixtures.codes.features, len(batch.classes)
        no_rules = np.empty(0, FEATURE_RULE)
        self._trees = Trees(
            rules=settings.rules,
            sizes=fixtures.sizes,
            features=features,
            feature_rules=no_rules if settings.feature_rules is None else settings.feature_rules,
            groups=settings.groups,
            queue=np.zeros(1, np.int64),
            masks=np.ones((count, len(features)), bool)
            if batch.features is None
            else batch.features,
            pool=arrays["pool"],
            **{
                name: arrays[name]
                for name in ("states", "nodes", "node_sets", "node_groups", "jobs")
            },
        )
        found = arrays["candidates"], arrays["candidate_sets"]
        self._planning = Planning(
            np.zeros((BUCKETS, 2), np.int64),
            schedule.counts,
            *found,
            arrays["heap"],
            arrays["tasks"],
            arrays["free_slots"],
            fixtures.cutoffs[batch.classes.start :],
            np.zeros(count, np.uint64) if batch.keys is None else batch.keys,
        )
        values = arrays["pairs"], floats[0], floats[1], arrays["local_sums"].view(np.int64)
        tiles = Tiles(schedule.counts, schedule.tiles, schedule.columns, *values)
        scanning = Scanning(schedule.features, *found, arrays["feature_gains"])
        self._tiling = tiles, rows, fixtures.source, scanning
        self._items, self._effort = np.zeros((4, count), np.int64), np.zeros(5, np.int64)

        share = (settings.tree_features or len(features)) / len(features)
        codes = fixtures.codes.columns + len(fixtures.codes.sparse_codes) / rows.lists.shape[2]
        self._row_effort = ROW_EFFORT + codes * share * CODE_EFFORT
        self._job_effort = self._trees.pool.shape[2] / 3 * share * CELL_EFFORT

    def run(self, learner: FeatureParallel | None) -> None:
        size, jobs = len(self._rows.sample), self._items[3]
        while self._kernels.plan(self._trees, self._planning, size, self._items, self._effort):
            self._build()
            if learner:
                learner.search(self, jobs.tolist())
            else:
                self._scan(self._trees)

    def _build(self) -> None:
        trees, fixtures, kernels = self._trees, self._fixtures, self._kernels
        tasks, marks = self._planning.tasks, self._arrays["marks"]
        to_route, to_build, _, jobs = self._items
        routed, built, scanned, cleared, _ = self._effort.tolist()
        if sparse := fixtures.sparse:
            mark_rows(trees, tasks, sparse.feature_starts, sparse.feature_rows, marks)
        if trees.rules["node_features"][0]:
            self._step(
                scanned * len(trees.features) * DRAW_EFFORT, lambda _: draw_features(trees, jobs)
            )
        routing = tasks, self._rows, fixtures.codes, marks, trees.nodes["rows"]
        self._step(
            routed * ROW_EFFORT,
            lambda thread: kernels.route(trees, to_route, fixtures.route_scratch[thread], *routing),
        )
        words = trees.pool.shape[2]
        pieces = -(-words // CLEARED_PER_ITEM)
        self._step(
            cleared * words * CLEAR_EFFORT,
            lambda _: kernels.clear_slots(trees, jobs * pieces, pieces),
        )
        self._work_on_tiles(trees, to_build, built * self._row_effort, builds=True)

    def _scan(self, trees: Trees) -> None:
        _, _, scanned, _, direct = self._effort.tolist()
        effort = scanned * self._job_effort + direct * self._row_effort
        self._work_on_tiles(trees, self._items[2], effort, builds=False)

    def _work_on_tiles(self, trees: Trees, items: HostArray, effort: float, builds: bool) -> None:
        kernel, scratch = self._kernels.work_on_tiles, self._fixtures.tile_scratch
        self._step(
            effort,
            lambda thread: kernel(trees, items, scratch[thread], builds, *self._tiling),
        )

    def _step(self, effort: float, work: Callable[[int], Any]) -> None:
        """Let as many threads as `effort` pays for take items from the queue."""
        if effort:
            self._trees.queue[0] = 0
            self._fixtures.threads.run(work, int(effort) // EFFORT_PER_THREAD)

    def scan(self, rules: HostArray) -> None:
        self._scan(self._trees._replace(rules=rules))

    def read(self, buffer: str, tree: int, first: int, last: int) -> HostArray:
        return self._arrays[buffer][tree, first:last].copy()

    def write(self, buffer: str, tree: int, first: int, entries: HostArray) -> None:
        self._arrays[buffer][tree, first : first + len(entries)] = entries

    def planes(self) -> Sequence[HostArray]:
        pool = self._trees.pool
        return [pool.reshape(-1, pool.shape[2])[:, field::3] for field in range(3)]
