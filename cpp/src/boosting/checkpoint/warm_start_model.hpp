// The existing rounds of a warm start or checkpoint, which a run replays before it grows new ones.
//
// A model stores the final value of each target encoding, but it was trained on ordered values. If
// the current rows produce an identical encoding, the existing trees are replayed on its ordered
// values, which reproduces their training scores. Any other encoding of the existing model keeps
// its final values and is added to the new model's schema.
#pragma once

#include "boosting/core/boosting_task.hpp"

namespace hornbeam {

/// Rejects an `initial_model` that the fit with `new_model` and the resolved `params` cannot
/// continue.
void check_initial_model(const Model& initial_model, const Model& new_model,
                         const BoostingParams& params);

class WarmStartModel {
 public:
  /// `training` and `validation` are the user's tables. `model` must have the vocabularies of
  /// `task`.
  WarmStartModel(const Model& model, const BoostingTask& task, const LabelledTable& training,
                 const std::optional<LabelledTable>& validation, Executor& executor);

  const Tree* get_round_trees(std::size_t round) const {
    return &model_.trees[round * model_.trees_per_round];
  }
  /// These two return the features as the existing trees read them.
  TableView training_features() const { return training_.view(); }
  TableView validation_features() const {
    return validation_ ? validation_->view() : training_.view();
  }

  /// Inserts the first `n_rounds` rounds before the trees of `model`, which has the task's schema.
  void prepend_to(Model& model, std::size_t n_rounds) const;

 private:
  const Model& model_;
  FeatureReader::Buffers training_buffers_, validation_buffers_;
  FeatureColumns training_;
  std::optional<FeatureColumns> validation_;
  Schema merged_schema_;  // Has the encodings of both models.
  std::vector<std::uint32_t>
      feature_mapping_;  // From the features of `model_` to `merged_schema_`.
};

}  // namespace hornbeam
