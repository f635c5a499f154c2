"""Survival models in use: curves, the baseline hazard, files, the estimator, the command."""

import copy
import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import gpu_gbm as lgb
from gpu_gbm import InputError, cli
from gpu_gbm.boosting import baseline
from tests.support import survival
from tests.support.problems import trees
from tests.support.survival import AFTS, COX, NOISES, censored, name_of

TIMES = np.array([2, 0, 0.125, 0.3, 1, 1e3, np.inf])
both = pytest.mark.parametrize("params", [COX, AFTS[0]], ids=name_of)


def reloaded(model, *arguments):
    return lgb.Booster(model_str=model.model_to_string(*arguments))


def assert_breslow(model, problem, offsets=0, **cut):
    """The model's curves rest on the baseline hazard of its own scores on those rows."""
    scores = model.predict(problem.x, raw_score=True, **cut)
    hazards = survival.expected_events(problem, scores + offsets, scores[:20, None], TIMES)
    found = model.predict_survival(problem.x[:20], TIMES, **cut)
    np.testing.assert_allclose(found, np.exp(-hazards), rtol=1e-9)


@pytest.mark.parametrize("params", AFTS, ids=name_of)
def test_aft_curves_are_those_of_the_noise(params):
    problem = censored(params)
    model = reloaded(problem.train())
    scores, noise = model.predict(problem.x, raw_score=True), NOISES[name_of(params)]
    with np.errstate(divide="ignore"):
        expected = noise.sf(np.log(TIMES), scores[:, None], 0.7)
    np.testing.assert_allclose(model.predict_survival(problem.x, TIMES), expected, 1e-11, 1e-300)
    medians = np.exp(noise.median(scores, 0.7))
    np.testing.assert_allclose(model.predict_median_time(problem.x), medians, rtol=1e-12)
    np.testing.assert_allclose(model.predict(problem.x), np.exp(scores), rtol=1e-12)
    np.testing.assert_array_equal(model.predict_risk(problem.x), -scores)


def test_the_cox_median_is_where_the_curve_reaches_a_half():
    problem = censored(COX)
    problem.upper[problem.y > 2] = np.inf
    model, times = problem.train(rounds=20), np.unique(problem.y)
    is_past = model.predict_survival(problem.x, times) <= 0.5
    expected = np.where(is_past.any(axis=1), times[is_past.argmax(axis=1)], np.inf)
    assert 0 < np.isinf(expected).sum() < 300
    np.testing.assert_array_equal(model.predict_median_time(problem.x), expected)


@both
def test_rows_on_a_gpu_give_curves_there(cupy, params):
    problem = censored(params)
    model, rows = problem.train(), cupy.asarray(problem.x)
    curves = partial(model.predict_survival, times=TIMES)
    for call in model.predict_risk, model.predict_median_time, curves:
        np.testing.assert_array_equal(call(rows).get(), call(problem.x))


@pytest.mark.parametrize(
    "setting",
    [
        {},
        {"boosting": "dart", "skip_drop": 0, "drop_rate": 0.5},
        {"boosting": "rf", "bagging_fraction": 0.5},
        {"data_sample_strategy": "goss", "learning_rate": 0.9},
    ],
    ids=["gbdt", "dart", "rf", "goss"],
)
def test_the_baseline_hazard_is_breslows_and_is_saved(setting):
    problem = censored(COX | setting, weighted=True)
    model = problem.train(rounds=5)
    for own in model, reloaded(model), copy.deepcopy(model):
        assert_breslow(own, problem)


def test_the_baseline_hazard_counts_offsets():
    problem, offsets = censored(COX), np.linspace(-1, 1, 300)
    model = lgb.train(problem.params, problem.dataset(init_score=offsets), 3)
    assert_breslow(model, problem, offsets)


@pytest.mark.parametrize("keep", [False, True])
def test_early_stopping_leaves_the_baseline_of_the_best_iteration(device, keep):
    problem = censored(COX | {"learning_rate": 0.9, "early_stopping_round": 2, "device": device})
    data, valid = problem.dataset(free_raw_data=True), censored(COX, seed=1).dataset()
    model = lgb.train(problem.params, data, 50, valid, keep_training_booster=keep)
    assert 0 < model.best_iteration < 40
    for own in pickle.loads(pickle.dumps(model)), reloaded(model), reloaded(model, -1):
        assert_breslow(own, problem)
    assert_breslow(model.free_dataset(), problem)


