"""Hands models to other libraries, but only those that they get right.

Some of those libraries convert the rest wrongly, and without a word.
"""

from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from gpu_gbm.errors import InputError
from gpu_gbm.model import dump, writer
from gpu_gbm.model.forest import CATEGORICAL, MISSING_SHIFT, MISSING_ZERO
from gpu_gbm.model.format import HUGE_CODE, category_features
from gpu_gbm.model.model import Model
from gpu_gbm.utils.optional import require

_ONNX_OBJECTIVES = {
    *("regression", "regression_l1", "huber", "quantile", "poisson", "gamma", "tweedie"),
    *("binary", "multiclass", "lambdarank", "rank_xendcg"),
}


def _linear(model: Model) -> Iterator[str]:
    if model.forest.linear:
        yield "linear trees"


def _averaged(model: Model) -> Iterator[str]:
    if model.average_output:
        yield "boosting='rf'"


def _zero_as_missing(model: Model) -> Iterator[str]:
    decision = model.forest.internal_nodes["decision_type"]
    if np.any((decision >> MISSING_SHIFT == MISSING_ZERO) & (decision & CATEGORICAL == 0)):
        yield "zero_as_missing"


def _output_unknown_to_onnx(model: Model) -> Iterator[str]:
    objective, *settings = (model.objective or "custom").split()
    if objective not in _ONNX_OBJECTIVES:
        yield f"objective={objective!r}"
    if "sqrt" in settings:
        yield "reg_sqrt"
    for name, _, value in (setting.partition(":") for setting in settings):
        if name == "sigmoid" and float(value) != 1:
            yield f"sigmoid={value}"


# Each tool's obstacles. An obstacle yields its name if the model has it.
_TOOLS: dict[str, list[Callable[[Model], Iterator[str]]]] = {
    "shap": [_linear, _averaged],
    "treelite": [_linear, _zero_as_missing],
    "onnx": [_linear, _averaged, _zero_as_missing, _output_unknown_to_onnx],
}


def check_exportable(model: Model, tool: str | None) -> None:
    """Raise unless LightGBM, and then `tool` if there is one, would predict as the model does."""
    if model.beyond_lightgbm:
        raise InputError(f"LightGBM cannot load this model: it has {model.beyond_lightgbm}.")
    huge = category_features(model.forest)[model.forest.categories >= HUGE_CODE]
    if len(huge):
        raise InputError(
            f"LightGBM cannot load this model: feature {model.schema.names[huge[0]]!r} has "
            f"category codes of {HUGE_CODE:,} or more. Number them from 0, and train again."
        )
    if tool is None:
        return
    if tool not in _TOOLS:
        raise InputError(f"tool must be one of {', '.join(map(repr, _TOOLS))}, not {tool!r}.")
    if causes := [cause for obstacle in _TOOLS[tool] for cause in obstacle(model)]:
        raise InputError(
            f"Cannot export to {tool}, which mispredicts or refuses a model with "
            f"{' and '.join(causes)}."
        )


def to_treelite(model: Model) -> Any:
    """Treelite reads the model file by its own code, but takes it only from a path."""
    check_exportable(model, "treelite")
    frontend = require("treelite.frontend", extra="treelite")
    with TemporaryDirectory() as folder:
        path = Path(folder, "model.txt")
        path.write_bytes(writer.to_text(model).encode())
        return frontend.load_lightgbm_model(path)


# In shap's words: the loss, and what the raw score is.
_SHAP_OBJECTIVES = {
    "regression": ("squared_error", "raw_value"),
    "binary sigmoid:1": ("binary_crossentropy", "log_odds"),
    "cross_entropy": ("binary_crossentropy", "log_odds"),
}


def tree_explainer(model: Model, booster: Any, data: Any, model_output: str) -> Any:
    """shap takes no model class but those it lists, so this fills in its own `TreeEnsemble`.

    Without `data`, shap asks `booster` for the values, as it would ask LightGBM's.
    """
    model.forest.require_constant_leaves("shap's TreeExplainer")
    if not model.iterations:
        raise InputError("The model has no trees to explain.")
    shap = require("shap.explainers._tree", extra="shap")
    share = 1 / model.iterations if model.averages_raw_scores else 1
    dumped = dump.as_dict(model, 0, "split", dict)["tree_info"]
    trees = [shap.SingleTree(tree, scaling=share) for tree in dumped]
    for index, tree in enumerate(trees):  # a column for each class
        tree.values = tree.values * (np.arange(model.classes) == index % model.classes)

    ensemble = shap.TreeEnsemble(trees, model_output=model_output)
    ensemble.model_type, ensemble.original_model = "lightgbm", booster
    known = _SHAP_OBJECTIVES.get(model.objective or "custom", (None, None))
    ensemble.objective, ensemble.tree_output = known
    if any(_zero_as_missing(model)):
        ensemble.missing_value = np.float32(0)
    return shap.TreeExplainer(ensemble, data, model_output)
