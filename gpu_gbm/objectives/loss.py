"""Losses that take each row by itself."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, override

from gpu_gbm.backend.records import Array
from gpu_gbm.backend.tree.grower import QueuedTrees, RowSample
from gpu_gbm.objectives import Objective
from gpu_gbm.objectives.leaf_quantiles import LeafQuantiles, label_quantile
from gpu_gbm.objectives.metadata import Metadata
from gpu_gbm.objectives.per_output import PerOutput
from gpu_gbm.objectives.regression import L1


class Loss:
    def __init__(self, objective: Objective, metadata: Metadata) -> None:
        self._objective = objective
        self._metadata = objective.fitted(metadata)
        self.constant_hessian = objective.constant_hessian and metadata.weight is None

    def base_scores(self) -> tuple[float, ...]:
        """The best constant score for each class."""
        return self._objective.base_scores(self._metadata)

    def differentiate(self, scores: Array, iteration: int, out: tuple[Array, ...]) -> None:
        """Fill `out` with float32 gradients [class, row], and hessians unless they are constant."""
        self._objective.differentiate(self._metadata, scores, out)

    def renewed_outputs(
        self, scores: Array, trees: QueuedTrees, rows: RowSample | None, classes: range
    ) -> Array | None:
        """Better outputs [tree, leaf] for grown trees, from the sampled rows; None to keep them."""
        return None

    def of_class(self, k: int) -> "Loss":
        """The loss that the trees of class or output `k` follow."""
        return self

    def state(self) -> dict[str, Any]:
        """What resuming needs beside the trees, as JSON values."""
        return {}


class RenewingLoss(Loss):
    """Gradients only shape the tree. Each leaf then takes the value that is best for its rows."""

    def __init__(self, objective: L1, metadata: Metadata) -> None:
        super().__init__(objective, metadata)
        self._weighed = objective.quantile_metadata(self._metadata)
        self._alpha = objective.quantile_alpha
        self._quantiles: LeafQuantiles | None = None

    @override
    def base_scores(self) -> tuple[float, ...]:
        return (label_quantile(self._weighed, self._alpha),)

    @override
    def renewed_outputs(
        self, scores: Array, trees: QueuedTrees, rows: RowSample | None, classes: range
    ) -> Array:
        quantiles = self.leaf_quantiles(room := trees.outputs.shape[1])
        found = quantiles.find(scores[0], trees.row_leaves[0], rows, trees.leaf_counts)
        return found.reshape(1, room)

    def leaf_quantiles(self, room: int) -> LeafQuantiles:
        if self._quantiles is None or self._quantiles.room != room:
            self._quantiles = LeafQuantiles(self._weighed, self._alpha, room)
        return self._quantiles


class PerOutputLoss(Loss):
    """Each output has the loss that a model of it alone would have, and so gets the same trees."""

    def __init__(self, objective: PerOutput, metadata: Metadata, losses: Sequence[Loss]) -> None:
        super().__init__(objective, metadata)
        self._losses = losses
        # A row without a label is in no tree's sample, so its hessian need not be zero.
        self.constant_hessian = objective.parts[0].constant_hessian and metadata.weight is None

    @override
    def base_scores(self) -> tuple[float, ...]:
        return tuple(score for loss in self._losses for score in loss.base_scores())

    @override
    def differentiate(self, scores: Array, iteration: int, out: tuple[Array, ...]) -> None:
        for k, loss in enumerate(self._losses):
            own = slice(k, k + 1)
            loss.differentiate(scores[own], iteration, tuple(plane[own] for plane in out))

    @override
    def renewed_outputs(
        self, scores: Array, trees: QueuedTrees, rows: RowSample | None, classes: range
    ) -> Array | None:
        if not self._objective.renews_leaves:
            return None
        renewed = self._metadata.backend.xp.empty((len(classes), trees.outputs.shape[1]))
        for at, k in enumerate(classes):
            own = slice(at, at + 1)
            tree = replace(
                trees, row_leaves=trees.row_leaves[own], leaf_counts=trees.leaf_counts[own]
            )
            renewed[own] = self._losses[k].renewed_outputs(scores[own], tree, rows, range(1))
        return renewed

    @override
    def of_class(self, k: int) -> Loss:
        return self._losses[k]
