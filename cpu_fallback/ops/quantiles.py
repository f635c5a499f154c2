"""Radix selection in every group at once; gpu_gbm/backend/ops/quantiles.py has the method."""

from functools import partial

import numpy as np

from gpu_gbm.backend.ops.quantiles import KEY_BITS, Covered, QuantileTask
from gpu_gbm.backend.ops.tallies import copies_for
from gpu_gbm.backend.records import HostArray

from ..jit import kernel
from ..threads import Threads

GRAIN = 50_000
KEY_MASK = 2**KEY_BITS - 1


@kernel
def _tally_digits(
    covered: Covered,
    window: int,
    shift: int,
    bits: int,
    entries: HostArray,
    weights: HostArray,
    counters: HostArray,
) -> int:
    """Tally the rows whose higher digits are the ones chosen so far. `weights` may be empty.

    Those that the window may still cover move to the front, and their number is returned. Which
    they are is too hard to guess for a branch.
    """
    is_first = shift + bits == KEY_BITS
    kept = 0
    for row in range(len(entries)):
        entry = entries[row]
        if entry >= 0:
            group = np.uint64(entry >> KEY_BITS)
            key = entry & KEY_MASK
            digit = np.uint64(key >> shift & (1 << bits) - 1)
            weight = weights[row] if len(weights) else window
            if is_first:
                counters[group, digit] += weight
                continue
            low = covered.low[group]
            counters[group, digit] += weight & -int((key ^ low) >> (shift + bits) == 0)
            entries[np.uint64(kept)] = entry
            if len(weights):
                weights[np.uint64(kept)] = weight
            kept += int(np.uint64(key - low) <= np.uint64(covered.high[group] - low))
    return len(entries) if is_first else kept


@kernel
def _choose_digits(
    tallies: HostArray, covered: Covered, alpha: float, window: int, shift: int, bits: int
) -> None:
    """Until the last pass, `reach` holds how far the window starts into the remaining rows."""
    for group in range(len(tallies)):
        chosen = covered.low[group] >> (shift + bits) << bits
        offset = covered.reach[group]
        if shift + bits == KEY_BITS:
            travel = -window
            for weight in tallies[group]:
                travel += weight
            offset = min(int(alpha * travel), travel)
        for digit in range(1 << bits):
            weight = tallies[group, digit]
            first_key = (chosen + digit) << shift
            if 0 <= offset < weight:
                covered.low[group] = first_key
                covered.reach[group] = offset if shift else weight - offset
            if 0 <= offset + window - 1 < weight:
                covered.high[group] = first_key + (1 << shift) - 1
            offset -= weight


@kernel
def _find_high(low: HostArray, entries: HostArray, high: HostArray) -> None:
    """Where the window's ends parted before the last digit, `high` is only a bound."""
    for entry in entries:
        if entry >= 0:
            group = np.uint64(entry >> KEY_BITS)
            key = entry & KEY_MASK
            if np.uint64(key - low[group]) < np.uint64(high[group] - low[group]):
                high[group] = key if key > low[group] else high[group]


class CpuQuantileFinder:
    def __init__(self, threads: Threads, task: QuantileTask) -> None:
        self._threads = threads
        self._task = task
        rows = len(task.entries)
        groups = task.groups
        digits = 2**task.digit_bits
        copies = copies_for(rows, groups * digits, min(threads.count, rows // GRAIN))
        self._counters = np.empty((copies, groups, digits), np.int64)
        self._covered = Covered(*np.zeros((3, groups), np.int64))

    def find(self) -> Covered:
        task, counters, covered = self._task, self._counters, self._covered
        window, bits = task.window, task.digit_bits
        # Each thread has a share of the rows, which shrinks, and one copy of the counters.
        parts = len(counters)
        share = -(-len(task.entries) // parts)
        shares = [slice(part * share, (part + 1) * share) for part in range(parts)]
        weights = task.entries[:0] if task.weights is None else task.weights

        def tally(shift: int, part: int) -> None:
            rows = shares[part]
            arrays = task.entries[rows], weights[rows], counters[part]
            kept = _tally_digits(covered, window, shift, bits, *arrays)
            shares[part] = slice(rows.start, rows.start + kept)

        for shift in task.shifts:
            counters.fill(0)
            self._threads.run(partial(tally, shift), parts)
            task.row_comm.allreduce(tallies := counters.sum(axis=0) if parts > 1 else counters[0])
            _choose_digits(tallies, covered, task.alpha, window, shift, bits)
        for rows in shares:
            _find_high(covered.low, task.entries[rows], covered.high)
        if task.row_comm.count > 1:
            np.min(task.row_comm.allgather(covered.high.copy()), axis=0, out=covered.high)
        return covered
