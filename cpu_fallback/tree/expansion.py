"""Runs a tree group's expansion steps, on as many threads as their work pays for.

An expansion step has several *phases*, with a barrier after each (see spin_barrier.py). The leader
alone plans. In every other phase, threads claim items from a queue and own what they claim.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gpu_gbm.backend.binning.binned import SparseBinIndices
from gpu_gbm.backend.records import HostArray
from gpu_gbm.backend.tree.grower import FEATURE_PARAMS, GrowthSettings, TreeGroup
from gpu_gbm.backend.tree.parallel import FeatureParallel
from gpu_gbm.backend.tree.state import BUCKETS
from gpu_gbm.backend.tree.tiles import Schedule

from ..jit import kernel
from ..spin_barrier import PHASE, enter, have_all_left, leave, open_phase, run_in_phases
from ..threads import Threads
from .binned import BinMatrix
from .count_unpaid import count_unpaid
from .find_splits import Searching
from .histogram import Source
from .node_sampling import sample_features
from .partition import Partitioning, mark_rows, partition_rows
from .plan import Planning, plan
from .state import (
    BUILDING,
    CLEARING,
    MARKING,
    PARTITIONING,
    PHASES,
    PLANNING,
    SAMPLING,
    SEARCHING,
    Needed,
    Rows,
    Scratch,
    Trees,
)
from .tiles import Tiles, clear_slots, work_on_tiles

# Rough costs of a tree in nanoseconds: per row, per bin index, and per leaf and histogram bin.
ROW_EFFORT, INDEX_EFFORT, HIST_BIN_EFFORT = 20, 2, 4
LONG_EFFORT = 100_000_000  # Ctrl-C should not wait for more
LOCKS = 1024
COUNTED_PER_THREAD = 200_000  # rows; fewer do not pay for waking one
WHOLE_TREES, STEP_BY_STEP = -2, -3  # in place of a last phase; the latter lets Ctrl-C in


class Work(NamedTuple):
    """What the phases take, beside the trees."""

    items: HostArray  # [phase, tree]: how many there are in this expansion step
    rows: Rows
    planning: Planning
    partitioning: Partitioning
    tiles: Tiles
    source: Source
    searching: Searching


@kernel
def run_phases(
    trees: Trees,
    work: Work,
    scratch: Scratch,
    gate: HostArray,
    is_leader: bool,
    last: int,
    mixed: Needed,
    constrained: Needed,
) -> bool:
    """Tells the leader whether the trees, or else the `last` phase, are done."""
    joined = -1
    while True:
        if is_leader:
            if not have_all_left(gate):
                return False
            if gate[PHASE] == last:
                return True
            gate[PHASE] = (gate[PHASE] + 1) % len(work.items)
            trees.queue[0] = 0
            if gate[PHASE] == PLANNING:
                if not plan(trees, work.planning, len(work.rows.sample), work.items, constrained):
                    return True
                if last == STEP_BY_STEP:
                    return False
                continue
            open_phase(gate)
        else:
            joined = enter(gate, joined)
            if joined < 0:
                return False

        phase = gate[PHASE]
        items = work.items[phase]
        if mixed is not None and phase == MARKING:
            mark_rows(trees, items, work.partitioning)
        elif constrained is not None and phase == SAMPLING:
            sample_features(trees, items)
        elif phase == PARTITIONING:
            partition_rows(trees, items, scratch.sides, work.rows, work.partitioning, mixed)
        elif phase == CLEARING:
            clear_slots(trees, items)
        elif phase >= BUILDING:
            tiling = work.tiles, work.rows, work.source, work.searching, mixed, constrained
            work_on_tiles(trees, items, scratch, phase == BUILDING, *tiling)
        leave(gate, is_leader)


class Fixtures(NamedTuple):
    """What all tree groups of a fit share."""

    threads: Threads
    settings: GrowthSettings
    sizes: HostArray
    matrix: BinMatrix
    is_mixed: bool  # see `Needed`
    source: Source
    sparse: SparseBinIndices
    cutoffs: HostArray  # [class]
    scratch: Sequence[Scratch]  # [thread]


def _variant(fixtures: Fixtures, trees: Trees) -> tuple[Needed, Needed]:
    """`mixed` and `constrained`. The second brings the first, so that there are three kernels."""
    if (
        len(trees.feature_params)
        or len(trees.forced_splits)
        or trees.params["node_features"][0]
        or fixtures.settings.learner == "voting"
    ):
        return True, True
    return fixtures.is_mixed or None, None


class ExpansionLoop:
    """Implements `PausedStep`. `arrays` is the workspace, cut to the group's trees."""

    xp: Any = np

    def __init__(
        self,
        fixtures: Fixtures,
        arrays: dict[str, HostArray],
        group: TreeGroup,
        schedule: Schedule,
        rows: Rows,
        floats: Sequence[HostArray],
    ) -> None:
        self._fixtures = fixtures
        self._arrays = arrays
        settings = fixtures.settings
        features = fixtures.matrix.features
        count = len(group.classes)
        self._unpaid = group.unpaid
        own = settings if group.feature_params is None else group
        self._trees = Trees(
            params=settings.params,
            sizes=fixtures.sizes,
            features=features,
            feature_params=np.empty(0, FEATURE_PARAMS)
            if own.feature_params is None
            else own.feature_params,
            forced_splits=settings.forced_splits
            if group.forced_splits is None
            else group.forced_splits,
            interaction_groups=settings.interaction_groups,
            queue=np.zeros(1, np.int64),
            masks=np.ones((count, len(features)), bool)
            if group.features is None
            else group.features,
            pool=arrays["pool"],
            **{
                name: arrays[name]
                for name in ("states", "nodes", "node_sets", "node_groups", "jobs")
            },
        )
        found = arrays["candidates"], arrays["candidate_sets"]
        planning = Planning(
            np.zeros((BUCKETS, 2), np.int64),
            schedule.counts,
            *found,
            arrays["heap"],
            arrays["tasks"],
            arrays["free_slots"],
            fixtures.cutoffs[group.classes.start :],
            np.zeros(count, np.uint64) if group.keys is None else group.keys,
        )
        values = arrays["pairs"], floats[0], floats[1], arrays["local_sums"].view(np.int64)
        listed = fixtures.sparse.feature_starts, fixtures.sparse.feature_rows
        partitioned = arrays["tasks"], arrays["marks"], arrays["nodes"]["rows"]
        self._work = Work(
            np.zeros((len(PHASES), count), np.int64),
            rows,
            planning,
            Partitioning(fixtures.matrix, *listed, *partitioned),
            Tiles(*schedule[:3], *values, np.zeros(LOCKS, np.int64)),
            fixtures.source,
            Searching(schedule.features, *found, arrays["feature_gains"], arrays["unpaid_counts"]),
        )
        self._variant = _variant(fixtures, self._trees)

        share = (settings.tree_features or len(features)) / len(features)
        bin_indices = (
            fixtures.matrix.columns + len(fixtures.matrix.sparse_bin_indices) / rows.lists.shape[2]
        )
        hist_bins = int(fixtures.sizes["hist_bins"][0]) * int(settings.params["num_leaves"][0])
        row_effort = ROW_EFFORT + bin_indices * share * INDEX_EFFORT
        self._effort = count * int(
            len(rows.sample) * row_effort + hist_bins * share * HIST_BIN_EFFORT
        )

    def run(self, learner: FeatureParallel | None) -> None:
        if not learner and self._unpaid is None:
            is_long = self._effort > LONG_EFFORT
            self._run_phases(self._trees, PLANNING, STEP_BY_STEP if is_long else WHOLE_TREES)
            return
        while True:
            self._run_phases(self._trees, PLANNING, BUILDING)
            if self._trees.states["done"].all():
                return
            if self._unpaid is not None:
                self._count_unpaid(self._unpaid)
            if learner:
                learner.search(self, self._trees.states["jobs"].tolist())
            else:
                self._run_phases(self._trees, SEARCHING, SEARCHING)

    def _count_unpaid(self, unpaid: HostArray) -> None:
        trees, rows = self._trees, self._work.rows
        jobs = trees.jobs[0, : trees.states["jobs"][0]]
        counts = self._arrays["unpaid_counts"][0, : len(jobs)]
        shares = [np.zeros_like(counts)]

        def count(begin: int, end: int) -> None:
            shares.append(share := np.zeros_like(counts))
            count_unpaid(trees.nodes[0], jobs, rows, unpaid, begin, end, share)

        if len(rows.sample):
            self._fixtures.threads.split(count, len(rows.sample), COUNTED_PER_THREAD)
        counts[...] = sum(shares)
        self._fixtures.settings.row_comm.allreduce(counts)

    def find_best_splits(self, params: HostArray) -> None:
        self._run_phases(self._trees._replace(params=params), SEARCHING, SEARCHING)

    def _run_phases(self, trees: Trees, first: int, last: int) -> None:
        threads, scratch = self._fixtures.threads, self._fixtures.scratch

        def take_part(thread: int, gate: HostArray) -> bool:
            own = scratch[thread], gate, thread == 0
            return run_phases(trees, self._work, *own, last, *self._variant)

        run_in_phases(threads, self._effort, first, take_part)

    def read(self, buffer: str, tree: int, first: int, last: int) -> HostArray:
        return self._arrays[buffer][tree, first:last].copy()

    def write(self, buffer: str, tree: int, first: int, entries: HostArray) -> None:
        self._arrays[buffer][tree, first : first + len(entries)] = entries

    def channels(self) -> Sequence[HostArray]:
        pool = self._trees.pool
        return [pool.reshape(-1, pool.shape[2])[:, field::3] for field in range(3)]
