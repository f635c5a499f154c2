// Ends a round and writes the next one's work. A block owns a tree.

#include "growth/draws.cu"
#include "growth/gain.cuh"
#include "growth/guess.cuh"
#include "growth/replay.cuh"

__device__ inline bool can_split(Tree tree, Sums sums, int depth) {
  const Rules& rules = tree.growth.rules;
  return depth < rules.max_depth && sums.n / 2 >= rules.min_rows &&
         sums.h * tree.state().hessian_unit >= 2 * rules.min_hessian;
}

// How a node gets a histogram from its own rows. Outliers can only be added in the pool.
__device__ inline int mode_alone(Tree tree, Sums sums, int depth) {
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
  return mode_alone(tree, child_sums(parent, side), parent.depth + 1);
}

// A histogram is kept if subtracting from it will pay, and the node has enough of the rows: so few
// nodes do that the pool always has room for two more, and nothing is ever evicted.
__device__ inline bool keeps_slot(Tree tree, const Node& node) {
  return node.split.gain > 0 &&
         mode_alone(tree, child_sums(node, larger_side(node)), node.depth + 1) == BUILD &&
         (i64)node.sums.n * tree.growth.sizes.kept_slots >= tree.nodes()[0].sums.n;
}

// Gives each new node the best of its tiles' splits. A warp owns a job.
__device__ inline void collect_splits(Tree tree) {
  const Growth& growth = tree.growth;
  for (int index = warp_id(); index < tree.state().jobs; index += warps_in_block()) {
    const Job& job = tree.jobs()[index];
    Node& node = tree.nodes()[job.node];
    Split best = {};
    i64 best_at = 0;
    for (int tile = lane_id(); job.search && tile < tree.tile_counts().scanned; tile += WARP) {
      const Split& split = growth.candidates[tree.candidate(index, tile)];
      if (beats(split.gain, split.feature, split.order, best))
        best = split, best_at = tree.candidate(index, tile);
    }
    const int winner = best_lane(best);
    const int* set =
        growth.candidate_sets + __shfl_sync(ALL_LANES, best_at, winner) * growth.sizes.set_size;
    const int set_size = __shfl_sync(ALL_LANES, best.set_size, winner);
    for (int i = lane_id(); i < set_size; i += WARP) tree.node_set(job.node)[i] = set[i];
    if (lane_id() != winner) continue;
    node.split = best;
    if (node.slot >= 0 && !keeps_slot(tree, node))
      tree.free_slots()[atomicAdd(&tree.state().free_slots, 1)] = node.slot, node.slot = -1;
  }
}

__device__ inline Node new_node(Tree tree, Sums sums, double l2) {
  const TreeState& state = tree.state();
  const Rules& rules = tree.growth.rules;
  Node node = {sums};
  node.output = output_of(
      rules, side_of(rules, sums.g * state.gradient_unit, sums.h * state.hessian_unit, l2));
  node.branch = node.leaf = node.slot = -1;
  return node;
}

// Cuts the jobs' rows into chunks that fill whole waves of blocks. A thread owns a job, if
// `node` is not null; the whole block calls it.
__device__ inline void write_jobs(Tree tree, const Node* node, Job job) {
  const Sizes& sizes = tree.growth.sizes;
  const int rows = node && job.mode == BUILD ? node->sums.n : 0;
  const i64 total = block_prefix(rows).total;
  const i64 waves = total / ((i64)sizes.max_chunk * sizes.wave) + 1;
  const i64 chunk_rows = max(total / (waves * sizes.wave) + 1, (i64)sizes.min_chunk);
  job.chunks = divide_up<i64>(rows, chunk_rows);
  const Prefix<int> chunks = block_prefix(job.chunks);
  job.first_chunk = chunks.before;
  job.accumulates =
      job.mode == BUILD && (job.chunks > 1 || tree.state().has_outliers || sizes.has_overflow);
  if (node) tree.jobs()[threadIdx.x] = job;
  if (threadIdx.x == 0) tree.state().job_chunks = chunks.total;
}

