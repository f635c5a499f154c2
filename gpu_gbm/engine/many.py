"""Trains many sets of parameters on one table at once."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from contextvars import Context, copy_context
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import Any

from gpu_gbm import devices, log
from gpu_gbm.backend.tree.grower import MAX_FITS, Grower
from gpu_gbm.booster import Booster
from gpu_gbm.boosting.custom import Metrics
from gpu_gbm.callback import History, record_evaluation
from gpu_gbm.cv_booster import CVBooster
from gpu_gbm.data.dataset import Dataset
from gpu_gbm.engine.fits import Folds, Job
from gpu_gbm.engine.loop import Fit, finish
from gpu_gbm.engine.thread_pool import ThreadPool
from gpu_gbm.errors import InputError, InputTypeError, LightGBMError, OutOfMemoryError
from gpu_gbm.params import checked
from gpu_gbm.utils.progress import progress

type Starter = Callable[[list[Grower] | None], Fit["FitResult"]]


@dataclass(frozen=True)
class FitResult:
    """What `train_many` gives for one set of parameters.

    Parameters
    ----------
    params : dict
        The parameters, as they were given.
    model : Booster or CVBooster
        The model, or with folds the folds' models. It ends at its best iteration.
    best_iteration : int
        The iteration that early stopping chose, or else the last, counted from 1.
    score : float or None
        The first metric at that iteration: on the first validation set, or its mean over the folds.
        It is None if there is nothing to evaluate.
    history : dict
        `history[data set][metric]` has a value for each iteration up to the best, as from
        `record_evaluation`.
    """

    params: Mapping[str, Any]
    model: Booster | CVBooster
    best_iteration: int
    score: float | None
    history: History


def train_many(
    param_sets: Iterable[Mapping[str, Any]],
    train_set: Dataset,
    num_boost_round: int = 100,
    valid_sets: Iterable[Dataset] | Dataset | None = None,
    feval: Metrics = None,
    folds: Any = None,
    stratified: bool = True,
    shuffle: bool = True,
    seed: int = 0,
) -> list[FitResult]:
    """Train a model for each set of parameters, many at a time.

    Each model is, byte for byte, the one that `train` or `cv` would give by itself. A set that has
    `early_stopping_round` stops on its own. On a GPU the fits share their kernel launches, and
    fewer run at once if memory is short. On the CPU they run side by side, on the first set's
    `num_threads`.

    Parameters
    ----------
    param_sets : list of dict
        The parameters of each fit. All are checked before any fit starts.
    train_set : Dataset
        The rows to learn from.
    num_boost_round : int
        The most iterations to run. `num_iterations` in a set wins over it.
    valid_sets : Dataset or list of Dataset
        Rows on which to compute the metrics, if there are no `folds`.
    feval : callable or list of callable
        Custom metrics. Each takes `(predictions, dataset)` and returns `(name, value,
        is_higher_better)`, or a list of those. It is called from the caller's thread.
    folds : int, splitter or iterable of (train, test), optional
        Cross-validate each set on the same folds: their number, a scikit-learn splitter, or pairs
        of arrays of row numbers.
    stratified : bool
        With a number of folds, give each an equal share of each class, if the labels are classes.
    shuffle : bool
        With a number of folds, shuffle the rows before dividing them.
    seed : int
        The seed of the shuffle.

    Returns
    -------
    list of FitResult
        One for each set, in their order.
    """
    if isinstance(param_sets, Mapping):
        raise InputTypeError("param_sets must be a list of dicts. To train one model, use train.")
    if folds is not None and valid_sets is not None:
        raise InputError("Give either valid_sets or folds.")
    param_sets = list(param_sets)
    valid = [valid_sets] if isinstance(valid_sets, Dataset) else list(valid_sets or ())
    parsed = []
    for number, params in enumerate(param_sets):
        with _naming(number):
            checked(params)
            parsed.append(Job(params, train_set, num_boost_round, feval, None, ()).parsed)
    if not parsed:
        return []
    divided = None
    if folds is not None:
        given, count = (None, folds) if isinstance(folds, Integral) else (folds, 0)
        divided = Folds.of(train_set, given, int(count), stratified, shuffle, seed)

    def fit(number: int, companions: list[Grower] | None) -> Fit[FitResult]:
        params = param_sets[number]
        history: History = {}
        callbacks = [] if divided else [record_evaluation(history)]
        model: Booster | CVBooster
        with _naming(number):
            job = Job(params, train_set, num_boost_round, feval, None, callbacks, quiet=True)
            if divided:
                model, history = yield from job.cross_validation(
                    divided, None, False, False, companions
                )
                model.cut_to_best()
            else:
                model = yield from job.training(valid, None, False, companions)
        best = model.best_iteration if model.best_iteration > 0 else job.parsed.num_iterations
        history = {data: {m: c[:best] for m, c in history[data].items()} for data in history}
        watched = (curves for data, curves in history.items() if data != model.train_data_name)
        score = next((curve[-1] for curves in watched for curve in curves.values()), None)
        advance()
        return FitResult(params, model, best, score, history)

    choice = devices.select(parsed[0], train_set._loaded().source.device_index)
    starters = [partial(fit, number) for number in range(len(param_sets))]
    has_functions = feval or any(any(map(callable, params.values())) for params in param_sets)
    with (
        log.verbosity(parsed[0].verbosity),
        progress(len(starters), parsed[0].verbosity >= log.INFO) as advance,
    ):
        log.info(f"Training {len(starters)} sets of parameters on {choice}")
        if choice.backend.name != "cpu":
            return _in_groups(starters, max(1, MAX_FITS // (len(divided.parts) if divided else 1)))
        if has_functions:  # they may not be safe to call from several threads
            return [finish(start(None)) for start in starters]
        return _side_by_side(starters, ThreadPool(parsed[0], len(starters), train_set.num_data()))


@contextmanager
def _naming(number: int) -> Iterator[None]:
    try:
        yield
    except LightGBMError as error:
        error.add_note(f"This is about param_sets[{number}].")
        raise


def _side_by_side(starters: Sequence[Starter], pool: ThreadPool) -> list[FitResult]:
    """One fit's error, or Ctrl-C, ends the others within an iteration."""
    with closing(starters[0](None)) as first:
        next(first)  # bins the table once, with all the threads
    with pool:
        fits = (partial(finish, start(None), lambda: pool.is_closing) for start in starters)
        return pool.map(fits)


def _in_groups(starters: Sequence[Starter], most: int) -> list[FitResult]:
    """Up to `most` fits take turns. One that runs out of memory starts again in a smaller group."""
    results: dict[int, FitResult] = {}
    waiting = deque(range(len(starters)))
    running: deque[tuple[int, Fit[FitResult], Context]] = deque()
    companions: list[Grower] = []
    try:
        while waiting or running:
            if waiting and len(running) < most:
                number = waiting.popleft()
                running.appendleft((number, starters[number](companions), copy_context()))
            number, fit, context = running[0]
            try:
                context.run(next, fit)
                running.rotate(-1)
            except StopIteration as stop:
                results[number] = stop.value
                running.popleft()
            except OutOfMemoryError:
                running.popleft()
                if not (most := len(running)):
                    raise
                waiting.appendleft(number)
    finally:
        for _, fit, context in running:
            context.run(fit.close)
    return [results[number] for number in range(len(starters))]
