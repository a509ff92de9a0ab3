// Scores a SIMD vector of candidate splits from the statistics of their left children. Include it
// only from *.simd.cpp files. `RowContributions::convert_score_to_gain` turns a score into a gain.
//
// For squared error, Gini and Newton gain, the score is that of newton_gain.hpp, summed over the
// target sums. For entropy and Poisson deviance, each child adds s log(s / e) for each target sum,
// where s is the child's part of the sum and e is the part expected from its weight. Neither
// formula subtracts large totals, and both are exactly symmetric in the children.
#pragma once

#include <cmath>
#include <xsimd/xsimd.hpp>

#include "simd/divide.hpp"
#include "tree/exact/node_statistics.hpp"
#include "tree/newton_gain.hpp"
#include "util/portable_math.hpp"

namespace hornbeam {
namespace {

/// `Sums` is a batch of fixed-point values: `std::int32_t`, which is scored in single precision, or
/// integer-valued `double`.
template <class Sums, ScoreFormula formula>
class SplitScorer {
 public:
  using Number = typename Sums::value_type;
  using Real = std::conditional_t<sizeof(Number) == 4, float, double>;
  using Reals = xsimd::batch<Real, typename Sums::arch_type>;
  static constexpr bool kHasSingleSum = formula == ScoreFormula::kSingleSquaredSum;

  explicit SplitScorer(const RowContributions<Number>& node)
      : totals_(node.totals),
        n_sums_(node.n_sums),
        has_row_counts_(node.has_row_counts()),
        requires_positive_sums_(node.formula == ScoreFormula::kPoisson),
        l1_(static_cast<Real>(std::min(node.rules.l1, 0x1p60))),
        total_weight_(totals_[0]),
        first_total_(totals_[1]),
        max_invalid_weight_(compute_rejection_threshold(node.rules.min_hessian, totals_[0])),
        max_invalid_count_(
            compute_rejection_threshold(node.rules.min_samples_leaf, totals_[1 + n_sums_])) {
    // Scaling the weights keeps the squares within range. A power of two preserves ties.
    const double weight_bound = static_cast<double>(totals_[0]) + 2 * node.rules.l2;
    const double factor = 1 / bit_cast<double>(bit_cast<std::int64_t>(weight_bound) >> 52 << 52);
    weight_factor_ = static_cast<Real>(factor);
    l2_ = static_cast<Real>(node.rules.l2 * factor);
  }

  /// `get_left(statistic_index)` returns the left totals. An invalid split scores `kNoGain`.
  template <class GetLeft>
  Reals operator()(const GetLeft& get_left) const {
    const Sums left_weight = get_left(0);
    const Sums right_weight = total_weight_ - left_weight;
    auto is_valid = xsimd::min(left_weight, right_weight) > max_invalid_weight_;
    if (has_row_counts_) {
      const std::size_t count_index = kHasSingleSum ? 2 : 1 + n_sums_;
      const Sums left_count = get_left(count_index);
      is_valid = is_valid &
                 (xsimd::min(left_count, totals_[count_index] - left_count) > max_invalid_count_);
    }
    Reals score(0);
    if constexpr (formula < ScoreFormula::kEntropy) {
      const Reals left_denominator = to_real(left_weight) * weight_factor_ + l2_;
      const Reals right_denominator = to_real(right_weight) * weight_factor_ + l2_;
      const auto square_imbalance = [&](Sums left, Sums total) {
        const Reals imbalance = compute_imbalance(to_real(left), to_real(total - left),
                                                  left_denominator, right_denominator);
        return imbalance * imbalance;
      };
      // All target sums have the same denominator, so one division suffices.
      score = square_imbalance(get_left(1), first_total_);
      for (std::size_t i = 2; !kHasSingleSum && i <= n_sums_; ++i)
        score += square_imbalance(get_left(i), totals_[i]);
      score = divide_batches(score, left_denominator * right_denominator);
      if (kHasSingleSum && l1_ > 0)
        score = score_with_l1(get_left(1), left_denominator, right_denominator);
    } else {
      const Reals left_ratio = divide_batches(to_real(total_weight_), to_real(left_weight));
      const Reals right_ratio = divide_batches(to_real(total_weight_), to_real(right_weight));
      for (std::size_t i = 1; i <= n_sums_; ++i) {
        if (totals_[i] == 0) continue;
        const Sums left = get_left(i);
        const Sums right = totals_[i] - left;
        const Real inverse_total = 1 / static_cast<Real>(totals_[i]);
        score += compute_log_term(to_real(left), left_ratio * inverse_total) +
                 compute_log_term(to_real(right), right_ratio * inverse_total);
        if (requires_positive_sums_) is_valid = is_valid & (xsimd::min(left, right) > Sums(0));
      }
      score = xsimd::max(score, Reals(0));
    }
    return xsimd::select(xsimd::batch_bool_cast<Real>(is_valid), score, Reals(Real{kNoGain}));
  }

 private:
  static Reals to_real(Sums values) { return xsimd::batch_cast<Real>(values); }

  /// Returns the largest integer in [0, `total`] that is below `minimum`. The tolerance of 0.001
  /// keeps a rounding error in `minimum` from rejecting a child that meets it exactly.
  static Number compute_rejection_threshold(double minimum, Number total) {
    const auto ceiling = static_cast<double>(round_to_integer(std::min(minimum, 0x1p50) + 0.499));
    return static_cast<Number>(std::clamp<double>(ceiling - 1, 0, total));
  }

  Reals score_with_l1(Sums left, Reals a, Reals b) const {
    const auto apply_l1 = [&](Sums sum) {
      return soft_threshold(to_real(sum).data, Reals(l1_).data);
    };
    const Reals score = compute_l1_split_score(apply_l1(left), apply_l1(first_total_ - left),
                                               apply_l1(first_total_), a.data, b.data);
    return xsimd::max(score, Reals(0));
  }

  /// Returns sum * log(sum * factor), which is 0 for a `sum` of 0.
  static Reals compute_log_term(Reals sum, Reals factor) {
    alignas(64) Real logs[Reals::size];
    (xsimd::max(sum, Reals(1)) * factor).store_aligned(logs);
#pragma GCC unroll 1
    for (Real& value : logs) value = portable_log(value);
    return sum * Reals::load_aligned(logs);
  }

  const Number* totals_;
  std::size_t n_sums_;
  bool has_row_counts_, requires_positive_sums_;
  Real l1_;
  Sums total_weight_, first_total_, max_invalid_weight_, max_invalid_count_;
  Reals weight_factor_, l2_;
};

/// Returns `visit(scorer)` for the scorer type that matches `node.formula`.
template <class Sums, class Visit>
auto dispatch_scorer(const RowContributions<typename Sums::value_type>& node, const Visit& visit) {
  if (node.formula == ScoreFormula::kSingleSquaredSum)
    return visit(SplitScorer<Sums, ScoreFormula::kSingleSquaredSum>(node));
  if (node.formula == ScoreFormula::kSumOfSquares)
    return visit(SplitScorer<Sums, ScoreFormula::kSumOfSquares>(node));
  return visit(SplitScorer<Sums, ScoreFormula::kEntropy>(node));
}

}  // namespace
}  // namespace hornbeam
