"""The training loop."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from gpu_gbm import log
from gpu_gbm.booster import Booster, refuse_unbuilt
from gpu_gbm.callback import Callback, CallbackEnv, EarlyStopException, early_stopping
from gpu_gbm.data.dataset import Dataset
from gpu_gbm.errors import InputError
from gpu_gbm.params import Params, canonical
from gpu_gbm.progress import progress
from gpu_gbm.training import EvalResult, parameters_for


def train(
    params: Mapping[str, Any],
    train_set: Dataset,
    num_boost_round: int = 100,
    valid_sets: Iterable[Dataset] | Dataset | None = None,
    valid_names: Iterable[str] | str | None = None,
    feval: object = None,
    init_model: object = None,
    keep_training_booster: bool = False,
    callbacks: Iterable[Callback] | None = None,
) -> Booster:
    """Train a model.

    `num_iterations` in `params` wins over `num_boost_round`. `valid_sets` may include `train_set`.
    The Booster comes back cut to its best iteration and with the fit's memory freed, unless
    `keep_training_booster` is set. After Ctrl-C, the KeyboardInterrupt's `booster` has the trees
    that were finished.
    """
    refuse_unbuilt(feval=feval, init_model=init_model)
    if "num_iterations" not in canonical(params):
        params = {**(params or {}), "num_iterations": num_boost_round}
    parsed = parameters_for(train_set, params)
    ordered = _ordered(callbacks or (), parsed)
    booster = Booster(params, train_set)
    evaluate_training_set = _add_validation(booster, train_set, valid_sets, valid_names)
    booster.best_iteration = 0

    results: Sequence[Sequence[Any]]
    try:
        with log.verbosity(parsed.verbosity):
            results = _boost(booster, parsed, ordered, evaluate_training_set)
    except EarlyStopException as stop:
        booster.best_iteration, results = stop.best_iteration + 1, stop.best_score
    except KeyboardInterrupt as interrupt:
        vars(interrupt)["booster"] = booster
        raise
    for data, metric, value, *_ in results:
        booster.best_score.setdefault(data, {})[metric] = value
    return booster if keep_training_booster else booster.cut_to_best()


def _ordered(callbacks: Iterable[Callback], params: Params) -> list[Callback]:
    """The callbacks in the order in which they run. Those with no `order` go first."""
    ordered = list(callbacks)
    if not all(map(callable, ordered)):
        raise InputError(f"callbacks must be a list of functions, not {ordered}.")
    if rounds := max(0, params.early_stopping_round):
        verbose, min_delta = params.verbosity >= log.INFO, params.early_stopping_min_delta
        ordered.append(early_stopping(rounds, params.first_metric_only, verbose, min_delta))
    return sorted(ordered, key=lambda callback: getattr(callback, "order", -1))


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
        else:
            booster.add_valid(dataset, name)
    return any(dataset is train_set for dataset in sets)


def _boost(
    booster: Booster, params: Params, callbacks: list[Callback], evaluate_training_set: bool
) -> list[EvalResult]:
    """Run every iteration, and return the metrics after the last."""
    before = [callback for callback in callbacks if getattr(callback, "before_iteration", False)]
    after = [callback for callback in callbacks if callback not in before]
    rounds, results = params.num_iterations, []
    with progress(rounds, params.verbosity >= log.INFO) as advance:
        for iteration in range(rounds):
            for callback in before:
                callback(CallbackEnv(booster, booster.params, iteration, 0, rounds, None))
            booster.update()
            if after or iteration == rounds - 1:  # a metric waits for the device, so skip it unseen
                results = booster.eval_train() if evaluate_training_set else []
                results += booster.eval_valid()
            for callback in after:
                callback(CallbackEnv(booster, booster.params, iteration, 0, rounds, results))
            advance()
    return results
