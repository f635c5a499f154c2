// Ends an expansion step and writes the next one's work. A block owns a tree.

#include "tree/best_first.cuh"
#include "tree/gain.cuh"
#include "tree/jobs.cuh"
#include "tree/monotone.cuh"
#include "tree/node_sampling.cu"
#include "tree/speculation.cuh"

#if IN_WHILE_GRAPH && defined(__CUDACC__)
extern "C" __device__ __cudart_builtin__ void cudaGraphSetConditional(u64 handle, u32 value);
#endif

// Gives each new node the best of its tiles' splits. A warp owns a job.
__device__ inline void collect_splits(Tree tree) {
  const Growth& growth = tree.growth;
  for (int index = warp_id(); index < tree.state().jobs; index += warps_in_block()) {
    const Job& job = tree.jobs()[index];
    Node& node = tree.nodes()[job.node];
    const Split* splits = growth.candidates + tree.candidate(index, 0);
    Candidate best = {};  // its threshold stands for its tile
    for (int tile = lane_id(); job.search && tile < tree.tile_counts().searched; tile += WARP)
      offer(best, {splits[tile].gain, splits[tile].feature, splits[tile].order, tile});
    best = warp_best(best);
    const Split split = best.gain > 0 ? splits[best.threshold] : Split{};
    const int* set =
        growth.candidate_sets + tree.candidate(index, best.threshold) * growth.sizes.set_size;
    for (int i = lane_id(); i < split.set_size; i += WARP) tree.node_set(job.node)[i] = set[i];
    if (lane_id()) continue;
    node.split = split;
    if (node.slot >= 0 && !keeps_slot(tree, node))
      tree.free_slots()[atomicAdd(&tree.state().free_slots, 1)] = node.slot, node.slot = -1;
  }
}

__device__ inline double output_of_child(Tree tree, const Node& parent, int side) {
  const TreeParams& params = tree.growth.params;
  const double l2 = has_forced_threshold(parent.split)
                        ? params.lambda_l2
                        : children_l2(params, tree.growth.data.features[parent.split.feature]);
  return child_output(params, side_of(params, tree.state(), child_sums(parent, side), l2),
                      {parent.output, parent.low, parent.high});
}

__device__ inline void start_node(Node& node, Sums sums, double output, double low, double high) {
  node.sums = sums;
  node.output = output;
  node.low = low;
  node.high = high;
  node.split.gain = node.child = node.depth = node.rows = 0;
  node.parent = node.internal = node.leaf = node.slot = node.forced = -1;
}

// Writes child `id`, all but its slot.
__device__ inline void make_child(Tree tree, int parent_id, int side, int id, double output,
                                  double sibling) {
  const Growth& growth = tree.growth;
  const Node& parent = tree.nodes()[parent_id];
  Node& node = tree.nodes()[id];
  start_node(node, child_sums(parent, side), output, parent.low, parent.high);
  node.key = child_key(parent.key, side);
  node.parent = parent_id;
  node.depth = parent.depth + 1;
  if (is_forced(parent)) {
    const ForcedSplit& forced = growth.forced_splits[parent.forced];
    node.forced = side ? forced.right : forced.left;
  }
  node.anchor = first_row(parent_id, parent) + side * parent.rows;
  if (const int monotone =
          IS_CONSTRAINED ? growth.feature_params[parent.split.feature].monotone : 0) {
    const double bound = growth.params.is_intermediate ? sibling : (node.output + sibling) / 2;
    if ((monotone > 0) == side) node.low = bound;
    else node.high = bound;
  }
  const int words = growth.sizes.group_words;
  for (int word = 0; word < words; ++word)
    tree.node_groups(id)[word] =
        tree.node_groups(parent_id)[word] &
        growth.interaction_groups[(i64)parent.split.feature * words + word];
}

// Makes the children of as many picked nodes as the pool has slots for. A thread owns a child.
__device__ inline void expand(Tree tree, const int* picked, int picks) {
  TreeState& state = tree.state();
  const int task = threadIdx.x / 2, side = threadIdx.x % 2, id = state.nodes + threadIdx.x;
  const int parent_id = picked[task < picks ? task : 0], free_slots = state.free_slots;
  Node& parent = tree.nodes()[parent_id];
  Job job = {id, task < picks ? child_mode(tree, parent, side) : SKIP};
  const int taken = block_prefix<int>(job.mode == BUILD).before + (job.mode == BUILD);
  const bool fits = __shfl_sync(ALL_LANES, taken, lane_id() | 1) <= free_slots && task < picks;
  const int used = __syncthreads_count(fits && job.mode == BUILD), jobs = __syncthreads_count(fits);

  job.slot = job.mode == SUBTRACT ? parent.slot : -1;
  if (fits && job.mode == BUILD) job.slot = tree.free_slots()[free_slots - taken];
  job.sibling_slot = __shfl_xor_sync(ALL_LANES, job.slot, 1);
  const Prefix<int> chunks =
      block_prefix(fits && !side ? (int)divide_up<i64>(parent.rows, PARTITION_CHUNK) : 0);
  const double output = fits ? output_of_child(tree, parent, side) : 0;
  const double sibling = __shfl_xor_sync(ALL_LANES, output, 1);
  if (fits) {
    make_child(tree, parent_id, side, id, output, sibling);
    tree.nodes()[id].slot = job.slot;
    job.search = can_split(tree, child_sums(parent, side), parent.depth + 1);
    if (!side) parent.child = id, tree.tasks()[task] = {parent_id, chunks.before};
  }
  write_jobs(tree, jobs, job, child_sums(parent, side).n);
  if (threadIdx.x) return;
  state.nodes += jobs;
  state.free_slots -= used;
  state.jobs = jobs;
  state.tasks = jobs / 2;
  state.task_chunks = chunks.total;
}

