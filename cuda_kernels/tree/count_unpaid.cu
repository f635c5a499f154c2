// Counts each node's rows that have not paid for a feature, for CEGB's lazy penalty.

#include "tree/state.cuh"

// The features of one word that a node's ancestors split. All its rows have paid for those.
__device__ inline u64 path_bits(const Node* nodes, int id, int word) {
  u64 bits = 0;
  while (id) {
    id = nodes[id].parent;
    const int feature = nodes[id].split.feature;
    if (feature / 64 == word) bits |= 1ULL << feature % 64;
  }
  return bits;
}

// Adds to `unpaid_counts[job][feature]`, which start at zero, in a group of one tree. All warps
// share each job's rows. A lane reads a row's word, and counts two of its 64 features for the warp.
// Warps add their integers with atomics.
extern "C" __global__ void __launch_bounds__(ROW_THREADS, 2)
    count_unpaid(const __grid_constant__ Fits fits) {
  const Growth& growth = fits.own();
  const Tree tree{growth, 0};
  const int features = growth.data.feature_count;
  for (int index = 0; index < tree.state().jobs; ++index) {
    const Job& job = tree.jobs()[index];
    const Node& node = tree.nodes()[job.node];
    const RowList rows = tree.rows_at(node.depth);
    // Each job begins at another block, or the first would get all small ones.
    const i64 begin = (blockIdx.x + index) % gridDim.x * ROW_THREADS + warp_id() * WARP;
    if (!job.search || begin >= node.rows) continue;
    for (int word = 0; 64 * word < features; ++word) {
      const u64* unpaid = growth.unpaid + (i64)word * growth.sizes.rows;
      const u64 open = ~path_bits(tree.nodes(), job.node, word);
      int low = 0, high = 0;
      for (i64 first = begin; first < node.rows; first += gridDim.x * ROW_THREADS) {
        const i64 at = first + lane_id();
        const u64 bits = at < node.rows ? unpaid[rows[first_row(job.node, node) + at]] & open : 0;
#pragma unroll 1
        for (int bit = 0; bit < min(64, features - 64 * word); ++bit) {
          const int count = __popc(__ballot_sync(ALL_LANES, bits >> bit & 1));
          if (bit == lane_id()) low += count;
          if (bit == lane_id() + WARP) high += count;
        }
      }
      int* counts = growth.unpaid_counts + (i64)index * features + 64 * word;
      if (low) atomicAdd(counts + lane_id(), low);
      if (high) atomicAdd(counts + lane_id() + WARP, high);
    }
  }
}
