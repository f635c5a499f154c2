"""Workers that each have a GPU of their own, and add their arrays through NCCL."""

import pickle
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from gpu_gbm import log
from gpu_gbm.backend.collective import CHECK_SECONDS, Check, Communicator
from gpu_gbm.backend.records import Array, HostArray
from gpu_gbm.errors import WorkerError

from .runtime import Gpu

GATHER_BYTES = 2**24  # more, such as the sample for the bins, is not worth the GPU's memory

# Two communicators on one GPU can deadlock, so a second fit at a time goes through the host.
_locks: dict[int, threading.Lock] = {}


@contextmanager
def linked(gpu: Gpu, host: Communicator, check: Check) -> Iterator[Communicator]:
    """The same workers over NCCL, or `host` if any of them cannot use it."""
    lock = _locks.setdefault(gpu.index, threading.Lock())
    comm = NcclCommunicator(gpu, host, check)
    is_mine = lock.acquire(blocking=False)
    try:
        if obstacle := _obstacle(gpu, host, is_mine) or comm.connect():
            comm.close()
            log.info(f"Workers add their histograms through the host, because {obstacle}.")
            yield host
            return
        yield comm
        host.allgather(None)  # a peer may still be receiving what this worker sent last
    finally:
        comm.close()
        if is_mine:
            lock.release()


def _obstacle(gpu: Gpu, host: Communicator, is_idle: bool) -> str | None:
    if len(set(host.allgather(Gpu.addresses()[gpu.index]))) < host.count:
        return "they share a GPU"
    if not all(host.allgather(is_idle)):
        return "another fit is using NCCL"
    return None if all(host.allgather(gpu.nccl().available)) else "NCCL is not installed"


class _AbortableHandle:
    """NCCL's communicator, which must not be aborted while a thread is in one of its calls.

    Creating it and its first collectives block until the peers connect. Later ones only queue work.
    """

    def __init__(self) -> None:
        self.handle: Any = None
        self._lock = threading.Lock()
        self._in_call = False
        self._is_closed = False

    @contextmanager
    def calling(self) -> Iterator[None]:
        with self._lock:
            if self._is_closed:
                raise WorkerError("The fit was called off.")
            self._in_call = True
        try:
            yield
        finally:
            with self._lock:
                self._in_call = False
            if self._is_closed:
                self.close()

    def close(self) -> None:
        """Abort now, which ends any queued work, or else when the call in progress returns."""
        with self._lock:
            self._is_closed = True
            if self.handle is not None and not self._in_call:
                handle = self.handle
                self.handle = None
                handle.abort()


class NcclCommunicator:
    """Its calls return once the GPU has finished them, or raise what `check` raises."""

    def __init__(self, gpu: Gpu, host: Communicator, check: Check) -> None:
        self.rank, self.count = host.rank, host.count
        self._gpu = gpu
        self._host = host
        self._check = check
        self._nccl = _AbortableHandle()

    def connect(self) -> str | None:
        """Start NCCL and try it once. If that fails on any worker, all of them are told why."""
        gpu = self._gpu
        nccl = self._gpu.nccl()
        began = time.monotonic()
        try:
            offer = None if self.rank else nccl.get_unique_id()
        except nccl.NcclError as error:
            offer = str(error)
        if isinstance(unique_id := self._host.allgather(offer)[0], str):
            return f"NCCL cannot start ({unique_id})"

        def start() -> None:
            with self._nccl.calling():
                self._nccl.handle = nccl.NcclCommunicator(self.count, unique_id, self.rank)
            probe = gpu.xp.zeros(1, np.int32)
            self._call("allReduce", probe, probe, 1, nccl.NCCL_SUM)

        started = self._in_thread(start)
        while True:  # the others may be stuck waiting for the one that failed, so all keep asking
            is_done = bool(wait([started], CHECK_SECONDS).done)
            failure = started.exception() if is_done else None
            states = self._host.allgather((is_done, failure and str(failure)))
            if reasons := [reason for _, reason in states if reason is not None]:
                return f"NCCL cannot start ({reasons[0]})"
            if all(is_done for is_done, _ in states):
                return None
            self._check(time.monotonic() - began)

    def allgather[T](self, item: T) -> list[T]:
        own = np.frombuffer(pickle.dumps(item, pickle.HIGHEST_PROTOCOL), np.uint8)
        longest = int(self._all(np.array([len(own)], np.int64)).max())
        if longest * self.count > GATHER_BYTES:
            return self._host.allgather(item)
        return [pickle.loads(padded) for padded in self._all(np.pad(own, (0, longest - len(own))))]

    def allreduce(self, array: Array) -> None:
        self._run("allReduce", array, array, array.size, self._gpu.nccl().NCCL_SUM)

    def reduce_scatter(self, shares: Sequence[Array]) -> Array:
        """A reduce-scatter needs shares of one size, so the smaller ones are padded."""
        xp = self._gpu.xp
        own = shares[self.rank]
        size = max(share.size for share in shares)
        padded = xp.zeros((self.count, size), own.dtype)
        total = xp.empty(size, own.dtype)
        for rank, share in enumerate(shares):
            padded[rank, : share.size].reshape(share.shape)[...] = share
        self._run("reduceScatter", padded, total, size, self._gpu.nccl().NCCL_SUM)
        return total[: own.size].reshape(own.shape)

    def close(self) -> None:
        """Unlike destroying the communicator, this waits for no peer, and ends a stuck call."""
        self._nccl.close()

    def _all(self, own: HostArray) -> HostArray:
        """Every worker's vector, as [rank, entry]."""
        everyones = self._gpu.xp.empty((self.count, len(own)), own.dtype)
        self._run("allGather", self._gpu.upload(own), everyones, len(own))
        return self._gpu.download(everyones)

    def _run(self, collective: str, source: Array, target: Array, size: int, *how: int) -> None:
        """Wait for it here, because later waits for the stream could not be called off."""
        if not size:
            return
        self._gpu.stream().synchronize()  # the call's thread has a stream of its own
        began = time.monotonic()
        outcome = self._in_thread(partial(self._call, collective, source, target, size, *how))
        try:
            while not wait([outcome], CHECK_SECONDS).done:
                self._check(time.monotonic() - began)
                self._nccl.handle.check_async_error()
            outcome.result()
        except self._gpu.nccl().NcclError as error:
            raise WorkerError(f"NCCL lost touch with another worker: {error}") from error
        except BaseException:
            self.close()  # at once, for until then any wait for this GPU would last for ever
            raise

    def _call(self, collective: str, source: Array, target: Array, size: int, *how: int) -> None:
        gpu = self._gpu
        stream = self._gpu.stream()
        kind = getattr(gpu.nccl(), f"NCCL_{source.dtype.name.upper()}")
        with self._nccl.calling():
            call = getattr(self._nccl.handle, collective)
            call(gpu.address(source), gpu.address(target), size, kind, *how, stream.ptr)
        stream.synchronize()

    def _in_thread(self, call: Callable[[], None]) -> Future[None]:
        """Any call may block for ever once a peer is gone, so it gets a thread that can be left."""
        outcome: Future[None] = Future()

        def run() -> None:
            try:
                self._gpu.claim_thread()
                call()
                outcome.set_result(None)
            except Exception as error:  # noqa: BLE001
                outcome.set_exception(error)

        threading.Thread(target=run, name="gpu_gbm-nccl", daemon=True).start()
        return outcome
