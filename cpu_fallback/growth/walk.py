"""Sends binned rows down grown trees."""

import numpy as np

from gpu_gbm.backend.binned import BinnedData
from gpu_gbm.backend.growth import GrownTrees
from gpu_gbm.backend.records import HostArray

from ..jit import kernel
from ..threads import Threads
from .binned import Codes, code_at, codes_of, goes_left

GRAIN = 4096
ABREAST = 16  # rows that walk together, so that their loads overlap


@kernel
def walk(
    data: Codes, branches: HostArray, sets: HostArray, rows: HostArray, leaves: HostArray
) -> None:
    """Set `leaves[row]` for each of `rows`. A one-leaf tree's first branch has `left` 0."""
    for first in range(0, len(rows), ABREAST):
        group = rows[first : first + ABREAST]
        walking = branches[0].left != 0
        for row in group:
            leaves[row] = 0 if walking else -1
        while walking:
            walking = False
            for row in group:
                at = leaves[row]
                if at >= 0:
                    branch = branches[at]
                    feature = data.features[branch.feature]
                    left = goes_left(feature, branch, sets[at], code_at(data, feature, row))
                    leaves[row] = branch.right + left * (branch.left - branch.right)
                    walking = True
        for row in group:
            leaves[row] = ~leaves[row]


def find_leaves(
    threads: Threads, data: Codes, trees: GrownTrees, rows: HostArray, leaves: HostArray
) -> None:
    def work(begin: int, end: int) -> None:
        for tree, branches in enumerate(trees.branches):
            walk(data, branches, trees.sets[tree], rows[begin:end], leaves[tree])

    threads.split(work, len(rows), GRAIN // len(leaves) + 1)


class CpuWalker:
    def __init__(self, threads: Threads, data: BinnedData) -> None:
        self._threads, self._codes = threads, codes_of(data)
        self._rows = np.arange(data.rows, dtype=np.int32)

    def find_leaves(self, trees: GrownTrees) -> HostArray:
        leaves = np.empty((len(trees.branches), len(self._rows)), np.int32)
        find_leaves(self._threads, self._codes, trees, self._rows, leaves)
        return leaves
