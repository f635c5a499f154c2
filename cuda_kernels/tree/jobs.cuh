// Decides how each node gets its histogram, and which histograms stay in the pool.

#include "tree/state.cuh"

__device__ inline bool can_split(Tree tree, Sums sums, int depth) {
  const TreeParams& params = tree.growth.params;
  if (depth >= params.max_depth) return false;
  if (HAS_FORCED_SPLITS && depth < params.forced_depth) return true;
  return sums.n / 2 >= params.min_data_in_leaf &&
         sums.h * tree.state().hessian_scale >= 2 * params.min_sum_hessian_in_leaf;
}

// How a node gets a histogram from its own rows. Outliers can only be added in the pool.
__device__ inline int mode_from_rows(Tree tree, Sums sums, int depth) {
  if (!can_split(tree, sums, depth)) return SKIP;
  return sums.n <= tree.growth.sizes.direct_rows && !tree.state().has_outliers ? DIRECT : BUILD;
}

__device__ inline Sums child_sums(const Node& node, int side) {
  return side ? node.sums - node.split.left : node.split.left;
}

__device__ inline int larger_side(const Node& node) {
  return node.split.left.n < child_sums(node, 1).n;
}

__device__ inline int child_mode(Tree tree, const Node& parent, int side) {
  if (parent.slot >= 0) return side == larger_side(parent) ? SUBTRACT : BUILD;
  return mode_from_rows(tree, child_sums(parent, side), parent.depth + 1);
}

// A histogram is kept if subtracting from it will pay, and the node has enough of the rows: so few
// nodes do that the pool always has two free slots, and nothing is ever evicted.
__device__ inline bool keeps_slot(Tree tree, const Node& node) {
  return node.split.gain > 0 &&
         mode_from_rows(tree, child_sums(node, larger_side(node)), node.depth + 1) == BUILD &&
         (i64)node.sums.n * tree.growth.sizes.kept_slots >= tree.nodes()[0].sums.n;
}

// Cuts the jobs' rows into chunks that fill whole waves of blocks. The first `count` threads each
// own a job of `node_rows` rows; the whole block calls it.
__device__ inline void write_jobs(Tree tree, int count, Job job, int node_rows) {
  const Sizes& sizes = tree.growth.sizes;
  const int rows = (int)threadIdx.x < count && job.mode == BUILD ? node_rows : 0;
  const i64 total = block_prefix(rows).total;
  const i64 waves = total / ((i64)sizes.max_chunk * sizes.chunks_in_flight) + 1;
  // Each job but one may round up by a chunk, and one chunk too many would take a wave of its own.
  const i64 capacity = waves * sizes.chunks_in_flight, builds = __syncthreads_count(rows);
  const i64 even = total / max(capacity - builds + 1, (capacity + 1) / 2) + 1;
  const i64 chunk_rows = min(max(even, (i64)sizes.min_chunk), (i64)sizes.max_chunk);
  job.chunks = divide_up<i64>(rows, chunk_rows);
  const Prefix<int> chunks = block_prefix(job.chunks);
  job.first_chunk = chunks.before;
  job.accumulates =
      job.mode == BUILD && (job.chunks > 1 || tree.state().has_outliers || sizes.always_adds);
  if ((int)threadIdx.x < count) tree.jobs()[threadIdx.x] = job;
  if (threadIdx.x == 0) tree.state().job_chunks = chunks.total;
}
