// Leaf outputs and split gains. gain.py does the same operations in the same order on the CPU.

#include "tree/sums.cuh"

__device__ inline bool is_forced(const Node& node) { return HAS_FORCED_SPLITS && node.forced >= 0; }

// `AnySplit` is a Split or a Candidate.
template <class AnySplit> __device__ inline bool has_forced_threshold(const AnySplit& split) {
  return HAS_FORCED_SPLITS && split.order == FORCED_ORDER;
}

// A node's sums as real numbers: the gradient after L1 shrinking, and the hessian plus L2.
struct Side {
  double gradient, hessian;
  int rows;
};

__device__ inline Side side_of(const TreeParams& params, double gradient, double hessian, int rows,
                               double l2) {
  if (params.lambda_l1 > 0)
    gradient = copysign(fmax(fabs(gradient) - params.lambda_l1, 0.0), gradient);
  return {gradient, hessian + l2, rows};
}

__device__ inline Side side_of(const TreeParams& params, const TreeState& state, Sums sums,
                               double l2) {
  return side_of(params, sums.g * state.gradient_scale, sums.h * state.hessian_scale, sums.n, l2);
}

__device__ inline double plain_output(const TreeParams& params, Side side) {
  const double output = side.hessian > 0 ? -side.gradient / side.hessian : 0.0;
  return params.max_delta_step > 0
             ? fmin(fmax(output, -params.max_delta_step), params.max_delta_step)
             : output;
}

__device__ inline double smoothed_output(const TreeParams& params, Side side, double towards) {
  const double output = plain_output(params, side), weight = params.path_smooth;
  if (!IS_CONSTRAINED || weight <= 0) return output;
  return (side.rows * output + weight * towards) / (side.rows + weight);
}

// What a node asks of its children's outputs.
struct Parent {
  double output, low, high;
};

__device__ inline double child_output(const TreeParams& params, Side side, const Parent& parent) {
  const double output = smoothed_output(params, side, parent.output);
  if (!IS_CONSTRAINED) return output;
  return output < parent.low ? parent.low : output > parent.high ? parent.high : output;
}

__device__ inline double score_of(Side side, double output) {
  return -(2 * side.gradient * output + side.hessian * output * output);
}

// The L2 penalty on the children of a split of `feature`.
__device__ inline double children_l2(const TreeParams& params, const Feature& feature) {
  const bool is_sorted = feature.categorical && feature.bins > params.max_cat_to_onehot;
  return is_sorted ? params.lambda_l2 + params.cat_l2 : params.lambda_l2;
}

// The *support* that the categorical parameters go by: rows, or the hessians that estimate them.
__device__ inline i64 support_of(const TreeParams& params, Sums sums) {
  return !CONSTANT_HESSIAN && params.estimates_rows ? sums.h : sums.n;
}

__device__ inline i64 ceil_to_fixed(double least) {
  return (i64)ceil(fmin(fmax(least, -UNREACHED), UNREACHED));
}

// What the candidates of one node are measured against.
struct Search {
  Sums total;
  double gradient_scale, hessian_scale;
  i64 min_hessian;           // of a child, in the tree's fixed point; never negative
  i64 min_category_support;  // of a category that may join a set
  i64 min_group_support;     // between two sets that are tried, and outside them
  double bases[2];           // the score to beat, by a numerical and by a categorical split
  double noise;              // the gain to beat
  double monotone_factor;
  Parent parent;

