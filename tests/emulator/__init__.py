"""A stand-in for CuPy that runs the real CUDA kernels on the host. It needs Linux and g++.

    from tests.emulator import install
    machine = install()  # before anything imports gpu_gbm.cuda_kernels

It is at least as strict as a GPU where that is cheap. Threads are never preempted, so it cannot see
a plain `+=` that should be atomic or a missing fence, and a spin-wait hangs it. It has no inline
PTX, CUB, cooperative groups, half floats or template kernels.
"""

import sys

from . import namespace
from .machine import EmulatorError, machine
from .real import has_gpu

__all__ = ["EmulatorError", "has_gpu", "install", "machine"]


def install():
    """Make `import cupy` give the stand-in, and return the emulated machine."""
    sys.modules["cupy"] = namespace.cupy
    return machine
