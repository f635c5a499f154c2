"""Moves the rows of each expanded node into its children's lists. The binned data never moves."""

from typing import Any, NamedTuple

import numpy as np

from gpu_gbm.backend.binning.binned import NARROW_BINS
from gpu_gbm.backend.records import HostArray

from ..intrinsics import atomic_add
from ..jit import helper, subroutine
from .binned import BinMatrix, bin_index_at, goes_left
from .state import Needed, Rows, Trees, claim, owner_of, rows_of

PARTITION_CHUNK = 8192
SUSPECTS = 2048


class Partitioning(NamedTuple):
    data: BinMatrix
    feature_starts: HostArray  # as in SparseBinIndices
    feature_rows: HostArray
    tasks: HostArray  # from here on by tree
    marks: HostArray
    node_rows: HostArray  # views the nodes' `rows`


@subroutine
def mark_rows(trees: Trees, counts: HostArray, work: Partitioning) -> None:
    """Mark the rows that store a sparse feature about to be split, so that no others are searched.

    A thread owns a task. Two may mark one row, but with the same value: the expansion step's
    number. A stale mark only costs a lookup.
    """
    while len(work.feature_rows):
        tree, task = claim(trees.queue, counts)
        if tree < 0:
            return
        feature = trees.nodes[tree, work.tasks[tree, task].node].split.feature
        for at in range(work.feature_starts[feature], work.feature_starts[feature + 1]):
            work.marks[tree, work.feature_rows[at]] = trees.states[tree].expansion_steps & 255


@helper
def _divide_narrow(
    data: BinMatrix,
    feature: Any,
    split: Any,
    members: HostArray,
    rows: HostArray,
    scratch: HostArray,
) -> int:
    """Each row is written to both sides, and only one side moves on: no branch to mispredict."""
    table = scratch[2]
    column = data.narrow[feature.column * data.column_stride :]
    for bin_index in range(NARROW_BINS):
        table[bin_index] = goes_left(feature, split, members, bin_index)
    lefts = 0
    for at in range(len(rows)):
        row = rows[at]
        scratch[0, np.uint64(lefts)] = scratch[1, np.uint64(at - lefts)] = row
        lefts += table[column[np.uint64(row * data.row_stride)]]
    return lefts


@helper
def _divide_by_set(
    data: BinMatrix,
    feature: Any,
    split: Any,
    members: HostArray,
    rows: HostArray,
    scratch: HostArray,
) -> int:
    """For a wide categorical column. A bin index's low bits tell most rows that they go right."""
    suspects = scratch[2, :SUSPECTS]
    column = data.wide[feature.column - data.narrow_columns]
    for at in range(SUSPECTS):
        suspects[at] = 0
    for at in range(split.set_size):
        suspects[members[at] % SUSPECTS] = 1
    lefts = 0
    for at in range(len(rows)):
        row = scratch[0, np.uint64(lefts)] = scratch[1, np.uint64(at - lefts)] = rows[at]
        bin_index = column[np.uint64(row)] + 0
        if suspects[bin_index & SUSPECTS - 1]:
            lefts += goes_left(feature, split, members, bin_index)
    return lefts


@subroutine
def partition_rows(
    trees: Trees,
    counts: HostArray,
    scratch: HostArray,
    rows: Rows,
    work: Partitioning,
    mixed: Needed,
) -> None:
    """Divide each task's rows between its children.

    A thread owns a chunk, divides it in `scratch`, and reserves room for both halves with atomics.
    The left child fills its parent's range from the front and the right child from the back, so
    neither needs its size in advance.
    """
    data, _, _, tasks, marks, node_rows = work
    while True:
        tree, chunk = claim(trees.queue, counts)
        if tree < 0:
            return
        state, nodes = trees.states[tree], trees.nodes[tree]
        task = tasks[tree, owner_of(chunk, tasks[tree], state.tasks)]
        node = nodes[task.node]
        members = trees.node_sets[tree, task.node]
        feature = data.features[node.split.feature]
        begin = (chunk - task.first_chunk) * PARTITION_CHUNK
        own = rows_of(rows, tree, task.node, node)[begin : begin + PARTITION_CHUNK]

        lefts = 0
        if mixed is None or feature.column < data.narrow_columns:
            lefts = _divide_narrow(data, feature, node.split, members, own, scratch)
        elif feature.column < data.columns and feature.categorical and feature.most_freq_bin < 0:
            lefts = _divide_by_set(data, feature, node.split, members, own, scratch)
        else:
            is_sparse = feature.column == data.columns
            mark = state.expansion_steps & 255
            absent_left = goes_left(feature, node.split, members, -1)
            for at in range(len(own)):
                row = scratch[0, lefts] = scratch[1, at - lefts] = own[at]
                if is_sparse and marks[tree, row] != mark:
                    lefts += absent_left
                else:
                    lefts += goes_left(
                        feature, node.split, members, bin_index_at(data, feature, row)
                    )

        for side in range(2):
            child = node.child + side
            count = len(own) - lefts if side else lefts
            filled = atomic_add(node_rows[tree], child, count)
            first = nodes[child].anchor + (-filled - count if side else filled)
            target = rows.lists[tree, (node.depth + 1) % 2, first:]
            for at in range(count):
                target[at] = scratch[side, at]
