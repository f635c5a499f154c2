"""The two steps of a round that work on tiles: building histograms, and scanning them."""

from typing import Any, NamedTuple

from gpu_gbm.backend.records import HostArray
from gpu_gbm.backend.rounds import DIRECT
from gpu_gbm.backend.schedule import NARROW

from ..intrinsics import exchange, relax
from ..jit import helper, step
from .histogram import Source, add_narrow, add_outliers, add_scattered, add_totals, flush
from .scan import Scanning, scan_tile
from .tree import CLEARED_PER_ITEM, Rows, Scratch, Trees, claim, owner_of, rows_of


class Tiles(NamedTuple):
    """The schedule and the gradients, each with a leading axis of trees."""

    counts: HostArray
    tiles: HostArray
    columns: HostArray
    pairs: HostArray
    gradients: HostArray
    hessians: HostArray  # without rows, if they are constant
    local_sums: HostArray  # int64 [tree, 3 * job]; empty unless workers vote
    locks: HostArray  # shared by all trees; a column's cells in a slot hash to one


@step
def clear_slots(trees: Trees, counts: HostArray) -> None:
    pieces = -(-trees.pool.shape[2] // CLEARED_PER_ITEM)
    while True:
        tree, item = claim(trees.queue, counts)
        if tree < 0:
            return
        job, first = trees.jobs[tree, item // pieces], item % pieces * CLEARED_PER_ITEM
        if job.accumulates:
            words = trees.pool[tree, job.slot, first : first + CLEARED_PER_ITEM]
            for word in range(len(words)):
                words[word] = 0


@helper
def _is_built_here(sizes: Any, columns: HostArray) -> bool:
    end = columns[-1].first_cell + columns[-1].cells
    return bool(columns[0].first_cell < sizes.end_built and end > sizes.first_built)


@step
def work_on_tiles(
    trees: Trees,
    counts: HostArray,
    scratch: Scratch,
    builds: bool,
    work: Tiles,
    rows: Rows,
    source: Source,
    scanning: Scanning,
) -> None:
    """If it `builds`, an item is a chunk's tile, else a job's.

    Direct jobs are built just before they are scanned. One function does both steps, so that
    building is compiled once.
    """
    while True:
        tree, item = claim(trees.queue, counts)
        if tree < 0:
            return
        state, jobs = trees.states[tree], trees.jobs[tree]
        part, number = divmod(
            item, work.counts[tree].built if builds else work.counts[tree].scanned
        )
        index = owner_of(part, jobs, state.jobs) if builds else part
        job, tile = jobs[index], work.tiles[tree, number]
        columns = work.columns[tree, tile.first_column : tile.first_column + tile.columns]
        if (builds and _is_built_here(trees.sizes[0], columns)) or job.mode == DIRECT:
            node = trees.nodes[tree, job.node]
            own, part = rows_of(rows, tree, job.node, node), part - job.first_chunk
            if builds:
                own = own[len(own) * part // job.chunks : len(own) * (part + 1) // job.chunks]
            pairs, shared = work.pairs[tree], job.chunks > 1
            cells = scratch.direct_cells if job.mode == DIRECT else trees.pool[tree, job.slot]
            if tile.kind == NARROW:
                add_narrow(scratch.packed, source, columns, own, pairs)
            else:
                add_scattered(scratch.packed, source, tile, columns, own, pairs, cells, shared)
            floats = work.gradients[tree], work.hessians[tree]
            if number == 0 and work.local_sums.shape[1]:
                add_totals(own, floats, state, work.local_sums[tree, 3 * index :])
            if state.has_outliers:
                add_outliers(source, tile, columns, own, floats, state, cells)
            # One lock for a column is far cheaper than an atomic for each sum, which outliers need.
            is_atomic = shared and state.has_outliers != 0
            for turn in range(len(columns)):
                lane = (turn + 5 * part) % len(columns)  # chunks begin with different columns
                place = lane * tile.stride
                first = place if job.mode == DIRECT else columns[lane].first_cell
                target = cells[3 * first : 3 * (first + columns[lane].cells)]
                lock = (columns[lane].column + 61 * (index + 7 * tree)) % len(work.locks)
                while shared and exchange(work.locks, lock, 1):
                    relax()
                flush(scratch.packed, place, target, job.accumulates != 0, is_atomic)
                if shared:
                    exchange(work.locks, lock, 0)
        if job.search and not builds:
            first = tile.first_feature
            listed = scanning.tile_features[tree, first : first + tile.features]
            where = tree, index, number
            scan_tile(trees, scanning, where, listed, scratch)
