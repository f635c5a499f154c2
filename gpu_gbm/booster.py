"""LightGBM's Booster: a model, and while it trains, the fit that grows it."""

import math
import os
from collections.abc import Iterable, Mapping
from copy import deepcopy
from dataclasses import replace
from typing import Any, Self, override

from gpu_gbm import log
from gpu_gbm.backend.pending import Pending
from gpu_gbm.backend.records import Array
from gpu_gbm.backend.tree.grower import Grower
from gpu_gbm.booster_state import BoosterState, Phase
from gpu_gbm.booster_survival import SurvivalMethods
from gpu_gbm.boosting.calibrating import calibration_on
from gpu_gbm.boosting.custom import Function, Metrics, metric_functions
from gpu_gbm.boosting.multi_gpu import start_session
from gpu_gbm.boosting.refitting import refitted
from gpu_gbm.boosting.session import settings_for
from gpu_gbm.data.dataset import Dataset
from gpu_gbm.data.files.load import is_path, rows_to_predict
from gpu_gbm.data.inputs.matrix import as_raw_matrix, is_frame
from gpu_gbm.dialect import Substitutable
from gpu_gbm.errors import InputError, InputTypeError
from gpu_gbm.metrics.result import EvalResult
from gpu_gbm.model import reader
from gpu_gbm.model.column_encoding import Label, as_label
from gpu_gbm.model.model import Model
from gpu_gbm.params import (
    DECLARATIONS,
    Params,
    canonical,
    checked,
    from_format_1,
    from_model_file,
    update_params,
    warn_of_ignored,
    winning_key,
)
from gpu_gbm.predict.predictor import Output, by_batch, without_gpu_demand
from gpu_gbm.predict.shap import dense_features, explanation

PICKLE_FORMAT = 2  # format 1 had no number


