// Fits the IntervalModel of a regression model to its residuals on held-out rows. The conformity
// score of a row uses a scale that was fitted without that row, so that the scores are not
// optimistic.
#pragma once

#include "boosting/intervals/interval_sample.hpp"
#include "hornbeam/boosting.hpp"

namespace hornbeam {

/// Returns whether the loss of `params` estimates the center of numeric targets.
bool supports_intervals(const BoostingParams& params, const TrainingData& data);

/// Sets `model.intervals`. In distributed training this is a collective call.
void fit_intervals(const HeldOutRows& held_out, std::uint64_t seed, Model& model,
                   Executor& executor);

}  // namespace hornbeam
