#include "boosting/checkpoint/warm_start_model.hpp"

#include "ensemble/training_setup.hpp"
#include "features/encoding/model_encodings.hpp"
#include "features/schema/quantized_shard.hpp"

namespace hornbeam {
namespace {

/// Returns whether `model` is a sum of rounds with the layout that gradient boosting produces.
bool has_boosting_layout(const Model& model) {
  const std::size_t outputs_per_tree =
      model.trees_per_round == model.n_outputs() ? 1 : model.n_outputs();
  for (std::size_t i = 0; i < model.trees.size(); ++i) {
    const Tree& tree = model.trees[i];
    if (tree.first_output != i % model.trees_per_round || tree.n_outputs != outputs_per_tree ||
        tree.leaf_values.size() != tree.n_leaves() * tree.n_outputs)
      return false;
  }
  return model.aggregation == Aggregation::kSum;
}

}  // namespace

void check_initial_model(const Model& initial_model, const Model& new_model,
                         const BoostingParams& params) {
  require(has_boosting_layout(initial_model),
          "warm_start needs a gradient-boosted model to start from");
  check_warm_start_compatible(initial_model, new_model);
  require(initial_model.link == new_model.link,
          "warm_start needs a loss with the same prediction type as "
          "the first fit; got loss='",
          get_loss_name(*params.loss), "'");
  require(initial_model.trees_per_round == new_model.trees_per_round,
          "warm_start needs the same vector_leaves as the first fit; got ",
          *params.vector_leaves ? "True" : "False");
  require(initial_model.requires_offsets == new_model.requires_offsets, "warm_start needs ",
          initial_model.requires_offsets ? "an offset" : "no offset", ", as in the first fit");
  require(static_cast<std::int64_t>(initial_model.n_rounds()) <= params.n_estimators,
          "n_estimators=", *params.n_estimators, " must be at least the ", initial_model.n_rounds(),
          " rounds that warm_start keeps");
  const Schema& schema = initial_model.schema;
  for (const std::int64_t column : params.categorical_features) {
    const auto index = static_cast<std::uint32_t>(column);
    require(
        schema.vocabularies.count(index) ||
            (index < schema.n_columns && schema.kind(index) == ColumnKind::kEmpty),
        "warm_start needs the categorical_features of the first fit, which did not include column ",
        column);
  }
}

WarmStartModel::WarmStartModel(const Model& model, const BoostingTask& task,
                               const LabelledTable& training,
                               const std::optional<LabelledTable>& validation, Executor& executor)
    : model_(model),
      training_(read_model_features(model, get_feature_table(training), "X", training_buffers_,
                                    executor)),
      merged_schema_(task.model.schema),
      feature_mapping_(merge_encodings(merged_schema_, model.schema)) {
  if (validation)
    validation_ = read_model_features(model, get_feature_table(*validation), "X_val",
                                      validation_buffers_, executor);
  for (std::size_t feature = merged_schema_.n_columns; feature < feature_mapping_.size();
       ++feature) {
    const bool is_in_task = feature_mapping_[feature] < task.model.schema.n_features();
    training_.set_column(feature,
                         is_in_task ? task.training.table.features.column(feature_mapping_[feature])
                                    : training_buffers_.features.view().column(feature));
    if (validation)
      validation_->set_column(feature, validation_buffers_.features.view().column(feature));
  }
}

void WarmStartModel::prepend_to(Model& model, std::size_t n_rounds) const {
  const std::size_t n_trees = n_rounds * model_.trees_per_round;
  model.trees.insert(model.trees.begin(), model_.trees.data(), model_.trees.data() + n_trees);
  for (std::size_t i = 0; i < n_trees; ++i) renumber_features(model.trees[i], feature_mapping_);
  model.schema = merged_schema_;
}

}  // namespace hornbeam