class Booster(SurvivalMethods, Substitutable):
    """A model and, while it trains, the fit that grows it.

    Give exactly one of `train_set`, `model_file` and `model_str`. Threads may share a Booster:
    calls that train or edit take turns, and the others see whole iterations. Methods that change a
    Booster return it, unless they say otherwise.

    Parameters
    ----------
    params : dict, optional
        Parameters to train with. For a loaded model, they say where it predicts.
    train_set : Dataset, optional
        Rows to start a fit on. Each call of `update` then adds an iteration.
    model_file : str or path, optional
        A model file from gpu_gbm or from LightGBM.
    model_str : str, optional
        The text of such a file.

    Attributes
    ----------
    best_iteration : int
        Set by early stopping. If it is above 0, prediction and saving stop there.
    best_score : dict
        Each validation set's metrics at that iteration, or else at the last.
    params : dict
        The parameters that were given, or those in the model file.
    device : str or None
        Where the model was trained, "cpu" or "cuda:N". It is None for a loaded model.
    device_reason : str or None
        Why it was trained there.
    """

    def __init__(
        self,
        params: Mapping[str, Any] | None = None,
        train_set: Dataset | None = None,
        model_file: str | os.PathLike[str] | None = None,
        model_str: str | None = None,
    ) -> None:
        if sum(source is not None for source in (train_set, model_file, model_str)) != 1:
            raise InputTypeError(
                "A Booster needs exactly one of train_set, model_file and model_str."
            )
        self._clear()
        if train_set is not None:
            self._start(params, train_set, None, quiet=False)
        else:
            self._params = Params.parse(checked(params))
            self._state = BoosterState(
                reader.from_text(reader.read_text(model_file) if model_file else model_str or "")
            )
            self._note_loaded()

    @classmethod
    def continuing(
        cls,
        init_model: "Booster | None",
        params: Mapping[str, Any],
        train_set: Dataset,
        quiet: bool = False,
    ) -> Self:
        """A fit that adds to the trees of `init_model`. `quiet` leaves out its opening lines.

        :meta private:
        """
        booster = cls._blank()
        booster._start(
            params, train_set, deepcopy(init_model._model) if init_model else None, quiet
        )
        return booster

    @classmethod
    def _blank(cls) -> Self:
        booster = cls.__new__(cls)
        booster._clear()
        return booster

    def _clear(self) -> None:
        self.params: dict[str, Any] = {}
        self.best_iteration = -1
        self.best_score: dict[str, dict[str, float]] = {}
        self.device: str | None = None
        self.device_reason: str | None = None
        self.train_data_name = "training"
        self._objective: Function | None = None

    # Training

    @property
    def train_set(self) -> Dataset | None:
        """The training set, or None once the fit has ended."""
        training = self._state.training
        return training.datasets[0] if training else None

    @property
    def valid_sets(self) -> list[Dataset]:
        """The validation sets of the fit in progress."""
        training = self._state.training
        return training.datasets[1:] if training else []

    @property
    def name_valid_sets(self) -> list[str]:
        """The names of `valid_sets`."""
        training = self._state.training
        return list(training.validation_names) if training else []

    def add_valid(self, data: Dataset, name: str) -> Self:
        """Add a validation set to the fit, at any iteration.

        Parameters
        ----------
        data : Dataset
            The rows.
        name : str
            What the results call them.
        """
        with self._state.lock:
            self._state.resume_fit().add_validation(data, name)
        return self

    def set_train_data_name(self, name: str) -> Self:
        """Name the training set.

        Parameters
        ----------
        name : str
            What the results call it.
        """
        self.train_data_name = name
        return self

    def update(self, train_set: Dataset | None = None, fobj: Function | None = None) -> bool:
        """Boost for one iteration.

        Parameters
        ----------
        train_set : Dataset, optional
            Rows that replace the training set from now on.
        fobj : callable, optional
            A custom objective, which takes `(raw_scores, dataset)` and returns `(gradients,
            hessians)`.

        Returns
        -------
        bool
            True if no tree could split.
        """
        with self._state.lock:
            fit = self._state.resume_fit()
            train_set = fit.datasets[0] if train_set is None else train_set
            turns_custom = fobj is not None and fit.params.objective != "custom"
            if turns_custom or train_set is not fit.datasets[0]:
                self._state.restart(fit.restarted(self._model, train_set, turns_custom))
            return not self._state.queue_iteration(fobj or self._objective).read()

    def announce_update(self, companions: list[Grower]) -> None:
        """Prepare the next iteration, so that its trees can grow together with others.

        :meta private:
        """
        self._state.change_fit(lambda fit: fit.announce(self._objective, companions))

    def queue_update(self) -> Pending[bool]:
        """Start an iteration without waiting for it. Whatever needs its trees then waits.

        :meta private:
        """
        return self._state.queue_iteration(self._objective)

    def end_queue(self, keep: bool) -> None:
        """Finish the iterations that were queued and have not been read, or else drop them.

        :meta private:
        """
        self._state.end_queue(keep)

    def rollback_one_iter(self) -> Self:
        """Take back the last iteration, if there is one. This needs no fit in progress."""
        state = self._state
        with state.lock:
            if state.phase is Phase.TRAINING and state.training and state.training.can_roll_back:
                state.change_fit(lambda fit: fit.rollback())
            elif (model := self._model).iterations:
                state.edit(model.between(0, len(model.forest) - model.classes))
        return self

    def reset_parameter(self, params: Mapping[str, Any]) -> Self:
        """Change parameters for the iterations and predictions to come.

        Parameters
        ----------
        params : dict
            The new values. One that cannot change during a fit is an error.
        """
        state = self._state
        with state.lock:
            if state.phase is Phase.FINISHED:
                self._params = replace(self._params, **canonical(params))
                state.edit(self._model)  # the old snapshot remembers the device
            else:
                before = state.snapshot  # no tree changes, so a calibration still holds
                self._params = state.change_fit(lambda fit: fit.reset(params), InputError)
                if before and (calibration := before.model.calibration):
                    state.edit(replace(self._model, calibration=calibration))
            self._note(params)
        if len(params) > 1:
            self._warn_of_ignored(params)
        return self

    def eval(self, data: Dataset, name: str, feval: Metrics = None) -> list[EvalResult]:
        """Compute the metrics of a data set.

        Parameters
        ----------
        data : Dataset
            The rows. If they are new to the fit, they become a validation set.
        name : str
            What the results call them.
        feval : callable or list of callable
            Custom metrics. Each takes `(predictions, dataset)` and returns `(name, value,
            is_higher_better)`, or a list of those.

        Returns
        -------
        list of EvalResult
            One result for each metric.
        """
        with self._state.lock:
            fit = self._state.resume_fit()
            if data not in fit.datasets:
                fit.add_validation(data, name)
            return fit.evaluate(fit.datasets.index(data), name, metric_functions(feval)).read()

    def eval_train(self, feval: Metrics = None) -> list[EvalResult]:
        """Compute the metrics of the training set.

        Parameters
        ----------
        feval : callable or list of callable
            Custom metrics. Each takes `(predictions, dataset)` and returns `(name, value,
            is_higher_better)`, or a list of those.

        Returns
        -------
        list of EvalResult
            One result for each metric.
        """
        with self._state.lock:
            fit = self._state.resume_fit()
            return fit.evaluate(0, self.train_data_name, metric_functions(feval)).read()

    def eval_valid(self, feval: Metrics = None) -> list[EvalResult]:
        """Compute the metrics of all the validation sets.

        Parameters
        ----------
        feval : callable or list of callable
            Custom metrics. Each takes `(predictions, dataset)` and returns `(name, value,
            is_higher_better)`, or a list of those.

        Returns
        -------
        list of EvalResult
            One result for each validation set and metric.
        """
        return self.queue_evaluation(feval, training=False).read()

    def queue_evaluation(self, feval: Metrics, training: bool) -> Pending[list[EvalResult]]:
        """The validation sets' metrics, after the `training` set's, without waiting for them.

        :meta private:
        """
        metrics = metric_functions(feval)
        with self._state.lock:
            fit = self._state.resume_fit()
            names = list(enumerate([self.train_data_name, *fit.validation_names]))[not training :]
            by_set = Pending.all([fit.evaluate(index, name, metrics) for index, name in names])
        return by_set.then(lambda lists: [result for results in lists for result in results])

    def set_network(
        self,
        machines: Iterable[str] | str,
        local_listen_port: int = 12400,
        listen_time_out: int = 120,
        num_machines: int = 1,
    ) -> Self:
        """Accept LightGBM's call for one machine. To train on several, use `gpu_gbm.dask`.

        Parameters
        ----------
        machines : list of str or str
            Ignored.
        local_listen_port : int
            Ignored.
        listen_time_out : int
            Ignored.
        num_machines : int
            Must be 1.
        """
        if num_machines != 1:
            raise InputError("LightGBM's socket network is not supported. Use gpu_gbm.dask.")
        return self

    def free_network(self) -> Self:
        """Do nothing. It exists for LightGBM's scripts."""
        return self

    def free_dataset(self) -> Self:
        """End the fit and free its memory. The model stays."""
        self._update_baseline(ends_fit=True)
        self._state.finish()
        return self

    @override
    def cut_to_best(self) -> Self:
        """End the fit, and drop the trees after `best_iteration`.

        :meta private:
        """
        with self._state.lock:
            self._update_baseline(ends_fit=True)
            self._state.finish(self._cut(0, None))
        return self

    # Changing the trees

    def refit(
        self,
        data: Any,
        label: Any,
        decay_rate: float = 0.9,
        reference: Dataset | None = None,
        weight: Any = None,
        group: Any = None,
        init_score: Any = None,
        feature_name: Iterable[str] | str = "auto",
        categorical_feature: Iterable[int | str] | str = "auto",
        dataset_params: Mapping[str, Any] | None = None,
        free_raw_data: bool = True,
        validate_features: bool = False,
        *,
        label_upper_bound: Any = None,
        qid: Any = None,
        **kwargs: Any,
    ) -> Self:
        """Fit the leaves again to new rows, and keep the splits.

        Parameters
        ----------
        data : array, sparse matrix, data frame, path or Batches
            The new rows.
        label : array of shape (rows,)
            The value to predict for each row.
        decay_rate : float
            The share of its value that each leaf keeps. The rest comes from the new rows.
        reference : Dataset, optional
            The `reference` of the Dataset that is made from `data`.
        weight : array of shape (rows,)
            Each row's weight. A row of weight zero acts as if it were absent.
        group : array of shape (queries,)
            For ranking, the number of rows in each query, in the order of the rows.
        init_score : array of shape (rows,) or (rows, classes)
            Raw scores to boost from. Predictions do not include them.
        feature_name : list of str or "auto"
            The features' names. "auto" takes those of a data frame or a file.
        categorical_feature : list of int or str, or "auto"
            The columns to split as categories, by number or by name. A frame's unordered
            categoricals and columns of words need not be listed.
        dataset_params : dict, optional
            The `params` of that Dataset.
        free_raw_data : bool
            Ignored, because no reference to `data` is kept.
        validate_features : bool
            Insist on the model's column names, as is done anyway except under the accelerator.
        label_upper_bound : array of shape (rows,), optional
            For survival, the latest time of each row's event. `label` is the earliest.
        qid : array of shape (rows,)
            In place of `group`: each row's query, in any order of the rows.
        **kwargs
            Parameters that override the model's own, such as `lambda_l2`.

        Returns
        -------
        Booster
            A new model. This one is unchanged.
        """
        if validate_features:
            _require_names(data, self._model)
        columns = feature_name, categorical_feature
        dataset = Dataset(
            data, label, reference, weight, group, init_score, *columns, dataset_params, qid=qid
        )
        if label_upper_bound is not None:
            dataset.set_field("label_upper_bound", label_upper_bound)
        self._warn_of_ignored(dataset_params, kwargs)
        model = refitted(
            self._model, dataset, self._params, kwargs | {"refit_decay_rate": decay_rate}
        )
        booster = self._blank()
        booster.params = dict(self.params)
        booster._params = self._params
        booster._state = BoosterState(model)
        return booster

    def set_leaf_output(self, tree_id: int, leaf_id: int, value: float) -> Self:
        """Set the value of one leaf.

        Parameters
        ----------
        tree_id : int
            The tree's number, counted from 0. A multiclass iteration has a tree for each class.
        leaf_id : int
            The leaf's number in that tree, as `pred_leaf` gives it.
        value : float
            What the leaf adds to the raw score. It must be finite.
        """
        if not math.isfinite(value):
            raise InputError(f"A leaf's value must be finite, not {value}.")
        with self._state.lock:
            model = self._model
            model.forest.require_constant_leaves("set_leaf_output")
            # In place, as a copy for each leaf would be slow. A reader sees one value or the other.
            model.forest.leaves["value"][model.forest.leaf_position(tree_id, leaf_id)] = value
            self._state.edit(replace(model, calibration=None))
        return self

    def shuffle_models(self, start_iteration: int = 0, end_iteration: int = -1) -> Self:
        """Put a range of iterations into another order, which is the same each time.

        Parameters
        ----------
        start_iteration : int
            The first iteration of the range, counted from 0.
        end_iteration : int
            The iteration after its last; 0 or less means the end of the model.
        """
        with self._state.lock:
            self._state.edit(self._model.shuffled(start_iteration, end_iteration))
        return self

    # Prediction

    def calibrate(self, data: Any, label: Any = None) -> Self:
        """Shift each of several quantiles, so that new rows fall beyond it as often as it says.

        The shifts are saved with the model, and dropped when its trees change. They apply to a
        prediction by the iterations that `predict` uses by default.

        Parameters
        ----------
        data : array, sparse matrix, data frame, path, Batches or Dataset
            Rows that served for neither training nor early stopping. A Dataset's `init_score` is
            added to the scores, and its rows of weight zero are left out.
        label : array of shape (rows,), optional
            Their labels, unless `data` has them.
        """
        if isinstance(data, Dataset) and label is not None:
            raise InputError("A Dataset has its own label. Pass calibrate only one of the two.")
        dataset = data if isinstance(data, Dataset) else Dataset(data, label)
        with self._state.lock:
            calibration = calibration_on(dataset, self._cut(0, None), self._params)
            self._state.edit(replace(self._model, calibration=calibration))
        return self

    @override
    def predict(
        self,
        data: Any,
        start_iteration: int = 0,
        num_iteration: int | None = None,
        raw_score: bool = False,
        pred_leaf: bool = False,
        pred_contrib: bool = False,
        data_has_header: bool = False,
        validate_features: bool = False,
        *,
        init_score: Any = None,
        **kwargs: Any,
    ) -> Array:
        """Predict for some rows.

        Parameters
        ----------
        data : array, sparse matrix, data frame, dict, path or Batches
            The rows. A dict is one row. Columns are matched by name if both the model and the input
            have names, and otherwise by position.
        start_iteration : int
            The first iteration to use, counted from 0.
        num_iteration : int, optional
            How many iterations to use; 0 or less means all. The default is to stop at the best
            iteration if `start_iteration` is 0, and otherwise to use all.
        raw_score : bool
            Return the scores before the objective's link function, such as log odds.
        pred_leaf : bool
            Return the number of the leaf that each row reaches in each tree.
        pred_contrib : bool
            Return SHAP values: for each class, those of the features and then the expected value.
        data_has_header : bool
            Read a text file's first row as names. Otherwise the first rows decide.
        validate_features : bool
            Insist on the model's column names, as is done anyway except under the accelerator.
        init_score : number, or array of shape (rows,) or (rows, classes), optional
            Offsets to add to the raw scores, such as the logarithm of an exposure. For SHAP values
            they join the expected value.
        **kwargs
            `device_type`, `gpu_device_id`, `num_threads`, `pred_early_stop` and its two settings,
            or `predict_disable_shape_check`, for this call only. For a file, also the parameters
            that say how to read it.

        Returns
        -------
        array
            float64 of shape (rows,) or (rows, classes), where several quantiles or targets count
            as classes. With `pred_leaf` it is int32 of shape (rows, trees). With `pred_contrib` its
            shape is (rows, classes * (features + 1)), and sparse input gives a sparse matrix for
            each class. Input on a GPU gives a CuPy array there.
        """
        predictor = self._state.predictor()
        if len(kwargs) > 1:
            self._warn_of_ignored(kwargs)
        if validate_features:
            _require_names(data, predictor.model)
        iterations = self._iterations_to_use(start_iteration, num_iteration)
        trees = predictor.model.tree_range(start_iteration, iterations)
        if is_path(data):
            kwargs = kwargs | {"header": True} if data_has_header else kwargs
            data, kwargs, init_score = rows_to_predict(
                data, predictor.model, kwargs, self._params.verbosity, init_score
            )
        output: Output = "leaves" if pred_leaf else "raw" if raw_score else "response"
        return predictor.run(
            data,
            trees,
            "contributions" if pred_contrib else output,
            self._params,
            kwargs,
            init_score,
        )

    def explain(
        self, data: Any, start_iteration: int = 0, num_iteration: int | None = None, **kwargs: Any
    ) -> Any:
        """Compute SHAP values of the raw score, in the form that shap's plots take.

        It needs the extra `shap`.

        Parameters
        ----------
        data : array, sparse matrix, data frame, dict, path or Batches
            The rows. A dict is one row. Columns are matched by name if both the model and the input
            have names, and otherwise by position.
        start_iteration : int
            The first iteration to use, counted from 0.
        num_iteration : int, optional
            How many iterations to use; 0 or less means all. The default is to stop at the best
            iteration if `start_iteration` is 0, and otherwise to use all.
        **kwargs
            `device_type`, `gpu_device_id` or `num_threads`, for this call only; or `init_score`, as
            for `predict`.

        Returns
        -------
        shap.Explanation
            Dense values on the host, with the data, the feature names, the base values and the
            category labels. A multiclass model's have the shape (rows, features, classes).
        """
        schema = self._model.schema
        offsets = kwargs.pop("init_score", None)
        if is_path(data):
            verbosity = self._params.verbosity
            data, kwargs, offsets = rows_to_predict(data, self._model, kwargs, verbosity, offsets)
        features = by_batch(data, schema, lambda rows: dense_features(schema, rows), kwargs)
        kwargs |= {"pred_contrib": True, "init_score": offsets}
        values = self.predict(features, start_iteration, num_iteration, **kwargs)
        return explanation(schema, features, values, self._model.output_names)

    @property
    def predict_device(self) -> str | None:
        """Where the latest prediction ran, and why."""
        snapshot = self._state.snapshot
        choice = snapshot.last_choice if snapshot else None
        return str(choice) if choice else None

    # Loading and copying

    def model_from_string(self, model_str: str) -> Self:
        """Replace the model, which ends any fit.

        Parameters
        ----------
        model_str : str
            The text of a model file.
        """
        model = reader.from_text(model_str)
        with self._state.lock:
            self._state.finish(model)
            self._note_loaded()
        return self

    @override
    def __getstate__(self) -> dict[str, Any]:
        """Pickles and copies hold the model as its file, and nothing of the fit or of a device."""
        with self._state.lock:
            portable = vars(without_gpu_demand(self._params))
            private = "_state", "_params", "_objective"
            return {name: value for name, value in vars(self).items() if name not in private} | {
                "_format": PICKLE_FORMAT,
                "_settings": {n: v for n, v in portable.items() if v != DECLARATIONS[n].default},
                "params": dict(self.params),
                "model": self._pickled_model(),
            }

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state) if "_format" in state else _from_format_1(state)
        if (number := state.pop("_format")) > PICKLE_FORMAT:
            raise InputError(f"This Booster has format {number}, which needs a newer gpu_gbm.")
        self._clear()
        self._params = Params(**state.pop("_settings"))
        self._state = BoosterState(reader.from_text(state.pop("model")))
        vars(self).update(state)

    # Facts about the model

    def current_iteration(self) -> int:
        """Return the number of iterations that the model has."""
        return self._state.iterations()

    def num_model_per_iteration(self) -> int:
        """Return the number of trees in an iteration: one for each class, quantile or target."""
        training = self._state.training
        return training.params.trees_per_iteration if training else self._model.classes

    def num_trees(self) -> int:
        """Return the number of trees."""
        return self.current_iteration() * self.num_model_per_iteration()

    def num_feature(self) -> int:
        """Return the number of features."""
        return len(self.feature_name())

    def feature_name(self) -> list[str]:
        """Return the features' names."""
        return list((self._state.training or self._model).schema.names)

    @property
    def target_names(self) -> tuple[str, ...]:
        """The names of several targets, in the order of the outputs; empty if they had none."""
        return self._model.target_names

    @property
    def quantiles(self) -> tuple[float, ...]:
        """The alpha of each output, if the model has several quantiles; otherwise empty."""
        return self._model.quantiles

    @property
    def is_calibrated(self) -> bool:
        """Whether `predict` by default applies the shifts that `calibrate` found."""
        model = self._cut(0, None)
        return model.calibration is not None and model.calibration.iterations == model.iterations

    @property
    def class_labels(self) -> tuple[Label, ...]:
        """What the classes are called, in the order of their numbers; empty if it is not known."""
        return self._model.class_labels

    @class_labels.setter
    def class_labels(self, labels: Iterable[Any]) -> None:
        with self._state.lock:
            model = self._model
            named = tuple(map(as_label, labels))
            kinds = {isinstance(label, str) for label in named}
            if named and (len(named) != max(2, model.classes) or len(kinds) > 1):
                raise InputError("Each class needs a label, and all must be text or all numbers.")
            self._state.edit(replace(model, class_labels=named))

    def _start(
        self, params: Mapping[str, Any] | None, data: Dataset, init_model: Model | None, quiet: bool
    ) -> None:
        settings = settings_for(data, params)
        if init_model and "num_iterations" in settings:  # so that the file is that of one long run
            settings["num_iterations"] += init_model.iterations + int(
                init_model.state.get("skipped", 0)
            )
        training = start_session(settings, data, init_model)
        self._state = BoosterState(training)
        self._params = training.params
        self.device = training.choice.backend.name
        self.device_reason = training.choice.reason
        self._note(data.params)
        self._note(params or {})
        if not quiet:
            self._warn_of_ignored(data.params, params)
            with log.verbosity(self._params.verbosity):
                log.info(f"Training on {training.choice}")

    def _warn_of_ignored(self, *given: Mapping[str, Any] | None) -> None:
        with log.verbosity(self._params.verbosity):
            warn_of_ignored(*given)

    def _note_loaded(self) -> None:
        self.params = from_model_file(self._model.parameters)
        self.best_iteration = self._model.best_iteration or -1

    def _note(self, params: Mapping[str, Any]) -> None:
        """Add checked parameters to `self.params`. A function, which may not pickle, stays out."""
        update_params(self.params, params)
        for name, value in params.items():
            if callable(value):
                self.params[name] = "none"
                if name == winning_key(params, "objective"):
                    self._objective = value

    @property
    @override
    def _model(self) -> Model:
        return self._state.predictor().model


def _require_names(data: Any, model: Model) -> None:
    if is_frame(data) and model.schema.named:
        names = as_raw_matrix(data).names or ()
        model.schema.locate(names, len(names), by_name_only=True)


def _from_format_1(state: dict[str, Any]) -> dict[str, Any]:
    """The state of a Booster that gpu_gbm 0.1.0 pickled."""
    dropped = "_training", "_objective", "_stale", "_params"
    settings = from_format_1(vars(state["_params"]))
    return {name: value for name, value in state.items() if name not in dropped} | {
        "_format": PICKLE_FORMAT,
        "_settings": {name: value for name, value in settings.items() if name in DECLARATIONS},
        "params": from_format_1(state["params"]),
    }
