"""Reads a model file, ours or LightGBM's. The file is untrusted: what it yields is safe to walk."""

import json
import os
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from gpu_gbm import limits
from gpu_gbm.backend.records import HostArray
from gpu_gbm.errors import InputError
from gpu_gbm.model import baseline_hazard
from gpu_gbm.model import format as fmt
from gpu_gbm.model.calibration import Calibration
from gpu_gbm.model.column_encoding import (
    IGNORED,
    ColumnEncoding,
    ColumnEncodings,
    Kind,
    Label,
    as_label,
)
from gpu_gbm.model.model import Model
from gpu_gbm.model.schema import UNUSED, Schema
from gpu_gbm.model.tree_reader import Fields, read_forest, require
from gpu_gbm.params import from_format_1
from gpu_gbm.params.choices import MULTICLASS_OBJECTIVES

_PARAMETER = re.compile(r"^\[(\w+): (.*)\]$", re.MULTILINE)
_SURROGATE = re.compile(r"[\ud800-\udfff]")


def read_text(path: str | os.PathLike[str]) -> str:
    try:
        return Path(path).read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"Cannot read the model: {path} is not a text file.") from error


def from_text(text: str) -> Model:
    try:
        return _model(text.replace("\r\n", "\n"))
    except KeyError as error:
        raise InputError(f"Cannot read the model: the field {error} is missing.") from error
    except (OverflowError, RecursionError, TypeError, ValueError) as error:
        raise InputError(f"Cannot read the model: {error}.") from error


def _fields(block: str) -> Fields:
    return {key: value for key, _, value in (line.partition("=") for line in block.split("\n"))}


def _last_line(trailer: str, prefix: str) -> str | None:
    _, found, rest = trailer.rpartition("\n" + prefix)
    return rest.partition("\n")[0] if found else None


