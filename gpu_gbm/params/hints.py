"""What to suggest for a name that is not known."""

from collections.abc import Collection, Iterable
from difflib import get_close_matches

from gpu_gbm.errors import InputError

LEAST_LIKENESS = 0.8  # one slip in five letters; below that, a match is mostly chance

# Our names for what XGBoost, CatBoost and scikit-learn call otherwise, by the kind of name. Theirs
# are in lower case. Those under "" have no counterpart, though they look like a name of ours.
_OTHER_LIBRARIES = {
    "parameter": {
        "": "max_ctr_complexity num_parallel_tree random_strength",
        "alpha": "huber_slope quantile_alpha",
        "boosting": "booster",
        "categorical_feature": "cat_features",
        "data_sample_strategy": "bootstrap_type sampling_method",
        "early_stopping_round": "od_wait",
        "feature_fraction_bynode": "colsample_bylevel max_features rsm",
        "gpu_device_id": "devices gpu_id",
        "is_unbalance": "auto_class_weights",
        "lambda_l2": "l2_leaf_reg",
        "max_bin": "border_count",
        "max_cat_to_onehot": "one_hot_max_size",
        "max_depth": "depth",
        "metric": "custom_metric eval_metric scoring",
        "min_gain_to_split": "gamma min_impurity_decrease min_split_loss",
        "num_class": "classes_count",
        "num_iterations": "iterations",
        "num_threads": "thread_count",
        "objective": "loss_function",
        "verbosity": "logging_level",
    },
    "objective": {
        "aft": "survivalaft",
        "binary": "binary:logistic binary:logitraw log_loss logloss",
        "cox": "coxph",
        "cross_entropy": "crossentropy reg:logistic",
        "gamma": "reg:gamma",
        "huber": "reg:pseudohubererror",
        "lambdarank": "lambdamart rank:map rank:ndcg rank:pairwise yetirank",
        "multiclass": "multi:softmax multi:softprob",
        "multiclassova": "multiclassonevsall",
        "poisson": "count:poisson",
        "quantile": "reg:quantileerror",
        "regression": "reg:linear reg:squarederror squared_error",
        "regression_l1": "absolute_error reg:absoluteerror",
        "tweedie": "reg:tweedie",
    },
    "metric": {
        "": "mean_squared_log_error median_absolute_error msle rmsle smape",
        "auc": "roc_auc",
        "average_precision": "aucpr pr_auc prauc",
        "binary_error": "accuracy error",
        "binary_logloss": "log_loss logloss",
        "concordance": "c-index c_index cindex",
        "gamma": "gamma-nloglik",
        "multi_error": "accuracy error merror",
        "multi_logloss": "log_loss logloss mlogloss",
        "poisson": "poisson-nloglik",
        "tweedie": "tweedie-nloglik",
    },
    "boosting": {"gbdt": "gbtree plain"},
}


def unknown(
    kind: str, name: str, known: Iterable[str], unsuited: Collection[str] = ()
) -> InputError:
    """The error for a name that is not `known`. Of several meanings it omits the `unsuited`."""
    translations = _OTHER_LIBRARIES.get(kind, {})
    meanings = [ours for ours, theirs in translations.items() if name.lower() in theirs.split()]
    if not meanings:
        spellings = {own.lower(): own for own in known}
        nearest = get_close_matches(name.lower(), spellings, n=1, cutoff=LEAST_LIKENESS)
        meanings = [spellings[own] for own in nearest]
    meanings = [own for own in meanings if own not in unsuited] or meanings
    listed = " or ".join(repr(own) for own in meanings if own)
    return InputError(f"Unknown {kind} {name!r}." + (f" Did you mean {listed}?" if listed else ""))
