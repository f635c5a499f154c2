"""Several quantiles in one model, and their calibration."""

import json
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import mean_pinball_loss

import gpu_gbm as lgb
from gpu_gbm import InputError
from gpu_gbm.model.calibration import Calibration, conformal_shifts, least_rows

ALPHAS = [0.05, 0.5, 0.95]
PARAMS = {"objective": "quantile", "alpha": ALPHAS, "num_leaves": 7, "verbosity": -1}


def skewed(rows, seed):
    rng = np.random.default_rng(seed)
    X = rng.random((rows, 3))
    return X, 3 * X[:, 0] + (0.1 + X[:, 1]) * rng.exponential(size=rows)


X, Y = skewed(600, 0)
HELD = skewed(400, 1)


def fit(rounds=5, weight=None, **params):
    return lgb.train(PARAMS | params, lgb.Dataset(X, Y, weight=weight), rounds)


@pytest.mark.parametrize(
    "options",
    [{}, {"weight": np.arange(600) % 4}, {"reg_sqrt": True}, {"bagging_fraction": 0.6}],
    ids=["plain", "weight", "sqrt", "bagging"],
)
def test_each_raw_output_is_the_model_of_its_alpha(options):
    raw = fit(**options).predict(X, raw_score=True)
    for k, alpha in enumerate(ALPHAS):
        assert_array_equal(raw[:, k], fit(alpha=alpha, **options).predict(X, raw_score=True))


def test_more_quantiles_than_a_tree_group_holds():
    raw = fit(2, alpha=np.arange(1, 40) / 40).predict(X, raw_score=True)
    assert_array_equal(raw[:, -1], fit(2, alpha=39 / 40).predict(X))


def test_the_devices_agree(cuda, cupy):
    models = [fit(3, device_type=device).calibrate(*HELD) for device in ("cpu", "cuda")]
    assert models[0].model_to_string() == models[1].model_to_string()
    assert_array_equal(models[0].predict(X), models[1].predict(cupy.asarray(X)).get())


def test_predictions_never_cross_though_raw_scores_do():
    model = fit(30, alpha=[0.4, 0.45, 0.5, 0.55, 0.6], learning_rate=0.5)
    far = np.random.default_rng(2).normal(0.5, 1, (2000, 3))
    raw = model.predict(far, raw_score=True)
    assert (np.diff(raw) < 0).any()
    assert_array_equal(model.predict(far), np.sort(raw))
    assert (np.diff(model.calibrate(*HELD).predict(far)) >= 0).all()
    assert_array_equal(model.predict(far, raw_score=True), raw)
    contributions = model.predict(far, pred_contrib=True).reshape(-1, 5, 4)
    assert_allclose(contributions.sum(axis=2), raw, atol=1e-9)


def test_the_metric_is_the_mean_pinball_loss_of_the_predictions():
    params = PARAMS | {"learning_rate": 0.5, "early_stopping_round": 3}
    model = lgb.train(params, lgb.Dataset(X, Y), 200, [lgb.Dataset(*HELD)])
    predicted = model.predict(HELD[0])
    losses = [mean_pinball_loss(HELD[1], predicted[:, k], alpha=a) for k, a in enumerate(ALPHAS)]
    assert model.best_iteration < 197
    assert model.best_score["valid_0"]["quantile"] == pytest.approx(np.mean(losses))


def test_cross_validation_predicts_each_quantile():
    result = lgb.cv(PARAMS, lgb.Dataset(X, Y), 3, nfold=2, return_cvbooster=True)
    assert (np.diff(result["valid quantile-mean"]) < 0).all()
    assert result["cvbooster"].predict_out_of_fold().shape == (600, 3)


