"""Cost-efficient gradient boosting: keeps account of the features that have been paid for.

The *coupled* penalty is due once for the model, and the *lazy* one once for each row whose path
meets the feature. What has been paid follows from the trees alone, so a fit can go on from any.
"""

from dataclasses import replace

import numpy as np

from gpu_gbm.backend import Backend
from gpu_gbm.backend.records import Array, HostArray
from gpu_gbm.backend.tree.grower import (
    BEST_THRESHOLD,
    FORCED_SPLIT,
    Grower,
    GrowthSettings,
    LeafLookup,
    QueuedTrees,
    TreeGroup,
)
from gpu_gbm.boosting.rebinning import Rebinner
from gpu_gbm.model.forest import Forest

WORD_BITS = 64


class CostEfficientGrower:
    """Implements `Grower` with another, a tree at a time, as each changes the next one's costs."""

    group_size = 1

    def __init__(
        self, backend: Backend, grower: Grower, settings: GrowthSettings, rows: int
    ) -> None:
        assert settings.feature_params is not None
        self._backend = backend
        self._grower = grower
        self._most_splits = int(settings.params["num_leaves"][0]) - 1
        self._is_coupled = settings.has_coupled_penalty
        self._full_price = settings.feature_params
        self._feature_params = settings.feature_params.copy()
        self._unpaid: Array | None = None
        if settings.has_lazy_penalty:
            words = -(-len(self._full_price) // WORD_BITS)
            backend.require_memory(8 * words * rows, "cegb_penalty_feature_lazy")
            self._unpaid = backend.xp.empty((words, rows), np.uint64)

    def start_from(self, forest: Forest, rebinner: Rebinner, lookup: LeafLookup) -> None:
        """Count just the trees of `forest` as paid for. Rows cannot walk those of other bins."""
        self._feature_params = self._full_price.copy()
        self._feature_params["coupled_penalty"][forest.internal_nodes["feature"]] = 0
        if self._unpaid is None:
            return
        self._unpaid.fill(2**WORD_BITS - 1)
        for number in range(len(forest)):
            tree = forest.between(number, number + 1)
            if len(tree.internal_nodes) and rebinner.fits(tree):
                leaves = lookup.find_leaves(rebinner.on_device(tree))[0]
                self._pay_by_row(self._unpaid, tree.internal_nodes, leaves)

    def announce(self, group: TreeGroup, companions: list[Grower]) -> None:
        """It waits for each tree, and so grows alone."""

    def grow(self, group: TreeGroup) -> QueuedTrees:
        group = replace(group, unpaid=self._unpaid)
        trees = self._grow_coupled(group) if self._is_coupled else self._grower.grow(group)
        if self._unpaid is not None:
            self._pay_by_row(self._unpaid, _splits_of(trees), trees.row_leaves[0])
        return trees

    def _grow_coupled(self, group: TreeGroup) -> QueuedTrees:
        """The split that pays for a feature makes it free in all other leaves.

        So the tree is right only that far, and is grown again with those splits forced. That
        happens once for each feature in a whole fit, and lets all other trees grow at full speed.
        """
        feature_params = self._feature_params.copy()
        penalties = feature_params["coupled_penalty"]
        group = replace(group, feature_params=feature_params)
        if not penalties.any():
            return self._grower.grow(group)  # without waiting for it
        paid = np.zeros(self._most_splits)  # by each split
        while True:
            trees = self._grower.grow(group)
            splits = _splits_of(trees)
            paying = np.flatnonzero(penalties[splits["feature"]])
            if not len(paying) or (first := paying[0]) == self._most_splits - 1:
                self._feature_params["coupled_penalty"][splits["feature"]] = 0
                return trees
            feature = splits["feature"][first]
            paid[first], penalties[feature] = penalties[feature], 0
            if not splits["is_forced"][first]:  # or else the user's splits are still to finish
                group = replace(group, forced_splits=_as_forced(splits[: first + 1], paid))

    def _pay_by_row(self, unpaid: Array, splits: HostArray, leaves: Array) -> None:
        """Each row pays for the features on the way to its leaf."""
        paths = np.zeros((2 * len(splits) + 1, len(unpaid)), np.uint64)  # ~leaf counts from the end
        waiting = [0] if len(splits) else []
        nodes = splits[["feature", "left", "right"]].tolist()
        while waiting:
            feature, left, right = nodes[node := waiting.pop()]
            paths[node, feature // WORD_BITS] |= np.uint64(1 << feature % WORD_BITS)
            paths[left] = paths[right] = paths[node]
            waiting += [child for child in (left, right) if child >= 0]
        by_leaf = paths[::-1][: len(splits) + 1]
        for word in np.flatnonzero(by_leaf.any(axis=0)).tolist():
            unpaid[word] &= self._backend.to_device(~by_leaf[:, word])[leaves]


def _splits_of(trees: QueuedTrees) -> HostArray:
    """Waits for the one tree. Its internal nodes are in the order in which they were split."""
    grown = trees.on_host.read()
    splits: HostArray = grown.internal_nodes[0, : grown.leaf_counts[0] - 1]
    return splits


def _as_forced(splits: HostArray, paid: HostArray) -> HostArray:
    """What makes a tree begin with `splits` again. A search of one feature finds the same split."""
    forced = np.zeros(len(splits), FORCED_SPLIT)
    forced["coupled_penalty"] = paid[: len(splits)]
    forced["feature"] = splits["feature"]
    forced["threshold"] = np.where(splits["is_forced"], splits["threshold"], BEST_THRESHOLD)
    for side in ("left", "right"):
        forced[side] = np.where(splits[side] < len(splits), np.maximum(splits[side], -1), -1)
    return forced
