// The best threshold of a numerical feature.

#include "growth/bins.cuh"
#include "growth/screen.cuh"

template <class Cells>
__device__ inline Sums missing_of(const Feature& feature, const Bins<Cells>& bins) {
  const bool is_stored = feature.missing_bin >= 0 && feature.missing_bin < feature.bins;
  return is_stored ? bins[feature.missing_bin] : Sums{};
}

// Each member of the team takes one bin of a window, and improves its own `best`.
//
// LightGBM scans downwards with the missing rows on the left, then upwards with them on the right,
// and keeps the first of equal gains. Those winners are the cuts just below an occupied bin, and
// just above one, so only they are tried; `order` ranks them as LightGBM would meet them.
template <int TEAM, class Cells>
__device__ inline void search_numerical(const Judge& judge, const Feature& feature,
                                        const Bins<Cells>& bins, Screen& screen, Candidate& best) {
  // Other rules weigh gains, and a poll wants each feature's own best.
  const bool is_screened = TEAM == WARP && !IS_SHAPED && !judge.rules.is_polling;
  const auto present = [&](int bin) {
    return bin < feature.bins && bin != feature.missing_bin ? bins[bin] : Sums{};
  };
  const int cuts =
      (feature.missing_bin >= feature.bins - 1 ? feature.missing_bin : feature.bins) - 1;
  const int drawn = judge.tries_one() ? judge.lot % max(cuts, 1) : 0;
  Sums carried = missing_of(feature, bins);  // and then the bins of earlier windows
  const int sides = carried.n ? 2 : 1;

  Sums next = present(team_member<TEAM>());
#pragma unroll 1
  for (int window = 0; window < feature.bins; window += TEAM) {
    const int bin = window + team_member<TEAM>();
    const Sums cell = next;
    next = present(bin + TEAM);  // arrives while this window's gains are computed
    const float bar = is_screened ? screen.current_bar() : 0;
    const Sums through = carried + (TEAM == 1 ? cell : warp_prefix(cell));
    carried = TEAM == 1 ? through : last_lane(through);
#pragma unroll 1
    for (int missing_right = 0; missing_right < sides; ++missing_right) {
      const int threshold = bin - 1 + missing_right;
      if (threshold < 0 || threshold >= feature.bins - 1) continue;
      if (judge.tries_one() ? threshold != drawn : !cell.n) continue;
      const Sums left = through - (missing_right ? bins[feature.missing_bin] : cell);
      if (is_screened && !screen.may_reach(left, judge.search.total - left, bar)) continue;
      const double gain = judge.gain(left, judge.rules.l2, false);
      if (is_screened && gain > best.gain) screen.raise_bar(gain + judge.search.bases[0]);
      offer(best, {gain, judge.feature, missing_right ? bin : -bin, threshold});
    }
  }
}

// A warp works out the rest of the winning split.
template <class Cells>
__device__ inline Split numerical_split(const Search& search, const Feature& feature,
                                        const Bins<Cells>& bins, Candidate winner) {
  const Sums missing = missing_of(feature, bins);
  Sums left = {};
  for (int bin = lane_id(); bin <= winner.threshold; bin += WARP)
    if (bin != feature.missing_bin) left = left + bins[bin];
  left = warp_sum(left) + (winner.order < 0 ? missing : Sums{});
  // Where training had no missing rows, they follow the larger child.
  const bool default_left =
      missing.n ? winner.order < 0 : feature.missing_bin < 0 || left.n >= search.total.n - left.n;
  return {winner.gain, left, winner.feature, winner.order, winner.threshold, default_left, 0};
}
