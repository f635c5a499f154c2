"""The estimators, with the constructor and the pickles of LightGBM's."""

from inspect import Signature, signature
from operator import attrgetter
from typing import Any, override

from sklearn.base import BaseEstimator
from sklearn.preprocessing import LabelEncoder

import gpu_gbm.sklearn as own
from gpu_gbm import dialect
from gpu_gbm.backend.records import HostArray
from gpu_gbm.sklearn.parameters import PICKLE_FORMAT

from .engine import train

__all__ = ["LGBMClassifier", "LGBMModel", "LGBMRanker", "LGBMRegressor"]

_LGBMModelBase = BaseEstimator  # MLflow's autologging finds the estimators by it
_OWN_ARGUMENTS = "validation_fraction", "calibration_fraction"
_SUBSAMPLE_FREQ = dialect.LIGHTGBM.defaults["bagging_freq"]

# Our attributes, LightGBM's for the same things, and the values that those have until a fit.
_RENAMED: dict[str, tuple[str, Any]] = {
    "_booster": ("_Booster", None),
    "evals_result_": ("_evals_result", {}),
    "n_features_in_": ("_n_features_in", -1),
    "_named": ("_fitted_with_feature_names", False),
    "classes_": ("_classes", None),
    "n_classes_": ("_n_classes", -1),
}
_DERIVED = (
    *("fitted_", "_best_iteration", "_best_score", "_n_features"),
    *("_le", "_class_map", "_class_weight"),
)


def _constructor_signature() -> Signature:
    arguments = dict(signature(own.LGBMModel.__init__).parameters)
    for name in _OWN_ARGUMENTS:
        del arguments[name]
    arguments["subsample_freq"] = arguments["subsample_freq"].replace(default=_SUBSAMPLE_FREQ)
    return Signature(list(arguments.values()))


class LGBMModel(own.LGBMModel):
    __doc__ = own.LGBMModel.__doc__
    _lacks = _OWN_ARGUMENTS
    _Booster = property(attrgetter("booster_"))  # many scripts read this one, and Hummingbird these
    _n_features = property(attrgetter("n_features_"))
    _n_classes = property(attrgetter("n_classes_"))

    def __init__(self, **params: Any) -> None:
        super().__init__(subsample_freq=_SUBSAMPLE_FREQ)
        self.set_params(**params)

    vars(__init__)["__signature__"] = _constructor_signature()

    @staticmethod
    @override
    def _train(*args: Any, **kwargs: Any) -> Any:
        """MLflow's autologging replaces this module's `train`."""
        return train(*args, **kwargs)

    @property
    @override
    def feature_names_in_(self) -> HostArray:
        """The features' names, as an array of strings and not of objects."""
        return super().feature_names_in_.astype(str)

    @override
    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.one_d_labels = True
        return tags

    @override
    def __getstate__(self) -> dict[str, Any]:
        state = dict(BaseEstimator.__getstate__(self))
        state["_other_params"] = state.pop("_keywords")
        state["_objective"] = state.pop("objective_", self.objective)
        for ours, (theirs, unfitted) in _RENAMED.items():
            state[theirs] = state.pop(ours, unfitted)
        state |= {"_class_weight": None, "_class_map": None}
        if booster := state["_Booster"]:
            state["fitted_"] = True
            state["_best_iteration"] = booster.best_iteration
            state["_best_score"] = booster.best_score
            state["_n_features"] = booster.num_feature()
        if (classes := state["_classes"]) is not None:
            state["_le"] = LabelEncoder()
            state["_le"].classes_ = classes
        return state

    @override
    def __setstate__(self, state: dict[str, Any]) -> None:
        state = {name: value for name, value in state.items() if name not in _DERIVED}
        named = signature(LGBMModel.__init__).parameters
        keywords = state.pop("_other_params").items()
        fitted = {ours: state.pop(theirs, None) for ours, (theirs, _) in _RENAMED.items()}
        fitted["objective_"] = state.pop("_objective")
        if fitted["classes_"] is None:
            del fitted["classes_"], fitted["n_classes_"]
        if booster := fitted["_booster"]:
            fitted["_named"] = booster._model.schema.named
            state |= fitted
        state["_keywords"] = {name: value for name, value in keywords if name not in named}
        super().__setstate__({"validation_fraction": None} | state | {"_format": PICKLE_FORMAT})
        if booster and "_fitted_placement" not in state:  # LightGBM wrote it
            self._fitted_placement = self._placement()


class _OneTarget:
    """Libraries go by these tags to fit a model for each target, which LightGBM can then load."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        tags.target_tags.multi_output = False
        if tags.classifier_tags:
            tags.classifier_tags.multi_label = False
        return tags


class LGBMClassifier(_OneTarget, own.LGBMClassifier, LGBMModel):
    __doc__ = own.LGBMClassifier.__doc__


class LGBMRegressor(_OneTarget, own.LGBMRegressor, LGBMModel):
    __doc__ = own.LGBMRegressor.__doc__


class LGBMRanker(own.LGBMRanker, LGBMModel):
    __doc__ = own.LGBMRanker.__doc__
