// Commits the splits known so far, in best-first order. This alone decides the tree.

#include "tree/gain.cuh"
#include "tree/state.cuh"

constexpr int SHARED_HEAP = 1 + WARP + WARP * WARP, STAGED_NODES = 2048;

// What committing a split needs to know of a node.
struct Summary {
  u32 priority;  // a leaf with a higher one splits first; 0: it cannot split
  int child;
};

__device__ inline Summary summary_of(const TreeParams& params, const Node& node) {
  if (is_forced(node)) return {~(u32)node.forced, node.child};  // only these have the top bit
  const u32 priority =
      params.is_depthwise ? ~node.depth & ~0U >> 1 : __double2hiint(node.split.gain) + 1;
  return {node.split.gain > 0 ? priority : 0, node.child};
}

// The tree's leaves that can split, best first. A whole warp works on it, with the same arguments
// in every lane. Each entry has a child for each lane, so a thousand leaves need only two levels.
struct Heap {
  HeapEntry* top;  // the first levels, in shared memory
  HeapEntry* rest;
  const Node* nodes;
  int size;

  __device__ HeapEntry& operator[](int at) const { return at < SHARED_HEAP ? top[at] : rest[at]; }

  __device__ void set(int at, HeapEntry entry) const {
    __syncwarp();
    if (lane_id() == 0) (*this)[at] = entry;
    __syncwarp();
  }

  // Equal priorities go by LightGBM's order: the larger gain, the lower feature, the lower leaf.
  __device__ Candidate in_full(HeapEntry entry) const {
    const Split& split = nodes[entry.node].split;
    return {split.gain, split.feature, entry.leaf, lane_id()};
  }

  __device__ bool precedes(HeapEntry a, HeapEntry b) const {
    return a.priority != b.priority ? a.priority > b.priority : beats(in_full(a), in_full(b));
  }

  // The place of the best of the entries from `first` on, of which each lane looks at one.
  __device__ int best_child(int first) const {
    const HeapEntry own = first + lane_id() < size ? (*this)[first + lane_id()] : HeapEntry{};
    const bool is_highest = own.priority == warp_max(own.priority);
    const u32 highest = __ballot_sync(ALL_LANES, is_highest);
    if (__popc(highest) == 1) return first + __ffs(highest) - 1;
    return first + warp_best(is_highest ? in_full(own) : Candidate{}).threshold;
  }

  __device__ void push(HeapEntry entry) {
    if (!entry.priority) return;
    int at = size++;
    for (; at && precedes(entry, (*this)[(at - 1) / WARP]); at = (at - 1) / WARP)
      set(at, (*this)[(at - 1) / WARP]);
    set(at, entry);
  }

  __device__ void replace_best(HeapEntry entry) {
    if (!entry.priority) entry = (*this)[--size];
    int at = 0;
    while (at * WARP + 1 < size) {
      const int child = best_child(at * WARP + 1);
      const HeapEntry best = (*this)[child];
      if (!precedes(best, entry)) break;
      set(at, best);
      at = child;
    }
    set(at, entry);
  }
};

// One warp commits splits until the next one's children are not known yet, and returns that node;
// or until the tree is finished, and returns -1. `summary(id)` is that of a node.
template <class Summaries>
__device__ inline int commit_splits(Tree tree, Heap heap, Summaries summary) {
  TreeState& state = tree.state();
  Node* nodes = tree.nodes();
  int leaves = state.leaves, next_best = -1;
  if (state.jobs == 1) {  // the root, or the best leaf after another search
    const int id = tree.jobs()[0].node;
    const HeapEntry entry = {summary(id).priority, id, nodes[id].leaf};
    heap.size ? heap.replace_best(entry) : heap.push(entry);
  }
  __syncwarp();
  for (; leaves < tree.growth.params.num_leaves && heap.size; ++leaves) {
    const HeapEntry best = heap[0];
    const int left = summary(best.node).child;
    if (!left) {
      next_best = best.node;
      break;
    }
    if (lane_id() == 0) {
      nodes[best.node].internal = leaves - 1;
      nodes[left].leaf = best.leaf, nodes[left + 1].leaf = leaves;
    }
    heap.replace_best({summary(left).priority, left, best.leaf});
    heap.push({summary(left + 1).priority, left + 1, leaves});
  }
  if (lane_id() == 0) state.leaves = leaves, state.heap_size = heap.size;
  return next_best;
}

