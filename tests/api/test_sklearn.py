import inspect
import pickle
import subprocess
import sys
import tracemalloc

import joblib
import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import gpu_gbm as lgb
from gpu_gbm import InputError
from gpu_gbm.sklearn.fit_args import hold_out

SMALL = {"n_estimators": 5, "num_leaves": 6, "verbose": -1}
RANDOM = np.random.default_rng(0)
X = RANDOM.integers(0, 12, (600, 4)).astype(np.float32)  # so few values that bins cannot differ
Y = X[:, 0] - X[:, 1] + RANDOM.normal(0, 3, len(X))
TWO, THREE = (Y > 2).astype(int), np.digitize(Y, [-4, 1])
WEIGHT = RANDOM.uniform(0.5, 2, len(X))
GROUP = [20] * 30
TRAIN, VALID = slice(400), slice(400, None)
WORDS = np.array(["low", "mid", "top"])


def trees(estimator):
    return estimator.booster_.model_to_string().split("end of trees")[0]


@parametrize_with_checks(
    [lgb.GBMClassifier(n_estimators=20, verbose=-1), lgb.LGBMRegressor(n_estimators=20, verbose=-1)]
)
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("name", ["LGBMModel", "LGBMClassifier", "LGBMRegressor", "LGBMRanker"])
def test_the_signatures_are_lightgbms(name):
    ours, theirs = getattr(lgb, name), getattr(pytest.importorskip("lightgbm"), name)

    def arguments(method):
        return [(p.name, p.kind, p.default) for p in inspect.signature(method).parameters.values()]

    own = {"validation_fraction": None, "calibration_fraction": None, "subsample_freq": None}
    assert ours().get_params() == theirs().get_params() | own
    assert issubclass(ours, lgb.LGBMModel)
    for method in {"fit", "predict", "predict_proba", "decision_function"} & set(dir(theirs)):
        wanted = arguments(getattr(theirs, method))
        if (name, method) == ("LGBMRanker", "fit"):
            added = "qid", "eval_qid", "position"
            wanted += [(own, inspect.Parameter.KEYWORD_ONLY, None) for own in added]
        assert arguments(getattr(ours, method)) == wanted


def squared_error(y, score, weight):
    return (score - y) * weight, weight


def worst(y, predicted):
    return "worst", np.abs(y - predicted).max(), False


CASES = {
    "regression": ("LGBMRegressor", {"reg_lambda": 3}, Y, {"eval_metric": ["rmse", worst]}),
    "custom": (
        *("LGBMRegressor", {"objective": squared_error}, Y),
        {"sample_weight": WEIGHT[TRAIN], "eval_sample_weight": [WEIGHT[VALID]]},
    ),
    "offset": (
        *("LGBMModel", {"objective": "rmse"}, Y),
        {"init_score": X[TRAIN, 0], "eval_init_score": [X[VALID, 0]], "eval_names": ["later"]},
    ),
    "binary": (
        *("LGBMClassifier", {"class_weight": "balanced"}, WORDS[TWO]),
        {"eval_metric": ["auc", "error"], "eval_class_weight": [{"mid": 3}]},
    ),
    "multiclass": (
        *("LGBMClassifier", {"class_weight": {10: 2}, "min_data_in_leaf": 1}, THREE * 10),
        {"eval_metric": "binary_error", "sample_weight": WEIGHT[TRAIN]},
    ),
    "softmax of two": ("LGBMClassifier", {"objective": "multiclass", "num_class": 2}, TWO, {}),
    "ranking": (
        *("LGBMRanker", {"num_leaves": 3}, THREE),
        {"group": GROUP[:20], "eval_group": [GROUP[20:]], "eval_at": [3, 7]},
    ),
}


@pytest.mark.filterwarnings("ignore:.*eval_set.*deprecated")
@pytest.mark.parametrize("case", CASES)
def test_fits_like_lightgbm(case):
    name, params, y, arguments = CASES[case]
    params = SMALL | {"min_child_samples": 1 if "min_data_in_leaf" not in params else 20} | params
    ours, theirs = (
        getattr(library, name)(**params).fit(
            X[TRAIN], y[TRAIN], eval_set=[(X[VALID], y[VALID])], **arguments
        )
        for library in (lgb, pytest.importorskip("lightgbm"))
    )
    # LightGBM's ranking gradients come from a table of sigmoids.
    close = {"atol": 1e-3 if case == "ranking" else 1e-5, "rtol": 0}
    if name == "LGBMClassifier":
        assert_array_equal(ours.classes_, theirs.classes_, strict=True)
        assert_array_equal(ours.predict(X[TRAIN]), theirs.predict(X[TRAIN]), strict=True)
        assert_allclose(ours.predict_proba(X[TRAIN]), theirs.predict_proba(X[TRAIN]), **close)
        assert_allclose(ours.decision_function(X), theirs.decision_function(X), **close)
    else:
        assert_allclose(ours.predict(X), theirs.predict(X), **close)
    for fact in ("best_iteration_", "n_iter_", "n_estimators_", "n_features_", "n_features_in_"):
        assert getattr(ours, fact) == getattr(theirs, fact)
    assert (ours.objective_, ours.feature_name_) == (theirs.objective_, theirs.feature_name_)
    assert_array_equal(ours.feature_importances_, theirs.feature_importances_)
    [(data, history)] = theirs.evals_result_.items()
    assert list(ours.evals_result_[data]) == list(history) == list(ours.best_score_[data])
    for metric, values in history.items():
        assert_allclose(ours.evals_result_[data][metric], values, atol=1e-4)


