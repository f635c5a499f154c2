"""Metrics against LightGBM's, which scores our own predictions."""

import numpy as np
import pytest

import gpu_gbm as lgb
from tests.tables import smooth

lightgbm = pytest.importorskip("lightgbm")

CASES = {
    "regression": {"metric": ["l2", "rmse"]},
    "binary": {"metric": ["binary_logloss", "binary_error", "auc", "l2"]},
    "multiclass": {"metric": ["multi_logloss", "multi_error"], "num_class": 4},
    "softmax": {"metric": ["multi_error"], "num_class": 4, "multi_error_top_k": 2},
}


@pytest.mark.parametrize("objective", CASES)
@pytest.mark.parametrize("weighted", [False, True], ids=["plain", "weighted"])
def test_values(device, objective, weighted):
    params = CASES[objective] | {"objective": objective, "num_leaves": 4, "verbose": -1}
    problem = smooth()
    if objective != "regression":
        problem.y = np.digitize(problem.y, [0] if objective == "binary" else [-1, 0, 1])
    if weighted:
        problem.weight = np.random.default_rng(0).integers(0, 9, 600) / 4
    data = problem.dataset()
    ours = lgb.train(params | {"device_type": device}, data, 2, [data], keep_training_booster=True)

    scored = problem.dataset(lightgbm).set_init_score(ours.predict(problem.x, raw_score=True))
    expected = lightgbm.Booster(params, scored).eval_train()
    assert [tuple(result) for result in ours.eval_train()] == [
        (name, metric, pytest.approx(value, rel=1e-6), higher)
        for name, metric, value, higher, *_ in expected
    ]


def test_auc_of_one_class_is_one(device):
    data = lgb.Dataset(np.eye(5), np.ones(5))
    params = {"objective": "binary", "metric": "auc", "device_type": device, "verbose": -1}
    assert lgb.train(params, data, 1, [data]).best_score["training"]["auc"] == 1
