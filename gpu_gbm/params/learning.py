"""The parameters that say what to learn. Each class is a section of docs/parameters.md."""

from dataclasses import dataclass

from gpu_gbm import limits
from gpu_gbm.params.choices import METRICS, OBJECTIVES, Choices
from gpu_gbm.params.declaration import command, ignored, supported

SHARE = "> 0, <= 1"
FINITE = "> 0, < inf"
PROBABILITY = ">= 0, <= 1"


@dataclass(frozen=True)
class Boosting:
    """Boosting"""

    objective: str = supported(
        "regression", "The loss.", aliases="objective_type app application loss", choices=OBJECTIVES
    )
    boosting: str = supported(
        "gbdt",
        "How trees are combined.",
        aliases="boosting_type boost",
        choices=Choices(["gbdt gbrt", "dart", "rf random_forest", "goss"]),
    )
    num_iterations: int = supported(
        100,
        "Boosting iterations. It wins over the `num_boost_round` argument.",
        aliases="num_iteration n_iter num_tree num_trees num_round num_rounds nrounds "
        "num_boost_round n_estimators max_iter",
        range="> 0",
    )
    learning_rate: float = supported(
        0.1, "Scales each tree.", aliases="shrinkage_rate eta", range="> 0, < inf"
    )
    seed: int | None = supported(
        None, "Derives each of the other seeds that is not set.", aliases="random_seed random_state"
    )
    refit_decay_rate: float = command(
        0.9, "The share of a leaf's value that `task=refit` keeps.", range=PROBABILITY
    )
    drop_rate: float = supported(
        0.1, "dart: the share of iterations to drop.", aliases="rate_drop", range=PROBABILITY
    )
    max_drop: int = supported(50, "dart: the most to drop at once; 0 or less sets no limit.")
    skip_drop: float = supported(0.5, "dart: the chance of dropping none.", range=PROBABILITY)
    xgboost_dart_mode: bool = supported(False, "dart: weighs new trees as XGBoost does.")
    uniform_drop: bool = supported(False, "dart: drops without regard to weight.")
    drop_seed: int = supported(4, "dart: picks what to drop.")


@dataclass(frozen=True)
class Trees:
    """Trees"""

    num_leaves: int = supported(
        31,
        "The most leaves in a tree.",
        aliases="num_leaf max_leaves max_leaf max_leaf_nodes",
        range=f"> 1, <= {limits.LEAVES}",
    )
    grow_policy: str = supported(
        "leafwise",
        "Which leaf splits next: the best, or the best of the shallowest.",
        choices=Choices(["leafwise lossguide", "depthwise"]),
    )
    max_depth: int = supported(-1, "The greatest depth of a leaf; 0 or less sets no limit.")
    min_data_in_leaf: int = supported(
        20,
        "The fewest rows in a leaf, both counted and as estimated from hessians.",
        aliases="min_data_per_leaf min_data min_child_samples min_samples_leaf",
        range=">= 0",
    )
    min_sum_hessian_in_leaf: float = supported(
        1e-3,
        "The smallest sum of hessians in a leaf.",
        aliases="min_sum_hessian_per_leaf min_sum_hessian min_hessian min_child_weight",
        range=">= 0",
    )
    min_gain_to_split: float = supported(
        0.0, "The gain that a split must exceed.", aliases="min_split_gain", range=">= 0"
    )
    lambda_l1: float = supported(
        0.0, "L1 penalty on leaf values.", aliases="reg_alpha l1_regularization", range=">= 0"
    )
    lambda_l2: float = supported(
        0.0,
        "L2 penalty on leaf values.",
        aliases="reg_lambda lambda l2_regularization",
        range=">= 0",
    )
    max_delta_step: float = supported(
        0.0,
        "The largest size of a leaf value before shrinking; 0 or less sets no limit.",
        aliases="max_tree_output max_leaf_output",
    )
    max_cat_to_onehot: int = supported(
        4, "A categorical with up to this many bins splits one level from the rest.", range="> 0"
    )
    max_cat_threshold: int = supported(32, "The most levels that a split sends left.", range="> 0")
    cat_smooth: float = supported(
        10.0, "Smooths the order of levels; one with fewer estimated rows goes right.", range=">= 0"
    )
    cat_l2: float = supported(10.0, "Added to `lambda_l2` in splits of many levels.", range=">= 0")
    min_data_per_group: int = supported(
        100, "The fewest estimated rows between two candidate sets of levels.", range="> 0"
    )
    path_smooth: float = supported(0.0, "Pulls a leaf's value towards its parent's.", range=">= 0")
    extra_trees: bool = supported(
        False, "Tries one random split per feature and node.", aliases="extra_tree"
    )
    extra_seed: int = supported(6, "Picks the thresholds of `extra_trees`.")
    linear_tree: bool = supported(
        False, "Fits a linear model in each leaf.", aliases="linear_trees"
    )
    linear_lambda: float = supported(
        0.0, "L2 penalty on the coefficients of `linear_tree`.", range=">= 0"
    )


