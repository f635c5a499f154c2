"""Refits a model on a Dataset: settles the parameters, and leaves the arithmetic to refit.py."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from gpu_gbm import devices
from gpu_gbm.backend import Backend
from gpu_gbm.boosting.baseline import baseline_hazard
from gpu_gbm.boosting.refit import refit
from gpu_gbm.boosting.resuming import check_outputs, scores_under
from gpu_gbm.data.binning.sources import source_of
from gpu_gbm.data.by_name import ColumnFinder, by_position
from gpu_gbm.data.dataset import Dataset
from gpu_gbm.data.inputs.align import for_model
from gpu_gbm.data.inputs.matrix import Matrix
from gpu_gbm.data.inputs.stream import in_memory
from gpu_gbm.data.raw_columns import raw_columns
from gpu_gbm.data.table import RawColumns
from gpu_gbm.errors import InputError
from gpu_gbm.model.model import Model
from gpu_gbm.objectives.metadata import Metadata
from gpu_gbm.params import DECLARATIONS, Params, canonical, from_model_file
from gpu_gbm.params.declaration import Role
from gpu_gbm.predict.predictor import ModelPredictor


def refitted(model: Model, dataset: Dataset, running: Params, changes: Mapping[str, Any]) -> Model:
    """It learns by the model's own parameters and runs as `running` says, both with `changes`."""
    if model.objective is None:
        raise InputError("A model with a custom objective cannot be refitted.")
    if "objective" not in model.parameters:
        raise InputError("Refitting needs the model's parameters, which its file left out.")
    params = _parameters(model, running, canonical(dataset.params) | canonical(changes))
    params = by_position(params, ColumnFinder(model.schema.names, model.schema.column_names))
    dataset._read_file_for(model, None)
    check_outputs(model, params, dataset, "The model")
    matrix = dataset._raw_matrix("Refitting")
    leaves = ModelPredictor(model).predict_whole(matrix, "leaves", params)
    backend = devices.select(params, dataset._loaded().source.device_index).backend
    with backend.active():
        metadata = Metadata(backend, dataset._meta_info(backend, model.classes))
        first_rate = first_learning_rate(model) or params.learning_rate
        raw = _columns_of_terms(backend, model, matrix) if model.forest.linear else None
        model = refit(params, model, first_rate, metadata, backend.to_device(leaves), raw)
        if model.objective == "cox":
            totals = scores_under(model, dataset, backend, params)
            model = replace(model, baseline_hazard=baseline_hazard(model, metadata, totals))
    return replace(model, best_iteration=0, state={}, calibration=None)


def first_learning_rate(model: Model) -> float | None:
    """The first trees do not tell it, as a tree that holds a base score has a shrinkage of 1."""
    rate = model.first_learning_rate or from_model_file(model.parameters).get("learning_rate")
    return None if rate is None else float(rate)


def _columns_of_terms(backend: Backend, model: Model, matrix: Matrix) -> RawColumns:
    """The values that the model's linear leaves read, as prediction finds them."""
    features = np.unique(model.forest.linear_leaves().terms["feature"])
    rows = for_model(in_memory(matrix), model.schema)
    positions = model.schema.locate(rows.names, rows.values.shape[1])
    values = raw_columns(backend, source_of(backend, rows), positions[features])
    return RawColumns(values, features, len(positions))


def _parameters(model: Model, running: Params, changes: Mapping[str, Any]) -> Params:
    learning = {
        name: value
        for name, value in from_model_file(model.parameters).items()
        if DECLARATIONS[name].role is Role.SUPPORTED and name != "categorical_feature"
    }
    runs = (name for name, declared in DECLARATIONS.items() if declared.role is Role.RUNS)
    return Params.parse(learning, {name: getattr(running, name) for name in runs}, changes)
