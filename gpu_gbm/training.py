"""A fit in progress: its device, its data sets, and the model so far."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gpu_gbm import devices, log
from gpu_gbm.boosting.trainer import Trainer
from gpu_gbm.data.dataset import Dataset
from gpu_gbm.data.table import Bins
from gpu_gbm.errors import InputError
from gpu_gbm.model.model import Model
from gpu_gbm.model.schema import Schema
from gpu_gbm.params import Params


class EvalResult(NamedTuple):
    """One metric on one data set."""

    dataset_name: str
    metric_name: str
    metric_value: float
    maximize: bool


def parameters_for(train_set: Dataset, *given: Mapping[str, Any] | None) -> Params:
    """`given`, on top of the parameters of the Dataset and of those that it refers to."""
    if not isinstance(train_set, Dataset):
        raise InputError(f"train_set must be a Dataset, not {type(train_set).__name__}.")
    if train_set.reference is None:
        return Params.parse(train_set.params, *given)
    return parameters_for(train_set.reference, train_set.params, *given)


class Training:
    """Owns all of a fit's memory, which goes when it does."""

    def __init__(self, params: Params, train_set: Dataset) -> None:
        self.params, self.train_set = params, train_set
        self.choice = devices.select(params, train_set.device_index)
        self.validation_names: list[str] = []
        self._warned = False
        backend = self.choice.backend
        with self._active():
            log.info(f"Training on {self.choice}")
            self._table = train_set.table(backend, params)
            self._trainer = Trainer(backend, params, self._table)
        names = tuple(train_set.get_feature_name())
        self.schema = Schema(names, train_set.named, tuple(_ranges(self._table.bins)))

    @property
    def iterations(self) -> int:
        return self._trainer.iterations

    def add_validation(self, dataset: Dataset, name: str) -> None:
        if not isinstance(dataset, Dataset):
            raise InputError(f"A validation set must be a Dataset, not {type(dataset).__name__}.")
        if name in self.validation_names:
            raise InputError(f"Two validation sets are named {name!r}.")
        with self._active():
            table = dataset.validation_table(self.choice.backend, self.params, self._table)
            self._trainer.add_validation(table)
        self.validation_names.append(name)

    def step(self) -> bool:
        """Boost once. False if no tree could split."""
        with self._active():
            grew = self._trainer.step()
            if not grew and not self._warned:
                self._warned = True
                log.warning(
                    "No split improves the model within the limits on leaves "
                    "(min_data_in_leaf, min_sum_hessian_in_leaf, min_gain_to_split)."
                )
        return grew

    def evaluate(self, index: int, name: str) -> list[EvalResult]:
        """The metrics of the training set (0) or of a validation set (from 1)."""
        with self._active():
            return [EvalResult(name, *result) for result in self._trainer.evaluate(index)]

    def model(self) -> Model:
        with self._active():
            forest = self._trainer.forest()
        # However the categorical columns were named, the file lists their numbers.
        categorical = tuple(np.flatnonzero(self._table.bins.categorical).tolist())
        return Model(
            forest,
            self.schema,
            self._trainer.objective.header,
            classes=self.params.num_class,
            base_scores=tuple(map(float, self._trainer.base_scores)),
            parameters=replace(self.params, categorical_feature=categorical).for_model_file(),
        )

    @contextmanager
    def _active(self) -> Iterator[None]:
        with log.verbosity(self.params.verbosity), self.choice.backend.active():
            yield


def _ranges(bins: Bins) -> Iterator[str]:
    """Each feature as the model file's `feature_infos` describes it."""
    ends = zip(bins.lowest.tolist(), bins.highest.tolist(), strict=True)
    for feature, (lowest, highest) in enumerate(ends):
        if bins.categorical[feature]:
            codes = bins.values[bins.starts[feature] : bins.starts[feature + 1]]
            yield ":".join(f"{code:.0f}" for code in codes.tolist())
        else:
            yield f"[{lowest + 0.0!r}:{highest + 0.0!r}]"  # adding 0 drops the sign of -0
