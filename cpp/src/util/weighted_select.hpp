// Finds a weighted order statistic, such as a weighted median, in expected linear time.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

namespace hornbeam {

struct WeightedValue {
  double value;
  std::int64_t weight;  ///< An integer, so that sums do not depend on the order of the terms.
};

namespace detail {

/// Distributes the items into equal-width buckets by value, and finds the bucket in which the
/// cumulative weight reaches `target_weight`. Moves that bucket's items to the front, subtracts the
/// weight of the lower buckets from `target_weight`, and returns the bucket's size.
inline std::size_t select_bucket(WeightedValue* items, std::size_t size,
                                 std::int64_t& target_weight) {
  constexpr std::size_t kBucketCount = 64;
  constexpr std::size_t kSampleSize = 12;
  double min_value = items[0].value;
  double max_value = min_value;
  for (std::size_t i = 1; i < kSampleSize; ++i) {
    const double value = items[i * size / kSampleSize].value;
    min_value = std::min(min_value, value);
    max_value = std::max(max_value, value);
  }
  // The first and last buckets receive the values outside the sampled range.
  const double inverse_width = (kBucketCount - 2) / (max_value - min_value);
  if (!(inverse_width > 0 && inverse_width < 1e300)) return size;
  const auto get_bucket = [=](double value) {
    return static_cast<int>(
        std::min(std::max((value - min_value) * inverse_width + 1, 0.0), kBucketCount - 1.0));
  };
  std::int64_t weights[kBucketCount] = {};
  for (std::size_t i = 0; i < size; ++i) weights[get_bucket(items[i].value)] += items[i].weight;
  int bucket = 0;
  for (; target_weight > weights[bucket]; ++bucket) target_weight -= weights[bucket];
  std::size_t bucket_size = 0;
  for (std::size_t i = 0; i < size; ++i) {
    if (get_bucket(items[i].value) == bucket) std::swap(items[i], items[bucket_size++]);
  }
  return bucket_size;
}

}  // namespace detail

/// Returns the smallest value whose cumulative weight is at least `target_weight`, which must be
/// positive and at most the total weight. Reorders `items`. No value may be NaN.
inline double select_by_weight(WeightedValue* items, std::size_t size, std::int64_t target_weight) {
  // Bucketing is repeated while it halves the candidates. Quickselect handles the remainder.
  for (std::size_t previous_size = SIZE_MAX; size >= 48 && size < previous_size / 2;) {
    previous_size = size;
    size = detail::select_bucket(items, size, target_weight);
  }
  // Moves the items that satisfy `predicate` to the front without branching, subtracts their weight
  // from `remaining_weight`, and returns their count.
  const auto partition_items = [&](std::int64_t& remaining_weight, const auto& predicate) {
    std::size_t count = 0;
    for (std::size_t i = 0; i < size; ++i) {
      const WeightedValue item = items[i];
      const bool is_selected = predicate(item.value);
      items[i] = items[count];
      items[count] = item;
      count += is_selected;
      remaining_weight -= is_selected * item.weight;
    }
    return count;
  };
  for (std::uint64_t random_state = 1; size > 1;) {
    random_state = random_state * 6364136223846793005 + 1442695040888963407;
    const double pivot = items[(random_state >> 32) * size >> 32].value;
    std::int64_t remaining_weight = target_weight;
    std::size_t left_count =
        partition_items(remaining_weight, [=](double value) { return value < pivot; });
    if (remaining_weight <= 0) {
      size = left_count;
      continue;
    }
    if (left_count == 0) {
      left_count = partition_items(remaining_weight, [=](double value) { return value == pivot; });
      if (remaining_weight <= 0) return pivot;
    }
    items += left_count;
    size -= left_count;
    target_weight = remaining_weight;
  }
  return items[0].value;
}

}  // namespace hornbeam
