"""A table whose rows lie on a cluster, and each worker's share of it."""

from collections.abc import Iterable, Mapping
from copy import copy
from dataclasses import dataclass
from typing import Any, Self

import dask.array as da
import numpy as np
from dask.base import is_dask_collection
from distributed import Client, Future

import gpu_gbm.data.dataset as local
from gpu_gbm.backend.collective import Communicator
from gpu_gbm.backend.records import HostArray
from gpu_gbm.dask.cluster import client_for
from gpu_gbm.dask.partitions import computed, joined, row_counts, sliced
from gpu_gbm.data.bounds import label_of
from gpu_gbm.data.fields import query_starts, subset_rows
from gpu_gbm.data.inputs.matrix import on_host
from gpu_gbm.data.query_ids import QueryIds
from gpu_gbm.data.shards import Shard
from gpu_gbm.data.targets import NamedTargets, label_numbers, target_names
from gpu_gbm.errors import InputError


class Dataset:
    """Rows to train or validate on, which are computed now and stay in the workers' memory.

    The fields may be Dask collections or local arrays, and need not be partitioned as `data` is.

    Parameters
    ----------
    data : Dask array or Dask data frame
        The features. An array's chunks may be dense or sparse.
    label : array of shape (rows,) or (rows, targets)
        The values to predict. Among several targets, NaN marks a missing label.
    weight : array of shape (rows,)
        Each row's weight. A row of weight zero acts as if it were absent.
    group : array of shape (queries,)
        For ranking, the number of rows in each query, in the order of the rows.
    init_score : array of shape (rows,) or (rows, classes)
        Raw scores to boost from. Predictions do not include them.
    position : array of shape (rows,)
        For ranking, where each row was shown to whoever labelled it.
    label_lower_bound, label_upper_bound : array of shape (rows,)
        For survival, the times between which each row's event came, in place of `label`.
    qid : array of shape (rows,)
        In place of `group`: each row's query. On a cluster, a query's rows must lie together.
    feature_name : list of str or "auto"
        The features' names. "auto" takes those of a data frame or a file.
    categorical_feature : list of int or str, or "auto"
        The columns to split as categories, by number or by name. A frame's unordered categoricals
        and columns of words need not be listed.
    params : dict, optional
        Parameters, such as `max_bin`. Those given to `train` win over them.
    client : distributed.Client, optional
        The cluster to use. The default is the current client, or else a new cluster on this machine
        with a worker for each GPU.
    """

    def __init__(
        self,
        data: Any,
        label: Any = None,
        *,
        weight: Any = None,
        group: Any = None,
        init_score: Any = None,
        position: Any = None,
        label_lower_bound: Any = None,
        label_upper_bound: Any = None,
        qid: Any = None,
        feature_name: Iterable[str] | str | None = "auto",
        categorical_feature: Iterable[int | str] | str | None = "auto",
        params: Mapping[str, Any] | None = None,
        client: Client | None = None,
    ) -> None:
        if (label := label_of(label, label_lower_bound, label_upper_bound)) is None:
            raise InputError("The Dataset has no label. Pass label=.")
        self.client = client = client_for(client)
        given = {"label": label, "weight": weight, "init_score": init_score, "position": position}
        given["label_upper_bound"] = label_upper_bound
        if qid is not None and group is not None:
            raise InputError("Both group and qid say which rows make a query. Keep one.")
        given["qid"] = qid
        lazy = {name: _lazy(values) for name, values in given.items() if values is not None}
        fields = computed(client, {"data": data, **lazy})
        cuts = np.unique(fields["data"].starts)
        if not (rows := int(cuts[-1])):
            raise InputError("The data is empty: it has no rows.")
        for name, field in fields.items():
            if field.starts[-1] != rows:
                raise InputError(
                    f"The {name} has {field.starts[-1]} rows, but the data has {rows}."
                )

        self._query_starts = None
        if ids := fields.pop("qid", None):
            group = _group_of(joined(client.gather(ids.futures)), rows)
        if group is not None:
            sizes = client.compute(group, sync=True) if is_dask_collection(group) else group
            self._query_starts = starts = np.unique(query_starts(sizes, rows))
            cuts = np.unique(starts[starts.searchsorted(cuts)])  # a query stays in one part

        self._ranges = np.column_stack([cuts[:-1], cuts[1:]])
        self._subset: HostArray | None = None
        self.parts = {name: field.cut(client, cuts) for name, field in fields.items()}
        self.options: dict[str, Any] = {
            "feature_name": feature_name,
            "categorical_feature": categorical_feature,
            "params": params,
        }
        # Only these rows travel. A copy of a whole part would draw another worker into the fit.
        firsts = (client.submit(sliced, self.parts[name][0], 0, 1) for name in ("data", "label"))
        example = client.submit(_example, *firsts, feature_name, target_names(label), pure=False)
        self._example: local.Dataset = example.result()

    def _has_names(self) -> bool:
        return self._example._has_names()

    @property
    def _targets(self) -> int:
        return self._example._loaded().fields.targets

    def num_feature(self) -> int:
        """Return the number of features."""
        return self._example.num_feature()

    def num_data(self) -> int:
        """Return the number of rows, over all workers."""
        return int(self._ranges[-1, 1]) if self._subset is None else len(self._subset)

    def get_label(self) -> HostArray:
        """Bring all the labels to the client."""
        labels = np.concatenate(self.client.gather(self.client.map(_host, self.parts["label"])))
        return labels if self._subset is None else labels[self._subset]

    def get_group(self) -> HostArray | None:
        """Return the number of rows in each query, or None."""
        starts = self._query_starts
        if starts is not None and self._subset is not None:
            starts = np.unique(self._subset.searchsorted(starts))
        return None if starts is None else np.diff(starts)

    def _query_numbers(self) -> HostArray | None:
        sizes = self.get_group()
        return None if sizes is None else np.repeat(np.arange(len(sizes)), sizes)

    def subset(self, used_indices: Any) -> Self:
        """Return a Dataset of some rows, in ascending order, with the bins of all the rows.

        Parameters
        ----------
        used_indices : array of int
            The rows' numbers.
        """
        rows = subset_rows(used_indices, self.num_data())
        part = copy(self)
        part._subset = rows if self._subset is None else self._subset[rows]
        return part

    def deal(self, addresses: Iterable[str] | None = None) -> dict[str, list[int]]:
        """The numbers of each worker's parts. A part stays where it is, if that worker takes part.

        Without `addresses`, the workers that hold rows take part.

        :meta private:
        """
        row_counts(self.client, futures := self.parts["data"])  # waits for them
        holders = self.client.who_has(futures)
        sizes = np.diff(self._renumbered(self._ranges))[:, 0]
        dealt: dict[str, list[int]] = {worker: [] for worker in addresses or ()}
        rows = dict.fromkeys(dealt, 0)
        for part in np.argsort(-sizes, kind="stable").tolist():
            may_join = addresses is None and sizes[part]
            near = [worker for worker in holders[futures[part].key] if may_join or worker in dealt]
            worker = min(sorted(near or dealt), key=lambda worker: rows.get(worker, 0))
            dealt.setdefault(worker, []).append(part)
            rows[worker] = rows.get(worker, 0) + sizes[part]
        return {worker: sorted(dealt[worker]) for worker in sorted(dealt)}

    def share(self, parts: list[int] | None) -> tuple["Share", dict[str, list[Future]]]:
        """For a worker with these parts, or with all: the instructions, and the values.

        :meta private:
        """
        ranges = self._ranges if parts is None else self._ranges[parts]
        group, places = None, None
        if (starts := self._query_starts) is not None and len(ranges):
            bounds = starts.searchsorted(ranges)
            group = np.concatenate([np.diff(starts[first : end + 1]) for first, end in bounds])
        if self._subset is not None and len(ranges):
            places = Shard(ranges=ranges).places(self._subset)
        shared, renumbered = (None, None) if parts is None else (ranges, self._renumbered(ranges))
        values = {
            name: futures if parts is None else [futures[part] for part in parts]
            for name, futures in self.parts.items()
        }
        options = self.options | {"group": group}
        return Share(options, self._example, shared, renumbered, places), values

    def _renumbered(self, ranges: HostArray) -> HostArray:
        return ranges if self._subset is None else self._subset.searchsorted(ranges)


