"""Loads a file as a Dataset's data, or as the rows to predict."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from gpu_gbm import log
from gpu_gbm.data.batches import Batches
from gpu_gbm.data.files import binary
from gpu_gbm.data.files.features import FIELD_PARAMETERS, Expected, Features, Settings
from gpu_gbm.data.inputs.matrix import Matrix, as_matrix
from gpu_gbm.errors import InputError
from gpu_gbm.model.model import Model
from gpu_gbm.params import canonical

COLUMN_PARAMETERS = ("label_column", "ignore_column", *FIELD_PARAMETERS)
FILE_PARAMETERS = ("header", "encoding", *COLUMN_PARAMETERS)


def is_path(data: object) -> bool:
    """Also true of a list of Parquet files, which their names tell from a row of text."""
    if isinstance(data, list | tuple) and data:
        return all(
            isinstance(path, os.PathLike) or (isinstance(path, str) and path.endswith(".parquet"))
            for path in data
        )
    return isinstance(data, str | os.PathLike)


def data_of(features: Features) -> Matrix | Batches:
    if features.is_streamed:
        return Batches(features.values)
    matrix = as_matrix(features.values)
    encodings = None if matrix.encodings is None else {**matrix.encodings, **features.encodings}
    return replace(matrix, names=matrix.names if features.named else None, encodings=encodings)


def split_settings(model: Model, given: Settings) -> tuple[dict[str, Any], dict[str, Any]]:
    """How to read a file for `model`, by default as in its training; and the rest of `given`."""
    reading = {name: model.parameters.get(name, "") for name in COLUMN_PARAMETERS}
    others = canonical(given)
    reading |= {name: others.pop(name) for name in FILE_PARAMETERS if name in others}
    return reading | {
        "predict_disable_shape_check": others.get("predict_disable_shape_check")
    }, others


def rows_to_predict(
    data: Any, model: Model, given: Settings, verbosity: int, init_score: Any
) -> tuple[Matrix | Batches, dict[str, Any], Any]:
    """Also the `given` parameters that are not about the file, and `init_score` or the file's."""
    from gpu_gbm.data.files import contents, formats, offsets

    paths = _paths(data)
    (reading, others) = split_settings(model, given)
    if _is_saved(paths):
        saved = binary.load(paths[0])
        if init_score is None:
            init_score = offsets.of_saved(paths[0], saved, reading)
        return saved["data"], others, init_score
    expected = Expected.by(model)
    with log.verbosity(others.get("verbosity", verbosity)):
        file = formats.open_data(paths, reading, expected.names)
        if init_score is None:
            init_score = offsets.for_prediction(file, reading, model.schema)
        return data_of(contents.matched_features(file, reading, expected)), others, init_score


@dataclass(eq=False)
class UnreadFile:
    """A Dataset's file until it is needed.

    As in LightGBM, the parameters that say how to read it may come only with training.
    """

    data: Any  # a path, or a list of Parquet files
    arguments: dict[str, Any]  # the fields and feature names that came with it

    def __post_init__(self) -> None:
        for path in _paths(self.data):
            path.stat()  # a wrong path fails where it was given

    def read(
        self, settings: Settings, expected: Expected | None
    ) -> tuple[dict[str, Any], Features | None]:
        """Arguments for a Dataset, and the features too unless `save_binary` wrote the file."""
        paths = _paths(self.data)
        if _is_saved(paths):
            return binary.load(paths[0]), None
        from gpu_gbm.data.files import contents, formats

        file = formats.open_observations(paths, settings, expected.names if expected else ())
        if expected:
            label_column = settings.get("label_column") or "0"  # this file has labels for sure
            placed = {**settings, "label_column": label_column}
            features = contents.matched_features(file, placed, expected)
        else:
            features = contents.training_features(file, settings, keep_ignored=True)
        label = contents.label_numbers(file, settings)
        fields = contents.other_fields(file, settings)
        return {"data": data_of(features), "label": label} | fields, features


def _paths(data: Any) -> list[Path]:
    return list(map(Path, data if isinstance(data, list | tuple) else [data]))


def _is_saved(paths: list[Path]) -> bool:
    return len(paths) == 1 and binary.is_saved(paths[0])


def check_same_columns(path: object, used: Settings, settings: Settings) -> None:
    """Raise if `settings` give the columns other roles than those with which `path` was read."""
    for name in COLUMN_PARAMETERS:
        if settings.get(name, earlier := used.get(name, "")) != earlier:
            raise InputError(
                f"{path} was read with {name}={earlier!r}, before {settings[name]!r} was set. "
                "Pass it in the Dataset's params."
            )
