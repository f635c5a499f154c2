"""Chooses the rows from which bins are found."""

import numpy as np

from gpu_gbm.backend import Backend
from gpu_gbm.backend.records import Array, HostArray
from gpu_gbm.data.shard import Shard

_GOLDEN = 0x9E3779B97F4A7C15  # this and the constants in `_hash` are SplitMix64's


def sample_rows(
    backend: Backend, rows: int, size: int, seed: int, weight: Array, shard: Shard
) -> HostArray:
    """Up to `size` row numbers, ascending. Rows whose `weight`, if given, is zero do not count."""
    if weight is None:
        return stratified(sum(shard.team.gather(rows)), size, seed)
    present = backend.xp.flatnonzero(weight)
    of_present, count = shard, len(present)
    if shard.ranges is not None:
        starts = backend.xp.searchsorted(present, backend.to_device(shard.starts()))
        of_present, count = shard.renumbered(np.diff(backend.to_host(starts)))
    chosen = backend.to_device(of_present.places(stratified(count, size, seed)))
    own = shard.numbers(backend.to_host(present[chosen]))
    return np.sort(np.concatenate(shard.team.gather(own)))


def stratified(rows: int, size: int, seed: int) -> HostArray:
    """One row from each of `size` equal stretches, so that sorted data is covered evenly."""
    if rows <= size:
        return np.arange(rows, dtype=np.int64)
    starts = np.arange(size + 1, dtype=np.int64) * rows // size
    draws = (_hash(seed, size) >> 1).view(np.int64)
    chosen: HostArray = starts[:-1] + draws % np.diff(starts)
    return chosen


def _hash(seed: int, count: int) -> HostArray:
    """64 well-mixed bits for each position below `count`."""
    bits = (np.arange(1, count + 1, dtype=np.uint64) + (seed << 32) % 2**64) * _GOLDEN
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        bits ^= bits >> shift
        bits *= factor
    return bits ^ bits >> 31
