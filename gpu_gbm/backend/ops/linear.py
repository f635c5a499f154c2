"""Fits a linear model in each leaf: a Newton step, which is least squares weighted by hessians.

Each column is first mapped onto [-1, 1] by its range within the leaf. That takes the harm out of
scales and offsets, and bounds the products, so that they can be summed as integers in any order.
The leaves of a tree group are numbered through, with the same room for each tree.
"""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from gpu_gbm.backend.ops.expression import Value, from_bits, where
from gpu_gbm.backend.ops.fusion import ElementwiseFunction, ElementwiseKernel
from gpu_gbm.backend.records import Array
from gpu_gbm.backend.tree.grower import BinTrees

NO_COLUMN = -1
MAGNITUDE = 2**63 - 1  # all bits but the sign
LOWEST_KEY = -(2**63)
GRADIENT, HESSIAN, FIRST_TERM = range(3)  # the order of a leaf's ranges

# A leaf's sums begin with the numbers of its rows without and with a NaN. Then comes a line for
# each unknown i, the constant first: the sum of g * x[i], and those of h * x[i] * x[j] for j <= i.
COMPLETE, INCOMPLETE, FIRST_LINE = range(3)

LEAST_SPREAD = 2.0**-40  # of a column, over its size. With less, the constant would cancel it.
LEAST_PIVOT = 1e-9  # over its diagonal entry. With less, the column repeats the earlier ones.
ROUNDING_MARGIN = 64.0  # a pivot must also exceed this for each row, as each product was rounded
ROWS_PER_UNKNOWN = 2  # with fewer, a model would pass through its rows and swing between them


class LeafModels(NamedTuple):
    """A leaf's output is its constant plus each term in turn, or its fallback if one is NaN."""

    sizes: Array  # int32 [leaf]: how many terms it has
    columns: Array  # int32 [leaf, term]; a term that the solver left out has NO_COLUMN
    coefficients: Array  # float64 [leaf, term]
    constants: Array  # float64 [leaf]
    fallbacks: Array  # float64 [leaf]


class LeafRows(NamedTuple):
    """What the models are fitted to. Any number within ZERO of zero reads as zero."""

    values: Array  # float32 or float64 [column, row]
    leaves: Array  # int32 [tree, row]
    is_sampled: Array  # bool [row]
    gradients: Array  # float32 [tree, row]
    hessians: Array


class Scaling(NamedTuple):
    """`(value - center) * scale` is within [-1, 1]. A column that does not vary has scale 0."""

    centers: Array  # float64 [leaf, FIRST_TERM + term]; 0 for the derivatives
    scales: Array
    unit: float  # the integer that stands for a product of 1


class Shrinkage(NamedTuple):
    linear_lambda: float
    rate: float  # multiplies each model
    max_step: float  # a leaf stays constant if its model could exceed this within its ranges


class LinearKernels(Protocol):
    """The steps of a fit, in order. All arrays are contiguous, and no step waits for the device."""

    def list_columns(
        self, trees: BinTrees, leaf_counts: Array, column_of: Array, models: LeafModels
    ) -> None:
        """Give each leaf the distinct columns on its way up to the root, as many as have room.

        `column_of` is int32 [feature], with NO_COLUMN for a feature that no model may use.
        """

    def find_ranges(self, rows: LeafRows, models: LeafModels, keys: Array) -> None:
        """Raise `keys` [2, leaf, FIRST_TERM + term] to those of the values and of their negatives.

        Keys are int64, and ordered as their floats are. A derivative counts with both signs.
        Only sampled rows without a NaN in their leaf's columns count.
        """

    def sum_products(self, rows: LeafRows, models: LeafModels, scaling: Scaling) -> Array:
        """The normal equations of those rows, as int64 [leaf, sum]."""

    def solve(
        self, sums: Array, scaling: Scaling, shrinkage: Shrinkage, models: LeafModels
    ) -> None:
        """Fill in `models`, by Cholesky's method. A leaf that stays constant gets size 0.

        A column without a coefficient is left out, unless it must send NaN to the fallback.
        """

    def add_outputs(self, values: Array, leaves: Array, models: LeafModels, totals: Array) -> None:
        """Add to `totals` [tree, row] the very outputs that prediction gives."""


def sums_per_leaf(terms: int) -> int:
    return FIRST_LINE + (terms + 1) * (terms + 4) // 2


def scaling_of(
    fuse: Callable[[ElementwiseFunction], ElementwiseKernel], keys: Array, rows: int
) -> Scaling:
    """From what `find_ranges` found in a table of so many rows. It reuses the memory of `keys`."""
    highest, lowest = keys.reshape(2, -1)
    out = highest.view(np.float64), lowest.view(np.float64)
    fuse(_center_and_scale)(highest, lowest, out=out)
    centers, scales = keys.view(np.float64)
    # A product must be rounded as a float64, and the sum of all must fit an int64.
    return Scaling(centers, scales, 2.0 ** min(50, 62 - rows.bit_length()))


def _half_of(key: Value) -> Value:
    return from_bits(where(key < 0, key ^ MAGNITUDE, key)) * 0.5


def _center_and_scale(highest: Value, negated_lowest: Value) -> tuple[Value, Value]:
    center = _half_of(highest) - _half_of(negated_lowest)
    radius = _half_of(highest) + _half_of(negated_lowest)
    varies = radius > abs(center) * LEAST_SPREAD  # false too for the NaN of a leaf without rows
    return where(varies, center, 0.0), where(varies, 1 / radius, 0.0)
