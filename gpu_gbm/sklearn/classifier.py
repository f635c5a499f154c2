"""The estimator for classes."""

from collections.abc import Callable
from typing import Any, Self, override

import numpy as np
from sklearn.base import ClassifierMixin

from gpu_gbm import log
from gpu_gbm.backend.records import Array, HostArray
from gpu_gbm.booster import Booster
from gpu_gbm.errors import InputError
from gpu_gbm.model.column_encoding import as_label
from gpu_gbm.params import canonical
from gpu_gbm.params.choices import MULTICLASS_OBJECTIVES
from gpu_gbm.params.outputs import check_targets
from gpu_gbm.sklearn.classes import (
    EarlierClasses,
    class_labels,
    class_numbers,
    continued_classes,
    find_classes,
    refuse_signs,
)
from gpu_gbm.sklearn.inputs import beside, host_score
from gpu_gbm.sklearn.model import Callbacks, Columns, GBMModel, Metrics, Names
from gpu_gbm.sklearn.scoring import accuracy


class GBMClassifier(ClassifierMixin, GBMModel):  # type: ignore[misc]
    """Gradient-boosted trees for classification.

    It is also called `LGBMClassifier`.

    Attributes
    ----------
    classes_ : array
        The labels, in the order of the columns of `predict_proba`. After a multi-label fit they
        are the numbers of the columns of `y`.
    n_classes_ : int
        The number of classes.
    evals_result_ : dict
        Each validation set's metrics, by iteration.
    objective_ : str or callable
        The objective that was used.
    n_features_in_ : int
        The number of features.
    """

    _stratified = True
    _is_multi_label = False
    _earlier_classes: EarlierClasses | None = None  # during a fit that continues a model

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
        eval_class_weight: Any = None,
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
        """Train the classifier, and return it.

        Parameters
        ----------
        X : array, sparse matrix or data frame
            The features, of shape (rows, features).
        y : array of shape (rows,) or (rows, labels)
            Each row's class, of any one type that sorts. For multi-label classification it has a
            column of 0 and 1 for each label, with NaN where that is not known.
        sample_weight : array of shape (rows,)
            Each row's weight.
        init_score : array of shape (rows,) or (rows, classes)
            Raw scores to boost from. Predictions do not include them.
        eval_set : list of (X, y)
            Validation sets.
        eval_names : list of str
            A name for each validation set.
        eval_sample_weight : list of array
            The weights of each validation set.
        eval_class_weight : list of dict or str
            The `class_weight` of each validation set.
        eval_init_score : list of array
            The initial scores of each validation set.
        eval_metric : str, callable or list of those
            Metrics to compute ahead of the parameter `metric`. A function takes `(y_true, y_pred)`
            and returns `(name, value, is_higher_better)`.
        feature_name : list of str or "auto"
            The features' names. "auto" takes those of a data frame or a file.
        categorical_feature : list of int or str, or "auto"
            The columns to split as categories, by number or by name. A frame's unordered
            categoricals and columns of words need not be listed.
        callbacks : list of callable
            Functions to call in each iteration, such as those from `early_stopping` and
            `log_evaluation`.
        init_model : path, Booster or fitted estimator
            A model to add trees to, from gpu_gbm or from LightGBM.
        eval_X : array or tuple of array
            The features of one or several validation sets, in place of `eval_set`.
        eval_y : array or tuple of array
            The labels for `eval_X`.
        """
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
        """Predict each row's likeliest class.

        Parameters
        ----------
        X : array, sparse matrix, data frame, dict or Batches
            The rows. A dict is one row. Input on a GPU gives a CuPy array there.
        raw_score : bool
            Return the scores before the objective's link function, such as log odds.
        start_iteration : int
            The first iteration to use, counted from 0.
        num_iteration : int, optional
            How many iterations to use; 0 or less means all. The default is to stop at the best
            iteration if `start_iteration` is 0, and otherwise to use all.
        pred_leaf : bool
            Return the number of the leaf that each row reaches in each tree.
        pred_contrib : bool
            Return SHAP values: for each class, those of the features and then the expected value.
        validate_features : bool
            Insist on the model's column names, as is done anyway except under the accelerator.
        **kwargs
            `device_type`, `gpu_device_id` or `num_threads`, for this call only.

        Returns
        -------
        array of shape (rows,) or (rows, labels)
            Labels from `classes_`, or after a multi-label fit 0 or 1 for each label. A custom
            objective has no link function, so it gives raw scores.
        """
        options = raw_score, start_iteration, num_iteration, pred_leaf, pred_contrib
        result = self.predict_proba(X, *options, validate_features, **kwargs)
        if raw_score or pred_leaf or pred_contrib or callable(self.objective_):
            return result
        with beside(result):
            if self._is_multi_label:
                return (result > 0.5).astype(np.int64)
            likeliest = result[:, : self.n_classes_].argmax(axis=1)
        return class_labels(likeliest, self.classes_)

    def predict_proba(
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
        """Predict the probability of each class.

        Parameters
        ----------
        X : array, sparse matrix, data frame, dict or Batches
            The rows. A dict is one row. Input on a GPU gives a CuPy array there.
        raw_score : bool
            Return the scores before the objective's link function, such as log odds.
        start_iteration : int
            The first iteration to use, counted from 0.
        num_iteration : int, optional
            How many iterations to use; 0 or less means all. The default is to stop at the best
            iteration if `start_iteration` is 0, and otherwise to use all.
        pred_leaf : bool
            Return the number of the leaf that each row reaches in each tree.
        pred_contrib : bool
            Return SHAP values: for each class, those of the features and then the expected value.
        validate_features : bool
            Insist on the model's column names, as is done anyway except under the accelerator.
        **kwargs
            `device_type`, `gpu_device_id` or `num_threads`, for this call only.

        Returns
        -------
        array of shape (rows, classes)
            The probabilities, in the order of `classes_`.
        """
        options = raw_score, start_iteration, num_iteration, pred_leaf, pred_contrib
        result = super().predict(X, *options, validate_features, **kwargs)
        if raw_score or pred_leaf or pred_contrib:
            return result
        if callable(self.objective_):
            log.user_warning("A custom objective gives raw scores, not classes or probabilities.")
        elif result.ndim == 1:
            with beside(result) as xp:
                return xp.stack([1 - result, result], axis=1)
        return result

    def decision_function(
        self,
        X: Any,
        *,
        start_iteration: int = 0,
        num_iteration: int | None = None,
        validate_features: bool = False,
        **kwargs: Any,
    ) -> Array:
        """Predict raw scores.

        Parameters
        ----------
        X : array, sparse matrix, data frame, dict or Batches
            The rows. A dict is one row. Input on a GPU gives a CuPy array there.
        start_iteration : int
            The first iteration to use, counted from 0.
        num_iteration : int, optional
            How many iterations to use; 0 or less means all. The default is to stop at the best
            iteration if `start_iteration` is 0, and otherwise to use all.
        validate_features : bool
            Insist on the model's column names, as is done anyway except under the accelerator.
        **kwargs
            `device_type`, `gpu_device_id` or `num_threads`, for this call only.

        Returns
        -------
        array of shape (rows, classes) or (rows,)
            For a binary objective, only the scores of the second class.
        """
        return super().predict(
            X, True, start_iteration, num_iteration, validate_features=validate_features, **kwargs
        )

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy on some rows, which may be on a GPU.

        Parameters
        ----------
        X : array, sparse matrix or data frame
            The features, of shape (rows, features).
        y : array of shape (rows,) or (rows, labels)
            The true classes. Among several labels, a row is right if all that it has are.
        sample_weight : array of shape (rows,)
            Each row's weight.
        """
        return host_score(self._scorer(), y, self.predict(X), sample_weight)

    @override
    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = tags.classifier_tags.multi_label = True
        return tags

    def _scorer(self) -> Callable[..., float]:
        return accuracy

    @override
    def _continue_from(self, earlier: Booster | None, classes: HostArray | None) -> None:
        self._earlier_classes = None
        if earlier is not None:
            count = max(2, earlier.num_model_per_iteration())
            self._earlier_classes = EarlierClasses(count, earlier.class_labels, classes)

    @override
    def _finish(self, booster: Booster) -> None:
        """With the labels in it, the model's file can be continued on only some of the classes."""
        labels = tuple(map(as_label, self.classes_))
        fits = len(labels) == max(2, booster.num_model_per_iteration())
        if fits and labels != tuple(range(len(labels))):
            booster.class_labels = labels
        self._earlier_classes = None  # or pickles would name its class

    @override
    def _labels(self, y: Array, training: bool) -> Array:
        if training:
            self._is_multi_label = y.ndim == 2
            self._stratified = y.ndim == 1
        elif self._is_multi_label != (y.ndim == 2):
            raise InputError("Either each y has several labels per row, or none has.")
        if self._is_multi_label:
            if training:
                self.n_classes_ = y.shape[1]
                self.classes_ = np.arange(self.n_classes_)
            refuse_signs(y)
            return y
        if training:
            self.classes_ = continued_classes(find_classes(y), self._earlier_classes)
            self.n_classes_ = len(self.classes_)
        return class_numbers(y, self.classes_)

    @override
    def _complete(self, params: dict[str, Any]) -> None:
        many = self.n_classes_ > 2 and not self._is_multi_label
        objective = params.setdefault("objective", "multiclass" if many else "binary")
        name = canonical({"objective": objective})["objective"]
        multiclass = name in MULTICLASS_OBJECTIVES
        if self._is_multi_label:
            check_targets(name, ())
        if many and not (multiclass or callable(objective)):
            raise InputError(f"Objective {objective} cannot tell {self.n_classes_} classes apart.")
        if many or multiclass:
            params["num_class"] = max(2, self.n_classes_)
        self._family = "multi" if params.get("num_class", 1) > 1 else "binary"

    @override
    def _metric_name(self, name: str) -> str:
        """Log loss and error take the form that suits the classes."""
        kind = str(name).removeprefix("binary_").removeprefix("multi_")
        return f"{self._family}_{kind}" if kind in ("logloss", "error") else name

    @override
    def _default_metric(self) -> str:
        return self._metric_name("logloss")
