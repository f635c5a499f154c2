"""The iterations so far, turned from trees over bins into the model's trees over values."""

from bisect import bisect_right
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpu_gbm.backend.ops.linear import NO_COLUMN, LeafModels
from gpu_gbm.backend.records import HostArray
from gpu_gbm.backend.tree.grower import GrownTrees
from gpu_gbm.data.raw_columns import linear_features
from gpu_gbm.data.table import Bins
from gpu_gbm.model.forest import (
    CATEGORICAL,
    DEFAULT_LEFT,
    INTERNAL_NODE,
    LEAF,
    LINEAR_MODEL,
    MISSING_SHIFT,
    TERM,
    TREE,
    Forest,
    LinearLeaves,
)
from gpu_gbm.utils.interrupts import uninterrupted

MAX_WAITING_LEAVES = 2**18


class NewTrees(NamedTuple):
    trees: GrownTrees
    factor: float  # turns their outputs into values
    max_step: float  # no leaf's value is larger in size
    shrinkages: HostArray  # what the model file is to say of each
    models: LeafModels | None = None  # on the host; for all the trees of a fit, or for none


class TreeStore:
    """Converts many iterations at a time, which keeps NumPy calls out of each."""

    def __init__(self, bins: Bins, classes: int, initial: Forest | None) -> None:
        self._bins = bins
        self._classes = classes
        self._parts = [Forest.join([initial] if initial else [])]  # a copy, as DART edits it
        self._first_iterations = [0]  # of each part
        self.iterations = self._converted = len(self._parts[0]) // classes
        self._waiting: list[NewTrees] = []

    def append(self, batches: Sequence[NewTrees]) -> None:
        """Add one iteration."""
        self._waiting += batches
        self.iterations += 1
        if len(self._waiting) * batches[0].trees.leaves.size > MAX_WAITING_LEAVES:
            self.settle()

    def pop(self) -> None:
        self.settle()
        if len(self._parts) > 1 and not len(self._parts[-1]):
            del self._parts[-1], self._first_iterations[-1]
        self._parts[-1] = self._parts[-1].between(0, len(self._parts[-1]) - self._classes)
        self.iterations = self._converted = self.iterations - 1

    def iteration(self, number: int) -> Forest:
        """One iteration's trees. Writing to them changes the history."""
        if number >= self._converted:
            self.settle()
        part = bisect_right(self._first_iterations, number) - 1
        first = (number - self._first_iterations[part]) * self._classes
        return self._parts[part].between(first, first + self._classes)

    def forest(self) -> Forest:
        """A copy of all trees."""
        self.settle()
        return Forest.join(self._parts)

    def settle(self) -> None:
        """Convert the trees that wait. Those that wait together must have arrays of one shape."""
        if not self._waiting:
            return
        converted = _convert(self._waiting, self._bins)
        with uninterrupted():
            if not len(self._parts[-1]):
                del self._parts[-1], self._first_iterations[-1]
            self._parts.append(converted)
            self._first_iterations.append(self._converted)
            self._waiting = []
            self._converted = self.iterations


def _convert(waiting: Sequence[NewTrees], bins: Bins) -> Forest:
    counts = np.concatenate([new.trees.leaf_counts for new in waiting])
    batch_sizes = [len(new.shrinkages) for new in waiting]
    factors = np.repeat([new.factor for new in waiting], batch_sizes)
    limits = np.repeat(np.repeat([new.max_step for new in waiting], batch_sizes), counts)

    def used(name: str, sizes: HostArray) -> HostArray:
        """The first `sizes` entries of each tree's array `name`."""
        parts = [getattr(new.trees, name) for new in waiting]
        stacked = np.concatenate(parts, dtype=parts[0].dtype)  # or NumPy compares every field
        result: HostArray = stacked[np.arange(stacked.shape[1]) < sizes[:, None]]
        return result

    def convert(grown: HostArray, dtype: np.dtype[np.void], sizes: HostArray) -> HostArray:
        result = np.zeros(len(grown), dtype)
        result["value"] = grown["output"] * np.repeat(factors, sizes) + 0.0  # never -0
        result["weight"], result["count"] = grown["weight"], grown["count"]
        return result

    trees = np.empty(len(counts), TREE)
    shrinkages = np.concatenate([new.shrinkages for new in waiting])
    trees["leaves"], trees["shrinkage"] = counts, np.where(counts > 1, shrinkages, 1)
    grown = used("internal_nodes", counts - 1)
    internal_nodes = convert(grown, INTERNAL_NODE, counts - 1)
    for name in ("feature", "left", "right", "gain"):
        internal_nodes[name] = grown[name]
    categories = _translate_splits(grown, used("sets", counts - 1), bins, internal_nodes)
    leaves = convert(used("leaves", counts), LEAF, counts)
    leaves["value"] = np.clip(leaves["value"], -limits, limits)
    models = [new.models for new in waiting if new.models]
    linear = _linear_leaves(models, counts, linear_features(bins)) if models else None
    return Forest(trees, internal_nodes, leaves, categories, linear)


def _linear_leaves(
    parts: Sequence[LeafModels], counts: HostArray, features: HostArray
) -> LinearLeaves:
    models = LeafModels._make(map(np.concatenate, zip(*parts, strict=True)))
    is_leaf = (np.arange(len(models.sizes) // len(counts)) < counts[:, None]).ravel()
    is_term = np.arange(models.columns.shape[1]) < models.sizes[:, None]
    is_term &= models.columns != NO_COLUMN
    records = np.empty(counts.sum(), LINEAR_MODEL)
    records["constant"], records["terms"] = models.constants[is_leaf], is_term.sum(axis=1)[is_leaf]
    terms = np.empty(is_term.sum(), TERM)
    terms["feature"] = features[models.columns[is_term]]
    terms["coefficient"] = models.coefficients[is_term]
    return LinearLeaves(np.ones(len(counts), np.bool_), records, terms)


def _translate_splits(
    grown: HostArray, sets: HostArray, bins: Bins, internal_nodes: HostArray
) -> HostArray:
    """Fill in how `internal_nodes` decide, and return their categories."""
    feature = grown["feature"]
    sizes = grown["set_size"]
    first_value = bins.starts[feature]
    is_categorical = sizes > 0
    internal_nodes["category_count"] = sizes
    internal_nodes["threshold"] = np.where(
        is_categorical, 0, bins.values[first_value + grown["threshold"]]
    )
    internal_nodes["decision_type"] = (
        is_categorical * CATEGORICAL
        | grown["default_left"] * DEFAULT_LEFT
        | bins.missing_type[feature] << MISSING_SHIFT
    )
    owner, member = np.nonzero(np.arange(sets.shape[1]) < sizes[:, None])
    categories = bins.values[first_value[owner] + sets[owner, member]].astype(np.int64)
    ascending: HostArray = categories[np.lexsort((categories, owner))]
    return ascending
