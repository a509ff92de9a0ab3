// Chooses calendar features with pilot models that are evaluated on other periods than they are
// trained on, so that a feature that only memorizes a period does not help.
#pragma once

#include "boosting/validation/validation_setup.hpp"
#include "features/derived/feature_plan.hpp"

namespace hornbeam {

/// A training period has few years, so such a feature can be mistaken for a change over time.
inline bool is_annual(const CalendarFeature& feature) {
  return feature.field == CalendarField::kMonth || feature.field == CalendarField::kDayOfYear;
}

struct CalendarSelection {
  std::vector<CalendarFeature> features;
  bool should_hide_time = false;  ///< Whether the tested column does not improve forecasts.
};

/// A collective operation that selects among `plan.calendar`. It also tests whether the raw
/// `tested_column`, if that is set, only memorizes.
CalendarSelection select_calendar_features(const ValidationSetup& setup,
                                           const BoostingParams& params,
                                           const DerivedFeaturePlan& plan,
                                           std::optional<std::uint32_t> tested_column,
                                           Executor& executor);

/// Whether a model without `time_column` fits the latest rows far worse than other periods. Only
/// the timestamp can then carry their new level into a forecast, and an annual feature would take a
/// part of it.
bool has_recent_shift(const ValidationSetup& setup, const BoostingParams& params,
                      const DerivedFeaturePlan& plan, std::uint32_t time_column,
                      Executor& executor);

}  // namespace hornbeam
