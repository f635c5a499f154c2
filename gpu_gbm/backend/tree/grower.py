"""What goes into growing trees, and what comes out. Trees grown together are a *tree group*."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from gpu_gbm.backend.collective import SINGLE_WORKER, Communicator
from gpu_gbm.backend.pending import Pending
from gpu_gbm.backend.records import Array, HostArray, record

MAX_FITS = 32  # that grow together; their records fill most of the 32 KB that a kernel can take

# Fields that are LightGBM's parameters have their names.
TREE_PARAMS = record(
    "TreeParams",
    lambda_l1=np.float64,
    lambda_l2=np.float64,
    max_delta_step=np.float64,  # 0: no limit
    min_gain_to_split=np.float64,
    min_sum_hessian_in_leaf=np.float64,
    cat_l2=np.float64,
    cat_smooth=np.float64,
    path_smooth=np.float64,
    monotone_penalty=np.float64,  # monotone splits above this depth keep next to none of their gain
    monotone_loss=np.float64,  # deeper ones lose this share of it, halved for each step down
    cegb_tradeoff=np.float64,
    cegb_penalty_split=np.float64,
    extra_trees_key=np.uint64,  # if not 0, each feature tries one random split, seeded by this
    min_data_in_leaf=np.int32,  # at least 1
    min_estimated_data=np.int32,  # the same for the rows as estimated from their hessians; may be 0
    estimates_rows=np.int32,  # the categorical parameters go by that estimate, not by true counts
    max_depth=np.int32,
    forced_depth=np.int32,  # shallower nodes may have a forced split, however small they are
    num_leaves=np.int32,
    max_cat_to_onehot=np.int32,  # a categorical feature of up to this many bins splits one off
    max_cat_threshold=np.int32,  # the most categories that a split sends left
    min_data_per_group=np.int32,
    node_features=np.int32,  # how many of its tree's features a node samples; 0: all
    is_depthwise=np.int32,  # shallower leaves split first
    is_intermediate=np.int32,  # monotone bounds come from all comparable leaves, not from midpoints
    is_voting=np.int32,  # a search finds each feature's best gain, and no split
    outlier_shift=np.int32,  # up to rows >> this may leave the fast path; see quantize
)

FEATURE_PARAMS = record(
    "FeatureParams",
    feature_contri=np.float64,
    coupled_penalty=np.float64,  # on any split
    lazy_penalty=np.float64,  # on a split, for each of its rows that has not paid for the feature
    monotone=np.int32,  # -1, 0 or 1
)

# A tree makes these first, in their order and from the root. The first that gains nothing ends it.
FORCED_SPLIT = record(
    "ForcedSplit",
    coupled_penalty=np.float64,  # in place of the feature's, if the threshold is searched for
    feature=np.int32,
    threshold=np.int32,  # the last bin that goes left, or the one category's; or BEST_THRESHOLD
    left=np.int32,  # a later forced split; -1: none
    right=np.int32,
)
BEST_THRESHOLD = -1  # only the feature is forced

GROWN_NODE = record(
    "GrownNode",
    gain=np.float64,
    output=np.float64,
    weight=np.float64,  # the sum of hessians
    count=np.int32,
    feature=np.int32,
    threshold=np.int32,  # bins up to this go left
    default_left=np.int32,  # where the missing bin goes
    set_size=np.int32,  # of a categorical split: how many bins go left
    left=np.int32,  # an internal node, or ~leaf
    right=np.int32,
    is_forced=np.int32,  # its threshold was given
)
GROWN_LEAF = record("GrownLeaf", output=np.float64, weight=np.float64, count=np.int32)


@dataclass(frozen=True)
class GrowthSettings:
    """What stays the same from one iteration to the next."""

    params: HostArray  # one TREE_PARAMS record
    # FEATURE_PARAMS [feature]; None if nothing is constrained
    feature_params: HostArray | None
    # uint64 [feature, word]: a path's features must share a bit, if any
    interaction_groups: HostArray
    forced_splits: HostArray  # FORCED_SPLIT
    classes: int
    constant_hessian: bool  # every hessian is 1, so counts serve as their sums
    tree_features: int | None  # how many features each tree is given, if not all
    pool_bytes: int | None  # the most that stored histograms may take; None: the back end decides
    comm: Communicator
    learner: str  # how they share the work: "data", "feature" or "voting"; else "serial"
    top_k: int

    @property
    def row_comm(self) -> Communicator:
        """The workers whose rows together make the table."""
        return SINGLE_WORKER if self.learner == "feature" else self.comm

    @property
    def has_coupled_penalty(self) -> bool:
        return self.feature_params is not None and any(self.feature_params["coupled_penalty"])

    @property
    def has_lazy_penalty(self) -> bool:
        return self.feature_params is not None and any(self.feature_params["lazy_penalty"])

    @property
    def has_feature_penalties(self) -> bool:
        """If so, a tree depends on the features that all earlier trees have used."""
        return self.has_coupled_penalty or self.has_lazy_penalty


@dataclass(frozen=True)
class RowSample:
    """The rows that trees are grown on."""

    order: Array  # int32: every row once, the sampled ones first
    size: Array  # int32 [1]


@dataclass(frozen=True)
class TreeGroup:
    """One tree to grow for each of `classes`."""

    classes: range
    gradients: Array  # float32 [class, row], over all classes
    hessians: Array | None
    rows: RowSample | None
    features: HostArray | None  # bool [tree, feature]
    keys: HostArray | None  # uint64 [tree]: seeds each node's random numbers
    # Under a coupled penalty, these take the place of the settings'.
    feature_params: HostArray | None = None
    forced_splits: HostArray | None = None
    # Under a lazy one, uint64 [feature // 64, row]: a bit for each feature that a row has not used.
    unpaid: Array | None = None


@dataclass(frozen=True)
class BinTrees:
    """Trees over bins in the back end's memory. Internal nodes that a tree lacks have `left` 0."""

    internal_nodes: Array  # GROWN_NODE [tree, node]
    sets: Array  # int32 [tree, node, member]: the bins that go left, ascending


@dataclass(frozen=True)
class GrownTrees:
    """Trees over bins, on the host, numbered as LightGBM does: internal node k is the k-th split.

    Each array is sized for the largest tree.
    """

    leaf_counts: HostArray  # [tree]
    internal_nodes: HostArray  # GROWN_NODE [tree, node]
    leaves: HostArray  # GROWN_LEAF [tree, leaf]
    sets: HostArray


@dataclass(frozen=True)
class QueuedTrees:
    """A tree group that the device may still be growing. Its arrays last until the next group."""

    splits: BinTrees
    leaf_counts: Array  # int32 [tree]
    outputs: Array  # float64 [tree, leaf]
    row_leaves: Array  # int32 [tree, row]
    on_host: Pending[GrownTrees]  # reading it raises if a gradient was not finite


class Grower(Protocol):
    """Grows trees on one table."""

    group_size: int  # the most trees that it grows at once

    def announce(self, group: TreeGroup, companions: "list[Grower]") -> None:
        """Say that `group` comes next. The grower may then add itself to `companions`.

        The first of those that is asked to grow grows the groups of all, and empties the list.
        """

    def grow(self, group: TreeGroup) -> QueuedTrees:
        """Need not wait for the device."""


class LeafLookup(Protocol):
    """Sends one table's rows down trees that were grown on another."""

    def find_leaves(self, trees: BinTrees) -> Array:
        """Every row's leaf: int32 [tree, row]."""
