"""Ends an expansion step and writes the next one's work."""

import math
from typing import Any, NamedTuple

import numpy as np

from gpu_gbm.backend.records import HostArray
from gpu_gbm.backend.tree.state import BUILD, FORCED_ORDER, STORED, SUBTRACT

from ..jit import helper, subroutine
from .best_first import commit_best_first
from .gain import (
    Sums,
    beats,
    child_output,
    children_l2,
    minus,
    plain_output,
    read_sums,
    side_of,
    write_sums,
)
from .jobs import Limits, add_job, child_mode, child_sums, cut_jobs, keeps_slot, mode_from_rows
from .monotone import tighten
from .node_sampling import child_key
from .partition import PARTITION_CHUNK
from .speculation import speculate
from .state import (
    BUILDING,
    CLEARED_PER_ITEM,
    CLEARING,
    MARKING,
    PARTITIONING,
    SAMPLING,
    SEARCHING,
    Needed,
    Trees,
    first_row,
)


class Planning(NamedTuple):
    """All but the first have a leading axis of trees."""

    tally: HostArray
    tile_counts: HostArray
    candidates: HostArray
    candidate_sets: HostArray
    heap: HostArray
    tasks: HostArray
    free_slots: HostArray
    last_cutoffs: HostArray
    keys: HostArray


@helper
def _collect(node: Any, members: HostArray, candidates: HostArray, sets: HostArray) -> None:
    """Give a node the best of its tiles' splits."""
    node.split.gain = 0
    for tile in range(len(candidates)):
        split = candidates[tile]
        if beats(split.gain, split.feature + 0, split.order + 0, node.split):
            node.split = split
            for member in range(split.set_size):
                members[member] = sets[tile, member]


@helper
def _child_outputs(limits: Limits, features: HostArray, node: Any) -> tuple[float, float]:
    params = limits.params
    scales = limits.state.gradient_scale, limits.state.hessian_scale
    l2 = children_l2(params, features[node.split.feature])
    if node.split.order == FORCED_ORDER:
        l2 = params.lambda_l2
    parent = node.output, node.low, node.high
    sums = read_sums(node.split.left)
    left = side_of(params, scales, sums, l2)
    right = side_of(params, scales, minus(read_sums(node.sums), sums), l2)
    return child_output(params, left, parent), child_output(params, right, parent)


@helper
def _start_node(node: Any, sums: Sums, output: float, low: float, high: float) -> None:
    write_sums(node.sums, sums)
    node.output = output
    node.low = low
    node.high = high
    node.split.gain = node.child = node.rows = node.depth = 0
    node.parent = node.internal = node.leaf = node.slot = node.forced = -1


@helper
def _expand(trees: Trees, tree: int, limits: Limits, task: Any, free_slots: HostArray) -> None:
    """Make a node's children, if the pool has the slots for them."""
    state = limits.state
    nodes = trees.nodes[tree]
    groups = trees.node_groups[tree]
    parent = nodes[task.node]
    jobs = trees.jobs[tree, state.jobs :]
    for side in range(2):
        jobs[side].mode = child_mode(limits, parent, side)
    if (jobs[0].mode == BUILD) + (jobs[1].mode == BUILD) > state.free_slots:
        return
    parent.child, task.first_chunk = state.nodes, state.task_chunks
    state.nodes, state.tasks = state.nodes + 2, state.tasks + 1
    state.task_chunks -= -parent.rows // PARTITION_CHUNK

    outputs = _child_outputs(limits, trees.features, parent)
    feature = parent.split.feature
    monotone = trees.feature_params[feature].monotone if len(trees.feature_params) else 0
    for side in range(2):
        id_ = parent.child + side
        node = nodes[id_]
        _start_node(node, child_sums(parent, side), outputs[side], parent.low, parent.high)
        node.key = child_key(parent.key, side)
        node.parent = task.node
        node.depth = parent.depth + 1
        if parent.forced >= 0:
            forced = trees.forced_splits[parent.forced]
            node.forced = forced.right if side else forced.left
        node.anchor = first_row(task.node + 0, parent) + side * parent.rows
        bound = (
            outputs[1 - side] if limits.params.is_intermediate else (outputs[0] + outputs[1]) / 2
        )
        if monotone and (monotone > 0) == (side == 1):
            node.low = bound
        elif monotone:
            node.high = bound
        for word in range(groups.shape[1]):
            groups[id_, word] = groups[task.node, word] & trees.interaction_groups[feature, word]
        node.slot = parent.slot if jobs[side].mode == SUBTRACT else -1
        add_job(limits, jobs[side], id_, node, free_slots)
    for side in range(2):
        jobs[side].sibling_slot = jobs[1 - side].slot


