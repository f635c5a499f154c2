"""LightGBM's algorithm, rebuilt for the GPU."""

import re
from importlib import import_module
from pathlib import Path
from typing import Any

# A wheel has the two back ends inside this package; a checkout has them beside it.
if not Path(__path__[0], "cpu_fallback").is_dir():
    __path__.append(str(Path(__path__[0]).parent))

from gpu_gbm import basic
from gpu_gbm.accelerator import accelerate
from gpu_gbm.booster import Booster
from gpu_gbm.boosting.custom import on_device
from gpu_gbm.callback import (
    EarlyStopException,
    early_stopping,
    log_evaluation,
    record_evaluation,
    reset_parameter,
)
from gpu_gbm.cv_booster import CVBooster
from gpu_gbm.data import legacy_state
from gpu_gbm.data.batches import Batches, Sequence
from gpu_gbm.data.dataset import Dataset
from gpu_gbm.engine import cv, train
from gpu_gbm.engine.many import FitResult, train_many
from gpu_gbm.errors import DeviceError, InputError, LightGBMError, OutOfMemoryError, WorkerError
from gpu_gbm.log import register_logger
from gpu_gbm.metrics.result import EvalResult
from gpu_gbm.plotting import (
    create_tree_digraph,
    plot_importance,
    plot_metric,
    plot_shap_summary,
    plot_split_value_histogram,
    plot_tree,
)

legacy_state.keep_class_names()

__version__ = "0.1.0"
__all__ = [
    "Batches",
    "Booster",
    "CVBooster",
    "Dataset",
    "DeviceError",
    "EarlyStopException",
    "EvalResult",
    "FitResult",
    "InputError",
    "LightGBMError",
    "OutOfMemoryError",
    "Sequence",
    "WorkerError",
    "accelerate",
    "basic",
    "create_tree_digraph",
    "cv",
    "early_stopping",
    "log_evaluation",
    "on_device",
    "plot_importance",
    "plot_metric",
    "plot_shap_summary",
    "plot_split_value_histogram",
    "plot_tree",
    "record_evaluation",
    "register_logger",
    "reset_parameter",
    "train",
    "train_many",
]


def load_ipython_extension(_: object) -> None:
    """`%load_ext gpu_gbm` turns the accelerator on."""
    accelerate()


def __getattr__(name: str) -> Any:
    """The estimators load on first use, because scikit-learn and Dask are slow to import."""
    if name in ("sklearn", "dask"):
        return import_module(f"gpu_gbm.{name}")
    if re.fullmatch("DaskLGBM(Classifier|Regressor|Ranker)", name):
        return getattr(import_module("gpu_gbm.dask"), name)
    if re.fullmatch("L?GBM(Model|Classifier|Regressor|Ranker)|GBMSurvival", name):
        return getattr(import_module("gpu_gbm.sklearn"), name)
    raise AttributeError(f"module 'gpu_gbm' has no attribute {name!r}")
