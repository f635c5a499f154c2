"""Prediction on the CPU: a block of rows becomes keys, and then takes one tree after another.

Finding a leaf is a chain of loads that wait for each other, and its turns cannot be guessed. So
eight lookups, the *lanes*, advance side by side without a branch until the last has reached its
leaf.
"""

from functools import cached_property
from typing import Any

import numpy as np

from gpu_gbm.backend.binning import readable_type
from gpu_gbm.backend.predict.forest import (
    BY_CATEGORY,
    COLUMN_SHIFT,
    MISSING_RIGHT,
    EarlyStop,
    PackedForest,
)
from gpu_gbm.backend.records import HostArray
from gpu_gbm.backend.sparse import SparseMatrix

from ..jit import helper, kernel, subroutine
from ..threads import Threads
from .keys import LANES, make_keys, set_entry_keys

BLOCK_ROWS = 256
KEYS_PER_BLOCK = 2**17  # wide rows come in smaller blocks, which stay in the second-level cache
GRAIN = 2**15  # the fewest (row, tree) pairs worth a thread
CHUNK = 2**22  # pairs or values per kernel call: it bounds a conversion, and the wait for Ctrl-C

# A node is four int32. A negative threshold is ~(the first word of a bit set).
KEY, THRESHOLD, LEFT, RIGHT, NODE_SIZE = range(5)

IN_ORDER = tuple(range(LANES))

u64 = np.uint64  # an unsigned index skips the check for a negative one
_NO_SCORES, _NO_LEAVES = np.empty((0, 0)), np.empty((0, 0), np.int32)


def _node_table(forest: PackedForest) -> HostArray:
    """The leaves, last first, and then the internal nodes, so that n or ~leaf is at `leaves + n`.

    A leaf leads to itself, so a lane that has arrived can keep stepping.
    """
    internal_nodes = forest.internal_nodes
    leaves = len(forest.leaf_values)
    decision = internal_nodes["decision"]
    threshold = internal_nodes["threshold"].astype(np.int32)
    table = np.zeros((leaves + len(internal_nodes), NODE_SIZE), np.int32)
    table[:leaves, LEFT] = table[:leaves, RIGHT] = np.arange(-leaves, 0)
    table[leaves:, KEY] = (2 * (decision >> COLUMN_SHIFT) + (decision & MISSING_RIGHT)) * LANES
    table[leaves:, THRESHOLD] = np.where(decision & BY_CATEGORY, ~threshold, threshold)
    table[leaves:, LEFT], table[leaves:, RIGHT] = internal_nodes["left"], internal_nodes["right"]
    return table.ravel()


@helper
def _step(forest: tuple[HostArray, int, Any], keys: HostArray, lane: int, node: int) -> Any:
    table, leaves, words = forest
    at = (leaves + node) * NODE_SIZE
    key, threshold = keys[u64(table[u64(at + KEY)] + lane)], table[u64(at + THRESHOLD)]
    right = key > threshold
    if len(words):  # the same throughout, so the compiler makes two loops
        by_category = threshold >> 31  # a mask
        word = words[u64((~threshold + (key >> 5)) & by_category)]
        right ^= word >> (key & 31) & by_category & 1 != 0
    return table[u64(at + LEFT + right)]


@helper
def _descend(
    forest: tuple[HostArray, int, Any], keys: HostArray, lanes: Any, nodes: HostArray
) -> None:
    """Take each lane from its node down to a ~leaf. Separate variables stay in registers.

    `lanes` says where in `keys` each one's first key is.
    """
    a, b, c, d = nodes[0], nodes[1], nodes[2], nodes[3]
    e, f, g, h = nodes[4], nodes[5], nodes[6], nodes[7]
    while a & b & c & d & e & f & g & h >= 0:
        a, b = _step(forest, keys, lanes[0], a), _step(forest, keys, lanes[1], b)
        c, d = _step(forest, keys, lanes[2], c), _step(forest, keys, lanes[3], d)
        e, f = _step(forest, keys, lanes[4], e), _step(forest, keys, lanes[5], f)
        g, h = _step(forest, keys, lanes[6], g), _step(forest, keys, lanes[7], h)
    nodes[0], nodes[1], nodes[2], nodes[3] = a, b, c, d
    nodes[4], nodes[5], nodes[6], nodes[7] = e, f, g, h


