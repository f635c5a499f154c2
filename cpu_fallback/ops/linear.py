"""The passes over trees and rows that linear leaves take. backend/ops/linear.py has the rules.

A thread sorts a block of rows by leaf, and stages each leaf's values side by side, so that the
arithmetic runs on vectors. Threads meet only in integer atomics.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gpu_gbm.backend.binning import ZERO
from gpu_gbm.backend.ops.expression import ROUNDER
from gpu_gbm.backend.ops.linear import (
    COMPLETE,
    FIRST_LINE,
    FIRST_TERM,
    GRADIENT,
    HESSIAN,
    INCOMPLETE,
    LOWEST_KEY,
    MAGNITUDE,
    NO_COLUMN,
    LeafModels,
    LeafRows,
    Scaling,
    Shrinkage,
    sums_per_leaf,
)
from gpu_gbm.backend.records import HostArray
from gpu_gbm.backend.tree.grower import BinTrees

from ..intrinsics import atomic_add, atomic_max
from ..jit import helper, kernel, subroutine
from ..threads import Threads
from .linear_solver import solve_leaves

BLOCK = 8192  # rows; their values should stay in the cache
GRAIN = 2  # the fewest blocks worth a thread


class _Scratch(NamedTuple):
    order: HostArray  # uint32: the block's sampled rows, by leaf
    starts: HostArray  # uint32: where each leaf's begin, and then their number
    staged: HostArray  # float64 [FIRST_TERM + term, place]: one leaf's numbers
    extra: HostArray  # float64 [place]


@kernel
def _list_columns(
    nodes: HostArray,
    column_of: HostArray,
    parents: HostArray,
    sizes: HostArray,
    columns: HostArray,
) -> None:
    """For one tree. Its internal nodes lie at the start of `parents`, and its leaves at the end."""
    for node in range(len(nodes)):
        parents[nodes[node]["left"]] = parents[nodes[node]["right"]] = node
    for leaf in range(len(nodes) + 1):
        size = 0
        node = ~leaf
        while node and len(nodes) and size < columns.shape[1]:
            node = parents[node]
            column = column_of[nodes[node]["feature"]]
            is_new = column != NO_COLUMN
            for term in range(size):
                is_new &= columns[leaf, term] != column
            if is_new:
                columns[leaf, size] = column
                size += 1
        sizes[leaf] = size


@subroutine
def _sort_block(leaves: HostArray, is_sampled: HostArray, first: int, scratch: _Scratch) -> None:
    """A counting sort of the block that begins at row `first`, from its last row down."""
    order, starts = scratch.order, scratch.starts
    end = min(first + BLOCK, len(leaves))
    for leaf in range(len(starts)):
        starts[leaf] = 0
    for row in range(np.uint64(first), np.uint64(end)):
        starts[np.uint32(leaves[row])] += is_sampled[row]
    for leaf in range(1, len(starts)):
        starts[leaf] += starts[leaf - 1]
    for before in range(end - first):
        last = np.uint64(end - 1 - before)
        if is_sampled[last]:
            own = np.uint32(leaves[last])
            starts[own] -= 1
            order[starts[own]] = last


@helper
def _gather(source: HostArray, run: HostArray, target: HostArray) -> bool:
    """Returns whether there is a NaN."""
    for place in range(len(run)):
        target[place] = source[run[place]]
    nans = 0
    for place in range(len(run)):  # a loop of its own, which runs on vectors
        value = target[place]
        target[place] = 0.0 if abs(value) <= ZERO else value
        nans += value != value
    return nans > 0


@helper
def _stage(rows: LeafRows, tree: int, columns: HostArray, run: HostArray, staged: HostArray) -> int:
    """Copy the numbers of those rows of `run` that have no NaN in `columns`, and count them."""
    count = len(run)
    for term in range(len(columns)):
        line = staged[FIRST_TERM + term]
        if _gather(rows.values[columns[term]], run[:count], line):
            kept = 0
            for place in range(count):
                run[np.uint64(kept)] = run[place]
                kept += line[place] == line[place]
            for earlier in range(FIRST_TERM, FIRST_TERM + term + 1):
                kept = 0  # `line` comes last, as it tells which rows stay
                for place in range(count):
                    value = line[place]
                    staged[earlier, np.uint64(kept)] = staged[earlier, place]
                    kept += value == value
            count = kept
    _gather(rows.gradients[tree], run[:count], staged[GRADIENT])
    _gather(rows.hessians[tree], run[:count], staged[HESSIAN])
    return count


@kernel
def _find_ranges(
    rows: LeafRows, models: LeafModels, tree: int, first: int, scratch: _Scratch, keys: HostArray
) -> None:
    _sort_block(rows.leaves[tree], rows.is_sampled, first, scratch)
    room = len(scratch.starts) - 1
    for own in range(room):
        leaf = tree * room + own
        size = models.sizes[leaf]
        run = scratch.order[scratch.starts[own] : scratch.starts[own + 1]]
        if not size or not len(run):
            continue
        count = _stage(rows, tree, models.columns[leaf, :size], run, scratch.staged)
        for at in range(FIRST_TERM + size):
            line = scratch.staged[at]
            highest = negated_lowest = LOWEST_KEY
            for place in range(count):
                bits = int(np.float64(line[place]).view(np.int64))
                key = bits ^ (bits >> 63 & MAGNITUDE)
                highest, negated_lowest = max(highest, key), max(negated_lowest, ~key)
            if at < FIRST_TERM:
                highest = negated_lowest = max(highest, negated_lowest)
            atomic_max(keys[0, leaf], at, highest)
            atomic_max(keys[1, leaf], at, negated_lowest)


@helper
def _rounded(value: float) -> int:
    return int(np.float64(value + ROUNDER).view(np.int64) - np.float64(ROUNDER).view(np.int64))


@helper
def _total(line: HostArray, count: int) -> int:
    total = 0
    for place in range(count):
        total += _rounded(line[place])
    return total


@helper
def _dot(one: HostArray, other: HostArray, count: int) -> int:
    total = 0
    for place in range(count):
        total += _rounded(one[place] * other[place])
    return total


@subroutine
def _add_equations(scratch: _Scratch, size: int, count: int, sums: HostArray) -> None:
    """From a leaf's staged numbers, which are scaled."""
    staged, weighted = scratch.staged, scratch.extra
    gradients, hessians = staged[GRADIENT], staged[HESSIAN]
    atomic_add(sums, FIRST_LINE, _total(gradients, count))
    atomic_add(sums, FIRST_LINE + 1, _total(hessians, count))
    at = FIRST_LINE + 2
    for term in range(size):
        line = staged[FIRST_TERM + term]
        for place in range(count):
            weighted[place] = hessians[place] * line[place]
        atomic_add(sums, at, _dot(gradients, line, count))
        atomic_add(sums, at + 1, _total(weighted, count))
        for other in range(term + 1):
            atomic_add(sums, at + 2 + other, _dot(weighted, staged[FIRST_TERM + other], count))
        at += term + 3


