"""Queries that are given by an id in each row, so that a query's rows may lie anywhere."""

from typing import Any

import numpy as np

from gpu_gbm.backend.binning.bundling import starts_of
from gpu_gbm.backend.records import HostArray
from gpu_gbm.data.inputs.matrix import as_numbers, is_series, on_host, unwrapped
from gpu_gbm.errors import InputError
from gpu_gbm.model.column_encoding import is_missing


class QueryIds:
    """Queries are numbered as they first appear, so rows that lie together act as a `group`."""

    def __init__(self, data: Any, name: str, rows: int) -> None:
        self.ids = _as_ids(data, name)
        if len(self.ids) != rows:
            raise InputError(
                f"The {name} has {len(self.ids)} values, but the data has {rows} rows."
            )
        _, firsts, by_id = np.unique(self.ids, return_index=True, return_inverse=True)
        self.numbers: HostArray = firsts.argsort().argsort()[by_id]  # each row's query
        self.sizes: HostArray = np.bincount(self.numbers)
        self.is_grouped = bool(np.all(self.numbers[1:] >= self.numbers[:-1]))

    @property
    def starts(self) -> HostArray:
        """Where each query starts in `order`, and then the number of rows."""
        starts: HostArray = starts_of(np, self.sizes)
        return starts

    @property
    def order(self) -> HostArray:
        """The rows, query by query."""
        return self.numbers.argsort(kind="stable")

    def group(self) -> HostArray:
        """The queries' sizes, if those can stand for the ids."""
        if not self.is_grouped:
            row = int((self.numbers[1:] < self.numbers[:-1]).argmax()) + 1
            raise InputError(
                f"The rows have no group sizes, because query {self.ids[row].item()!r} comes again "
                f"in row {row}. Sort the rows by query, or use the ids from get_qid()."
            )
        return self.sizes.astype(np.int32)

    def for_user(self) -> HostArray:
        return self.ids.copy()

    def take(self, rows: HostArray) -> HostArray:
        if (repeated := rows[1:][rows[1:] == rows[:-1]]).size:
            raise InputError(
                f"A subset of queries cannot repeat a row, as it does row {repeated[0]}."
            )
        queries = self.numbers[rows]
        taken = np.bincount(queries)[queries]
        if (is_broken := taken < self.sizes[queries]).any():
            at = is_broken.argmax()
            raise InputError(
                f"A subset must keep queries whole, but it has {taken[at]} of the "
                f"{self.sizes[queries[at]]} rows of query {self.ids[rows[at]].item()!r}."
            )
        return self.ids[rows]


def _as_ids(data: Any, name: str) -> HostArray:
    """A new vector of numbers or of text. Large integers stay exact."""
    data = unwrapped(data)
    if hasattr(data, "__dlpack__") and not (isinstance(data, np.ndarray) or is_series(data)):
        data = on_host(*as_numbers(data, name))
    ids = np.array(data, object) if isinstance(data, list | tuple) else np.array(data)
    if ids.ndim == 2 and ids.shape[1] == 1:
        ids = ids[:, 0]
    if ids.ndim != 1:
        raise InputError(f"The {name} must be one id per row, not of shape {ids.shape}.")
    has_objects = ids.dtype.kind in "OT"
    is_absent = np.fromiter(map(is_missing, ids), bool) if has_objects else ids != ids
    if is_absent.any():
        raise InputError(f"The {name} of row {is_absent.argmax()} is missing.")
    if has_objects:
        typed = np.array(ids.tolist()) if all(map(np.isscalar, ids)) else ids
        is_exact = typed.dtype != object and (typed.dtype.kind != "f" or np.all(abs(typed) < 2**53))
        ids = typed if is_exact else np.array(list(map(str, ids)))
    return ids
