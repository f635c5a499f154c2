"""Checks of the kernels that fit linear leaves."""

from collections.abc import Iterator

import numpy as np

from gpu_gbm.backend import Backend
from gpu_gbm.backend.ops.linear import (
    FIRST_TERM,
    LOWEST_KEY,
    NO_COLUMN,
    LeafModels,
    LeafRows,
    Shrinkage,
    scaling_of,
)
from gpu_gbm.backend.tree.grower import GROWN_NODE, BinTrees
from gpu_gbm.selfcheck.comparison import Check, Output

ROWS = 9_001
TREES, LEAVES, COLUMNS = 2, 7, 4


def linear_fits(backend: Backend) -> Iterator[Output]:
    """On chains of splits, over columns with an offset, with NaN, and that repeat another."""
    rng = np.random.default_rng(0)
    xp, kernels = backend.xp, backend.linear
    nodes = np.zeros((TREES, LEAVES - 1), GROWN_NODE)
    nodes["feature"] = [0, 1, 4, 2, 1, 3], [3, 4, 3, 2, 0, 1]
    nodes["left"] = ~np.arange(LEAVES - 1)
    nodes["right"] = [*range(1, LEAVES - 1), -LEAVES]
    trees = BinTrees(backend.to_device(nodes), xp.zeros((*nodes.shape, 1), np.int32))
    counts = xp.full(TREES, LEAVES, np.int32)
    shape = TREES * LEAVES, COLUMNS
    sizes, columns = xp.zeros(shape[0], np.int32), xp.zeros(shape, np.int32)
    models = LeafModels(sizes, columns, xp.zeros(shape), xp.zeros(shape[0]), xp.ones(shape[0]))
    column_of = backend.to_device(np.array([*range(COLUMNS), NO_COLUMN], np.int32))
    kernels.list_columns(trees, counts, column_of, models)
    yield Output("list_leaf_columns", "columns", backend.to_host(columns).copy())

    values = rng.normal(size=(COLUMNS, ROWS))
    values[0] += 1e9
    values[1, ::9] = np.nan
    values[3] = 2 * values[2]
    leaves = rng.integers(0, LEAVES, (TREES, ROWS), np.int32)
    gradients, hessians = rng.random((2, TREES, ROWS), np.float32)
    arrays = values, leaves, rng.random(ROWS) < 0.8, gradients - 0.5, hessians
    rows = LeafRows._make(map(backend.to_device, arrays))
    keys = xp.full((2, shape[0], FIRST_TERM + COLUMNS), LOWEST_KEY, np.int64)
    kernels.find_ranges(rows, models, keys)
    yield Output("find_leaf_ranges", "keys", backend.to_host(keys).copy())
    scaling = scaling_of(backend.fuse, keys, ROWS)
    sums = kernels.sum_products(rows, models, scaling)
    yield Output("sum_leaf_products", "sums", backend.to_host(sums))
    kernels.solve(sums, scaling, Shrinkage(0.0, 0.1, 2.0), models)
    for name, array in models._asdict().items():
        yield Output("solve_leaves", name, backend.to_host(array))
    totals = xp.ones((TREES, ROWS))
    kernels.add_outputs(rows.values, rows.leaves, models, totals)
    yield Output("add_leaf_outputs", "scores", backend.to_host(totals))


CHECKS: dict[str, Check] = {"linear fits": linear_fits}
