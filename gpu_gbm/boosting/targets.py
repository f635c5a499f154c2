"""A table's labels and weights, and the sums over them that objectives and metrics need."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from gpu_gbm.backend import Backend
from gpu_gbm.backend.expression import Value, to_float
from gpu_gbm.backend.records import Array
from gpu_gbm.data.table import Table
from gpu_gbm.errors import InputError


def _product(a: Value, b: Value) -> Value:
    return a * b


def _failures(holds: Value) -> Value:
    return to_float(~holds)


class Targets:
    def __init__(self, backend: Backend, table: Table) -> None:
        self.backend, self.rows = backend, len(table.label)
        self.label, self.weight = table.label, table.weight
        self.query_starts, self.position = table.query_starts, table.position

    def empty(self, dtype: type = np.float64) -> Array:
        return self.backend.xp.empty(self.rows, dtype)

    @cached_property
    def total_weight(self) -> float:
        return float(self.rows) if self.weight is None else self.backend.sum(self.weight)

    def mean(self, values: Array) -> float:
        """The weighted mean of one value per row."""
        if self.weight is not None:
            values = self.backend.fuse(_product)(values, self.weight, out=self.empty())
        return self.backend.sum(values) / self.total_weight

    def mean_of(self, formula: Callable[..., Value], *arguments: object) -> float:
        """The weighted mean of `formula(label, *arguments)`."""
        return self.mean(self.backend.fuse(formula)(self.label, *arguments, out=self.empty()))

    def first_failing(self, test: Callable[[Value], Value]) -> int | None:
        """The first row whose label fails `test`, if any does."""
        holds = self.backend.fuse(test)(self.label, out=self.empty(np.bool_))
        if self.backend.sum(self.backend.fuse(_failures)(holds, out=self.empty())):
            return int(self.backend.to_host(holds).argmin())
        return None

    def require(self, test: Callable[[Value], Value], rule: str) -> None:
        """Raise, naming the first row whose label fails `test`."""
        if (row := self.first_failing(test)) is not None:
            raise InputError(f"{rule}, but row {row} has label {float(self.label[row]):g}.")
