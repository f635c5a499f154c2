"""The real CuPy, which imports without a GPU. It says which names and arguments exist."""

import cupy

__all__ = ["cupy", "has_gpu"]


def has_gpu():
    try:
        return cupy.cuda.runtime.getDeviceCount() > 0
    except cupy.cuda.runtime.CUDARuntimeError:
        return False
