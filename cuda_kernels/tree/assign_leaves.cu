// Tells each sampled row's leaf in a finished tree.

#include "tree/state.cuh"

// Writes each sampled row's leaf. The rows already lie in their nodes' lists. A thread owns
// positions there and descends the ranges that hold them, which a whole warp nearly always does
// together. A row has one position, and so one writer.
extern "C" __global__ void __launch_bounds__(ROW_THREADS)
    assign_leaves(const __grid_constant__ Fits fits) {
  const Growth& growth = fits.own();
  const auto count = [](Tree tree) { return divide_up<i64>(tree.sample_size(), PARTITION_CHUNK); };
  share_items(growth, count, [&](Tree tree, int chunk) {
    const Node* nodes = tree.nodes();
    int* row_leaves = tree.own(growth.pairs, growth.sizes.rows);  // the pairs are no longer needed
    const i64 last = min((chunk + 1LL) * PARTITION_CHUNK, (i64)tree.sample_size());
    int end = 0, leaf = 0, depth = 0;
    for (i64 at = (i64)chunk * PARTITION_CHUNK + threadIdx.x; at < last; at += blockDim.x) {
      if (at >= end) {
        int id = 0;
        while (nodes[id].child) {  // expansions that were never committed moved rows too
          const int left = nodes[id].child;
          id = left + (at >= nodes[left].anchor + nodes[left].rows);
          if (nodes[id].leaf >= 0) leaf = nodes[id].leaf;
        }
        end = first_row(id, nodes[id]) + nodes[id].rows;
        depth = nodes[id].depth;
      }
      row_leaves[tree.rows_at(depth)[at]] = leaf;
    }
  });
}
