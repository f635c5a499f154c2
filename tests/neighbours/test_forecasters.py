"""mlforecast and skforecast. The best forecast's mean absolute error is 0.8, a flat one's 5."""

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
from mlforecast import MLForecast
from mlforecast.lag_transforms import RollingMean
from mlforecast.lgb_cv import LightGBMCV
from mlforecast.utils import PredictionIntervals
from skforecast.model_selection import TimeSeriesFold, backtesting_forecaster
from skforecast.recursive import ForecasterRecursive, ForecasterRecursiveMultiSeries
from skforecast.utils import load_forecaster, save_forecaster

GOOD = 1.2
FEATURES = {"freq": "D", "lags": [7, 14], "lag_transforms": {1: [RollingMean(7)]}}


def regressor():
    return lgb.LGBMRegressor(n_estimators=60, num_leaves=15, min_child_samples=10, verbose=-1)


@pytest.fixture
def long(demand):
    table = demand.rename_axis("ds").reset_index().melt("ds", var_name="unique_id", value_name="y")
    return table.astype({"unique_id": "category"})


def test_mlforecast_backtests_with_intervals(long):
    forecaster = MLForecast([regressor()], date_features=["dayofweek"], **FEATURES)
    result = forecaster.cross_validation(
        long,
        n_windows=2,
        h=14,
        static_features=["unique_id"],
        prediction_intervals=PredictionIntervals(n_windows=4, h=14),
        level=[90],
    )
    assert len(result) == 2 * 14 * 4
    assert np.abs(result["y"] - result["LGBMRegressor"]).mean() < GOOD
    inside = result["y"].between(result["LGBMRegressor-lo-90"], result["LGBMRegressor-hi-90"])
    assert inside.mean() > 0.6


def test_mlforecast_saves_and_loads(long):
    forecaster = MLForecast([regressor()], **FEATURES).fit(long)
    forecaster.save("forecaster")
    pd.testing.assert_frame_equal(MLForecast.load("forecaster").predict(7), forecaster.predict(7))


def test_mlforecast_grows_boosters_one_iteration_at_a_time(long):
    search = LightGBMCV(date_features=["dayofweek"], **FEATURES)
    params = {"verbose": -1, "learning_rate": 0.2}
    history = search.fit(long, 2, 14, num_iterations=30, params=params, metric="rmse")
    assert history[-1][1] < min(history[0][1], 1.5)
    assert len(MLForecast.from_cv(search).fit(long).predict(7)) == 7 * 4


def test_skforecast_backtests_with_a_categorical_column(demand):
    day = pd.DataFrame({"day": pd.Categorical(demand.index.day_name())}, demand.index)
    forecaster = ForecasterRecursive(regressor(), lags=3)
    folds = TimeSeriesFold(steps=14, initial_train_size=252, refit=True)
    error, _ = backtesting_forecaster(
        forecaster, demand["shop_0"], folds, "mean_absolute_error", day, show_progress=False
    )
    assert error.iloc[0, 0] < GOOD


def test_skforecast_forecasts_several_series_and_saves(demand):
    forecaster = ForecasterRecursiveMultiSeries(regressor(), lags=14)
    forecaster.fit(demand[:-7])
    save_forecaster(forecaster, "forecaster.joblib", verbose=False)
    forecast = load_forecaster("forecaster.joblib", verbose=False).predict(7)
    errors = forecast.pivot(columns="level", values="pred") - demand[-7:]
    assert errors.abs().to_numpy().mean() < GOOD
    assert forecaster.get_feature_importances()["feature"].iloc[0] in ("lag_7", "lag_14")
