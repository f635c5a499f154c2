"""Writes a model in LightGBM's text format, with one line of our own."""

import json
import os
from collections.abc import Iterable, Iterator
from itertools import pairwise

import numpy as np

from gpu_gbm import dialect
from gpu_gbm.backend.records import HostArray
from gpu_gbm.model import baseline_hazard, bitsets
from gpu_gbm.model import format as fmt
from gpu_gbm.model.column_encoding import ColumnEncodings
from gpu_gbm.model.forest import CATEGORICAL, Forest, run_starts
from gpu_gbm.model.model import Model
from gpu_gbm.model.schema import Schema, plain_name
from gpu_gbm.params import from_format_1
from gpu_gbm.utils.atomic_write import replacing


def to_text(model: Model, importance_type: str = "split") -> str:
    """The model file."""
    model = model.pruned()
    tables = _code_tables(model.forest)
    trees = _trees(fmt.recode(model.forest, tables, np.searchsorted))
    header = _lines(_header(model, trees, remapped=bool(tables)))
    return "".join([header, *trees, _lines(_trailer(model, importance_type, tables))])


def save(text: str, path: str | os.PathLike[str]) -> None:
    with replacing(path) as file:
        file.write(text.encode())


def _lines(lines: Iterable[str]) -> str:
    return "\n".join(lines) + "\n"


def _code_tables(forest: Forest) -> fmt.CodeTables:
    if dialect.current.writes_huge_bitsets:
        return {}
    features = fmt.category_features(forest)
    return {
        feature: np.unique(forest.categories[features == feature])
        for feature in np.unique(features[forest.categories >= fmt.HUGE_CODE]).tolist()
    }


def _header(model: Model, trees: list[str], remapped: bool) -> Iterator[str]:
    yield from ("tree", "version=v4", f"num_class={model.classes}")
    yield f"num_tree_per_iteration={model.classes}"
    yield f"label_index={model.schema.label_index or 0}"
    # Other readers insist on max_feature_idx. Without it they fail, and so cannot mispredict.
    is_ours = remapped or model.beyond_lightgbm
    yield "needs=gpu_gbm" if is_ours else f"max_feature_idx={len(model.schema.names) - 1}"
    if model.objective:
        yield f"objective={model.objective}"
    if model.average_output:
        yield "average_output"
    names = model.schema.names
    yield "feature_names=" + " ".join(map(plain_name, names) if model.schema.named else names)
    if model.monotone_constraints:
        yield f"monotone_constraints={model.monotone_constraints}"
    yield "feature_infos=" + " ".join(model.schema.ranges)
    yield "tree_sizes=" + " ".join(str(len(tree)) for tree in trees)
    yield ""


def _trailer(model: Model, importance_type: str, tables: fmt.CodeTables) -> Iterator[str]:
    yield from ("end of trees", "", "feature_importances:")
    importance = model.importance(importance_type)
    for feature in np.argsort(-importance, kind="stable")[: np.sum(importance >= 1)]:
        yield f"{plain_name(model.schema.names[feature])}={np.floor(importance[feature]):.0f}"
    if model.parameters:
        yield from ("", "parameters:")
        yield from (f"[{name}: {value}]" for name, value in model.parameters.items())
        yield from ("", "end of parameters")
    own: dict[str, object] = {
        "format": _lowest_version(model),
        "feature_names": model.schema.names if model.schema.named else None,
        "base_scores": model.base_scores,
        "best_iteration": model.best_iteration,
        "category_codes": {feature: table.tolist() for feature, table in tables.items()},
    }
    optional = {
        "columns": _columns(model.schema),
        "column_names": model.schema.column_names,
        "label_unknown": model.schema.label_index is None,
        "class_labels": model.class_labels,
        "target_names": model.target_names,
        "calibration": model.calibration and model.calibration._asdict(),
        "first_learning_rate": model.first_learning_rate,
        "state": model.state,
        "source": model.source,
        "baseline_hazard": baseline_hazard.as_json(model.baseline_hazard, model.forest),
    }
    own |= {key: value for key, value in optional.items() if value}
    yield from ("", fmt.OWN_LINE + json.dumps(own, separators=(",", ":")))
    yield from ("", fmt.LABELS_LINE + json.dumps(model.schema.pandas_categorical))


