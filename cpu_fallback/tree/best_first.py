"""Commits the splits known so far, in best-first order. This alone decides the tree."""

from typing import Any

import numpy as np

from gpu_gbm.backend.records import HostArray
from gpu_gbm.backend.tree.state import FORCED_ORDER

from ..jit import helper, kernel


@helper
def _precedes(nodes: HostArray, first: int, second: int, is_depthwise: bool) -> bool:
    """LightGBM's order: forced splits, then the larger gain, the lower feature, the lower leaf."""
    a, b = nodes[first], nodes[second]
    if a.forced != b.forced:
        return bool(np.uint32(a.forced) < np.uint32(b.forced))
    if is_depthwise and a.depth != b.depth:
        return bool(a.depth < b.depth)
    if a.split.gain != b.split.gain:
        return bool(a.split.gain > b.split.gain)
    if a.split.feature != b.split.feature:
        return bool(a.split.feature < b.split.feature)
    return bool(a.leaf < b.leaf)


@helper
def _push(state: Any, heap: HostArray, nodes: HostArray, node: int, is_depthwise: bool) -> None:
    at = state.heap_size + 0
    state.heap_size += 1
    while at and _precedes(nodes, node, heap[(at - 1) // 2].node + 0, is_depthwise):
        heap[at].node = heap[(at - 1) // 2].node
        at = (at - 1) // 2
    heap[at].node = node


@helper
def _pop(state: Any, heap: HostArray, nodes: HostArray, is_depthwise: bool) -> None:
    state.heap_size -= 1
    at = 0
    node = heap[state.heap_size].node + 0
    while 2 * at + 1 < state.heap_size:
        child = 2 * at + 1
        if child + 1 < state.heap_size:
            child += _precedes(nodes, heap[child + 1].node + 0, heap[child].node + 0, is_depthwise)
        if not _precedes(nodes, heap[child].node + 0, node, is_depthwise):
            break
        heap[at].node = heap[child].node
        at = child
    heap[at].node = node


@helper
def commit_best_first(
    params: Any, state: Any, heap: HostArray, nodes: HostArray, single: int
) -> int:
    """Commit splits until the next one's children are not known yet, and return that node.

    Returns -1 once the tree is finished. The heap holds the tree's leaves that can split or are
    forced to. If not -1, `single` has just been searched by itself: the root, or once again the
    best leaf.
    """
    is_depthwise = params.is_depthwise != 0
    first = single
    newcomers = 1 if single >= 0 else 0
    while True:
        if newcomers and state.heap_size:
            _pop(state, heap, nodes, is_depthwise)  # the leaf that they replace
        for id_ in range(first, first + newcomers):
            if nodes[id_].split.gain > 0 or nodes[id_].forced >= 0:
                _push(state, heap, nodes, id_, is_depthwise)
        if state.leaves == params.num_leaves or not state.heap_size:
            return -1
        node = nodes[heap[0].node]
        if not node.child:
            return int(heap[0].node)
        state.cutoff = min(state.cutoff, node.split.gain) if state.leaves > 1 else node.split.gain
        node.internal = state.leaves - 1
        nodes[node.child].leaf = node.leaf
        nodes[node.child + 1].leaf = state.leaves
        state.leaves += 1
        first = node.child + 0
        newcomers = 2


@helper
def _number(node: Any) -> int:
    return int(node.internal if node.internal >= 0 else ~node.leaf)


@kernel
def write_tree(
    min_gain_to_split: float,
    scale: float,
    nodes: HostArray,
    node_sets: HostArray,
    internal_nodes: HostArray,
    leaves: HostArray,
    sets: HostArray,
) -> None:
    """Write the committed nodes out as internal nodes and leaves. `scale` is the hessians'."""
    for id_ in range(len(nodes)):
        node = nodes[id_]
        split = nodes[id_].split
        if node.internal >= 0:
            internal = internal_nodes[node.internal]
            internal.gain = split.gain + min_gain_to_split
            internal.output = node.output
            internal.weight = node.sums.h * scale
            internal.count = node.sums.n
            internal.feature, internal.threshold = split.feature, split.threshold
            internal.default_left, internal.set_size = split.default_left, split.set_size
            internal.left = _number(nodes[node.child])
            internal.right = _number(nodes[node.child + 1])
            internal.is_forced = split.order == FORCED_ORDER
            for member in range(split.set_size):
                sets[node.internal, member] = node_sets[id_, member]
        elif node.leaf >= 0:
            leaf = leaves[node.leaf]
            leaf.output = node.output if id_ else 0  # a tree that cannot split adds nothing
            leaf.weight = node.sums.h * scale
            leaf.count = node.sums.n
