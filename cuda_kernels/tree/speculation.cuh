// Picks the nodes to expand next. A wrong pick costs time, and cannot change the tree.

#include "tree/gain.cuh"
#include "tree/state.cuh"

// A node joins the tree no sooner than the smallest gain on its way up to a committed split allows.
// Its bucket says how far that is below `top`, the gain of the next split.
__device__ inline int bucket_of(const Node* nodes, int id, double top, double floor) {
  if (nodes[id].internal >= 0) return BUCKETS;
  double reach = nodes[id].split.gain;
  while (nodes[id].leaf < 0 && reach > floor)
    id = nodes[id].parent, reach = fmin(reach, nodes[id].split.gain);
  if (reach <= floor) return BUCKETS;
  return min((__double_as_longlong(top) - __double_as_longlong(reach)) >> BUCKET_SHIFT,
             (i64)BUCKETS);
}

// Lists `next_best`, then the unexpanded nodes that would make the tree if no better ones turned
// up. Returns how many. The block has a thread per bucket.
__device__ inline int speculate(Tree tree, int next_best, int* picked) {
  __shared__ int uncommitted[BUCKETS], unexpanded[BUCKETS];
  const Growth& growth = tree.growth;
  Node* nodes = tree.nodes();
  if (threadIdx.x == 0) picked[0] = next_best;
  if (is_forced(nodes[next_best])) {  // gains do not tell what comes next
    __syncthreads();
    return 1;
  }
  const int count = tree.state().nodes, remaining = growth.params.num_leaves - tree.state().leaves;
  // Enough nodes must stay free to finish one split at a time.
  const int capacity = (growth.sizes.max_nodes - count) / 2 - remaining + 1;
  const int limit = max(1, min(capacity, growth.sizes.max_tasks));
  const double top = nodes[next_best].split.gain;
  const bool is_depthwise = growth.params.is_depthwise;
  const double floor =
      is_depthwise ? 0 : GAIN_THRESHOLD * fmin(growth.last_cutoffs[tree.index], top);

  uncommitted[threadIdx.x] = unexpanded[threadIdx.x] = 0;
  __syncthreads();
  for (int id = threadIdx.x; id < count; id += BUCKETS) {
    const bool must_wait = is_depthwise && nodes[id].depth != nodes[next_best].depth;
    const int bucket = nodes[id].bucket = must_wait ? BUCKETS : bucket_of(nodes, id, top, floor);
    if (bucket == BUCKETS) continue;
    atomicAdd(&uncommitted[bucket], 1);
    if (!nodes[id].child) atomicAdd(&unexpanded[bucket], 1);
  }
  __syncthreads();
  const int ahead = block_prefix(uncommitted[threadIdx.x]).before;
  const int waiting = block_prefix(unexpanded[threadIdx.x]).before;
  const int buckets =
      __syncthreads_count(ahead * growth.sizes.speculation_factor < remaining && waiting < limit);

  int picks = 1;
  for (int first = 0; first < count && picks < limit; first += BUCKETS) {
    const int id = first + threadIdx.x;
    const bool wanted =
        id < count && id != next_best && !nodes[id].child && nodes[id].bucket < buckets;
    const Prefix<int> rank = block_prefix<int>(wanted);
    if (wanted && picks + rank.before < limit) picked[picks + rank.before] = id;
    picks += rank.total;
  }
  __syncthreads();
  return min(picks, limit);
}
