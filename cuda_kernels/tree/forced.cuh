// The one candidate of a node whose split is forced.

#include "tree/bins.cuh"
#include "tree/gain.cuh"

// The sums of one category, or else of the missing rows and the bins up to `threshold`.
template <int FEATURE_THREADS, class Histogram>
__device__ inline Sums forced_left(const Feature& feature, const Bins<Histogram>& bins,
                                   int threshold) {
  if (feature.categorical) return bins[threshold];
  Sums left = {};
#pragma unroll 1
  for (int bin = thread_rank<FEATURE_THREADS>(); bin < feature.bins; bin += FEATURE_THREADS)
    if (bin <= threshold || bin == feature.missing_bin) left = left + bins[bin];
  return FEATURE_THREADS == 1 ? left : warp_sum(left);
}

template <int FEATURE_THREADS, class Histogram>
__device__ inline void try_forced(SplitEvaluator evaluator, const Feature& feature,
                                  const Bins<Histogram>& bins, int threshold, Candidate& best) {
  const Sums left = forced_left<FEATURE_THREADS>(feature, bins, threshold);
  const Sums right = evaluator.search.total - left;
  if (!left.n || !right.n) return;
  evaluator.constraints.feature_contri = 1;
  offer(best, {evaluator.gain_of_any_size(left, right, evaluator.params.lambda_l2, true),
               evaluator.feature, FORCED_ORDER, threshold});
}

// A warp works out the rest of the split.
template <class Histogram>
__device__ inline Split forced_split(const Feature& feature, const Bins<Histogram>& bins,
                                     Candidate winner, int* set) {
  const bool is_set = feature.categorical;
  if (is_set && lane_id() == 0) set[0] = winner.threshold;
  const Sums left = forced_left<WARP>(feature, bins, winner.threshold);
  return {winner.gain, left, winner.feature, winner.order, winner.threshold, !is_set, is_set};
}
