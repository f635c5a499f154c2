"""The `init_score` of a prediction: checked, and dealt out to the batches of rows."""

from typing import Any

import numpy as np

from gpu_gbm.backend.records import HostArray
from gpu_gbm.data.inputs.matrix import as_numbers, on_host
from gpu_gbm.data.vectors import refuse_first
from gpu_gbm.errors import InputError
from gpu_gbm.model.model import Model
from gpu_gbm.utils.growable_array import LEAST_FLOAT32


class Offsets:
    """They take the forms of a Dataset's `init_score`, or are one number for all rows."""

    def __init__(self, init_score: Any, model: Model) -> None:
        classes = model.classes
        given = np.asarray(on_host(*as_numbers(init_score, "init_score")))
        self._is_one_number = given.ndim == 0
        if self._is_one_number:
            given = np.full((1, classes), given)
        elif model.beyond_lightgbm and given.shape[1:] in ((), (1,)):  # its outputs share one
            given = np.repeat(given.reshape(-1, 1), classes, axis=1)
        elif given.ndim == 1 and len(given) % classes == 0:
            given = given.reshape(classes, -1).T  # one class after another, as in LightGBM
        if given.shape[1:] != (classes,):
            expected = "(rows,)" if classes == 1 else f"(rows, {classes})"
            raise InputError(f"The init_score must have shape {expected}, not {given.shape}.")
        refuse_first(~np.isfinite(given), given, "init_score", "finite")
        if given.dtype == np.float32:  # as training reads them
            given = given * (abs(given) >= LEAST_FLOAT32)
        self._values = given.T
        self._taken = 0

    def take(self, rows: int) -> HostArray:
        """Those of the next so many rows, as float64 [class, row]."""
        if self._is_one_number:
            return np.repeat(self._values.astype(np.float64), rows, axis=1)
        first = self._taken
        self._taken += rows
        if self._taken > self._values.shape[1]:
            raise self._mismatch("more")
        return np.ascontiguousarray(self._values[:, first : self._taken], np.float64)

    def require_all_taken(self) -> None:
        if not self._is_one_number and self._taken < self._values.shape[1]:
            raise self._mismatch(str(self._taken))

    def _mismatch(self, rows: str) -> InputError:
        given = self._values.shape[1]
        return InputError(f"The init_score is for {given} rows, but the data has {rows}.")
