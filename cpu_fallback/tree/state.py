"""The workspace as kernels take it, and how threads find their work among a tree group's trees."""

from typing import Any, Literal, NamedTuple

from gpu_gbm.backend.records import HostArray

from ..intrinsics import atomic_add
from ..jit import helper, slicer

# The phases of an expansion step, in order.
PHASES = PLANNING, MARKING, SAMPLING, PARTITIONING, CLEARING, BUILDING, SEARCHING = range(7)
CLEARED_PER_ITEM = 2**16

# Whether a fit needs some part of the growth kernel. If an argument is None, numba does not
# compile the branches that `is not None` guards. There are two of these:
#   mixed: a feature is categorical, wide or sparse
#   constrained: feature_params, forced splits, node sampling or voting
type Needed = Literal[True] | None


class Trees(NamedTuple):
    """What every phase needs. From `states` on, arrays have a leading axis of trees."""

    params: HostArray
    sizes: HostArray
    features: HostArray
    feature_params: HostArray  # empty if there are none
    interaction_groups: HostArray
    forced_splits: HostArray
    queue: HostArray  # counts the items that threads have claimed in this phase
    states: HostArray
    nodes: HostArray
    node_sets: HostArray
    node_groups: HostArray  # the interaction groups that hold every feature on its path
    masks: HostArray
    jobs: HostArray
    # int64 [tree, slot, word]: each histogram bin's g, h and n, flat so as to vectorise
    pool: HostArray


class Rows(NamedTuple):
    """Where the nodes' rows are listed."""

    sample: HostArray  # the root's
    lists: HostArray  # [tree, depth % 2, position]


class Scratch(NamedTuple):
    """One thread's own."""

    sides: HostArray  # for partition.py
    packed: HostArray  # a tile; zero between items
    ends: HostArray  # for categorical.py
    channels: HostArray  # for prefilter.py


@slicer
def rows_of(rows: Rows, tree: int, id_: int, node: Any) -> HostArray:
    first = first_row(id_, node)
    listed: HostArray = rows.lists[tree, node.depth % 2] if node.depth else rows.sample
    return listed[first : first + node.rows]


@helper
def first_row(id_: int, node: Any) -> int:
    return int(node.anchor if id_ % 2 else node.anchor - node.rows)


@helper
def claim(queue: HostArray, counts: HostArray) -> tuple[int, int]:
    """The next item's tree and its number there, given each tree's count; -1 after the last."""
    item = atomic_add(queue, 0, 1)
    for tree in range(len(counts)):
        if item < counts[tree]:
            return tree, item
        item -= counts[tree]
    return -1, 0


@helper
def owner_of(chunk: int, listed: HostArray, count: int) -> int:
    """Which of the first `count` tasks or jobs holds `chunk`."""
    owner = 0
    while owner + 1 < count and listed[owner + 1].first_chunk <= chunk:
        owner += 1
    return owner
