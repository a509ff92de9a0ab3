// A training run trains one boosted model a round at a time. It combines the booster with the
// metric monitor, decides when to stop, and assembles the final model.
#pragma once

#include <chrono>

#include "boosting/checkpoint/warm_start_model.hpp"
#include "boosting/core/booster.hpp"
#include "boosting/core/metric_monitor.hpp"

namespace hornbeam {

class Stopwatch {
 public:
  double elapsed_seconds() const {
    return std::chrono::duration<double>(Clock::now() - start_).count();
  }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

class TrainingRun {
 public:
  explicit TrainingRun(const BoostingTask& task, const WarmStartModel* warm_start = nullptr)
      : task_(task),
        warm_start_(warm_start),
        booster_(task, make_booster_params(task)),
        monitor_(task) {}

  std::size_t n_rounds() const {
    return n_replayed_rounds_ + trees_.size() / task_.model.trees_per_round;
  }
  const MetricMonitor& monitor() const { return monitor_; }
  /// Returns whether the run has reached `n_estimators` or stopped early.
  bool is_done() const;

  /// Replays the next round of the warm start. If `must_keep`, early stopping cannot discard it.
  void replay_round(bool must_keep, Executor& executor);
  void grow_round(Executor& executor);

  Progress make_progress(double seconds, Executor& executor);
  /// Returns a model with a copy of the first `round_count` rounds.
  Model build_model(std::size_t round_count) const { return assemble_model(trees_, round_count); }
  /// Returns the result without its model and members.
  BoostingResult make_summary() const;
  /// Moves the trees into the result, after which the run must not be used.
  BoostingResult finish();

 private:
  Model assemble_model(std::vector<Tree> new_trees, std::size_t round_count) const;

  const BoostingTask& task_;
  const WarmStartModel* warm_start_;
  Booster booster_;
  MetricMonitor monitor_;
  std::size_t n_replayed_rounds_ = 0;
  std::vector<Tree> trees_;  // Excludes the replayed rounds.
};

/// Returns the value of each metric after `n_rounds` rounds. `dataset_name` labels the evaluated
/// rows.
std::vector<Evaluation> make_evaluations(const std::vector<MetricHistory>& histories,
                                         const std::string& dataset_name, std::size_t n_rounds);

/// In distributed training this is a collective call, so all workers stop after the same round.
inline bool is_time_limit_reached(const BoostingControl& control, double seconds,
                                  const BoostingTask& task) {
  return control.time_limit &&
         task.training.distribution.all_reduce_any(seconds >= *control.time_limit);
}

}  // namespace hornbeam
