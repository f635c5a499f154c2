"""Every direct call into CuPy: devices, memory, modules and graphs.

Work goes on the caller's current stream and memory comes from the caller's pool, so device input
and output need no synchronisation.
"""

import os
import platform
import traceback
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from typing import Any

import cupy
import numpy as np

from gpu_gbm.backend.pending import Pending
from gpu_gbm.backend.records import Array, HostArray
from gpu_gbm.errors import DeviceError, OutOfMemoryError

from . import driver
from .source import OPTIONS

OLDEST_ARCHITECTURE = 70  # earlier warps run in lockstep, and blocks have 48 KB of shared memory


class Kernel:
    """A compiled kernel. Blocks have one dimension, and grids one or two."""

    def __init__(self, function: Any, shared_bytes: int) -> None:
        self._function = function
        self._shared_bytes = shared_bytes
        if shared_bytes:
            function.max_dynamic_shared_size_bytes = shared_bytes

    def __call__(self, blocks: int | tuple[int, int], threads: int, *arguments: object) -> None:
        """Pass device arrays, NumPy scalars, and records as host arrays."""
        # CuPy would spend 100 us on describing a record's fields, and needs only its bytes.
        passed = (a.view(f"V{a.nbytes}") if isinstance(a, np.ndarray) else a for a in arguments)
        grid = blocks if isinstance(blocks, tuple) else (blocks,)
        self._function(grid, (threads,), tuple(passed), shared_mem=self._shared_bytes)


class _Download:
    """A copy into pinned memory, which must not return to its pool before the copy has landed."""

    def __init__(self, staged: HostArray, event: Any) -> None:
        self._staged = staged
        self._if_unread = weakref.finalize(self, _keep_until, event, os.getpid(), staged)
        self._if_unread.atexit = False

    def read(self) -> HostArray:
        self._if_unread.detach()
        return self._staged.copy()


def _keep_until(event: Any, process: int, _staged: HostArray) -> None:
    if os.getpid() == process and not event.done:  # a forked child cannot call CUDA
        event.synchronize()


def _is_on_gpu(error: MemoryError) -> bool:
    """RMM, which `import cudf` makes CuPy's allocator, raises a plain MemoryError."""
    return isinstance(error, cupy.cuda.memory.OutOfMemoryError) or "rmm" in str(error).lower()


