"""The state of trees while they grow. Both back ends keep it in these records.

A node's best split does not depend on when the node is split. So an *expansion step* expands many
nodes at once: it partitions their rows, builds their children's histograms and finds the children's
best splits. Then `plan` commits the splits that best-first growth would have made, and speculates
on which nodes to expand next.

A *task* is a node to partition, and a *job* is a node that needs a histogram. Sums of gradients and
hessians are in fixed point: integers, which a tree's *scales* turn into real numbers.
"""

import numpy as np

from gpu_gbm.backend.records import record

MAX_TASKS = 256  # nodes that one tree expands in an expansion step
EXPANSIONS_PER_LEAF = 4  # capacity for wasted expansions
# Nodes whose gain is under this share of the last tree's smallest wait their turn.
GAIN_THRESHOLD = 0.8
BUCKETS, BUCKET_SHIFT = 1024, 48  # speculation ranks gains by their bits, 16 buckets an octave
NOISE = 2.0**-46  # a gain under this share of the node's score is rounding error
LEAST_FACTOR = 1e-15  # what the monotone penalty leaves of a gain at the least
UNREACHED = 2.0**62  # no fixed-point sum is this large
FROM_HIGH_END = 2**30  # in the `order` of a set that grew from the high end, beside its size
FORCED_ORDER = -(2**30)  # the `order` of a split whose threshold was given

FAST_BITS = 23  # the histograms' fast path takes integers of up to 2**23 in size
EXPONENTS = 256  # of a float32
FREE_OUTLIERS = 128  # rows that may always leave the fast path
# The scale drops below the largest value only if the median would keep under POOR_BITS bits and
# the drop wins it at least WORTHWHILE_BITS more. It then aims for GOOD_BITS.
POOR_BITS, GOOD_BITS, WORTHWHILE_BITS = 10, 18, 6

# How a job gets its node's histogram.
SKIP = 0  # it needs none
DIRECT = 1  # built and searched in cache, and never stored
BUILD = 2  # built from its rows, into a slot of the pool
SUBTRACT = 3  # its parent's minus its sibling's, in its parent's slot
STORED = 4  # it still has one, and is searched again under tighter bounds

SUMS = record("Sums", g=np.int64, h=np.int64, n=np.int32)  # in fixed point; n is a true count

SPLIT = record(
    "Split",
    gain=np.float64,  # over `min_gain_to_split`; 0: no split
    left=SUMS,
    feature=np.int32,
    order=np.int32,  # among a feature's equal gains, the lowest wins
    threshold=np.int32,  # a bin: the last that goes left, or the last to join a set
    default_left=np.int32,
    set_size=np.int32,
)

NODE = record(
    "Node",
    sums=SUMS,
    split=SPLIT,
    output=np.float64,
    low=np.float64,  # monotone bounds on its children's outputs
    high=np.float64,
    key=np.uint64,  # a hash of the path from the root
    feature_cut=np.uint64,  # features whose hash is above this are not searched
    parent=np.int32,
    child=np.int32,  # the left one, which is odd and just before the right; 0: not expanded
    internal=np.int32,  # its number as an internal node once its split is committed, else -1
    leaf=np.int32,  # its number as a leaf once its parent's split is committed, else -1
    depth=np.int32,
    slot=np.int32,  # in the histogram pool; -1: none
    bucket=np.int32,
    forced=np.int32,  # the forced split that it is to make; -1: none
    anchor=np.int32,  # in the row list: where a left child's rows begin, and any other's end
    rows=np.int32,  # how many it has there; `sums.n` would also count other workers' rows
)

HEAP_ENTRY = record("HeapEntry", priority=np.uint32, node=np.int32, leaf=np.int32)
TASK = record("Task", node=np.int32, first_chunk=np.int32)
JOB = record(
    "Job",
    node=np.int32,
    mode=np.int32,
    search=np.int32,  # if not, it is built only for its sibling's sake
    slot=np.int32,
    sibling_slot=np.int32,
    first_chunk=np.int32,
    chunks=np.int32,
    accumulates=np.int32,  # several writers add into its slot, which must start at zero
)

TREE_STATE = record(
    "TreeState",
    gradient_scale=np.float64,
    hessian_scale=np.float64,
    cutoff=np.float64,  # the smallest gain committed, once the tree is done
    has_outliers=np.int32,
    not_finite=np.int32,
    done=np.int32,
    forcing_ended=np.int32,  # a forced split has gained nothing
    expansion_steps=np.int32,
    nodes=np.int32,
    leaves=np.int32,
    heap_size=np.int32,
    free_slots=np.int32,
    tasks=np.int32,
    task_chunks=np.int32,
    jobs=np.int32,
    job_chunks=np.int32,
)

SIZES = record(
    "Sizes",
    rows=np.int32,
    hist_bins=np.int32,  # of a stored histogram
    tiles=np.int32,
    max_nodes=np.int32,
    max_tasks=np.int32,
    set_size=np.int32,
    group_words=np.int32,
    slots=np.int32,  # per tree
    kept_slots=np.int32,  # a node keeps its slot if it has 1 / kept_slots of the rows
    direct_rows=np.int32,  # a node of up to this many rows is cheaper to build than to store
    always_adds=np.int32,  # a tile is too large for the cache, or a node may have no rows here
    first_built=np.int32,  # this worker's histogram bins; see parallel.py
    end_built=np.int32,
    first_searched=np.int32,
    end_searched=np.int32,
    partition_chunk=np.int32,
    min_chunk=np.int32,
    max_chunk=np.int32,
    # A step expands the likeliest 1 / speculation_factor of the splits still to make.
    speculation_factor=np.int32,
    chunks_in_flight=np.int32,  # how many chunks of one tree keep the device busy
)
