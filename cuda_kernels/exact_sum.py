"""Launches exact_sum.cu."""

import numpy as np

from gpu_gbm.backend.exact_sum import LIMB_BITS, LIMBS, LOWEST_EXPONENT, combine
from gpu_gbm.backend.records import Array

from .runtime import Gpu
from .source import source

THREADS, BLOCKS_PER_MULTIPROCESSOR = 256, 4


def exact_sum(gpu: Gpu, values: Array) -> float:
    code = source("exact_sum.cu", LIMBS=LIMBS, LIMB_BITS=LIMB_BITS, LOWEST_EXPONENT=LOWEST_EXPONENT)
    blocks = min(values.size // THREADS + 1, BLOCKS_PER_MULTIPROCESSOR * gpu.multiprocessors)
    result = gpu.xp.zeros(1 + LIMBS, np.int64)
    for name in ("find_largest", "sum_limbs"):
        gpu.kernel(code, name)(blocks, THREADS, values, values.size, result)
    host = gpu.download(result)
    return combine(float(host.view(np.float64)[0]), host[1:])
