"""What a device must do. Everything above this contract is written once, for all devices."""

from contextlib import AbstractContextManager
from typing import Any, Protocol

from gpu_gbm.backend.binning import Binning
from gpu_gbm.backend.binning.binned import BinnedData
from gpu_gbm.backend.binning.bundling import Bundling
from gpu_gbm.backend.collective import SINGLE_WORKER, Check, Communicator
from gpu_gbm.backend.ops.fusion import ElementwiseFunction, ElementwiseKernel, Fold
from gpu_gbm.backend.ops.linear import LinearKernels
from gpu_gbm.backend.ops.quantiles import QuantileFinder, QuantileTask
from gpu_gbm.backend.ops.ranking import Queries
from gpu_gbm.backend.pending import Pending
from gpu_gbm.backend.predict.forest import PackedForest, StoppingPredictor
from gpu_gbm.backend.predict.linear import LinearArrays
from gpu_gbm.backend.predict.shap import DfsOrder, Explainer
from gpu_gbm.backend.records import Array, HostArray
from gpu_gbm.backend.tree.grower import Grower, GrowthSettings, LeafLookup, RowSample


class Backend(Protocol):
    """One device. Given the same input, every back end gives the same bits."""

    name: str  # "cpu" or "cuda:N"
    description: str  # for people: the card's name, or the number of threads
    xp: Any  # the array module, NumPy or CuPy
    binning: Binning
    bundling: Bundling
    linear: LinearKernels

    def active(self) -> AbstractContextManager[object]:
        """Make this the current device. Every other call belongs inside."""

    def require_memory(self, size: int, purpose: str) -> None:
        """Raise if `size` more bytes are known not to fit."""

    def linked(self, host: Communicator, check: Check) -> AbstractContextManager[Communicator]:
        """The workers of `host`, over their devices' own links if they have any."""

    def to_device(self, array: Any) -> Array:
        """A NumPy, CuPy or DLPack array in this device's memory, copied only if it is elsewhere."""

    def to_host(self, array: Array) -> HostArray:
        """One of this device's arrays, as a NumPy array."""

    def fetch(self, array: Array) -> Pending[HostArray]:
        """A copy of a contiguous array as the work queued so far leaves it, without waiting."""

    def fuse(self, function: ElementwiseFunction, fold: Fold | None = None) -> ElementwiseKernel:
        """Turn an elementwise function into one pass over memory."""

    def sum(self, values: Array, row_comm: Communicator = SINGLE_WORKER) -> Pending[float]:
        """The sum of a contiguous float64 array, which does not depend on the values' order.

        Here and below, `row_comm` joins the workers whose arrays together make the whole.
        """

    def select(self, keys: Array, count: int, row_comm: Communicator = SINGLE_WORKER) -> Array:
        """A cut, int64 [1], that the `count` smallest of `keys` are at most and the rest exceed.

        Keys are int64, not negative, and distinct at the cut.
        """

    def compact_rows(self, kept: Array, out: RowSample) -> RowSample:
        """List the rows where `kept` is true, and then the others."""

    def sum_by(
        self, values: Array, groups: Array, count: int, row_comm: Communicator = SINGLE_WORKER
    ) -> Array:
        """Such a sum for each of `count` groups, left on the device. `groups` is int32."""

    def quantile_finder(self, task: QuantileTask) -> QuantileFinder:
        """Set aside the memory to find quantiles."""

    def queries(self, starts: HostArray) -> Queries:
        """Get ready to rank the rows between each of `starts` and the next."""

    def grower(self, data: BinnedData, settings: GrowthSettings) -> Grower:
        """Set aside the memory to grow trees on `data`."""

    def leaf_lookup(self, data: BinnedData) -> LeafLookup:
        """Get ready to send the rows of `data` down grown trees."""

    def linear_sums(
        self, forest: LinearArrays, values: Array, leaves: Array, first_tree: int, classes: int
    ) -> Array:
        """float64 [row, class]: the sums of the outputs of `leaves`, added in the trees' order.

        `values` is float64 [row, column] and `leaves` is int32 [row, tree], both in C order.
        """

    def predictor(self, forest: PackedForest) -> StoppingPredictor:
        """Load a forest for prediction from raw values."""

    def explainer(self, forest: PackedForest, dfs: DfsOrder) -> Explainer:
        """Load a forest and its depth-first order, for SHAP values."""
