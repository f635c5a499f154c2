"""Translates parameters into what a grower takes."""

from dataclasses import fields
from decimal import Decimal

import numpy as np

from gpu_gbm import objectives
from gpu_gbm.backend.ops import random
from gpu_gbm.backend.records import HostArray
from gpu_gbm.backend.tree.grower import FEATURE_PARAMS, TREE_PARAMS, GrowthSettings
from gpu_gbm.boosting.feature_sampling import FeatureSampler
from gpu_gbm.boosting.forced_splits import forced_depth, forced_splits
from gpu_gbm.data.table import Table
from gpu_gbm.errors import InputError
from gpu_gbm.objectives.metadata import Metadata
from gpu_gbm.params import Params, learning
from gpu_gbm.params.declaration import INT_MAX

OUTLIER_SHIFT = 8  # one row in 256 may take the histograms' slow path
WIDE_WEIGHTS = 2**12  # if weights span more than this, any number of rows may
# Hessians include the weights. If the heaviest row outweighs more than this share of the rows by
# this ratio, a count that is estimated from hessians says little, and would hide good splits.
UNEVEN_SHARE, UNEVEN_WEIGHTS = 0.05, 100
FIXED_IN_A_FIT = (
    *("boosting", "device_type", "gpu_device_id", "objective", "num_class"),
    *("num_gpu", "gpu_device_id_list", "linear_tree"),
)
FEATURE_PENALTIES = "cegb_penalty_feature_coupled", "cegb_penalty_feature_lazy"


def growth_settings(
    params: Params,
    objective: objectives.Objective,
    metadata: Metadata,
    table: Table,
    sampler: FeatureSampler,
    constant_hessian: bool,
) -> GrowthSettings:
    if any(params.monotone_constraints) and objective.renews_leaves:
        raise InputError(
            f"Objective {params.objective} sets leaf values after growing, "
            "so it cannot keep monotone_constraints."
        )
    features = table.data.layout.features
    rows = sum(table.row_comm.allgather(metadata.rows))
    pool_bytes = int(min(params.histogram_pool_size, 2**30) * 2**20)
    forced = forced_splits(params, table)
    return GrowthSettings(
        params=_rules(params, metadata, rows, sampler.node_features, forced),
        feature_params=_feature_rules(params, features),
        interaction_groups=_groups(params, len(features)),
        forced_splits=forced,
        classes=objective.classes,
        constant_hessian=constant_hessian,
        tree_features=sampler.tree_features,
        pool_bytes=max(1, pool_bytes) if params.histogram_pool_size > 0 else None,
        comm=table.comm,
        learner=_learner(params, table),
        top_k=params.top_k,
    )


def _learner(params: Params, table: Table) -> str:
    if table.comm.count == 1:
        return "serial"
    if table.row_ranges is None:
        return "feature"
    return "voting" if params.tree_learner == "voting" else "data"


def require_resettable(before: Params, after: Params) -> None:
    """Raise if `after` changes something that the fit so far rests on."""
    for name in (*FIXED_IN_A_FIT, *(field.name for field in fields(learning.Binning))):
        if getattr(before, name) != getattr(after, name):
            raise InputError(f"Parameter {name} cannot change during a fit.")
    if (before.num_target, before.quantiles) != (after.num_target, after.quantiles):
        raise InputError("Neither num_target nor several values of alpha can change during a fit.")
    if objectives.from_params(before).header != objectives.from_params(after).header:
        raise InputError("The objective's link from scores to outputs cannot change during a fit.")


