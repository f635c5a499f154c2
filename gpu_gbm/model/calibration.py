"""Conformalized quantile regression (Romano, Patterson and Candès, 2019), one tail at a time.

Each quantile is shifted by an order statistic of its residuals on rows that the fit never saw. A
new row is as likely to take any rank among those, so it falls beyond the quantile no more often
than alpha says, whatever the model and the distribution.
"""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from gpu_gbm.backend.records import Array, HostArray
from gpu_gbm.errors import InputError


class Calibration(NamedTuple):
    iterations: int  # it holds for a prediction by just so many of the first
    shifts: tuple[float, ...]  # by quantile

    def applied(self, xp: Any, alphas: Sequence[float], quantiles: Array) -> Array:
        """From sorted `quantiles` [alpha, row].

        Where the shifts would cross two, the outer one moves outward, which only adds coverage.
        """
        shifted = quantiles + xp.asarray(self.shifts)[:, None]
        result = shifted.copy()
        highest, lowest = shifted[0], shifted[-1]
        for k, alpha in enumerate(alphas):
            highest = xp.maximum(highest, shifted[k])
            if alpha > 0.5:
                result[k] = highest
        for k, alpha in reversed(list(enumerate(alphas))):
            lowest = xp.minimum(lowest, shifted[k])
            if alpha < 0.5:
                result[k] = lowest
        return result


def least_rows(alphas: Sequence[float]) -> int:
    """With fewer, even the most extreme residual is exceeded too often."""
    return math.ceil(1 / min(map(_tail, alphas))) - 1


def require_rows(alphas: Sequence[float], rows: int) -> None:
    if not alphas:
        raise InputError("Calibration needs objective quantile with several values of alpha.")
    if rows < (least := least_rows(alphas)):
        raise InputError(
            f"Calibrating the quantiles {list(alphas)} takes {least:,} rows, but there are {rows}."
        )


def conformal_shifts(
    alphas: Sequence[float], quantiles: HostArray, label: HostArray
) -> tuple[float, ...]:
    """`quantiles` is [alpha, row], as predicted for rows with those labels."""
    require_rows(alphas, len(label))
    shifts = []
    for alpha, predicted in zip(alphas, quantiles, strict=True):
        side = 1 if alpha >= 0.5 else -1
        excess = _excess(side * label, side * predicted)
        rank = math.ceil((len(label) + 1) * (1 - _tail(alpha)))
        shifts.append(side * float(np.partition(excess, rank - 1)[rank - 1]) + 0.0)
    return tuple(shifts)


def _tail(alpha: float) -> Fraction:
    """The share of rows beyond a quantile. In decimal, so that 0.95 leaves just one in twenty."""
    return min(level := Fraction(repr(alpha)), 1 - level)


def _excess(label: HostArray, predicted: HostArray) -> HostArray:
    """Rounded up, so that adding it back reaches the label, which many rows may share."""
    excess = label - predicted
    return np.where(predicted + excess < label, np.nextafter(excess, np.inf), excess)
