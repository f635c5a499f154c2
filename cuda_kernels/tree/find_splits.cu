// Finds each new node's best split in each tile. The larger child's histogram is made on the way.

#include "tree/categorical.cuh"
#include "tree/forced.cuh"
#include "tree/histogram.cu"
#include "tree/node_sampling.cu"
#include "tree/numerical.cuh"

constexpr int SEARCH_WARPS = SEARCH_THREADS / WARP;

// A stored histogram. If it has a sibling, it still holds their parent's sums.
struct PoolHistogram {
  Slot own;
  i64* sibling;

  __device__ Sums load(int hist_bin) const { return own.load(hist_bin); }
  __device__ int first(const Feature& feature, TileFeature) const { return feature.first_hist_bin; }

  template <int FEATURE_THREADS> __device__ void prepare(const Feature& feature) const {
    if (!sibling) return;
    const Slot smaller = {sibling, own.hist_bins};
    const int end = feature.first_hist_bin + feature.bins - (feature.most_freq_bin >= 0);
    // All loads come before the stores, which the compiler must assume to overlap them.
    constexpr int HELD = FEATURE_THREADS == 1 ? 1 : 4;
    for (int hist_bin = feature.first_hist_bin + thread_rank<FEATURE_THREADS>(); hist_bin < end;
         hist_bin += HELD * FEATURE_THREADS) {
      if (FEATURE_THREADS == 1 && !smaller.n()[hist_bin]) continue;
      Sums rest[HELD];
#pragma unroll
      for (int i = 0; i < HELD; ++i)
        if (hist_bin + i * FEATURE_THREADS < end)
          rest[i] = own.load(hist_bin + i * FEATURE_THREADS) -
                    smaller.load(hist_bin + i * FEATURE_THREADS);
#pragma unroll
      for (int i = 0; i < HELD; ++i)
        if (hist_bin + i * FEATURE_THREADS < end)
          own.store(hist_bin + i * FEATURE_THREADS, rest[i]);
    }
    if (FEATURE_THREADS > 1) __syncwarp();
  }
};

// What a block knows of its job. Threads read it again for each feature, to spare registers.
struct SearchScratch {
  int tree, job, node, tile;
  int small_features, features;
  const TileFeature* listed;
  Search search;
  Prefilter prefilter;
  Candidate warp_bests[SEARCH_WARPS];
};

// What CEGB takes off the gain of any split of a job's `node` by `feature`.
__device__ inline double penalty_of(const Growth& growth, int job, const Node& node, int feature) {
  const FeatureParams& own = growth.feature_params[feature];
  const double coupled =
      is_forced(node) ? growth.forced_splits[node.forced].coupled_penalty : own.coupled_penalty;
  const i64 at = (i64)job * growth.data.feature_count + feature;
  const double lazy = growth.unpaid ? own.lazy_penalty * growth.unpaid_counts[at] : 0;
  const TreeParams& params = growth.params;
  return params.cegb_tradeoff * (params.cegb_penalty_split * node.sums.n + coupled + lazy);
}

template <int FEATURE_THREADS, class Histogram>
__device__ inline void search_feature(const Growth& growth, SearchScratch& scratch,
                                      Histogram histogram, TileFeature listed, Candidate& best) {
  forget_loads();
  const Tree tree{growth, scratch.tree};
  const Search& search = scratch.search;
  const int job = scratch.job, id = scratch.node;
  const Node& node = tree.nodes()[id];
  const Feature& feature = growth.data.features[listed.feature];
  if (feature.first_hist_bin < growth.sizes.first_searched ||
      feature.first_hist_bin >= growth.sizes.end_searched)
    return;
  histogram.template prepare<FEATURE_THREADS>(feature);
  int threshold = BEST_THRESHOLD;
  if (is_forced(node)) {
    if (listed.feature != growth.forced_splits[node.forced].feature) return;
    if (growth.params.is_voting)  // elects it, as no other feature gets a vote
      return store_relaxed(tree.feature_gain(job, listed.feature), 1.0);
    threshold = growth.forced_splits[node.forced].threshold;
  } else if (!is_sampled(tree, id, node.feature_cut, listed.feature)) {
    return;
  }
  if (growth.feature_gains && load_relaxed(tree.feature_gain(job, listed.feature)) < 0) return;
  const auto bins =
      bins_of<FEATURE_THREADS>(histogram, histogram.first(feature, listed), feature, search.total);

  SplitEvaluator evaluator = {growth.params, search, listed.feature};
  if (IS_CONSTRAINED) evaluator.constraints = growth.feature_params[listed.feature];
  if (threshold != BEST_THRESHOLD)
    return try_forced<FEATURE_THREADS>(evaluator, feature, bins, threshold, best);
  if (search.total.n - bins.most_freq.n < growth.params.min_data_in_leaf) return;
  if (HAS_CEGB) evaluator.penalty = penalty_of(growth, job, node, listed.feature);
  if (evaluator.tries_one())
    evaluator.random_number =
        random_bits(node.key ^ growth.params.extra_trees_key, listed.feature) >> 32;
  if (HAS_CATEGORICAL && FEATURE_THREADS == WARP && feature.categorical)
    search_categorical(evaluator, feature, bins, best);
  else search_numerical<FEATURE_THREADS>(evaluator, feature, bins, scratch.prefilter, best);
  if (!growth.params.is_voting) return;
  // Positive floats are ordered as their bits are.
  atomicMax((i64*)tree.feature_gain(scratch.job, listed.feature), __double_as_longlong(best.gain));
  best = {};
}

