"""The one argument that every growth kernel takes, and the source that they are compiled from."""

import numpy as np

from gpu_gbm.backend.binning import binned
from gpu_gbm.backend.records import record
from gpu_gbm.backend.tree import state, tiles
from gpu_gbm.backend.tree.grower import BEST_THRESHOLD, TREE_PARAMS, GrowthSettings
from gpu_gbm.backend.tree.workspace import BUFFER_TYPES

from ..source import c_type, pointer, source
from .leaf_lookup import BIN_MATRIX

ROW_THREADS = 512
BUILD_THREADS = 1024
SEARCH_THREADS = 512  # float64 gains need twice the registers that 1,024 threads would have
PARTITION_CHUNK = 8 * ROW_THREADS

QUEUES = record(
    "Queues",
    build=np.int32,  # items claimed in this expansion step; `plan` rewinds both
    find_best_splits=np.int32,
    finished=np.int32,  # trees of the tree group; the first fit counts those of all
)

GROWTH = record(
    "Growth",
    params=TREE_PARAMS,
    sizes=state.SIZES,
    data=BIN_MATRIX,
    feature_params=pointer("const FeatureParams"),
    interaction_groups=pointer("const unsigned long long"),
    # The tree group. Arrays start at its first class; null means that there is none.
    trees=np.int32,
    gradients=pointer("const float"),
    hessians=pointer("const float"),
    sample=pointer("const int"),
    sample_size=pointer("const int"),
    masks=pointer("const bool"),
    keys=pointer("const unsigned long long"),
    forced_splits=pointer("const ForcedSplit"),
    unpaid=pointer("const unsigned long long"),
    last_cutoffs=pointer("double"),
    condition=np.uint64,  # of the graph that repeats the expansion steps
    # The schedule, and the one-byte columns in its order.
    tile_counts=pointer("const TileCounts"),
    tiles=pointer("const Tile"),
    tile_columns=pointer("const TileColumn"),
    tile_features=pointer("const TileFeature"),
    tile_bin_indices=pointer("unsigned char"),
    tile_row_bytes=np.int64,
    scheduled_columns=np.int32,
    scheduled_features=np.int32,
    compacted=np.int32,
    # The workspace.
    **{name: pointer(c_type(np.dtype(dtype))) for name, dtype in BUFFER_TYPES.items()},
    leaf_counts=pointer("int"),
    slot_words=np.int64,
    queues=pointer("Queues"),
)


def growth_source(
    settings: GrowthSettings, has_categorical: bool, lanes: int, in_graph: bool, fits: int = 1
) -> str:
    """All growth kernels, with the constants that they share with the CPU."""
    shared = {
        name: value
        for module in (binned, state, tiles)
        for name, value in vars(module).items()
        if name.isupper() and isinstance(value, int | float)
    }
    has_cegb = settings.has_feature_penalties or settings.params["cegb_penalty_split"][0] > 0
    return source(
        "tree/find_splits.cu",
        "tree/compact.cu",
        "tree/partition.cu",
        "tree/plan.cu",
        "tree/assign_leaves.cu",
        *["tree/count_unpaid.cu"] if has_cegb else [],
        CONSTANT_HESSIAN=int(settings.constant_hessian),
        HAS_CATEGORICAL=int(has_categorical),
        IS_CONSTRAINED=int(settings.feature_params is not None),
        HAS_FORCED_SPLITS=int(len(settings.forced_splits) > 0 or settings.has_coupled_penalty),
        HAS_CEGB=int(has_cegb),
        IN_WHILE_GRAPH=int(in_graph),
        FITS=fits,
        LANES=lanes,
        ROW_THREADS=ROW_THREADS,
        BUILD_THREADS=BUILD_THREADS,
        SEARCH_THREADS=SEARCH_THREADS,
        PARTITION_CHUNK=PARTITION_CHUNK,
        BEST_THRESHOLD=BEST_THRESHOLD,
        **shared,
    )
