"""Finds each new node's best split in each tile. Subtracts histograms on the way."""

from typing import Any, NamedTuple

import numpy as np

from gpu_gbm.backend.records import HostArray
from gpu_gbm.backend.tree.grower import BEST_THRESHOLD
from gpu_gbm.backend.tree.state import DIRECT, SUBTRACT

from ..jit import helper, subroutine
from .bins import bins_of
from .categorical import search_categorical
from .forced import try_forced
from .gain import SplitEvaluator, search_of
from .histogram import word_of
from .node_sampling import is_sampled, random_bits
from .numerical import search_numerical
from .state import Needed, Scratch, Trees


class Searching(NamedTuple):
    """What a search reads and writes, each with a leading axis of trees."""

    tile_features: HostArray
    candidates: HostArray
    candidate_sets: HostArray
    feature_gains: HostArray  # empty unless workers vote
    unpaid_counts: HostArray  # empty without a lazy penalty


@helper
def _subtract(own: HostArray, other: HostArray) -> None:
    for word in range(len(own)):
        own[word] -= other[word]


@helper
def _penalty(trees: Trees, node: Any, feature: int, unpaid_counts: HostArray) -> float:
    """What CEGB takes off the gain of any split of `node` by `feature`."""
    params, own = trees.params[0], trees.feature_params[feature]
    coupled = own.coupled_penalty
    if node.forced >= 0:
        coupled = trees.forced_splits[node.forced].coupled_penalty
    lazy = own.lazy_penalty * unpaid_counts[feature] if len(unpaid_counts) else 0.0
    return float(params.cegb_tradeoff * (params.cegb_penalty_split * node.sums.n + coupled + lazy))


@helper
def _constraints(
    trees: Trees,
    node: Any,
    feature: int,
    is_searched: bool,
    unpaid_counts: HostArray,
    constrained: Needed,
) -> tuple[bool, float, float, int, int]:
    """The last fields of a SplitEvaluator. A given threshold has only to be monotone."""
    if constrained is None or not len(trees.feature_params):
        return False, 1.0, 0.0, 0, -1
    params, own = trees.params[0], trees.feature_params[feature]
    if not is_searched:
        return True, 1.0, 0.0, own.monotone + 0, -1
    random_number = -1
    if params.extra_trees_key:
        bits = random_bits(node.key ^ params.extra_trees_key, feature)
        random_number = int(np.int64(bits >> np.uint64(32)))
    penalty = _penalty(trees, node, feature, unpaid_counts)
    return True, own.feature_contri, penalty, own.monotone + 0, random_number


@subroutine
def search_tile(
    trees: Trees,
    searching: Searching,
    where: tuple[int, int, int],
    tile: Any,
    scratch: Scratch,
    mixed: Needed,
    constrained: Needed,
) -> None:
    """`where` numbers the tree, the job and the tile. A direct job's histogram is in `scratch`."""
    tree, index, _ = where
    params, sizes, job = trees.params[0], trees.sizes[0], trees.jobs[tree, index]
    gains = searching.feature_gains[tree, index]
    unpaid_counts = searching.unpaid_counts[tree, index]
    node = trees.nodes[tree, job.node]
    search = search_of(params, trees.states[tree], node)
    is_direct = job.mode == DIRECT
    words = scratch.packed if is_direct else trees.pool[tree, job.slot]
    listed = searching.tile_features[tree, tile.first_feature : tile.first_feature + tile.features]
    best, members = searching.candidates[where], searching.candidate_sets[where]
    best.gain = 0
    for at in range(len(listed)):
        id_ = listed[at].feature + 0
        feature = trees.features[id_]
        if not sizes.first_searched <= feature.first_hist_bin < sizes.end_searched:
            continue
        first = (
            word_of(tile, listed[at].first_place + 0) if is_direct else 3 * feature.first_hist_bin
        )
        if job.mode == SUBTRACT:
            stored = feature.bins - (feature.most_freq_bin >= 0)
            _subtract(words[first : first + 3 * stored], trees.pool[tree, job.sibling_slot, first:])
        threshold = BEST_THRESHOLD
        if node.forced >= 0:
            if id_ != trees.forced_splits[node.forced].feature:
                continue
            if params.is_voting:
                gains[id_] = 1  # elects it, as no other feature gets a vote
                continue
            threshold = trees.forced_splits[node.forced].threshold + 0
        elif not is_sampled(trees, tree, job.node, node.feature_cut, id_):
            continue
        if len(gains) and gains[id_] < 0:
            continue
        bins = bins_of(words[first:], is_direct, feature, search.total)
        is_searched = threshold == BEST_THRESHOLD
        if is_searched and search.total[2] - bins.most_freq[2] < params.min_data_in_leaf:
            continue
        constraints = _constraints(trees, node, id_, is_searched, unpaid_counts, constrained)
        evaluator = SplitEvaluator(params, search, id_, *constraints)
        if constrained is not None and not is_searched:
            try_forced(evaluator, feature, bins, threshold, best, members)
        elif mixed is not None and feature.categorical:
            search_categorical(evaluator, feature, bins, best, members, scratch.ends)
        else:
            search_numerical(evaluator, feature, bins, best, scratch.channels)
        if params.is_voting:
            gains[id_] = best.gain
            best.gain = 0
