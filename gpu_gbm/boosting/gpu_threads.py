"""Several GPUs of one machine as the workers of a fit, with a thread for each.

Threads need no copy of the data and never import the user's script, as processes would. The
calling thread is the first worker, so users' functions and Ctrl-C stay where they are on one GPU.
"""

import os
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from contextvars import copy_context
from copy import deepcopy
from queue import Empty, SimpleQueue
from typing import Any, Self

from gpu_gbm import log
from gpu_gbm.backend import Backend
from gpu_gbm.backend.collective import CHECK_SECONDS, Communicator, HostCommunicator
from gpu_gbm.backend.records import Array
from gpu_gbm.errors import InputError

_BY_GPUS: weakref.WeakValueDictionary[tuple[Backend, ...], Any] = weakref.WeakValueDictionary()


class CalledOff(BaseException):
    """Another worker has failed, and its error is the one to report."""


class ThreadComm:
    """A `Communicator` that sends host objects through queues, and arrays over the GPUs' links."""

    def __init__(
        self, rank: int, count: int, backend: Backend, failed: threading.Event, turn: threading.Lock
    ) -> None:
        self.rank = rank
        self.count = count
        self.backend = backend
        self._failed = failed
        self._turn = turn
        self._queues: list[list[SimpleQueue[Any]]] = []  # by sender and receiver
        self._opened = ExitStack()
        self._link: Communicator | None = None

    def connect(self, queues: list[list[SimpleQueue[Any]]]) -> None:
        """All the workers must call it, with the same `queues`."""
        self._queues = queues
        moves = self.backend.to_host, self.backend.to_device
        host = HostCommunicator(self.rank, self.count, self.exchange, *moves)
        self._link = self._opened.enter_context(self.backend.linked(host, self.check))

    def disconnect(self) -> None:
        """As after an error, because a link that ends normally waits for the other workers."""
        self._link = None
        self._opened.__exit__(CalledOff, CalledOff(), None)

    def check(self, waited: float = 0) -> None:
        if self._failed.is_set():
            raise CalledOff

    def exchange(self, items: Sequence[Any]) -> list[Any]:
        """Send item i to worker i, and return what each sent to this one. Nothing is copied."""
        for queue, item in zip(self._queues[self.rank], items, strict=True):
            queue.put(item)
        return [self._next(sent[self.rank]) for sent in self._queues]

    def allgather[T](self, item: T) -> list[T]:
        return self.exchange([deepcopy(item)] * self.count)  # the sender may go on to change it

    def allreduce(self, array: Array) -> None:
        assert self._link
        self._link.allreduce(array)

    def reduce_scatter(self, shares: Sequence[Array]) -> Array:
        assert self._link
        return self._link.reduce_scatter(shares)

    @contextmanager
    def alone(self) -> Iterator[None]:
        """One worker at a time is inside, and must not wait for the others there."""
        while not self._turn.acquire(timeout=CHECK_SECONDS):
            self.check()
        try:
            yield
        finally:
            self._turn.release()

    def _next(self, queue: SimpleQueue[Any]) -> Any:
        """What has been sent arrives, so each worker gets far enough to find its own error."""
        while True:
            with suppress(Empty):
                return queue.get(timeout=CHECK_SECONDS)
            self.check()


class GpuThreads:
    """Fits on the same GPUs, such as the folds of `cv`, share the threads and take turns.

    That is because a GPU can safely have only one NCCL communicator. It goes with the last fit.
    """

    def __init__(self, backends: Sequence[Backend]) -> None:
        self._failed = threading.Event()
        self._failed.set()  # which makes the first run connect
        self._turn = threading.RLock()
        self._is_running = False
        self._threads: list[threading.Thread] = []
        shared = self._failed, threading.Lock()
        self.comms = [
            ThreadComm(at, len(backends), own, *shared) for at, own in enumerate(backends)
        ]
        weakref.finalize(self, _disconnect, self.comms, os.getpid())

    @classmethod
    def of(cls, backends: Sequence[Backend]) -> Self:
        threads: Self = _BY_GPUS.setdefault(tuple(backends), cls(backends))
        return threads

    def run[T](self, work: Callable[[ThreadComm], T]) -> list[T]:
        """Each worker's result, by rank. Errors end them all, and the lowest rank's is raised."""
        with self._turn:
            if self._is_running:
                raise InputError(
                    "With num_gpu above 1, a custom objective or metric cannot train or evaluate "
                    "on the same GPUs. A callback can."
                )
            try:
                self._is_running = True
                self._join()  # a second Ctrl-C may have left threads behind
                if self._failed.is_set():
                    self._connect()
                return self._on_all(work)
            finally:
                self._is_running = False

    def _connect(self) -> None:
        _disconnect(self.comms, os.getpid())
        queues: list[list[SimpleQueue[Any]]]
        queues = [[SimpleQueue() for _ in self.comms] for _ in self.comms]
        self._failed.clear()
        self._on_all(lambda comm: comm.connect(queues))

    def _on_all[T](self, work: Callable[[ThreadComm], T]) -> list[T]:
        results: dict[int, T] = {}
        errors: dict[int, BaseException] = {}

        def take_part(comm: ThreadComm) -> None:
            with comm.backend.active():
                results[comm.rank] = work(comm)

        def follow(comm: ThreadComm) -> None:
            try:
                with log.diverted(lambda level, message: None):  # the first worker says the same
                    take_part(comm)
            except CalledOff:
                return
            except BaseException as error:  # noqa: BLE001
                errors[comm.rank] = error
                self._failed.set()

        try:
            for comm in self.comms[1:]:
                arguments = follow, comm
                thread = threading.Thread(
                    None, copy_context().run, "gpu_gbm-gpu", arguments, daemon=True
                )
                thread.start()
                self._threads.append(thread)
            with suppress(CalledOff):
                take_part(self.comms[0])
            self._join()
            if errors:
                raise errors[min(errors)]
        except BaseException:
            self._failed.set()
            self._join()
            _disconnect(self.comms, os.getpid())
            raise
        finally:
            errors.clear()  # or a cycle through their tracebacks would keep the fit's memory
        return [results[comm.rank] for comm in self.comms]

    def _join(self) -> None:
        while self._threads:
            self._threads[-1].join()
            self._threads.pop()


def _disconnect(comms: Sequence[ThreadComm], process: int) -> None:
    if os.getpid() == process:  # a forked child cannot call CUDA
        for comm in comms:
            comm.disconnect()
