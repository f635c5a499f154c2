"""Reads a file whose target may be text into a Dataset, and scores a model on one."""

from collections.abc import Collection, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from gpu_gbm import log
from gpu_gbm.booster import Booster
from gpu_gbm.cli import several_targets
from gpu_gbm.cli.target import Classes, encode, target_column
from gpu_gbm.data.dataset import Dataset
from gpu_gbm.data.files import binary, contents
from gpu_gbm.data.files.column_roles import BY_NAME
from gpu_gbm.data.files.features import OFFSET_PARAMETERS, Features, Settings
from gpu_gbm.data.files.formats import LibSvm, open_data, open_observations
from gpu_gbm.data.files.load import data_of
from gpu_gbm.data.files.table import FileTable
from gpu_gbm.errors import InputError
from gpu_gbm.params import canonical
from gpu_gbm.params.choices import MULTICLASS_OBJECTIVES, SURVIVAL_OBJECTIVES
from gpu_gbm.params.learning import Evaluation, Objectives
from gpu_gbm.params.running import Device

_USUAL_METRICS = {
    "regression": ("rmse", "l1", "r2"),
    "binary": ("auc", "binary_logloss", "binary_error"),
    **dict.fromkeys(MULTICLASS_OBJECTIVES, ("multi_logloss", "multi_error")),
    **{name: ("concordance", own) for name, own in SURVIVAL_OBJECTIVES.items()},
}
_ERROR_RATES = ("binary_error", "multi_error")


def open_file(
    path: Path, settings: Settings, names: Collection[str], every_row: bool = False
) -> FileTable | LibSvm:
    if binary.is_saved(path):
        raise InputError(
            f"{path} is a saved Dataset, which only LightGBM's form reads: gpu-gbm data={path} ..."
        )
    return (open_data if every_row else open_observations)([path], settings, names)


def column_choice(file: FileTable | LibSvm, column: str) -> str:
    """A column from the command line as LightGBM's parameters spell it."""
    if isinstance(file, LibSvm):
        raise InputError(f"{file.path} is LibSVM, which has no column {column!r} to choose.")
    return column if column.isdecimal() and file.names is None else BY_NAME + column


def offset_columns(file: FileTable | LibSvm, *columns: str | None) -> dict[str, str]:
    """The options --offset and --exposure as parameters. An empty one stays empty."""
    given = zip(OFFSET_PARAMETERS, columns, strict=True)
    return {name: own and column_choice(file, own) for name, own in given if own is not None}


def dataset_of(
    file: FileTable | LibSvm,
    settings: Settings,
    features: Features,
    classes: Classes,
    targets: Sequence[str] = (),
) -> Dataset:
    """The rows that have a target; or with several `targets`, all the rows."""
    if len(targets) > 1:
        others = contents.other_fields(file, settings)
        label = several_targets.read(file, targets)
        return Dataset._of_features({"data": data_of(features), "label": label, **others}, features)
    column, where = target_column(file, settings, classes)
    given = {"label": encode(column, where, classes), **contents.other_fields(file, settings)}
    absent = np.isnan(given["label"])
    if absent.any():
        problem = f"{where} is missing in {absent.sum()} rows, first in row {absent.argmax() + 1}"
        if absent.all() or "group" in given or any(len(v) != len(absent) for v in given.values()):
            raise InputError(f"{problem}.")
        log.warning(f"{problem}. They are left out.")
        features = features.take(np.flatnonzero(~absent))
        given = {name: values[~absent] for name, values in given.items()}
    return Dataset._of_features({"data": data_of(features), **given}, features)


def scores(booster: Booster, rows: Dataset, settings: Settings) -> dict[str, float]:
    """By the metrics in `settings`, or else by the usual ones for the model's objective."""
    running = in_sections(settings, Device)
    as_predicted = bool(booster.quantiles) and rows.init_score is None  # and so as calibrated
    raw = booster.predict(rows._raw_matrix("Scoring"), raw_score=not as_predicted, **running)
    if rows.init_score is not None:
        raw += rows.init_score
    trained = canonical(booster.params)
    if "objective" not in trained | dict(settings):
        raise InputError("The model file leaves out its parameters. Pass objective=NAME.")
    trained["metric"] = _USUAL_METRICS.get(trained.get("objective", ""))
    params = {**trained, **settings}
    scoring = in_sections(params, Objectives, Evaluation)
    scoring |= {name: params.get(name) for name in ("objective", "num_class")}
    if as_predicted:
        scoring |= {"objective": "quantile", "alpha": booster.quantiles, "reg_sqrt": False}

    # A fit that has no trees yet evaluates its initial scores.
    scored = Dataset(np.zeros((len(raw), 1)), rows.label, None, rows.weight, None, raw)
    scored.set_field("label_upper_bound", rows.get_field("label_upper_bound"))
    scored.set_qid(rows._query_numbers())
    results = Booster(scoring | {"device_type": "cpu", "verbosity": -1}, scored).eval_train()
    as_accuracy = "metric" not in settings and scoring.get("multi_error_top_k", 1) == 1
    measured = dict(
        ("accuracy", 1 - value) if as_accuracy and name in _ERROR_RATES else (name, value)
        for _, name, value, _ in results
    )
    if as_predicted:
        inside = (raw[:, 0] <= rows.label) & (rows.label <= raw[:, -1])
        measured["coverage"] = float(np.average(inside, weights=rows.weight))
    return measured


def in_sections(settings: Settings, *sections: Any) -> dict[str, Any]:
    """Just the parameters that those classes declare."""
    names = {field.name for section in sections for field in fields(section)}
    return {name: value for name, value in settings.items() if name in names}
