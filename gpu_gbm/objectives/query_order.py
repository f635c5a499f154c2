"""Ranking works on each query's rows side by side, while the table keeps the user's order."""

from collections.abc import Iterable

import numpy as np

from gpu_gbm.backend.records import Array
from gpu_gbm.objectives.metadata import Metadata


def grouped(metadata: Metadata, values: Array) -> Array:
    """A value for each row, query by query. None stays None."""
    order = metadata.query_order
    return values if order is None or values is None else values[order]


def ungroup(metadata: Metadata, planes: Iterable[Array]) -> None:
    """Put arrays [class, row] that were filled query by query back in the order of the rows."""
    if metadata.query_order is not None:
        for plane in planes:
            plane[...] = plane.take(metadata.once(_places), axis=1)


def grouped_row_numbers(metadata: Metadata) -> Array | None:
    """`Metadata.numbers` of the table in which all the workers' rows are grouped."""
    if metadata.query_order is None:
        return metadata.numbers()
    return metadata.backend.xp.arange(metadata.rows) + _on_earlier_workers(metadata, metadata.rows)


def query_numbers(metadata: Metadata) -> Array:
    """The number of each row's query, among those of all the workers."""
    if metadata.query_order is None:
        ends_query = np.zeros(metadata.rows, np.bool_)
        ends_query[metadata.query_sizes.cumsum() - 1] = True
        return metadata.numbers(metadata.backend.to_device(ends_query))
    own = metadata.queries.query[metadata.once(_places)].astype(np.int64)
    return own + _on_earlier_workers(metadata, len(metadata.query_sizes))


def _on_earlier_workers(metadata: Metadata, count: int) -> int:
    """Workers with scattered rows have consecutive runs of the queries, in the order of rank."""
    return sum(metadata.shards.allgather(count)[: metadata.shards.rank])


def _places(metadata: Metadata) -> Array:
    places = metadata.empty(np.int32)
    places[metadata.query_order] = metadata.backend.xp.arange(metadata.rows, dtype=np.int32)
    return places
