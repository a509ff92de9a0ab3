#include "boosting/core/training_run.hpp"

#include "features/encoding/model_encodings.hpp"
#include "features/projection/feature_moments.hpp"
#include "features/projection/projection_selection.hpp"

namespace hornbeam {
namespace {

double round_to_20_bits(double value) {
  int exponent = 0;
  const double mantissa = std::frexp(value, &exponent);
  return std::ldexp(std::round(mantissa * 0x1p20), exponent - 20);
}

}  // namespace

bool TrainingRun::is_done() const {
  const BoostingParams& params = task_.params;
  const auto rounds_since_best = static_cast<std::int64_t>(n_rounds() - monitor_.best_n_rounds());
  return static_cast<std::int64_t>(n_rounds()) >= *params.n_estimators ||
         (*params.early_stopping && rounds_since_best >= *params.n_iter_no_change);
}

void TrainingRun::replay_round(bool must_keep, Executor& executor) {
  const Tree* trees = warm_start_->get_round_trees(n_replayed_rounds_);
  booster_.replay_round(trees, warm_start_->training_features(), executor);
  for (std::size_t i = 0; i < task_.model.trees_per_round; ++i)
    monitor_.add_tree(trees[i], warm_start_->validation_features(), executor);
  monitor_.evaluate_round(booster_.scores(), executor);
  if (must_keep) monitor_.mark_best_round();
  ++n_replayed_rounds_;
}

void TrainingRun::grow_round(Executor& executor) {
  std::vector<BinnedTree> binned_trees = booster_.grow_round(n_rounds(), executor);
  for (const BinnedTree& binned_tree : binned_trees) monitor_.add_tree(binned_tree, executor);
  monitor_.evaluate_round(booster_.scores(), executor);
  for (BinnedTree& binned_tree : binned_trees) trees_.push_back(std::move(binned_tree.tree));
}

Progress TrainingRun::make_progress(double seconds, Executor& executor) {
  const auto max_rounds = static_cast<std::size_t>(*task_.params.n_estimators);
  Progress progress{n_rounds(), max_rounds, seconds, monitor_.history(), {}};
  if (task_.objective.make_loss_function)
    progress.compute_training_loss = [this, &executor] {
      return monitor_.compute_training_loss(booster_.scores(), executor);
    };
  return progress;
}

BoostingResult TrainingRun::make_summary() const {
  BoostingResult result;
  BoostingParams& params = result.params = task_.params;
  // A value that is chosen separately for each output is reported for the first output.
  const LossOutput& output = task_.objective.outputs[0];
  if (!params.l2_regularization)
    params.l2_regularization = task_.compute_automatic_l2(output) * output.hessian_unit;
  if (const auto field = get_loss_descriptor(*params.loss).fitted_param)
    params.*field = output.settings.parameter;
  params.fixed_sums = !task_.prepared->projections.empty();

  result.history = monitor_.history();
  if (task_.validation && task_.objective.make_loss_function)
    result.validation_loss = result.history.back().values;
  if (task_.has_validation_split()) {
    const RowSet& rows = task_.validation->rows;
    for (std::size_t i = 0; i < rows.size(); ++i) result.validation_rows.push_back(rows[i]);
  }
  return result;
}

BoostingResult TrainingRun::finish() {
  BoostingResult result = make_summary();
  const std::size_t round_count =
      *task_.params.early_stopping ? monitor_.best_n_rounds() : n_rounds();
  result.model = assemble_model(std::move(trees_), round_count);
  if (task_.validation)
    result.model.evaluations = make_evaluations(result.history, "validation", round_count);
  result.members = {{result.params, round_count, 1}};
  return result;
}

Model TrainingRun::assemble_model(std::vector<Tree> new_trees, std::size_t round_count) const {
  Model model = task_.model;
  model.trees = std::move(new_trees);
  task_.prepared->category_limits.restore_category_ids(model);
  const std::size_t n_features = model.schema.n_features();
  for (Tree& tree : model.trees)
    convert_to_oblique_splits(task_.prepared->projections, n_features, tree);
  if (warm_start_) warm_start_->prepend_to(model, n_replayed_rounds_);
  model.trees.resize(round_count * model.trees_per_round);
  drop_unused_encoded_features(model);
  compute_feature_moments(task_.training, model);
  return model;
}

std::vector<Evaluation> make_evaluations(const std::vector<MetricHistory>& histories,
                                         const std::string& dataset_name, std::size_t n_rounds) {
  if (n_rounds == 0) return {};
  std::vector<Evaluation> evaluations;
  // The values are rounded because their last bits depend on how the rows are distributed.
  for (const MetricHistory& history : histories)
    evaluations.push_back(
        {dataset_name, history.name, round_to_20_bits(history.values[n_rounds - 1])});
  return evaluations;
}

}  // namespace hornbeam
