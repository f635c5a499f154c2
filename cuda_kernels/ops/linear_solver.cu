// Solves each leaf's normal equations, with the operations of the CPU's linear_solver.py in their
// order. backend/ops/linear.py has the rules, and its constants are macros here.
#include "common.cuh"

// Where an unknown's row of the matrix starts. Its right-hand side lies just before.
__device__ inline int line_of(int unknown) { return FIRST_LINE + unknown * (unknown + 3) / 2 + 1; }

// Leaves the solution in place of the right-hand sides in `work`, and the factor beside them.
// The diagonal holds reciprocals, so a 0 there takes an unknown out of all that follows.
__device__ inline void solve(const i64* sums, const double* scales, double penalty, int size,
                             double* work) {
  for (int i = 0; i <= size; ++i) {
    const int own = line_of(i);
    double diagonal = sums[own + i];
    if (i) diagonal += penalty * scales[FIRST_TERM + i - 1] * scales[FIRST_TERM + i - 1];
    double pivot = diagonal, side = sums[own - 1];
    for (int j = 0; j < i; ++j) {
      double entry = sums[own + j];
      for (int k = 0; k < j; ++k) entry -= work[own + k] * work[line_of(j) + k];
      work[own + j] = entry = entry * work[line_of(j) + j];
      pivot -= entry * entry;
      side -= entry * work[line_of(j) - 1];
    }
    const bool is_sound = pivot > LEAST_PIVOT * fabs(diagonal) + ROUNDING_MARGIN * sums[COMPLETE];
    work[own + i] = is_sound ? 1 / sqrt(pivot) : 0;
    work[own - 1] = side * work[own + i];
  }
  for (int i = size; i >= 0; --i) {
    double side = work[line_of(i) - 1];
    for (int j = i + 1; j <= size; ++j) side -= work[line_of(j) + i] * work[line_of(j) - 1];
    work[line_of(i) - 1] = side * work[line_of(i) + i];
  }
}

// A thread owns a leaf, and its part of `work`, which has the shape of `sums`.
extern "C" __global__ void solve_leaves(const i64* sums, double* work, i64 leaves,
                                        i64 sums_per_leaf, LeafScaling scaling,
                                        LeafShrinkage shrinkage, LeafModels models) {
  const i64 leaf = thread_in_grid();
  if (leaf >= leaves) return;
  sums += leaf * sums_per_leaf;
  work += leaf * sums_per_leaf;
  const double* centers = scaling.centers + leaf * (FIRST_TERM + models.width);
  const double* scales = scaling.scales + leaf * (FIRST_TERM + models.width);
  const int size = models.sizes[leaf];
  models.sizes[leaf] = 0;
  models.constants[leaf] = models.fallbacks[leaf];
  int unknowns = 1;
  for (int term = 0; term < size; ++term) unknowns += scales[FIRST_TERM + term] > 0;
  if (unknowns == 1 || sums[COMPLETE] < ROWS_PER_UNKNOWN * unknowns) return;
  solve(sums, scales, shrinkage.linear_lambda * scales[HESSIAN] * scaling.unit, size, work);

  const double factor = -shrinkage.rate * scales[HESSIAN] / scales[GRADIENT];
  double reach = 0;
  for (int i = 0; i <= size; ++i) reach += fabs(factor * work[line_of(i) - 1]);
  if (!(work[line_of(0)] > 0 && reach < shrinkage.max_step)) return;
  double constant = factor * work[line_of(0) - 1];
  for (int term = 0; term < size; ++term) {
    const double coefficient =
        factor * work[line_of(term + 1) - 1] * scales[FIRST_TERM + term] + 0.0;
    constant -= coefficient * centers[FIRST_TERM + term];
    models.coefficients[leaf * models.width + term] = coefficient;
    if (coefficient == 0 && !sums[INCOMPLETE])
      models.columns[leaf * models.width + term] = NO_COLUMN;
  }
  models.sizes[leaf] = size;
  models.constants[leaf] = constant + 0.0;
}
