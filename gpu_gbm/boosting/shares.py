"""Divides a user's Dataset among the GPUs of one machine, and joins their rows for the user."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, override

import numpy as np

from gpu_gbm.backend.records import Array, HostArray
from gpu_gbm.backend.sparse import SparseMatrix
from gpu_gbm.boosting.custom import CustomFunctions, Function
from gpu_gbm.boosting.gpu_threads import ThreadComm
from gpu_gbm.data.construct import LoadedData
from gpu_gbm.data.dataset import Dataset
from gpu_gbm.data.inputs.matrix import Matrix, array_module
from gpu_gbm.data.inputs.stream import Stream, rows_of
from gpu_gbm.data.shards import Shard, ranges_of


class Division:
    """Gives each worker about as many rows, in whole queries; or else gives each all the rows.

    A Dataset that is to be trained on brings its references, which are divided too, for its bins.
    """

    def __init__(self, dataset: Dataset, count: int, by_rows: bool, for_training: bool) -> None:
        self._dataset = dataset
        self._matrix = dataset._raw_matrix("Training on several GPUs")
        self._rows = _dealt(dataset, count) if by_rows else None
        reference = dataset.reference if for_training else None
        self._reference = Division(reference, count, by_rows, True) if reference else None
        if self._matrix.device_index is not None:
            with array_module(self._matrix.device_index) as xp:
                xp.zeros(1).get()  # waits for the caller's stream, which the other threads lack

    def share(self, comm: ThreadComm) -> Dataset:
        """One worker's Dataset. Where it can, it has a view of the values."""
        whole = self._dataset._loaded()
        rows = np.arange(whole.fields.rows) if self._rows is None else self._rows[comm.rank]
        ranges = None if self._rows is None else ranges_of(rows)
        if self._rows is not None and not len(rows):
            rows = min(filter(len, self._rows), key=len)  # stand-ins, which count for nothing
        source = replace(whole.source, data=None, matrix=self._values(rows, comm))
        share = Dataset.__new__(Dataset)
        share._start(LoadedData(source, whole.fields.take(rows)), self._dataset.params)
        share.categorical_feature = self._dataset.categorical_feature
        share.reference = self._reference.share(comm) if self._reference else None
        return share._set_shard(comm, ranges)

    def _values(self, rows: HostArray, comm: ThreadComm) -> Matrix:
        matrix = self._matrix
        if isinstance(stream := matrix.values, Stream):

            def read() -> Iterator[Matrix]:
                with comm.alone():  # a user's source may not stand two readers at once
                    yield from stream.read()

            return rows_of(replace(matrix, values=replace(stream, read=read)), rows)
        if isinstance(matrix.values, SparseMatrix) or rows[-1] - rows[0] >= len(rows):
            return rows_of(matrix, rows)
        return replace(matrix, values=matrix.values[int(rows[0]) : int(rows[-1]) + 1])


def _dealt(dataset: Dataset, count: int) -> list[HostArray]:
    """Each worker's rows, ascending. Queries go out in the order of their numbers."""
    rows = dataset.num_data()
    cuts = np.arange(count + 1) * rows // count
    if (queries := dataset._query_numbers()) is None:
        return [np.arange(*ends) for ends in pairwise(cuts)]
    starts = np.unique(np.append(0, np.bincount(queries).cumsum()))
    ranks = np.arange(count + 1)
    places = starts.searchsorted(cuts)
    if len(starts) > count:  # however uneven the queries, each worker gets one
        places = np.minimum(np.maximum.accumulate(places - ranks), len(starts) - 1 - count) + ranks
    order = queries.argsort(kind="stable")
    return [np.sort(order[first:end]) for first, end in pairwise(starts[places])]


@dataclass(kw_only=True)
class JoinedFunctions(CustomFunctions):
    """Calls a user's function once, in the first worker's thread, on all the rows in their order.

    `dataset` is the user's, and `table` is this worker's share of it.
    """

    comm: ThreadComm
    classes: int

    @override
    def derivatives(self, objective: Function, scores: Array) -> tuple[Array, Array]:
        comm = self.comm
        rows, joined = self._joined(scores)
        shares: list[Any] = [None] * comm.count
        if not comm.rank:
            planes = self._for_all_rows(objective).derivatives(objective, joined)
            on_host = np.stack([self.backend.to_host(plane) for plane in planes])
            shares = [on_host.take(own, axis=2) for own in rows]
        gradients, hessians = self.backend.to_device(comm.exchange(shares)[0])
        return gradients, hessians

    @override
    def measure(self, metric: Function, outputs: Array) -> Iterator[tuple[str, float, bool]]:
        joined = self._joined(outputs)[1]
        return iter(()) if self.comm.rank else self._for_all_rows(metric).measure(metric, joined)

    def _joined(self, values: Array) -> tuple[list[HostArray], Array]:
        """For the first worker: each worker's row numbers, and all their `values` [class, row]."""
        backend, comm = self.backend, self.comm
        shard = Shard(comm, self.table.row_ranges)
        rows = shard.numbers(np.arange(0 if shard.is_empty else values.shape[1]))
        own = rows, backend.to_host(values)[:, : len(rows)]
        parts = comm.exchange([own, *[None] * (comm.count - 1)])
        if comm.rank:
            return [], None
        joined = np.empty((len(values), self.dataset.num_data()))
        for rows, part in parts:
            joined[:, rows] = part
        return [rows for rows, _ in parts], backend.to_device(joined)

    def _for_all_rows(self, function: Function) -> CustomFunctions:
        """Only a function that is marked `on_device` needs all the labels there."""
        if self._whole is None and getattr(function, "on_device", False):
            fields = self.dataset._meta_info(self.backend, self.classes)
            table = replace(self.table, label=fields.label, weight=fields.weight, row_ranges=None)
            self._whole = CustomFunctions(self.backend, self.dataset, table)
        alone = replace(self.table, row_ranges=None)
        return self._whole or CustomFunctions(self.backend, self.dataset, alone)
