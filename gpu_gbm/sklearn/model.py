"""What all the estimators share: fitting, predicting, and the fitted attributes."""

from collections.abc import Callable, Iterable
from typing import Any, Self

import numpy as np
from sklearn.exceptions import NotFittedError

from gpu_gbm import dialect
from gpu_gbm.backend.records import Array, HostArray
from gpu_gbm.booster import Booster
from gpu_gbm.callback import Callback, History, record_evaluation
from gpu_gbm.data.batches import Batches
from gpu_gbm.data.dataset import Dataset
from gpu_gbm.data.inputs.align import has_named_rows
from gpu_gbm.data.targets import NamedTargets, target_names
from gpu_gbm.engine import train
from gpu_gbm.engine.fits import loaded
from gpu_gbm.errors import InputError
from gpu_gbm.model.calibration import require_rows
from gpu_gbm.params import Params, canonical
from gpu_gbm.sklearn import inputs
from gpu_gbm.sklearn.classes import weighted_by_class
from gpu_gbm.sklearn.fit_args import Sample, hold_out, validation_samples
from gpu_gbm.sklearn.functions import Adapter
from gpu_gbm.sklearn.parameters import Parameterized

type Metric = str | Callable[..., Any]
type Metrics = Metric | Iterable[Metric] | None
type Names = Iterable[str] | str | None
type Columns = Iterable[int | str] | str | None
type Callbacks = Iterable[Callback] | None

STOPPING_ROUNDS = 10  # for a validation_fraction that comes with no rule for stopping
_FOR_PREDICT = {  # parameters of the constructor that, as in LightGBM, each prediction is given
    "pred_early_stop",
    "pred_early_stop_freq",
    "pred_early_stop_margin",
    "predict_disable_shape_check",
}


