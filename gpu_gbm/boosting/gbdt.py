"""One boosting iteration: prepare the gradients, grow a tree per class, fit its leaves, commit.

The first three steps only queue work on the device. Committing reads the trees back, later.
"""

import math
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any, ClassVar, NamedTuple

import numpy as np

from gpu_gbm import metrics, objectives
from gpu_gbm.backend import Backend
from gpu_gbm.backend.ops.linear import LeafModels, Shrinkage
from gpu_gbm.backend.pending import Pending
from gpu_gbm.backend.records import Array, HostArray
from gpu_gbm.backend.tree.grower import Grower, GrownTrees, QueuedTrees, RowSample, TreeGroup
from gpu_gbm.backend.tree.workspace import ROW_BYTES
from gpu_gbm.boosting.cegb import CostEfficientGrower
from gpu_gbm.boosting.feature_sampling import FeatureSampler
from gpu_gbm.boosting.linear_leaves import LinearFitter, fitter_for, models_of
from gpu_gbm.boosting.rebinning import Rebinner, padded
from gpu_gbm.boosting.row_sampling import row_sampler
from gpu_gbm.boosting.scores import Scores
from gpu_gbm.boosting.tree_params import growth_settings, require_resettable
from gpu_gbm.boosting.tree_store import NewTrees, TreeStore
from gpu_gbm.data.table import Table
from gpu_gbm.errors import InputError
from gpu_gbm.model.forest import Forest
from gpu_gbm.objectives.bind import bind
from gpu_gbm.objectives.survival import check_censoring
from gpu_gbm.params import Params
from gpu_gbm.utils.interrupts import uninterrupted

type CustomObjective = Callable[[Array], tuple[Array, Array]]


@dataclass(frozen=True)
class InitialModel:
    """A model to go on from."""

    forest: Forest
    base_scores: tuple[float, ...]
    state: Mapping[str, Any]
    scores: Array  # the sums of its trees on the training rows, [class, row]


class _Leaves(NamedTuple):
    """What a batch of trees adds to the scores, and what it will add to the model."""

    values: Array  # [tree, leaf], on the device
    factor: float
    max_step: float
    trees: Pending[NewTrees]
    models: LeafModels | None = None  # of linear trees, which add these in place of `values`


class _Begun(NamedTuple):
    """An iteration whose derivatives are known."""

    iteration: int
    scores: Array
    groups: Iterator[TreeGroup]


class _Queued(NamedTuple):
    iteration: int
    added: Pending[list[NewTrees]]


def _with_outputs(parts: Sequence[Any]) -> GrownTrees:
    trees: GrownTrees = parts[0]
    trees.leaves["output"] = parts[1]
    return trees


def _has_split(added: Sequence[NewTrees]) -> bool:
    return any(max(new.trees.leaf_counts.tolist()) > 1 for new in added)


def least_bytes(params: Params, rows: int) -> int:
    """What a fit takes beside its table: each class's scores and gradients, and one tree's rows."""
    return rows * (params.trees_per_iteration * (8 + 4) + ROW_BYTES)


