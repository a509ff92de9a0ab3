// Trains gradient boosting when `n_estimators` is automatic, by a hyperparameter search over a
// fixed portfolio of configurations. The candidates are trained in parallel on the same validation
// folds, which determine the round count and ensemble weight of each. The candidates with a
// positive weight are then usually refitted on all rows, and are merged into one model.
#pragma once

#include "boosting/validation/validation_setup.hpp"
#include "hornbeam/boosting.hpp"

namespace hornbeam {

/// Returns an empty result if validation is impossible and the user did not request it. The caller
/// then trains a fixed number of rounds.
std::optional<BoostingResult> train_with_portfolio_search(
    const ValidationSetup& setup, const BoostingParams& user_params,
    const std::optional<LabelledTable>& validation, const BoostingControl& control,
    Executor& executor);

}  // namespace hornbeam
