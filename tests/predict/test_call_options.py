"""`pred_early_stop`, `predict_disable_shape_check` and `init_score`, in one call to predict."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, special

import gpu_gbm as lgb
from gpu_gbm.cli import main
from gpu_gbm.errors import InputError
from tests.support.problems import smooth

pl = pytest.importorskip("polars")

lightgbm = pytest.importorskip("lightgbm")

ROWS = 600
X, SIGNAL = (problem := smooth(ROWS, 5)).x * (abs(problem.x) > 0.3), problem.y
GRADES = np.digitize(SIGNAL, [-0.8, 0, 0.8])
QUICK = {"verbose": -1, "num_leaves": 6, "num_threads": 1, "learning_rate": 0.3}
TASKS = {
    "binary": ({"objective": "binary"}, SIGNAL > 0),
    "multiclass": ({"objective": "multiclass", "num_class": 4}, GRADES),
    "ova": ({"objective": "ova", "num_class": 2}, SIGNAL > 0),
    "lambdarank": ({"objective": "lambdarank"}, GRADES),
    "xendcg": ({"objective": "xendcg"}, GRADES),
    "rf": ({"objective": "binary", "boosting": "rf", "feature_fraction": 0.6}, SIGNAL > 0),
    "linear": ({"objective": "binary", "linear_tree": True}, SIGNAL > 0),
    "poisson": ({"objective": "poisson"}, GRADES),
}
STOP = {"pred_early_stop": True, "pred_early_stop_freq": 3, "pred_early_stop_margin": 1.2}
ANY_WIDTH = {"predict_disable_shape_check": True}


@cache
def models(task):
    """LightGBM's, and the same trees in gpu_gbm."""
    params, y = TASKS[task]
    theirs = lightgbm.train(QUICK | params, lightgbm.Dataset(X, y, group=[20] * 30), 14)
    return theirs, lgb.Booster(model_str=theirs.model_to_string())


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("task", TASKS)
def test_early_stopping_is_lightgbms_on_both_devices(cuda, task, form):
    theirs, ours = models(task)
    options = STOP | {"start_iteration": 1}
    found = ours.predict(form(X), device="cpu", **options)
    np.testing.assert_allclose(found, theirs.predict(X, **options), rtol=1e-12, atol=1e-14)
    np.testing.assert_array_equal(ours.predict(form(X), device="cuda", **options), found)
    np.testing.assert_array_equal(ours.predict(form(X[7:8]), **options), found[7:8])
    stopped = (abs(found - ours.predict(X, 1)) > 1e-12).reshape(ROWS, -1).any(axis=1).mean()
    assert stopped == 0 if task == "poisson" else stopped > 0.02


def test_a_margin_that_is_never_reached_changes_no_bit(device):
    ours = models("multiclass")[1]
    options = STOP | {"pred_early_stop_margin": np.inf, "device": device}
    np.testing.assert_array_equal(ours.predict(X, **options), ours.predict(X))


@pytest.mark.parametrize("output", ["pred_leaf", "pred_contrib"])
def test_leaves_and_shap_values_take_every_tree(output):
    ours = models("binary")[1]
    options = {output: True}
    np.testing.assert_array_equal(ours.predict(X, **options, **STOP), ours.predict(X, **options))


def test_an_estimator_hands_its_parameters_to_predict_and_a_booster_does_not():
    model = lgb.LGBMClassifier(n_estimators=14, **QUICK, **STOP).fit(X, SIGNAL > 0)
    whole, early = model.booster_.predict(X), model.booster_.predict(X, **STOP)
    assert (whole != early).any()
    np.testing.assert_array_equal(model.predict_proba(X)[:, 1], early)
    np.testing.assert_array_equal(model.predict_proba(X, pred_early_stop=False)[:, 1], whole)


def resized(width):
    return np.hstack([X, X + 1])[:, :width]


@pytest.mark.parametrize("width", [1, 3, 5, 8])
@pytest.mark.parametrize(
    "form",
    [np.asarray, sparse.csr_matrix, sparse.csc_matrix, pd.DataFrame, np.ndarray.tolist],
    ids=lambda form: form.__name__,
)
def test_any_width_is_lightgbms(device, width, form):
    theirs, ours = models("multiclass")
    x = resized(width)[:40]
    for output in {}, {"pred_leaf": True}, {"pred_contrib": True}:
        found = ours.predict(form(x), device=device, **output, **ANY_WIDTH)
        found = np.hstack([own.toarray() for own in found]) if isinstance(found, list) else found
        np.testing.assert_allclose(found, theirs.predict(x, **output, **ANY_WIDTH), atol=1e-12)


@pytest.mark.parametrize("width", [3, 8])
def test_any_width_on_a_gpu_in_batches_and_in_an_estimator(cupy, width):
    model = lgb.LGBMRegressor(n_estimators=3, device="cpu", **QUICK).fit(X, SIGNAL)
    x = resized(width)
    expected = model.predict(np.where(np.arange(5) < width, X, 0))
    np.testing.assert_array_equal(model.predict(x, **ANY_WIDTH), expected)
    booster = model.booster_
    np.testing.assert_array_equal(booster.predict([x[:9], x[9:]], **ANY_WIDTH), expected)
    on_gpu = booster.predict(cupy.asarray(x), device="cuda", **ANY_WIDTH)
    np.testing.assert_array_equal(on_gpu.get(), expected)


