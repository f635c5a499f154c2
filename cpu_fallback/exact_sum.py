"""Sums floats in fixed point, so that the number of threads cannot change the result."""

import numpy as np

from gpu_gbm.backend.exact_sum import LIMB_BITS, LIMBS, combine, limb_shift
from gpu_gbm.backend.records import HostArray

from .jit import kernel
from .threads import Threads

GRAIN = 100_000
MAGNITUDE = 2**63 - 1  # all bits but the sign
ROUNDER = 1.5 * 2**52  # adding it rounds to an integer, which then stands in the low bits


@kernel
def _largest_bits(bits: HostArray) -> int:
    """Magnitudes are ordered as their bits are, with NaN on top."""
    largest = 0
    for index in range(len(bits)):
        largest = max(largest, bits[index] & MAGNITUDE)
    return largest


@kernel
def _sum_limbs(values: HostArray, scale: float) -> tuple[int, int, int]:
    high = middle = low = 0
    for index in range(len(values)):
        value = values[index] * scale
        for place in range(LIMBS):
            rounded = np.float64(value + ROUNDER)
            limb = int(rounded.view(np.int64) - np.float64(ROUNDER).view(np.int64))
            high += limb * (place == 0)
            middle += limb * (place == 1)
            low += limb * (place == 2)
            value = (value - (rounded - ROUNDER)) * 2.0**LIMB_BITS
    return high, middle, low


def exact_sum(threads: Threads, values: HostArray) -> float:
    values = values.reshape(-1)
    bits = values.view(np.int64)
    tops: list[int] = []
    threads.split(lambda a, b: tops.append(_largest_bits(bits[a:b])), len(bits), GRAIN)
    largest = float(np.int64(max(tops)).view(np.float64))

    scale = 2.0 ** limb_shift(largest)
    parts: list[tuple[int, int, int]] = []
    threads.split(lambda a, b: parts.append(_sum_limbs(values[a:b], scale)), len(bits), GRAIN)
    return combine(largest, np.array(parts).sum(axis=0))
