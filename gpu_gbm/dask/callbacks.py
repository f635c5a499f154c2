"""Runs a fit's callbacks on every worker, and keeps the workers in step."""

from collections.abc import Iterable
from typing import Any

from gpu_gbm.backend.collective import Check, Communicator
from gpu_gbm.callback import Callback, CallbackEnv, EarlyStopException, History


def in_step(callbacks: Iterable[Callback], workers: Communicator, check: Check) -> list[Callback]:
    """With one that calls `check` before each iteration. Our own decide alike on every worker."""

    def checking(_: CallbackEnv) -> None:
        check(0)

    vars(checking)["before_iteration"] = True
    ours = CallbackEnv.__module__
    return [
        checking,
        *(c if type(c).__module__ == ours else _Agreed(c, workers) for c in callbacks),
    ]


def histories(callbacks: Iterable[Callback]) -> list[History]:
    """The dicts that those from `record_evaluation` fill."""
    found = (getattr(callback, "eval_result", None) for callback in callbacks)
    return [history for history in found if isinstance(history, dict)]


class _Agreed:
    """A user's callback, which stops all the workers if it stops one: it may watch a clock."""

    def __init__(self, callback: Callback, workers: Communicator) -> None:
        self._callback = callback
        self._workers = workers

    def __getattr__(self, name: str) -> Any:
        return getattr(self._callback, name)

    def __call__(self, env: CallbackEnv) -> None:
        stop = None
        try:
            self._callback(env)
        except EarlyStopException as raised:
            stop = raised.best_iteration, raised.best_score
        if first := next(filter(None, self._workers.allgather(stop)), None):
            raise EarlyStopException(*first)
