"""The methods of Booster that write out and describe its trees."""

import os
from abc import ABC, abstractmethod
from copy import copy
from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from gpu_gbm.backend.records import HostArray
from gpu_gbm.errors import InputError
from gpu_gbm.model import dump, export, onnx_graph, writer
from gpu_gbm.model.forest import CATEGORICAL
from gpu_gbm.model.model import Model
from gpu_gbm.utils.optional import require


class Inspection(ABC):
    best_iteration: int

    @property
    @abstractmethod
    def _model(self) -> Model:
        """All the trees so far."""

    @abstractmethod
    def cut_to_best(self) -> Self:
        """Drop the trees after `best_iteration`."""

    @property
    def pandas_categorical(self) -> list[list[Any]] | None:
        """Each categorical column's labels, by code. Of plain text, those that a split names."""
        return self._model.pruned().schema.pandas_categorical

    def model_to_string(
        self,
        num_iteration: int | None = None,
        start_iteration: int = 0,
        importance_type: str = "split",
    ) -> str:
        """Return the text of the model file.

        Parameters
        ----------
        num_iteration : int, optional
            How many iterations to use; 0 or less means all. The default is to stop at the best
            iteration if `start_iteration` is 0, and otherwise to use all.
        start_iteration : int
            The first iteration to use, counted from 0.
        importance_type : {"split", "gain"}
            The kind of feature importance to list with the model.
        """
        return writer.to_text(self._cut(start_iteration, num_iteration), importance_type)

    def save_model(
        self,
        filename: str | os.PathLike[str],
        num_iteration: int | None = None,
        start_iteration: int = 0,
        importance_type: str = "split",
    ) -> Self:
        """Write the model file, which LightGBM can load too.

        Parameters
        ----------
        filename : str or path
            The file to write. An existing file is replaced in one step.
        num_iteration : int, optional
            How many iterations to use; 0 or less means all. The default is to stop at the best
            iteration if `start_iteration` is 0, and otherwise to use all.
        start_iteration : int
            The first iteration to use, counted from 0.
        importance_type : {"split", "gain"}
            The kind of feature importance to list with the model.
        """
        writer.save(self.model_to_string(num_iteration, start_iteration, importance_type), filename)
        return self

    def to_lightgbm(
        self, num_iteration: int | None = None, start_iteration: int = 0, *, tool: str | None = None
    ) -> Any:
        """Convert the model to LightGBM's type, which some other libraries insist on.

        It needs the extra `lightgbm`.

        Parameters
        ----------
        num_iteration : int, optional
            How many iterations to use; 0 or less means all. The default is to stop at the best
            iteration if `start_iteration` is 0, and otherwise to use all.
        start_iteration : int
            The first iteration to use, counted from 0.
        tool : {"shap", "treelite", "onnx"}, optional
            The tool that will read it, where "onnx" is onnxmltools. A model that this tool would
            get wrong is then an error.

        Returns
        -------
        lightgbm.Booster
            A copy of the model.
        """
        model = self._cut(start_iteration, num_iteration)
        export.check_exportable(model, tool)
        return require("lightgbm", extra="lightgbm").Booster(model_str=writer.to_text(model))

    def to_onnx(
        self,
        num_iteration: int | None = None,
        start_iteration: int = 0,
        *,
        dtype: DTypeLike = np.float32,
        raw_score: bool = False,
    ) -> Any:
        """Convert the model to an ONNX graph that predicts as it does.

        It needs the extra `onnx`. Linear trees are refused.

        Parameters
        ----------
        num_iteration : int, optional
            How many iterations to use; 0 or less means all. The default is to stop at the best
            iteration if `start_iteration` is 0, and otherwise to use all.
        start_iteration : int
            The first iteration to use, counted from 0.
        dtype : {float32, float64}
            The type of the input and the output. Splits and sums are in float64 either way.
        raw_score : bool
            Leave out the objective's link function.

        Returns
        -------
        onnx.ModelProto
            Its input "features" has the shape (rows, features), with categories as their codes. Its
            output "prediction" has the shape (rows, 1), or (rows, classes) if it is multiclass.
        """
        return onnx_graph.to_onnx(self._cut(start_iteration, num_iteration), dtype, raw_score)

    def to_treelite(self, num_iteration: int | None = None, start_iteration: int = 0) -> Any:
        """Convert the model to Treelite's type, unless Treelite would get it wrong.

        It needs the extra `treelite`.

        Parameters
        ----------
        num_iteration : int, optional
            How many iterations to use; 0 or less means all. The default is to stop at the best
            iteration if `start_iteration` is 0, and otherwise to use all.
        start_iteration : int
            The first iteration to use, counted from 0.

        Returns
        -------
        treelite.Model
            A copy of the model, which takes categories as their codes.
        """
        return export.to_treelite(self._cut(start_iteration, num_iteration))

    def tree_explainer(self, data: Any = None, model_output: str = "raw") -> Any:
        """Make shap's `TreeExplainer` for a copy of the model, up to its best iteration.

        It needs the extra `shap`. Linear trees are refused.

        Parameters
        ----------
        data : array or pandas.DataFrame, optional
            Background rows, for interventional values. Without them the values are path-dependent.
        model_output : {"raw", "probability", "log_loss"}
            What the values add up to. All but "raw" need `data`.

        Returns
        -------
        shap.TreeExplainer
            The explainer.
        """
        frozen = copy(self).cut_to_best()
        return export.tree_explainer(frozen._model, frozen, data, model_output)

    def feature_importance(
        self, importance_type: str = "split", iteration: int | None = None
    ) -> HostArray:
        """Measure how much the model uses each feature.

        Parameters
        ----------
        importance_type : {"split", "gain"}
            Whether to count each feature's splits, or to add up their gains.
        iteration : int, optional
            How many iterations to count; 0 or less means all. The default is to stop at the best.

        Returns
        -------
        array of shape (features,)
            The counts or the gains.
        """
        return self._cut(0, iteration).importance(importance_type)

    def dump_model(
        self,
        num_iteration: int | None = None,
        start_iteration: int = 0,
        importance_type: str = "split",
        object_hook: dump.Hook | None = None,
    ) -> dict[str, Any]:
        """Return the model as nested dicts, at any depth.

        Parameters
        ----------
        num_iteration : int, optional
            How many iterations to use; 0 or less means all. The default is to stop at the best
            iteration if `start_iteration` is 0, and otherwise to use all.
        start_iteration : int
            The first iteration to use, counted from 0.
        importance_type : {"split", "gain"}
            The kind of feature importance to list with the model.
        object_hook : callable, optional
            Called on each dict, whose place its result takes, as in `json.loads`.
        """
        model = self._cut(start_iteration, num_iteration)
        first_tree, _ = self._model.tree_range(start_iteration, -1)
        return dump.as_dict(model, first_tree, importance_type, object_hook or dict)

    def trees_to_dataframe(self) -> Any:
        """Return a pandas frame with a row for each node, up to the best iteration."""
        import pandas as pd

        return pd.DataFrame(dump.node_rows(self._cut(0, None)), columns=dump.NODE_COLUMNS)

    def get_leaf_output(self, tree_id: int, leaf_id: int) -> float:
        """Return what one leaf adds to the raw score.

        Parameters
        ----------
        tree_id : int
            The tree's number, counted from 0. A multiclass iteration has a tree for each class.
        leaf_id : int
            The leaf's number in that tree, as `pred_leaf` gives it.
        """
        forest = self._model.forest
        return float(forest.leaves["value"][forest.leaf_position(tree_id, leaf_id)])

    def lower_bound(self) -> float:
        """Return a bound that no raw score of any row or class is below."""
        return self._bound(np.minimum)

    def upper_bound(self) -> float:
        """Return a bound that no raw score of any row or class is above."""
        return self._bound(np.maximum)

    def get_split_value_histogram(
        self, feature: int | str, bins: int | str | None = None, xgboost_style: bool = False
    ) -> Any:
        """Count the finite thresholds at which the model splits a numerical feature.

        Parameters
        ----------
        feature : int or str
            The feature's number or name.
        bins : int or str, optional
            As in `numpy.histogram`. The default is as many bins as there are distinct thresholds.
        xgboost_style : bool
            Return a pandas frame of the filled bins' right edges and counts.

        Returns
        -------
        tuple of (counts, edges), or pandas.DataFrame
            The histogram.
        """
        thresholds = _thresholds(self._cut(0, None), feature)
        distinct = max(1, len(np.unique(thresholds)))
        if xgboost_style and isinstance(bins, int):
            bins = max(1, min(bins, distinct))
        counts, edges = np.histogram(thresholds, distinct if bins is None else bins)
        if not xgboost_style:
            return counts, edges
        import pandas as pd

        filled = counts > 0
        return pd.DataFrame({"SplitValue": edges[1:][filled], "Count": counts[filled]}, dtype=float)

    def _iterations_to_use(self, start_iteration: int, num_iteration: int | None) -> int:
        if num_iteration is not None:
            return num_iteration
        return self.best_iteration if start_iteration <= 0 else -1

    def _cut(self, start_iteration: int, num_iteration: int | None) -> Model:
        model = replace(self._model, best_iteration=max(0, int(self.best_iteration)))
        iterations = self._iterations_to_use(start_iteration, num_iteration)
        return model.between(*model.tree_range(start_iteration, iterations))

    def _bound(self, extreme: np.ufunc) -> float:
        """Added in the order of prediction, so that rounding cannot take a score past it."""
        model = self._model
        model.forest.require_constant_leaves("A bound on the scores")
        if not model.iterations:
            return 0.0
        by_tree = extreme.reduceat(model.forest.leaves["value"], model.forest.leaf_starts[:-1])
        by_class = by_tree.reshape(-1, model.classes).cumsum(axis=0)[-1]
        divisor = model.iterations if model.averages_raw_scores else 1
        return float(extreme.reduce(by_class)) / divisor


def _thresholds(model: Model, feature: int | str) -> HostArray:
    names = model.schema.names
    number = names.index(feature) if isinstance(feature, str) and feature in names else feature
    if not (isinstance(number, Integral) and 0 <= int(number) < len(names)):
        raise InputError(f"The model has no feature {feature!r}.")
    internal_nodes = model.forest.internal_nodes[model.forest.internal_nodes["feature"] == number]
    if np.any(internal_nodes["decision_type"] & CATEGORICAL):
        raise InputError(f"Feature {feature!r} is categorical, so its splits have no thresholds.")
    thresholds: HostArray = internal_nodes["threshold"]
    return thresholds[np.isfinite(thresholds)]  # infinity splits off only the missing values
