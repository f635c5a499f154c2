"""Training and cross-validation."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from gpu_gbm import dialect
from gpu_gbm.backend.pending import Pending
from gpu_gbm.booster import Booster
from gpu_gbm.boosting.custom import Metrics, metric_functions
from gpu_gbm.boosting.session import settings_for
from gpu_gbm.callback import Callback, EarlyStopException, History, record_evaluation
from gpu_gbm.cv_booster import CVBooster
from gpu_gbm.data.dataset import Dataset
from gpu_gbm.data.folds import drawn_folds, given_folds
from gpu_gbm.engine.fits import Folds, InitModel, Job, Preprocessor
from gpu_gbm.engine.loop import finish
from gpu_gbm.errors import InputError, InputTypeError
from gpu_gbm.metrics.result import EvalResult
from gpu_gbm.params import Params, canonical, update_params

__all__ = [
    "CVBooster",
    "EarlyStopException",
    "EvalResult",
    "History",
    "InputError",
    "InputTypeError",
    "Params",
    "Pending",
    "canonical",
    "cv",
    "dialect",
    "drawn_folds",
    "given_folds",
    "metric_functions",
    "record_evaluation",
    "settings_for",
    "train",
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
    job = Job(params, train_set, num_boost_round, feval, init_model, callbacks)
    return finish(job.training(valid_sets, valid_names, keep_training_booster))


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
    job = Job(params, train_set, num_boost_round, feval, init_model, callbacks)
    parts = Folds.of(train_set, folds, nfold, stratified, shuffle, seed)
    fit = job.cross_validation(parts, fpreproc, eval_train_metric, return_cvbooster)
    models, history = finish(fit)
    curves = {f"{data} {name}": history[data][name] for data in history for name in history[data]}
    return curves | {"cvbooster": models} if return_cvbooster else curves