def test_a_fit_in_progress_estimates_the_baseline_anew():
    problem = censored(COX)
    model = lgb.train(problem.params, problem.dataset(), 4, keep_training_booster=True)
    assert_breslow(model, problem, num_iteration=2)
    for change in model.update, model.rollback_one_iter, lambda: model.set_leaf_output(1, 0, 2.0):
        assert_breslow(model, problem)
        change()
    assert_breslow(model, problem)


@pytest.mark.parametrize(
    "change",
    [
        lambda model: model.rollback_one_iter(),
        lambda model: model.set_leaf_output(1, 0, 2.0),
        lambda model: reloaded(model, 2),
        lambda model: reloaded(model, -1, 1),
    ],
)
def test_changed_trees_lose_the_baseline_until_a_refit(change):
    problem = censored(COX)
    model = change(problem.train(rounds=4))
    assert "baseline_hazard" not in model.model_to_string()
    with pytest.raises(InputError, match=r"no baseline hazard.*refit"):
        model.predict_median_time(problem.x)
    again = model.refit(problem.x, problem.y, decay_rate=1, label_upper_bound=problem.upper)
    np.testing.assert_array_equal(again.predict(problem.x), model.predict(problem.x))
    assert_breslow(again, problem)


def test_other_rows_bring_their_own_baseline():
    first, other = censored(COX).train(), censored(COX, seed=1)
    assert_breslow(lgb.train(other.params, other.dataset(), 2, init_model=first), other)
    assert_breslow(first.refit(other.x, other.y, 0.5, label_upper_bound=other.upper), other)
    stopping = other.params | {"learning_rate": 0.9, "early_stopping_round": 2}
    arguments = {"valid_sets": censored(COX, seed=2).dataset(), "init_model": first}
    assert_breslow(lgb.train(stopping, other.dataset(), **arguments), other)
    freed = lgb.train(stopping, other.dataset(free_raw_data=True), **arguments)
    with pytest.raises(InputError, match="no baseline hazard"):
        freed.predict_survival(other.x, TIMES)


def test_many_event_times_are_thinned(monkeypatch):
    problem = censored(COX, 2000)
    problem.y += np.arange(2000) * 1e-6
    problem.upper += np.arange(2000) * 1e-6
    times = np.append(np.quantile(problem.y, [0.1, 0.5, 0.9]), np.inf)
    exact = problem.train().predict_survival(problem.x, times)
    monkeypatch.setattr(baseline, "MOST_TIMES", 200)
    thinned = problem.train().predict_survival(problem.x, times)
    assert 0 < np.abs(thinned - exact).max() < 0.01
    np.testing.assert_array_equal(thinned[:, -1], exact[:, -1])


@pytest.mark.parametrize("damage", ['"times":[9e9,', '"times":[NaN,', '"times":["x",', '"tim":['])
def test_a_damaged_baseline_is_refused(damage):
    text = censored(COX).file().replace('"times":[0.125,', damage)
    with pytest.raises(InputError, match="Cannot read the model"):
        lgb.Booster(model_str=text)


@both
def test_a_resumed_fit_gives_the_file_of_one_long_run(params, tmp_path):
    problem = censored(params | {"snapshot_freq": 2, "output_model": str(tmp_path / "model")})
    whole = problem.file(rounds=3)
    checkpoint = lgb.Booster(model_file=tmp_path / "model.snapshot_iter_2")
    assert checkpoint.predict_survival(problem.x, [1]).shape == (300, 1)
    resumed = lgb.train(problem.params, problem.dataset(), 1, init_model=checkpoint)
    assert resumed.model_to_string() == whole


@both
def test_cross_validation_measures_each_fold(params):
    problem = censored(params)
    found = lgb.cv(
        problem.params, problem.dataset(), 4, nfold=3, metrics="concordance", return_cvbooster=True
    )
    models, scores = found["cvbooster"], []
    for model, (kept, held) in zip(models.boosters, models.folds, strict=True):
        scores.append(survival.concordance(problem.take(held), model.predict_risk(problem.x[held])))
        if params is COX:
            assert_breslow(model, problem.take(kept))
    assert found["valid concordance-mean"][-1] == pytest.approx(np.mean(scores))