@kernel
def _sum_products(
    rows: LeafRows,
    models: LeafModels,
    tree: int,
    first: int,
    scratch: _Scratch,
    scaling: Scaling,
    sums: HostArray,
) -> None:
    _sort_block(rows.leaves[tree], rows.is_sampled, first, scratch)
    room = len(scratch.starts) - 1
    for own in range(room):
        leaf = tree * room + own
        size = models.sizes[leaf]
        run = scratch.order[scratch.starts[own] : scratch.starts[own + 1]]
        if not size or not len(run):
            continue
        count = _stage(rows, tree, models.columns[leaf, :size], run, scratch.staged)
        atomic_add(sums[leaf], COMPLETE, count)
        atomic_add(sums[leaf], INCOMPLETE, len(run) - count)
        for at in range(FIRST_TERM + size):
            line = scratch.staged[at]
            center = scaling.centers[leaf, at]
            scale = scaling.scales[leaf, at] * (scaling.unit if at < FIRST_TERM else 1.0)
            for place in range(count):
                line[place] = (line[place] - center) * scale
        _add_equations(scratch, size, count, sums[leaf])


@kernel
def _add_outputs(
    values: HostArray,
    leaves: HostArray,
    models: LeafModels,
    begin: int,
    end: int,
    totals: HostArray,
) -> None:
    room = len(models.sizes) // len(leaves)
    for tree in range(len(leaves)):
        for row in range(np.uint64(begin), np.uint64(end)):
            leaf = np.uint64(tree * room + leaves[tree, row])
            output = models.constants[leaf]
            is_missing = False
            for term in range(models.sizes[leaf]):
                column = models.columns[leaf, term]
                if column != NO_COLUMN:
                    value = np.float64(values[np.uint32(column), row])
                    is_missing |= value != value
                    output += models.coefficients[leaf, term] * (
                        0.0 if abs(value) <= ZERO else value
                    )
            totals[tree, row] += models.fallbacks[leaf] if is_missing else output


class CpuLinearKernels:
    """Implements `LinearKernels`."""

    def __init__(self, threads: Threads) -> None:
        self._threads = threads

    def list_columns(
        self, trees: BinTrees, leaf_counts: HostArray, column_of: HostArray, models: LeafModels
    ) -> None:
        room = len(models.sizes) // len(leaf_counts)
        parents = np.empty(2 * room, np.int64)
        for tree, count in enumerate(leaf_counts.tolist()):
            nodes = trees.internal_nodes[tree, : count - 1]
            own = slice(tree * room, (tree + 1) * room)
            _list_columns(nodes, column_of, parents, models.sizes[own], models.columns[own])

    def find_ranges(self, rows: LeafRows, models: LeafModels, keys: HostArray) -> None:
        self._by_block(_find_ranges, rows, models, keys)

    def sum_products(self, rows: LeafRows, models: LeafModels, scaling: Scaling) -> HostArray:
        leaves, width = models.columns.shape
        sums = np.zeros((leaves, sums_per_leaf(width)), np.int64)
        self._by_block(_sum_products, rows, models, scaling, sums)
        return sums

    def solve(
        self, sums: HostArray, scaling: Scaling, shrinkage: Shrinkage, models: LeafModels
    ) -> None:
        solve_leaves(sums, scaling, shrinkage, models, np.empty(sums.shape[1]))

    def add_outputs(
        self, values: HostArray, leaves: HostArray, models: LeafModels, totals: HostArray
    ) -> None:
        def add(begin: int, end: int) -> None:
            _add_outputs(values, leaves, models, begin, end, totals)

        self._threads.split(add, leaves.shape[1], 1 + GRAIN * BLOCK // len(leaves))

    def _by_block(
        self, work: Callable[..., None], rows: LeafRows, models: LeafModels, *arguments: object
    ) -> None:
        trees, count = rows.leaves.shape
        leaves, width = models.columns.shape

        def take(begin: int, end: int) -> None:
            scratch = _Scratch(
                np.empty(BLOCK, np.uint32),
                np.empty(leaves // trees + 1, np.uint32),
                np.empty((FIRST_TERM + width, BLOCK + 8)),  # so that lines differ in cache set
                np.empty(BLOCK),
            )
            for item in range(begin, end):
                block, tree = divmod(item, trees)
                work(rows, models, tree, block * BLOCK, scratch, *arguments)

        self._threads.split(take, trees * -(-count // BLOCK), GRAIN)