def _lowest_version(model: Model) -> int:
    """The first format that can hold the model, so that older releases load what they can."""
    if model.beyond_lightgbm:
        return 3
    schema = model.schema
    options = (
        getattr(own, name) for own in schema.encodings.values() for name in fmt.ENCODING_OPTIONS
    )
    is_new = any(options) or schema.ignored or schema.column_names
    return 2 if is_new or from_format_1(model.parameters) != model.parameters else 1


def _columns(schema: Schema) -> dict[int, dict[str, object]]:
    """What each column held, unless it was numbers or the file's source does not say."""
    return {} if schema.loose_labels else encodings_as_json(schema.encodings)


def encodings_as_json(encodings: ColumnEncodings) -> dict[int, dict[str, object]]:
    return {
        feature: {"kind": own.kind, "labels": own.labels, "spelled": own.spelled}
        | {name: getattr(own, name) for name in fmt.ENCODING_OPTIONS if getattr(own, name)}
        for feature, own in sorted(encodings.items())
    }


def _lists(values: HostArray, starts: HostArray) -> list[str]:
    """Each run of `values` as text."""
    words = fmt.as_texts(values).tolist()
    return [" ".join(words[begin:end]) for begin, end in pairwise(starts.tolist())]


def _trees(forest: Forest) -> list[str]:
    """Each tree's block, through its two closing blank lines."""
    internal_nodes = forest.internal_nodes.copy()
    leaves = forest.trees["leaves"]
    categorical = internal_nodes["decision_type"] & CATEGORICAL != 0
    set_starts = run_starts(categorical)[forest.internal_node_starts]  # each tree's first bit set
    sets = np.diff(set_starts)
    internal_nodes["threshold"][categorical] = np.arange(sets.sum()) - np.repeat(
        set_starts[:-1], sets
    )

    one_each = np.arange(len(forest) + 1)
    lists = {"num_leaves": _lists(leaves, one_each), "num_cat": _lists(sets, one_each)}
    for records, starts, fields in (
        (internal_nodes, forest.internal_node_starts, fmt.SPLIT_LISTS),
        (forest.leaves, forest.leaf_starts, fmt.LEAF_LISTS),
        (internal_nodes, forest.internal_node_starts, fmt.INTERNAL_LISTS),
    ):
        lists |= {key: _lists(records[field], starts) for key, field in fields.items()}
    words, word_starts = _bitsets(forest, internal_nodes["category_count"][categorical])

    blocks = []
    linear_lines = _linear_lines(forest)
    for tree, shrinkage in enumerate(_lists(forest.trees["shrinkage"], one_each)):
        lines = [f"Tree={tree}", *(f"{key}={texts[tree]}" for key, texts in lists.items())]
        if sets[tree]:
            bounds = word_starts[set_starts[tree] : set_starts[tree + 1] + 1]
            own_words = words[bounds[0] : bounds[-1]]
            lines.append("cat_boundaries=" + " ".join(map(str, (bounds - bounds[0]).tolist())))
            lines.append("cat_threshold=" + " ".join(map(str, own_words.tolist())))
        blocks.append(_lines([*lines, *linear_lines[tree], f"shrinkage={shrinkage}", "", ""]))
    return blocks


def _linear_lines(forest: Forest) -> list[list[str]]:
    """For each tree, `is_linear` and the lists that follow from it."""
    linear = forest.linear
    ordinary = ["is_linear=0"]
    if linear is None:
        return [ordinary] * len(forest)
    lists: dict[str, list[str]] = {}
    for records, starts, fields in (
        (linear.models, forest.leaf_starts, fmt.LINEAR_MODEL_LISTS),
        (linear.terms, linear.term_starts[forest.leaf_starts], fmt.TERM_LISTS),
    ):
        lists |= {key: _lists(records[field], starts) for key, field in fields.items()}
    return [
        ["is_linear=1", *(f"{key}={lists[key][tree]}" for key in lists)] if is_linear else ordinary
        for tree, is_linear in enumerate(linear.in_tree)
    ]


def _bitsets(forest: Forest, sizes: HostArray) -> tuple[HostArray, HostArray]:
    highest = np.zeros(len(sizes), np.int64)
    np.maximum.at(highest, np.repeat(np.arange(len(sizes)), sizes), forest.categories)
    return bitsets.pack(forest.categories, sizes, highest)
