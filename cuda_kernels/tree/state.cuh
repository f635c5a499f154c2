// One tree's share of the workspace, and how blocks find their work among a tree group's trees.

#include "tree/sums.cuh"

// A row's gradient and hessian in the tree's fixed point; zero where that is too large for the fast
// path.
#if CONSTANT_HESSIAN
struct Pair {
  int g;
  static constexpr int h = 0;
};
#else
struct __align__(8) Pair {
  int g, h;
};
#endif

// A histogram in the pool: channels of gradients, of hessians unless they are constant, and of
// counts.
struct Slot {
  i64* g;
  int hist_bins;

  __device__ i64* h() const { return g + hist_bins; }
  __device__ int* n() const { return (int*)(g + (CONSTANT_HESSIAN ? 1LL : 2LL) * hist_bins); }

  __device__ Sums load(int hist_bin) const {
    return make_sums(g[hist_bin], CONSTANT_HESSIAN ? 0 : h()[hist_bin], n()[hist_bin]);
  }
  __device__ void store(int hist_bin, Sums sums) const {
    g[hist_bin] = sums.g;
    n()[hist_bin] = sums.n;
    if (!CONSTANT_HESSIAN) h()[hist_bin] = sums.h;
  }
  __device__ void add(int hist_bin, Sums sums) const {
    atomic_add(g + hist_bin, sums.g), atomicAdd(n() + hist_bin, sums.n);
    if (!CONSTANT_HESSIAN) atomic_add(h() + hist_bin, sums.h);
  }
};

// A list of rows; without memory behind it, the rows in their own order.
struct RowList {
  const int* rows;
  __device__ int operator[](int at) const { return rows ? rows[at] : at; }
};

// The argument of every growth kernel. Fits that grow together share nothing but their launches,
// and each takes one row of the grid. A fit that grows alone is compiled with FITS = 1.
struct Fits {
  Growth at[FITS];
  __device__ const Growth& own() const { return at[FITS > 1 ? blockIdx.y : 0]; }
};

struct Tree {
  const Growth& growth;
  int index;

  template <class T> __device__ T* own(T* array, i64 each) const { return array + index * each; }

  __device__ TreeState& state() const { return growth.states[index]; }
  __device__ Node* nodes() const { return own(growth.nodes, growth.sizes.max_nodes); }
  __device__ Task* tasks() const { return own(growth.tasks, growth.sizes.max_tasks); }
  __device__ Job* jobs() const { return own(growth.jobs, 2 * growth.sizes.max_tasks); }
  __device__ int* free_slots() const { return own(growth.free_slots, growth.sizes.slots); }
  __device__ Pair* pairs() const { return own((Pair*)growth.pairs, growth.sizes.rows); }

  __device__ int* node_set(int node) const {
    return growth.node_sets + ((i64)index * growth.sizes.max_nodes + node) * growth.sizes.set_size;
  }
  // The interaction groups that hold every feature on a node's path.
  __device__ u64* node_groups(int node) const {
    return growth.node_groups +
           ((i64)index * growth.sizes.max_nodes + node) * growth.sizes.group_words;
  }
  __device__ double* feature_gain(int job, int feature) const {
    const i64 jobs = 2 * growth.sizes.max_tasks;
    return growth.feature_gains + (index * jobs + job) * growth.data.feature_count + feature;
  }
  __device__ i64 candidate(int job, int tile) const {
    return ((i64)index * 2 * growth.sizes.max_tasks + job) * growth.sizes.tiles + tile;
  }
  __device__ Slot slot(int slot) const {
    return {growth.pool + ((i64)index * growth.sizes.slots + slot) * growth.slot_words,
            growth.sizes.hist_bins};
  }

  // Gradients (channel 0) or hessians (channel 1), as the objective gave them.
  __device__ const float* floats(int channel) const {
    return own(channel ? growth.hessians : growth.gradients, growth.sizes.rows);
  }

  __device__ int sample_size() const {
    return growth.sample ? *growth.sample_size : growth.sizes.rows;
  }
  __device__ int* list_at(int depth) const {
    return growth.row_lists + (2LL * index + depth % 2) * growth.sizes.rows;
  }
  __device__ RowList rows_at(int depth) const { return {depth ? list_at(depth) : growth.sample}; }

  // Trees share one schedule unless their columns were compacted.
  __device__ i64 schedule() const { return growth.compacted ? index : 0; }
  __device__ TileCounts tile_counts() const { return growth.tile_counts[schedule()]; }
  __device__ const Tile& tile(int tile) const {
    return growth.tiles[schedule() * growth.sizes.tiles + tile];
  }
  __device__ const TileColumn* columns_of(const Tile& tile) const {
    return growth.tile_columns + schedule() * growth.scheduled_columns + tile.first_column;
  }
  __device__ u8* bin_indices_of(const Tile& tile) const {
    return growth.tile_bin_indices + schedule() * growth.sizes.rows * growth.tile_row_bytes +
           tile.first_column;
  }
  __device__ const TileFeature* features_of(const Tile& tile) const {
    return growth.tile_features + schedule() * growth.scheduled_features + tile.first_feature;
  }
};

__device__ inline int first_row(int id, const Node& node) {
  return id % 2 ? node.anchor : node.anchor - node.rows;
}

// Finds items in the list of all trees' items, one tree after another. It only moves forward.
struct Cursor {
  int tree = 0, base = 0;

  template <class Count> __device__ bool seek(const Growth& growth, int item, Count count) {
    for (; tree < growth.trees; ++tree) {
      const int items = count(Tree{growth, tree});
      if (item < base + items) return true;
      base += items;
    }
    return false;
  }
};

// Deals the items of all trees to the blocks in turn, and calls `work(tree, item)` for this
// block's.
template <class Count, class Work>
__device__ inline void share_items(const Growth& growth, Count count, Work work) {
  Cursor cursor;
  for (int item = blockIdx.x; cursor.seek(growth, item, count); item += gridDim.x)
    work(Tree{growth, cursor.tree}, item - cursor.base);
}

// The same for items of uneven size: blocks take them from `queue`. A barrier precedes each.
template <class Count, class Work>
__device__ inline void claim_items(const Growth& growth, int* queue, Count count, Work work) {
  __shared__ int claimed[2];  // by turns, as slow threads may still be reading the last
  Cursor cursor;
  for (int turn = 0;; turn ^= 1) {
    if (threadIdx.x == 0) claimed[turn] = atomicAdd(queue, 1);
    __syncthreads();
    if (!cursor.seek(growth, claimed[turn], count)) return;
    work(Tree{growth, cursor.tree}, claimed[turn] - cursor.base);
  }
}

// Which of the tasks or jobs holds `chunk`. The whole block calls it, and is no smaller than
// `count`.
template <class T> __device__ inline int owner_of(int chunk, const T* list, int count) {
  return __syncthreads_count((int)threadIdx.x < count && list[threadIdx.x].first_chunk <= chunk) -
         1;
}