// One warp turns the tile's best candidate into a split.
template <class Histogram>
__device__ inline Split complete(const Growth& growth, const SearchScratch& scratch,
                                 Histogram histogram, Candidate winner, int* set) {
  int first = 0;
  const Feature& feature = growth.data.features[winner.feature];
  for (int i = lane_id(); i < scratch.features; i += WARP) {
    const TileFeature listed = scratch.listed[i];
    if (listed.feature == winner.feature) first = histogram.first(feature, listed);
  }
  const auto bins = bins_of<WARP>(histogram, warp_sum(first), feature, scratch.search.total);
  if (has_forced_threshold(winner)) return forced_split(feature, bins, winner, set);
  if (HAS_CATEGORICAL && feature.categorical)
    return categorical_split(growth.params, scratch.search, feature, bins, winner, set);
  return numerical_split(scratch.search, feature, bins, winner);
}

template <class Histogram>
__device__ inline void write_best(const Growth& growth, const SearchScratch& scratch,
                                  Histogram histogram) {
  const Candidate best = warp_best(scratch.warp_bests[lane_id() % SEARCH_WARPS]);
  const i64 candidate = Tree{growth, scratch.tree}.candidate(scratch.job, scratch.tile);
  int* set = growth.candidate_sets + candidate * growth.sizes.set_size;
  const Split split = best.gain > 0 ? complete(growth, scratch, histogram, best, set) : Split{};
  if (lane_id() == 0) growth.candidates[candidate] = split;
}

// The whole block calls it, with `histogram` complete, and passes a barrier before it calls again.
template <class Histogram>
__device__ inline void search_tile(Tree tree, int job, int tile_index, Histogram histogram,
                                   SearchScratch& scratch) {
  const Growth& growth = tree.growth;
  if (threadIdx.x == 0) {
    const Tile& tile = tree.tile(tile_index);
    const int id = tree.jobs()[job].node;
    scratch.tree = tree.index;
    scratch.job = job;
    scratch.node = id;
    scratch.tile = tile_index;
    scratch.small_features = tile.small_features;
    scratch.features = tile.features;
    scratch.listed = tree.features_of(tile);
    scratch.search = Search::of(growth.params, tree.state(), tree.nodes()[id]);
    scratch.prefilter = Prefilter::of(growth.params, scratch.search);
  }
  __syncthreads();

  Candidate best = {};
  for (int i = threadIdx.x; i < scratch.small_features; i += SEARCH_THREADS)
    search_feature<1>(growth, scratch, histogram, scratch.listed[i], best);
  // Counting down gives the large features to the warps that had no small ones.
  for (int i = scratch.small_features + SEARCH_WARPS - 1 - warp_id(); i < scratch.features;
       i += SEARCH_WARPS)
    search_feature<WARP>(growth, scratch, histogram, scratch.listed[i], best);
  if (__any_sync(ALL_LANES, best.gain > 0)) best = warp_best(best);
  if (lane_id() == 0) scratch.warp_bests[warp_id()] = best;
  __syncthreads();
  if (warp_id() == 0) write_best(growth, scratch, histogram);
}

// Finds each job's best split in each tile. A block owns one job's tile at a time, and alone writes
// its candidate. Within it a thread owns a feature of few bins and a warp any other, and subtracts
// that feature's histogram in place. Candidates have a total order, so it cannot matter who
// compares them. The block builds a direct job's histogram itself, in shared memory.
extern "C" __global__ void __launch_bounds__(SEARCH_THREADS, 1)
    find_best_splits(const __grid_constant__ Fits fits) {
  const Growth& growth = fits.own();
  extern __shared__ __align__(16) u32 channels[];
  __shared__ SearchScratch scratch;
  const auto count = [](Tree tree) { return tree.state().jobs * tree.tile_counts().searched; };
  claim_items(growth, &growth.queues->find_best_splits, count, [&](Tree tree, int item) {
    const int tiles = tree.tile_counts().searched, tile = item % tiles;
    const Job& job = tree.jobs()[item / tiles];
    if (job.mode == DIRECT) {
      const Chunk rows = chunk_of(tree, job.node, 0, 1);
      const SharedHistogram histogram =
          build_tile<SEARCH_THREADS>(channels, tree, tree.tile(tile), rows, job);
      search_tile(tree, item / tiles, tile, histogram, scratch);
    } else if (job.search) {
      i64* sibling = job.mode == SUBTRACT ? tree.slot(job.sibling_slot).g : nullptr;
      search_tile(tree, item / tiles, tile, PoolHistogram{tree.slot(job.slot), sibling}, scratch);
    }
  });
}
