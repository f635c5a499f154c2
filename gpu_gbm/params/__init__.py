"""LightGBM's parameters: each is declared once, and acts, is harmless, or is refused by name."""

import math
from collections.abc import Collection, Iterator, Mapping
from contextlib import nullcontext, suppress
from dataclasses import dataclass, fields, replace
from typing import Any, Self

from gpu_gbm import dialect, log
from gpu_gbm.errors import InputError, InputTypeError
from gpu_gbm.params import choices, learning, outputs, running
from gpu_gbm.params.declaration import INT_MAX, Declaration, Role
from gpu_gbm.params.hints import unknown
from gpu_gbm.params.values import READERS, UNREADABLE, as_text

_read_names = READERS[tuple[str, ...]][0]
_SEEDS = (  # in the order in which LightGBM derives them
    "data_random_seed",
    "bagging_seed",
    "drop_seed",
    "feature_fraction_seed",
    "objective_seed",
    "extra_seed",
)


@dataclass(frozen=True)
class Params(
    learning.Boosting,
    learning.Trees,
    learning.Binning,
    learning.Objectives,
    learning.Evaluation,
    learning.Sampling,
    learning.Constraints,
    running.Device,
    running.Workers,
    running.Prediction,
    running.Files,
    running.Command,
):
    """Every parameter under its canonical name, checked. Build it with `parse`."""

    @classmethod
    def parse(cls, *given: Mapping[str, Any] | None) -> Self:
        """Read mappings of names or aliases to values. A later mapping overrides an earlier one."""
        values = {name: value for mapping in given for name, value in canonical(mapping).items()}
        for name, value in values.items():
            DECLARATIONS[name].require_built(value)
        if "seed" in values:
            values = _derived_seeds(values["seed"]) | values
        metrics = values.get("metric") or [
            choices.METRICS.canonical("metric", values.get("objective", cls.objective))
        ]
        values["metric"] = tuple(name for name in metrics if name != choices.NO_METRIC)
        if values.get("boosting") == "goss":
            values |= {"boosting": "gbdt", "data_sample_strategy": "goss"}
        params = cls(**values)
        if dialect.current.ignores_idle_parameters and params.objective != "binary":
            params = replace(params, pos_bagging_fraction=1.0, neg_bagging_fraction=1.0)
        params._check_sampling()
        params._check_outputs()
        params._check_classes()
        params._check_losses()
        params._check_linear_trees()
        return params

    @property
    def is_random(self) -> bool:
        """Whether two attempts at one iteration can differ."""
        fractions = self.feature_fraction, self.feature_fraction_bynode
        samples = self.uses_goss or self.uses_bagging or min(fractions) < 1
        return samples or self.extra_trees or self.boosting == "dart"

    @property
    def saved_importance(self) -> str:
        return "gain" if self.saved_feature_importance_type else "split"

    @property
    def quantiles(self) -> tuple[float, ...]:
        """The values of alpha, if it has several."""
        return self.alpha if isinstance(self.alpha, tuple) else ()

    @property
    def trees_per_iteration(self) -> int:
        return max(self.num_class, self.num_target, len(self.quantiles))

    def per_output(self) -> list[Self]:
        """For each of several quantiles or targets, the parameters of a model of it alone."""
        if self.num_target > 1:
            return [replace(self, num_target=1)] * self.num_target
        return [replace(self, alpha=alpha) for alpha in self.quantiles]

    def _check_outputs(self) -> None:
        if self.quantiles:
            outputs.check_quantiles(self.quantiles, self.objective, self.metric)
        if self.num_target > 1:
            outputs.check_targets(self.objective, self.metric)
        if (self.num_class > 1) + (self.num_target > 1) + bool(self.quantiles) > 1:
            raise InputError(
                "A model may have several targets, several values of alpha or a num_class above "
                "1, but only one of those."
            )

    def _check_sampling(self) -> None:
        if (
            self.uses_goss
            and (self.bagging_freq or 0) > 0
            and (self.bagging_fraction < 1 or self.bags_by_label)
        ):
            raise InputError("GOSS and bagging cannot both sample the rows. Set bagging_freq=0.")
        rates = self.top_rate, self.other_rate
        if self.uses_goss and (min(rates) <= 0 or sum(rates) > 1):
            raise InputError("GOSS needs top_rate and other_rate above 0, and at most 1 together.")
        if self.uses_bagging and self.bags_by_label and self.objective != "binary":
            raise InputError("pos_bagging_fraction and neg_bagging_fraction need objective binary.")
        if self.boosting == "rf" and not self.is_random:
            raise InputError(
                "boosting='rf' would grow one tree over and over. "
                "Set bagging_fraction or feature_fraction below 1 (and bagging_freq above 0)."
            )

    def _check_classes(self) -> None:
        multiclass = self.num_class > 1
        suits = multiclass == (self.objective in choices.MULTICLASS_OBJECTIVES)
        if not suits and self.objective != "custom":
            needed = "of 1" if multiclass else "of 2 or more"
            raise InputError(
                f"Objective {self.objective} needs a num_class {needed}, not {self.num_class}."
            )
        for metric in self.metric:
            suits = choices.suits_survival(self.objective, metric)
            if not suits or multiclass != (metric in choices.MULTICLASS_METRICS):
                raise InputError(f"Metric {metric} does not suit objective {self.objective}.")

    def _check_losses(self) -> None:
        if self.objective == "quantile" and isinstance(self.alpha, float) and self.alpha >= 1:
            raise InputError(f"Objective quantile needs an alpha below 1, not {self.alpha}.")
        weighs_sides = self.objective in ("binary", "multiclassova")
        if weighs_sides and self.is_unbalance and self.scale_pos_weight != 1:
            raise InputError("is_unbalance and scale_pos_weight both weigh the classes. Keep one.")
        if min(self.eval_at, default=1) < 1 or max(self.eval_at, default=1) > INT_MAX:
            raise InputError(f"Parameter eval_at must be from 1 to {INT_MAX}: {self.eval_at}.")
        if not all(map(math.isfinite, self.label_gain)):
            raise InputError(f"Parameter label_gain must be finite, not {self.label_gain}.")
        if costs := self.auc_mu_weights:
            classes = self.num_class
            if len(costs) != classes**2:
                raise InputError(f"auc_mu_weights needs {classes**2} numbers, not {len(costs)}.")
            if not all(0 < abs(c) < math.inf for at, c in enumerate(costs) if at % (classes + 1)):
                raise InputError("Off their diagonal, auc_mu_weights must be finite and not 0.")

    def _check_linear_trees(self) -> None:
        if not self.linear_tree:
            return
        if self.objective == "regression_l1":
            raise InputError("linear_tree does not work with objective regression_l1.")
        if self.zero_as_missing:
            raise InputError("linear_tree does not work with zero_as_missing.")
        if self.boosting == "dart":
            raise InputError("linear_tree does not work with boosting='dart'. Use gbdt or rf.")

    def for_model_file(self) -> dict[str, str]:
        """The parameters that shape the model, as text."""
        return {
            name: as_text(getattr(self, name))
            for name, declaration in DECLARATIONS.items()
            if declaration.role is Role.SUPPORTED
            and (name not in NOT_IN_LIGHTGBM or getattr(self, name) != declaration.default)
        }


