"""The names that LightGBM scripts import from `lightgbm.basic`."""

from gpu_gbm.backend.binning import ZERO as ZERO_THRESHOLD
from gpu_gbm.booster import Booster
from gpu_gbm.data.batches import Sequence
from gpu_gbm.data.dataset import Dataset
from gpu_gbm.errors import LightGBMError
from gpu_gbm.log import register_logger
from gpu_gbm.metrics.result import EvalResult

__all__ = [
    "ZERO_THRESHOLD",
    "Booster",
    "Dataset",
    "EvalResult",
    "LGBMDeprecationWarning",
    "LightGBMError",
    "Sequence",
    "register_logger",
]


class LGBMDeprecationWarning(FutureWarning):
    """Never raised here, but scripts name it in their warning filters."""
