"""Training and cross-validation."""

import os
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from gpu_gbm import dialect
from gpu_gbm.backend.pending import Pending
from gpu_gbm.booster import Booster
from gpu_gbm.boosting.custom import Metrics, metric_functions
from gpu_gbm.boosting.session import settings_for
from gpu_gbm.callback import Callback, EarlyStopException, History, record_evaluation
from gpu_gbm.cv_booster import CVBooster
from gpu_gbm.data.dataset import Dataset
from gpu_gbm.data.folds import drawn_folds, given_folds
from gpu_gbm.engine.loop import Loop
from gpu_gbm.errors import InputError, InputTypeError
from gpu_gbm.metrics.result import EvalResult
from gpu_gbm.params import Params, canonical, update_params

__all__ = ["CVBooster", "cv", "train"]

type InitModel = str | os.PathLike[str] | Booster | None
type Preprocessor = Callable[
    [Dataset, Dataset, dict[str, Any]], tuple[Dataset, Dataset, dict[str, Any]]
]


def train(
    params: Mapping[str, Any],
    train_set: Dataset,
    num_boost_round: int = 100,
    valid_sets: Iterable[Dataset] | Dataset | None = None,
    valid_names: Iterable[str] | str | None = None,
    feval: Metrics = None,
    init_model: InitModel = None,
    keep_training_booster: bool = False,
    callbacks: Iterable[Callback] | None = None,
) -> Booster:
    """Train a model, or add iterations to one.

    After Ctrl-C, the KeyboardInterrupt has the finished trees as its attribute `booster`.

    Parameters
    ----------
    params : dict
        Parameters, under any of LightGBM's names for them. An unknown name is an error.
    train_set : Dataset
        The rows to learn from.
    num_boost_round : int
        The number of iterations to run. `num_iterations` in `params` wins over it.
    valid_sets : Dataset or list of Dataset
        Rows on which to compute the metrics. They may include `train_set`.
    valid_names : str or list of str
        A name for each of `valid_sets`. The defaults are `valid_0`, `valid_1` and so on.
    feval : callable or list of callable
        Custom metrics. Each takes `(predictions, dataset)` and returns `(name, value,
        is_higher_better)`, or a list of those.
    init_model : path, Booster or fitted estimator
        A model to add trees to, from gpu_gbm or from LightGBM.
    keep_training_booster : bool
        Keep all the trees and the training state, so that `Booster.update` can go on.
    callbacks : list of callable
        Functions to call in each iteration, such as those from `early_stopping` and
        `log_evaluation`.

    Returns
    -------
    Booster
        The model. It ends at its best iteration and the fit's memory is freed, unless
        `keep_training_booster` is set.
    """
    earlier = loaded(init_model)
    params, parsed = _with_iterations(params, train_set, num_boost_round, earlier)
    metrics = metric_functions(feval)
    loop = Loop(parsed, callbacks or (), has_feval=bool(metrics))
    booster = Booster.continuing(earlier, params, train_set)
    evaluate_training_set = _add_validation(booster, train_set, valid_sets, valid_names)
    booster.best_iteration = 0
    first = booster.current_iteration()

    evaluate = partial(booster.queue_evaluation, metrics, training=evaluate_training_set)
    results: Sequence[Sequence[Any]]
    try:
        iterations = range(first, first + parsed.num_iterations)
        results = loop.run(booster, booster.params, iterations, evaluate, keep_training_booster)
    except EarlyStopException as stop:
        booster.best_iteration = stop.best_iteration + 1
        results = stop.best_score
    for data, metric, value, *_ in results:
        booster.best_score.setdefault(data, {})[metric] = value
    return booster if keep_training_booster else booster.cut_to_best()


