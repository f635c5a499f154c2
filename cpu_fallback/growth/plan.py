"""Ends a round and writes the next one's work."""

from typing import Any, NamedTuple

from gpu_gbm.backend.records import HostArray
from gpu_gbm.backend.rounds import BUILD, DIRECT, PATIENCE, SKIP, SUBTRACT

from ..jit import helper, kernel
from .draws import child_key
from .gain import Sums, beats, children_l2, minus, output_of, read_sums, shrink, write_sums
from .guess import guess
from .replay import replay
from .route import ROUTE_CHUNK
from .tree import Trees, first_row

ROUTED, BUILT, SCANNED, CLEARED, DIRECTLY_BUILT = range(5)  # what `plan` counts


class Planning(NamedTuple):
    """All but the first two have a leading axis of trees."""

    features: HostArray
    tally: HostArray
    tile_counts: HostArray
    candidates: HostArray
    candidate_sets: HostArray
    heap: HostArray
    tasks: HostArray
    free_slots: HostArray
    last_cutoffs: HostArray
    keys: HostArray


class _Limits(NamedTuple):
    rules: Any
    sizes: Any
    state: Any


@helper
def _can_split(limits: _Limits, sums: Sums, depth: int) -> bool:
    rules, hessian = limits.rules, sums[1] * limits.state.hessian_unit
    is_large = sums[2] // 2 >= rules.min_rows and hessian >= 2 * rules.min_hessian
    return bool(is_large and depth < rules.max_depth)


@helper
def _mode_alone(limits: _Limits, sums: Sums, depth: int) -> int:
    """How a node gets a histogram from its own rows. Outliers can only be added in the pool."""
    if not _can_split(limits, sums, depth):
        return SKIP
    return (
        DIRECT if sums[2] <= limits.sizes.direct_rows and not limits.state.has_outliers else BUILD
    )


@helper
def _child_sums(node: Any, side: int) -> Sums:
    left = read_sums(node.split.left)
    return minus(read_sums(node.sums), left) if side else left


@helper
def _larger_side(node: Any) -> int:
    return 1 if 2 * node.split.left.n < node.sums.n else 0


@helper
def _child_mode(limits: _Limits, parent: Any, side: int) -> int:
    if parent.slot >= 0:
        return SUBTRACT if side == _larger_side(parent) else BUILD
    return _mode_alone(limits, _child_sums(parent, side), parent.depth + 1)


@helper
def _keeps_slot(limits: _Limits, node: Any, root: Any) -> bool:
    """A histogram is kept if subtracting from it will pay, and the node has enough of the rows.

    So few nodes do that the pool always has room for two more, and nothing is ever evicted.
    """
    if node.split.gain <= 0 or node.sums.n * limits.sizes.kept_slots < root.sums.n:
        return False
    return _mode_alone(limits, _child_sums(node, _larger_side(node)), node.depth + 1) == BUILD


@helper
def _collect(node: Any, members: HostArray, candidates: HostArray, sets: HostArray) -> None:
    """Give a new node the best of its tiles' splits."""
    for tile in range(len(candidates)):
        split = candidates[tile]
        if beats(split.gain, split.feature, split.order + 0, node.split):
            node.split = split
            for member in range(split.set_size):
                members[member] = sets[tile, member]


@helper
def _add_node(
    limits: _Limits, node: Any, job: Any, sums: Sums, l2: float, free_slots: HostArray
) -> None:
    """Fill in a node and its job, given its depth and the job's mode."""
    rules, state = limits.rules, limits.state
    write_sums(node.sums, sums)
    gradient = shrink(rules, sums[0] * state.gradient_unit)
    node.output = output_of(rules, gradient, sums[1] * state.hessian_unit + l2)
    node.split.gain = node.child = node.rows = 0
    node.branch = node.leaf = node.slot = -1
    if job.mode == BUILD:
        state.free_slots -= 1
        node.slot = free_slots[state.free_slots]
    job.node, job.search = (
        state.nodes,
        job.mode != SKIP and _can_split(limits, sums, node.depth + 0),
    )
    state.nodes, state.jobs = state.nodes + 1, state.jobs + 1


