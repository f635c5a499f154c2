"""The Dask estimators, whose local forms and pickles are those of this package."""

import gpu_gbm.dask.estimators as own

from .sklearn import LGBMClassifier, LGBMRanker, LGBMRegressor

__all__ = ["DaskLGBMClassifier", "DaskLGBMRanker", "DaskLGBMRegressor"]


class DaskLGBMClassifier(own.DaskLGBMClassifier, LGBMClassifier):
    __doc__ = own.DaskLGBMClassifier.__doc__
    _local = LGBMClassifier


class DaskLGBMRegressor(own.DaskLGBMRegressor, LGBMRegressor):
    __doc__ = own.DaskLGBMRegressor.__doc__
    _local = LGBMRegressor


class DaskLGBMRanker(own.DaskLGBMRanker, LGBMRanker):
    __doc__ = own.DaskLGBMRanker.__doc__
    _local = LGBMRanker
