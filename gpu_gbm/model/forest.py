"""A forest as a few flat arrays, with LightGBM's numbering and decision rules."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from gpu_gbm.backend.records import HostArray
from gpu_gbm.errors import InputError

BRANCH = np.dtype(
    [
        ("feature", np.int32),
        ("decision_type", np.uint8),  # CATEGORICAL | DEFAULT_LEFT | missing type << MISSING_SHIFT
        ("threshold", np.float64),  # values up to this go left; 0 in a categorical branch
        ("category_count", np.int32),  # how many of `Forest.categories` it sends left
        ("left", np.int32),  # a branch of the same tree, or ~leaf
        ("right", np.int32),
        ("gain", np.float64),
        ("value", np.float64),
        ("weight", np.float64),
        ("count", np.int64),
    ]
)
LEAF = np.dtype([("value", np.float64), ("weight", np.float64), ("count", np.int64)])
TREE = np.dtype([("leaves", np.int32), ("shrinkage", np.float64)])

CATEGORICAL, DEFAULT_LEFT, MISSING_SHIFT = 1, 2, 2
MISSING_NONE, MISSING_ZERO, MISSING_NAN = 0, 1, 2


def run_starts(sizes: HostArray) -> HostArray:
    """Where each run of `sizes` begins, and then their total."""
    return np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)])


@dataclass(frozen=True, eq=False)
class Forest:
    """Trees one after another. A tree of n leaves has n - 1 branches, the first being its root."""

    trees: HostArray  # TREE
    branches: HostArray  # BRANCH
    leaves: HostArray  # LEAF
    categories: HostArray  # int64; ascending within each branch's run

    @classmethod
    def join(cls, forests: Sequence[Self]) -> Self:
        """The trees of all `forests`, in order; no forests give an empty one."""
        return cls(
            np.concatenate([np.empty(0, TREE), *(forest.trees for forest in forests)]),
            np.concatenate([np.empty(0, BRANCH), *(forest.branches for forest in forests)]),
            np.concatenate([np.empty(0, LEAF), *(forest.leaves for forest in forests)]),
            np.concatenate([np.empty(0, np.int64), *(forest.categories for forest in forests)]),
        )

    def __len__(self) -> int:
        return len(self.trees)

    def between(self, first: int, last: int) -> Self:
        """Trees `first` to `last`, exclusive, sharing this forest's memory."""
        first_branch, last_branch = self.branch_starts[[first, last]]
        return type(self)(
            self.trees[first:last],
            self.branches[first_branch:last_branch],
            self.leaves[self.leaf_starts[first] : self.leaf_starts[last]],
            self.categories[self.category_starts[first_branch] : self.category_starts[last_branch]],
        )

    def leaf_position(self, tree: int, leaf: int) -> int:
        """Where a leaf that the user names is in `leaves`."""
        if tree not in range(len(self)):
            raise InputError(f"There is no tree {tree}: the model has {len(self)} trees.")
        if leaf not in range(size := self.trees["leaves"][tree]):
            raise InputError(f"There is no leaf {leaf}: tree {tree} has {size} leaves.")
        return int(self.leaf_starts[tree] + leaf)

    @cached_property
    def leaf_starts(self) -> HostArray:
        """Each tree's first leaf, and then the number of leaves."""
        return run_starts(self.trees["leaves"])

    @cached_property
    def branch_starts(self) -> HostArray:
        """Each tree's first branch, and then the number of branches."""
        return run_starts(self.trees["leaves"] - 1)

    @cached_property
    def category_starts(self) -> HostArray:
        """Each branch's first category, and then the number of categories."""
        return run_starts(self.branches["category_count"])
