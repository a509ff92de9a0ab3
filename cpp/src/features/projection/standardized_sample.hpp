// A sample of the training rows with every column at mean 0 and variance 1. The features of
// projections are chosen on it.
#pragma once

#include <algorithm>
#include <numeric>
#include <vector>

#include "data/columns/read_column.hpp"
#include "hornbeam/model.hpp"

namespace hornbeam {

constexpr std::size_t kMaxSampleRows = 8192;
constexpr std::size_t kMaxSampleTargets = 32;

using SampleValues = std::vector<float>;

double compute_dot_product(const SampleValues& first, const SampleValues& second);

/// Returns the indices of `values` in the order that a stable sort by `compare` gives them.
template <class Compare>
std::vector<std::size_t> sort_indices(const std::vector<double>& values, Compare compare) {
  std::vector<std::size_t> indices(values.size());
  std::iota(indices.begin(), indices.end(), 0);
  std::stable_sort(indices.begin(), indices.end(),
                   [&](auto a, auto b) { return compare(values[a], values[b]); });
  return indices;
}

/// Returns up to kMaxSampleRows of `rows`, evenly spaced.
std::vector<std::uint32_t> select_sample_rows(const RowSet& rows);

std::vector<double> read_sample(ColumnView column, const std::vector<std::uint32_t>& rows);

/// Returns the minimum and maximum of the finite `values` inside `limits`. If there are none,
/// `lower` is above `upper`.
ClipBounds find_finite_range(const std::vector<double>& values, ClipBounds limits = {});

/// Returns whether values in `range` differ by more than float64 or float32 rounding errors.
bool exceeds_rounding_error(ClipBounds range);

struct StandardizedColumn {
  std::uint32_t column = 0;
  ClipBounds bounds = {};
  double mean = 0;
  double inverse_std = 0;  ///< 0 if the column is constant within `bounds`.
  double missing_fraction = 0;
  SampleValues values = {};  ///< Clipped to `bounds`, and 0 where a value is missing.
};

/// Clips outliers, such as a sentinel of -999, to the most extreme other value. They would
/// otherwise dominate the variance.
StandardizedColumn standardize_feature(std::uint32_t column, const std::vector<double>& values);

/// Appends the standardized `values` to `targets`, unless they are constant.
void append_standardized_target(const std::vector<double>& values,
                                std::vector<SampleValues>& targets);

/// Returns the dot product of every pair of `columns`, as a square matrix.
std::vector<double> compute_gram_matrix(const std::vector<const SampleValues*>& columns,
                                        Executor& executor);

}  // namespace hornbeam
