"""`gpu-gbm train`."""

import os
import shlex
import time
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

from gpu_gbm import engine, log
from gpu_gbm.booster import Booster
from gpu_gbm.callback import Callback, early_stopping, log_evaluation
from gpu_gbm.cli import labelled_data, outputs, several_targets
from gpu_gbm.cli.target import Classes, infer_task, target_column
from gpu_gbm.data.dataset import Dataset
from gpu_gbm.data.files import contents
from gpu_gbm.data.files.column_roles import BY_NAME
from gpu_gbm.data.files.features import Expected, Settings
from gpu_gbm.data.files.formats import LibSvm
from gpu_gbm.data.files.table import FileTable
from gpu_gbm.data.folds import drawn_folds
from gpu_gbm.errors import InputError
from gpu_gbm.model import reader, writer
from gpu_gbm.model.calibration import least_rows
from gpu_gbm.model.model import Model
from gpu_gbm.params import Params, canonical
from gpu_gbm.params.choices import MULTICLASS_OBJECTIVES, NO_METRIC
from gpu_gbm.parsing.errors import UnreadableColumnsError

MOST_ITERATIONS = 1000
STOPPING_ROUNDS = 50
REPORT_EVERY = 100
FOLDS = 5  # one is held out
CLASSES_SHOWN = 12
_COMPRESSED = ".gz", ".bz2", ".zst", ".lz4"


def train(
    settings: dict[str, Any],
    data: Path,
    target: Sequence[str] = (),
    output: Path | None = None,
    valid: Path | None = None,
    ignore: Sequence[str] = (),
    categorical: Sequence[str] = (),
    weight: str | None = None,
    group: str | None = None,
    event: str | None = None,
    upper_bound: str | None = None,
    quantiles: str | None = None,
    offset: str | None = None,
    exposure: str | None = None,
) -> None:
    settings = _with_quantiles(settings, quantiles) if quantiles else settings
    source = "" if output else _checksum(data)
    output = output or _default_output(data, source)
    outputs.check_output(output, [data, valid])
    settings = {"output_model": str(output)} | settings  # which names the checkpoints

    with log.verbosity(settings.get("verbosity", log.INFO)):
        file = labelled_data.open_file(data, settings, several_targets.header_words(target))
        targets = several_targets.chosen(file, target)
        if len(targets) > 1 and "ignore_column" in settings:
            raise InputError("With several targets, use --ignore in place of ignore_column=.")
        settings = settings | _columns(file, targets, weight, group, ignore, categorical)
        for name, column in ("event_column", event), ("upper_bound_column", upper_bound):
            settings |= {name: labelled_data.column_choice(file, column)} if column else {}
        settings |= labelled_data.offset_columns(file, offset, exposure)
        if isinstance(file, FileTable) and "label_column" not in settings:
            raise InputError(f"Say which column of {data} to predict, with --target.")
        with _advising_options():
            rows, classes, settings = _training_rows(file, settings, targets)
        if valid is None:
            training, validation = _held_out(rows, bool(classes), settings.get("seed", 0))
        else:
            expected = Expected.like(rows._builder().schema)
            file = labelled_data.open_file(valid, settings, expected.names)
            features = contents.matched_features(file, settings, expected)
            training = rows
            validation = labelled_data.dataset_of(file, settings, features, classes, targets)
        del file
        calibration = None
        if quantiles:
            training, calibration = _without_calibration_rows(training, settings)

        start = time.perf_counter()
        with (
            outputs.keeping_finished_trees(output, partial(_save, classes, source)),
            _advising_options(),
        ):
            booster = _fit(settings, training, validation)
        print(
            f"Trained on {training.num_data():,} rows in {time.perf_counter() - start:.1f} s on "
            f"{booster.device}, and kept {booster.current_iteration()} iterations"
        )
        if calibration:
            booster.calibrate(calibration)
            print(f"Calibrated the quantiles on {calibration.num_data():,} other rows")
        verb = "Replaced" if output.exists() else "Wrote"
        model = _save(classes, source, booster, output)
        print(f"{verb} {output}")
        scores = labelled_data.scores(booster, validation, settings)
    outputs.print_scores(f"Validation ({validation.num_data():,} rows)", scores)
    gains = model.importance("gain")
    outputs.print_features("Top features by gain", model.schema.names, gains, outputs.TOP_FEATURES)


def _with_quantiles(settings: Settings, quantiles: str) -> dict[str, Any]:
    implied = canonical({"objective": "quantile", "alpha": quantiles})
    for name, value in implied.items():
        if settings.get(name, value) != value:
            raise InputError(f"--quantiles sets {name}, so leave out {name}=.")
    return {**settings, **implied}


def _checksum(data: Path) -> str:
    """Tells inputs apart, and leaves their paths out of a model file that may be shared."""
    path = data.resolve()
    with suppress(ValueError):  # on another drive
        path = Path(os.path.relpath(path))
    return f"{zlib.crc32(os.fsencode(path.as_posix())):08x}"


def _default_output(data: Path, source: str) -> Path:
    """The data's name, with a number if that file is not the model of this same input."""
    name = Path(data.resolve().name if data.name in ("", "..") else data.name)
    name = name.with_suffix("") if name.suffix.lower() in _COMPRESSED else name
    stem = name.stem if name.suffix[1:].isalpha() else name.name
    paths = (Path(f"{stem}{f'-{number}' * (number > 1)}.model.txt") for number in count(1))
    return next(path for path in paths if not path.exists() or _source_of(path) == source)


