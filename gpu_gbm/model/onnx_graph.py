"""A model as an ONNX graph: one TreeEnsemble operator in float64, and the objective's link."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from gpu_gbm.backend.binning import ZERO
from gpu_gbm.backend.records import HostArray
from gpu_gbm.errors import InputError
from gpu_gbm.model.forest import (
    CATEGORICAL,
    DEFAULT_LEFT,
    INTERNAL_NODE,
    LEAF,
    MISSING_NONE,
    MISSING_SHIFT,
    MISSING_ZERO,
    TREE,
    Forest,
    run_starts,
)
from gpu_gbm.model.model import Model
from gpu_gbm.utils.optional import require

INPUT, OUTPUT = "features", "prediction"
_OPSETS = {"": 21, "ai.onnx.ml": 5}  # the first with TreeEnsemble
_BRANCH_LEQ, _BRANCH_MEMBER = 0, 6
_UNLINKED = {
    *("regression", "regression_l1", "huber", "fair", "quantile", "mape"),
    *("lambdarank", "rank_xendcg", "custom"),
}


class _Graph:
    """Collects operators. A value is known by its name."""

    def __init__(self) -> None:
        self.onnx = require("onnx", extra="onnx")
        self.nodes: list[Any] = []

    def apply(self, operator: str, *inputs: str, output: str = "", **attributes: Any) -> str:
        output = output or f"{operator}_{len(self.nodes)}"
        for name, value in attributes.items():
            if isinstance(value, np.ndarray):
                attributes[name] = self.onnx.numpy_helper.from_array(value)
        self.nodes.append(self.onnx.helper.make_node(operator, inputs, [output], **attributes))
        return output

    def constant(self, value: ArrayLike) -> str:
        return self.apply("Constant", value=np.array(value, np.float64))


def to_onnx(model: Model, dtype: DTypeLike, raw_score: bool) -> Any:
    """The `onnx.ModelProto`, whose input and output have `dtype`."""
    if np.dtype(dtype) not in (np.float32, np.float64):
        raise InputError(f"dtype must be float32 or float64, not {np.dtype(dtype)}.")
    model.forest.require_constant_leaves("Export to ONNX")
    graph, width = _Graph(), len(model.schema.names)
    helper = graph.onnx.helper
    outer = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))

    features = graph.apply("Cast", INPUT, to=graph.onnx.TensorProto.DOUBLE)
    scores = _sum_of_trees(graph, features, width, model)
    if model.averages_raw_scores if raw_score else model.average_output:
        scores = graph.apply("Div", scores, graph.constant(max(1, model.iterations)))
    if model.quantiles and not raw_score:
        raise InputError(
            "An ONNX graph neither sorts nor calibrates several quantiles. Pass raw_score=True."
        )
    result = scores if raw_score else _linked(graph, scores, model.objective or "custom")
    graph.apply("Cast", result, output=OUTPUT, to=outer)

    inputs = [helper.make_tensor_value_info(INPUT, outer, ["rows", width])]
    outputs = [helper.make_tensor_value_info(OUTPUT, outer, ["rows", model.classes])]
    return helper.make_model_gen_version(
        helper.make_graph(graph.nodes, "gpu_gbm", inputs, outputs),
        opset_imports=[helper.make_opsetid(*opset) for opset in _OPSETS.items()],
        producer_name="gpu_gbm",
    )


def _sum_of_trees(graph: _Graph, features: str, width: int, model: Model) -> str:
    forest = _with_a_split_in_each_tree(model)
    nodes, sizes = forest.internal_nodes, forest.trees["leaves"]
    categorical = nodes["decision_type"] & CATEGORICAL != 0
    columns, column = _columns(graph, features, width, nodes)

    attributes: dict[str, Any] = {}
    first_node = np.repeat(forest.internal_node_starts[:-1], sizes - 1)
    first_leaf = np.repeat(forest.leaf_starts[:-1], sizes - 1)
    for branch, child in ("true", nodes["left"]), ("false", nodes["right"]):
        positions = np.where(child < 0, first_leaf + ~child, first_node + child)
        attributes[f"nodes_{branch}nodeids"] = positions.tolist()
        attributes[f"nodes_{branch}leafs"] = np.int64(child < 0).tolist()
    if categorical.any():  # NaN ends each set
        ends = run_starts(nodes["category_count"][categorical])[1:]
        attributes["membership_values"] = np.insert(forest.categories.astype(float), ends, np.nan)

    # Values within ZERO of zero count as zero, so a threshold among them moves to their edge.
    threshold = nodes["threshold"]
    edge = np.where(threshold < 0, np.nextafter(-ZERO, -np.inf), ZERO)
    nan_is_zero = nodes["decision_type"] >> MISSING_SHIFT == MISSING_NONE
    nan_left = np.where(nan_is_zero, threshold >= 0, nodes["decision_type"] & DEFAULT_LEFT != 0)
    return graph.apply(
        "TreeEnsemble",
        columns,
        domain="ai.onnx.ml",
        n_targets=model.classes,
        tree_roots=forest.internal_node_starts[:-1].tolist(),
        nodes_featureids=column.tolist(),
        nodes_modes=np.where(categorical, _BRANCH_MEMBER, _BRANCH_LEQ).astype(np.uint8),
        nodes_splits=np.where(np.abs(threshold) <= ZERO, edge, threshold),
        nodes_missing_value_tracks_true=np.int64(nan_left & ~categorical).tolist(),
        leaf_targetids=np.repeat(np.arange(len(forest)) % model.classes, sizes).tolist(),
        leaf_weights=forest.leaves["value"].copy(),
        **attributes,
    )


def _with_a_split_in_each_tree(model: Model) -> Forest:
    """ONNX needs a tree, and a split in each. A lone leaf becomes both sides of one."""
    forest = model.forest
    if not len(forest):
        trees, leaves = np.ones(model.classes, TREE), np.zeros(model.classes, LEAF)
        forest = replace(forest, trees=trees, leaves=leaves)
    lone = np.flatnonzero(forest.trees["leaves"] == 1)
    split = np.zeros((), INTERNAL_NODE)
    split["left"], split["right"] = ~0, ~1
    trees = forest.trees.copy()
    trees["leaves"][lone] = 2
    at = forest.leaf_starts[lone]
    return Forest(
        trees,
        np.insert(forest.internal_nodes, forest.internal_node_starts[lone], split),
        np.insert(forest.leaves, at, forest.leaves[at]),
        forest.categories,
    )


def _columns(graph: _Graph, x: str, width: int, nodes: HostArray) -> tuple[str, HostArray]:
    """A copy of the features for each way in which splits read them, and each split's column."""
    apply = graph.apply
    categorical = nodes["decision_type"] & CATEGORICAL != 0
    zero_is_missing = ~categorical & (nodes["decision_type"] >> MISSING_SHIFT == MISSING_ZERO)
    copies, column = [x], nodes["feature"].astype(np.int64)
    if categorical.any():  # a code is rounded towards zero
        column[categorical] += len(copies) * width
        copies.append(apply("Mul", apply("Sign", x), apply("Floor", apply("Abs", x))))
    if zero_is_missing.any():
        column[zero_is_missing] += len(copies) * width
        is_zero = apply("LessOrEqual", apply("Abs", x), graph.constant(ZERO))
        copies.append(apply("Where", is_zero, graph.constant(np.nan), x))
    return apply("Concat", *copies, axis=1), column


def _linked(graph: _Graph, scores: str, header: str) -> str:
    """What the objective makes of raw scores."""
    apply, constant = graph.apply, graph.constant
    objective, *settings = header.split()
    if objective in _UNLINKED:
        return apply("Mul", scores, apply("Abs", scores)) if "sqrt" in settings else scores
    match objective:
        case "poisson" | "gamma" | "tweedie":
            return apply("Exp", scores)
        case "multiclass":
            return apply("Softmax", scores, axis=1)
        case "binary" | "multiclassova" | "cross_entropy":
            # Spelled out, because ONNX Runtime's Sigmoid loses the digits of small probabilities.
            slope = float(dict(word.split(":") for word in settings).get("sigmoid", 1))
            odds_against = apply("Exp", apply("Mul", scores, constant(-slope)))
            return apply("Div", constant(1), apply("Add", constant(1), odds_against))
        case "cross_entropy_lambda":
            rest = apply("Add", constant(1), apply("Exp", apply("Neg", apply("Abs", scores))))
            return apply("Add", apply("Relu", scores), apply("Log", rest))
    raise InputError(f"Cannot export objective={objective!r} to ONNX. Pass raw_score=True.")
