// The inputs that all learners share: the labeled table, size limits, and the parameters that
// select split types.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "hornbeam/executor.hpp"
#include "hornbeam/model.hpp"
#include "hornbeam/table.hpp"

namespace hornbeam {

constexpr std::int64_t kMaxRows = INT32_MAX;
constexpr std::int64_t kMaxColumns = 1 << 24;
constexpr std::int64_t kMaxClasses = 10'000;
constexpr std::int64_t kMaxTargets = 10'000;
constexpr std::int64_t kMaxEstimators = 10'000'000;
/// Means "unlimited" for `max_depth`, `max_leaf_nodes` and `max_bins`.
constexpr std::int64_t kNoLimit = INT64_MAX;

struct Shard;
struct ShardState;

/// A training or validation set. A row of weight 0 is treated as absent.
struct LabelledTable {
  TableView features;
  TableView targets;  ///< Regression targets, or indices into `TrainingData::classes`.
  std::optional<ColumnView> weights;
  /// Only for gradient boosting. Offsets are added to the raw scores, and have either one column
  /// for each output or a single column.
  std::optional<TableView> offsets = {};
  /// Only for gradient boosting. Numeric ids of ranking queries, or of groups of rows that the
  /// validation split keeps together.
  std::optional<ColumnView> groups = {};
  const Shard* shard = nullptr;       ///< Set if the rows are distributed; see cluster.hpp.
  ShardState* shard_state = nullptr;  ///< Leave it null: a fit sets it in a copy of the table.
};

struct TrainingData {
  LabelledTable training;
  std::vector<ClassLabels> classes;  ///< By target. Empty for regression.
  std::vector<std::string> column_names;
  /// By column index, the zones in which calendar features of `kInstant` columns are computed.
  std::map<std::uint32_t, TimeZone> time_zones = {};
};

/// Selects the columns from which features are derived. The default selects none.
struct ColumnChoice {
  bool is_automatic = false;          ///< If true, the library chooses the columns.
  std::vector<std::int64_t> columns;  ///< Column indices, if `is_automatic` is false.

  bool is_enabled() const { return is_automatic || !columns.empty(); }
  bool operator==(const ColumnChoice& other) const {
    return is_automatic == other.is_automatic && columns == other.columns;
  }
};

/// The split types that a learner may use besides thresholds; see docs/user-guide/split-types.md.
struct ConditionParams {
  /// Indices of columns to treat as categorical, in addition to those whose views are.
  std::vector<std::int64_t> categorical_features;
  /// How to predict for a category that no training row had.
  UnknownCategoryPolicy handle_unknown = UnknownCategoryPolicy::kRare;
  bool oblique = false;
  bool multiway = false;
  /// If empty, they are automatic in gradient boosting with an empty `n_estimators`, and otherwise
  /// off. See docs/user-guide/time-series.md and docs/user-guide/text.md.
  std::optional<ColumnChoice> calendar_features, text_features;
};

}  // namespace hornbeam
