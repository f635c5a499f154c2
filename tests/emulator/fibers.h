// Runs CUDA C++ kernels on one CPU thread: blocks in turn, each CUDA thread a fiber that runs
// until it waits or exits. compiler.py rewrites __global__ and __shared__ after preprocessing.
#pragma once
#define int64_t host_int64_t  // NVRTC has no <stdint.h>, so kernels may typedef these themselves.
#define uint64_t host_uint64_t
#include <link.h>
#include <math.h>
#include <setjmp.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <limits>
#include <type_traits>
#include <utility>
#undef int64_t
#undef uint64_t

#define __device__
#define __host__
#define __constant__
#define __forceinline__ inline
#define __noinline__
#define __grid_constant__
#define __launch_bounds__(...) EMU_BOUNDS __VA_ARGS__ EMU_END
#define __align__(n) __attribute__((aligned(n)))

struct uint3 { unsigned x, y, z; };
static uint3 threadIdx, blockIdx, blockDim, gridDim;
constexpr int warpSize = 32;

namespace emu {
using u64 = unsigned long long;
constexpr unsigned kMaxThreads = 1024, kStackBytes = 128 << 10, kMaxShared = 256 << 10;
constexpr unsigned kMaxStaticShared = 48 << 10;
constexpr u64 kPoison = 0xFFF7A5A5FFA5A5A5;  // NaN as float or double, negative as an integer.
enum class Op { Sync, Shuffle, Ballot, Match };

struct Fiber {
  jmp_buf start, resume;
  bool started;
  uint3 index;
  int line;               // Source line of the current wait.
  Op op;                  // The warp operation being waited on, with its operands and result.
  unsigned mask, source;
  u64 value, result;
};
struct Warp { unsigned alive, waiting; };  // One bit per lane.
struct Barrier { unsigned waiting, votes, result_votes; int line; };

static Fiber fibers[kMaxThreads];
static Warp warps[kMaxThreads / 32];
static Barrier barrier;
static unsigned ready[kMaxThreads], n_ready, n_threads, n_alive, current;
static jmp_buf host;
static void (*kernel_body)();
static void** kernel_args;
static char error[256];
static u64 rng;  // Zero means "do not shuffle".

alignas(128) static unsigned char dynamic_shared[kMaxShared];
struct DynamicShared {
  template <class T> operator T&() const { return *reinterpret_cast<T*>(dynamic_shared); }
};

// Each __shared__ declaration that a launch reaches counts once towards the card's limit.
static unsigned launch_number, static_bytes;
template <class Variables> bool claim() {
  static unsigned last_launch;
  if (std::exchange(last_launch, launch_number) != launch_number) static_bytes += sizeof(Variables);
  return true;
}
constexpr unsigned first(unsigned value, ...) { return value; }

template <class To, class From> To bits(From from) {
  To to{};
  memcpy(&to, &from, sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
  return to;
}

[[noreturn]] static void fail(const char* what, unsigned thread) {
  snprintf(error, sizeof error, "%s (line %d, block %u,%u,%u, thread %u)", what,
           fibers[thread].line, blockIdx.x, blockIdx.y, blockIdx.z, thread);
  _longjmp(host, 1);
}

[[noreturn]] static void fail_at(void* sanitizer_site, const char* what) {
  struct Site { const char* file; int line; };
  fibers[current].line = static_cast<Site*>(sanitizer_site)->line;
  fail(what, current);
}

// Fills order[0..n) with a permutation; descending when unseeded, as it is consumed from the end.
static void permute(unsigned* order, unsigned n) {
  for (unsigned i = 0; i < n; ++i) order[i] = n - 1 - i;
  for (unsigned i = n; rng && i > 1; --i) {
    rng ^= rng << 13, rng ^= rng >> 7, rng ^= rng << 17;
    std::swap(order[i - 1], order[(rng >> 32) * i >> 32]);
  }
}

// `ready` is a stack, so one warp runs as far ahead of the others as the barriers allow.
static void wake_lanes(unsigned warp, unsigned lanes) {
  unsigned order[32];
  permute(order, 32);
  for (unsigned lane : order)
    if (lanes >> lane & 1) ready[n_ready++] = warp * 32 + lane;
}

static void wake_block() {
  barrier = {0, 0, barrier.votes, 0};
  unsigned order[32], n_warps = (n_threads + 31) / 32;
  permute(order, n_warps);
  for (unsigned i = 0; i < n_warps; ++i) wake_lanes(order[i], warps[order[i]].alive);
}

// Completes the operation `lane` waits on once every live lane of its mask has joined it.
static void try_complete(unsigned warp, unsigned lane) {
  Fiber* f = fibers + warp * 32;
  unsigned group = f[lane].mask & warps[warp].alive, ballot = 0;
  if (group & ~warps[warp].waiting) return;
  for (unsigned i = 0; i < 32; ++i) {
    if (!(group >> i & 1)) continue;
    if (f[i].mask != f[lane].mask || f[i].op != f[lane].op) return;
    ballot |= unsigned(f[i].value != 0) << i;
  }
  for (unsigned i = 0; i < 32; ++i) {
    if (!(group >> i & 1)) continue;
    f[i].result = f[i].op == Op::Ballot ? ballot : 0;
    if (f[i].op == Op::Shuffle)
      f[i].result = group >> f[i].source & 1 ? f[f[i].source].value : kPoison;
    for (unsigned j = 0; f[i].op == Op::Match && j < 32; ++j)
      f[i].result |= (u64(f[j].value == f[i].value) << j) & group;
  }
  warps[warp].waiting &= ~group;
  wake_lanes(warp, group);
}

[[noreturn]] static void run_next() {
  if (!n_ready) {
    for (unsigned t = 0; n_alive && t < n_threads; ++t)
      if (warps[t / 32].waiting >> t % 32 & 1) fail("deadlock: lanes in the mask never arrive", t);
    _longjmp(host, 1);
  }
  Fiber& f = fibers[current = ready[--n_ready]];
  threadIdx = f.index;
  _longjmp(std::exchange(f.started, true) ? f.resume : f.start, 1);
}

// noipa: callers must assume that any memory changes while other fibers run.
[[gnu::noipa]] static void suspend() { if (!_setjmp(fibers[current].resume)) run_next(); }

static void fiber_main() {
  if (!_setjmp(fibers[current].start)) _longjmp(host, 1);  // Parked here; re-entered per block.
  kernel_body();
  unsigned warp = current / 32;  // An exited thread no longer holds up any barrier.
  warps[warp].alive &= ~(1u << current % 32);
  for (unsigned lane = 0; warps[warp].waiting && lane < 32; ++lane)
    if (warps[warp].waiting >> lane & 1) try_complete(warp, lane);
  if (--n_alive == barrier.waiting && n_alive) wake_block();
  run_next();
}

// makecontext only gives each fiber its stack, once; _setjmp/_longjmp then switch with no syscall.
static bool create_fibers() {
  void* stacks = mmap(nullptr, kMaxThreads * kStackBytes, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (stacks == MAP_FAILED) return false;
  madvise(stacks, kMaxThreads * kStackBytes, MADV_NOHUGEPAGE);
  for (current = 0; current < kMaxThreads; ++current) {
    ucontext_t context;
    getcontext(&context);
    context.uc_stack.ss_sp = static_cast<char*>(stacks) + current * kStackBytes;
    context.uc_stack.ss_size = kStackBytes - current % 128 * 256;  // Spread over cache sets.
    makecontext(&context, fiber_main, 0);
    if (!_setjmp(host)) setcontext(&context);
  }
  return true;
}

static unsigned sync_block(bool vote, int line) {
  fibers[current].line = line;
  if (barrier.waiting && barrier.line != line) fail("deadlock: divergent __syncthreads", current);
  barrier.line = line;
  barrier.votes += vote;
  if (++barrier.waiting == n_alive) wake_block();
  suspend();
  return barrier.result_votes;
}

static u64 sync_warp(Op op, unsigned mask, u64 value, unsigned source, int line) {
  Fiber& f = fibers[current];
  f.op = op, f.mask = mask, f.value = value, f.source = source, f.line = line;
  if (!(mask >> current % 32 & 1)) fail("the calling lane is not in the mask", current);
  warps[current / 32].waiting |= 1u << current % 32;
  try_complete(current / 32, current % 32);
  suspend();
  return f.result;
}

template <class T> T shuffle(unsigned mask, T value, unsigned source, int line) {
  static_assert(std::is_arithmetic_v<T> && sizeof(T) <= 8);
  return bits<T>(sync_warp(Op::Shuffle, mask, bits<u64>(value), source, line));
}
inline unsigned lane() { return current % 32; }

static void poison(void* memory, size_t bytes) {
  for (size_t i = 0; i < bytes; i += 8)
    memcpy(static_cast<char*>(memory) + i, &kPoison, bytes - i < 8 ? bytes - i : 8);
}

// Static __shared__ variables become thread_local, so they are exactly this library's TLS segment.
struct Span { void* data; size_t bytes; };
static Span static_shared() {
  static thread_local char anchor;
  Span span{&anchor, 0};
  dl_iterate_phdr([](dl_phdr_info* library, size_t, void* out) {
    Span& span = *static_cast<Span*>(out);
    for (auto* p = library->dlpi_phdr; p < library->dlpi_phdr + library->dlpi_phnum; ++p)
      if (p->p_type == PT_TLS && size_t(span.data) - size_t(library->dlpi_tls_data) < p->p_memsz)
        return span = {library->dlpi_tls_data, p->p_memsz}, 1;
    return 0;
  }, &span);
  return span;
}

[[gnu::noipa]] static void run_block() {
  for (unsigned t = 0; t < n_threads; ++t) fibers[t].started = false;
  for (unsigned t = 0; t < n_threads; t += 32)
    warps[t / 32] = {n_threads - t < 32 ? (1u << (n_threads - t)) - 1 : ~0u, 0};
  n_alive = n_threads, n_ready = 0;
  wake_block();
  if (!_setjmp(host)) run_next();
}

inline uint3 unflatten(unsigned i, uint3 d) { return {i % d.x, i / d.x % d.y, i / d.x / d.y}; }

// Returns an error message, empty on success.
struct Config { uint3 grid, block; unsigned shared_bytes, shared_limit, seed; };
static const char* run_grid(const Config& config) {
  static const bool has_fibers = create_fibers();
  if (!has_fibers) return "cannot allocate fiber stacks";
  gridDim = config.grid, blockDim = config.block, error[0] = 0;
  ++launch_number, static_bytes = 0;
  rng = config.seed * 0x9E3779B97F4A7C15;
  n_threads = blockDim.x * blockDim.y * blockDim.z;
  for (unsigned t = 0; t < n_threads; ++t) fibers[t].index = unflatten(t, blockDim);
  unsigned n_blocks = gridDim.x * gridDim.y * gridDim.z, *order = new unsigned[n_blocks];
  permute(order, n_blocks);
  Span shared = static_shared();
  unsigned char* unused = dynamic_shared + config.shared_bytes;
  size_t unused_bytes = kMaxShared - config.shared_bytes;
  memset(unused, 0xA5, unused_bytes);
  while (n_blocks && !error[0]) {
    blockIdx = unflatten(order[--n_blocks], gridDim);
    poison(shared.data, shared.bytes), poison(dynamic_shared, config.shared_bytes);
    run_block();
  }
  delete[] order;
  if (static_bytes > kMaxStaticShared || static_bytes + config.shared_bytes > config.shared_limit)
    return "static and dynamic shared memory together exceed the limit";
  bool intact = *unused == 0xA5 && !memcmp(unused, unused + 1, unused_bytes - 1);
  return intact || error[0] ? error : "write past the end of dynamic shared memory";
}

template <class... A, size_t... I> void call(void (*kernel)(A...), std::index_sequence<I...>) {
  kernel(*static_cast<A*>(kernel_args[I])...);
}
template <class... A> auto indices(void (*)(A...)) { return std::index_sequence_for<A...>{}; }
template <auto kernel> const char* launch(const Config* config, void** args) {
  kernel_args = args;
  kernel_body = [] { call(kernel, indices(kernel)); };
  return run_grid(*config);
}

// Spells each parameter as a NumPy type code ("i4", "*f8"); "V" is a struct or void.
template <class T> int describe(char* out) {
  using U = std::remove_cv_t<std::remove_pointer_t<T>>;
  char kind = std::is_same_v<U, bool> ? 'b' : std::is_floating_point_v<U> ? 'f'
            : std::is_unsigned_v<U> ? 'u' : std::is_integral_v<U> || std::is_enum_v<U> ? 'i' : 'V';
  size_t size = sizeof(std::conditional_t<std::is_void_v<U>, char, U>);
  return sprintf(out, "%s%c%zu ", std::is_pointer_v<T> ? "*" : "", kind, size);
}
template <class... A> const char* signature(void (*)(A...)) {
  static char text[16 * sizeof...(A) + 1];
  [[maybe_unused]] char* end = text;
  ((end += describe<A>(end)), ...);
  return text;
}
}  // namespace emu

// The compiler calls these where a GPU would fault or read its neighbour's memory.
extern "C" void __ubsan_handle_type_mismatch_v1_abort(void* site, void*) {
  emu::fail_at(site, "misaligned address");
}
extern "C" void __ubsan_handle_out_of_bounds_abort(void* site, void*) {
  emu::fail_at(site, "index outside an array of fixed size");
}