NOT_IN_LIGHTGBM = {  # it warns of these in a model file
    *("grow_policy", "max_conflict_rate", "num_target", "event_column", "upper_bound_column"),
    *("aft_loss_distribution", "aft_loss_distribution_scale", "offset_column", "exposure_column"),
}
DECLARATIONS = {
    field.name: Declaration(field.name, field.type, field.default, **field.metadata)
    for section in Params.__bases__
    for field in fields(section)
}
BY_ALIAS = {
    alias: declaration
    for name, declaration in DECLARATIONS.items()
    for alias in (name, *declaration.aliases.split())
}


# Names that LightGBM programs pass though they are no parameters, mostly by way of an estimator's
# `get_params()`. Those that would have changed the model come with advice, for a warning.
_TOLERATED = {
    "silent": "",
    "verbose_eval": "",
    "importance_type": "",
    "client": "",
    "class_weight": "Pass the Dataset a weight for each row",
    "validation_fraction": "Pass valid_sets",
    "calibration_fraction": "Call Booster.calibrate",
}


def canonical(given: Mapping[str, Any] | None) -> dict[str, Any]:
    """Just the parameters that are set, typed and by canonical name. None means not set."""
    winners = {name: aliases[0] for name, aliases in _by_precedence(given).items()}
    if not given:
        return {}
    values: dict[str, Any] = {}
    for name, alias in winners.items():
        unsuited: Collection[str] = ()
        if name == "metric" and "objective" in winners:
            unsuited = choices.unsuited_metrics(_read(given, winners["objective"]))
        values[name] = _read(given, alias, unsuited)
    if str(given.get("silent")).lower() in ("true", "1", "-1"):
        values.setdefault("verbosity", -1)
    return values


def warn_of_ignored(*mappings: Mapping[str, Any] | None) -> None:
    """Name each entry that `canonical` passes over though it asks for something, once."""
    messages = [message for given in mappings if given for message in _ignored(given)]
    for message in dict.fromkeys(messages):
        log.warning(message)


def checked(given: Mapping[str, Any] | None) -> dict[str, Any]:
    """`canonical`, with the warnings that the verbosity among them allows."""
    values = canonical(given)
    with log.verbosity(values["verbosity"]) if "verbosity" in values else nullcontext():
        warn_of_ignored(given)
    return values


