"""An objective applied to one training table: all that the boosting loop needs of it."""

from collections.abc import Mapping
from typing import Any

from gpu_gbm.objectives import Objective
from gpu_gbm.objectives.lambdarank import LambdaRankLoss
from gpu_gbm.objectives.loss import Loss, PerOutputLoss, RenewingLoss
from gpu_gbm.objectives.metadata import Metadata
from gpu_gbm.objectives.per_output import PerOutput
from gpu_gbm.objectives.ranking import LambdaRank, XeNdcg
from gpu_gbm.objectives.regression import L1
from gpu_gbm.objectives.xendcg import XeNdcgLoss


def bind(objective: Objective, metadata: Metadata, state: Mapping[str, Any]) -> Loss:
    """`state` holds what an earlier fit's `state()` gave, if there was one."""
    match objective:
        case PerOutput(parts):
            metadata.require_every_target()
            losses = [bind(part, metadata.of_output(k), state) for k, part in enumerate(parts)]
            return PerOutputLoss(objective, metadata, losses)
        case L1():
            return RenewingLoss(objective, metadata)
        case LambdaRank():
            return LambdaRankLoss(objective, metadata, state)
        case XeNdcg():
            return XeNdcgLoss(objective, metadata)
        case _:
            return Loss(objective, metadata)
