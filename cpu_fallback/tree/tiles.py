"""The two phases that work on tiles: building histograms, and searching them for splits."""

from typing import Any, NamedTuple

from gpu_gbm.backend.records import HostArray
from gpu_gbm.backend.tree.state import DIRECT
from gpu_gbm.backend.tree.tiles import NARROW

from ..intrinsics import exchange, relax
from ..jit import helper, subroutine
from .find_splits import Searching, search_tile
from .histogram import (
    Source,
    add_narrow,
    add_outliers,
    add_scattered,
    add_totals,
    clear,
    flush,
    words_of,
)
from .state import CLEARED_PER_ITEM, Needed, Rows, Scratch, Trees, claim, owner_of, rows_of


class Tiles(NamedTuple):
    """The schedule and the gradients, each with a leading axis of trees."""

    counts: HostArray
    tiles: HostArray
    columns: HostArray
    pairs: HostArray
    gradients: HostArray
    hessians: HostArray  # without rows, if they are constant
    local_sums: HostArray  # int64 [tree, 3 * job]; empty unless workers vote
    locks: HostArray  # shared by all trees; each column of a node hashes to one


@subroutine
def clear_slots(trees: Trees, counts: HostArray) -> None:
    """Zero the histograms that several writers will add into. A thread owns a piece of one."""
    pieces = -(-trees.pool.shape[2] // CLEARED_PER_ITEM)
    while True:
        tree, item = claim(trees.queue, counts)
        if tree < 0:
            return
        job = trees.jobs[tree, item // pieces]
        first = item % pieces * CLEARED_PER_ITEM
        if job.accumulates:
            clear(trees.pool[tree, job.slot, first : first + CLEARED_PER_ITEM])


@helper
def _is_built_here(sizes: Any, columns: HostArray) -> bool:
    end = columns[-1].first_hist_bin + columns[-1].hist_bins
    return bool(columns[0].first_hist_bin < sizes.end_built and end > sizes.first_built)


@helper
def _store(
    packed: HostArray,
    tile: Any,
    columns: HostArray,
    slot: HostArray,
    job: Any,
    part: int,
    has_outliers: bool,
    locks: HostArray,
) -> None:
    """A lock for each column is far cheaper than an atomic for each sum, which outliers need."""
    is_shared = job.chunks > 1
    for turn in range(len(columns)):
        lane = (turn + 5 * part) % len(columns)  # chunks begin with different columns
        column = columns[lane]
        lock = (column.column + 61 * job.node) % len(locks)
        while is_shared and exchange(locks, lock, 1):
            relax()
        words = words_of(packed, tile, lane, column)
        hist_bins = slot[3 * column.first_hist_bin :]
        flush(words, hist_bins, job.accumulates != 0, is_shared and has_outliers)
        if is_shared:
            exchange(locks, lock, 0)


@subroutine
def work_on_tiles(
    trees: Trees,
    counts: HostArray,
    scratch: Scratch,
    builds: bool,
    work: Tiles,
    rows: Rows,
    source: Source,
    searching: Searching,
    mixed: Needed,
    constrained: Needed,
) -> None:
    """Build histograms if `builds`, and otherwise search them for their best splits.

    A thread owns a tile of a chunk when it builds, and adds to the pool under a lock for each
    column. It owns a tile of a job, and that tile's candidate, when it searches. Direct jobs are
    built just before they are searched. One function does both, so that building is compiled once.
    """
    while True:
        tree, item = claim(trees.queue, counts)
        if tree < 0:
            return
        state, jobs = trees.states[tree], trees.jobs[tree]
        part, number = divmod(
            item, work.counts[tree].built if builds else work.counts[tree].searched
        )
        index = owner_of(part, jobs, state.jobs) if builds else part
        job = jobs[index]
        tile = work.tiles[tree, number]
        columns = work.columns[tree, tile.first_column : tile.first_column + tile.columns]
        is_built = _is_built_here(trees.sizes[0], columns) if builds else job.mode == DIRECT
        if is_built:
            node = trees.nodes[tree, job.node]
            own = rows_of(rows, tree, job.node, node)
            part = part - job.first_chunk
            if builds:
                own = own[len(own) * part // job.chunks : len(own) * (part + 1) // job.chunks]
            pairs = work.pairs[tree]
            shared = job.chunks > 1
            hist_bins = trees.pool[tree, job.slot]  # a direct job has none, and needs none
            if tile.kind == NARROW:
                add_narrow(scratch.packed, source, columns, own, pairs)
            elif mixed is not None:
                add_scattered(scratch.packed, source, tile, columns, own, pairs, hist_bins, shared)
            floats = work.gradients[tree], work.hessians[tree]
            if constrained is not None and number == 0 and work.local_sums.shape[1]:
                add_totals(own, floats, state, work.local_sums[tree, 3 * index :])
            if state.has_outliers:
                add_outliers(source, tile, columns, own, floats, state, hist_bins)
            if builds:
                _store(
                    scratch.packed,
                    tile,
                    columns,
                    hist_bins,
                    job,
                    part,
                    state.has_outliers != 0,
                    work.locks,
                )
        if job.search and not builds:
            search_tile(trees, searching, (tree, index, number), tile, scratch, mixed, constrained)
        for lane in range(len(columns) if is_built else 0):
            clear(words_of(scratch.packed, tile, lane, columns[lane]))
