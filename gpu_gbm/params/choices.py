"""Parameters whose values are names: objectives, metrics and the like."""

from collections.abc import Iterable
from difflib import get_close_matches

from gpu_gbm.errors import InputError


def unknown(kind: str, name: str, known: Iterable[str]) -> InputError:
    """The error for a misspelt name, which offers the nearest known one."""
    nearest = get_close_matches(name.lower(), list(known), n=1, cutoff=0.5)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return InputError(f"Unknown {kind} {name!r}.{hint}")


class Choices:
    """Each entry is a canonical name followed by its aliases. `unbuilt` ones are refused."""

    def __init__(self, built: Iterable[str], unbuilt: Iterable[str] = ()) -> None:
        self.built = [entry.split()[0] for entry in built]
        self.unbuilt = [entry.split()[0] for entry in unbuilt]
        self._canonical = {
            alias: entry.split()[0] for entry in (*built, *unbuilt) for alias in entry.split()
        }

    def canonical(self, parameter: str, name: str) -> str:
        if name.lower() not in self._canonical:
            raise unknown(parameter, name, self._canonical)
        return self._canonical[name.lower()]


_L1 = "regression_l1 l1 mean_absolute_error mae"
_RMSE = "rmse root_mean_squared_error l2_root"
_OVA = "multiclassova multiclass_ova ova ovr"
_XENDCG = "rank_xendcg xendcg xe_ndcg xe_ndcg_mart xendcg_mart"
_OBJECTIVE_AND_METRIC = [
    "huber",
    "fair",
    "poisson",
    "quantile",
    "mape mean_absolute_percentage_error",
    "gamma",
    "tweedie",
    "cross_entropy xentropy",
    "cross_entropy_lambda xentlambda",
]

OBJECTIVES = Choices(
    [
        f"regression regression_l2 l2 mean_squared_error mse {_RMSE}",
        _L1,
        *_OBJECTIVE_AND_METRIC,
        "binary",
        "multiclass softmax",
        _OVA,
        "lambdarank",
        _XENDCG,
        "custom none null na",
    ]
)

NO_METRIC = "none"
METRICS = Choices(
    [
        "l2 mean_squared_error mse regression_l2 regression",
        _RMSE,
        f"l1 {_L1}",
        "r2",
        "gamma_deviance",
        *_OBJECTIVE_AND_METRIC,
        "kullback_leibler kldiv",
        "binary_logloss binary",
        "binary_error",
        "auc",
        "average_precision",
        f"multi_logloss multiclass softmax {_OVA}",
        "multi_error",
        "auc_mu",
        f"ndcg lambdarank {_XENDCG}",
        "map mean_average_precision",
        f"{NO_METRIC} null custom na",
    ]
)

MULTICLASS_OBJECTIVES = {"multiclass", "multiclassova"}
MULTICLASS_METRICS = {"multi_logloss", "multi_error", "auc_mu"}
