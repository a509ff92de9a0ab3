// Target and count encoding of high-cardinality categorical columns and of pairs of columns, which
// docs/user-guide/categorical-features.md describes. The result is the same on one machine and on
// any number of workers.
#pragma once

#include "data/examples.hpp"
#include "data/feature_columns.hpp"
#include "features/encoding/category_limits.hpp"
#include "features/encoding/ordered_rows.hpp"

namespace hornbeam {

/// Each class or target adds one feature for each encoded column, so their number is limited.
constexpr std::size_t kMaxEncodedOutputs = 32;

struct TargetEncodingOptions {
  /// Whether to encode all categorical columns or none. If empty, the data decides for each column.
  std::optional<bool> target_statistics;
  std::size_t max_combinations;  ///< The maximum number of column pairs.
  bool multiway;                 ///< If true, no column is encoded by default.
  RandomKey key;
  double prior_rows = kPriorRows;
};

struct TargetEncodingTask {
  const Examples* training;
  /// Other rows of the same table, or null. They are encoded as at prediction time.
  const RowSet* validation_rows;
  std::size_t n_classes;  ///< 0 to encode the mean of each target.
};

/// Appends the encodings to `schema`, and their values to `features`. Returns the resulting limits
/// on the categories that categorical splits may use.
CategoryLimits add_encoded_features(const TargetEncodingTask& task,
                                    const TargetEncodingOptions& options, FeatureColumns& features,
                                    Schema& schema, Executor& executor);

}  // namespace hornbeam
