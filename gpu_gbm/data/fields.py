"""A Dataset's fields: the label, weight, group, initial score and position of its rows."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from gpu_gbm import dialect
from gpu_gbm.backend import Backend
from gpu_gbm.backend.binning.bundling import starts_of
from gpu_gbm.backend.records import Array, HostArray
from gpu_gbm.data.bounds import UpperBounds
from gpu_gbm.data.inputs.matrix import as_numbers
from gpu_gbm.data.query_ids import QueryIds
from gpu_gbm.data.shards import WHOLE, Shard
from gpu_gbm.data.targets import NamedTargets
from gpu_gbm.data.vectors import Vector, check_length, whole_numbers
from gpu_gbm.errors import InputError


class FieldValues(Protocol):
    """One field's checked values, made from the user's data, its name and the number of rows."""

    def for_user(self) -> HostArray:
        """What the Dataset's getter returns."""

    def take(self, rows: HostArray) -> Array:
        """The data for this field of a subset, whose `rows` ascend."""


class Queries:
    """The rows of each query, from the queries' sizes."""

    def __init__(self, sizes: Any, _name: str, rows: int) -> None:
        self.starts = query_starts(sizes, rows)

    def for_user(self) -> HostArray:
        return np.diff(self.starts).astype(np.int32)

    def take(self, rows: HostArray) -> HostArray:
        return _whole_queries(self.starts, rows)


class Positions:
    """Where each row was shown to whoever labelled it."""

    def __init__(self, data: Any, name: str, rows: int) -> None:
        self.values = whole_numbers(data, name)
        check_length(self.values, name, rows)

    def for_user(self) -> HostArray:
        return self.values.copy()

    def take(self, rows: HostArray) -> HostArray:
        return self.values[rows]


def _declare(kind: Callable[[Any, str, int], FieldValues]) -> Any:
    return dataclasses.field(default=None, metadata={"kind": kind})


@dataclass(eq=False)
class Fields:
    """The fields of one Dataset, under LightGBM's names. Each is None until it is set."""

    rows: int
    label: Vector | None = _declare(Vector)
    weight: Vector | None = _declare(Vector)
    group: Queries | None = _declare(Queries)
    init_score: Vector | None = _declare(Vector)
    position: Positions | None = _declare(Positions)
    label_upper_bound: UpperBounds | None = _declare(UpperBounds)
    qid: QueryIds | None = _declare(QueryIds)  # in place of `group`
    shard: Shard = WHOLE  # where these rows lie, if several workers train together
    version: int = 0  # counts changes, so that a running fit can notice them

    @property
    def targets(self) -> int:
        return self.label.columns if self.label else 1

    @property
    def target_names(self) -> tuple[str, ...]:
        return self.label.names if self.label else ()

    def get(self, name: str) -> HostArray | None:
        values: FieldValues | None = getattr(self, _known(name))
        return values.for_user() if values else None

    def set(self, name: str, data: Any) -> None:
        """Check `data` and keep it. None clears the field."""
        kind = _KINDS[name := _known(name)]
        if data is not None and {"group": self.qid, "qid": self.group}.get(name):
            raise InputError("Both group and qid say which rows make a query. Keep one.")
        setattr(self, name, None if data is None else kind(data, name, self.rows))
        self.version += 1

    def take(self, rows: HostArray) -> "Fields":
        """A copy of the fields of the ascending `rows`."""
        if self.label_upper_bound:
            self.label_upper_bound.check_against(self.label, self.shard)
        part = Fields(len(rows))
        for name in NAMES:
            if values := getattr(self, name):
                taken = values.take(rows)
                part.set(name, NamedTargets(taken, values.names) if name == "label" else taken)
        return part

    def gathered(self) -> "Fields":
        """The fields of all the workers' rows. Every worker must call it."""
        join = self.shard.joined
        by_row = {name: join(self.get(name)) for name in NAMES if name != "group"}
        whole = Fields(len(by_row["label"]))
        for name, data in by_row.items():
            whole.set(name, data)
        opens_query = join(np.isin(np.arange(self.rows), self.group.starts) if self.group else None)
        if opens_query is not None:
            whole.set("group", np.diff(np.flatnonzero(opens_query), append=whole.rows))
        return whole

    def check(self, backend: Backend) -> None:
        """Check the values that are otherwise first read when training starts."""
        for vector in filter(None, (self.label, self.weight, self.init_score)):
            vector.load(backend, self.shard)
        self.load_weight(backend)

    def load(self, backend: Backend, classes: int, multiclass: bool = False) -> dict[str, Any]:
        """The fields in the back end's memory, as arguments for `MetaInfo` or `Table`."""
        shard = self.shard
        if self.label is None:
            raise InputError("The Dataset has no label. Pass label=, or call set_label.")
        loaded = {"label": self.label.load(backend, shard).T}
        loaded["weight"] = self.load_weight(backend)[0]
        if self.init_score:
            loaded["init_score"] = self.init_score.load(backend, shard).T.reshape(-1, self.rows)
            if len(loaded["init_score"]) == 1 < classes and not multiclass:  # outputs share it
                loaded["init_score"] = backend.xp.repeat(loaded["init_score"], classes, axis=0)
            if len(loaded["init_score"]) != classes:
                raise InputError(
                    f"The init_score has {len(loaded['init_score'])} values per row, "
                    f"but the model has {classes} for each."
                )
        if self.label_upper_bound:
            self.label_upper_bound.check_against(self.label, shard)
            loaded["label_upper_bound"] = self.label_upper_bound.load(backend, shard)
        if self.group:
            loaded["query_starts"] = np.unique(self.group.starts)  # drops empty queries
        if self.qid:
            loaded["query_starts"] = self.qid.starts
            if not self.qid.is_grouped or shard.ranges is not None:  # others' rows may lie between
                loaded["query_order"] = backend.to_device(self.qid.order.astype(np.int32))
        seen = shard.row_comm.allgather(np.unique(self.position.values if self.position else []))
        if self.position:
            ranks = np.searchsorted(np.unique(np.concatenate(seen)), self.position.values)
            loaded["position"] = backend.to_device(ranks.astype(np.int32))
        if shard.ranges is not None:
            loaded = _alike_on_all(backend, shard, loaded)
        loaded["target_names"] = self.target_names
        return loaded | {"comm": shard.comm, "row_ranges": shard.ranges}

    def load_weight(self, backend: Backend) -> tuple[Array | None, bool]:
        """The weights, and whether any worker has one that is zero."""
        weight = self.weight
        shard = self.shard
        values = weight.load(backend, shard) if weight else None
        own = (weight.has_zeros, weight.is_zero) if weight else (False, False)
        has_zeros, is_zero = np.transpose(
            shard.row_comm.allgather((True, True) if shard.is_empty else own)
        )
        if is_zero.all():
            raise InputError("Every weight is zero, which leaves no rows to use.")
        return values, bool(has_zeros.any())


