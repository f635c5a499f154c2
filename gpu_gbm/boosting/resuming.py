"""What a fit needs from the model that it continues."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from gpu_gbm.backend import Backend
from gpu_gbm.backend.records import Array
from gpu_gbm.data.dataset import Dataset
from gpu_gbm.errors import InputError
from gpu_gbm.model.model import Model
from gpu_gbm.params import Params
from gpu_gbm.predict.predictor import ModelPredictor


def check_continues(model: Model, params: Params, train_set: Dataset) -> None:
    """Raise unless the new trees can join the old ones in one forest."""
    check_outputs(model, params, train_set, "The model to continue")
    if model.average_output != (params.boosting == "rf"):
        raise InputError(
            "A random forest averages its trees and other models add them, so boosting='rf' "
            "must be set for both the earlier model and this fit, or for neither."
        )
    width = train_set.num_feature()
    if model.schema.locate(_names(train_set), width).tolist() != list(range(width)):
        raise InputError(
            "The training data must have just the columns of the model to continue, in its order."
        )


def check_outputs(model: Model, params: Params, dataset: Dataset, what: str) -> None:
    """Raise unless `params` and `dataset` have the model's classes, quantiles or targets."""
    old = _outputs(model.classes, model.targets, model.quantiles)
    new = _outputs(params.num_class, params.num_target, params.quantiles)
    is_custom = model.objective is None or params.objective == "custom"  # only the count is known
    if model.classes != params.trees_per_iteration or (old != new and not is_custom):
        new = new.removeprefix("num_class=") if old.startswith("num_class=") else new
        raise InputError(f"{what} has {old}, not {new}.")
    check_targets(dataset, params.num_target, model.target_names)


def _outputs(classes: int, targets: int, quantiles: Sequence[float]) -> str:
    if quantiles:
        return f"alpha={list(quantiles)}"
    return f"{targets} targets" if targets > 1 else f"num_class={classes}"


def with_targets(settings: Mapping[str, Any], train_set: Dataset) -> dict[str, Any]:
    """`settings`, and the number of the label's columns if it has several."""
    targets = train_set._loaded().fields.targets
    return {"num_target": targets, **settings} if targets > 1 else dict(settings)


def check_targets(dataset: Dataset, count: int, names: Sequence[str]) -> None:
    """Raise unless the label has so many columns, and if both have names, the same ones."""
    fields = dataset._loaded().fields
    if fields.label and fields.targets != count:
        raise InputError(
            f"The label has {fields.targets} values per row, but the model's num_target is {count}."
        )
    if names and fields.target_names and tuple(names) != fields.target_names:
        raise InputError(
            f"The label has the targets {list(fields.target_names)}, but the model has "
            f"{list(names)}, in that order."
        )


def scores_under(model: Model, dataset: Dataset, backend: Backend, params: Params) -> Array:
    """The sums of the model's trees, as [class, row] on the active `backend`."""
    predictor = ModelPredictor(replace(model, average_output=False))
    raw = dataset._raw_matrix("Continuing from a model")
    sums = backend.to_device(predictor.predict_whole(raw, "raw", params))
    return backend.xp.ascontiguousarray(sums.reshape(-1, model.classes).T)


def _names(dataset: Dataset) -> list[str] | None:
    return dataset.get_feature_name() if dataset._has_names() else None
