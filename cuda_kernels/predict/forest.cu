// Prediction from raw values: `make_keys` ranks them, and then each thread walks one row's keys.
// Sparse rows skip the first step, and make each key when it is needed.
// Macros: VALUE and KEY (types), SPARSE, THREADS, COLUMNS_PER_THREAD, STAGED_BYTES (0: keys are not
// staged), ZERO, and the column kinds and node flags of backend/predict/forest.py.
#include "common.cuh"
#include "predict/internal_node.cuh"

using Key = KEY;
struct alignas(16) AlignedNode : InternalNode {};  // so that it is one load

__device__ inline Key key_of(double value, KeyColumn column, const double* cuts) {
  if (value != value) return 0;
  if (column.kind == MATCHED) value = trunc(value);
  else if (fabs(value) <= ZERO) value = 0;  // which also hides that float32 denormals are flushed
  if (column.kind == RANKED_UNLESS_ZERO && value == 0) return 0;

  // The first cut that is not below the value. Every lane takes the same number of steps.
  cuts += column.first_cut;
  int found = 0;
  for (int left = column.cuts; left > 1; left -= left / 2)
    if (cuts[found + left / 2 - 1] < value) found += left / 2;
  return column.kind == MATCHED && cuts[found] != value ? 0 : found + 1;
}

// Turns raw values into keys [column][row]. A thread owns a few neighbouring columns of one row,
// and writes only their keys. So a warp searches one table at a time, and a thread uses up the
// sectors that it fetches from row-major input.
extern "C" __global__ void __launch_bounds__(THREADS)
    make_keys(DeviceForest forest, const VALUE* values, i64 row_stride, const i64* offsets,
              i64 rows, Key* keys) {
  const int groups = divide_up(forest.column_count, COLUMNS_PER_THREAD);
  const i64 row = (i64)(blockIdx.x / groups) * THREADS + threadIdx.x;
  const int first = blockIdx.x % groups * COLUMNS_PER_THREAD;
  if (row >= rows) return;
  for (int c = first; c < min(first + COLUMNS_PER_THREAD, forest.column_count); ++c) {
    const KeyColumn column = forest.columns[c];
    const double value = values[row * row_stride + offsets[column.feature]];
    keys[c * rows + row] = key_of(value, column, forest.cuts);
  }
}

#if SPARSE
using Rows = SparseRows;

// One row's keys, found by a search of its entries. That takes no memory, however wide the forest.
struct RowKeys {
  const DeviceForest& forest;
  const int* features;
  const VALUE* values;
  int entries;

  __device__ RowKeys(const DeviceForest& forest, const Rows& rows, i64 row) : forest(forest) {
    const i64 start = rows.starts[row];
    features = rows.features + start;
    values = (const VALUE*)rows.values + start;
    entries = rows.starts[row + 1] - start;
  }

  __device__ u32 operator[](u32 column) const {
    const int feature = forest.columns[column].feature;
    int found = 0;
    for (int left = entries; left > 1; left -= left / 2)
      if (features[found + left / 2 - 1] < feature) found += left / 2;
    if (!entries || features[found] != feature) return ((const Key*)forest.zero_keys)[column];
    return key_of(values[found], forest.columns[column], forest.cuts);
  }
};
#else
using Rows = KeyedRows;

// One row's keys, as `make_keys` left them.
struct RowKeys {
  const Key* first;
  i64 stride;

  __device__ RowKeys(const DeviceForest&, const Rows& rows, i64 row)
      : first((const Key*)rows.keys + row), stride(rows.count) {}

  __device__ u32 operator[](u32 column) const { return first[column * stride]; }
};
#endif

#if STAGED_BYTES
// A copy of them in shared memory. No other thread touches it, so it needs no barrier.
struct Keys {
  Key* own;

  __device__ Keys(const DeviceForest& forest, const Rows& rows, i64 row) {
    // Two warps interleave, so that each lane has a bank to itself even with two-byte keys.
    extern __shared__ Key staged[];
    const int paired = warp_id() / 2 * 2 * WARP + 2 * lane_id() + warp_id() % 2;
    own = staged + (sizeof(Key) == 2 ? paired : threadIdx.x);
    const RowKeys keys(forest, rows, row);
    for (int c = 0; c < forest.column_count; ++c) own[c * THREADS] = keys[c];
  }

  __device__ u32 operator[](u32 column) const { return own[column * THREADS]; }
};
#else
using Keys = RowKeys;
#endif

// The leaf, numbered through the whole forest, that a row reaches from `node`.
__device__ inline int leaf_of(const DeviceForest& forest, const Keys& keys, int node) {
  while (node >= 0) {
    const AlignedNode internal = ((const AlignedNode*)forest.internal_nodes)[node];
    const u32 key = keys[internal.decision >> COLUMN_SHIFT];
    node = goes_left(internal, key, forest.category_words) ? internal.left : internal.right;
  }
  return ~node;
}

// Computes `scores` [class, width]. A thread owns one class of one row, and adds in the trees'
// order, as the CPU does.
extern "C" __global__ void __launch_bounds__(THREADS)
    sum_leaves(DeviceForest forest, Rows rows, int first_tree, int last_tree, double* scores,
               i64 width) {
  const int k = blockIdx.x % forest.classes;
  const i64 row = (i64)(blockIdx.x / forest.classes) * THREADS + threadIdx.x;
  if (row >= rows.count) return;
  const Keys keys(forest, rows, row);
  double total = 0;
  for (int tree = first_tree + k; tree < last_tree; tree += forest.classes)
    total += forest.leaf_values[leaf_of(forest, keys, forest.roots[tree].node)];
  scores[k * width + row] = total;
}

// The best class's lead over the second. A lone score competes with its negative.
__device__ inline double margin_of(const double* scores, int classes, i64 width) {
  if (classes == 1) return 2 * fabs(scores[0]);
  double best = fmax(scores[0], scores[width]), second = fmin(scores[0], scores[width]);
  for (int k = 2; k < classes; ++k) {
    second = fmax(second, fmin(best, scores[k * width]));
    best = fmax(best, scores[k * width]);
  }
  return best - second;
}

// Adds to `scores` [class, width], `period` iterations at a time, until a row's margin exceeds
// `margin`. A thread owns all the classes of one row.
extern "C" __global__ void __launch_bounds__(THREADS, 1)
    sum_leaves_until_clear(DeviceForest forest, Rows rows, int first_tree, int last_tree,
                           int period, double margin, double* scores, i64 width) {
  const i64 row = thread_in_grid();
  if (row >= rows.count) return;
  const Keys keys(forest, rows, row);
  scores += row;
  for (int tree = first_tree, iterations = 1; tree < last_tree; ++iterations) {
    for (int k = 0; k < forest.classes; ++k, ++tree)
      scores[k * width] += forest.leaf_values[leaf_of(forest, keys, forest.roots[tree].node)];
    if (iterations % period == 0 && margin_of(scores, forest.classes, width) > margin) return;
  }
}

// Finds `leaves` [row, tree]. A thread owns a row, and writes only there.
extern "C" __global__ void __launch_bounds__(THREADS)
    list_leaves(DeviceForest forest, Rows rows, int first_tree, int last_tree, int* leaves) {
  const i64 row = thread_in_grid();
  if (row >= rows.count) return;
  const Keys keys(forest, rows, row);
  leaves += row * (last_tree - first_tree);
  for (int tree = first_tree; tree < last_tree; ++tree) {
    const TreeRoot root = forest.roots[tree];
    leaves[tree - first_tree] = leaf_of(forest, keys, root.node) - root.first_leaf;
  }
}
