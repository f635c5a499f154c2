import os
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

# Before MLflow and matplotlib are imported.
os.environ |= {"MLFLOW_DISABLE_TELEMETRY": "true", "DO_NOT_TRACK": "true", "MPLBACKEND": "Agg"}


class Table(NamedTuple):
    X: pd.DataFrame
    y: np.ndarray
    X_test: pd.DataFrame
    y_test: np.ndarray


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def sales():
    """The label has a variance of 6.5, of which 0.25 is noise. `noise` does not affect it."""
    rng, rows = np.random.default_rng(0), 1500
    X = pd.DataFrame(rng.normal(size=(rows, 3)), columns=["price", "shelf space", "noise"])
    X["region"] = pd.Categorical(rng.choice(["north", "east", "south", "west"], rows))
    regional = np.array([2, 0, 3, 1])[X["region"].cat.codes]
    mean = (np.sign(X["shelf space"]) - 2 * X["price"]).to_numpy() + regional
    y = mean + rng.normal(0, 0.5, rows)
    X.loc[::11, "noise"] = np.nan
    return Table(X[:1000], y[:1000], X[1000:], y[1000:])


@pytest.fixture
def demand():
    """Daily series with a weekly pattern, whose noise has a standard deviation of 1."""
    rng, days = np.random.default_rng(0), pd.date_range("2025-01-06", periods=280)
    week = np.array([0, 2, 4, 3, 9, 14, -6])[days.dayofweek]
    return pd.DataFrame(
        {f"shop_{n}": 20 + 10 * n + week + rng.normal(size=len(days)) for n in range(4)}, days
    )