@dataclass(frozen=True)
class Sampling:
    """Sampling"""

    data_sample_strategy: str = supported(
        "bagging", "How rows are sampled.", choices=Choices(["bagging", "goss"])
    )
    bagging_fraction: float = supported(
        1.0, "The share of rows in a tree.", aliases="sub_row subsample bagging", range=SHARE
    )
    pos_bagging_fraction: float = supported(
        1.0,
        "The share of positive rows in a tree.",
        aliases="pos_sub_row pos_subsample pos_bagging",
        range=SHARE,
    )
    neg_bagging_fraction: float = supported(
        1.0,
        "The share of negative rows in a tree.",
        aliases="neg_sub_row neg_subsample neg_bagging",
        range=SHARE,
    )
    bagging_freq: int | None = supported(
        None,
        "Iterations that share a bag; 1 if it is not set. 0 or less turns bagging off.",
        aliases="subsample_freq",
    )
    bagging_by_query: bool = supported(False, "Bags whole queries.")
    bagging_seed: int = supported(
        3, "Picks the rows of bagging and GOSS.", aliases="bagging_fraction_seed"
    )
    top_rate: float = supported(
        0.2, "GOSS: the share of rows kept for their large gradients.", range=PROBABILITY
    )
    other_rate: float = supported(
        0.1, "GOSS: the share of all rows that is drawn from the rest.", range=PROBABILITY
    )
    feature_fraction: float = supported(
        1.0, "The share of features in a tree.", aliases="sub_feature colsample_bytree", range=SHARE
    )
    feature_fraction_bynode: float = supported(
        1.0,
        "The share of a tree's features in a node.",
        aliases="sub_feature_bynode colsample_bynode",
        range=SHARE,
    )
    feature_fraction_seed: int = supported(2, "Picks the features of trees and nodes.")

    @property
    def bags_by_label(self) -> bool:
        return min(self.pos_bagging_fraction, self.neg_bagging_fraction) < 1

    @property
    def uses_goss(self) -> bool:
        return self.data_sample_strategy == "goss"

    @property
    def uses_bagging(self) -> bool:
        is_off = self.uses_goss or (self.bagging_freq is not None and self.bagging_freq <= 0)
        return not is_off and (self.bagging_fraction < 1 or self.bags_by_label)


@dataclass(frozen=True)
class Constraints:
    """Constraints and penalties"""

    monotone_constraints: tuple[int, ...] = supported(
        (),
        "-1, 0 or 1 for each feature.",
        aliases="mc monotone_constraint monotonic_cst",
        omitted=0,
    )
    monotone_constraints_method: str = supported(
        "basic",
        "How leaves bound each other. `advanced` acts as `intermediate`.",
        aliases="monotone_constraining_method mc_method",
        choices=Choices(["basic", "intermediate", "advanced"]),
    )
    monotone_penalty: float = supported(
        0.0,
        "Keeps monotone splits away from the top levels.",
        aliases="monotone_splits_penalty ms_penalty mc_penalty",
        range=">= 0",
    )
    interaction_constraints: tuple[tuple[int, ...], ...] = supported(
        (), "The sets of features that may share a path."
    )
    feature_contri: tuple[float, ...] = supported(
        (),
        "Scales each feature's gains.",
        aliases="feature_contrib fc fp feature_penalty",
        omitted=1.0,
    )
    forcedsplits_filename: str = supported(
        "",
        "A JSON file of the splits that each tree makes first.",
        aliases="fs forced_splits_filename forced_splits_file forced_splits",
    )
    cegb_tradeoff: float = supported(1.0, "Multiplies each `cegb_penalty`.", range=">= 0, < inf")
    cegb_penalty_split: float = supported(0.0, "The cost of a split, per row.", range=">= 0, < inf")
    cegb_penalty_feature_lazy: tuple[float, ...] = supported(
        (), "Each feature's cost per row.", omitted=0.0
    )
    cegb_penalty_feature_coupled: tuple[float, ...] = supported(
        (), "Each feature's cost per model.", omitted=0.0
    )


