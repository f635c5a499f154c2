"""Runs kernels side by side on a thread pool, which stays safe under fork and user threads."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache

MAX_THREADS = 1024


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One pool per process: a forked child inherits no threads. They start only when needed."""
    return ThreadPoolExecutor(MAX_THREADS, f"gpu_gbm-{process}")


class Threads:
    """Up to `count` threads, of which the caller's is one."""

    def __init__(self, count: int) -> None:
        self.count = min(count, MAX_THREADS)

    def run(self, work: Callable[[int], object], useful: int) -> None:
        """Call `work(thread)` side by side for up to `useful` threads, and wait for all."""
        if useful <= 1:
            work(0)
            return
        others = range(1, min(self.count, useful))
        pending = [_pool(os.getpid()).submit(work, thread) for thread in others]
        work(0)
        # On a busy machine a thread may be slow to wake, and its part is then better done here.
        for thread, future in zip(others, pending, strict=True):
            if future.cancel():
                work(thread)
        for future in pending:
            if not future.cancelled():
                future.result()

    def split(self, work: Callable[[int, int], object], items: int, grain: int) -> None:
        """Call `work(begin, end)` over equal ranges of `items`, each of `grain` or more."""
        parts = max(1, min(self.count, items // grain))
        self.run(lambda part: work(items * part // parts, items * (part + 1) // parts), parts)
