"""Objectives for times to an event. It came between a row's label and its upper bound."""

import math
from dataclasses import dataclass
from typing import override

import numpy as np

from gpu_gbm.backend.ops.expression import Value, equal, maximum, minimum, where
from gpu_gbm.backend.ops.math import exp, log, widened
from gpu_gbm.backend.records import Array
from gpu_gbm.errors import InputError
from gpu_gbm.objectives.base import Custom, Objective
from gpu_gbm.objectives.distributions import DISTRIBUTIONS, Distribution, Terms
from gpu_gbm.objectives.metadata import Metadata
from gpu_gbm.objectives.risk_sets import cumulative_hazard, relative_risk, risk_sets, upper_bounds
from gpu_gbm.objectives.running_sums import sum_before

NARROW = 1e-6  # an interval of fewer scales counts as its midpoint, or rounding would swamp it
# Where the loss is linear, the hessian counts as this share of the gradient. Without it a row far
# in a tail would weigh nothing in a leaf, and a fit with a small scale would find no split.
LEAST_CURVATURE = 1 / 16
BASE_MARGIN = 16  # scales beyond the times, within which the best constant score is sought
BASE_BISECTIONS = 14


def check_censoring(objective: Objective, metadata: Metadata) -> None:
    """Any other objective would take each lower bound for the time itself."""
    if metadata.label_upper_bound is not None and not isinstance(objective, Survival | Custom):
        raise InputError(
            f"Objective {objective.name} cannot learn from a label_upper_bound. Use aft or cox."
        )


def check_times(metadata: Metadata) -> None:
    metadata.require(metadata.within(0), "A survival time must be 0 or more")


class Survival(Objective):
    has_log_scores = True

    @override
    def output(self, score: Value) -> Value:
        return exp(score)


def log_bounds(metadata: Metadata) -> tuple[Array, Array]:
    take_log = metadata.backend.fuse(log)
    lower = take_log(metadata.label, out=metadata.empty())
    if metadata.label_upper_bound is None:
        return lower, lower
    return lower, take_log(metadata.label_upper_bound, out=metadata.empty())


@dataclass(frozen=True)
class Aft(Survival):
    """Accelerated failure time: log(time) = score + scale * noise."""

    name = "aft"
    header_fields = ("aft_loss_distribution", "aft_loss_distribution_scale")
    aft_loss_distribution: str
    aft_loss_distribution_scale: float

    @property
    def noise(self) -> Distribution:
        return DISTRIBUTIONS[self.aft_loss_distribution]

    @override
    def check_labels(self, metadata: Metadata) -> None:
        check_times(metadata)
        rule = "In aft, which takes logarithms, an event must come after time 0"
        metadata.require(upper_bounds(metadata) > 0, rule)

    def likelihood(self, score: Value, log_lower: Value, log_upper: Value) -> Terms:
        """The negative log likelihood of a row, with its derivatives in the noise."""
        scale = self.aft_loss_distribution_scale
        lower, upper = (log_lower - score) / scale, (log_upper - score) / scale
        width = (log_upper - log_lower) / scale
        point = self.noise.at((lower + upper) / 2)
        is_exact = equal(width, 0)  # its likelihood is a density per unit of time
        extent = log(where(is_exact, 1 / scale, width)) - where(is_exact, log_lower, 0.0)
        cases = zip(
            point._replace(loss=point.loss - extent), self.noise.between(lower, upper), strict=True
        )
        return Terms(*(where(upper - lower < NARROW, *pair) for pair in cases))

    @override
    def derivatives(self, label: Value, score: Value, *bounds: Value) -> tuple[Value, Value]:
        scale = self.aft_loss_distribution_scale
        _, slope, curvature = self.likelihood(score, *bounds)
        least = LEAST_CURVATURE * minimum(abs(slope), 1.0)
        return -slope / scale, maximum(curvature, least) / (scale * scale)

    @override
    def base_scores(self, metadata: Metadata) -> tuple[float, ...]:
        """The loss is convex, so bisection finds where the gradients cancel."""
        backend = metadata.backend
        low, high = _range_of_log_times(metadata)
        margin = BASE_MARGIN * self.aft_loss_distribution_scale
        low, high = low - margin, high + margin
        scores = backend.xp.empty((1, metadata.rows))
        gradients, hessians = backend.xp.empty((2, *scores.shape), np.float32)
        for _ in range(BASE_BISECTIONS):
            scores.fill(middle := (low + high) / 2)
            self.differentiate(metadata, scores, (gradients, hessians))
            total = metadata.sum(backend.fuse(widened)(gradients[0], out=scores[0]))
            low, high = (low, middle) if total > 0 else (middle, high)
        return ((low + high) / 2,)

    @override
    def _terms(self, metadata: Metadata, scores: Array) -> tuple[Array, ...]:
        return metadata.once(log_bounds)


def _range_of_log_times(metadata: Metadata) -> tuple[float, float]:
    """From the earliest upper bound to the latest lower one, or the other way round."""
    xp = metadata.backend.xp
    lower, upper = metadata.once(log_bounds)
    if (weight := metadata.weight) is not None:
        lower, upper = xp.where(weight > 0, lower, -math.inf), xp.where(weight > 0, upper, math.inf)
    ends = metadata.least(float(upper.min())), metadata.most(float(lower.max()))
    if not all(map(math.isfinite, ends)):
        side = "right" if ends[0] == math.inf else "left"
        raise InputError(f"Objective aft has nothing to learn: every row is {side}-censored.")
    return min(ends), max(ends)


class Cox(Survival):
    """Proportional hazards: a row's hazard is exp(score) times a baseline that all rows share."""

    name = "cox"

    @override
    def check_labels(self, metadata: Metadata) -> None:
        check_times(metadata)
        upper = upper_bounds(metadata)
        rule = "In cox an upper bound must equal the label or be infinite (aft takes intervals)"
        metadata.require((upper == metadata.label) | (upper == math.inf), rule)

    @override
    def derivatives(self, label: Value, score: Value, *terms: Value) -> tuple[Value, Value]:
        """The hessian holds the baseline fixed, which bounds the true one from above."""
        upper, hazard, highest = terms
        expected = relative_risk(score, highest) * hazard
        return expected - equal(label, upper), expected

    @override
    def _terms(self, metadata: Metadata, scores: Array) -> tuple[Array, ...]:
        sets = metadata.once(risk_sets)
        if not len(sets.times):
            raise InputError("Objective cox has nothing to learn: every row is right-censored.")
        hazard, highest = cumulative_hazard(metadata, scores[0])
        by_row = metadata.backend.fuse(sum_before)(sets.times_reached, hazard, out=metadata.empty())
        return upper_bounds(metadata), by_row, highest
