// Adapts automatic regularization to a custom loss. The automatic `l2_regularization` and
// `min_child_weight` assume Hessians of about 1, and would block all splits if they are much
// smaller.
#pragma once

#include "objective/objective.hpp"

namespace hornbeam {

/// Sets the `typical_hessian` of each output from the derivatives near the base scores. If most
/// Hessians understate the curvature, so that Newton steps would diverge, it also bounds them
/// below.
void calibrate_custom_loss(Objective& objective, const Examples& examples, const Model& model,
                           Executor& executor);

}  // namespace hornbeam
