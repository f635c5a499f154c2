"""Predict a calibrated 80% interval with one model, through the scikit-learn interface."""

from sklearn.datasets import load_diabetes
from sklearn.model_selection import train_test_split

import gpu_gbm as lgb

X, y = load_diabetes(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)

model = lgb.LGBMRegressor(
    objective="quantile",
    alpha=[0.1, 0.9],
    calibration_fraction=0.3,  # these rows set the interval's ends, and train no tree
    num_leaves=3,
    n_estimators=30,
)
low, high = model.fit(X_train, y_train).predict(X_test).T
print(f"Mean width: {(high - low).mean():.0f}")
print(f"Share of test rows inside: {((low <= y_test) & (y_test <= high)).mean():.3f}")
