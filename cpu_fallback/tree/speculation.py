"""Picks the nodes to expand next. A wrong pick costs time, and cannot change the tree."""

import numpy as np

from gpu_gbm.backend.records import HostArray
from gpu_gbm.backend.tree.state import BUCKET_SHIFT, BUCKETS, GAIN_THRESHOLD

from ..jit import helper
from .jobs import Limits


@helper
def _bucket_of(nodes: HostArray, id_: int, top: float, floor: float) -> int:
    """How far below `top`, the gain of the next split, a node's reach is.

    Its reach is the smallest gain on its way up to a committed split: it joins the tree no sooner.
    """
    reach = nodes[id_].split.gain if nodes[id_].internal < 0 else 0.0
    while nodes[id_].leaf < 0 and reach > floor:
        id_ = nodes[id_].parent
        reach = min(reach, nodes[id_].split.gain)
    if reach <= floor:
        return BUCKETS
    distance = np.float64(top).view(np.int64) - np.float64(reach).view(np.int64)
    return min(int(distance) >> BUCKET_SHIFT, BUCKETS)


@helper
def speculate(
    limits: Limits,
    nodes: HostArray,
    next_best: int,
    last_cutoff: float,
    tasks: HostArray,
    tally: HostArray,
) -> int:
    """Fill `tasks` with `next_best`, then the nodes that would make the tree if none beat them.

    Returns how many. `tally` is scratch, for each bucket's uncommitted and unexpanded nodes.
    """
    params, state = limits.params, limits.state
    tasks[0].node = next_best
    if nodes[next_best].forced >= 0:  # gains do not tell what comes next
        return 1
    remaining = params.num_leaves - state.leaves
    top = nodes[next_best].split.gain
    used = 0
    # Enough nodes must stay free to finish one split at a time.
    limit = min(max(1, (len(nodes) - state.nodes) // 2 - remaining + 1), len(tasks))
    floor = 0.0 if params.is_depthwise else GAIN_THRESHOLD * min(last_cutoff, top)
    for id_ in range(state.nodes):
        must_wait = params.is_depthwise and nodes[id_].depth != nodes[next_best].depth
        bucket = BUCKETS if must_wait else _bucket_of(nodes, id_, top, floor)
        nodes[id_].bucket = bucket
        if bucket < BUCKETS:
            tally[bucket, 0] += 1
            tally[bucket, 1] += not nodes[id_].child
            used = max(used, bucket + 1)

    ahead = waiting = buckets = 0
    for bucket in range(used):
        buckets += ahead * limits.sizes.speculation_factor < remaining and waiting < limit
        ahead, waiting = ahead + tally[bucket, 0], waiting + tally[bucket, 1]
        tally[bucket, 0] = tally[bucket, 1] = 0

    picks = 1
    for id_ in range(state.nodes):
        wanted = id_ != next_best and not nodes[id_].child and nodes[id_].bucket < buckets
        if wanted and picks < limit:
            tasks[picks].node = id_
            picks += 1
    return picks
