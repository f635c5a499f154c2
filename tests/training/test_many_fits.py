"""Fits that run together give the models that they would give alone."""

import threading

import numpy as np
import pytest

import gpu_gbm as lgb
from gpu_gbm import InputError

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(600, 5))
Y = X[:, 0] * X[:, 1] + X[:, 2] + RANDOM.normal(size=600)
CHOICES = {
    "num_leaves": [2, 5, 9],
    "learning_rate": [0.3, 0.9],
    "objective": ["l2", "l1", "huber"],
    "bagging_fraction": [1, 0.6],
    "feature_fraction_bynode": [1, 1, 0.5],
    "max_bin": [15, 255],
    "lambda_l2": [0, 30],
    "boosting": ["gbdt", "gbdt", "gbdt", "dart"],
    "early_stopping_round": [0, 1, 2],
}


def drawn_sets(count, seed, **shared):
    random = np.random.default_rng(seed)
    drawn = [
        {name: random.choice(own).item() for name, own in CHOICES.items()} for _ in range(count)
    ]
    return [params | {"verbose": -1, "metric": "l2"} | shared for params in drawn]


def sets():
    return lgb.Dataset(X[:450], Y[:450]), lgb.Dataset(X[450:], Y[450:])


@pytest.mark.parametrize("seed", range(2))
def test_each_model_is_the_one_that_train_gives(device, seed):
    param_sets = drawn_sets(6, seed, device=device, num_threads=3)
    training, valid = sets()
    results = lgb.train_many(param_sets, training, 6, valid)
    assert len({result.best_iteration for result in results}) > 1
    for params, result in zip(param_sets, results, strict=True):
        training, valid = sets()
        alone = lgb.train(params | {"device": "cpu", "num_threads": 1}, training, 6, valid)
        assert result.params is params
        assert result.model.model_to_string() == alone.model_to_string()
        assert result.best_iteration == alone.current_iteration()
        assert result.score == alone.best_score["valid_0"]["l2"]
        assert len(result.history["valid_0"]["l2"]) == result.best_iteration


def test_each_fold_is_the_model_of_its_rows(device):
    param_sets = drawn_sets(3, 5, device=device, num_threads=4)
    whole = lgb.Dataset(X, Y)
    for params, result in zip(
        param_sets, lgb.train_many(param_sets, whole, 5, folds=3), strict=True
    ):
        curves = lgb.cv(params, whole, 5, nfold=3)
        assert result.history["valid"]["l2-mean"] == curves["valid l2-mean"]
        assert result.score == curves["valid l2-mean"][-1]
        for booster, (rows, _) in zip(result.model.boosters, result.model.folds, strict=True):
            alone = params | {"device": "cpu", "num_threads": 1, "early_stopping_round": 0}
            expected = lgb.train(alone, whole.subset(rows), result.best_iteration)
            assert booster.dump_model()["tree_info"] == expected.dump_model()["tree_info"]


@pytest.mark.parametrize("keep", [False, True])
@pytest.mark.parametrize("schedule", [False, True])
def test_cv_does_not_depend_on_the_threads(keep, schedule):
    def run(threads):
        params = {"num_threads": threads, "verbose": -1, "eta": 0.6, "early_stopping_round": 3}
        calls = [lgb.reset_parameter(eta=lambda done: 0.8 / (1 + done / 9))] * schedule
        found = lgb.cv(params, lgb.Dataset(X, Y), 80, callbacks=calls, return_cvbooster=keep)
        return found, keep and found.pop("cvbooster").model_to_string(-1)

    alone = run(1)
    assert len(alone[0]["valid l2-mean"]) < 70
    assert run(2) == alone == run(8)


def test_a_users_functions_run_in_the_callers_thread():
    callers = set()

    def objective(scores, data):
        callers.add(threading.current_thread())
        return scores - data.get_label(), np.ones(len(scores))

    def metric(scores, data):
        callers.add(threading.current_thread())
        return "bias", float(np.mean(scores - data.get_label())), False

    params = {"num_threads": 4, "verbose": -1}
    whole = lgb.Dataset(X, Y)
    lgb.cv(params | {"objective": objective}, whole, 3, feval=metric)
    lgb.cv(params, whole, 3, feval=metric)
    lgb.train_many([params, params | {"objective": objective}], whole, 3, folds=2)
    lgb.train_many([params] * 2, whole, 3, whole, feval=metric)
    assert callers == {threading.current_thread()}


def test_an_error_names_its_set_and_ends_the_other_fits(device):
    params = {"device": device, "verbose": -1, "num_threads": 2, "num_leaves": 2}
    endless = params | {"num_iterations": 10**8}
    with pytest.raises(InputError, match=r"num_leafs(.|\n)*param_sets\[1\]"):
        lgb.train_many([endless, {"num_leafs": 3}], lgb.Dataset(X, Y))
    with pytest.raises(InputError, match=r"poisson(.|\n)*param_sets\[1\]"):
        lgb.train_many([endless, params | {"objective": "poisson"}], lgb.Dataset(X, Y))
    assert not [thread for thread in threading.enumerate() if "_serve" in thread.name]


def test_arguments_that_cannot_be_meant():
    whole = lgb.Dataset(X, Y)
    assert lgb.train_many([], whole) == []
    assert lgb.train_many([{"verbose": -1}], whole, 2)[0].score is None
    with pytest.raises(TypeError, match="list of dicts"):
        lgb.train_many({"num_leaves": 3}, whole)
    with pytest.raises(InputError, match="either"):
        lgb.train_many([{}], whole, valid_sets=whole, folds=3)


def test_the_group_shrinks_to_fit_memory(emulator):
    param_sets = [
        {"device": "cuda", "verbose": -1, "num_leaves": 3, "eta": n / 9} for n in (1, 2, 3, 4)
    ]
    whole = lgb.Dataset(X, Y, params=param_sets[0]).construct()

    def run(sets):
        with emulator.counting() as counted:
            results = lgb.train_many(sets, whole, 2)
        return [result.model.model_to_string() for result in results], counted

    models, together = run(param_sets)
    one_fit = run(param_sets[:1])[1].peak_bytes
    assert together.peak_bytes > 3 * one_fit
    emulator.cap_memory(one_fit)
    assert run(param_sets)[0] == models
    emulator.cap_memory(1000)
    with pytest.raises(lgb.OutOfMemoryError):
        run(param_sets)
