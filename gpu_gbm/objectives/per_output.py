"""Several quantiles or several targets: each output has its own objective and its own trees.

Outputs take the place of classes, so an iteration grows their trees as one tree group.
"""

from dataclasses import dataclass
from typing import override

from gpu_gbm.backend import Backend
from gpu_gbm.backend.records import Array
from gpu_gbm.objectives.base import Objective
from gpu_gbm.objectives.metadata import Metadata
from gpu_gbm.params.values import as_text


@dataclass(frozen=True)
class PerOutput(Objective):
    """`parts` are of one kind and share their link function. `PerOutputLoss` applies them."""

    parts: tuple[Objective, ...]

    @property
    @override
    def name(self) -> str:  # type: ignore[override]
        return self.parts[0].name

    @property
    @override
    def classes(self) -> int:
        return len(self.parts)

    @property
    @override
    def renews_leaves(self) -> bool:  # type: ignore[override]
        return self.parts[0].renews_leaves

    @property
    @override
    def max_step(self) -> float:
        return self.parts[0].max_step

    @override
    def check_labels(self, metadata: Metadata) -> None:
        for target in metadata.targets:
            if target.total_weight:
                self.parts[0].check_labels(target)

    @override
    def transform(self, backend: Backend, scores: Array) -> Array:
        return self.parts[0].transform(backend, scores)

    def _header_with(self, setting: str) -> str | None:
        header = self.parts[0].header
        return header and f"{header} {setting}"


class SeveralTargets(PerOutput):
    @property
    @override
    def header(self) -> str | None:
        return self._header_with(f"num_target:{self.classes}")


@dataclass(frozen=True)
class SeveralQuantiles(PerOutput):
    alphas: tuple[float, ...]

    @property
    @override
    def header(self) -> str | None:
        return self._header_with(f"alpha:{as_text(self.alphas)}")

    @override
    def transform(self, backend: Backend, scores: Array) -> Array:
        """Sorting a row's quantiles uncrosses them, and never raises their total pinball loss."""
        outputs = super().transform(backend, scores)
        return backend.xp.sort(outputs, axis=0) if self.header else outputs
