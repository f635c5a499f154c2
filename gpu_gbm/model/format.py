"""What the model file's writer and reader agree on. docs/model-file.md describes the file."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from gpu_gbm.backend.records import HostArray
from gpu_gbm.model.forest import Forest

# Format 2 adds ENCODING_OPTIONS and `column_names`, and a bagging_freq of 0 means no bagging.
# Format 3 adds the models that LightGBM cannot represent.
VERSION = 3
OWN_LINE = "gpu_gbm:"
LABELS_LINE = "pandas_categorical:"  # LightGBM looks for it on the last line only

# The fields that format 2 added to ColumnEncoding, with their types. A file has only those set.
ENCODING_OPTIONS: dict[str, type] = {
    **dict.fromkeys(("plain", "inferred", "pruned", "numeric"), bool),
    **dict.fromkeys(("decimal", "unit", "date_order"), str),
}

# A tree's lists in the file's order, each with its field of INTERNAL_NODE or LEAF.
SPLIT_LISTS = {
    "split_feature": "feature",
    "split_gain": "gain",
    "threshold": "threshold",
    "decision_type": "decision_type",
    "left_child": "left",
    "right_child": "right",
}
LEAF_LISTS = {"leaf_value": "value", "leaf_weight": "weight", "leaf_count": "count"}
INTERNAL_LISTS = {
    "internal_value": "value",
    "internal_weight": "weight",
    "internal_count": "count",
}
# A linear tree has these too, with their fields of LINEAR_MODEL and TERM.
LINEAR_MODEL_LISTS = {"leaf_const": "constant", "num_features": "terms"}
TERM_LISTS = {"leaf_features": "feature", "leaf_coeff": "coefficient"}

# A split's bit set is as long as its largest code. A feature with a code this large has its codes
# stored as positions in a table, which only our own line holds.
HUGE_CODE = 2**17
type CodeTables = Mapping[int, HostArray]  # by feature: its codes, ascending


def as_texts(values: HostArray) -> HostArray:
    """The shortest digits that read back to the same bits. Repeated values share the cost."""
    distinct, positions = np.unique(values + 0, return_inverse=True)  # -0 becomes 0
    texts = np.array([repr(value).removesuffix(".0") for value in distinct.tolist()], object)
    return np.take(texts, positions)


def category_features(forest: Forest) -> HostArray:
    """The feature that each of `forest.categories` belongs to."""
    return np.repeat(forest.internal_nodes["feature"], forest.internal_nodes["category_count"])


def recode(
    forest: Forest, tables: CodeTables, convert: Callable[[HostArray, HostArray], HostArray]
) -> Forest:
    """Replace the categories of each feature in `tables` by `convert(table, categories)`."""
    features = category_features(forest)
    categories = forest.categories.copy()
    for feature, table in tables.items():
        own = features == feature
        categories[own] = convert(table, categories[own])
    return replace(forest, categories=categories)
