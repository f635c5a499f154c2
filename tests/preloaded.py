"""What the tests' Dask workers have imported when they start."""

import dask.dataframe  # noqa: F401

import gpu_gbm.dask.estimators
from tests import conftest

if conftest.EMULATED:
    conftest.install()
gpu_gbm.devices.cpu()
