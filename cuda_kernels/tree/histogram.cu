// Builds histograms from rows. A block takes one tile of one chunk of a node's rows at a time.

#include "tree/binned.cuh"
#include "tree/quantize.cu"
#include "tree/shared_tile.cuh"

constexpr int SPARSE_ROW_THREADS = 8;  // threads that share a sparse row

struct Chunk {
  RowList rows;
  int begin, end;
};

// A thread takes a strip of a row. The block keeps 2,048 strips in flight, whatever its size.
template <int THREADS>
__device__ inline void add_narrow(u32* channels, Tree tree, const Tile& tile, Chunk chunk) {
  constexpr int HELD = 2048 / THREADS;
  const int strips = divide_up(tile.columns, STRIP), step = THREADS / strips;
  const uint4* strip = (const uint4*)tree.bin_indices_of(tile) + threadIdx.x % strips;
  const i64 row_strips = tree.growth.tile_row_bytes / STRIP;
  for (int at = chunk.begin + threadIdx.x / strips; at < chunk.end; at += HELD * step) {
    uint4 bin_indices[HELD];
    Pair pairs[HELD];
#pragma unroll
    for (int i = 0; i < HELD; ++i) {
      const int row = chunk.rows[min(at + i * step, chunk.end - 1)];
      bin_indices[i] = __ldg(strip + row * row_strips);
      pairs[i] = tree.pairs()[row];
    }
#pragma unroll
    for (int i = 0; i < HELD; ++i)
      if (at + i * step < chunk.end) add_strip(channels, bin_indices[i], pairs[i]);
  }
}

// Calls `visit(column of the tile, bin_index)` for this thread's share of a row's bin indices.
template <class Visit>
__device__ inline void for_bin_indices(Tree tree, const Tile& tile, int row, int member,
                                       int threads, Visit visit) {
  const BinMatrix& data = tree.growth.data;
  const TileColumn* columns = tree.columns_of(tile);
  if (tile.kind == SPARSE) {
    for (i64 at = data.row_starts[row] + member; at < data.row_starts[row + 1]; at += threads)
      if (data.sparse_bin_indices[at] < columns->hist_bins) visit(0, data.sparse_bin_indices[at]);
    return;
  }
  for (int i = member; i < tile.columns; i += threads)
    visit(i, tile.kind == WIDE ? wide_bin_index(data, columns[i].column, row)
                               : tree.bin_indices_of(tile)[row * tree.growth.tile_row_bytes + i]);
}

// For wide and sparse tiles. Places past shared memory hold the rarer bin indices, and go to the
// pool.
struct ScatteredHistogram {
  u32* channels;
  Slot slot;
  int first_hist_bin;

  __device__ void add(int first_place, int bin_index, Pair pair) const {
    if (bin_index < TILE_HIST_BINS) add_pair(channels + first_place + bin_index, pair);
    else slot.add(first_hist_bin + bin_index, {pair.g, pair.h, 1});
  }
};

// A thread takes several rows at once, so that their loads overlap.
__device__ inline void add_wide(ScatteredHistogram histogram, Tree tree, const Tile& tile,
                                Chunk chunk) {
  constexpr int HELD = 3;
  for (int at = chunk.begin + threadIdx.x; at < chunk.end; at += HELD * blockDim.x) {
    int rows[HELD], bin_indices[HELD];
    Pair pairs[HELD];
#pragma unroll
    for (int i = 0; i < HELD; ++i) {
      rows[i] = chunk.rows[min(at + i * (int)blockDim.x, chunk.end - 1)];
      pairs[i] = tree.pairs()[rows[i]];
    }
#pragma unroll 1
    for (int column = 0; column < tile.columns; ++column) {
      const int stored = tree.columns_of(tile)[column].column;
#pragma unroll
      for (int i = 0; i < HELD; ++i)
        bin_indices[i] = wide_bin_index(tree.growth.data, stored, rows[i]);
#pragma unroll
      for (int i = 0; i < HELD; ++i)
        if (at + i * (int)blockDim.x < chunk.end)
          histogram.add(column * tile.stride, bin_indices[i], pairs[i]);
    }
  }
}

__device__ inline void add_sparse(ScatteredHistogram histogram, Tree tree, const Tile& tile,
                                  Chunk chunk) {
  const int own_row = threadIdx.x / SPARSE_ROW_THREADS,
            rows_at_once = blockDim.x / SPARSE_ROW_THREADS;
  for (int at = chunk.begin + own_row; at < chunk.end; at += rows_at_once) {
    const int row = chunk.rows[at];
    const Pair pair = tree.pairs()[row];
    for_bin_indices(tree, tile, row, threadIdx.x % SPARSE_ROW_THREADS, SPARSE_ROW_THREADS,
                    [&](int, int bin_index) { histogram.add(0, bin_index, pair); });
  }
}

__device__ inline Sums fixed_sums_of(Tree tree, int row) {
  const i64 g = to_fixed(tree.floats(0)[row], 1 / tree.state().gradient_scale);
  if (CONSTANT_HESSIAN) return {g, 1, 1};
  return {g, to_fixed(tree.floats(1)[row], 1 / tree.state().hessian_scale), 1};
}

