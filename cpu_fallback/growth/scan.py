"""Finds each new node's best split in each tile. Subtracts histograms on the way."""

from typing import NamedTuple

from gpu_gbm.backend.records import HostArray
from gpu_gbm.backend.rounds import DIRECT, SUBTRACT

from ..jit import helper
from .bins import bins_of
from .categorical import search_categorical
from .draws import is_drawn
from .gain import search_of
from .numerical import search_numerical
from .tree import Trees


class Scanning(NamedTuple):
    """What a scan reads and writes. All but `features` have a leading axis of trees."""

    features: HostArray
    tile_features: HostArray
    masks: HostArray
    candidates: HostArray
    candidate_sets: HostArray


@helper
def _subtract(cells: HostArray, smaller: HostArray, first: int, count: int) -> None:
    own, other = cells[first : first + count], smaller[first : first + count]
    for cell in range(count):
        if other[cell, 2]:
            for field in range(3):
                own[cell, field] -= other[cell, field]


@helper
def scan_tile(
    trees: Trees,
    scanning: Scanning,
    where: tuple[int, int, int],
    listed: HostArray,
    direct_cells: HostArray,
    ends: HostArray,
) -> None:
    """Search the `listed` features. `where` is the tree, the job and the tile."""
    tree, index, _ = where
    rules, job = trees.rules[0], trees.jobs[tree, index]
    node = trees.nodes[tree, job.node]
    search = search_of(rules, trees.states[tree], node)
    cells = direct_cells if job.mode == DIRECT else trees.pool[tree, node.slot]
    best, members = scanning.candidates[where], scanning.candidate_sets[where]
    best.gain = 0
    for at in range(len(listed)):
        id_ = listed[at].feature
        feature = scanning.features[id_]
        first = listed[at].first_place if job.mode == DIRECT else feature.first_cell
        if job.mode == SUBTRACT:
            stored = feature.bins - (feature.elided_bin >= 0)
            _subtract(cells, trees.pool[tree, job.sibling_slot], first, stored)
        if not is_drawn(rules, scanning.masks[tree], node.key, node.feature_cut, id_):
            continue
        bins = bins_of(cells[first:], feature, search.total)
        if search.total[2] - bins.elided[2] < rules.min_rows:
            continue
        if feature.categorical:
            search_categorical(rules, search, id_, feature, bins, best, members, ends)
        else:
            search_numerical(rules, search, id_, feature, bins, best)
