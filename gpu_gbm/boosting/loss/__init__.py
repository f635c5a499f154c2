"""An objective applied to one training table: all that the boosting loop needs of it."""

from collections.abc import Mapping
from typing import Any

from gpu_gbm.boosting.loss.base import Loss, RenewingLoss
from gpu_gbm.boosting.loss.lambdarank import LambdaRankLoss
from gpu_gbm.boosting.loss.xendcg import XeNdcgLoss
from gpu_gbm.boosting.objectives import Objective
from gpu_gbm.boosting.objectives.ranking import LambdaRank, XeNdcg
from gpu_gbm.boosting.objectives.regression import L1
from gpu_gbm.boosting.targets import Targets

__all__ = ["Loss", "bind"]


def bind(objective: Objective, targets: Targets, state: Mapping[str, Any]) -> Loss:
    """`state` holds what an earlier fit's `state()` gave, if there was one."""
    match objective:
        case L1():
            return RenewingLoss(objective, targets)
        case LambdaRank():
            return LambdaRankLoss(objective, targets, state)
        case XeNdcg():
            return XeNdcgLoss(objective, targets)
        case _:
            return Loss(objective, targets)
