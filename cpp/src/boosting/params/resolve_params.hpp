// Resolves the user's boosting parameters: validates them and fills in the automatic values.
#pragma once

#include "hornbeam/boosting.hpp"

namespace hornbeam {

class BinnedTable;

/// Leaves a parameter empty if it does not apply, or if its value depends on the training rows:
/// `l2_regularization`, `min_child_weight`, `huber_delta`, `aft_scale` and `target_statistics`.
BoostingParams resolve_params(BoostingParams params, const TrainingData& data,
                              bool has_validation_set);

/// Returns whether each tree has one split. Users choose that to get an additive model, so no
/// automatic feature may then combine columns.
inline bool grows_stumps(const BoostingParams& params) {
  return params.max_depth == 1 || params.max_leaf_nodes == 2;
}

/// The automatic `min_samples_leaf` of a table that is large enough.
constexpr std::int64_t kDefaultMinSamplesLeaf = 20;

/// Returns the automatic `min_samples_leaf`. It is below the default if the default would allow
/// only a few leaves, or no split on any feature.
std::int64_t choose_min_samples_leaf(const BoostingParams& params, const BinnedTable& table);

}  // namespace hornbeam
