"""Measures of a model's quality, computed where the scores are."""

import math
from dataclasses import dataclass, fields
from typing import ClassVar

import numpy as np

from gpu_gbm.backend.expression import CLASS, Value, equal, maximum, to_float, to_int, where
from gpu_gbm.backend.records import Array
from gpu_gbm.boosting.maths import log
from gpu_gbm.boosting.objectives import EPSILON, is_positive
from gpu_gbm.boosting.targets import Targets
from gpu_gbm.params import Params


@dataclass(frozen=True)
class Metric:
    """By default the weighted mean of `loss`. A subclass's fields are parameters of those names."""

    name: ClassVar[str]
    higher_is_better: ClassVar[bool] = False

    @property
    def title(self) -> str:
        return self.name

    def loss(self, label: Value, output: Value) -> Value:
        raise NotImplementedError

    def measure(self, targets: Targets, scores: Array, outputs: Array) -> float:
        """From the raw scores, or from the objective's outputs; both are [class, row]."""
        return targets.mean_of(self.loss, outputs[0])


class L2(Metric):
    name = "l2"

    def loss(self, label: Value, output: Value) -> Value:
        error = output - label
        return error * error


class Rmse(L2):
    name = "rmse"

    def measure(self, targets: Targets, scores: Array, outputs: Array) -> float:
        return math.sqrt(super().measure(targets, scores, outputs))


class BinaryLogLoss(Metric):
    name = "binary_logloss"

    def loss(self, label: Value, output: Value) -> Value:
        return -log(maximum(where(is_positive(label), output, 1 - output), EPSILON))


class BinaryError(Metric):
    name = "binary_error"

    def loss(self, label: Value, output: Value) -> Value:
        return (output > 0.5) ^ is_positive(label)


def _if_true_class(label: Value, output: Value) -> Value:
    return where(equal(label, CLASS), output, 0.0)


def _true_class_outputs(targets: Targets, outputs: Array) -> Array:
    return targets.backend.fuse(_if_true_class, "sum")(targets.label, outputs, out=targets.empty())


class MultiLogLoss(Metric):
    name = "multi_logloss"

    def loss(self, label: Value, output: Value) -> Value:
        return -log(maximum(output, EPSILON))

    def measure(self, targets: Targets, scores: Array, outputs: Array) -> float:
        return targets.mean_of(self.loss, _true_class_outputs(targets, outputs))


def _is_rival(output: Value, true_output: Value) -> Value:
    return to_float(output >= true_output)


@dataclass(frozen=True)
class MultiError(Metric):
    """Whether the true class misses the top k. Ties count against it."""

    name = "multi_error"
    multi_error_top_k: int

    @property
    def title(self) -> str:
        return self.name if self.multi_error_top_k == 1 else f"{self.name}@{self.multi_error_top_k}"

    def loss(self, label: Value, rivals: Value) -> Value:
        return rivals > self.multi_error_top_k

    def measure(self, targets: Targets, scores: Array, outputs: Array) -> float:
        count = targets.backend.fuse(_is_rival, "sum")
        rivals = count(outputs, _true_class_outputs(targets, outputs), out=targets.empty())
        return targets.mean_of(self.loss, rivals)


def _in_order(
    order: Value, score: Value, label: Value, weight: Value | None, scale: Value
) -> tuple[Value, Value, Value]:
    """Weights become integers, whose running sum is the same however it is computed."""
    units = to_int(1) if weight is None else to_int(weight[order] * scale)
    positive = is_positive(label[order])
    return score[order], where(positive, units, 0), where(positive, 0, units)


def _pairs_won(positives: Value, negatives_through: Value, low: Value, high: Value) -> Value:
    """Rows `low` to `high` share this row's score, and a tie counts half."""
    below = where(low > 0, negatives_through[maximum(low - 1, 0)], 0)
    return to_float(positives) * (to_float(below) + negatives_through[high - 1]) / 2


class Auc(Metric):
    name = "auc"
    higher_is_better = True

    def measure(self, targets: Targets, scores: Array, outputs: Array) -> float:
        backend, xp = targets.backend, targets.backend.xp
        scale = 2.0 ** (62 - math.frexp(targets.total_weight)[1])
        ordered, positives, negatives = backend.fuse(_in_order)(
            *(xp.argsort(scores[0]), scores[0], targets.label, targets.weight, scale),
            out=(targets.empty(), targets.empty(np.int64), targets.empty(np.int64)),
        )
        ties = (xp.searchsorted(ordered, ordered, side) for side in ("left", "right"))
        through = xp.cumsum(negatives)
        won = backend.sum(backend.fuse(_pairs_won)(positives, through, *ties, out=targets.empty()))
        pairs = int(positives.sum()) * int(through[-1])
        return won / pairs if pairs else 1.0


_METRICS = {
    kind.name: kind
    for kind in (L2, Rmse, BinaryLogLoss, BinaryError, MultiLogLoss, MultiError, Auc)
}


def from_params(params: Params) -> list[Metric]:
    kinds = (_METRICS[name] for name in params.metric)
    return [kind(**{f.name: getattr(params, f.name) for f in fields(kind)}) for kind in kinds]