@both
def test_shap_values_add_up_to_the_raw_score(params):
    problem = censored(params)
    model = problem.train()
    total = model.predict(problem.x, pred_contrib=True).sum(axis=1)
    np.testing.assert_allclose(total, model.predict(problem.x, raw_score=True), atol=1e-12)


@both
def test_lightgbm_refuses_the_model(params):
    lightgbm, model = pytest.importorskip("lightgbm"), censored(params).train()
    with pytest.raises(lightgbm.basic.LightGBMError, match="doesn't specify max_feature_idx"):
        lightgbm.Booster(model_str=model.model_to_string())
    with pytest.raises(InputError, match=f"the objective {params['objective']}"):
        model.to_lightgbm()


def test_bounds_survive_every_way_of_making_a_dataset(tmp_path):
    problem = censored(AFTS[0])
    problem.dataset().save_binary(tmp_path / "rows.bin")
    by_field = lgb.Dataset(problem.x)
    for name, values in problem.bounds.items():
        np.testing.assert_array_equal(by_field.set_field(name, values).get_field(name), values)
    parts = [problem.take(rows) for rows in (slice(100), slice(100, None))]
    batches = lgb.Batches(
        [{"data": p.x, "label": p.y, "label_upper_bound": p.upper} for p in parts]
    )
    saved = lgb.Dataset(tmp_path / "rows.bin"), pickle.loads(pickle.dumps(problem.dataset()))
    for data in *saved, by_field, lgb.Dataset(batches), by_field.subset(range(300)):
        assert trees(lgb.train(problem.params, data, 3).model_to_string()) == trees(problem.file())


@both
def test_a_label_alone_is_the_time_of_an_event(params):
    problem = censored(params, intervals=False)
    problem.upper = problem.y
    plain = lgb.train(problem.params, lgb.Dataset(problem.x, problem.y), 3)
    assert plain.model_to_string() == problem.file()


@pytest.mark.parametrize(
    ("params", "lower", "upper", "message"),
    [
        (COX, -1, -1, "time of row 217 is -1"),
        (COX, np.nan, 1, "of row 217 is nan"),
        (AFTS[0], 2, 1, "label_upper_bound of row 217 is 1.0; it must be at least"),
        (AFTS[0], 2, np.nan, "label_upper_bound of row 217 is nan"),
    ],
)
def test_the_first_bad_bound_is_named_even_in_a_fold(params, lower, upper, message):
    problem = censored(params)
    problem.y[[217, 250]], problem.upper[[217, 250]] = lower, upper
    for call in lgb.train, lambda *given: lgb.cv(*given, stratified=False):
        with pytest.raises(InputError, match=message):
            call(problem.params, problem.dataset())


@pytest.mark.parametrize(
    ("params", "rows", "lower", "upper", "message"),
    [
        (COX, [17, 50], 1, 2, "aft takes intervals.*row 17"),
        (AFTS[0], [17, 50], 0, 0, "after time 0.*row 17"),
        (COX, slice(None), 1, np.inf, "every row is right-censored"),
        (AFTS[0], slice(None), 1, np.inf, "every row is right-censored"),
        (AFTS[0], slice(None), 0, 1, "every row is left-censored"),
        ({"objective": "poisson"}, [], 0, 0, "poisson cannot learn from a label_upper_bound"),
        (COX | {"metric": "l2"}, [], 0, 0, "l2 does not suit objective cox"),
        (AFTS[0] | {"metric": "cox"}, [], 0, 0, "cox_nloglik does not suit objective aft"),
    ],
)
def test_what_an_objective_cannot_learn_from_is_refused(params, rows, lower, upper, message):
    problem = censored(params)
    problem.y[rows], problem.upper[rows] = lower, upper
    with pytest.raises(InputError, match=message):
        problem.train()


def test_other_mistakes_are_named():
    problem = censored(COX)
    x, y, model = problem.x, problem.y, problem.train()
    for call, message in [
        (lambda: lgb.Dataset(x, y, **problem.bounds), "only one of them"),
        (lambda: lgb.Dataset(x, label_lower_bound=y), "needs a label_upper_bound"),
        (lambda: lgb.train(COX, lgb.Dataset(x, y, label_upper_bound=y[1:])), "299 values"),
        (lambda: lgb.train(COX, lgb.Dataset(x, y - 0.2)), "0 or more, but row"),
        (lambda: model.predict_survival(x, [1, -1]), "time of place 1"),
        (lambda: model.predict_survival(x, [1], 2), "no baseline hazard"),
        (lambda: lgb.train({}, lgb.Dataset(x, y), 1).predict_risk(x), "not regression"),
        (lambda: lgb.GBMSurvival().fit(x, y), r"tuple \(time, event\)"),
        (lambda: lgb.GBMSurvival().fit(x, (problem.event * 1, y)), "event of row"),
        (lambda: lgb.GBMSurvival(objective="l2").fit(x, (y, problem.event)), "cox or aft"),
    ]:
        with pytest.raises(InputError, match=message):
            call()


