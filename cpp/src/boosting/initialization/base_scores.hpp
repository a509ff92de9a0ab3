// The base scores of a boosted model are the constant prediction from which its first round starts.
#pragma once

#include "objective/objective.hpp"

namespace hornbeam {

/// Returns the constant scores at which the gradients sum to 0. If the loss has no closed form for
/// them, as with offsets or a custom loss, they are found by a root search.
std::vector<double> fit_base_scores(const Examples& examples, const Objective& objective,
                                    Executor& executor);

}  // namespace hornbeam
