"""`gpu-gbm predict`, `evaluate` and `explain`."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import repeat
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from gpu_gbm import log
from gpu_gbm.backend.records import HostArray
from gpu_gbm.booster import Booster
from gpu_gbm.cli import labelled_data, outputs, several_targets
from gpu_gbm.cli.survival import curve_columns
from gpu_gbm.cli.target import Classes
from gpu_gbm.data.files import contents, offsets
from gpu_gbm.data.files.features import Expected, Settings
from gpu_gbm.data.files.formats import LibSvm
from gpu_gbm.data.files.load import data_of, split_settings
from gpu_gbm.data.files.parquet import batches_of
from gpu_gbm.errors import InputError
from gpu_gbm.model import reader
from gpu_gbm.predict.offsets import Offsets

type Columns = list[tuple[str, Any]]

_ARGUMENTS = {  # LightGBM's parameters for what Booster.predict has arguments for
    "start_iteration_predict": "start_iteration",
    "num_iteration_predict": "num_iteration",
    "predict_raw_score": "raw_score",
    "predict_leaf_index": "pred_leaf",
    "predict_contrib": "pred_contrib",
}


def predict(
    settings: Settings,
    model: Path,
    data: Path,
    output: Path | None,
    keep: Sequence[str],
    times: Sequence[str] = (),
    offset: str | None = None,
    exposure: str | None = None,
) -> None:
    outputs.check_output(output, [model, data])
    if settings.get("predict_contrib"):
        raise InputError("For SHAP values, run gpu-gbm explain MODEL DATA --output FILE.")
    job = _Job(model, data, settings, (offset, exposure))
    if times:
        raw = job.predictions(keep, raw_score=True)
        _write((kept + curve_columns(job.booster, s, times, settings) for kept, s in raw), output)
        return
    batches = job.predictions(keep)
    _write((kept + _results(values, settings, job) for kept, values in batches), output)


def evaluate(
    settings: Settings,
    model: Path,
    data: Path,
    target: Sequence[str] = (),
    offset: str | None = None,
    exposure: str | None = None,
) -> None:
    job = _Job(model, data, settings, (offset, exposure), target, every_row=False)
    job.require_targets()
    with log.verbosity(job.verbosity):
        rows = labelled_data.dataset_of(
            job.file, job.file_settings, job.features, job.classes, job.targets
        )
        scores = labelled_data.scores(job.booster, rows, settings)
    outputs.print_scores(f"Score on {data.name} ({rows.num_data():,} rows)", scores)


def explain(
    settings: Settings,
    model: Path,
    data: Path | None,
    output: Path | None,
    keep: Sequence[str],
    offset: str | None = None,
    exposure: str | None = None,
) -> None:
    if data is None:
        if output or keep:
            raise InputError("SHAP values need rows to explain: pass DATA after the model.")
        booster = Booster(settings, model_file=model)
        gains = booster.feature_importance("gain")
        outputs.print_features("Features by gain", booster.feature_name(), gains, None)
        return
    outputs.check_output(output, [model, data])
    job = _Job(model, data, settings, (offset, exposure))
    names = job.booster.feature_name()
    classes = job.booster.num_model_per_iteration()
    sizes = np.zeros(len(names))

    def batches() -> Iterator[Columns]:
        for kept, values in job.predictions(keep, pred_contrib=True):
            by_class = dense(values).reshape(-1, classes, len(names) + 1)
            sizes[:] += np.abs(by_class[:, :, :-1]).sum(axis=(0, 1))
            for at, name in enumerate([*names, "expected_value"]):
                kept += _spread(name, by_class[:, :, at], job.outputs)
            yield kept

    if output:
        _write(batches(), output)
    else:
        deque(batches(), maxlen=0)
    outputs.print_features("Features by mean size of SHAP value", names, sizes, None)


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

    def __init__(
        self,
        model: Path,
        data: Path,
        settings: Settings,
        offset_and_exposure: tuple[str | None, str | None],
        target: Sequence[str] = (),
        every_row: bool = True,
    ) -> None:
        text = reader.read_text(model)
        self.booster = Booster(model_str=text)
        loaded = reader.from_text(text)
        self.classes: Classes = loaded.class_labels
        self.outputs: Classes = loaded.output_names or self.classes
        self._target_count = loaded.targets
        self.is_multi_label = loaded.targets > 1 and str(loaded.objective).startswith("binary")
        self.verbosity = settings.get("verbosity", log.WARNINGS)  # predictions may go to stdout
        self.file_settings, self._others = split_settings(loaded, settings)
        self._schema = loaded.schema
        expected = Expected.by(loaded)
        with log.verbosity(self.verbosity):
            self.file = labelled_data.open_file(
                data, settings, [*expected.names, *several_targets.header_words(target)], every_row
            )
            self.targets: Sequence[str] = several_targets.chosen(self.file, target)
            if not target or sorted(self.targets) == sorted(loaded.target_names):
                self.targets = loaded.target_names
            if target:
                first = labelled_data.column_choice(self.file, self.targets[0])
                self.file_settings["label_column"] = first
            self.file_settings |= labelled_data.offset_columns(self.file, *offset_and_exposure)
            self.features = contents.matched_features(self.file, self.file_settings, expected)

    def require_targets(self) -> None:
        if max(1, len(self.targets)) != self._target_count:
            raise InputError(
                f"--target must name as many columns as the model predicts: {self._target_count}."
            )

    def predictions(self, keep: Sequence[str], **arguments: Any) -> Iterator[tuple[Columns, Any]]:
        """For each batch of rows, the columns to `keep` and the result."""
        arguments = prediction_arguments(self._others) | arguments
        added = offsets.for_prediction(self.file, self.file_settings, self._schema)
        unused = None if added is None else Offsets(added, self.booster._model)
        for kept, batch in zip(self._kept(keep), batches_of(self.features.values), strict=False):
            with log.verbosity(self.verbosity):
                rows = data_of(replace(self.features, values=batch))
                init_score = unused.take(batch.shape[0]).T if unused else None
                values = self.booster.predict(rows, init_score=init_score, **arguments)
            yield list(zip(keep, kept, strict=True)), values

    def _kept(self, names: Sequence[str]) -> Iterator[Sequence[Any]]:
        """Those columns of each batch, just as the file has them."""
        if not names:
            return repeat(())
        if isinstance(self.file, LibSvm):
            raise InputError("--keep needs a file whose columns have names.")
        chosen = self.file.table.select(list(map(self.file.find, names)))
        return (batch.columns for batch in batches_of(chosen))


def _results(values: HostArray, settings: Settings, job: _Job) -> Columns:
    classes = job.classes
    if settings.get("predict_leaf_index"):
        return _spread("leaf", values, ())
    if settings.get("predict_raw_score"):
        return _spread("score", values, job.outputs)
    if job.is_multi_label:
        predicted = _spread("prediction", (values > 0.5).astype(np.int8), job.outputs)
        return predicted + _spread("probability", values, job.outputs)
    if not classes:
        return _spread("prediction", values, job.outputs)
    chances = values if values.ndim == 2 else np.column_stack([1 - values, values])
    likeliest = pa.array(classes).take(chances.argmax(axis=1))
    return [("prediction", likeliest), *_spread("probability", chances, classes)]


def _spread(name: str, values: HostArray, classes: Classes) -> Columns:
    """One column, or one for each class or tree."""
    if values.ndim == 1 or values.shape[1] == 1:
        return [(name, values.ravel())]
    labels = classes or range(values.shape[1])
    return [(f"{name}_{label}", column) for label, column in zip(labels, values.T, strict=True)]


def _write(batches: Iterable[Columns], output: Path | None) -> None:
    rows = outputs.write_table(batches, output)
    if output:
        outputs.announce(f"Wrote {rows:,} rows to {output}", output)
