// Converts the thresholds of an imported model to Hornbeam's convention, in which a double goes
// left if it is at most the threshold. The conversion reproduces the source's float rounding, tie
// handling and missing-value sentinels exactly.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "hornbeam/model_builder.hpp"
#include "util/portable_math.hpp"

namespace hornbeam {

/// Returns the largest double whose nearest float is at most `limit`.
inline double find_max_double_rounding_to(double limit) {
  constexpr float kMaxFloat = std::numeric_limits<float>::max();
  // Doubles from the midpoint of the largest float and 2^128 upward round to infinity.
  constexpr double kOverflowBoundary = 0x1.ffffffp127;
  if (limit == HUGE_VAL) return limit;
  if (limit >= kMaxFloat) return std::nextafter(kOverflowBoundary, 0.0);
  if (limit < -kMaxFloat) return -kOverflowBoundary;
  auto lower = static_cast<float>(limit);
  if (lower > limit) lower = std::nextafter(lower, -kMaxFloat);
  const double midpoint = (double{lower} + std::nextafter(lower, kMaxFloat)) / 2;
  const bool is_even = bit_cast<std::uint32_t>(lower) % 2 == 0;
  return is_even ? midpoint : std::nextafter(midpoint, -HUGE_VAL);
}

/// Returns the largest double that the source compares as less than `limit`, or as less than or
/// equal to it if `is_inclusive`.
inline double find_max_value_below(double limit, bool is_inclusive, const SourceRules& rules) {
  if (!is_inclusive) limit = std::nextafter(limit, -HUGE_VAL);
  return rules.rounds_to_float ? find_max_double_rounding_to(limit) : limit;
}

/// Returns whether `node` tests `value < -infinity`, which no inclusive threshold can express. The
/// builder swaps the children of such a node, and its threshold becomes +infinity.
inline bool sends_all_numbers_right(const SourceNode& node, const SourceRules& rules) {
  return !rules.ties_go_left && node.threshold == -HUGE_VAL;
}

/// Either one threshold, or three ascending thresholds whose four intervals go left, right, left
/// and right. Three are needed if the sentinels go to the other side than the values around them.
struct ConvertedThresholds {
  std::array<double, 3> values{};
  bool has_three = false;

  bool goes_left(double value) const {
    return value <= values[0] || (has_three && value > values[1] && value <= values[2]);
  }
};

inline ConvertedThresholds convert_threshold(const SourceNode& node, const SourceRules& rules) {
  const double threshold = sends_all_numbers_right(node, rules)
                               ? HUGE_VAL
                               : find_max_value_below(node.threshold, rules.ties_go_left, rules);
  if (!node.sentinels_are_missing) return {{threshold}};
  const double below_sentinels = find_max_value_below(rules.min_sentinel, false, rules);
  const double last_sentinel = find_max_value_below(rules.max_sentinel, true, rules);
  if (node.missing_left) {
    if (threshold >= below_sentinels) return {{std::max(threshold, last_sentinel)}};
    return {{threshold, below_sentinels, last_sentinel}, true};
  }
  if (threshold <= last_sentinel) return {{std::min(threshold, below_sentinels)}};
  return {{below_sentinels, last_sentinel, threshold}, true};
}

}  // namespace hornbeam
