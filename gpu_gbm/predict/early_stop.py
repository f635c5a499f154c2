"""`pred_early_stop`: a row takes no more trees once its class is clear."""

from collections.abc import Mapping
from typing import Any

from gpu_gbm.backend import Backend
from gpu_gbm.backend.predict.forest import EarlyStop, Predictor, StoppingPredictor
from gpu_gbm.backend.records import Array, HostArray
from gpu_gbm.errors import InputError
from gpu_gbm.model.model import Model
from gpu_gbm.params import Params, canonical

# The others predict amounts, which need every tree.
_MAY_STOP = {"binary", "multiclass", "multiclassova", "lambdarank", "rank_xendcg"}


def early_stop(model: Model, overrides: Mapping[str, Any]) -> EarlyStop | None:
    """What one call to predict asks for. As in LightGBM, training's parameters do not count."""
    given = Params(**canonical(overrides)) if overrides else None
    if not (given and given.pred_early_stop and model.objective_name in _MAY_STOP):
        return None
    if model.targets > 1:
        raise InputError("pred_early_stop compares classes, and so cannot serve several targets.")
    stop = EarlyStop(given.pred_early_stop_freq, given.pred_early_stop_margin)
    if stop.period < 1:
        raise InputError(f"Parameter pred_early_stop_freq must be > 0, not {stop.period}.")
    if not stop.margin >= 0:
        raise InputError(f"Parameter pred_early_stop_margin must be >= 0, not {stop.margin}.")
    return stop


def early_scores(
    backend: Backend,
    predictor: Predictor,
    values: Any,
    positions: HostArray,
    trees: tuple[int, int],
    classes: int,
    stop: EarlyStop,
) -> Array:
    """`Predictor.scores`, of just the trees that each row takes."""
    if isinstance(predictor, StoppingPredictor):
        return predictor.early_scores(values, positions, *trees, stop)

    # Linear trees have no kernel that skips rows, so those that have stopped only keep their sums.
    xp = backend.xp
    scores = xp.zeros((classes, len(values)))
    going = xp.ones(len(values), bool)
    stage = stop.period * classes
    for first in range(*trees, stage):
        scores += going * predictor.scores(values, positions, first, min(first + stage, trees[1]))
        rivals = xp.sort(scores if classes > 1 else xp.concatenate([scores, -scores]), axis=0)
        going &= rivals[-1] - rivals[-2] <= stop.margin
        if not going.any():
            break
    return scores