class GBMModel(Parameterized):
    """Gradient-boosted trees for any objective; by default, least squares.

    It is also called `LGBMModel`.

    Attributes
    ----------
    evals_result_ : dict
        Each validation set's metrics, by iteration.
    objective_ : str or callable
        The objective that was used.
    n_features_in_ : int
        The number of features.
    """

    _stratified = False  # whether rows are held out class by class
    _train = staticmethod(train)
    _booster: Booster

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        init_score: Any = None,
        group: Any = None,
        eval_set: Any = None,
        eval_names: Names = None,
        eval_sample_weight: Any = None,
        eval_class_weight: Any = None,
        eval_init_score: Any = None,
        eval_group: Any = None,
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
        y : array of shape (rows,)
            The value to predict for each row.
        sample_weight : array of shape (rows,)
            Each row's weight.
        init_score : array of shape (rows,) or (rows, classes)
            Raw scores to boost from. Predictions do not include them.
        group : array of shape (queries,)
            For ranking, the number of rows in each query, in the order of the rows.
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
        eval_group : list of array
            The query sizes of each validation set.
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
        earlier = loaded(init_model)
        self._continue_from(earlier, getattr(init_model, "classes_", None))
        if self.__sklearn_is_fitted__():
            del self._booster  # or a fit that fails would leave it with other classes
        sample = Sample(X, y, sample_weight, init_score, group, self.class_weight)
        others = validation_samples(
            *(eval_set, eval_X, eval_y),
            sample_weight=eval_sample_weight,
            class_weight=eval_class_weight,
            init_score=eval_init_score,
            group=eval_group,
        )
        params = self._training_parameters()
        calls = list(callbacks or ())
        whole = self._dataset(sample, None, feature_name, categorical_feature)
        rest, calibration = self._without_calibration_rows(whole, params)
        train_set, valid_sets = self._arrange(rest, sample, others, params.get("seed", 0))
        if self._held_out_share is not None and not any(map(_stops_early, calls)):
            params.setdefault("early_stopping_round", STOPPING_ROUNDS)
        self._complete(params)
        objective = params["objective"]
        functions = self._add_metrics(params, eval_metric)
        if callable(objective):
            params["objective"] = Adapter(objective)

        history: History = {}
        self._booster = self._train(
            params,
            train_set,
            valid_sets=valid_sets,
            valid_names=eval_names,
            feval=functions,
            init_model=earlier,
            callbacks=[*calls, record_evaluation(history)],
        )
        self._booster.params = self._arguments_as_given() | self._booster.params
        self._finish(self._booster)
        if calibration:
            self._booster.calibrate(calibration)
        self.objective_ = objective
        self.evals_result_ = history
        self.n_features_in_ = whole.num_feature()
        self._named = whole._has_names()
        self._fitted_placement = self._placement()
        return self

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
        """Predict for some rows.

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
            `init_score`, or parameters for this call only, as for `Booster.predict`.

        Returns
        -------
        array
            What `Booster.predict` gives.
        """
        booster = self.booster_
        offsets = kwargs.pop("init_score", None)
        kwargs = {
            name: getattr(self, name) for name in _FOR_PREDICT & self._keywords.keys()
        } | kwargs
        any_width = kwargs.get("predict_disable_shape_check") and (
            inputs.has_columns(X) or not dialect.current.checks_array_width
        )
        as_given = has_named_rows(X) or isinstance(X, Batches)
        X = X if as_given else inputs.features(X)
        by_name = as_given or (self._named and inputs.has_columns(X))
        if not (by_name or any_width) and len(X.shape) == 2 and X.shape[1] != self.n_features_in_:
            raise InputError(
                f"X has {X.shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )
        # Only a change is passed on, so that a model from a GPU still predicts where there is none.
        if (placement := self._placement()) != self._fitted_placement:
            kwargs = dict(placement.items() - self._fitted_placement.items()) | canonical(kwargs)
        options = start_iteration, num_iteration, raw_score, pred_leaf, pred_contrib
        kwargs |= {"validate_features": validate_features, "init_score": offsets}
        return booster.predict(X, *options, **kwargs)

    @property
    def booster_(self) -> Booster:
        """The fitted `Booster`."""
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return self._booster

    @property
    def fitted_(self) -> bool:
        """True. Like the other attributes that end in an underscore, it exists only after a fit."""
        return self.booster_ is not None

    @property
    def best_iteration_(self) -> int:
        """The iteration that early stopping chose, or 0 without early stopping."""
        return self.booster_.best_iteration

    @property
    def best_score_(self) -> dict[str, dict[str, float]]:
        """Each validation set's metrics at the best iteration, or else at the last."""
        return self.booster_.best_score

    @property
    def n_iter_(self) -> int:
        """The number of iterations that the model has."""
        return self.booster_.current_iteration()

    @property
    def feature_name_(self) -> list[str]:
        """The features' names, as a list."""
        return self.booster_.feature_name()

    @property
    def feature_names_in_(self) -> HostArray:
        """The features' names as an array. It exists only if the training data had names."""
        names = self.feature_name_
        if not self._named:
            raise AttributeError("There is no feature_names_in_, because X had no column names.")
        return np.array(names, object)

    @property
    def feature_importances_(self) -> HostArray:
        """By `importance_type`: each feature's number of splits, or their total gain."""
        return self.booster_.feature_importance(self.importance_type)

    @property
    def n_features_(self) -> int:
        """The number of features."""
        return self.booster_.num_feature()

    n_estimators_ = n_iter_

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_booster")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.target_tags.required = True
        return tags

    # What the estimators differ in

    def _continue_from(self, earlier: Booster | None, classes: HostArray | None) -> None:
        """Note the model that the fit adds to, and its `classes` if it came in a classifier."""

    def _finish(self, booster: Booster) -> None:
        """Put into the trained model what only the estimator knows."""

    def _labels(self, y: Array, training: bool) -> Array:
        """The labels as the objective reads them."""
        return y

    def _complete(self, params: dict[str, Any]) -> None:
        """Add the parameters that follow from the task. The training labels have been read."""
        params.setdefault("objective", "regression")

    def _metric_name(self, name: str) -> str:
        return name

    def _default_metric(self) -> str:
        """The metric of a custom objective."""
        return "l2"

    # The steps of a fit

    def _dataset(
        self,
        sample: Sample,
        reference: Dataset | None,
        feature_name: Names = "auto",
        categorical_feature: Columns = "auto",
    ) -> Dataset:
        X = inputs.features(sample.X)
        y = inputs.targets(sample.y)
        label = self._labels(y, training=reference is None)
        weight = weighted_by_class(sample.sample_weight, y, sample.class_weight)
        rows = (
            NamedTargets(label, target_names(sample.y)),
            reference,
            weight,
            sample.group,
            sample.init_score,
        )
        return Dataset(X, *rows, feature_name, categorical_feature)

    def _without_calibration_rows(
        self, whole: Dataset, params: dict[str, Any]
    ) -> tuple[Dataset, Dataset | None]:
        """The rows that are left for training and early stopping, and those to calibrate on."""
        if (fraction := self.calibration_fraction) is None:
            return whole, None
        rest, held = hold_out(whole, fraction, params.get("seed", 0), False, "calibration_fraction")
        parsed = Params.parse(params)
        require_rows(parsed.quantiles if parsed.objective == "quantile" else (), held.num_data())
        return rest, held

    def _arrange(
        self, whole: Dataset, sample: Sample, others: list[Sample], seed: int
    ) -> tuple[Dataset, list[Dataset]]:
        """The set to train on, and those to evaluate. `whole` is the Dataset of `sample`."""
        repeats = [other.X is sample.X and other.y is sample.y for other in others]
        if self._held_out_share is not None and all(repeats):
            kept, held = hold_out(whole, self._held_out_share, seed, self._stratified)
            return kept, [*[kept] * len(others), held]
        pairs = zip(others, repeats, strict=True)
        return whole, [whole if same else self._dataset(other, whole) for other, same in pairs]

    def _add_metrics(self, params: dict[str, Any], eval_metric: Metrics) -> list[Adapter]:
        """Put the names among `eval_metric` into `params`, and return the functions."""
        if isinstance(eval_metric, str) or callable(eval_metric):
            eval_metric = [eval_metric]
        metrics = list(eval_metric or ())
        objective = params["objective"]
        own = params.get("metric") or [self._default_metric() if callable(objective) else objective]
        params["metric"] = [*(self._metric_name(m) for m in metrics if not callable(m)), *own]
        return [Adapter(metric) for metric in metrics if callable(metric)]


def _stops_early(callback: Callback) -> bool:
    return hasattr(callback, "stopping_rounds")
