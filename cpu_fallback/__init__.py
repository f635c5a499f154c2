"""The CPU back end, in NumPy and numba. It is also the reference that the GPU is tested against."""

from contextlib import AbstractContextManager, nullcontext
from functools import cache, partial
from typing import Any

import numpy as np

from gpu_gbm.backend import Backend
from gpu_gbm.backend.binning import Binning
from gpu_gbm.backend.binning.binned import BinnedData
from gpu_gbm.backend.binning.bundling import Bundling
from gpu_gbm.backend.collective import SINGLE_WORKER, Check, Communicator
from gpu_gbm.backend.ops.exact_sum import combine_groups
from gpu_gbm.backend.ops.fusion import ElementwiseFunction, ElementwiseKernel, Fold, fuse
from gpu_gbm.backend.ops.linear import LinearKernels
from gpu_gbm.backend.ops.quantiles import QuantileFinder, QuantileTask
from gpu_gbm.backend.ops.ranking import Queries
from gpu_gbm.backend.pending import Pending
from gpu_gbm.backend.predict.forest import PackedForest, StoppingPredictor
from gpu_gbm.backend.predict.linear import LinearArrays
from gpu_gbm.backend.predict.shap import DfsOrder, Explainer
from gpu_gbm.backend.records import Array, HostArray
from gpu_gbm.backend.tree.grower import Grower, GrowthSettings, LeafLookup, RowSample

from .binning import CpuBinning
from .binning.bundling import CpuBundling
from .ops.compact_rows import compact_rows
from .ops.elementwise import compile_program
from .ops.exact_sum import exact_sum, limbs_by_group
from .ops.linear import CpuLinearKernels
from .ops.quantiles import CpuQuantileFinder
from .ops.queries import CpuQueries
from .ops.radix_select import select
from .predict.forest import ForestPredictor
from .predict.linear import linear_sums
from .predict.shap import ForestExplainer
from .threads import Threads
from .tree.grower import CpuGrower
from .tree.leaf_lookup import CpuLeafLookup


class CpuBackend:
    name = "cpu"
    xp: Any = np

    def __init__(self, threads: Threads) -> None:
        self._threads = threads
        self._compile = partial(compile_program, threads)
        self.description = f"{threads.count} thread{'s' * (threads.count > 1)}"
        self.binning: Binning = CpuBinning(threads)
        self.bundling: Bundling = CpuBundling(threads)
        self.linear: LinearKernels = CpuLinearKernels(threads)

    def active(self) -> AbstractContextManager[object]:
        return nullcontext()

    def require_memory(self, size: int, purpose: str) -> None:
        """The system may swap or compress, so only an allocation can tell."""

    def linked(self, host: Communicator, check: Check) -> AbstractContextManager[Communicator]:
        return nullcontext(host)

    def to_device(self, array: Any) -> Array:
        return array if isinstance(array, np.ndarray) else np.from_dlpack(array, device="cpu")

    def to_host(self, array: Array) -> HostArray:
        return np.asarray(array)

    def fetch(self, array: Array) -> Pending[HostArray]:
        return Pending.of(array.copy())

    def fuse(self, function: ElementwiseFunction, fold: Fold | None = None) -> ElementwiseKernel:
        return fuse(function, fold, self._compile)

    def sum(self, values: Array, row_comm: Communicator = SINGLE_WORKER) -> Pending[float]:
        return Pending.of(exact_sum(self._threads, values, row_comm))

    def select(self, keys: Array, count: int, row_comm: Communicator = SINGLE_WORKER) -> Array:
        return select(self._threads, keys, count, row_comm)

    def compact_rows(self, kept: Array, out: RowSample) -> RowSample:
        return compact_rows(self._threads, kept, out)

    def sum_by(
        self, values: Array, groups: Array, count: int, row_comm: Communicator = SINGLE_WORKER
    ) -> Array:
        return combine_groups(
            self.fuse, *limbs_by_group(self._threads, values, groups, count, row_comm)
        )

    def quantile_finder(self, task: QuantileTask) -> QuantileFinder:
        return CpuQuantileFinder(self._threads, task)

    def queries(self, starts: HostArray) -> Queries:
        return CpuQueries(self._threads, starts)

    def grower(self, data: BinnedData, settings: GrowthSettings) -> Grower:
        return CpuGrower(self._threads, data, settings)

    def leaf_lookup(self, data: BinnedData) -> LeafLookup:
        return CpuLeafLookup(self._threads, data)

    def linear_sums(
        self, forest: LinearArrays, values: Array, leaves: Array, first_tree: int, classes: int
    ) -> Array:
        return linear_sums(self._threads, forest, values, leaves, first_tree, classes)

    def predictor(self, forest: PackedForest) -> StoppingPredictor:
        return ForestPredictor(self._threads, forest)

    def explainer(self, forest: PackedForest, dfs: DfsOrder) -> Explainer:
        return ForestExplainer(self._threads, forest, dfs)


@cache
def create(threads: int) -> Backend:
    return CpuBackend(Threads(threads))