def _ignored(given: Mapping[str, Any]) -> Iterator[str]:
    for winner, *losers in _by_precedence(given).values():
        for loser in losers:
            with suppress(InputError):
                if _read(given, loser) == _read(given, winner):
                    continue
            yield f"{loser}={given[loser]} is ignored, because {winner}={given[winner]} is set too."
    for name, value in given.items():
        if value is None or _TOLERATED.get(name) == "":
            continue
        if _is_passed_over(name):
            yield f"Unknown parameter: {name}"
        elif name in _TOLERATED:
            yield f"{name} is ignored, because only the estimators take it. {_TOLERATED[name]}."
        elif BY_ALIAS[name].name == "metric":
            yield from (f"Unknown metric: {metric}" for metric in _unknown_metrics(value))


def _by_precedence(given: Mapping[str, Any] | None) -> dict[str, list[str]]:
    """The keys that set each parameter, the one that wins first.

    As in LightGBM that is the canonical name, else the shortest alias, else the first by letters.
    """
    if not isinstance(given, Mapping | None):
        raise InputTypeError(f"Parameters must be a dict, not {type(given).__name__}.")
    keys: dict[str, list[str]] = {}
    for alias, raw in (given or {}).items():
        if alias in _TOLERATED or _is_passed_over(alias):
            continue
        if alias not in BY_ALIAS:
            raise unknown("parameter", str(alias), BY_ALIAS)
        if not BY_ALIAS[alias].is_unset_by(raw):
            keys.setdefault(BY_ALIAS[alias].name, []).append(alias)
    for aliases in keys.values():
        aliases.sort(key=lambda alias: (alias not in DECLARATIONS, len(alias), alias))
    return keys


def _is_passed_over(alias: str) -> bool:
    if alias in dialect.current.unknown_names:
        return True
    return alias not in BY_ALIAS and dialect.current.ignores_unknown_names


def _read(given: Mapping[str, Any], alias: str, unsuited: Collection[str] = ()) -> Any:
    declared = BY_ALIAS[alias]
    raw = given[alias]
    is_custom = declared.name == "objective" and callable(raw)
    if declared.name == "metric" and (unknown_names := _unknown_metrics(raw)):
        raw = [name for name in _read_names(raw) if name not in unknown_names] or choices.NO_METRIC
    return declared.read("custom" if is_custom else raw, unsuited)


def _unknown_metrics(given: Any) -> list[str]:
    """Those that are passed over, where they would otherwise be an error."""
    if not dialect.current.ignores_unknown_names:
        return []
    with suppress(*UNREADABLE):
        return [name for name in _read_names(given) if name not in choices.METRICS]
    return []


def without_dialect(given: Mapping[str, Any] | None) -> dict[str, Any]:
    """The same request in a form that means the same to a process without the accelerator."""
    if dialect.current is dialect.GPU_GBM:
        return dict(given or {})
    functions = {name: value for name, value in (given or {}).items() if callable(value)}
    params = dict(dialect.current.defaults) | canonical(given)
    update_params(params, functions)
    return params


def winning_key(given: Mapping[str, Any], name: str) -> str | None:
    """The key that sets the parameter `name`, if any does."""
    return next(iter(_by_precedence(given).get(name, ())), None)


def update_params(given: dict[str, Any], changes: Mapping[str, Any]) -> None:
    """Update `given` with known parameters, whichever aliases the two use."""
    for declared in filter(None, map(BY_ALIAS.get, changes)):
        for other in (declared.name, *declared.aliases.split()):
            given.pop(other, None)
    given.update(changes)


def from_format_1(given: Mapping[str, Any]) -> dict[str, Any]:
    """Parameters that gpu_gbm 0.1.0 stored. There a `bagging_freq` of 0 meant what unset does."""
    migrated = dict(given)
    for alias in {"bagging_freq", "subsample_freq"} & given.keys():
        with suppress(InputError):
            if _read(given, alias) <= 0:
                migrated[alias] = None
    return migrated


def from_model_file(texts: Mapping[str, str]) -> dict[str, Any]:
    """A model file's parameters, typed. They are a record of the past, so none is an error."""
    values: dict[str, Any] = {}
    for name, text in texts.items():
        with suppress(InputError):
            values |= canonical({name: text or None})
    return {name: list(v) if isinstance(v, tuple) else v for name, v in values.items()}


def _derived_seeds(seed: int) -> dict[str, int]:
    seeds = {}
    for name in _SEEDS:
        seed = (214013 * seed + 2531011) % 2**32
        seeds[name] = (seed >> 16 & 0x7FFF) % 32767
    return seeds