@subroutine
def _predict_block(
    forest: tuple[HostArray, int, Any],
    roots: HostArray,
    leaf_values: HostArray,
    keys: HostArray,
    nodes: HostArray,
    scores: HostArray,
    leaves: HostArray,
    begin: int,
    rows: int,
) -> None:
    """Send `rows` rows down every tree. A lone row gives each lane a tree of its own."""
    groups = -(-rows // LANES)
    together = LANES if rows == 1 else 1
    k = 0
    for first in range(0, len(roots), together):
        trees = min(together, len(roots) - first)
        nodes[: groups * LANES] = roots[first].node
        for tree in range(1, trees):
            nodes[tree] = roots[first + tree].node
        for group in range(groups):
            _descend(forest, keys[group], IN_ORDER, nodes[group * LANES :])
        for tree in range(trees):
            reached = nodes[tree:]
            if len(scores):
                totals = scores[k, begin:]
                for row in range(rows):
                    totals[row] += leaf_values[u64(~reached[row])]
                k = k + 1 if k + 1 < len(scores) else 0
            else:
                numbers = leaves[begin:, first + tree]
                for row in range(rows):
                    numbers[row] = ~reached[row] - roots[first + tree].first_leaf


@helper
def _margin(scores: HostArray) -> float:
    best, second = scores[0], -scores[0] if len(scores) == 1 else -np.inf
    for k in range(1, len(scores)):
        best, second = max(best, scores[k]), max(second, min(best, scores[k]))
    margin: float = abs(best - second)
    return margin


@helper
def _predict_until_clear(
    forest: tuple[HostArray, int, Any],
    roots: HostArray,
    leaf_values: HostArray,
    keys: HostArray,
    nodes: HostArray,
    scores: HostArray,
    rows: int,
    stop: EarlyStop,
) -> None:
    """Add up a block's `scores`. Its keys stay put, and the rows that go on fill the lanes."""
    going = nodes[BLOCK_ROWS:]
    for row in range(rows):
        going[row] = row
    all_keys, stage = keys.reshape(-1), stop.period * len(scores)
    for first in range(0, len(roots), stage):
        for begin in range(0, rows, LANES):
            own, lanes = going[begin : min(begin + LANES, rows)], nodes[LANES:]
            for lane in range(LANES):  # spare lanes repeat the last row
                row = own[min(lane, len(own) - 1)]
                lanes[lane] = row // LANES * keys.shape[1] + row % LANES
            k = 0
            for tree in range(first, min(first + stage, len(roots))):
                nodes[:LANES] = roots[tree].node
                _descend(forest, all_keys, lanes, nodes)
                for lane in range(len(own)):
                    scores[k, u64(own[lane])] += leaf_values[u64(~nodes[lane])]
                k = k + 1 if k + 1 < len(scores) else 0
        left = 0
        for row in going[:rows]:
            going[left] = row
            left += _margin(scores[:, row]) <= stop.margin
        rows = left


@kernel
def _predict(
    matrix: HostArray,
    begin: int,
    positions: HostArray,
    columns: HostArray,
    cuts: HostArray,
    roots: HostArray,
    table: HostArray,
    words: HostArray,
    leaf_values: HostArray,
    keys: HostArray,
    scratch: HostArray,
    scores: HostArray,
    leaves: HostArray,
    stop: EarlyStop | None,
) -> None:
    """Predict `matrix`, which is the rows from `begin` on, into whichever output is not empty."""
    forest = table, len(leaf_values), words
    height = len(keys) * LANES
    values, integers = scratch[:BLOCK_ROWS], scratch[BLOCK_ROWS:]
    found, nodes = integers.view(np.uint32), integers.view(np.int32)
    for offset in range(0, len(matrix), height):
        block = matrix[offset : offset + height]
        for index in range(len(columns)):
            column = columns[index]
            source = block[:, positions[column.feature]]
            own_cuts = cuts[column.first_cut : column.first_cut + column.cuts]
            make_keys(source, column.kind, own_cuts, keys[:, index * 2 * LANES :], values, found)
        first_row = begin + offset
        rows = len(block)
        if stop is None:  # settled when it is compiled
            _predict_block(forest, roots, leaf_values, keys, nodes, scores, leaves, first_row, rows)
        else:
            own = scores[:, first_row:]
            _predict_until_clear(forest, roots, leaf_values, keys, nodes, own, rows, stop)


@kernel
def _predict_sparse(
    starts: HostArray,
    features: HostArray,
    stored: HostArray,
    begin: int,
    lookup: tuple[HostArray, HostArray, HostArray, HostArray],
    roots: HostArray,
    table: HostArray,
    words: HostArray,
    leaf_values: HostArray,
    keys: HostArray,
    scratch: HostArray,
    scores: HostArray,
    leaves: HostArray,
    stop: EarlyStop | None,
) -> None:
    """The same for CSR arrays. `keys` are those of zero before and after each block."""
    forest = table, len(leaf_values), words
    height = len(keys) * LANES
    values, integers = scratch[:BLOCK_ROWS], scratch[BLOCK_ROWS:]
    found, nodes = integers.view(np.uint32), integers.view(np.int32)
    for offset in range(0, len(starts) - 1, height):
        block = starts[offset:], features, stored
        rows = min(height, len(starts) - 1 - offset)
        set_entry_keys(block, rows, lookup, keys, values, found, False)
        first_row = begin + offset
        if stop is None:
            _predict_block(forest, roots, leaf_values, keys, nodes, scores, leaves, first_row, rows)
        else:
            own = scores[:, first_row:]
            _predict_until_clear(forest, roots, leaf_values, keys, nodes, own, rows, stop)
        set_entry_keys(block, rows, lookup, keys, values, found, True)


class ForestPredictor:
    """Implements `StoppingPredictor`."""

    def __init__(self, threads: Threads, forest: PackedForest) -> None:
        self._threads = threads
        self._forest = forest
        self._key_type = forest.key_type
        self._table = _node_table(forest)
        self._group_keys = 2 * LANES * max(1, len(forest.columns))
        self._groups = min(BLOCK_ROWS // LANES, max(4, KEYS_PER_BLOCK // self._group_keys))

    def scores(self, values: Any, positions: HostArray, first: int, last: int) -> HostArray:
        scores = np.zeros((self._forest.classes, len(values)))
        self._run(values, positions, self._forest.roots[first:last], scores, _NO_LEAVES, None)
        return scores

    def early_scores(
        self, values: Any, positions: HostArray, first: int, last: int, stop: EarlyStop
    ) -> HostArray:
        scores = np.zeros((self._forest.classes, len(values)))
        self._run(values, positions, self._forest.roots[first:last], scores, _NO_LEAVES, stop)
        return scores

    def leaves(self, values: Any, positions: HostArray, first: int, last: int) -> HostArray:
        leaves = np.empty((len(values), last - first), np.int32)
        self._run(values, positions, self._forest.roots[first:last], _NO_SCORES, leaves, None)
        return leaves

    def _run(self, values: Any, positions: HostArray, roots: HostArray, *outputs: Any) -> None:
        """`outputs` are the kernels' last arguments: `scores`, `leaves` and `stop`."""
        forest = self._forest
        rows = len(values)
        sparse = isinstance(values, SparseMatrix)
        row_cost = len(roots) + (
            1 + len(values.values) // (1 + rows) if sparse else values.shape[1]
        )
        key_shape = min(self._groups, 1 + rows // LANES), self._group_keys
        height = BLOCK_ROWS * (1 + CHUNK // (BLOCK_ROWS * row_cost))
        trees = roots, self._table, forest.category_words, forest.leaf_values

        def predict_range(begin: int, end: int) -> None:
            keys, scratch = np.empty(key_shape, self._key_type), np.empty(2 * BLOCK_ROWS)
            if sparse:
                keys[:, : len(self._zero_group)] = self._zero_group
            for offset in range(begin, end, height):
                stop = min(offset + height, end)
                rest: tuple[Any, ...] = *trees, keys, scratch, *outputs
                if sparse:
                    starts = _frozen(values.starts[offset : stop + 1])
                    entries = _frozen(values.indices[:]), _frozen(values.values[:])
                    _predict_sparse(starts, *entries, offset, self._lookup, *rest)
                else:
                    chunk = values[offset:stop].astype(readable_type(values.dtype), copy=False)
                    _predict(_frozen(chunk), offset, positions, forest.columns, forest.cuts, *rest)

        if rows * row_cost < 2 * GRAIN:  # spares a single row the microseconds of sharing out
            predict_range(0, rows)
        else:
            self._threads.split(predict_range, rows, 1 + GRAIN // row_cost)

    @cached_property
    def _zero_group(self) -> HostArray:
        """The keys of a group of rows that are all zero."""
        zero = self._forest.zero_keys
        return np.repeat(np.stack([zero, zero - 1], axis=1), LANES)

    @cached_property
    def _lookup(self) -> tuple[HostArray, HostArray, HostArray, HostArray]:
        """What turns entries into keys. Feature f has the columns `first[f]` to `first[f + 1]`."""
        forest = self._forest
        features = self._forest.columns["feature"]
        first = np.searchsorted(features, np.arange(features.max(initial=-1) + 2)).astype(np.int32)
        return first, forest.columns, forest.cuts, forest.zero_keys


def _frozen(view: HostArray) -> HostArray:
    """Read-only, or numba would compile once for each kind of array."""
    view.setflags(write=False)
    return view
