#include "boosting/auto_config/entity_effects.hpp"

#include "boosting/auto_config/calibration.hpp"
#include "boosting/auto_config/model_averaging.hpp"
#include "boosting/core/training_run.hpp"
#include "boosting/validation/validation_split.hpp"
#include "features/encoding/target_encoding.hpp"

namespace hornbeam {
namespace {

BoostingParams make_effect_params(const BoostingParams& user_params, const Model& model) {
  constexpr double kDefaultLearningRate = 0.2;
  constexpr double kTotalStepLength = 5;  // The product of `learning_rate` and `n_estimators`.
  constexpr double kMaxRounds = 1000;
  BoostingParams params = user_params;
  params.learning_rate = params.learning_rate.value_or(kDefaultLearningRate);
  params.n_estimators =
      static_cast<std::int64_t>(std::min(1 + kTotalStepLength / *params.learning_rate, kMaxRounds));
  if (!params.growth && !params.max_depth && !params.max_leaf_nodes) params.max_leaf_nodes = 16;
  params.vector_leaves = model.trees_per_round != model.n_outputs();
  params.target_statistics = true;
  disable_validation(params);
  // The following parameters apply only to columns other than the id.
  params.oblique = false;
  params.monotonic_cst.reset();
  params.interaction_cst.reset();
  params.max_features.reset();
  params.max_features_per_tree.reset();
  return params;
}

}  // namespace

BoostingParams declare_entity_id_categorical(BoostingParams params,
                                             std::optional<std::uint32_t> id_column) {
  if (!id_column) return params;
  const bool is_constrained = params.monotonic_cst && *id_column < params.monotonic_cst->size() &&
                              (*params.monotonic_cst)[*id_column] != 0;
  if (!is_constrained && !params.oblique) params.categorical_features.push_back(*id_column);
  return params;
}

void add_entity_effects(const TrainingData& data, const BoostingParams& user_params,
                        std::uint32_t id_column, BoostingResult& result, Executor& executor) {
  Model& model = result.model;
  // Fitting in-sample residuals would undo the calibration of quantiles and standard deviations.
  if (user_params.target_statistics == false || user_params.multiway ||
      user_params.ordered == true || estimates_quantiles(user_params.loss) ||
      estimates_std(user_params.loss) || model.n_outputs() > kMaxEncodedOutputs ||
      !model.schema.vocabularies.count(id_column))
    return;
  const std::size_t output_count = model.n_outputs();
  const std::vector<double> scores = predict_training_scores(model, data.training, executor);
  TrainingData residual_data = data;
  residual_data.training.groups.reset();
  residual_data.training.offsets =
      TableView::row_major(scores.data(), scores.size() / output_count, output_count);
  InternalParams internal_params;
  internal_params.single_column = id_column;
  const BoostingTask task(residual_data, make_effect_params(user_params, model), internal_params,
                          {}, {}, executor);
  TrainingRun run(task);
  while (!run.is_done()) run.grow_round(executor);
  BoostingResult effects = run.finish();

  for (std::size_t k = 0; k < output_count; ++k)
    model.base_scores[k] += effects.model.base_scores[k];
  result.members.push_back(effects.members[0]);
  std::vector<Model> models;
  models.push_back(std::move(model));
  models.push_back(std::move(effects.model));
  result.model = merge_models(std::move(models), {1, 1});
}

}  // namespace hornbeam
