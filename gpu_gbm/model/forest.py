"""A forest as a few flat arrays, with LightGBM's numbering and decision rules."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from gpu_gbm.backend.records import HostArray
from gpu_gbm.errors import InputError, InputIndexError

INTERNAL_NODE = np.dtype(
    [
        ("feature", np.int32),
        ("decision_type", np.uint8),  # CATEGORICAL | DEFAULT_LEFT | missing type << MISSING_SHIFT
        ("threshold", np.float64),  # values up to this go left; 0 in a categorical internal node
        ("category_count", np.int32),  # how many of `Forest.categories` it sends left
        ("left", np.int32),  # an internal node of the same tree, or ~leaf
        ("right", np.int32),
        ("gain", np.float64),
        ("value", np.float64),
        ("weight", np.float64),
        ("count", np.int64),
    ]
)
LEAF = np.dtype([("value", np.float64), ("weight", np.float64), ("count", np.int64)])
TREE = np.dtype([("leaves", np.int32), ("shrinkage", np.float64)])
LINEAR_MODEL = np.dtype([("constant", np.float64), ("terms", np.int32)])
TERM = np.dtype([("feature", np.int32), ("coefficient", np.float64)])

CATEGORICAL = 1
DEFAULT_LEFT = 2
MISSING_SHIFT = 2
MISSING_NONE = 0
MISSING_ZERO = 1
MISSING_NAN = 2
ENDLESS = 1e300  # LightGBM's infinity. As a threshold it splits off only the missing values.


def run_starts(sizes: HostArray) -> HostArray:
    """Where each run of `sizes` begins, and then their total."""
    return np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)])


@dataclass(frozen=True, eq=False)
class LinearLeaves:
    """What LightGBM's `linear_tree` adds to a forest: each leaf is a constant plus some terms.

    A leaf's ordinary value serves when a feature of its terms is NaN.
    """

    in_tree: HostArray  # bool; in the other trees a leaf's constant is its value, without terms
    models: HostArray  # LINEAR_MODEL, one for each leaf
    terms: HostArray  # TERM

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls(
            np.concatenate([part.in_tree for part in parts]),
            np.concatenate([part.models for part in parts]),
            np.concatenate([part.terms for part in parts]),
        )

    def of(self, trees: slice, leaves: slice) -> Self:
        terms = slice(self.term_starts[leaves.start], self.term_starts[leaves.stop])
        return type(self)(self.in_tree[trees], self.models[leaves], self.terms[terms])

    @cached_property
    def term_starts(self) -> HostArray:
        """Each leaf's first term, and then the number of terms."""
        return run_starts(self.models["terms"])


@dataclass(frozen=True, eq=False)
class Forest:
    """Trees one after another. One of n leaves has n - 1 internal nodes, its root first."""

    trees: HostArray  # TREE
    internal_nodes: HostArray  # INTERNAL_NODE
    leaves: HostArray  # LEAF
    categories: HostArray  # int64; ascending within each internal node's run
    linear: LinearLeaves | None = None

    @classmethod
    def join(cls, forests: Sequence[Self]) -> Self:
        """The trees of all `forests`, in order."""
        is_linear = any(forest.linear for forest in forests)
        return cls(
            np.concatenate([np.empty(0, TREE), *(forest.trees for forest in forests)]),
            np.concatenate(
                [np.empty(0, INTERNAL_NODE), *(forest.internal_nodes for forest in forests)]
            ),
            np.concatenate([np.empty(0, LEAF), *(forest.leaves for forest in forests)]),
            np.concatenate([np.empty(0, np.int64), *(forest.categories for forest in forests)]),
            LinearLeaves.join([each.linear_leaves() for each in forests]) if is_linear else None,
        )

    def __len__(self) -> int:
        return len(self.trees)

    def between(self, first: int, last: int) -> Self:
        """Trees `first` to `last`, exclusive, sharing this forest's memory."""
        first_node, last_node = self.internal_node_starts[[first, last]]
        trees = slice(first, last)
        leaves = slice(self.leaf_starts[first], self.leaf_starts[last])
        return type(self)(
            self.trees[trees],
            self.internal_nodes[first_node:last_node],
            self.leaves[leaves],
            self.categories[self.category_starts[first_node] : self.category_starts[last_node]],
            self.linear.of(trees, leaves) if self.linear else None,
        )

    def linear_leaves(self) -> LinearLeaves:
        """`linear`, or what it would be if these ordinary trees stood among linear ones."""
        if self.linear:
            return self.linear
        models = np.zeros(len(self.leaves), LINEAR_MODEL)
        models["constant"] = self.leaves["value"]
        return LinearLeaves(np.zeros(len(self), np.bool_), models, np.empty(0, TERM))

    def require_constant_leaves(self, action: str) -> None:
        if self.linear:
            raise InputError(f"{action} cannot work on a model with linear trees (linear_tree).")

    def leaf_position(self, tree: int, leaf: int) -> int:
        """Where a leaf that the user names is in `leaves`."""
        if tree not in range(len(self)):
            raise InputIndexError(f"There is no tree {tree}: the model has {len(self)} trees.")
        if leaf not in range(size := self.trees["leaves"][tree]):
            raise InputIndexError(f"There is no leaf {leaf}: tree {tree} has {size} leaves.")
        return int(self.leaf_starts[tree] + leaf)

    @cached_property
    def leaf_starts(self) -> HostArray:
        """Each tree's first leaf, and then the number of leaves."""
        return run_starts(self.trees["leaves"])

    @cached_property
    def internal_node_starts(self) -> HostArray:
        """Each tree's first internal node, and then the number of internal nodes."""
        return run_starts(self.trees["leaves"] - 1)

    @cached_property
    def category_starts(self) -> HostArray:
        """Each internal node's first category, and then the number of categories."""
        return run_starts(self.internal_nodes["category_count"])
