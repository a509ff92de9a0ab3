// Fits the weights of an ensemble of boosted models, and merges the ensemble into a single model.
#pragma once

#include <functional>
#include <vector>

#include "hornbeam/model.hpp"

namespace hornbeam {

/// Returns `n_models` nonnegative weights that sum to 1 and approximately minimize
/// `compute_loss(weights)`, which is evaluated on `n_rows` rows. The weights are regularized toward
/// equality, more strongly for fewer rows. Weights below 0.1 are set to 0 to reduce the model size.
std::vector<double> fit_ensemble_weights(
    std::size_t n_models, std::size_t n_rows,
    const std::function<double(const std::vector<double>&)>& compute_loss);

/// Returns a model with the base scores of `models[0]` and the weighted trees of all the `models`,
/// which must have the same vocabularies and `trees_per_round`. Their rounds are interleaved, so
/// that any prefix of the result contains the same fraction of each model.
Model merge_models(std::vector<Model> models, const std::vector<double>& weights);

}  // namespace hornbeam
