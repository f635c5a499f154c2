"""Callbacks for `train` and `cv`, with LightGBM's protocol.

A callback takes a `CallbackEnv`. It runs after each iteration, or before it if its attribute
`before_iteration` is true, and callbacks run in the order of their attribute `order`.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, ClassVar

from gpu_gbm import log
from gpu_gbm.booster import Booster
from gpu_gbm.cv_booster import CVBooster
from gpu_gbm.errors import InputError, InputTypeError
from gpu_gbm.metrics.result import EvalResult
from gpu_gbm.params import canonical, update_params

__all__ = [
    "CallbackEnv",
    "EarlyStopException",
    "EvalResult",
    "early_stopping",
    "log_evaluation",
    "record_evaluation",
    "reset_parameter",
]

type History = dict[str, dict[str, list[float]]]


@dataclass
class CallbackEnv:
    """What a callback is given.

    Any function of one `CallbackEnv` is a callback. It runs after each iteration, or before it if
    its attribute `before_iteration` is true. Callbacks run in the order of their attribute `order`,
    and may raise `EarlyStopException`.

    Parameters
    ----------
    model : Booster or CVBooster
        The model in training.
    params : dict
        Its parameters.
    iteration : int
        The current iteration, counted from 0. In `train` the count includes those of `init_model`.
    begin_iteration : int
        The first iteration of this call.
    end_iteration : int
        The iteration after its last.
    evaluation_result_list : list of EvalResult or None
        The metrics after this iteration. It is None before the iteration.
    """

    model: Booster | CVBooster
    params: dict[str, Any]
    iteration: int  # counted from 0; in `train`, from the first of `init_model`
    begin_iteration: int
    end_iteration: int
    evaluation_result_list: list[EvalResult] | None  # None before the iteration


type Callback = Callable[[CallbackEnv], object]


class EarlyStopException(Exception):  # noqa: N818
    """Raised by a callback to end training.

    Parameters
    ----------
    best_iteration : int
        The last iteration to keep, counted from 0.
    best_score : list of EvalResult
        The metrics of that iteration.
    """

    def __init__(self, best_iteration: int, best_score: Sequence[Sequence[Any]]) -> None:
        super().__init__(best_iteration, best_score)
        self.best_iteration = best_iteration
        self.best_score = best_score


def log_evaluation(period: int = 1, show_stdv: bool = True) -> Callback:
    """Make a callback that prints the metrics, at any `verbosity`.

    Parameters
    ----------
    period : int
        Print after every so many iterations; 0 or less never prints.
    show_stdv : bool
        In cross-validation, also print the standard deviation over the folds.

    Returns
    -------
    callable
        The callback.
    """
    return _Log(period, show_stdv)


def record_evaluation(eval_result: History) -> Callback:
    """Make a callback that records the metrics.

    Parameters
    ----------
    eval_result : dict
        It is cleared, and `eval_result[data set][metric]` then gets a value for each iteration.

    Returns
    -------
    callable
        The callback.
    """
    if not isinstance(eval_result, dict):
        raise InputTypeError(f"eval_result must be a dict, not {type(eval_result).__name__}.")
    return _Record(eval_result)


def reset_parameter(**kwargs: Sequence[Any] | Callable[[int], Any]) -> Callback:
    """Make a callback that sets parameters before each iteration.

    Parameters
    ----------
    **kwargs : list or callable
        For each parameter, a list with a value for each iteration, or a function of the iteration's
        number. That number starts from 0 in each call of `train` or `cv`.

    Returns
    -------
    callable
        The callback.
    """
    for name, schedule in kwargs.items():
        if isinstance(schedule, str) or not (callable(schedule) or hasattr(schedule, "__len__")):
            raise InputError(f"{name} needs a list of values or a function, not {schedule!r}.")
    return _Reset(kwargs)


def early_stopping(
    stopping_rounds: int,
    first_metric_only: bool = False,
    verbose: bool = True,
    min_delta: float | Sequence[float] = 0.0,
) -> Callback:
    """Make a callback that stops a fit once any metric of any validation set stops improving.

    The training set never stops a fit. Under dart the callback is off, with a warning. The
    parameter `early_stopping_round` does the same job.

    Parameters
    ----------
    stopping_rounds : int
        How many iterations may pass without an improvement.
    first_metric_only : bool
        Watch only the first metric.
    verbose : bool
        Print when the watch starts, and the best iteration when it ends.
    min_delta : float or list of float
        What an improvement must exceed: one number, or one for each metric.

    Returns
    -------
    callable
        The callback.
    """
    if not isinstance(stopping_rounds, Integral):
        raise InputTypeError(f"stopping_rounds must be an integer, not {stopping_rounds!r}.")
    if not all(delta >= 0 for delta in _listed(min_delta)):
        raise InputError(f"min_delta must not be negative, but is {min_delta}.")
    return _EarlyStopping(int(stopping_rounds), first_metric_only, verbose, min_delta)


def for_one_fit(callback: Callback) -> Callback:
    """Fits in several threads may share a callback, but not the best scores that it remembers."""
    if not isinstance(callback, _EarlyStopping):
        return callback
    own = callback.latest = replace(callback, latest=None, _watches=None)
    return own


def is_built_in(callback: Callback) -> bool:
    return isinstance(callback, _Log | _Record | _Reset | _EarlyStopping)


def earliest_stop(callbacks: Iterable[Callback], begin_iteration: int) -> float:
    """The first iteration at which `early_stopping` may end the fit, by what it has seen so far."""
    stoppers = (call for call in callbacks if isinstance(call, _EarlyStopping))
    return min((call.earliest_stop(begin_iteration) for call in stoppers), default=math.inf)


def _listed(min_delta: float | Sequence[float]) -> list[float]:
    return (list(min_delta) if isinstance(min_delta, Iterable) else [min_delta]) or [0.0]


def _line(iteration: int, results: Sequence[EvalResult], show_stdv: bool = True) -> str:
    scores = (
        f"{data}'s {metric}: {value:g}" + (f" + {spread[0]:g}" if spread and show_stdv else "")
        for data, metric, value, _, *spread in results
    )
    return "\t".join([f"[{iteration + 1}]", *scores])


@dataclass(eq=False)
class _Log:
    order: ClassVar = 10
    before_iteration: ClassVar = False
    period: int
    show_stdv: bool

    def __call__(self, env: CallbackEnv) -> None:
        due = self.period > 0 and (env.iteration + 1) % self.period == 0
        if due and env.evaluation_result_list:
            log.report(_line(env.iteration, env.evaluation_result_list, self.show_stdv))


@dataclass(eq=False)
class _Record:
    order: ClassVar = 20
    before_iteration: ClassVar = False
    eval_result: History

    def __call__(self, env: CallbackEnv) -> None:
        if env.iteration == env.begin_iteration:
            self.eval_result.clear()
        for data, metric, value, _, *spread in env.evaluation_result_list or ():
            curves = self.eval_result.setdefault(data, {})
            curves.setdefault(f"{metric}-mean" if spread else metric, []).append(value)
            if spread:
                curves.setdefault(f"{metric}-stdv", []).extend(spread)


@dataclass(eq=False)
class _Reset:
    order: ClassVar = 10
    before_iteration: ClassVar = True
    kwargs: dict[str, Sequence[Any] | Callable[[int], Any]]

    def __call__(self, env: CallbackEnv) -> None:
        done = env.iteration - env.begin_iteration
        iterations = env.end_iteration - env.begin_iteration
        changes = {}
        for name, schedule in self.kwargs.items():
            if not callable(schedule) and len(schedule) != iterations:
                raise InputError(f"{name} has {len(schedule)} values for {iterations} iterations.")
            changes[name] = schedule(done) if callable(schedule) else schedule[done]
        if not changes.items() <= env.params.items():
            env.model.reset_parameter(changes)
            update_params(env.params, changes)


@dataclass
class _Watch:
    """One metric of one validation set, and its best iteration so far."""

    position: int  # in each iteration's results
    min_delta: float
    iteration: int
    results: list[EvalResult]

    def see(self, iteration: int, results: list[EvalResult]) -> None:
        new = results[self.position]
        best = self.results[self.position].metric_value
        if new.maximize:
            improved = new.metric_value > best + self.min_delta
        else:
            improved = new.metric_value < best - self.min_delta
        if improved or (math.isnan(best) and not math.isnan(new.metric_value)):
            self.iteration = iteration
            self.results = results


@dataclass(eq=False)
class _EarlyStopping:
    order: ClassVar = 30
    before_iteration: ClassVar = False
    stopping_rounds: int
    first_metric_only: bool
    verbose: bool
    min_delta: float | Sequence[float]
    latest: "_EarlyStopping | None" = None  # the copy that serves the latest fit
    _watches: list[_Watch] | None = None  # None before the first iteration

    @property
    def enabled(self) -> bool:
        return self.stopping_rounds > 0 and (self.latest or self)._watches != []

    @property
    def best_iter(self) -> list[int]:
        """For each metric that is watched, its best iteration, counted from 0."""
        return [watch.iteration for watch in (self.latest or self)._watches or ()]

    @property
    def best_score(self) -> list[float]:
        watches = (self.latest or self)._watches or ()
        return [watch.results[watch.position].metric_value for watch in watches]

    def earliest_stop(self, begin_iteration: int) -> float:
        if self._watches is None:
            return begin_iteration
        oldest_best = min((watch.iteration for watch in self._watches), default=math.inf)
        return oldest_best + self.stopping_rounds

    def __call__(self, env: CallbackEnv) -> None:
        results = list(env.evaluation_result_list or ())
        if env.iteration == env.begin_iteration:
            self._start(env, results)
        for watch in self._watches or ():
            watch.see(env.iteration, results)
            if env.iteration - watch.iteration >= self.stopping_rounds:
                self._stop("Early stopping, best iteration is:", watch)
            if env.iteration == env.end_iteration - 1:
                self._stop("Did not meet early stopping. Best iteration is:", watch)

    def _start(self, env: CallbackEnv, results: list[EvalResult]) -> None:
        self._watches = []
        if self.stopping_rounds <= 0:
            return
        if canonical(env.params).get("boosting") == "dart":
            log.user_warning(
                "Early stopping is off, because dart keeps changing its earlier trees."
            )
            return
        if not results:
            raise InputError("Early stopping needs a validation set and a metric.")
        metrics = list(dict.fromkeys(result.metric_name for result in results))
        min_deltas = _listed(self.min_delta)
        if len(min_deltas) not in (1, len(metrics)):
            raise InputError(f"min_delta needs one value, or one for each of {metrics}.")
        deltas = dict(zip(metrics, min_deltas * len(metrics), strict=False))
        self._watches = [
            _Watch(position, deltas[result.metric_name], env.iteration, results)
            for position, result in enumerate(results)
            if result.dataset_name != env.model.train_data_name
            and (result.metric_name == metrics[0] or not self.first_metric_only)
        ]
        if not self._watches:
            log.user_warning("Early stopping is off, because only the training set is evaluated.")
        elif self.verbose:
            log.report(
                f"Training until validation scores don't improve for {self.stopping_rounds} rounds"
            )

    def _stop(self, message: str, watch: _Watch) -> None:
        if self.verbose:
            log.report(f"{message}\n{_line(watch.iteration, watch.results)}")
        raise EarlyStopException(watch.iteration, watch.results)
