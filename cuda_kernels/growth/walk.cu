// Sends binned rows down grown trees.

#include "growth/binned.cuh"

__device__ inline int walk(const Codes& data, const GrownBranch* branches, const int* sets,
                           int set_size, int row) {
  int at = 0;
  while (at >= 0) {
    const GrownBranch& branch = branches[at];
    const Feature& feature = data.features[branch.feature];
    const int bin = bin_of(feature, code_at(data, feature, row));
    at = goes_left(feature, branch, sets + (i64)at * set_size, bin) ? branch.left : branch.right;
  }
  return ~at;
}

// A thread owns a row. Each tree has room for `room` branches, and a one-leaf tree's first leads
// nowhere: its `left` is 0.
extern "C" __global__ void find_leaves(Codes data, const GrownBranch* branches, const int* sets,
                                       i64 trees, i64 room, i64 set_size, int* leaves) {
  const i64 row = thread_in_grid();
  if (row >= data.rows) return;
  for (i64 tree = 0; tree < trees; ++tree) {
    const GrownBranch* own = branches + tree * room;
    leaves[tree * data.rows + row] =
        own->left ? walk(data, own, sets + tree * room * set_size, set_size, row) : 0;
  }
}
