"""A forest packed for prediction from raw values.

Prediction has two steps. First each value that some split reads becomes a small integer *key*: its
rank among that feature's thresholds or categories. Then rows walk the trees on keys alone, so the
walk is the same for every input type, and has no floating point and no test for missing values.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np

from gpu_gbm.backend.records import Array, HostArray, record

# How a column makes keys. Key 0 is a missing value, or a category that no split names.
RANKED = 0  # 1 + how many thresholds lie below the value
RANKED_UNLESS_ZERO = 1  # the same, but zero is missing too
MATCHED = 2  # 1 + the position of the value's integer part among the categories

KEY_COLUMN = record(
    "KeyColumn",
    feature=np.int32,
    kind=np.int32,
    first_cut=np.int32,  # its thresholds or categories, in `PackedForest.cuts`
    cuts=np.int32,
)

# A numerical node goes right if key - MISSING_RIGHT > threshold. That is unsigned, so with the flag
# the missing key wraps round to the largest. A node BY_CATEGORY goes left if bit `key` is set in
# the bit set that begins at word `threshold`.
MISSING_RIGHT, BY_CATEGORY, COLUMN_SHIFT = 1, 2, 2
INTERNAL_NODE = record(
    "InternalNode",
    decision=np.uint32,  # key column << COLUMN_SHIFT | BY_CATEGORY | MISSING_RIGHT
    threshold=np.uint32,
    left=np.int32,  # an internal node or ~leaf, both numbered through the whole forest
    right=np.int32,
)
ROOT = record("TreeRoot", node=np.int32, first_leaf=np.int32)  # `node` is an internal node or ~leaf


@dataclass(frozen=True, eq=False)
class PackedForest:
    classes: int  # tree t adds to class t % classes
    columns: HostArray  # KEY_COLUMN, by ascending feature
    cuts: HostArray  # float64, ascending within each column, whose last is +inf
    roots: HostArray  # ROOT
    internal_nodes: HostArray  # INTERNAL_NODE
    category_words: HostArray  # uint32; every bit set covers all its column's keys
    leaf_values: HostArray  # float64

    @property
    def key_type(self) -> type[np.uint16 | np.uint32]:
        return np.uint16 if self.columns["cuts"].max(initial=0) < 2**16 else np.uint32

    @cached_property
    def zero_keys(self) -> HostArray:
        """Each column's key of zero, which is what a sparse row leaves out."""
        first, kind = self.columns["first_cut"], self.columns["kind"]
        below = np.add.reduceat(self.cuts < 0, first, dtype=np.int64)
        named = self.cuts[first + below] == 0
        present = np.where(kind == MATCHED, named, kind != RANKED_UNLESS_ZERO)
        return np.asarray((below + 1) * present, self.key_type)


class EarlyStop(NamedTuple):
    """After every `period` iterations, a row whose margin exceeds `margin` takes no more trees.

    The margin is the best class's lead over the second. A lone score competes with its negative.
    """

    period: int
    margin: float


class Predictor(Protocol):
    """A forest on one device. Any number of threads may call it at once.

    `values` is a matrix of real numbers in any order or stride, on the host or on this device.
    Feature f is its column `positions[f]`. It may also be a SparseMatrix by row, whose columns are
    the features in order. The trees used are `first` to `last`, exclusive, and are whole
    iterations. Results are in the back end's memory.
    """

    def scores(self, values: Any, positions: HostArray, first: int, last: int) -> Array:
        """float64 [class, row]: the sum of the rows' leaves, added in the trees' order."""

    def leaves(self, values: Any, positions: HostArray, first: int, last: int) -> Array:
        """int32 [row, tree]: each row's leaf."""


@runtime_checkable
class StoppingPredictor(Predictor, Protocol):
    """A back end's own predictor, whose kernels can leave trees out."""

    def early_scores(
        self, values: Any, positions: HostArray, first: int, last: int, stop: EarlyStop
    ) -> Array:
        """`scores`, of just the trees that each row takes."""
