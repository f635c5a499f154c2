// Copies each tree's sampled one-byte columns together, so that its tiles are full again.

#include "tree/state.cuh"

// Fills each tree's copy of its columns. A thread owns four neighbouring bin indices of a sampled
// row, and stores them as one word.
extern "C" __global__ void __launch_bounds__(ROW_THREADS)
    compact_columns(const __grid_constant__ Fits fits) {
  const Growth& growth = fits.own();
  const Tree tree{growth, (int)blockIdx.x % growth.trees};
  const TileColumn* columns = tree.columns_of({});
  const int words = growth.tile_row_bytes / 4, blocks = gridDim.x / growth.trees;
  const i64 total = (i64)tree.sample_size() * words;
  for (i64 item = blockIdx.x / growth.trees * blockDim.x + threadIdx.x; item < total;
       item += blocks * blockDim.x) {
    const i64 row = tree.rows_at(0)[item / words];
    const int word = item % words;
    u32 bin_indices = 0;
    for (int i = 0; i < 4; ++i) {
      const int column = columns[min(4 * word + i, growth.scheduled_columns - 1)].column;
      if (column < growth.data.narrow_columns)
        bin_indices |=
            (u32)growth.data
                .narrow[column * growth.data.column_stride + row * growth.data.row_stride]
            << 8 * i;
    }
    ((u32*)tree.bin_indices_of({}))[row * words + word] = bin_indices;
  }
}
