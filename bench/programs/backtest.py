"""An mlforecast backtest of daily sales, four weeks ahead: `python backtest.py TABLE WINDOWS`."""

import sys

import lightgbm as lgb
import pandas as pd
from mlforecast import MLForecast
from mlforecast.lag_transforms import ExpandingMean, RollingMean, RollingStd

forecaster = MLForecast(
    lgb.LGBMRegressor(n_estimators=300, learning_rate=0.05, num_leaves=63, verbose=-1),
    freq="D",
    lags=[1, 2, 3, 7, 14, 21, 28],
    lag_transforms={
        1: [RollingMean(7), RollingMean(28), RollingStd(28), ExpandingMean()],
        7: [RollingMean(7), RollingMean(28)],
    },
    date_features=["dayofweek", "day", "month", "dayofyear"],
)
result = forecaster.cross_validation(
    pd.read_parquet(sys.argv[1]),
    n_windows=int(sys.argv[2]),
    h=28,
    static_features=["store", "department"],
)
print(((result["y"] - result["LGBMRegressor"]) ** 2).mean() ** 0.5)