def _model(text: str) -> Model:
    require(text.lstrip().startswith("tree\n"), "it is not a gpu_gbm or LightGBM model file")
    require(text.isascii() or not _SURROGATE.search(text), "it is not Unicode text")
    body, end, trailer = text.partition("\nend of trees")
    require(bool(end), "the file is cut short")
    header, *trees = map(_fields, body.split("\nTree="))
    if "tree_sizes" in header:
        require(len(header["tree_sizes"].split()) == len(trees), "trees are missing")
    own = _own_line(trailer)
    schema = _schema(header, own)
    classes = int(header.get("num_tree_per_iteration") or header["num_class"])
    require(0 < classes <= limits.CLASSES, f"it must have from 1 to {limits.CLASSES:,} classes")
    require(len(trees) % classes == 0, "its trees do not fit its classes")

    tables = {
        int(feature): np.array(codes, np.int64)
        for feature, codes in dict(own.get("category_codes", {})).items()
    }
    require(all(0 <= at < len(schema.names) for at in tables), "it has codes of an unknown column")
    labels = json.loads(_last_line(trailer, fmt.LABELS_LINE) or "null")
    constraints = header.get("monotone_constraints", "").split()
    parameters = dict(_PARAMETER.findall(trailer))
    if own.get("format") == 1:
        parameters = {name: text or "" for name, text in from_format_1(parameters).items()}
    model = Model(
        forest=fmt.recode(read_forest(trees, len(schema.names)), tables, _look_up),
        schema=_with_encodings(schema, own.get("columns"), labels or (), parameters),
        objective=header.get("objective"),
        classes=classes,
        base_scores=tuple(map(float, own.get("base_scores", ()))),
        best_iteration=int(own.get("best_iteration", 0)),
        parameters=parameters,
        average_output="average_output" in header,
        monotone_constraints=" ".join(map(str, map(int, constraints))),
        class_labels=_labels(own.get("class_labels", [])),
        first_learning_rate=float(own.get("first_learning_rate", 0)),
        state=_state(dict(own.get("state", {})), len(trees) // classes),
        source=str(own.get("source", "")),
        target_names=tuple(map(str, _labels(own.get("target_names", [])))),
        calibration=_calibration(own.get("calibration")),
    )
    has_cause = "max_feature_idx" in header or bool(tables or model.beyond_lightgbm)
    require(has_cause, "its table of category codes is missing")
    model = model if own.get("format", 0) >= 2 else _with_ignored(model)
    require(0 <= model.best_iteration <= model.iterations, "its best iteration is out of range")
    require(len(model.base_scores) in (0, classes), "its base scores do not fit its classes")
    require(np.isfinite(model.base_scores), "a base score is not finite")
    require(0 <= model.first_learning_rate < np.inf, "its first learning rate is out of range")
    _check_objective(model)
    hazard = baseline_hazard.from_json(own.get("baseline_hazard"), model.forest)
    model = replace(model, baseline_hazard=hazard)
    _check_outputs(model)
    texts = {isinstance(label, str) for label in model.class_labels}
    fits = len(model.class_labels) == max(2, classes) and len(texts) == 1
    require(fits or not texts, "its class labels do not fit its classes")
    return model


def _check_objective(model: Model) -> None:
    name, *settings = (model.objective or "custom").split(" ")
    if model.beyond_lightgbm:
        fits = model.classes == model.targets * max(1, len(model.quantiles))
    elif name in MULTICLASS_OBJECTIVES:
        fits = f"num_class:{model.classes}" in settings
    else:
        fits = model.classes == 1 or name == "custom"
    require(fits, "its objective does not fit its classes")


def _calibration(own: Any) -> Calibration | None:
    return Calibration(int(own["iterations"]), tuple(_floats(own["shifts"]))) if own else None


def _check_outputs(model: Model) -> None:
    require(len(model.target_names) in (0, model.classes), "its target names do not fit its trees")
    alphas = np.array(model.quantiles)
    require(np.diff(alphas, prepend=0, append=1) > 0, "its values of alpha are damaged")
    if calibration := model.calibration:
        fits = 0 <= calibration.iterations <= model.iterations
        fits &= 0 < len(calibration.shifts) == len(alphas)
        require(fits and np.isfinite(calibration.shifts).all(), "its calibration is damaged")


def _state(state: dict[str, Any], iterations: int) -> dict[str, Any]:
    """What resuming reads, checked. Keys that a later version may add are dropped."""
    known = {key: read(state[key]) for key, read in _STATE.items() if key in state}
    require(np.isfinite(known.get("position_bias", [])), "a position bias is not finite")
    require(0 <= known.get("skipped", 0) < 2**31, "its count of skipped iterations is out of range")
    weights = np.array(known.get("dart_weights", []))
    grid = known.get("dart_grid", 0)
    fits = len(weights) <= iterations and 0 <= grid < np.inf and (grid or not len(weights))
    require(fits and np.all((weights >= 0) & (weights < 1e150)), "its dart state is damaged")
    return known


def _floats(values: Any) -> list[float]:
    return list(map(float, values))


_STATE: dict[str, Callable[[Any], Any]] = {  # in the order in which a fit writes them
    "position_bias": _floats,
    "dart_weights": _floats,
    "dart_grid": float,
    "skipped": int,
}


def _own_line(trailer: str) -> dict[str, Any]:
    line = _last_line(trailer, fmt.OWN_LINE)
    if line is None:
        return {}
    own = dict(json.loads(line))
    require(own["format"] <= fmt.VERSION, f"format {own['format']} needs a newer gpu_gbm")
    return own


def _schema(header: Fields, own: dict[str, Any]) -> Schema:
    exact_names = own.get("feature_names")
    names = tuple(map(str, exact_names or filter(None, header["feature_names"].split(" "))))
    ranges = tuple(header["feature_infos"].split())
    width = int(header.get("max_feature_idx", len(names) - 1)) + 1
    require(0 < width == len(names) == len(ranges), "its lists of features differ in length")
    require(all(map(_is_range, set(ranges))), "its feature_infos are damaged")
    named = bool(exact_names) or any(name != f"Column_{i}" for i, name in enumerate(names))
    column_names = tuple(map(str, own.get("column_names", ())))
    require(len(column_names) in (0, width), "its lists of features differ in length")
    label_index = None if own.get("label_unknown") else int(header.get("label_index", 0))
    require(0 <= (label_index or 0) <= width, "its label_index is out of range")
    return Schema(names, named, ranges, column_names=column_names, label_index=label_index)


def _with_ignored(model: Model) -> Model:
    """Before format 2, only the parameters tell which features stand for weights and the like."""
    schema = model.schema
    listed = set()
    for name in "weight_column", "group_column", "ignore_column":
        listed |= set(model.parameters.get(name, "").removeprefix("name:").split(","))
    if listed == {""} or schema.loose_labels:
        return model
    splits = model.importance("split")
    ignored = {
        at: IGNORED
        for at, (name, seen) in enumerate(zip(schema.names, schema.ranges, strict=True))
        if listed & {name, str(at)} and seen == UNUSED and not splits[at]
    }
    return replace(model, schema=replace(schema, encodings={**schema.encodings, **ignored}))


def _is_range(text: str) -> bool:
    """A feature is unused, or has its [lowest:highest] value or its category codes."""
    if text.startswith("["):
        return text.endswith("]") and len(_floats(text[1:-1].split(":"))) == 2
    return text == UNUSED or min(map(int, text.split(":"))) >= -1


def encodings_from_json(columns: Any, width: int) -> ColumnEncodings:
    encodings = {int(feature): _encoding(dict(own)) for feature, own in dict(columns).items()}
    require(set(encodings) <= set(range(width)), "it describes an unknown column")
    return encodings


def _encoding(own: dict[str, Any]) -> ColumnEncoding:
    options = {name: kind(own[name]) for name, kind in fmt.ENCODING_OPTIONS.items() if name in own}
    require(options.get("decimal", ".") in (".", ","), "a decimal mark is damaged")
    require(options.get("date_order", "dmy") in ("dmy", "mdy", "ymd"), "a date order is damaged")
    labels: tuple[Label | None, ...] = _labels(own["labels"])
    if options.get("pruned"):
        pairs = zip(own["labels"], labels, strict=True)
        labels = tuple(None if stored is None else label for stored, label in pairs)
    return ColumnEncoding(Kind(own["kind"]), labels, bool(own["spelled"]), **options)


def _with_encodings(schema: Schema, columns: Any, lists: Any, parameters: Fields) -> Schema:
    """From our own line's `columns`, or else from LightGBM's `lists` of labels."""
    if columns:
        return replace(schema, encodings=encodings_from_json(columns, len(schema.names)))

    schema = replace(schema, loose_labels=tuple(map(_labels, lists)))
    ranges = list(schema.ranges)
    listed = set(parameters.get("categorical_feature", "").split(","))  # unused ones too
    used = set(schema.categorical_features)
    features = [at for at in range(len(ranges)) if at in used or str(at) in listed]
    if len(features) != len(lists):
        return schema
    encodings = schema.encodings_with(features)
    fits = all(max(map(int, ranges[at].split(":"))) < len(encodings[at].labels) for at in used)
    return replace(schema, encodings=encodings) if fits else schema


def _labels(given: Any) -> tuple[Label, ...]:
    require(isinstance(given, list), "its category labels are damaged")
    return tuple(as_label(tuple(label) if isinstance(label, list) else label) for label in given)


def _look_up(table: HostArray, positions: HostArray) -> HostArray:
    ascending = table.ndim == 1 and np.all(np.diff(table, prepend=-1) > 0)
    require(ascending and np.all(positions < len(table)), "a table of category codes is damaged")
    return np.take(table, positions)
