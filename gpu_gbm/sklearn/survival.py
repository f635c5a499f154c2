"""The estimator for times to an event."""

from typing import Any, Self, override

import numpy as np

from gpu_gbm.backend.records import Array, HostArray
from gpu_gbm.data.bounds import upper_bounds_from
from gpu_gbm.data.dataset import Dataset
from gpu_gbm.data.inputs.matrix import as_numbers, is_frame, on_host
from gpu_gbm.devices import cpu
from gpu_gbm.errors import InputError
from gpu_gbm.metrics.concordance import Concordance
from gpu_gbm.objectives.metadata import Metadata
from gpu_gbm.params import canonical
from gpu_gbm.params.choices import SURVIVAL_OBJECTIVES
from gpu_gbm.predict.survival import negated
from gpu_gbm.sklearn import inputs
from gpu_gbm.sklearn.fit_args import Sample
from gpu_gbm.sklearn.model import Callbacks, Columns, GBMModel, Metrics, Names

_BOUNDS = ["label_lower_bound", "label_upper_bound"]


class GBMSurvival(GBMModel):
    """Gradient-boosted trees for censored times, with objective "cox" (the default) or "aft".

    Attributes
    ----------
    evals_result_ : dict
        Each validation set's metrics, by iteration.
    objective_ : str
        The objective that was used.
    n_features_in_ : int
        The number of features.
    """

    @override
    def fit(  # type: ignore[override]
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        init_score: Any = None,
        eval_set: Any = None,
        eval_names: Names = None,
        eval_sample_weight: Any = None,
        eval_init_score: Any = None,
        eval_metric: Metrics = None,
        feature_name: Names = "auto",
        categorical_feature: Columns = "auto",
        callbacks: Callbacks = None,
        init_model: Any = None,
        *,
        eval_X: Any = None,
        eval_y: Any = None,
    ) -> Self:
        """Train the model, and return the estimator.

        Parameters
        ----------
        X : array, sparse matrix or data frame
            The features, of shape (rows, features).
        y : structured array, (time, event), or table of two columns
            Each row's time, and whether its event came then (1) or had not yet come (0).
            A boolean column is the event, as in scikit-survival's labels; otherwise the second
            is. Columns named `label_lower_bound` and `label_upper_bound` give intervals.
        sample_weight : array of shape (rows,)
            Each row's weight.
        init_score : array of shape (rows,)
            Raw scores to boost from. Predictions do not include them.
        eval_set : list of (X, y)
            Validation sets.
        eval_names : list of str
            A name for each validation set.
        eval_sample_weight : list of array
            The weights of each validation set.
        eval_init_score : list of array
            The initial scores of each validation set.
        eval_metric : str or list of str
            Metrics to compute ahead of the parameter `metric`, such as "concordance".
        feature_name : list of str or "auto"
            The features' names. "auto" takes those of a data frame or a file.
        categorical_feature : list of int or str, or "auto"
            The columns to split as categories, by number or by name. A frame's unordered
            categoricals and columns of words need not be listed.
        callbacks : list of callable
            Functions to call in each iteration, such as those from `early_stopping` and
            `log_evaluation`.
        init_model : path, Booster or fitted estimator
            A model to add trees to.
        eval_X : array or tuple of array
            The features of one or several validation sets, in place of `eval_set`.
        eval_y : labels or tuple of labels
            The labels for `eval_X`, each in a form of `y`.
        """
        if isinstance(eval_y, tuple) and not isinstance(eval_X, tuple):
            eval_y = (eval_y,)  # one set's (time, event)
        GBMModel.fit(**locals())
        return self

    @override
    def predict(
        self,
        X: Any,
        raw_score: bool = False,
        start_iteration: int = 0,
        num_iteration: int | None = None,
        pred_leaf: bool = False,
        pred_contrib: bool = False,
        validate_features: bool = False,
        **kwargs: Any,
    ) -> Array:
        """Predict a risk that is higher for rows whose event comes sooner, as scikit-survival does.

        Parameters
        ----------
        X : array, sparse matrix, data frame, dict or Batches
            The rows. A dict is one row. Input on a GPU gives a CuPy array there.
        raw_score : bool
            Return the raw score. Under cox it is the risk, and under aft the risk negated.
        start_iteration : int
            The first iteration to use, counted from 0.
        num_iteration : int, optional
            How many iterations to use; 0 or less means all. The default is to stop at the best
            iteration if `start_iteration` is 0, and otherwise to use all.
        pred_leaf : bool
            Return the number of the leaf that each row reaches in each tree.
        pred_contrib : bool
            Return SHAP values of the raw score: those of the features and then the expected value.
        validate_features : bool
            Ignored, because feature names are always checked.
        **kwargs
            `device_type`, `gpu_device_id` or `num_threads`, for this call only.
        """
        result = super().predict(
            X, True, start_iteration, num_iteration, pred_leaf, pred_contrib, **kwargs
        )
        is_risk = not (raw_score or pred_leaf or pred_contrib)
        is_aft = self.booster_._survival_objective().name == "aft"
        return negated(result) if is_risk and is_aft else result

    def predict_median_time(self, X: Any, **kwargs: Any) -> Array:
        """Predict the time by which the event has come with a chance of one half.

        Under cox it is infinite if that is after the last event of the training rows.

        Parameters
        ----------
        X : array, sparse matrix, data frame, dict or Batches
            The rows.
        **kwargs
            As for `predict`, such as `device_type`.
        """
        return self.booster_._curves(None).median(self._raw_scores(X, kwargs))

    def predict_survival(self, X: Any, times: Any, **kwargs: Any) -> Array:
        """Predict the chance that the event has not come by each time, as (rows, times).

        Parameters
        ----------
        X : array, sparse matrix, data frame, dict or Batches
            The rows.
        times : array of shape (times,)
            The times, which are 0 or more and in any order.
        **kwargs
            As for `predict`, such as `device_type`.
        """
        return self.booster_._curves(None).survival(self._raw_scores(X, kwargs), times)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return Harrell's concordance index on some rows.

        Parameters
        ----------
        X : array, sparse matrix or data frame
            The features, of shape (rows, features).
        y : structured array, (time, event), or table of two columns
            The true times, as for `fit`.
        sample_weight : array of shape (rows,)
            Each row's weight. That of a pair is the product of its rows'.
        """
        risks = inputs.on_host(self.predict(X))[None]
        rows = Dataset(risks.T, weight=sample_weight, **_bounds(y))
        metadata = Metadata(backend := cpu(1), rows._meta_info(backend, 1))
        return Concordance("cox").measure(metadata, risks, risks).read()

    def _raw_scores(self, X: Any, kwargs: dict[str, Any]) -> Array:
        return super().predict(X, True, 0, None, False, False, **kwargs)

    @override
    def _complete(self, params: dict[str, Any]) -> None:
        objective = params.setdefault("objective", "cox")
        if (name := canonical({"objective": objective})["objective"]) not in SURVIVAL_OBJECTIVES:
            raise InputError(f"GBMSurvival takes objective cox or aft, not {name}.")

    @override
    def _add_metrics(self, params: dict[str, Any], eval_metric: Metrics) -> list[Any]:
        if super()._add_metrics(params, eval_metric):
            raise InputError(
                "GBMSurvival takes no function as eval_metric, for it would not see the censoring. "
                "Pass it to train as feval, which gets the Dataset."
            )
        return []

    @override
    def _dataset(
        self,
        sample: Sample,
        reference: Dataset | None,
        feature_name: Names = "auto",
        categorical_feature: Columns = "auto",
    ) -> Dataset:
        if sample.class_weight is not None:
            raise InputError("GBMSurvival has no classes for class_weight. Pass sample_weight.")
        rows = None, reference, sample.sample_weight, None, sample.init_score
        columns = feature_name, categorical_feature
        return Dataset(inputs.features(sample.X), *rows, *columns, **_bounds(sample.y))


def _bounds(y: Any) -> dict[str, Any]:
    """`y` as arguments for a Dataset."""
    names, columns = _columns(y)
    if sorted(names) == _BOUNDS:
        return dict(zip(names, columns, strict=True))
    time, event = columns[::-1] if columns[0].dtype == bool else columns
    return dict(zip(_BOUNDS, (time, upper_bounds_from(time, event)), strict=True))


def _columns(y: Any) -> tuple[list[str], list[HostArray]]:
    fields = y.dtype.names if isinstance(y, np.ndarray) else None
    names = list(y.columns if is_frame(y) else fields or ())
    if names or isinstance(y, tuple):
        given = [y[name] for name in names] or list(y)
        columns = [on_host(*as_numbers(column, "y")) for column in given]
    else:
        columns = list(np.atleast_2d(on_host(*as_numbers(y, "y")).T))
    if len(columns) != 2 or any(column.ndim != 1 for column in columns):
        raise InputError(
            "y must be a tuple (time, event), a table with those two columns, or scikit-survival's "
            "structured array."
        )
    return list(map(str, names)), columns
