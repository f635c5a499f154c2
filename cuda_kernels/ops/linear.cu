// The passes over trees and rows that linear leaves take. backend/ops/linear.py has the rules,
// and its constants are macros here. Raw values are stored as VALUE.
#include "common.cuh"

// Lists each leaf's columns. A block owns a tree, and once it has noted every node's parent, a
// thread owns leaves. `parents` is [tree][2 * room], with the leaves before the internal nodes.
extern "C" __global__ void list_leaf_columns(const GrownNode* nodes, i64 nodes_per_tree,
                                             const int* leaf_counts, const int* column_of,
                                             int* parents, LeafModels models) {
  const int count = leaf_counts[blockIdx.x];
  if (count < 2) return;
  nodes += blockIdx.x * nodes_per_tree;
  parents += (2 * blockIdx.x + 1) * models.room;
  for (int node = threadIdx.x; node < count - 1; node += blockDim.x)
    parents[nodes[node].left] = parents[nodes[node].right] = node;
  __syncthreads();
  for (int own = threadIdx.x; own < count; own += blockDim.x) {
    const i64 leaf = blockIdx.x * models.room + own;
    int* columns = models.columns + leaf * models.width;
    int size = 0;
    for (int node = ~own; node && size < models.width;) {
      node = parents[node];
      const int column = column_of[nodes[node].feature];
      bool is_new = column != NO_COLUMN;
      for (int term = 0; term < size; ++term) is_new &= columns[term] != column;
      if (is_new) columns[size++] = column;
    }
    models.sizes[leaf] = size;
  }
}

__device__ inline double read_number(double value) { return fabs(value) <= ZERO ? 0 : value; }

// One row, as the leaf that it has reached in one tree sees it. `item` counts [tree][row].
struct RowInLeaf {
  i64 row, leaf, stride;
  int size;
  const int* columns;
  const VALUE* values;

  __device__ RowInLeaf(const LeafRows& rows, const LeafModels& models, i64 item)
      : row(item % rows.count),
        leaf(item / rows.count * models.room + rows.leaves[item]),
        stride(rows.count),
        size(models.sizes[leaf]),
        columns(models.columns + leaf * models.width),
        values((const VALUE*)rows.values + row) {}

  __device__ double value(int term) const { return read_number(values[columns[term] * stride]); }

  __device__ bool has_nan() const {
    for (int term = 0; term < size; ++term)
      if (const double own = value(term); own != own) return true;
    return false;
  }
};

// Most values set no record, and a read spares them the atomic.
__device__ inline void raise_key(i64* highest, double value) {
  const i64 bits = __double_as_longlong(value), key = bits < 0 ? bits ^ ~(1ULL << 63) : bits;
  if (key > load_relaxed(highest)) atomicMax(highest, key);
}

// Finds each leaf's ranges. A thread owns rows, and threads meet only in atomic maxima.
extern "C" __global__ void find_leaf_ranges(LeafRows rows, LeafModels models, i64* keys) {
  const i64 ranges = FIRST_TERM + models.width, negated = rows.trees * models.room * ranges;
  for (i64 item = thread_in_grid(); item < rows.trees * rows.count; item += threads_in_grid()) {
    const RowInLeaf own(rows, models, item);
    if (!own.size || !rows.is_sampled[own.row] || own.has_nan()) continue;
    const auto widen = [&](int at, double high, double low) {
      raise_key(keys + own.leaf * ranges + at, high);
      raise_key(keys + negated + own.leaf * ranges + at, low);
    };
    const double gradient = fabs(read_number(rows.gradients[item]));
    const double hessian = fabs(read_number(rows.hessians[item]));
    widen(GRADIENT, gradient, gradient);
    widen(HESSIAN, hessian, hessian);
    for (int term = 0; term < own.size; ++term)
      widen(FIRST_TERM + term, own.value(term), -own.value(term));
  }
}

// Adds up the normal equations, into `sums` [copy][leaf][sum]. A thread owns rows and adds with
// integer atomics. Threads take turns at the copies, so that fewer collide.
extern "C" __global__ void sum_leaf_products(LeafRows rows, LeafModels models, LeafScaling scaling,
                                             i64* sums, i64 copies, i64 sums_per_leaf) {
  sums += thread_in_grid() % copies * rows.trees * models.room * sums_per_leaf;
  for (i64 item = thread_in_grid(); item < rows.trees * rows.count; item += threads_in_grid()) {
    const RowInLeaf own(rows, models, item);
    if (!own.size || !rows.is_sampled[own.row]) continue;
    i64* next = sums + own.leaf * sums_per_leaf;
    const bool has_nan = own.has_nan();
    atomic_add(next + (has_nan ? INCOMPLETE : COMPLETE), 1);
    if (has_nan) continue;

    const double* centers = scaling.centers + own.leaf * (FIRST_TERM + models.width);
    const double* scales = scaling.scales + own.leaf * (FIRST_TERM + models.width);
    const auto scaled = [&](int term) {
      return (own.value(term) - centers[FIRST_TERM + term]) * scales[FIRST_TERM + term];
    };
    next += FIRST_LINE;
    const auto add = [&](double product) { atomic_add(next++, __double2ll_rn(product)); };
    const double gradient = read_number(rows.gradients[item]) * (scales[GRADIENT] * scaling.unit);
    const double hessian = read_number(rows.hessians[item]) * (scales[HESSIAN] * scaling.unit);
    add(gradient);
    add(hessian);
    for (int term = 0; term < own.size; ++term) {
      const double value = scaled(term), weighted = hessian * value;
      add(gradient * value);
      add(weighted);
      for (int other = 0; other <= term; ++other) add(weighted * scaled(other));
    }
  }
}

// Adds the leaves' outputs to `totals` [tree][row]. A thread owns its totals.
extern "C" __global__ void add_leaf_outputs(LeafRows rows, LeafModels models, double* totals) {
  for (i64 item = thread_in_grid(); item < rows.trees * rows.count; item += threads_in_grid()) {
    const RowInLeaf own(rows, models, item);
    double output = models.constants[own.leaf];
    bool is_missing = false;
    for (int term = 0; term < own.size; ++term) {
      if (own.columns[term] == NO_COLUMN) continue;
      const double value = own.value(term);
      is_missing |= value != value;
      output += models.coefficients[own.leaf * models.width + term] * value;
    }
    totals[item] += is_missing ? models.fallbacks[own.leaf] : output;
  }
}
