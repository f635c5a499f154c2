"""Leaf outputs and split gains. gain.cuh does the same operations in the same order."""

import math
from typing import Any, NamedTuple

import numpy as np

from gpu_gbm.backend.tree.state import LEAST_FACTOR, NOISE, UNREACHED

from ..jit import helper

ROUNDING_MARGIN = 1e-12

type Sums = tuple[int, int, int]  # gradient and hessian in the tree's fixed point, and rows


type Side = tuple[float, float, int]  # the gradient after L1, the hessian plus L2, and rows


class Search(NamedTuple):
    """What the candidates of one node are measured against."""

    total: Sums
    gradient_scale: float
    hessian_scale: float
    min_hessian: int  # of a child, in the tree's fixed point; never negative
    min_category_support: int  # of a category that may join a set; see `support_of`
    min_group_support: int  # between two sets that are tried, and outside them
    bases: tuple[float, float]  # the score to beat, by a numerical and by a categorical split
    noise: float  # the gain to beat
    monotone_factor: float
    parent: tuple[float, float, float]  # the node's output, and its bounds on its children's


class SplitEvaluator(NamedTuple):
    """Measures one feature's candidates in one node."""

    params: Any
    search: Search
    feature: int
    is_constrained: bool  # whether more than L1 and L2 act on outputs and gains
    feature_contri: float
    penalty: float  # CEGB's, on each of its candidates
    monotone: int
    random_number: int  # picks the one candidate of an extra tree; -1: all are tried


@helper
def plus(a: Sums, b: Sums) -> Sums:
    return a[0] + b[0], a[1] + b[1], a[2] + b[2]


@helper
def minus(a: Sums, b: Sums) -> Sums:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@helper
def read_sums(record: Any) -> Sums:
    return record.g, record.h, record.n + 0


@helper
def write_sums(record: Any, sums: Sums) -> None:
    record.g, record.h, record.n = sums


@helper
def side_of(params: Any, scales: tuple[float, float], sums: Sums, l2: float) -> Side:
    gradient = sums[0] * scales[0]
    if params.lambda_l1 > 0:
        gradient = math.copysign(max(abs(gradient) - params.lambda_l1, 0.0), gradient)
    return gradient, sums[1] * scales[1] + l2, sums[2]


@helper
def plain_output(params: Any, side: Side) -> float:
    output = -side[0] / side[1] if side[1] > 0 else 0.0
    if params.max_delta_step > 0:
        return float(min(max(output, -params.max_delta_step), params.max_delta_step))
    return output


@helper
def _smoothed_output(params: Any, side: Side, towards: float) -> float:
    output = plain_output(params, side)
    weight = float(params.path_smooth)
    return (side[2] * output + weight * towards) / (side[2] + weight) if weight > 0 else output


@helper
def child_output(params: Any, side: Side, parent: tuple[float, float, float]) -> float:
    output = _smoothed_output(params, side, parent[0])
    _, low, high = parent
    return low if output < low else min(output, high)


@helper
def _score(side: Side, output: float) -> float:
    return -(2 * side[0] * output + side[1] * output * output)


@helper
def _ceil_to_fixed(least: float) -> int:
    return int(np.ceil(min(max(least, -UNREACHED), UNREACHED)))


@helper
def support_of(params: Any, sums: Sums) -> int:
    """What the categorical parameters go by: rows, or the hessians that estimate them."""
    return sums[1] if params.estimates_rows else sums[2]


@helper
def _minima(params: Any, total: Sums, scale: float) -> tuple[int, int, int]:
    """LightGBM estimates rows as a hessian sum over the node's mean hessian, to the nearest row.

    So each minimum of estimated rows is a minimum of hessians. It keeps rows that the model is
    already sure of from filling a leaf whose output a handful of others decide.
    """
    mean = max(support_of(params, total), 0) / max(total[2], 1)
    return (
        _ceil_to_fixed(
            max(params.min_sum_hessian_in_leaf / scale, (params.min_estimated_data - 0.5) * mean)
        ),
        _ceil_to_fixed((np.ceil(min(params.cat_smooth, UNREACHED)) - 0.5) * mean),
        _ceil_to_fixed((params.min_data_per_group - 0.5) * mean),
    )


