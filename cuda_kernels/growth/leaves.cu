// Tells each row's leaf in a finished tree.

#include "growth/tree.cuh"
#include "growth/walk.cu"

// Sampled rows already lie in their nodes' lists. A thread owns positions there and walks down the
// ranges that hold them, which a whole warp nearly always does together. The other rows walk by
// bins.
extern "C" __global__ void __launch_bounds__(ROW_THREADS) assign_leaves(Growth growth) {
  const auto count = [&](Tree) { return divide_up<i64>(growth.sizes.rows, ROUTE_CHUNK); };
  share_items(growth, count, [&](Tree tree, int chunk) {
    const Node* nodes = tree.nodes();
    int* row_leaves = tree.own(growth.pairs, growth.sizes.rows);  // the pairs are no longer needed
    const i64 last = min((chunk + 1LL) * ROUTE_CHUNK, (i64)growth.sizes.rows);
    const int sampled = tree.sample_size(), branches = growth.rules.max_leaves - 1;
    int end = 0, leaf = 0, depth = 0;
    for (i64 at = (i64)chunk * ROUTE_CHUNK + threadIdx.x; at < last; at += blockDim.x) {
      if (at >= sampled) {
        const int row = growth.sample[at];
        const int* sets = tree.own(growth.sets, (i64)branches * growth.sizes.set_size);
        row_leaves[row] = tree.state().leaves == 1
                              ? 0
                              : walk(growth.data, tree.own(growth.branches, branches), sets,
                                     growth.sizes.set_size, row);
        continue;
      }
      if (at >= end) {
        int id = 0;
        while (nodes[id].child) {  // expansions that were never committed moved rows too
          const int left = nodes[id].child;
          id = left + (at >= nodes[left].anchor + nodes[left].rows);
          if (nodes[id].leaf >= 0) leaf = nodes[id].leaf;
        }
        end = first_row(id, nodes[id]) + nodes[id].rows, depth = nodes[id].depth;
      }
      row_leaves[tree.rows_at(depth)[at]] = leaf;
    }
  });
}
