// Evaluates metrics after each round and tracks the best round for early stopping. With validation
// rows, it evaluates the metrics and the loss on them. Otherwise it evaluates only the metrics, on
// the training rows.
#pragma once

#include <vector>

#include "boosting/core/boosting_state.hpp"
#include "boosting/core/boosting_task.hpp"
#include "metric/metric_table.hpp"
#include "tree/partition/binned_tree.hpp"

namespace hornbeam {

/// The stopping metric is the first entry of `history()`. A cost is a value whose sign is chosen so
/// that lower is better. In a cost, the loss of each of several numeric targets is divided by its
/// loss at the base scores.
class MetricMonitor {
 public:
  explicit MetricMonitor(const BoostingTask& task);

  /// Adds a new tree to the validation scores.
  void add_tree(const BinnedTree& binned_tree, Executor& executor);
  /// Adds a tree from a warm start or checkpoint. `features` are the validation features as that
  /// tree's model reads them.
  void add_tree(const Tree& tree, const TableView& features, Executor& executor);
  void evaluate_round(const double* training_scores, Executor& executor);
  /// Makes the latest round the best one, so that early stopping cannot discard it.
  void mark_best_round() { best_n_rounds_ = history_.empty() ? 0 : history_[0].values.size(); }

  const std::vector<MetricHistory>& history() const { return history_; }
  /// The smallest number of rounds that reached the best value of the stopping metric.
  std::size_t best_n_rounds() const { return best_n_rounds_; }
  const double* validation_scores() const { return scores_->output(0); }
  /// Returns the stopping metric of the latest round, as a cost.
  double get_last_cost() const;
  /// Returns the validation loss of `scores` as a cost. A custom loss uses the last metric instead.
  double compute_validation_loss(const double* scores, Executor& executor) const;
  double compute_training_loss(const double* training_scores, Executor& executor);

 private:
  BoundMetric bind_loss(const Examples& examples) const;
  const double* compute_responses(const double* scores, std::size_t n_rows,
                                  Executor& executor) const;

  const BoostingTask& task_;
  std::optional<ScoreTable> scores_;  // Of the validation rows.
  Buffer<std::uint32_t> leaf_indices_;
  mutable Buffer<double> responses_;
  std::vector<BoundMetric> metrics_;  // One for each entry of `history_`.
  std::optional<BoundMetric> training_loss_;
  MetricFunction relative_loss_;
  std::vector<MetricHistory> history_;
  std::size_t best_n_rounds_ = 0;
};

}  // namespace hornbeam
