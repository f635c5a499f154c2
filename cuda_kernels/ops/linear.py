"""Fits linear leaves: launches linear.cu and linear_solver.cu."""

import numpy as np

from gpu_gbm.backend.binning import ZERO
from gpu_gbm.backend.ops import linear
from gpu_gbm.backend.ops.linear import LeafModels, LeafRows, Scaling, Shrinkage, sums_per_leaf
from gpu_gbm.backend.ops.tallies import GPU_COPIES, copies_for
from gpu_gbm.backend.records import Array, HostArray, record
from gpu_gbm.backend.tree.grower import BinTrees

from ..runtime import Gpu, Kernel
from ..source import c_type, pointer, source

THREADS = 256
BLOCKS_PER_MULTIPROCESSOR = 8
SOLVER_THREADS = 32  # there are few leaves, so small blocks reach more multiprocessors

_MACROS = {
    name: value
    for name, value in vars(linear).items()
    if name.isupper() and isinstance(value, int | float)
}
LEAF_MODELS = record(
    "LeafModels",
    sizes=pointer("int"),
    columns=pointer("int"),
    coefficients=pointer("double"),
    constants=pointer("double"),
    fallbacks=pointer("const double"),
    room=np.int64,  # leaves for each tree
    width=np.int64,  # terms for each leaf
)
LEAF_ROWS = record(
    "LeafRows",
    values=pointer("const void"),
    leaves=pointer("const int"),
    is_sampled=pointer("const bool"),
    gradients=pointer("const float"),
    hessians=pointer("const float"),
    trees=np.int64,
    count=np.int64,
)
LEAF_SCALING = record(
    "LeafScaling", centers=pointer("const double"), scales=pointer("const double"), unit=np.float64
)
LEAF_SHRINKAGE = record("LeafShrinkage", **dict.fromkeys(Shrinkage._fields, np.float64))


def _models(models: LeafModels, trees: int) -> HostArray:
    leaves, width = models.columns.shape
    return np.array([(*map(Gpu.address, models), leaves // trees, width)], LEAF_MODELS)


def _scaling(scaling: Scaling) -> HostArray:
    centers, scales, unit = scaling
    return np.array([(Gpu.address(centers), Gpu.address(scales), unit)], LEAF_SCALING)


class CudaLinearKernels:
    """Implements `LinearKernels`."""

    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu

    def list_columns(
        self, trees: BinTrees, leaf_counts: Array, column_of: Array, models: LeafModels
    ) -> None:
        count = len(leaf_counts)
        nodes = trees.internal_nodes
        stride = trees.sets.shape[1]
        parents = self._gpu.xp.empty(2 * len(models.sizes), np.int32)
        self._kernel("list_leaf_columns")(
            count, THREADS, nodes, stride, leaf_counts, column_of, parents, _models(models, count)
        )

    def find_ranges(self, rows: LeafRows, models: LeafModels, keys: Array) -> None:
        self._over_rows("find_leaf_ranges", rows, models, keys)

    def sum_products(self, rows: LeafRows, models: LeafModels, scaling: Scaling) -> Array:
        leaves, width = models.columns.shape
        size = sums_per_leaf(width)
        copies = copies_for(rows.leaves.size, leaves * size, GPU_COPIES)
        sums = self._gpu.xp.zeros((copies, leaves, size), np.int64)
        self._over_rows("sum_leaf_products", rows, models, _scaling(scaling), sums, copies, size)
        return sums.sum(axis=0) if copies > 1 else sums[0]

    def solve(
        self, sums: Array, scaling: Scaling, shrinkage: Shrinkage, models: LeafModels
    ) -> None:
        self._gpu.kernel(source("ops/linear_solver.cu", **_MACROS), "solve_leaves")(
            -(-len(sums) // SOLVER_THREADS),
            SOLVER_THREADS,
            sums,
            self._gpu.xp.empty(sums.shape, np.float64),
            *sums.shape,
            _scaling(scaling),
            np.array([tuple(shrinkage)], LEAF_SHRINKAGE),
            _models(models, 1),
        )

    def add_outputs(self, values: Array, leaves: Array, models: LeafModels, totals: Array) -> None:
        rows = LeafRows(values, leaves, None, None, None)
        self._over_rows("add_leaf_outputs", rows, models, totals)

    def _kernel(self, name: str, value_type: str = "float") -> Kernel:
        code = source("ops/linear.cu", VALUE=value_type, ZERO=ZERO, **_MACROS)
        return self._gpu.kernel(code, name)

    def _over_rows(self, name: str, rows: LeafRows, models: LeafModels, *arguments: object) -> None:
        most = BLOCKS_PER_MULTIPROCESSOR * self._gpu.multiprocessors
        self._kernel(name, c_type(rows.values.dtype))(
            min(-(-rows.leaves.size // THREADS), most),
            THREADS,
            np.array([(*map(Gpu.address, rows), *rows.leaves.shape)], LEAF_ROWS),
            _models(models, len(rows.leaves)),
            *arguments,
        )
