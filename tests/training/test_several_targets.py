"""Multi-target regression and multi-label classification."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import roc_auc_score

import gpu_gbm as lgb
from gpu_gbm import InputError
from gpu_gbm.params.outputs import PER_TARGET_METRICS, PER_TARGET_OBJECTIVES

RANDOM = np.random.default_rng(0)
X = RANDOM.random((500, 4))
AMOUNTS = np.exp(X[:, :3] + RANDOM.normal(0, 0.3, (500, 3))) * [1, 1000, 0.01]
FLAGS = (X[:, :3] + RANDOM.normal(0, 0.3, (500, 3)) > [0.5, 0.8, 0.2]).astype(float)
MISSING = RANDOM.random((500, 3)) < [0.6, 0, 0.1]
WEIGHT = RANDOM.integers(0, 4, 500).astype(float)
NAMES = ["heat", "cold water", "power"]
PARAMS = {"num_leaves": 6, "verbosity": -1}


def with_gaps(labels):
    return np.where(MISSING, np.nan, labels)


def labels_for(name):
    is_flag = name.startswith(("binary", "cross", "kullback", "auc", "average"))
    return FLAGS if is_flag else AMOUNTS


def fit(label, rounds=4, weight=None, **params):
    return lgb.train(PARAMS | params, lgb.Dataset(X, label, weight=weight), rounds)


def assert_each_is_as_alone(label, weight=None, rounds=4, **params):
    whole = lgb.Dataset(X, label, weight=weight)
    predicted = lgb.train(PARAMS | params, whole, rounds).predict(X)
    for k, column in enumerate(label.T):
        rows = np.flatnonzero(~np.isnan(column))
        own = None if weight is None else weight[rows]
        alone = lgb.Dataset(X[rows], column[rows], weight=own, reference=whole)
        assert_array_equal(predicted[:, k], lgb.train(PARAMS | params, alone, rounds).predict(X))


@pytest.mark.parametrize("objective", sorted(PER_TARGET_OBJECTIVES - {"custom"}))
def test_each_output_is_the_model_of_its_target_alone(objective):
    label = labels_for(objective)
    assert_each_is_as_alone(label, objective=objective)
    assert_each_is_as_alone(with_gaps(label), objective=objective)
    assert_each_is_as_alone(with_gaps(label), WEIGHT, objective=objective)


@pytest.mark.parametrize(
    "params",
    [
        {"min_data_in_leaf": 120},  # the first target has too few rows for any split
        {"min_data_in_leaf": 120, "boost_from_average": False},
        {"reg_sqrt": True},
        {"monotone_constraints": [1, -1, 0, 0]},
        {"bagging_fraction": 0.7},
        {"data_sample_strategy": "goss", "learning_rate": 0.5, "min_data_in_leaf": 5},
        {"boosting": "rf", "bagging_fraction": 0.7},
        {"objective": "binary", "is_unbalance": True, "sigmoid": 2},
        {"objective": "binary", "neg_bagging_fraction": 0.5},
    ],
    ids=str,
)
def test_a_missing_label_is_an_absent_row_under_any_parameters(params):
    assert_each_is_as_alone(with_gaps(labels_for(params.get("objective", ""))), **params)


@pytest.mark.parametrize(
    ("objective", "label"),
    [("regression", AMOUNTS), ("regression_l1", with_gaps(AMOUNTS)), ("binary", with_gaps(FLAGS))],
    ids=["regression", "regression_l1", "binary"],
)
def test_the_devices_agree(objective, label, cuda, cupy):
    def trained(device, values):
        train, valid = lgb.Dataset(X, values), lgb.Dataset(X[:99], values[:99])
        return lgb.train(PARAMS | {"objective": objective, "device": device}, train, 3, [valid])

    on_cpu, on_gpu = trained("cpu", label), trained("cuda", cupy.asarray(label))
    assert on_cpu.model_to_string() == on_gpu.model_to_string()
    assert on_cpu.best_score == on_gpu.best_score


@pytest.mark.parametrize("metric", sorted(PER_TARGET_METRICS))
def test_a_metric_is_the_mean_over_the_targets(metric):
    label = with_gaps(labels_for(metric))
    params = PARAMS | {"metric": metric, "objective": "gamma"}
    params |= {"objective": "binary"} if labels_for(metric) is FLAGS else {}
    scores = np.random.default_rng(1).normal(size=(500, 3))

    def measured(rows, label, scores):
        data = lgb.Dataset(X[rows], label[rows], weight=WEIGHT[rows], init_score=scores[rows])
        return lgb.Booster(params, data).eval_train()[0]

    alone = [measured(~MISSING[:, k], label[:, k], scores[:, k]) for k in range(3)]
    result = measured(slice(None), label, scores)
    assert result.metric_value == pytest.approx(np.mean([one.metric_value for one in alone]))
    assert (result.metric_name, result.maximize) == (metric, alone[0].maximize)


def test_early_stopping_watches_the_targets_that_the_validation_set_has():
    held = FLAGS[300:] * [np.nan, 1, 1]
    params = PARAMS | {"objective": "binary", "metric": "auc", "early_stopping_round": 3}
    model = lgb.train(params, lgb.Dataset(X[:300], FLAGS[:300]), 99, [lgb.Dataset(X[300:], held)])
    assert model.best_iteration < 96
    expected = roc_auc_score(held[:, 1:], model.predict(X[300:])[:, 1:])
    assert model.best_score["valid_0"]["auc"] == pytest.approx(expected)


def test_one_column_is_one_target():
    model = fit(pd.DataFrame(AMOUNTS[:, :1], columns=["heat"]))
    assert model.predict(X).shape == (500,)
    assert model.model_to_string() == fit(AMOUNTS[:, 0]).model_to_string()


def test_a_sparse_label_is_read():
    assert fit(scipy.sparse.csr_array(FLAGS)).model_to_string() == fit(FLAGS).model_to_string()


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])
def test_a_frame_gives_names_and_missing_labels(library):
    module = pytest.importorskip(library)
    columns = {
        name: [None if np.isnan(value) else value for value in column]
        for name, column in zip(NAMES, with_gaps(AMOUNTS).T.tolist(), strict=True)
    }
    model = fit(module.table(columns) if library == "pyarrow" else module.DataFrame(columns))
    assert model.target_names == tuple(NAMES)
    assert_array_equal(model.predict(X), fit(with_gaps(AMOUNTS)).predict(X))


def test_names_and_gaps_survive_copies(tmp_path):
    dataset = lgb.Dataset(X, pd.DataFrame(with_gaps(AMOUNTS), columns=NAMES))
    model = lgb.train(PARAMS, dataset, 3)
    text = model.model_to_string()
    dataset.save_binary(tmp_path / "rows.bin")
    copies = pickle.loads(pickle.dumps(dataset)), lgb.Dataset(tmp_path / "rows.bin")
    for copy in *copies, dataset.subset(range(500)):
        assert lgb.train(PARAMS, copy, 3).model_to_string() == text
    for loaded in lgb.Booster(model_str=text), pickle.loads(pickle.dumps(model)):
        assert loaded.target_names == tuple(NAMES)
        assert_array_equal(loaded.predict(X), model.predict(X))
    assert model.dump_model()["target_names"] == NAMES


def test_labels_come_in_batches():
    frame = pd.DataFrame(with_gaps(AMOUNTS), columns=NAMES)
    batches = lgb.Batches(
        lambda: ((X[at : at + 200], frame[at : at + 200]) for at in (0, 200, 400))
    )
    assert (
        lgb.train(PARAMS, lgb.Dataset(batches), 4).model_to_string() == fit(frame).model_to_string()
    )


@pytest.mark.parametrize("boosting", ["gbdt", "dart"])
def test_a_continued_fit_is_one_long_fit(boosting):
    frame = pd.DataFrame(with_gaps(AMOUNTS), columns=NAMES)
    params = PARAMS | {"boosting": boosting, "skip_drop": 0, "drop_rate": 0.5}
    earlier = lgb.Booster(model_str=fit(frame, 3, **params).model_to_string())
    continued = lgb.train(params, lgb.Dataset(X, frame.to_numpy()), 2, init_model=earlier)
    assert continued.model_to_string() == fit(frame, 5, **params).model_to_string()


@pytest.mark.parametrize("objective", ["regression", "regression_l1"])
def test_refit_treats_each_target_as_its_own_model(objective):
    params, rows = {"objective": objective, "path_smooth": 5}, ~MISSING[:, 0]
    new = with_gaps(AMOUNTS[::-1])
    expected = fit(AMOUNTS[:, 0], **params).refit(X[rows], new[rows, 0]).predict(X)
    assert_array_equal(fit(AMOUNTS, **params).refit(X, new).predict(X)[:, 0], expected)


def test_cross_validation_predicts_each_target():
    dataset = lgb.Dataset(X, with_gaps(FLAGS))
    result = lgb.cv(PARAMS | {"objective": "binary"}, dataset, 4, nfold=3, return_cvbooster=True)
    assert (np.diff(result["valid binary_logloss-mean"]) < 0).all()
    assert roc_auc_score(FLAGS, result["cvbooster"].predict_out_of_fold()) > 0.7


def test_shap_values_add_up_for_each_named_target():
    pytest.importorskip("shap")
    model = fit(pd.DataFrame(AMOUNTS, columns=NAMES))
    explained = model.explain(X[:5])
    assert list(explained.output_names) == NAMES
    assert_allclose(explained.values.sum(axis=1) + explained.base_values, model.predict(X[:5]))


def test_custom_functions_see_a_column_for_each_target(device):
    def squared(scores, data):
        return scores - data.get_label(), np.ones_like(scores)

    @lgb.on_device
    def gaps(predicted, data):
        return "gaps", float(data.xp.isnan(data.get_label() - predicted).sum()), False

    dataset = lgb.Dataset(X, label := with_gaps(AMOUNTS))
    params = PARAMS | {"objective": squared, "device": device}
    model = lgb.train(params, dataset, 2, [dataset], feval=gaps)
    assert_array_equal(model.predict(X), fit(label, 2, boost_from_average=False).predict(X))
    assert model.best_score["training"]["gaps"] == MISSING.sum()


def test_lightgbm_refuses_the_file():
    lightgbm, model = pytest.importorskip("lightgbm"), fit(FLAGS, objective="binary")
    with pytest.raises(lightgbm.basic.LightGBMError):
        lightgbm.Booster(model_str=model.model_to_string())
    with pytest.raises(InputError, match="several targets"):
        model.to_lightgbm()


def changed(labels, row, target, value):
    labels = with_gaps(labels)
    labels[row, target] = value
    return labels


@pytest.mark.parametrize(
    ("label", "params", "message"),
    [
        ([[1, 2]] * 7 + [[1]] * 493, {}, "label of row 7 has 1 values, but that of row 0 has 2"),
        (pd.Series([[1, 2]] * 9 + [[1, 2, 3]] * 491), {}, "label of row 9 has 3 values"),
        (changed(AMOUNTS, 40, 2, np.inf), {}, "label of row 40 is inf"),
        (changed(AMOUNTS, 40, 0, -1), {"objective": "poisson"}, "row 40 has label -1 for target 0"),
        (
            pd.DataFrame(changed(FLAGS, 40, 0, 2), columns=NAMES),
            {"objective": "binary"},
            "row 40 has label 2 for target 'heat'",
        ),
        (AMOUNTS * [1, np.nan, 1], {}, "No training row has a label for target 1"),
        (AMOUNTS * np.nan, {}, "Every label is missing"),
        (AMOUNTS[:-1], {}, "499 values, but the data has 500 rows"),
        (pd.DataFrame(AMOUNTS, columns=list("aba")), {}, "'a' is used twice"),
        (FLAGS, {"objective": "multiclass", "num_class": 3}, "multiclass takes one label per row"),
        (FLAGS, {"objective": "lambdarank"}, "lambdarank takes one label per row"),
        (FLAGS, {"metric": "ndcg"}, "ndcg does not suit several targets"),
        (AMOUNTS, {"objective": "quantile", "alpha": [0.1, 0.5, 0.9]}, "only one of those"),
        (AMOUNTS, {"num_target": 2}, "3 values per row, but the model's num_target is 2"),
        (AMOUNTS[:, 0], {"num_target": 2}, "1 values per row, but the model's num_target is 2"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_named(label, params, message):
    with pytest.raises(InputError, match=message):
        fit(label, **params)


def test_other_targets_than_the_models_are_refused():
    frame = pd.DataFrame(AMOUNTS, columns=NAMES)
    model = fit(frame)
    for other in frame[NAMES[::-1]], frame[NAMES[:2]], frame["heat"]:
        with pytest.raises(InputError, match="target"):
            lgb.train(PARAMS, lgb.Dataset(X, frame), 1, [lgb.Dataset(X, other)])
        with pytest.raises(InputError, match="target"):
            lgb.train(PARAMS, lgb.Dataset(X, other), 1, init_model=model)
        with pytest.raises(InputError, match="target"):
            model.refit(X, other)
    classes = fit(FLAGS[:, :2].sum(axis=1), objective="multiclass", num_class=3)
    with pytest.raises(InputError, match="has num_class=3, not 3 targets"):
        lgb.train(PARAMS, lgb.Dataset(X, frame), 1, init_model=classes)
