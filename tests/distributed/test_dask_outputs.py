"""Several quantiles and several targets on a cluster give the model of one machine."""

from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import gpu_gbm as lgb

distributed = pytest.importorskip("distributed")

import dask.array as da  # noqa: E402
import dask.dataframe as dd  # noqa: E402

from gpu_gbm.dask.cluster import local_cluster  # noqa: E402
from tests.support.clusters import dealt, quick_starts  # noqa: E402

RANDOM = np.random.default_rng(0)
X = RANDOM.random((400, 3))
AMOUNTS = X + RANDOM.normal(0, 0.2, X.shape)
GAPS = pd.DataFrame(AMOUNTS, columns=list("abc"))
GAPS.loc[:199, "a"] = GAPS.loc[390:, "b"] = np.nan  # one worker has no label for a
FLAGS = (GAPS > 0.5).astype(float).mask(GAPS.isna())
QUICK = {"verbose": -1, "device_type": "cpu", "num_leaves": 5}


@pytest.fixture(scope="module")
def client():
    with (
        quick_starts(),
        local_cluster(n_workers=2, threads_per_worker=1) as cluster,
        closing(distributed.Client(cluster)) as client,
    ):
        yield client


def count(predicted, data):
    return "labels", np.isfinite(data.get_label().T - predicted.T).sum(), True


@pytest.mark.parametrize(
    ("params", "label"),
    [
        ({"objective": "quantile", "alpha": [0.1, 0.5, 0.9]}, AMOUNTS[:, 0]),
        ({"objective": "regression_l1", "bagging_fraction": 0.8}, GAPS),
        ({"objective": "binary", "metric": ["auc", "binary_logloss"]}, FLAGS),
    ],
    ids=["quantiles", "targets", "labels"],
)
def test_train(client, params, label):
    def trained(module, train, valid):
        return module.train(QUICK | params, train, 3, [train, valid], feval=count)

    local = trained(lgb, lgb.Dataset(X, label), lgb.Dataset(X[300:], label[300:]))
    rows = dealt(client, X, [0, 200, 400], 2)
    valid = lgb.dask.Dataset(da.from_array(X[300:]), label[300:])  # one worker has none of it
    shared = trained(lgb.dask, lgb.dask.Dataset(rows, label), valid)
    assert shared.model_to_string() == local.model_to_string()
    assert shared.best_score == local.best_score
    assert_array_equal(lgb.dask.predict(shared, rows).compute(), local.predict(X))


@pytest.mark.parametrize(("name", "y"), [("LGBMRegressor", GAPS), ("LGBMClassifier", FLAGS)])
def test_the_estimators(client, name, y):
    params = QUICK | {"n_estimators": 3, "validation_fraction": 0.2}
    local = getattr(lgb, name)(**params).fit(X, y)
    rows, labels = da.from_array(X, (200, 3)), dd.from_pandas(y, npartitions=3)
    shared = getattr(lgb.dask, f"Dask{name}")(**params).fit(rows, labels)
    assert shared.booster_.model_to_string() == local.booster_.model_to_string()
    assert_array_equal(shared.predict(rows).compute(), local.predict(X))
    assert shared.score(rows, labels) == local.score(X, y)


def test_calibration_fraction_is_refused(client):
    model = lgb.dask.DaskLGBMRegressor(objective="quantile", alpha=[0.1, 0.9])
    with pytest.raises(lgb.InputError, match="calibration_fraction"):
        model.set_params(calibration_fraction=0.2).fit(da.from_array(X), AMOUNTS[:, 0])
