"""Labels, weights and initial scores: checked, then copied to the device as float64."""

import math
from typing import Any

import numpy as np

from gpu_gbm.backend import Backend
from gpu_gbm.backend.binning import readable_type
from gpu_gbm.backend.records import Array, HostArray
from gpu_gbm.data.inputs.matrix import array_module, as_numbers, on_host, take_rows
from gpu_gbm.data.shards import WHOLE, Shard
from gpu_gbm.data.targets import label_numbers, target_names
from gpu_gbm.errors import InputError
from gpu_gbm.utils.growable_array import LEAST_FLOAT32


class Vector:
    """One number per row, or for labels one per row and target, or initial scores per class.

    It refers to the user's array until `load` takes a copy. A GPU reads float32 values below
    `LEAST_FLOAT32` as zero, so they are zero on every device.
    """

    def __init__(self, data: Any, what: str, rows: int) -> None:
        is_label = what == "label"
        values, self._device_index = label_numbers(data) if is_label else as_numbers(data, what)
        by_class = what == "init_score"
        if by_class and values.ndim == 1 and len(values) > rows and len(values) % rows == 0:
            with array_module(self._device_index):
                values = values.reshape(-1, rows).T  # one class after another, as in LightGBM
        if values.ndim == 2 and values.shape[1] == 1:
            values = values[:, 0]
        if values.ndim != 1 and not ((by_class or is_label) and values.ndim == 2 and values.size):
            unit = (
                "row and class" if by_class else "row, or per row and target" if is_label else "row"
            )
            raise InputError(
                f"The {what} must be one number per {unit}, not of shape {values.shape}."
            )
        self.columns: int = values.shape[1] if values.ndim == 2 else 1
        self.names = target_names(data) if is_label else ()
        if len(self.names) not in (0, self.columns):
            raise InputError(f"There are {len(self.names)} names for {self.columns} targets.")
        self._values = values
        self._what = what
        self._rows = rows
        self._loaded = False
        self._users_copy: HostArray | None = None
        self.has_zeros = self.is_zero = False  # of weights, once loaded

    def load(self, backend: Backend, shard: Shard = WHOLE) -> Array:
        """The checked values, column-major, in the back end's memory and shared with no user."""
        if is_new := not self._loaded:
            self._check(shard)
        values = self._values
        if self._device_index is None:
            values = values.astype(readable_type(values.dtype), copy=False)
        # Widening on the device keeps the upload small.
        widened = backend.to_device(values).astype(np.float64, "F", copy=is_new)
        device_index = as_numbers(self._flushed(widened), self._what)[1]
        self._values = widened
        self._device_index = device_index
        self._loaded = True
        return widened  # a fit in another thread may already have moved `_values`

    def take(self, rows: HostArray) -> Array:
        """The values of `rows`, on the device that holds them."""
        if not self._loaded:
            self._check()
        return take_rows(self._values, self._device_index, rows)

    def for_user(self) -> HostArray:
        """A float64 copy on the host, made once, because callbacks ask in every iteration."""
        if self._users_copy is None:
            self._users_copy = self._flushed(self.on_host().astype(np.float64))
        return self._users_copy

    def on_host(self) -> HostArray:
        return np.asarray(on_host(self._values, self._device_index))

    def _flushed(self, copy: Array) -> Array:
        if self._values.dtype.type is np.float32:
            copy *= abs(copy) >= LEAST_FLOAT32
        return copy

    def _check(self, shard: Shard = WHOLE) -> None:
        check_length(self._values, self._what, self._rows)
        weights = self._what == "weight"
        if self._what == "label" and self.columns > 1:
            with array_module(self._device_index) as xp:
                if xp.isinf(self._values).any():
                    values, rule = self.on_host(), "finite, or NaN where a target is missing"
                    refuse_first(np.isinf(values), values, self._what, rule, shard=shard)
            return
        with array_module(self._device_index):
            ends = float(self._values.min()), float(self._values.max())  # NaN spreads
        lowest, highest = self._flushed(np.array(ends)).tolist()
        if not (math.isfinite(lowest) and math.isfinite(highest)) or (weights and lowest < 0):
            values = self.on_host()
            rule = "finite and not negative" if weights else "finite"
            bad = ~np.isfinite(values) | (weights & (values < 0))
            refuse_first(bad, values, self._what, rule, shard=shard)
        self.has_zeros = weights and lowest == 0
        self.is_zero = highest == 0


def whole_numbers(data: Any, what: str, unit: str = "row") -> HostArray:
    """A list of integers that are not negative, as a new int64 array on the host."""
    values = np.asarray(on_host(*as_numbers(data, what)))
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if values.ndim != 1:
        raise InputError(f"The {what} must be one number per {unit}, not of shape {values.shape}.")
    with np.errstate(invalid="ignore"):
        whole = values.astype(np.int64)
    refuse_first((whole != values) | (whole < 0), values, what, "an integer of 0 or more", unit)
    return whole


def check_length(values: Array, what: str, rows: int) -> None:
    if len(values) != rows:
        raise InputError(f"The {what} has {len(values)} values, but the data has {rows} rows.")


def refuse_first(
    bad: HostArray, values: HostArray, what: str, rule: str, unit: str = "row", shard: Shard = WHOLE
) -> None:
    """Name the first of `values` that is `bad`, if any is."""
    if bad.any():
        place = np.unravel_index(np.argmax(bad), bad.shape)
        number = shard.numbers(place[0])
        raise InputError(f"The {what} of {unit} {number} is {values[place]}; it must be {rule}.")
