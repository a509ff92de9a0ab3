// Tracks a trial, which is the cross-validation of one candidate configuration. All folds of a
// trial train the same number of rounds, and early stopping uses their combined validation metric.
#pragma once

#include <deque>

#include "boosting/auto_config/search_plan.hpp"
#include "boosting/core/training_run.hpp"

namespace hornbeam {

/// A training run, together with the task that it references.
struct FoldRun {
  FoldRun(const TrainingData& data, const CandidateConfig& config,
          const std::optional<LabelledTable>& validation, const BoostingControl& control,
          Executor& executor)
      : task(data, config.params, config.internal_params, validation, control, executor),
        run(task) {}

  const BoostingTask task;
  TrainingRun run;
};

struct Trial {
  CandidateConfig config;
  std::deque<FoldRun> folds = {};
  std::size_t best_round_count = 0;
  /// The sum over the folds of the early stopping metric at the best round. Lower is better.
  double best_cost = HUGE_VAL;
  /// For each fold, the raw scores of its validation rows at the best round.
  std::vector<std::vector<double>> best_scores = {};
  /// The validation metrics of each round, averaged over the folds.
  std::vector<MetricHistory> history = {};

  std::size_t n_rounds() const { return folds[0].run.n_rounds(); }

  /// Updates `history` and the best round. Call it after every fold has trained one more round.
  void record_round() {
    append_mean_metrics();
    double cost = 0;
    for (const FoldRun& fold : folds) cost += fold.run.monitor().get_last_cost();
    if (best_round_count > 0 && !(cost < best_cost)) return;
    best_cost = cost;
    best_round_count = n_rounds();
    best_scores.resize(folds.size());
    for (std::size_t i = 0; i < folds.size(); ++i) {
      const BoostingTask& task = folds[i].task;
      const double* scores = folds[i].run.monitor().validation_scores();
      best_scores[i].assign(scores, scores + task.validation->size() * task.model.n_outputs());
    }
  }

  void append_mean_metrics() {
    history.resize(folds[0].run.monitor().history().size());
    for (std::size_t metric = 0; metric < history.size(); ++metric) {
      double sum = 0;
      for (const FoldRun& fold : folds) sum += fold.run.monitor().history()[metric].values.back();
      history[metric].name = folds[0].run.monitor().history()[metric].name;
      history[metric].values.push_back(sum / static_cast<double>(folds.size()));
    }
  }
};

}  // namespace hornbeam