_KINDS = {own.name: own.metadata["kind"] for own in dataclasses.fields(Fields) if own.metadata}
NAMES = tuple(_KINDS)


def query_starts(group: Any, rows: int) -> HostArray:
    """From the queries' sizes, checked: each one's first row, and then the number of `rows`."""
    starts: HostArray = starts_of(np, whole_numbers(group, "group", "query"))
    if starts[-1] != rows or starts.min() < 0:
        raise InputError(
            f"The group sizes add up to {starts[-1]}, but the data has {rows} rows. "
            "Pass the number of rows in each query, not query ids."
        )
    return starts


def subset_rows(used_indices: Any, rows: int) -> HostArray:
    """Some of so many rows, checked and sorted."""
    if as_numbers(used_indices, "used_indices")[0].dtype == bool:
        raise InputError("The used_indices must be row numbers, not a mask.")
    used = np.sort(whole_numbers(used_indices, "used_indices", "place"))
    if not len(used):
        raise InputError("The used_indices are empty.")
    if used[-1] >= rows:
        raise InputError(f"The used_indices have {used[-1]}, but the rows are 0 to {rows - 1}.")
    return used


def _known(field_name: str) -> str:
    if field_name == "label_lower_bound":
        return "label"
    if field_name not in NAMES:
        raise InputError(f"There is no field {field_name!r}. The fields are {', '.join(NAMES)}.")
    return field_name


def _whole_queries(starts: HostArray, rows: HostArray) -> HostArray:
    """The sizes of the queries that `rows` make up."""
    if (repeated := rows[1:][rows[1:] == rows[:-1]]).size:
        raise InputError(f"A subset of queries cannot repeat a row, as it does row {repeated[0]}.")
    taken = np.diff(np.searchsorted(rows, starts))
    sizes = np.diff(starts)
    broken = np.flatnonzero((taken > 0) & (taken < sizes))
    if broken.size and not dialect.current.splits_queries:
        query = broken[0]
        raise InputError(
            f"A subset must keep queries whole, but it has {taken[query]} of the "
            f"{sizes[query]} rows of query {query}."
        )
    return taken[taken > 0]


def _alike_on_all(backend: Backend, shard: Shard, fields: dict[str, Any]) -> dict[str, Any]:
    """Give all workers the same fields, so that they compute metrics in step.

    The placeholder rows of an empty shard borrow a valid label or lack all of several, and get
    weight zero.
    """
    xp = backend.xp
    shape = fields["label"].shape
    rows = shape[-1]
    given = {name for name, values in fields.items() if values is not None}
    reports = shard.row_comm.allgather(
        None
        if shard.is_empty
        else (given, float(fields["label"][0]) if len(shape) == 1 else np.nan)
    )
    real = [report for report in reports if report]
    names, label = real[0]
    for others, _ in real:
        for name in sorted(names ^ others):
            field = "group" if name == "query_starts" else name
            raise InputError(f"Only some of the workers' Datasets have a {field}.")

    if shard.is_empty and "label_upper_bound" in names:
        censored = {"label": xp.ones(rows), "label_upper_bound": xp.full(rows, np.inf)}
        return censored | {"weight": xp.zeros(rows)}
    if shard.is_empty:
        starts = np.array([0, rows]) if "query_starts" in names else None
        return {"label": xp.full(shape, label), "weight": xp.zeros(rows), "query_starts": starts}
    if len(real) < len(reports) and "weight" not in names:
        return fields | {"weight": xp.ones(rows)}
    return fields
