"""The CUDA back end: .cu files, each with its launcher beside it."""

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
from gpu_gbm.errors import DeviceError

from .binning import CudaBinning
from .binning.bundling import CudaBundling
from .nccl import linked
from .ops.compact_rows import compact_rows
from .ops.elementwise import compile_program
from .ops.exact_sum import exact_sum, limbs_by_group
from .ops.linear import CudaLinearKernels
from .ops.quantiles import CudaQuantileFinder
from .ops.queries import CudaQueries
from .ops.radix_select import select
from .predict.forest import ForestPredictor
from .predict.linear import linear_sums
from .predict.shap import ForestExplainer
from .runtime import Gpu
from .transfer import upload
from .tree.grower import CudaGrower
from .tree.leaf_lookup import CudaLeafLookup


class CudaBackend:
    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu
        self._compile = partial(compile_program, gpu)
        self.name = f"cuda:{gpu.index}"
        self.description = gpu.name
        self.xp = gpu.xp
        self.binning: Binning = CudaBinning(gpu)
        self.bundling: Bundling = CudaBundling(gpu)
        self.linear: LinearKernels = CudaLinearKernels(gpu)

    def active(self) -> AbstractContextManager[object]:
        return self._gpu.active()

    def require_memory(self, size: int, purpose: str) -> None:
        self._gpu.require(size, purpose)

    def linked(self, host: Communicator, check: Check) -> AbstractContextManager[Communicator]:
        return linked(self._gpu, host, check) if host.count > 1 else nullcontext(host)

    def to_device(self, array: Any) -> Array:
        is_numbers = isinstance(array, np.ndarray) and array.ndim and not array.dtype.names
        return upload(self._gpu, array) if is_numbers else self._gpu.adopt(array)

    def to_host(self, array: Array) -> HostArray:
        return self._gpu.download(array)

    def fetch(self, array: Array) -> Pending[HostArray]:
        return self._gpu.fetch(array)

    def fuse(self, function: ElementwiseFunction, fold: Fold | None = None) -> ElementwiseKernel:
        return fuse(function, fold, self._compile)

    def sum(self, values: Array, row_comm: Communicator = SINGLE_WORKER) -> Pending[float]:
        return exact_sum(self._gpu, values, row_comm)

    def select(self, keys: Array, count: int, row_comm: Communicator = SINGLE_WORKER) -> Array:
        return select(self._gpu, keys, count, row_comm)

    def compact_rows(self, kept: Array, out: RowSample) -> RowSample:
        return compact_rows(self._gpu, kept, out)

    def sum_by(
        self, values: Array, groups: Array, count: int, row_comm: Communicator = SINGLE_WORKER
    ) -> Array:
        return combine_groups(
            self.fuse, *limbs_by_group(self._gpu, values, groups, count, row_comm)
        )

    def quantile_finder(self, task: QuantileTask) -> QuantileFinder:
        return CudaQuantileFinder(self._gpu, task)

    def queries(self, starts: HostArray) -> Queries:
        return CudaQueries(self._gpu, starts)

    def grower(self, data: BinnedData, settings: GrowthSettings) -> Grower:
        return CudaGrower(self._gpu, data, settings)

    def leaf_lookup(self, data: BinnedData) -> LeafLookup:
        return CudaLeafLookup(self._gpu, data)

    def linear_sums(
        self, forest: LinearArrays, values: Array, leaves: Array, first_tree: int, classes: int
    ) -> Array:
        return linear_sums(self._gpu, forest, values, leaves, first_tree, classes)

    def predictor(self, forest: PackedForest) -> StoppingPredictor:
        return ForestPredictor(self._gpu, forest)

    def explainer(self, forest: PackedForest, dfs: DfsOrder) -> Explainer:
        return ForestExplainer(self._gpu, forest, dfs)


def create(index: int) -> Backend:
    """The back end of GPU `index`, or a DeviceError that says why it cannot be used."""
    try:
        if index >= (count := Gpu.count()):
            raise DeviceError(f"there is no GPU {index}: CUDA sees {count}, numbered from 0")
        return _proven(index)
    except DeviceError:
        raise
    except Exception as error:  # CuPy's errors, from the driver to the compiler, share no base
        raise DeviceError(f"{type(error).__name__}: {error}") from error


@cache
def _proven(index: int) -> Backend:
    """A GPU counts as working once it has compiled and run a kernel."""
    backend = CudaBackend(Gpu(index))
    with backend.active():
        backend.sum(backend.to_device(np.ones(1))).read()
    return backend
