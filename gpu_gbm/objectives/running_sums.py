"""Running sums of floats that depend on neither the device nor how workers share the values.

The values are cut into integer limbs, from the largest magnitude down until nothing is left, so a
sum keeps its digits however much larger the later values are.
"""

import math

import numpy as np

from gpu_gbm.backend import Backend
from gpu_gbm.backend.collective import SINGLE_WORKER, Communicator
from gpu_gbm.backend.ops.expression import Value, to_int, where
from gpu_gbm.backend.records import Array

_LEAST_EXPONENT = -1074  # of a float64


def _cut(value: Value, unit: Value) -> tuple[Value, Value]:
    limb = to_int(value / unit)
    return limb, value - limb * unit


def sum_before(end: Value, through: Value) -> Value:
    """The sum of the first `end` values, from the sums `through` each."""
    return where(end > 0, through[end - (end > 0)], 0)


def _plus_limb(total: Value, limb: Value, unit: Value) -> Value:
    return total + limb * unit


def running_sums(
    backend: Backend,
    values: Array,
    ends: Array | None = None,
    row_comm: Communicator = SINGLE_WORKER,
) -> Array:
    """For each of `ends`, the sum of `values[:end]` over all workers; by default through each.

    `values` are finite and not negative, and are used up.
    """
    xp = backend.xp
    totals = xp.zeros(len(values if ends is None else ends))
    limbs = xp.empty(len(values), np.int64)
    bits = 63 - sum(row_comm.allgather(len(values))).bit_length()
    while (largest := max(row_comm.allgather(float(values.max())))) > 0:
        unit = math.ldexp(1, max(math.frexp(largest)[1] - bits, _LEAST_EXPONENT))
        backend.fuse(_cut)(values, unit, out=(limbs, values))
        sums = limbs.cumsum()
        if ends is not None:
            sums = backend.fuse(sum_before)(ends, sums, out=xp.empty(len(ends), np.int64))
        row_comm.allreduce(sums)
        backend.fuse(_plus_limb)(totals, sums, unit, out=totals)
    return totals
