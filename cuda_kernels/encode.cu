// Looks up each value's code. A block takes consecutive rows of the same columns, one row to a
// thread, so a warp searches one feature's bounds at a time and they stay in its cache.
#include "matrix.cuh"

__device__ inline u32 code_at(const RawMatrix& matrix, i64 row, const DeviceCodebook& book,
                              int column) {
  const ColumnLookup lookup = book.lookups[column];
  const REAL value = value_at(matrix, row, lookup.source);
  const REAL* bounds = (const REAL*)book.bounds + lookup.first;
  int found = 0;
  for (int left = lookup.intervals; left > 1; left -= left / 2)
    if (bounds[found + left / 2 - 1] < value) found += left / 2;
  return value == value ? book.codes[lookup.first + found] : lookup.nan_code;
}

// A thread packs one strip of a row and stores it at once. Neighbouring blocks take the strips of
// the same rows, so each line of the input is fetched from memory only once.
extern "C" __global__ void encode_narrow(RawMatrix matrix, DeviceCodebook book, int columns,
                                         int strips, u8* narrow) {
  static_assert(STRIP == sizeof(uint4));
  const int strip = blockIdx.x % strips;
  const i64 row = (i64)(blockIdx.x / strips) * blockDim.x + threadIdx.x;
  if (row >= matrix.rows) return;
  u32 words[4] = {};
#pragma unroll
  for (int byte = 0; byte < STRIP; ++byte) {
    const int column = strip * STRIP + byte;
    if (column < columns) words[byte / 4] |= code_at(matrix, row, book, column) << byte % 4 * 8;
  }
  ((uint4*)narrow)[row * strips + strip] = make_uint4(words[0], words[1], words[2], words[3]);
}

// A thread stores one code. `wide` points at the first of these rows, in columns of `all_rows`.
extern "C" __global__ void encode_wide(RawMatrix matrix, DeviceCodebook book, int first_column,
                                       int columns, WIDE* wide, i64 all_rows) {
  const int column = blockIdx.x % columns;
  const i64 row = (i64)(blockIdx.x / columns) * blockDim.x + threadIdx.x;
  if (row < matrix.rows)
    wide[column * all_rows + row] = code_at(matrix, row, book, first_column + column);
}
