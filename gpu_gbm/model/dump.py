"""A model as nested dicts and as a table of nodes, in LightGBM's layouts.

Nothing here recurses, because a tree may be deeper than Python's stack.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from gpu_gbm.model.forest import CATEGORICAL, DEFAULT_LEFT, ENDLESS, MISSING_SHIFT, Forest
from gpu_gbm.model.format import TERM_LISTS
from gpu_gbm.model.model import Model
from gpu_gbm.model.schema import UNUSED

type Node = dict[str, Any]
type Hook = Callable[[Node], Any]

_MISSING_TYPES = ("None", "Zero", "NaN")

NODE_COLUMNS = (
    "tree_index",
    "node_depth",
    "node_index",
    "left_child",
    "right_child",
    "parent_index",
    "split_feature",
    "split_gain",
    "threshold",
    "decision_type",
    "missing_direction",
    "missing_type",
    "value",
    "weight",
    "count",
)


def as_dict(model: Model, first_tree: int, importance_type: str, hook: Hook) -> Node:
    """Trees are numbered from `first_tree`. `hook` replaces each dict, inner ones first."""
    names = model.schema.names
    described = zip(names, model.schema.ranges, strict=True)
    importances = zip(names, model.importance(importance_type).tolist(), strict=True)
    dump = {
        "name": "tree",
        "version": "v4",
        "num_class": model.classes,
        "num_tree_per_iteration": model.classes,
        "label_index": model.schema.label_index or 0,
        "max_feature_idx": len(names) - 1,
        **({"objective": model.objective} if model.objective else {}),
        **({"target_names": list(model.target_names)} if model.target_names else {}),
        **({"calibration": hook(model.calibration._asdict())} if model.calibration else {}),
        "average_output": model.average_output,
        "feature_names": list(names),
        "monotone_constraints": list(map(int, model.monotone_constraints.split())),
        "feature_infos": hook(
            {name: hook(_feature_info(text)) for name, text in described if text != UNUSED}
        ),
        "tree_info": [
            _tree(first_tree + index, tree, hook) for index, tree in enumerate(_trees(model.forest))
        ],
        "feature_importances": hook({name: int(size) for name, size in importances if size >= 1}),
    }
    result: Node = hook(dump)
    result["pandas_categorical"] = model.pruned().schema.pandas_categorical
    return result


def node_rows(model: Model) -> Iterator[Node]:
    """A row for each node, parents first and left before right. Keys are from NODE_COLUMNS."""
    for index, tree in enumerate(_trees(model.forest)):
        waiting = [(_tree(index, tree, dict)["tree_structure"], None, 1)]
        while waiting:
            node, parent, depth = waiting.pop()
            row = _row(index, node, model.schema.names)
            yield row | {"node_depth": depth, "parent_index": parent}
            if "split_index" in node:
                children = node["right_child"], node["left_child"]
                waiting += [(child, row["node_index"], depth + 1) for child in children]


def _feature_info(text: str) -> Node:
    if text.startswith("["):
        lowest, highest = (_finite(float(end)) for end in text[1:-1].split(":"))
        return {"min_value": lowest, "max_value": highest, "values": []}
    codes = list(map(int, text.split(":")))
    return {"min_value": min(codes), "max_value": max(codes), "values": codes}


def _finite(value: float) -> float:
    return max(-ENDLESS, min(value, ENDLESS))


def _trees(forest: Forest) -> Iterator[Forest]:
    return (forest.between(index, index + 1) for index in range(len(forest)))


def _tree(index: int, tree: Forest, hook: Hook) -> Any:
    nodes = _leaves(tree, hook)
    internal_nodes = tree.internal_nodes.tolist()
    categories, starts = tree.categories.tolist(), tree.category_starts.tolist()
    for at in reversed(range(len(internal_nodes))):  # children come after their parents
        feature, decision, threshold, _, left, right, gain, value, weight, count = internal_nodes[
            at
        ]
        codes = "||".join(map(str, categories[starts[at] : starts[at + 1]]))
        node = {
            "split_index": at,
            "split_feature": feature,
            "split_gain": gain,
            "threshold": codes if decision & CATEGORICAL else _finite(threshold),
            "decision_type": "==" if decision & CATEGORICAL else "<=",
            "default_left": bool(decision & DEFAULT_LEFT),
            "missing_type": _MISSING_TYPES[decision >> MISSING_SHIFT],
            "internal_value": value,
            "internal_weight": weight,
            "internal_count": count,
            "left_child": nodes[left],
            "right_child": nodes[right],
        }
        nodes[at] = hook(node)
    return hook(
        {
            "tree_index": index,
            "num_leaves": len(tree.leaves),
            "num_cat": int((tree.internal_nodes["decision_type"] & CATEGORICAL).sum()),
            "shrinkage": float(tree.trees["shrinkage"][0]),
            "tree_structure": nodes[0 if internal_nodes else ~0],
        }
    )


def _leaves(tree: Forest, hook: Hook) -> dict[int, Any]:
    """By the number with which an internal node names them."""
    nodes = [
        {"leaf_index": leaf, "leaf_value": value, "leaf_weight": weight, "leaf_count": count}
        for leaf, (value, weight, count) in enumerate(tree.leaves.tolist())
    ]
    if len(nodes) == 1:
        del nodes[0]["leaf_index"], nodes[0]["leaf_weight"]
    if (linear := tree.linear) and linear.in_tree[0]:
        by_leaf = np.split(linear.terms, linear.term_starts[1:-1])
        for node, linear_model, terms in zip(nodes, linear.models, by_leaf, strict=True):
            node["leaf_const"] = float(linear_model["constant"])
            node |= {key: terms[field].tolist() for key, field in TERM_LISTS.items()}
    return {~leaf: hook(node) for leaf, node in enumerate(nodes)}


def _row(tree: int, node: Node, names: Sequence[str]) -> Node:
    kind = "internal" if "split_index" in node else "leaf"
    row = dict.fromkeys(NODE_COLUMNS) | {"tree_index": tree, "node_index": _label(tree, node)}
    row |= {column: node.get(f"{kind}_{column}") for column in ("value", "weight", "count")}
    if kind == "leaf":
        return row
    copied = "split_gain", "threshold", "decision_type", "missing_type"
    return row | {
        **{column: node[column] for column in copied},
        "left_child": _label(tree, node["left_child"]),
        "right_child": _label(tree, node["right_child"]),
        "split_feature": names[node["split_feature"]],
        "missing_direction": "left" if node["default_left"] else "right",
    }


def _label(tree: int, node: Node) -> str:
    if "split_index" in node:
        return f"{tree}-S{node['split_index']}"
    return f"{tree}-L{node.get('leaf_index', 0)}"
