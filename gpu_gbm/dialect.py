"""Everything in which gpu_gbm behaves otherwise when it stands in for LightGBM.

A program written for gpu_gbm is told of its mistakes. One written for LightGBM cannot be edited, so
under the accelerator it gets LightGBM's meaning. The choice holds for the whole process.
docs/from-lightgbm.md marks the same differences.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self


@dataclass(frozen=True)
class Dialect:
    # An unknown parameter or metric is passed over with a warning.
    ignores_unknown_names: bool = False
    # So are these parameters of ours, which a LightGBM program may set to no effect.
    unknown_names: tuple[str, ...] = ()
    # A parameter that cannot act, such as `pos_bagging_fraction` outside `binary`, is passed over.
    ignores_idle_parameters: bool = False
    # What parameters are if they are not set, where that differs from their declaration.
    defaults: Mapping[str, Any] = field(default_factory=dict)
    # An estimator's arguments count as set even at their defaults, and so can win over an alias.
    sets_default_arguments: bool = False
    # A list in `categorical_feature` is complete: a frame's other categoricals split as numbers,
    # and it wins over the parameter of that name.
    lists_all_categories: bool = False
    # Negative category codes may differ, though all of them mean a missing value.
    merges_negative_codes: bool = False
    # A subset may take part of a query, which becomes a smaller query.
    splits_queries: bool = False
    # A frame that lacks the model's column names is read by position, if no name contradicts that.
    reads_renamed_columns: bool = False
    # An estimator checks an array's width even under `predict_disable_shape_check`.
    checks_array_width: bool = False
    # Validation sets may share a name, and then share their entry in the results.
    allows_repeated_names: bool = False
    # A few warnings are UserWarnings, which filters can silence and `verbosity` cannot.
    raises_user_warnings: bool = False
    # Category codes of any size are written as bit sets, which take much room but load in LightGBM.
    writes_huge_bitsets: bool = False
    # A random forest's raw scores and SHAP values are sums over its trees, as shap's own are.
    sums_random_forests: bool = False


GPU_GBM = Dialect()
LIGHTGBM = Dialect(
    ignores_unknown_names=True,
    unknown_names=("grow_policy", "max_conflict_rate"),
    ignores_idle_parameters=True,
    defaults={"bagging_freq": 0},
    sets_default_arguments=True,
    lists_all_categories=True,
    merges_negative_codes=True,
    splits_queries=True,
    reads_renamed_columns=True,
    checks_array_width=True,
    allows_repeated_names=True,
    raises_user_warnings=True,
    writes_huge_bitsets=True,
    sums_random_forests=True,
)

current = GPU_GBM  # importing the accelerator's `lightgbm` changes it
_SUBSTITUTES: dict[type, type] = {}


class Substitutable:
    """A class that the accelerator replaces by a subclass which has LightGBM's name and pickles.

    As `pathlib.Path()` gives a `PosixPath`, every new instance then belongs to that subclass.
    """

    def __new__(cls, *_: Any, **__: Any) -> Self:
        return super().__new__(_SUBSTITUTES.get(cls, cls))


def substitute[Subclass: type](subclass: Subclass) -> Subclass:
    """From now on, make instances of `subclass` in place of those of its base."""
    _SUBSTITUTES[subclass.__bases__[0]] = subclass
    return subclass
