"""Training linear trees. The oracles are LightGBM, NumPy's least squares, and prediction."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csc_array, csr_array

import gpu_gbm as lgb
from gpu_gbm import cli
from gpu_gbm.boosting import linear_leaves
from gpu_gbm.data import raw_columns
from gpu_gbm.model import reader
from tests.support.problems import Problem, random_problem, smooth, trees
from tests.support.thread_workers import run_together

LINEAR = {"linear_tree": True, "num_leaves": 6, "verbose": -1}
CASES = {
    "regression": {},
    "ridge": {"linear_lambda": 30},
    "binary": {"objective": "binary"},
    "multiclass": {"objective": "multiclass", "num_class": 3},
    "quantile": {"objective": "quantile", "alpha": 0.6},
    "bagging": {"bagging_fraction": 0.6, "bagging_freq": 1},
    "goss": {"data_sample_strategy": "goss", "learning_rate": 0.6},
    "rf": {"boosting": "rf", "bagging_fraction": 0.6, "bagging_freq": 1},
}


def mixed(case="regression", rows=500, seed=0):
    """Column 1 has gaps, column 4 has categories, and the rows have weights."""
    rng = np.random.default_rng(seed)
    x = np.column_stack([rng.normal(size=(rows, 4)), rng.integers(0, 4, rows)]).astype(np.float32)
    y = x[:, 0] * (1 + x[:, 4] % 2) + abs(x[:, 1]) - x[:, 2] + x[:, 4] % 2 + rng.normal(size=rows)
    x[rng.random(rows) < 0.1, 1] = np.nan
    y = {"binary": y > 1, "multiclass": np.digitize(y, [0, 2])}.get(case, y)
    return Problem(x, y, LINEAR | CASES[case], rng.integers(1, 4, rows) / 2, [4])


def forest_of(booster):
    return reader.from_text(booster.model_to_string()).forest


def error_of(booster, x, y):
    return np.mean((booster.predict(x) - y) ** 2)


@pytest.mark.parametrize("case", ["regression", "ridge", "binary", "multiclass"])
def test_the_models_are_lightgbms(case):
    lightgbm = pytest.importorskip("lightgbm")
    problem = mixed(case, rows=2000)
    problem.x = np.round(problem.x * 8)  # so that both find the same bins
    ours, theirs = problem.train(rounds=4), problem.train_lightgbm(lightgbm, 4)
    assert_allclose(ours.predict(problem.x), theirs.predict(problem.x), atol=1e-5)


@pytest.mark.parametrize("case", CASES)
def test_both_devices_write_one_file_that_lightgbm_reads(cuda, case):
    problem = mixed(case)
    ours = problem.train()
    assert problem.file("cuda") == ours.model_to_string()
    features = set(forest_of(ours).linear.terms["feature"].tolist())
    assert features >= {0, 2}
    assert 4 not in features
    theirs = pytest.importorskip("lightgbm").Booster(model_str=ours.model_to_string())
    assert_allclose(theirs.predict(problem.x), ours.predict(problem.x), rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize("seed", range(900, 903))
def test_random_problems_give_one_file(cuda, seed):
    problem = random_problem(seed)
    problem.params |= {"linear_tree": True, "zero_as_missing": False, "boosting": "gbdt"}
    if problem.params.get("objective") == "regression_l1":
        problem.params["objective"] = "huber"
    assert problem.file("cuda") == problem.file("cpu")


def test_threads_do_not_change_the_file():
    problem = mixed("bagging", rows=50_000)
    assert problem.file(num_threads=1) == problem.file(num_threads=3)


@pytest.mark.parametrize("case", ["multiclass", "goss"])
def test_workers_with_some_rows_each_give_the_same_trees(backend, case):
    problem = mixed(case)
    problem.x[-1, 3] = np.inf  # which only one worker sees
    cuts = [0, 30, 320, 500]

    def work(team):
        first, end = cuts[team.rank : team.rank + 2]
        own = {name: getattr(problem, name)[first:end] for name in ("x", "y", "weight")}
        data = replace(problem, **own).dataset()._set_shard(team, [[first, end]])
        params = problem.params | {"device_type": backend.name, "tree_learner": "data"}
        return trees(lgb.train(params, data, 3).model_to_string())

    assert set(run_together(backend, 3, work)) == {trees(problem.file())}


@pytest.mark.parametrize("case", ["regression", "multiclass", "bagging", "rf"])
def test_scores_equal_predictions(device, case):
    problem, other = mixed(case), mixed(case, 100, seed=1)
    data = problem.dataset()
    booster = lgb.Booster(problem.params | {"device_type": device, "metric": "None"}, data)
    booster.add_valid(lgb.Dataset(other.x, other.y), "early")
    for _ in range(3):
        booster.update()
    booster.add_valid(lgb.Dataset(csr_array(other.x), other.y), "late")

    def check(assert_same):
        seen = []

        def note(outputs, _):
            seen.append(np.array(outputs))
            return "noted", 0.0, True

        booster.eval_train(note)
        booster.eval_valid(note)
        for outputs, x in zip(seen, (problem.x, other.x, other.x), strict=True):
            assert_same(outputs, booster.predict(x))

    check(assert_array_equal)
    booster.rollback_one_iter()
    check(lambda one, other: assert_allclose(one, other, atol=1e-12))


@pytest.mark.parametrize("penalty", [0, 50])
def test_a_leaf_is_the_weighted_ridge_fit_of_its_complete_rows(penalty):
    problem = mixed()
    booster = problem.train(rounds=2, linear_lambda=penalty, learning_rate=0.5)
    residuals = problem.y - booster.predict(problem.x, num_iteration=1)
    leaves = booster.predict(problem.x, pred_leaf=True)[:, 1]
    linear = forest_of(booster).between(1, 2).linear
    assert len(linear.terms) > len(linear.models)
    for leaf, terms in enumerate(np.split(linear.terms, linear.term_starts[1:-1])):
        design = np.column_stack([np.ones(len(leaves)), problem.x[:, terms["feature"]]])
        own = (leaves == leaf) & ~np.isnan(design).any(axis=1)
        weighted = design[own].T * problem.weight[own]
        ridge = np.diag([0] + [penalty] * len(terms))
        expected = np.linalg.solve(weighted @ design[own] + ridge, weighted @ residuals[own])
        found = [linear.models["constant"][leaf], *terms["coefficient"]]
        assert_allclose(found, 0.5 * expected, atol=1e-6)


def test_scales_and_offsets_do_not_matter():
    problem = smooth(**LINEAR)
    problem.x = np.round(problem.x * 16) + 100
    moved = replace(problem, x=problem.x * [1e9, 1e-20, 1e100, 1] + [1.7e18, 0, 0, 1.7e9])
    expected = problem.train(rounds=8).predict(problem.x)
    assert_allclose(moved.train(rounds=8).predict(moved.x), expected, atol=1e-6)


def test_columns_that_repeat_each_other_get_no_huge_coefficients():
    rng = np.random.default_rng(0)
    base = rng.normal(size=800)
    x = np.column_stack([base, -3 * base, base.astype(np.float32), base + 1e-7 * rng.random(800)])
    problem = Problem(x, np.sin(3 * base) + rng.normal(size=800), LINEAR)
    forest = forest_of(problem.train(rounds=20, feature_fraction_bynode=0.3))
    assert forest.linear.models["terms"].max() == 1
    assert abs(forest.linear.terms["coefficient"]).max() < 100


def test_leaves_with_too_few_rows_stay_constant():
    forest = forest_of(smooth(100, **LINEAR).train(rounds=5, min_data_in_leaf=1, num_leaves=30))
    terms = forest.linear.models["terms"]
    assert terms.any()
    assert np.all((terms == 0) | (forest.leaves["count"] >= 2 * (terms + 1)))
    assert_array_equal(
        forest.linear.models["constant"][terms == 0], forest.leaves["value"][terms == 0]
    )


def test_steps_under_a_logit_link_stay_bounded():
    x = np.random.default_rng(0).standard_cauchy((2000, 3))
    y = (x[:, 0] > 20) | (np.arange(2000) % 300 == 0)
    booster = Problem(x, y, LINEAR).train(rounds=12, objective="binary", learning_rate=1)
    assert len(forest_of(booster).linear.terms)
    steps = [booster.predict(x, number, 1, raw_score=True) for number in range(1, 12)]
    assert np.abs(steps).max() <= 2 + 1e-9


def test_a_column_with_an_infinite_value_only_splits(device):
    problem = mixed()
    problem.x[:2, 0] = np.inf, -np.inf
    booster = problem.train(device)
    assert booster.feature_importance()[0]
    assert 0 not in forest_of(booster).linear.terms["feature"]
    assert np.isfinite(booster.predict(problem.x)).all()
    with pytest.raises(lgb.InputError, match="infinite values in 'Column_0'"):
        mixed().train().refit(problem.x, problem.y)


def test_a_long_path_keeps_as_many_terms_as_have_room(cuda, monkeypatch):
    monkeypatch.setattr(linear_leaves, "MAX_TERMS", 2)
    problem = smooth(**LINEAR | {"num_leaves": 12})
    assert forest_of(problem.train()).linear.models["terms"].max() == 2
    assert problem.file("cuda") == problem.file()


@pytest.mark.parametrize(("least_rows", "categorical"), [(400, []), (20, [0])])
def test_without_splits_or_numbers_it_predicts_as_ordinary_trees(device, least_rows, categorical):
    problem = mixed()
    params = LINEAR | {"min_data_in_leaf": least_rows}
    problem = Problem(problem.x[:, 4:], problem.y, params, categorical=categorical)
    ordinary = problem.train(linear_tree=False)
    assert_array_equal(problem.train(device).predict(problem.x), ordinary.predict(problem.x))


def test_rows_of_weight_zero_are_absent():
    problem = mixed()
    present = replace(problem, x=problem.x[:200], y=problem.y[:200], weight=problem.weight[:200])
    problem.weight[200:] = 0
    assert trees(problem.file()) == trees(present.file())


@pytest.mark.parametrize(
    "form",
    [
        np.float64,
        np.asfortranarray,
        csr_array,
        csc_array,
        pd.DataFrame,
        lambda x: pd.DataFrame(x).astype({0: np.float64}),
        lambda x: [x[:130], np.float64(x[130:])],
    ],
)
def test_every_form_of_input_gives_the_same_trees(device, form, monkeypatch):
    problem = mixed()
    problem.x[abs(problem.x) < 0.3] = 0
    expected = forest_of(problem.train()).linear
    monkeypatch.setattr(raw_columns, "CHUNK_VALUES", 600)
    found = forest_of(replace(problem, x=form(problem.x)).train(device)).linear
    assert_array_equal(found.terms, expected.terms)
    assert_array_equal(found.models, expected.models)


def test_a_frames_columns_are_found_by_name():
    problem = mixed()
    frame = pd.DataFrame(problem.x, columns=list("abcde"))
    frame["e"] = np.array(list("wxyz"))[frame["e"].astype(int)]
    frame["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(500), "D")
    y = problem.y + np.arange(500) / 30
    data = lgb.Dataset(frame, y)
    booster = lgb.train(LINEAR, data, 5, [lgb.Dataset(frame.iloc[:, ::-1], y)])
    assert 5 in forest_of(booster).linear.terms["feature"]
    assert booster.best_score["valid_0"]["l2"] == pytest.approx(error_of(booster, frame, y))
    refitted = booster.refit(frame.iloc[:, ::-1], y, decay_rate=0)
    assert_allclose(refitted.predict(frame), booster.predict(frame), atol=1e-5)


def test_datasets_that_are_freed_saved_or_cut(tmp_path):
    problem = smooth()
    expected = trees(problem.file(**LINEAR))
    data = lgb.Dataset(problem.x, problem.y, params=LINEAR, free_raw_data=True).construct()
    assert trees(lgb.train({}, data, 3).model_to_string()) == expected
    data.save_binary(tmp_path / "data")
    assert trees(lgb.train(LINEAR, lgb.Dataset(tmp_path / "data"), 3).model_to_string()) == expected

    data = lgb.Dataset(problem.x, problem.y, free_raw_data=True)
    folds = [(np.arange(400), np.arange(400, 600))]
    result = lgb.cv(LINEAR | {"early_stopping_round": 3}, data, 200, folds, return_cvbooster=True)
    (booster,) = result["cvbooster"].boosters
    assert len(result["valid l2-mean"]) < 200
    error = error_of(booster, problem.x[400:], problem.y[400:])
    assert result["valid l2-mean"][-1] == pytest.approx(error)

    freed = lgb.Dataset(problem.x, problem.y, free_raw_data=True).construct()
    with pytest.raises(lgb.InputError, match="linear_tree needs the raw data"):
        lgb.train(LINEAR, freed)


@pytest.mark.parametrize("case", ["multiclass", "bagging", "rf"])
def test_a_resumed_fit_is_the_unbroken_one(device, case):
    problem = mixed(case)
    start = lgb.Booster(model_str=problem.file(rounds=2))
    resumed = lgb.train(problem.params | {"device": device}, problem.dataset(), 2, init_model=start)
    assert trees(resumed.model_to_string()) == trees(problem.file(rounds=4))


def test_ordinary_linear_and_dart_fits_continue_each_other():
    problem = mixed()
    dart = {"linear_tree": False, "boosting": "dart", "skip_drop": 0, "drop_rate": 0.9}
    booster = None
    for change in {"linear_tree": False}, {}, dart, dart:
        data, valid = problem.dataset(), lgb.Dataset(problem.x, problem.y)
        booster = lgb.train(problem.params | change, data, 2, [valid], init_model=booster)
        error = error_of(booster, problem.x, problem.y)
        assert booster.best_score["valid_0"]["l2"] == pytest.approx(error)
    assert np.flatnonzero(forest_of(booster).linear.in_tree).tolist() == [2, 3]


@pytest.mark.parametrize("case", ["regression", "ridge", "multiclass"])
def test_refitting_to_the_training_rows_changes_nothing(device, case):
    problem = mixed(case)
    booster = problem.train(device)
    refitted = booster.refit(problem.x, problem.y, decay_rate=0, weight=problem.weight)
    assert_allclose(refitted.predict(problem.x), booster.predict(problem.x), atol=1e-5)


def test_refitting_moves_the_coefficients_by_the_decay_rate():
    problem = mixed()
    booster = problem.train(rounds=2)
    old = forest_of(booster).linear.terms["coefficient"]
    refitted = booster.refit(problem.x, 3 * problem.y, decay_rate=0, weight=problem.weight)
    assert_allclose(forest_of(refitted).linear.terms["coefficient"], 3 * old, atol=1e-6)
    assert_array_equal(forest_of(booster).linear.terms["coefficient"], old)
    few = booster.refit(problem.x[:2], problem.y[:2], decay_rate=0.75)
    assert_array_equal(forest_of(few).linear.terms["coefficient"], 0.75 * old)


def test_a_queued_iteration_does_not_wait_for_the_gpu(emulator, cuda):
    problem = mixed("bagging")

    def waits(rounds):
        with emulator.counting() as counted:
            problem.train("cuda", rounds)
        return counted.host_waits

    assert waits(9) - waits(3) < 3


def test_the_estimators_and_the_command(tmp_path):
    problem = smooth(**LINEAR)
    expected = problem.train().predict(problem.x)
    estimator = lgb.LGBMRegressor(n_estimators=3, **LINEAR).fit(problem.x, problem.y)
    assert_array_equal(estimator.predict(problem.x), expected)
    table, model = tmp_path / "table.csv", tmp_path / "model.txt"
    np.savetxt(table, np.column_stack([problem.y, problem.x]), delimiter=",")
    words = "task=train", f"data={table}", f"output_model={model}", "num_trees=3"
    assert cli.main([*words, *(f"{name}={value}" for name, value in LINEAR.items())]) == 0
    assert_array_equal(lgb.Booster(model_file=model).predict(problem.x), expected)


@pytest.mark.parametrize(
    "setting", [{"objective": "regression_l1"}, {"zero_as_missing": True}, {"boosting": "dart"}]
)
def test_refusals_name_the_setting(setting):
    with pytest.raises(lgb.InputError, match=next(iter(setting))):
        smooth(**LINEAR | setting).train()


def test_it_cannot_be_switched_during_a_fit():
    booster = lgb.Booster(LINEAR, smooth().dataset())
    with pytest.raises(lgb.InputError, match="linear_tree cannot change"):
        booster.reset_parameter({"linear_tree": False})


def test_monotone_constraints_bring_a_warning(capsys):
    smooth(**LINEAR).train(verbose=0, monotone_constraints=[1, 0, 0, 0])
    assert "monotone_constraints" in "".join(capsys.readouterr())
