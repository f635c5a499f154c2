from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import gpu_gbm as lgb
from gpu_gbm import InputError
from gpu_gbm.cli import main
from gpu_gbm.params import (
    DECLARATIONS,
    NOT_IN_LIGHTGBM,
    Params,
    canonical,
    from_model_file,
    reference,
)
from tests.support.problems import fields, smooth


def lightgbm_parameters(params):
    """What LightGBM made of `params`, by its model file."""
    lightgbm = pytest.importorskip("lightgbm")
    x = np.arange(50.0)[:, None]
    model = lightgbm.train({"verbose": -1} | params, lightgbm.Dataset(x, x[:, 0]), 100)
    return canonical(lightgbm.Booster(model_str=model.model_to_string()).params)


def test_every_lightgbm_name_and_alias_is_known():
    theirs = pytest.importorskip("lightgbm").basic._ConfigAliases._get_all_param_aliases()
    ours = {name: {name, *declared.aliases.split()} for name, declared in DECLARATIONS.items()}
    added = {name: {name} for name in (*NOT_IN_LIGHTGBM, "encoding")}
    assert ours == {name: set(aliases) for name, aliases in theirs.items()} | added


def test_defaults_are_lightgbms():
    ours = Params.parse({})
    theirs = lightgbm_parameters({})
    differing = {name for name, value in theirs.items() if getattr(ours, name) != value}
    assert len(theirs) > 90
    assert differing == {"bagging_freq", "device_type", "seed", "verbosity"}


@pytest.mark.parametrize("seed", [0, 42, -7, 2**31 - 1])
def test_seed_derives_lightgbms_seeds_and_an_explicit_one_wins(seed):
    given = {"seed": seed, "bagging_seed": 11}
    ours = Params.parse(given)
    theirs = {name: v for name, v in lightgbm_parameters(given).items() if name.endswith("_seed")}
    assert len(theirs) == 6
    assert {name: getattr(ours, name) for name in theirs} == theirs


@pytest.mark.parametrize(
    ("given", "name", "value"),
    [
        ({"eta": "0.25"}, "learning_rate", 0.25),
        ({"eta": 0.25, "learning_rate": "0.25"}, "learning_rate", 0.25),
        ({"max_leaves": np.int16(7)}, "num_leaves", 7),
        ({"num_leaves": 7.0}, "num_leaves", 7),
        ({"num_leaves": None}, "num_leaves", 31),
        ({"early_stopping_round": "None"}, "early_stopping_round", 0),
        ({"max_depth": " none", "seed": ""}, "max_depth", -1),
        ({"silent": -1}, "verbosity", -1),
        ({"silent": True, "verbose": 0}, "verbosity", 0),
        ({"silent": False, "verbose_eval": 10, "importance_type": "gain"}, "verbosity", 1),
        ({"verbose": False, "verbosity": 0}, "verbosity", 0),
        ({"use_missing": "False"}, "use_missing", False),
        ({"zero_as_missing": np.True_}, "zero_as_missing", True),
        ({"objective": "MSE"}, "objective", "regression"),
        ({"objective": "rmse"}, "metric", ("l2",)),
        ({"objective": "binary"}, "metric", ("binary_logloss",)),
        ({"objective": "softmax", "num_class": 3}, "metric", ("multi_logloss",)),
        ({"metric": "mse, l2,l2_root"}, "metric", ("l2", "rmse")),
        ({"metric": {"l2", "auc"}}, "metric", ("auc", "l2")),
        ({"objective": len, "num_class": 3}, "objective", "custom"),
        ({"objective": "none"}, "metric", ()),
        ({"metric": "None"}, "metric", ()),
        ({"metric": ""}, "metric", ("l2",)),
        ({"cat_feature": "0,2"}, "categorical_feature", (0, 2)),
        ({"cat_feature": "name:a,b"}, "categorical_feature", ("a", "b")),
        ({"cat_feature": ["a", np.int64(1)]}, "categorical_feature", ("a", 1)),
        ({"subsample": 1, "top_rate": 0.3, "force_row_wise": True}, "top_rate", 0.3),
    ],
)
def test_values_are_read_as_lightgbm_reads_them(given, name, value):
    parsed = getattr(Params.parse(given), name)
    assert (parsed, type(parsed)) == (value, type(value))


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"min_child_sample": 5}, "Did you mean 'min_child_samples'"),
        ({"metric": "roc_auc"}, "Did you mean 'auc'"),
        ({"objective": "binray"}, "Did you mean 'binary'"),
        ({"num_leaves": 1}, "num_leaves must be > 1"),
        ({"num_leaves": 2.5}, "num_leaves must be an integer"),
        ({"max_depth": 2**40}, "max_depth must fit 32 bits"),
        ({"early_stopping": True}, "early_stopping_round must be an integer"),
        ({"learning_rate": float("nan")}, "learning_rate must be a number"),
        ({"use_missing": "maybe"}, "use_missing must be true or false"),
        ({"linear_tree": True, "boosting": "dart"}, "linear_tree does not work with"),
        ({"objective": "multiclass"}, "needs a num_class of 2 or more"),
        ({"objective": "quantile", "alpha": 1}, "alpha below 1"),
        ({"objective": "binary", "is_unbalance": 1, "scale_pos_weight": 2}, "Keep one"),
        ({"eval_at": [3, 0]}, "eval_at must be from 1"),
        ({"label_gain": "0,inf"}, "label_gain must be finite"),
        ({"objective": "ova", "num_class": 2, "auc_mu_weights": [1]}, "needs 4 numbers"),
        ({"objective": "ova", "num_class": 2, "auc_mu_weights": [1, 1, 0, 1]}, "not 0"),
        ({"num_class": 3}, "needs a num_class of 1"),
        ({"metric": "multi_error"}, "multi_error does not suit objective regression"),
        ([("eta", 1)], "must be a dict"),
    ],
)
def test_bad_parameters_are_named(given, message):
    with pytest.raises(InputError, match=message):
        Params.parse(given)


