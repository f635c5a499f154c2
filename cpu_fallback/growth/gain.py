"""Leaf outputs and split gains. gain.cuh does the same operations in the same order."""

import math
from typing import Any, NamedTuple, TypeAlias

from gpu_gbm.backend.rounds import NOISE

from ..jit import helper

Sums: TypeAlias = tuple[int, int, int]  # gradient and hessian in the tree's units, and rows


class Search(NamedTuple):
    """What the candidates of one node are measured against."""

    total: Sums
    gradient_unit: float
    hessian_unit: float
    base: float  # the score to beat
    noise: float  # the gain to beat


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
def shrink(rules: Any, gradient: float) -> float:
    if rules.l1 > 0:
        return math.copysign(max(abs(gradient) - rules.l1, 0.0), gradient)
    return gradient


@helper
def output_of(rules: Any, gradient: float, hessian: float) -> float:
    """From the gradient after L1 shrinking, and the hessian plus L2."""
    output = -gradient / hessian if hessian > 0 else 0.0
    if rules.max_output > 0:
        return float(min(max(output, -rules.max_output), rules.max_output))
    return output


@helper
def _score(rules: Any, gradient: float, hessian: float) -> float:
    output = output_of(rules, gradient, hessian)
    return -(2 * gradient * output + hessian * output * output)


@helper
def search_of(rules: Any, state: Any, node: Any) -> Search:
    gradient = shrink(rules, node.sums.g * state.gradient_unit)
    score = _score(rules, gradient, node.sums.h * state.hessian_unit + rules.l2)
    base, noise = score + rules.min_gain, abs(score) * NOISE
    return Search(read_sums(node.sums), state.gradient_unit, state.hessian_unit, base, noise)


@helper
def gain_of(rules: Any, search: Search, left: Sums, l2: float) -> float:
    """The gain of sending `left` to the left; 0 if that is not allowed or not worth it."""
    right = minus(search.total, left)
    if left[2] < rules.min_rows or right[2] < rules.min_rows:
        return 0.0
    left_h, right_h = left[1] * search.hessian_unit, right[1] * search.hessian_unit
    if left_h < rules.min_hessian or right_h < rules.min_hessian:
        return 0.0
    left_g = shrink(rules, left[0] * search.gradient_unit)
    right_g = shrink(rules, right[0] * search.gradient_unit)
    left_h, right_h = left_h + l2, right_h + l2
    if left_h <= 0 or right_h <= 0:
        return 0.0
    if rules.max_output > 0:
        score = _score(rules, left_g, left_h) + _score(rules, right_g, right_h)
    else:  # one division instead of two
        score = (left_g * left_g * right_h + right_g * right_g * left_h) / (left_h * right_h)
    return score - search.base if score - search.base > search.noise else 0.0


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
    best.gain, best.feature, best.order, best.threshold = gain, feature, order, threshold
    best.default_left = best.set_size = 0
    write_sums(best.left, left)
    return True


@helper
def children_l2(rules: Any, feature: Any) -> float:
    """The L2 penalty on the children of a split of `feature`."""
    is_sorted = feature.categorical and feature.bins > rules.max_one_hot
    return float(rules.l2 + rules.category_l2 if is_sorted else rules.l2)