def cv(
    params: Mapping[str, Any],
    train_set: Dataset,
    num_boost_round: int = 100,
    folds: Any = None,
    nfold: int = 5,
    stratified: bool = True,
    shuffle: bool = True,
    metrics: str | Sequence[str] | None = None,
    feval: Metrics = None,
    init_model: InitModel = None,
    fpreproc: Preprocessor | None = None,
    seed: int = 0,
    callbacks: Iterable[Callback] | None = None,
    eval_train_metric: bool = False,
    return_cvbooster: bool = False,
) -> dict[str, Any]:
    """Cross-validate a set of parameters.

    The data is binned once, and all folds train side by side.

    Parameters
    ----------
    params : dict
        Parameters, under any of LightGBM's names for them. An unknown name is an error.
    train_set : Dataset
        The rows to divide into folds.
    num_boost_round : int
        The number of iterations to run. `num_iterations` in `params` wins over it.
    folds : splitter or iterable of (train, test), optional
        A scikit-learn splitter, or pairs of arrays of row numbers. It replaces `nfold`,
        `stratified`, `shuffle` and `seed`.
    nfold : int
        The number of folds.
    stratified : bool
        Give each fold an equal share of each class, if the labels are classes.
    shuffle : bool
        Shuffle the rows before dividing them.
    metrics : str or list of str, optional
        The metrics to compute, in place of `metric` in `params`.
    feval : callable or list of callable
        Custom metrics. Each takes `(predictions, dataset)` and returns `(name, value,
        is_higher_better)`, or a list of those.
    init_model : path, Booster or fitted estimator
        A model to add trees to, from gpu_gbm or from LightGBM.
    fpreproc : callable, optional
        Takes a fold's `(train_set, valid_set, params)` and returns the three to use.
    seed : int
        The seed of the shuffle.
    callbacks : list of callable
        Functions to call in each iteration, such as those from `early_stopping` and
        `log_evaluation`.
    eval_train_metric : bool
        Also compute the metrics on each fold's training rows.
    return_cvbooster : bool
        Also return the folds' models, as a `CVBooster`.

    Returns
    -------
    dict
        For each metric, lists such as "valid l2-mean" and "valid l2-stdv" with a value for each
        iteration up to the best. The key "cvbooster" holds the models if they were asked for.
    """
    if metrics is not None:
        params = dict(params or {})
        update_params(params, {"metric": metrics})
    earlier = loaded(init_model)
    params, parsed = _with_iterations(params, train_set, num_boost_round, earlier)
    history: History = {}
    record = record_evaluation(history)
    vars(record)["order"] = -np.inf  # ahead of any callback that may stop the loop
    functions = metric_functions(feval)
    loop = Loop(parsed, [record, *(callbacks or ())], has_feval=bool(functions))

    models = CVBooster()
    models.num_data = train_set.num_data()
    if folds is None:
        models.folds = drawn_folds(train_set, nfold, stratified, shuffle, seed)
    else:
        models.folds = given_folds(train_set, folds)
    for rows in models.folds:
        fold = train_set.subset(rows.training), train_set.subset(rows.held_out), dict(params)
        training, held_out, own_params = fpreproc(*fold) if fpreproc else fold
        booster = Booster.continuing(earlier, own_params, training, quiet=bool(models.boosters))
        models.boosters.append(booster.add_valid(held_out, "valid"))
    models.set_train_data_name(models.train_data_name)

    def evaluate() -> Pending[list[EvalResult]]:
        by_fold = models.queue_evaluation(functions, training=eval_train_metric)
        return Pending.all(by_fold).then(_over_folds)

    kept = parsed.num_iterations
    try:
        loop.run(models, dict(models.boosters[0].params), range(kept), evaluate, return_cvbooster)
    except EarlyStopException as stop:
        kept = models.best_iteration = stop.best_iteration + 1
        for booster in models.boosters:
            booster.best_iteration = kept + (earlier.current_iteration() if earlier else 0)
    curves = {
        f"{data} {name}": values[:kept]
        for data in history
        for name, values in history[data].items()
    }
    return curves | {"cvbooster": models} if return_cvbooster else curves


def _with_iterations(
    params: Mapping[str, Any], train_set: Dataset, iterations: int, earlier: Booster | None
) -> tuple[Mapping[str, Any], Params]:
    if earlier and isinstance(train_set, Dataset):
        train_set._read_file_for(earlier._model, params)
    if "num_iterations" not in canonical(params):
        params = {**(params or {}), "num_iterations": iterations}
    return params, Params.parse(settings_for(train_set, params))


def loaded(init_model: Any) -> Booster | None:
    """The model to continue, from a path, a Booster or a fitted estimator, ours or LightGBM's."""
    if isinstance(init_model, str | os.PathLike):
        return Booster(model_file=init_model)
    model = init_model.booster_ if hasattr(type(init_model), "booster_") else init_model
    lightgbm = sys.modules.get("lightgbm")  # nobody has its Booster without having imported it
    if lightgbm and isinstance(model, lightgbm.Booster) and not isinstance(model, Booster):
        return Booster(model_str=model.model_to_string(num_iteration=-1))
    if not isinstance(model, Booster | None):
        kind = f"{type(model).__module__}.{type(model).__name__}".removeprefix("builtins.")
        raise InputTypeError(f"init_model must be a path or a Booster, not {kind}.")
    return model


def _add_validation(
    booster: Booster,
    train_set: Dataset,
    valid_sets: Iterable[Dataset] | Dataset | None,
    valid_names: Iterable[str] | str | None,
) -> bool:
    """Add the validation sets, and tell whether the training set is one of them."""
    sets = [valid_sets] if isinstance(valid_sets, Dataset) else list(valid_sets or ())
    names = [valid_names] if isinstance(valid_names, str) else list(valid_names or ())
    for index, dataset in enumerate(sets):
        default = booster.train_data_name if dataset is train_set else f"valid_{index}"
        name = names[index] if index < len(names) else default
        if dataset is train_set:
            booster.set_train_data_name(name)
        elif name in booster.name_valid_sets and not dialect.current.allows_repeated_names:
            raise InputError(f"Two validation sets are named {name!r}.")
        else:
            booster.add_valid(dataset, name)
    return any(dataset is train_set for dataset in sets)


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
