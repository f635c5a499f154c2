"""Labels and weights: checked, then copied to the device as float64."""

import math
from contextlib import nullcontext
from typing import Any, Literal

import numpy as np

from gpu_gbm.backend import Backend
from gpu_gbm.backend.binning import readable_type
from gpu_gbm.backend.records import Array, HostArray
from gpu_gbm.data.inputs import as_numbers, holder, on_host
from gpu_gbm.errors import InputError


class Vector:
    """One number per row. It refers to the user's array until `load` takes a copy."""

    def __init__(self, data: Any, what: Literal["label", "weight"]) -> None:
        values, self._device_index = as_numbers(data, what)
        if values.ndim == 2 and values.shape[1] == 1:
            values = values[:, 0]
        if values.ndim != 1:
            raise InputError(f"The {what} must be one number per row, not of shape {values.shape}.")
        self._values, self._what = values, what
        self._loaded = False
        self._users_copy: HostArray | None = None
        self.has_zeros = False  # of weights, once loaded

    def load(self, backend: Backend, rows: int) -> Array:
        """The checked values, in the back end's memory and shared with no user."""
        if not self._loaded:
            self._check(rows)
        values = self._values
        if self._device_index is None:
            values = values.astype(readable_type(values.dtype), copy=False)
        # Widening on the device keeps the upload small.
        self._values = backend.to_device(values).astype(np.float64, copy=not self._loaded)
        self._device_index, self._loaded = as_numbers(self._values, self._what)[1], True
        return self._values

    def for_user(self) -> HostArray:
        """A float64 copy on the host, made once, because callbacks ask in every iteration."""
        if self._users_copy is None:
            self._users_copy = self._on_host().astype(np.float64)
        return self._users_copy

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_values": self._on_host(), "_device_index": None, "_users_copy": None}

    def _on_host(self) -> HostArray:
        return on_host(self._values, self._device_index)

    def _check(self, rows: int) -> None:
        if len(self._values) != rows:
            raise InputError(
                f"The {self._what} has {len(self._values)} values, but the data has {rows} rows."
            )
        weights = self._what == "weight"
        with nullcontext() if self._device_index is None else holder(self._device_index).active():
            lowest, highest = float(self._values.min()), float(self._values.max())  # NaN spreads
        if not (math.isfinite(lowest) and math.isfinite(highest)) or (weights and lowest < 0):
            values = self._on_host()
            row = int(np.argmax(~np.isfinite(values) | (weights & (values < 0))))
            rule = "finite and not negative" if weights else "finite"
            raise InputError(f"The {self._what} of row {row} is {values[row]}; it must be {rule}.")
        if weights and highest == 0:
            raise InputError("Every weight is zero, which leaves no rows to use.")
        self.has_zeros = weights and lowest == 0
