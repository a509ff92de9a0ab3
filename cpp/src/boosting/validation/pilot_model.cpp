#include "boosting/validation/pilot_model.hpp"

#include "boosting/auto_config/budget.hpp"
#include "predict/leaf_finder.hpp"

namespace hornbeam {
namespace {

TrainingData replace_weights(TrainingData data, const std::vector<double>& weights) {
  data.training.weights = ColumnView::of(weights.data());
  return data;
}

InternalParams make_pilot_internal_params() {
  InternalParams internal_params;
  internal_params.max_split_targets = kDefaultSplitTargetCount;
  internal_params.checks_spelling = false;
  return internal_params;
}

}  // namespace

BoostingParams make_pilot_params(const TrainingData& data, const BoostingParams& user_params) {
  BoostingParams params;
  params.categorical_features = user_params.categorical_features;
  params.loss = user_params.loss;
  params.tweedie_power = user_params.tweedie_power;
  if (estimates_quantiles(params.loss)) params.loss = BoostingLoss::kAbsoluteError;
  if (is_ranking(params.loss) || estimates_std(params.loss))
    params.loss = BoostingLoss::kSquaredError;
  const bool is_multiclass = !data.classes.empty() && count_labels(data.classes[0]) > 2;
  const bool is_multi_target = data.training.targets.n_columns() > 1 && !is_survival(params.loss);
  params.vector_leaves = is_multiclass || is_multi_target;
  params.n_estimators = 50;
  params.learning_rate = 0.2;
  params.min_samples_leaf = 10;
  params.max_combinations = 0;
  return params;
}

PilotModel::PilotModel(const TrainingData& data, const BoostingParams& params,
                       const PilotSplit& split, Executor& executor)
    : data_(data),
      split_(split),
      task_(replace_weights(data, split.training_weights), params, make_pilot_internal_params(),
            replace_weights(data, split.validation_weights).training, {}, executor),
      run_(task_),
      best_scores_(task_.validation->size() * task_.model.n_outputs()) {
  while (!run_.is_done()) {
    run_.grow_round(executor);
    if (run_.monitor().best_n_rounds() == run_.n_rounds())
      std::copy_n(run_.monitor().validation_scores(), best_scores_.size(), best_scores_.begin());
  }
}

std::vector<std::vector<double>> PilotModel::compute_permuted_losses(
    const std::vector<std::uint32_t>& columns, Executor& executor) const {
  const Model model = run_.build_model(run_.monitor().best_n_rounds());
  const TableView& table = data_.training.features;
  FeatureReader::Buffers buffers;
  const TableView original = FeatureReader(model, FeatureReader::kInUse, /*checks_spelling=*/false)
                                 .read_features(table, {0, table.n_rows()}, buffers);
  const RowSet& rows = task_.validation->rows;
  const std::vector<std::uint32_t> order = make_random_permutation(rows.size(), RandomKey());
  std::vector<std::vector<double>> scores(columns.size(), best_scores_);
  parallel_for(executor, columns.size(), [&](std::size_t index, std::size_t) {
    const std::size_t column = columns[index];
    FeatureColumns permuted(original);
    double* values = permuted.allocate_column<double>(column);
    for (std::size_t i = 0; i < rows.size(); ++i)
      values[rows[i]] = read_number(table.column(column), rows[order[i]]);
    // Replace the leaf values of each tree that reads the column.
    for (const Tree& tree : model.trees) {
      if (!mark_split_features({&tree, &tree + 1}, original.n_columns())[column]) continue;
      for (const auto& [features, sign] : {std::pair(original, -1.0), {permuted.view(), 1.0}}) {
        const auto add_leaf = [&, factor = sign](std::size_t i, const Node& leaf) {
          for (std::size_t k = 0; k < tree.n_outputs; ++k)
            scores[index][(tree.first_output + k) * rows.size() + i] +=
                factor * tree.get_leaf_values(leaf)[k];
        };
        for_each_leaf(tree, FeatureTable(features), rows.indices(), {0, rows.size()}, add_leaf);
      }
    }
  });
  std::vector<std::vector<double>> losses;
  for (const std::vector<double>& column_scores : scores)
    losses.push_back(evaluate_scores(column_scores, executor));
  return losses;
}

std::vector<double> PilotModel::evaluate_scores(const std::vector<double>& scores,
                                                Executor& executor) const {
  std::vector<double> losses;
  Examples batch = *task_.validation;
  batch.weights.resize(batch.size());
  for (std::size_t index = 0; index < kPilotBatchCount; ++index) {
    for (std::size_t i = 0; i < batch.size(); ++i) {
      const std::size_t row_batch =
          split_.batches.empty() ? i % kPilotBatchCount : split_.batches[batch.rows[i]];
      batch.weights[i] = row_batch == index ? task_.validation->weight(i) : 0;
    }
    losses.push_back(task_.objective.make_loss_function(batch)(scores.data(), executor));
  }
  return losses;
}

LossDecrease::LossDecrease(const std::vector<double>& before, const std::vector<double>& after) {
  const auto count = static_cast<double>(before.size());
  double mean_loss = 0;
  double variance = 0;
  for (std::size_t i = 0; i < before.size(); ++i) {
    mean_loss += before[i] / count;
    mean += (before[i] - after[i]) / count;
  }
  for (std::size_t i = 0; i < before.size(); ++i) {
    const double deviation = before[i] - after[i] - mean;
    variance += deviation * deviation / (count - 1);
  }
  standard_error = std::sqrt(variance / count);
  fraction = mean / std::abs(mean_loss);
}

}  // namespace hornbeam
