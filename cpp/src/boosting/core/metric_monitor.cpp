#include "boosting/core/metric_monitor.hpp"

#include "boosting/validation/validation_split.hpp"
#include "objective/std_calibrator.hpp"
#include "predict/output/link.hpp"
#include "tree/partition/leaf_locator.hpp"
#include "util/check.hpp"
#include "util/portable_math.hpp"

namespace hornbeam {

MetricMonitor::MetricMonitor(const BoostingTask& task) : task_(task) {
  const Examples& examples = task.validation ? *task.validation : task.training;
  for (const Metric& metric : task.params.metrics) {
    const auto has_same_name = [&](const MetricHistory& other) {
      return other.name == metric.name;
    };
    require(metric.name != "loss" && std::none_of(history_.begin(), history_.end(), has_same_name),
            "the names in metric must be unique, and 'loss' is reserved; got '", metric.name, "'");
    metrics_.push_back(rethrow_as_validation_split_error(task.has_validation_split(), [&] {
      return bind_metric(metric, task.params, task.model, examples,
                         task.has_user_validation_set ? "_val" : "");
    }));
    history_.push_back({metric.name, {}});
  }
  if (!task.validation) return;
  scores_.emplace(examples, task.model.base_scores);
  leaf_indices_ = Buffer<std::uint32_t>(examples.size());
  if (!task.objective.make_loss_function) return;
  metrics_.push_back(rethrow_as_validation_split_error(task.has_validation_split(),
                                                       [&] { return bind_loss(examples); }));
  history_.push_back({"loss", {}});
  if (task.internal_params.calibrates_std) {
    // Otherwise early stopping would end training as soon as the standard deviations are too small,
    // long before the means stop improving.
    metrics_.back().evaluate = [calibrator = StdCalibrator(examples)](const double* scores,
                                                                      Executor&) {
      return calibrator.compute_calibrated_loss(scores);
    };
  }
  if (!task.objective.multi_target_loss) return;
  Executor serial_executor;
  relative_loss_ = task.objective.multi_target_loss->make_relative_loss_function(
      examples, scores_->output(0), serial_executor);
}

BoundMetric MetricMonitor::bind_loss(const Examples& examples) const {
  // The loss of several quantiles is evaluated after the link has sorted them.
  return {task_.objective.make_loss_function(examples), /*greater_is_better=*/false,
          /*needs_responses=*/task_.model.link == Link::kAscending};
}

void MetricMonitor::add_tree(const BinnedTree& binned_tree, Executor& executor) {
  if (!scores_) return;
  locate_leaves(binned_tree, *task_.validation, task_.validation_columns, leaf_indices_.data(),
                executor);
  scores_->add_tree(binned_tree.tree, binned_tree.tree.leaf_values.data(), leaf_indices_.data(),
                    executor);
}

void MetricMonitor::add_tree(const Tree& tree, const TableView& features, Executor& executor) {
  if (!scores_) return;
  locate_leaves(tree, features, task_.validation->rows, leaf_indices_.data(), executor);
  scores_->add_tree(tree, tree.leaf_values.data(), leaf_indices_.data(), executor);
}

/// Applies the link. The result has the layout of `scores`, so for a binary target it holds only
/// the probability of the second class. For `Link::kNormal`, the first output is the response.
const double* MetricMonitor::compute_responses(const double* scores, std::size_t n_rows,
                                               Executor& executor) const {
  const Link link = task_.model.link;
  if (link == Link::kIdentity || link == Link::kNormal) return scores;
  const std::size_t n_outputs = task_.model.n_outputs();
  const std::size_t values_per_output = link == Link::kSigmoid ? 2 : 1;
  double* responses = ensure_size(responses_, n_outputs * n_rows);
  parallel_for_blocks(executor, n_rows, kRowsPerPassTask, [&](Range samples, std::size_t) {
    Buffer<double> row_major(kBlockRows * n_outputs * values_per_output);
    for (std::size_t first = samples.begin; first < samples.end; first += kBlockRows) {
      const std::size_t block_size = std::min(kBlockRows, samples.end - first);
      const ScoreMatrix block{responses + first, n_rows, 1};
      for (std::size_t k = 0; k < n_outputs; ++k)
        std::copy_n(scores + k * n_rows + first, block_size, block.output(k));
      get_kernels<LinkKernels>().apply_link(link, block, block_size, n_outputs, row_major.data());
      for (std::size_t k = 0; k < n_outputs; ++k) {
        for (std::size_t i = 0; i < block_size; ++i)
          block.at(i, k) = row_major[(i * n_outputs + k + 1) * values_per_output - 1];
      }
    }
  });
  return responses;
}

void MetricMonitor::evaluate_round(const double* training_scores, Executor& executor) {
  if (metrics_.empty()) return;
  const double* scores = scores_ ? validation_scores() : training_scores;
  const double* responses = nullptr;
  const std::size_t n_rows = (scores_ ? *task_.validation : task_.training).size();
  std::vector<double> values;
  for (const BoundMetric& metric : metrics_) {
    if (metric.needs_responses && !responses)
      responses = compute_responses(scores, n_rows, executor);
    values.push_back(metric.evaluate(metric.needs_responses ? responses : scores, executor));
  }
  // The histories are updated last, so that they keep equal lengths if a metric throws.
  for (std::size_t i = 0; i < values.size(); ++i) history_[i].values.push_back(values[i]);
  const double best_value = history_[0].values[std::max<std::size_t>(best_n_rounds_, 1) - 1];
  const bool has_improved =
      metrics_[0].greater_is_better ? values[0] > best_value : values[0] < best_value;
  if (best_n_rounds_ == 0 || has_improved) mark_best_round();
}

double MetricMonitor::get_last_cost() const {
  if (relative_loss_ && task_.params.metrics.empty()) {
    Executor serial_executor;
    return relative_loss_(scores_->output(0), serial_executor);
  }
  return (metrics_[0].greater_is_better ? -1 : 1) * history_[0].values.back();
}

double MetricMonitor::compute_validation_loss(const double* scores, Executor& executor) const {
  if (relative_loss_) return relative_loss_(scores, executor);
  const BoundMetric& metric = metrics_.back();
  // A change of the target's unit adds a constant to a log likelihood. This conversion makes it a
  // factor, as it is for the other losses.
  if (task_.model.link == Link::kNormal) return portable_exp(2 * metric.evaluate(scores, executor));
  if (metric.needs_responses)
    scores = compute_responses(scores, task_.validation->size(), executor);
  return (metric.greater_is_better ? -1 : 1) * metric.evaluate(scores, executor);
}

double MetricMonitor::compute_training_loss(const double* scores, Executor& executor) {
  if (!training_loss_) training_loss_ = bind_loss(task_.training);
  if (training_loss_->needs_responses)
    scores = compute_responses(scores, task_.training.size(), executor);
  return training_loss_->evaluate(scores, executor);
}

double compute_ordering_metric(const std::string& metric, BoostingLoss loss,
                               const LabelledTable& scored_rows, Executor& executor) {
  require(is_survival(loss) || (is_ranking(loss) && scored_rows.groups), "metric='", metric,
          "' needs a survival loss, or a ranking loss and qid; got loss='", get_loss_name(loss),
          "'");
  const std::size_t n_targets = scored_rows.targets.n_columns();
  require(n_targets == 1 || (n_targets == 2 && is_survival(loss)), "y has ", n_targets,
          " columns, but metric='", metric, "' needs ", is_survival(loss) ? "one or two" : "one");
  require(scored_rows.features.n_columns() == 1,
          "scored_rows must have one feature, the raw score");
  const Examples examples = make_examples(scored_rows, {}, "", is_survival(loss));
  check_targets(examples, loss, "");
  std::vector<double> scores(examples.size());
  read_column(scored_rows.features.column(0), examples.rows.indices(), {0, scores.size()},
              scores.data());
  LossParams params;
  params.loss = loss;
  return bind_metric({metric}, params, {}, examples, "").evaluate(scores.data(), executor);
}

}  // namespace hornbeam
