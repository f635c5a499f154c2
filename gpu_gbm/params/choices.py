"""Parameters whose values are names: objectives, metrics and the like."""

from collections.abc import Collection, Iterable

from gpu_gbm.params.hints import unknown


class Choices:
    """Each entry is a canonical name and then its aliases. `not_implemented` ones are refused."""

    def __init__(self, built: Iterable[str], not_implemented: Iterable[str] = ()) -> None:
        self.built = [entry.split()[0] for entry in built]
        self.not_implemented = [entry.split()[0] for entry in not_implemented]
        self._canonical = {
            alias: entry.split()[0]
            for entry in (*built, *not_implemented)
            for alias in entry.split()
        }

    def __contains__(self, name: str) -> bool:
        return name.lower() in self._canonical

    def canonical(self, parameter: str, name: str, unsuited: Collection[str] = ()) -> str:
        """The error for an unknown name avoids suggesting the `unsuited`."""
        if name not in self:
            raise unknown(parameter, name, self._canonical, unsuited)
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
        "aft survival:aft",
        "cox survival:cox",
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
        "aft_nloglik aft-nloglik aft survival:aft",
        "cox_nloglik cox-nloglik cox survival:cox",
        "concordance concordance_index",
        "mrr mean_reciprocal_rank",
        f"{NO_METRIC} null custom na",
    ]
)

MULTICLASS_OBJECTIVES = {"multiclass", "multiclassova"}
MULTICLASS_METRICS = {"multi_logloss", "multi_error", "auc_mu"}
SURVIVAL_OBJECTIVES = {"aft": "aft_nloglik", "cox": "cox_nloglik"}  # with their likelihoods


def suits_survival(objective: str, metric: str) -> bool:
    """A likelihood needs its own objective, and other metrics would ignore the censoring."""
    if objective in SURVIVAL_OBJECTIVES:
        return metric in (SURVIVAL_OBJECTIVES[objective], "concordance")
    return objective == "custom" or metric not in SURVIVAL_OBJECTIVES.values()


def unsuited_metrics(objective: str | None) -> set[str]:
    """Those that do not fit the objective's number of classes, as far as that is known."""
    if objective in (None, "custom"):
        return set()
    if objective in MULTICLASS_OBJECTIVES:
        return set(METRICS.built) - MULTICLASS_METRICS
    return MULTICLASS_METRICS
