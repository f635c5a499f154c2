"""The one candidate of a node whose split is forced."""

from typing import Any

from gpu_gbm.backend.records import HostArray
from gpu_gbm.backend.tree.state import FORCED_ORDER

from ..jit import helper
from .bins import Bins, bin_at
from .gain import SplitEvaluator, gain_of_any_size, minus, offer, plus


@helper
def try_forced(
    evaluator: SplitEvaluator,
    feature: Any,
    bins: Bins,
    threshold: int,
    best: Any,
    members: HostArray,
) -> None:
    """Send one category left, or else the missing rows and the bins up to `threshold`."""
    left = 0, 0, 0
    for bin_ in range(feature.bins):
        is_low = bin_ < threshold or bin_ == feature.missing_bin
        if bin_ == threshold or (is_low and not feature.categorical):
            left = plus(left, bin_at(bins, bin_))
    right = minus(evaluator.search.total, left)
    if left[2] and right[2]:
        base = evaluator.search.bases[1]
        gain = gain_of_any_size(evaluator, left, right, evaluator.params.lambda_l2, base)
        if offer(best, gain, left, evaluator.feature, FORCED_ORDER, threshold):
            best.default_left = not feature.categorical
            if feature.categorical:
                best.set_size = 1
                members[0] = threshold
