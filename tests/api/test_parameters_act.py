"""Every parameter that is declared to act changes the trees, and alike on both back ends."""

from functools import cache

import numpy as np
import pytest

import gpu_gbm as lgb
from gpu_gbm.params import DECLARATIONS, learning
from gpu_gbm.params.declaration import Role
from tests.support import problems
from tests.support.losses import OBJECTIVE_SETTINGS

DART = {"boosting": "dart", "skip_drop": 0, "drop_rate": 0.5, "num_iterations": 5}
GOSS = {"data_sample_strategy": "goss", "learning_rate": 0.9}
BAGGED = {"bagging_fraction": 0.5}
MONOTONE = {"monotone_constraints": [1, -1, 0, 0, 0, 0], "num_leaves": 12}
BINARY = {"objective": "binary"}

# Each parameter's changed value, and the settings under which it has a say.
CHANGES = {
    "objective": ("binary", {"objective": "regression"}),  # so that both see labels of 0 and 1
    "boosting": ("rf", BAGGED),
    "num_iterations": (1, {}),
    "learning_rate": (0.2, {}),
    "seed": (9, BAGGED),
    "drop_rate": (1, DART),
    "max_drop": (1, DART | {"drop_rate": 1}),
    "skip_drop": (1, DART),
    "xgboost_dart_mode": (True, DART),
    "uniform_drop": (True, DART | {"num_iterations": 10, "num_leaves": 2}),
    "drop_seed": (1, DART),
    "num_leaves": (3, {}),
    "grow_policy": ("depthwise", {}),
    "max_depth": (2, {}),
    "min_data_in_leaf": (120, {}),
    "min_sum_hessian_in_leaf": (120, {}),
    "min_gain_to_split": (100, {}),
    "lambda_l1": (1, {}),
    "lambda_l2": (1, {}),
    "max_delta_step": (0.5, {}),
    "max_cat_to_onehot": (20, {}),
    "max_cat_threshold": (1, {}),
    "cat_smooth": (500, {}),
    "cat_l2": (1, {}),
    "min_data_per_group": (400, {}),
    "path_smooth": (5, {}),
    "extra_trees": (True, {}),
    "extra_seed": (1, {"extra_trees": True}),
    "linear_tree": (True, {}),
    "linear_lambda": (10, {"linear_tree": True}),
    "max_bin": (4, {}),
    "max_bin_by_feature": ([4, 4, 15, 15, 15, 15], {}),
    "min_data_in_bin": (100, {}),
    "bin_construct_sample_cnt": (100, {}),
    "data_random_seed": (2, {"bin_construct_sample_cnt": 100}),
    "use_missing": (False, {}),
    "zero_as_missing": (True, {}),
    "categorical_feature": ([], {}),
    "max_conflict_rate": (0.2, {}),
    "num_class": (3, {"objective": "multiclass", "num_class": 2}),
    "data_sample_strategy": ("goss", {"learning_rate": 0.9}),
    "bagging_fraction": (0.5, {}),
    "pos_bagging_fraction": (0.5, BINARY),
    "neg_bagging_fraction": (0.5, BINARY),
    "bagging_freq": (2, BAGGED),
    "bagging_by_query": (True, BAGGED),
    "bagging_seed": (1, BAGGED),
    "top_rate": (0.4, GOSS),
    "other_rate": (0.4, GOSS),
    "feature_fraction": (0.3, {}),
    "feature_fraction_bynode": (0.3, {}),
    "feature_fraction_seed": (1, {"feature_fraction": 0.3}),
    "monotone_constraints": ([-1, 1, 0, 0, 0, 0], {}),
    "monotone_constraints_method": ("intermediate", MONOTONE),
    "monotone_penalty": (3, MONOTONE),
    "interaction_constraints": ([[0], [1], [2]], {}),
    "feature_contri": ([1, 1, 0.1, 1, 1, 1], {}),
    "cegb_tradeoff": (0.1, {"cegb_penalty_split": 0.5}),
    "cegb_penalty_split": (0.5, {}),
    "cegb_penalty_feature_coupled": ([0, 0, 0, 0, 1e4, 0], {}),
    "cegb_penalty_feature_lazy": ([0, 0, 0, 0, 10, 0], {}),
}


@cache
def table():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(600, 6))
    x[:, 2], x[:, 4:] = rng.integers(0, 9, 600), rng.random((600, 2)) < 0.2
    y = (
        x[:, 0]
        - x[:, 1]
        + 1.5 * rng.normal(size=9)[x[:, 2].astype(int)]
        + 4 * x[:, 4]
        - 4 * x[:, 5]
    )
    x[(y > 1) & (rng.random(600) < 0.5), 0] = np.nan
    return x, y


def trees(device, params):
    x, y = table()
    usual = {"num_leaves": 7, "num_iterations": 2, "max_bin": 15, "min_data_per_group": 10}
    params = usual | {"categorical_feature": [2], "verbose": -1, "device": device} | params
    data = lgb.Dataset(x, y > 0 if "objective" in params else y, group=[20] * 30)
    return problems.trees(lgb.train(params, data).model_to_string())


@pytest.mark.parametrize("name", CHANGES)
def test_it_changes_the_trees(cuda, name):
    value, settings = CHANGES[name]
    changed = trees("cpu", settings | {name: value})
    assert changed != trees("cpu", settings)
    assert changed == trees("cuda", settings | {name: value})


def test_no_parameter_is_left_out():
    """Those of objectives and of files are tested with them; those of metrics shape no trees."""
    acting = {name for name, declared in DECLARATIONS.items() if declared.role is Role.SUPPORTED}
    of_objectives = {name for _, setting in OBJECTIVE_SETTINGS for name in setting}
    of_files = {f"{role}_column" for role in ("label", "weight", "group", "ignore")}
    of_objectives |= {"aft_loss_distribution", "aft_loss_distribution_scale"}
    of_files |= {"event_column", "upper_bound_column"}
    acting.remove("num_target")  # it follows from the label
    of_files |= {"offset_column", "exposure_column"}
    of_files |= {"forcedsplits_filename", "forcedbins_filename"}
    assert acting - set(CHANGES) - of_objectives - of_files == set(vars(learning.Evaluation()))
