"""Checks that a GPU gives the CPU's bits: each kernel on a small input, then whole models."""

from functools import partial

from gpu_gbm.selfcheck import binning, growth, linear, operations, prediction
from gpu_gbm.selfcheck.comparison import Check, MismatchError, compare
from gpu_gbm.selfcheck.models import random_model

__all__ = ["KERNELS", "Check", "MismatchError", "compare", "random_models"]

# Later checks rely on the kernels of earlier ones, so the first failure is the one to read.
KERNELS: dict[str, Check] = (
    operations.CHECKS | binning.CHECKS | growth.CHECKS | linear.CHECKS | prediction.CHECKS
)


def random_models(count: int) -> dict[str, Check]:
    return {f"random table {seed}": partial(random_model, seed) for seed in range(count)}
