"""Runs small fits side by side on the CPU, which pays better than several threads in each."""

from collections.abc import Callable, Iterable
from concurrent.futures import Future, as_completed, wait
from contextvars import copy_context
from functools import partial
from queue import SimpleQueue
from threading import Thread
from typing import Any, NamedTuple, Self

from gpu_gbm import devices
from gpu_gbm.backend.pending import Pending
from gpu_gbm.backend.thread_limit import THREAD_LIMIT
from gpu_gbm.params import Params

ROWS_PER_THREAD = 250_000  # with more, a fit uses a second thread well, and two fits take memory


class _Completion(NamedTuple):
    """A future, as an event of a device."""

    future: Future[Any]

    @property
    def done(self) -> bool:
        return self.future.done()

    def synchronize(self) -> None:
        wait([self.future])


class ThreadPool:
    """Shares the threads of one fit's `params` among up to `fits` fits of so many `rows`.

    Tasks start in order. Leaving the `with` block drops those that have not started.
    """

    def __init__(self, params: Params, fits: int, rows: int) -> None:
        asked = params.num_threads if params.num_threads > 0 else devices.usable_cores()
        self._threads = min(asked, THREAD_LIMIT.get()())
        self.size = max(1, min(fits, self._threads // max(1, rows // ROWS_PER_THREAD)))
        self.is_closing = False
        self._unfinished: set[Future[Any]] = set()
        self._tasks = SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None]()
        # Not a ThreadPoolExecutor, which takes no work once the program's main thread has ended.
        self._workers = [Thread(target=self._serve, daemon=True) for _ in range(self.size)]

    def __enter__(self) -> Self:
        for worker in self._workers:
            worker.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.is_closing = True
        for _worker in self._workers:
            self._tasks.put(None)
        for worker in self._workers:
            worker.join()

    def submit[T](self, task: Callable[[], T]) -> Pending[T]:
        future = self._queue(task)
        return Pending(future.result, _Completion(future))

    def map[T](self, tasks: Iterable[Callable[[], T]]) -> list[T]:
        """Their results, or the first error as soon as there is one."""
        futures = list(map(self._queue, tasks))
        for future in as_completed(futures):
            future.result()
        return [future.result() for future in futures]

    def _queue[T](self, task: Callable[[], T]) -> Future[T]:
        future = Future[T]()
        context = copy_context()
        context.run(THREAD_LIMIT.set, self._share)
        self._unfinished.add(future)
        self._tasks.put((future, partial(context.run, task)))
        return future

    def _share(self) -> int:
        return self._threads // max(1, min(self.size, len(self._unfinished)))

    def _serve(self) -> None:
        for future, task in iter(self._tasks.get, None):
            try:
                if not self.is_closing:
                    future.set_result(task())
            except BaseException as error:  # noqa: BLE001 (whoever reads the result raises it)
                future.set_exception(error)
            self._unfinished.discard(future)