class GBDT:
    """Plain gradient boosting, which dart and rf vary.

    Call it with its back end active. Tables are numbered: training 0, validation from 1.
    If `step` or `rollback` raises, the trees are still whole, but the scores may not match them.
    """

    averages: ClassVar[bool] = False  # the model is the mean of its iterations, not their sum

    def __init__(
        self, backend: Backend, params: Params, table: Table, init_model: InitialModel | None = None
    ) -> None:
        self._backend = backend
        self._params = params
        self._table = table
        self.objective = objectives.from_params(params)
        self._classes = range(self.objective.classes)
        self._rebinner = Rebinner(backend, table)
        self._trees = TreeStore(
            table.bins, len(self._classes), init_model.forest if init_model else None
        )
        self._queued: deque[_Queued] = deque()
        self._announced: _Begun | None = None
        self._inherited = self.iterations
        self._tables = [self._scores_of(table, init_model and init_model.scores)]
        self._linear = fitter_for(params, self._tables[0].metadata, table.raw)

        state = init_model.state if init_model else {}
        self._skipped = int(state.get("skipped", 0))  # iterations that found no split
        constant_hessian = self._bind(state)
        self.base_scores = (0.0,) * len(self._classes)
        if init_model and self.iterations and not self.averages:
            self.base_scores = init_model.base_scores
        elif params.boost_from_average and table.init_score is None:
            self.base_scores = self._loss.base_scores()
        self._prepare_growth(constant_hessian)  # last, to reuse the memory that those took

    @property
    def iterations(self) -> int:
        self.commit()
        return self._trees.iterations

    @property
    def training_scores(self) -> Scores:
        return self._tables[0]

    def forest(self) -> Forest:
        self.commit()
        return self._trees.forest()

    def state(self) -> dict[str, Any]:
        """What resuming needs beside the trees, as JSON values."""
        self.commit()
        skipped = {"skipped": self._skipped} if self._skipped and self._params.is_random else {}
        return self._state() | skipped

    def add_validation(self, table: Table, initial_scores: Array | None = None) -> None:
        """`initial_scores` are the sums on its rows of the trees that the fit started with."""
        scores = self._scores_of(table, initial_scores)
        for iteration in range(self._inherited, self.iterations):
            self._replay(iteration, [scores], 1.0)
        self._tables.append(scores)

    def reset(self, params: Params) -> None:
        """Use `params` from the next iteration on."""
        before = self._params
        self._params = params
        self._row_sampler.params = params
        if vars(before) | {"learning_rate": params.learning_rate} == vars(params):
            return
        try:
            require_resettable(before, params)
            self._configure(self._loss.state())
        except InputError:
            self._params = before
            self._configure(self._loss.state())
            raise

    def outputs(self, index: int) -> Array:
        """The model's outputs on a table, [class, row]."""
        return self.objective.transform(self._backend, self._current(self._tables[index]))

    def evaluate(self, index: int) -> Pending[list[tuple[str, float, bool]]]:
        """Each metric's name, value and direction on a table."""
        metadata = self._tables[index].metadata
        scores = self._current(self._tables[index])
        outputs = self.objective.transform(self._backend, scores) if self._metrics else None
        metrics = self._metrics
        return Pending.all([metric.measure(metadata, scores, outputs) for metric in metrics]).then(
            lambda values: [
                (metric.title, value, metric.higher_is_better)
                for metric, value in zip(metrics, values, strict=True)
            ]
        )

    def announce(self, custom: CustomObjective | None, companions: list[Grower]) -> None:
        """Do what precedes growing in the next `step`, so that other fits can grow with it."""
        iteration, scores, groups = self._begin(custom)
        self._grower.announce(first := next(groups), companions)
        self._announced = _Begun(iteration, scores, chain([first], groups))

    def step(self, custom: CustomObjective | None = None) -> Pending[bool]:
        """Queue one iteration. Reading the result, whether any tree could split, commits it."""
        iteration, scores, groups = self._announced or self._begin(custom)
        self._announced = None
        batches = []
        for group in groups:
            classes, rows = group.classes, group.rows
            trees = self._grower.grow(group)
            own = scores[classes.start : classes.stop]
            renewed = None if custom else self._loss.renewed_outputs(own, trees, rows, classes)
            leaves = self._fit_leaves(trees, classes, renewed)
            if self._linear:
                leaves = self._fit_models(self._linear, trees, classes, rows, leaves)
            self._add_to_scores(trees, classes, leaves)
            batches.append(leaves.trees)

        added = Pending.all(batches)
        self._queued.append(_Queued(iteration, added))
        if self._sets_values_on_host:
            self.commit()

        def committed(added: Sequence[NewTrees]) -> bool:
            self.commit(through=iteration)
            return _has_split(added)

        return added.then(committed)

    def commit(self, through: float = math.inf) -> None:
        """Add the queued iterations to the model, each wholly or not at all.

        One in which no tree could split is kept only if the model needs it.
        """
        while self._queued and self._queued[0].iteration <= through:
            try:
                added = self._queued[0].added.read()
            except InputError:
                self.drop_queued()  # the later ones were fitted to its scores
                raise
            with uninterrupted():
                self._queued.popleft()
                if _has_split(added) or self._carries_base:
                    self._keep(added)
                else:
                    self._skipped += 1

    def drop_queued(self) -> bool:
        """Forget the iterations not yet committed. True if there were any: the scores keep them."""
        queued = self._queued or self._announced
        self._queued = deque()
        self._announced = None
        return bool(queued)

    def rollback(self) -> None:
        """Take back the last iteration, if there is one."""
        if not self.iterations:
            return
        if not self._rebinner.fits(self._trees.iteration(self.iterations - 1)):
            raise InputError("The last iteration came from other data, and cannot be rolled back.")
        self._replay(self.iterations - 1, self._tables, -1.0)
        with uninterrupted():
            self._remove_last()
        self._recount_costs()

    def _configure(self, state: Mapping[str, Any]) -> None:
        """Build all that depends on the parameters."""
        self._prepare_growth(self._bind(state))

    def _bind(self, state: Mapping[str, Any]) -> bool:
        """All of that but the grower. Returns whether the hessian is constant."""
        params = self._params
        metadata = self._tables[0].metadata
        self.objective = objectives.from_params(params)
        self._metrics = metrics.from_params(params)
        self._loss = bind(self.objective, metadata, state)
        self._row_sampler = row_sampler(params, metadata)
        self._feature_sampler = FeatureSampler(params, self._table.data.layout)
        return self._loss.constant_hessian and not self._row_sampler.changes_hessians

    def _prepare_growth(self, constant_hessian: bool) -> None:
        metadata = self._tables[0].metadata
        data = self._table.data
        settings = growth_settings(
            self._params,
            self.objective,
            metadata,
            self._table,
            self._feature_sampler,
            constant_hessian,
        )
        self.commit()
        self._trees.settle()
        vars(self).pop("_grower", None)  # so that the old one's memory can serve the new one
        shape = 1 if constant_hessian else 2, len(self._classes), data.rows
        self._derivatives = tuple(self._backend.xp.empty(shape, np.float32))
        self._grower = self._backend.grower(data, settings)
        if settings.has_feature_penalties:
            self._grower = CostEfficientGrower(self._backend, self._grower, settings, data.rows)
            self._recount_costs()

    def _recount_costs(self) -> None:
        """Tell CEGB which trees have paid for their features."""
        if isinstance(self._grower, CostEfficientGrower):
            self._grower.start_from(self.forest(), self._rebinner, self._tables[0].leaf_lookup)

    def _scores_of(self, table: Table, totals: Array | None) -> Scores:
        scores = Scores(self._backend, table, len(self._classes), totals)
        check_censoring(self.objective, scores.metadata)
        self.objective.check_labels(scores.metadata)
        return scores

    def _current(self, table: Scores) -> Array:
        if not self._trees.iterations:
            return table.before_trees(self.base_scores)
        return table.with_trees()

    @property
    def _next_iteration(self) -> int:
        """The number by which the next iteration draws. Those that found no split count too."""
        return self._trees.iterations + self._skipped + len(self._queued)

    @property
    def _carries_base(self) -> bool:
        """Whether the next trees' leaves include the base scores."""
        return not self._trees.iterations

    @property
    def _sets_values_on_host(self) -> bool:
        """Whether the next leaves' values need more than shrinking, which takes a wait."""
        return self._carries_base

    def _state(self) -> dict[str, Any]:
        return self._loss.state()

    def _shrinkage(self) -> tuple[float, float]:
        """What the next leaves' outputs are multiplied by, and the limit on the product's size."""
        return self._params.learning_rate, self.objective.max_step

    def _scores_to_fit(self) -> Array:
        return self._current(self._tables[0])

    def _prepare(self, iteration: int, custom: CustomObjective | None) -> Array:
        """Fill in the derivatives. Returns the scores that they belong to."""
        scores = self._scores_to_fit()
        if custom is None:
            self._loss.differentiate(scores, iteration, self._derivatives)
        else:
            if len(self._derivatives) == 1:
                self._prepare_growth(constant_hessian=False)
            for plane, given in zip(self._derivatives, custom(scores), strict=True):
                plane[...] = given
        return scores

    def _begin(self, custom: CustomObjective | None) -> _Begun:
        iteration = self._next_iteration
        scores = self._prepare(iteration, custom)
        parts = self._row_sampler.groups(iteration, self._derivatives, self._grower.group_size)
        return _Begun(iteration, scores, (self._tree_group(iteration, *part) for part in parts))

    def _tree_group(self, iteration: int, classes: range, rows: RowSample | None) -> TreeGroup:
        gradients, hessians = (*self._derivatives, None)[:2]
        sampler = self._feature_sampler
        draws = sampler.masks(iteration, classes), sampler.keys(iteration, classes)
        return TreeGroup(classes, gradients, hessians, rows, *draws)

    def _fit_leaves(self, trees: QueuedTrees, classes: range, renewed: Array | None) -> _Leaves:
        """Settle the leaves' values, from the `renewed` outputs if the loss has better ones."""
        outputs = trees.outputs
        on_host = trees.on_host
        if renewed is not None:
            both: list[Pending[Any]] = [on_host, self._backend.fetch(renewed)]
            outputs = renewed
            on_host = Pending.all(both).then(_with_outputs)
        rate, max_step = self._shrinkage()
        if self._sets_values_on_host:
            new = self._with_values(on_host.read(), classes)
            values = self._backend.to_device(new.trees.leaves["output"].copy())
            return _Leaves(values, 1.0, math.inf, Pending.of(new))
        shrinkages = np.full(len(classes), rate)
        scaled = partial(NewTrees, factor=rate, max_step=max_step, shrinkages=shrinkages)
        return _Leaves(outputs, rate, max_step, on_host.then(scaled))

    def _fit_models(
        self,
        fitter: LinearFitter,
        trees: QueuedTrees,
        classes: range,
        rows: RowSample | None,
        leaves: _Leaves,
    ) -> _Leaves:
        """Make the leaves linear. As in LightGBM, those of boosting's first trees stay constant."""
        models = fitter.constant_models(
            leaves.values[: len(classes)], leaves.factor, leaves.max_step
        )
        if self.averages or not self._carries_base:
            derivatives = [plane[classes.start : classes.stop] for plane in self._derivatives]
            shrinkage = Shrinkage(self._params.linear_lambda, *self._shrinkage())
            fitter.fit_paths(models, trees, derivatives, rows, shrinkage)
        if self.averages:
            fitter.add_biases(models, self._bases_of(classes))
        return leaves._replace(trees=fitter.with_models(leaves.trees, models), models=models)

    def _add_to_scores(self, trees: QueuedTrees, classes: range, leaves: _Leaves) -> None:
        training = self._tables[0]
        for table in self._tables:
            found = (
                trees.row_leaves
                if table is training
                else table.leaf_lookup.find_leaves(trees.splits)
            )
            if leaves.models:
                table.add_linear(classes, found, leaves.models)
            else:
                table.add(classes, found, leaves.values, leaves.factor, leaves.max_step)

    def _with_values(self, trees: GrownTrees, classes: range) -> NewTrees:
        """Replace the trees' outputs by their final values."""
        biases, (rate, max_step) = np.zeros(len(classes)), self._shrinkage()
        if self._carries_base:
            biases = self._biases(classes, trees.leaf_counts > 1)
        rounded = self._rounding(trees)
        for nodes, limit in ((trees.leaves, max_step), (trees.internal_nodes, math.inf)):
            steps = np.clip(nodes["output"] * rate, -limit, limit)
            nodes["output"] = rounded(steps) + rounded(biases)[:, None]
        return NewTrees(trees, 1.0, math.inf, np.where(rounded(biases), 1, rate))

    def _rounding(self, trees: GrownTrees) -> Callable[[HostArray], HostArray]:
        """How to round the values of `trees`; here, not at all."""
        return np.asarray

    def _biases(self, classes: range, is_split: HostArray) -> HostArray:
        """The base scores. A first tree that cannot split gets the best one even unasked."""
        unasked = not self._params.boost_from_average and self._table.init_score is None
        if unasked and not is_split.all():
            bases = np.array(self.base_scores)
            own = slice(classes.start, classes.stop)
            bases[own] = np.where(is_split, 0, self._loss.base_scores()[own])
            self.base_scores = tuple(bases.tolist())
        return self._bases_of(classes)

    def _bases_of(self, classes: range) -> HostArray:
        return np.array(self.base_scores[classes.start : classes.stop])

    def _keep(self, added: Sequence[NewTrees]) -> None:
        self._trees.append(added)

    def _remove_last(self) -> None:
        self._trees.pop()
        self._inherited = min(self._inherited, self.iterations)

    def _replay(
        self, iteration: int, tables: Sequence[Scores], sign: float, kept: HostArray | None = None
    ) -> None:
        """Add a finished iteration to the scores of `tables`, or take it out.

        `kept` is a part of each class's leaf values that stays out of this.
        """
        forest = self._trees.iteration(iteration)
        size = self._grower.group_size
        bases = np.zeros(len(forest)) if kept is None else kept
        for first in self._classes[::size]:
            classes = self._classes[first : first + size]
            trees = forest.between(classes.start, classes.stop)
            values = padded(trees.leaves["value"], trees.trees["leaves"]) - bases[classes, None]
            on_device = self._rebinner.on_device(trees)
            values = self._backend.to_device(values)
            models = self._linear and models_of(
                self._backend, trees, self._linear.raw.features, sign
            )
            for table in tables:
                found = table.leaf_lookup.find_leaves(on_device)
                if models:
                    table.add_linear(classes, found, models)
                else:
                    table.add(classes, found, values, sign)
