// A node's random numbers. Each is a hash of the node's key, so no order can matter.

#include "tree/state.cuh"

__device__ inline u64 random_bits(u64 key, u64 number) {
  u64 bits = key + (number + 1) * 0x9E3779B97F4A7C15ULL;
  bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9ULL;
  bits = (bits ^ bits >> 27) * 0x94D049BB133111EBULL;
  return bits ^ bits >> 31;
}

__device__ inline u64 child_key(u64 key, int side) { return random_bits(~key, side); }

// Whether node `id` may split `feature`, if its cut is `cut`.
__device__ inline bool is_sampled(Tree tree, int id, u64 cut, int feature) {
  const Growth& growth = tree.growth;
  if (growth.masks && !tree.own(growth.masks, growth.data.feature_count)[feature]) return false;
  if (growth.params.node_features && random_bits(tree.nodes()[id].key, feature) > cut) return false;
  const int words = growth.sizes.group_words;
#pragma unroll 1
  for (int word = 0; word < words; ++word)
    if (tree.node_groups(id)[word] & growth.interaction_groups[(i64)feature * words + word])
      return true;
  return !words;
}

// Samples each node's features, by bisecting for the cut that `node_features` of their hashes lie
// under. A block owns a job, its threads share the features, and the first thread alone writes.
extern "C" __global__ void __launch_bounds__(ROW_THREADS)
    sample_features(const __grid_constant__ Fits fits) {
  const Growth& growth = fits.own();
  share_items(
      growth, [](Tree tree) { return tree.state().jobs; },
      [&](Tree tree, int job) {
        if (!tree.jobs()[job].search) return;
        Node& node = tree.nodes()[tree.jobs()[job].node];
        u64 cut = 0;
        for (u64 bit = 1ULL << 63; bit; bit >>= 1) {
          int own = 0;
          for (int feature = threadIdx.x; feature < growth.data.feature_count;
               feature += blockDim.x)
            own += is_sampled(tree, tree.jobs()[job].node, cut | bit, feature);
          const int sampled = block_prefix(own).total;
          if (sampled <= growth.params.node_features) cut |= bit;
          if (sampled == growth.params.node_features) break;
        }
        if (threadIdx.x == 0) node.feature_cut = cut;
      });
}
