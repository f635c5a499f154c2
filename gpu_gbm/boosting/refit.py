"""New leaf values for a model whose splits stay as they are."""

from copy import deepcopy
from dataclasses import replace

import numpy as np

from gpu_gbm import objectives
from gpu_gbm.backend.ops.expression import Value
from gpu_gbm.backend.ops.linear import LeafModels, Shrinkage
from gpu_gbm.backend.ops.math import widened
from gpu_gbm.backend.records import Array, HostArray
from gpu_gbm.boosting.leaf_outputs import LeafOutputs
from gpu_gbm.boosting.linear_leaves import LinearFitter, models_of
from gpu_gbm.data.table import RawColumns
from gpu_gbm.errors import InputError
from gpu_gbm.model.forest import Forest
from gpu_gbm.model.model import Model
from gpu_gbm.objectives.bind import bind
from gpu_gbm.objectives.loss import RenewingLoss
from gpu_gbm.objectives.metadata import Metadata
from gpu_gbm.objectives.survival import check_censoring
from gpu_gbm.params import Params


def _plus_leaf(score: Value, leaf: Value, values: Value, base: Value) -> Value:
    return score + (values[leaf] - base)


def refit(
    params: Params,
    model: Model,
    first_rate: float,
    metadata: Metadata,
    leaves: Array,
    raw: RawColumns | None = None,
) -> Model:
    """Boost along the old trees, moving each leaf toward the value that training would give it.

    `leaves` is int32 [row, tree], on the device. `first_rate` is the first learning rate.
    Linear trees need the `raw` values of their terms' features.
    """
    return _Refit(params, model, metadata, raw).run(first_rate, leaves)