def test_a_continued_fit_is_one_long_fit():
    earlier = lgb.Booster(model_str=fit(3).calibrate(*HELD).model_to_string())
    continued = lgb.train(PARAMS, lgb.Dataset(X, Y), 2, init_model=earlier)
    assert continued.model_to_string() == fit(5).model_to_string()
    with pytest.raises(InputError, match=r"has alpha=\[0.05, 0.5, 0.95\], not alpha=\[0.1,"):
        lgb.train(PARAMS | {"alpha": [0.1, 0.5, 0.9]}, lgb.Dataset(X, Y), 1, init_model=earlier)


def test_refit_treats_each_quantile_as_its_own_model():
    raw = fit().refit(*HELD).predict(X, raw_score=True)
    assert_array_equal(raw[:, 2], fit(alpha=0.95).refit(*HELD).predict(X))


def test_a_list_of_one_is_that_alpha():
    text = fit(alpha=0.3).model_to_string()
    assert fit(alpha=[0.3]).model_to_string() == fit(alpha=np.array(0.3)).model_to_string() == text
    assert "\nobjective=quantile\n" in text


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"alpha": [0.5, 1]}, "alpha below 1, not 1"),
        ({"alpha": [0, 0.5]}, "alpha must be > 0, not 0"),
        ({"alpha": [0.9, 0.1]}, "must ascend, but 0.1 follows 0.9"),
        ({"alpha": [0.5, 0.5]}, "must ascend"),
        ({"alpha": []}, "a number or a list of numbers"),
        ({"objective": "huber"}, "need objective quantile, not huber"),
        ({"metric": "l2"}, "l2 does not suit several quantiles"),
        ({"monotone_constraints": [1, 0, 0]}, "cannot keep monotone_constraints"),
    ],
)
def test_bad_parameters_are_named(params, message):
    with pytest.raises(InputError, match=message):
        fit(**params)


def test_the_quantiles_cannot_change_during_a_fit():
    with pytest.raises(InputError, match="alpha"):
        lgb.Booster(PARAMS, lgb.Dataset(X, Y)).reset_parameter({"alpha": [0.1, 0.9]})


def test_lightgbm_refuses_the_file():
    lightgbm, model = pytest.importorskip("lightgbm"), fit()
    with pytest.raises(lightgbm.basic.LightGBMError):
        lightgbm.Booster(model_str=model.model_to_string())
    with pytest.raises(InputError, match="several quantiles"):
        model.to_lightgbm()


# Calibration


def test_calibration_mends_the_coverage_of_an_overfitted_model():
    model = fit(60, num_leaves=31, min_data_in_leaf=2, learning_rate=0.5)
    new_X, new_y = skewed(20_000, 3)

    def shares_below():
        return (new_y[:, None] <= model.predict(new_X)).mean(axis=0)

    assert np.ptp(shares_below()) < 0.8
    model.calibrate(*skewed(20_000, 4))
    assert_allclose(shares_below(), ALPHAS, atol=0.012)


@pytest.mark.parametrize("rows", [19, 20, 39, 57])
def test_a_new_row_is_beyond_a_quantile_no_more_often_than_alpha_says(rows):
    """Each row in turn is the new one, which gives the exact probability."""
    y = np.random.default_rng(rows).normal(size=rows + 1)
    zeros = np.zeros((2, rows))
    low, high = np.transpose(
        [conformal_shifts([0.05, 0.9], zeros, np.delete(y, new)) for new in range(rows + 1)]
    )
    assert (y < low).sum() == (rows + 1) // 20
    assert (y > high).sum() == (rows + 1) // 10


def test_labels_that_many_rows_share_are_covered_despite_rounding():
    for predicted, label in np.random.default_rng(0).normal(size=(200, 2)) * [100, 1]:
        low, high = conformal_shifts([0.1, 0.9], np.full((2, 9), predicted), np.full(9, label))
        assert predicted + low <= label <= predicted + high


def test_shifts_that_would_cross_move_the_outer_quantile():
    shifted = Calibration(1, (2.0, 0.0, -3.0)).applied(np, ALPHAS, np.array([[0.0], [1], [2]]))
    assert shifted.ravel().tolist() == [-1, 1, 2]


