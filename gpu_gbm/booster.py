"""LightGBM's Booster: a model, and while it trains, the fit that grows it."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

from gpu_gbm.backend.records import Array, HostArray
from gpu_gbm.data.dataset import Dataset
from gpu_gbm.data.inputs import as_matrix
from gpu_gbm.errors import InputError
from gpu_gbm.model import reader, writer
from gpu_gbm.model.model import Model
from gpu_gbm.params import Params, from_model_file
from gpu_gbm.predicting import Output, Scorer, without_gpu_demand
from gpu_gbm.training import EvalResult, Training, parameters_for


def refuse_unbuilt(**arguments: object) -> None:
    for name, value in arguments.items():
        if value is not None and value is not False:
            raise InputError(f"The argument {name} is not supported yet.")


class Booster:
    """Give it one of `train_set`, `model_file` and `model_str`.

    Attributes:
        best_iteration: set by early stopping. If above 0, prediction and saving stop there.
        best_score: each validation set's metrics at that iteration, or else at the last.
        device: where it was trained, "cpu" or "cuda:N"; None for a loaded model.
        device_reason: why there.
    """

    def __init__(
        self,
        params: Mapping[str, Any] | None = None,
        train_set: Dataset | None = None,
        model_file: str | os.PathLike[str] | None = None,
        model_str: str | None = None,
    ) -> None:
        if sum(source is not None for source in (train_set, model_file, model_str)) != 1:
            raise InputError("A Booster needs exactly one of train_set, model_file and model_str.")
        self.best_iteration = -1
        self.best_score: dict[str, dict[str, float]] = {}
        self.device: str | None = None
        self.device_reason: str | None = None
        self.train_data_name = "training"
        self._training: Training | None = None
        self._scorer: Scorer | None = None  # None while the fit is ahead of it

        if train_set is not None:
            self._params = parameters_for(train_set, params)
            self.params = {**train_set.params, **(params or {})}
            self._training = Training(self._params, train_set)
            choice = self._training.choice
            self.device, self.device_reason = choice.backend.name, choice.reason
        else:
            self._params = Params.parse(params)
            self._load(reader.load(model_file) if model_file else reader.from_text(model_str or ""))

    # Training

    def add_valid(self, data: Dataset, name: str) -> Self:
        self._fit.add_validation(data, name)
        return self

    def set_train_data_name(self, name: str) -> Self:
        self.train_data_name = name
        return self

    def update(self, train_set: Dataset | None = None, fobj: object = None) -> bool:
        """Boost for one iteration. True if no tree could split."""
        fit = self._fit
        refuse_unbuilt(train_set=None if train_set is fit.train_set else train_set, fobj=fobj)
        self._scorer = None
        return not fit.step()

    def eval_train(self, feval: object = None) -> list[EvalResult]:
        refuse_unbuilt(feval=feval)
        return self._fit.evaluate(0, self.train_data_name)

    def eval_valid(self, feval: object = None) -> list[EvalResult]:
        refuse_unbuilt(feval=feval)
        names = enumerate(self._fit.validation_names, 1)
        return [result for index, name in names for result in self._fit.evaluate(index, name)]

    def free_dataset(self) -> Self:
        """End the fit and free its memory. The model stays."""
        self._scorer, self._training = self._current, None
        return self

    def cut_to_best(self) -> Self:
        """End the fit, and drop the trees after `best_iteration`."""
        self._scorer, self._training = Scorer(self._cut(0, None)), None
        return self

    # Prediction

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
        **kwargs: Any,
    ) -> Array:
        """Predictions as [row] or [row, class], or with `pred_leaf` leaves as [row, tree].

        Input on a GPU gives a CuPy array there. `kwargs` may set `device_type`, `gpu_device_id` and
        `num_threads` for this call. Names are always checked, whatever `validate_features` says.
        """
        if pred_contrib:
            refuse_unbuilt(pred_contrib=True)
        scorer = self._current
        iterations = self._iterations_to_use(start_iteration, num_iteration)
        trees = scorer.model.tree_range(start_iteration, iterations)
        output: Output = "leaves" if pred_leaf else "raw" if raw_score else "response"
        return scorer.predict(as_matrix(data), trees, output, self._params, kwargs)

    @property
    def predict_device(self) -> str | None:
        """Where the latest prediction ran, and why."""
        choice = self._scorer.last_choice if self._scorer else None
        return str(choice) if choice else None

    # Saving and loading

    def model_to_string(
        self,
        num_iteration: int | None = None,
        start_iteration: int = 0,
        importance_type: str = "split",
    ) -> str:
        """The model file. By default it ends at `best_iteration`; `num_iteration=-1` keeps all."""
        return writer.to_text(self._cut(start_iteration, num_iteration), importance_type)

    def save_model(
        self,
        filename: str | os.PathLike[str],
        num_iteration: int | None = None,
        start_iteration: int = 0,
        importance_type: str = "split",
    ) -> Self:
        writer.save(self.model_to_string(num_iteration, start_iteration, importance_type), filename)
        return self

    def model_from_string(self, model_str: str) -> Self:
        """Replace the model, which ends any fit."""
        self._load(reader.from_text(model_str))
        return self

    def __getstate__(self) -> dict[str, Any]:
        """Pickles and copies hold the model as its file, and nothing of the fit or of a device."""
        state = {name: value for name, value in vars(self).items() if name != "_scorer"}
        portable = without_gpu_demand(self._params)
        return state | {"_training": None, "_params": portable, "model": self.model_to_string(-1)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._scorer = Scorer(reader.from_text(vars(self).pop("model")))

    # Facts about the model

    def current_iteration(self) -> int:
        return self._training.iterations if self._training else self._current.model.iterations

    def num_model_per_iteration(self) -> int:
        return self._params.num_class if self._training else self._current.model.classes

    def num_trees(self) -> int:
        return self.current_iteration() * self.num_model_per_iteration()

    def num_feature(self) -> int:
        return len(self.feature_name())

    def feature_name(self) -> list[str]:
        return list((self._training or self._current.model).schema.names)

    def feature_importance(
        self, importance_type: str = "split", iteration: int | None = None
    ) -> HostArray:
        """For each feature, how many splits use it ("split") or their total gain ("gain")."""
        return self._cut(0, iteration).importance(importance_type)

    @property
    def _fit(self) -> Training:
        if self._training is None:
            raise InputError(
                "This Booster has no training data. Pass keep_training_booster=True to train."
            )
        return self._training

    @property
    def _current(self) -> Scorer:
        """The model so far. Trees leave the device only when something needs them."""
        if self._scorer is None:
            self._scorer = Scorer(self._fit.model())
        return self._scorer

    def _load(self, model: Model) -> None:
        self._scorer, self._training = Scorer(model), None
        self.params = from_model_file(model.parameters)
        self.best_iteration = model.best_iteration or -1

    def _iterations_to_use(self, start_iteration: int, num_iteration: int | None) -> int:
        if num_iteration is not None:
            return num_iteration
        return self.best_iteration if start_iteration <= 0 else -1

    def _cut(self, start_iteration: int, num_iteration: int | None) -> Model:
        model = replace(self._current.model, best_iteration=max(0, int(self.best_iteration)))
        return model.cut(start_iteration, self._iterations_to_use(start_iteration, num_iteration))
