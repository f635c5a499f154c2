// Replays best-first growth over the nodes known so far. This alone decides the tree.

#include "growth/tree.cuh"

constexpr int SHARED_HEAP = 2048;

// The tree's leaves that can split, best first. The top levels are cached in shared memory.
struct Heap {
  HeapEntry* top;
  HeapEntry* rest;
  const Node* nodes;
  int size;
  bool is_depthwise;

  __device__ HeapEntry& operator[](int at) const { return at < SHARED_HEAP ? top[at] : rest[at]; }

  // LightGBM's order: the larger gain, then the lower feature, then the lower leaf.
  __device__ bool precedes(HeapEntry a, HeapEntry b) const {
    if (a.level != b.level) return a.level < b.level;
    if (a.gain != b.gain) return a.gain > b.gain;
    const Node &x = nodes[a.node], &y = nodes[b.node];
    return x.split.feature != y.split.feature ? x.split.feature < y.split.feature : x.leaf < y.leaf;
  }

  __device__ void push(int node) {
    const HeapEntry entry = {nodes[node].split.gain, node, is_depthwise ? nodes[node].depth : 0};
    if (entry.gain <= 0) return;
    int at = size++;
    for (; at && precedes(entry, (*this)[(at - 1) / 2]); at = (at - 1) / 2)
      (*this)[at] = (*this)[(at - 1) / 2];
    (*this)[at] = entry;
  }

  __device__ void pop() {
    const HeapEntry entry = (*this)[--size];
    int at = 0;
    for (int child = 1; child < size; at = child, child = 2 * at + 1) {
      child += child + 1 < size && precedes((*this)[child + 1], (*this)[child]);
      if (!precedes((*this)[child], entry)) break;
      (*this)[at] = (*this)[child];
    }
    (*this)[at] = entry;
  }
};

// One thread commits splits until the next one's children are not known yet, and returns that
// node; or until the tree is finished, and returns -1.
__device__ inline int commit_splits(Tree tree, Heap heap) {
  TreeState& state = tree.state();
  Node* nodes = tree.nodes();
  int leaves = state.leaves, blocker = -1;
  double cutoff = state.cutoff;
  if (state.jobs == 1) {  // the root, or the best leaf after another search
    if (heap.size) heap.pop();
    heap.push(tree.jobs()[0].node);
  }
  while (leaves < tree.growth.rules.max_leaves && heap.size) {
    const HeapEntry best = heap[0];
    const int left = nodes[best.node].child;
    if (!left) {
      blocker = best.node;
      break;
    }
    heap.pop();
    nodes[best.node].branch = leaves - 1;
    nodes[left].leaf = nodes[best.node].leaf, nodes[left + 1].leaf = leaves++;
    heap.push(left), heap.push(left + 1);
    cutoff = leaves == 2 ? best.gain : fmin(cutoff, best.gain);
  }
  state.leaves = leaves, state.cutoff = cutoff, state.heap_size = heap.size;
  return blocker;
}

// The whole block calls it.
__device__ inline int replay(Tree tree) {
  __shared__ HeapEntry top[SHARED_HEAP];
  __shared__ int blocker;
  HeapEntry* stored = tree.own(tree.growth.heap, tree.growth.rules.max_leaves);
  const int size = tree.state().heap_size;
  for (int i = threadIdx.x; i < min(size, SHARED_HEAP); i += blockDim.x) top[i] = stored[i];
  __syncthreads();
  if (threadIdx.x == 0)
    blocker =
        commit_splits(tree, {top, stored, tree.nodes(), size, tree.growth.rules.is_depthwise != 0});
  __syncthreads();
  for (int i = threadIdx.x; i < min(tree.state().heap_size, SHARED_HEAP); i += blockDim.x)
    stored[i] = top[i];
  return blocker;
}

// Writes the committed nodes out as branches and leaves. A thread owns a node.
__device__ inline void write_tree(Tree tree) {
  const Growth& growth = tree.growth;
  const Node* nodes = tree.nodes();
  const int room = growth.rules.max_leaves, set_size = growth.sizes.set_size;
  const auto number = [&](int id) {
    return nodes[id].branch >= 0 ? nodes[id].branch : ~nodes[id].leaf;
  };
  for (int id = threadIdx.x; id < tree.state().nodes; id += blockDim.x) {
    const Node& node = nodes[id];
    const Split& split = node.split;
    const double weight = node.sums.h * tree.state().hessian_unit;
    if (node.branch >= 0) {
      tree.own(growth.branches, room - 1)[node.branch] = {split.gain + growth.rules.min_gain,
                                                          node.output,
                                                          weight,
                                                          node.sums.n,
                                                          split.feature,
                                                          split.threshold,
                                                          split.default_left,
                                                          split.set_size,
                                                          number(node.child),
                                                          number(node.child + 1)};
      int* set = tree.own(growth.sets, (i64)(room - 1) * set_size) + (i64)node.branch * set_size;
      for (int i = 0; i < split.set_size; ++i) set[i] = tree.node_set(id)[i];
    } else if (node.leaf >= 0) {
      const double output = id ? node.output : 0;  // a tree that cannot split adds nothing
      tree.own(growth.leaves, room)[node.leaf] = {output, weight, node.sums.n};
      tree.own(growth.outputs, room)[node.leaf] = output;
    }
  }
  for (int unused = tree.state().leaves - 1 + threadIdx.x; unused < room - 1; unused += blockDim.x)
    tree.own(growth.branches, room - 1)[unused].left = 0;
}