  __device__ static Search of(const TreeParams& params, const TreeState& state, const Node& node) {
    const Side side = side_of(params, state, node.sums, params.lambda_l2);
    const double score = score_of(side, smoothed_output(params, side, node.output));
    const double as_it_is = params.path_smooth > 0 ? score_of(side, node.output) : score;
    const double lost = params.monotone_loss * power_of_two(-min(node.depth, 1000));
    const double kept = params.monotone_penalty >= node.depth + 1 ? 0 : 1 - lost;
    // LightGBM estimates rows as a hessian sum over this, to the nearest row. So each minimum of
    // estimated rows is a minimum of hessians.
    const double mean = (double)max(support_of(params, node.sums), (i64)0) / max(node.sums.n, 1);
    const double min_hessian = params.min_sum_hessian_in_leaf / state.hessian_scale;
    return {node.sums,
            state.gradient_scale,
            state.hessian_scale,
            ceil_to_fixed(fmax(min_hessian, (params.min_estimated_data - 0.5) * mean)),
            ceil_to_fixed((ceil(fmin(params.cat_smooth, UNREACHED)) - 0.5) * mean),
            ceil_to_fixed((params.min_data_per_group - 0.5) * mean),
            {score + params.min_gain_to_split, as_it_is + params.min_gain_to_split},
            fabs(score) * NOISE,
            kept + LEAST_FACTOR,
            {node.output, node.low, node.high}};
  }
};

// Measures one feature's candidates in one node.
struct SplitEvaluator {
  const TreeParams& params;
  const Search& search;
  int feature;
  FeatureParams constraints;
  u32 random_number;  // picks the one candidate of an extra tree
  double penalty;     // CEGB's, on each of its candidates

  __device__ bool tries_one() const { return IS_CONSTRAINED && params.extra_trees_key; }

  // Whether a child may be this small.
  __device__ bool is_enough(Sums side) const {
    return side.n >= params.min_data_in_leaf && side.h >= search.min_hessian;
  }

  // The gain of sending `left` to the left; 0 if that is not allowed or not worth it.
  __device__ double gain(Sums left, double l2, bool is_categorical) const {
    forget_loads();
    const Sums right = search.total - left;
    if (!is_enough(left) || !is_enough(right)) return 0;
    return gain_of_any_size(left, right, l2, is_categorical);
  }

  __device__ double gain_of_any_size(Sums left, Sums right, double l2, bool is_categorical) const {
    const double left_h = left.h * search.hessian_scale, right_h = right.h * search.hessian_scale;
    const Side a = side_of(params, left.g * search.gradient_scale, left_h, left.n, l2);
    const Side b = side_of(params, right.g * search.gradient_scale, right_h, right.n, l2);
    if (a.hessian <= 0 || b.hessian <= 0) return 0;

    double score;
    if (IS_CONSTRAINED) {
      const double a_output = child_output(params, a, search.parent);
      const double b_output = child_output(params, b, search.parent);
      if (constraints.monotone * (b_output - a_output) < 0) return 0;
      score = score_of(a, a_output) + score_of(b, b_output);
    } else {  // one division instead of two
      score = (a.gradient * a.gradient * b.hessian + b.gradient * b.gradient * a.hessian) /
              (a.hessian * b.hessian);
    }
    double gain = score - search.bases[is_categorical];
    if (!(gain > search.noise)) return 0;
    if (!IS_CONSTRAINED) return gain;
    gain *= constraints.feature_contri;
    if (HAS_CEGB) gain = fmax(gain - penalty, 0.0);
    return gain * (constraints.monotone ? search.monotone_factor : 1);
  }
};

// The part of a Split that a thread carries while it searches.
struct Candidate {
  double gain;
  int feature, order, threshold;
};

// The total order on candidates, which makes the winner independent of who compares them.
template <class A, class B> __device__ inline bool beats(const A& a, const B& b) {
  if (a.gain != b.gain) return a.gain > b.gain;
  return a.gain > 0 && (a.feature != b.feature ? a.feature < b.feature : a.order < b.order);
}

__device__ inline void offer(Candidate& best, Candidate candidate) {
  if (beats(candidate, best)) best = candidate;
}

// The best of the warp's candidates.
__device__ inline Candidate warp_best(Candidate best) {
  for (int step = WARP / 2; step; step /= 2) {
    const auto other = [&](auto field) { return __shfl_xor_sync(ALL_LANES, field, step); };
    offer(best, {other(best.gain), other(best.feature), other(best.order), other(best.threshold)});
  }
  return best;
}