// Makes the children of as many picked nodes as the pool has slots for. A thread owns a child.
__device__ inline void expand(Tree tree, const int* picked, int picks) {
  const Growth& growth = tree.growth;
  TreeState& state = tree.state();
  const int task = threadIdx.x / 2, side = threadIdx.x % 2, id = state.nodes + threadIdx.x;
  const int parent_id = picked[task < picks ? task : 0], free_slots = state.free_slots;
  Node& parent = tree.nodes()[parent_id];
  Job job = {id, task < picks ? child_mode(tree, parent, side) : SKIP};
  const int taken = block_prefix<int>(job.mode == BUILD).before + (job.mode == BUILD);
  const bool fits = __shfl_sync(ALL_LANES, taken, lane_id() | 1) <= free_slots && task < picks;
  const int used = __syncthreads_count(fits && job.mode == BUILD), jobs = __syncthreads_count(fits);

  int slot = job.mode == SUBTRACT ? parent.slot : -1;
  if (fits && job.mode == BUILD) slot = tree.free_slots()[free_slots - taken];
  job.sibling_slot = __shfl_xor_sync(ALL_LANES, slot, 1);
  const Prefix<int> chunks =
      block_prefix(fits && !side ? (int)divide_up<i64>(parent.rows, ROUTE_CHUNK) : 0);
  if (fits) {
    const double l2 = children_l2(growth.rules, growth.data.features[parent.split.feature]);
    Node node = new_node(tree, child_sums(parent, side), l2);
    node.key = child_key(parent.key, side), node.parent = parent_id, node.depth = parent.depth + 1;
    node.slot = slot, node.anchor = first_row(parent_id, parent) + side * parent.rows;
    tree.nodes()[id] = node;
    job.search = can_split(tree, node.sums, node.depth);
    if (!side) parent.child = id, tree.tasks()[task] = {parent_id, chunks.before};
  }
  write_jobs(tree, fits ? tree.nodes() + id : nullptr, job);
  if (threadIdx.x) return;
  state.nodes += jobs, state.free_slots -= used;
  state.jobs = jobs, state.tasks = jobs / 2, state.task_chunks = chunks.total;
}

// Makes the root, whose sums `quantize` has left in place, and its job.
extern "C" __global__ void __launch_bounds__(BUCKETS) start_trees(Growth growth) {
  const Tree tree{growth, (int)blockIdx.x};
  TreeState& state = tree.state();
  Node& root = tree.nodes()[0];
  for (int i = threadIdx.x; i < growth.sizes.slots; i += blockDim.x) tree.free_slots()[i] = i;
  Job job = {};
  if (threadIdx.x == 0) {
    root = new_node(tree, make_sums(root.sums.g, root.sums.h, tree.sample_size()), growth.rules.l2);
    root.leaf = 0, root.rows = root.anchor = root.sums.n;
    root.key = growth.keys ? growth.keys[tree.index] : 0;
    job.mode = state.not_finite ? SKIP : mode_alone(tree, root.sums, 0);
    job.search = job.mode != SKIP;
    state.free_slots = growth.sizes.slots;
    if (job.mode == BUILD) root.slot = --state.free_slots;
    state.nodes = state.leaves = state.jobs = 1;
    if (tree.index == 0) *growth.queues = {};
  }
  write_jobs(tree, threadIdx.x ? nullptr : &root, job);
}

extern "C" __global__ void __launch_bounds__(BUCKETS) plan(Growth growth) {
  __shared__ int picked[MAX_TASKS];
  const Tree tree{growth, (int)blockIdx.x};
  TreeState& state = tree.state();
  if (threadIdx.x == 0 && tree.index == 0) *growth.queues = {};
  if (state.done) return;
  collect_splits(tree);
  const int blocker = replay(tree);
  if (threadIdx.x == 0) ++state.rounds;
  if (blocker >= 0) return expand(tree, picked, guess(tree, blocker, picked));

  write_tree(tree);
  if (threadIdx.x) return;
  state.done = true, growth.last_cutoffs[tree.index] = state.cutoff;
  state.tasks = state.task_chunks = state.jobs = state.job_chunks = 0;
}
