// Moves the rows of each expanded node into its children's lists. The binned data never moves.

#include "tree/binned.cuh"
#include "tree/state.cuh"

constexpr int ROWS_PER_THREAD = PARTITION_CHUNK / ROW_THREADS;
constexpr int CLEARED_PER_ITEM = 8192;
constexpr int MARKERS_PER_TASK = 8;

// Any byte that changes from step to step will do: a stale mark only costs a lookup.
__device__ inline u8 mark_of(Tree tree) { return tree.state().expansion_steps; }

// Marks the rows that store a sparse feature about to be split, so that `partition_rows` need not
// search the others. A thread owns some of one task's rows. Two may mark the same row, but with the
// same value.
extern "C" __global__ void __launch_bounds__(ROW_THREADS)
    mark_rows(const __grid_constant__ Fits fits) {
  const Growth& growth = fits.own();
  const auto count = [](Tree tree) { return tree.state().tasks * MARKERS_PER_TASK; };
  share_items(growth, count, [&](Tree tree, int item) {
    const int feature = tree.nodes()[tree.tasks()[item / MARKERS_PER_TASK].node].split.feature;
    const i64 end = growth.data.feature_starts[feature + 1];
    i64 at = growth.data.feature_starts[feature] + item % MARKERS_PER_TASK * ROW_THREADS;
    for (at += threadIdx.x; at < end; at += MARKERS_PER_TASK * ROW_THREADS)
      store_relaxed(tree.own(growth.marks, growth.sizes.rows) + growth.data.feature_rows[at],
                    mark_of(tree));  // two features may mark one row, with the same value
  });
}

__device__ inline void clear_slots(const Growth& growth) {
  const int pieces = divide_up<i64>(growth.slot_words, CLEARED_PER_ITEM);
  const auto count = [&](Tree tree) { return tree.state().jobs * pieces; };
  share_items(growth, count, [&](Tree tree, int item) {
    const Job& job = tree.jobs()[item / pieces];
    if (!job.accumulates) return;
    i64* words = tree.slot(job.slot).g;
    const i64 begin = (i64)(item % pieces) * CLEARED_PER_ITEM;
    const i64 end = min(begin + CLEARED_PER_ITEM, growth.slot_words);
    for (i64 word = begin + threadIdx.x; word < end; word += blockDim.x) words[word] = 0;
  });
}

// Where this warp writes its `lefts` and `rights`. The left child fills its parent's range from the
// front and the right child from the back, a chunk at a time, so neither needs its size in advance.
__device__ inline int2 reserve(Node* children, int lefts, int rights) {
  __shared__ int2 places[ROW_THREADS / WARP];
  if (lane_id() == 0) places[warp_id()] = make_int2(lefts, rights);
  __syncthreads();
  if (warp_id() == 0) {
    const bool is_warp = lane_id() < ROW_THREADS / WARP;
    const int2 own = is_warp ? places[lane_id()] : make_int2(0, 0);
    const int2 through = make_int2(warp_prefix(own.x), warp_prefix(own.y));
    int left = 0, right = 0;
    if (lane_id() == WARP - 1) {
      left = children[0].anchor + atomicAdd(&children[0].rows, through.x);
      right = children[1].anchor - atomicAdd(&children[1].rows, through.y) - through.y;
    }
    left = __shfl_sync(ALL_LANES, left, WARP - 1);
    right = __shfl_sync(ALL_LANES, right, WARP - 1);
    if (is_warp) places[lane_id()] = make_int2(left + through.x - own.x, right + through.y - own.y);
  }
  __syncthreads();
  return places[warp_id()];
}

// A warp owns a run of the chunk, and keeps its order: rows that were neighbours stay so.
__device__ inline void partition_chunk(Tree tree, int id, int chunk) {
  const BinMatrix& data = tree.growth.data;
  const Node& node = tree.nodes()[id];
  const Feature feature = data.features[node.split.feature];
  const int offset = chunk * PARTITION_CHUNK + warp_id() * WARP * ROWS_PER_THREAD + lane_id();
  const int begin = first_row(id, node), remaining = node.rows - offset;
  const RowList source = tree.rows_at(node.depth);

  // All the loads are issued together, so that their waits overlap.
  int rows[ROWS_PER_THREAD], bin_indices[ROWS_PER_THREAD];
#pragma unroll
  for (int i = 0; i < ROWS_PER_THREAD; ++i)
    rows[i] = i * WARP < remaining ? source[begin + offset + i * WARP] : -1;
  const u8* marks = tree.own(tree.growth.marks, data.rows);
#pragma unroll
  for (int i = 0; i < ROWS_PER_THREAD; ++i) {
    const bool absent =
        rows[i] < 0 || (feature.column == data.columns && marks[rows[i]] != mark_of(tree));
    bin_indices[i] = absent ? -1 : bin_index_at(data, feature, rows[i]);
  }

  const Split split = node.split;
  u32 sides = 0;  // bit i: row i goes left
#pragma unroll
  for (int i = 0; i < ROWS_PER_THREAD; ++i)
    if (rows[i] >= 0)
      sides |= goes_left(feature, split, tree.node_set(id), bin_of(feature, bin_indices[i])) << i;
  const int lefts = warp_sum(__popc(sides));
  const int present = min(max(remaining + lane_id(), 0), WARP * ROWS_PER_THREAD);
  int2 next = reserve(tree.nodes() + node.child, lefts, present - lefts);

  int* target = tree.list_at(node.depth + 1);
#pragma unroll
  for (int i = 0; i < ROWS_PER_THREAD; ++i) {
    const bool left = sides >> i & 1;
    const u32 left_lanes = __ballot_sync(ALL_LANES, left);
    const int rank = __popc(left_lanes & ((1u << lane_id()) - 1));
    if (rows[i] >= 0) target[left ? next.x + rank : next.y + lane_id() - rank] = rows[i];
    next.x += __popc(left_lanes);
    next.y += WARP - __popc(left_lanes);
  }
}

// Divides each task's rows between its children, and zeroes the histograms that will be added into.
// A block owns a chunk of rows at a time. It reads the parent's list, and writes a range of the
// other list that it reserves with atomics. The rows' order may vary, which integer sums ignore.
extern "C" __global__ void __launch_bounds__(ROW_THREADS, 2)
    partition_rows(const __grid_constant__ Fits fits) {
  const Growth& growth = fits.own();
  const auto count = [](Tree tree) { return tree.state().task_chunks; };
  share_items(growth, count, [&](Tree tree, int chunk) {
    const Task task = tree.tasks()[owner_of(chunk, tree.tasks(), tree.state().tasks)];
    partition_chunk(tree, task.node, chunk - task.first_chunk);
  });
  clear_slots(growth);
}
