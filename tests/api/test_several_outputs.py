"""Several quantiles and several targets, through the estimators and the command."""

import pickle
import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.metrics import accuracy_score, d2_pinball_score, r2_score, roc_auc_score
from sklearn.model_selection import cross_val_predict, cross_val_score
from sklearn.multioutput import MultiOutputClassifier, MultiOutputRegressor
from sklearn.utils import get_tags

import gpu_gbm as lgb
from gpu_gbm import InputError
from gpu_gbm.cli import main
from gpu_gbm.sklearn.fit_args import hold_out

RANDOM = np.random.default_rng(0)
X = RANDOM.random((1000, 3))
AMOUNTS = X + RANDOM.normal(0, 0.2, X.shape)
FLAGS = (AMOUNTS > 0.5).astype(int)
MISSING = RANDOM.random(X.shape) < 0.2
Y = AMOUNTS[:, 0]
SMALL = {"n_estimators": 8, "num_leaves": 5, "verbose": -1}
QUANTILES = SMALL | {"objective": "quantile", "alpha": [0.1, 0.5, 0.9]}


def test_the_regressor_equals_one_for_each_target():
    model = lgb.LGBMRegressor(**SMALL).fit(X, pd.DataFrame(AMOUNTS, columns=list("abc")))
    wrapped = MultiOutputRegressor(lgb.LGBMRegressor(**SMALL)).fit(X, AMOUNTS)
    assert get_tags(model).target_tags.multi_output
    assert model.booster_.target_names == ("a", "b", "c")
    assert_array_equal(model.predict(X), wrapped.predict(X))
    assert model.score(X, AMOUNTS) == pytest.approx(wrapped.score(X, AMOUNTS))


@pytest.mark.parametrize("labels", [2, 3])
def test_the_classifier_equals_one_for_each_label(labels):
    y = FLAGS[:, :labels]
    model = lgb.LGBMClassifier(**SMALL).fit(X, y.astype(bool))
    wrapped = MultiOutputClassifier(lgb.LGBMClassifier(**SMALL)).fit(X, y)
    assert get_tags(model).classifier_tags.multi_label
    assert_array_equal(model.predict(X), wrapped.predict(X))
    assert_array_equal(model.predict_proba(X).T, [one[:, 1] for one in wrapped.predict_proba(X)])
    assert model.score(X, y) == accuracy_score(y, model.predict(X))
    assert roc_auc_score(y, cross_val_predict(model, X, y, cv=2, method="predict_proba")) > 0.8
    assert clone(model).fit(X, y).fit(X, y[:, 0]).predict(X).shape == (1000,)


def test_scores_leave_missing_labels_out():
    model = lgb.LGBMRegressor(**SMALL).fit(X, y := np.where(MISSING, np.nan, AMOUNTS))
    each = [r2_score(y[rows, k], model.predict(X[rows])[:, k]) for k, rows in enumerate(~MISSING.T)]
    assert model.score(X, y) == pytest.approx(np.mean(each))

    model = lgb.LGBMClassifier(**SMALL).fit(X, np.where(MISSING, np.nan, FLAGS))
    y = np.where(MISSING, np.nan, model.predict(X))
    assert model.score(X, y) == 1
    assert model.score(X, 1 - y) == 0


def test_the_classifier_stops_early_on_rows_that_it_holds_out():
    model = lgb.LGBMClassifier(validation_fraction=0.2, learning_rate=0.5, verbose=-1)
    model.fit(X, np.where(MISSING, np.nan, FLAGS), eval_metric="error")
    assert 0 < model.best_iteration_ < 50
    assert list(model.evals_result_["valid_0"]) == ["binary_error", "binary_logloss"]


def test_the_estimators_take_targets_on_a_gpu(cupy):
    on_gpu = lgb.LGBMClassifier(**SMALL | {"n_estimators": 2})
    expected = clone(on_gpu).set_params(device="cpu").fit(X, FLAGS).predict(X)
    on_gpu.fit(cupy.asarray(X), cupy.asarray(FLAGS))
    assert_array_equal(on_gpu.predict(cupy.asarray(X)).get(), expected)


