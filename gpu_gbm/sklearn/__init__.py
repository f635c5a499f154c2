"""Estimators for scikit-learn, under our names and under LightGBM's."""

from gpu_gbm.sklearn.classifier import GBMClassifier
from gpu_gbm.sklearn.model import GBMModel
from gpu_gbm.sklearn.ranker import GBMRanker
from gpu_gbm.sklearn.regressor import GBMRegressor
from gpu_gbm.sklearn.survival import GBMSurvival

__all__ = [
    "GBMClassifier",
    "GBMModel",
    "GBMRanker",
    "GBMRegressor",
    "GBMSurvival",
    "LGBMClassifier",
    "LGBMModel",
    "LGBMRanker",
    "LGBMRegressor",
]


# Classes and not aliases, because `make_pipeline` names a step, and so a grid's keys, by its class.
class LGBMModel(GBMModel):
    __doc__ = GBMModel.__doc__


class LGBMClassifier(GBMClassifier, LGBMModel):
    __doc__ = GBMClassifier.__doc__


class LGBMRegressor(GBMRegressor, LGBMModel):
    __doc__ = GBMRegressor.__doc__


class LGBMRanker(GBMRanker, LGBMModel):
    __doc__ = GBMRanker.__doc__