@helper
def search_of(params: Any, state: Any, node: Any) -> Search:
    total = read_sums(node.sums)
    scales = state.gradient_scale, state.hessian_scale
    side = side_of(params, scales, total, params.lambda_l2)
    score = _score(side, _smoothed_output(params, side, node.output))
    as_it_is = _score(side, node.output) if params.path_smooth > 0 else score
    bases = score + params.min_gain_to_split, as_it_is + params.min_gain_to_split
    lost = math.ldexp(params.monotone_loss, -min(node.depth, 1000))
    kept = 0.0 if params.monotone_penalty >= node.depth + 1 else 1 - lost
    parent = node.output, node.low, node.high
    minima = _minima(params, total, state.hessian_scale)
    return Search(total, *scales, *minima, bases, abs(score) * NOISE, kept + LEAST_FACTOR, parent)


@helper
def is_enough(evaluator: SplitEvaluator, side: Sums) -> bool:
    """Whether a child may be this small."""
    return bool(
        side[2] >= evaluator.params.min_data_in_leaf and side[1] >= evaluator.search.min_hessian
    )


@helper
def gain_of(evaluator: SplitEvaluator, left: Sums, l2: float, base: float) -> float:
    """The gain of sending `left` to the left; 0 if that is not allowed or not worth it."""
    right = minus(evaluator.search.total, left)
    if not (is_enough(evaluator, left) and is_enough(evaluator, right)):
        return 0.0
    return gain_of_any_size(evaluator, left, right, l2, base)


@helper
def gain_of_any_size(
    evaluator: SplitEvaluator, left: Sums, right: Sums, l2: float, base: float
) -> float:
    params, search = evaluator.params, evaluator.search
    scales = search.gradient_scale, search.hessian_scale
    a, b = side_of(params, scales, left, l2), side_of(params, scales, right, l2)
    if a[1] <= 0 or b[1] <= 0:
        return 0.0
    if not evaluator.is_constrained:  # one division instead of two
        gain = (a[0] * a[0] * b[1] + b[0] * b[0] * a[1]) / (a[1] * b[1]) - base
        return gain if gain > search.noise else 0.0

    a_output = child_output(params, a, search.parent)
    b_output = child_output(params, b, search.parent)
    gain = _score(a, a_output) + _score(b, b_output) - base
    if evaluator.monotone * (b_output - a_output) < 0 or not gain > search.noise:
        return 0.0
    gain = max(gain * evaluator.feature_contri - evaluator.penalty, 0.0)
    return gain * (search.monotone_factor if evaluator.monotone else 1.0)


@helper
def score_to_beat(evaluator: SplitEvaluator, best: Any) -> float:
    """The score that a numerical split needs to beat `best`, over the gradient scale squared."""
    base = evaluator.search.bases[0]
    needed = best.gain + evaluator.penalty
    needed = needed / evaluator.feature_contri if needed > 0 else 0.0
    return (
        base + needed - ROUNDING_MARGIN * (abs(base) + needed)
    ) / evaluator.search.gradient_scale**2


@helper
def beats(gain: float, feature: int, order: int, best: Any) -> bool:
    """The total order on candidates, which makes the winner independent of who compares them."""
    if gain != best.gain or gain <= 0:
        return bool(gain > best.gain)
    return bool(feature < best.feature if feature != best.feature else order < best.order)


@helper
def offer(best: Any, gain: float, left: Sums, feature: int, order: int, threshold: int) -> bool:
    """Make a candidate the best if it is, and tell. The caller then fills in the other fields."""
    if not beats(gain, feature, order, best):
        return False
    best.gain = gain
    best.feature = feature
    best.order = order
    best.threshold = threshold
    best.default_left = best.set_size = 0
    write_sums(best.left, left)
    return True


@helper
def children_l2(params: Any, feature: Any) -> float:
    """The L2 penalty on the children of a split of `feature`."""
    is_sorted = feature.categorical and feature.bins > params.max_cat_to_onehot
    return float(params.lambda_l2 + params.cat_l2 if is_sorted else params.lambda_l2)