class Gpu:
    """One CUDA device."""

    xp: Any = cupy

    def __init__(self, index: int) -> None:
        attributes = cupy.cuda.Device(index).attributes
        # `Device.compute_capability` would switch GPUs and back, and so open a context on GPU 0.
        properties = cupy.cuda.runtime.getDeviceProperties(index)
        architecture = 10 * properties["major"] + properties["minor"]
        self.index = index
        self.name: str = properties["name"].decode()
        if architecture < OLDEST_ARCHITECTURE:
            raise DeviceError(f"the {self.name} is too old: compute capability 7.0 is the least")
        if architecture < min(cupy.cuda.nvrtc.getSupportedArchs()):
            raise DeviceError(
                f"this CUDA no longer compiles for the {self.name}; "
                "install gpu_gbm with its extra cuda12 in place of cuda13"
            )
        self.multiprocessors: int = attributes["MultiProcessorCount"]
        self.shared_bytes: int = attributes["MaxSharedMemoryPerBlockOptin"]
        self._modules: dict[str, Any] = {}
        self._kernels: dict[tuple[str, str], Kernel] = {}

    @staticmethod
    def count() -> int:
        return int(cupy.cuda.runtime.getDeviceCount())

    @staticmethod
    def addresses() -> list[str]:
        """Each visible GPU's machine and PCI slot, by which NCCL tells GPUs apart too."""
        slots = map(cupy.cuda.runtime.deviceGetPCIBusId, range(Gpu.count()))
        return [f"{platform.node()}/{slot}" for slot in slots]

    @staticmethod
    def nccl() -> Any:
        """CuPy's binding. If the library is missing, it warns and is not `available`."""
        return import_module("cupy.cuda.nccl")

    @contextmanager
    def active(self) -> Iterator[None]:
        outer = cupy.cuda.runtime.getDevice()
        cupy.cuda.Device(self.index).use()
        try:
            yield
        except MemoryError as error:
            if not _is_on_gpu(error):
                raise
            traceback.clear_frames(error.__traceback__)  # or the error would hold the memory
            raise OutOfMemoryError(f"The {self.name} is full. {error}") from error
        finally:
            # Choosing a GPU opens a context there, which takes memory and fails if it is full.
            if outer != self.index and driver.has_context(outer):
                cupy.cuda.Device(outer).use()

    def claim_thread(self) -> None:
        """For a thread of our own."""
        cupy.cuda.Device(self.index).use()

    def free_bytes(self) -> int:
        """What can still be allocated, counting the blocks that CuPy's pool holds idle."""
        pool = cupy.get_default_memory_pool()
        free = cupy.cuda.runtime.memGetInfo()[0] + pool.free_bytes()
        return int(min(free, pool.get_limit() - pool.used_bytes()) if pool.get_limit() else free)

    def require(self, size: int, purpose: str) -> None:
        if size > (free := self.free_bytes()) and not self._other_pool_has(size):
            raise OutOfMemoryError(
                f"{purpose} needs {size:,} bytes or more, and the {self.name} has {free:,} free."
            )

    def _other_pool_has(self, size: int) -> bool:
        """An allocator such as RMM's keeps idle memory that only an allocation can find."""
        if cupy.cuda.get_allocator() == cupy.get_default_memory_pool().malloc:
            return False
        try:
            cupy.empty(size, np.uint8)
        except MemoryError:
            return False
        return True

    def kernel(self, source: str, name: str, shared_bytes: int = 0) -> Kernel:
        """Kernel `name` of `source`, compiled on first use and then cached on disk by CuPy."""
        if source not in self._modules:
            self._modules[source] = cupy.RawModule(code=source, options=OPTIONS)
        if (source, name) not in self._kernels:
            function = self._modules[source].get_function(name)
            self._kernels[source, name] = Kernel(function, shared_bytes)
        return self._kernels[source, name]

    @contextmanager
    def capturable_stream(self) -> Iterator[Any]:
        """A new current stream, because the default one cannot be captured."""
        with ExitStack() as stack:
            stack.callback(self.stream().use)  # CuPy's `with` forgets a stream chosen by `use`
            yield cupy.cuda.Stream(non_blocking=True).use()

    def capture(self, launches: Iterable[Callable[[], None]]) -> Callable[[], None]:
        """Record `launches`, which must not allocate or copy, as a graph; return its replay."""
        with self.capturable_stream() as stream:
            stream.begin_capture()
            try:
                for launch in launches:
                    launch()
            finally:
                graph = stream.end_capture()
        return lambda: graph.launch(self.stream())

    def upload(self, array: HostArray) -> Array:
        """Copy to the device. Records arrive as bytes, because CuPy has no structured arrays."""
        if array.dtype.names:
            array = np.ascontiguousarray(array).view(np.uint8)
        return cupy.asarray(array)

    def write(self, target: Array, array: HostArray) -> None:
        """Copy over the start of a contiguous device array, whose address a graph may hold."""
        raw = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
        target.reshape(-1).view(np.uint8)[: len(raw)].set(raw, self.stream())

    def stream(self) -> Any:
        return cupy.cuda.get_current_stream()

    def mark(self) -> Any:
        """An event that follows the work queued so far."""
        return self.stream().record()

    def side_stream(self, after: Any) -> Any:
        """A new stream that runs beside the current one, from the event `after` on."""
        stream = cupy.cuda.Stream(non_blocking=True)
        stream.wait_event(after)
        return stream

    def pinned(self, size: int) -> HostArray:
        """Bytes of page-locked host memory, from CuPy's pool of it."""
        return np.frombuffer(cupy.cuda.alloc_pinned_memory(size), np.uint8, size)

    def send(self, source: HostArray, target: Array, stream: Any) -> None:
        """Copy between contiguous arrays of one shape and type, and wait until it is done."""
        target.set(source, stream)
        stream.synchronize()

    def download(self, array: Array) -> HostArray:
        """Copy to the host, after waiting for the work that is queued."""
        host: HostArray = array.get()
        return host

    def fetch(self, array: Array) -> Pending[HostArray]:
        """Queue a copy of a contiguous array, as it is at this point in the queue, to the host."""
        staged = self.pinned(array.nbytes).view(array.dtype).reshape(array.shape)
        array.get(out=staged, blocking=False)
        event = self.mark()
        return Pending(_Download(staged, event).read, event)

    def adopt(self, array: Any) -> Array:
        """A NumPy, CuPy or DLPack array on this device, copied only if it is elsewhere."""
        if isinstance(array, np.ndarray):
            return self.upload(array)
        if not isinstance(array, cupy.ndarray):
            array = cupy.from_dlpack(array)
        if array.device.id == self.index:
            return array
        with array.device:  # nothing orders the streams of two devices
            array = array if array.flags.forc else array.copy()
            self.stream().synchronize()
        copy = array.copy("A")
        self.stream().synchronize()
        return copy

    @staticmethod
    def address(array: Array | None) -> int:
        """A device array's pointer, for a record's field. The caller keeps the array alive."""
        return 0 if array is None else int(array.data.ptr)
