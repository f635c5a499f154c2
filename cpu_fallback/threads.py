"""Runs kernels side by side on a thread pool, which stays safe under fork and user threads."""

import os
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from queue import SimpleQueue

from gpu_gbm.backend.thread_limit import THREAD_LIMIT

MAX_THREADS = 1024


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One pool per process: a forked child inherits no threads. They start only when needed."""
    return ThreadPoolExecutor(MAX_THREADS, f"gpu_gbm-{process}")


def _error_of(work: Callable[[int], object], thread: int) -> BaseException | None:
    try:
        work(thread)
    except BaseException as error:  # noqa: BLE001 (the caller's thread raises it)
        return error
    return None


class Threads:
    """Up to `count` threads, of which the caller's is one."""

    def __init__(self, count: int) -> None:
        self.count = min(count, MAX_THREADS)

    def run(self, work: Callable[[int], object], useful: int) -> None:
        """Call `work(thread)` side by side for up to `useful` threads, and wait for all."""
        others = range(1, min(self.count, useful))
        if not others:
            work(0)
            return
        unclaimed = deque(others)
        outcomes = SimpleQueue[BaseException | None]()

        def take_parts() -> None:
            with suppress(IndexError):
                while True:
                    outcomes.put(_error_of(work, unclaimed.popleft()))

        with suppress(RuntimeError):  # Python is shutting down, or the system has no more threads
            for _ in others[: THREAD_LIMIT.get()() - 1]:
                _pool(os.getpid()).submit(take_parts)
        work(0)
        take_parts()  # those of threads that are slow to wake, as on a busy machine
        for error in filter(None, [outcomes.get() for _ in others]):
            raise error

    def split(self, work: Callable[[int, int], object], items: int, grain: int) -> None:
        """Call `work(begin, end)` over equal ranges of `items`, each of `grain` or more."""
        parts = max(1, min(self.count, THREAD_LIMIT.get()(), items // grain))
        self.run(lambda part: work(items * part // parts, items * (part + 1) // parts), parts)
