"""What `train` and `cv` do, as fits that can take turns with others."""

import os
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gpu_gbm import dialect
from gpu_gbm.backend.tree.grower import Grower
from gpu_gbm.booster import Booster
from gpu_gbm.boosting.custom import Metrics, metric_functions
from gpu_gbm.boosting.session import settings_for
from gpu_gbm.callback import Callback, EarlyStopException, History, record_evaluation
from gpu_gbm.cv_booster import CVBooster
from gpu_gbm.data.dataset import Dataset
from gpu_gbm.data.folds import Fold, drawn_folds, given_folds
from gpu_gbm.engine.loop import Fit, Loop
from gpu_gbm.errors import InputError, InputTypeError
from gpu_gbm.params import Params, canonical

type InitModel = str | os.PathLike[str] | Booster | None
type Preprocessor = Callable[
    [Dataset, Dataset, dict[str, Any]], tuple[Dataset, Dataset, dict[str, Any]]
]


class Folds(NamedTuple):
    """A Dataset, and each fold's training set and held-out set."""

    whole: Dataset
    rows: list[Fold]
    parts: list[tuple[Dataset, Dataset]]

    @classmethod
    def of(
        cls, whole: Dataset, folds: Any, nfold: int, stratified: bool, shuffle: bool, seed: int
    ) -> "Folds":
        if folds is None:
            rows = drawn_folds(whole, nfold, stratified, shuffle, seed)
        else:
            rows = given_folds(whole, folds)
        return cls(whole, rows, [(whole.subset(kept), whole.subset(held)) for kept, held in rows])


class Job:
    """What `train` and `cv` take alike. It reads the training set's file, if there is one."""

    def __init__(
        self,
        params: Mapping[str, Any],
        train_set: Dataset,
        num_boost_round: int,
        feval: Metrics,
        init_model: InitModel,
        callbacks: Iterable[Callback] | None,
        quiet: bool = False,
    ) -> None:
        self._train_set = train_set
        self._quiet = quiet
        self._earlier = earlier = loaded(init_model)
        if earlier and isinstance(train_set, Dataset):
            train_set._read_file_for(earlier._model, params)
        if "num_iterations" not in canonical(params):
            params = {**(params or {}), "num_iterations": num_boost_round}
        self._params = params
        self.parsed = Params.parse(settings_for(train_set, params))
        self._functions = metric_functions(feval)
        self._callbacks = list(callbacks or ())

    def training(
        self,
        valid_sets: Iterable[Dataset] | Dataset | None,
        valid_names: Iterable[str] | str | None,
        keeps_fit: bool,
        companions: list[Grower] | None = None,
    ) -> Fit[Booster]:
        loop = Loop(self.parsed, self._callbacks, bool(self._functions), self._quiet)
        booster = Booster.continuing(self._earlier, self._params, self._train_set, self._quiet)
        on_training_set = _add_validation(booster, self._train_set, valid_sets, valid_names)
        booster.best_iteration = 0
        first = booster.current_iteration()
        iterations = range(first, first + self.parsed.num_iterations)
        evaluate = partial(
            Booster.queue_evaluation, feval=self._functions, training=on_training_set
        )
        results: Sequence[Sequence[Any]]
        try:
            results = yield from loop.run(
                booster, booster.params, iterations, evaluate, keeps_fit, companions
            )
        except EarlyStopException as stop:
            booster.best_iteration = stop.best_iteration + 1
            results = stop.best_score
        for data, metric, value, *_ in results:
            booster.best_score.setdefault(data, {})[metric] = value
        return booster if keeps_fit else booster.cut_to_best()

    def cross_validation(
        self,
        folds: Folds,
        fpreproc: Preprocessor | None,
        on_training_set: bool,
        keeps_fit: bool,
        companions: list[Grower] | None = None,
    ) -> Fit[tuple[CVBooster, History]]:
        """The history ends at the best iteration."""
        history: History = {}
        record = record_evaluation(history)
        vars(record)["order"] = -np.inf  # ahead of any callback that may stop the loop
        loop = Loop(self.parsed, [record, *self._callbacks], bool(self._functions), self._quiet)
        earlier = self._earlier
        models = CVBooster()
        models.num_data = folds.whole.num_data()
        models.folds = folds.rows
        for part in folds.parts:
            fold = *part, dict(self._params)
            training, held_out, own_params = fpreproc(*fold) if fpreproc else fold
            quiet = self._quiet or bool(models.boosters)
            booster = Booster.continuing(earlier, own_params, training, quiet)
            models.boosters.append(booster.add_valid(held_out, "valid"))
        models.set_train_data_name(models.train_data_name)

        kept = self.parsed.num_iterations
        params = dict(models.boosters[0].params)
        evaluate = partial(
            Booster.queue_evaluation, feval=self._functions, training=on_training_set
        )
        try:
            yield from loop.run(models, params, range(kept), evaluate, keeps_fit, companions)
        except EarlyStopException as stop:
            kept = models.best_iteration = stop.best_iteration + 1
            for booster in models.boosters:
                booster.best_iteration = kept + (earlier.current_iteration() if earlier else 0)
        for curves in history.values():
            for curve in curves.values():
                del curve[kept:]
        return models, history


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
