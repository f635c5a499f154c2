"""An objective applied to one training table: all that the boosting loop needs of it."""

from collections.abc import Mapping
from typing import Any

from gpu_gbm.backend.growth import RowSample
from gpu_gbm.backend.records import Array
from gpu_gbm.boosting.objectives import Objective
from gpu_gbm.boosting.targets import Targets


class Loss:
    """`state` is what an earlier fit's `state()` gave, or empty."""

    def __init__(self, objective: Objective, targets: Targets, state: Mapping[str, Any]) -> None:
        self._objective, self._targets, self._state = objective, targets, state
        self.constant_hessian = objective.constant_hessian and targets.weight is None

    def base_scores(self) -> tuple[float, ...]:
        """The best constant score for each class."""
        return self._objective.base_scores(self._targets)

    def differentiate(self, scores: Array, iteration: int, out: tuple[Array, ...]) -> None:
        """Fill `out` with float32 gradients [class, row], and hessians unless they are constant."""
        self._objective.differentiate(self._targets, scores, out)

    def renewed_outputs(
        self, scores: Array, leaves: Array, rows: RowSample | None, room: int
    ) -> Array | None:
        """Better outputs [tree, room] for grown trees, from the sampled rows; None to keep them."""
        return None

    def state(self) -> dict[str, Any]:
        """What resuming needs beside the trees, as JSON values."""
        return dict(self._state)