@pytest.mark.parametrize(
    ("given", "hint"),
    [
        ({"gamma": 1}, "'min_gain_to_split'"),
        ({"eval_metric": "auc"}, "'metric'"),
        ({"colsample_bylevel": 0.5}, "'feature_fraction_bynode'"),
        ({"l2_leaf_reg": 3}, "'lambda_l2'"),
        ({"depth": 6}, "'max_depth'"),
        ({"lamda_l1": 1}, "'lambda_l1'"),
        ({"Learning_Rate": 1}, "'learning_rate'"),
        ({"objective": "binary:logistic"}, "'binary'"),
        ({"objective": "reg:squarederror"}, "'regression'"),
        ({"objective": "Logloss"}, "'binary'"),
        ({"metric": "logloss", "objective": "binary"}, "'binary_logloss'"),
        ({"metric": "logloss", "objective": "softmax"}, "'multi_logloss'"),
        ({"metric": "logloss"}, "'binary_logloss' or 'multi_logloss'"),
        ({"metric": "merror", "objective": "softmax"}, "'multi_error'"),
        ({"boosting": "gbtree"}, "'gbdt'"),
        ({"metric": "f1"}, None),
        ({"metric": "rmsle"}, None),
        ({"tree_method": "hist"}, None),
        ({"random_strength": 1}, None),
    ],
    ids=str,
)
def test_a_hint_is_a_near_spelling_or_a_translation(given, hint):
    with pytest.raises(InputError, match="Unknown") as caught:
        Params.parse(given)
    assert str(caught.value).partition(" Did you mean ")[2] == (f"{hint}?" if hint else "")


@pytest.mark.parametrize(
    "given",
    [
        {"min_child_samples": 7, "min_data_in_leaf": 9},
        {"min_child_samples": 7, "min_data": 8, "min_samples_leaf": 9},
        {"eta": 0.5, "learning_rate": 0.25},
        {"subsample": 0.5, "sub_row": 0.6, "bagging": 0.7},
        {"metrics": "l1", "metric": "l2"},
    ],
    ids=str,
)
def test_of_two_names_lightgbms_choice_wins(given):
    ((name, value),) = canonical(given).items()
    assert canonical(dict(reversed(given.items()))) == {name: value}
    assert lightgbm_parameters(given)[name] == value