def _source_of(model: Path) -> str | None:
    with suppress(InputError, OSError):
        return reader.from_text(reader.read_text(model)).source if model.is_file() else None
    return None


@contextmanager
def _advising_options() -> Iterator[None]:
    try:
        yield
    except UnreadableColumnsError as error:
        listed = shlex.quote(",".join(map(str, error.columns)))
        raise error.advising(f"--ignore {listed}", f"--categorical {listed}") from None


def _save(classes: Classes, source: str, booster: Booster, path: Path) -> Model:
    model = reader.from_text(booster.model_to_string())
    model = replace(model, class_labels=tuple(classes), source=source)
    writer.save(writer.to_text(model), path)
    return model


def _columns(
    file: FileTable | LibSvm,
    targets: Sequence[str],
    weight: str | None,
    group: str | None,
    ignore: Sequence[str],
    categorical: Sequence[str],
) -> dict[str, Any]:
    """The options as LightGBM's parameters."""
    # That names one label, so the other targets are kept from the features as ignored columns.
    target, ignore = next(iter(targets), None), [*ignore, *targets[1:]]
    chosen = {"label_column": target, "weight_column": weight, "group_column": group}
    settings: dict[str, Any] = {
        name: labelled_data.column_choice(file, column) for name, column in chosen.items() if column
    }
    named = isinstance(file, FileTable) and file.names is not None
    if ignore:
        settings["ignore_column"] = BY_NAME * named + ",".join(ignore)
    if categorical:
        listed = {"categorical_feature": BY_NAME * named + ",".join(categorical)}
        settings |= canonical(listed)
    return settings


def _implied_objective(file: FileTable | LibSvm, settings: Settings) -> str | None:
    """The objective that the roles of the columns call for, if any."""
    implied = {
        "cox": settings.get("event_column"),
        "aft": settings.get("upper_bound_column"),
        "lambdarank": contents.has_queries(file, settings),
        "poisson": settings.get("exposure_column"),
    }
    return next((objective for objective, cause in implied.items() if cause), None)


def _training_rows(
    file: FileTable | LibSvm, settings: Settings, targets: Sequence[str]
) -> tuple[Dataset, Classes, dict[str, Any]]:
    """The rows, the target's classes, and the settings for that task."""
    given = settings.get("objective", _implied_objective(file, settings))
    classes: Classes = ()
    if len(targets) > 1:
        objective = several_targets.objective_for(several_targets.read(file, targets).values, given)
    else:
        objective, classes = infer_task(*target_column(file, settings), given)
    features = contents.training_features(file, settings, keep_ignored=False)
    rows = labelled_data.dataset_of(file, settings, features, classes, targets)

    task: dict[str, Any] = {"objective": objective, "num_iterations": MOST_ITERATIONS}
    if objective in MULTICLASS_OBJECTIVES:
        task["num_class"] = len(classes)
    shown = ", ".join(map(outputs.printable, classes[:CLASSES_SHOWN]))
    shown += ", ..." * (len(classes) > CLASSES_SHOWN)
    print(f"Read {rows.num_data():,} rows with {rows.num_feature():,} features")
    print(
        f"Task: {objective}"
        + (f", with {len(classes)} classes: {shown}" if classes else "")
        + (f", for each of {len(targets)} targets" if len(targets) > 1 else "")
        + ("" if "objective" in settings else " (objective=... sets another)")
    )
    return rows, classes, task | dict(settings)


def _held_out(rows: Dataset, stratified: bool, seed: int) -> tuple[Dataset, Dataset]:
    queries = rows._query_numbers()
    units = rows.num_data() if queries is None else queries.max() + 1
    if units < FOLDS:
        raise InputError(f"Holding out a part takes {FOLDS} rows or queries. Pass --valid FILE.")
    fold = drawn_folds(rows, FOLDS, stratified, True, seed % 2**32)[0]
    return rows.subset(fold.training), rows.subset(fold.held_out)


def _without_calibration_rows(rows: Dataset, settings: Settings) -> tuple[Dataset, Dataset | None]:
    """Those left for training, and a part to calibrate on if there are several quantiles."""
    if not (alphas := Params.parse(settings).quantiles):
        return rows, None
    if rows.num_data() < (least := FOLDS * least_rows(alphas)):
        log.warning(f"The quantiles stay uncalibrated, because that takes {least:,} training rows.")
        return rows, None
    return _held_out(rows, False, settings.get("seed", 0))


def _fit(settings: Settings, training: Dataset, validation: Dataset) -> Booster:
    callbacks: list[Callback] = []
    if settings.get("verbosity", log.INFO) >= log.INFO:
        callbacks.append(log_evaluation(REPORT_EVERY))
    if "early_stopping_round" not in settings and settings.get("metric") != (NO_METRIC,):
        delta = settings.get("early_stopping_min_delta", 0.0)
        callbacks.append(early_stopping(STOPPING_ROUNDS, True, verbose=False, min_delta=delta))
    return engine.train(
        settings, training, valid_sets=validation, valid_names="validation", callbacks=callbacks
    )
