"""What the benchmark itself needs from the GPU, if there is one."""

from functools import cache
from typing import Any

import numpy as np


@cache
def _cupy() -> Any:
    try:
        import cupy

        return cupy if cupy.cuda.runtime.getDeviceCount() else None
    except (ImportError, RuntimeError):
        return None


def name() -> str | None:
    """The first card's name, or None without a usable one."""
    cupy = _cupy()
    return str(cupy.cuda.runtime.getDeviceProperties(0)["name"].decode()) if cupy else None


def used_bytes() -> int:
    """What all processes together hold on the card."""
    free, total = _cupy().cuda.runtime.memGetInfo()
    return int(total - free)


def upload(array: Any) -> Any:
    return _cupy().asarray(array)


def wait() -> None:
    """Until the card has finished its queued work."""
    _cupy().cuda.runtime.deviceSynchronize()


def release() -> None:
    """Give back the memory that drawing a table took."""
    if cupy := _cupy():
        cupy.get_default_memory_pool().free_all_blocks()


@cache
def array_module() -> Any:
    """CuPy if it can draw tables, which takes cuRAND and cuBLAS; else NumPy."""
    cupy = _cupy()
    if cupy is None:
        return np
    try:
        sample = cupy.random.default_rng(0).random((2, 2))
        float((sample @ sample).sum())
    except (AttributeError, ImportError, RuntimeError):
        return np
    return cupy