def test_calibration_is_saved_and_can_be_repeated():
    plain, model = fit().predict(X), fit().calibrate(*HELD)
    expected = model.predict(X)
    assert not np.array_equal(expected, plain)
    loaded = lgb.Booster(model_str=model.model_to_string())
    assert loaded.model_to_string() == model.model_to_string()
    assert loaded.quantiles == tuple(ALPHAS)
    for copy in loaded, pickle.loads(pickle.dumps(model)), model.calibrate(lgb.Dataset(*HELD)):
        assert copy.is_calibrated
        assert_array_equal(copy.predict(X), expected)


def _updated(model):
    model.update()
    return model


CHANGES = {
    "update": _updated,
    "rollback": lambda model: model.rollback_one_iter(),
    "rollback and update": lambda model: _updated(model.rollback_one_iter()),
    "refit": lambda model: model.refit(*HELD),
    "leaf": lambda model: model.set_leaf_output(0, 0, 1.0),
    "shuffle": lambda model: model.shuffle_models(),
    "save fewer": lambda model: lgb.Booster(model_str=model.model_to_string(2)),
    "save later": lambda model: lgb.Booster(model_str=model.model_to_string(start_iteration=1)),
}


@pytest.mark.parametrize("change", CHANGES)
def test_calibration_goes_when_the_trees_change(change):
    model = lgb.train(PARAMS, lgb.Dataset(X, Y), 4, keep_training_booster=True)
    changed = CHANGES[change](model.calibrate(*HELD))
    assert not changed.is_calibrated
    assert '"calibration"' not in changed.model_to_string()
    assert_array_equal(changed.predict(X), np.sort(changed.predict(X, raw_score=True)))


def test_calibration_belongs_to_the_best_iteration():
    model = fit(6)
    model.best_iteration = 4
    model = pickle.loads(pickle.dumps(model.calibrate(*HELD)))
    expected = fit(4).calibrate(*HELD).predict(X)
    assert_array_equal(model.predict(X), expected)
    assert_array_equal(lgb.Booster(model_str=model.model_to_string()).predict(X), expected)
    assert_array_equal(model.predict(X, num_iteration=6), fit(6).predict(X))


def test_calibration_reads_a_datasets_offsets_and_zero_weights():
    rows, label = HELD
    offsets = np.tile(np.arange(400.0)[:, None] % 8, 3)
    weight = np.arange(400) < 300
    dataset = lgb.Dataset(rows, label + offsets[:, 0], weight=weight, init_score=offsets)
    expected = fit().calibrate(rows[:300], label[:300]).predict(X)
    assert_allclose(fit().calibrate(dataset).predict(X), expected)


def test_calibration_refuses_what_it_cannot_promise():
    assert least_rows(ALPHAS) == 19
    with pytest.raises(InputError, match="takes 19 rows, but there are 18"):
        fit().calibrate(X[:18], Y[:18])
    with pytest.raises(InputError, match="several values of alpha"):
        fit(alpha=0.9).calibrate(*HELD)
    with pytest.raises(InputError, match="label of row 2 is nan"):
        fit().calibrate(X, np.where(np.arange(600) == 2, np.nan, Y))
    with pytest.raises(InputError, match="one label per row"):
        fit().calibrate(X, X)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("alpha:0.05,0.5,0.95", "alpha:0.05,0.95"),
        ("alpha:0.05,0.5,0.95", "alpha:0.5,0.05,0.95"),
        ('"iterations":5', '"iterations":6'),
        ('"shifts":[', '"shifts":[1,'),
        ('"calibration"', f'"target_names":{json.dumps(["a"])},"calibration"'),
    ],
)
def test_a_damaged_file_is_refused(old, new):
    text = fit().calibrate(*HELD).model_to_string()
    with pytest.raises(InputError, match="Cannot read the model"):
        lgb.Booster(model_str=text.replace(old, new))