class _Refit:
    def __init__(
        self, params: Params, model: Model, metadata: Metadata, raw: RawColumns | None
    ) -> None:
        self._params = params
        self._model = model
        self._metadata = metadata
        objective = objectives.from_params(params)
        check_censoring(objective, metadata)
        objective.check_labels(metadata)
        self._loss = bind(objective, metadata, {})
        self._averages = params.boosting == "rf"
        self._max_step = np.inf if self._averages else objective.max_step
        self._outputs = LeafOutputs(params, model.schema)
        self._most_leaves = int(model.forest.trees["leaves"].max(initial=1))
        self._linear = LinearFitter(metadata, raw) if raw else None
        if self._linear and not self._linear.is_finite.all():
            name = model.schema.names[self._linear.raw.features[self._linear.is_finite.argmin()]]
            raise InputError(f"Linear trees cannot be refitted to the infinite values in {name!r}.")

    def run(self, first_rate: float, leaves: Array) -> Model:
        model = self._model
        backend = self._metadata.backend
        forest = deepcopy(model.forest)
        if not len(forest):
            return model
        decay_rate = self._params.refit_decay_rate
        bases = self._base_scores()
        rates = self._rates(first_rate, bases)
        scores = self._starting_scores(bases)
        derivatives = tuple(backend.xp.empty((2, *scores.shape), np.float32))
        for number in range(len(forest)):
            iteration, k = divmod(number, model.classes)
            if k == 0:
                self._loss.differentiate(scores, iteration, derivatives)
            tree = forest.between(number, number + 1)
            leaf = backend.xp.ascontiguousarray(leaves[:, number])
            outputs = self._fit(k, tree, leaf, scores[k], [plane[k] for plane in derivatives])
            base = float(bases[k]) if self._averages or iteration == 0 else 0.0
            new = base + np.clip(rates[number] * outputs, -self._max_step, self._max_step)
            values = decay_rate * tree.leaves["value"] + (1 - decay_rate) * new
            tree.leaves["value"] = values
            if self._linear:
                own = [plane[k : k + 1] for plane in derivatives]
                self._blend_models(self._linear, tree, leaf[None], own, new, rates[number], base)
                if not self._averages:
                    raw = self._linear.raw
                    models = models_of(backend, tree, raw.features, less=base)
                    backend.linear.add_outputs(raw.values, leaf[None], models, scores[k : k + 1])
            elif not self._averages:
                on_device = backend.to_device(values)
                backend.fuse(_plus_leaf)(scores[k], leaf, on_device, base, out=scores[k])
        pairs = zip(model.base_scores, bases.tolist(), strict=False)  # the old may not be known
        blended = tuple(decay_rate * old + (1 - decay_rate) * new for old, new in pairs)
        return replace(model, forest=forest, base_scores=blended)

    def _fit(
        self, k: int, tree: Forest, leaf: Array, scores: Array, derivatives: list[Array]
    ) -> HostArray:
        """The outputs of one tree's leaves. One that no row reaches asks for no change."""
        metadata = self._metadata.of_output(k)
        size = len(tree.leaves)
        if size == 1:
            return np.zeros(1)
        backend = metadata.backend
        scratch = metadata.empty()

        def by_leaf(values: Array) -> HostArray:
            return backend.to_host(backend.sum_by(values, leaf, size))

        gradients, hessians = (by_leaf(backend.fuse(widened)(d, out=scratch)) for d in derivatives)
        if isinstance(loss := self._loss.of_class(k), RenewingLoss):
            renewed = loss.leaf_quantiles(self._most_leaves).find(scores, leaf, None)
            return np.where(hessians > 0, backend.to_host(renewed)[:size], 0.0)
        counts = np.zeros(size)
        if self._params.path_smooth > 0:
            scratch[...] = 1 if metadata.weight is None else metadata.weight > 0
            counts = by_leaf(scratch)
        return self._outputs.of(tree, np.column_stack([gradients, hessians, counts]))

    def _blend_models(
        self,
        fitter: LinearFitter,
        tree: Forest,
        leaves: Array,
        derivatives: list[Array],
        values: HostArray,
        rate: float,
        base: float,
    ) -> None:
        """Move a tree's linear models toward new ones, or toward its new `values` if none fits."""
        backend = self._metadata.backend
        weight = self._metadata.weight
        models = models_of(backend, tree, fitter.raw.features)
        shrinkage = Shrinkage(self._params.linear_lambda, float(rate), self._max_step)
        fitter.fit(models, leaves, derivatives, None if weight is None else weight > 0, shrinkage)
        new = LeafModels._make(map(backend.to_host, models))
        old = tree.linear_leaves()
        constants = np.where(new.sizes > 0, base + new.constants, values)
        is_term = np.arange(new.columns.shape[1]) < old.models["terms"][:, None]
        coefficients = np.where(new.sizes[:, None] > 0, new.coefficients, 0.0)[is_term]
        decay_rate = self._params.refit_decay_rate
        for numbers, target in (
            (old.models["constant"], constants),
            (old.terms["coefficient"], coefficients),
        ):
            numbers[:] = decay_rate * numbers + (1 - decay_rate) * target

    def _base_scores(self) -> HostArray:
        """Where training would start on these rows.

        The way there is a step like any other, or a class without rows would be ruled out for good.
        """
        first = self._model.forest.between(0, self._model.classes)
        # A first tree without a split holds the best constant even unasked.
        starts_at_best = self._params.boost_from_average | (first.trees["leaves"] == 1)
        if self._metadata.init_score is not None or not starts_at_best.any():
            return np.zeros(len(first))
        old = np.array(self._model.base_scores or _guessed_base_scores(first))
        best = np.clip(self._loss.base_scores(), old - self._max_step, old + self._max_step)
        return np.where(starts_at_best, best, 0.0)

    def _rates(self, first_rate: float, bases: HostArray) -> HostArray:
        """Each tree's learning rate. The shrinkage of one that holds a base score leaves it out."""
        rates = self._model.forest.trees["shrinkage"].copy()
        if not self._averages:
            first = rates[: len(bases)]
            is_rescaled = self._params.boosting == "dart"
            first[(first == 1) | (is_rescaled & (bases != 0))] *= first_rate
        return rates

    def _starting_scores(self, bases: HostArray) -> Array:
        metadata = self._metadata
        offsets = metadata.init_score
        if offsets is None:
            offsets = metadata.backend.xp.zeros((len(bases), metadata.rows))
        return offsets + metadata.backend.to_device(bases[:, None].copy())


def _guessed_base_scores(first: Forest) -> list[float]:
    """LightGBM's file does not list them. A root takes almost no step from the best constant."""
    trees = (first.between(k, k + 1) for k in range(len(first)))
    return [
        (tree.internal_nodes if len(tree.internal_nodes) else tree.leaves)["value"][0]
        for tree in trees
    ]
