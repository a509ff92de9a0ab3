// The weight of a coalition in the definition of the Shapley value.
#pragma once

#include <array>
#include <cstddef>

namespace hornbeam {

/// Returns (p - 1)! a! / (p + a)!: the probability that a random permutation has one given player
/// after the other p - 1 present players and before all a absent ones. It is 0 if p is 0.
constexpr double compute_shapley_weight(std::size_t present_count, std::size_t absent_count) {
  double weight = present_count == 0 ? 0 : 1 / static_cast<double>(present_count);
  for (std::size_t i = 1; i <= absent_count; ++i)
    weight *= static_cast<double>(i) / static_cast<double>(present_count + i);
  return weight;
}

/// Returns the same weight, from a table for small counts. It has internal linkage because files
/// that are compiled for different instruction sets include it.
static inline double get_shapley_weight(std::size_t present_count, std::size_t absent_count) {
  constexpr std::size_t kSize = 32;
  static constexpr auto kTable = [] {
    std::array<std::array<double, kSize>, kSize> table{};
    for (std::size_t i = 0; i < kSize * kSize; ++i)
      table[i / kSize][i % kSize] = compute_shapley_weight(i / kSize, i % kSize);
    return table;
  }();
  return (present_count | absent_count) < kSize
             ? kTable[present_count][absent_count]
             : compute_shapley_weight(present_count, absent_count);
}

}  // namespace hornbeam