@dataclass(frozen=True)
class Share:
    """How one worker makes a local Dataset of its parts."""

    options: dict[str, Any]
    stand_in: local.Dataset  # for a worker that gets no rows
    ranges: HostArray | None  # as in `Dataset._set_shard`
    subset_ranges: HostArray | None
    subset_places: HostArray | None

    def dataset(self, workers: Communicator, values: Mapping[str, list[Any]]) -> local.Dataset:
        places = self.subset_places
        if not values["data"] or (places is not None and not len(places)):
            return self.stand_in._set_shard(workers, self.subset_ranges)
        parts = values["data"]  # a list of them is binned one by one, and never copied
        fields = {name: joined(pieces) for name, pieces in values.items() if name != "data"}
        fields["label"] = NamedTargets(fields["label"], self.stand_in._loaded().fields.target_names)
        whole = local.Dataset(parts if parts[1:] else parts[0], **fields, **self.options)
        whole._set_shard(workers, self.ranges)
        return (
            whole
            if places is None
            else whole.subset(places)._set_shard(workers, self.subset_ranges)
        )


def _group_of(qid: Any, rows: int) -> HostArray:
    queries = QueryIds(qid, "qid", rows)
    if not queries.is_grouped:
        raise InputError(
            "With Dask, the rows that share a qid must lie together. Sort them by it first, as "
            "with frame.sort_values(COLUMN)."
        )
    return queries.sizes


def _lazy(values: Any) -> Any:
    if is_dask_collection(values):
        return values
    return da.from_array(np.atleast_1d(values), chunks=2**20, name=False)


def _example(data: Any, label: Any, feature_name: Any, names: tuple[str, ...]) -> local.Dataset:
    zeros = NamedTargets(np.zeros((1, *label.shape[1:])), names)
    return local.Dataset(data, zeros, feature_name=feature_name)


def _host(labels: Any) -> HostArray:
    values = np.asarray(on_host(*label_numbers(labels)))
    return values.ravel() if values.size == len(values) else values
