"""Solves each leaf's normal equations, with the operations of linear_solver.cu in their order."""

import math

from gpu_gbm.backend.ops.linear import (
    COMPLETE,
    FIRST_LINE,
    FIRST_TERM,
    GRADIENT,
    HESSIAN,
    INCOMPLETE,
    LEAST_PIVOT,
    NO_COLUMN,
    ROUNDING_MARGIN,
    ROWS_PER_UNKNOWN,
    LeafModels,
    Scaling,
    Shrinkage,
)
from gpu_gbm.backend.records import HostArray

from ..jit import helper, kernel


@helper
def _line(unknown: int) -> int:
    """Where its row of the matrix starts. Its right-hand side lies just before."""
    return FIRST_LINE + unknown * (unknown + 3) // 2 + 1


@helper
def _solve(sums: HostArray, scales: HostArray, penalty: float, size: int, work: HostArray) -> None:
    """Leave the solution in place of the right-hand sides in `work`, and the factor beside them.

    The diagonal holds reciprocals, so a 0 there takes an unknown out of all that follows.
    """
    for i in range(size + 1):
        own = _line(i)
        diagonal = float(sums[own + i])
        if i:
            diagonal += penalty * scales[FIRST_TERM + i - 1] * scales[FIRST_TERM + i - 1]
        pivot = diagonal
        side = float(sums[own - 1])
        for j in range(i):
            entry = float(sums[own + j])
            for k in range(j):
                entry -= work[own + k] * work[_line(j) + k]
            work[own + j] = entry = entry * work[_line(j) + j]
            pivot -= entry * entry
            side -= entry * work[_line(j) - 1]
        is_sound = pivot > LEAST_PIVOT * abs(diagonal) + ROUNDING_MARGIN * sums[COMPLETE]
        work[own + i] = 1 / math.sqrt(pivot) if is_sound else 0.0
        work[own - 1] = side * work[own + i]
    for i in range(size, -1, -1):
        side = work[_line(i) - 1]
        for j in range(i + 1, size + 1):
            side -= work[_line(j) + i] * work[_line(j) - 1]
        work[_line(i) - 1] = side * work[_line(i) + i]


@kernel
def solve_leaves(
    sums: HostArray, scaling: Scaling, shrinkage: Shrinkage, models: LeafModels, work: HostArray
) -> None:
    for leaf in range(len(sums)):
        size = models.sizes[leaf]
        scales = scaling.scales[leaf]
        models.sizes[leaf] = 0
        models.constants[leaf] = models.fallbacks[leaf]
        unknowns = 1
        for term in range(size):
            unknowns += scales[FIRST_TERM + term] > 0
        if unknowns == 1 or sums[leaf, COMPLETE] < ROWS_PER_UNKNOWN * unknowns:
            continue
        penalty = shrinkage.linear_lambda * scales[HESSIAN] * scaling.unit
        _solve(sums[leaf], scales, penalty, size, work)

        factor = -shrinkage.rate * scales[HESSIAN] / scales[GRADIENT]
        reach = 0.0
        for i in range(size + 1):
            reach += abs(factor * work[_line(i) - 1])
        if not (work[_line(0)] > 0 and reach < shrinkage.max_step):
            continue
        constant = factor * work[_line(0) - 1]
        for term in range(size):
            coefficient = factor * work[_line(term + 1) - 1] * scales[FIRST_TERM + term] + 0.0
            constant -= coefficient * scaling.centers[leaf, FIRST_TERM + term]
            models.coefficients[leaf, term] = coefficient
            if coefficient == 0 and not sums[leaf, INCOMPLETE]:
                models.columns[leaf, term] = NO_COLUMN
        models.sizes[leaf] = size
        models.constants[leaf] = constant + 0.0
