// Fixed-point rounding of gains. A symmetric tree sums each candidate's gain over the nodes of a
// level. Each term is first rounded to a multiple of a power of two, the gain step, which is large
// enough for every partial sum to be exact in a double. The total is then the same in any order,
// so it does not depend on threads, scheduling or cached histograms.
#pragma once

#include <cmath>
#include <cstddef>

#include "util/portable_math.hpp"

namespace hornbeam {

/// Returns the gain step for rows with sum(|g|) <= `gradient_norm` and
/// |g| <= `max_ratio` * (h + l2 / n_rows). By the Cauchy-Schwarz inequality, the product of these
/// two bounds limits the sum of G^2 / (H + l2) over any disjoint sets of rows.
inline double compute_gain_step(double gradient_norm, double max_ratio) {
  return std::ldexp(1.0, std::ilogb(gradient_norm * max_ratio) - 50);
}

/// Returns the smallest power of two that is a valid `max_ratio` for `compute_gain_step`.
/// `get_row(i)` returns an object with the `gradient` and the positive `hessian` of row i.
template <class GetRow>
double find_max_gradient_ratio(std::size_t n_rows, double l2_per_row, const GetRow& get_row) {
  double max_ratio = 0x1p-400;
  for (std::size_t i = 0; i < n_rows; ++i) {
    const auto row = get_row(i);
    while (std::abs(row.gradient) > max_ratio * (row.hessian + l2_per_row)) max_ratio *= 2;
  }
  return max_ratio;
}

/// Adding this to a `Real` and subtracting it again rounds to a multiple of `gain_step`. A float
/// that is too large for that becomes a multiple of half the step, which still sums exactly.
template <class Real>
Real get_rounding_shift(double gain_step) {
  return static_cast<Real>(kRoundingShift<Real> * gain_step);
}

}  // namespace hornbeam
