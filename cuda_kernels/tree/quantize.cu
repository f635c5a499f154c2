// Turns gradients and hessians into integers, so that sums no longer depend on their order.

#include "tree/state.cuh"

constexpr int CHANNELS_IN = CONSTANT_HESSIAN ? 1 : 2;

__device__ inline int exponent_of(float value) { return __float_as_uint(value) >> 23 & 255; }

// Denormals count as zero, because CuPy compiles them away.
__device__ inline i64 to_fixed(float value, double inverse_scale) {
  return exponent_of(value) ? __double2ll_rn(value * inverse_scale) : 0;
}

__device__ inline bool is_outlier(i64 fixed) {
  return fixed > (1 << FAST_BITS) || fixed < -(1 << FAST_BITS);
}

// The grid holds the same number of blocks for each tree. Calls `work(row)` for the sample's rows.
template <class Work> __device__ inline void for_sampled_rows(Tree tree, Work work) {
  const int blocks = gridDim.x / tree.growth.trees, size = tree.sample_size();
  const RowList rows = tree.rows_at(0);
#pragma unroll 4
  for (i64 at = blockIdx.x / tree.growth.trees * blockDim.x + threadIdx.x; at < size;
       at += blocks * blockDim.x)
    work(rows[at]);
}

// Counts the gradients and hessians by exponent. A block serves one tree, a thread owns rows, and
// they add with integer atomics. `exponents` is zero beforehand: choose_scales leaves it so.
extern "C" __global__ void __launch_bounds__(ROW_THREADS)
    count_exponents(const __grid_constant__ Fits fits) {
  const Growth& growth = fits.own();
  __shared__ int counts[CHANNELS_IN * EXPONENTS];
  const Tree tree{growth, (int)blockIdx.x % growth.trees};
  for (int i = threadIdx.x; i < CHANNELS_IN * EXPONENTS; i += blockDim.x) counts[i] = 0;
  __syncthreads();
  for_sampled_rows(tree, [&](int row) {
    for (int channel = 0; channel < CHANNELS_IN; ++channel)
      atomicAdd(&counts[channel * EXPONENTS + exponent_of(tree.floats(channel)[row])], 1);
  });
  __syncthreads();
  for (int i = threadIdx.x; i < CHANNELS_IN * EXPONENTS; i += blockDim.x)
    if (counts[i]) atomicAdd(tree.own(growth.exponents, 2 * EXPONENTS) + i, counts[i]);
}

// The largest exponent that the fast path is to hold. That is `top`, the largest there is, unless
// a few huge values would round the ordinary ones away: those are then left above it, as outliers.
__device__ inline int fast_exponent(const int* counts, int top, int median, int allowed) {
  if (top - median <= FAST_BITS - POOR_BITS) return top;
  int exponent = top;
  i64 outliers = 0, their_size = 0;
  while (exponent - median > FAST_BITS - GOOD_BITS) {
    outliers += counts[exponent];
    their_size = 2 * (their_size + ((i64)counts[exponent] << FAST_BITS));
    if (outliers > allowed || their_size >= 1LL << 61) break;
    --exponent;
  }
  return top - exponent >= WORTHWHILE_BITS ? exponent : top;
}

// Chooses each tree's fixed-point scales from those counts, and resets its state. A block owns a
// tree, a thread owns an exponent, and the first thread alone writes the state.
extern "C" __global__ void __launch_bounds__(EXPONENTS)
    choose_scales(const __grid_constant__ Fits fits) {
  const Growth& growth = fits.own();
  __shared__ int counts[EXPONENTS];
  const Tree tree{growth, (int)blockIdx.x};
  TreeState state = {};
  state.hessian_scale = 1;
  for (int channel = 0; channel < CHANNELS_IN; ++channel) {
    int& stored = tree.own(growth.exponents, 2 * EXPONENTS)[channel * EXPONENTS + threadIdx.x];
    const int count = threadIdx.x ? stored : 0;
    stored = 0;
    const Prefix<int> nonzero = block_prefix(count);
    counts[threadIdx.x] = count;
    const int top = __syncthreads_count(nonzero.before + count < nonzero.total);
    const int median = __syncthreads_count(2LL * (nonzero.before + count) < nonzero.total);
    if (threadIdx.x) continue;
    const int allowed = max(FREE_OUTLIERS, nonzero.total >> growth.params.outlier_shift);
    const int exponent = fast_exponent(counts, top, median, allowed);
    (channel ? state.hessian_scale : state.gradient_scale) =
        power_of_two(exponent - 126 - FAST_BITS);
    state.has_outliers |= exponent < top;
    state.not_finite |= top == EXPONENTS - 1;
  }
  if (threadIdx.x == 0) tree.state() = state, tree.nodes()[0].sums = {};
}

// Writes each row's gradient and hessian as a pair of integers, and adds up the root's sums. A
// thread owns rows of one tree, and blocks meet only in integer atomics. For several fits it
// asks for few blocks at once, or the compiler would spill registers to make room for more.
extern "C" __global__ void __launch_bounds__(ROW_THREADS, FITS > 1 ? 2 : 0)
    quantize(const __grid_constant__ Fits fits) {
  const Growth& growth = fits.own();
  const Tree tree{growth, (int)blockIdx.x % growth.trees};
  const double per_g = 1 / tree.state().gradient_scale, per_h = 1 / tree.state().hessian_scale;
  i64 total_g = 0, total_h = 0;
  for_sampled_rows(tree, [&](int row) {
    const i64 g = to_fixed(tree.floats(0)[row], per_g);
    total_g += g;
#if CONSTANT_HESSIAN
    tree.pairs()[row] = {is_outlier(g) ? 0 : (int)g};
#else
    const i64 h = to_fixed(tree.floats(1)[row], per_h);
    total_h += h;
    tree.pairs()[row] = {is_outlier(g) ? 0 : (int)g, is_outlier(h) ? 0 : (int)h};
#endif
  });
  total_g = block_prefix(total_g).total;
  total_h = block_prefix(total_h).total;
  if (threadIdx.x) return;
  Sums& root = tree.nodes()[0].sums;
  atomic_add(&root.g, total_g), atomic_add(&root.h, total_h);
  if ((int)blockIdx.x == tree.index) root.n = tree.sample_size();
}
