"""Linear trees: a tree grows as any other, and each leaf then fits the features on its path."""

from typing import Any

import numpy as np

from gpu_gbm import log
from gpu_gbm.backend import Backend
from gpu_gbm.backend.ops.expression import Value, maximum, minimum
from gpu_gbm.backend.ops.linear import (
    FIRST_TERM,
    LOWEST_KEY,
    NO_COLUMN,
    LeafModels,
    LeafRows,
    Shrinkage,
    scaling_of,
)
from gpu_gbm.backend.pending import Pending
from gpu_gbm.backend.records import Array, HostArray
from gpu_gbm.backend.tree.grower import QueuedTrees, RowSample
from gpu_gbm.boosting.rebinning import padded
from gpu_gbm.boosting.tree_store import NewTrees
from gpu_gbm.data.table import RawColumns
from gpu_gbm.model.forest import Forest
from gpu_gbm.objectives.metadata import Metadata
from gpu_gbm.params import Params

MAX_TERMS = 32  # in a leaf, whose sums grow with the square of their number
LARGEST_STEP = 1e150  # keeps coefficients and constants finite


def _shrunk(output: Value, factor: Value, limit: Value) -> Value:
    return minimum(maximum(output * factor + 0.0, -limit), limit)


class LinearFitter:
    """Fits leaves' models to one table, without waiting for the device."""

    def __init__(self, metadata: Metadata, raw: RawColumns) -> None:
        self._backend = backend = metadata.backend
        self._metadata = metadata
        self.raw = raw
        xp = backend.xp
        present = metadata.rows if metadata.weight is None else int((metadata.weight > 0).sum())
        self._present = sum(metadata.shards.allgather(present))
        self._every_row = xp.ones(metadata.rows, np.bool_)
        # Any multiple of an infinite value would make a score that is not finite.
        is_infinite = backend.to_host(xp.isinf(raw.values).any(axis=1))
        self.is_finite: HostArray = ~np.any(metadata.shards.allgather(is_infinite), axis=0)
        column_of = np.full(raw.width, NO_COLUMN, np.int32)
        column_of[raw.features[self.is_finite]] = np.flatnonzero(self.is_finite)
        self._column_of = backend.to_device(column_of)

    def constant_models(self, outputs: Array, factor: float, limit: float) -> LeafModels:
        """Models without terms yet, of the values that `outputs` [tree, leaf] are shrunk to."""
        xp = self._backend.xp
        fallbacks = xp.empty(outputs.shape)
        self._backend.fuse(_shrunk)(outputs, factor, limit, out=fallbacks)
        fallbacks = fallbacks.reshape(-1)
        width = max(1, min(MAX_TERMS, len(self.raw.features), outputs.shape[1] - 1))
        shape = len(fallbacks), width
        sizes, columns = xp.zeros(len(fallbacks), np.int32), xp.zeros(shape, np.int32)
        return LeafModels(sizes, columns, xp.zeros(shape), fallbacks.copy(), fallbacks)

    def fit_paths(
        self,
        models: LeafModels,
        trees: QueuedTrees,
        derivatives: list[Array],
        sample: RowSample | None,
        shrinkage: Shrinkage,
    ) -> None:
        """`fit` the numerical features that the splits above each leaf use."""
        leaf_counts = trees.leaf_counts[: len(trees.row_leaves)]
        self._backend.linear.list_columns(trees.splits, leaf_counts, self._column_of, models)
        is_sampled = self._every_row
        if sample is not None:
            xp = self._backend.xp
            is_sampled = xp.empty_like(is_sampled)
            is_sampled[sample.order] = xp.arange(len(is_sampled), dtype=np.int32) < sample.size
        self.fit(models, trees.row_leaves, derivatives, is_sampled, shrinkage)

    def fit(
        self,
        models: LeafModels,
        leaves: Array,
        derivatives: list[Array],
        is_sampled: Array | None,
        shrinkage: Shrinkage,
    ) -> None:
        """Fit the columns that `models` list. `leaves` and the derivatives are [tree, row]."""
        backend = self._backend
        shards = self._metadata.shards
        gradients, *hessians = derivatives
        rows = LeafRows(
            self.raw.values,
            leaves,
            self._every_row if is_sampled is None else is_sampled,
            gradients,
            hessians[0] if hessians else backend.xp.ones_like(gradients),
        )
        count, width = models.columns.shape
        keys = backend.xp.full((2, count, FIRST_TERM + width), LOWEST_KEY, np.int64)
        backend.linear.find_ranges(rows, models, keys)
        if shards.count > 1:
            keys = backend.to_device(np.max(shards.allgather(backend.to_host(keys)), axis=0))
        scaling = scaling_of(backend.fuse, keys, self._present)
        sums = backend.linear.sum_products(rows, models, scaling)
        shards.allreduce(sums)
        limited = shrinkage._replace(max_step=min(shrinkage.max_step, LARGEST_STEP))
        backend.linear.solve(sums, scaling, limited, models)

    def add_biases(self, models: LeafModels, biases: HostArray) -> None:
        """Add one for each tree to the fitted models. The fallbacks have theirs already."""
        by_leaf = self._backend.to_device(np.repeat(biases, len(models.sizes) // len(biases)))
        models.constants[...] += by_leaf * (models.sizes > 0)

    def with_models(self, trees: Pending[NewTrees], models: LeafModels) -> Pending[NewTrees]:
        """`trees` as they will be committed."""
        parts: list[Pending[Any]] = [trees, *map(self._backend.fetch, models)]
        return Pending.all(parts).then(lambda read: read[0]._replace(models=LeafModels(*read[1:])))


def fitter_for(params: Params, metadata: Metadata, raw: RawColumns | None) -> LinearFitter | None:
    """For a training table, which has `raw` values if its trees are linear."""
    if raw and any(params.monotone_constraints):
        log.warning(
            "With linear_tree, monotone_constraints shape the splits but not the leaves' "
            "models, so predictions may not be monotone."
        )
    return LinearFitter(metadata, raw) if raw else None


def models_of(
    backend: Backend, forest: Forest, features: HostArray, sign: float = 1.0, less: float = 0.0
) -> LeafModels:
    """Finished trees on the device, with outputs of `sign * (output - less)`.

    `features` lists those of the columns, ascending.
    """
    linear = forest.linear_leaves()
    counts = forest.trees["leaves"]
    sizes = padded(linear.models["terms"], counts).ravel()
    models = LeafModels(
        sizes,
        padded(np.searchsorted(features, linear.terms["feature"]).astype(np.int32), sizes),
        padded(sign * linear.terms["coefficient"], sizes),
        padded(sign * (linear.models["constant"] - less), counts).ravel(),
        padded(sign * (forest.leaves["value"] - less), counts).ravel(),
    )
    return LeafModels._make(map(backend.to_device, models))
