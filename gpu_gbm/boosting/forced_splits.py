"""Reads the splits that every tree makes first, from LightGBM's `forcedsplits_filename`."""

from collections import deque
from typing import NamedTuple

import numpy as np

from gpu_gbm import log
from gpu_gbm.backend.binning.binned import UNSTORED
from gpu_gbm.backend.records import HostArray
from gpu_gbm.backend.tree.grower import FORCED_SPLIT
from gpu_gbm.data import json_settings
from gpu_gbm.data.by_name import ColumnFinder
from gpu_gbm.data.table import Table
from gpu_gbm.model.schema import DefaultNames
from gpu_gbm.params import Params

PARAMETER = "forcedsplits_filename"
SIDES = "left", "right"


class _Given(NamedTuple):
    where: str  # for messages
    feature: int
    threshold: float
    parent: int  # -1 for the root
    side: str


def forced_splits(params: Params, table: Table) -> HostArray:
    """FORCED_SPLIT records, depth by depth, up to the first that no tree can make."""
    if not params.forcedsplits_filename:
        return np.empty(0, FORCED_SPLIT)
    names = table.names or DefaultNames(len(table.bins.categorical))
    given = _read(params.forcedsplits_filename, ColumnFinder(names, table.column_names))
    json_settings.require_same_on_workers(PARAMETER, given, table.comm)
    splits = np.zeros(len(given), FORCED_SPLIT)
    splits["left"] = splits["right"] = -1
    for number, (where, feature, threshold, parent, side) in enumerate(given):
        if (bin_ := _bin_of(table, feature, threshold)) is None:
            log.warning(
                f"{where} and the splits after it are not forced, because {threshold:g} does not "
                f"divide the bins of feature {names[feature]!r}."
            )
            return splits[:number]
        splits["feature"][number], splits["threshold"][number] = feature, bin_
        if parent >= 0:
            splits[side][parent] = number
    return splits


def forced_depth(splits: HostArray) -> int:
    """How many levels of a tree have a forced split."""
    depth, level = 0, np.arange(len(splits))[:1]
    while len(level):
        children = np.concatenate([splits[side][level] for side in SIDES])
        depth, level = depth + 1, children[children >= 0]
    return depth


def _read(path: str, columns: ColumnFinder) -> list[_Given]:
    given: list[_Given] = []
    waiting = deque(
        [(json_settings.read_json(PARAMETER, path), f"{PARAMETER} {path}: root", -1, "")]
    )
    while waiting:
        node, where, parent, side = waiting.popleft()
        if node is None or node == {}:
            continue
        json_settings.require_keys(node, where, ("feature", "threshold"), SIDES)
        feature = json_settings.feature_of(node, where, columns)
        threshold = json_settings.finite_number(node["threshold"], f"{where}.threshold")
        waiting += [(node.get(own), f"{where}.{own}", len(given), own) for own in SIDES]
        given.append(_Given(where, feature, threshold, parent, side))
    return given


def _bin_of(table: Table, feature: int, threshold: float) -> int | None:
    """The bin of a category or the last to go left, unless that leaves nothing on the right."""
    bins = table.bins
    values = bins.values[bins.starts[feature] : bins.starts[feature + 1]]
    if table.data.layout.features["column"][feature] == UNSTORED:
        return None
    if bins.categorical[feature]:
        return next(iter((1 + np.flatnonzero(values[1:] == threshold)).tolist()), None)
    bin_ = int(np.searchsorted(values, threshold))
    if bin_ < len(values) - 1:
        return bin_
    # The last bin has no edge to move up to. That would lose 0.5 between the values 0 and 1.
    return bin_ - 1 if bin_ and threshold < bins.highest[feature] else None
