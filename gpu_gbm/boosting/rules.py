"""Translates parameters into what a grower takes."""

import numpy as np

from gpu_gbm.backend.growth import RULES
from gpu_gbm.backend.records import HostArray
from gpu_gbm.boosting.targets import Targets
from gpu_gbm.params import Params

INT_MAX = 2**31 - 1
OUTLIER_SHIFT = 8  # one row in 256 may take the histograms' slow path
WIDE_WEIGHTS = 2**12  # if weights span more than this, any number of rows may


def growth_rules(params: Params, targets: Targets) -> HostArray:
    min_rows = max(1, params.min_data_in_leaf)
    max_depth = params.max_depth if params.max_depth > 0 else INT_MAX
    # Leaves that cannot exist get no memory.
    reachable = min(targets.rows // min_rows, 2 ** min(max_depth, 31))
    values = {
        "l1": params.lambda_l1,
        "l2": params.lambda_l2,
        "max_output": max(0.0, params.max_delta_step),
        "min_gain": params.min_gain_to_split,
        "min_hessian": params.min_sum_hessian_in_leaf,
        "category_l2": params.cat_l2,
        "category_smoothing": params.cat_smooth,
        "min_rows": min_rows,
        "max_depth": max_depth,
        "max_leaves": max(2, min(params.num_leaves, reachable)),
        "max_one_hot": params.max_cat_to_onehot,
        "max_set": params.max_cat_threshold,
        "min_group": params.min_data_per_group,
        "outlier_shift": 0 if _has_wide_weights(targets) else OUTLIER_SHIFT,
    }
    rules = np.zeros(1, RULES)
    for name, value in values.items():
        rules[name] = min(value, INT_MAX) if isinstance(value, int) else value
    return rules


def _has_wide_weights(targets: Targets) -> bool:
    if (weight := targets.weight) is None:
        return False
    return bool(((weight > 0) & (weight * WIDE_WEIGHTS < weight.max())).any())