@pytest.mark.parametrize(
    ("estimator", "y", "message"),
    [
        (lgb.LGBMClassifier(class_weight="balanced"), FLAGS, "class_weight takes one label"),
        (lgb.LGBMClassifier(), FLAGS * [1, 3, 1], r"0 and 1.* has label 3 for target 1"),
        (lgb.LGBMClassifier(), 2 * FLAGS - 1, "is -1; it must be 0 or 1"),
        (lgb.LGBMClassifier(objective="multiclass"), FLAGS, "multiclass takes one label"),
        (lgb.LGBMRegressor(), [[1, 2]] * 5 + [[1]] * 995, "label of row 5 has 1 values"),
        (lgb.LGBMRegressor(calibration_fraction=0.2), Y, "several values of alpha"),
        (lgb.LGBMRegressor(calibration_fraction=2.0, **QUANTILES), Y, "calibration_fraction must"),
        (lgb.LGBMRegressor(calibration_fraction=0.005, **QUANTILES), Y, "takes 9 rows"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_the_estimators_refuse(estimator, y, message):
    with pytest.raises(InputError, match=message):
        estimator.fit(X, y)


def test_the_regressor_calibrates_on_rows_that_neither_train_nor_stop_it():
    seen = []

    def noting(y, predicted):
        seen.extend(y)
        return "none", 0.0, False

    model = lgb.LGBMRegressor(calibration_fraction=0.3, validation_fraction=0.2, **QUANTILES)
    model.fit(X, Y, eval_set=[(X, Y)], eval_metric=noting)
    unseen = ~np.isin(Y, seen)
    assert_array_equal(Y[unseen], hold_out(lgb.Dataset(X, Y), 0.3, 0, False)[1].get_label())
    assert model.booster_.is_calibrated
    predicted = pickle.loads(pickle.dumps(model)).predict(X)
    assert_array_equal(predicted, model.booster_.calibrate(X[unseen], Y[unseen]).predict(X))


def test_quantiles_are_scored_by_their_pinball_loss():
    model = lgb.LGBMRegressor(**QUANTILES).fit(X, Y)
    pairs = zip(QUANTILES["alpha"], model.predict(X).T, strict=True)
    expected = np.mean([d2_pinball_score(Y, column, alpha=alpha) for alpha, column in pairs])
    assert model.score(X, Y) == pytest.approx(expected)
    assert (cross_val_score(model, X, Y, cv=2) > 0).all()


# The command


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(line, status=0):
        assert main(line.split()) == status
        printed = capsys.readouterr()
        return printed.err if status else printed.out + printed.err

    return run


def write(path="data.csv", rows=None, **targets):
    table = pd.DataFrame(X, columns=["u", "v", "w"]).assign(**targets)[:rows]
    table.to_csv(path, index=False) if path.endswith("csv") else table.to_parquet(path)


def test_the_command_calibrates_quantiles(run):
    write(y=Y)
    printed = run("train data.csv -t y --quantiles 0.05,0.5,0.95 -o m.txt num_leaves=4")
    assert "Trained on 640 rows" in printed
    assert "Calibrated the quantiles on 160 other rows" in printed
    model = lgb.Booster(model_file="m.txt")
    assert model.is_calibrated
    run("predict m.txt data.csv -o out.csv")
    predicted = pd.read_csv("out.csv")
    assert list(predicted) == ["prediction_0.05", "prediction_0.5", "prediction_0.95"]
    assert_allclose(predicted, model.predict(X))
    inside = (predicted.iloc[:, 0] <= Y) & (predicted.iloc[:, 2] >= Y)
    assert f"coverage {inside.mean():.5g}" in run("evaluate m.txt data.csv")
    from_file = model.calibrate("data.csv").predict(X)  # whose target is not its first column
    assert_allclose(from_file, model.calibrate(X, Y).predict(X))
    assert "sets alpha" in run("train data.csv -t y --quantiles 0.1,0.9 alpha=0.5", status=1)
    assert "not 1.5" in run("train data.csv -t y --quantiles 0.1,1.5", status=1)


def test_the_command_says_when_it_has_too_few_rows_to_calibrate(run):
    write(rows=100, y=Y)
    assert "stay uncalibrated" in run("train data.csv -t y --quantiles 0.01,0.99 -o m.txt")
    assert not lgb.Booster(model_file="m.txt").is_calibrated


@pytest.mark.parametrize(("path", "option"), [("d.csv", "-t a,b"), ("d.parquet", "-t a -t b")])
def test_the_command_takes_several_targets(run, path, option):
    y = np.where(MISSING, np.nan, AMOUNTS)[:, :2]
    write(path, a=y[:, 0], b=y[:, 1])
    printed = run(f"train {path} {option} --valid {path} -o m.txt num_trees=9")
    assert "Task: regression, for each of 2 targets" in printed
    model = lgb.Booster(model_file="m.txt")
    assert (model.target_names, model.feature_name()) == (("a", "b"), ["u", "v", "w"])
    write("new.csv")
    run("predict m.txt new.csv -o out.csv")
    predicted = pd.read_csv("out.csv")
    assert list(predicted) == ["prediction_a", "prediction_b"]
    assert_allclose(predicted, lgb.train({}, lgb.Dataset(X, y), 9).predict(X))
    error = re.search(r"l1 ([\d.]+)", run(f"evaluate m.txt {path}"))[1]
    assert float(error) == pytest.approx(np.abs(predicted - y).mean().mean(), rel=1e-4)
    assert "as many columns" in run(f"evaluate m.txt {path} -t a", status=1)
    assert run(f"evaluate m.txt {path} -t b,a") == run(f"evaluate m.txt {path}")
    run("explain m.txt new.csv -o shap.csv")
    assert list(pd.read_csv("shap.csv"))[:2] == ["u_a", "u_b"]


def test_the_command_takes_columns_of_flags_as_labels(run):
    write(a=FLAGS[:, 0], b=FLAGS[:, 1] > 0, c=np.where(FLAGS[:, 2], "red", "blue"))
    assert "Task: binary, for each of 2" in run("train data.csv -t a,b -o m.txt num_trees=5")
    run("predict m.txt data.csv -o out.csv")
    predicted = pd.read_csv("out.csv")
    assert_array_equal(predicted["prediction_b"], predicted["probability_b"] > 0.5)
    assert "column 'c'" in run("train data.csv -t a,c", status=1)
    assert "use --ignore" in run("train data.csv -t a,b ignore_column=name:c", status=1)
    assert "label's column" in run("train data.csv -t a,a", status=1)


def test_a_target_may_have_a_comma_in_its_name(run):
    write(**{"price,net": Y})
    run("train data.csv -t price,net -o m.txt num_trees=2")
    assert lgb.Booster(model_file="m.txt").predict(X).shape == (1000,)


@pytest.mark.parametrize(("params", "label"), [(QUANTILES, Y), (SMALL, AMOUNTS)])
def test_one_offset_for_each_row_serves_all_outputs(params, label):
    offset = X[:, 1] * 3
    shared, spelled = (
        lgb.train(params, lgb.Dataset(X, label, init_score=own))
        for own in (offset, np.column_stack([offset] * 3))
    )
    assert shared.model_to_string() == spelled.model_to_string()
    moved = shared.predict(X, raw_score=True, init_score=offset)
    np.testing.assert_array_equal(moved, shared.predict(X, raw_score=True) + offset[:, None])


def test_what_would_mispredict_several_outputs_is_refused():
    pytest.importorskip("onnx")
    quantiles = lgb.train(QUANTILES, lgb.Dataset(X, Y))
    labels = lgb.train(SMALL | {"objective": "binary"}, lgb.Dataset(X, FLAGS))
    with pytest.raises(lgb.InputError, match="several quantiles"):
        quantiles.to_onnx()
    with pytest.raises(lgb.InputError, match="not quantile"):
        quantiles.predict_risk(X)
    with pytest.raises(lgb.InputError, match="several targets"):
        labels.predict(X, pred_early_stop=True)


def test_a_calibration_outlasts_a_change_of_parameters_but_not_an_update():
    booster = lgb.train(QUANTILES, lgb.Dataset(X[:500], Y[:500]), keep_training_booster=True)
    calibrated = booster.calibrate(X[500:], Y[500:]).predict(X)
    np.testing.assert_array_equal(booster.reset_parameter({"eta": 0.3}).predict(X), calibrated)
    booster.update()
    assert not booster.is_calibrated
