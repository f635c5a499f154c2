"""A small model of each kind, and how other libraries predict with a LightGBM Booster."""

from functools import cache

import numpy as np
import pytest
from scipy.special import softmax


def squared_loss(scores, data):
    return scores - data.get_label(), np.ones(len(scores))


OBJECTIVES = [
    *("regression", "regression_l1", "huber", "fair", "quantile", "mape", "poisson", "gamma"),
    *("tweedie", "binary", "multiclass", "multiclassova", "cross_entropy", "cross_entropy_lambda"),
    *("lambdarank", "rank_xendcg"),
]
FOREST = {"boosting": "rf", "feature_fraction": 0.7}
CASES = {name: {"objective": name} for name in OBJECTIVES} | {
    "custom": {"objective": squared_loss},
    "reg_sqrt": {"reg_sqrt": True},
    "sigmoid": {"objective": "binary", "sigmoid": 2},
    "zero_as_missing": {"zero_as_missing": True},
    "no_missing": {"use_missing": False},
    "dart": {"boosting": "dart", "skip_drop": 0},
    "rf": FOREST,
    "multiclass_rf": FOREST | {"objective": "multiclass"},
    "one_leaf": {"min_gain_to_split": 1e9},
}
LINEAR_CASES = {
    f"linear_{name}": CASES[name] | {"linear_tree": True}
    for name in ("regression", "multiclass", "no_missing", "dart", "rf", "one_leaf")
}
# What each tool gets wrong or refuses, with the cause that the error names.
BEYOND = {
    "shap": {"rf": "rf", "multiclass_rf": "rf"},
    "treelite": {"zero_as_missing": "zero_as_missing"},
    "onnx": {
        name: name.replace("multiclass_rf", "rf")
        for name in [
            *("fair", "mape", "multiclassova", "cross_entropy", "cross_entropy_lambda", "custom"),
            *("reg_sqrt", "sigmoid", "zero_as_missing", "rf", "multiclass_rf"),
        ]
    },
}

RNG = np.random.default_rng(0)
X = np.float32(np.column_stack([RNG.normal(size=(600, 3)).round(1), RNG.integers(0, 40, 600)]))
LEVEL = (X[:, 0] > 0) + X[:, 3] % 2 * (X[:, 1] > -0.3) + (X[:, 2] > 1)
X[::9, 0] = np.nan
PROBES = np.where(RNG.random(X.shape) < 0.1, np.nan, X)[:200]
PROBES[:4, 3] = -1, 41, 1000, 0


@cache
def trained(library, case):
    params = {"objective": "regression"} | (CASES | LINEAR_CASES)[case]
    name, y = str(params["objective"]), LEVEL + 1
    if name.startswith("multiclass"):
        params["num_class"], y = 3, LEVEL % 3
    elif name.startswith(("binary", "cross_entropy")):
        y = LEVEL > 0
    params |= {"num_leaves": 8, "min_data_per_group": 5, "cat_smooth": 1}
    data = library.Dataset(X, y, group=[60] * 10, categorical_feature=[3])
    return library.train(params | {"verbose": -1, "num_threads": 1}, data, 4)


def through_shap(model):
    explanation = pytest.importorskip("shap").TreeExplainer(model)(PROBES)
    return explanation.values.sum(axis=1) + explanation.base_values


def through_treelite(model):
    treelite = pytest.importorskip("treelite")
    converted = treelite.frontend.from_lightgbm(model)
    x = np.float64(PROBES)
    if model.params["objective"] == "multiclass":  # Treelite's own softmax rounds to float32
        return softmax(treelite.gtil.predict(converted, x, pred_margin=True).squeeze(), axis=1)
    return treelite.gtil.predict(converted, x).squeeze()


def through_onnx(model):
    tools, runtime = pytest.importorskip("onnxmltools"), pytest.importorskip("onnxruntime")
    inputs = [("x", tools.convert.common.data_types.FloatTensorType([None, X.shape[1]]))]
    graph = tools.convert_lightgbm(model, initial_types=inputs, zipmap=False).SerializeToString()
    session = runtime.InferenceSession(graph, providers=["CPUExecutionProvider"])
    (result,) = session.run([session.get_outputs()[-1].name], {"x": PROBES})
    return result if result.shape[1] > 2 else result[:, -1]
