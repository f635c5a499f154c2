"""DART: each iteration is fitted without some earlier ones, which then share their weight with it.

Leaf values are kept on a grid coarse enough for their sums to be exact. Trees can then leave and
rejoin the scores without a trace, and a resumed fit sees the very scores that it left.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, override

import numpy as np

from gpu_gbm.backend import Backend
from gpu_gbm.backend.ops import random
from gpu_gbm.backend.pending import Pending
from gpu_gbm.backend.records import Array, HostArray
from gpu_gbm.backend.tree.grower import GrownTrees
from gpu_gbm.boosting.gbdt import GBDT, CustomObjective, InitialModel
from gpu_gbm.boosting.tree_store import NewTrees
from gpu_gbm.data.table import Table
from gpu_gbm.model.forest import Forest
from gpu_gbm.params import Params

GRID_BITS = 44  # sums stay exact up to 2**9 times the first iteration's largest output
LEAST_MEAN = 1e-150  # of the weights; its square is a divisor


@dataclass(frozen=True)
class Dropout:
    iterations: list[int]
    rate: float  # for the new trees
    factor: float  # for the dropped ones


class DropWeights:
    """Iterations before the first that has a weight come from another kind of fit, and stay put."""

    def __init__(self, state: Mapping[str, Any]) -> None:
        self.weights: list[float] = [float(weight) for weight in state.get("dart_weights", ())]
        self._grid = float(state.get("dart_grid", 0))

    def state(self) -> dict[str, Any]:
        return {"dart_weights": list(self.weights), "dart_grid": self._grid}

    def draw(self, params: Params, iteration: int, iterations: int) -> Dropout:
        weights = np.array(self.weights)
        rate = params.learning_rate
        uniforms = random.uniforms(
            random.key(params.drop_seed, "drop", iteration), 1 + len(weights)
        )
        if uniforms[0] < params.skip_drop or not len(weights):
            return Dropout([], rate, 1.0)
        most = params.max_drop if params.max_drop > 0 else len(weights)
        chances = np.full(len(weights), min(params.drop_rate, most / len(weights)))
        if not params.uniform_drop:
            mean = max(math.fsum(weights) / len(weights), LEAST_MEAN)
            chances = min(params.drop_rate, most / (mean * mean * len(weights))) * weights / mean
        dropped = np.flatnonzero(uniforms[1:] < chances)[:most] + iterations - len(weights)
        shares = len(dropped) + (rate if params.xgboost_dart_mode and len(dropped) else 1)
        return Dropout(dropped.tolist(), rate / shares, len(dropped) / shares)

    def record(self, dropout: Dropout, iterations: int) -> None:
        """Note that one more iteration has joined the `iterations` before it."""
        for iteration in dropout.iterations:
            self.weights[iteration - iterations] *= dropout.factor
        self.weights.append(dropout.rate)

    def set_grid(self, largest: float) -> None:
        self._grid = self._grid or 2.0 ** (math.frexp(largest)[1] - GRID_BITS)

    def on_grid(self, values: HostArray) -> HostArray:
        rounded: HostArray = np.rint(values / self._grid) * self._grid + 0.0
        return rounded

    def rescale(self, trees: Forest, factor: float, biases: HostArray) -> None:
        """Scale `trees` in place, all but the base scores that they carry."""
        counts = trees.trees["leaves"]
        for nodes, sizes in ((trees.leaves, counts), (trees.internal_nodes, counts - 1)):
            bias = np.repeat(biases, sizes)
            nodes["value"] = self.on_grid((nodes["value"] - bias) * factor) + bias
        trees.trees["shrinkage"] *= factor
        if trees.linear:  # these trees are ordinary, but an earlier fit's are not
            trees.linear.models["constant"] = trees.leaves["value"]


class DART(GBDT):
    def __init__(
        self, backend: Backend, params: Params, table: Table, init_model: InitialModel | None = None
    ) -> None:
        super().__init__(backend, params, table, init_model)
        state = init_model.state if init_model and "dart_weights" in init_model.state else {}
        self._dart = DropWeights(
            state if init_model and state and self._rebinner.fits(init_model.forest) else {}
        )
        self._dropout = Dropout([], params.learning_rate, 1.0)

    @override
    def add_validation(self, table: Table, initial_scores: Array | None = None) -> None:
        if len(self._dart.weights) == self.iterations:  # the earlier trees may have changed too
            self._inherited, initial_scores = 0, None
        super().add_validation(table, initial_scores)

    @override
    def step(self, custom: CustomObjective | None = None) -> Pending[bool]:
        has_split = super().step(custom)
        self._replay_dropped(1.0)
        return has_split

    @property
    @override
    def _sets_values_on_host(self) -> bool:
        return True

    @override
    def _scores_to_fit(self) -> Array:
        """Without the trees that are dropped, which `step` puts back."""
        self._dropout = self._dart.draw(self._params, self._next_iteration, self.iterations)
        self._replay_dropped(-1.0)
        return super()._scores_to_fit()

    @override
    def _state(self) -> dict[str, Any]:
        return super()._state() | self._dart.state()

    @override
    def _shrinkage(self) -> tuple[float, float]:
        return self._dropout.rate, self.objective.max_step

    @override
    def _rounding(self, trees: GrownTrees) -> Callable[[HostArray], HostArray]:
        rate, max_step = self._shrinkage()
        used = np.arange(trees.leaves.shape[1]) < trees.leaf_counts[:, None]
        largest = min(np.abs(trees.leaves["output"][used]).max(), max_step / rate)
        self._dart.set_grid(np.abs([*self.base_scores, largest]).max())
        return self._dart.on_grid

    @override
    def _keep(self, added: Sequence[NewTrees]) -> None:
        for iteration in self._dropout.iterations:
            trees = self._trees.iteration(iteration)
            self._dart.rescale(trees, self._dropout.factor, self._base_in(iteration))
        self._dart.record(self._dropout, self._trees.iterations)
        super()._keep(added)

    @override
    def _remove_last(self) -> None:
        super()._remove_last()
        del self._dart.weights[-1:]

    def _replay_dropped(self, sign: float) -> None:
        for iteration in self._dropout.iterations:
            self._replay(iteration, self._tables, sign, kept=self._base_in(iteration))

    def _base_in(self, iteration: int) -> HostArray:
        bases = self.base_scores or (0.0,) * len(self._classes)  # an earlier model may not say
        return self._dart.on_grid(np.array(bases) * (iteration == 0))
