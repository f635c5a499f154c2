"""gpu_gbm under LightGBM's names. See `gpu_gbm.accelerate`."""

from importlib import import_module
from typing import Any

from gpu_gbm import dialect

from . import basic, callback, compat, engine, plotting
from .basic import Booster, Dataset, EvalResult, Sequence, register_logger
from .callback import (
    EarlyStopException,
    early_stopping,
    log_evaluation,
    record_evaluation,
    reset_parameter,
)
from .engine import CVBooster, cv, train
from .plotting import (
    create_tree_digraph,
    plot_importance,
    plot_metric,
    plot_split_value_histogram,
    plot_tree,
)

dialect.current = dialect.LIGHTGBM

__version__ = "4.7.0"
accelerated = True  # tells this package from the real one

# These load on first use, because scikit-learn and Dask are slow to import.
_TASKS = ("Classifier", "Ranker", "Regressor")
_ESTIMATORS = {f"LGBM{task}": "sklearn" for task in ("Model", *_TASKS)}
_ESTIMATORS |= {f"DaskLGBM{task}": "dask" for task in _TASKS}

__all__ = [
    "Booster",
    "CVBooster",
    "Dataset",
    "EarlyStopException",
    "EvalResult",
    "Sequence",
    "basic",
    "callback",
    "compat",
    "create_tree_digraph",
    "cv",
    "early_stopping",
    "engine",
    "log_evaluation",
    "plot_importance",
    "plot_metric",
    "plot_split_value_histogram",
    "plot_tree",
    "plotting",
    "record_evaluation",
    "register_logger",
    "reset_parameter",
    "train",
]
__all__ += [name for name, module in _ESTIMATORS.items() if module != "dask"]  # Dask is optional


def __getattr__(name: str) -> Any:
    if name in _ESTIMATORS.values():
        return import_module(f"{__name__}.{name}")
    if name in _ESTIMATORS:
        module = __getattr__(_ESTIMATORS[name])
        # Optuna asks for one estimator, and then looks for all of `__all__` in `__dict__`.
        globals().update({own: getattr(module, own) for own in module.__all__})
        return globals()[name]
    raise AttributeError(f"module 'lightgbm' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *_ESTIMATORS})
