"""Computes Dask collections on the cluster, and cuts them at the same rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import dask.array as da
import numpy as np
from dask.array.core import concatenate_lookup
from dask.base import is_dask_collection
from distributed import Client, Future, futures_of

from gpu_gbm.backend.binning.bundling import starts_of
from gpu_gbm.backend.records import HostArray
from gpu_gbm.errors import InputError

_SHUFFLES = "shuffle-transfer-", "hash-join-transfer-", "zpartd-"  # how Dask names their steps


@dataclass(frozen=True)
class Partitions:
    """A collection's rows, in the workers' memory."""

    futures: list[Future]
    starts: HostArray  # each one's first row, and then the number of rows

    def cut(self, client: Client, cuts: HostArray) -> list[Future]:
        """The rows between each of the rising `cuts` and the next."""
        return [self._between(client, first, end) for first, end in pairwise(cuts.tolist())]

    def _between(self, client: Client, first: int, end: int) -> Future:
        pieces = []
        for at in range(
            self.starts.searchsorted(first, "right") - 1, self.starts.searchsorted(end)
        ):
            piece, (start, stop) = self.futures[at], self.starts[at : at + 2].tolist()
            if start < first or end < stop:
                pieces.append(client.submit(sliced, piece, max(0, first - start), end - start))
            elif start < stop:
                pieces.append(piece)
        return pieces[0] if len(pieces) == 1 else client.submit(joined, pieces)


def computed(client: Client, collections: Mapping[str, Any]) -> dict[str, Partitions]:
    """Those of a kind share one computation, so that a shuffle leaves their rows in one order."""
    given = {name: in_whole_rows(collection, name) for name, collection in collections.items()}
    require_one_order(given)
    futures = {}
    for arrays in (True, False):
        names = [name for name in given if isinstance(given[name], da.Array) == arrays]
        persisted = client.persist([given[name] for name in names]) if names else []
        for name, collection in zip(names, persisted, strict=True):
            futures[name] = sorted(futures_of(collection), key=lambda future: future.key[1:])
    return {
        name: Partitions(own, starts_of(np, row_counts(client, own)))
        for name, own in futures.items()
    }


def require_one_order(collections: Mapping[str, Any]) -> None:
    """Each array made from a shuffled frame shuffles anew, and rows arrive in no fixed order."""
    shuffles: dict[str, frozenset[str]] = dict.fromkeys(collections, frozenset())
    for name, collection in collections.items():
        if isinstance(collection, da.Array):
            steps = (key if isinstance(key, str) else key[0] for key in collection.dask)
            shuffles[name] = frozenset(step for step in steps if step.startswith(_SHUFFLES))
    if len(set(shuffles.values())) > 1:
        name = next(filter(shuffles.get, shuffles))
        raise InputError(
            f"The {name} is an array made from a shuffled or merged frame, so its rows may come in "
            "an order of their own. Pass the frame's columns, or call persist() on the frame first."
        )


def row_counts(client: Client, pieces: list[Future]) -> HostArray:
    return np.array(client.gather(client.map(_row_count, pieces)))


def in_whole_rows(collection: Any, what: str) -> Any:
    """A Dask array or frame, each of whose partitions has all the columns."""
    if isinstance(collection, da.Array) and collection.ndim:
        return collection.rechunk(dict.fromkeys(range(1, collection.ndim), -1))
    if not (is_dask_collection(collection) and hasattr(collection, "map_partitions")):
        raise InputError(
            f"The {what} must be a Dask array or data frame, not {type(collection).__name__}."
        )
    return collection


def joined(pieces: Sequence[Any]) -> Any:
    """The rows of arrays, sparse matrices or frames, one after another."""
    if len(pieces) == 1:
        return pieces[0]
    if hasattr(pieces[0], "iloc"):
        from dask.dataframe.dispatch import concat

        return concat(list(pieces), ignore_index=True)  # it unites the categories
    return concatenate_lookup.dispatch(type(pieces[0]))(pieces, axis=0)


def sliced(piece: Any, first: int, end: int) -> Any:
    if hasattr(piece, "tocsr"):
        return piece.tocsr()[first:end]
    return getattr(piece, "iloc", piece)[first:end]


def _row_count(piece: Any) -> int:
    return int(piece.shape[0])
