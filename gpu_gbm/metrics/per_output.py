"""The metrics of a model with several quantiles or several targets."""

from dataclasses import dataclass
from statistics import fmean
from typing import override

from gpu_gbm.backend.pending import Pending
from gpu_gbm.backend.records import Array
from gpu_gbm.metrics.base import Metric
from gpu_gbm.objectives.metadata import Metadata


@dataclass(frozen=True)
class MeanOverOutputs(Metric):
    """`parts` has one metric for each output. A target that has no label here is left out."""

    parts: tuple[Metric, ...]

    @property
    @override
    def title(self) -> str:
        return self.parts[0].title

    @property
    @override
    def higher_is_better(self) -> bool:  # type: ignore[override]
        return self.parts[0].higher_is_better

    @override
    def measure(self, metadata: Metadata, scores: Array, outputs: Array) -> Pending[float]:
        values = [
            part.measure(own, scores[k : k + 1], outputs[k : k + 1])
            for k, part in enumerate(self.parts)
            if (own := metadata.of_output(k)).total_weight
        ]
        return Pending.all(values).then(fmean)
