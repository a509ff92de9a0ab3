// Draws indices with probabilities proportional to their weights. It inverts the cumulative weights
// with a guide table, so a draw takes constant expected time.
#pragma once

#include <cstdint>
#include <numeric>
#include <vector>

#include "util/random.hpp"

namespace hornbeam {

class WeightedSampler {
 public:
  /// `weights` must be nonempty and positive.
  explicit WeightedSampler(std::vector<double> weights)
      : cumulative_weights_(std::move(weights)), guide_table_(cumulative_weights_.size()) {
    std::partial_sum(cumulative_weights_.begin(), cumulative_weights_.end(),
                     cumulative_weights_.begin());
    weight_step_ = cumulative_weights_.back() / static_cast<double>(cumulative_weights_.size());
    std::uint32_t index = 0;
    for (std::size_t i = 0; i < guide_table_.size(); ++i) {
      index = find_first_above(static_cast<double>(i) * weight_step_, index);
      guide_table_[i] = index;
    }
  }

  std::uint32_t draw_index(RandomKey key) const {
    const double position = key.draw_uniform() * static_cast<double>(guide_table_.size());
    return find_first_above(position * weight_step_,
                            guide_table_[static_cast<std::size_t>(position)]);
  }

 private:
  std::uint32_t find_first_above(double weight, std::uint32_t index) const {
    while (cumulative_weights_[index] <= weight && index + 1 < cumulative_weights_.size()) ++index;
    return index;
  }

  std::vector<double> cumulative_weights_;
  std::vector<std::uint32_t> guide_table_;  // The start index for each multiple of `weight_step_`.
  double weight_step_;
};

}  // namespace hornbeam
