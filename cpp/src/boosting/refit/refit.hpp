// Trains a given BoostingConfiguration on all rows, without a hyperparameter search.
#pragma once

#include "boosting/validation/validation_setup.hpp"

namespace hornbeam {

/// `control.configuration` must be set.
BoostingResult train_configured_ensemble(const ValidationSetup& setup,
                                         const BoostingParams& user_params, BoostingControl control,
                                         Executor& executor);

}  // namespace hornbeam