// The whole block calls it. It first copies what the serial part reads into shared memory: the
// heap, and a summary of each of the latest nodes.
__device__ inline int commit_best_first(Tree tree) {
  __shared__ HeapEntry top[SHARED_HEAP];
  __shared__ Summary staged[STAGED_NODES];
  __shared__ int next_best;
  const TreeParams& params = tree.growth.params;
  const Node* nodes = tree.nodes();
  HeapEntry* stored = tree.own(tree.growth.heap, params.num_leaves);
  const int size = tree.state().heap_size, count = tree.state().nodes;
  const int first = max(count - STAGED_NODES, 0);
  for (int i = threadIdx.x; i < min(size, SHARED_HEAP); i += blockDim.x) top[i] = stored[i];
  __syncthreads();  // for the new nodes' splits
  for (int id = first + threadIdx.x; id < count; id += blockDim.x)
    staged[id - first] = summary_of(params, nodes[id]);
  __syncthreads();
  if (warp_id() == 0) {
    const int found = commit_splits(tree, {top, stored, nodes, size}, [&](int id) {
      return id >= first ? staged[id - first] : summary_of(params, nodes[id]);
    });
    if (lane_id() == 0) next_best = found;
  }
  __syncthreads();
  for (int i = threadIdx.x; i < min(tree.state().heap_size, SHARED_HEAP); i += blockDim.x)
    stored[i] = top[i];
  return next_best;
}

// Writes the committed nodes out as internal nodes and leaves. A thread owns a node.
__device__ inline void write_tree(Tree tree) {
  const Growth& growth = tree.growth;
  const Node* nodes = tree.nodes();
  const int capacity = growth.params.num_leaves, set_size = growth.sizes.set_size;
  const auto number = [&](int id) {
    return nodes[id].internal >= 0 ? nodes[id].internal : ~nodes[id].leaf;
  };
  for (int id = threadIdx.x; id < tree.state().nodes; id += blockDim.x) {
    const Node& node = nodes[id];
    const Split& split = node.split;
    const double weight = node.sums.h * tree.state().hessian_scale;
    if (node.internal >= 0) {
      tree.own(growth.internal_nodes, capacity - 1)[node.internal] = {
          split.gain + growth.params.min_gain_to_split,
          node.output,
          weight,
          node.sums.n,
          split.feature,
          split.threshold,
          split.default_left,
          split.set_size,
          number(node.child),
          number(node.child + 1),
          has_forced_threshold(split)};
      // Positive floats are ordered as their bits are.
      atomicMin((i64*)&tree.state().cutoff, __double_as_longlong(split.gain));
      int* set =
          tree.own(growth.sets, (i64)(capacity - 1) * set_size) + (i64)node.internal * set_size;
      for (int i = 0; i < split.set_size; ++i) set[i] = tree.node_set(id)[i];
    } else if (node.leaf >= 0) {
      const double output = id ? node.output : 0;  // a tree that cannot split adds nothing
      tree.own(growth.leaves, capacity)[node.leaf] = {output, weight, node.sums.n};
      tree.own(growth.outputs, capacity)[node.leaf] = output;
    }
  }
  for (int unused = tree.state().leaves - 1 + threadIdx.x; unused < capacity - 1;
       unused += blockDim.x)
    tree.own(growth.internal_nodes, capacity - 1)[unused].left = 0;
}
