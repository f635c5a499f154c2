"""Cross-entropy between a query's softmax of scores and its randomly lowered shares of gain.

The gradient holds the first three terms of a series for the Newton step, each of which needs the
query's sum of the one before.
"""

from typing import override

from gpu_gbm.backend.ops import random
from gpu_gbm.backend.ops.expression import ROW, Value, from_bits, maximum, to_int
from gpu_gbm.backend.ops.math import exp, weighted
from gpu_gbm.backend.records import Array
from gpu_gbm.objectives.base import EPSILON
from gpu_gbm.objectives.loss import Loss
from gpu_gbm.objectives.metadata import Metadata
from gpu_gbm.objectives.query_order import grouped, grouped_row_numbers, ungroup
from gpu_gbm.objectives.ranking import XeNdcg


def _odds_and_gain(
    query: Value, score: Value, top: Value, label: Value, key: Value, number: Value | None
) -> tuple[Value, Value]:
    power = from_bits((to_int(label) + 1023) << 52)
    return exp(score - top[query]), power - random.uniform(key, ROW if number is None else number)


def _carried(term: Value, share: Value) -> Value:
    return term / maximum(1 - share, EPSILON)


def _first_term(
    query: Value, odds: Value, all_odds: Value, gain: Value, all_gain: Value
) -> tuple[Value, Value, Value]:
    share = odds / all_odds[query]
    term = share - gain / all_gain[query]
    return share, term, _carried(term, share)


def _next_term(
    query: Value, share: Value, series: Value, carried: Value, all_carried: Value
) -> tuple[Value, Value]:
    term = share * (all_carried[query] - carried)
    return series + term, _carried(term, share)


def _derivatives(
    weight: Value | None, query: Value, share: Value, *series_so_far: Value
) -> tuple[Value, Value]:
    gradient = _next_term(query, share, *series_so_far)[0]
    hessian = share * (1 - share)
    return weighted(gradient, hessian, weight)


class XeNdcgLoss(Loss):
    def __init__(self, objective: XeNdcg, metadata: Metadata) -> None:
        super().__init__(objective, metadata)
        metadata.require_queries("Objective rank_xendcg")
        self._seed = objective.objective_seed
        self._numbers = grouped_row_numbers(metadata)
        self._label = grouped(metadata, metadata.label)
        self._weight = grouped(metadata, metadata.weight)
        self._planes = tuple(metadata.empty() for _ in range(5))

    @override
    def differentiate(self, scores: Array, iteration: int, out: tuple[Array, ...]) -> None:
        metadata = self._metadata
        fuse = self._metadata.backend.fuse
        query = metadata.queries.query
        reduce = metadata.queries.reduce
        odds, gain, share, series, carried = self._planes

        def summed(values: Array) -> tuple[Array, Array]:
            return values, reduce(values, "sum")

        score = grouped(metadata, scores[0])
        top = reduce(score, "max")
        key = random.key(self._seed, "xendcg", iteration)
        fuse(_odds_and_gain)(query, score, top, self._label, key, self._numbers, out=(odds, gain))
        fuse(_first_term)(query, *summed(odds), *summed(gain), out=(share, series, carried))
        fuse(_next_term)(query, share, series, *summed(carried), out=(series, carried))
        fuse(_derivatives)(self._weight, query, share, series, *summed(carried), out=out)
        ungroup(metadata, out)