def structured(problem):
    return np.rec.fromarrays([problem.event, problem.y], names="died,days")


@both
def test_the_estimator_takes_each_form_of_labels(params):
    problem = censored(params, intervals=False)
    x, time, event, booster = problem.x, problem.y, problem.event, problem.train()
    frames = pd.DataFrame({"t": time, "e": event * 1}), pd.DataFrame(problem.bounds)
    for y in structured(problem), (time, event), np.column_stack([time, event]), *frames:
        model = lgb.GBMSurvival(n_estimators=3, **problem.params).fit(x, y)
        np.testing.assert_array_equal(model.predict(x), booster.predict_risk(x))
    model.fit(x, y, eval_X=x, eval_y=(time, event), eval_metric="concordance")
    assert model.best_score_["valid_0"]["concordance"] == model.score(x, y)
    model = pickle.loads(pickle.dumps(model))
    np.testing.assert_array_equal(model.predict_median_time(x), booster.predict_median_time(x))
    np.testing.assert_array_equal(
        model.predict_survival(x, TIMES), booster.predict_survival(x, TIMES)
    )
    problem.weight = np.arange(300.0)
    expected = survival.concordance(problem, model.predict(x))
    assert model.score(x, (time, event), problem.weight) == pytest.approx(expected)


def test_the_estimator_works_in_a_search_and_stops_early():
    problem = censored(COX)
    model = lgb.GBMSurvival(validation_fraction=0.2, n_estimators=500, n_jobs=1, verbose=-1)
    grid = {"gbmsurvival__objective": ["survival:cox", "survival:aft"]}
    search = GridSearchCV(make_pipeline(StandardScaler(), model), grid, cv=2, error_score="raise")
    search.fit(problem.x, structured(problem))
    assert min(search.cv_results_["mean_test_score"]) > 0.7
    assert 0 < search.best_estimator_[-1].best_iteration_ < 400


@pytest.mark.parametrize(
    ("params", "option"), [(COX, "--event"), (AFTS[0], "--upper-bound")], ids=["cox", "aft"]
)
def test_the_command_trains_scores_and_writes_curves(params, option, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    problem = censored(params)
    frame = pd.DataFrame(problem.x, columns=list("abc")).assign(days=problem.y)
    frame["end"] = problem.event if params is COX else problem.upper
    if params is not COX:
        frame.loc[np.flatnonzero(np.isinf(problem.upper))[::2], "end"] = None
    frame.to_csv("rows.csv", index=False)
    frame[["c", "a", "b"]].to_csv("new.csv", index=False)

    assert cli.main(f"train rows.csv -t days {option} end -o model.txt num_threads=1".split()) == 0
    assert f"Task: {params['objective']}" in capsys.readouterr().out
    model = lgb.Booster(model_file="model.txt")
    assert model.feature_name() == ["a", "b", "c"]
    assert cli.main(["evaluate", "model.txt", "rows.csv"]) == 0
    expected = survival.concordance(problem, model.predict_risk(problem.x))
    assert f"concordance {expected:.5g}" in " ".join(capsys.readouterr().out.split())
    assert cli.main(["predict", "model.txt", "new.csv", "--times", "0.5,2", "-o", "out.csv"]) == 0
    written = pd.read_csv("out.csv")
    assert list(written) == ["median_time", "survival_0.5", "survival_2"]
    curves = model.predict_median_time(problem.x), model.predict_survival(problem.x, [0.5, 2])
    np.testing.assert_allclose(written, np.column_stack(curves), rtol=1e-5)


def test_a_file_names_the_row_of_a_bad_event(tmp_path):
    (path := tmp_path / "rows.csv").write_text("days,x,died\n3,1,1\n4,2,0\n5,3,2\n")
    with pytest.raises(InputError, match="has 2 in row 3"):
        lgb.train(COX | {"event_column": "name:died"}, lgb.Dataset(path))
