// Lets one model of a time series both forecast and interpolate. The main ensemble members are
// validated on other periods, so they learn nothing that is particular to one period, such as the
// delays of one day. One more member learns that from their residuals. Its trees test the timestamp
// first, and predict 0 outside the training period.
#pragma once

#include "boosting/validation/validation_setup.hpp"

namespace hornbeam {

/// Whether `params` allow trees that test `time_column` before any other split.
bool can_add_period_effects(const BoostingParams& params, std::uint32_t time_column);

/// Appends the member to `result`, and returns its number of rounds. If `round_count` is empty,
/// early stopping on a random validation split chooses it. Adds nothing if there is no such split.
std::optional<std::size_t> add_period_effects(const ValidationSetup& setup,
                                              const BoostingParams& user_params,
                                              std::uint32_t time_column,
                                              std::optional<std::size_t> round_count,
                                              BoostingResult& result, Executor& executor);

}  // namespace hornbeam
