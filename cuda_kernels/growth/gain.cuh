// Leaf outputs and split gains. cpu_fallback/growth/gain.py does the same operations in the same
// order.

#include "growth/sums.cuh"

// A node's sums as real numbers: the gradient after L1 shrinking, and the hessian plus L2.
struct Side {
  double gradient, hessian;
};

__device__ inline Side side_of(const Rules& rules, double gradient, double hessian, double l2) {
  if (rules.l1 > 0) gradient = copysign(fmax(fabs(gradient) - rules.l1, 0.0), gradient);
  return {gradient, hessian + l2};
}

__device__ inline double output_of(const Rules& rules, Side side) {
  const double output = side.hessian > 0 ? -side.gradient / side.hessian : 0.0;
  return rules.max_output > 0 ? fmin(fmax(output, -rules.max_output), rules.max_output) : output;
}

__device__ inline double score_of(Side side, double output) {
  return -(2 * side.gradient * output + side.hessian * output * output);
}

// What the candidates of one node are measured against.
struct Search {
  Sums total;
  double gradient_unit, hessian_unit;
  double base;   // the score to beat
  double noise;  // the gain to beat

  __device__ static Search of(const Rules& rules, const TreeState& state, const Node& node) {
    const Side side = side_of(rules, node.sums.g * state.gradient_unit,
                              node.sums.h * state.hessian_unit, rules.l2);
    const double score = score_of(side, output_of(rules, side));
    return {node.sums, state.gradient_unit, state.hessian_unit, score + rules.min_gain,
            fabs(score) * NOISE};
  }

  // The gain of sending `left` to the left; 0 if that is not allowed or not worth it.
  __device__ double gain(const Rules& rules, Sums left, double l2) const {
    const Sums right = total - left;
    if (left.n < rules.min_rows || right.n < rules.min_rows) return 0;
    const double left_h = left.h * hessian_unit, right_h = right.h * hessian_unit;
    if (left_h < rules.min_hessian || right_h < rules.min_hessian) return 0;
    const Side a = side_of(rules, left.g * gradient_unit, left_h, l2);
    const Side b = side_of(rules, right.g * gradient_unit, right_h, l2);
    if (a.hessian <= 0 || b.hessian <= 0) return 0;
    const double score =
        rules.max_output > 0
            ? score_of(a, output_of(rules, a)) + score_of(b, output_of(rules, b))
            : (a.gradient * a.gradient * b.hessian + b.gradient * b.gradient * a.hessian) /
                  (a.hessian * b.hessian);  // one division instead of two
    return score - base > noise ? score - base : 0;
  }
};

// The total order on candidates, which makes the winner independent of who compares them.
__device__ inline bool beats(double gain, int feature, int order, const Split& best) {
  if (gain != best.gain) return gain > best.gain;
  return gain > 0 && (feature != best.feature ? feature < best.feature : order < best.order);
}

// The lane with the best of the warp's splits.
__device__ inline int best_lane(const Split& own) {
  Split best = own;
  for (int step = WARP / 2; step; step /= 2) {
    const double gain = __shfl_xor_sync(ALL_LANES, best.gain, step);
    const int feature = __shfl_xor_sync(ALL_LANES, best.feature, step);
    const int order = __shfl_xor_sync(ALL_LANES, best.order, step);
    if (beats(gain, feature, order, best))
      best.gain = gain, best.feature = feature, best.order = order;
  }
  return __ffs(__ballot_sync(ALL_LANES, !beats(best.gain, best.feature, best.order, own))) - 1;
}

// The L2 penalty on the children of a split of `feature`.
__device__ inline double children_l2(const Rules& rules, const Feature& feature) {
  const bool is_sorted = feature.categorical && feature.bins > rules.max_one_hot;
  return is_sorted ? rules.l2 + rules.category_l2 : rules.l2;
}
