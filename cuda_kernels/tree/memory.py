"""The grower's device memory: the workspace, the schedule, and any copies of the binned data."""

from collections.abc import Sequence

import numpy as np

from gpu_gbm.backend.binning.binned import BinnedData, padded_row_bytes
from gpu_gbm.backend.pending import Pending
from gpu_gbm.backend.records import Array, HostArray
from gpu_gbm.backend.tree.grower import FORCED_SPLIT, GrowthSettings, TreeGroup
from gpu_gbm.backend.tree.workspace import MAX_COPIED_COLUMNS, ZEROED, Workspace

from ..runtime import Gpu
from .kernel_args import GROWTH, QUEUES
from .leaf_lookup import CudaLeafLookup

MIN_COMPACTED_BYTES = 2**24  # with fewer, scheduling each tree costs more than it saves
MAX_COPIED_BYTES = 2**31  # a larger table is not copied by column, to leave the card to its rows
RESULTS = ("states", "internal_nodes", "leaves", "sets")
SCHEDULE = ("tile_counts", "tiles", "tile_columns", "tile_features")


class Memory:
    """`arrays` are bytes, by the names of the fields of `argument` that point to them."""

    def __init__(
        self, gpu: Gpu, data: BinnedData, settings: GrowthSettings, workspace: Workspace, free: int
    ) -> None:
        gpu.require(workspace.bytes, "Growing trees")
        self._gpu = gpu
        self._data = data
        self._settings = settings
        self._workspace = workspace
        self.arrays: dict[str, Array] = {}
        self._argument = np.zeros(1, GROWTH)
        self._argument["params"] = settings.params
        self._argument["sizes"] = workspace.sizes
        self._argument["slot_words"] = workspace.slot_bytes // 8
        self._allocate()
        self._load_data(spare_bytes=(free - workspace.bytes) // 4)
        for name, array in self.arrays.items():
            self._argument[name] = gpu.address(array)

    def _allocate(self) -> None:
        xp = self._gpu.xp
        trees = self._workspace.group_size
        buffers = self._workspace.buffers
        # The results lie in one block, so that one copy fetches them with the trees' states.
        self._result_type = np.dtype(
            [(name, buffers[name].dtype, (trees, *buffers[name].shape)) for name in RESULTS]
        )
        self._results = xp.zeros(self._result_type.itemsize, np.uint8)
        start = 0
        for name, buffer in buffers.items():
            if name in RESULTS:
                self.arrays[name] = self._results[start : start + trees * buffer.bytes]
                start += trees * buffer.bytes
            elif buffer.bytes:
                allocate = xp.zeros if name in ZEROED else xp.empty
                self.arrays[name] = allocate(trees * buffer.bytes, np.uint8)
        self.arrays["queues"] = xp.zeros(QUEUES.itemsize, np.uint8)
        self.arrays["leaf_counts"] = xp.zeros(trees, np.int32)
        self._cutoffs = xp.zeros(self._settings.classes, np.float64)
        self._masks = xp.empty((trees, len(self._data.layout.features)), np.bool_)
        self._keys = xp.empty(trees, np.uint64)

    def _load_data(self, spare_bytes: int) -> None:
        gpu = self._gpu
        data = self._data
        layout = self._data.layout
        settings = self._settings
        fits = data.narrow.size <= min(spare_bytes, MAX_COPIED_BYTES)
        by_column = fits and layout.narrow_columns <= MAX_COPIED_COLUMNS
        self.leaf_lookup = CudaLeafLookup(gpu, data, by_column)
        self._argument["data"] = self.leaf_lookup.record
        self.arrays["interaction_groups"] = gpu.upload(settings.interaction_groups)
        if settings.feature_params is not None:
            self.arrays["feature_params"] = gpu.upload(settings.feature_params)
        forced = settings.forced_splits
        self._forced_splits = gpu.upload(forced) if len(forced) else None
        if settings.has_coupled_penalty:  # a group may then force any of a tree's splits
            size = int(settings.params["num_leaves"][0]) * FORCED_SPLIT.itemsize
            self._group_forced_splits = gpu.xp.empty(size, np.uint8)

        trees = self._workspace.group_size
        full = self._workspace.scheduler.full
        kept = (settings.tree_features or layout.narrow_columns) + len(set(forced["feature"]))
        kept = min(kept, layout.narrow_columns)
        row_bytes = padded_row_bytes(kept)
        pays = row_bytes <= 0.75 * layout.row_bytes and data.narrow.size >= MIN_COMPACTED_BYTES
        self.compacts = pays and trees * data.rows * row_bytes <= spare_bytes
        for name, part in zip(SCHEDULE, full, strict=True):
            self.arrays[name] = gpu.upload(np.repeat(part, trees if self.compacts else 1, axis=0))
        self.arrays["tile_bin_indices"] = data.narrow
        if self.compacts:
            self.arrays["tile_bin_indices"] = gpu.xp.empty((trees, data.rows, row_bytes), np.uint8)
        self._argument["compacted"] = self.compacts
        self._argument["tile_row_bytes"] = self.arrays["tile_bin_indices"].shape[-1]
        self._argument["scheduled_columns"] = full.columns.shape[1]
        self._argument["scheduled_features"] = full.features.shape[1]

    def load(self, group: TreeGroup) -> dict[str, int]:
        """Upload what the tree group has drawn. Returns its fields of the kernels' argument."""
        gpu = self._gpu
        first = group.classes.start
        if group.keys is not None:
            gpu.write(self._keys, group.keys)
        if group.features is not None:
            gpu.write(self._masks, group.features)
            if self.compacts:
                schedule = self._workspace.scheduler.sampled(group.features)
                for name, part in zip(SCHEDULE, schedule, strict=True):
                    gpu.write(self.arrays[name], part)
        if group.feature_params is not None:
            gpu.write(self.arrays["feature_params"], group.feature_params)
        forced_splits = self._forced_splits
        if group.forced_splits is not None:
            gpu.write(forced_splits := self._group_forced_splits, group.forced_splits)
        offset = first * self._data.rows * 4
        return {
            "trees": len(group.classes),
            "gradients": gpu.address(group.gradients) + offset,
            "hessians": 0 if group.hessians is None else gpu.address(group.hessians) + offset,
            "sample": gpu.address(group.rows and group.rows.order),
            "sample_size": gpu.address(group.rows and group.rows.size),
            "masks": 0 if group.features is None else gpu.address(self._masks),
            "keys": 0 if group.keys is None else gpu.address(self._keys),
            "forced_splits": gpu.address(forced_splits),
            "unpaid": gpu.address(group.unpaid),
            "last_cutoffs": gpu.address(self._cutoffs) + first * 8,
        }

    def argument(self, group_fields: dict[str, int]) -> HostArray:
        argument = self._argument.copy()
        for name, value in group_fields.items():
            argument[name] = value
        return argument

    def results(self) -> Pending[np.void]:
        """The RESULTS, as the work queued so far leaves them."""
        result_type = self._result_type
        return self._gpu.fetch(self._results).then(lambda raw: raw.view(result_type)[0])

    def view(self, name: str, dtype: type) -> Array:
        """A buffer as [tree, item], for items of `dtype`."""
        return self.arrays[name].view(dtype).reshape(self._workspace.group_size, -1)

    def read(self, buffer: str, tree: int, first: int, last: int) -> HostArray:
        dtype, (_, *shape) = self._workspace.buffers[buffer]
        entries = np.empty((last - first, *shape), dtype)
        if entries.size:
            found = self._gpu.download(self._from(buffer, tree, first)[: entries.nbytes])
            entries[...] = found.view(dtype).reshape(entries.shape)
        return entries

    def write(self, buffer: str, tree: int, first: int, entries: HostArray) -> None:
        if entries.size:
            self._gpu.write(self._from(buffer, tree, first), entries)

    def channels(self) -> Sequence[Array]:
        hist_bins = self._workspace.scheduler.hist_bins
        words = self._workspace.slot_bytes // 8
        sums = self.arrays["pool"].view(np.int64).reshape(-1, words)
        wide = range(1 if self._settings.constant_hessian else 2)
        counts = (
            self.arrays["pool"]
            .view(np.int32)
            .reshape(-1, 2 * words)[:, 2 * len(wide) * hist_bins :]
        )
        return [
            *(sums[:, channel * hist_bins : (channel + 1) * hist_bins] for channel in wide),
            counts[:, :hist_bins],
        ]

    def _from(self, name: str, tree: int, first: int) -> Array:
        buffer = self._workspace.buffers[name]
        return self.arrays[name][tree * buffer.bytes + first * buffer.bytes // buffer.shape[0] :]
