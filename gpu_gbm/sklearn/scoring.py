"""What the estimators' `score` measures, also for several quantiles and for missing labels."""

from collections.abc import Sequence
from statistics import fmean

import numpy as np
from sklearn.metrics import accuracy_score, d2_pinball_score, r2_score

from gpu_gbm.backend.records import HostArray
from gpu_gbm.errors import InputError


def regression_score(
    y: HostArray, predicted: HostArray, sample_weight: HostArray | None, alphas: Sequence[float]
) -> float:
    """R squared, as a mean over several targets; or the mean D squared of the quantiles."""
    if alphas:
        return fmean(
            d2_pinball_score(y, column, sample_weight=sample_weight, alpha=alpha)
            for alpha, column in zip(alphas, predicted.T, strict=True)
        )
    if y.ndim == 1:
        return float(r2_score(y, predicted, sample_weight=sample_weight))
    weight = np.ones(len(y)) if sample_weight is None else sample_weight
    return fmean(
        r2_score(y[rows, k], predicted[rows, k], sample_weight=weight[rows])
        for k, rows in enumerate(_present(y, predicted).T)
        if rows.any()
    )


def accuracy(y: HostArray, predicted: HostArray, sample_weight: HostArray | None) -> float:
    """Among several labels, a row is right if all that it has are."""
    if y.ndim == 1:
        return float(accuracy_score(y, predicted, sample_weight=sample_weight))
    present = _present(y, predicted)
    rows = present.any(axis=1)
    is_right = ((y == predicted) | ~present).all(axis=1)
    weights = None if sample_weight is None else sample_weight[rows]
    return float(np.average(is_right[rows], weights=weights))


def _present(y: HostArray, predicted: HostArray) -> HostArray:
    if y.shape != predicted.shape:
        raise InputError(f"y has shape {y.shape}, but the predictions have {predicted.shape}.")
    return ~np.isnan(y)