def test_columns_that_are_lacking_by_name_are_zero(tmp_path):
    frame = pd.DataFrame(X[:, :3], columns=["a", "b b", "c"])
    frame["town"] = np.array(["Ayr", "Pau", "Ulm", "Bra"])[GRADES]
    model = lgb.train(QUICK, lgb.Dataset(frame, SIGNAL + 3 * X[:, 0]), 5)
    expected = model.predict(frame.assign(a=0.0))
    assert (expected != model.predict(frame)).any()
    fewer = frame[["town", "c", "b b"]].assign(other="x")
    fewer.to_csv(tmp_path / "rows.csv", index=False)
    fewer.to_parquet(tmp_path / "rows.parquet")
    forms = fewer, pl.from_pandas(fewer), fewer.to_dict("records"), *tmp_path.iterdir()
    for rows in forms:
        np.testing.assert_array_equal(model.predict(rows, **ANY_WIDTH), expected)
    with pytest.raises(InputError, match="lacks columns that the model needs"):
        model.predict(frame.add_prefix("new_"), **ANY_WIDTH)


@pytest.mark.parametrize("width", [2, 5, 8])
def test_the_command_gives_lightgbms_numbers_for_a_file(tmp_path, monkeypatch, width):
    monkeypatch.chdir(tmp_path)
    theirs, ours = models("binary")
    ours.save_model("model.txt")
    np.savetxt("rows.csv", np.column_stack([SIGNAL > 0, resized(width)]), delimiter=",")
    options = STOP | ANY_WIDTH
    expected = theirs.predict("rows.csv", **options)
    pairs = [f"{name}={value}" for name, value in options.items()]
    assert main(["task=predict", "data=rows.csv", "input_model=model.txt", *pairs]) == 0
    np.testing.assert_allclose(np.loadtxt("LightGBM_predict_result.txt"), expected, rtol=1e-12)
    assert main(["predict", "model.txt", "rows.csv", "-o", "out.csv", *pairs]) == 0
    np.testing.assert_allclose(pd.read_csv("out.csv")["prediction"], expected, rtol=1e-12)


def offsets_for(model):
    classes = model.num_model_per_iteration()
    return np.random.default_rng(1).normal(size=(ROWS, classes)).squeeze()


@pytest.mark.parametrize(
    ("task", "link"),
    [
        ("poisson", np.exp),
        ("linear", special.expit),
        ("multiclass", lambda s: special.softmax(s, 1)),
    ],
)
def test_offsets_come_before_the_link(cuda, task, link):
    theirs, ours = models(task)
    offsets = offsets_for(ours)
    raw = theirs.predict(X, raw_score=True) + offsets
    found = ours.predict(X, init_score=offsets, device="cpu")
    np.testing.assert_allclose(found, link(raw), rtol=1e-12)
    np.testing.assert_allclose(ours.predict(X, raw_score=True, init_score=offsets), raw, atol=1e-13)
    on_gpu = ours.predict(cuda.to_device(X), init_score=cuda.to_device(offsets), device="cuda")
    np.testing.assert_array_equal(on_gpu.get(), found)
    for rows, given in ([X[:7], X[7:]], offsets), (X, offsets.T.ravel().tolist()):
        np.testing.assert_array_equal(ours.predict(rows, init_score=given), found)
    constant = ours.predict(X, init_score=np.full_like(offsets, 0.5))
    np.testing.assert_array_equal(ours.predict(X, init_score=0.5), constant)


def test_offsets_give_what_training_evaluated():
    offsets, seen = np.log(np.linspace(0.1, 1, ROWS, dtype=np.float32)), []

    def spy(y_true, y_pred):
        seen.append(y_pred)
        return "none", 0, False

    model = lgb.LGBMRegressor(objective="poisson", n_estimators=4, **QUICK)
    model.fit(X, GRADES, init_score=offsets, eval_set=[(X, GRADES)], eval_metric=spy)
    np.testing.assert_array_equal(model.predict(X, init_score=offsets), seen[-1])
    model.set_params(n_jobs=2)
    np.testing.assert_array_equal(model.predict(X, init_score=pd.Series(offsets)), seen[-1])


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_offsets_join_the_expected_value(device, form):
    theirs, ours = models("multiclass")
    offsets = offsets_for(ours)[:30]
    expected = theirs.predict(X[:30], pred_contrib=True).reshape(30, 4, 6)
    expected[:, :, -1] += offsets
    found = ours.predict(form(X[:30]), pred_contrib=True, init_score=offsets, device=device)
    found = np.hstack([own.toarray() for own in found]) if isinstance(found, list) else found
    np.testing.assert_allclose(found.reshape(30, 4, 6), expected, atol=1e-12)


@pytest.mark.parametrize(
    ("task", "options", "message"),
    [
        ("binary", {"init_score": np.zeros(5)}, "is for 5 rows, but the data has more"),
        ("binary", {"init_score": np.zeros(601)}, "is for 601 rows, but the data has 600"),
        ("binary", {"init_score": np.r_[0, 0, -np.inf, X[3:, 0]]}, "init_score of row 2 is -inf"),
        ("multiclass", {"init_score": np.zeros((ROWS, 3))}, r"must have shape \(rows, 4\)"),
        ("binary", STOP | {"init_score": 1}, "pred_early_stop cannot be combined"),
        ("binary", STOP | {"pred_early_stop_freq": 0}, "pred_early_stop_freq must be > 0"),
        ("binary", STOP | {"pred_early_stop_margin": -1}, "pred_early_stop_margin must be >= 0"),
    ],
)
def test_bad_options_are_named(task, options, message):
    with pytest.raises(InputError, match=message):
        models(task)[1].predict(X, **options)
