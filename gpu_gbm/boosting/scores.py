"""What the trees so far make of a table's rows."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from gpu_gbm.backend import Backend
from gpu_gbm.backend.ops.expression import CLASS, Value, maximum, minimum
from gpu_gbm.backend.ops.linear import LeafModels
from gpu_gbm.backend.records import Array
from gpu_gbm.backend.tree.grower import LeafLookup
from gpu_gbm.data.table import Table
from gpu_gbm.objectives.metadata import Metadata


def _plus_leaf(total: Value, leaf: Value, values: Value, factor: Value, limit: Value) -> Value:
    return total + minimum(maximum(values[leaf] * factor, -limit), limit)


def _constant(offset: Value | None, bases: Value) -> Value:
    return bases[CLASS] if offset is None else offset + bases[CLASS]


def _combined(offset: Value | None, total: Value, count: Value) -> Value:
    return total / count if offset is None else offset + total / count


class Scores:
    """`totals` [class, row] adds up the trees in their order, and so equals raw prediction's sums.

    The user's `init_score` is kept apart from it, because it is no part of the model.
    """

    def __init__(self, backend: Backend, table: Table, classes: int, totals: Array | None) -> None:
        self._backend = backend
        self._data = table.data
        self._raw = table.raw
        self._offsets = table.init_score
        self.metadata = Metadata(backend, table)
        self.totals = backend.xp.zeros((classes, table.data.rows)) if totals is None else totals
        self._is_lent = False

    @cached_property
    def leaf_lookup(self) -> LeafLookup:
        return self._backend.leaf_lookup(self._data)

    def add(
        self, classes: range, leaves: Array, values: Array, factor: float, limit: float = math.inf
    ) -> None:
        """Add `factor * values[tree, leaves[tree, row]]`, for one tree of each of `classes`.

        No addend is larger in size than `limit`.
        """
        totals = self._totals_of(classes)
        self._backend.fuse(_plus_leaf)(totals, leaves, values, factor, limit, out=totals)

    def add_linear(self, classes: range, leaves: Array, models: LeafModels) -> None:
        """The same for linear trees."""
        assert self._raw is not None
        self._backend.linear.add_outputs(self._raw.values, leaves, models, self._totals_of(classes))

    def before_trees(self, bases: Sequence[float]) -> Array:
        """`without_trees`, while there are none. It borrows `totals` until each class's `add`."""
        self._is_lent = True
        return self.without_trees(bases, out=self.totals)

    def without_trees(self, bases: Sequence[float], out: Array | None = None) -> Array:
        arguments = self._offsets, self._backend.to_device(np.array(bases))
        return self._backend.fuse(_constant)(*arguments, out=self._new() if out is None else out)

    def with_trees(self, averaged_over: int = 1) -> Array:
        """Possibly `totals` itself."""
        if self._offsets is None and averaged_over == 1:
            return self.totals
        arguments = self._offsets, self.totals, averaged_over
        return self._backend.fuse(_combined)(*arguments, out=self._new())

    def _totals_of(self, classes: range) -> Array:
        totals = self.totals[classes.start : classes.stop]
        if self._is_lent:  # the later classes' leaves are still to be fitted to their scores
            totals.fill(0)
            self._is_lent = classes.stop < len(self.totals)
        return totals

    def _new(self) -> Array:
        return self._backend.xp.empty_like(self.totals)
