"""`train`, `cv`, and a CVBooster that pickles under LightGBM's name."""

import gpu_gbm
from gpu_gbm import cv, train
from gpu_gbm.dialect import substitute

from .basic import Booster, Dataset

__all__ = ["Booster", "CVBooster", "Dataset", "cv", "train"]


@substitute
class CVBooster(gpu_gbm.CVBooster):
    __doc__ = gpu_gbm.CVBooster.__doc__
