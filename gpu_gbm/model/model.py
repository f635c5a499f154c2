"""Everything that a model file holds. It has no device state."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from gpu_gbm import dialect
from gpu_gbm.backend.records import HostArray
from gpu_gbm.errors import InputError
from gpu_gbm.model.baseline_hazard import BaselineHazard
from gpu_gbm.model.calibration import Calibration
from gpu_gbm.model.column_encoding import Label
from gpu_gbm.model.forest import Forest
from gpu_gbm.model.format import category_features
from gpu_gbm.model.schema import Schema
from gpu_gbm.params.choices import SURVIVAL_OBJECTIVES


@dataclass(frozen=True, eq=False)
class Model:
    forest: Forest
    schema: Schema
    objective: str | None  # the file's objective line; None leaves scores as they are
    classes: int = 1  # trees in each iteration
    base_scores: tuple[float, ...] = ()  # already part of the first trees; empty if not known
    best_iteration: int = 0  # counted from 1; 0 if there is none
    parameters: Mapping[str, str] = field(default_factory=dict)
    average_output: bool = False  # a random forest: the mean of the iterations, not their sum
    monotone_constraints: str = ""
    class_labels: tuple[Label, ...] = ()  # what the classes are called, if that is known
    first_learning_rate: float = 0.0  # for refit; 0 if it is the learning_rate in `parameters`
    # What resuming needs to the bit, as JSON values. It holds only for exactly these trees.
    state: Mapping[str, Any] = field(default_factory=dict)
    source: str = ""  # a checksum of the data's path, if the command named the file after it
    baseline_hazard: BaselineHazard | None = None  # of cox; it knows which trees it holds for
    target_names: tuple[str, ...] = ()  # of several targets, if they have any
    calibration: Calibration | None = None  # whatever changes its trees must drop it

    @property
    def objective_name(self) -> str:
        return (self.objective or "custom").partition(" ")[0]

    @cached_property
    def quantiles(self) -> tuple[float, ...]:
        """The values of alpha, if it has several."""
        listed = self._objective_setting("alpha")
        return tuple(map(float, listed.split(","))) if "," in listed else ()

    @property
    def targets(self) -> int:
        return int(self._objective_setting("num_target") or 1)

    @property
    def output_names(self) -> tuple[str, ...]:
        """What several quantiles or targets are called; empty if that is not known."""
        return self.target_names or tuple(map(str, self.quantiles))

    @property
    def beyond_lightgbm(self) -> str:
        """What it has that LightGBM cannot represent, if anything."""
        if self.objective_name in SURVIVAL_OBJECTIVES:
            return f"the objective {self.objective_name}"
        return "several quantiles" if self.quantiles else "several targets" * (self.targets > 1)

    def _objective_setting(self, name: str) -> str:
        words = (word.partition(":") for word in (self.objective or "").split(" "))
        return {key: value for key, _, value in words}.get(name, "")

    @property
    def iterations(self) -> int:
        return len(self.forest) // self.classes

    @property
    def averages_raw_scores(self) -> bool:
        sums = dialect.current.sums_random_forests and not self.beyond_lightgbm
        return self.average_output and not sums

    def tree_range(self, start_iteration: int, num_iteration: int) -> tuple[int, int]:
        """The first tree and the one past the last. A `num_iteration` below 1 means all."""
        iterations = self.iterations
        first = min(max(start_iteration, 0), iterations)
        last = min(first + num_iteration, iterations) if num_iteration > 0 else iterations
        return first * self.classes, last * self.classes

    def between(self, first: int, last: int) -> Self:
        """The model of just those trees. It keeps its best iteration if it ends there."""
        ends_at_best = (first, last) == (0, self.best_iteration * self.classes)
        calibration = self.calibration
        stays_calibrated = (
            calibration and not first and calibration.iterations * self.classes <= last
        )
        return replace(
            self,
            forest=self.forest.between(first, last),
            calibration=calibration if stays_calibrated else None,
            base_scores=() if first else self.base_scores,
            best_iteration=self.best_iteration if ends_at_best else 0,
            state=self.state if last - first == len(self.forest) else {},
        )

    def shuffled(self, start_iteration: int, end_iteration: int) -> Self:
        """Those iterations in another order, the same each time. An end below 1 means the last."""
        order = np.arange(self.iterations)
        moved = order[max(start_iteration, 0) : end_iteration if end_iteration > 0 else None]
        np.random.RandomState(0).shuffle(moved)
        firsts = (order * self.classes).tolist()
        forest = Forest.join([self.forest.between(first, first + self.classes) for first in firsts])
        base_scores = self.base_scores if firsts[:1] == [0] or self.average_output else ()
        return replace(self, forest=forest, base_scores=base_scores, state={}, calibration=None)

    def pruned(self) -> Self:
        """Without the plain labels that no split names. They may be people's names or addresses."""
        features = category_features(self.forest)
        codes = self.forest.categories
        encodings = {
            at: own.pruned_to(set(codes[features == at].tolist())) if own.plain else own
            for at, own in self.schema.encodings.items()
        }
        return replace(self, schema=replace(self.schema, encodings=encodings))

    def importance(self, kind: str) -> HostArray:
        """For each feature, how many splits use it or their total gain."""
        if kind not in ("split", "gain"):
            raise InputError(f"importance_type must be 'split' or 'gain', not {kind!r}.")
        internal_nodes = self.forest.internal_nodes
        weights = internal_nodes["gain"] if kind == "gain" else None
        totals = np.bincount(internal_nodes["feature"], weights, minlength=len(self.schema.names))
        return totals.astype(np.float64 if kind == "gain" else np.int32)