@helper
def _expand(
    limits: _Limits,
    nodes: HostArray,
    task: Any,
    jobs: HostArray,
    features: HostArray,
    free_slots: HostArray,
) -> None:
    """Make a node's children, if the pool has the slots for them."""
    state, parent = limits.state, nodes[task.node]
    for side in range(2):
        jobs[side].mode = _child_mode(limits, parent, side)
    if (jobs[0].mode == BUILD) + (jobs[1].mode == BUILD) > state.free_slots:
        return
    parent.child, task.first_chunk = state.nodes, state.task_chunks
    state.tasks, state.task_chunks = (
        state.tasks + 1,
        state.task_chunks - (-parent.rows // ROUTE_CHUNK),
    )
    l2 = children_l2(limits.rules, features[parent.split.feature])
    for side in range(2):
        node = nodes[parent.child + side]
        node.key, node.parent, node.depth = child_key(parent.key, side), task.node, parent.depth + 1
        node.anchor = first_row(task.node + 0, parent) + side * parent.rows
        _add_node(limits, node, jobs[side], _child_sums(parent, side), l2, free_slots)
        if jobs[side].mode == SUBTRACT:
            node.slot = parent.slot
    for side in range(2):
        jobs[side].sibling_slot = nodes[parent.child + 1 - side].slot


@helper
def _cut_jobs(limits: _Limits, nodes: HostArray, jobs: HostArray) -> int:
    """Cut the jobs' rows into chunks that keep the threads busy. Returns how many rows."""
    sizes, state, total = limits.sizes, limits.state, 0
    for index in range(len(jobs)):
        if jobs[index].mode == BUILD:
            total += nodes[jobs[index].node].sums.n
    waves = total // (sizes.max_chunk * sizes.wave) + 1
    chunk_rows = max(total // (waves * sizes.wave) + 1, sizes.min_chunk)
    for index in range(len(jobs)):
        job = jobs[index]
        job.chunks = -(-nodes[job.node].sums.n // chunk_rows) if job.mode == BUILD else 0
        job.first_chunk, state.job_chunks = state.job_chunks, state.job_chunks + job.chunks
        has_writers = job.chunks > 1 or state.has_outliers != 0 or sizes.has_overflow != 0
        job.accumulates = job.mode == BUILD and has_writers
    return total


@kernel
def plan(trees: Trees, work: Planning, size: int, items: HostArray, effort: HostArray) -> bool:
    """Advance every tree, from nothing if it has no nodes yet; `size` rows are sampled.

    Sets each step's `items` per tree and its `effort` in rows or jobs. Returns whether any is left.
    """
    growing = False
    for step in range(len(effort)):
        effort[step] = 0
    for tree in range(len(trees.states)):
        state, nodes, jobs = trees.states[tree], trees.nodes[tree], trees.jobs[tree]
        limits, free_slots = _Limits(trees.rules[0], trees.sizes[0], state), work.free_slots[tree]
        tiles, tasks, root = work.tile_counts[tree], work.tasks[tree], nodes[0]
        for index in range(state.jobs):
            id_, scanned = jobs[index].node, tiles.scanned * jobs[index].search
            node, found = nodes[id_], work.candidates[tree, index, :scanned]
            _collect(node, trees.node_sets[tree, id_], found, work.candidate_sets[tree, index])
            if node.slot >= 0 and not _keeps_slot(limits, node, root):
                free_slots[state.free_slots], node.slot = node.slot, -1
                state.free_slots += 1
        state.tasks = state.task_chunks = state.jobs = state.job_chunks = 0

        blocker = replay(limits.rules, state, work.heap[tree], nodes) if state.nodes else -1
        if not state.nodes:
            state.leaves, state.free_slots = 1, len(free_slots)
            for slot in range(len(free_slots)):
                free_slots[slot] = slot
            sums, root.depth, root.key = (root.sums.g, root.sums.h, size), 0, work.keys[tree]
            jobs[0].mode = _mode_alone(limits, sums, root.depth + 0)
            _add_node(limits, root, jobs[0], sums, limits.rules.l2, free_slots)
            root.leaf, root.rows, root.anchor = 0, size, size
        elif blocker >= 0:
            state.rounds += 1
            remaining = limits.rules.max_leaves - state.leaves
            # Enough nodes must stay free to finish one split at a time.
            room = max(1, (len(nodes) - state.nodes) // 2 - remaining + 1)
            floor = PATIENCE * min(work.last_cutoffs[tree], nodes[blocker].split.gain)
            picks = guess(nodes[: state.nodes], blocker, floor, remaining, tasks[:room], work.tally)
            for pick in range(picks):
                task = tasks[state.tasks]
                task.node = tasks[pick].node
                _expand(limits, nodes, task, jobs[state.jobs :], work.features, free_slots)
                effort[ROUTED] += nodes[task.node].rows
        elif not state.done:
            state.done, work.last_cutoffs[tree] = True, state.cutoff

        effort[BUILT] += _cut_jobs(limits, nodes, jobs[: state.jobs])
        for index in range(state.jobs):
            effort[SCANNED] += jobs[index].search
            effort[DIRECTLY_BUILT] += nodes[jobs[index].node].sums.n * (jobs[index].mode == DIRECT)
            effort[CLEARED] += jobs[index].accumulates
        items[ROUTED, tree], items[BUILT, tree] = state.task_chunks, state.job_chunks * tiles.built
        items[SCANNED, tree], items[CLEARED, tree] = state.jobs * tiles.scanned, state.jobs
        growing |= not state.done
    return growing
