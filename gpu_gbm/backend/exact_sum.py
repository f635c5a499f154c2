"""The fixed-point format that lets floats be summed in any order.

A first pass finds the largest magnitude. A second cuts each value into integer limbs, counted from
that magnitude down, and adds them up. Bits more than 92 places below the largest are rounded off.
"""

import math

from gpu_gbm.backend.records import HostArray

LIMBS, LIMB_BITS = 3, 31  # leaves room in an int64 for 2**32 values
LOWEST_EXPONENT = -900  # keeps the scale itself finite


def limb_shift(largest: float) -> int:
    """The power of two that brings every value within the first limb."""
    return LIMB_BITS - max(math.frexp(largest)[1], LOWEST_EXPONENT)


def combine(largest: float, limbs: HostArray) -> float:
    """The sum, rounded once. It is not finite if some value is not."""
    if not math.isfinite(largest):
        return largest
    total = sum(int(limb) << LIMB_BITS * place for place, limb in enumerate(limbs[::-1]))
    return float(total) * 2.0 ** (-LIMB_BITS * (LIMBS - 1)) * 2.0 ** -limb_shift(largest)
