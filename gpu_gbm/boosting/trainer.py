"""The boosting loop: differentiate, grow a tree per class, add the trees to the scores."""

from dataclasses import dataclass

import numpy as np

from gpu_gbm.backend import Backend
from gpu_gbm.backend.expression import Value
from gpu_gbm.backend.growth import Batch, GrownTrees, GrowthSettings, RowSample, Walker
from gpu_gbm.backend.records import Array
from gpu_gbm.boosting import metrics, objectives
from gpu_gbm.boosting.harvest import Harvest
from gpu_gbm.boosting.loss import Loss
from gpu_gbm.boosting.rules import growth_rules
from gpu_gbm.boosting.targets import Targets
from gpu_gbm.data.table import Table
from gpu_gbm.errors import LightGBMError
from gpu_gbm.model.forest import Forest
from gpu_gbm.params import Params


@dataclass(frozen=True)
class _Scored:
    """A table and its scores [class, row] under the trees so far."""

    targets: Targets
    scores: Array
    walker: Walker | None  # the training table needs none: the grower tells its rows' leaves


def _plus_leaf(score: Value, leaf: Value, outputs: Value, rate: Value) -> Value:
    return score + outputs[leaf] * rate


class Trainer:
    """Call it with its back end active."""

    def __init__(self, backend: Backend, params: Params, table: Table) -> None:
        self._backend, self._params = backend, params
        self.objective = objectives.from_params(params)
        self.iterations = 0
        self._metrics = metrics.from_params(params)
        self._harvest = Harvest(table.bins)

        targets, classes = self._targets_of(table), self.objective.classes
        self._loss = Loss(self.objective, targets, {})
        averaged = params.boost_from_average
        self.base_scores = self._loss.base_scores() if averaged else (0.0,) * classes
        self._tables = [_Scored(targets, self._starting_scores(targets), None)]
        self._rows = _weighted_rows(targets)

        constant_hessian = self._loss.constant_hessian
        planes = 1 if constant_hessian else 2
        self._derivatives = tuple(backend.xp.empty((planes, classes, targets.rows), np.float32))
        pool_bytes = max(1, int(params.histogram_pool_size * 2**20))
        settings = GrowthSettings(
            rules=growth_rules(params, targets),
            classes=classes,
            constant_hessian=constant_hessian,
            tree_features=None,
            pool_bytes=pool_bytes if params.histogram_pool_size > 0 else None,
        )
        self._grower = backend.grower(table.data, settings)

    def add_validation(self, table: Table) -> None:
        if self.iterations:
            raise LightGBMError("Add validation sets before the first iteration.")
        targets, walker = self._targets_of(table), self._backend.walker(table.data)
        self._tables.append(_Scored(targets, self._starting_scores(targets), walker))

    def step(self) -> bool:
        """Run one iteration. If no tree can split, returns False and keeps only a first one."""
        training, classes = self._tables[0], range(self.objective.classes)
        self._loss.differentiate(training.scores, self.iterations, self._derivatives)
        gradients, hessians = (*self._derivatives, None)[:2]
        batches: list[tuple[range, GrownTrees]] = []
        for first in classes[:: self._grower.batch_size]:
            own = classes[first : first + self._grower.batch_size]
            trees, leaves = self._grower.grow(
                Batch(own, gradients, hessians, self._rows, None, None)
            )
            self._add_to_scores(own, trees, leaves)
            batches.append((own, trees))

        has_split = any(max(trees.leaf_counts.tolist()) > 1 for _, trees in batches)
        if has_split or not self.iterations:
            biases = (0.0,) * len(classes) if self.iterations else self._first_biases(batches)
            for own, trees in batches:
                self._harvest.add(trees, self._params.learning_rate, biases[own.start : own.stop])
            self.iterations += 1
        return has_split

    def evaluate(self, index: int) -> list[tuple[str, float, bool]]:
        """Each metric's name, value and direction on table `index`; the training table is 0."""
        targets, scores = self._tables[index].targets, self._tables[index].scores
        outputs = self.objective.transform(self._backend, scores) if self._metrics else None
        return [
            (metric.title, metric.measure(targets, scores, outputs), metric.higher_is_better)
            for metric in self._metrics
        ]

    def forest(self) -> Forest:
        return self._harvest.forest()

    def _targets_of(self, table: Table) -> Targets:
        targets = Targets(self._backend, table)
        self.objective.check_labels(targets)
        return targets

    def _starting_scores(self, targets: Targets) -> Array:
        scores = self._backend.xp.empty((len(self.base_scores), targets.rows))
        for row, base in zip(scores, self.base_scores, strict=True):
            row.fill(base)
        return scores

    def _add_to_scores(self, classes: range, trees: GrownTrees, training_leaves: Array) -> None:
        add, rate = self._backend.fuse(_plus_leaf), self._params.learning_rate
        for table in self._tables:
            leaves = table.walker.find_leaves(trees) if table.walker else training_leaves
            scores = table.scores[classes.start : classes.stop]
            add(scores, leaves, trees.device_outputs, rate, out=scores)

    def _first_biases(self, batches: list[tuple[range, GrownTrees]]) -> tuple[float, ...]:
        """The first trees carry the base scores. One that cannot split does even unasked."""
        stumps = np.concatenate([trees.leaf_counts == 1 for _, trees in batches])
        if stumps.any() and not self._params.boost_from_average:
            averages = np.where(stumps, self._loss.base_scores(), 0.0)
            self.base_scores = tuple(averages.tolist())
            for table in self._tables:
                table.scores[...] += self._backend.to_device(averages[:, None])
        return self.base_scores


def _weighted_rows(targets: Targets) -> RowSample | None:
    """Rows of weight zero act as if absent."""
    if targets.weight is None or not (absent := targets.weight == 0).any():
        return None
    xp = targets.backend.xp
    order = xp.concatenate([xp.flatnonzero(~absent), xp.flatnonzero(absent)]).astype(np.int32)
    return RowSample(order, xp.full(1, targets.rows - int(absent.sum()), np.int32))
