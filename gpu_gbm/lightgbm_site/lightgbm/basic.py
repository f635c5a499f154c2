"""Booster and Dataset, whose pickles have the attributes of LightGBM's."""

from collections import OrderedDict, defaultdict
from typing import Any, override

import gpu_gbm
from gpu_gbm import EvalResult, LightGBMError, Sequence, register_logger
from gpu_gbm.basic import ZERO_THRESHOLD, LGBMDeprecationWarning
from gpu_gbm.booster import PICKLE_FORMAT
from gpu_gbm.data.fields import NAMES
from gpu_gbm.dialect import substitute
from gpu_gbm.model.schema import plain_name
from gpu_gbm.params import DECLARATIONS, from_model_file
from gpu_gbm.params.declaration import Role
from gpu_gbm.params.values import as_text

__all__ = [
    "ZERO_THRESHOLD",
    "Booster",
    "Dataset",
    "EvalResult",
    "LGBMDeprecationWarning",
    "LightGBMError",
    "Sequence",
    "register_logger",
]

# What LightGBM's methods expect of a Booster that is not training.
_IDLE_BOOSTER = {
    "_network": False,
    "_Booster__need_reload_eval_info": True,
    "_Booster__set_objective_to_none": False,
}
_RUNNING_DEFAULTS = {  # those that LightGBM takes too, as a pickle may carry them there
    name: as_text(declared.default)
    for name, declared in DECLARATIONS.items()
    if declared.role in (Role.RUNS, Role.IGNORED) and name not in ("device_type", "encoding")
}
_DATASET_ARGUMENTS = (
    *("data", "label", "reference", "weight", "group", "init_score", "position"),
    *("feature_name", "categorical_feature", "params", "free_raw_data"),
)


@substitute
class Booster(gpu_gbm.Booster):
    __doc__ = gpu_gbm.Booster.__doc__
    is_mock = True  # onnxmltools then calls `dump_model`, and not LightGBM's C library

    @property
    @override
    def train_set(self) -> gpu_gbm.Dataset | None:
        """Absent once the fit has ended, which programs test with `hasattr`."""
        self._require_fit("train_set")
        return super().train_set

    @property
    @override
    def valid_sets(self) -> list[gpu_gbm.Dataset]:
        self._require_fit("valid_sets")
        return super().valid_sets

    def _require_fit(self, attribute: str) -> None:
        if self._state.training is None:
            raise AttributeError(f"This Booster has no {attribute}, because it is not training.")

    @override
    def feature_name(self) -> list[str]:
        """Return the features' names, with underscores for spaces."""
        return list(map(plain_name, super().feature_name()))

    @override
    def _clear(self) -> None:
        super()._clear()
        self.best_score = defaultdict(OrderedDict)  # MLflow refuses to save a `defaultdict(dict)`

    @override
    def _note_loaded(self) -> None:
        """LightGBM's files list all parameters, and ours only those that shape the model."""
        super()._note_loaded()
        self.params = from_model_file(_RUNNING_DEFAULTS) | self.params

    @override
    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        theirs = {
            "_handle": state.pop("model"),
            "_train_data_name": state.pop("train_data_name"),
            "_Booster__num_class": self.num_model_per_iteration(),
            "pandas_categorical": self.pandas_categorical,
        }
        return state | theirs | _IDLE_BOOSTER

    @override
    def __setstate__(self, state: dict[str, Any]) -> None:
        if text := state.get("_handle", state.get("handle")):  # the second is LightGBM 3's
            derived = "_handle", "handle", "pandas_categorical", "name_valid_sets"
            own = {"model": text, "train_data_name": state["_train_data_name"]}
            own |= {"_format": PICKLE_FORMAT, "_settings": {}}
            state = own | {name: value for name, value in state.items() if name not in derived}
        super().__setstate__(state)


@substitute
class Dataset(gpu_gbm.Dataset):
    __doc__ = gpu_gbm.Dataset.__doc__

    @override
    def __getstate__(self) -> dict[str, Any]:
        """LightGBM pickles a Dataset only as its arguments, before it is constructed."""
        has_own_fields = any(
            self.get_field(name) is not None for name in NAMES if name not in _DATASET_ARGUMENTS
        )
        if self._loaded().cached or self.data is None or has_own_fields:
            return super().__getstate__()
        unset = "_handle", "used_indices", "_predictor", "pandas_categorical", "_params_back_up"
        return {
            **{name: getattr(self, name) for name in _DATASET_ARGUMENTS},
            **dict.fromkeys(unset),
            "_need_slice": True,
            "version": 0,
            "_start_row": 0,
            "_has_non_default_feature_names": False,
        }

    @override
    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_handle" not in state:
            super().__setstate__(state)
        elif state["used_indices"] is not None:
            vars(self).update(vars(state["reference"].subset(state["used_indices"])))
        else:
            names = state.keys() & set(_DATASET_ARGUMENTS) - {"free_raw_data"}
            gpu_gbm.Dataset.__init__(self, **{name: state[name] for name in names})
