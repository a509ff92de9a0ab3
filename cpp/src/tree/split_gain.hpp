// Evaluates the Newton gain (see newton_gain.hpp) of one split at a time, in double precision. Also
// converts rules and gains between real units and the fixed-point units of quantized gradients.
#pragma once

#include <algorithm>

#include "tree/quantized_gradients.hpp"
#include "tree/split.hpp"

namespace hornbeam {

/// Sums over the rows of one bin, or of any other set of rows.
struct BinSums {
  double gradient = 0;
  double hessian = 0;
  double count = 0;

  void operator+=(const BinSums& other) {
    gradient += other.gradient;
    hessian += other.hessian;
    count += other.count;
  }
  void operator-=(const BinSums& other) {
    gradient -= other.gradient;
    hessian -= other.hessian;
    count -= other.count;
  }
};

/// Converts `rules` from real units to the fixed-point units of `scale`.
inline SplitRules scale_split_rules(SplitRules rules, QuantizationScale scale) {
  // An L2 term of this size already dominates every Hessian sum, and a larger one could overflow.
  constexpr double kMaxL2 = 1e100;
  return {std::min(kMaxL2, rules.l2 * scale.hessian), rules.min_hessian * scale.hessian,
          rules.min_samples_leaf, rules.l1 * scale.gradient};
}

/// Returns the factor that converts a gain from the fixed-point units of `scale` to real units.
inline double get_gain_unit(QuantizationScale scale) {
  return scale.hessian / scale.gradient / scale.gradient;
}

/// Computes the gains of the binary splits of a node whose rows sum to `total`.
class SplitGain {
 public:
  SplitGain(BinSums total, SplitRules rules)
      : total_(total),
        rules_(rules),
        parent_(total.gradient, total.hessian, rules.l1, rules.l2, /*noise_floor=*/1e-24) {}

  /// Returns the gain of separating the rows of `child` from the others, or 0 if the rules forbid
  /// that. A `monotone_sign` of 1 or -1 requires `child` to have the higher or the lower mean
  /// gradient, respectively.
  double operator()(const BinSums& child, int monotone_sign = 0) const {
    BinSums sibling = total_;
    sibling -= child;
    const double a = (child.hessian + rules_.l2) * parent_.score_factor;
    const double b = (sibling.hessian + rules_.l2) * parent_.score_factor;
    const bool has_l1 = rules_.l1 > 0;
    const double left = has_l1 ? soft_threshold(child.gradient, rules_.l1) : child.gradient;
    const double right = has_l1 ? soft_threshold(sibling.gradient, rules_.l1) : sibling.gradient;
    const bool is_allowed = std::min(child.count, sibling.count) >= rules_.min_samples_leaf &&
                            std::min(child.hessian, sibling.hessian) >= rules_.min_hessian &&
                            monotone_sign * compute_imbalance(left, right, a, b) >= 0;
    if (!is_allowed) return 0;
    return parent_.compute_gain(has_l1 ? compute_l1_split_score(left, right, parent_.gradient, a, b)
                                       : compute_split_score(left, right, a, b));
  }

 private:
  BinSums total_;
  SplitRules rules_;
  ParentTerms parent_;
};

}  // namespace hornbeam
