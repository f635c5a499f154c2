"""A fit in progress: its device, its data sets, and the model so far."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from gpu_gbm import devices, dialect, log
from gpu_gbm.backend.binning.binned import UNSTORED
from gpu_gbm.backend.pending import Pending
from gpu_gbm.backend.records import Array
from gpu_gbm.backend.tree.grower import Grower
from gpu_gbm.boosting.baseline import baseline_hazard, training_totals
from gpu_gbm.boosting.custom import CustomFunctions, Function
from gpu_gbm.boosting.dart import DART
from gpu_gbm.boosting.gbdt import GBDT, CustomObjective, InitialModel, least_bytes
from gpu_gbm.boosting.random_forest import RandomForest
from gpu_gbm.boosting.refitting import first_learning_rate
from gpu_gbm.boosting.resuming import check_continues, check_targets, scores_under, with_targets
from gpu_gbm.data.by_name import ColumnFinder, by_position
from gpu_gbm.data.dataset import Dataset
from gpu_gbm.data.inputs.align import encodings_for
from gpu_gbm.data.table import Table
from gpu_gbm.errors import InputTypeError
from gpu_gbm.metrics.result import EvalResult
from gpu_gbm.model.baseline_hazard import BaselineHazard
from gpu_gbm.model.model import Model
from gpu_gbm.model.schema import Ranges
from gpu_gbm.params import Params, canonical
from gpu_gbm.params.choices import NO_METRIC
from gpu_gbm.utils.interrupts import uninterrupted

BOOSTING: dict[str, type[GBDT]] = {
    "gbdt": GBDT,
    "dart": DART,
    "rf": RandomForest,
}


def settings_for(train_set: Dataset, given: Mapping[str, Any] | None) -> dict[str, Any]:
    """`given`, on top of the parameters of the Dataset and of those that it refers to."""
    if not isinstance(train_set, Dataset):
        raise InputTypeError(f"train_set must be a Dataset, not {type(train_set).__name__}.")
    train_set._read_file(given)
    own = canonical(train_set.params) | canonical(given)
    if train_set.reference is None:
        return dict(dialect.current.defaults) | own
    return settings_for(train_set.reference, own)


class TrainingSession:
    """Owns all of a fit's memory, which goes when it does.

    `settings` are the parameters that the user set, by canonical name. Data sets are numbered from
    the training set, which is 0.
    """

    def __init__(self, settings: Mapping[str, Any], train_set: Dataset, init_model: Model | None):
        self._settings = with_targets(settings, train_set)
        self.params = Params.parse(self._settings)
        check_targets(train_set, self.params.num_target, ())
        schema = train_set._builder().schema
        # Pruned as its file is, so that a fit goes on alike from either.
        self._init_model = init_model = (
            init_model.pruned() if init_model and init_model.iterations else None
        )
        encodings = None
        loose = init_model.schema.loose_labels if init_model else ()
        if init_model:
            check_continues(init_model, self.params, train_set)
            encodings = encodings_for(
                train_set._raw_matrix("Continuing from a model"), init_model.schema
            )
            if not schema.named:
                schema = replace(
                    schema, names=init_model.schema.names, named=init_model.schema.named
                )
            if not schema.column_names and schema.names == init_model.schema.names:
                schema = replace(schema, column_names=init_model.schema.column_names)
            # Old and new trees must find a validation set's columns in the same way.
            self._init_model = replace(init_model, schema=replace(schema, encodings=encodings))
        self._columns = ColumnFinder(schema.names, schema.column_names)
        self.params = by_position(self.params, self._columns)
        self.choice = devices.select(self.params, train_set._loaded().source.device_index)
        self.validation_names: list[str] = []
        self._warned = False
        self._first_rate = first_learning_rate(init_model) if init_model else None
        backend = self.choice.backend
        with self._active():
            backend.require_memory(least_bytes(self.params, train_set.num_data()), "Training")
            start = None
            if init_model:
                scores = self._initial_scores(train_set)
                start = InitialModel(
                    init_model.forest, init_model.base_scores, init_model.state, scores
                )
            table = train_set._builder().table(backend, self.params, encodings)
            names = tuple(schema.names) if schema.named else None
            self._table = replace(table, names=names, column_names=schema.column_names)
            self._gbdt = BOOSTING[self.params.boosting](backend, self.params, self._table, start)
        self._target_names = table.target_names or (init_model.target_names if init_model else ())
        self._own_rows = train_set  # on several GPUs, `datasets` shows the user's whole Dataset
        self._custom = [CustomFunctions(backend, train_set, self._table)]
        self._versions = [train_set._loaded().fields.version]
        encodings = table.bins.encodings
        loose = () if encodings else loose
        self.schema = replace(
            schema, ranges=_ranges(table), encodings=encodings, loose_labels=loose
        )

    @property
    def iterations(self) -> int:
        return self._gbdt.iterations

    @property
    def can_roll_back(self) -> bool:
        """Whether the last iteration is this fit's own, and its scores are current."""
        inherited = self._init_model.iterations if self._init_model else 0
        return self.iterations > inherited and not self.is_outdated

    @property
    def is_device_lost(self) -> bool:
        return self.choice.backend.name != "cpu" and devices.forked_from_gpu()

    @property
    def datasets(self) -> list[Dataset]:
        return [custom.dataset for custom in self._custom]

    @property
    def is_outdated(self) -> bool:
        """Whether a data set has been given other labels, weights or the like since it joined."""
        return [dataset._loaded().fields.version for dataset in self.datasets] != self._versions

    def add_validation(self, dataset: Dataset, name: str) -> None:
        self._read_validation(dataset)
        check_targets(dataset, self.params.num_target, self._target_names)
        backend = self.choice.backend
        with self._active():
            scores = self._initial_scores(dataset)
            table = dataset._builder().validation_table(backend, self.params, self._table)
            self._gbdt.add_validation(table, scores)
        with uninterrupted():
            self._custom.append(CustomFunctions(backend, dataset, table))
            self._versions.append(dataset._loaded().fields.version)
            self.validation_names.append(name)

    def restarted(
        self, model: Model, train_set: Dataset | None = None, custom: bool = False
    ) -> "TrainingSession":
        """A fit like this one that continues `model`; with `custom`, under a user's objective."""
        settings = self._settings
        if custom:
            settings = settings | {"objective": "custom", "metric": self.params.metric or NO_METRIC}
        successor = type(self)(settings, train_set or self.datasets[0], model)
        for dataset, name in zip(self.datasets[1:], self.validation_names, strict=True):
            successor.add_validation(dataset, name)
        return successor

    def announce(self, objective: Function | None, companions: list[Grower]) -> None:
        with self._active():
            self._gbdt.announce(self._derivatives_by(objective), companions)

    def step(self, objective: Function | None) -> Pending[bool]:
        """Queue an iteration. Reading the result, whether a tree could split, commits it."""
        if self._first_rate is None:
            self._first_rate = self.params.learning_rate
        with self._active():
            return self._gbdt.step(self._derivatives_by(objective)).then(self._warn_unless)

    def end_queue(self, keep: bool) -> bool:
        """Commit the queued iterations or drop them. True if the scores then hold extra trees."""
        if keep:
            self._gbdt.commit()
        return self._gbdt.drop_queued()

    def rollback(self) -> None:
        with self._active():
            self._gbdt.rollback()
        if not self.iterations:
            self._first_rate = None

    def reset(self, changes: Mapping[str, Any]) -> Params:
        changes = canonical(changes)
        settings = self._settings | changes
        if changes.keys() == {"learning_rate"}:  # often set in each iteration, and parsing is slow
            params = copy(self.params)
            vars(params).update(changes)
        else:
            params = by_position(Params.parse(settings), self._columns)
        with self._active():
            self._gbdt.reset(params)
        self._settings = settings
        self.params = params
        return params

    def evaluate(
        self, index: int, name: str, metrics: Sequence[Function]
    ) -> Pending[list[EvalResult]]:
        """The built-in metrics of a data set, and then the user's."""
        with self._active():
            built_in = self._gbdt.evaluate(index)
            outputs = self._gbdt.outputs(index) if metrics else None
            measure = self._custom[index].measure
            own = [result for metric in metrics for result in measure(metric, outputs)]
        return built_in.then(lambda results: [EvalResult(name, *one) for one in results + own])

    def model(self) -> Model:
        gbdt = self._gbdt
        params = self.params
        forest = gbdt.forest()
        state = {}
        if not self.is_device_lost:
            with self._active():
                state = gbdt.state()
        first_rate = self._first_rate or params.learning_rate
        # However the categorical columns were named, the file lists their numbers.
        categorical = tuple(np.flatnonzero(self._table.bins.categorical).tolist())
        return Model(
            forest,
            self.schema,
            gbdt.objective.header,
            classes=params.trees_per_iteration,
            base_scores=tuple(map(float, gbdt.base_scores)),
            parameters=replace(params, categorical_feature=categorical).for_model_file(),
            average_output=gbdt.averages,
            monotone_constraints=" ".join(map(str, params.monotone_constraints)),
            class_labels=self._init_model.class_labels if self._init_model else (),
            first_learning_rate=0.0 if first_rate == params.learning_rate else first_rate,
            state=state,
            target_names=self._target_names,
        )

    def _read_validation(self, dataset: Dataset) -> None:
        if not isinstance(dataset, Dataset):
            raise InputTypeError(
                f"A validation set must be a Dataset, not {type(dataset).__name__}."
            )
        dataset._read_file(self._settings, like=self.datasets[0])

    def _derivatives_by(self, objective: Function | None) -> CustomObjective | None:
        return partial(self._custom[0].derivatives, objective) if objective else None

    def baseline_hazard(
        self, model: Model, is_current: bool, ends_fit: bool
    ) -> BaselineHazard | None:
        """`is_current` if the fit's scores are the model's. Workers meet only at a fit's end."""
        if self.is_device_lost or (self._table.row_comm.count > 1 and not ends_fit):
            return None
        with self._active():
            scores = self._gbdt.training_scores
            rows = self.choice.backend, self._table, self._own_rows, self.params
            totals = scores.totals if is_current else training_totals(model, *rows)
            return None if totals is None else baseline_hazard(model, scores.metadata, totals)

    def _warn_unless(self, has_split: bool) -> bool:
        if not has_split and not self._warned:
            self._warned = True
            with log.verbosity(self.params.verbosity):
                log.warning(
                    "No split improves the model within the limits on leaves "
                    "(min_data_in_leaf, min_sum_hessian_in_leaf, min_gain_to_split)."
                )
        return has_split

    def _initial_scores(self, dataset: Dataset) -> Array | None:
        """Call it before binning, which may let go of the raw data."""
        if self._init_model is None:
            return None
        return scores_under(self._init_model, dataset, self.choice.backend, self.params)

    @contextmanager
    def _active(self) -> Iterator[None]:
        with log.verbosity(self.params.verbosity), self.choice.backend.active():
            yield


def _ranges(table: Table) -> Ranges:
    bins = table.bins
    used = table.data.layout.features["column"] != UNSTORED
    categories = {
        feature: bins.values[bins.starts[feature] : bins.starts[feature + 1]].astype(np.int64)
        for feature in np.flatnonzero(bins.categorical & used).tolist()
    }
    return Ranges(used, bins.lowest, bins.highest, categories)
