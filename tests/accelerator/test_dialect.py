"""Each thing that means something else under the accelerator, both ways."""

import numpy as np
import pandas as pd
import pytest

import gpu_gbm as lgb
from gpu_gbm import InputError, dialect

RANDOM = np.random.default_rng(0)
X = pd.DataFrame(RANDOM.normal(size=(300, 3)), columns=list("abc"))
Y = X["a"].to_numpy() + RANDOM.normal(size=300)


@pytest.fixture
def accelerate(monkeypatch):
    return lambda: monkeypatch.setattr(dialect, "current", dialect.LIGHTGBM)


def fit(dataset=None, iterations=3, **params):
    return lgb.train({"verbose": 0} | params, dataset or lgb.Dataset(X, Y), iterations)


def trees(booster):
    return booster.dump_model()["tree_info"]


@pytest.mark.parametrize(
    ("params", "warning"),
    [
        ({"num_leafs": 3}, "Unknown parameter: num_leafs"),
        ({"metric": ["accuracy", "l1"]}, "Unknown metric: accuracy"),
        ({"pos_bagging_fraction": 0.5, "bagging_freq": 1}, ""),
    ],
)
def test_what_lightgbm_passes_over_is_passed_over(accelerate, capsys, params, warning):
    with pytest.raises(InputError):
        fit(**params)
    accelerate()
    assert trees(fit(**params)) == trees(fit())
    assert warning in capsys.readouterr().err


@pytest.mark.parametrize("params", [{"subsample": 0.5}, {"grow_policy": "depthwise"}])
def test_what_acts_only_here_does_nothing(accelerate, params):
    plain = trees(fit(num_leaves=12))
    assert trees(fit(num_leaves=12, **params)) != plain
    accelerate()
    assert trees(fit(num_leaves=12, **params)) == plain
    assert trees(fit(num_leaves=12, subsample=0.5, subsample_freq=1)) != plain


def test_an_unknown_parameter_stays_in_params_and_known_metrics_are_kept(accelerate):
    accelerate()
    params = {"mine": 5, "metric": "f1,l1", "verbose": -1}
    booster = lgb.train(params, lgb.Dataset(X, Y), 2, [lgb.Dataset(X, Y)] * 2, ["v", "v"])
    assert booster.params["mine"] == 5
    assert list(booster.best_score["v"]) == ["l1"]


def test_a_nan_label_stays_an_error(accelerate):
    accelerate()
    with pytest.raises(InputError, match="row 1 "):
        fit(lgb.Dataset(X, np.where(np.arange(300) == 1, np.nan, Y)))


def test_an_estimators_default_wins_over_an_alias_as_in_lightgbm(accelerate):
    def shrinkage_and_trees():
        model = lgb.LGBMRegressor(eta=0.5, n_estimators=9, num_boost_round=2, verbose=-1).fit(X, Y)
        return trees(model.booster_)[1]["shrinkage"], model.n_estimators_

    assert shrinkage_and_trees() == (0.5, 9)
    accelerate()
    assert shrinkage_and_trees() == (0.1, 2)


def test_renamed_columns_are_read_by_position_unless_a_name_contradicts_that(accelerate):
    booster = fit()
    renamed = X.rename(columns={"b": "z"})
    with pytest.raises(InputError, match="lacks"):
        booster.predict(renamed)
    accelerate()
    np.testing.assert_array_equal(booster.predict(renamed), booster.predict(X))
    np.testing.assert_array_equal(booster.predict(X[["c", "a", "b"]]), booster.predict(X))
    with pytest.raises(InputError, match="lacks"):
        booster.predict(renamed[["z", "a", "c"]])
    with pytest.raises(InputError, match="lacks"):
        booster.refit(renamed, Y, validate_features=True)
    for model in (lgb.LGBMRegressor(n_estimators=2), lgb.LGBMClassifier(n_estimators=2)):
        with pytest.raises(InputError, match="lacks"):
            model.fit(X, Y > 0).predict(renamed, validate_features=True)


def test_some_warnings_are_pythons(accelerate):
    accelerate()
    dataset = lgb.Dataset(X, Y)
    with pytest.warns(UserWarning, match="only the training set") as caught:
        lgb.train({"verbose": -1}, dataset, 2, [dataset], callbacks=[lgb.early_stopping(1)])
    assert caught[0].filename == __file__


def test_a_list_of_categorical_features_is_complete(accelerate):
    frame = X.assign(town=pd.Categorical(np.digitize(Y, [-1, 0, 1]) * 3 % 4))

    def decisions(listed):
        booster = fit(lgb.Dataset(frame, Y, categorical_feature=listed))
        assert np.corrcoef(booster.predict(frame), Y)[0, 1] > 0.8
        return set(booster.trees_to_dataframe().query("split_feature == 'town'")["decision_type"])

    assert decisions([]) == {"=="}
    accelerate()
    assert (decisions([]), decisions("auto"), decisions(["town"])) == ({"<="}, {"=="}, {"=="})


def test_a_subset_may_split_a_query(accelerate):
    dataset = lgb.Dataset(X, Y > 0, group=[150, 150])
    with pytest.raises(InputError, match="whole"):
        dataset.subset([1, 2, 3, 200])
    accelerate()
    assert dataset.subset([1, 2, 3, 200]).get_group().tolist() == [3, 1]


def test_predict_passes_over_parameters_that_cannot_act_there(accelerate):
    booster = fit()
    with pytest.raises(InputError, match="num_leaves"):
        booster.predict(X, num_leaves=3)
    accelerate()
    found = booster.predict(X, num_leaves=3, predict_leaf_index=True, no_such=1)
    np.testing.assert_array_equal(found, booster.predict(X))


def test_negative_category_codes_may_differ(accelerate):
    def fit_with(missing):
        codes = np.where(Y > 1, missing, np.digitize(Y, [-1, 0]))
        return trees(fit(lgb.Dataset(codes[:, None], Y, categorical_feature=[0])))

    mixed = np.resize([-1, -999], len(Y))
    with pytest.raises(InputError, match="one category"):
        fit_with(mixed)
    accelerate()
    assert fit_with(mixed) == fit_with(-1)


@pytest.mark.parametrize(
    ("params", "label", "factor"),
    [({}, Y, 3), ({"objective": "aft"}, np.exp(Y), 1), ({}, np.column_stack([Y, -Y]), 1)],
)
def test_only_a_random_forest_that_lightgbm_can_load_has_sums_for_raw_scores(
    accelerate, params, label, factor
):
    def raw_scores():
        booster = fit(lgb.Dataset(X, label), boosting="rf", feature_fraction=0.7, **params)
        return booster.predict(X, raw_score=True)

    means = raw_scores()
    accelerate()
    np.testing.assert_allclose(raw_scores(), factor * means)


def test_an_estimator_insists_on_an_arrays_width(accelerate):
    model = lgb.LGBMRegressor(n_estimators=2, predict_disable_shape_check=True).fit(X, Y)
    wider = X.assign(d=0)
    np.testing.assert_array_equal(model.predict(wider.to_numpy()), model.predict(X))
    accelerate()
    np.testing.assert_array_equal(model.predict(wider), model.predict(X))
    with pytest.raises(InputError, match="expecting 3"):
        model.predict(wider.to_numpy())