def run_command(params, x, y):
    np.savetxt("rows.csv", np.column_stack([y, x]), delimiter=",")
    assert main(["data=rows.csv", *(f"{key}={value}" for key, value in params.items())]) == 0
    return lgb.Booster(model_file="LightGBM_model.txt")


def run_cv(params, x, y):
    result = lgb.cv(params, lgb.Dataset(x, y), nfold=2, return_cvbooster=True)
    return result["cvbooster"].boosters[0]


INTERFACES = {
    "train": lambda params, x, y: lgb.train(params, lgb.Dataset(x, y, params=params)),
    "cv": run_cv,
    "estimator": lambda params, x, y: lgb.LGBMRegressor(**params).fit(x, y).booster_,
    "command": run_command,
}


@pytest.fixture(params=INTERFACES)
def run(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    problem = smooth(200)
    interface = INTERFACES[request.param]
    return lambda **params: interface({"n_estimators": 2} | params, problem.x, problem.y)


def test_the_name_that_loses_gets_one_warning(run, capsys):
    booster = run(min_child_samples=5, min_data_in_leaf=30, eta=0.5, shrinkage_rate="0.5")
    assert fields(booster, "leaf_count")[0].min() >= 30
    assert capsys.readouterr().err == (
        "[gpu_gbm] Warning: min_child_samples=5 is ignored, because min_data_in_leaf=30 is set "
        "too.\n"
    )
    run(verbose=1, verbosity=-1, silent=-1, early_stopping_round="None")
    assert capsys.readouterr() == ("", "")


def test_a_bagging_freq_of_zero_turns_bagging_off(run):
    def rows(**params):
        booster = run(subsample=0.3, min_child_samples=5, **params)
        saved = lgb.Booster(model_str=booster.model_to_string())
        assert saved.params.get("bagging_freq") == params.get("subsample_freq")
        return [int(counts.sum()) for counts in fields(booster, "leaf_count")]

    assert rows(subsample_freq=0) in ([200, 200], [100, 100])
    assert rows() == rows(subsample_freq=1) != rows(subsample_freq=0)


@pytest.mark.parametrize("library", ["gpu_gbm", "lightgbm"])
def test_train_takes_an_estimators_parameters(library, capsys):
    problem, settings = smooth(), {"n_estimators": 3, "num_leaves": 5, "random_state": 1}
    estimator = pytest.importorskip(library).LGBMRegressor(**settings)
    booster = lgb.train(estimator.get_params(), problem.dataset())
    expected = lgb.LGBMRegressor(**settings).fit(problem.x, problem.y).predict(problem.x)
    assert np.array_equal(booster.predict(problem.x), expected)
    assert not capsys.readouterr().err
    lgb.train(estimator.get_params() | {"class_weight": "balanced"}, problem.dataset())
    assert "class_weight is ignored" in capsys.readouterr().err


def test_a_later_mapping_overrides_an_earlier_one():
    params = Params.parse({"max_bins": 15, "eta": 0.5}, None, {"max_bin": 63})
    assert (params.max_bin, params.learning_rate) == (63, 0.5)


def test_the_model_file_keeps_what_shapes_the_model_and_not_how_it_ran():
    params = Params.parse({"eta": 1 / 3, "metric": "l2,rmse", "seed": 5, "use_missing": False})
    running = {"device_type": "cpu", "num_threads": 3, "verbosity": -1, "histogram_pool_size": 9}
    saved = params.for_model_file()
    assert replace(params, **running).for_model_file() == saved
    assert Params.parse(from_model_file(saved)) == params


def test_the_reference_page_is_current():
    page = Path(__file__).parents[2] / "docs" / "parameters.md"
    assert page.read_text(encoding="utf-8") == reference.markdown()
