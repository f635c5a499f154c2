"""An estimator's parameters: stored as scikit-learn requires, and translated for `train`."""

from collections.abc import Callable
from inspect import signature
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from gpu_gbm import devices, dialect
from gpu_gbm.params import BY_ALIAS, canonical, checked, from_format_1, winning_key
from gpu_gbm.params.declaration import INT_MAX
from gpu_gbm.sklearn.classes import ClassWeight

PICKLE_FORMAT = 2  # format 1 had no number

_SET_BY_FIT = {"classes_", "evals_result_", "n_classes_", "n_features_in_", "objective_"}

# What may change between fitting and predicting.
_PLACEMENT = {
    alias
    for alias, declaration in BY_ALIAS.items()
    if declaration.name in ("device_type", "gpu_device_id", "num_threads")
}


class Parameterized(BaseEstimator):  # type: ignore[misc]
    """LightGBM's constructor. Any other parameter of `train` may come as a keyword."""

    _lacks: ClassVar[tuple[str, ...]] = ()  # arguments that a subclass takes for unknown keywords
    calibration_fraction: float | None = None  # older pickles lack it

    def __init__(
        self,
        *,
        boosting_type: str = "gbdt",
        num_leaves: int = 31,
        max_depth: int = -1,
        learning_rate: float = 0.1,
        n_estimators: int = 100,
        subsample_for_bin: int = 200000,
        objective: str | Callable[..., Any] | None = None,
        class_weight: ClassWeight = None,
        min_split_gain: float = 0.0,
        min_child_weight: float = 1e-3,
        min_child_samples: int = 20,
        subsample: float = 1.0,
        subsample_freq: int | None = None,
        colsample_bytree: float = 1.0,
        reg_alpha: float = 0.0,
        reg_lambda: float = 0.0,
        random_state: int | np.random.RandomState | np.random.Generator | None = None,
        n_jobs: int | None = None,
        importance_type: str = "split",
        validation_fraction: float | None = None,
        calibration_fraction: float | None = None,
        **kwargs: Any,
    ) -> None:
        """Store the parameters, which `fit` checks.

        Parameters
        ----------
        boosting_type : {"gbdt", "dart", "rf", "goss"}
            How the trees are combined.
        num_leaves : int
            The most leaves in a tree.
        max_depth : int
            The greatest depth of a leaf; 0 or less sets no limit.
        learning_rate : float
            The factor on each tree.
        n_estimators : int
            The number of iterations.
        subsample_for_bin : int
            The number of rows that are sampled to find the bins.
        objective : str or callable, optional
            The loss. The default is "regression", "binary", "multiclass" or "lambdarank", as suits
            the estimator and the labels. A function takes `(y_true, y_pred)` and returns
            `(gradients, hessians)`.
        class_weight : dict or "balanced", optional
            A factor on `sample_weight` for each label. "balanced" gives the classes equal shares.
        min_split_gain : float
            The gain that a split must exceed.
        min_child_weight : float
            The smallest sum of hessians in a leaf.
        min_child_samples : int
            The fewest rows in a leaf.
        subsample : float
            The share of the rows in a tree.
        subsample_freq : int, optional
            How many iterations share a sample of rows. The default is 1, and 0 turns bagging off.
        colsample_bytree : float
            The share of the features in a tree.
        reg_alpha : float
            The L1 penalty on leaf values.
        reg_lambda : float
            The L2 penalty on leaf values.
        random_state : int, RandomState or Generator, optional
            The seed, or a generator from which each fit draws one.
        n_jobs : int, optional
            The number of CPU threads. None and -1 use all that the process may, and -2 all but one.
        importance_type : {"split", "gain"}
            Whether `feature_importances_` counts splits or adds up their gains.
        validation_fraction : float, optional
            Turns early stopping on, and holds out this share of the rows for it unless `fit` is
            given a validation set.
        calibration_fraction : float, optional
            With several quantiles, holds out this share of the rows for `Booster.calibrate`.
        **kwargs
            Any other parameter of `gpu_gbm.train`, such as `device` or `monotone_constraints`.
        """
        self.boosting_type = boosting_type
        self.num_leaves = num_leaves
        self.max_depth = max_depth
        self.learning_rate = learning_rate
        self.n_estimators = n_estimators
        self.subsample_for_bin = subsample_for_bin
        self.objective = objective
        self.class_weight = class_weight
        self.min_split_gain = min_split_gain
        self.min_child_weight = min_child_weight
        self.min_child_samples = min_child_samples
        self.subsample = subsample
        self.subsample_freq = subsample_freq
        self.colsample_bytree = colsample_bytree
        self.reg_alpha = reg_alpha
        self.reg_lambda = reg_lambda
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.importance_type = importance_type
        self.validation_fraction = validation_fraction
        self.calibration_fraction = calibration_fraction
        self._keywords = kwargs

    def __getattr__(self, name: str) -> Any:
        """Keywords read as attributes, though scikit-learn lets no constructor set them so."""
        keywords = vars(self).get("_keywords", ())
        if name in _SET_BY_FIT:
            raise NotFittedError(f"This {type(self).__name__} has no {name} until it is fitted.")
        return keywords[name] if name in keywords else object.__getattribute__(self, name)

    def __getstate__(self) -> dict[str, Any]:  # type: ignore[explicit-override]
        return {**super().__getstate__(), "_format": PICKLE_FORMAT}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        if state.pop("_format", 1) == 1:
            state = from_format_1(state) | {"_keywords": from_format_1(state["_keywords"])}
        super().__setstate__(state)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the constructor's arguments as a dict, with any other keywords that it was given.

        Parameters
        ----------
        deep : bool
            Also list the parameters of any argument that is itself an estimator.
        """
        names = (*_named_arguments(type(self)), *self._keywords)
        listed = {n: v for n, v in super().get_params(deep).items() if n not in self._lacks}
        return {name: getattr(self, name) for name in names} | listed

    def set_params(self, **params: Any) -> Self:
        """Set parameters, and return the estimator.

        On a fitted model, `device` and `n_jobs` apply to the next prediction.

        Parameters
        ----------
        **params
            Any names that the constructor takes. `fit` checks them.
        """
        named = _named_arguments(type(self))
        for name, value in params.items():
            setattr(self, name, value)
            if name not in named:
                self._keywords = self._keywords | {name: value}
        return self

    @property
    def _held_out_share(self) -> float | None:
        return None if "validation_fraction" in self._lacks else self.validation_fraction

    def _training_parameters(self) -> dict[str, Any]:
        """What is set, by canonical name. An argument at its default gives way to an alias."""
        named = _named_arguments(type(self))
        given = {name: getattr(self, name) for name in self._keywords}
        sets_all = dialect.current.sets_default_arguments
        for name in named:
            if name in BY_ALIAS and (sets_all or not _is_default(name, getattr(self, name))):
                given[name] = getattr(self, name)
        if sets_all and winning_key(self._keywords, "num_iterations"):
            del given["n_estimators"]  # LightGBM makes it `num_boost_round`, which any alias beats
        if "random_state" in given:
            given["random_state"] = _seed(given["random_state"])
        typed = checked(given)
        # The objective stays as written: it may be a function, or an alias that implies a metric.
        if key := winning_key(given, "objective"):
            typed["objective"] = given[key]
        return _with_thread_count(typed)

    def _arguments_as_given(self) -> dict[str, Any]:
        """Those that are plain values of parameters, which scripts look up in `booster_.params`."""
        return {
            name: value
            for name, value in self.get_params(deep=False).items()
            if name in BY_ALIAS and isinstance(value, str | float | int)
        }

    def _placement(self) -> dict[str, Any]:
        """The device and the threads that are asked for now."""
        given = self._keywords | vars(self)
        return _with_thread_count(canonical({a: given[a] for a in _PLACEMENT if a in given}))


def _named_arguments(estimator: type[Parameterized]) -> tuple[str, ...]:
    """Those of the class's constructor, and of each one that it hands `**kwargs` on to."""
    names: list[str] = []
    for base in estimator.__mro__:
        if "__init__" in vars(base):
            _, *arguments = signature(vars(base)["__init__"]).parameters.values()
            names += [a.name for a in arguments if a.kind not in (a.VAR_POSITIONAL, a.VAR_KEYWORD)]
            if base is Parameterized or all(a.kind != a.VAR_KEYWORD for a in arguments):
                break
    return tuple(name for name in dict.fromkeys(names) if name not in estimator._lacks)


def _is_default(alias: str, value: object) -> bool:
    """The constructor's defaults are those of `train`, but for the objective's."""
    declaration = BY_ALIAS[alias]
    comparable = isinstance(value, str | float | int) and declaration.name != "objective"
    return comparable and value == declaration.default


def _seed(random_state: Any) -> Any:
    if isinstance(random_state, np.random.RandomState):
        return random_state.randint(INT_MAX)
    if isinstance(random_state, np.random.Generator):
        return random_state.integers(INT_MAX)
    return random_state


def _with_thread_count(params: dict[str, Any]) -> dict[str, Any]:
    """As in joblib, -1 is every core, -2 all but one, and so on."""
    if params.get("num_threads", 0) < -1:
        params["num_threads"] = max(1, devices.usable_cores() + 1 + params["num_threads"])
    return params