@dataclass(frozen=True)
class Objectives:
    """Objectives"""

    num_class: int = supported(
        1, "Classes, for multiclass.", aliases="num_classes", range=f"> 0, <= {limits.CLASSES}"
    )
    num_target: int = supported(
        1, "The label's columns. Training counts them.", range=f"> 0, <= {limits.CLASSES}"
    )
    sigmoid: float = supported(
        1.0, "The slope of the link in binary, multiclassova and lambdarank.", range=FINITE
    )
    boost_from_average: bool = supported(
        True, "Starts from the best constant score, not from zero."
    )
    is_unbalance: bool = supported(
        False,
        "In binary and multiclassova, weighs the rarer side up to the other.",
        aliases="unbalance unbalanced_sets",
    )
    scale_pos_weight: float = supported(
        1.0, "The weight of positive rows in binary and multiclassova.", range=FINITE
    )
    reg_sqrt: bool = supported(
        False, "Fits the label's square root in regression, regression_l1, fair, quantile and mape."
    )
    alpha: float | tuple[float, ...] = supported(
        0.9, "Where huber turns linear, or quantile's level or ascending levels.", range=FINITE
    )
    fair_c: float = supported(1.0, "The error at which fair turns linear.", range=FINITE)
    poisson_max_delta_step: float = supported(
        0.7, "poisson's hessian is multiplied by the exponential of this.", range=FINITE
    )
    tweedie_variance_power: float = supported(
        1.5, "From 1, which is like poisson, to nearly 2, which is like gamma.", range=">= 1, < 2"
    )
    lambdarank_truncation_level: int = supported(
        30, "A pair of rows counts if one of them ranks this high.", range="> 0"
    )
    lambdarank_norm: bool = supported(True, "Evens out the gradients of pairs and of queries.")
    lambdarank_position_bias_regularization: float = supported(
        0.0, "L2 penalty on each position's bias.", range=">= 0, < inf"
    )
    label_gain: tuple[float, ...] = supported(
        (), "The gain of each label in lambdarank and ndcg; by default 2^label - 1, up to label 30."
    )
    objective_seed: int = supported(5, "Seeds the draws of rank_xendcg.")
    aft_loss_distribution: str = supported(
        "normal",
        "The noise on the log of the time in aft.",
        choices=Choices(["normal", "logistic", "extreme"]),
    )
    aft_loss_distribution_scale: float = supported(1.0, "The scale of that noise.", range=FINITE)


@dataclass(frozen=True)
class Evaluation:
    """Metrics and early stopping"""

    metric: tuple[str, ...] = supported(
        (),
        "What to report on validation sets; by default the objective's own loss.",
        aliases="metrics metric_types",
        choices=METRICS,
    )
    multi_error_top_k: int = supported(1, "multi_error allows this many guesses.", range="> 0")
    early_stopping_round: int = supported(
        0,
        "Stops after this many iterations without improvement; 0 or less never stops.",
        aliases="early_stopping_rounds early_stopping n_iter_no_change",
    )
    early_stopping_min_delta: float = supported(
        0.0, "What an improvement must exceed.", range=">= 0"
    )
    first_metric_only: bool = supported(False, "Early stopping watches only the first metric.")
    eval_at: tuple[int, ...] = supported(
        (),
        "The cutoffs of ndcg, map and mrr; by default 1 to 5.",
        aliases="ndcg_eval_at ndcg_at map_eval_at map_at",
    )
    auc_mu_weights: tuple[float, ...] = supported(
        (), "auc_mu's matrix of the costs of errors, row by row; by default all are 1."
    )


@dataclass(frozen=True)
class Binning:
    """Binning"""

    max_bin: int = supported(255, "The most bins of a feature.", aliases="max_bins", range="> 1")
    min_data_in_bin: int = supported(3, "The fewest sampled rows in a bin.", range="> 0")
    bin_construct_sample_cnt: int = supported(
        200_000, "Rows sampled to find the bins.", aliases="subsample_for_bin", range="> 0"
    )
    data_random_seed: int = supported(1, "Picks that sample.", aliases="data_seed")
    use_missing: bool = supported(
        True, "Learns where missing values go. If off, NaN is read as zero."
    )
    zero_as_missing: bool = supported(False, "Treats zeros as missing too.")
    categorical_feature: tuple[int | str, ...] = supported(
        (),
        "Columns of category codes, by number or name.",
        aliases="cat_feature categorical_column cat_column categorical_features",
    )
    max_bin_by_feature: tuple[int, ...] = supported(
        (), "`max_bin` for each feature.", omitted="max_bin"
    )
    max_conflict_rate: float = supported(
        0.0, "The share of rows in which a bundle may lose a value.", range=">= 0, < 1"
    )
    forcedbins_filename: str = supported("", "A JSON file of bin edges to keep.")
    feature_pre_filter: bool = ignored(True, "No feature is dropped for `min_data_in_leaf`.")
