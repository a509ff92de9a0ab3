#include "boosting/sampling/ordered_boosting.hpp"

namespace hornbeam {
namespace {

constexpr std::uint8_t kFoldCount = 4;

}  // namespace

OrderedBoosting::OrderedBoosting(const Examples& examples, const Objective& objective,
                                 const std::vector<double>& base_scores, RandomKey key)
    : n_outputs_(base_scores.size()),
      folds_(examples.size()),
      out_of_fold_derivatives_(examples.size(), objective) {
  // The rows of a group are in the same fold, because the noise in their targets may be correlated.
  const bool has_groups = !examples.groups.empty();
  const std::vector<std::uint32_t> permutation =
      make_random_permutation(has_groups ? examples.n_groups : examples.size(), key);
  for (std::size_t i = 0; i < folds_.size(); ++i)
    folds_[i] = permutation[has_groups ? examples.groups[i] : i] % kFoldCount;
  for (std::uint8_t fold = 0; fold < kFoldCount; ++fold) {
    SupportingModel& model =
        supporting_models_.emplace_back(SupportingModel{{examples, objective, base_scores}, {}});
    for (std::size_t i = 0; i < folds_.size(); ++i)
      model.weights.push_back(folds_[i] == fold ? 0 : examples.weight(i));
  }
}

const Derivatives& OrderedBoosting::compute_derivatives(const GradientFunction& gradient_function,
                                                        Executor& executor) {
  const float* gradients[kFoldCount];
  const float* hessians[kFoldCount];
  for (std::size_t fold = 0; fold < kFoldCount; ++fold) {
    BoostingState& state = supporting_models_[fold].state;
    state.compute_derivatives(gradient_function, executor);
    gradients[fold] = state.derivatives.gradients();
    hessians[fold] = state.derivatives.hessians();
  }
  const std::size_t n_rows = folds_.size();
  parallel_for_blocks(executor, n_rows, kRowsPerPassTask, [&](Range samples, std::size_t) {
    const auto gather_values = [&](const float* const* values_by_fold, float* result) {
      for (std::size_t offset = 0; result && offset < n_outputs_ * n_rows; offset += n_rows) {
        for (std::size_t i = samples.begin; i < samples.end; ++i)
          result[offset + i] = values_by_fold[folds_[i]][offset + i];
      }
    };
    gather_values(gradients, out_of_fold_derivatives_.gradients());
    gather_values(hessians, out_of_fold_derivatives_.hessians());
  });
  return out_of_fold_derivatives_;
}

void OrderedBoosting::add_tree(const Tree& tree, const std::uint32_t* leaf_indices,
                               LeafFitter& fitter, Executor& executor) {
  for (auto& [state, weights] : supporting_models_) {
    const LeafRows rows{state, weights.data(), leaf_indices};
    fitter.accumulate_sums(tree, rows, nullptr, executor);
    state.scores.add_tree(tree, fitter.compute_leaf_values(tree, rows, executor).data(),
                          leaf_indices, executor);
  }
}

}  // namespace hornbeam
