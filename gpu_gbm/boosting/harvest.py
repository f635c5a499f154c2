"""Turns trees over bins into the model's trees over values."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpu_gbm.backend.growth import GrownTrees
from gpu_gbm.backend.records import HostArray
from gpu_gbm.data.table import Bins
from gpu_gbm.model.forest import (
    BRANCH,
    CATEGORICAL,
    DEFAULT_LEFT,
    LEAF,
    MISSING_SHIFT,
    TREE,
    Forest,
)

MAX_WAITING_LEAVES = 2**18


class _Waiting(NamedTuple):
    trees: GrownTrees
    rate: float
    biases: Sequence[float]


class Harvest:
    """Collects trees, and converts many at a time: that keeps NumPy calls out of each iteration."""

    def __init__(self, bins: Bins) -> None:
        self._bins = bins
        self._forests: list[Forest] = []
        self._waiting: list[_Waiting] = []

    def add(self, trees: GrownTrees, rate: float, biases: Sequence[float]) -> None:
        """A leaf's value is its output times `rate`, plus its tree's bias."""
        self._waiting.append(_Waiting(trees, rate, biases))
        if len(self._waiting) * trees.leaves.size > MAX_WAITING_LEAVES:
            self._convert_waiting()

    def forest(self) -> Forest:
        self._convert_waiting()
        if len(self._forests) != 1:
            self._forests = [Forest.join(self._forests)]
        return self._forests[0]

    def _convert_waiting(self) -> None:
        if self._waiting:
            self._forests.append(_convert(self._waiting, self._bins))
            self._waiting = []


def _convert(waiting: Sequence[_Waiting], bins: Bins) -> Forest:
    counts = np.concatenate([entry.trees.leaf_counts for entry in waiting])
    rates = np.repeat([entry.rate for entry in waiting], [len(entry.biases) for entry in waiting])
    biases = np.concatenate([entry.biases for entry in waiting])

    def used(name: str, sizes: HostArray) -> HostArray:
        parts = [getattr(entry.trees, name) for entry in waiting]
        stacked = np.concatenate(parts, dtype=parts[0].dtype)
        result: HostArray = stacked[np.arange(stacked.shape[1]) < sizes[:, None]]
        return result

    def convert(grown: HostArray, dtype: np.dtype[np.void], sizes: HostArray) -> HostArray:
        result = np.zeros(len(grown), dtype)
        result["value"] = grown["output"] * np.repeat(rates, sizes) + np.repeat(biases, sizes)
        result["weight"], result["count"] = grown["weight"], grown["count"]
        return result

    trees = np.empty(len(counts), TREE)
    trees["leaves"], trees["shrinkage"] = counts, np.where((biases != 0) | (counts == 1), 1, rates)
    grown = used("branches", counts - 1)
    branches = convert(grown, BRANCH, counts - 1)
    for name in ("feature", "left", "right", "gain"):
        branches[name] = grown[name]
    categories = _translate_splits(grown, used("sets", counts - 1), bins, branches)
    return Forest(trees, branches, convert(used("leaves", counts), LEAF, counts), categories)


def _translate_splits(
    grown: HostArray, sets: HostArray, bins: Bins, branches: HostArray
) -> HostArray:
    """Fill in how `branches` decide, and return their categories."""
    feature, sizes = grown["feature"], grown["set_size"]
    first_value, is_categorical = bins.starts[feature], sizes > 0
    branches["category_count"] = sizes
    branches["threshold"] = np.where(
        is_categorical, 0, bins.values[first_value + grown["threshold"]]
    )
    branches["decision_type"] = (
        is_categorical * CATEGORICAL
        | grown["default_left"] * DEFAULT_LEFT
        | bins.missing_type[feature] << MISSING_SHIFT
    )
    owner, member = np.nonzero(np.arange(sets.shape[1]) < sizes[:, None])
    categories = bins.values[first_value[owner] + sets[owner, member]].astype(np.int64)
    ascending: HostArray = categories[np.lexsort((categories, owner))]
    return ascending
