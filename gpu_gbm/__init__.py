"""LightGBM's algorithm, rebuilt for the GPU."""

from pathlib import Path

# A wheel has the two back ends inside this package; a checkout has them beside it.
if not Path(__path__[0], "cpu_fallback").is_dir():
    __path__.append(str(Path(__path__[0]).parent))

from gpu_gbm.booster import Booster
from gpu_gbm.callback import EarlyStopException, early_stopping, log_evaluation, record_evaluation
from gpu_gbm.data.dataset import Dataset
from gpu_gbm.engine import train
from gpu_gbm.errors import DeviceError, InputError, LightGBMError
from gpu_gbm.log import register_logger
from gpu_gbm.training import EvalResult

__version__ = "0.1.0"
__all__ = [
    "Booster",
    "Dataset",
    "DeviceError",
    "EarlyStopException",
    "EvalResult",
    "InputError",
    "LightGBMError",
    "early_stopping",
    "log_evaluation",
    "record_evaluation",
    "register_logger",
    "train",
]
