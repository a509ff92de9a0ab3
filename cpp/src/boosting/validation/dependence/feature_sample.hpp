// Copies a sample of the training table's rows and columns, on which the dependence tests run. A
// collision is a pair of rows with equal values in a feature.
#pragma once

#include <vector>

#include "data/examples.hpp"
#include "util/portable_math.hpp"

namespace hornbeam {

/// One column of the sample. Constant columns are omitted.
struct SampledFeature {
  std::uint32_t column = 0;
  ColumnKind kind = ColumnKind::kNumber;
  bool is_categorical = false;
  std::vector<double> values;        ///< The output of `read_comparable_values`.
  std::vector<std::uint32_t> codes;  ///< Equal values have equal codes. Missing values have 0.
  std::size_t distinct_count = 0;
  /// The probability that two random rows have the same value.
  double collision_probability = 1;
  double information = 0;  ///< The negative log of `collision_probability`, in nats.
};

struct FeatureSample {
  /// Reads the examples of `source` at `indices`, which must ascend, from 64 evenly spaced columns
  /// and the first timestamp columns. `source` must outlive this object.
  FeatureSample(const Examples& source, std::vector<std::uint32_t> indices,
                const ConditionParams& conditions, Executor& executor);

  std::size_t size() const { return sample_indices.size(); }

  const Examples& examples;
  std::vector<std::uint32_t> sample_indices;  ///< The index in `examples` of each row.
  std::vector<SampledFeature> features;
  /// The fraction of the table's columns that were read.
  double column_fraction = 1;
  /// The information at which a fifth of `examples` would have a duplicate by chance. A set of
  /// features with at least this much information is considered to identify a row.
  double identifying_information = portable_log(5 * static_cast<double>(examples.size()));
};

/// Returns whether `feature` has too many categories for subset splits, so it is target-encoded.
bool is_high_cardinality_category(const SampledFeature& feature);

/// Returns a size proportional to the square root of `row_count`, which keeps the expected number
/// of sampled duplicate pairs constant.
std::size_t choose_sample_size(std::size_t row_count);

/// Returns about `count` ascending indices below `total`. Each is drawn independently, so that the
/// probability of sampling a row's copy does not depend on its position.
std::vector<std::uint32_t> sample_independently(std::size_t total, std::size_t count);

/// Returns about `count` ascending indices below `total`, in evenly spaced runs of consecutive
/// indices. This preserves both short-range and long-range structure.
std::vector<std::uint32_t> sample_contiguous_runs(std::size_t total, std::size_t count);

/// Returns numbers unchanged and strings as integer hashes. Missing values are NaN.
std::vector<double> read_comparable_values(const ColumnView& column, RowList rows);

}  // namespace hornbeam
