// The inputs of gradient boosting's tree grower: the parameters that are the same for all trees of
// a fit, and the gradients and rules of one tree.
#pragma once

#include "hornbeam/training.hpp"
#include "hornbeam/tree_options.hpp"
#include "tree/driver/newton/feature_filter.hpp"
#include "tree/exact/node_splitter.hpp"

namespace hornbeam {

struct NewtonParams {
  Growth growth = Growth::kLevelWise;
  std::size_t max_depth = 0;
  std::size_t max_leaves = 0;
  std::size_t min_samples_leaf = 1;
  /// If true, each leaf of a symmetric tree must have a Hessian sum of at least `min_hessian`.
  bool enforces_min_hessian = false;
  std::size_t n_channels = 1;  ///< At most `get_max_channels`.
  /// A symmetric tree samples features for each level. The monotone signs apply to the mean
  /// gradient.
  SplitterParams splitter;
  /// If set, its feature sampling replaces that of `splitter`.
  std::optional<FeatureConstraints> feature_constraints;
};

/// Only the histogram search supports several channels. Each cached node stores a histogram for
/// each channel, so the limit falls with the number of features. Changing it changes trained
/// models.
inline std::size_t get_max_channels(const BinnedTable& table, bool oblique) {
  const bool has_unblocked_columns =
      table.sparse().size() > 0 || table.n_feature_slots() < table.splittable_columns().size();
  if (oblique || has_unblocked_columns) return 1;
  return std::clamp<std::size_t>(2048 / (1 + table.n_feature_slots()), 4, 16);
}

struct TreeTask {
  GradientView gradients;
  /// For each sample index, 1 if the row is in the subsample and 0 if not. Null selects all rows.
  const std::uint8_t* sample_mask = nullptr;
  SplitRules rules;
  double min_gain = 0;
  RandomKey key;
};

}  // namespace hornbeam