// Makes the next expansion step search node `id` alone. The whole block calls it.
__device__ inline void search_one_node(Tree tree, int id) {
  TreeState& state = tree.state();
  Node& node = tree.nodes()[id];
  Job job = {id};
  if (threadIdx.x == 0) {
    job.mode = node.slot >= 0     ? STORED
               : state.not_finite ? SKIP
                                  : mode_from_rows(tree, node.sums, node.depth);
    job.search = job.mode != SKIP;
    if (job.mode == BUILD) node.slot = tree.free_slots()[--state.free_slots];
    job.slot = node.slot;
    state.jobs = 1;
    state.tasks = state.task_chunks = 0;
  }
  write_jobs(tree, 1, job, node.sums.n);
}

// Brings a leaf's monotone bounds up to date, and tells whether its split no longer keeps to them.
// Bounds only lower gains, so that need not be known until the leaf is the best.
__device__ inline bool is_outdated(Tree tree, int id) {
  const Node& node = tree.nodes()[id];
  const double output = output_of_child(tree, node, threadIdx.x % 2);
  tighten(tree, id);
  __syncthreads();
  return __syncthreads_or(output < node.low || output > node.high);
}

// Frees a leaf of its forced split if that, or an earlier one, gains nothing; and tells. The whole
// block calls it.
__device__ inline bool is_released(Tree tree, int id) {
  Node& node = tree.nodes()[id];
  const bool fails = is_forced(node) && (node.split.gain <= 0 || tree.state().forcing_ended);
  __syncthreads();
  if (fails && threadIdx.x == 0) tree.state().forcing_ended = true, node.forced = -1;
  return fails;
}

// Makes each root, whose sums `quantize` has left in place, and its job. A block owns a tree, and
// touches no other's state.
extern "C" __global__ void __launch_bounds__(BUCKETS)
    start_trees(const __grid_constant__ Fits fits) {
  const Growth& growth = fits.own();
  const Tree tree{growth, (int)blockIdx.x};
  TreeState& state = tree.state();
  Node& root = tree.nodes()[0];
  for (int i = threadIdx.x; i < growth.sizes.slots; i += blockDim.x) tree.free_slots()[i] = i;
  for (int i = threadIdx.x; i < growth.sizes.group_words; i += blockDim.x)
    tree.node_groups(0)[i] = ~0ULL;
  if (threadIdx.x == 0) {
    const Sums sums = make_sums(root.sums.g, root.sums.h, root.sums.n);
    const Side side = side_of(growth.params, state, sums, growth.params.lambda_l2);
    start_node(root, sums, plain_output(growth.params, side), -infinity(), infinity());
    root.leaf = 0;
    root.rows = root.anchor = tree.sample_size();
    root.key = growth.keys ? growth.keys[tree.index] : 0;
    root.forced = growth.forced_splits ? 0 : -1;
    state.forcing_ended = false;
    state.nodes = state.leaves = 1;
    state.free_slots = growth.sizes.slots;
    state.cutoff = infinity();
    if (tree.index == 0) *growth.queues = {};
  }
  __syncthreads();
  search_one_node(tree, 0);
}

// Collects the new splits, commits those that best-first growth would make, and writes the next
// step's work or the finished tree. A block owns a tree. Blocks share only the queues: the first
// rewinds them, and the last tree of all the fits ends the graph's loop.
extern "C" __global__ void __launch_bounds__(BUCKETS)
    plan(const __grid_constant__ Fits fits) {
  const Growth& growth = fits.own();
  __shared__ int picked[MAX_TASKS];
  const Tree tree{growth, (int)blockIdx.x};
  TreeState& state = tree.state();
  if (threadIdx.x == 0 && tree.index == 0)
    growth.queues->build = growth.queues->find_best_splits = 0;
  if (state.done) return;
  collect_splits(tree);
  const int next_best = commit_best_first(tree);
  if (threadIdx.x == 0) ++state.expansion_steps;
  if (next_best >= 0) {
    if ((HAS_FORCED_SPLITS && is_released(tree, next_best)) ||
        (IS_CONSTRAINED && growth.params.is_intermediate && is_outdated(tree, next_best)))
      return search_one_node(tree, next_best);
    return expand(tree, picked, speculate(tree, next_best, picked));
  }

  write_tree(tree);
  __syncthreads();
  if (threadIdx.x) return;
  state.done = true;
  growth.last_cutoffs[tree.index] = state.leaves > 1 ? state.cutoff : 0;
  state.tasks = state.task_chunks = state.jobs = state.job_chunks = 0;
  growth.leaf_counts[tree.index] = state.leaves;
#if IN_WHILE_GRAPH
  if (atomicAdd(&fits.at[0].queues->finished, 1) == growth.trees * (int)gridDim.y - 1)
    cudaGraphSetConditional(growth.condition, 0);
#endif
}

// Cuts the jobs into chunks again, once `partition_rows` has told how many of each node's rows this
// worker has. A block owns a tree, and a thread a job.
extern "C" __global__ void __launch_bounds__(BUCKETS)
    recut_jobs(const __grid_constant__ Fits fits) {
  const Growth& growth = fits.own();
  const Tree tree{growth, (int)blockIdx.x};
  const int count = tree.state().jobs;
  const Job job = (int)threadIdx.x < count ? tree.jobs()[threadIdx.x] : Job{};
  write_jobs(tree, count, job, tree.nodes()[job.node].rows);
}
