"""Metrics of the top of each query's ranking, as a share of what the best order would reach."""

from dataclasses import dataclass, replace
from operator import itemgetter
from typing import ClassVar, Self, override

import numpy as np

from gpu_gbm.backend.binning.bundling import starts_of
from gpu_gbm.backend.ops.expression import ROW, Value, where
from gpu_gbm.backend.pending import Pending
from gpu_gbm.backend.records import Array, HostArray
from gpu_gbm.metrics.base import Metric
from gpu_gbm.objectives.metadata import Metadata
from gpu_gbm.objectives.query_order import grouped
from gpu_gbm.objectives.ranking import best_first, discount, row_gains
from gpu_gbm.params import Params

_DEFAULT_CUTOFFS = (1, 2, 3, 4, 5)


def _weighted_share(reached: Value, ideal: Value, weight: Value, otherwise: Value) -> Value:
    return where(ideal > 0, reached / ideal, otherwise) * weight


class _Tops:
    """For every cutoff and query, a list of the places down to the cutoff.

    The lists lie end to end, so all cutoffs share one sort, a few launches and one wait.
    """

    def __init__(self, metadata: Metadata, metric: "AtCutoff") -> None:
        metadata.require_queries(f"Metric {metric.name}")
        self.backend = metadata.backend
        self._queries = metadata.queries
        self._metric = metric
        self._shards = metadata.shards
        sizes = metadata.query_sizes
        cutoffs = len(metric.eval_at)
        lengths = np.minimum.outer(metric.eval_at, sizes).ravel()
        owner = np.repeat(np.arange(len(lengths)), lengths)
        rank = np.arange(len(owner)) - starts_of(np, lengths)[owner]
        self.rank, self._owner = self._upload(rank), self._upload(owner)
        self._place = self._upload(np.tile(starts_of(np, sizes)[:-1], cutoffs)[owner] + rank)
        self._cutoff = self._upload(np.repeat(np.arange(cutoffs), len(sizes)))

        weights = np.ones(len(sizes))
        if metadata.weight is not None:
            totals = self._queries.reduce(grouped(metadata, metadata.weight), "sum")
            weights = self.backend.to_host(totals) / sizes
        self._weights = self.backend.to_device(np.tile(weights, cutoffs))
        self._total_weights = self._by_cutoff(self._weights).read()
        self._worth = grouped(metadata, metric.worth(metadata))
        self._ideal = self._reached(self._worth)
        self.unread: dict[int, Pending[float]] = {}

    def measure(self, scores: Array) -> None:
        reached = self._reached(scores)
        shares = reached, self._ideal, self._weights, self._metric.if_none_is_relevant
        self.backend.fuse(_weighted_share)(*shares, out=reached)
        weights = self._total_weights
        means = self._by_cutoff(reached).then(lambda totals: (totals / weights).tolist())
        self.unread = {k: means.then(itemgetter(at)) for at, k in enumerate(self._metric.eval_at)}

    def _reached(self, scores: Array) -> Array:
        """Each list's total when the rows are in the order of `scores`."""
        keys = self.backend.fuse(best_first)(scores, out=self.backend.xp.empty(len(scores), "i8"))
        order = self._queries.sort(keys)
        worth = self.backend.xp.empty(len(self.rank))
        self.backend.fuse(_worth_at)(self._place, order, self._worth, out=worth)
        return self.backend.sum_by(self._metric.terms(self, worth), self._owner, len(self._cutoff))

    def _by_cutoff(self, values: Array) -> Pending[HostArray]:
        count = len(self._metric.eval_at)
        return self.backend.fetch(self.backend.sum_by(values, self._cutoff, count, self._shards))

    def _upload(self, numbers: HostArray) -> Array:
        return self.backend.to_device(numbers.astype(np.int32))


def _worth_at(place: Value, order: Value, worth: Value) -> Value:
    return worth[order[place]]


@dataclass(frozen=True)
class AtCutoff(Metric):
    """Measuring the first of `eval_at` finds them all, and the others then only read theirs."""

    higher_is_better = True
    if_none_is_relevant: ClassVar[float] = 1.0  # what such a query scores
    eval_at: tuple[int, ...]
    cutoff: int

    @classmethod
    @override
    def variants(cls, params: Params) -> list[Self]:
        cutoffs = tuple(sorted(set(params.eval_at))) or _DEFAULT_CUTOFFS
        settings = cls._settings(replace(params, eval_at=cutoffs))
        return [cls(cutoff=k, **settings) for k in cutoffs]

    @property
    @override
    def title(self) -> str:
        return f"{self.name}@{self.cutoff}"

    def worth(self, metadata: Metadata) -> Array:
        """What each row is worth, which gives the best order."""
        raise NotImplementedError

    def terms(self, tops: _Tops, worth: Array) -> Array:
        """What each listed place adds, given the worth of the row in it."""
        raise NotImplementedError

    @override
    def _value(self, metadata: Metadata, scores: Array, outputs: Array) -> Pending[float]:
        tops = metadata.once(_Tops, replace(self, cutoff=self.eval_at[0]))
        if self.cutoff == self.eval_at[0] or self.cutoff not in tops.unread:
            tops.measure(grouped(metadata, scores[0]))
        return tops.unread.pop(self.cutoff)


def _discounted(gain: Value, rank: Value) -> Value:
    return gain * discount(rank)


@dataclass(frozen=True)
class Ndcg(AtCutoff):
    name = "ndcg"
    label_gain: tuple[float, ...]

    @override
    def worth(self, metadata: Metadata) -> Array:
        return row_gains(metadata, self.label_gain, "Metric ndcg")

    @override
    def terms(self, tops: _Tops, worth: Array) -> Array:
        return tops.backend.fuse(_discounted)(worth, tops.rank, out=worth)


class OfHits(AtCutoff):
    """A row is relevant or not, and a relevant one is a hit."""

    @staticmethod
    def term(hit: Value, rank: Value, hits_so_far: Value) -> Value:
        raise NotImplementedError

    @override
    def worth(self, metadata: Metadata) -> Array:
        return (metadata.label > 0.5).astype(np.float64)

    @override
    def terms(self, tops: _Tops, worth: Array) -> Array:
        out = tops.backend.xp.empty_like(worth)
        return tops.backend.fuse(self._term)(worth, tops.rank, worth.cumsum(), out=out)

    @classmethod
    def _term(cls, hit: Value, rank: Value, hits_through: Value) -> Value:
        """`hits_through` counts through all the lists."""
        first = ROW - rank
        return cls.term(hit, rank, hits_through - hits_through[first] + hit[first])


class MeanAveragePrecision(OfHits):
    name = "map"

    @staticmethod
    @override
    def term(hit: Value, rank: Value, hits_so_far: Value) -> Value:
        return hit * hits_so_far / (rank + 1)


class MeanReciprocalRank(OfHits):
    name = "mrr"
    if_none_is_relevant = 0.0

    @staticmethod
    @override
    def term(hit: Value, rank: Value, hits_so_far: Value) -> Value:
        return where(hits_so_far < 2, hit / (rank + 1), 0.0)