// For voting: the sums of this worker's rows.
__device__ inline void add_totals(Tree tree, Chunk chunk, Sums& total) {
  Sums own = {};
  for (int at = chunk.begin + threadIdx.x; at < chunk.end; at += blockDim.x)
    own = own + fixed_sums_of(tree, chunk.rows[at]);
  own = warp_sum(own);
  if (lane_id() == 0)
    atomic_add(&total.g, own.g), atomic_add(&total.h, own.h), atomicAdd(&total.n, own.n);
}

// Adds the few values that were too large for their pairs. Their rows are already counted.
__device__ inline void add_outliers(Tree tree, const Tile& tile, Chunk chunk, Slot slot) {
  for (int at = chunk.begin + threadIdx.x; at < chunk.end; at += blockDim.x) {
    const int row = chunk.rows[at];
    const auto [g, h, n] = fixed_sums_of(tree, row);
    if (!is_outlier(g) && !is_outlier(h)) continue;
    const Sums sums = {is_outlier(g) ? g : 0, is_outlier(h) ? h : 0, 0};
    for_bin_indices(tree, tile, row, 0, 1, [&](int column, int bin_index) {
      slot.add(tree.columns_of(tile)[column].first_hist_bin + bin_index, sums);
    });
  }
}

__device__ inline void flush(SharedHistogram histogram, Tree tree, const Tile& tile, Slot slot,
                             bool adds) {
  const int shift = __ffs(tile.stride) - 1, places = min(tile.columns << shift, TILE_HIST_BINS);
  for (int place = threadIdx.x; place < places; place += blockDim.x) {
    const TileColumn column = tree.columns_of(tile)[place >> shift];
    const int bin_index = place & (tile.stride - 1);
    if (bin_index >= column.hist_bins) continue;
    const Sums sums = histogram.load(place);
    if (!adds) slot.store(column.first_hist_bin + bin_index, sums);
    else if (sums.n) slot.add(column.first_hist_bin + bin_index, sums);
  }
}

// Sums a chunk into `channels`, which must be free. The whole block calls it.
template <int THREADS>
__device__ inline SharedHistogram build_tile(u32* channels, Tree tree, const Tile& tile,
                                             Chunk chunk, const Job& job) {
  for (int i = threadIdx.x; i < CHANNELS * TILE_HIST_BINS / 4; i += THREADS)
    ((uint4*)channels)[i] = make_uint4(0, 0, 0, 0);
  __syncthreads();
  const bool is_narrow = tile.kind == NARROW;
  if (is_narrow) {
    add_narrow<THREADS>(channels, tree, tile, chunk);
    __syncthreads();
    spread_banks<THREADS>(channels);
  } else {
    const ScatteredHistogram histogram = {channels, tree.slot(job.slot),
                                          tree.columns_of(tile)->first_hist_bin};
    tile.kind == WIDE ? add_wide(histogram, tree, tile, chunk)
                      : add_sparse(histogram, tree, tile, chunk);
  }
  __syncthreads();
  return {channels, is_narrow, is_narrow && tile.columns <= LANES - STRIP};
}

// The `part`-th of a node's `parts` chunks.
__device__ inline Chunk chunk_of(Tree tree, int id, i64 part, int parts) {
  const Node& node = tree.nodes()[id];
  const int first = first_row(id, node);
  return {tree.rows_at(node.depth), int(first + node.rows * part / parts),
          int(first + node.rows * (part + 1) / parts)};
}

__device__ inline bool is_built_here(Tree tree, const Tile& tile) {
  const TileColumn &first = tree.columns_of(tile)[0],
                   &last = tree.columns_of(tile)[tile.columns - 1];
  const Sizes& sizes = tree.growth.sizes;
  return first.first_hist_bin < sizes.end_built &&
         last.first_hist_bin + last.hist_bins > sizes.first_built;
}

// Builds the histograms that go into the pool. A block owns one tile of one chunk at a time, and
// sums it in shared memory. It stores the result if it is the only writer, and otherwise adds it
// with atomics. All sums are integers, so their order cannot matter.
extern "C" __global__ void __launch_bounds__(BUILD_THREADS, 1)
    build_histograms(const __grid_constant__ Fits fits) {
  const Growth& growth = fits.own();
  extern __shared__ __align__(16) u32 channels[];
  const auto count = [](Tree tree) { return tree.state().job_chunks * tree.tile_counts().built; };
  claim_items(growth, &growth.queues->build, count, [&](Tree tree, int item) {
    const int tiles = tree.tile_counts().built;
    const int index = owner_of(item / tiles, tree.jobs(), tree.state().jobs);
    const Job& job = tree.jobs()[index];
    const Tile& tile = tree.tile(item % tiles);
    if (!is_built_here(tree, tile)) return;
    const Chunk chunk = chunk_of(tree, job.node, item / tiles - job.first_chunk, job.chunks);
    if (growth.local_sums && item % tiles == 0)
      add_totals(tree, chunk, tree.own(growth.local_sums, 2 * growth.sizes.max_tasks)[index]);
    if (tree.state().has_outliers) add_outliers(tree, tile, chunk, tree.slot(job.slot));
    const SharedHistogram histogram = build_tile<BUILD_THREADS>(channels, tree, tile, chunk, job);
    flush(histogram, tree, tile, tree.slot(job.slot), job.accumulates);
  });
}
