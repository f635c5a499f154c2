"""Guesses which nodes to expand next. A wrong guess costs time, and cannot change the tree."""

import numpy as np

from gpu_gbm.backend.records import HostArray
from gpu_gbm.backend.rounds import BUCKET_SHIFT, BUCKETS

from ..jit import helper


@helper
def _bucket_of(nodes: HostArray, id_: int, top: float, floor: float) -> int:
    """How far below `top`, the gain of the next split, a node's reach is.

    Its reach is the smallest gain on its way up to a committed split: it joins the tree no sooner.
    """
    reach = nodes[id_].split.gain if nodes[id_].branch < 0 else 0.0
    while nodes[id_].leaf < 0 and reach > floor:
        id_ = nodes[id_].parent
        reach = min(reach, nodes[id_].split.gain)
    if reach <= floor:
        return BUCKETS
    distance = np.float64(top).view(np.int64) - np.float64(reach).view(np.int64)
    return min(int(distance) >> BUCKET_SHIFT, BUCKETS)


@helper
def guess(
    nodes: HostArray, blocker: int, floor: float, remaining: int, tasks: HostArray, tally: HostArray
) -> int:
    """Fill `tasks` with `blocker`, then the nodes that would make the tree if none beat them.

    Returns how many. `tally` is scratch, for each bucket's uncommitted and unexpanded nodes.
    """
    used = 0
    for id_ in range(len(nodes)):
        bucket = nodes[id_].bucket = _bucket_of(nodes, id_, nodes[blocker].split.gain, floor)
        if bucket < BUCKETS:
            tally[bucket, 0] += 1
            tally[bucket, 1] += not nodes[id_].child
            used = max(used, bucket + 1)

    ahead = waiting = buckets = 0
    for bucket in range(used):
        buckets += ahead < remaining and waiting < len(tasks)
        ahead, waiting = ahead + tally[bucket, 0], waiting + tally[bucket, 1]
        tally[bucket, 0] = tally[bucket, 1] = 0

    tasks[0].node, picks = blocker, 1
    for id_ in range(len(nodes)):
        wanted = id_ != blocker and not nodes[id_].child and nodes[id_].bucket < buckets
        if wanted and picks < len(tasks):
            tasks[picks].node = id_
            picks += 1
    return picks
