#pragma once

#include <cstdint>
#include <numeric>
#include <utility>
#include <vector>

#include "util/random.hpp"

namespace hornbeam {

/// Attribute sampling: the start of a keyed shuffle of 0 to n - 1, in time that follows the draws.
class ColumnSampler {
 public:
  explicit ColumnSampler(std::size_t n) : order_(n) { std::iota(order_.begin(), order_.end(), 0); }

  void reset(RandomKey key) {
    for (; !swaps_.empty(); swaps_.pop_back())
      std::swap(order_[swaps_.size() - 1], order_[swaps_.back()]);
    key_ = key;
  }

  /// Taking everything at once leaves it in order.
  const std::uint32_t* draw_columns(std::size_t count) {
    if (count == order_.size() && swaps_.empty()) return order_.data();
    for (std::size_t i = swaps_.size(); i < count; ++i) {
      swaps_.push_back(static_cast<std::uint32_t>(i + key_[i].draw_below(order_.size() - i)));
      std::swap(order_[i], order_[swaps_.back()]);
    }
    return order_.data();
  }

 private:
  std::vector<std::uint32_t> order_;
  std::vector<std::uint32_t> swaps_;
  RandomKey key_;
};

}  // namespace hornbeam
