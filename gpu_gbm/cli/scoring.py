"""`gpu-gbm predict`, `evaluate` and `explain`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from gpu_gbm import log
from gpu_gbm.backend.records import HostArray
from gpu_gbm.booster import Booster
from gpu_gbm.cli import examples, outputs
from gpu_gbm.cli.target import Classes
from gpu_gbm.data.from_file import matrix_of, split_settings
from gpu_gbm.errors import InputError
from gpu_gbm.files import contents
from gpu_gbm.files.features import Expected, Settings
from gpu_gbm.files.formats import LibSvm, open_data
from gpu_gbm.model import reader

Columns = list[tuple[str, Any]]

_ARGUMENTS = {  # LightGBM's parameters for what Booster.predict has arguments for
    "start_iteration_predict": "start_iteration",
    "num_iteration_predict": "num_iteration",
    "predict_raw_score": "raw_score",
    "predict_leaf_index": "pred_leaf",
    "predict_contrib": "pred_contrib",
}


def predict(
    settings: Settings, model: Path, data: Path, output: Path | None, keep: Sequence[str]
) -> None:
    outputs.check_output(output, [model, data])
    if settings.get("predict_contrib"):
        raise InputError("For SHAP values, run gpu-gbm explain MODEL DATA --output FILE.")
    job = _Job(model, data, settings)
    kept, values = job.kept(keep), job.predict()
    if settings.get("predict_leaf_index"):
        columns = _spread("leaf", values, ())
    elif settings.get("predict_raw_score"):
        columns = _spread("score", values, job.classes)
    elif not job.classes:
        columns = _spread("prediction", values, ())
    else:
        chances = values if values.ndim == 2 else np.column_stack([1 - values, values])
        likeliest = pa.array(job.classes).take(chances.argmax(axis=1))
        columns = [("prediction", likeliest), *_spread("probability", chances, job.classes)]
    _write(kept + columns, output)


def evaluate(settings: Settings, model: Path, data: Path, target: str | None = None) -> None:
    job = _Job(model, data, settings, target)
    with log.verbosity(job.verbosity):
        rows = examples.dataset_of(job.file, job.file_settings, job.features, job.classes)
        scores = examples.scores(job.booster, rows, settings)
    outputs.print_scores(f"Score on {data.name} ({rows.num_data():,} rows)", scores)


def explain(
    settings: Settings, model: Path, data: Path | None, output: Path | None, keep: Sequence[str]
) -> None:
    if data is None:
        if output or keep:
            raise InputError("SHAP values need rows to explain: pass DATA after the model.")
        booster = Booster(settings, model_file=model)
        gains = booster.feature_importance("gain")
        outputs.print_features("Features by gain", booster.feature_name(), gains, None)
        return
    outputs.check_output(output, [model, data])
    job = _Job(model, data, settings)
    kept, values, names = job.kept(keep), job.predict(pred_contrib=True), job.booster.feature_name()
    by_class = dense(values).reshape(-1, job.booster.num_model_per_iteration(), len(names) + 1)
    sizes = np.abs(by_class[:, :, :-1]).mean(axis=(0, 1))
    outputs.print_features("Features by mean size of SHAP value", names, sizes, None)
    if output:
        by_feature = enumerate([*names, "expected_value"])
        columns = [_spread(name, by_class[:, :, at], job.classes) for at, name in by_feature]
        _write(kept + [column for group in columns for column in group], output)


def prediction_arguments(settings: Settings) -> dict[str, Any]:
    return {_ARGUMENTS.get(name, name): value for name, value in settings.items()}


def dense(values: Any) -> HostArray:
    """A prediction as one array. The SHAP values of sparse rows are a matrix for each class."""
    if isinstance(values, np.ndarray):
        return values
    return np.hstack(
        [part.toarray() for part in (values if isinstance(values, list) else [values])]
    )


class _Job:
    """A model, and a file that is read as its features."""

    def __init__(self, model: Path, data: Path, settings: Settings, target: str | None = None):
        text = reader.read_text(model)
        self.booster, loaded = Booster(model_str=text), reader.from_text(text)
        self.classes: Classes = loaded.class_labels
        self.verbosity = settings.get("verbosity", log.WARNINGS)  # predictions may go to stdout
        self.file_settings, self._others = split_settings(loaded, settings)
        expected = Expected.by(loaded)
        with log.verbosity(self.verbosity):
            self.file = open_data(data, settings.get("header"), expected.names)
            if target:
                self.file_settings["label_column"] = examples.column_choice(self.file, target)
            self.features = contents.matched_features(self.file, self.file_settings, expected)

    def predict(self, **arguments: Any) -> Any:
        arguments = prediction_arguments(self._others) | arguments
        with log.verbosity(self.verbosity):
            return self.booster.predict(matrix_of(self.features), **arguments)

    def kept(self, names: Sequence[str]) -> Columns:
        """Those columns just as the file has them."""
        if isinstance(self.file, LibSvm):
            if names:
                raise InputError("--keep needs a file whose columns have names.")
            return []
        return [(name, self.file.table[self.file.find(name)]) for name in names]


def _spread(name: str, values: HostArray, classes: Classes) -> Columns:
    """One column, or one for each class or tree."""
    if values.ndim == 1 or values.shape[1] == 1:
        return [(name, values.ravel())]
    labels = classes or range(values.shape[1])
    return [(f"{name}_{label}", column) for label, column in zip(labels, values.T, strict=True)]


def _write(columns: Columns, output: Path | None) -> None:
    outputs.write_table(columns, output)
    if output:
        print(f"Wrote {len(columns[-1][1]):,} rows to {output}")
