// The aggregation of AdaBoost regression. The weighted median of one value from each tree is the
// smallest value at which the cumulative tree weight reaches half of the total.
#pragma once

#include <cmath>
#include <vector>

#include "predict/tree_span.hpp"
#include "util/weighted_select.hpp"

namespace hornbeam {

class WeightedMedian {
 public:
  explicit WeightedMedian(TreeSpan trees) {
    double total_weight = 0;
    for (const Tree& tree : trees) total_weight += tree.weight;
    std::int64_t fixed_point_total = 0;
    for (const Tree& tree : trees) {
      weights_.push_back(std::llround(tree.weight / total_weight * 0x1p60));
      fixed_point_total += weights_.back();
    }
    half_weight_ = (fixed_point_total + 1) / 2;
  }

  /// The value of tree `i` is `tree_values[i * stride]`.
  double compute_median(const double* tree_values, std::size_t stride,
                        std::vector<WeightedValue>& scratch) const {
    scratch.resize(weights_.size());
    for (std::size_t i = 0; i < scratch.size(); ++i)
      scratch[i] = {tree_values[i * stride], weights_[i]};
    return select_by_weight(scratch.data(), scratch.size(), half_weight_);
  }

 private:
  std::vector<std::int64_t> weights_;  // fixed-point, so that their sum is independent of order
  std::int64_t half_weight_;
};

}  // namespace hornbeam
