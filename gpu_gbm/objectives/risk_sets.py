"""The sums of Cox's partial likelihood, with Breslow's rule for tied times.

The risk set of an event time is the rows that last at least that long. Each worker sorts its own
rows once, and the workers then share only a sum for each event time.
"""

from typing import NamedTuple

import numpy as np

from gpu_gbm.backend.ops.expression import Value, equal, maximum, minimum, to_float, where
from gpu_gbm.backend.ops.math import exp
from gpu_gbm.backend.records import Array
from gpu_gbm.objectives.metadata import Metadata
from gpu_gbm.objectives.running_sums import running_sums

_LOWEST_SCORE = -600.0  # below the highest; it keeps every risk above zero
_LARGEST_JUMP = 1e290  # keeps the hazard finite under the tiniest weights


def upper_bounds(metadata: Metadata) -> Array:
    """Without upper bounds, every label is the time of an event."""
    return metadata.label if metadata.label_upper_bound is None else metadata.label_upper_bound


def relative_risk(score: Value, highest: Value) -> Value:
    return exp(maximum(score - highest, _LOWEST_SCORE))


def _event_weight(lower: Value, upper: Value, weight: Value | None) -> Value:
    return where(equal(lower, upper), to_float(1) if weight is None else weight, 0.0)


def _weighted_risk(score: Value, weight: Value | None, highest: Value) -> Value:
    risk = relative_risk(score, highest)
    return risk if weight is None else risk * weight


def _taken(row: Value, values: Value) -> Value:
    return values[row]


def _jump(events: Value, at_risk: Value) -> Value:
    return minimum(events / at_risk, _LARGEST_JUMP)


class RiskSets(NamedTuple):
    times: Array  # at which any worker has an event, ascending
    events: Array  # the weight of the events at each
    latest_first: Array  # this worker's rows
    sizes: Array  # for each time, how many of those are at risk
    times_reached: Array  # for each row, at how many times it is at risk


def risk_sets(metadata: Metadata) -> RiskSets:
    xp = metadata.backend.xp
    arguments = metadata.label, upper_bounds(metadata), metadata.weight
    event_weights = metadata.backend.fuse(_event_weight)(*arguments, out=metadata.empty())
    order = metadata.label.argsort().astype(np.int32)
    ascending = metadata.label[order]
    times = xp.unique(metadata.gathered(ascending[event_weights[order] > 0]))
    reached = metadata.empty(np.int32)
    reached[order] = xp.searchsorted(times, ascending, "right")
    events = metadata.sum_by(event_weights, reached, len(times) + 1)[1:]
    sizes = metadata.rows - xp.searchsorted(ascending, times)
    return RiskSets(times, events, order[::-1].copy(), sizes, reached)


def total_risks(metadata: Metadata, scores: Array) -> tuple[Array, float]:
    """For each event time, the risk of its set relative to a score; and that score."""
    backend, sets = metadata.backend, metadata.once(risk_sets)
    highest = metadata.most(float(scores.max()))
    risks = backend.fuse(_weighted_risk)(scores, metadata.weight, highest, out=metadata.empty())
    # In a pass of their own, the cache misses overlap and `exp` is vectorised.
    risks = backend.fuse(_taken)(sets.latest_first, risks, out=metadata.empty())
    return running_sums(backend, risks, sets.sizes, metadata.shards), highest


def cumulative_hazard(metadata: Metadata, scores: Array) -> tuple[Array, float]:
    """Breslow's estimate through each event time, for a row of some score; and that score."""
    jumps, highest = total_risks(metadata, scores)
    metadata.backend.fuse(_jump)(metadata.once(risk_sets).events, jumps, out=jumps)
    return running_sums(metadata.backend, jumps), highest
