"""The loop over iterations that `train` and `cv` share, and its callbacks."""

from collections.abc import Callable, Generator, Iterable, Sequence
from typing import Any

import numpy as np

from gpu_gbm import log
from gpu_gbm.backend.tree.grower import Grower
from gpu_gbm.booster import Booster
from gpu_gbm.callback import (
    Callback,
    CallbackEnv,
    EarlyStopException,
    earliest_stop,
    early_stopping,
    for_one_fit,
    is_built_in,
)
from gpu_gbm.cv_booster import CVBooster
from gpu_gbm.engine.backlog import Backlog, Iteration
from gpu_gbm.engine.checkpoints import save_checkpoint
from gpu_gbm.engine.steppers import Evaluate, stepper_for
from gpu_gbm.errors import InputTypeError
from gpu_gbm.metrics.result import EvalResult
from gpu_gbm.params import Params
from gpu_gbm.utils.progress import progress

# A fit yields once in each iteration, between announcing its trees and growing them, so that
# several fits can take turns.
type Fit[T] = Generator[None, None, T]


class Loop:
    """Queues iterations ahead of the device, so that a GPU never waits for Python.

    The built-in callbacks read only metrics, and so can run some iterations late. A user's callback
    or metric runs before the next iteration is queued, and sees the model as it then is.
    """

    def __init__(
        self, params: Params, callbacks: Iterable[Callback], has_feval: bool, quiet: bool
    ) -> None:
        self._params = params
        self._verbosity = params.verbosity
        self._has_feval = has_feval
        self._shows_progress = params.verbosity >= log.INFO and not quiet
        ordered = list(map(for_one_fit, callbacks))
        if not all(map(callable, ordered)):
            raise InputTypeError(f"callbacks must be a list of functions, not {ordered}.")
        if stopping_rounds := max(0, params.early_stopping_round):
            verbose = self._shows_progress
            min_delta = params.early_stopping_min_delta
            ordered.append(
                early_stopping(stopping_rounds, params.first_metric_only, verbose, min_delta)
            )
        ordered.sort(key=lambda callback: getattr(callback, "order", -1))
        self._before = [call for call in ordered if getattr(call, "before_iteration", False)]
        self._after = [call for call in ordered if not getattr(call, "before_iteration", False)]
        self._runs_late = not has_feval and all(map(is_built_in, ordered))

    def run(
        self,
        model: Booster | CVBooster,
        params: dict[str, Any],
        iterations: range,
        evaluate: Evaluate,
        keeps_fit: bool,
        companions: list[Grower] | None,
    ) -> Fit[list[EvalResult]]:
        """Returns the metrics after the last iteration, unless a callback stops it early.

        Unless the caller `keeps_fit`, the scores may then have gone a few trees past the model.
        """
        begin = iterations.start
        end = iterations.stop
        results = []
        boosters = model.boosters if isinstance(model, CVBooster) else [model]
        combine = _over_folds if isinstance(model, CVBooster) else _of_one
        is_watched = self._has_feval or self._after
        is_saved = isinstance(model, Booster) and self._params.snapshot_freq > 0
        may_overshoot = not (keeps_fit or is_saved or self._before)
        backlog = Backlog()
        bar = progress(len(iterations), self._shows_progress)
        stepping = stepper_for(boosters, companions, self._runs_late and not self._before)

        def call(callbacks: list[Callback], number: int, results: list[EvalResult] | None) -> None:
            for callback in callbacks:
                callback(CallbackEnv(model, params, number, begin, end, results))

        try:
            with log.verbosity(self._verbosity), bar as advance, stepping as stepper:
                for number in iterations:
                    call(self._before, number, None)
                    stepper.announce()
                    yield
                    is_last = number == end - 1
                    trees, by_booster = stepper.step(evaluate if is_watched or is_last else None)
                    if isinstance(model, Booster):
                        save_checkpoint(model, self._params, number + 1)
                    metrics = by_booster.then(combine)
                    backlog.append(Iteration(number, trees, metrics))
                    if not self._runs_late:
                        if results := metrics.read():
                            trees.read()  # its error explains metrics that are NaN
                        call(self._after, number, results)
                    barrier = number if is_last else earliest_stop(self._after, begin)
                    for due in backlog.due(barrier, may_overshoot and not is_last):
                        due.trees.read()
                        if self._runs_late:
                            call(self._after, due.number, results := due.results.read())
                        advance()
        except EarlyStopException:
            for booster in boosters:
                booster.end_queue(keep=not self._runs_late)
            raise
        except KeyboardInterrupt as interrupt:
            for booster in boosters if isinstance(model, CVBooster) else ():
                booster.end_queue(keep=True)  # one may have announced an iteration
            vars(interrupt)["booster"] = model
            raise
        return results


def finish[T](fit: Fit[T], is_cancelled: Callable[[], bool] = bool) -> T:
    """Run a fit to its end. If it `is_cancelled`, it ends as it would by Ctrl-C."""
    try:
        while not is_cancelled():
            next(fit)
        raise KeyboardInterrupt
    except StopIteration as stop:
        result: T = stop.value
        return result
    except KeyboardInterrupt as interrupt:
        fit.throw(interrupt)  # it may have come between two iterations, and the fit has to see it
        raise


def _of_one(by_booster: Sequence[list[EvalResult]]) -> list[EvalResult]:
    return by_booster[0] if by_booster else []


def _over_folds(by_fold: Sequence[Sequence[EvalResult]]) -> list[EvalResult]:
    """Each metric's mean and standard deviation."""
    values: dict[tuple[str, str, bool], list[float]] = {}
    for results in by_fold:
        for data, metric, value, maximize in results:
            values.setdefault((data, metric, maximize), []).append(value)
    return [
        EvalResult(data, metric, float(np.mean(folds)), maximize, float(np.std(folds)))
        for (data, metric, maximize), folds in values.items()
    ]
