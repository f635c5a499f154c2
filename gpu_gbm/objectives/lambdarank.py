"""LambdaRank: each pair of a query's rows pulls as hard as swapping them would change its NDCG."""

from collections.abc import Mapping
from typing import Any, override

import numpy as np

from gpu_gbm.backend.ops.expression import ROW, Value, maximum, minimum, where
from gpu_gbm.backend.ops.math import LN2, exp, log1p, widened
from gpu_gbm.backend.ops.ranking import Ranked
from gpu_gbm.backend.records import Array
from gpu_gbm.objectives.loss import Loss
from gpu_gbm.objectives.metadata import Metadata
from gpu_gbm.objectives.query_order import grouped, ungroup
from gpu_gbm.objectives.ranking import LambdaRank, best_first, discount, row_gains

_FARTHEST = 600.0  # in log odds from the middle of a query's top; sums of odds stay finite


def _discount(query: Value, starts: Value) -> Value:
    return discount(ROW - starts[query])


def _top_gain(
    order: Value, gain: Value, discounts: Value, query: Value, starts: Value, top: Value
) -> Value:
    return where(ROW - starts[query] < top, gain[order] * discounts, 0.0)


def _by_place(
    order: Value, score: Value, gain: Value, query: Value, starts: Value, top: Value, slope: Value
) -> tuple[Value, Value, Value]:
    """An exponential for each row saves one for each pair."""
    middle = starts[query] + (minimum(starts[query + 1] - starts[query], top) >> 1)
    log_odds = slope * (score[order] - score[order[middle]])
    return score[order], exp(minimum(maximum(log_odds, -_FARTHEST), _FARTHEST)), gain[order]


def _query_factor(strength: Value | None, ideal: Value, slope: Value) -> Value:
    factor = where(ideal > 0, slope / ideal, 0.0)
    if strength is None:
        return factor
    total = strength * factor
    return where(total > 0, factor * (log1p(total) / (LN2 * total)), factor)


def _derivatives(
    pull: Value, curvature: Value, factor: Value, query: Value, weight: Value | None, slope: Value
) -> tuple[Value, Value]:
    scale = factor[query] if weight is None else factor[query] * weight
    return -pull * scale, curvature * scale * slope


class LambdaRankLoss(Loss):
    def __init__(self, objective: LambdaRank, metadata: Metadata, state: Mapping[str, Any]) -> None:
        super().__init__(objective, metadata)
        metadata.require_queries("Objective lambdarank")
        fuse = metadata.backend.fuse
        queries = metadata.queries
        self._slope = objective.sigmoid
        self._normalizes = objective.lambdarank_norm
        self._top = objective.lambdarank_truncation_level
        self._layout = queries.query, queries.starts
        gains = row_gains(metadata, objective.label_gain, "Objective lambdarank")
        self._gains, self._weight = grouped(metadata, gains), grouped(metadata, metadata.weight)
        self._discounts = fuse(_discount)(*self._layout, out=metadata.empty())
        self._keys = metadata.empty(np.int64)
        self._by_place = metadata.empty(), metadata.empty(), metadata.empty()
        self._forces = metadata.backend.xp.empty((3, metadata.rows))
        self._bias = None if metadata.position is None else PositionBias(objective, metadata, state)

        best = self._sorted(self._gains), self._gains, self._discounts
        terms = fuse(_top_gain)(*best, *self._layout, self._top, out=metadata.empty())
        self._ideal = queries.reduce(terms, "sum")

    @override
    def differentiate(self, scores: Array, iteration: int, out: tuple[Array, ...]) -> None:
        backend = self._metadata.backend
        queries = self._metadata.queries
        scores = self._bias.added_to(scores[0]) if self._bias else scores[0]
        scores = grouped(self._metadata, scores)
        order = self._sorted(scores)
        arguments = order, scores, self._gains, *self._layout, self._top, self._slope
        score, odds, gain = backend.fuse(_by_place)(*arguments, out=self._by_place)
        ranked = Ranked(order, score, odds, gain, self._discounts)
        queries.pair_up(ranked, self._top, self._normalizes, self._forces)

        pull, curvature, strength = self._forces
        strength = queries.reduce(strength, "sum") if self._normalizes else None
        factors = backend.xp.empty_like(self._ideal)
        backend.fuse(_query_factor)(strength, self._ideal, self._slope, out=factors)
        scaling = factors, queries.query, self._weight, self._slope
        backend.fuse(_derivatives)(pull, curvature, *scaling, out=out)
        ungroup(self._metadata, out)
        if self._bias:
            self._bias.learn(*out)

    @override
    def state(self) -> dict[str, Any]:
        return self._bias.state() if self._bias else {}

    def _sorted(self, values: Array) -> Array:
        keys = self._metadata.backend.fuse(best_first)(values, out=self._keys)
        return self._metadata.queries.sort(keys)


def _plus_bias(score: Value, position: Value, bias: Value) -> Value:
    return score + bias[position]


def _newton_step(
    bias: Value, gradient: Value, hessian: Value, rows: Value, penalty: Value, rate: Value
) -> Value:
    stiffness = penalty * rows
    return bias - rate * (gradient + stiffness * bias) / (abs(hessian + stiffness) + 0.001)


class PositionBias:
    """What being shown at each position adds to a row's score, so that the trees need not."""

    def __init__(self, objective: LambdaRank, metadata: Metadata, state: Mapping[str, Any]) -> None:
        self._metadata = metadata
        self._scratch = metadata.empty()
        self._step = objective.lambdarank_position_bias_regularization, objective.learning_rate
        positions = int(metadata.most(int(metadata.backend.xp.max(metadata.position)))) + 1
        saved = state.get("position_bias", [])
        start = np.array(saved, np.float64) if len(saved) == positions else np.zeros(positions)
        self._bias = metadata.backend.to_device(start)
        self._scratch.fill(1)
        self._rows = self._by_position(self._scratch)

    def added_to(self, scores: Array) -> Array:
        add = self._metadata.backend.fuse(_plus_bias)
        return add(scores, self._metadata.position, self._bias, out=self._scratch)

    def learn(self, gradients: Array, hessians: Array) -> None:
        fuse = self._metadata.backend.fuse
        sums = [
            self._by_position(fuse(widened)(plane[0], out=self._scratch))
            for plane in (gradients, hessians)
        ]
        fuse(_newton_step)(self._bias, *sums, self._rows, *self._step, out=self._bias)

    def state(self) -> dict[str, Any]:
        return {"position_bias": self._metadata.backend.to_host(self._bias).tolist()}

    def _by_position(self, values: Array) -> Array:
        return self._metadata.sum_by(values, self._metadata.position, len(self._bias))
