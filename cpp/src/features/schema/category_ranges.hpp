// The range of the target and of other columns within each category of a column. A minimum and a
// maximum do not depend on the order of the rows, so they are the same on any number of workers.
#pragma once

#include <cmath>
#include <functional>
#include <string_view>
#include <vector>

#include "data/examples.hpp"

namespace hornbeam {

/// The distinct values of a categorical column, over all workers. A value's *key index* is 1 + its
/// index in `keys`, and that of a missing value is 0.
struct CategoryCounts {
  std::uint32_t column = 0;
  /// Whether the column has a categorical type or is in `categorical_features`.
  bool is_declared = false;
  SafeVariant<std::vector<double>, std::vector<std::string_view>> keys;
  std::vector<std::uint32_t> counts;  ///< By key index.

  std::size_t count_keys() const { return counts.size() - 1; }
  /// Counts the rows whose value is not missing and occurs at most `max_count` times.
  std::size_t count_rows(std::uint32_t max_count = UINT32_MAX) const;
  /// Whether most of the distinct values occur at most `max_count` times.
  bool has_median_count_at_most(std::uint32_t max_count) const;
  /// Returns up to `sample_size` key indices whose counts are within the inclusive limits. They are
  /// chosen and ordered by a hash of the value, so the order of `keys` makes no difference.
  std::vector<std::uint32_t> sample_keys(std::uint32_t min_count, std::uint32_t max_count,
                                         std::size_t sample_size) const;
};

/// Consecutive examples of this worker, in the table that the user passed.
struct RowBatch {
  const TableView& table;
  RowList rows;
  std::size_t first_example_index;
};
using ForEachBatch = std::function<void(const std::function<void(const RowBatch&)>&)>;

struct ValueRange {
  double min = HUGE_VAL;
  double max = -HUGE_VAL;

  bool is_constant() const { return min == max; }
  /// Extends this range to include `other`.
  void operator+=(ValueRange other) {
    min = std::min(min, other.min);
    max = std::max(max, other.max);
  }
};

/// A row's *values* are its first target and then its `features`. Text is replaced by its hash, and
/// a missing value by infinity.
struct RangeQuery {
  const CategoryCounts* categories = nullptr;
  std::vector<std::uint32_t> key_indices;  ///< If empty, the query is skipped.
  std::vector<std::uint32_t> features;
  /// If set, only the range of this function of a row's values is computed.
  std::function<double(const double* values)> summarize_row;
  std::vector<ValueRange> ranges;  ///< The result, by entry of `key_indices` and then by value.
  /// If set, replaces the target. Its argument is the index of one of this worker's examples.
  std::function<double(std::size_t)> read_target = {};

  std::size_t count_ranges_per_key() const { return summarize_row ? 1 : 1 + features.size(); }
  const ValueRange* get_ranges(std::size_t entry) const {
    return &ranges[entry * count_ranges_per_key()];
  }
};

/// Fills the `ranges` of all the queries in one pass over the rows, or in none if all are skipped.
void compute_ranges(std::vector<RangeQuery>& queries, const Examples& examples,
                    const ForEachBatch& for_each_batch, Executor& executor);

/// Returns the high bits of `hash` as a double, exactly.
inline double convert_hash_to_double(std::uint64_t hash) { return static_cast<double>(hash >> 11); }

}  // namespace hornbeam
