// The best threshold of a numerical feature.

#include "growth/bins.cuh"
#include "growth/gain.cuh"

// Each member of the team takes one bin of a window, and improves its own `best`.
//
// LightGBM scans downwards with the missing rows on the left, then upwards with them on the right,
// and keeps the first of equal gains. Those winners are the cuts just below an occupied bin, and
// just above one, so only they are tried; `order` ranks them as LightGBM would meet them.
template <int TEAM, class Cells>
__device__ inline void search_numerical(const Rules& rules, const Search& search, int id,
                                        const Feature& feature, const Bins<Cells>& bins,
                                        Split& best) {
  const auto present = [&](int bin) {
    return bin < feature.bins && bin != feature.missing_bin ? bins[bin] : Sums{};
  };
  const auto consider = [&](Sums left, int order, int threshold, bool default_left) {
    const double gain = search.gain(rules, left, rules.l2);
    if (beats(gain, id, order, best)) best = {gain, left, id, order, threshold, default_left, 0};
  };
  const bool has_missing_bin = feature.missing_bin >= 0 && feature.missing_bin < feature.bins;
  Sums carried = has_missing_bin ? bins[feature.missing_bin] : Sums{};  // missing and earlier bins
  const bool has_missing = carried.n > 0;

  Sums next = present(team_member<TEAM>());
#pragma unroll 1
  for (int window = 0; window < feature.bins; window += TEAM) {
    const int bin = window + team_member<TEAM>();
    const Sums cell = next;
    next = present(bin + TEAM);  // arrives while this window's gains are computed
    const Sums through = carried + (TEAM == 1 ? cell : warp_prefix(cell));
    carried = TEAM == 1 ? through : last_lane(through);
    if (!cell.n) continue;
    if (bin > 0) {
      // Where training had no missing rows, they follow the larger child.
      const Sums left = through - cell;
      const bool is_larger = left.n >= search.total.n - left.n;
      consider(left, -bin, bin - 1, has_missing || feature.missing_bin < 0 || is_larger);
    }
    if (has_missing && bin < feature.bins - 1)
      consider(through - bins[feature.missing_bin], bin, bin, false);
  }
}
