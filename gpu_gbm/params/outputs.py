"""Which parameters suit a model with several quantiles or several targets."""

from collections.abc import Sequence
from itertools import pairwise

from gpu_gbm import limits
from gpu_gbm.errors import InputError

# Those that take a row's one label and one score, and so can treat each target apart.
_SHARED = {
    *("huber", "fair", "quantile", "mape", "poisson", "gamma", "tweedie"),
    *("cross_entropy", "cross_entropy_lambda"),
}
PER_TARGET_OBJECTIVES = {"regression", "regression_l1", "binary", "custom", *_SHARED}
PER_TARGET_METRICS = {
    *("l1", "l2", "rmse", "r2", "gamma_deviance", "kullback_leibler"),
    *("binary_logloss", "binary_error", "auc", "average_precision"),
    *_SHARED,
}


def check_quantiles(alphas: Sequence[float], objective: str, metrics: Sequence[str]) -> None:
    if objective not in ("quantile", "custom"):
        raise InputError(f"Several values of alpha need objective quantile, not {objective}.")
    if len(alphas) > limits.CLASSES:
        raise InputError(f"Parameter alpha may have {limits.CLASSES:,} values at most.")
    for alpha in alphas:
        if alpha >= 1:
            raise InputError(f"Objective quantile needs an alpha below 1, not {alpha}.")
    for before, alpha in pairwise(alphas):
        if alpha <= before:
            raise InputError(f"The values of alpha must ascend, but {alpha} follows {before}.")
    for metric in metrics:
        if metric != "quantile":
            raise InputError(f"Metric {metric} does not suit several quantiles. Use quantile.")


def check_targets(objective: str, metrics: Sequence[str]) -> None:
    if objective not in PER_TARGET_OBJECTIVES:
        raise InputError(f"Objective {objective} takes one label per row, not several targets.")
    for metric in metrics:
        if metric not in PER_TARGET_METRICS:
            raise InputError(f"Metric {metric} does not suit several targets.")
