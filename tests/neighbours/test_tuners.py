"""Optuna and FLAML."""

import pickle

import lightgbm as lgb
import optuna
import pytest
from flaml import AutoML
from flaml.default import LGBMRegressor as ZeroShotRegressor
from numpy.testing import assert_array_equal
from optuna_integration.lightgbm import LightGBMPruningCallback, LightGBMTuner, LightGBMTunerCV
from sklearn.metrics import mean_squared_error, roc_auc_score

PARAMS = {"objective": "regression", "metric": "l2", "learning_rate": 0.4, "verbosity": -1}


@pytest.mark.parametrize("way", ["train", "cv", "fit"])
def test_optuna_prunes_a_poor_trial(sales, way):
    def objective(trial):
        params = PARAMS | {"learning_rate": trial.suggest_float("rate", 0.001, 1)}
        data, callbacks = lgb.Dataset(sales.X, sales.y), [LightGBMPruningCallback(trial, "l2")]
        if way == "cv":
            curves = lgb.cv(params, data, 6, nfold=2, stratified=False, callbacks=callbacks)
            return curves["valid l2-mean"][-1]
        if way == "fit":
            model = lgb.LGBMRegressor(n_estimators=6, **params)
            model.fit(*sales[:2], eval_X=sales.X_test, eval_y=sales.y_test, callbacks=callbacks)
            return model.best_score_["valid_0"]["l2"]
        valid = [data.create_valid(sales.X_test, sales.y_test)]
        return lgb.train(params, data, 6, valid, callbacks=callbacks).best_score["valid_0"]["l2"]

    study = optuna.create_study(pruner=optuna.pruners.MedianPruner(1, n_warmup_steps=2))
    for rate in (0.5, 0.001):
        study.enqueue_trial({"rate": rate})
    study.optimize(objective, n_trials=2)
    good, poor = study.trials
    assert (good.state.name, good.intermediate_values[5]) == ("COMPLETE", good.value)
    assert (poor.state.name, list(poor.intermediate_values)) == ("PRUNED", [0, 1, 2])


def test_optunas_tuner_goes_through_all_its_steps(sales):
    data = lgb.Dataset(sales.X, sales.y)
    tuner = LightGBMTuner(
        PARAMS,
        data,
        num_boost_round=15,
        valid_sets=[data.create_valid(sales.X_test, sales.y_test)],
        callbacks=[lgb.early_stopping(2, verbose=False)],
        model_dir="boosters",
        show_progress_bar=False,
        optuna_seed=0,
    )
    tuner.run()
    assert {"num_leaves", "bagging_fraction", "lambda_l1", "min_child_samples"} <= {
        name for trial in tuner.study.trials for name in trial.params
    }
    error = mean_squared_error(sales.y_test, tuner.get_best_booster().predict(sales.X_test))
    assert tuner.best_score == pytest.approx(error, rel=1e-5)
    assert error < 0.45


def test_optunas_tuner_cross_validates(sales):
    tuner = LightGBMTunerCV(
        PARAMS,
        lgb.Dataset(sales.X, sales.y),
        num_boost_round=10,
        nfold=2,
        stratified=False,
        return_cvbooster=True,
        model_dir="boosters",
        show_progress_bar=False,
    )
    tuner.tune_min_data_in_leaf()
    assert len({trial.value for trial in tuner.study.trials}) == 5
    by_fold = tuner.get_best_booster().predict(sales.X_test)
    assert mean_squared_error(sales.y_test, sum(by_fold) / 2) < 0.5


@pytest.mark.parametrize("method", ["holdout", "cv"])
def test_flaml_finds_a_model_that_survives_a_pickle(sales, method):
    automl = AutoML(estimator_list=["lgbm"], max_iter=12, n_splits=2, seed=0, verbose=0)
    automl.fit(sales.X, sales.y > 1, task="classification", eval_method=method, time_budget=60)
    assert isinstance(automl.model.estimator, lgb.LGBMClassifier)
    probabilities = automl.predict_proba(sales.X_test)
    assert roc_auc_score(sales.y_test > 1, probabilities[:, 1]) > 0.95
    assert_array_equal(
        pickle.loads(pickle.dumps(automl)).predict_proba(sales.X_test), probabilities
    )


def test_flaml_chooses_parameters_without_a_search(sales):
    model = ZeroShotRegressor(n_estimators=200, learning_rate=0.1, verbose=-1)
    model.fit(sales.X, sales.y)
    assert model.get_params()["num_leaves"] != lgb.LGBMRegressor().num_leaves
    assert mean_squared_error(sales.y_test, model.predict(sales.X_test)) < 0.7
