"""Calls users' objectives and metrics, and checks what they return."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gpu_gbm.backend import Backend
from gpu_gbm.backend.records import Array, HostArray
from gpu_gbm.data.dataset import Dataset
from gpu_gbm.data.inputs.matrix import as_numbers, on_host
from gpu_gbm.data.shards import Shard
from gpu_gbm.data.table import Table
from gpu_gbm.errors import InputError

type Function = Callable[[Any, Any], Any]  # of the predictions and the data set
type Metrics = Function | Iterable[Function] | None

_LARGEST = float(np.finfo(np.float32).max)  # derivatives are kept as float32


def on_device[F: Function](function: F) -> F:
    """Mark an objective or a metric as one that takes the training device's arrays.

    That saves a copy to the host and back in every iteration. The function gets CuPy arrays on a
    GPU and NumPy arrays on the CPU. In place of the Dataset it gets an object with `xp` (the array
    module), `get_label()` and `get_weight()` on the device, `get_group()` and the `dataset` itself.

    Parameters
    ----------
    function : callable
        The objective or the metric.

    Returns
    -------
    callable
        The same function.
    """
    vars(function)["on_device"] = True
    return function


@dataclass(frozen=True)
class DeviceData:
    """A Dataset's columns on the training device. They are the fit's own: do not write to them."""

    xp: Any  # the array module, NumPy or CuPy
    label: Array
    weight: Array | None
    dataset: Dataset

    def get_label(self) -> Array:
        return self.label

    def get_weight(self) -> Array | None:
        return self.weight

    def get_group(self) -> HostArray | None:
        return self.dataset.get_group()


def metric_functions(feval: Metrics) -> list[Function]:
    functions = [] if feval is None else list(feval) if isinstance(feval, Iterable) else [feval]
    if not all(map(callable, functions)):
        raise InputError(f"feval must be a function or a list of functions, not {feval!r}.")
    return functions


@dataclass
class CustomFunctions:
    """Calls functions on one data set. Use it with `backend` active."""

    backend: Backend
    dataset: Dataset
    table: Table
    _whole: "CustomFunctions | None" = None  # for the rows of all the workers

    def derivatives(self, objective: Function, scores: Array) -> tuple[Array, Array]:
        """Gradients and hessians on the device, as [class, row] like `scores`."""
        returned = self._call(objective, scores)
        if not (isinstance(returned, tuple | list) and len(returned) == 2):
            raise InputError(
                f"A custom objective must return (gradients, hessians), not {_sketch(returned)}."
            )
        return (
            self._received(returned[0], "gradient", *scores.shape),
            self._received(returned[1], "hessian", *scores.shape),
        )

    def measure(self, metric: Function, outputs: Array) -> Iterator[tuple[str, float, bool]]:
        """Each name, value and direction that `metric` gives for `outputs` [class, row]."""
        if self.table.row_comm.count == 1:
            returned = self._call(metric, outputs)
        else:
            returned = self._call_on_whole(metric, outputs)
        for result in returned if isinstance(returned, list) else [returned]:
            try:
                name, value, maximize = result
                checked = str(name), float(value), bool(maximize)
            except (TypeError, ValueError) as error:
                raise InputError(
                    "A custom metric must return (name, number, is_higher_better) or a list of "
                    f"those, not {_sketch(result)}."
                ) from error
            yield checked

    def _call(self, function: Function, predictions: Array) -> Any:
        """It gets a copy as [row] or [row, class], which it may keep or overwrite."""
        data: Dataset | DeviceData = self.dataset
        predictions = predictions.copy()
        if getattr(function, "on_device", False):
            data = DeviceData(self.backend.xp, self.table.label.T, self.table.weight, self.dataset)
        else:
            predictions = self.backend.to_host(predictions)
        return function(predictions[0] if len(predictions) == 1 else predictions.T, data)

    def _call_on_whole(self, metric: Function, outputs: Array) -> Any:
        """Nothing tells how a metric of the parts would add up, so each worker sees all rows."""
        backend = self.backend
        table = self.table
        if self._whole is None:
            fields = self.dataset._gathered()
            label, weight = (
                None if values is None else backend.to_device(values).T
                for values in (fields.label, fields.weight)
            )
            self._whole = CustomFunctions(
                backend, fields, replace(table, label=label, weight=weight)
            )
        by_row = Shard(table.comm, table.row_ranges).joined(backend.to_host(outputs).T)
        return self._whole._call(metric, backend.to_device(by_row).T)

    def _received(self, data: Any, what: str, classes: int, rows: int) -> Array:
        values, device_index = as_numbers(data, f"custom objective's {what}")
        if values.shape == (rows, classes):
            values = values.T
        elif values.shape != (classes * rows,):  # older scripts flatten it, class after class
            expected = (rows, classes) if classes > 1 else (rows,)
            raise InputError(
                f"The custom objective's {what} must have shape {expected}, not {values.shape}."
            )
        values = values.reshape(classes, rows)
        if (label := self.table.label).ndim == 2:  # a missing label makes them NaN, and unused
            missing = self.backend.xp.isnan(label)
            values = self.backend.xp.where(missing, 0, self.backend.to_device(values))
            device_index = as_numbers(values, what)[1]
        if not -_LARGEST <= float(values.min()) <= float(values.max()) <= _LARGEST:  # NaN spreads
            by_row = on_host(values, device_index).T.astype(np.float64)
            row, column = np.argwhere(~(np.abs(by_row) <= _LARGEST))[0]
            raise InputError(
                f"The custom objective's {what} for row {row} is {by_row[row, column]}; "
                "it must be finite as a float32."
            )
        return self.backend.to_device(values.astype(np.float32, order="C"))


def _sketch(value: object) -> str:
    """The types in `value`, which may be too large to print."""
    if isinstance(value, tuple):
        return f"({', '.join(type(item).__name__ for item in value)})"
    return type(value).__name__
