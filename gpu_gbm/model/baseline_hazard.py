"""The baseline hazard of a Cox model, which holds only for the trees that it was estimated with."""

import hashlib
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from gpu_gbm.backend.records import HostArray
from gpu_gbm.model.forest import Forest
from gpu_gbm.model.tree_reader import require


@dataclass(frozen=True, eq=False)
class BaselineHazard:
    """It remembers its trees by a checksum, so no change to a model can leave it stale."""

    times: HostArray  # of the events, ascending
    log_hazards: HostArray  # of the cumulative hazard through each time, at a raw score of 0
    trees: int  # the first so many of the model's
    checksum: bytes

    @classmethod
    def of(cls, forest: Forest, times: HostArray, log_hazards: HostArray) -> Self:
        return cls(times, log_hazards, len(forest), _checksum(forest))

    def holds_for(self, forest: Forest) -> bool:
        return len(forest) == self.trees and _checksum(forest) == self.checksum


def as_json(hazard: BaselineHazard | None, forest: Forest) -> dict[str, Any] | None:
    """None unless it holds for the forest's first trees, as up to a best iteration."""
    if not hazard or not hazard.holds_for(forest.between(0, min(hazard.trees, len(forest)))):
        return None
    curve = {"times": hazard.times.tolist(), "log_hazards": hazard.log_hazards.tolist()}
    return {"trees": hazard.trees} | curve


def from_json(stored: Any, forest: Forest) -> BaselineHazard | None:
    if stored is None:
        return None
    trees = int(stored["trees"])
    curve = np.array([stored["times"], stored["log_hazards"]], np.float64)
    is_whole = 0 <= trees <= len(forest) and curve.ndim == 2 and curve.size > 0
    is_whole = is_whole and bool(np.isfinite(curve).all())
    require(is_whole and np.all(curve[:, 1:] >= curve[:, :-1]), "its baseline hazard is damaged")
    return BaselineHazard.of(forest.between(0, trees), curve[0], curve[1])


def _checksum(forest: Forest) -> bytes:
    """The splits of a tree never change, so its values tell it apart."""
    return hashlib.sha256(forest.leaves["value"].tobytes()).digest()