@helper
def _start_tree(
    limits: Limits, root: Any, groups: HostArray, free_slots: HostArray, size: int
) -> None:
    """Make the root, whose sums `quantize` has left in place."""
    params = limits.params
    state = limits.state
    sums = read_sums(root.sums)
    state.nodes = 1
    state.leaves = 1
    state.free_slots = len(free_slots)
    for slot in range(len(free_slots)):
        free_slots[slot] = slot
    for word in range(len(groups)):
        groups[word] = ~np.uint64(0)
    side = side_of(params, (state.gradient_scale, state.hessian_scale), sums, params.lambda_l2)
    _start_node(root, sums, plain_output(params, side), -math.inf, math.inf)
    root.leaf = 0
    root.rows = size
    root.anchor = size


@helper
def _is_outdated(trees: Trees, limits: Limits, nodes: HostArray, id_: int) -> bool:
    """Bring a leaf's monotone bounds up to date, and tell whether its split now breaks them.

    Bounds only lower gains, so that need not be known until the leaf is the best.
    """
    left, right = _child_outputs(limits, trees.features, nodes[id_])
    tighten(nodes[: limits.state.nodes], trees.features, trees.feature_params, id_)
    return bool(min(left, right) < nodes[id_].low or max(left, right) > nodes[id_].high)


@helper
def _is_released(state: Any, node: Any) -> bool:
    """Free a leaf of its forced split if that, or an earlier one, gains nothing; and tell."""
    if node.forced < 0 or (node.split.gain > 0 and not state.forcing_ended):
        return False
    state.forcing_ended = True
    node.forced = -1
    return True


@subroutine
def plan(trees: Trees, work: Planning, size: int, items: HostArray, constrained: Needed) -> bool:
    """Commit each tree's known splits and write its next work, while the other threads wait.

    A tree without nodes gets a root of `size` rows. Sets how many `items` each phase has for each
    tree. Returns whether any tree is unfinished.
    """
    growing = False
    params = trees.params[0]
    pieces = -(-trees.pool.shape[2] // CLEARED_PER_ITEM)
    for tree in range(len(trees.states)):
        state, nodes, jobs = trees.states[tree], trees.nodes[tree], trees.jobs[tree]
        limits = Limits(params, trees.sizes[0], state)
        free_slots = work.free_slots[tree]
        tiles, tasks = work.tile_counts[tree], work.tasks[tree]
        for index in range(state.jobs):
            id_ = jobs[index].node
            searched = tiles.searched * jobs[index].search
            node = nodes[id_]
            found = work.candidates[tree, index, :searched]
            _collect(node, trees.node_sets[tree, id_], found, work.candidate_sets[tree, index])
            if node.slot >= 0 and not keeps_slot(limits, node, nodes[0]):
                free_slots[state.free_slots] = node.slot
                node.slot = -1
                state.free_slots += 1
        single = jobs[0].node + 0 if state.jobs == 1 else -1
        state.tasks = state.task_chunks = state.jobs = state.job_chunks = 0

        is_new = not state.nodes
        if is_new:
            _start_tree(limits, nodes[0], trees.node_groups[tree, 0], free_slots, size)
            nodes[0].key = work.keys[tree]
            nodes[0].forced = 0 if len(trees.forced_splits) else -1
        next_best = (
            0 if is_new else commit_best_first(params, state, work.heap[tree], nodes, single)
        )
        if next_best < 0:
            state.done = True
            work.last_cutoffs[tree] = state.cutoff
        elif (
            is_new
            or _is_released(state, nodes[next_best])
            or (
                constrained is not None
                and params.is_intermediate
                and _is_outdated(trees, limits, nodes, next_best)
            )
        ):
            node = nodes[next_best]
            mode = mode_from_rows(limits, read_sums(node.sums), node.depth + 0)
            jobs[0].mode = STORED if node.slot >= 0 else mode
            add_job(limits, jobs[0], next_best, node, free_slots)
        else:
            state.expansion_steps += 1
            picks = speculate(limits, nodes, next_best, work.last_cutoffs[tree], tasks, work.tally)
            for pick in range(picks):
                task = tasks[state.tasks]
                task.node = tasks[pick].node
                _expand(trees, tree, limits, task, free_slots)

        cut_jobs(limits, nodes, jobs[: state.jobs])
        items[MARKING, tree], items[PARTITIONING, tree] = state.tasks, state.task_chunks
        items[SAMPLING, tree] = state.jobs if params.node_features else 0
        items[CLEARING, tree] = state.jobs * pieces
        items[BUILDING, tree] = state.job_chunks * tiles.built
        items[SEARCHING, tree] = state.jobs * tiles.searched
        growing |= not state.done
    return growing
