// Decides from the parameters and a small sample of rows which calendar features and text columns
// a fit considers.
#pragma once

#include "data/examples.hpp"

namespace hornbeam {

struct DerivedFeaturePlan {
  std::vector<CalendarFeature> calendar;
  std::vector<std::uint32_t> text_columns;
  /// If true, a text column is kept only if its scores are significantly correlated with a target.
  bool screens_texts = false;

  bool empty() const { return calendar.empty() && text_columns.empty(); }
};

/// What a learner's other parameters allow.
struct DerivedFeatureLimits {
  const std::optional<std::vector<std::int64_t>>& monotonic_cst;
  bool allows_differences = true;
  std::optional<std::uint32_t> id_column = {};  ///< The learner treats it as categorical.
};

/// Whether a sample of a column is free text rather than categories or ids: the values are diverse,
/// they have several words each, and those words recur.
bool is_prose(const std::vector<std::string_view>& texts);

/// Returns false if no feature can be derived from `table`, without reading any row.
bool may_derive_features(const LabelledTable& table, const ConditionParams& params);

/// A collective operation. `examples` are the training rows of `data`. Throws InvalidInput if a
/// listed column has the wrong type.
DerivedFeaturePlan plan_derived_features(const TrainingData& data, const Examples& examples,
                                         const ConditionParams& params,
                                         const DerivedFeatureLimits& limits);

}  // namespace hornbeam
