"""The likelihoods of the survival objectives, as metrics."""

from dataclasses import dataclass
from typing import override

from gpu_gbm.backend.ops.expression import Value, equal, where
from gpu_gbm.backend.ops.math import log
from gpu_gbm.backend.pending import Pending
from gpu_gbm.backend.records import Array
from gpu_gbm.metrics.base import Metric
from gpu_gbm.objectives.metadata import Metadata
from gpu_gbm.objectives.risk_sets import risk_sets, total_risks, upper_bounds
from gpu_gbm.objectives.survival import Aft, Cox, log_bounds


@dataclass(frozen=True)
class AftLogLikelihood(Metric):
    """Negated, for each row."""

    name = "aft_nloglik"
    aft_loss_distribution: str
    aft_loss_distribution_scale: float

    @property
    def _objective(self) -> Aft:
        return Aft(self.aft_loss_distribution, self.aft_loss_distribution_scale)

    @override
    def check_labels(self, metadata: Metadata) -> None:
        self._objective.check_labels(metadata)

    @override
    def loss(self, label: Value, output: Value, *bounds: Value) -> Value:
        return self._objective.likelihood(output, *bounds).loss

    @override
    def _value(self, metadata: Metadata, scores: Array, outputs: Array) -> Pending[float]:
        return metadata.mean_of(self.loss, scores[0], *metadata.once(log_bounds))


def _weighted_log(value: Value, weight: Value) -> Value:
    return weight * log(value)


def _event_score(lower: Value, upper: Value, score: Value, highest: Value) -> Value:
    return where(equal(lower, upper), score - highest, 0.0)


class CoxLogLikelihood(Metric):
    """The partial one, negated, for each event; 0 if there is none."""

    name = "cox_nloglik"

    @override
    def check_labels(self, metadata: Metadata) -> None:
        Cox().check_labels(metadata)

    @override
    def _value(self, metadata: Metadata, scores: Array, outputs: Array) -> Pending[float]:
        backend, events = metadata.backend, metadata.once(risk_sets).events
        if not len(events):
            return Pending.of(0.0)
        risks, highest = total_risks(metadata, scores[0])
        parts = [
            backend.sum(backend.fuse(_weighted_log)(risks, events, out=risks)),
            metadata.mean_of(_event_score, upper_bounds(metadata), scores[0], highest),
            backend.sum(events),
        ]
        weight = metadata.total_weight
        return Pending.all(parts).then(lambda sums: (sums[0] - sums[1] * weight) / sums[2])