def _rules(
    params: Params, metadata: Metadata, rows: int, node_features: int, forced: HostArray
) -> HostArray:
    min_rows = max(2 if params.path_smooth > 0 else 1, params.min_data_in_leaf)
    max_depth = params.max_depth if params.max_depth > 0 else INT_MAX
    most_leaves = rows // min_rows + (len(forced) and len(forced) + 1)  # forced ones may be small
    reachable = min(most_leaves, 2 ** min(max_depth, 31))  # others get no memory
    penalty = min(params.monotone_penalty, 1000)
    is_monotone = any(params.monotone_constraints)
    estimates_rows = _share_of_light_rows(metadata, UNEVEN_WEIGHTS) <= UNEVEN_SHARE
    values = {
        "lambda_l1": params.lambda_l1,
        "lambda_l2": params.lambda_l2,
        "max_delta_step": max(0.0, params.max_delta_step),
        "min_gain_to_split": params.min_gain_to_split,
        "min_sum_hessian_in_leaf": params.min_sum_hessian_in_leaf,
        "cat_l2": params.cat_l2,
        "cat_smooth": params.cat_smooth,
        "path_smooth": params.path_smooth,
        "monotone_penalty": penalty,
        "monotone_loss": penalty if penalty <= 1 else float(2 ** Decimal(penalty - 1)),
        "cegb_tradeoff": params.cegb_tradeoff,
        "cegb_penalty_split": params.cegb_penalty_split,
        "extra_trees_key": random.key(params.extra_seed, "extra") | 1 if params.extra_trees else 0,
        "min_data_in_leaf": min_rows,
        "min_estimated_data": params.min_data_in_leaf if estimates_rows else 0,
        "estimates_rows": estimates_rows,
        "max_depth": max_depth,
        "forced_depth": forced_depth(forced),
        "num_leaves": max(2, min(params.num_leaves, reachable)),
        "max_cat_to_onehot": params.max_cat_to_onehot,
        "max_cat_threshold": params.max_cat_threshold,
        "min_data_per_group": params.min_data_per_group,
        "node_features": node_features,
        "is_depthwise": params.grow_policy == "depthwise",
        "is_intermediate": is_monotone and params.monotone_constraints_method != "basic",
        "is_voting": False,
        "outlier_shift": 0 if _share_of_light_rows(metadata, WIDE_WEIGHTS) else OUTLIER_SHIFT,
    }
    return np.array([tuple(values[name] for name in TREE_PARAMS.names or ())], TREE_PARAMS)


def _share_of_light_rows(metadata: Metadata, ratio: float) -> float:
    """Of the rows that have weight, the share that the heaviest outweighs by more than `ratio`."""
    if (weight := metadata.weight) is None:
        return 0.0
    heaviest = metadata.most(float(weight.max()))
    present = weight > 0
    counts = int((present & (weight * ratio < heaviest)).sum()), int(present.sum())
    light, rows = np.sum(metadata.shards.allgather(counts), axis=0)
    return float(light / max(rows, 1))


def _feature_rules(params: Params, features: HostArray) -> HostArray | None:
    for name in ("monotone_constraints", "feature_contri", *FEATURE_PENALTIES):
        if len(getattr(params, name)) not in (0, len(features)):
            given = len(getattr(params, name))
            raise InputError(f"{name} has {given} entries, for {len(features)} features.")
    if not set(params.monotone_constraints) <= {-1, 0, 1}:
        raise InputError("Each of monotone_constraints must be -1, 0 or 1.")
    if not np.isfinite(params.feature_contri).all():
        raise InputError("Each of feature_contri must be finite.")
    for name in FEATURE_PENALTIES:
        if not all(0 <= penalty < np.inf for penalty in getattr(params, name)):
            raise InputError(f"Each of {name} must be finite, and not negative.")
    coupled, lazy = (getattr(params, name) for name in FEATURE_PENALTIES)
    shapes_outputs = params.path_smooth or params.max_delta_step > 0
    shapes_gains = params.extra_trees or params.feature_contri or params.cegb_penalty_split
    if not (shapes_outputs or shapes_gains or any((*params.monotone_constraints, *coupled, *lazy))):
        return None

    rules = np.zeros(len(features), FEATURE_PARAMS)
    rules["feature_contri"] = np.maximum(params.feature_contri or 1, 0)
    rules["coupled_penalty"], rules["lazy_penalty"] = coupled or 0, lazy or 0
    rules["monotone"] = params.monotone_constraints or 0
    for feature in np.flatnonzero(rules["monotone"] * features["categorical"])[:1]:
        raise InputError(f"Feature {feature} is categorical, so it cannot be monotone.")
    return rules


def _groups(params: Params, features: int) -> HostArray:
    groups = params.interaction_constraints
    bits = np.zeros((features, -(-len(groups) // 64)), np.uint64)
    for number, group in enumerate(groups):
        if not all(0 <= feature < features for feature in group):
            raise InputError(f"interaction_constraints has {list(group)}, for {features} features.")
        bits[list(group), number // 64] |= np.uint64(1 << number % 64)
    return bits
