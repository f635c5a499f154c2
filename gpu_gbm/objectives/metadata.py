"""A table's labels, weights and queries, and the sums over them that losses and metrics need."""

import copy
import math
from collections.abc import Callable, Hashable
from functools import cached_property
from typing import Any, Self

import numpy as np

from gpu_gbm.backend import Backend
from gpu_gbm.backend.binning.bundling import starts_of
from gpu_gbm.backend.collective import SINGLE_WORKER
from gpu_gbm.backend.ops.expression import Value, equal, to_int, where
from gpu_gbm.backend.ops.ranking import Queries
from gpu_gbm.backend.pending import Pending
from gpu_gbm.backend.records import Array, HostArray
from gpu_gbm.data.shards import WHOLE, Shard
from gpu_gbm.data.table import MetaInfo
from gpu_gbm.errors import InputError


def _weighted(value: Value, weight: Value) -> Value:
    """A row of weight zero is absent, even if its value is infinite."""
    return where(weight > 0, value * weight, 0.0)


def _is_within(label: Value, lowest: Value, highest: Value, whole: Value) -> Value:
    in_range = (label >= lowest) & (label <= highest)
    return in_range & ((whole < 1) | equal(label, to_int(where(in_range & (whole > 0), label, 0))))


class Metadata:
    """A MetaInfo with its back end, and the sums over it that losses and metrics need."""

    def __init__(self, backend: Backend, table: MetaInfo) -> None:
        self.backend = backend
        self.rows = table.label.shape[-1]
        self.label = table.label
        self._target_names = table.target_names
        self._target = ""  # of one among several: what errors call it
        self.missing: Array | None = None  # of such a one: the rows that lack it, if any may
        self.weight = table.weight
        self.init_score = table.init_score
        self.query_starts = table.query_starts
        self.query_order = table.query_order
        self.position = table.position
        self.label_upper_bound = table.label_upper_bound
        self.shards = table.row_comm
        self._shard = Shard(table.comm, table.row_ranges)
        self._built: dict[Hashable, Any] = {}

    def empty(self, dtype: type = np.float64) -> Array:
        return self.backend.xp.empty(self.rows, dtype)

    def once[T](self, build: Callable[..., T], *arguments: Hashable) -> T:
        """`build(self, *arguments)`, remembered. A result that held `self` would delay freeing."""
        if (key := (build, *arguments)) not in self._built:
            self._built[key] = build(self, *arguments)
        result: T = self._built[key]
        return result

    def replaced(self, label: Array, weight: Array | None) -> Self:
        """The same rows with other labels and weights."""
        other = copy.copy(self)
        other.label = label
        other.weight = weight
        other._built = {}
        return other

    # Several targets

    @property
    def targets(self) -> list["Metadata"]:
        """The rows as each column of the label sees them."""
        return self.once(Metadata._split) if self.label.ndim == 2 else [self]

    def of_output(self, k: int) -> "Metadata":
        """Classes and quantiles share the one target."""
        return self.targets[k] if self.label.ndim == 2 else self

    def require_every_target(self) -> None:
        for target in self.targets:
            if not target.total_weight:
                raise InputError(f"No training row has a label{target._target}.")

    def _split(self) -> list["Metadata"]:
        """A row that lacks a target gets weight zero there, and borrows a label that is valid."""
        xp = self.backend.xp
        targets = []
        for k, label in enumerate(self.label):
            missing = xp.isnan(label)
            target = self.replaced(label, self.weight)
            target._target = f" for target {self._target_names[k] if self._target_names else k!r}"
            if self.most(bool(missing.any())):
                borrowed = self.most(float(xp.where(missing, -math.inf, label).max()))
                target.label = xp.where(missing, borrowed, label)
                target.weight = xp.where(missing, 0.0, 1.0 if self.weight is None else self.weight)
                target.missing = missing
            targets.append(target)
        if not any(target.total_weight for target in targets):
            raise InputError("Every label is missing, which leaves no rows to use.")
        return targets

    # Workers

    def least(self, value: float) -> float:
        """The least over the workers, each of which knows only its own rows."""
        return min(self.shards.allgather(value))

    def most(self, value: float) -> float:
        return max(self.shards.allgather(value))

    def numbers(self, counted: Array | None = None) -> Array | None:
        """How many rows before each, in the whole table, are `counted`. None stands for ROW."""
        xp = self.backend.xp
        ranges = self._shard.ranges
        if counted is None and ranges is None:
            return None
        counted = xp.ones(self.rows, np.bool_) if counted is None else counted
        through = xp.cumsum(counted)
        if ranges is not None:
            ranges = ranges[ranges[:, 1] > ranges[:, 0]]
            sizes = ranges[:, 1] - ranges[:, 0]
            ends = self.backend.to_host(through[self.backend.to_device(sizes.cumsum() - 1)])
            own = np.diff(ends, prepend=0)
            earlier = Shard(self.shards, ranges).counted_before(own)[0]
            through += self.backend.to_device(np.repeat(earlier - (ends - own), sizes))
        return through - counted

    def gathered(self, values: Array) -> Array:
        """All workers' `values`, joined along the last axis."""
        if self.shards.count == 1:
            return values
        parts = self.shards.allgather(self.backend.to_host(values))
        return self.backend.to_device(np.concatenate(parts, axis=-1))

    def whole(self) -> Self:
        """All workers' labels and weights, for what cannot be worked out in parts."""
        weight = None if self.weight is None else self.gathered(self.weight)
        whole = self.replaced(self.gathered(self.label), weight)
        whole.rows = len(whole.label)
        whole.shards = SINGLE_WORKER
        whole._shard = WHOLE
        return whole

    # Sums

    def sum(self, values: Array) -> float:
        return self.backend.sum(values, self.shards).read()

    def sum_by(self, values: Array, groups: Array, count: int) -> Array:
        return self.backend.sum_by(values, groups, count, self.shards)

    @property
    def total_weight(self) -> float:
        return self.once(Metadata._add_weights)

    def _add_weights(self) -> float:
        return (
            float(sum(self.shards.allgather(self.rows)))
            if self.weight is None
            else self.sum(self.weight)
        )

    def mean(self, values: Array) -> Pending[float]:
        """The weighted mean of one value per row."""
        if self.weight is not None:
            values = self.backend.fuse(_weighted)(values, self.weight, out=self.empty())
        weight = self.total_weight
        return self.backend.sum(values, self.shards).then(lambda total: total / weight)

    def mean_of(self, function: Callable[..., Value], *arguments: object) -> Pending[float]:
        """The weighted mean of `function(label, *arguments)`."""
        return self.mean(self.backend.fuse(function)(self.label, *arguments, out=self.empty()))

    def sums_by_class(self, values: Array | None, classes: int) -> HostArray:
        """Labels below 0 count as class 0. None stands for a 1 in every row."""
        xp = self.backend.xp
        values = xp.ones(self.rows) if values is None else values
        labels = xp.maximum(self.label, 0).astype(np.int32)
        return self.backend.to_host(self.sum_by(values, labels, classes))

    # Queries

    def require_queries(self, user: str) -> None:
        if self.query_starts is None:
            raise InputError(f"{user} needs queries. Give the Dataset a group or a qid.")

    @cached_property
    def query_sizes(self) -> HostArray:
        """Of the queries that have rows."""
        assert self.query_starts is not None
        sizes: HostArray = np.diff(self.query_starts)
        return sizes.compress(sizes > 0)

    @cached_property
    def queries(self) -> Queries:
        return self.backend.queries(starts_of(np, self.query_sizes))

    # Checks

    def within(self, lowest: float, highest: float = math.inf, whole: bool = False) -> Array:
        """Whether each label lies in a closed range, and if `whole` is an integer."""
        arguments = self.label, float(lowest), float(highest), int(whole)
        return self.backend.fuse(_is_within)(*arguments, out=self.empty(np.bool_))

    def require(self, holds: Array, rule: str) -> None:
        """Raise, naming the first row that breaks the rule."""
        if self.missing is not None:
            holds = holds | self.missing
        if not holds.all():
            row = int(self.backend.to_host(holds).argmin())
            number = self._shard.numbers(row)
            label = float(self.label[row])
            raise InputError(f"{rule}, but row {number} has label {label:.15g}{self._target}.")
