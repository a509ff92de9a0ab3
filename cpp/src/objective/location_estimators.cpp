#include "objective/location_estimators.hpp"

#include <cmath>

#include "util/portable_math.hpp"

namespace hornbeam {
namespace {

double sum_weights(const WeightedValue* items, std::size_t n_items) {
  std::int64_t total = 0;
  for (std::size_t i = 0; i < n_items; ++i) total += items[i].weight;
  return static_cast<double>(total);
}

}  // namespace

double compute_weighted_quantile(WeightedValue* items, std::size_t n_items, double level) {
  const std::int64_t cumulative_weight = std::llround(level * sum_weights(items, n_items));
  return select_by_weight(items, n_items, std::max<std::int64_t>(cumulative_weight, 1));
}

double compute_huber_location(WeightedValue* items, std::size_t n_items, double delta) {
  const double median = compute_weighted_quantile(items, n_items, 0.5);
  // The fixed-point sum is scaled by the largest clipped deviation, which may be far below `delta`.
  double max_deviation = 0;
  for (std::size_t i = 0; i < n_items; ++i)
    max_deviation = std::max(max_deviation, std::abs(items[i].value - median));
  max_deviation = std::min(max_deviation, delta);
  if (max_deviation == 0) return median;
  std::int64_t sum = 0;
  for (std::size_t i = 0; i < n_items; ++i) {
    const double deviation = std::clamp((items[i].value - median) / max_deviation, -1.0, 1.0);
    sum += round_to_integer(deviation * static_cast<double>(items[i].weight));
  }
  return median + static_cast<double>(sum) / sum_weights(items, n_items) * max_deviation;
}

}  // namespace hornbeam
