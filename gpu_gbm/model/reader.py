"""Reads a model file, ours or LightGBM's. The file is untrusted: what it yields is safe to walk."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from gpu_gbm.backend.records import HostArray
from gpu_gbm.errors import InputError
from gpu_gbm.model import bitsets
from gpu_gbm.model import format as fmt
from gpu_gbm.model.coding import Coding, Codings, Kind, Label, as_label
from gpu_gbm.model.forest import (
    BRANCH,
    CATEGORICAL,
    FORMULA,
    LEAF,
    MISSING_NAN,
    MISSING_SHIFT,
    TERM,
    TREE,
    Forest,
    LinearLeaves,
    run_starts,
)
from gpu_gbm.model.model import Model
from gpu_gbm.model.schema import Schema

Fields = Mapping[str, str]

# Prediction does not need these, and older files and one-leaf trees leave some of them out.
_OPTIONAL = {"split_gain", "leaf_weight", "leaf_count", *fmt.INTERNAL_LISTS}
_PARAMETER = re.compile(r"^\[(\w+): (.*)\]$", re.MULTILINE)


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


def _require(condition: object, problem: str) -> None:
    if not np.all(np.asarray(condition)):
        raise ValueError(problem)


def _fields(block: str) -> Fields:
    return {key: value for key, _, value in (line.partition("=") for line in block.split("\n"))}


def _last_line(trailer: str, prefix: str) -> str | None:
    _, found, rest = trailer.rpartition("\n" + prefix)
    return rest.partition("\n")[0] if found else None


def _model(text: str) -> Model:
    _require(text.lstrip().startswith("tree\n"), "it is not a gpu_gbm or LightGBM model file")
    body, end, trailer = text.partition("\nend of trees")
    _require(bool(end), "the file is cut short")
    header, *trees = map(_fields, body.split("\nTree="))
    if "tree_sizes" in header:
        _require(len(header["tree_sizes"].split()) == len(trees), "trees are missing")
    own = _own_line(trailer)
    schema = _schema(header, own.get("feature_names"))
    classes = int(header.get("num_tree_per_iteration") or header["num_class"])
    _require(0 < classes < 2**31 and len(trees) % classes == 0, "its trees do not fit its classes")

    tables = {
        int(feature): np.array(codes, np.int64)
        for feature, codes in dict(own.get("category_codes", {})).items()
    }
    _require("max_feature_idx" in header or bool(tables), "its table of category codes is missing")
    labels = json.loads(_last_line(trailer, fmt.LABELS_LINE) or "null")
    parameters = dict(_PARAMETER.findall(trailer))
    model = Model(
        forest=fmt.recode(_forest(trees, len(schema.names)), tables, _look_up),
        schema=_with_codings(schema, own.get("columns"), labels or (), parameters),
        objective=header.get("objective"),
        classes=classes,
        base_scores=tuple(map(float, own.get("base_scores", ()))),
        best_iteration=int(own.get("best_iteration", 0)),
        parameters=parameters,
        average_output="average_output" in header,
        monotone_constraints=header.get("monotone_constraints", ""),
        class_labels=_labels(own.get("class_labels", [])),
        state=dict(own.get("state", {})),
    )
    _require(0 <= model.best_iteration <= model.iterations, "its best iteration is out of range")
    _require(len(model.base_scores) in (0, classes), "its base scores do not fit its classes")
    texts = {isinstance(label, str) for label in model.class_labels}
    fits = len(model.class_labels) == max(2, classes) and len(texts) == 1
    _require(fits or not texts, "its class labels do not fit its classes")
    return model


def _own_line(trailer: str) -> dict[str, Any]:
    line = _last_line(trailer, fmt.OWN_LINE)
    if line is None:
        return {}
    own = dict(json.loads(line))
    _require(own["format"] <= fmt.VERSION, f"format {own['format']} needs a newer gpu_gbm")
    return own


def _schema(header: Fields, exact_names: Sequence[object] | None) -> Schema:
    names = tuple(map(str, exact_names or filter(None, header["feature_names"].split(" "))))
    ranges = tuple(header["feature_infos"].split())
    width = int(header.get("max_feature_idx", len(names) - 1)) + 1
    _require(0 < width == len(names) == len(ranges), "its lists of features differ in length")
    named = bool(exact_names) or any(name != f"Column_{i}" for i, name in enumerate(names))
    return Schema(names, named, ranges)


def codings_from_json(columns: Any, width: int) -> Codings:
    codings = {
        int(feature): Coding(Kind(own["kind"]), _labels(own["labels"]), bool(own["spelled"]))
        for feature, own in dict(columns).items()
    }
    _require(set(codings) <= set(range(width)), "it describes an unknown column")
    return codings


def _with_codings(schema: Schema, columns: Any, lists: Any, parameters: Fields) -> Schema:
    """From our own line's `columns`, or else from LightGBM's `lists` of labels."""
    if columns:
        return replace(schema, codings=codings_from_json(columns, len(schema.names)))

    schema, ranges = replace(schema, loose_labels=tuple(map(_labels, lists))), list(schema.ranges)
    listed = set(parameters.get("categorical_feature", "").split(","))  # unused ones too
    used = set(schema.categorical_features)
    features = [at for at in range(len(ranges)) if at in used or str(at) in listed]
    if len(features) != len(lists):
        return schema
    codings = schema.codings_with(features)
    fits = all(max(map(int, ranges[at].split(":"))) < len(codings[at].labels) for at in used)
    return replace(schema, codings=codings) if fits else schema


def _labels(given: Any) -> tuple[Label, ...]:
    _require(isinstance(given, list), "its category labels are damaged")
    return tuple(as_label(tuple(label) if isinstance(label, list) else label) for label in given)


def _look_up(table: HostArray, positions: HostArray) -> HostArray:
    ascending = table.ndim == 1 and np.all(np.diff(table, prepend=-1) > 0)
    _require(ascending and np.all(positions < len(table)), "a table of category codes is damaged")
    return np.take(table, positions)


def _numbers(trees: Sequence[Fields], key: str, sizes: HostArray, dtype: DTypeLike) -> HostArray:
    """One list of every tree, joined. Tree i must have `sizes[i]` numbers in it."""
    lists = []
    for number, (tree, size) in enumerate(zip(trees, sizes.tolist(), strict=True)):
        words = tree.get(key, "").split()
        if not words and key in _OPTIONAL:
            words = ["0"] * size
        if len(words) != size:
            raise ValueError(f"tree {number} has {len(words)} values of {key}, not {size}")
        lists.append(words)
    return np.array(list(chain.from_iterable(lists)), dtype)


def _records(trees: Sequence[Fields], lists: Fields, sizes: HostArray, dtype: Any) -> HostArray:
    # The first list is required, so it proves `sizes` true before anything that large is made.
    columns = {field: _numbers(trees, key, sizes, dtype[field]) for key, field in lists.items()}
    records = np.zeros(sizes.sum(), dtype)
    for field, values in columns.items():
        records[field] = values
    return records


def _forest(trees: Sequence[Fields], features: int) -> Forest:
    records = np.array(
        [(int(tree["num_leaves"]), float(tree.get("shrinkage", 1))) for tree in trees], TREE
    )
    sizes = records["leaves"]
    _require(sizes > 0, "a tree has no leaves")
    leaves = _records(trees, fmt.LEAF_LISTS, sizes, LEAF)
    branches = _records(trees, fmt.SPLIT_LISTS | fmt.INTERNAL_LISTS, sizes - 1, BRANCH)
    feature, missing_type = branches["feature"], branches["decision_type"] >> MISSING_SHIFT
    _require((feature >= 0) & (feature < features), "a split names a feature that does not exist")
    _require(missing_type <= MISSING_NAN, "a split has an unknown decision_type")
    _require(~np.isnan(branches["threshold"]), "a threshold is not a number")
    _require(np.isfinite(leaves["value"]), "a leaf value is not finite")
    _check_links(branches, sizes)
    categories = _read_categories(trees, branches, run_starts(sizes - 1))
    linear = _linear_leaves(trees, sizes, leaves["value"], features)
    return Forest(records, branches, leaves, categories, linear)


def _linear_leaves(
    trees: Sequence[Fields], sizes: HostArray, values: HostArray, features: int
) -> LinearLeaves | None:
    in_tree = np.array([int(tree.get("is_linear", 0)) != 0 for tree in trees], bool)
    if not in_tree.any():
        return None
    formulas = np.zeros(len(values), FORMULA)
    formulas["constant"] = values
    listed = _records(trees, fmt.FORMULA_LISTS, sizes * in_tree, FORMULA)
    formulas[np.repeat(in_tree, sizes)] = listed
    _require(formulas["terms"] >= 0, "a linear leaf has a negative num_features")
    term_counts = np.diff(run_starts(formulas["terms"])[run_starts(sizes)])
    terms = _records(trees, fmt.TERM_LISTS, term_counts, TERM)
    exists = (terms["feature"] >= 0) & (terms["feature"] < features)
    _require(exists, "a linear leaf names a feature that does not exist")
    numbers = np.append(formulas["constant"], terms["coefficient"])
    _require(np.isfinite(numbers), "a linear leaf has a number that is not finite")
    return LinearLeaves(in_tree, formulas, terms)


def _check_links(branches: HostArray, leaves: HostArray) -> None:
    """Children come after their parents, so every walk ends; and each has just one parent."""
    first_branch = np.repeat(run_starts(leaves - 1)[:-1], leaves - 1)
    tree_leaves = np.repeat(leaves, leaves - 1)
    children = np.stack([branches["left"], branches["right"]])
    later_branch = (children > np.arange(len(branches)) - first_branch) & (
        children < tree_leaves - 1
    )
    leaf = (children < 0) & (~children < tree_leaves)
    _require(later_branch | leaf, "a tree has a child that is out of range or makes a cycle")
    # A tree of n branches has 2n children: branches 1 to n - 1, then its n + 1 leaves.
    places = 2 * first_branch + np.where(leaf, tree_leaves - 2 + ~children, children - 1)
    _require(np.bincount(places.ravel()) == 1, "a tree has a node with two parents")


def _read_categories(trees: Sequence[Fields], branches: HostArray, starts: HostArray) -> HostArray:
    """The forest's categories. In `branches`, their counts replace the bit sets' numbers."""
    categorical = branches["decision_type"] & CATEGORICAL != 0
    set_starts = run_starts(categorical)[starts]
    sets = np.diff(set_starts)
    numbers = np.arange(sets.sum()) - np.repeat(set_starts[:-1], sets)
    _require(branches["threshold"][categorical] == numbers, "category sets are out of order")

    bound_counts = np.where(sets > 0, sets + 1, 0)
    bounds = _numbers(trees, "cat_boundaries", bound_counts, np.int32).astype(np.int64)
    begins = np.repeat(run_starts(bound_counts)[:-1], sets) + numbers
    lengths = bounds[begins + 1] - bounds[begins]
    _require((lengths >= 0) & ((numbers > 0) | (bounds[begins] == 0)), "cat_boundaries is damaged")
    word_starts = run_starts(lengths)
    words = _numbers(trees, "cat_threshold", np.diff(word_starts[set_starts]), np.uint32)

    categories, branches["category_count"][categorical] = bitsets.unpack(words, word_starts)
    branches["threshold"][categorical] = 0
    return categories