def test_scikit_learn_loads_only_for_the_estimators():
    script = """import sys, gpu_gbm
assert "sklearn" not in sys.modules and not hasattr(gpu_gbm, "GBMForest")
gpu_gbm.LGBMClassifier
assert "sklearn" in sys.modules"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_keywords_survive_cloning_and_beat_defaults():
    model = clone(lgb.GBMRegressor(num_leaf=3, num_trees=2, verbose=-1).set_params(max_bin=7))
    assert model.get_params().items() >= {"num_leaf": 3, "max_bin": 7, "num_leaves": 31}.items()
    assert "max_bin=7" in repr(model)
    expected = lgb.GBMRegressor(num_leaves=3, n_estimators=2, max_bin=7, verbose=-1)
    assert trees(model.fit(X, Y)) == trees(expected.fit(X, Y))
    assert (model.n_iter_, model.feature_importances_.sum()) == (2, 4)


def test_a_subclass_keeps_its_own_arguments_from_the_booster():
    class Shifted(lgb.LGBMRegressor):
        def __init__(self, *, shift=0, max_bin=3, **kwargs):
            self.shift, self.max_bin = shift, max_bin
            super().__init__(**kwargs)

    model = clone(Shifted(shift=1, **SMALL))
    assert (model.shift, model.num_leaves) == (1, 6)
    assert trees(model.fit(X, Y)) == trees(lgb.LGBMRegressor(max_bin=3, **SMALL).fit(X, Y))


@pytest.mark.parametrize(
    "make", [int, lambda n: 2**31 + n, np.random.RandomState, np.random.default_rng]
)
def test_random_state_decides_the_draws(make):
    a, b, c = (
        trees(lgb.GBMRegressor(subsample=0.5, random_state=make(seed), **SMALL).fit(X, Y))
        for seed in (1, 1, 2)
    )
    assert a == b != c


@pytest.mark.parametrize(
    "labels",
    [
        WORDS[THREE],
        WORDS[THREE].tolist(),
        pd.Series(WORDS[THREE], dtype="category"),
        pd.Series(THREE - 1, dtype="Int64"),
        (THREE * 2**60).astype(object),
        THREE - 1.0,
        TWO.astype(bool),
    ],
    ids=["text", "list", "category", "nullable", "object", "float", "bool"],
)
def test_labels_of_any_type(labels):
    classes, numbers = np.unique(np.asarray(labels), return_inverse=True)
    model = lgb.GBMClassifier(**SMALL).fit(X, labels, eval_X=X[:3], eval_y=labels[:3])
    plain = lgb.GBMClassifier(**SMALL).fit(X, numbers, eval_X=X[:3], eval_y=numbers[:3])
    assert_array_equal(model.predict(X), classes[plain.predict(X)])
    assert model.evals_result_ == plain.evals_result_


def test_one_class_is_always_predicted():
    assert set(lgb.GBMClassifier(**SMALL).fit(X, ["a"] * len(X)).predict(X)) == {"a"}


def test_columns_go_by_name_until_a_fit_without_names():
    frame = pd.DataFrame(X, columns=["a b", "c", "d", "e"])
    model = lgb.GBMRegressor(**SMALL).fit(frame, Y)
    assert_array_equal(model.feature_names_in_, frame.columns.to_numpy(object), strict=True)
    assert_array_equal(model.predict(frame.assign(f=0).iloc[:, ::-1]), model.predict(X))
    assert not hasattr(model.fit(X, Y), "feature_names_in_")


def test_the_training_set_and_several_validation_sets():
    model = lgb.GBMRegressor(**SMALL).fit(X, Y, eval_X=(X, X[VALID]), eval_y=(Y, Y[VALID]))
    assert list(model.best_score_) == ["training", "valid_1"]
    assert_allclose(model.best_score_["valid_1"]["l2"], np.mean((model.predict(X) - Y)[VALID] ** 2))


def test_a_custom_objective_on_the_device_gives_raw_scores(cupy, capsys):
    @lgb.on_device
    def hinge(y, score):
        assert type(y) is type(score) is cupy.ndarray
        return (1 - 2 * y) * (score * (2 * y - 1) < 1), cupy.ones_like(score)

    model = lgb.GBMClassifier(objective=hinge, device="cuda", **SMALL | {"n_estimators": 1})
    assert model.fit(X, WORDS[TWO]).feature_importances_.argmax() < 2
    assert_array_equal(model.predict(X), model.decision_function(X))
    assert "gives raw scores" in capsys.readouterr().err


def test_training_resumes_from_an_estimator():
    resumed = lgb.GBMRegressor(**SMALL).fit(X, Y)
    resumed.fit(X, Y, init_model=resumed)
    whole = lgb.GBMRegressor(**SMALL | {"n_estimators": 10}).fit(X, Y)
    assert_array_equal(resumed.predict(X), whole.predict(X))


@pytest.mark.parametrize("y", [TWO, THREE])
def test_a_resumed_classifier_keeps_its_classes(y):
    earlier, rows = lgb.GBMClassifier(**SMALL).fit(X, y), y > 0
    resumed = lgb.GBMClassifier(**SMALL).fit(X[rows], y[rows], init_model=earlier)
    assert_array_equal(resumed.classes_, earlier.classes_)
    assert np.all(resumed.predict_proba(X)[:, 0] < earlier.predict_proba(X)[:, 0])
    with pytest.raises(InputError, match=f"no class {y.max() + 1}"):
        resumed.fit(X, y + 1, init_model=earlier)


def test_a_masked_label_is_refused():
    with pytest.raises(InputError, match="row 3 is masked"):
        lgb.GBMRegressor().fit(X, np.ma.masked_array(Y, np.arange(len(Y)) == 3))


@pytest.mark.parametrize(
    ("estimator", "y", "arguments"),
    [
        (lgb.GBMRegressor, Y, {}),
        (lgb.GBMClassifier, TWO, {}),
        (lgb.GBMRanker, THREE, {"group": GROUP}),
    ],
)
def test_validation_fraction_stops_early(estimator, y, arguments):
    def waited(model):
        return len(next(iter(model.evals_result_["valid_0"].values()))) - model.best_iteration_

    model = estimator(n_estimators=500, validation_fraction=0.2, verbose=-1)
    assert waited(model.fit(X, y, **arguments)) == 10
    assert model.n_iter_ == model.best_iteration_
    assert waited(model.fit(X, y, callbacks=[lgb.early_stopping(15)], **arguments)) == 15
    assert waited(model.set_params(n_iter_no_change=3).fit(X, y, **arguments)) == 3


def test_a_validation_set_replaces_the_held_out_rows():
    given = {"X": X[TRAIN], "y": Y[TRAIN], "eval_set": [(X[VALID], Y[VALID])]}
    by_fraction = lgb.GBMRegressor(validation_fraction=0.5, verbose=-1).fit(**given)
    by_rounds = lgb.GBMRegressor(early_stopping_rounds=10, verbose=-1).fit(**given)
    assert trees(by_fraction) == trees(by_rounds)


def test_holding_out_keeps_class_shares_and_whole_queries():
    rows = np.arange(1, len(X) + 1)  # as weights, these tell where each row went
    kept, held = hold_out(
        lgb.Dataset(X, np.repeat([0, 1, 2], [589, 10, 1]), weight=rows), 0.2, 0, True
    )
    assert np.bincount(held.get_label().astype(int)).tolist() == [118, 2]
    assert sorted([*kept.get_weight(), *held.get_weight()]) == rows.tolist()

    _, held = hold_out(lgb.Dataset(X, THREE, weight=rows, group=GROUP), 0.2, 0, False)
    assert list(held.get_group()) == [20] * 6
    assert len(set((held.get_weight() - 1) // 20)) == 6


@pytest.mark.parametrize("y", [TWO * 5, THREE * 5], ids=["binary", "multiclass"])
def test_device_input_stays_on_the_device(cupy, emulator, y):
    model = lgb.GBMClassifier(class_weight="balanced", **SMALL | {"n_estimators": 1})
    on_host = clone(model).set_params(device="cpu").fit(X, y, WEIGHT)
    copied = []
    for times in (1, 2):
        x, labels, weight = (cupy.asarray(np.concatenate([a] * times)) for a in (X, y, WEIGHT))
        with emulator.counting() as counted:
            predicted = model.fit(x, labels, weight).predict(x)
        copied.append(counted.bytes_to_host)
        if times == 1:
            assert_array_equal(predicted.get(), on_host.predict(X), strict=True)
            assert_array_equal(model.predict_proba(x).get(), on_host.predict_proba(X))
            assert model.score(x, labels, weight) == on_host.score(X, y, WEIGHT)
    assert copied[1] - copied[0] < len(X)


def test_the_device_may_change_after_fitting_and_may_vanish(cupy, request):
    model = lgb.GBMRegressor(device="cuda", **SMALL | {"n_estimators": 1}).fit(X, Y)
    expected, saved = model.predict(X), pickle.dumps(model)
    assert model.booster_.predict_device.startswith("cuda")
    model.set_params(device="cpu", n_jobs=-99).predict(X)
    assert model.booster_.predict_device.startswith("cpu (1 thread")
    request.getfixturevalue("no_gpu")
    assert_array_equal(pickle.loads(saved).predict(X), expected)


def test_small_integers_are_not_copied_into_floats():
    x = RANDOM.integers(0, 9, (20000, 100), np.int8)
    model = lgb.GBMClassifier(subsample_for_bin=1000, **SMALL).fit(x[:99], x[:99, 0] > 4)
    model.predict(x[:99])  # now the kernels are compiled
    tracemalloc.start()
    model.fit(x, x[:, 0] > 4).predict(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * x.size


def test_a_tuned_calibrated_pipeline_survives_joblib(tmp_path):
    pipeline = make_pipeline(StandardScaler(), lgb.LGBMClassifier(**SMALL))
    grid = {"lgbmclassifier__min_gain_to_split": [1e9, 0]}
    search = GridSearchCV(pipeline, grid, cv=2).fit(X, WORDS[THREE])
    assert search.best_index_ == 1
    model = CalibratedClassifierCV(search.best_estimator_, cv=2).fit(X, WORDS[THREE])
    joblib.dump(model, tmp_path / "model")
    assert_array_equal(joblib.load(tmp_path / "model").predict_proba(X), model.predict_proba(X))
    assert model.score(X, WORDS[THREE]) > 0.6


def test_metadata_is_routed():
    given = {"sample_weight": WEIGHT[TRAIN], "eval_X": X[VALID], "eval_y": Y[VALID]}
    with sklearn.config_context(enable_metadata_routing=True):
        model = lgb.GBMRegressor(**SMALL).set_fit_request(**dict.fromkeys(given, True))
        scaler = StandardScaler().set_fit_request(sample_weight=False)
        steps = Pipeline([("scale", scaler), ("boost", model)], transform_input=["eval_X"])
        steps.fit(X[TRAIN], Y[TRAIN], **given)
    direct = lgb.GBMRegressor(**SMALL).fit(X[TRAIN], Y[TRAIN], **given)
    assert_allclose(model.evals_result_["valid_0"]["l2"], direct.evals_result_["valid_0"]["l2"])


@pytest.mark.parametrize(
    ("params", "arguments", "message"),
    [
        ({"min_child_sample": 1}, {}, "Did you mean 'min_child_samples'"),
        ({"objective": "binary"}, {}, "cannot tell 3 classes apart"),
        ({"objective": lambda y: y}, {}, r"takes \(y_true, y_pred\)"),
        ({"class_weight": "equal"}, {}, "must be a dict, 'balanced' or None"),
        ({"class_weight": {"1": 2}}, {}, r"has '1', but the classes are \[0, 1, 2\]"),
        ({"class_weight": "balanced"}, {"sample_weight": [1]}, "there are 600 labels"),
        ({"validation_fraction": 1}, {}, "between 0 and 1"),
        ({}, {"y": np.where(np.arange(600) == 7, np.nan, 1)}, "row 7 is nan"),
        ({}, {"y": ["a", None] * 300}, "none missing"),
        ({}, {"eval_set": [(X, THREE + 1)]}, "the label 3, which training lacks"),
        ({}, {"eval_set": [X, THREE]}, r"list of \(X, y\) pairs"),
        ({}, {"eval_X": X}, "go together"),
        ({}, {"eval_X": (X, X), "eval_y": THREE}, "eval_X has 2 sets"),
        ({}, {"eval_X": X, "eval_y": THREE, "eval_set": [(X, THREE)]}, "either eval_set"),
        ({}, {"eval_set": (X, THREE), "eval_sample_weight": WEIGHT}, "entry for each validation"),
    ],
)
def test_bad_fits_are_named(params, arguments, message):
    model = lgb.GBMClassifier(**SMALL).fit(X, TWO).set_params(**params)
    with pytest.raises(InputError, match=message):
        model.fit(**{"X": X, "y": THREE} | arguments)
    with pytest.raises(NotFittedError):
        model.predict(X)


def test_a_ranker_needs_queries():
    with pytest.raises(InputError, match="needs group"):
        lgb.GBMRanker().fit(X, THREE)
    with pytest.raises(InputError, match="needs eval_group"):
        lgb.GBMRanker().fit(X, THREE, group=GROUP, eval_X=X[VALID], eval_y=THREE[VALID])
