#include "boosting/core/boosting_task.hpp"

#include "boosting/checkpoint/checkpoint.hpp"
#include "boosting/checkpoint/warm_start_model.hpp"
#include "boosting/initialization/base_scores.hpp"
#include "boosting/initialization/custom_loss_calibration.hpp"
#include "boosting/params/resolve_params.hpp"
#include "boosting/validation/validation_split.hpp"
#include "ensemble/absent_classes.hpp"
#include "ensemble/training_setup.hpp"
#include "features/schema/quantized_shard.hpp"
#include "objective/class_labels.hpp"
#include "predict/input/offsets.hpp"
#include "predict/input/shared_projections.hpp"

namespace hornbeam {
namespace {

Model make_boosting_model(const TrainingData& data) {
  Model model = make_empty_model(data);
  for (const ClassLabels& labels : model.classes) {
    const std::size_t n_classes = count_labels(labels);
    check_several_classes(labels, std::vector<bool>(n_classes), "gradient boosting");
    require(n_classes == 2 || model.classes.size() == 1, "a column of y has ", n_classes,
            " classes; with several columns in y, gradient boosting needs two classes in each");
  }
  model.requires_offsets = data.training.offsets.has_value();
  return model;
}

/// Error messages append `suffix` to the names of the arguments.
Examples make_checked_examples(const LabelledTable& table, const Model& model, BoostingLoss loss,
                               std::string_view suffix) {
  Examples examples = make_examples(table, model.class_counts(), suffix, is_survival(loss));
  check_targets(examples, loss, suffix);
  if (table.offsets)
    check_offsets(*table.offsets, table.features.n_rows(), examples.rows, model, suffix);
  require(table.groups || !is_ranking(loss), "a ranker needs qid", suffix,
          ", the query of each row of X", suffix);
  return examples;
}

void check_class_weights(const Examples& training, const ClassLabels& labels,
                         const std::vector<bool>& is_absent, bool has_validation_split) {
  check_several_classes(labels, is_absent, "gradient boosting");
  const std::vector<double> frequencies = summarize_target(training, is_absent.size()).means;
  for (std::size_t i = 0; i < is_absent.size(); ++i) {
    if (is_absent[i] || std::isnormal(frequencies[i])) continue;
    throw_invalid_input(
        "a class has no weight in the training rows: ", format_class_label(labels, i), "; ",
        has_validation_split ? "all its rows were held out, so change validation_split or groups"
                             : "increase its sample_weight");
  }
}

void check_validation_shape(const LabelledTable& validation, const LabelledTable& training,
                            BoostingLoss loss) {
  require(validation.features.n_columns() == training.features.n_columns(), "X_val has ",
          validation.features.n_columns(), " columns, but X has ", training.features.n_columns());
  const std::size_t n_targets = validation.targets.n_columns();
  require(is_survival(loss) ? n_targets == 1 || n_targets == 2
                            : n_targets == training.targets.n_columns(),
          "y_val has ", n_targets, " columns, but y has ", training.targets.n_columns());
  require(validation.offsets.has_value() == training.offsets.has_value(),
          "offset and offset_val must be given together");
}

}  // namespace

BoostingTask::BoostingTask(const TrainingData& data, const BoostingParams& user_params,
                           InternalParams internal,
                           const std::optional<LabelledTable>& validation_set,
                           const BoostingControl& control, Executor& executor)
    : model(make_boosting_model(data)),
      params(resolve_params(user_params, data, validation_set.has_value())),
      internal_params(internal),
      training{data.training, RowSet()},
      has_user_validation_set(validation_set.has_value()) {
  const Model* initial_model = control.initial_model;
  configure_outputs(model, params, data.training.targets.n_columns());
  require(!*params.vector_leaves || model.n_outputs() > 1,
          "vector_leaves=True needs several outputs: more than two classes, or several targets or "
          "quantiles");
  model.trees_per_round = *params.vector_leaves ? 1 : static_cast<std::uint32_t>(model.n_outputs());
  if (initial_model) check_initial_model(*initial_model, model, params);

  training = make_checked_examples(data.training, model, *params.loss, "");
  regularization_unit = compute_regularization_unit(training);
  const std::vector<bool> is_absent_class = find_absent_classes(training, model);
  std::optional<Examples> examples_before_split;
  if (validation_set) {
    check_validation_shape(*validation_set, data.training, *params.loss);
    validation = make_checked_examples(*validation_set, model, *params.loss, "_val");
  } else if (has_validation_split()) {
    examples_before_split = training;
  }
  objective = rethrow_as_validation_split_error(has_validation_split(), [&] {
    const std::size_t n_classes = model.classes.size() == 1 ? count_labels(model.classes[0]) : 0;
    if (has_validation_split()) split_validation_rows(n_classes);
    if (n_classes > 0 && !initial_model)
      check_class_weights(training, model.classes[0], is_absent_class, has_validation_split());
    return make_objective(params, training, model);
  });
  if (!internal_params.encodes_by_group) training.groups.clear();

  model.base_scores =
      initial_model ? initial_model->base_scores : fit_base_scores(training, objective, executor);
  if (params.custom_loss) calibrate_custom_loss(objective, training, model, executor);
  exclude_absent_classes(is_absent_class, initial_model != nullptr, model);

  prepare_features(examples_before_split ? *examples_before_split : training, validation_set,
                   control, executor);
  // Without `n_estimators`, a table that is too small to validate on keeps the default
  // `min_samples_leaf`, which gives a constant model instead of an overfitted one.
  constexpr std::size_t kMinRowsToLearn = 4;
  if (!user_params.min_samples_leaf &&
      (user_params.n_estimators || training.global_size() >= kMinRowsToLearn))
    params.min_samples_leaf = choose_min_samples_leaf(params, table());
  if (validation) bin_validation_rows(executor);
}

void BoostingTask::split_validation_rows(std::size_t n_classes) {
  validation = split_off_validation_set(
      training, n_classes,
      {*params.validation_fraction, *params.validation_split, internal_params.group_source,
       internal_params.fold_index, RandomKey(params.random_state)[kValidationSplit]});
  check_targets(training, *params.loss, " (without the rows held out for validation)");
  check_targets(*validation, *params.loss, " (in the rows held out for validation)");
}

/// `all_examples` includes the rows of a validation split.
void BoostingTask::prepare_features(const Examples& all_examples,
                                    const std::optional<LabelledTable>& validation_set,
                                    const BoostingControl& control, Executor& executor) {
  if (control.checkpoint)
    model.schema.vocabularies =
        load_checkpoint_vocabularies(*control.checkpoint, training.distribution);
  if (all_examples.table.shard) {
    auto& shard = all_examples.table.shard_state->quantized;
    if (!shard) {
      shard = quantize_shard(
          {all_examples, training, model.schema, params, static_cast<std::size_t>(*params.max_bins),
           RandomKey(params.random_state)[kBinEdges]},
          executor);
    }
    if (validation_set) {
      auto& validation_shard = validation_set->shard_state->quantized;
      if (!validation_shard)
        validation_shard = quantize_validation_shard(*shard, *validation_set->shard, executor);
      validation->table.features = validation_shard->view();
    }
  }
  const PreparationJob job{all_examples,
                           training,
                           has_validation_split() ? &validation->rows : nullptr,
                           params,
                           objective,
                           model,
                           control.initial_model,
                           internal_params.projection_mode,
                           internal_params.single_column,
                           internal_params.ignored_column};
  const auto prepare = [&] { return prepare_data(job, executor); };
  // The cache key cannot distinguish between custom losses, whose residuals differ.
  const bool is_cacheable = control.cache && !control.initial_model &&
                            model.schema.vocabularies.empty() &&
                            !(params.custom_loss && job.needs_residuals());
  prepared = is_cacheable
                 ? control.cache->get_or_prepare(
                       training.distribution.all_reduce_sum(job.compute_cache_key()), prepare)
                 : prepare();
  model.schema = prepared->schema;
  training.table.features = prepared->features.view();
}

void BoostingTask::bin_validation_rows(Executor& executor) {
  TableView& features = validation->table.features;
  if (has_user_validation_set) {
    const FeatureReader reader(model, FeatureReader::kAll, internal_params.checks_spelling);
    reader.validate_table(features, "X_val", executor);
    reader.read_features(features, {0, features.n_rows()}, validation_buffers_);
    prepared->category_limits.remap_categories(validation_buffers_.features);
    append_projection_features(prepared->projections, model.schema.n_features(),
                               validation_buffers_.features);
  }
  features =
      has_user_validation_set ? validation_buffers_.features.view() : training.table.features;
  validation_columns = BinnedColumns(features, validation->rows, table().byte_columns(), executor);
}

}  // namespace hornbeam
