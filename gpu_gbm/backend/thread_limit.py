"""How many CPU threads the calls in this context may use, while fits run side by side."""

import sys
from collections.abc import Callable
from contextvars import ContextVar

# A function, because a fit's share grows as the others finish.
THREAD_LIMIT: ContextVar[Callable[[], int]] = ContextVar("limit", default=lambda: sys.maxsize)
