// Kernels for test_emulator.py, some with planted bugs.
typedef long long int64_t;
constexpr unsigned kFull = 0xffffffffu;

extern "C" __global__ void __launch_bounds__(1024)
histogram(const unsigned char* __restrict__ bins, const float* __restrict__ grad, int n,
          int n_bins, double* out) {
  extern __shared__ double local[];
  for (int b = threadIdx.x; b < n_bins; b += blockDim.x) local[b] = 0;
  __syncthreads();
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)
    atomicAdd(&local[__ldg(bins + i)], double(grad[i]));
  __syncthreads();
  for (int b = threadIdx.x; b < n_bins; b += blockDim.x) atomicAdd(out + b, local[b]);
}

template <class T, bool kBarrier> __device__ T block_scan(T x) {
  __shared__ T totals[32];
  int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
  for (int d = 1; d < 32; d *= 2) {
    T below = __shfl_up_sync(kFull, x, d);
    if (lane >= d) x += below;
  }
  if (lane == 31) totals[warp] = x;
  if (kBarrier) __syncthreads();
  for (int w = 0; w < warp; ++w) x += totals[w];
  return x;
}

#define SCAN(name, T, barrier)                              \
  extern "C" __global__ void name(const T* in, T* out) {    \
    int i = blockIdx.x * blockDim.x + threadIdx.x;          \
    out[i] = block_scan<T, barrier>(in[i]);                 \
  }
SCAN(scan_int32, int, true)
SCAN(scan_int64, int64_t, true)
SCAN(scan_float64, double, true)
SCAN(scan_missing_barrier, int, false)  // Planted bug.

extern "C" {
// One row per thread; threads from `n` on exit before any collective.
__global__ void collectives(int n, unsigned* out) {
  unsigned t = threadIdx.x;
  if (t >= n) return;
  out += t * 10;
  *out++ = __syncthreads_count(t % 3 == 0);
  *out++ = __syncthreads_or(t == 5) != 0;
  *out++ = __ballot_sync(kFull, t % 2);
  *out++ = __any_sync(kFull, t == 33) != 0;
  *out++ = __all_sync(kFull, t != 33) != 0;
  *out++ = __match_any_sync(kFull, t % 4);
  *out++ = __shfl_sync(kFull, t, 2, 8);
  *out++ = __shfl_down_sync(kFull, t, 3, 8);
  *out++ = __shfl_xor_sync(t % 2 ? 0xaaaaaaaa : 0x55555555, t, 2);
  __syncwarp();
  *out = t;
}

__global__ void scalars(const uint4* in, int* out) {
  uint4 v = __ldg(in);
  int cell = 5;
  out[0] = __byte_perm(v.x, v.y, 0x0527), out[1] = __funnelshift_r(v.x, v.y, 40);
  out[2] = __popc(v.z), out[3] = __clz(v.z), out[4] = __clz(v.w), out[5] = __ffs(v.z);
  out[6] = __float2int_rn(2.5f), out[7] = __float2int_rn(1e20f), out[8] = __float_as_int(1.0f);
  out[9] = __double_as_longlong(1.0) >> 32, out[10] = max(min(cell, 3), 1);
  atomicExch(out + 11, 4), atomicMax(out + 11, 9), atomicMin(out + 11, 8), atomicOr(out + 11, 1);
  atomicCAS(out + 11, 0, 1), out[12] = atomicCAS(out + 11, 9, 7);
  __threadfence();
}

__global__ void coordinates(int* counter, int* out) {
  int block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  int thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  out[atomicAdd(counter, 1)] = block * blockDim.x * blockDim.y * blockDim.z + thread;
}

__global__ void uninitialised(float* out) {  // Planted bug: reads before writing.
  __shared__ float fixed[4];
  extern __shared__ __align__(16) float dynamic[];
  out[2 * blockIdx.x] = fixed[threadIdx.x], out[2 * blockIdx.x + 1] = dynamic[threadIdx.x];
  fixed[threadIdx.x] = dynamic[threadIdx.x] = 1;
}

__global__ void deadlock(bool in_warp) {  // Planted bug: thread 0 waits somewhere else.
  if (threadIdx.x == 0) __syncthreads();
  else if (in_warp) __syncwarp();
  else __syncthreads();
}

struct Fill { long long* out; int count, value; };
__global__ void __launch_bounds__(64) fill(Fill job) {
  if (threadIdx.x < job.count) job.out[threadIdx.x] = job.value;
}

__global__ void add(int* out, int at, int value) { out[at] += value; }

__global__ void both_shared(int* out) {
  __shared__ int fixed[2048], more[2048];
  extern __shared__ int rest[];
  fixed[*out] = more[*out] = rest[*out] = 1;
  *out = fixed[*out] + more[*out] + rest[*out];
}
}
