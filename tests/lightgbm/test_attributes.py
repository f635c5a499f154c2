"""Attributes, input types and exception classes that LightGBM's programs rely on."""

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError

import gpu_gbm as lgb

X = np.random.default_rng(0).normal(size=(200, 3))
Y = X[:, 0]
QUIET = {"verbose": -1}


def text(params, dataset=None):
    return lgb.train(QUIET | params, dataset or lgb.Dataset(X, Y), 2).model_to_string()


def test_a_dataset_has_its_names_labels_and_inherited_parameters():
    frame = pd.DataFrame({"a": Y, "town": pd.Categorical(np.where(Y > 0, "Rye", "Ayr"))})
    dataset = lgb.Dataset(frame, Y, params={"max_bin": 9})
    assert (dataset.feature_name, dataset.pandas_categorical) == (["a", "town"], [["Ayr", "Rye"]])
    dataset.feature_name = ["b", "c"]
    assert lgb.train(QUIET, dataset, 1).feature_name() == ["b", "c"]
    assert dataset.create_valid(frame, Y).get_params() == {"max_bin": 9}


def test_a_sequence_may_leave_its_batch_size_open():
    class Rows(lgb.Sequence):
        batch_size = None
        __getitem__ = staticmethod(X.__getitem__)
        __len__ = staticmethod(X.__len__)

    assert text({}, lgb.Dataset(Rows(), Y)) == text({})


def test_callbacks_show_their_settings_and_their_best_scores():
    history = {}
    stop = lgb.early_stopping(2, verbose=False, min_delta=0.1)
    record, reset = lgb.record_evaluation(history), lgb.reset_parameter(learning_rate=[0.1] * 50)
    callbacks = [stop, record, lgb.log_evaluation(0), reset]
    booster = lgb.train(QUIET, lgb.Dataset(X, Y), 50, lgb.Dataset(X, Y), callbacks=callbacks)
    assert [call.before_iteration for call in callbacks] == [False, False, False, True]
    assert record.eval_result is history
    assert list(reset.kwargs) == ["learning_rate"]
    assert (stop.enabled, stop.min_delta, lgb.early_stopping(0).enabled) == (True, 0.1, False)
    assert stop.best_iter == [booster.best_iteration - 1]
    assert stop.best_score == [booster.best_score["valid_0"]["l2"]]


@pytest.mark.parametrize("name", ["fitted_", "n_features_in_", "classes_", "evals_result_"])
def test_an_unfitted_estimator_says_so(name):
    model = lgb.LGBMClassifier(n_estimators=1, **QUIET)
    with pytest.raises(NotFittedError):
        getattr(model, name)
    assert getattr(model.fit(X, Y > 0), name) is not None


def test_an_estimators_booster_has_the_parameters_as_they_were_given():
    params = lgb.LGBMRegressor(n_estimators=1, min_data=3, **QUIET).fit(X, Y).booster_.params
    assert (params["min_data"], params["num_leaves"], params["reg_alpha"]) == (3, 31, 0)


@pytest.mark.parametrize(
    ("kind", "mistake"),
    [
        (TypeError, lambda: lgb.train({}, [X, Y])),
        (TypeError, lambda: lgb.train(QUIET, lgb.Dataset(X, Y), 1, [(X, Y)])),
        (TypeError, lambda: lgb.early_stopping("never")),
        (TypeError, lambda: lgb.record_evaluation([])),
        (TypeError, lambda: lgb.register_logger(object())),
        (TypeError, lgb.Booster),
        (IndexError, lambda: lgb.Booster(model_str=text({})).get_leaf_output(83, 0)),
    ],
)
def test_errors_have_lightgbms_class_as_well_as_ours(kind, mistake):
    with pytest.raises(kind) as raised:
        mistake()
    assert isinstance(raised.value, lgb.InputError)


@pytest.mark.parametrize(
    ("odd", "plain"),
    [
        ({"boosting": ["dart"], "eta": np.array([0.5])}, {"boosting": "dart", "eta": 0.5}),
        ({"monotone_constraints": "(-1,0,0)"}, {"monotone_constraints": [-1, 0, 0]}),
        ({"machine_list_file": "mlist.txt", "num_machines": 1}, {}),
    ],
)
def test_other_spellings_of_parameters(odd, plain):
    assert text(odd) == text(plain)


def test_one_weight_for_all_rows_and_an_empty_list_of_weights():
    def predictions(weight):
        model = lgb.LGBMRegressor(n_estimators=2, reg_lambda=50, **QUIET)
        return model.fit(X, Y, weight).predict(X).tolist()

    assert predictions(2.0) == predictions(np.full(200, 2.0)) != predictions(None)
    assert predictions([]) == predictions(None)


@pytest.mark.parametrize("bins", [-1, 0])
def test_a_split_histogram_has_at_least_one_bin(bins):
    booster = lgb.Booster(model_str=text({}))
    assert len(booster.get_split_value_histogram(0, bins, xgboost_style=True)) == 1
