"""Estimates the baseline hazard of a Cox model from its scores on the training rows."""

import numpy as np

from gpu_gbm.backend import Backend
from gpu_gbm.backend.ops.expression import Value
from gpu_gbm.backend.ops.math import log
from gpu_gbm.backend.records import Array
from gpu_gbm.boosting.rebinning import Rebinner
from gpu_gbm.boosting.resuming import scores_under
from gpu_gbm.boosting.scores import Scores
from gpu_gbm.data.dataset import Dataset
from gpu_gbm.data.table import Table
from gpu_gbm.model.baseline_hazard import BaselineHazard
from gpu_gbm.model.model import Model
from gpu_gbm.objectives.metadata import Metadata
from gpu_gbm.objectives.risk_sets import cumulative_hazard, risk_sets
from gpu_gbm.params import Params

MOST_TIMES = 10_000  # more event times are thinned evenly, which keeps the model file small


def _log_at_zero(hazard: Value, score: Value) -> Value:
    return log(hazard) - score


def baseline_hazard(model: Model, metadata: Metadata, totals: Array) -> BaselineHazard | None:
    """`totals` [class, row] are the sums of the model's trees. None if there is no event."""
    backend = metadata.backend
    times = metadata.once(risk_sets).times
    if not (count := len(times)):
        return None
    scores = totals / max(1, model.iterations) if model.average_output else totals
    scores = scores if metadata.init_score is None else metadata.init_score + scores
    hazard, highest = cumulative_hazard(metadata, scores[0])
    backend.fuse(_log_at_zero)(hazard, highest, out=hazard)
    size = min(count, MOST_TIMES)
    kept = backend.to_device(np.arange(1, size + 1) * count // size - 1)
    log_hazards = np.maximum.accumulate(backend.to_host(hazard[kept]))  # rounding may dip
    return BaselineHazard.of(model.forest, backend.to_host(times[kept]) + 0.0, log_hazards)


def training_totals(
    model: Model, backend: Backend, table: Table, dataset: Dataset, params: Params
) -> Array | None:
    """The sums of the model's trees, which a fit's own scores may have gone past.

    They come from the bins if those can express the trees, or else from the raw data if it is kept.
    """
    forest, rebinner = model.forest, Rebinner(backend, table)
    if forest.linear or not rebinner.fits(forest):
        has_values = dataset._builder()._has_values()
        return scores_under(model, dataset, backend, params) if has_values else None
    scores = Scores(backend, table, 1, None)
    for tree in (forest.between(number, number + 1) for number in range(len(forest))):
        leaves = scores.leaf_lookup.find_leaves(rebinner.on_device(tree))
        scores.add(range(1), leaves, backend.to_device(tree.leaves["value"][None].copy()), 1.0)
    return scores.totals
