"""A table's labels, weights and queries, and the sums over them that losses and metrics need."""

import copy
import math
from collections.abc import Callable, Hashable
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np

from gpu_gbm.backend import Backend
from gpu_gbm.backend.expression import Value, equal, to_int, where
from gpu_gbm.backend.ranking import Queries
from gpu_gbm.backend.records import Array, HostArray
from gpu_gbm.data.table import Table
from gpu_gbm.errors import InputError

T = TypeVar("T")


def _weighted(value: Value, weight: Value) -> Value:
    """A row of weight zero is absent, even if its value is infinite."""
    return where(weight > 0, value * weight, 0.0)


def _is_within(label: Value, lowest: Value, highest: Value, whole: Value) -> Value:
    in_range = (label >= lowest) & (label <= highest)
    return in_range & ((whole < 1) | equal(label, to_int(where(in_range & (whole > 0), label, 0))))


class Targets:
    def __init__(self, backend: Backend, table: Table) -> None:
        self.backend, self.rows = backend, len(table.label)
        self.label, self.weight, self.init_score = table.label, table.weight, table.init_score
        self.query_starts, self.position = table.query_starts, table.position
        self._built: dict[Hashable, Any] = {}

    def empty(self, dtype: type = np.float64) -> Array:
        return self.backend.xp.empty(self.rows, dtype)

    def once(self, build: Callable[..., T], *arguments: Hashable) -> T:
        """`build(self, *arguments)`, remembered. A result that held `self` would delay freeing."""
        if (key := (build, *arguments)) not in self._built:
            self._built[key] = build(self, *arguments)
        result: T = self._built[key]
        return result

    def replaced(self, label: Array, weight: Array | None) -> Self:
        """The same rows with other labels and weights."""
        other = copy.copy(self)
        other.label, other.weight, other._built = label, weight, {}
        vars(other).pop("total_weight", None)
        return other

    # Sums

    @cached_property
    def total_weight(self) -> float:
        return float(self.rows) if self.weight is None else self.backend.sum(self.weight)

    def mean(self, values: Array) -> float:
        """The weighted mean of one value per row."""
        if self.weight is not None:
            values = self.backend.fuse(_weighted)(values, self.weight, out=self.empty())
        return self.backend.sum(values) / self.total_weight

    def mean_of(self, formula: Callable[..., Value], *arguments: object) -> float:
        """The weighted mean of `formula(label, *arguments)`."""
        return self.mean(self.backend.fuse(formula)(self.label, *arguments, out=self.empty()))

    def sums_by_class(self, values: Array | None, classes: int) -> HostArray:
        """Labels below 0 count as class 0. None stands for a 1 in every row."""
        xp = self.backend.xp
        values = xp.ones(self.rows) if values is None else values
        labels = xp.maximum(self.label, 0).astype(np.int32)
        return self.backend.to_host(self.backend.sum_by(values, labels, classes))

    # Queries

    def require_queries(self, user: str) -> None:
        if self.query_starts is None:
            raise InputError(f"{user} needs queries. Give the Dataset a group.")

    @cached_property
    def query_sizes(self) -> HostArray:
        """Of the queries that have rows."""
        assert self.query_starts is not None
        sizes: HostArray = np.diff(self.query_starts)
        return sizes.compress(sizes > 0)

    @cached_property
    def queries(self) -> Queries:
        return self.backend.queries(np.concatenate([[0], self.query_sizes.cumsum()]))

    # Checks

    def within(self, lowest: float, highest: float = math.inf, whole: bool = False) -> Array:
        """Whether each label lies in a closed range, and if `whole` is an integer."""
        arguments = self.label, float(lowest), float(highest), int(whole)
        return self.backend.fuse(_is_within)(*arguments, out=self.empty(np.bool_))

    def require(self, holds: Array, rule: str) -> None:
        """Raise, naming the first row that breaks the rule."""
        if not holds.all():
            row = int(self.backend.to_host(holds).argmin())
            raise InputError(f"{rule}, but row {row} has label {float(self.label[row]):.15g}.")
