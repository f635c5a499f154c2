"""The methods of Booster for survival models, and the upkeep of a Cox model's baseline hazard."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, override

from gpu_gbm import objectives
from gpu_gbm.backend.records import Array
from gpu_gbm.booster_state import BoosterState, Phase
from gpu_gbm.errors import InputError
from gpu_gbm.inspection import Inspection
from gpu_gbm.model.baseline_hazard import BaselineHazard
from gpu_gbm.objectives.survival import Aft, Cox
from gpu_gbm.predict.predictor import ModelPredictor
from gpu_gbm.predict.survival import AftCurves, CoxCurves, negated


class SurvivalMethods(Inspection):
    _state: BoosterState
    predict: Callable[..., Array]

    def predict_risk(self, data: Any, num_iteration: int | None = None, **kwargs: Any) -> Array:
        """Predict a risk that is higher for rows whose event comes sooner.

        Parameters
        ----------
        data : array, sparse matrix, data frame, dict, path or Batches
            The rows.
        num_iteration : int, optional
            How many iterations to use; 0 or less means all. The default is to stop at the best.
        **kwargs
            As for `predict`, such as `device_type`.

        Returns
        -------
        array of shape (rows,)
            The raw score of cox, which is a log hazard ratio, or that of aft negated.
        """
        is_cox = isinstance(self._survival_objective(), Cox)
        scores = self._raw_scores(data, num_iteration, kwargs)
        return scores if is_cox else negated(scores)

    def predict_median_time(
        self, data: Any, num_iteration: int | None = None, **kwargs: Any
    ) -> Array:
        """Predict the time by which the event has come with a chance of one half.

        Parameters
        ----------
        data : array, sparse matrix, data frame, dict, path or Batches
            The rows.
        num_iteration : int, optional
            How many iterations to use; 0 or less means all. The default is to stop at the best.
        **kwargs
            As for `predict`, such as `device_type`.

        Returns
        -------
        array of shape (rows,)
            Under cox it is infinite if the chance stays below a half through the last event of
            the training rows.
        """
        return self._curves(num_iteration).median(self._raw_scores(data, num_iteration, kwargs))

    def predict_survival(
        self, data: Any, times: Any, num_iteration: int | None = None, **kwargs: Any
    ) -> Array:
        """Predict survival curves: the chance that the event has not come by each of some times.

        Parameters
        ----------
        data : array, sparse matrix, data frame, dict, path or Batches
            The rows.
        times : array of shape (times,)
            The times, which are 0 or more and in any order.
        num_iteration : int, optional
            How many iterations to use; 0 or less means all. The default is to stop at the best.
        **kwargs
            As for `predict`, such as `device_type`.

        Returns
        -------
        array of shape (rows, times)
            Under cox a curve is flat after the last event of the training rows.
        """
        curves = self._curves(num_iteration)
        return curves.survival(self._raw_scores(data, num_iteration, kwargs), times)

    @override
    def model_to_string(
        self,
        num_iteration: int | None = None,
        start_iteration: int = 0,
        importance_type: str = "split",
    ) -> str:
        self._update_baseline(start_iteration, num_iteration)
        return super().model_to_string(num_iteration, start_iteration, importance_type)

    def _pickled_model(self) -> str:
        """All the trees, with the baseline hazard of those up to the best iteration."""
        self._update_baseline()
        return super().model_to_string(-1)

    def _update_baseline(
        self, start_iteration: int = 0, num_iteration: int | None = None, ends_fit: bool = False
    ) -> None:
        """Estimate it for those iterations, if a Cox model still has its training rows."""
        state = self._state
        if not state.training or state.training.params.objective != Cox.name:
            return
        with state.lock:
            if state.training and not self._baseline(start_iteration, num_iteration):
                model = self._cut(start_iteration, num_iteration)
                is_whole = 0 < model.iterations == self._model.iterations
                is_current = is_whole and state.phase is Phase.TRAINING
                hazard = state.training.baseline_hazard(model, is_current, ends_fit)
                state.snapshot = ModelPredictor(replace(self._model, baseline_hazard=hazard))

    def _baseline(self, start_iteration: int, num_iteration: int | None) -> BaselineHazard | None:
        model = self._cut(start_iteration, num_iteration)
        hazard = model.baseline_hazard
        return hazard if hazard and hazard.holds_for(model.forest) else None

    def _survival_objective(self) -> Aft | Cox:
        objective = objectives.from_header(self._model.objective or "custom")
        if not isinstance(objective, Aft | Cox):
            raise InputError(f"Survival needs objective aft or cox, not {objective.name}.")
        return objective

    def _curves(self, num_iteration: int | None) -> AftCurves | CoxCurves:
        if isinstance(objective := self._survival_objective(), Aft):
            return AftCurves(objective)
        self._update_baseline(0, num_iteration)
        if baseline := self._baseline(0, num_iteration):
            return CoxCurves(baseline)
        raise InputError(
            "This Cox model has no baseline hazard for these trees, as when they were cut or "
            "changed after training. refit with decay_rate=1 estimates one, and keeps the trees."
        )

    def _raw_scores(self, data: Any, num_iteration: int | None, kwargs: dict[str, Any]) -> Array:
        outputs = {"raw_score": True, "pred_leaf": False, "pred_contrib": False}
        return self.predict(data, 0, num_iteration, **outputs, **kwargs)
